// The small pieces that pages are laid out with.

import { h } from "../lib/dom.js";
import { date, duration } from "../lib/format.js";

/** @import { Child, Children } from "../lib/dom.js" */

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Children} actions
 */
export function heading(title, subtitle, ...actions) {
  return h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", { class: "muted" }, subtitle)),
    h("div", { class: "actions" }, actions),
  );
}

/**
 * @param {string} title
 * @param {Child} content
 * @param {Children} actions
 */
export function card(title, content, ...actions) {
  const header = h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, actions));
  return h("section", { class: "card" }, header, content);
}

/** @param {Children} cards */
export const columns = (...cards) => h("div", { class: "columns" }, cards);

/**
 * @param {string} label
 * @param {() => unknown} click
 * @param {"primary" | "danger" | "small"} [style]
 */
export function button(label, click, style) {
  return h("button", { type: "button", class: style, click }, label);
}

/**
 * @param {string} text
 * @param {"good" | "warning" | "bad" | "plain"} [tone]
 */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {string} label
 * @param {string} value
 * @param {string} note
 */
export function stat(label, value, note) {
  const parts = [h("span", {}, label), h("strong", {}, value), h("small", {}, note)];
  return h("div", { class: "stat" }, parts);
}

/**
 * The terms and values for a `dl`.
 * @param {[string, Child][]} pairs Those with no value are left out.
 */
export function facts(pairs) {
  return pairs
    .filter(([, value]) => value !== false && value !== null && value !== undefined)
    .map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
}

/**
 * @param {string} title
 * @param {Children} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), advice);
}

/** @param {number} time */
export const ago = (time) =>
  h(
    "span",
    { class: "time", title: date(time) },
    Date.now() - time < 2000 ? "just now" : `${duration(Date.now() - time)} ago`,
  );

/**
 * @param {[label: string, href: string, isCurrent: boolean][]} choices
 */
export function tabs(choices) {
  const links = choices.map(([label, href, isCurrent]) =>
    h("a", { href, "aria-current": isCurrent && "page" }, label),
  );
  return h("nav", { class: "tabs", "aria-label": "Views" }, links);
}
