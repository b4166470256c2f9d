// Which code a job was submitted with, and which each attempt ran.
import { copy } from "./dialog.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { button, factList, prose, section } from "./parts.js";

const DIGITS = 12;
const FILES = 8;

/** @param {Code} code In one line. */
export function codeSummary({ commit, branch, dirty }) {
  return [
    commit ? h("code", { title: commit }, commit.slice(0, DIGITS)) : "no commit",
    branch && [" on ", h("bdi", null, branch)],
    dirty && ", with uncommitted changes",
  ].flat();
}

/** @param {FullJob} job Says so if an attempt in place found other code than was submitted. */
export function otherCodeNotice({ attempts }) {
  const attempt = attempts.filter(({ code }) => code?.changed).at(-1);
  return attempt?.code && h("p.note.other-code", null,
    `The code had changed since submission when attempt ${attempt.number} started in place.`,
    " It got ", codeSummary(attempt.code), ".");
}

/**
 * A patch may hold a secret, and is not in the document until it is asked for.
 * @param {FullJob} job
 * @param {boolean} isRevealed
 * @param {() => void} toggle
 */
export function codeSection(job, isRevealed, toggle) {
  if (!job.code) return null;
  const { commit, branch, dirty, root, changes = [], patch, patch_is_partial } = job.code;
  const files = changes.slice(0, FILES)
    .map((path) => h("div", null, h("code", null, format.text(path))));
  const rest = changes.length > FILES && h("div.minor", null, `and ${changes.length - FILES} more`);
  const copier = commit && button("Copy", () => copy("commit", commit),
    { class: "aside", "aria-label": "Copy the commit" });
  return section("Code as submitted", copier, factList([
    ["Commit", commit ? h("code", { title: commit }, commit.slice(0, DIGITS)) : "none yet"],
    ["Branch", branch && h("bdi", null, branch)],
    ["Changes", files.length > 0 ? [files, rest] : dirty ? "some, not committed" : "none"],
    ["Patch", patch &&
      button(isRevealed ? "Hide patch" : "Show patch", toggle, { class: "aside" })],
    ["Work tree", root && h("code", null, format.text(root))],
    ["Runs", job.snapshot ? "in a copy" : job.directory && "in place"],
  ]), isRevealed && patch && [
    h("pre.command.patch", { tabindex: 0 }, format.text(patch)),
    h("p.minor", null,
      patch_is_partial && "It lacks some changes, such as key files or large ones. ",
      prose(`For git apply: \`chipq show --patch ${job.id}\``)),
  ]);
}
