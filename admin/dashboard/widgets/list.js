// A live list that the broker filters, sorts and pages, so the browser holds one page of it.

import { ApiError, get } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { remember } from "../lib/routes.js";
import { input } from "./form.js";
import { button, empty } from "./parts.js";
import { table } from "./table.js";

/** @import { Query } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Paged } from "../lib/types.js" */
/** @import { View } from "../lib/view.js" */
/** @import { Column, Layout } from "./table.js" */

const PAGE_SIZE = 50;
/** Long enough that a typed word is one request. */
const TYPING_PAUSE_MS = 150;

/**
 * @template T
 * @param {View} view
 * @param {object} options
 * @param {string} options.source
 * @param {Query} [options.query]
 * @param {Layout<T>} options.layout
 * @param {string} options.searchLabel
 * @param {Child} options.whenEmpty
 */
export function list(view, { source, query, layout, searchLabel, whenEmpty }) {
  let page = 1;
  let pageCount = 1;
  let sort = view.param("sort");
  let isReversed = view.param("reverse") === "true";
  let typing = 0;

  const search = input("search", {
    type: "search",
    value: view.param("search"),
    placeholder: searchLabel,
    "aria-label": searchLabel,
    input: () => {
      clearTimeout(typing);
      typing = setTimeout(() => search.isConnected && restart(), TYPING_PAUSE_MS);
    },
  });
  const rows = table(layout, (column) =>
    column.sort ? button(column.title, () => sortBy(column)) : column.title,
  );
  const range = h("span", { class: "muted" });
  const previous = button("Previous", () => turnTo(page - 1), "small");
  const next = button("Next", () => turnTo(page + 1), "small");
  const pager = h("div", { class: "actions", hidden: true }, range, previous, next);

  /** @param {Column<T>} column */
  function sortBy(column) {
    isReversed = sort === column.sort ? !isReversed : Boolean(column.isNumber);
    sort = column.sort ?? "";
    restart();
  }

  function restart() {
    remember({
      search: search.value || undefined,
      sort: sort || undefined,
      reverse: isReversed || undefined,
    });
    turnTo(1);
  }

  /** @param {number} wanted */
  function turnTo(wanted) {
    page = Math.max(1, Math.min(wanted, pageCount));
    refresh();
  }

  /** @returns {Promise<Paged<T>>} */
  async function load() {
    const order = { sort: sort || undefined, sort_reverse: isReversed || undefined };
    const name = search.value.trim() || undefined;
    try {
      return await get(source, { ...query, ...order, name, page, page_size: PAGE_SIZE });
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 400 && page > 1)) throw error;
      // The list has shrunk to below this page.
      page = 1;
      return load();
    }
  }

  const refresh = view.poll(async () => {
    const found = await load();
    pageCount = found.page_count;
    rows.show(found.items, found.total_count ? empty("Nothing matches the filter") : whenEmpty);
    const before = (found.page - 1) * PAGE_SIZE;
    update(
      range,
      `${count(before + 1)}–${count(before + found.items.length)} of ${count(found.filtered_count)}`,
    );
    pager.hidden = found.items.length === 0;
    previous.hidden = next.hidden = pageCount <= 1;
    previous.ariaDisabled = String(found.page === 1);
    next.ariaDisabled = String(found.page === pageCount);
    rows.headers.forEach((header, index) => {
      const direction = isReversed ? "descending" : "ascending";
      header.ariaSort = layout.columns[index]?.sort === sort ? direction : null;
    });
  });

  return h("section", { class: "card" }, h("header", {}, search, pager), rows.element);
}
