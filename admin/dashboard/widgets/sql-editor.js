// A pipeline's statement: shows a fault at its place, and tries it on sample messages.

import { ApiError, path, send } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { field, form, textarea } from "./form.js";
import { badge, card, columns, empty } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Values } from "./form.js" */

/**
 * @typedef {{rows: {to: string, payload: string}[], truncated: boolean,
 *   errors: {message: number | null, reason: string}[]}} Trial
 */

/**
 * Selects the word at a place. Columns count characters, and the browser counts UTF-16.
 * @param {HTMLTextAreaElement} editor
 * @param {{line: number, column: number}} place
 */
function pointAt(editor, { line, column }) {
  const lines = editor.value.split("\n");
  const before = [...(lines[line - 1] ?? "")].slice(0, column - 1).join("");
  const start = [...lines.slice(0, line - 1), before].join("\n").length;
  const word = /^([\p{L}\p{N}_]+|\S?)/u.exec(editor.value.slice(start))?.[0] ?? "";
  editor.focus();
  editor.setSelectionRange(start, start + word.length);
}

/** @param {string} text */
function readSamples(text) {
  return text.split("\n").flatMap((line, index) => {
    const [topic, ...payload] = line.trimStart().split(" ");
    return topic ? [{ line: index + 1, message: { topic, payload: payload.join(" ") } }] : [];
  });
}

/**
 * @param {Trial} trial
 * @param {{line: number}[]} samples
 */
function outcome({ rows, errors, truncated }, samples) {
  /** @type {(title: Child, text: string) => Child} */
  const entry = (title, text) =>
    h("article", { class: "message" }, h("header", {}, title), h("pre", { tabindex: 0 }, text));
  const summary = `${truncated ? "The first " : ""}${counted(rows.length, "row")} and ${counted(errors.length, "error")}.`;
  return [
    rows.length || errors.length
      ? h("p", { class: "note" }, summary)
      : empty("No rows", "The statement selects none of these messages."),
    errors.map(({ message, reason }) =>
      entry(badge(message === null ? "error" : `line ${samples[message]?.line}`, "bad"), reason),
    ),
    rows.map(({ to, payload }) => entry(h("code", {}, to), payload)),
  ];
}

/**
 * @param {object} options
 * @param {string} options.sql
 * @param {string} options.samples
 * @param {() => string} options.vhost
 * @param {Child} [options.fields]
 * @param {string} options.action
 * @param {(sql: string, values: Values) => Promise<unknown>} [options.save] Unset, it is only tried.
 */
export function sqlEditor({ sql, samples, vhost, fields, action, save }) {
  const editor = textarea("sql", { rows: 9, required: true, "aria-describedby": "fault" }, sql);
  const fault = h("pre", { id: "fault", class: "fault", role: "alert" });
  const results = h("div", { role: "status" });

  /**
   * A fault in the statement shows below it, whichever form found it.
   * @param {() => Promise<unknown>} work
   */
  async function withStatement(work) {
    update(fault);
    editor.ariaInvalid = null;
    try {
      await work();
    } catch (error) {
      if (!(error instanceof ApiError && error.place)) throw error;
      update(fault, error.message);
      editor.ariaInvalid = "true";
      pointAt(editor, error.place);
    }
  }

  const parts = [fields, field("SQL", editor), fault];
  const statement = save
    ? form({
        fields: parts,
        action,
        submit: (values) => withStatement(() => save(editor.value, values)),
      })
    : h("form", {}, parts);
  const trial = form({
    fields: field(
      "Sample messages",
      textarea("samples", { rows: 4 }, samples),
      "One a line: its topic, a space, and its payload. Nothing is published.",
    ),
    action: "Try",
    submit: (values) =>
      withStatement(async () => {
        update(results);
        const given = readSamples(values("samples"));
        const body = { sql: editor.value, messages: given.map(({ message }) => message) };
        update(results, outcome(await send("POST", path`pipeline-trials/${vhost()}`, body), given));
      }),
  });
  return columns(card("Statement", statement), card("Try it", [trial, results]));
}
