// Every queue, including those behind sessions and subscriptions.

import { find, path, send } from "../lib/api.js";
import { go, route } from "../lib/routes.js";
import { howToConnect } from "../widgets/connect.js";
import { ask } from "../widgets/dialog.js";
import { field, input, vhostChoice } from "../widgets/form.js";
import { QUEUE_FIELDS, QUEUES } from "../widgets/layouts.js";
import { list } from "../widgets/list.js";
import { button, empty, heading, tabs } from "../widgets/parts.js";

/** @import { View } from "../lib/view.js" */

const KINDS = {
  queue: "Named",
  session: "Sessions",
  subscription: "Subscriptions",
  share: "Share groups",
  all: "All",
};

/** @param {HTMLElement} vhostField */
function addQueue(vhostField) {
  ask({
    action: "Add queue",
    fields: [
      vhostField,
      field("Name", input("name", { required: true })),
      field(
        "Dead-letter queue",
        input("dead"),
        "Optional: an existing queue for what is rejected or expires.",
      ),
    ],
    submit: async (values) => {
      const [vhost, name, dead] = [values("vhost"), values("name"), values("dead")];
      // Dead letters that are sent to no queue are lost.
      if (dead && !(await find(path`queues/${vhost}/${dead}`)))
        throw new Error(`There is no queue “${dead}”. Add it first.`);
      const deadLetters = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead };
      await send("PUT", path`queues/${vhost}/${name}`, {
        durable: true,
        arguments: dead ? deadLetters : {},
      });
      go("queue", { vhost, name });
      return "The queue is ready.";
    },
  });
}

/** @param {HTMLElement} vhostField */
function addStream(vhostField) {
  ask({
    action: "Add stream",
    text: "A stream is a log that reading does not consume. With no limit, it keeps everything.",
    fields: [
      vhostField,
      field("Name", input("name", { required: true })),
      field("Keep for", input("age", { placeholder: "7D" }), "A number and Y, M, D, h, m or s."),
      field("Keep at most", input("size", { type: "number", min: 1 }), "In MiB."),
    ],
    submit: async (values) => {
      const [vhost, name] = [values("vhost"), values("name")];
      await send("PUT", path`queues/${vhost}/${name}`, {
        arguments: {
          "x-queue-type": "stream",
          "x-max-age": values("age") || undefined,
          "x-max-length-bytes": Number(values("size")) * 2 ** 20 || undefined,
        },
      });
      go("queue", { vhost, name });
      return "The stream is ready.";
    },
  });
}

/** @param {View} view */
export async function queuesPage(view) {
  const shown = view.param("kind", "queue");
  const [vhosts, whenEmpty] = await Promise.all([
    vhostChoice(""),
    shown === "queue" || shown === "all"
      ? howToConnect("queues", "No queues yet", "Add one here, or let a client declare it.")
      : empty(
          "None of this kind",
          "The broker keeps such a queue for as long as its subscribers need it.",
        ),
  ]);
  return [
    heading(
      "Queues",
      "Where messages wait for their consumers.",
      button("Add stream", () => addStream(vhosts.element)),
      button("Add queue", () => addQueue(vhosts.element), "primary"),
    ),
    tabs(
      Object.entries(KINDS).map(([kind, label]) => [
        label,
        route("queues", { kind }),
        kind === shown,
      ]),
    ),
    list(view, {
      source: "queues",
      query: { kind: shown, columns: QUEUE_FIELDS },
      layout: QUEUES,
      searchLabel: "Filter by name",
      whenEmpty,
    }),
  ];
}
