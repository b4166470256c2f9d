// Splits a command line into arguments, by the quoting rules of a POSIX shell.

/** Spaces; '...'; "..."; an escape; or any other character. */
const PIECE = /([ \t\n]+)|'([^']*)'|"((?:[^"\\]|\\[^])*)"|\\([^])|([^])/gu;
const IN_DOUBLE_QUOTES = /\\([$`"\\\n])|([$`])/g;
const OPERATORS = "|&;<>()$`*?";

/** @param {string} character */
function needsShell(character) {
  return new SyntaxError(`only a shell knows what to do with ${character} in the command`);
}

/** @param {string} text */
function unquote(text) {
  return text.replace(IN_DOUBLE_QUOTES, (_, escaped, expansion) => {
    if (expansion) throw needsShell(expansion);
    return escaped === "\n" ? "" : escaped;
  });
}

/**
 * Throws a SyntaxError for an open quote, and for what a shell would expand or act on.
 * @param {string} line
 */
export function splitWords(line) {
  /** @type {string[]} */
  const words = [];
  let isInWord = false;
  for (const [, spaces, single, double, escaped, bare] of line.trim().matchAll(PIECE)) {
    if (escaped === "\n") continue;
    if (spaces?.includes("\n")) throw needsShell("a second line");
    if (bare && "'\"\\".includes(bare)) throw new SyntaxError(`the command has an open ${bare}`);
    if (bare && (OPERATORS + (isInWord ? "" : "~#")).includes(bare)) throw needsShell(bare);
    if (!spaces && !isInWord) words.push("");
    isInWord = !spaces;
    if (isInWord) words[words.length - 1] += single ?? escaped ?? bare ?? unquote(double);
  }
  return words;
}
