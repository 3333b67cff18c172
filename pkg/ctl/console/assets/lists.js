// The lists: the fleet, the grid of workloads, held moves, rollouts and the job queue.

import { aside, badge, element, linkTo, table } from "./elements.js";
import { rolloutCard } from "./workload.js";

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

/** @param {ClusterRow[]} rows */
function fleet(rows) {
  return table(
    ["Cluster", "Health", "Nodes ready", "CPU requested", "Memory requested", "Pods", "Objects"],
    rows.map((row) => [
      [row.name, aside(row.facts.filter(Boolean).join(" · "))],
      [badge(row.isReady ? "Ready" : "NotReady"), !row.isReady && aside(row.why, "bad"), ...row.marks.map((it) => aside(it, "wait"))],
      [`${row.readyNodes} of ${row.nodes}`],
      gauge(row.cpu, 1, "cores"),
      gauge(row.memory, GIBIBYTE, "GiB"),
      gauge(row.pods, 1, "pods"),
      [row.placed.toLocaleString("en")],
    ]),
  );
}

/** @param {Cell} cell */
function copy({ state, detail, replicas, ready }) {
  const count = ready === null ? `${replicas}` : `${ready}/${replicas}`;
  const made = badge(state, replicas === null ? undefined : count);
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
    rows.map(({ id, problem, cells }) => {
      const byCluster = new Map(Object.entries(cells).map(([name, cell]) => [name, copy(cell)]));
      return [[linkTo(id), aside(id.kind), aside(problem, "bad")], ...columns.map((name) => [byCluster.get(name)])];
    }),
  );
}

/** @param {MoveRow[]} rows */
function moves(rows) {
  /** @type {(name: string, replicas?: number) => string} */
  const share = (name, replicas) => (replicas ? `${name} (${replicas})` : name);
  return table(
    ["Workload", "Held in", "Moving to", "Since", "Why"],
    rows.flatMap(({ id, targets, held, hasStalled }) =>
      held.map((it) => [
        [linkTo(id), aside(id.kind)],
        [share(it.clusterName, it.replicas)],
        [targets.map((target) => share(target.name, target.replicas)).join(", ") || "nowhere yet"],
        [new Date(it.since).toLocaleString()],
        [badge(hasStalled ? "Stalled" : "Waiting"), " ", it.message, hasStalled && aside("`convoyctl release` lets it go.")],
      ]),
    ),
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
      [new Date(row.submitted).toLocaleString()],
    ]),
  );
}
