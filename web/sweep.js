// What a sweep's page has in place of a log, and what ties a member's page to it.
import { post } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { empty, FARES, progressBar, section } from "./parts.js";
import { jobLink, wholeNumber } from "./route.js";
import { findJobs } from "./selection.js";
import { membersTable } from "./table.js";

const PAGE = 50;

/**
 * @typedef {{state: string, where: string[], after: ?number}} Choice
 * @typedef {{choice: Choice, ids: number[], jobs: Job[]}} Members The ids are of all that match.
 * @typedef {import("./selection.js").Selection} Selection
 */

/**
 * @param {URLSearchParams} params
 * @returns {Choice}
 */
export function chooseMembers(params) {
  return {
    state: FARES.find((state) => state === params.get("state")) ?? "",
    where: params.getAll("where").filter((pair) => /^[^=]+=/.test(pair)),
    after: wholeNumber(params, "after"),
  };
}

/**
 * @param {Job} job
 * @param {Choice} choice
 * @param {Selection} selection
 * @param {AbortSignal} signal
 * @returns {Promise<Members>}
 */
export async function loadMembers(job, choice, selection, signal) {
  const { state, where, after } = choice;
  /** @type {Selector} */
  const selector = { within: job.id, ...(state && { state: [state] }), ...(where[0] && { where }) };
  const { ids, jobs } = after === null
    ? await post("select", { select: selector, limit: PAGE }, signal)
    : await findJobs(selector, (all) => all.filter((id) => id > after).slice(0, PAGE), signal);
  selection.setScope(selector, ids);
  return { choice, ids, jobs };
}

/**
 * Adds a value to the filter, or takes it out.
 * @param {number} id
 * @param {Choice} choice
 * @param {string} pair
 */
function toggleLink(id, { state, where }, pair) {
  const others = where.filter((each) => each !== pair);
  return jobLink(id, { state, where: where.includes(pair) ? others : [...where, pair] });
}

/** @param {Sweep} sweep */
export function progress({ counts, size, max_running }) {
  const legend = FARES.filter((state) => counts[state] > 0).map((state) =>
    h("li", { key: state, "data-state": state }, `${format.number(counts[state])} ${state}`));
  const cap = max_running ? `, ${format.number(max_running)} at a time` : "";
  return h("div.progress", null, progressBar(counts),
    h("ul.legend", null, legend, h("li.summary", null, format.count(size, "member"), cap)));
}

/**
 * A value that only one member has says no more than that member's row.
 * @param {number} id
 * @param {Sweep} sweep
 * @param {Choice} choice
 */
export function outcomesSection(id, { parameters = [], counts, size }, choice) {
  const states = FARES.filter((state) => counts[state] > 0);
  /** @type {(pair: string) => object} */
  const link = (pair) => ({
    href: toggleLink(id, choice, pair),
    "aria-current": choice.where.includes(pair) && "true",
  });
  const cards = parameters.map(({ name, values }) =>
    values && values.length < size && outcomes(name, values, states, link));
  return cards.some(Boolean) &&
    section("Outcomes by parameter", h("span.minor", null, "Click a value to list its members"),
      h("div.parameters", null, cards));
}

/**
 * @param {string} name
 * @param {{value: string, counts: Counts}[]} values
 * @param {(keyof Counts)[]} states
 * @param {(pair: string) => object} link
 */
function outcomes(name, values, states, link) {
  const titles = states.map((state) => h("th", { scope: "col" }, state));
  const rows = values.map(({ value, counts }) =>
    h("tr", null, h("th", { scope: "row" }, h("a", link(`${name}=${value}`), valueText(value))),
      h("td.share", null, progressBar(counts)),
      states.map((state) =>
        h("td", { "data-state": counts[state] > 0 && state }, format.number(counts[state])))));
  return h("div.card.outcomes", { key: name, tabindex: 0, role: "group", "aria-label": name },
    h("table", null,
      h("thead", null, h("tr", null, h("th", { scope: "col", colspan: 2 }, name), titles)),
      h("tbody", null, rows)));
}

/** @param {string} value */
function valueText(value) {
  return h("code.value", { title: value }, value || '""');
}

/**
 * @param {Job} job
 * @param {Sweep} sweep
 * @param {Members} members
 * @param {Selection} selection
 */
export function membersSection(job, sweep, members, selection) {
  const { choice, jobs } = members;
  const { where } = choice;
  // The counts are of the whole sweep, and would mislead beside a value.
  /** @type {(state: string, count: number) => Leaf} */
  const filter = (state, count) => (count > 0 || state === choice.state) &&
    h("a",
      { href: jobLink(job.id, { state, where }), "aria-current": state === choice.state && "true" },
      state || "all", where.length === 0 && [" ", h("span.minor", null, format.number(count))]);
  const filters = h("nav.picker", { "aria-label": "State" }, h("div.choices", null,
    filter("", sweep.size), FARES.map((state) => filter(state, sweep.counts[state]))));
  const values = where.map((pair) =>
    h("a.button.where",
      { href: toggleLink(job.id, choice, pair), title: "Take it out of the filter" },
      valueText(pair)));
  const names = sweep.parameters?.map(({ name }) => name) ?? [];
  const which = `${choice.after ? "more " : where.length ? "such " : ""}${choice.state}`;
  return section("Members", [filters, values, pager(job, members)], jobs.length
    ? h("div.members", null, membersTable(jobs, names, valueText, selection))
    : empty(`There are no ${which} members.`));
}

/**
 * @param {Job} job
 * @param {Members} members
 */
function pager({ id }, { choice, ids }) {
  const skipped = ids.filter((each) => each <= (choice.after ?? 0)).length;
  const hasMore = skipped + PAGE < ids.length;
  const last = Math.floor((ids.length - 1) / PAGE) * PAGE;
  /** @type {(name: string, skip: number | false) => Tree} */
  const link = (name, skip) => h("a.button",
    { href: skip !== false && jobLink(id, { ...choice, after: ids[skip - 1] }) }, name);
  return (hasMore || skipped > 0) &&
    h("nav.aside.pager", { "aria-label": "Pages of members" },
      link("First", skipped > 0 && 0),
      link("Previous", skipped > 0 && skipped - PAGE),
      link("Next", hasMore && skipped + PAGE),
      link("Last", hasMore && last));
}

/** @param {Member} member */
export function membership({ sweep, index, values }) {
  const href = jobLink(sweep, { after: index >= PAGE ? sweep + index - (index % PAGE) : null });
  return h("div.membership", null,
    h("span", null, `Member ${index} of `, h("a", { href }, `sweep ${sweep}`)),
    Object.entries(values).map(([name, value]) => h("code", null, `${name}=${value}`)));
}
