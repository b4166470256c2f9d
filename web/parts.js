// Small pieces that several pages show.
import { now } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { jobLink } from "./route.js";

/** How a sweep's members may fare, in the order in which they are shown. */
export const FARES = /** @type {const} */ (["succeeded", "failed", "stopped", "running", "queued"]);

/** @param {Counts} counts */
export function progressBar(counts) {
  const states = FARES.filter((state) => counts[state] > 0);
  const title = states.map((state) => `${format.number(counts[state])} ${state}`).join(", ");
  return h("div.bar", { role: "img", "aria-label": title, title }, states.map((state) =>
    h("span", { key: state, "data-state": state, css: { flex: String(counts[state]) } })));
}

/** @param {{state: string, held?: boolean}} job */
export function badge(job) {
  const state = job.held && job.state === "queued" ? "held" : job.state;
  return h("span.badge", { "data-state": state }, state);
}

/**
 * A job has the same colour on its devices and in its row. The golden angle keeps close ids apart.
 * Members have their sweep's.
 * @param {Job} job
 */
export function tint(job) {
  return { "--hue": String(Math.round((job.member?.sweep ?? job.id) * 137.508 + 110) % 360) };
}

/**
 * The server's words, with links to the jobs and with the `commands` that they mention.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/(`[^`]+`|\bjob \d+\b)/).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith("`")) return h("code", null, part.slice(1, -1));
    return h("a", { href: jobLink(Number(part.slice("job ".length))) }, part);
  });
}

/** @param {Problem} problem */
export function explanation({ message, remedy }) {
  return [h("p.message", null, prose(message)), remedy && h("p.remedy", null, prose(remedy))];
}

/**
 * @param {Problem} problem
 * @param {Leaf} [action]
 */
export function alert(problem, action) {
  return h("div.alert", { role: "alert" }, h("div", null, explanation(problem)), action);
}

/**
 * @param {string} message
 * @param {string} [hint]
 */
export function empty(message, hint) {
  return h("div.empty", null, explanation({ message, remedy: hint }));
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Record<string, any>} [props]
 */
export function button(label, onclick, props) {
  return h("button", { type: "button", onclick, ...props }, label);
}

/** @param {number} time */
export function timeAgo(time) {
  return h("span", { title: format.moment(time) }, format.ago(now() - time));
}

/** @param {Attempt | undefined} attempt How long it has run, or ran. */
export function runTime(attempt) {
  if (!attempt?.started_at) return "";
  const seconds = (attempt.ended_at ?? now()) - attempt.started_at;
  return attempt.ended_at && seconds < 1 ? "<1s" : format.duration(seconds);
}

/** @param {[string, Child][]} pairs Those without a value are left out. */
export function factList(pairs) {
  const rows = pairs.map(([name, value]) =>
    Boolean(value) && [h("dt", null, name), h("dd", null, value)]);
  return h("dl.facts", null, rows);
}

/**
 * @param {string} title
 * @param {Child} aside Shown beside the title.
 * @param {Child[]} content
 */
export function section(title, aside, ...content) {
  const heading = h("div.heading", null, h("h2", null, title), aside);
  return h("section", { "aria-label": title, key: title }, heading, ...content);
}
