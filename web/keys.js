// Keyboard shortcuts. An element with data-shortcut is clicked or focused by that key; one in a
// job's row only while the focus is in that row.
import { ask } from "./dialog.js";
import { h } from "./dom.js";

const HELP = [
  ["g then o", "Go to the overview"],
  ["g then j", "Go to your jobs"],
  ["g then h", "Go to the history"],
  ["g then d", "Go to the disk"],
  ["/", "Search the list, or find in the log"],
  ["j or k", "Next or previous job; Enter opens it"],
  ["x", "Select the job, or not"],
  ["s", "Stop it"],
  ["r", "Retry it"],
  ["h", "Hold or release it"],
  ["p", "Change its priority"],
  ["u or R", "On its page: update it, or rerun it with a change"],
  ["q or Delete", "On its page: requeue it, or remove it"],
  ["c", "Copy the link to a job's page"],
  ["[ or ]", "Previous or next rank"],
  ["l", "Go into the log, for the arrows, Home and End"],
  ["f", "Follow the end of the log"],
  ["w", "Wrap long lines, or not"],
  ["n or N", "Next or previous match"],
  ["t", "Change the theme"],
  ["Esc", "Leave a field or a dialog"],
  ["?", "This list"],
];

/** @type {Record<string, string | undefined>} */
const PLACES = { o: "#/", j: "#/jobs", h: "#/history", d: "#/disk" };
let afterG = false;

export function showHelp() {
  const rows = HELP.map(([keys, what]) => [
    h("dt", null, keys.split(" ").map((word, i) => (i % 2 ? ` ${word} ` : h("kbd", null, word)))),
    h("dd", null, what),
  ]);
  ask("Keyboard shortcuts", h("dl.keys", null, rows));
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  // Many layouts need AltGr for brackets, and Windows reports it as Ctrl and Alt.
  const isModified = event.ctrlKey || event.metaKey || event.altKey;
  if (isModified && !event.getModifierState("AltGraph")) return;
  if (document.querySelector("dialog[open]")) return;
  if (target.matches("input:not([type=checkbox]), select, textarea")) {
    if (event.key !== "Escape") return;
    target.blur();
    event.preventDefault();
    return;
  }
  const wasAfterG = afterG;
  afterG = event.key === "g";
  if (wasAfterG ? go(event.key) : handle(event, target)) event.preventDefault();
}

/** @param {string} key */
function go(key) {
  const place = PLACES[key];
  if (place) location.assign(place);
  return Boolean(place);
}

/**
 * Returns whether the key meant anything.
 * @param {KeyboardEvent} event
 * @param {HTMLElement} target
 */
function handle({ key, repeat }, target) {
  if (key === "j" || key === "k") return step(target, key === "j" ? 1 : -1);
  const row = target.closest("tr");
  const control = [...document.querySelectorAll(`[data-shortcut="${CSS.escape(key)}"]`)].find(
    (element) => [null, row].includes(element.closest("tr")),
  );
  if (!(control instanceof HTMLElement)) return key === "/" && searchHistory();
  if (!control.matches("a, button, [type=checkbox]")) {
    control.focus();
    if (control instanceof HTMLInputElement) control.select();
  } else if (!repeat) {
    control.click();
  }
  return true;
}

/**
 * @param {HTMLElement} from
 * @param {number} by
 */
function step(from, by) {
  const rows = [...document.querySelectorAll("tr[data-job]")];
  const at = rows.findIndex((row) => row.contains(from));
  const row = rows[at < 0 ? 0 : at + by];
  /** @type {HTMLElement | null | undefined} */ (row?.querySelector(".job-link"))?.focus();
  return rows.length > 0;
}

/** The box is not there until the page has loaded, so main.js is left a wish. */
function searchHistory() {
  document.body.dataset.wantsFocus = '[data-shortcut="/"]';
  return go("h");
}
