// The frame around every page: the navigation, the theme and the login.

import { isAdministrator, logOut, userName } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { route } from "../lib/routes.js";
import { switchTheme } from "../lib/theme.js";

/** Each section, with the outline of its icon. */
const SECTIONS = {
  overview: "M2 11h4l2.5-7 3 12 2.5-5h4",
  clients: "M7 2v4m6-4v4M4 6h12v3a6 6 0 0 1-12 0zm6 9v3",
  topics: "M3 4h9M6 4v12h3M6 10h3m3 0h5m-5 6h5",
  queues: "M3 3h14v4H3zm0 8.5h14M3 16h14",
  pipelines: "M2 4h16l-6 7v5l-4 2v-7z",
  publish: "M18 2 2 9l6.5 2.5L11 18zm0 0-9.5 9.5",
  routing: "M2 10h4c4 0 3-5 7-5h5M6 10c4 0 3 5 7 5h5M15 2l3 3-3 3m0 4 3 3-3 3",
  users: "M10 10a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7zm-7 8c0-6 14-6 14 0",
};
const THEME_ICON = "M10 3a7 7 0 1 0 7 8 5.5 5.5 0 0 1-7-8z";
const LOG_OUT_ICON = "M8 3H4v14h4m1-7h9m-3-3 3 3-3 3";

/** @param {string} outline */
function icon(outline) {
  const attributes = { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: outline }));
}

/**
 * @param {string} label
 * @param {string} outline
 * @param {() => unknown} click
 */
function iconButton(label, outline, click) {
  return h("button", { class: "quiet", title: label, "aria-label": label, click }, icon(outline));
}

export function brand() {
  return h("div", { class: "brand" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Troika");
}

function build() {
  const links = Object.entries(SECTIONS)
    .filter(([name]) => name !== "users" || isAdministrator())
    .map(([name, outline]) => h("a", { href: route(name) }, icon(outline), words(name)));
  const account = h(
    "div",
    { class: "account" },
    h("bdi", { title: userName() }, userName()),
    iconButton("Switch between light and dark", THEME_ICON, switchTheme),
    iconButton("Log out", LOG_OUT_ICON, logOut),
  );
  const main = h("main", { id: "content" });
  document.body.replaceChildren(
    h("header", { class: "sidebar" }, brand(), h("nav", { "aria-label": "Main" }, links), account),
    main,
    h("div", { id: "toasts", role: "status" }),
  );
  return main;
}

/**
 * Marks `section` as the current one, and returns the place for its page.
 * @param {string} section
 */
export function shell(section) {
  const main = document.getElementById("content") ?? build();
  for (const link of document.querySelectorAll(".sidebar nav a")) {
    link.ariaCurrent = link.getAttribute("href") === route(section) ? "page" : null;
  }
  return main;
}
