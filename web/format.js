// Numbers, times and bytes as people read them.

const NUMBERS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 3 });
const MOMENTS = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const DEVICE_NAMES = new Set(["cpu", "gpu", "tpu", "ipu"]);
const COMMON = ["cpu", "memory"];

/** @param {number} value */
export function number(value) {
  return NUMBERS.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** @param {number} seconds Shown in its two largest units. */
export function duration(seconds) {
  const s = Math.max(Math.floor(seconds), 0);
  /** @type {(large: string, rest: number, unit: string) => string} */
  const both = (large, rest, unit) => (rest >= 1 ? `${large} ${Math.floor(rest)}${unit}` : large);
  if (s < 60) return `${s}s`;
  if (s < 3600) return both(`${Math.floor(s / 60)}m`, s % 60, "s");
  if (s < 86400) return both(`${Math.floor(s / 3600)}h`, (s % 3600) / 60, "m");
  return both(`${Math.floor(s / 86400)}d`, (s % 86400) / 3600, "h");
}

/** @param {number} bytes As an option takes it, with nothing rounded. */
export function exactSize(bytes) {
  const power = [4, 3, 2, 1].find((each) => bytes % 1024 ** each === 0);
  return power ? `${bytes / 1024 ** power}${"KMGT"[power - 1]}` : String(bytes);
}

/** @param {number} seconds Likewise. */
export function exactDuration(seconds) {
  const parts =
    { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  return Object.entries(parts).map(([unit, value]) => (value ? number(value) + unit : ""))
    .join("").replaceAll(",", "");
}

/** @param {{id: number, name: string}} job */
export function label({ id, name }) {
  return `job ${id} (${name})`;
}

/** @param {number} seconds */
export function ago(seconds) {
  return seconds < 60 ? "just now" : `${duration(seconds).split(" ")[0]} ago`;
}

/** @param {number} time In seconds since the epoch. */
export function moment(time) {
  return MOMENTS.format(time * 1000);
}

/** @param {string} name Of a resource. */
export function resourceName(name) {
  return DEVICE_NAMES.has(name) ? name.toUpperCase() : name;
}

/**
 * @param {string} name Of a resource.
 * @param {number} value
 */
export function amount(name, value) {
  return name === "memory" ? size(value) : number(value);
}

/**
 * Accelerators first, and what every machine has last.
 * @template T
 * @param {Record<string, T>} byResource
 */
export function inOrder(byResource) {
  return Object.entries(byResource).sort(([a], [b]) => COMMON.indexOf(a) - COMMON.indexOf(b));
}

/** @param {Record<string, number>} wanted */
export function resources(wanted) {
  const parts = inOrder(wanted).map(([name, value]) =>
    name === "memory" ? size(value) : `${number(value)} ${resourceName(name)}`,
  );
  return parts.map((part) => part.replace(" ", "\u00a0")).join(", ");
}

/** @param {string[]} all Of hosts. A long list is cut. */
export function names(all) {
  return all.length > 4 ? `${all.slice(0, 3).join(", ")} and ${number(all.length - 3)} more` : all.join(", ");
}

/** @param {Bytes} value What is not UTF-8 in it becomes U+FFFD. */
export function text(value) {
  if (typeof value === "string") return value;
  return new TextDecoder().decode(Uint8Array.from(atob(value.base64), (c) => c.charCodeAt(0)));
}
