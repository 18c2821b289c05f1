// Asks before an action, and says afterwards what it did.

import { h } from "../lib/dom.js";
import { form } from "./form.js";
import { button } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Values } from "./form.js" */

const TOAST_MS = 6000;

/**
 * @param {object} options
 * @param {string} options.action The title, and the button's label.
 * @param {string} [options.text]
 * @param {Child} [options.fields]
 * @param {boolean} [options.isDangerous]
 * @param {(values: Values) => Promise<string>} options.submit Says what was done.
 */
export function ask({ action, text, fields, isDangerous, submit }) {
  const content = form({
    fields: [text && h("p", {}, text), fields],
    action,
    isDangerous,
    otherButtons: button("Cancel", () => dialog.close()),
    submit: async (values) => {
      toast(await submit(values));
      dialog.close();
    },
  });
  const dialog = h("dialog", { "aria-label": action }, h("h2", {}, action), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} text */
export function toast(text) {
  const element = h("p", {}, text);
  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}
