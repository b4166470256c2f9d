// What can be done to one job as it is. The results arrive like any other change.
import { expected, get, post } from "./api.js";
import { actOnMany } from "./bulk.js";
import { ask, complain, tell, warn } from "./dialog.js";
import { create, h } from "./dom.js";
import * as format from "./format.js";
import { button } from "./parts.js";

const MAX_PRIORITY = 1_000_000;

/**
 * The buttons that its state allows.
 * @param {Job} job
 * @param {boolean} [hasRoom] For all of them, which a row has not.
 */
export function actionButtons(job, hasRoom) {
  /** @type {(name: string, shortcut: string, run: () => unknown, key?: string) => Tree} */
  const action = (name, shortcut, run, key = name) =>
    button(name, run,
      { key, "data-shortcut": shortcut, "aria-label": `${name} ${format.label(job)}` });

  const setbacks = job.sweep ? job.sweep.counts.failed + job.sweep.counts.stopped : 0;
  const retry = job.sweep
    ? setbacks > 0 && action(`Retry ${format.number(setbacks)}`, "r",
      () => runAgain(job, `Queued again: ${format.count(setbacks, "member")} of`), "Retry")
    : action("Retry", "r", () => runAgain(job, "Queued again:"));
  const remove = () =>
    actOnMany("Remove", [job.id], { all: true }, () => location.assign("#/history"));
  if (job.ended_at) {
    return [
      !job.interactive && retry,
      hasRoom && !job.member && action("Remove", "Delete", remove),
    ];
  }
  const hold = job.held
    ? action("Release", "h", () => act("release", job, "Released"), "Hold")
    : action("Hold", "h", () => act("hold", job, "Held"));
  return [
    hasRoom && job.sweep && retry,
    (job.state === "queued" || job.sweep) && hold,
    action("Priority", "p", () => prioritise(job)),
    hasRoom && job.state !== "queued" && !job.interactive &&
      action("Requeue", "q", () => requeue(job)),
    action("Stop", "s", () => stop(job)),
  ];
}

/**
 * @param {string} verb
 * @param {Job} job
 * @param {string} done What to say before the job's name.
 * @param {object} [more] Members of the request.
 */
async function act(verb, job, done, more) {
  try {
    const { warnings } = await post(`actions/${verb}`, { jobs: [job.id], ...more });
    tell(`${done} ${format.label(job)}`);
    warn(warnings);
  } catch (error) {
    complain(expected(error));
  }
}

/**
 * @param {Job} job
 * @param {string} done
 */
async function runAgain(job, done) {
  const content = h("p", null, `It ${job.retry_warning}.`);
  const force = job.retry_warning !== null;
  const yes = h("button.danger", null, "Retry job");
  if (!force || await ask(`Retry ${format.label(job)}?`, content, yes)) {
    await act("retry", job, done, { force });
  }
}

/** @param {Job} job */
function effectOfStop({ state, sweep }) {
  if (sweep) {
    const left = format.count(sweep.counts.running + sweep.counts.queued, "member");
    return `That ends ${left}, running or queued. A retry leaves out those that have succeeded.`;
  }
  return state === "queued"
    ? "It leaves the queue. A retry puts it at the back."
    : "It is warned, so that it can save, and is killed when its grace runs out.";
}

/** @param {Job} job */
async function stop(job) {
  const content = [h("pre.command", null, job.command_line), h("p", null, effectOfStop(job))];
  if (await ask(`Stop ${format.label(job)}?`, content, h("button.danger", null, "Stop job"))) {
    await act("stop", job, "Stopping");
  }
}

/** @param {Job} job */
async function requeue(job) {
  const who = job.sweep ? "Each member that runs" : "It";
  const content = h("p", null, `${who} is warned, so that it can save, and goes back to its old ` +
    "place in the queue. That uses no retry. If nothing is ahead of it, it starts again at once.");
  const yes = h("button.danger", null, "Requeue job");
  if (await ask(`Requeue ${format.label(job)}?`, content, yes)) {
    await act("requeue", job, "Requeueing");
  }
}

/** @param {Job} job */
async function prioritise(job) {
  const input = h("input", {
    name: "priority",
    type: "number",
    required: true,
    min: -MAX_PRIORITY,
    max: MAX_PRIORITY,
    value: String(job.priority),
    onfocus: (/** @type {Event} */ event) =>
      /** @type {HTMLInputElement} */ (event.target).select(),
  });
  const hint = create(
    h("p", null, "Higher goes first. A running job gives way only if it is preemptible."));
  nameFirstInLine(job, hint);
  const content = [h("label", null, "Priority", input), hint];
  const form = await ask(`Priority of ${format.label(job)}`, content,
    h("button.primary", null, "Set"));
  if (!form) return;
  const priority = Number(form.get("priority"));
  await act("priority", job, `Priority ${priority} for`, { priority });
}

/**
 * Adds the priority to beat. The dialog does not wait for it, and does without it on a failure.
 * @param {Job} job
 * @param {HTMLElement} hint
 */
async function nameFirstInLine(job, hint) {
  /** @type {{jobs: Job[]}} */
  const { jobs } = await get("jobs?ended=0&queued=1").catch(() => ({ jobs: [] }));
  const first = jobs.find((other) => other.state === "queued" && other.id !== job.id);
  if (first) hint.append(` The first in the queue, ${format.label(first)}, has ${first.priority}.`);
}
