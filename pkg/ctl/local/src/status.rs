//! What of a federation is running, and what the hub thinks of its members.

use convoy_api::{Cluster, Metadata};

use crate::commands::{Command, Commands, agent_name};
use crate::readiness::{self, PROBE_DEADLINE};
use crate::state::{HUB, Plane};
use crate::{Directory, Error, Liveness, credentials, process};

#[derive(Debug)]
pub struct Status {
    pub processes: Vec<ProcessStatus>,
    pub members: Vec<MemberStatus>,
}

#[derive(Debug)]
pub struct ProcessStatus {
    pub name: String,
    /// Absent when the process is down.
    pub pid: Option<u32>,
    pub liveness: Liveness,
    pub ports: Vec<u16>,
}

#[derive(Debug)]
pub struct MemberStatus {
    pub name: String,
    pub health: MemberHealth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberHealth {
    Ready,
    NotReady,
    NotJoined,
    /// The aggregated Cluster endpoint does not answer.
    Unknown,
}

impl Status {
    /// Returns the names of the processes and members that are down. A member that was unjoined does not count.
    pub fn faults(&self) -> Vec<&str> {
        let has_left = |process: &str| {
            self.members.iter().any(|it| it.health == MemberHealth::NotJoined && agent_name(&it.name) == process)
        };
        let processes =
            self.processes.iter().filter(|process| process.liveness != Liveness::Running && !has_left(&process.name));
        let members = self
            .members
            .iter()
            .filter(|member| matches!(member.health, MemberHealth::NotReady | MemberHealth::Unknown));
        processes.map(|process| &*process.name).chain(members.map(|member| &*member.name)).collect()
    }
}

pub async fn status(directory: &Directory) -> Result<Status, Error> {
    let state = directory.state()?;
    let pids = directory.pids()?;
    let of_process = |Command { name, ports, .. }| {
        let pid = pids.get(&name).copied();
        let liveness = pid.map_or(Liveness::Down, |pid| process::liveness(directory, &name, pid));
        let pid = if liveness == Liveness::Down { None } else { pid };
        ProcessStatus { name, pid, liveness, ports }
    };
    let clusters = readiness::clusters(&credentials::client(directory, HUB, PROBE_DEADLINE).await?).await.ok();
    let of_member =
        |member: &Plane| MemberStatus { name: member.name.clone(), health: health(&member.name, clusters.as_deref()) };
    Ok(Status {
        processes: Commands { directory, state: &state }.all().into_iter().map(of_process).collect(),
        members: state.members.iter().map(of_member).collect(),
    })
}

fn health(member: &str, clusters: Option<&[Cluster]>) -> MemberHealth {
    match clusters.map(|clusters| clusters.iter().find(|cluster| cluster.metadata.name() == member)) {
        None => MemberHealth::Unknown,
        Some(None) => MemberHealth::NotJoined,
        Some(Some(cluster)) if cluster.is_ready() => MemberHealth::Ready,
        Some(Some(_)) => MemberHealth::NotReady,
    }
}
