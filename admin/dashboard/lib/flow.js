// Pipelines as a graph: what reads and writes what, and where each part stands.

/** @import { End, Pipeline } from "./types.js" */

/** @typedef {Pipeline & {rates?: {in: number, out: number}}} LivePipeline */

/**
 * @typedef {object} FlowNode
 * @property {string} id
 * @property {string} vhost
 * @property {End | LivePipeline} subject
 * @property {number} rank How far downstream it is.
 * @property {number} lane Its place among those of its rank.
 */

/** @typedef {{from: FlowNode, to: FlowNode, rate?: number, isMatch?: boolean}} FlowEdge */

/**
 * The API gives counts, so a rate needs two looks.
 * @returns {(pipelines: Pipeline[]) => LivePipeline[]}
 */
export function rateMeter() {
  /** @type {Map<string, Pipeline>} */
  let earlier = new Map();
  let lookedAt = 0;
  return (pipelines) => {
    const seconds = (performance.now() - lookedAt) / 1000;
    const live = pipelines.map((now) => {
      const then = earlier.get(idOf(now.vhost, now));
      /** @param {"messages_in" | "messages_out"} field */
      const rate = (field) => Math.max(now[field] - (then?.[field] ?? 0), 0) / seconds;
      return { ...now, rates: then && { in: rate("messages_in"), out: rate("messages_out") } };
    });
    earlier = new Map(pipelines.map((pipeline) => [idOf(pipeline.vhost, pipeline), pipeline]));
    lookedAt = performance.now();
    return live;
  };
}

/**
 * @param {string} vhost
 * @param {{name: string, kind?: string}} subject
 */
const idOf = (vhost, { kind, name }) => JSON.stringify([vhost, kind, name]);

/**
 * @param {LivePipeline[]} pipelines
 * @returns {{groups: FlowNode[][], edges: FlowEdge[]}} No edge joins two groups.
 */
export function flow(pipelines) {
  /** @type {Map<string, FlowNode>} */
  const nodes = new Map();
  /** @type {(vhost: string, subject: End | LivePipeline) => FlowNode} */
  const node = (vhost, subject) => {
    const id = idOf(vhost, subject);
    const found = nodes.get(id) ?? { id, vhost, subject, rank: 0, lane: 0 };
    nodes.set(id, found);
    return found;
  };
  /** @type {FlowEdge[]} */
  const edges = [];
  for (const pipeline of pipelines) {
    const { vhost, source, sink, feeds, rates } = pipeline;
    const [from, own, to] = [node(vhost, source), node(vhost, pipeline), node(vhost, sink)];
    edges.push({ from, to: own, rate: rates?.in }, { from: own, to, rate: rates?.out });
    for (const next of pipelines.filter((it) => it.vhost === vhost && feeds.includes(it.name))) {
      const reader = node(vhost, next.source);
      if (reader !== to) edges.push({ from: to, to: reader, isMatch: true });
    }
  }
  rank(edges, nodes.size);
  const groups = connected([...nodes.values()], edges);
  for (const group of groups) assignLanes(group, edges);
  return { groups, edges };
}

/**
 * @param {FlowEdge[]} edges
 * @param {number} nodeCount No path is longer, so even a cycle would end.
 */
function rank(edges, nodeCount) {
  for (let pass = 0; pass < nodeCount; pass++) {
    const backward = edges.filter(({ from, to }) => to.rank <= from.rank);
    if (!backward.length) break;
    for (const { from, to } of backward) to.rank = Math.max(to.rank, from.rank + 1);
  }
  // A short branch then moves up to where it joins a long one.
  for (const { from } of edges.toSorted((a, b) => b.from.rank - a.from.rank)) {
    from.rank = Math.min(...edges.filter((it) => it.from === from).map(({ to }) => to.rank)) - 1;
  }
}

/**
 * @param {FlowNode[]} nodes
 * @param {FlowEdge[]} edges
 */
function connected(nodes, edges) {
  const left = new Set(nodes);
  const groups = [];
  for (const first of left) {
    const group = new Set([first]);
    for (const member of group) {
      left.delete(member);
      for (const { from, to } of edges) {
        if (from === member || to === member) group.add(from).add(to);
      }
    }
    groups.push([...group]);
  }
  return groups;
}

/**
 * Each stands in line with what feeds it, or in the next lane that is free.
 * @param {FlowNode[]} group
 * @param {FlowEdge[]} edges
 */
function assignLanes(group, edges) {
  /** @param {FlowNode} node */
  const wanted = (node) => {
    const lanes = edges.filter(({ to }) => to === node).map(({ from }) => from.lane);
    return lanes.length ? Math.min(...lanes) : 0;
  };
  const byRank = group.toSorted((a, b) => a.rank - b.rank);
  for (const peers of Map.groupBy(byRank, (node) => node.rank).values()) {
    let free = 0;
    for (const node of peers.toSorted((a, b) => wanted(a) - wanted(b))) {
      node.lane = Math.max(wanted(node), free);
      free = node.lane + 1;
    }
  }
}
