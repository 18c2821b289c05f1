// Every pipeline, as a graph and as a table.

import { get, mayMakePolicies } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { rateMeter } from "../lib/flow.js";
import { count, rate } from "../lib/format.js";
import { route } from "../lib/routes.js";
import { flowGraph, statusBadge } from "../widgets/flow-graph.js";
import { countColumn } from "../widgets/layouts.js";
import { link, vhostBadge } from "../widgets/links.js";
import { list } from "../widgets/list.js";
import { card, empty, heading } from "../widgets/parts.js";

/** @import { Paged, Pipeline } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @import { Layout } from "../widgets/table.js" */

const MAX_DRAWN = 100;

/** @type {Layout<Pipeline>} */
const PIPELINES = {
  key: (item) => [item.vhost, item.name],
  columns: [
    {
      title: "Name",
      sort: "name",
      cell: ({ vhost, name }) => [
        link(name, route("pipeline", { vhost, name })),
        vhostBadge(vhost),
      ],
    },
    { title: "Status", sort: "status", cell: statusBadge },
    countColumn("In", "messages_in", true),
    countColumn("Out", "messages_out", true),
    countColumn("Errors", "errors"),
    countColumn("Lag", "lag"),
  ],
};

/** @param {View} view */
export function pipelinesPage(view) {
  const [graph, meter, note] = [flowGraph(), rateMeter(), h("span", { class: "muted" })];
  const drawing = card("Flow", graph.element, note);
  drawing.hidden = true;
  view.poll(async () => {
    /** @type {Paged<Pipeline>} */
    const found = await get("pipelines", { page: 1, page_size: MAX_DRAWN });
    const live = meter(found.items);
    drawing.hidden = live.length === 0;
    graph.show(live);
    const total = live.reduce((sum, pipeline) => sum + (pipeline.rates?.in ?? 0), 0);
    update(
      note,
      found.page_count > 1
        ? `First ${MAX_DRAWN} of ${count(found.total_count)}`
        : `${rate(total)} read in all`,
    );
  });
  return [
    heading(
      "Pipelines",
      "SQL that filters, counts and alerts, exactly once.",
      mayMakePolicies() &&
        h("a", { class: "button primary", href: route("new-pipeline") }, "Add pipeline"),
    ),
    drawing,
    list(view, {
      source: "pipelines",
      layout: PIPELINES,
      searchLabel: "Filter by name",
      whenEmpty: empty(
        "No pipelines yet",
        "A pipeline reads topics, a queue or a stream, and writes what its statement selects.",
      ),
    }),
  ];
}
