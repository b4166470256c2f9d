// Your jobs in any state, by the selectors of `chipq ls`, to act on many at once.
import { h } from "./dom.js";
import { FilteredPage } from "./filters.js";
import * as format from "./format.js";
import { empty, FARES } from "./parts.js";
import { wholeNumber } from "./route.js";
import { findJobs, Selection } from "./selection.js";
import { mixedTable } from "./table.js";

const PAGE = 50;
const AGES = [1 / 24, 1, 7, 30].map((days) => days * 86400);

/** @typedef {{q: string, state: string, older: ?number, before: ?number}} Filter */

/**
 * @param {URLSearchParams} params
 * @returns {Filter}
 */
function readFilter(params) {
  return {
    q: params.get("q") ?? "",
    state: FARES.find((state) => state === params.get("state")) ?? "",
    older: wholeNumber(params, "older") || null,
    before: wholeNumber(params, "before"),
  };
}

/**
 * @param {Filter} filter
 * @returns {Selector}
 */
function toSelector({ q, state, older }) {
  const name = q.trim();
  return {
    all: true,
    ...(name && { name: /[*?[]/.test(name) ? name : `*${name.replaceAll("\\", "\\\\")}*` }),
    ...(state && { state: [state] }),
    ...(older && { older_than: older }),
  };
}

/**
 * @extends {FilteredPage<Filter>}
 * @implements {Page}
 */
export class JobsPage extends FilteredPage {
  found = { filter: this.filter, jobs: /** @type {Job[]} */ ([]), hasOlder: false, total: 0 };

  /** @param {App} app */
  constructor(app) {
    super(app, "jobs", readFilter);
    this.selection = new Selection(app, ["Retry", "Hold", "Release", "Stop", "Remove", "Purge"]);
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    const { filter } = this;
    const selector = toSelector(filter);
    const { ids, jobs } = await findJobs(selector,
      (all) => all.filter((id) => id < (filter.before ?? Infinity)).slice(-PAGE), signal);
    const hasOlder = jobs.length > 0 && jobs[0].id > ids[0];
    this.found = { filter, jobs: jobs.reverse(), hasOlder, total: ids.length };
    this.selection.setScope(selector, ids);
  }

  title() {
    return this.filter.q ? `${this.filter.q} in jobs` : "Jobs";
  }

  view() {
    const { filter, jobs, total } = this.found;
    const ages = new Map([["", "Any age"]]);
    for (const age of [...AGES, this.filter.older]) {
      if (age) ages.set(String(age), `Older than ${format.duration(age)}`);
    }
    return [
      h("h1.unseen", null, "Jobs"),
      h("div.filters", { role: "search" },
        this.searchBox("Name", "Name, or a pattern like eval-*"),
        this.states(FARES), this.menu("Age", "older", ages),
        h("span.minor.total", null, format.count(total, "job"))),
      h("section", { "aria-label": "Results", "aria-busy": String(filter !== this.filter) },
        jobs.length ? mixedTable(jobs, this.selection) : empty("No job of yours matches."),
        this.pager(this.found)),
    ];
  }
}
