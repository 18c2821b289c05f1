// Where a message would go, and the exchanges and bindings that decide it.

import { send } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { route } from "../lib/routes.js";
import { destination, destinationFields, headersField } from "../widgets/destination.js";
import { form } from "../widgets/form.js";
import { BINDINGS, QUEUES } from "../widgets/layouts.js";
import { exchangeName, link, vhostBadge } from "../widgets/links.js";
import { list } from "../widgets/list.js";
import { badge, card, empty, heading, tabs } from "../widgets/parts.js";
import { table } from "../widgets/table.js";

/** @import { Exchange, Queue } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @import { Layout } from "../widgets/table.js" */

/** @type {Layout<Exchange>} */
const EXCHANGES = {
  key: (item) => [item.vhost, item.name],
  columns: [
    {
      title: "Name",
      sort: "name",
      cell: ({ vhost, name }) => [
        link(exchangeName(name), route("routing", { vhost, exchange: exchangeName(name) })),
        vhostBadge(vhost),
      ],
    },
    { title: "Type", sort: "type", cell: (item) => badge(item.type) },
    { title: "Durable", sort: "durable", cell: (item) => (item.durable ? "Yes" : "No") },
  ],
};

/** @param {View} view */
async function tracer(view) {
  const rows = table(QUEUES);
  const summary = h("span", { class: "muted", role: "status" });
  const result = card("Destinations", rows.element, summary);
  result.hidden = true;
  const question = form({
    fields: [
      await destinationFields(view),
      h("details", {}, h("summary", {}, "With headers"), headersField()),
    ],
    action: "Show the route",
    submit: async (values) => {
      result.hidden = true;
      const { exchange, key, headers } = destination(values);
      /** @type {{delayed: boolean, total: number, destinations: Queue[]}} */
      const { delayed, total, destinations } = await send("POST", `${exchange}/route`, {
        ...key,
        properties: { headers },
      });
      rows.show(destinations, empty("It would go nowhere", "No binding or subscription matches."));
      update(
        summary,
        total > destinations.length && `First ${count(destinations.length)} of `,
        counted(total, "destination"),
        delayed && ", after a delay",
      );
      result.hidden = false;
    },
  });
  // Once the page is in the document.
  if (view.params.has("topic")) setTimeout(() => question.requestSubmit());
  return [card("Where would a message go?", question), result];
}

/** @param {View} view */
export async function routingPage(view) {
  const shown = view.param("list", "trace");
  const labels = { trace: "Trace", exchanges: "Exchanges", bindings: "Bindings" };
  const common = { source: shown, searchLabel: "Filter by name", whenEmpty: empty(`No ${shown}`) };
  return [
    heading(
      "Routing",
      "Follow a topic or a routing key to its queues, without publishing anything.",
    ),
    tabs(
      Object.entries(labels).map(([list, label]) => [
        label,
        route("routing", { list }),
        list === shown,
      ]),
    ),
    shown === "trace" && (await tracer(view)),
    shown === "exchanges" && list(view, { ...common, layout: EXCHANGES }),
    shown === "bindings" && list(view, { ...common, layout: BINDINGS }),
  ];
}
