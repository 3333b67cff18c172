// The lists: the fleet, the grid of workloads, held moves, rollouts, the job queue, drift, leftovers and tenants.

import { aside, badge, element, linkTo, localTime, nameOf, table } from "./elements.js";
import { nextStep, rolloutCard } from "./workload.js";

const GIBIBYTE = 2 ** 30;

/** @type {Record<ListName, {title: string, empty: string, draw: (view: View) => HTMLElement[]}>} */
export const LISTS = {
  fleet: {
    title: "Fleet",
    empty: "No cluster has joined. Add one with `convoyctl join`.",
    draw: (view) => [fleet(/** @type {ClusterRow[]} */ (view.rows))],
  },
  workloads: {
    title: "Workloads",
    empty: "Nothing is propagated yet. Apply a manifest, and a PropagationPolicy that selects it.",
    draw: (view) => [grid(view.columns, /** @type {WorkloadRow[]} */ (view.rows))],
  },
  moves: {
    title: "Held moves",
    empty: "No move is held. While a workload changes clusters, its old copy shows here until the new one is healthy.",
    draw: (view) => [moves(/** @type {MoveRow[]} */ (view.rows))],
  },
  rollouts: {
    title: "Rollouts",
    empty: "Nothing is rolled out in stages. A RolloutPolicy sends each change to a few clusters first.",
    draw: (view) => /** @type {RolloutRow[]} */ (view.rows).map(rolloutCard),
  },
  queue: {
    title: "Job queue",
    empty: "No job waits or runs. A job whose policy places by capacity waits here until a cluster has room for it.",
    draw: (view) => [...(view.devices.length ? [devices(view.devices)] : []), jobs(/** @type {JobRow[]} */ (view.rows))],
  },
  drift: {
    title: "Drift",
    empty: "No member's copy is left changed. A change in a member is undone at once, unless its policy has onDrift: Report.",
    draw: (view) => [drift(/** @type {DriftRow[]} */ (view.rows))],
  },
  leftovers: {
    title: "Leftovers",
    empty: "No member has a leftover. Data that a workload leaves behind is kept, and shows here.",
    draw: (view) => [
      leftovers(/** @type {LeftoverRow[]} */ (view.rows)),
      element("small", { class: "quiet" }, "These are each cluster's first hundred. `convoyctl leftovers` lists all, and deletes them."),
    ],
  },
  tenants: {
    title: "Tenants",
    empty: "There is no Tenant here. A Tenant gives a team its namespaces, and limits them to some clusters.",
    draw: (view) => [tenants(/** @type {TenantRow[]} */ (view.rows))],
  },
};

/**
 * @param {Usage} usage
 * @param {number} scale
 * @param {string} unit
 * @returns {Child[]}
 */
function gauge({ usedMillis, allMillis }, scale, unit) {
  if (!allMillis) {
    return [aside("none reported")];
  }
  const [used, all] = [usedMillis, allMillis].map((it) => (it / 1000 / scale).toLocaleString("en", { maximumFractionDigits: 1 }));
  const text = `${used} of ${all} ${unit}`;
  const levels = { low: "0.75", high: "0.9", optimum: "0" };
  return [element("meter", { value: String(usedMillis / allMillis), "aria-label": text, ...levels }), aside(text)];
}

/** @param {ClusterRow} row */
function health({ isReady, concerns, marks }) {
  const signs = concerns.flatMap(([reason, message]) => [badge(reason === "ClusterNotReady" ? "NotReady" : reason), aside(message)]);
  return [isReady && !concerns.length && badge("Ready"), ...signs, ...marks.map((it) => aside(it, "wait"))];
}

/** @param {ClusterRow[]} rows */
function fleet(rows) {
  return table(
    ["Cluster", "Health", "Nodes ready", "CPU requested", "Memory requested", "Pods", "Objects"],
    rows.map((row) => {
      const figures = [[`${row.readyNodes} of ${row.nodes}`], gauge(row.cpu, 1, "cores"), gauge(row.memory, GIBIBYTE, "GiB"), gauge(row.pods, 1, "pods")];
      const age = row.oldSince && row.nodes > 0 && `Its figures are old, from before ${localTime(row.oldSince)}`;
      return [
        [row.name, aside(row.facts.filter(Boolean).join(" · "))],
        [...health(row), aside(age, "wait")],
        ...figures.map((it) => (age ? [element("div", { class: "old" }, ...it), aside("old", "wait")] : it)),
        [row.placed.toLocaleString("en")],
      ];
    }),
  );
}

/** @param {Cell} cell */
function copy({ state, detail, replicas, ready }) {
  const count = ready === null ? `${replicas}` : `${ready}/${replicas}`;
  const made = state === "AtZero" ? badge(state, "0 of 0") : badge(state, replicas === null ? undefined : count);
  made.title = detail;
  return made;
}

/**
 * @param {string[]} columns
 * @param {WorkloadRow[]} rows
 */
function grid(columns, rows) {
  return table(
    ["Workload", ...columns],
    rows.map(({ id, problem, givenUp, isAtZero, cells }) => {
      const byCluster = new Map(Object.entries(cells).map(([name, cell]) => [name, copy(cell)]));
      const marks = [givenUp && badge(givenUp.phase), aside(givenUp?.message), isAtZero && !byCluster.size && badge("AtZero", "0 of 0")];
      return [[linkTo(id), aside(id.kind), aside(problem, "bad"), ...marks], ...columns.map((name) => [byCluster.get(name)])];
    }),
  );
}

/** @param {MoveRow[]} rows */
function moves(rows) {
  /** @type {(name: string, replicas?: number) => string} */
  const share = (name, replicas) => (replicas ? `${name} (${replicas})` : name);
  return table(
    ["Workload", "Held in", "Moving to", "Since", "Why"],
    rows.flatMap(({ id, targets, held, hasStalled, servesAlone, cause }) =>
      held.map((it) => [
        [linkTo(id), aside(id.kind)],
        [share(it.clusterName, it.replicas)],
        [targets.map((target) => share(target.name, target.replicas)).join(", ") || "nowhere yet"],
        [localTime(it.since)],
        [
          element("p", {}, badge(hasStalled ? "Stalled" : "Waiting"), " ", it.message),
          servesAlone && element("p", { class: "wait" }, "The held copy is the only one serving, so a release would stop the workload."),
          cause && !cause.message.includes(it.message) && element("p", {}, element("b", {}, "Cause: "), cause.message),
          ...nextStep(cause),
        ],
      ]),
    ),
  );
}

/** @param {DriftRow[]} rows */
function drift(rows) {
  return table(
    ["Object", "State", "Since", "What"],
    rows.map(({ id, condition }) => [[linkTo(id), aside(id.kind)], [badge(condition.type)], [localTime(condition.lastTransitionTime)], [condition.message]]),
  );
}

/** @param {LeftoverRow[]} rows */
function leftovers(rows) {
  return table(
    ["Object", "Cluster", "Kept because"],
    rows.map(({ cluster, leftover }) => [[nameOf(leftover), aside(leftover.kind)], [cluster], [leftover.reason]]),
  );
}

/** @param {TenantRow[]} rows */
function tenants(rows) {
  return table(
    ["Tenant", "State", "Namespaces", "Clusters", "Subjects"],
    rows.map((row) => [
      [row.name],
      [badge(row.problem ? "NotReady" : "Ready"), aside(row.problem, "bad")],
      ...[row.namespaces, row.clusters, row.subjects].map((names) => [names.join(", ")]),
    ]),
  );
}

/** @param {DeviceUse[]} rows */
function devices(rows) {
  return table(
    ["Cluster", "Device", "Used", "Free", "Grows to"],
    rows.map(({ cluster, resource, used, free, growsTo }) => [
      [cluster],
      [resource],
      gauge({ usedMillis: used * 1000, allMillis: (used + free) * 1000 }, 1, "devices"),
      [String(free)],
      [growsTo !== null && String(growsTo)],
    ]),
  );
}

/** @param {JobRow[]} rows */
function jobs(rows) {
  return table(
    ["Job", "Place", "State", "Priority", "Requests", "Submitted"],
    rows.map((row) => [
      [linkTo(row.id), aside(row.id.kind)],
      [row.place !== null && `No. ${row.place}`],
      [badge(row.state), aside(row.waitsFor ?? `in ${row.clusters.join(", ")}`)],
      [String(row.priority), aside(row.preemptible && "preemptible")],
      [Object.entries(row.requests).map(([resource, amount]) => `${amount} ${resource}`).join(", ")],
      [localTime(row.submitted)],
    ]),
  );
}
