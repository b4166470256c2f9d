// What the pages with a filter above a list have in common.
import { h, valueOf } from "./dom.js";
import * as format from "./format.js";
import { query } from "./route.js";

const TYPING_MS = 120;

/** @template {{q: string, state: string, before: ?number}} Filter */
export class FilteredPage {
  timer = 0;

  /**
   * @param {App} app
   * @param {string} path
   * @param {(params: URLSearchParams) => Filter} read
   */
  constructor(app, path, read) {
    this.app = app;
    this.path = path;
    this.read = read;
    this.filter = read(new URLSearchParams());
  }

  /** @param {URLSearchParams} params */
  navigate(params) {
    clearTimeout(this.timer);
    this.filter = this.read(params);
  }

  close() {
    clearTimeout(this.timer);
  }

  /** @param {import("./route.js").Params} change */
  link(change) {
    return `#/${this.path}${query({ ...this.filter, before: null, ...change })}`;
  }

  /** @param {string} q Typing replaces the link, so that Back does not undo it letter by letter. */
  type(q) {
    this.filter = { ...this.filter, q, before: null };
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      history.replaceState(null, "", this.link({}));
      this.app.reload();
    }, TYPING_MS);
    this.app.redraw();
  }

  /**
   * @param {string} label
   * @param {string} placeholder
   */
  searchBox(label, placeholder) {
    return h("input", {
      type: "search",
      placeholder,
      "aria-label": label,
      "data-shortcut": "/",
      autocapitalize: "off",
      spellcheck: "false",
      value: this.filter.q,
      oninput: (/** @type {Event} */ event) => this.type(valueOf(event)),
    });
  }

  /**
   * @param {readonly string[]} states
   * @param {(state: string) => number | false} [count] Is given "" for all.
   */
  states(states, count = () => false) {
    const choices = ["", ...states].map((state) =>
      h("a", { href: this.link({ state }), "aria-current": state === this.filter.state && "true" },
        state || "all",
        count(state) !== false &&
          [" ", h("span.minor", null, format.number(Number(count(state))))]));
    return h("nav.choices", { "aria-label": "State" }, choices);
  }

  /**
   * @param {string} label
   * @param {keyof Filter & string} key
   * @param {Iterable<[string, string]>} choices Values, and their names.
   */
  menu(label, key, choices) {
    const onchange = (/** @type {Event} */ event) =>
      location.assign(this.link({ [key]: valueOf(event) }));
    return h("select", { "aria-label": label, value: String(this.filter[key] ?? ""), onchange },
      [...choices].map(([value, name]) => h("option", { key: value, value }, name)));
  }

  /** @param {{filter: Filter, jobs: Job[], hasOlder: boolean}} found */
  pager({ filter, jobs, hasOlder }) {
    const isFirst = filter.before === null;
    return (hasOlder || !isFirst) &&
      h("nav.pager", { "aria-label": "Pages" },
        h("a.button", { href: !isFirst && this.link({}) }, "Newest"),
        h("a.button", { href: hasOlder && this.link({ before: jobs.at(-1)?.id }) }, "Older"));
  }
}
