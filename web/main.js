// Ties the link, the page, and the server's news together.
import { expected, get } from "./api.js";
import { complain } from "./dialog.js";
import { DiskPage } from "./disk.js";
import { byId, h, render } from "./dom.js";
import { HistoryPage } from "./history.js";
import { JobPage } from "./job.js";
import { JobsPage } from "./jobs.js";
import { onKey, showHelp } from "./keys.js";
import { Overview } from "./overview.js";
import { alert, button } from "./parts.js";
import { Refresher } from "./refresher.js";
import { currentRoute } from "./route.js";
import { events, Subscription } from "./stream.js";
import { applyTheme, nextTheme, theme } from "./theme.js";
import { tokenForm } from "./token.js";

/** @typedef {import("./api.js").ApiError} ApiError */

const NO_SUCH_PAGE = { message: "there is no such page" };

const refresher = new Refresher(load, onLoaded);
const news = new Subscription(listen, onCutOff);
/** @type {App} */
const app = { redraw, reload: () => refresher.now() };

let route = currentRoute();
let page = openPage();
/** @type {?Status} Null until this page has loaded. */
let status = null;
/** @type {?ApiError} */
let loadError = null;
/** @type {?ApiError} */
let cutOff = null;
let isLive = false;
let host = "";

/** @returns {?Page} */
function openPage() {
  if (route.page === "") return new Overview(app);
  if (route.page === "jobs") return new JobsPage(app);
  if (route.page === "disk") return new DiskPage(app);
  if (route.page === "history") return new HistoryPage(app);
  return route.job ? new JobPage(app, route.job) : null;
}

function navigate() {
  const before = route;
  route = currentRoute();
  if (route.page !== before.page || !(page instanceof JobPage ? page.is(route.job) : page)) {
    page?.close?.();
    page = openPage();
    status = loadError = null;
    byId("page").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  page?.navigate(route.params);
  refresher.now();
  redraw();
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const [fresh] = await Promise.all([get("status?survey=false", signal), page?.load(signal)]);
  if (!signal.aborted) status = fresh;
}

/** @param {?ApiError} error */
function onLoaded(error) {
  loadError = error;
  // What was shown has been removed, or may no longer be seen.
  if (error?.status === 404 || error?.wantsToken) {
    page?.close?.();
    status = null;
  }
  redraw();
  // Without the stream, its return brings the next load.
  return isLive && Boolean(error?.isPassing);
}

/**
 * @param {AbortSignal} signal
 * @param {() => void} connected
 */
async function listen(signal, connected) {
  isLive = false;
  for await (const _ of events("events", { signal })) {
    if (isLive) {
      refresher.soon();
      continue;
    }
    connected();
    isLive = true;
    if (cutOff) refresher.now();
    else refresher.soon();
    cutOff = null;
    greet();
  }
}

/** Once for each connection. A survey finds holders outside chipq, and is news like any other. */
async function greet() {
  try {
    host = (await get("server")).host;
    redraw();
    await get("status");
    refresher.soon();
  } catch (error) {
    if (!expected(error).isPassing) complain(expected(error));
  }
}

/** @param {ApiError} error */
function onCutOff(error) {
  // That it has stopped says more than that it has been out of reach ever since.
  if (!cutOff?.isPassing || !error.isPassing) cutOff = error;
  isLive = false;
  redraw();
}

function reconnect() {
  news.restart();
  refresher.now();
}

function header() {
  /** @type {(name: string, to: string) => Tree} */
  const tab = (name, to) =>
    h("a", { href: `#/${to}`, "aria-current": route.page === to && "page" }, name);
  const link = isLive ? "Live" : cutOff?.wantsToken ? "Locked" : cutOff ? "Offline" : "Connecting";
  function changeTheme() {
    nextTheme();
    redraw();
  }
  return [
    h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), h("span", null, "chipq")),
    h("nav", { "aria-label": "Pages" }, tab("Overview", ""), tab("Jobs", "jobs"),
      tab("History", "history"), tab("Disk", "disk")),
    h("span.host", null, host),
    h("span.link", { role: "status", "data-link": link }, h("span", null, link)),
    button(theme(), changeTheme,
      { class: "theme", "data-shortcut": "t", "aria-label": `Theme: ${theme()}`, title: "Theme" }),
    button("?", showHelp,
      { class: "help", "data-shortcut": "?", "aria-label": "Keyboard shortcuts" }),
  ];
}

function content() {
  const refusal = [cutOff, loadError].find((error) => error?.wantsToken);
  if (refusal) return tokenForm(refusal, reconnect);
  const problem = cutOff ?? loadError ?? (page ? null : NO_SUCH_PAGE);
  const way = cutOff
    ? button("Reconnect now", reconnect)
    : !status || !page ? h("a.button", { href: "#/" }, "Overview") : null;
  return [
    problem && alert(problem, way),
    page && status
      ? h("div.content", { key: route.page, class: cutOff && "stale" }, page.view(status))
      : !problem && h("p.loading", null, "Loading…"),
    status && page?.selection?.bar(),
  ];
}

function redraw() {
  const focused = /** @type {?HTMLElement} */ (document.activeElement);
  const job = focused?.closest("tr")?.dataset.job;
  render(byId("header"), header());
  render(byId("page"), content());
  document.title = page && status ? `${page.title(status)} · chipq` : "chipq";
  // A job that changes state moves to another table, and takes the focus along.
  if (job && !focused?.isConnected) focus(`[data-job="${job}"] .job-link`);
  if (status && document.body.dataset.wantsFocus) {
    focus(document.body.dataset.wantsFocus);
    delete document.body.dataset.wantsFocus;
  }
}

/** @param {string} selector */
function focus(selector) {
  /** @type {?HTMLElement} */ (document.querySelector(selector))?.focus({ preventScroll: true });
}

applyTheme();
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
page?.navigate(route.params);
reconnect();
redraw();
// Durations count on by themselves, without asking the server.
setInterval(() => {
  if (document.hidden || cutOff) return;
  page?.tick?.();
  redraw();
}, 1000);
