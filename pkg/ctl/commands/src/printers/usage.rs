//! The tables of `top`.

use std::cmp::Reverse;

use convoy_api::Quantity;
use serde_json::Value;

use crate::printers::columns::Columns;
use crate::printers::{items, text};

#[derive(Clone, Copy)]
pub enum Measure {
    Cpu,
    Memory,
}

#[derive(Clone, Copy, Default)]
struct Amounts {
    cpu: Quantity,
    memory: Quantity,
}

impl Amounts {
    fn read(amounts: &Value) -> Self {
        let [cpu, memory] = ["cpu", "memory"].map(|resource| text(&amounts[resource]).parse().unwrap_or_default());
        Self { cpu, memory }
    }

    fn total<'a>(containers: impl IntoIterator<Item = &'a Value>) -> Self {
        let each = containers.into_iter().map(|container| Self::read(&container["usage"]));
        each.fold(Self::default(), |sum, it| Self { cpu: sum.cpu + it.cpu, memory: sum.memory + it.memory })
    }

    /// Sorts the greatest first.
    fn rank(self, measure: Option<Measure>) -> Option<Reverse<Quantity>> {
        measure.map(|measure| match measure {
            Measure::Cpu => Reverse(self.cpu),
            Measure::Memory => Reverse(self.memory),
        })
    }

    fn cells(self) -> [String; 2] {
        [format!("{}m", self.cpu.millis()), format!("{}Mi", self.memory.units() >> 20)]
    }
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct PodUsage {
    pub sort_by: Option<Measure>,
    pub no_headers: bool,
    pub namespaces: bool,
    pub containers: bool,
    pub sum: bool,
}

impl PodUsage {
    /// Returns the table's lines, given each cluster's name and PodMetrics.
    pub fn lines<'a>(&self, clusters: impl IntoIterator<Item = (&'a str, &'a [Value])>) -> Vec<String> {
        let mut pods: Vec<_> =
            clusters.into_iter().flat_map(|(cluster, pods)| pods.iter().map(move |pod| (cluster, pod))).collect();
        if pods.is_empty() {
            return Vec::new();
        }
        let identity = |pod: &'a Value| [text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"])];
        pods.sort_by_cached_key(|&(cluster, pod)| {
            (Amounts::total(items(&pod["containers"])).rank(self.sort_by), identity(pod), cluster)
        });
        let row = |[namespace, pod, name, cluster]: [&str; 4], amounts: [String; 2]| -> Vec<String> {
            let names =
                [self.namespaces.then_some(namespace), self.containers.then_some(pod), Some(name), Some(cluster)];
            names.into_iter().flatten().map(str::to_owned).chain(amounts).collect()
        };
        let header = row(["NAMESPACE", "POD", "NAME", "CLUSTER"], ["CPU(cores)", "MEMORY(bytes)"].map(str::to_owned));
        let mut rows = Vec::from_iter((!self.no_headers).then_some(header));
        for &(cluster, pod) in &pods {
            let ([namespace, name], mut containers) = (identity(pod), Vec::from_iter(items(&pod["containers"])));
            if self.containers {
                containers.sort_by_key(|it| (Amounts::total([*it]).rank(self.sort_by), text(&it["name"])));
                rows.extend(
                    containers
                        .iter()
                        .map(|it| row([namespace, name, text(&it["name"]), cluster], Amounts::total([*it]).cells())),
                );
            } else {
                rows.push(row([namespace, "", name, cluster], Amounts::total(containers).cells()));
            }
        }
        if self.sum {
            let total = Amounts::total(pods.iter().flat_map(|(_, pod)| items(&pod["containers"])));
            rows.extend([["________"; 2].map(str::to_owned), total.cells()].map(|amounts| row([""; 4], amounts)));
        }
        Columns::default().lines(rows)
    }
}

#[derive(Default)]
pub struct NodeUsage {
    pub sort_by: Option<Measure>,
    pub no_headers: bool,
    /// Whether percentages are of a node's capacity, in place of its allocatable resources.
    pub of_capacity: bool,
}

impl NodeUsage {
    /// Returns the table's lines, given each cluster's name, Nodes and NodeMetrics.
    pub fn lines<'a>(&self, clusters: impl IntoIterator<Item = (&'a str, &'a [Value], &'a [Value])>) -> Vec<String> {
        let mut all = Vec::new();
        for (cluster, nodes, readings) in clusters {
            all.extend(nodes.iter().map(|node| {
                let name = text(&node["metadata"]["name"]);
                let used =
                    readings.iter().find(|it| it["metadata"]["name"] == name).map(|it| Amounts::read(&it["usage"]));
                (
                    name,
                    cluster,
                    used,
                    Amounts::read(&node["status"][if self.of_capacity { "capacity" } else { "allocatable" }]),
                )
            }));
        }
        all.sort_by_key(|&(name, cluster, used, _)| {
            (used.is_none(), used.map(|used| used.rank(self.sort_by)), name, cluster)
        });
        let unknown = || "<unknown>".to_owned();
        let share = |used: Quantity, size: Quantity| {
            let percent = (i128::from(used.millis()) * 100).checked_div(size.millis().into());
            percent.map_or_else(unknown, |percent| format!("{percent}%"))
        };
        let header = ["NAME", "CLUSTER", "CPU(cores)", "CPU%", "MEMORY(bytes)", "MEMORY%"].map(str::to_owned).to_vec();
        let header = (!self.no_headers && !all.is_empty()).then_some(header);
        let rows = all.into_iter().map(|(name, cluster, used, size)| {
            let [cpu, memory] = used.map_or_else(|| [unknown(), unknown()], Amounts::cells);
            let [cpu_share, memory_share] = used.map_or_else(
                || [unknown(), unknown()],
                |used| [share(used.cpu, size.cpu), share(used.memory, size.memory)],
            );
            vec![name.to_owned(), cluster.to_owned(), cpu, cpu_share, memory, memory_share]
        });
        Columns::default().lines(header.into_iter().chain(rows))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn containers_are_added_up_before_rounding_and_sorted_across_clusters() {
        let container = |name, cpu| json!({"name": name, "usage": {"cpu": cpu, "memory": "1536Ki"}});
        let pod = |name, containers: &[Value]| [json!({"metadata": {"name": name}, "containers": containers})];
        let east = pod("a", &[container("x", "400000n"), container("y", "500000n")]);
        let west = pod("b", &[container("x", "2")]);
        let lines = |usage: PodUsage| usage.lines([("east", &east[..]), ("west", &west[..])]);
        let expected = [
            "NAME   CLUSTER   CPU(cores)   MEMORY(bytes)",
            "b      west      2000m        1Mi",
            "a      east      1m           3Mi",
            "                 ________     ________",
            "                 2001m        4Mi",
        ];
        assert_eq!(lines(PodUsage { sort_by: Some(Measure::Cpu), sum: true, ..PodUsage::default() }), expected);
        assert_eq!(
            lines(PodUsage { containers: true, no_headers: true, ..PodUsage::default() }),
            ["a   x   east   1m      1Mi", "a   y   east   1m      1Mi", "b   x   west   2000m   1Mi"]
        );
    }

    #[test]
    fn a_node_without_a_size_or_a_reading_is_unknown() {
        let status = json!({"capacity": {"cpu": "4"}, "allocatable": {"cpu": "2"}});
        let nodes = ["new", "old"].map(|name| json!({"metadata": {"name": name}, "status": status}));
        let readings = [json!({"metadata": {"name": "old"}, "usage": {"cpu": "1", "memory": "1Gi"}})];
        let lines = |of_capacity| {
            NodeUsage { no_headers: true, of_capacity, sort_by: None }.lines([("east", &nodes[..], &readings[..])])
        };
        let expected = [
            "old   east   1000m       50%         1024Mi      <unknown>",
            "new   east   <unknown>   <unknown>   <unknown>   <unknown>",
        ];
        assert_eq!(lines(false), expected);
        assert!(lines(true)[0].contains("25%"));
    }
}
