// One workload, with its way from policy to members and its rollout, or one release.

import { approval } from "./approvals.js";
import { aside, badge, element, linkTo, localTime, table } from "./elements.js";

/** A stage of a large fleet shows those clusters first that are not settled. */
const MOST_CLUSTERS = 12;

/**
 * @param {Why} why
 * @returns {HTMLElement[]}
 */
export function workload({ diagnosis, rollout, history = [], drift = [], isAtZero }) {
  if (!diagnosis) {
    return rollout ? [rolloutCard(rollout), revisions(rollout)] : [];
  }
  const steps = ["Hub", "Policy", "Placement", "Rollout", "Member"].flatMap((stage) => {
    const found = diagnosis.findings.filter((finding) => finding.stage === stage);
    const lines = found.map((it) => line(it.state, it.cluster && element("b", {}, `${it.cluster} `), it.message));
    return found.length ? [{ title: stage === "Member" ? "Members" : stage, lines }] : [];
  });
  const cards = steps.map(({ title, lines }, at) =>
    element("li", {}, element("section", { class: "card" }, element("h2", {}, `${at + 1}. ${title}`), ...lines)),
  );
  const counted = (/** @type {string} */ text) => (diagnosis.hasReplicas ? [text] : []);
  const reasons = diagnosis.clusters.map((it) => [it.cluster, ...counted(String(it.replicas ?? "–")), it.message].map((text) => [text]));
  const events = history.toReversed().map((it) => [[localTime(it.time)], [it.event], [it.change], [it.cause]]);
  return [
    element("section", { class: "card" }, verdict(diagnosis, isAtZero), ...nextStep(diagnosis.cause)),
    element("ol", { class: "steps", "aria-label": "From policy to members" }, ...cards),
    ...(rollout?.status ? [rolloutCard(rollout)] : []),
    ...drift.map((it) => element("section", { class: "card" }, element("h2", {}, `Changed in ${it.cluster}`), block(it.diff))),
    ...(events.length ? [element("h2", {}, "History"), table(["Time", "Event", "Change", "Cause"], events)] : []),
    ...(reasons.length ? [element("h2", {}, "Clusters"), table(["Cluster", ...counted("Replicas"), "Why"], reasons)] : []),
  ];
}

/**
 * @param {Diagnosis} diagnosis
 * @param {boolean} [isAtZero]
 */
function verdict({ healthy, cause }, isAtZero) {
  if (!healthy) {
    return line(cause?.state ?? "Waiting", cause?.message ?? "It is not yet delivered and healthy.");
  }
  const note = aside(cause?.message, "wait");
  return isAtZero
    ? element("p", { class: "line" }, badge("AtZero", "0 of 0"), element("span", {}, "It is scaled to zero.", note))
    : line("Healthy", "It is delivered and healthy.", note);
}

/**
 * Text that is shown exactly as it is.
 * @param {string} text
 */
function block(text) {
  return element("pre", {}, document.createTextNode(text));
}

/** @param {Finding | null | undefined} cause */
export function nextStep(cause) {
  const { advice, command } = cause?.next ?? {};
  return [advice && element("p", {}, element("b", {}, "Next: "), advice, command ? ":" : "."), command && block(command)];
}

/** @param {RolloutRow} row */
function revisions({ status }) {
  const verbs = { Start: "approved", Skip: "passed over", Now: "let past its windows" };
  return table(
    ["Revision", "Created", "Outcome", "Change", "Approvals"],
    status.revisions.toReversed().map((it) => [
      [String(it.number)],
      [localTime(it.created)],
      [badge(it.outcome)],
      [it.change],
      (it.approvals ?? []).map(({ stage, kind, user }) => aside(`${stage} ${verbs[kind]} by ${user}`)),
    ]),
  );
}

/**
 * @param {string} state
 * @param {...Child} text
 */
function line(state, ...text) {
  return element("p", { class: "line" }, badge(state), element("span", {}, ...text));
}

/** @param {RolloutRow} row */
export function rolloutCard({ id, status, hasNeverStarted }) {
  const change = status.revisions.find((it) => it.number === status.revision)?.change;
  const facts = [id.kind.endsWith("RolloutPolicy") ? "Release" : id.kind, status.policy, `revision ${status.revision}${change ? `: ${change}` : ""}`, `last good: ${status.goodRevision}`];
  return element(
    "section",
    { class: "card" },
    element("div", {}, element("h2", {}, linkTo(id)), aside(facts.join(" · "))),
    hasNeverStarted
      ? line("NeverStarted", "Its first revision went to every cluster at once, and runs in none.")
      : line(status.phase, status.message, aside(status.pending)),
    status.stages && element("ol", { class: "steps", "aria-label": "Stages" }, ...status.stages.map((it) => stageCard(id, status.revision, it))),
  );
}

/**
 * @param {Id} id
 * @param {number} revision
 * @param {Stage} stage
 */
function stageCard(id, revision, stage) {
  const { name, state, clusters = [], checks = [] } = stage;
  /** @type {(cluster: {state: string}) => number} */
  const calm = (cluster) => Number(["Healthy", "Pending"].includes(cluster.state));
  const shown = clusters.length > MOST_CLUSTERS ? clusters.toSorted((a, b) => calm(a) - calm(b)).slice(0, MOST_CLUSTERS) : clusters;
  const card = element(
    "section",
    { class: "card" },
    element("div", { class: "heading" }, element("h3", {}, name), badge(state)),
    ...shown.map((it) => line(it.state, `${it.name}, revision ${it.revision}${it.step && it.step.tier !== "Start" ? `, wave ${it.step.wave}` : ""}`, aside(it.message))),
    ...checks
      .filter((it) => it.state !== "Passed" || shown.some((cluster) => cluster.name === it.cluster))
      .slice(0, MOST_CLUSTERS)
      .map((it) => line(it.state, `${it.name} in ${it.cluster}`, aside(it.message || it.value))),
    aside(shown.length < clusters.length && `and ${clusters.length - shown.length} more`),
    aside(!clusters.length && "The workload has no cluster in this stage."),
    approval(id, revision, stage),
  );
  return element("li", {}, card);
}
