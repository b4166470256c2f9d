// A job's page.
import { actionButtons } from "./actions.js";
import { activityLine, detailLines, LOOK_S } from "./activity.js";
import { get, jobPath, now } from "./api.js";
import { changeButtons } from "./changes.js";
import { codeSection, otherCodeNotice } from "./code.js";
import { copy } from "./dialog.js";
import { h, valueOf } from "./dom.js";
import {
  attemptsSection, commandSection, detailsSection, environmentSection, pipelineSection,
} from "./facts.js";
import { LogPanel } from "./logpanel.js";
import { quoteLog } from "./logrow.js";
import { alert, badge, button, empty, prose, runTime, section } from "./parts.js";
import { jobLink, wholeNumber } from "./route.js";
import { Selection } from "./selection.js";
import {
  chooseMembers, loadMembers, membersSection, membership, outcomesSection, progress,
} from "./sweep.js";

const MAX_CHOICES = 8;
const QUOTED_LINES = 4;

/** @implements {Page} */
export class JobPage {
  /** @type {?FullJob} */
  job = null;
  /** @type {?LogPanel} */
  log = null;
  /** @type {{attempt: ?number, rank: ?number}} What the link asks for. */
  wanted = { attempt: null, rank: null };
  wantedMembers = chooseMembers(new URLSearchParams());
  /** @type {?import("./sweep.js").Members} */
  members = null;
  /** When the job was loaded, and how far its log went then. */
  seen = { at: 0, end: 0 };
  shows = { environment: false, patch: false };

  /**
   * @param {App} app
   * @param {string} reference An id, a name, or a submission id.
   */
  constructor(app, reference) {
    this.app = app;
    this.reference = reference;
    this.selection = new Selection(app, ["Retry", "Hold", "Release", "Stop"]);
  }

  /** @param {string} reference */
  is(reference) {
    return reference === String(this.job?.id);
  }

  /** @param {URLSearchParams} params */
  navigate(params) {
    this.wanted = { attempt: wholeNumber(params, "attempt"), rank: wholeNumber(params, "rank") };
    this.wantedMembers = chooseMembers(params);
    this.chooseLog();
  }

  /** @param {AbortSignal} signal */
  async load(signal) {
    // A name may come to mean a newer job, which must not take this one's place under its buttons.
    const job = await get(`${jobPath(this.job?.id ?? this.reference)}?survey=false`, signal);
    this.members = job.sweep && await loadMembers(job, this.wantedMembers, this.selection, signal);
    this.job = job;
    this.seen = { at: now(), end: this.logEnd() };
    if (!this.log?.isBeingRead) this.chooseLog();
  }

  logEnd() {
    return this.log?.source.excerpt.end ?? 0;
  }

  tick() {
    const isDue = now() - this.seen.at >= LOOK_S && this.logEnd() !== this.seen.end;
    if (!this.job?.activity || !isDue) return;
    this.seen.end = this.logEnd();
    this.app.reload();
  }

  close() {
    this.log?.close();
    this.log = null;
  }

  /** Unless the link says otherwise: the last attempt, and the rank that made it fail. */
  chooseLog() {
    const { job, wanted, log } = this;
    const attempt = job?.attempts.find(({ number }) => number === wanted.attempt) ??
      job?.attempts.at(-1);
    if (!job || !attempt || job.private) return this.close();
    const isRank = wanted.rank !== null && wanted.rank < job.hosts;
    const diagnosed = attempt === job.attempts.at(-1) ? job.diagnosis?.rank : null;
    const rank = (isRank ? wanted.rank : diagnosed ?? attempt.failed_rank) ?? 0;
    if (log?.name.attempt === attempt.number && log.name.rank === rank) return;
    this.close();
    this.log = new LogPanel({ job: job.id, attempt: attempt.number, rank });
  }

  title() {
    return `${this.job?.name} (${this.job?.state})`;
  }

  /** @param {Status} status */
  view(status) {
    const job = /** @type {FullJob} */ (this.job);
    const toggle = (/** @type {"environment" | "patch"} */ part) => () => {
      this.shows[part] = !this.shows[part];
      this.app.redraw();
    };
    return [
      this.headline(job, status),
      h("div.job-page", null,
        h("div.story", null, job.member && membership(job.member),
          standing(job, this.activity(job)),
          job.sweep
            ? outcomesSection(job.id, job.sweep, this.wantedMembers)
            : [this.misfit(job), this.logSection(job)]),
        h("div.side", null,
          commandSection(job),
          attemptsSection(job, status, this.log?.name.attempt),
          pipelineSection(job),
          codeSection(job, this.shows.patch, toggle("patch")),
          detailsSection(job),
          environmentSection(job, this.shows.environment, toggle("environment")))),
      job.sweep && this.members && membersSection(job, job.sweep, this.members, this.selection),
    ];
  }

  /** @param {FullJob} job */
  activity({ activity, hosts, attempts }) {
    const isWatched = hosts === 1 && this.log?.name.attempt === attempts.length;
    return activity && activityLine(activity, this.seen.at, isWatched);
  }

  /**
   * @param {FullJob} job
   * @param {Status} status
   */
  headline(job, status) {
    const share = () => {
      const { attempt, rank } = this.log?.name ?? {};
      const link = jobLink(job.id,
        this.members?.choice ?? { attempt, rank: job.hosts > 1 ? rank : null });
      copy("link", new URL(link, location.href).href);
    };
    return h("div.headline", null,
      h("h1", null, h("span.id", null, job.id), " ", h("bdi", null, job.name)),
      badge(job),
      h("span.minor", null, job.state !== "queued" && runTime(job.attempts.at(-1))),
      h("div.buttons", null, changeButtons(job, status), actionButtons(job, true),
        button("Copy link", share, { key: "link", "data-shortcut": "c" })));
  }

  /** @param {FullJob} job Says so if the link asks for a log that there is not. */
  misfit(job) {
    const { attempt, rank } = this.wanted;
    const lacks = [
      attempt !== null && !job.attempts.some(({ number }) => number === attempt) &&
        `attempt ${attempt}`,
      rank !== null && rank >= job.hosts && `rank ${rank}`,
    ].filter(Boolean);
    return lacks.length > 0 && alert({ message: `this job has no ${lacks.join(" and no ")}` });
  }

  /** @param {FullJob} job */
  logSection(job) {
    if (job.private) {
      return section("Log", null, empty(`Only ${job.user} and administrators can read it.`));
    }
    if (!this.log) {
      return section("Log", null, empty(job.ended_at ? "It never started." : "It has not started.",
        job.ended_at ? "" : "Its log will appear here as it is written."));
    }
    const { attempt, rank } = this.log.name;
    const shown = job.attempts.find(({ number }) => number === attempt);
    this.log.knownNotes = shown?.notes ?? [];
    const attempts = job.attempts.map(({ number }) => ({
      number,
      href: jobLink(job.id, { attempt: number, rank: this.wanted.rank }),
    }));
    const ranks = Array.from({ length: job.hosts }, (_, number) => ({
      number,
      // Without an attempt in it, a link goes on following the last.
      href: jobLink(job.id, {
        attempt: shown === job.attempts.at(-1) ? this.wanted.attempt : attempt,
        rank: number,
      }),
      hasFailed: number === shown?.failed_rank,
    }));
    return section("Log", [picker("Attempt", attempts, attempt), picker("Rank", ranks, rank),
      neighbour("[", ranks[rank - 1]), neighbour("]", ranks[rank + 1])], this.log.element);
  }
}

/** @typedef {{number: number, href: string, hasFailed?: boolean}} Choice */

/**
 * @param {string} name
 * @param {Choice[]} choices
 * @param {number} chosen
 */
function picker(name, choices, chosen) {
  if (choices.length < 2) return null;
  /** @param {Choice} choice */
  const label = ({ number, hasFailed }) => (hasFailed ? `${number} failed` : number);
  const links = () => choices.map((choice) =>
    h("a", {
      href: choice.href,
      class: choice.hasFailed && "failed",
      "aria-current": choice.number === chosen && "true",
    }, label(choice)));
  const menu = () => h("select", {
    "aria-label": name,
    value: choices.find(({ number }) => number === chosen)?.href,
    onchange: (/** @type {Event} */ event) => location.assign(valueOf(event)),
  }, choices.map((choice) => h("option", { value: choice.href }, label(choice))));
  return h("nav.picker", { "aria-label": name }, h("span.minor", null, name),
    choices.length > MAX_CHOICES ? menu() : h("div.choices", null, links()));
}

/**
 * @param {string} key
 * @param {Choice | undefined} choice
 */
function neighbour(key, choice) {
  return choice && h("a", { hidden: true, href: choice.href, "data-shortcut": key });
}

/**
 * Why it waits, what it does, or how it ended.
 * @param {FullJob} job
 * @param {Child} activity
 */
function standing(job, activity) {
  // A remedy that only points at the log or the members is no use right above it.
  const isRedundant = job.remedy_is_log || (job.sweep && job.ended_at) ||
    (job.diagnosis && hasEndedByItself(job));
  const remedy = isRedundant ? null : job.remedy;
  const step = job.progress !== job.reason && job.details.length === 0 && job.progress;
  return h("div.card.standing", { "data-state": job.state },
    h("p.message", null, prose(job.reason)),
    job.sweep ? progress(job.sweep) : activity,
    remedy && h("p.remedy", null, prose(remedy)),
    step && h("p.minor", null, step),
    detailLines(job),
    job.diagnosis ? causeAndCure(job, job.diagnosis) : quoteLog(job.last_lines, QUOTED_LINES),
    firstFailure(job),
    otherCodeNotice(job));
}

/** @param {FullJob} job Its remedy then says no more than a cure does. */
function hasEndedByItself(job) {
  return ["exit", "signal"].includes(job.attempts.at(-1)?.cause ?? "");
}

/**
 * @param {FullJob} job
 * @param {Diagnosis} diagnosis
 */
function causeAndCure(job, { cause, cure, line, rank, last_lines }) {
  const sooner = job.attempts.at(-1)?.failed_rank ?? rank;
  const href = jobLink(job.id, { attempt: job.attempts.length, rank });
  return h("div.diagnosis", null,
    hasEndedByItself(job) && sooner !== rank && h("p", null, h("a", { href }, `Rank ${rank}`),
      ` failed first; rank ${sooner} lost it, and exited sooner.`),
    h("p.cause", null, h("b", null, "Cause: "), prose(cause)),
    quoteLog(line ? [line] : last_lines, QUOTED_LINES),
    h("p.remedy", null, h("b", null, "Cure: "), prose(cure)));
}

/** @param {FullJob} job Later attempts often fail only because of what the first one left. */
function firstFailure(job) {
  const first = job.attempts.find(({ ended_at, cause, exit_code }) =>
    ended_at && cause !== "stop" && cause !== "preemption" && !(cause === "exit" && exit_code === 0));
  if (!first || (job.ended_at && first === job.attempts.at(-1))) return null;
  const href = jobLink(job.id, { attempt: first.number, rank: first.failed_rank });
  return h("p.first-failure", null, "First failure, in ",
    h("a", { href }, `attempt ${first.number}`), ": ", prose(first.reason));
}
