// What appears over the page: one dialog at a time, and notices.
import { expected } from "./api.js";
import { byId, create, h, render } from "./dom.js";
import { alert, button, explanation } from "./parts.js";

const NOTICE_MS = 4000;

/**
 * Resolves to the form's fields, or to null if it was dismissed.
 * @param {string} title
 * @param {Child} content
 * @param {Tree} [submit] The button that says yes. Without one there is only "Close".
 * @param {(form: FormData) => Promise<void>} [send] Called before the dialog closes. If it is
 *   refused, the dialog stays with what was typed, and says why.
 * @returns {Promise<?FormData>}
 */
export function ask(title, content, submit, send) {
  return new Promise((resolve) => {
    const refusal = create(h("div.refusal", null));
    /** @param {SubmitEvent} event */
    async function onsubmit(event) {
      event.preventDefault();
      if (dialog.ariaBusy) return;
      const fields = new FormData(/** @type {HTMLFormElement} */ (event.target));
      dialog.ariaBusy = "true";
      try {
        if (send) await send(fields);
        resolve(fields);
        dialog.close();
      } catch (error) {
        if (!dialog.open) return complain(expected(error));
        render(refusal, alert(expected(error)));
        refusal.scrollIntoView({ block: "nearest" });
      } finally {
        dialog.ariaBusy = null;
      }
    }
    function onclose() {
      resolve(null);
      dialog.remove();
    }
    const cancel = button(submit ? "Cancel" : "Close", () => dialog.close());
    const form = h("form", { onsubmit }, h("h2", { id: "question" }, title), content, refusal,
      h("div.buttons", null, cancel, submit));
    const dialog = /** @type {HTMLDialogElement} */ (
      create(h("dialog", { onclose, "aria-labelledby": "question" }, form))
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}

/** @param {string} message Goes away by itself. */
export function tell(message) {
  const notice = create(h("div.notice", null, h("p", null, message)));
  byId("notices").append(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

/** @param {Problem} problem Stays until it is dismissed, or another takes its place. */
export function complain(problem) {
  const dismiss = button("Dismiss", () => notice.remove());
  const notice = create(
    h("div.notice.bad", { role: "alert" }, h("div", null, explanation(problem)), dismiss),
  );
  byId("notices").querySelector(".bad")?.remove();
  byId("notices").append(notice);
}

/** @param {string[]} warnings Of a request that has worked. */
export function warn(warnings) {
  if (warnings.length) complain({ message: warnings.join("; ") });
}

/**
 * Browsers keep the clipboard from a page that is neither local nor on HTTPS.
 * @param {string} what
 * @param {string} text
 */
export async function copy(what, text) {
  try {
    await navigator.clipboard.writeText(text);
    tell(`Copied the ${what}`);
  } catch {
    const onfocus = (/** @type {Event} */ event) =>
      /** @type {HTMLTextAreaElement} */ (event.target).select();
    ask(`Copy the ${what}`, h("textarea", { readonly: true, "aria-label": what, onfocus }, text));
  }
}
