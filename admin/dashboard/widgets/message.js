// One message: where it came from, its properties and its payload.

import { h } from "../lib/dom.js";
import { bytes, plain } from "../lib/format.js";
import { exchangeName } from "./links.js";
import { badge, facts } from "./parts.js";

/** @import { Death, Message } from "../lib/types.js" */

/**
 * Where and why a dead letter last died. A publisher can write this header too, in any shape.
 * @param {Message} message
 * @returns {Death | undefined}
 */
function lastDeath(message) {
  const deaths = message.properties.headers?.["x-death"];
  return Array.isArray(deaths) && typeof deaths[0]?.queue === "string" ? deaths[0] : undefined;
}

/** @param {Message} message */
function isCut({ payload, payload_encoding, payload_bytes }) {
  const shown = payload_encoding === "base64" ? atob(payload).length : new Blob([payload]).size;
  return shown < payload_bytes;
}

/**
 * A payload, for one line.
 * @param {Message} message
 */
export function preview({ payload, payload_encoding, payload_bytes }) {
  return payload_encoding === "base64" ? `binary, ${bytes(payload_bytes)}` : payload.slice(0, 200);
}

/** @param {Message} message */
export function messageParts(message) {
  const { headers, ...properties } = message.properties;
  const death = lastDeath(message);
  const pairs = [...Object.entries(properties), ...Object.entries(headers ?? {})];
  return [
    h(
      "header",
      {},
      h("code", {}, message.topic ?? message.routing_key),
      message.topic === null ? badge(exchangeName(message.exchange)) : badge(`QoS ${message.qos}`),
      message.offset !== undefined && badge(`offset ${message.offset}`),
      badge(bytes(message.payload_bytes)),
      message.payload_encoding === "base64" && badge("shown as Base64"),
      isCut(message) && badge("start only", "warning"),
      message.redelivered && badge("redelivered", "warning"),
      death && badge(`${plain(death.reason)} in ${death.queue}`, "bad"),
    ),
    // As it came: reformatting JSON would round its long numbers.
    h("pre", { tabindex: 0 }, message.payload),
    pairs.length > 0 &&
      h(
        "details",
        {},
        h("summary", {}, "Properties and headers"),
        h("dl", {}, facts(pairs.map(([name, value]) => [name, plain(value)]))),
      ),
  ];
}

/** @param {Message} message */
export const messageView = (message) => h("article", { class: "message" }, messageParts(message));
