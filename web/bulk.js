// Acts on many jobs: finds those that the action is for, asks if it destroys anything, and tells
// what became of them.
import { expected, get, post } from "./api.js";
import { ask, complain, tell, warn } from "./dialog.js";
import { create, h } from "./dom.js";
import * as format from "./format.js";
import { badge } from "./parts.js";

/** The server sees to other work between two requests. */
const BATCH = 500;
const SHOWN = 50;

/**
 * @typedef {object} Action
 * @property {string} verb
 * @property {string} done
 * @property {string} takes
 * @property {string} [effect] Makes it ask first.
 * @property {boolean} [purge]
 */

const REMOVABLE = "jobs that do not run, and only whole sweeps";

/** @type {Record<string, Action>} By the label of its button. */
const ACTIONS = {
  Retry: { verb: "retry", done: "Queued again:", takes: "jobs that failed or were stopped" },
  Hold: { verb: "hold", done: "Held", takes: "queued jobs" },
  Release: { verb: "release", done: "Released", takes: "held jobs" },
  Stop: {
    verb: "stop",
    done: "Stopping",
    takes: "jobs that have not ended",
    effect: "A running job is warned, so that it can save, and a queued one leaves the queue. " +
      "Jobs that wait for their success fail.",
  },
  Remove: {
    verb: "remove",
    done: "Removed",
    takes: REMOVABLE,
    effect: "Their logs, options and copies of the code are deleted for good. Results are kept.",
  },
  Purge: {
    verb: "remove",
    purge: true,
    done: "Purged",
    takes: REMOVABLE,
    effect: "Their results, checkpoints too, are deleted for good, with their logs and options. " +
      "Only a --job-dir is kept.",
  },
};

/** @param {number[]} ids */
function batches(ids) {
  return Array.from({ length: Math.ceil(ids.length / BATCH) },
    (_, index) => ids.slice(index * BATCH, (index + 1) * BATCH));
}

/**
 * Resolves to whether it went ahead. A job that no longer passes the selector is left out.
 * @param {string} name Of the action.
 * @param {number[]} ids
 * @param {Selector} selector
 * @param {() => void} [onStart] Called once it is settled that it goes ahead.
 */
export async function actOnMany(name, ids, selector, onStart) {
  const action = ACTIONS[name];
  // Nothing but a purge is for a job that was removed.
  const state = selector.state?.filter((each) => action.purge || each !== "removed");
  const request = { select: { ...selector, state }, purge: action.purge };
  try {
    const found = state?.length === 0 ? { ids: [], jobs: [] } : await find(action, request, ids);
    if (found.ids.length === 0) {
      complain({ message: `Nothing was changed: ${name} takes only ${action.takes}` });
      return false;
    }
    if (action.effect && !await confirm(name, found, ids.length)) return false;
    onStart?.();
    await send(action, request, found.ids, ids.length);
    return true;
  } catch (error) {
    complain(expected(error));
    return false;
  }
}

/** @typedef {{ids: number[], jobs: Job[]}} Found Of a removed job: the id, name and state. */

/**
 * @param {Action} action
 * @param {object} request
 * @param {number[]} ids
 */
async function find({ verb, effect }, request, ids) {
  /** @type {Found} */
  const found = { ids: [], jobs: [] };
  for (const jobs of batches([...ids].sort((a, b) => a - b))) {
    const limit = effect ? SHOWN - found.jobs.length : 0;
    const reply = await post("select", { ...request, action: verb, jobs, limit });
    found.ids.push(...reply.ids);
    found.jobs.push(...reply.jobs);
  }
  return found;
}

/**
 * @param {string} name
 * @param {Found} found
 * @param {number} selected
 */
function confirm(name, { ids, jobs }, selected) {
  const { effect, takes, purge } = ACTIONS[name];
  const rows = jobs.map((job) => h("li", null,
    h("span.job-link", null, h("span.id", null, job.id), " ", h("bdi", null, job.name)),
    h("span.minor", null, job.shared && `${job.user} `,
      job.sweep && format.count(job.sweep.size, "member")),
    badge(job)));
  const size = create(h("p.size", null));
  if (purge) measure(ids, size);
  const content = [
    h("ul.affected", { tabindex: 0, "aria-label": "Jobs" }, rows,
      ids.length > jobs.length &&
        h("li", null, `and ${format.number(ids.length - jobs.length)} more`)),
    h("p", null, effect),
    purge && size,
    selected > ids.length &&
      h("p", null,
        `That leaves out ${format.number(selected - ids.length)}: ${name} takes only ${takes}.`),
  ];
  const what = `${name} ${format.count(ids.length, "job")}`;
  return ask(`${what}?`, content, h("button.danger", null, what));
}

/**
 * The dialog does not wait for this, and does without it on a failure.
 * @param {number[]} ids
 * @param {HTMLElement} line
 */
async function measure(ids, line) {
  line.textContent = "Measuring their results…";
  /** @type {?Space} */
  const space = await get("space").catch(() => null);
  const wanted = new Set(ids);
  const bytes = space?.jobs.reduce((sum, row) => sum + (wanted.has(row.id) ? row.results : 0), 0);
  line.textContent = bytes ? `That deletes ${format.size(bytes)} of your results.` : "";
}

/**
 * @param {Action} action
 * @param {object} request
 * @param {number[]} ids In rising order.
 * @param {number} selected
 */
async function send({ verb, done, effect }, request, ids, selected) {
  /** @type {Problem[]} */
  const refusals = [];
  let changed = 0;
  try {
    // A job follows only older ones. In this order, no job of a chain undoes the next.
    for (const jobs of effect ? batches(ids).reverse() : batches(ids)) {
      const reply = await post(`actions/${verb}`, { ...request, jobs, brief: true });
      changed += reply.ids.length;
      refusals.push(...reply.refused.map((/** @type {{error: Problem}} */ { error }) => error));
      warn(reply.warnings);
    }
  } finally {
    const of = changed < selected ? `${format.number(changed)} of ` : "";
    if (changed > 0) tell(`${done} ${of}${format.count(selected, "job")}`);
  }
  const more =
    refusals.length > 1 ? `; ${format.number(refusals.length - 1)} more were refused` : "";
  if (refusals.length > 0) complain({ ...refusals[0], message: refusals[0].message + more });
}
