// Requests to the server. They fail with an ApiError, unless they were aborted.
import { recall } from "./settings.js";

/** A Date header is in whole seconds, so a small difference means nothing. */
const MIN_SKEW_S = 5;
let skew = 0;

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no whole answer came.
   * @param {Problem} problem
   */
  constructor(status, { message, remedy }) {
    super(message);
    this.status = status;
    this.remedy = remedy;
  }

  get wantsToken() {
    return this.status === 401 || this.status === 403;
  }

  /** Whether asking again may help. 502 and 504 come from a proxy in front of the server. */
  get isPassing() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

export function unreachable() {
  return new ApiError(0, {
    message: "the server cannot be reached",
    remedy: "jobs go on without it; if it is not running: `chipq server start`",
  });
}

/** The server's time in seconds, which is what durations must be counted to. */
export function now() {
  return Date.now() / 1000 + skew;
}

/** @param {string | number} job */
export function jobPath(job) {
  return `jobs/${encodeURIComponent(job)}`;
}

/**
 * Resolves once the headers of a good answer are there.
 * @param {string} path After /v1/.
 * @param {{body?: object, signal?: AbortSignal}} options With a body it is a POST.
 */
export async function request(path, { body, signal }) {
  const headers = new Headers(body && { "Content-Type": "application/json" });
  if (recall("token")) headers.set("Authorization", `Bearer ${recall("token")}`);
  const response = await overNetwork(
    fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      cache: "no-store",
      headers,
      signal,
    }),
    signal,
  );
  if (!response.ok) throw await readError(response);
  const ahead = (Date.parse(response.headers.get("Date") ?? "") - Date.now()) / 1000;
  skew = Math.abs(ahead) > MIN_SKEW_S ? ahead : 0;
  return response;
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(path, signal) {
  return overNetwork((await request(path, { signal })).json(), signal);
}

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function post(path, body, signal) {
  return overNetwork((await request(path, { body, signal })).json(), signal);
}

/**
 * Also makes sure that nothing arrives after an abort.
 * @template T
 * @param {Promise<T>} step
 * @param {AbortSignal} [signal]
 */
export async function overNetwork(step, signal) {
  try {
    const result = await step;
    signal?.throwIfAborted();
    return result;
  } catch (error) {
    throw signal?.aborted ? error : unreachable();
  }
}

/**
 * For a catch block. Anything but an ApiError is a bug, and is thrown on.
 * @param {unknown} error
 */
export function expected(error) {
  if (error instanceof ApiError) return error;
  throw error;
}

/** @param {Response} response */
async function readError(response) {
  const body = await response.json().catch(() => null);
  const fallback = { message: `the server answered with status ${response.status}` };
  return new ApiError(response.status, body?.error?.message ? body.error : fallback);
}
