// One topic's last message, and a plot of any number in it.

import { find, path, send, withQuery } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { counted, decimal } from "../lib/format.js";
import { route } from "../lib/routes.js";
import { chart, MAX_SAMPLES } from "./chart.js";
import { ask } from "./dialog.js";
import { field, select } from "./form.js";
import { messageParts } from "./message.js";
import { ago, button, empty } from "./parts.js";

/** @import { Topic } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @typedef {{time: number, numbers: Map<string, number>}} Reading */

/** More would not fit a menu. */
const MAX_FIELDS = 200;

/**
 * The numbers in a JSON payload, by their paths, the shallowest first.
 * @param {string} payload
 */
function numbersIn(payload) {
  /** @type {Map<string, number>} */
  const numbers = new Map();
  /** @type {[string, unknown][]} */
  const pending = [];
  try {
    pending.push(["", JSON.parse(payload)]);
  } catch {
    return numbers;
  }
  for (const [name, value] of pending) {
    if (numbers.size === MAX_FIELDS) break;
    if (typeof value === "number" && Number.isFinite(value)) numbers.set(name || "value", value);
    if (typeof value !== "object" || value === null) continue;
    for (const [key, inner] of Object.entries(value))
      pending.push([name ? `${name}.${key}` : key, inner]);
  }
  return numbers;
}

function plot() {
  /** @type {Reading[]} */
  let readings = [];
  const fields = select("field", []);
  const line = chart({
    title: "The chosen field",
    series: [
      { label: "Value", value: (/** @type {Reading} */ { numbers }) => numbers.get(fields.value) },
    ],
    format: decimal,
    isFromZero: false,
  });
  fields.addEventListener("change", () => line.show(readings));
  const element = h("div", { class: "plot", hidden: true }, field("Plot", fields), line.element);
  return {
    element,
    /** @param {Topic} topic */
    add({ time, last }) {
      const newest = readings.at(-1);
      if (!last || (newest && (time === null || time === newest.time))) return;
      const numbers = numbersIn(last.payload_encoding === "string" ? last.payload : "");
      // A retained value has no time, and the browser's clock may be ahead of the broker's.
      const now = time ?? Date.now();
      const earlier = readings.filter((reading) => reading.time < now);
      readings = [...earlier, { time: now, numbers }].slice(-MAX_SAMPLES);
      const known = new Set([...fields.options].map((option) => option.value));
      for (const name of numbers.keys()) {
        if (!known.has(name) && fields.length < MAX_FIELDS) fields.add(new Option(name, name));
      }
      element.hidden = fields.length === 0;
      line.show(readings);
    },
    clear() {
      readings = [];
      fields.replaceChildren();
      element.hidden = true;
    },
  };
}

/**
 * @param {string} vhost
 * @param {string} topic
 */
function forgetRetained(vhost, topic) {
  ask({
    action: "Delete retained message",
    text: `New subscribers to “${topic}” will get no value until the next is published.`,
    isDangerous: true,
    submit: async () => {
      await send("DELETE", withQuery(path`retained/${vhost}`, { topic }));
      return "Deleted the retained message.";
    },
  });
}

/**
 * @param {View} view
 * @param {string} vhost
 * @param {string | null} topic
 */
export function topicValue(view, vhost, topic) {
  const message = h("article", { class: "message" });
  const status = h("p", { class: "note" });
  const actions = h("footer", { class: "actions" });
  const numbers = plot();

  const refresh = view.poll(async () => {
    const asked = topic;
    /** @type {Topic | undefined} */
    const found = topic === null ? undefined : await find(path`topics/${vhost}/value`, { topic });
    if (asked !== topic) return;
    if (topic === null) {
      return update(
        message,
        empty("Choose a topic", "Its last message appears here, with a plot of its numbers."),
      );
    }
    const wasOpen = message.querySelector("details")?.open ?? false;
    const parts = h(
      "div",
      {},
      found?.last
        ? messageParts(found.last)
        : empty("No value yet", `Waiting for a message on “${topic}”.`),
    );
    parts.querySelector("details")?.toggleAttribute("open", wasOpen);
    update(message, [...parts.children]);
    update(
      status,
      found?.time && [`${counted(found.messages, "message")} seen, the last `, ago(found.time)],
    );
    update(
      actions,
      h("a", { class: "button small", href: route("publish", { vhost, topic }) }, "Publish here"),
      h(
        "a",
        { class: "button small", href: route("routing", { vhost, topic }) },
        "Where does it go?",
      ),
      found?.retained &&
        button("Delete retained", () => forgetRetained(vhost, topic ?? ""), "small"),
    );
    if (found) numbers.add(found);
  }, 1000);

  return {
    element: [message, status, numbers.element, actions],
    /** @param {string} chosen */
    choose(chosen) {
      if (chosen === topic) return;
      topic = chosen;
      numbers.clear();
      update(actions);
      refresh();
    },
  };
}
