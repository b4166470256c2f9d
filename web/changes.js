// Rerun and update: a form with a job's usual options, of which only the changed ones are sent.
import { ApiError, jobPath, post } from "./api.js";
import { ask, tell, warn } from "./dialog.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { button, prose } from "./parts.js";
import { jobLink } from "./route.js";
import { splitWords } from "./words.js";

/**
 * @typedef {Record<string, any>} Patch What changes in a spec, as docs/api.md describes it.
 * @typedef {object} Field
 * @property {string} name Its name in the form.
 * @property {Tree} control
 * @property {(form: FormData, patch: Patch) => void} put Adds it to the patch if it has changed.
 */

const DEVICES = { gpus: "GPUs", tpus: "TPU chips", ipus: "IPUs" };
const WHILE_RUNNING = ["name", "timeout", "retries", "max_running", "preemptible"];
const LITERAL = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/**
 * @param {FullJob} job
 * @param {Status} status
 */
export function changeButtons(job, status) {
  return !job.private && [
    !job.ended_at && !job.member &&
      button("Update", () => update(job, status), { key: "update", "data-shortcut": "u" }),
    !job.interactive &&
      button("Rerun", () => rerun(job, status), { key: "rerun", "data-shortcut": "R" }),
  ];
}

/**
 * @param {FullJob} job
 * @param {Status} status
 */
function rerun(job, status) {
  const fields = [
    commandField(job), ...parameterFields(job), ...axisFields(job), ...optionFields(job, status),
  ];
  const canResume = !job.sweep && job.attempts.length > 0;
  const content = [
    controls(fields),
    canResume && checkbox("resume", "Resume from what it has saved, in its job directory", false),
    h("p", null, prose(job.snapshot
      ? "The new job runs the same copy of the code. For today's: " +
        `\`chipq rerun ${job.id} --code current\``
      : "This job has no copy of its code, so the new one runs what is there now.")),
  ];
  // If an answer is lost, a second click must not make a second job.
  const token = crypto.getRandomValues(new Uint32Array(4)).join("-");
  ask(`Rerun ${format.label(job)}`, content, h("button.primary", null, "Submit"), async (form) => {
    const reply = await post("jobs",
      { rerun: { job: job.id, resume: form.has("resume") }, spec: changes(fields, form), token });
    tell(`Submitted ${format.label(reply)}`);
    warn(reply.warnings);
    location.assign(jobLink(reply.id));
  });
}

/**
 * @param {FullJob} job
 * @param {Status} status
 */
function update(job, status) {
  const waits = job.state === "queued" || job.attempts.at(-1)?.phase === "placing";
  const fields = [commandField(job), ...parameterFields(job), ...optionFields(job, status)]
    .filter(({ name }) => (waits ? name !== "priority" : WHILE_RUNNING.includes(name)));
  const content = [controls(fields), h("p", null, waits
    ? "It keeps its id, its place in the queue and its followers."
    : "It goes on running. Its time limit counts from its start, and can only be extended.")];
  ask(`Update ${format.label(job)}`, content, h("button.primary", null, "Save"), async (form) => {
    const spec = changes(fields, form);
    if (Object.keys(spec).length === 0) return;
    const reply = await post(`${jobPath(job.id)}/update`, { spec });
    tell(`Updated ${format.label(reply)}`);
    warn(reply.warnings);
  });
}

/** @param {Field[]} fields */
function controls(fields) {
  return h("div.fields", null, fields.map(({ control }) => control));
}

/**
 * @param {Field[]} fields
 * @param {FormData} form
 */
function changes(fields, form) {
  /** @type {Patch} */
  const patch = {};
  for (const field of fields) field.put(form, patch);
  return patch;
}

/**
 * @param {FullJob} job
 * @param {Status} status
 * @returns {Field[]}
 */
function optionFields(job, { pools, resources }) {
  const { spec } = job;
  const devices = Object.entries(DEVICES).filter(([name]) =>
    spec[name] || resources[name.slice(0, -1)]?.total > 0 || (name === "gpus" && pools.length > 1));
  return [
    textField("name", "Name", job.member ? job.name.replace(/\[\d+\]$/, "") : job.name),
    pools.length > 1 && poolField(job.pool, pools),
    ...devices.map(([name, label]) => textField(name, label, spec[name])),
    textField("cpus", "CPUs", spec.cpus),
    textField("memory", "Memory", spec.memory && format.exactSize(spec.memory)),
    textField("timeout", "Time limit", spec.timeout && format.exactDuration(spec.timeout)),
    textField("retries", "Retries", spec.retries),
    textField("priority", "Priority", spec.priority),
    job.sweep && textField("max_running", "Run at once", spec.max_running),
    jobsField("after", "After success of", spec.after),
    jobsField("after_any", "After any end of", spec.after_any),
    switchField("preemptible", "Preemptible: give way to a higher priority", job.preemptible),
  ].flatMap((field) => field || []);
}

/**
 * An empty one gives the option its default.
 * @param {string} name
 * @param {string} label
 * @param {?(string | number)} value
 * @param {(text: string, patch: Patch) => void} [put]
 * @returns {Field}
 */
function textField(name, label, value, put = (text, patch) => (patch[name] = text.trim() || null)) {
  const before = String(value || "");
  // An input drops line breaks, which would look like a change.
  const readonly = /[\r\n]/.test(before);
  return {
    name,
    control: h("label", null, label, h("input", { name, value: before, readonly, ...LITERAL })),
    put: (form, patch) =>
      !readonly && form.get(name) !== before && put(String(form.get(name)), patch),
  };
}

/**
 * @param {string} name
 * @param {string} label
 * @param {?string[]} ids
 */
function jobsField(name, label, ids) {
  return textField(name, label, ids && ids.join(" "),
    (text, patch) => (patch[name] = text.match(/[^\s,]+/g)));
}

/**
 * @param {string} pool
 * @param {Pool[]} pools
 * @returns {Field}
 */
function poolField(pool, pools) {
  const names = new Set([pool, ...pools.map(({ name }) => name)]);
  const menu = h("select", { name: "pool" },
    [...names].map((name) => h("option", { value: name }, name)));
  return { ...textField("pool", "Pool", pool), control: h("label", null, "Pool", menu) };
}

/**
 * @param {string} name
 * @param {string} label
 * @param {boolean} checked
 */
function checkbox(name, label, checked) {
  return h("label.switch", null, h("input", { type: "checkbox", name, checked }), label);
}

/**
 * @param {string} name
 * @param {string} label
 * @param {boolean} isOn
 * @returns {Field}
 */
function switchField(name, label, isOn) {
  return {
    name,
    control: checkbox(name, label, isOn),
    put: (form, patch) => form.has(name) !== isOn && (patch[name] = !isOn),
  };
}

/** @param {FullJob} job A member's values become the parameters of its rerun. */
function parameterFields({ spec, member }) {
  return Object.entries({ ...spec.param, ...member?.values }).map(([name, value]) =>
    textField(`param.${name}`, `{{${name}}}`, format.text(value),
      (text, patch) => (patch.param = { ...patch.param, [name]: text })));
}

/** @param {FullJob} job The rows of a CSV file are kept as they are. */
function axisFields({ sweep, spec }) {
  /** @type {Bytes[]} */
  const axes = (sweep && spec.sweep) || [];
  return axes.flatMap((axis, index) => {
    const [, name, values] = (typeof axis === "string" && /^(\w+)=(.*)$/.exec(axis)) || [];
    return !name ? [] : textField(`sweep.${name}`, `Values of {{${name}}}`, values,
      (text, patch) => ((patch.sweep ??= [...axes])[index] = `${name}=${text}`));
  });
}

/**
 * @param {FullJob} job
 * @returns {Field}
 */
function commandField({ spec, command_line: before }) {
  // A text area cannot hold other bytes than UTF-8, nor a carriage return.
  const readonly = [spec.command].flat()
    .some((word) => typeof word !== "string" || word.includes("\r"));
  const area = h("textarea", { name: "command", rows: 3, readonly, ...LITERAL }, before);
  return {
    name: "command",
    control: h("div.wide", null, h("label", null, "Command", area),
      !readonly && checkbox("shell", "Run it in a shell", spec.shell)),
    put(form, patch) {
      const [line, shell] = [String(form.get("command")), form.has("shell")];
      if (readonly || (line === before && shell === spec.shell)) return;
      patch.command = shell ? line : toArguments(line);
    },
  };
}

/** @param {string} line */
function toArguments(line) {
  try {
    return splitWords(line);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    const remedy = "check its quotes, or tick “Run it in a shell”";
    throw new ApiError(400, { message: error.message, remedy });
  }
}
