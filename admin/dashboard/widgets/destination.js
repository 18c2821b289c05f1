// The fields that say where a message is sent, for publishing it or for tracing its route.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, input, lines, select, textarea, vhostChoice } from "./form.js";

/** @import { View } from "../lib/view.js" */
/** @import { Values } from "./form.js" */

/** @param {View} view The address may name a `topic`, a `queue` or an `exchange`. */
export async function destinationFields(view) {
  /** @param {string} name */
  const named = (name, placeholder = "") =>
    input(name, { required: true, placeholder, value: view.param(name) });
  /** @param {HTMLElement[]} fields */
  const group = (...fields) => h("fieldset", {}, fields);
  const groups = {
    Topic: group(field("Topic", named("topic", "plant/7/temp"))),
    Queue: group(field("Queue", named("queue", "jobs"))),
    Exchange: group(
      field("Exchange", named("exchange", "amq.direct")),
      field("Routing key", input("key")),
    ),
  };
  const kinds = Object.keys(groups);
  const kind = select(
    "kind",
    kinds,
    kinds.find((name) => view.params.has(name.toLowerCase())),
  );
  const reveal = () => {
    for (const [name, fields] of Object.entries(groups)) {
      fields.hidden = fields.disabled = name !== kind.value;
    }
  };
  kind.addEventListener("change", reveal);
  reveal();
  const vhost = await vhostChoice(view.param("vhost"));
  return h("div", { class: "row" }, vhost.element, field("Send to", kind), Object.values(groups));
}

export function headersField() {
  return field(
    "Headers",
    textarea("headers", { rows: 2, placeholder: "name: value" }),
    "One a line.",
  );
}

/** @param {string} line */
function header(line) {
  const colon = line.indexOf(":");
  if (colon < 1) throw new Error(`Write the header “${line}” as “name: value”.`);
  return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
}

/**
 * What those fields hold, as the API takes it.
 * @param {Values} values
 */
export function destination(values) {
  const isTopic = values("kind") === "Topic";
  const exchange = isTopic ? "amq.topic" : values("exchange") || "amq.default";
  return {
    exchange: path`exchanges/${values("vhost")}/${exchange}`,
    key: isTopic ? { topic: values("topic") } : { routing_key: values("queue") || values("key") },
    headers: Object.fromEntries(lines(values("headers")).map(header)),
  };
}
