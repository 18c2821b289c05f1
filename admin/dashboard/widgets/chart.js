// A line chart over time. The pointer, or the arrow keys, read off a moment's values.

import { h, svg, update } from "../lib/dom.js";
import { clock } from "../lib/format.js";

/**
 * @template T
 * @typedef {{label: string, value: (sample: T) => number | null | undefined}} Series
 */

/** The drawing's own units, which are stretched to fit. */
const SIZE = 1000;
/** So that the first few samples do not fill the whole width. */
const MIN_SPAN_MS = 30_000;
/** Five minutes at one sample a second, and ten at the broker's pace. */
export const MAX_SAMPLES = 300;

/**
 * The bottom and top of an axis, two round steps apart.
 * @param {number} least
 * @param {number} most
 * @param {number} base Steps are round in powers of this.
 */
function axis(least, most, base) {
  const half = most / 2 - least / 2 || Math.abs(most) / 10 || 1;
  const unit = base ** Math.floor(Math.log(half) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(half / unit));
  const steps = [1, 2, 3, 5, 10, 20].map((factor) => factor * decade);
  const step = steps.find((step) => (Math.floor(least / step) + 2) * step >= most) ?? half;
  const bottom = Math.floor(least / step) * step;
  return { bottom, top: bottom + 2 * step };
}

/**
 * @template {{time: number}} T
 * @param {object} options
 * @param {string} options.title
 * @param {Series<T>[]} options.series
 * @param {(value: number) => string} options.format
 * @param {number} [options.base] 1024 for bytes.
 * @param {boolean} [options.isFromZero]
 */
export function chart({ title, series, format, base = 10, isFromZero = true }) {
  /** @type {T[]} */
  let samples = [];
  /** @type {T | undefined} */
  let pointed;
  let start = 0;
  let span = MIN_SPAN_MS;

  const legend = h("div", { class: "legend" });
  const levels = h("div", { class: "levels", "aria-hidden": "true" });
  const times = h("div", { class: "times", "aria-hidden": "true" });
  const plot = svg("svg", {
    viewBox: `0 0 ${SIZE} ${SIZE}`,
    preserveAspectRatio: "none",
    tabindex: 0,
    role: "img",
    "aria-label": `${title} over time. The arrow keys read earlier values.`,
  });

  /** @param {T} sample */
  const x = (sample) => (((sample.time - start) / span) * SIZE).toFixed(1);

  /**
   * @param {Series<T>} line
   * @param {number} index
   * @param {{bottom: number, top: number}} range
   */
  function trace(line, index, { bottom, top }) {
    const points = samples.flatMap((sample) => {
      const value = line.value(sample);
      if (typeof value !== "number") return [];
      return [[x(sample), (((top - value) / (top - bottom)) * SIZE).toFixed(1)]];
    });
    const [first, last] = [points[0], points.at(-1)];
    if (!first || !last) return null;
    const outline = `M${first}L${points.join(" ")}`;
    return svg(
      "g",
      { class: `series-${index}` },
      svg("path", { class: "area", d: `${outline}V${SIZE}H${first[0]}z` }),
      svg("path", { class: "line", d: outline }),
      svg("path", { class: "line dot", d: `M${last}h0` }),
    );
  }

  function draw() {
    const newest = samples.at(-1);
    const end = newest?.time ?? Date.now();
    span = Math.max(end - (samples[0]?.time ?? end), MIN_SPAN_MS);
    start = end - span;
    const values = series.flatMap((line) => samples.flatMap((sample) => line.value(sample) ?? []));
    if (isFromZero || !values.length) values.push(0);
    const range = axis(Math.min(...values), Math.max(...values), base);
    const marks = [range.top, range.top / 2 + range.bottom / 2, range.bottom];
    update(
      levels,
      marks.map((mark) => h("span", {}, format(mark))),
    );
    update(
      times,
      h("span", {}, clock(start)),
      pointed && h("time", {}, clock(pointed.time)),
      h("span", {}, clock(end)),
    );
    update(
      plot,
      svg("path", { class: "grid", d: `M0 0H${SIZE}M0 ${SIZE / 2}H${SIZE}M0 ${SIZE}H${SIZE}` }),
      series.map((line, index) => trace(line, index, range)).reverse(),
      pointed && svg("path", { class: "cursor", d: `M${x(pointed)} 0V${SIZE}` }),
    );
    const read = pointed ?? newest;
    const entries = series.map((line, index) => {
      const value = read && line.value(read);
      const text = typeof value === "number" ? format(value) : "–";
      return h("span", { class: `series-${index}` }, h("bdi", {}, line.label), h("b", {}, text));
    });
    update(legend, entries);
  }

  /** @param {T} [sample] */
  function pointAt(sample) {
    pointed = sample;
    draw();
  }

  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const time = start + ((event.clientX - box.left) / box.width) * span;
    pointAt(samples.find((sample) => sample.time >= time));
  });
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const index = pointed ? samples.indexOf(pointed) : samples.length - 1;
    pointAt(samples[Math.max(index + step, 0)]);
  });
  for (const name of ["pointerleave", "blur"]) plot.addEventListener(name, () => pointAt());
  draw();

  return {
    title,
    element: h("div", { class: "chart" }, legend, levels, plot, times),
    /** @param {T[]} latest Oldest first. */
    show(latest) {
      samples = latest;
      draw();
    },
  };
}

/**
 * A chart of some of a sample's fields.
 * @template {string} Field
 * @param {string} title
 * @param {(value: number) => string} format
 * @param {Record<string, Field>} fields By their labels.
 * @param {number} [base]
 */
export function fieldChart(title, format, fields, base) {
  /** @type {Series<{time: number} & Record<Field, number | null>>[]} */
  const series = Object.entries(fields).map(([label, field]) => ({
    label,
    value: (sample) => sample[field],
  }));
  return chart({ title, series, format, base });
}
