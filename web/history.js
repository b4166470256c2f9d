// Ended jobs, with search and filters.
import { get } from "./api.js";
import { h } from "./dom.js";
import { FilteredPage } from "./filters.js";
import { empty } from "./parts.js";
import { query, wholeNumber } from "./route.js";
import { Selection } from "./selection.js";
import { endedTable } from "./table.js";

const PAGE = 50;
const STATES = /** @type {const} */ (["succeeded", "failed", "stopped"]);

/** @typedef {{q: string, state: string, pool: string, before: ?number}} Filter */

/**
 * One request looks at a limited number of jobs, so a page may take several.
 * @param {Filter} filter
 * @param {AbortSignal} signal
 */
async function search(filter, signal) {
  /** @type {Job[]} */
  const jobs = [];
  let before = filter.before;
  do {
    // One more than is shown tells whether there is an older page.
    const limit = PAGE + 1 - jobs.length;
    const reply = await get(`history${query({ ...filter, before, limit })}`, signal);
    jobs.push(...reply.jobs);
    before = reply.next;
  } while (before !== null && jobs.length <= PAGE);
  return { filter, jobs: jobs.slice(0, PAGE), hasOlder: jobs.length > PAGE };
}

/**
 * @param {URLSearchParams} params
 * @returns {Filter}
 */
function readFilter(params) {
  return {
    q: params.get("q") ?? "",
    state: STATES.find((state) => state === params.get("state")) ?? "",
    pool: params.get("pool") ?? "",
    before: wholeNumber(params, "before"),
  };
}

/**
 * @extends {FilteredPage<Filter>}
 * @implements {Page}
 */
export class HistoryPage extends FilteredPage {
  found = { filter: this.filter, jobs: /** @type {Job[]} */ ([]), hasOlder: false };

  /** @param {App} app */
  constructor(app) {
    super(app, "history", readFilter);
    this.selection = new Selection(app, ["Retry", "Remove", "Purge"]);
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    this.found = await search(this.filter, signal);
    const { q, state, pool } = this.found.filter;
    this.selection.setScope({ state: [...STATES] }, null, [q, state, pool]);
  }

  title() {
    return this.filter.q ? `${this.filter.q} in history` : "History";
  }

  /** @param {Status} status */
  view(status) {
    const { filter, jobs } = this.found;
    return [
      h("h1.unseen", null, "History"),
      h("div.filters", { role: "search" },
        this.searchBox("Search history", "Search names and commands"),
        this.states(STATES, (state) => this.count(status, state)), this.pools(status)),
      h("section", { "aria-label": "Results", "aria-busy": String(filter !== this.filter) },
        jobs.length ? endedTable(jobs, this.selection) : nothingFound(filter),
        this.pager(this.found)),
    ];
  }

  /**
   * The counts are of all jobs, and would mislead beside a search.
   * @param {Status} status
   * @param {string} state
   */
  count({ jobs }, state) {
    return !this.filter.q && !this.filter.pool &&
      STATES.reduce((sum, each) => sum + (!state || each === state ? jobs[each] : 0), 0);
  }

  /** @param {Status} status */
  pools({ pools }) {
    const { pool } = this.filter;
    const names = ["", ...pools.map(({ name }) => name), pool];
    return (pools.length > 1 || pool !== "") &&
      this.menu("Pool", "pool", new Map(names.map((name) => [name, name || "All pools"])));
  }
}

/** @param {Filter} filter */
function nothingFound({ q, state, pool, before }) {
  if (!q && !state && !pool && before === null) {
    return empty("No job has ended yet.", "Jobs come here when they succeed, fail or are stopped.");
  }
  return empty("No ended job matches.", q && "Every word must be in its name or command.");
}
