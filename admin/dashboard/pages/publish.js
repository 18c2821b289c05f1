// Sends one message.

import { send } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { destination, destinationFields, headersField } from "../widgets/destination.js";
import { checkbox, field, form, input, select, textarea } from "../widgets/form.js";
import { heading } from "../widgets/parts.js";

/** @import { View } from "../lib/view.js" */
/** @import { Values } from "../widgets/form.js" */

/**
 * @param {Values} values
 * @returns {Promise<{routed: boolean}>}
 */
function publish(values) {
  const { exchange, key, headers } = destination(values);
  return send("POST", `${exchange}/publish`, {
    ...key,
    payload: values("payload"),
    payload_encoding: values("base64") ? "base64" : "string",
    properties: { headers, content_type: values("type") || undefined },
    qos: Number(values("qos")),
    retain: Boolean(values("retain")),
  });
}

/** @param {View} view */
export async function publishPage(view) {
  const outcome = h("div", { role: "status" });
  const message = form({
    fields: [
      await destinationFields(view),
      field("Payload", textarea("payload", { rows: 7, placeholder: '{"celsius": 21.5}' })),
      h(
        "div",
        { class: "row" },
        field("QoS", select("qos", ["0", "1", "2"], "1")),
        field("Content type", input("type", { placeholder: "application/json" })),
      ),
      headersField(),
      h(
        "div",
        { class: "row" },
        checkbox("retain", "Retain as the topic’s value"),
        checkbox("base64", "The payload is Base64"),
      ),
    ],
    action: "Publish",
    submit: async (values) => {
      update(outcome);
      const { routed } = await publish(values);
      const fate = routed ? "and routed" : "but no queue or subscriber matched";
      const text = `Published at ${clock(Date.now())}, ${fate}.`;
      update(outcome, h("p", { class: `banner ${routed ? "good" : "warning"}` }, text));
    },
  });
  message.append(outcome);
  return [
    heading("Publish", "Send a message as yourself. It reaches clients of every protocol."),
    h("section", { class: "card narrow" }, message),
  ];
}
