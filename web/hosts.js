// The hosts of ssh pools, and who has their devices.
import { card, deviceTile, holderLink, membersOn } from "./devices.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { explanation } from "./parts.js";

/** A larger pool shows each host as a square, and only some of those that need a look in full. */
const MAX_IN_FULL = 8;
const MAX_NOTABLE = 3;
const MAX_JOBS = 8;
const STATES = ["busy", "idle", "drained", "down", "unknown"];

/**
 * @param {Status} status
 * @param {Job[]} running
 */
export function hostPools(status, running) {
  const cards = status.pools.flatMap((pool) => pool.hosts ? [poolCard(pool, pool.hosts, running)] : []);
  return cards.length > 0 && h("section.resources", { "aria-label": "Hosts" }, cards);
}

/**
 * @param {Pool} pool
 * @param {Host[]} hosts
 * @param {Job[]} running
 */
function poolCard(pool, hosts, running) {
  const isLarge = hosts.length > MAX_IN_FULL;
  const notable = isLarge ? hosts.filter(needsALook) : hosts;
  const shown = isLarge ? notable.slice(0, MAX_NOTABLE) : hosts;
  const more = notable.length - shown.length;
  return card(pool.name, pool.engine, tally(hosts),
    pool.trouble && h("div.trouble", null, explanation(pool.trouble)),
    isLarge && [h("p.minor", null, use(hosts)), h("ul.squares", null, hosts.map(square))],
    shown.map((host) => hostRow(host, running)),
    more > 0 && h("p.minor.more", null, `and ${format.count(more, "more host")}, in `,
      h("code", null, "chipq status --all")));
}

/** @param {Host} host */
function needsALook(host) {
  return host.trouble || Object.keys(host.problems).length > 0 ||
    Object.values(host.resources).some((stock) => stock.devices.some((device) => device.outside));
}

/** @param {Host[]} hosts */
function tally(hosts) {
  const parts = STATES.flatMap((state) => {
    const count = hosts.filter((host) => host.state === state).length;
    return count ? [`${format.number(count)} ${state}`] : [];
  });
  return parts.join(", ") || "its hosts are not known yet";
}

/** @param {Host[]} hosts What jobs have of them all. */
function use(hosts) {
  /** @type {Record<string, {used: number, total: number}>} */
  const sums = {};
  for (const [name, { used, total }] of hosts.flatMap((host) => Object.entries(host.resources))) {
    sums[name] = { used: (sums[name]?.used ?? 0) + used, total: (sums[name]?.total ?? 0) + total };
  }
  const parts = format.inOrder(sums).map(([name, { used, total }]) =>
    `${format.amount(name, used)} of ${format.amount(name, total)} ${format.resourceName(name)}`);
  return parts.length ? `${parts.join(", ")} in use` : "";
}

/** @param {Host} host */
function square(host) {
  const jobs = host.jobs.slice(0, MAX_JOBS).map(({ id, name }) => `job ${id} (${name})`);
  const title = [`${host.name}: ${host.state}`, use([host]), ...jobs].filter(Boolean).join("\n");
  return h("li", { key: host.name, "data-host-state": host.state, title, "aria-label": title });
}

/**
 * @param {Host} host
 * @param {Job[]} running
 */
function hostRow(host, running) {
  const tiles = format.inOrder(host.resources).flatMap(([name, stock]) =>
    stock.devices.map((device) => deviceTile(name, device, holders(name, device, running))));
  const remarks = [host.problems, host.notes].flatMap(Object.entries);
  const more = host.jobs.length - MAX_JOBS;
  return h("div.pool-host", { key: host.name, "data-host": host.name },
    h("div.heading", null, h("h3", null, host.name),
      h("span.badge", { "data-host-state": host.state }, host.state),
      h("span.summary", null, use([host]))),
    host.trouble && h("div.trouble", null, explanation(host.trouble)),
    remarks.map(([name, text]) => h("p.minor", null, `${name}: ${text}`)),
    tiles.length > 0 && !host.trouble && h("ul.tiles", null, tiles),
    host.jobs.length > 0 && h("ul.holders", null,
      host.jobs.slice(0, MAX_JOBS).map((job) => h("li", { key: job.id }, holderLink(job))),
      more > 0 && h("li.minor", null, `and ${more} more`)));
}

/**
 * @param {string} name Of the device's resource.
 * @param {Device} device
 * @param {Job[]} running
 * @returns {Job[]}
 */
function holders(name, device, running) {
  const whole = device.jobs.flatMap(({ id, share }) =>
    running.filter((job) => job.id === id).map((job) => ({ ...job, resources: { [name]: share } })));
  return [...whole, ...membersOn(device, running)];
}
