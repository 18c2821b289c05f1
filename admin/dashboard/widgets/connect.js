// Commands that reach this very broker, for pages with nothing to show yet.

import { get, userName } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { empty } from "./parts.js";

/** @import { Overview } from "../lib/types.js" */

/** For each thing that a page may lack: the subcommand that makes one, and its words by protocol. */
const EXAMPLES = /** @type {const} */ ({
  messages: [
    "pub",
    {
      mqtt: "plant/7/temp 21.5",
      amqp: "-e amq.topic plant.7.temp 21.5",
      stomp: "/topic/plant.7.temp 21.5",
    },
  ],
  clients: ["sub", { mqtt: "'plant/#'", amqp: "jobs", stomp: "'/topic/plant.#'" }],
  subscriptions: ["sub", { mqtt: "'plant/#'", stomp: "'/topic/plant.#'" }],
  sessions: ["sub", { mqtt: "'plant/#'" }],
  queues: ["pub", { mqtt: "'$queue/jobs' hello", amqp: "jobs hello", stomp: "/queue/jobs hello" }],
});

/** @param {string} word */
const quoted = (word) => (/^[\w.:@/-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/**
 * @param {keyof typeof EXAMPLES} lacking
 * @param {string} title
 * @param {string} text
 */
export async function howToConnect(lacking, title, text) {
  /** @type {Overview} */
  const { listeners } = await get("overview");
  const user = userName();
  const login = `${encodeURIComponent(user)}:${user === "guest" ? "guest" : "PASSWORD"}`;
  const [subcommand, words] = EXAMPLES[lacking];
  const rows = Object.entries(words).map(([name, rest]) => {
    const listener = listeners.find(({ protocol }) => [name, `${name}s`].includes(protocol));
    if (!listener) return null;
    const url = `${listener.protocol}://${login}@${location.hostname}:${listener.port}`;
    const command = h("pre", {}, `troika ${subcommand} -u ${quoted(url)} ${rest}`);
    return [h("dt", {}, name.toUpperCase()), h("dd", {}, command)];
  });
  return empty(title, h("p", {}, text), h("dl", { class: "examples" }, rows));
}
