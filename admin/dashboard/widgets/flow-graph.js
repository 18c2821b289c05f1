// Draws pipelines between their sources and sinks: from left to right, or downwards on a phone.

import { h, keyed, svg, update } from "../lib/dom.js";
import { flow } from "../lib/flow.js";
import { compact, rate, words } from "../lib/format.js";
import { route } from "../lib/routes.js";
import { vhostBadge } from "./links.js";
import { badge } from "./parts.js";

/** @import { FlowEdge, FlowNode, LivePipeline } from "../lib/flow.js" */
/** @import { Pipeline } from "../lib/types.js" */
/** @typedef {{x: number, y: number}} Point */

/** In pixels. */
const HEIGHT = 56;
const WIDTH = { least: 112, most: 220 };
const LANE_GAP = 16;
const RANK_GAP = { across: 60, down: 36 };
const DOWNWARDS_BELOW = 560;

/** @param {Pipeline} pipeline */
export function statusBadge({ status }) {
  return badge(status, status === "running" ? "good" : status === "failing" ? "bad" : "warning");
}

/** @param {FlowNode} node */
function address({ vhost, subject }) {
  const { name } = subject;
  if ("sql" in subject) return route("pipeline", { vhost, name });
  return ["queue", "stream"].includes(subject.kind) ? route("queue", { vhost, name }) : undefined;
}

/** @param {FlowNode} node */
function caption({ vhost, subject }) {
  if (!("sql" in subject)) return subject.kind === "http" ? "HTTP" : words(subject.kind);
  return [
    subject.status === "running" ? "Lag " : [statusBadge(subject), " "],
    compact(subject.lag),
    vhostBadge(vhost),
  ];
}

/**
 * @param {FlowNode[][]} groups
 * @param {number} room The width that there is.
 */
function place(groups, room) {
  const isDown = room < DOWNWARDS_BELOW;
  /** @param {FlowNode} node */
  const cell = ({ rank, lane }) => (isDown ? { x: lane, y: rank } : { x: rank, y: lane });
  const gap = isDown ? { x: LANE_GAP, y: RANK_GAP.down } : { x: RANK_GAP.across, y: LANE_GAP };
  const columns = 1 + Math.max(0, ...groups.flat().map((node) => cell(node).x));
  const fitting = Math.floor((room + gap.x) / columns - gap.x);
  const width = Math.min(Math.max(fitting, WIDTH.least), WIDTH.most);
  /** @type {Map<FlowNode, Point>} */
  const corners = new Map();
  let top = 0;
  for (const group of groups) {
    for (const node of group) {
      const { x, y } = cell(node);
      corners.set(node, { x: x * (width + gap.x), y: top + y * (HEIGHT + gap.y) });
    }
    top += (1 + Math.max(...group.map((node) => cell(node).y))) * (HEIGHT + gap.y);
  }
  const size = { x: columns * (width + gap.x) - gap.x, y: Math.max(top - gap.y, 0) };
  /** @param {FlowNode} node */
  const corner = (node) => corners.get(node) ?? { x: 0, y: 0 };
  return { isDown, width, size, corner };
}

/**
 * @param {FlowEdge} edge
 * @param {ReturnType<typeof place>} layout
 */
function arrow(edge, { isDown, width, corner }) {
  const [from, to] = [corner(edge.from), corner(edge.to)];
  const [start, end] = isDown
    ? [
        { x: from.x + width / 2, y: from.y + HEIGHT },
        { x: to.x + width / 2, y: to.y },
      ]
    : [
        { x: from.x + width, y: from.y + HEIGHT / 2 },
        { x: to.x, y: to.y + HEIGHT / 2 },
      ];
  const middle = { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 };
  const bend = isDown
    ? `${start.x} ${middle.y} ${end.x} ${middle.y}`
    : `${middle.x} ${start.y} ${middle.x} ${end.y}`;
  // Beside the pipeline, where no other arrow is.
  const [near, away] = "sql" in edge.to.subject ? [end, -1] : [start, 1];
  const label = isDown
    ? { x: near.x + 28, y: near.y + 4 + away * 10 }
    : { x: near.x + (away * RANK_GAP.across) / 2, y: near.y - 7 };
  return svg(
    "g",
    { class: edge.isMatch ? "match" : edge.rate ? "busy" : "idle" },
    svg("path", { class: "line", d: `M${start.x} ${start.y}C${bend} ${end.x} ${end.y}` }),
    svg("path", { d: `M${end.x} ${end.y}${isDown ? "m-4-6 4 5 4-5" : "m-6-4 5 4-5 4"}` }),
    edge.rate !== undefined && svg("text", label, rate(edge.rate)),
  );
}

export function flowGraph() {
  const arrows = svg("svg", { "aria-hidden": "true" });
  const boxes = h("div");
  const canvas = h("div", { class: "canvas" }, arrows, boxes);
  let layout = place([], 0);
  const showNodes = keyed(
    boxes,
    (/** @type {FlowNode} */ node) => node.id,
    (node) => h("a", { class: "node", href: address(node), title: node.subject.name }),
    (element, node) => {
      const { x, y } = layout.corner(node);
      element.style.cssText = `left: ${x}px; top: ${y}px; width: ${layout.width}px; height: ${HEIGHT}px`;
      if ("sql" in node.subject) element.dataset.status = node.subject.status;
      update(element, h("bdi", {}, node.subject.name), h("small", {}, caption(node)));
    },
  );
  const element = h("div", { class: "flow" }, canvas);
  let graph = flow([]);
  function draw() {
    layout = place(graph.groups, element.clientWidth);
    canvas.style.cssText = `width: ${layout.size.x}px; height: ${layout.size.y}px`;
    showNodes(graph.groups.flat());
    update(
      arrows,
      graph.edges.map((edge) => arrow(edge, layout)),
    );
  }
  // In the next frame, since drawing changes the height that is being observed.
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(element);
  return {
    element,
    /** @param {LivePipeline[]} pipelines */
    show(pipelines) {
      graph = flow(pipelines);
      draw();
    },
  };
}
