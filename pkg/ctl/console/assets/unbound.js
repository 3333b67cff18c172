// The objects that match the filter and have no binding. They are in no list, so the hub is searched for them.

import { aside, element, linkTo } from "./elements.js";
import { ask, messageOf } from "./server.js";
import { nextStep } from "./workload.js";

/** A search lists every kind, so it waits until the user has stopped typing. */
const TYPING_PAUSE = 600;

let searching = new AbortController();
let searched = "";

/** @param {Unbound} found */
function cards({ rows, more }) {
  const card = (/** @type {Unbound["rows"][0]} */ { id, cause }) =>
    element(
      "section",
      { class: "card" },
      element("div", {}, element("h3", {}, linkTo(id)), aside(id.kind)),
      cause && element("p", {}, `It is on the hub, but ${cause.message}.`),
      ...nextStep(cause),
    );
  const rest = aside(more > 0 && `${more} more match. Type more of the name.`);
  return rows.length ? [element("h2", {}, "Not propagated"), ...rows.map(card), ...(rest ? [rest] : [])] : [];
}

/**
 * Searches again only if the filter, or the number of rows that match it, has changed.
 * @param {HTMLElement} part
 * @param {string} filter
 * @param {number} matched
 */
export async function showUnbound(part, filter, matched) {
  const question = filter.trim() && `${matched} ${filter}`;
  if (question === searched) {
    return;
  }
  searched = question;
  searching.abort();
  const { signal } = (searching = new AbortController());
  part.replaceChildren(...(question ? [element("small", { class: "quiet" }, "Looking for objects with no policy…")] : []));
  await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE));
  if (question && !signal.aborted) {
    const shown = await ask(`/api/unbound?${new URLSearchParams({ filter })}`, { signal }).then(
      (found) => cards(/** @type {Unbound} */ (found)),
      (error) => [element("small", { class: "quiet" }, `Objects with no policy could not be searched: ${messageOf(error)}`)],
    );
    if (!signal.aborted) {
      part.replaceChildren(...shown);
    }
  }
}
