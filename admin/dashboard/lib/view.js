// One visit to a page. It owns the page's polling, and shows what goes wrong.

import { h, update } from "./dom.js";
import { reason } from "./format.js";

/** @import { Child } from "./dom.js" */

/** The broker samples its rates this often. */
const INTERVAL_MS = 2000;
/** A slow answer is asked for less often, so an open page keeps the broker mostly idle. */
const REST_FACTOR = 5;
/** However long an answer took, such as across a laptop's sleep, the page soon asks again. */
const MAX_REST_MS = 30_000;

export class View {
  #closed = new AbortController();
  #banner = h("div", { role: "alert" });
  /** @type {Map<unknown, string>} */
  #problems = new Map();
  element = h("div", { class: "page" }, this.#banner);

  /** @param {URLSearchParams} params */
  constructor(params) {
    this.params = params;
  }

  /** @param {string} name */
  param(name, fallback = "") {
    return this.params.get(name) ?? fallback;
  }

  /** @param {(view: View) => Child | Promise<Child>} build */
  async open(build) {
    const focused = document.activeElement;
    await this.#attempt(build, async () => update(this.element, this.#banner, await build(this)));
    const heading = this.element.querySelector("h1");
    if (this.#closed.signal.aborted || !heading) return;
    document.title = `${heading.textContent} · Troika`;
    scrollTo(0, 0);
    // Unless the user has moved on while it loaded.
    if ([focused, document.body].includes(document.activeElement))
      heading.focus({ preventScroll: true });
  }

  close() {
    this.#closed.abort();
  }

  /**
   * Runs `task` now, and again and again while the page is in sight. Runs never overlap, so an old
   * answer never replaces a newer one.
   * @param {() => Promise<unknown>} task
   * @returns {() => void} Runs it again at once.
   */
  poll(task, intervalMs = INTERVAL_MS) {
    const { signal } = this.#closed;
    let timer = 0;
    let isRunning = false;
    let isOutdated = false;
    const run = async () => {
      isOutdated = isRunning;
      if (isRunning || signal.aborted || document.hidden) return;
      clearTimeout(timer);
      isRunning = true;
      const start = performance.now();
      await this.#attempt(task, task);
      isRunning = false;
      const rest = Math.min(REST_FACTOR * (performance.now() - start), MAX_REST_MS);
      timer = setTimeout(run, isOutdated ? 0 : Math.max(intervalMs, rest));
    };
    document.addEventListener("visibilitychange", run, { signal });
    queueMicrotask(run);
    return run;
  }

  /**
   * @param {unknown} source A problem stays until its source next succeeds.
   * @param {() => Promise<unknown>} work
   */
  async #attempt(source, work) {
    try {
      await work();
      this.#problems.delete(source);
    } catch (error) {
      this.#problems.set(source, reason(error));
    }
    const texts = [...new Set(this.#problems.values())];
    update(
      this.#banner,
      texts.map((text) => h("p", { class: "banner" }, text)),
    );
  }
}
