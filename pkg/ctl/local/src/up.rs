//! Brings a federation up: a new one from nothing, an old one by starting whatever has died.
//!
//! Planes start side by side. All that can be checked is checked before anything is written, and a new
//! federation that fails to start is erased.

use std::process::Stdio;

use convoy_api::{Cluster, Metadata};
use futures::future::try_join_all;
use kube::Client;

use crate::commands::{BALANCER, CONVOY_HUB, Commands, REPLICAS, agent_name};
use crate::down::HUB_GRACE;
use crate::enroll::enroll;
use crate::programs::Program;
use crate::readiness::{self, PROBE_DEADLINE, until};
use crate::state::{Plane, State};
use crate::supervisor::Supervisor;
use crate::{Directory, Error, Progress, ShapeRequest, credentials, ports, process, simulator};

/// What to bring up.
#[derive(Clone, Debug, Default)]
pub struct Up {
    pub shape: ShapeRequest,
    /// Replace the stored flags of `convoy hub`, which restarts if they differ.
    pub hub_flags: Option<Vec<String>>,
    /// Refuses a shape in which no pod can run.
    pub needs_pods: bool,
}

/// Returns when every joined member is Ready and the hub's APIs and webhook answer, or when `interrupt` resolves.
pub async fn up(
    directory: &Directory,
    request: &Up,
    progress: Progress<'_>,
    interrupt: impl Future<Output = ()>,
) -> Result<(), Error> {
    check(directory, request, progress)?;
    let existed = directory.path().exists();
    let directory = &directory.create()?;
    let _lock = directory.lock()?;

    let stored = directory.state_if_any()?;
    let shape = request.shape.resolve(stored.as_ref().map(|state| state.shape))?;
    let (mut state, reservation) = if let Some(state) = stored {
        (state, None)
    } else {
        let reservation = ports::reserve()?;
        (State::new(shape, reservation.first_free), Some(reservation))
    };
    let supervisor = Supervisor::new(directory)?;
    let start = async {
        prepare(directory, &mut state, request, progress).await?;
        let startup = Startup { commands: Commands { directory, state: &state }, supervisor: &supervisor, progress };
        startup.run().await
    };
    let result = tokio::select! {
        result = start => result,
        error = supervisor.first_death() => Err(error),
        () = interrupt => Err(Error::Interrupted),
    };
    if result.is_err() && reservation.is_some() {
        supervisor.kill_children();
        // A failure to clean up is only mentioned, so that it does not hide the error that stopped the start.
        let erased = directory.erase(&state).and_then(|()| if existed { Ok(()) } else { directory.remove_if_empty() });
        erased.unwrap_or_else(|error| progress(&format!("Could not clean up: {error}")));
    }
    result
}

/// Everything that can be found wrong without a write to the directory.
fn check(directory: &Directory, request: &Up, progress: Progress<'_>) -> Result<(), Error> {
    let stored = directory.state_if_any()?;
    let shape = request.shape.resolve(stored.as_ref().map(|state| state.shape))?;
    if request.needs_pods && !shape.runs_pods() {
        return Err(Error::Unsupported("the sample needs members with nodes, and this federation has none"));
    }
    let flags = request.hub_flags.as_deref().or(stored.as_ref().map(|state| &*state.hub_flags)).unwrap_or_default();
    check_hub_flags(flags)?;
    if shape.has_standby && flags.iter().any(|flag| flag == "--leader-elect=false") {
        return Err(Error::Unsupported("two hub replicas need leader election; leave out --leader-elect=false"));
    }
    let commands = Commands { directory, state: &State::new(shape, 0) }.all();
    let programs: Vec<_> = commands.into_iter().map(|command| command.program).collect();
    crate::programs::fetch_missing(&programs, progress)?;
    programs.iter().try_for_each(|program| program.find().map(drop))
}

fn check_hub_flags(flags: &[String]) -> Result<(), Error> {
    let program = Program::Convoy.find()?;
    let output =
        std::process::Command::new(&program).args(["hub", "--check"]).args(flags).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| Error::Spawn { program, cause })?;
    if output.status.success() {
        return Ok(());
    }
    // Keep only the first paragraph. The rest is the usage of `convoy hub`, a command that the user did not type.
    let message = String::from_utf8_lossy(&output.stderr);
    let words = message.split("\n\n").next().unwrap_or_default().split_whitespace();
    Err(Error::HubFlags(words.skip_while(|word| word.eq_ignore_ascii_case("error:")).collect::<Vec<_>>().join(" ")))
}

async fn prepare(directory: &Directory, state: &mut State, request: &Up, progress: Progress<'_>) -> Result<(), Error> {
    if let Some(flags) = request.hub_flags.as_ref().filter(|flags| **flags != state.hub_flags) {
        // The balancer reads the replicas' ports, which the flags can change, when it starts.
        for name in REPLICAS.into_iter().chain([BALANCER]) {
            if let Some(&pid) = directory.pids()?.get(name) {
                progress(&format!("Stopping {name} to change the hub's flags"));
                process::end(directory, name, pid, HUB_GRACE).await?;
            }
        }
        let before: Vec<_> = state.agent_flags().collect();
        state.hub_flags.clone_from(flags);
        if state.agent_flags().ne(before) {
            for member in state.pull_members() {
                let name = agent_name(&member.name);
                if let Some(&pid) = directory.pids()?.get(&name) {
                    process::end(directory, &name, pid, HUB_GRACE).await?;
                }
            }
        }
    }
    // The state goes first, as it marks the directory as ours.
    directory.save_state(state)?;
    directory.create_folders()?;
    state.planes().try_for_each(|plane| credentials::ensure(directory, plane))
}

struct Startup<'a> {
    commands: Commands<'a>,
    supervisor: &'a Supervisor<'a>,
    progress: Progress<'a>,
}

impl Startup<'_> {
    async fn run(&self) -> Result<(), Error> {
        let state = self.commands.state;
        (self.progress)("Starting the control planes");
        let members = try_join_all(state.members.iter().map(|member| self.start_member(member)));
        let (hub, _) = tokio::try_join!(self.start_hub(), members)?;
        if let Some(simulator) = self.commands.simulator() {
            self.supervisor.ensure(simulator).await?;
        }
        let pulled = enroll(self.commands.directory, state, &hub, self.progress).await?;
        for member in &pulled {
            self.supervisor.ensure(self.commands.agent(member)).await?;
        }

        (self.progress)("Waiting for the hub to lead, and the members to be Ready");
        for (name, ports) in REPLICAS.into_iter().zip(state.replica_ports()) {
            let health = readiness::plain_client(ports.health)?;
            self.until(name, "the hub's controllers", async || {
                readiness::answers(&health, "/readyz/controllers").await
            })
            .await?;
        }
        let is_member = |cluster: &&Cluster| {
            !cluster.metadata.is_terminating()
                && state.members.iter().any(|plane| plane.name == cluster.metadata.name())
        };
        self.until(CONVOY_HUB, "the members", async || {
            readiness::clusters(&hub).await?.iter().filter(is_member).try_for_each(readiness::in_service)
        })
        .await?;
        for Plane { name, .. } in pulled {
            let path = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{name}/proxy/version");
            self.until(&agent_name(name), "the agent's tunnel", async || readiness::answers(&hub, &path).await).await?;
        }
        self.supervisor.revive().await
    }

    /// Starts etcd and the API server, and returns a client once they serve.
    async fn start_store(&self, plane: &Plane) -> Result<Client, Error> {
        let api_server = self.commands.api_server(plane);
        let api_name = api_server.name.clone();
        self.supervisor.ensure(self.commands.etcd(plane)).await?;
        self.supervisor.ensure(api_server).await?;
        let client = credentials::client(self.commands.directory, &plane.name, PROBE_DEADLINE).await?;
        self.until(&api_name, &api_name, async || {
            readiness::answers(&client, "/readyz").await?;
            // The API server caches etcd's health, so after only etcd has restarted, just a real read shows that it
            // works.
            readiness::answers(&client, "/api/v1/namespaces/kube-system").await
        })
        .await?;
        Ok(client)
    }

    async fn start_controllers(&self, plane: &Plane) -> Result<(), Error> {
        for command in self.commands.controllers(plane) {
            self.supervisor.ensure(command).await?;
        }
        Ok(())
    }

    async fn start_member(&self, member: &Plane) -> Result<(), Error> {
        let state = self.commands.state;
        let client = self.start_store(member).await?;
        self.start_controllers(member).await?;
        // Create the nodes only before the member first joins. After that, a missing node was deleted on purpose.
        if !state.shape.bare && !state.enrolled.contains(&member.name) {
            let what = format!("{} to accept its nodes", member.name);
            until(&what, async || simulator::register_nodes(&client, &member.name, state.shape).await).await?;
        }
        Ok(())
    }

    async fn start_hub(&self) -> Result<Client, Error> {
        let state = self.commands.state;
        let hub = self.start_store(&state.hub).await?;
        (self.progress)("Waiting for convoy hub to serve");
        if let Some(balancer) = self.commands.balancer() {
            self.supervisor.ensure(balancer).await?;
        }
        // One after the other, so that in a new federation the first is the leader.
        for (replica, ports) in self.commands.replicas().into_iter().zip(state.replica_ports()) {
            let (name, health) = (replica.name.clone(), readiness::plain_client(ports.health)?);
            self.supervisor.ensure(replica).await?;
            self.until(&name, "convoy hub", async || readiness::answers(&health, "/readyz").await).await?;
        }
        self.until(CONVOY_HUB, "the aggregated Cluster endpoint", async || readiness::clusters(&hub).await).await?;
        // Start the controllers only now that the CRDs exist. The garbage collector discovers kinds when it starts, and
        // after that only every 30 s.
        self.start_controllers(&state.hub).await?;
        self.until(CONVOY_HUB, "the admission webhook", async || readiness::webhook_answers(&hub).await).await?;
        Ok(hub)
    }

    /// Waits, and on giving up shows the log of the process that is likely at fault.
    async fn until<T>(
        &self,
        process: &str,
        what: &str,
        probe: impl AsyncFn() -> readiness::Probe<T>,
    ) -> Result<T, Error> {
        until(what, probe).await.map_err(|cause| Error::WithLog {
            cause: Box::new(cause),
            process: process.to_owned(),
            log_tail: self.commands.directory.log_tail(process),
        })
    }
}
