// The buttons that approve a stage. An approval ships a change, so a click must reach only the button that it was aimed at.

import { element } from "./elements.js";
import { ask, messageOf } from "./server.js";

/** How long after a button has moved a click on it may still have been meant for what was there before. */
const REACTION_TIME = 1500;

/**
 * By button. A key has the revision in it, so a result is out of date, and no longer shown, once there is a newer one.
 * @type {Map<string, {label: string, title: string, state: "busy" | "done" | "refused", result: string}>}
 */
const attempts = new Map();
/** @type {Map<string, number>} */
const movedAt = new Map();

/** Changes whenever a button has to be drawn again. */
export const attemptsSoFar = () => [...attempts];

/** The rollouts that stay in the list although they need no one any more. */
export const approvedTitles = () => [...new Set([...attempts.values()].map((it) => it.title))].join("\n");

export const forgetAttempts = () => attempts.clear();

/**
 * @param {Id} id
 * @param {number} revision
 * @param {Stage} stage
 */
export function approval(id, revision, { name, state }) {
  const key = JSON.stringify({ id, stage: name, revision });
  const offer = state === "Deserted" ? `Pass over ${name}` : state === "AwaitingApproval" && `Approve revision ${revision} for ${name}`;
  const attempt = attempts.get(key);
  const isTaken = attempt !== undefined && attempt.state !== "refused";
  if (!offer && !isTaken) {
    return null;
  }
  // A disabled button would lose the focus.
  const attributes = { type: "button", "data-approval": `${id.kind} ${id.namespace}/${id.name}`, "data-key": key, "data-stop": "" };
  const marks = { "aria-disabled": String(isTaken), "aria-busy": String(attempt?.state === "busy") };
  const button = element("button", { ...attributes, ...marks }, isTaken ? attempt.label : offer);
  const result = element("small", { role: "status", class: attempt?.state === "refused" ? "bad" : "quiet" }, attempt?.result);
  return element("div", { class: "action" }, button, result);
}

/** Where each button is in the window. */
function positions() {
  const buttons = [...document.querySelectorAll("[data-approval]")];
  return new Map(buttons.map((it) => [it.getAttribute("data-key") ?? "", Math.round(it.getBoundingClientRect().top)]));
}

/**
 * Notes the buttons that a drawing moves or adds. On a page that had none, no click can have been aimed at another.
 * @param {() => void} redraw
 */
export function watchingButtons(redraw) {
  const before = positions();
  redraw();
  for (const [key, top] of positions()) {
    if (before.size && Math.abs((before.get(key) ?? Infinity) - top) > 4) {
      movedAt.set(key, performance.now());
    }
  }
}

/**
 * @param {MouseEvent} event
 * @param {() => void} redraw
 */
export async function approve({ target, detail }, redraw) {
  const { approval: title, key } = target instanceof HTMLElement ? target.dataset : {};
  if (!(target instanceof HTMLElement) || !title || !key || target.getAttribute("aria-disabled") === "true") {
    return;
  }
  /** @type {(state: "busy" | "done" | "refused", result: string) => void} */
  const show = (state, result) => {
    attempts.set(key, { label: target.textContent ?? "", title, state, result });
    redraw();
  };
  // The keyboard follows the focus, which stays on its button wherever that goes.
  if (detail > 0 && performance.now() - (movedAt.get(key) ?? -Infinity) < REACTION_TIME) {
    return show("refused", "Not approved, as this button had just moved. Check it, and click again.");
  }
  show("busy", "Approving…");
  await ask("/api/approve", { method: "POST", body: key }).then(
    (said) => show("done", String(said)),
    (error) => show("refused", `Not approved: ${messageOf(error)}`),
  );
}
