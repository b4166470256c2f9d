// The first page: devices, running jobs, the queue, and what has just ended.
import { get } from "./api.js";
import { devices } from "./devices.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { hostPools } from "./hosts.js";
import { alert, empty, section } from "./parts.js";
import { query, wholeNumber } from "./route.js";
import { Selection } from "./selection.js";
import { endedTable, queueTable, runningTable } from "./table.js";

const QUEUE_PAGE = 50;
const ENDED = 8;
const DRAINS = 8;

/** @implements {Page} */
export class Overview {
  /** @type {Job[]} */
  jobs = [];
  wantedSkip = 0;
  skip = 0;

  /** @param {App} app */
  constructor(app) {
    this.selection = new Selection(app, ["Retry", "Hold", "Release", "Stop", "Remove", "Purge"]);
  }

  /** @param {URLSearchParams} params */
  navigate(params) {
    this.wantedSkip = wholeNumber(params, "skip") ?? 0;
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    const skip = this.wantedSkip;
    // One more than is shown tells whether there is another page.
    const reply = await get(`jobs${query({ ended: ENDED, queued: QUEUE_PAGE + 1, skip })}`, signal);
    this.jobs = reply.jobs;
    this.skip = skip;
  }

  /** @param {Status} status */
  title({ jobs }) {
    return `${format.number(jobs.running)} running, ${format.number(jobs.queued)} queued`;
  }

  /** @param {Status} status */
  view(status) {
    const running = this.jobs.filter((job) => !job.ended_at && job.state !== "queued");
    const ended = this.jobs.filter((job) => job.ended_at).reverse();
    return [
      h("h1.unseen", null, "Overview"),
      problems(status),
      devices(status, running),
      hostPools(status, running),
      this.jobs.length === 0 && this.skip === 0 ? welcome(status) : [
        section("Running", tally(running.length),
          running.length ? runningTable(running, this.selection) : empty("Nothing is running.")),
        this.queue(status.jobs.queued),
        ended.length > 0 &&
          section("Recently ended", h("a.aside", { href: "#/history" }, "All history"),
            endedTable(ended, this.selection)),
      ],
    ];
  }

  /** @param {number} waiting With each member of a sweep, though a sweep is one row. */
  queue(waiting) {
    const found = this.jobs.filter((job) => job.state === "queued");
    const jobs = found.slice(0, QUEUE_PAGE);
    const folded = this.jobs.reduce((sum, { sweep, state }) =>
      sum + (sweep ? sweep.counts.queued - Number(state === "queued") : 0), 0);
    const isLast = jobs.length > 0 && jobs.length === found.length;
    const total = isLast ? this.skip + jobs.length : waiting - folded;
    const nothing = total > 0 && this.skip > 0 ? "The queue is not this long." :
      waiting > 0 ? "Only members of running sweeps wait." : "Nothing waits.";
    const pages = (total > QUEUE_PAGE || this.skip > 0) && pager(this.skip, total);
    return section("Queue", [tally(total), pages],
      jobs.length ? queueTable(jobs, this.skip, this.selection) : empty(nothing));
  }
}

/** @param {number} value */
function tally(value) {
  return h("span.tally", null, format.number(value));
}

/**
 * @param {number} skip
 * @param {number} total
 */
function pager(skip, total) {
  const last = Math.max(Math.ceil(total / QUEUE_PAGE) - 1, 0) * QUEUE_PAGE;
  /** @type {(name: string, to: number) => Tree} */
  const link = (name, to) =>
    h("a.button", { href: to !== skip && `#/${query({ skip: to || null })}` }, name);
  return h("nav.aside.pager", { "aria-label": "Pages of the queue" },
    link("First", 0),
    link("Previous", Math.min(Math.max(skip - QUEUE_PAGE, 0), last)),
    link("Next", skip < last ? skip + QUEUE_PAGE : skip),
    link("Last", last));
}

/** @param {Status} status */
function problems(status) {
  const messages = [status.problems, status.notes].flatMap(Object.entries)
    .map(([name, text]) => `${name}: ${text}`);
  const more = status.drains.length - DRAINS;
  if (more > 0) messages.unshift(`${more} more drains are in \`chipq status --all\``);
  messages.unshift(...status.drains.slice(0, DRAINS).map((drain) => drain.description));
  if (status.trouble) messages.unshift(`no job can start: ${status.trouble}`);
  return messages.map((message) => alert({ message }));
}

/** @param {Status} status The example asks for what this machine has. */
function welcome({ resources }) {
  const kind = ["tpu", "gpu", "ipu"].find((name) => resources[name]?.total >= 1);
  return h("div.empty.welcome", null,
    h("h2", null, "No jobs yet"),
    h("p", null, "Submit one from a terminal, and it appears here at once."),
    h("pre.command", null, `chipq submit ${kind ? `--${kind}s 1 ` : ""}-- python train.py`));
}
