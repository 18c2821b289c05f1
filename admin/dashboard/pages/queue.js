// One queue: why it grows, what it holds, and who feeds and drains it.

import { get, path } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { bytes, compact, count, plain, rate, reason, words } from "../lib/format.js";
import { fieldChart, MAX_SAMPLES } from "../widgets/chart.js";
import { BINDINGS, CONSUMERS, without } from "../widgets/layouts.js";
import { DEFAULT_VHOST, vhostBadge } from "../widgets/links.js";
import { messageView } from "../widgets/message.js";
import { button, card, columns, empty, facts, heading, stat } from "../widgets/parts.js";
import { table } from "../widgets/table.js";
import { queueActions, queuePath } from "./queue-actions.js";

/** @import { Binding, Message, Paged, Queue, QueueName } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @typedef {{time: number, ready: number, unacked: number, added: number, taken: number}} Reading */

const PEEK_COUNT = 10;
const PEEK_BYTES = 16_384;
const SHOWN_ROWS = 100;
/** Rates swing, so one must be this far above the other to be called a cause. */
const RATE_MARGIN = 1.2;

/**
 * Why messages are waiting, if that can be told.
 * @param {Queue} queue
 * @param {Reading} reading
 */
function diagnosis({ type, consumers, consumer_details }, { ready, added, taken }) {
  if (!ready || type === "stream") return undefined;
  if (!consumers) return "Messages are waiting because no consumer is connected.";
  const areFull = consumer_details.every(
    (consumer) =>
      consumer.prefetch_count && consumer.messages_unacknowledged >= consumer.prefetch_count,
  );
  if (areFull && !taken) {
    return "Messages are waiting because every consumer holds as many unacked ones as its prefetch allows.";
  }
  return added > taken * RATE_MARGIN
    ? "Messages arrive faster than the consumers take them."
    : undefined;
}

/** @param {Queue} queue */
function settings(queue) {
  const applied = [
    ...Object.entries(queue.arguments),
    ...Object.entries(queue.effective_policy_definition ?? {}),
  ];
  return [
    facts([
      ["Durable", queue.durable ? "Yes" : "No"],
      ["Exclusive", queue.exclusive && "Yes"],
      ["Deleted when unused", queue.auto_delete && "Yes"],
      ["Policy", queue.policy],
    ]),
    facts(applied.map(([name, value]) => [name, h("code", {}, plain(value) || '""')])),
  ];
}

/**
 * A queue's first messages, or a stream's last.
 * @param {QueueName} queue
 * @returns {Promise<Message[]>}
 */
async function look(queue) {
  const amount = { count: PEEK_COUNT, truncate: PEEK_BYTES };
  if (queue.type !== "stream")
    return get(`${queuePath(queue)}/messages`, { kind: queue.kind, ...amount });
  const offset = Math.max((await get(queuePath(queue))).next_offset - PEEK_COUNT, 0);
  const address = path`streams/${queue.vhost}/${queue.name}/messages`;
  return (await get(address, { offset, ...amount })).messages.reverse();
}

/** @param {Queue} queue */
function contents({ type, first_offset = 0, next_offset = 0, ...queue }) {
  return type === "stream"
    ? [
        stat("Messages", count(queue.messages), `from offset ${count(first_offset)}`),
        stat("Next offset", count(next_offset), "for the next to arrive"),
      ]
    : [
        stat("Ready", count(queue.messages_ready), "waiting for a consumer"),
        stat("Unacked", count(queue.messages_unacknowledged), "held by consumers"),
      ];
}

/** @param {QueueName} queue */
function peeker(queue) {
  const intro = empty(
    "Look without consuming",
    `Peek shows the ${queue.type === "stream" ? "latest" : "first"} ${PEEK_COUNT} messages, and leaves them as they are.`,
  );
  const messages = h("div", {}, intro);
  async function peek() {
    try {
      const found = await look(queue);
      update(messages, found.length ? found.map(messageView) : empty("No message is ready"));
    } catch (error) {
      update(messages, empty("Cannot peek", reason(error)));
    }
  }
  return {
    element: card("Messages", messages, button("Peek", peek, "small")),
    reset: () => update(messages, intro),
  };
}

/**
 * @param {View} view
 * @param {QueueName} queue
 */
function bindings(view, queue) {
  const rows = table(without(BINDINGS, "Destination"));
  const note = h("span", { class: "muted" });
  view.poll(async () => {
    /** @type {Paged<Binding>} */
    const found = await get(`${queuePath(queue)}/bindings`, {
      kind: queue.kind,
      page: 1,
      page_size: SHOWN_ROWS,
    });
    rows.show(found.items, empty("No bindings"));
    update(note, found.page_count > 1 && `First ${SHOWN_ROWS} of ${count(found.total_count)}`);
  });
  return card("Bindings", rows.element, note);
}

/** @param {View} view */
export async function queuePage(view) {
  /** @type {QueueName} */
  const named = {
    vhost: view.param("vhost", DEFAULT_VHOST),
    name: view.param("name"),
    kind: view.param("kind", "queue"),
  };
  const source = queuePath(named);
  named.type = (await get(source, { kind: named.kind })).type;
  const isStream = named.type === "stream";
  const [cause, totals, details] = [h("div"), h("div", { class: "stats" }), h("dl")];
  const consumers = table(without(CONSUMERS, "Queue"));
  const messages = peeker(named);
  const charts = [
    isStream
      ? fieldChart("Length", compact, { Messages: "ready" })
      : fieldChart("Backlog", compact, { Ready: "ready", Unacked: "unacked" }),
    fieldChart("Message rates", rate, { In: "added", Out: "taken" }),
  ];
  /** @type {Reading[]} */
  let readings = [];

  const refresh = view.poll(async () => {
    /** @type {Queue} */
    const queue = await get(source, { kind: named.kind });
    const reading = {
      time: Date.now(),
      ready: queue.messages_ready,
      unacked: queue.messages_unacknowledged,
      added: queue.message_stats.publish_details.rate,
      taken: queue.message_stats.deliver_get_details.rate,
    };
    readings = [...readings, reading].slice(-MAX_SAMPLES);
    for (const { show } of charts) show(readings);
    const why = diagnosis(queue, reading);
    update(cause, why && h("p", { class: "banner warning" }, why));
    update(
      totals,
      contents(queue),
      stat("Size", bytes(queue.message_bytes), "of all its messages"),
      stat("Consumers", count(queue.consumers), "connected now"),
      stat("Dropped", count(queue.dropped), "since the start"),
    );
    update(details, settings(queue));
    consumers.show(queue.consumer_details.slice(0, SHOWN_ROWS), empty("No consumers"));
  });

  const actions = queueActions(named, () => {
    messages.reset();
    refresh();
  });
  const kind =
    named.kind === "queue" ? (isStream ? "Stream" : "Queue") : `${words(named.kind)} queue`;
  return [
    heading(named.name, [kind, vhostBadge(named.vhost)], actions),
    totals,
    cause,
    columns(charts.map(({ title, element }) => card(title, element))),
    messages.element,
    card("Consumers", consumers.element),
    columns(bindings(view, named), card("Settings", details)),
  ];
}
