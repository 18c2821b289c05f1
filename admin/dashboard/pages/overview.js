// The broker at a glance.

import { get, mayMonitor } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { bytes, compact, count, counted, milliseconds, rate, words } from "../lib/format.js";
import { route } from "../lib/routes.js";
import { fieldChart, MAX_SAMPLES } from "../widgets/chart.js";
import { howToConnect } from "../widgets/connect.js";
import { QUEUE_FIELDS, QUEUES } from "../widgets/layouts.js";
import { card, empty, facts, heading, stat } from "../widgets/parts.js";
import { table } from "../widgets/table.js";

/** @import { Overview, Paged, Queue, Sample } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */

/** @param {View} view */
function history(view) {
  const charts = [
    fieldChart("Message rates", rate, {
      In: "publish_rate",
      Out: "deliver_rate",
      Dropped: "drop_rate",
    }),
    fieldChart("Backlog", compact, { Ready: "messages_ready", Unacked: "messages_unacknowledged" }),
    fieldChart("Sync latency", milliseconds, { Mean: "sync_ms" }),
    fieldChart("Connections", compact, { Open: "connections" }),
    fieldChart("Memory", bytes, { Used: "mem_used" }, 1024),
    fieldChart("Disk", bytes, { Free: "disk_free" }, 1024),
  ];
  /** @type {Sample[]} */
  let samples = [];
  view.poll(async () => {
    const latest = await get("history", { since: samples.at(-1)?.time });
    samples = [...samples, ...latest.samples].slice(-MAX_SAMPLES);
    for (const { show } of charts) show(samples);
  });
  return h(
    "div",
    { class: "charts" },
    charts.map(({ title, element }) => card(title, element)),
  );
}

/** @param {View} view */
function longestQueues(view) {
  const rows = table(QUEUES);
  view.poll(async () => {
    /** @type {Paged<Queue>} */
    const { items } = await get("queues", {
      kind: "all",
      columns: QUEUE_FIELDS,
      sort: "messages",
      sort_reverse: true,
      page: 1,
      page_size: 5,
    });
    rows.show(
      items.filter((queue) => queue.messages),
      empty("No backlog", "No queue holds a message."),
    );
  });
  const all = route("queues", { kind: "all", sort: "messages_ready", reverse: true });
  return card("Longest queues", rows.element, h("a", { href: all }, "All queues"));
}

/** @param {Overview} overview */
function stats({ object_totals: objects, queue_totals: backlog, message_stats: traffic }) {
  return [
    mayMonitor() && [
      stat("Published", rate(traffic.publish_details.rate), `${count(traffic.publish)} in all`),
      stat(
        "Delivered",
        rate(traffic.deliver_get_details.rate),
        `${count(traffic.deliver_get)} in all`,
      ),
    ],
    stat("Backlog", count(backlog.messages), `${count(backlog.messages_unacknowledged)} unacked`),
    stat("Connections", count(objects.connections), counted(objects.sessions, "MQTT session")),
    stat("Queues", count(objects.queues), counted(objects.consumers, "consumer")),
    stat("Retained", count(objects.retained), "topics with a value"),
  ];
}

/** @param {Overview} overview */
function losses({ drops, refusals, dead_lettered }) {
  /** @type {(verb: string, counts: Record<string, number>) => [string, number][]} */
  const named = (verb, counts) =>
    Object.entries(counts).map(([cause, total]) => [
      `${verb}: ${words(cause).toLowerCase()}`,
      total,
    ]);
  /** @type {[string, number][]} */
  const all = [
    ...named("Dropped", drops),
    ["Dead-lettered", dead_lettered],
    ...named("Refused", refusals),
  ];
  const seen = all.filter(([, total]) => total > 0);
  if (!seen.length) return empty("None", "Nothing was dropped or refused since the start.");
  return h("dl", { class: "counts" }, facts(seen.map(([label, total]) => [label, count(total)])));
}

/** @param {View} view */
export async function overviewPage(view) {
  const advice = await howToConnect(
    "traffic",
    "Troika is ready",
    "Nothing is connected or queued yet. Try one of these.",
  );
  const welcome = h("section", { class: "card", hidden: true }, advice);
  const [identity, alarms, dropped] = [h("span"), h("div", { role: "alert" }), h("div")];
  const totals = h("div", { class: "stats" });
  view.poll(async () => {
    /** @type {Overview} */
    const overview = await get("overview");
    const ports = new Set(
      overview.listeners.map(({ protocol, port }) => `${protocol.toUpperCase()}\u00a0${port}`),
    );
    update(identity, [overview.node, `version ${overview.product_version}`, ...ports].join(" · "));
    update(
      alarms,
      overview.alarms.map((alarm) =>
        h(
          "p",
          { class: "banner" },
          `${words(alarm)} is short: publishers are held back, and consumers are still served.`,
        ),
      ),
    );
    update(totals, stats(overview));
    update(dropped, losses(overview));
    const { connections, queues, sessions } = overview.object_totals;
    welcome.hidden = Boolean(connections || queues || sessions || overview.message_stats.publish);
  });
  return [
    heading("Overview", identity),
    alarms,
    welcome,
    totals,
    mayMonitor()
      ? [
          history(view),
          h(
            "div",
            { class: "columns uneven" },
            longestQueues(view),
            card("Drops and refusals", dropped),
          ),
        ]
      : longestQueues(view),
  ];
}
