// Links. Everything that chooses what a page shows is in the fragment, so any view can be shared.

/** @typedef {Record<string, string | string[] | number | null | undefined>} Params */

/** @returns {Route} */
export function currentRoute() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const params = new URLSearchParams(query);
  if (!path.startsWith("jobs/")) return { page: path, job: "", params };
  return { page: "jobs/", job: decode(path.slice("jobs/".length)), params };
}

/** @param {string} text A link typed by hand may have a bare percent sign. */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {Params} params Null and empty ones are left out, and a list repeats its name. */
export function query(params) {
  const pairs = Object.entries(params)
    .flatMap(([name, value]) => [value].flat().map((item) => [name, item]))
    .filter(([, value]) => (value ?? "") !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(wellFormed(String(value)))}`);
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/** @param {string} text Half of a surrogate pair cannot be encoded. */
function wellFormed(text) {
  return text.replace(/\p{Surrogate}/gu, "\ufffd");
}

/**
 * @param {number} id
 * @param {Params} [params]
 */
export function jobLink(id, params = {}) {
  return `#/jobs/${id}${query(params)}`;
}

/**
 * Null if it is absent or not a whole number.
 * @param {URLSearchParams} params
 * @param {string} name
 */
export function wholeNumber(params, name) {
  const value = params.get(name) ?? "";
  return /^\d{1,15}$/.test(value) ? Number(value) : null;
}
