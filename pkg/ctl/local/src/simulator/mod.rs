//! Simulates the kubelets of all members: no container runs, but nodes and pods report as if one did.
//!
//! Every write carries the resource version that it was planned from. A write that conflicts is dropped, because the
//! watch event of the competing write causes the object to be handled again.

mod adapter;
mod addresses;
mod load;
mod metrics;
mod nodes;
mod pods;

use std::fmt::Debug;
use std::time::Duration;

use convoy_api::{Metadata, whole_seconds};
use convoy_kubeconfig::{describe, is_status};
use futures::channel::mpsc;
use futures::future::join_all;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchEvent, WatchParams};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::addresses::Addresses;
use self::pods::Step;
use crate::readiness::Probe;
use crate::state::Shape;
use crate::{Directory, Error, Progress, credentials};

/// Longer than the 290 s for which a quiet watch stays open.
const DEADLINE: Duration = Duration::from_mins(5);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
const CONCURRENT_WRITES: usize = 8;

/// Runs until the process is ended. Members do not wait on one another.
pub async fn simulate_nodes(directory: &Directory, log: Progress<'_>) -> Result<(), Error> {
    let state = directory.state()?;
    let mut members = Vec::new();
    let mut adapters = Vec::new();
    for (index, plane) in (0..).zip(&state.members) {
        let client = credentials::client(directory, &plane.name, DEADLINE).await?;
        // Serve no simulated metrics in a member without simulated nodes. The user may add real nodes to it, with a
        // metrics-server of their own.
        let config = credentials::config(directory, &plane.name).await?;
        if state.shape.nodes > 0 {
            adapters.push((&plane.name, config));
        }
        members.push(Member { name: &plane.name, index, client, shape: state.shape, log });
    }
    let keep_serving = async |(name, config): &(&String, kube::Config)| {
        while let Err(failure) = adapter::serve(config).await {
            log(&format!("{name}: cannot serve metrics: {failure}"));
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    };
    tokio::join!(join_all(members.iter().map(Member::serve)), join_all(adapters.iter().map(keep_serving)));
    Ok(())
}

/// Creates a member's nodes, Ready from the start.
pub async fn register_nodes(client: &Client, member: &str, shape: Shape) -> Probe {
    for number in 1..=shape.nodes {
        let node = nodes::new(&format!("{member}-node{number}"), shape, now());
        match Api::all(client.clone()).create(&PostParams::default(), &node).await {
            Err(cause) if !is_status(&cause, 409) => return Err(describe(&cause)),
            _ => {}
        }
    }
    Ok(())
}

struct Member<'a> {
    name: &'a str,
    index: u8,
    client: Client,
    shape: Shape,
    log: Progress<'a>,
}

impl Member<'_> {
    async fn serve(&self) {
        let mut addresses = Addresses::new(self.index);
        let mut last_failure = None;
        loop {
            let result = tokio::select! {
                result = self.serve_nodes() => result,
                result = self.serve_pods(&mut addresses) => result,
            };
            let failure = result.err().map(|cause| describe(&cause));
            if failure != last_failure
                && let Some(failure) = &failure
            {
                (self.log)(&format!("{}: {failure}", self.name));
            }
            last_failure = failure;
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }

    async fn serve_nodes(&self) -> kube::Result<()> {
        let api = Api::<Node>::all(self.client.clone());
        let (present, changes) = follow(&api, "").await?;
        let complete = async |node: Node| match nodes::missing_status(&node, self.shape, now()) {
            Some(status) => self.settle(&node, report(&api, &node, &status).await),
            None => Ok(()),
        };
        stream::iter(present).map(Ok).chain(changes).try_for_each_concurrent(CONCURRENT_WRITES, complete).await
    }

    async fn serve_pods(&self, addresses: &mut Addresses) -> kube::Result<()> {
        let api = Api::<Pod>::all(self.client.clone());
        let (present, changes) = follow(&api, "spec.nodeName!=").await?;
        addresses.reset(present.iter().filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()));
        let seen = stream::iter(present).map(Ok).chain(changes);
        let steps = seen.map_ok(|pod| (pods::next_step(&pod, now(), || addresses.take()), pod));
        let (timers, timed) = mpsc::unbounded();
        let carry_out = async |(step, pod): (Option<Step>, Pod)| {
            let api = Api::<Pod>::namespaced(self.client.clone(), pod.metadata.namespace());
            let result = match step {
                Some(Step::RunUntil(end)) => {
                    timers.unbounded_send((end, pod.clone())).ok();
                    Ok(())
                }
                Some(Step::Report(status)) => report(&api, &pod, &status).await,
                Some(Step::Remove) => {
                    let same = Preconditions { uid: pod.metadata.uid.clone(), resource_version: None };
                    let at_once = DeleteParams::default().grace_period(0).preconditions(same);
                    api.delete(pod.metadata.name(), &at_once).await.map(drop)
                }
                None => Ok(()),
            };
            self.settle(&pod, result)
        };
        let finish = async |(end, pod): (Timestamp, Pod)| {
            tokio::time::sleep(end.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
            carry_out((pods::next_step(&pod, end.max(now()), || None), pod)).await
        };
        tokio::select! {
            result = steps.try_for_each_concurrent(CONCURRENT_WRITES, &carry_out) => result,
            result = timed.map(Ok).try_for_each_concurrent(None, finish) => result,
        }
    }

    /// Keeps only the errors that call for a new connection, so that one refused object holds up no other.
    fn settle(&self, object: &impl Resource, result: kube::Result<()>) -> kube::Result<()> {
        match result {
            Err(cause) if is_status(&cause, 404) || is_status(&cause, 409) => Ok(()),
            Err(cause) if [400, 403, 422].iter().any(|&code| is_status(&cause, code)) => {
                (self.log)(&format!("{}: {}: {}", self.name, object.meta().name(), describe(&cause)));
                Ok(())
            }
            result => result,
        }
    }
}

/// The objects that exist, and then each one that is added or changed, until the server ends the watch.
async fn follow<K>(api: &Api<K>, fields: &str) -> kube::Result<(Vec<K>, impl Stream<Item = kube::Result<K>>)>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let list = api.list(&ListParams::default().fields(fields)).await?;
    let version = list.metadata.resource_version.unwrap_or_default();
    let events = api.watch(&WatchParams::default().fields(fields).disable_bookmarks(), &version).await?;
    let changes = events.try_filter_map(async |event| match event {
        WatchEvent::Added(object) | WatchEvent::Modified(object) => Ok(Some(object)),
        WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => Ok(None),
        WatchEvent::Error(status) => Err(kube::Error::Api(status)),
    });
    Ok((list.items, changes))
}

/// A strategic merge, which leaves the conditions of others in place.
async fn report<K: Resource + DeserializeOwned>(api: &Api<K>, object: &K, status: &Value) -> kube::Result<()> {
    let patch = json!({"metadata": {"resourceVersion": object.meta().resource_version}, "status": status});
    api.patch_status(object.meta().name(), &PatchParams::default(), &Patch::Strategic(patch)).await.map(drop)
}

fn now() -> Timestamp {
    whole_seconds(Timestamp::now())
}
