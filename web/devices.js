// Every resource, and who has it.
import { h } from "./dom.js";
import * as format from "./format.js";
import { runTime, tint } from "./parts.js";
import { jobLink } from "./route.js";

const MAX_HOLDERS = 8;

/**
 * @param {Status} status
 * @param {Job[]} running
 */
export function devices(status, running) {
  const local = running.filter((job) => !job.remote).map(asHolder);
  const stocks = format.inOrder(status.resources).filter(([, { total, used }]) => total || used);
  const found = stocks.filter(([, stock]) => stock.devices.length > 0);
  const counted = stocks.filter(([, stock]) => stock.devices.length === 0);
  const clusters = status.pools.filter((pool) => pool.unplaced !== undefined);
  return h("section.resources", { "aria-label": "Devices" },
    found.map(([name, stock]) => deviceCard(name, stock, local)),
    h("div.counters", null,
      counted.map(([name, stock]) => counterCard(name, stock, local)),
      clusters.map((pool) => clusterCard(pool, running.map(asHolder)))));
}

/** @param {Job} job A sweep holds what all of its running members do. */
function asHolder(job) {
  const running = job.sweep?.counts.running ?? 1;
  const amounts = Object.entries(job.resources).map(([name, value]) => [name, value * running]);
  return { ...job, resources: Object.fromEntries(amounts) };
}

/**
 * @param {string} title
 * @param {string} subtitle
 * @param {string} summary
 * @param {Child[]} content
 */
export function card(title, subtitle, summary, ...content) {
  const heading = h("div.heading", null, h("h2", null, title), h("span.minor", null, subtitle),
    h("span.summary", null, summary));
  return h("div.card", { key: `${title}/${subtitle}`, "data-card": title }, heading, ...content);
}

/**
 * @param {string} name
 * @param {Stock} stock
 */
function freeOf(name, stock) {
  return `${format.amount(name, stock.free)} of ${format.amount(name, stock.total)} free`;
}

/**
 * Members are in no list, but a device names its holders, and their ids follow their sweep's.
 * @param {Device} device
 * @param {Job[]} jobs
 * @returns {Job[]}
 */
export function membersOn(device, jobs) {
  return device.jobs.flatMap(({ id, name, share }) =>
    jobs.filter((job) => job.sweep && id > job.id && id <= job.id + job.sweep.size)
      .map((job) => ({
        ...job, id, name, resources: { gpu: share },
        member: { sweep: job.id, index: id - job.id - 1, values: {} },
      })));
}

/**
 * @param {string} name
 * @param {Stock} stock
 * @param {Job[]} jobs
 */
function deviceCard(name, stock, jobs) {
  const models = [...new Set(stock.devices.map((device) => device.model))];
  // Ids are only unique within a kind.
  const users = jobs.filter((job) => job.resources[name] > 0);
  const tiles = stock.devices.map((device) => {
    const holders = users.filter((job) => job.attempts.at(-1)?.devices.includes(device.id));
    return deviceTile(name, device, [...holders, ...membersOn(device, users)]);
  });
  return card(format.resourceName(name), models.join(", "), freeOf(name, stock),
    h("ul.tiles", null, tiles));
}

/**
 * @param {string} name
 * @param {Device} device
 * @param {Job[]} holders
 */
export function deviceTile(name, device, holders) {
  const [first] = holders;
  const use = first ? "job" : device.outside || device.drained ? "outside" : "free";
  const aside = first ? runTime(first.attempts.at(-1)) : device.outside && "outside chipq";
  /** @param {Job} job */
  const share = (job) =>
    h("div.pair", { key: job.id }, holderLink(job),
      job.resources[name] < 1 && h("span.minor", null, format.number(job.resources[name])));
  return h("li.tile", { "data-use": use, css: first && tint(first) },
    h("div.pair.minor", { title: `${device.model}, ${device.id}` },
      h("span", null, `${format.resourceName(name)} ${device.number}`), h("span", null, aside)),
    first ? holders.map(share) : h("div", null, device.outside ?? (device.drained ? "drained" : "free")));
}

/** @param {{id: number, name: string}} job */
export function holderLink(job) {
  return h("a.holder", { href: jobLink(job.id), title: job.name },
    h("span.id", null, job.id), " ", h("bdi", null, job.name));
}

/**
 * @param {Job[]} jobs
 * @param {(job: Job) => string} share
 */
function holderList(jobs, share) {
  const items = jobs.slice(0, MAX_HOLDERS).map((job) =>
    h("li", { key: job.id }, h("span.swatch", { css: tint(job) }), holderLink(job),
      h("span.minor", null, share(job))));
  const more = jobs.length - MAX_HOLDERS;
  return jobs.length > 0 &&
    h("ul.holders", null, items, more > 0 && h("li.minor", null, `and ${more} more`));
}

/**
 * @param {string} name
 * @param {Stock} stock
 * @param {Job[]} jobs
 */
function counterCard(name, stock, jobs) {
  const holders = jobs.filter((job) => job.resources[name] > 0);
  const whole = Math.max(stock.total, stock.used);
  const segments = holders.map((job) =>
    h("span", { css: { ...tint(job), width: `${(100 * job.resources[name]) / whole}%` } }));
  return card(name === "memory" ? "Memory" : format.resourceName(name), "", freeOf(name, stock),
    h("div.meter", { "aria-hidden": "true" }, segments),
    holderList(holders, (job) => format.amount(name, job.resources[name])));
}

/**
 * A cluster counts its own devices, so all that is known is what was handed to it.
 * @param {Pool} pool
 * @param {Job[]} running
 */
function clusterCard(pool, running) {
  const jobs = running.filter((job) => job.remote && job.pool === pool.name);
  return card(pool.name, pool.engine, format.count(jobs.length, "job"),
    h("p.minor", null, `${pool.unplaced} of at most ${pool.max_unplaced} waiting to be placed`),
    holderList(jobs, (job) => format.resources(job.resources)));
}
