// The live tree of topics. Only open branches are fetched.

import { get, path } from "../lib/api.js";
import { h, keyed, update } from "../lib/dom.js";
import { preview } from "./message.js";
import { badge } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Topic } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @typedef {Topic & {depth: number, isPartial: boolean}} Row */

const LEVEL_LIMIT = 200;
/** A new branch opens by itself while the tree is smaller than this. */
const UNFOLDED_ROWS = 24;

/**
 * @param {View} view
 * @param {object} options
 * @param {string} options.vhost
 * @param {string | null} options.chosen
 * @param {(topic: string) => void} options.choose
 * @param {Child} options.whenEmpty
 */
export function topicTree(view, { vhost, chosen, choose, whenEmpty }) {
  /** @type {Map<string, boolean>} */
  const opened = new Map();
  /** @type {Row[]} */
  let rows = [];
  const tree = h("div", { class: "tree", role: "tree", "aria-label": "Topics" });
  const note = h("div");

  /** @param {number} index */
  function focus(index) {
    const element = tree.children[index];
    if (element instanceof HTMLElement) element.focus();
  }

  /**
   * @param {Row} row
   * @param {boolean} isOpen
   */
  function setOpen(row, isOpen) {
    opened.set(row.topic, isOpen);
    if (!isOpen) rows = rows.filter(({ topic }) => !topic.startsWith(`${row.topic}/`));
    showRows(rows);
    refresh();
  }

  /** @param {string} topic */
  function activate(topic) {
    const row = rows.find((row) => row.topic === topic);
    if (row?.last) {
      chosen = topic;
      choose(topic);
    }
    if (row?.has_children) setOpen(row, !opened.get(topic));
    else showRows(rows);
  }

  const showRows = keyed(
    tree,
    (/** @type {Row} */ row) => row.topic,
    ({ topic, depth }) => {
      const element = h("div", {
        role: "treeitem",
        "aria-level": depth + 1,
        click: () => activate(topic),
      });
      element.style.setProperty("--depth", String(depth));
      return element;
    },
    (element, row) => {
      const entry = rows.find(({ topic }) => topic === chosen) ?? rows[0];
      element.tabIndex = row === entry ? 0 : -1;
      element.ariaExpanded = row.has_children ? String(opened.get(row.topic)) : null;
      element.ariaSelected = String(row.topic === chosen);
      update(
        element,
        row.name ? h("bdi", {}, row.name) : h("i", { class: "muted" }, "empty level"),
        // A new time makes it a new element, which flashes.
        h("code", { "data-time": row.time ?? undefined }, row.last && preview(row.last)),
        row.retained && badge("retained"),
        row.isPartial && badge(`first ${LEVEL_LIMIT}`, "warning"),
      );
    },
  );

  tree.addEventListener("keydown", (event) => {
    const index = [...tree.children].indexOf(/** @type {Element} */ (event.target));
    const row = rows[index];
    if (!row || event.altKey || event.ctrlKey || event.metaKey) return;
    const isOpen = row.has_children && opened.get(row.topic);
    const parent = rows.findLastIndex((above, at) => at < index && above.depth < row.depth);
    const action = {
      ArrowDown: () => focus(index + 1),
      ArrowUp: () => focus(index - 1),
      ArrowRight: () => (isOpen ? focus(index + 1) : row.has_children && setOpen(row, true)),
      ArrowLeft: () => (isOpen ? setOpen(row, false) : focus(parent)),
      Home: () => focus(0),
      End: () => focus(rows.length - 1),
      Enter: () => activate(row.topic),
      " ": () => activate(row.topic),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });

  /**
   * @param {string} prefix
   * @param {number} depth
   * @param {{rows: number}} size Of the tree so far.
   * @returns {Promise<{rows: Row[], more: boolean, is_full: boolean}>}
   */
  async function load(prefix, depth, size) {
    /** @type {{children: Topic[], more: boolean, is_full: boolean}} */
    const level = await get(path`topics/${vhost}`, { prefix, limit: LEVEL_LIMIT });
    size.rows += level.children.length;
    const branches = level.children.map(async (child) => {
      const below = `${child.topic}/`;
      if (child.has_children && !opened.has(child.topic)) {
        const isWelcome = size.rows < UNFOLDED_ROWS && !child.topic.startsWith("$");
        opened.set(child.topic, isWelcome || Boolean(chosen?.startsWith(below)));
      }
      const isOpen = child.has_children && opened.get(child.topic);
      const branch = isOpen ? await load(below, depth + 1, size) : { rows: [], more: false };
      // It may have been closed meanwhile.
      const inside = opened.get(child.topic) ? branch.rows : [];
      return [{ ...child, depth, isPartial: branch.more }, ...inside];
    });
    return { ...level, rows: (await Promise.all(branches)).flat() };
  }

  const refresh = view.poll(async () => {
    const root = await load("", 0, { rows: 0 });
    rows = root.rows;
    showRows(rows);
    update(
      note,
      root.more &&
        h(
          "p",
          { class: "note" },
          `These are the first ${LEVEL_LIMIT}. Open any other by its name.`,
        ),
      root.is_full &&
        h(
          "p",
          { class: "note" },
          "The broker watches as many live topics as it can, so new ones are missing.",
        ),
      rows.every(({ topic }) => topic.startsWith("$")) && whenEmpty,
    );
  }, 1000);

  return [tree, note];
}
