// A table whose rows can be refreshed under the reader's hands.

import { h, keyed, update } from "../lib/dom.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(item: T) => Child} cell
 * @property {string} [sort] The API's name for the field.
 * @property {boolean} [isNumber]
 * @property {boolean} [isMinor] A phone leaves it out.
 */

/**
 * @template T
 * @typedef {{columns: Column<T>[], key: (item: T) => unknown}} Layout
 */

/**
 * @template T
 * @param {Layout<T>} layout
 * @param {(column: Column<T>) => Child} [title]
 */
export function table({ columns, key }, title = (column) => column.title) {
  const styles = columns.map(({ isNumber, isMinor }) => ({
    class: [isNumber && "number", isMinor && "minor"].filter(Boolean).join(" "),
  }));
  const headers = columns.map((column, index) =>
    h("th", { scope: "col", ...styles[index] }, title(column)),
  );
  const body = h("tbody");
  const grid = h("table", { hidden: true }, h("thead", {}, h("tr", {}, headers)), body);
  const placeholder = h("div");
  const showRows = keyed(
    body,
    (/** @type {T} */ item) => JSON.stringify(key(item)),
    () =>
      h(
        "tr",
        {},
        styles.map((style) => h("td", style)),
      ),
    (row, item) => {
      for (const [index, cell] of [...row.children].entries()) {
        update(cell, columns[index]?.cell(item));
      }
    },
  );
  return {
    element: h("div", { class: "table" }, grid, placeholder),
    headers,
    /**
     * @param {T[]} items
     * @param {Child} whenEmpty
     */
    show(items, whenEmpty) {
      showRows(items);
      grid.hidden = items.length === 0;
      update(placeholder, grid.hidden && whenEmpty);
    },
  };
}
