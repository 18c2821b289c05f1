// Forms, which show a refusal beside their button.

import { get } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { reason } from "../lib/format.js";
import { DEFAULT_VHOST } from "./links.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @typedef {(name: string) => string} Values A box that is not ticked gives "". */

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return h(
    "label",
    { class: "field" },
    h("span", {}, label),
    control,
    hint && h("small", {}, hint),
  );
}

/** Names and payloads are exact, so a phone must not improve them. */
const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/**
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const input = (name, attributes) => h("input", { name, ...VERBATIM, ...attributes });

/**
 * @param {string} name
 * @param {Attributes} attributes
 */
export const textarea = (name, attributes, text = "") =>
  h("textarea", { name, ...VERBATIM, ...attributes }, text);

/**
 * @param {string} name
 * @param {string} label
 */
export function checkbox(name, label) {
  return h("label", { class: "check" }, h("input", { name, type: "checkbox" }), label);
}

/**
 * @param {string} name
 * @param {string[]} values
 * @param {string} [chosen]
 */
export function select(name, values, chosen) {
  const options = values.map((value) => h("option", { value, selected: value === chosen }, value));
  return h("select", { name }, options);
}

/**
 * A choice of virtual host, whose field is hidden if there is only one.
 * @param {string} chosen
 */
export async function vhostChoice(chosen) {
  /** @type {{name: string}[]} */
  const vhosts = await get("vhosts", { columns: "name" });
  const control = select(
    "vhost",
    vhosts.map(({ name }) => name),
    chosen || DEFAULT_VHOST,
  );
  const element = field("Virtual host", control);
  element.hidden = vhosts.length < 2;
  return { control, element };
}

/**
 * @param {object} options
 * @param {Child} options.fields
 * @param {string} options.action
 * @param {(values: Values) => Promise<unknown>} options.submit
 * @param {boolean} [options.isDangerous]
 * @param {Child} [options.otherButtons]
 */
export function form({ fields, action, submit, isDangerous, otherButtons }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const button = h("button", { class: isDangerous ? "danger solid" : "primary" }, action);
  const element = h(
    "form",
    {},
    fields,
    problem,
    h("div", { class: "actions" }, otherButtons, button),
  );
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    // `disabled` would take the focus away.
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    update(problem);
    const data = new FormData(element);
    try {
      await submit((name) => String(data.get(name) ?? ""));
    } catch (error) {
      update(problem, reason(error));
    }
    button.ariaDisabled = null;
  });
  return element;
}

/**
 * @param {string} text
 * @returns {string[]} Those that are not blank.
 */
export const lines = (text) => text.split(/\r?\n/).filter((line) => line.trim());
