//! What a federation remembers between runs: its shape, its ports and the hub's flags.

use serde::{Deserialize, Serialize};

use crate::Error;

/// The version of the state's format. Increment it when an older convoyctl would misread the state or the other files.
pub const FORMAT: u32 = 1;
/// Each member takes about 500 MiB, and all ports must fit one block.
pub const MAX_MEMBERS: u8 = 32;
pub const HUB: &str = "hub";
const SHARED_WITH_AGENTS: [&str; 5] = [
    "--feature-gates",
    "--events",
    "--cluster-status-update-frequency",
    "--cluster-success-threshold",
    "--cluster-failure-threshold",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub format: u32,
    pub shape: Shape,
    pub hub_flags: Vec<String>,
    pub convoy_ports: ConvoyPorts,
    pub hub: Plane,
    pub members: Vec<Plane>,
    /// The members that have joined at some time. If one of them has no Cluster, the user unjoined it on purpose.
    pub enrolled: Vec<String>,
}

/// The size and kind of a federation, which cannot change after it is created.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    pub members: u8,
    /// How many of the members are in pull mode. They are the last ones.
    #[serde(default)]
    pub pull_members: u8,
    pub nodes: u16,
    pub node_cpu: u32,
    #[serde(default)]
    pub node_gpus: u16,
    /// A second replica of `convoy hub` runs.
    #[serde(default)]
    pub has_standby: bool,
    pub bare: bool,
}

/// One Kubernetes control plane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plane {
    pub name: String,
    pub api_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConvoyPorts {
    pub secure: u16,
    pub metrics: u16,
    pub health: u16,
}

/// The shape that a user asked for. What is not given stays as it was, or takes its default.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShapeRequest {
    pub members: Option<u8>,
    pub pull_members: Option<u8>,
    /// The number of nodes in each member.
    pub nodes: Option<u16>,
    /// Cores of each node.
    pub node_cpu: Option<u32>,
    pub node_gpus: Option<u16>,
    /// 1 or 2.
    pub hub_replicas: Option<u8>,
    /// Members get no workload controllers, scheduler or nodes.
    pub bare: bool,
}

impl ShapeRequest {
    pub(crate) fn resolve(self, stored: Option<Shape>) -> Result<Shape, Error> {
        let base = stored.unwrap_or(Shape {
            members: 3,
            pull_members: 0,
            nodes: 2,
            node_cpu: 8,
            node_gpus: 0,
            has_standby: false,
            bare: false,
        });
        let asked = Shape {
            members: self.members.unwrap_or(base.members),
            pull_members: self.pull_members.unwrap_or(base.pull_members),
            nodes: self.nodes.unwrap_or(base.nodes),
            node_cpu: self.node_cpu.unwrap_or(base.node_cpu),
            node_gpus: self.node_gpus.unwrap_or(base.node_gpus),
            has_standby: self.hub_replicas.map_or(base.has_standby, |replicas| replicas > 1),
            bare: self.bare || base.bare,
        };
        if asked.members > MAX_MEMBERS {
            return Err(Error::Unsupported("a local federation has at most 32 members"));
        }
        if asked.members == MAX_MEMBERS && asked.has_standby {
            return Err(Error::Unsupported("with two hub replicas, a local federation has at most 31 members"));
        }
        if asked.pull_members > asked.members {
            return Err(Error::Unsupported("--pull-members cannot be more than --members"));
        }
        let changed = stored.and_then(|stored| stored.flags().into_iter().zip(asked.flags()).find(|(a, b)| a != b));
        changed.map_or(Ok(asked), |(stored, asked)| Err(Error::ShapeChanged { stored, asked }))
    }
}

impl Shape {
    pub fn runs_pods(self) -> bool {
        !self.bare && self.members > 0 && self.nodes > 0
    }

    fn flags(self) -> [String; 7] {
        [
            format!("--members {}", self.members),
            format!("--pull-members {}", self.pull_members),
            format!("--nodes {}", self.nodes),
            format!("--node-cpu {}", self.node_cpu),
            format!("--node-gpus {}", self.node_gpus),
            format!("--hub-replicas {}", 1 + u8::from(self.has_standby)),
            if self.bare { "--bare" } else { "full members" }.to_owned(),
        ]
    }
}

impl State {
    /// Takes consecutive ports from `first_port` on.
    pub fn new(shape: Shape, first_port: u16) -> Self {
        let plane = |name: String, index: u8| Plane { name, api_port: first_port + 3 + u16::from(index) };
        Self {
            format: FORMAT,
            shape,
            hub_flags: Vec::new(),
            convoy_ports: ConvoyPorts { secure: first_port, metrics: first_port + 1, health: first_port + 2 },
            hub: plane(HUB.to_owned(), 0),
            members: (1..=shape.members).map(|number| plane(format!("member{number}"), number)).collect(),
            enrolled: Vec::new(),
        }
    }

    pub fn planes(&self) -> impl Iterator<Item = &Plane> {
        std::iter::once(&self.hub).chain(&self.members)
    }

    pub fn pull_members(&self) -> &[Plane] {
        &self.members[self.members.len().saturating_sub(self.shape.pull_members.into())..]
    }

    /// Those of the hub's flags that an agent must share.
    pub fn agent_flags(&self) -> impl Iterator<Item = String> {
        SHARED_WITH_AGENTS.iter().flat_map(|flag| self.hub_values(flag).map(move |value| format!("{flag}={value}")))
    }

    /// The ports that `convoy hub` listens on, taking the user's flags into account.
    pub fn effective_convoy_ports(&self) -> ConvoyPorts {
        let port = |flag: &str| self.hub_values(flag).last()?.rsplit(':').next()?.parse().ok();
        ConvoyPorts {
            secure: port("--secure-port").unwrap_or(self.convoy_ports.secure),
            metrics: port("--metrics-bind-address").unwrap_or(self.convoy_ports.metrics),
            health: port("--health-probe-bind-address").unwrap_or(self.convoy_ports.health),
        }
    }

    /// Where the API server reaches the hub if that has a standby. It and the standby's ports follow those of the planes.
    pub fn balancer_port(&self) -> u16 {
        self.hub.api_port + u16::from(self.shape.members) + 1
    }

    pub fn replica_ports(&self) -> Vec<ConvoyPorts> {
        let first = self.balancer_port() + 1;
        let standby = ConvoyPorts { secure: first, metrics: first + 1, health: first + 2 };
        [self.effective_convoy_ports()].into_iter().chain(self.shape.has_standby.then_some(standby)).collect()
    }

    /// Returns the values of one of the hub's flags, written as `--flag=value` or as `--flag value`.
    fn hub_values<'a>(&'a self, flag: &str) -> impl Iterator<Item = &'a str> {
        self.hub_flags.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(flag)? {
            "" => self.hub_flags.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const STORED: Shape =
        Shape { members: 2, pull_members: 0, nodes: 1, node_cpu: 4, node_gpus: 0, has_standby: false, bare: true };

    #[test]
    fn a_second_run_need_not_repeat_the_shape() {
        assert_eq!(ShapeRequest::default().resolve(Some(STORED)).unwrap(), STORED);
        assert_eq!(ShapeRequest { members: Some(2), ..ShapeRequest::default() }.resolve(Some(STORED)).unwrap(), STORED);
    }

    #[test]
    fn another_shape_is_refused_by_naming_the_flag() {
        let error = ShapeRequest { members: Some(3), ..ShapeRequest::default() }.resolve(Some(STORED)).unwrap_err();
        assert!(error.to_string().contains("made with --members 2, not --members 3"), "{error}");
    }

    #[test]
    fn the_largest_federation_has_distinct_ports_within_one_block() {
        let state = State::new(Shape { members: MAX_MEMBERS, ..STORED }, 1);
        let ConvoyPorts { secure, metrics, health } = state.convoy_ports;
        let of_planes = state.planes().map(|plane| plane.api_port);
        let ports: BTreeSet<_> = of_planes.chain([secure, metrics, health]).collect();
        assert_eq!(ports.len(), usize::from(MAX_MEMBERS) + 4);
        assert!(ports.last() < Some(&crate::ports::BLOCK));
        let paired = State::new(Shape { members: MAX_MEMBERS - 1, has_standby: true, ..STORED }, 1);
        assert!(paired.planes().all(|plane| plane.api_port < paired.balancer_port()));
        assert!(paired.replica_ports()[1].health < crate::ports::BLOCK);
    }

    #[test]
    fn ports_follow_the_last_hub_flag() {
        let flags = ["--secure-port=1", "--secure-port", "2", "--health-probe-bind-address=127.0.0.1:3"];
        let state = State { hub_flags: flags.map(String::from).into(), ..State::new(STORED, 100) };
        assert_eq!(state.effective_convoy_ports(), ConvoyPorts { secure: 2, metrics: 101, health: 3 });
    }
}
