// One pipeline: how it runs, what it holds, and its statement.

import { ApiError, find, get, mayMakePolicies, path, send } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { rateMeter } from "../lib/flow.js";
import { bytes, compact, count, plain, rate } from "../lib/format.js";
import { go } from "../lib/routes.js";
import { fieldChart, MAX_SAMPLES } from "../widgets/chart.js";
import { ask, toast } from "../widgets/dialog.js";
import { flowGraph, statusBadge } from "../widgets/flow-graph.js";
import { field, input, vhostChoice } from "../widgets/form.js";
import { DEFAULT_VHOST, vhostBadge } from "../widgets/links.js";
import { button, card, columns, heading, stat } from "../widgets/parts.js";
import { sqlEditor } from "../widgets/sql-editor.js";
import { table } from "../widgets/table.js";

/** @import { LivePipeline } from "../lib/flow.js" */
/** @import { Pipeline } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @typedef {Record<string, unknown>} Row */

const SHOWN_VALUES = 20;
const EXAMPLE = {
  sql: `INSERT INTO "alerts/{room}"
SELECT level(2) AS room, temp
FROM "sensors/+/temp"
WHERE temp > 30`,
  samples: 'sensors/attic/temp {"temp": 34.5}\nsensors/cellar/temp {"temp": 12}',
};

/** @param {View} view */
export async function newPipelinePage(view) {
  const vhosts = await vhostChoice(view.param("vhost"));
  const name = field("Name", input("name", { required: true }));
  return [
    heading("Add pipeline", "Try the statement on sample messages, and then start it."),
    sqlEditor({
      ...EXAMPLE,
      vhost: () => vhosts.control.value,
      fields: h("div", { class: "row" }, vhosts.element, name),
      action: "Start pipeline",
      save: async (sql, values) => {
        const [vhost, name] = [vhosts.control.value, values("name")];
        const address = path`pipelines/${vhost}/${name}`;
        if (await find(address)) throw new Error(`There is a pipeline “${name}” already.`);
        await send("PUT", address, { sql });
        toast("Started the pipeline.");
        go("pipeline", { vhost, name });
      },
    }),
  ];
}

/**
 * @param {Pipeline} pipeline
 * @param {string} address
 */
function statement({ vhost, sql, source, declared, error_topic }, address) {
  if (!mayMakePolicies()) return card("Statement", h("footer", {}, h("pre", {}, sql)));
  const topic = source.kind === "topic" ? source.name.replace(/[+#]/g, "a") : source.name;
  /** @param {string} sql */
  async function save(sql) {
    await send("PUT", address, { sql, error_topic });
    toast("Replaced the pipeline.");
  }
  const samples = `${topic} {}`;
  return sqlEditor({
    sql,
    samples,
    vhost: () => vhost,
    action: "Replace",
    save: declared ? undefined : save,
  });
}

/**
 * @param {View} view
 * @param {string} address
 */
function currentValues(view, address) {
  const [content, note] = [h("div"), h("span", { class: "muted" })];
  const element = card("Current values", content, note);
  element.hidden = true;
  view.poll(async () => {
    /** @type {{values: Row[], truncated?: boolean}} */
    const found = await get(`${address}/values`, { limit: SHOWN_VALUES }).catch((error) => {
      // It keeps none, they are another user's, or it is starting.
      if (!(error instanceof ApiError && error.status)) throw error;
      return { values: [] };
    });
    const columns = Object.entries(found.values[0] ?? {}).map(([title, value]) => ({
      title,
      isNumber: typeof value === "number",
      cell: (/** @type {Row} */ row) => plain(row[title]),
    }));
    const rows = table({ columns, key: (row) => row });
    rows.show(found.values, undefined);
    update(content, rows.element);
    update(note, found.truncated && `First ${SHOWN_VALUES} keys`);
    element.hidden = found.values.length === 0;
  });
  return element;
}

/** @param {LivePipeline} pipeline */
function figures({ rates, ...pipeline }) {
  return [
    stat("In", rates ? rate(rates.in) : "–", `${count(pipeline.messages_in)} in all`),
    stat("Out", rates ? rate(rates.out) : "–", `${count(pipeline.messages_out)} in all`),
    stat("Lag", count(pipeline.lag), "messages behind"),
    stat("Errors", count(pipeline.errors), "since the start"),
    stat("State", bytes(pipeline.state_bytes), `of ${bytes(pipeline.state_limit_bytes)}`),
  ];
}

/** @param {Pipeline} pipeline */
function troubles({ status, reason, last_error, error_topic }) {
  return [
    reason && h("p", { class: `banner ${status === "failing" ? "bad" : "warning"}` }, reason),
    last_error &&
      h("p", { class: "banner warning" }, `The last error, sent to ${error_topic}: ${last_error}`),
  ];
}

/** @param {View} view */
export async function pipelinePage(view) {
  const [vhost, name] = [view.param("vhost", DEFAULT_VHOST), view.param("name")];
  const address = path`pipelines/${vhost}/${name}`;
  /** @type {Pipeline} */
  const first = await get(address);
  const [about, notices, totals] = [h("span"), h("div"), h("div", { class: "stats" })];
  const [graph, meter] = [flowGraph(), rateMeter()];
  const charts = [
    fieldChart("Message rates", rate, { In: "in", Out: "out" }),
    fieldChart("Lag", compact, { Behind: "lag" }),
  ];
  /** @type {{time: number, in: number, out: number, lag: number}[]} */
  let readings = [];

  view.poll(async () => {
    for (const pipeline of meter([await get(address)])) {
      const { rates, lag, declared, user } = pipeline;
      if (rates) readings = [...readings, { time: Date.now(), ...rates, lag }].slice(-MAX_SAMPLES);
      for (const { show } of charts) show(readings);
      graph.show([pipeline]);
      const origin = declared ? "from the settings" : `of ${user}`;
      update(about, h("bdi", {}, `Pipeline ${origin}`), statusBadge(pipeline), vhostBadge(vhost));
      update(totals, figures(pipeline));
      update(notices, troubles(pipeline));
    }
  });

  const remove = () =>
    ask({
      action: "Delete pipeline",
      text: `“${name}” is deleted for good, with its position and its state.`,
      isDangerous: true,
      submit: async () => {
        await send("DELETE", address);
        go("pipelines");
        return "Deleted the pipeline.";
      },
    });
  return [
    heading(
      name,
      about,
      mayMakePolicies() && !first.declared && button("Delete", remove, "danger"),
    ),
    totals,
    notices,
    card("Flow", graph.element),
    statement(first, address),
    currentValues(view, address),
    columns(charts.map(({ title, element }) => card(title, element))),
  ];
}
