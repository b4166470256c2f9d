// Lists of jobs. On a narrow screen, style.css lays each row out as a card.
import { actionButtons } from "./actions.js";
import { now } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, progressBar, prose, runTime, timeAgo, tint } from "./parts.js";
import { jobLink } from "./route.js";

/**
 * @template [Row=Job]
 * @typedef {{title: string, kind: string, cell: (row: Row, index: number) => Child}} Column
 */
/** @typedef {import("./selection.js").Selection} Selection */

/** @type {Column} */
const STATE = { title: "State", kind: "state", cell: badge };
/** @type {Column} */
const JOB = { title: "Job", kind: "job", cell: identity };
/** @type {Column} */
const NEEDS = { title: "Resources", kind: "needs", cell: needs };
/** @type {Column} */
const TIME = { title: "Time", kind: "time", cell: time };
/** @type {Column} */
const ACTIONS = { title: "Actions", kind: "actions", cell: (job) => actionButtons(job) };

/** @param {Job} job */
function link(job) {
  return h("a.job-link", { href: jobLink(job.id), title: job.name },
    h("span.id", null, job.id), " ", h("bdi", null, job.name));
}

/** @param {Job} job */
function identity(job) {
  const holds = !job.ended_at && job.state !== "queued";
  return [
    link(job),
    holds && h("span.swatch", { css: tint(job) }),
    h("div.command-line", { title: job.command_line.slice(0, 1000) },
      job.shared && `${job.user}: `, job.command_line.slice(0, 300)),
  ];
}

/** @param {Job} job A sweep has no attempt of its own. */
function time(job) {
  return job.sweep ? format.duration(now() - job.submitted_at) : runTime(job.attempts.at(-1));
}

/** @param {Job} job */
function needs(job) {
  const where = [
    job.sweep && `for each of ${format.number(job.sweep.size)}`,
    job.hosts > 1 && format.count(job.hosts, "rank"),
    job.tpu_name && `TPU ${job.tpu_name}`,
  ].filter(Boolean);
  const hosts = job.state !== "queued" && job.attempts.at(-1)?.cluster?.hosts;
  const pool = job.remote ? ` on ${hosts ? format.names(hosts) : job.pool}` : "";
  const traits = [(where.join(", ") + pool).trim(), job.preemptible && "preemptible",
    job.interactive && "interactive"];
  return [format.resources(job.resources), h("div.minor", null, traits.filter(Boolean).join(", "))];
}

/** @param {string} title */
function reason(title) {
  /** @type {Column["cell"]} */
  const cell = (job) => [prose(job.reason), job.sweep && progressBar(job.sweep.counts)];
  return { title, kind: "reason", cell };
}

/**
 * @param {Job[]} jobs
 * @param {Selection} selection
 */
export function runningTable(jobs, selection) {
  return table(jobs, [STATE, JOB, reason("Status"), NEEDS, TIME, ACTIONS], selection);
}

/**
 * @param {Job[]} jobs
 * @param {number} skipped How many are before the first.
 * @param {Selection} selection
 */
export function queueTable(jobs, skipped, selection) {
  /** @type {Column["cell"]} */
  const place = (job, index) => [
    h("span.place", null, format.number(skipped + index + 1)),
    job.held && badge(job),
    job.priority !== 0 && h("div.minor", null, `priority ${job.priority}`),
  ];
  /** @type {Column["cell"]} */
  const age = (job) => format.duration(now() - job.submitted_at);
  return table(jobs, [
    { title: "Order", kind: "state", cell: place },
    JOB,
    reason("Why it waits"),
    NEEDS,
    { title: "Age", kind: "time", cell: age },
    ACTIONS,
  ], selection);
}

/**
 * @param {Job[]} jobs In any state.
 * @param {Selection} selection
 */
export function mixedTable(jobs, selection) {
  /** @type {Column} */
  const submitted = { title: "Submitted", kind: "time", cell: (job) => timeAgo(job.submitted_at) };
  return table(jobs, [STATE, JOB, reason("Status"), NEEDS, submitted, ACTIONS], selection);
}

/**
 * @param {Job[]} jobs
 * @param {Selection} selection
 */
export function endedTable(jobs, selection) {
  /** @type {Column["cell"]} */
  const when = (job) => [
    timeAgo(job.ended_at ?? 0),
    h("div.minor", null, job.attempts.length > 0 && `ran ${runTime(job.attempts.at(-1))}`),
  ];
  const columns = [reason("Outcome"), NEEDS, { title: "Ended", kind: "time", cell: when }];
  return table(jobs, [STATE, JOB, ...columns, ACTIONS], selection);
}

/**
 * @param {Job[]} jobs
 * @param {string[]} names Of the parameters.
 * @param {(value: string) => Child} show
 * @param {Selection} selection
 */
export function membersTable(jobs, names, show, selection) {
  /** @type {Column[]} */
  const parameters = names.map((name) =>
    ({ title: name, kind: "parameter", cell: (job) => show(job.member?.values[name] ?? "") }));
  const columns = [{ ...JOB, cell: link }, ...parameters, reason("Status"), TIME];
  return table(jobs, [STATE, ...columns, ACTIONS], selection);
}

/**
 * @template {{id: number}} Row
 * @param {Row[]} jobs
 * @param {Column<Row>[]} columns
 * @param {Selection} selection
 * @param {(row: Row) => boolean} [canTick]
 */
export function table(jobs, columns, selection, canTick = () => true) {
  const ids = jobs.filter(canTick).map(({ id }) => id);
  const titles = columns.map(({ title, kind }) =>
    h("th", { class: kind, scope: "col" }, h("span", null, title)));
  const rows = jobs.map((job, index) =>
    h("tr", { key: job.id, "data-job": job.id },
      h("td.tick", null, canTick(job) && selection.box(job.id, ids)),
      columns.map(({ title, kind, cell }) =>
        h("td", { class: kind, "data-title": title }, cell(job, index)))));
  const heading = h("tr", null, h("th.tick", null, selection.boxOfTable(ids)), titles);
  return h("table.jobs", null, h("thead", null, heading), h("tbody", null, rows));
}
