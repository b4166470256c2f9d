// The jobs that are ticked on a page, and the bar with what can be done to them.
import { post } from "./api.js";
import { actOnMany } from "./bulk.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { button } from "./parts.js";

export class Selection {
  /** @type {Set<number>} */
  #ids = new Set();
  /** @type {Selector} */
  #selector = { all: true };
  /** @type {?number[]} */
  #matching = null;
  #scope = "";
  #lastClicked = 0;
  #isBusy = false;

  /**
   * @param {App} app
   * @param {string[]} actions As bulk.js names them.
   * @param {() => void} [onChanged] For a page that the server's news does not keep fresh.
   */
  constructor(app, actions, onChanged) {
    this.app = app;
    this.actions = actions;
    this.onChanged = onChanged;
  }

  /**
   * Says what the page now lists. Ticks that could no longer be seen are dropped.
   * @param {Selector} selector
   * @param {?number[]} matching On all its pages; or null, if they are not known.
   * @param {string[]} [more] The rest of the filter.
   */
  setScope(selector, matching, more) {
    const scope = JSON.stringify([selector, more]);
    if (scope !== this.#scope) this.#ids.clear();
    if (matching && this.#ids.size > 0) {
      this.#ids = new Set(matching.filter((id) => this.#ids.has(id)));
    }
    [this.#scope, this.#selector, this.#matching] = [scope, selector, matching];
  }

  /**
   * @param {number[]} ids
   * @param {boolean} isTicked
   */
  #tick(ids, isTicked) {
    for (const id of ids) this.#ids[isTicked ? "add" : "delete"](id);
    this.app.redraw();
  }

  /**
   * With Shift, a click goes for all rows since the last one.
   * @param {number} id
   * @param {number[]} rows Those of its table.
   */
  box(id, rows) {
    const checked = this.#ids.has(id);
    const onclick = (/** @type {MouseEvent} */ { shiftKey }) => {
      const ends = [rows.indexOf(id), rows.indexOf(this.#lastClicked)];
      const isRange = shiftKey && ends[1] >= 0;
      this.#lastClicked = id;
      this.#tick(isRange ? rows.slice(Math.min(...ends), Math.max(...ends) + 1) : [id], !checked);
    };
    return tickBox({ checked, onclick, "aria-label": `Select job ${id}`, "data-shortcut": "x" });
  }

  /** @param {number[]} rows */
  boxOfTable(rows) {
    const checked = rows.length > 0 && rows.every((id) => this.#ids.has(id));
    const onclick = () => this.#tick(rows, !checked);
    const disabled = rows.length === 0;
    return tickBox({ checked, onclick, disabled, "aria-label": "Select these jobs" });
  }

  /** @param {string} name */
  async #act(name) {
    const ids = [...this.#ids];
    const setBusy = (/** @type {boolean} */ isBusy) => {
      this.#isBusy = isBusy;
      this.app.redraw();
    };
    if (this.#isBusy) return;
    setBusy(true);
    if (await actOnMany(name, ids, this.#selector)) {
      this.#tick(ids, false);
      this.onChanged?.();
    }
    setBusy(false);
  }

  bar() {
    const { size } = this.#ids;
    const matching = this.#matching;
    return size > 0 &&
      h("div.selection",
        { role: "group", "aria-label": "Selection", "aria-busy": String(this.#isBusy) },
        h("div.buttons", null,
          h("span.count", { role: "status" }, `${format.number(size)} selected`),
          matching && matching.length > size &&
            button(`Select all ${format.number(matching.length)}`,
              () => this.#tick(matching, true)),
          button("Clear", () => this.#tick([...this.#ids], false))),
        h("div.buttons", null, this.actions.map((name) => button(name, () => this.#act(name)))));
  }
}

/** @param {Record<string, any>} props The label makes the whole cell its target. */
function tickBox(props) {
  return h("label", null, h("input", { type: "checkbox", ...props }));
}

/**
 * The ids that pass a selector, in rising order, and the jobs of those that `choose` takes.
 * @param {Selector} select
 * @param {(ids: number[]) => number[]} choose
 * @param {AbortSignal} signal
 * @returns {Promise<{ids: number[], jobs: Job[]}>}
 */
export async function findJobs(select, choose, signal) {
  const { ids } = await post("select", { select, limit: 0 }, signal);
  const { jobs } = await post("select", { select, jobs: choose(ids) }, signal);
  return { ids, jobs };
}
