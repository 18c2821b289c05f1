// Talks to the HTTP API, and holds the login.

/** @typedef {Record<string, string | number | boolean | undefined>} Query */
/** @typedef {{token: string, name: string, tags: string[]}} Login */

const STORAGE_KEY = "troika.login";

/** @type {Login | null} */
let login = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null");

/** @type {(notice?: string) => void} */
let loggedOut = () => {};

export class ApiError extends Error {
  /**
   * @param {string} reason
   * @param {number} [status]
   * @param {{line: number, column: number}} [place] Of a fault in a statement.
   */
  constructor(reason, status, place) {
    super(reason);
    this.status = status;
    this.place = place;
  }
}

export const isLoggedIn = () => login !== null;
export const userName = () => login?.name ?? "";
/** @param {string} tag */
const hasTag = (tag) => login?.tags.includes(tag) ?? false;
export const isAdministrator = () => hasTag("administrator");
export const mayMonitor = () => isAdministrator() || hasTag("monitoring");
export const mayMakePolicies = () => isAdministrator() || hasTag("policymaker");

/** @param {typeof loggedOut} listener */
export function onLoggedOut(listener) {
  loggedOut = listener;
}

/**
 * @param {string} name
 * @param {string} password
 */
export async function logIn(name, password) {
  const bytes = new TextEncoder().encode(`${name}:${password}`);
  login = await exchange("POST", "login", `Basic ${btoa(String.fromCharCode(...bytes))}`);
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(login));
}

export async function logOut() {
  const ended = exchange("POST", "logout", `Bearer ${login?.token}`);
  forget();
  // The tab has lost the token whether or not the broker hears of it.
  await Promise.allSettled([ended]);
}

/** @param {string} [notice] */
function forget(notice) {
  login = null;
  sessionStorage.removeItem(STORAGE_KEY);
  loggedOut(notice);
}

/**
 * A template for paths, in which each value stays one segment.
 * @param {TemplateStringsArray} parts
 * @param {string[]} names
 */
export function path(parts, ...names) {
  // A browser resolves these even when they are escaped, and would reach some other object.
  const unreachable = names.find((name) => ["", ".", ".."].includes(name));
  if (unreachable !== undefined) {
    throw new Error(`A browser cannot address anything named “${unreachable}”.`);
  }
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/**
 * @param {string} address
 * @param {Query} query
 */
export function withQuery(address, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${address}?${text}` : address;
}

/**
 * @param {string} address Below `/api/`.
 * @param {Query} [query]
 */
export function get(address, query = {}) {
  return send("GET", withQuery(address, query));
}

/**
 * Like `get`, but what does not exist is `undefined`.
 * @param {string} address
 * @param {Query} [query]
 */
export function find(address, query) {
  return get(address, query).catch((error) => {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
  });
}

/**
 * @param {"GET" | "PUT" | "POST" | "DELETE"} method
 * @param {string} address Below `/api/`.
 * @param {object} [body]
 */
export async function send(method, address, body) {
  const used = login;
  try {
    return await exchange(method, address, `Bearer ${used?.token}`, body);
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && used && used === login) {
      forget("Your login has ended. Log in again.");
    }
    throw error;
  }
}

/**
 * @param {string} method
 * @param {string} address
 * @param {string} authorization
 * @param {object} [body]
 */
async function exchange(method, address, authorization, body) {
  const response = await fetch(`api/${address}`, {
    method,
    headers: { authorization, "content-type": "application/json", "x-requested-with": "troika" },
    body: body && JSON.stringify(body),
    cache: "no-store",
  }).catch(() => {
    throw new ApiError("Troika does not answer.");
  });
  const isJson = response.headers.get("content-type")?.includes("json");
  const answer = isJson ? await response.json() : undefined;
  if (response.ok) return answer;
  const reason = answer?.reason ?? `The answer was HTTP ${response.status}.`;
  throw new ApiError(reason, response.status, answer?.line ? answer : undefined);
}
