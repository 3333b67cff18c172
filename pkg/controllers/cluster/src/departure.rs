//! Decides when a Cluster that is being deleted may be emptied, and says so in its condition `Removable`.
//!
//! Until then the cluster is drained like any other: its workloads move safely, and those that cannot move run on.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{
    Cluster, Condition, Conditions, Health, LEFT_UNREACHABLE, Metadata, REMOVABLE, ResourceBinding, Work, keys, names,
};
use convoy_runtime::{Error, Key, Priority, Regarding, Resource};
use convoy_safe_removal::{move_in_the_way, obstacle_to_departure};
use jiff::Timestamp;

use crate::Members;

const RECHECK: Duration = Duration::from_secs(2);
const MOST_NAMED: usize = 10;

impl Members {
    pub(crate) async fn clear_for_departure(&self, cluster: &Cluster) -> Result<(), Error> {
        let name = cluster.metadata.name();
        let now = Timestamp::now();
        let mut obstacles = if self.context.brake.is_some() { self.obstacles(cluster) } else { Vec::new() };
        let condition = if !obstacles.is_empty() {
            let more = obstacles.drain(MOST_NAMED.min(obstacles.len())..).count();
            if more > 0 {
                obstacles.push(format!("and {more} more"));
            }
            let message = format!(
                "It still runs {}. Let those move or delete them, or run `convoyctl unjoin {name} --force`",
                obstacles.join(", ")
            );
            self.queue.add_after(Key::new("", name), Priority::Fresh, RECHECK);
            Condition::new(REMOVABLE, false, "WorkloadsRemain", message, now)
        } else if cluster.is_ready() {
            Condition::new(REMOVABLE, true, "NothingHeld", "Convoy is removing its objects from the member", now)
        } else {
            Condition::new(REMOVABLE, true, LEFT_UNREACHABLE, "The member is not Ready, so its objects stay there", now)
        };
        let mut status = cluster.status.clone().unwrap_or_default();
        status.conditions.set(condition.clone());
        if cluster.status.as_ref() != Some(&status) {
            self.context.hub.clusters.set_status(&cluster.metadata, &status).await?;
            if !condition.is_true() {
                let regarding = Regarding::new(&Resource::of::<Cluster>(), &cluster.metadata);
                self.context.recorder.warning(&regarding, "RemovalWaiting", condition.message);
            }
        }
        Ok(())
    }

    /// Describes the workloads that keep the cluster from being emptied. The list is sorted, so that the condition's
    /// message changes only when the workloads do.
    fn obstacles(&self, cluster: &Cluster) -> Vec<String> {
        let works = self.context.hub.works_by_cluster.get(&cluster.metadata.name().to_owned());
        let describe = |work: &Arc<Work>| {
            let binding = self.binding_of(work)?;
            let others = self.other_copies(&binding, work);
            Some(obstacle_to_departure(&binding.spec, work, &others, cluster.is_ready())?.describe(&binding.spec))
        };
        let mut obstacles: Vec<_> = works.iter().filter_map(describe).collect();
        let bindings = self.context.hub.bindings.all();
        obstacles.extend(bindings.iter().filter_map(|binding| move_in_the_way(binding, cluster.metadata.name())));
        obstacles.sort();
        obstacles
    }

    fn binding_of(&self, work: &Work) -> Option<Arc<ResourceBinding>> {
        let key = keys::BINDING_KEYS.iter().find_map(|keys| {
            let namespace = keys.namespace.and_then(|key| work.metadata.annotation(key)).unwrap_or_default();
            Some(Key::new(namespace, work.metadata.annotation(keys.name)?))
        });
        self.context.hub.bindings.get(&key?).filter(|binding| !binding.metadata.is_terminating())
    }

    /// The health of the workload's copies. A copy in a cluster that is being deleted does not count. Otherwise two
    /// such clusters could each rely on the other's copy, and both be emptied.
    fn other_copies(&self, binding: &ResourceBinding, work: &Work) -> Vec<Health> {
        let hub = &self.context.hub;
        let reported = binding.status.iter().flat_map(|status| &status.aggregated_status).map(|it| &it.cluster_name);
        let health_in = |name: &String| {
            let cluster = hub.clusters.get(&Key::new("", name)).filter(|it| !it.metadata.is_terminating())?;
            let other = hub.works.get(&Key::new(&names::execution_namespace(name), work.metadata.name()))?;
            if !other.is_applied() || other.metadata.is_terminating() {
                return None;
            }
            let health = other.reported()?.health;
            Some(if cluster.is_ready() { health } else { Health::Unknown })
        };
        binding.spec.clusters.iter().map(|target| &target.name).chain(reported).filter_map(health_in).collect()
    }
}
