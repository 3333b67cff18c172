// One workload, with its way from policy to members and its rollout, or one release.

import { aside, badge, element, linkTo, table } from "./elements.js";

/** A stage of a large fleet shows those clusters first that are not settled. */
const MOST_CLUSTERS = 12;

/**
 * @param {Why} why
 * @returns {HTMLElement[]}
 */
export function workload({ diagnosis, rollout }) {
  if (!diagnosis) {
    return rollout ? [rolloutCard(rollout), revisions(rollout)] : [];
  }
  const steps = ["Policy", "Placement", "Rollout", "Member"].flatMap((stage) => {
    const found = diagnosis.findings.filter((finding) => finding.stage === stage);
    const lines = found.map((it) => line(it.state, it.cluster && element("b", {}, `${it.cluster} `), it.message));
    return found.length ? [{ title: stage === "Member" ? "Members" : stage, lines }] : [];
  });
  const cards = steps.map(({ title, lines }, at) =>
    element("li", {}, element("section", { class: "card" }, element("h2", {}, `${at + 1}. ${title}`), ...lines)),
  );
  const reasons = diagnosis.clusters.map((it) => [[it.cluster], [String(it.replicas ?? "–")], [it.message]]);
  return [
    diagnosis.healthy ? line("Healthy", "It is delivered and healthy.") : line("Waiting", "It is not yet delivered and healthy."),
    element("ol", { class: "steps", "aria-label": "From policy to members" }, ...cards),
    ...(rollout?.status ? [rolloutCard(rollout)] : []),
    ...(reasons.length ? [table(["Cluster", "Replicas", "Why"], reasons)] : []),
  ];
}

/** @param {RolloutRow} row */
function revisions({ status }) {
  const verbs = { Start: "approved", Skip: "passed over", Now: "let past its windows" };
  return table(
    ["Revision", "Created", "Outcome", "Change", "Approvals"],
    status.revisions.toReversed().map((it) => [
      [String(it.number)],
      [new Date(it.created).toLocaleString()],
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
export function rolloutCard({ id, status }) {
  const change = status.revisions.find((it) => it.number === status.revision)?.change;
  const facts = [id.kind.endsWith("RolloutPolicy") ? "Release" : id.kind, status.policy, `revision ${status.revision}${change ? `: ${change}` : ""}`, `last good: ${status.goodRevision}`];
  return element(
    "section",
    { class: "card" },
    element("div", {}, element("h2", {}, linkTo(id)), aside(facts.join(" · "))),
    line(status.phase, status.message, aside(status.pending)),
    status.stages && element("ol", { class: "steps", "aria-label": "Stages" }, ...status.stages.map((it) => stageCard(id, status.revision, it))),
  );
}

/**
 * @param {Id} id
 * @param {number} revision
 * @param {Stage} stage
 */
function stageCard(id, revision, { name, state, clusters = [], checks = [] }) {
  /** @type {(cluster: {state: string}) => number} */
  const calm = (cluster) => Number(["Healthy", "Pending"].includes(cluster.state));
  const shown = clusters.length > MOST_CLUSTERS ? clusters.toSorted((a, b) => calm(a) - calm(b)).slice(0, MOST_CLUSTERS) : clusters;
  const approval = JSON.stringify({ id, stage: name, revision });
  const action = state === "Deserted" ? `Pass over ${name}` : state === "AwaitingApproval" && `Approve revision ${revision} for ${name}`;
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
    action && element("button", { type: "button", "data-approval": approval, "data-key": approval, "data-stop": "" }, action),
  );
  return element("li", {}, card);
}
