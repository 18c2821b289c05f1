// Values as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 10 });
const clockTime = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const fullTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @type {[string, number][]} */
const TIME_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
];

/** @param {number} value */
export const count = (value) => whole.format(value);
/** @param {number} value */
export const compact = (value) => short.format(value);
/** @param {number} value */
export const decimal = (value) => exact.format(value);
/** @param {number} value */
export const rate = (value) => `${compact(value)}/s`;
/** @param {number} value */
export const milliseconds = (value) => `${compact(value)} ms`;
/** @param {number} time */
export const clock = (time) => clockTime.format(time);
/** @param {number} time */
export const date = (time) => fullTime.format(time);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  const scaled = value / 1024 ** power;
  return `${scaled < 100 ? compact(scaled) : count(scaled)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const [unit, size] = TIME_UNITS.find(([, size]) => ms >= size) ?? ["s", 1000];
  return `${count(Math.floor(Math.max(ms, 0) / size))} ${unit}`;
}

/**
 * `slow_subscriber` becomes `Slow subscriber`.
 * @param {string} name
 */
export function words(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** @param {unknown} value */
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
