// A page's address is `#/name?params`, so that every view can be bookmarked.

import { withQuery } from "./api.js";

/** @import { Query } from "./api.js" */

/**
 * @param {string} name
 * @param {Query} [params]
 */
export function route(name, params = {}) {
  return withQuery(`#/${name}`, params);
}

export function currentRoute() {
  const [name = "", ...query] = location.hash.slice(2).split("?");
  return { name, params: new URLSearchParams(query.join("?")) };
}

/**
 * @param {string} name
 * @param {Query} [params]
 */
export function go(name, params) {
  location.hash = route(name, params);
}

/**
 * Notes a choice in the address, without leaving the page.
 * @param {Query} changes
 */
export function remember(changes) {
  const { name, params } = currentRoute();
  history.replaceState(null, "", route(name, { ...Object.fromEntries(params), ...changes }));
}
