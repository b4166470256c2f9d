// What a job was asked to do, and what each attempt did.
import { codeSummary } from "./code.js";
import { copy } from "./dialog.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, button, factList, prose, runTime, section } from "./parts.js";
import { jobLink } from "./route.js";

/** Options that are shown in another form, or that say nothing more than the resources do. */
const SHOWN_OTHERWISE = new Set([
  ...["command", "shell", "name", "env", "pool", "hosts", "priority", "hold", "retries", "after"],
  ...["gpus", "tpus", "ipus", "cpus", "memory", "resource", "job_dir", "submission_id"],
  ...["sweep", "max_running", "tpu_name", "after_any", "tty"],
]);
const DURATIONS = new Set(["timeout", "stall_timeout", "grace"]);

/** @param {Bytes | null | undefined} value */
function code(value) {
  return value ? h("code", null, format.text(value)) : null;
}

/** @param {FullJob} job */
export function commandSection(job) {
  const { command } = job.spec;
  // Ray's API takes one line, which the server gives to a shell.
  const isEntrypoint = job.submission_id && Array.isArray(command) && command.length === 3;
  const text = isEntrypoint ? format.text(command[2]) : job.command_line;
  const copier = button("Copy", () => copy("command", text),
    { class: "aside", "aria-label": "Copy the command" });
  return section("Command", copier, h("pre.command", null, text));
}

/** @param {FullJob} job */
export function detailsSection(job) {
  const { spec, notification } = job;
  const resources = format.inOrder(job.resources).map(([name, value]) =>
    h("div", null, format.resources({ [name]: value }), " ",
      h("span.minor", null, job.limits[name])));
  return section("Details", null, factList([
    [job.sweep ? "Each takes" : "Resources", resources.length > 0 && resources],
    ["GPUs asked for", typeof spec.gpus === "string" && code(spec.gpus)],
    ["Named TPU", code(job.tpu_name)],
    ["User", job.shared && job.user],
    ["Pool", job.pool],
    ["Ranks", job.hosts > 1 && job.hosts],
    ["Priority", String(job.priority)],
    ["Interactive", job.interactive && "yes; it ends when its user leaves"],
    ["Rerun of", job.rerun &&
      prose(`job ${job.rerun.job}${job.rerun.resume ? ", resumed in its job directory" : ""}`)],
    ["Retries", spec.retries > 0 &&
      (job.sweep ? `${spec.retries} for each` : `${job.retries_used} of ${spec.retries} used`)],
    ["Preempted", job.preemptions > 0 && format.count(job.preemptions, "time")],
    ["Submitted", format.moment(job.submitted_at)],
    ["Ended", job.ended_at && format.moment(job.ended_at)],
    ["Exit code", job.exit_code?.toString()],
    ["Ray id", code(job.submission_id)],
    ["Directory", code(job.directory)],
    ["Env files", job.env_files.length > 0 &&
      job.env_files.map((path) => h("div", null, code(path)))],
    ["Job dir", code(job.job_dir)],
    ["Not uploaded", code(job.not_uploaded)],
    ...Object.entries(spec).filter(([name]) => !SHOWN_OTHERWISE.has(name)).map(option),
    ["Not notified", notification?.error && [
      notification.error,
      notification.log ? ["; see ", code(notification.log)] : [": ", code(notification.last_lines.at(-1))],
    ]],
  ]));
}

/** @param {FullJob} job The jobs that it waits for, and those that wait for it. */
export function pipelineSection({ prerequisites, followers }) {
  /** @type {(jobs: RelatedJob[], anyEnding: boolean) => Child} */
  const links = (jobs, anyEnding) => {
    const rows = jobs.filter((job) => job.any_ending === anyEnding).map((job) =>
      h("div.related", null, h("a.job-link", { href: job.name !== null && jobLink(job.id) },
        h("span.id", null, job.id), " ", h("bdi", null, job.name)), badge(job)));
    return rows.length > 0 && rows;
  };
  return prerequisites.length + followers.length > 0 && section("Pipeline", null,
    h("div.pipeline", null, factList([
      ["After", links(prerequisites, false)],
      ["After any end of", links(prerequisites, true)],
      ["On success", links(followers, false)],
      ["On any end", links(followers, true)],
    ])));
}

/**
 * Any option, so that one which is added to chipq needs no change here.
 * @param {[string, any]} entry
 * @returns {[string, Child]}
 */
function option([name, value]) {
  const title = name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  if (DURATIONS.has(name)) return [title, value > 0 && format.duration(value)];
  if (value === true) return [title, "yes"];
  if (name === "shm_size") return [title, value > 0 && format.size(value)];
  const lines = value ? words(value) : [];
  return [title, lines.length > 0 && lines.map((line) => h("div", null, code(line)))];
}

/**
 * @param {any} value
 * @returns {string[]}
 */
function words(value) {
  if (Array.isArray(value)) return value.flatMap(words);
  if (typeof value !== "object" || value === null) return [String(value)];
  if (typeof value.base64 === "string") return [format.text(value)];
  return Object.entries(value).map(([name, item]) => `${name}=${words(item)}`);
}

/**
 * The values may be secrets, and are not in the document until they are asked for.
 * @param {FullJob} job
 * @param {boolean} isRevealed
 * @param {() => void} toggle
 */
export function environmentSection(job, isRevealed, toggle) {
  const lines = Object.entries(job.spec.env ?? {}).map(([name, value]) =>
    value === null ? `${name} (your value)` : `${name}=${isRevealed ? words(value) : "•••"}`);
  const toggler = button(isRevealed ? "Hide values" : "Show values", toggle, { class: "aside" });
  return lines.length > 0 &&
    section("Environment", toggler, h("pre.command", null, lines.join("\n")));
}

/** @param {NonNullable<Job["attempts"][number]["cluster"]>} cluster */
function place({ context, namespace, address, job, id, nodes }) {
  const name = namespace ? `${namespace}/${job}` : job;
  const parts = [context ?? address, name, id && `(${id})`, nodes && `on ${nodes.join(", ")}`];
  return parts.filter(Boolean).join(" ");
}

/**
 * @param {FullJob} job
 * @param {Status} status
 * @param {number | undefined} shown The attempt whose log is on the page.
 */
export function attemptsSection(job, status, shown) {
  const items = job.attempts.map((attempt) => {
    const { number, cluster } = attempt;
    const href = jobLink(job.id, { attempt: number, rank: attempt.failed_rank });
    return h("li", { key: number, "aria-current": number === shown && "true" },
      h("div.heading", null, h("a", { href }, `Attempt ${number}`),
        h("span.summary", null, runTime(attempt))),
      h("p", null, prose(attempt.reason)),
      factList([
        ["Started", attempt.started_at && format.moment(attempt.started_at)],
        ["Code", attempt.code && codeSummary(attempt.code)],
        ["Devices", deviceNames(attempt, job, status)],
        ["Runtime", attempt.runtime],
        ["Image id", code(attempt.image_id)],
        ["Hosts", cluster?.hosts && format.names(cluster.hosts)],
        ["Cluster", cluster && !cluster.hosts && code(place(cluster))],
      ]),
      attempt.notes.map((note) => h("p.note", null, prose(note))));
  });
  return items.length > 0 && section("Attempts", null, h("ol.attempts", null, items.reverse()));
}

/**
 * The hosts of a gang often have the same numbers, which are then given once.
 * @param {Attempt} attempt
 * @param {Job} job
 * @param {Status} status
 */
function deviceNames({ devices, cluster }, job, status) {
  const names = devices.map((id) => deviceName(id, job, status));
  return (cluster?.hosts ? [...new Set(names)] : names).join(", ");
}

/**
 * @param {string} id Is its own name if the device has gone.
 * @param {Job} job
 * @param {Status} status
 */
function deviceName(id, job, status) {
  const hosts = status.pools.find((pool) => pool.name === job.pool)?.hosts ?? [status];
  for (const name of Object.keys(job.resources)) {
    const devices = hosts.flatMap((host) => host.resources[name]?.devices ?? []);
    const device = devices.find((other) => other.id === id);
    if (device) return `${format.resourceName(name)}\u00a0${device.number}`;
  }
  return id;
}
