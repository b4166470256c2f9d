// What your jobs take of the disk, as `chipq du` lists it. Measuring walks every file, so this is
// the one page that does not follow the server's news.
import { get, now } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { badge, button, empty, section } from "./parts.js";
import { jobLink, query, wholeNumber } from "./route.js";
import { Selection } from "./selection.js";
import { table } from "./table.js";

const PAGE = 50;
const FILTERS = ["succeeded", "failed", "stopped", "removed"];
const KINDS = /** @type {const} */ (["results", "logs", "code"]);

/** @typedef {JobSpace} Row */

/** @implements {Page} */
export class DiskPage {
  /** @type {?Promise<Space>} Is kept through the page's reloads. */
  measuring = null;
  space = /** @type {?Space} */ (null);
  /** @type {Row[]} Those in the chosen state. */
  rows = [];
  measuredAt = 0;
  wanted = { state: "", skip: 0 };

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.selection = new Selection(app, ["Remove", "Purge"], () => this.measureAgain());
  }

  /** @param {URLSearchParams} params */
  navigate(params) {
    const state = FILTERS.find((each) => each === params.get("state")) ?? "";
    this.wanted = { state, skip: wholeNumber(params, "skip") ?? 0 };
  }

  measureAgain() {
    this.measuring = null;
    this.measuredAt = 0;
    this.app.reload();
    this.app.redraw();
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    /** @type {Space} */
    const space = await (this.measuring ??= get("space")).catch((error) => {
      this.measuring = null;
      throw error;
    });
    signal.throwIfAborted();
    const { state } = this.wanted;
    this.space = space;
    this.measuredAt ||= now();
    this.rows = space.jobs.filter((row) => !state || row.state === state);
    // A sweep's state is not that of each member, so it cannot be asked of the server.
    this.selection.setScope({ state: FILTERS },
      this.rows.filter(isDone).map(({ id }) => id), [state]);
  }

  title() {
    return "Disk";
  }

  view() {
    const { totals } = /** @type {Space} */ (this.space);
    const { state, skip } = this.wanted;
    const rows = this.rows.slice(skip, skip + PAGE);
    const parts = [...KINDS, /** @type {const} */ ("other")].filter((kind) => totals[kind] > 0)
      .map((kind) => `${kind} ${format.size(totals[kind])}`);
    const filters = ["", ...FILTERS].map((each) =>
      h("a", { href: link(each, 0), "aria-current": each === state && "true" }, each || "all"));
    return [
      h("div.headline", null, h("h1", null, `Your jobs take ${format.size(totals.total)}`),
        h("span.minor", null, parts.join(", ")),
        h("div.buttons", null,
          h("span.minor", null,
            this.measuredAt ? `As of ${format.moment(this.measuredAt)}` : "Measuring…"),
          button("Measure again", () => this.measureAgain()))),
      section("Largest first",
        h("nav.picker", { "aria-label": "State" }, h("div.choices", null, filters)),
        rows.length
          ? h("div.members", null, table(rows, COLUMNS, this.selection, isDone))
          : empty(`No ${state} job takes any space.`),
        (skip > 0 || this.rows.length > PAGE) && h("nav.pager", { "aria-label": "Pages" },
          h("a.button", { href: skip > 0 && link(state, Math.max(skip - PAGE, 0)) }, "Larger"),
          h("a.button", { href: skip + PAGE < this.rows.length && link(state, skip + PAGE) },
            "Smaller"))),
    ];
  }
}

/** @param {Row} row */
function isDone({ state }) {
  return FILTERS.includes(state);
}

/**
 * @param {string} state
 * @param {number} skip
 */
function link(state, skip) {
  return `#/disk${query({ state, skip: skip || null })}`;
}

/** @param {Row} row */
function identity({ id, name, state }) {
  const href = !["removed", "unknown"].includes(state) && jobLink(id);
  return h("a.job-link", { href, title: name }, h("span.id", null, id), " ", h("bdi", null, name));
}

/** @param {Row} row */
function where({ paths }) {
  return paths.length > 0 && [h("code", null, format.text(paths[0])),
    paths.length > 1 && h("span.minor", null, ` and ${format.number(paths.length - 1)} more`)];
}

/** @type {import("./table.js").Column<Row>[]} */
const COLUMNS = [
  { title: "State", kind: "state", cell: badge },
  { title: "Job", kind: "job", cell: identity },
  ...[/** @type {const} */ ("total"), ...KINDS].map((kind) => ({
    title: kind[0].toUpperCase() + kind.slice(1),
    kind: "size",
    cell: (/** @type {Row} */ row) => row[kind] > 0 && format.size(row[kind]),
  })),
  { title: "Results are in", kind: "reason", cell: where },
];
