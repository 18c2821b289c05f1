// Commands that reach this very broker, for pages with nothing to show yet.

import { get, userName } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { DEFAULT_VHOST } from "./links.js";
import { empty } from "./parts.js";

/** @import { Overview } from "../lib/types.js" */

const LISTEN = {
  mqtt: "sub 'plant/#'",
  amqp: "sub -e amq.topic 'plant.#'",
  stomp: "sub '/topic/plant.#'",
};
const ENQUEUE = { mqtt: "pub '$queue/jobs' hello", stomp: "pub /queue/jobs hello" };

/** For each thing that a page may lack, and each protocol: a command that by itself makes one. */
const EXAMPLES = {
  traffic: { mqtt: "pub plant/7/temp 21.5 -r", amqp: LISTEN.amqp, stomp: ENQUEUE.stomp },
  topics: { mqtt: "pub plant/7/temp 21.5", stomp: "pub /topic/plant.7.temp 21.5" },
  clients: LISTEN,
  subscriptions: { mqtt: LISTEN.mqtt, stomp: LISTEN.stomp },
  sessions: { mqtt: LISTEN.mqtt },
  queues: ENQUEUE,
};

/** @param {string} word */
const quoted = (word) => (/^[\w.:@/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/**
 * @param {keyof typeof EXAMPLES} lacking
 * @param {string} title
 * @param {string} text
 */
export async function howToConnect(lacking, title, text, vhost = DEFAULT_VHOST) {
  /** @type {Overview} */
  const { listeners } = await get("overview");
  const user = userName();
  const login = `${encodeURIComponent(user)}:${user === "guest" ? "guest" : "PASSWORD"}`;
  const suffix = vhost === DEFAULT_VHOST ? "" : `/${encodeURIComponent(vhost)}`;
  const rows = Object.entries(EXAMPLES[lacking]).map(([name, words]) => {
    const listener = listeners.find(({ protocol }) => [name, `${name}s`].includes(protocol));
    if (!listener) return null;
    const [subcommand, ...rest] = words.split(" ");
    const url = `${listener.protocol}://${login}@${location.hostname}:${listener.port}${suffix}`;
    const command = h("pre", {}, `troika ${subcommand} -u ${quoted(url)} ${rest.join(" ")}`);
    return [h("dt", {}, name.toUpperCase()), h("dd", {}, command)];
  });
  return empty(title, h("p", {}, text), h("dl", { class: "examples" }, rows));
}
