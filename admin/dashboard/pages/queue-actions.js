// What an operator can do to a queue.

import { path, send, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go, route } from "../lib/routes.js";
import { ask } from "../widgets/dialog.js";
import { field, input } from "../widgets/form.js";
import { button } from "../widgets/parts.js";

/** @import { QueueName } from "../lib/types.js" */
/** @import { Values } from "../widgets/form.js" */

/** @param {QueueName} queue */
export const queuePath = ({ vhost, name }) => path`queues/${vhost}/${name}`;

const countField = () =>
  field("How many", input("count", { type: "number", min: 1, placeholder: "All" }));

/**
 * @param {QueueName} queue
 * @param {() => void} changed
 */
export function queueActions(queue, changed) {
  const { vhost, name, kind } = queue;
  /** @param {string} suffix */
  const address = (suffix) => withQuery(queuePath(queue) + suffix, { kind });

  /**
   * @param {string} suffix
   * @param {Values} values
   */
  async function transfer(suffix, values) {
    const body = {
      destination: values("destination") || undefined,
      count: Number(values("count")) || undefined,
    };
    /** @type {{moved: number, skipped: number}} */
    const { moved, skipped } = await send("POST", address(suffix), body);
    changed();
    return `Moved ${counted(moved, "message")}${skipped ? `, and left ${counted(skipped, "other")}` : ""}.`;
  }

  const retry = () =>
    ask({
      action: "Retry dead letters",
      text: "Each dead letter goes back to the queue it last died in. Other messages stay here.",
      fields: countField(),
      submit: (values) => transfer("/retry", values),
    });
  const move = () =>
    ask({
      action: "Move messages",
      fields: [field("To queue", input("destination", { required: true })), countField()],
      submit: (values) => transfer("/move", values),
    });
  const purge = () =>
    ask({
      action: "Purge queue",
      text: `Every ready message in “${name}” is deleted for good.`,
      isDangerous: true,
      submit: async () => {
        await send("DELETE", address("/contents"));
        changed();
        return "Purged the queue.";
      },
    });
  const remove = () =>
    ask({
      action: "Delete queue",
      text: `“${name}” is deleted for good, with its messages and bindings.`,
      isDangerous: true,
      submit: async () => {
        await send("DELETE", address(""));
        go("queues");
        return "Deleted the queue.";
      },
    });

  const [isNamed, isConsumed] = [kind === "queue", queue.type !== "stream"];
  return [
    isNamed &&
      h("a", { class: "button", href: route("publish", { vhost, queue: name }) }, "Publish"),
    isNamed && isConsumed && button("Retry dead letters", retry),
    isNamed && isConsumed && button("Move", move),
    isConsumed && button("Purge", purge, "danger"),
    isNamed && button("Delete", remove, "danger"),
  ];
}
