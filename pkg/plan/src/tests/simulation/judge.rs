//! Judges each write against what truly runs in the members, which the decisions cannot see.

use convoy_api::{BindingSpec, Metadata, PurgeMode, Work};

use super::History;
use crate::tests::hub::{CLUSTERS, position, replicas_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Breach {
    TooFewReady,
    LastCopyRemoved,
    RunsTwice,
    HoldIgnored,
    Unsettled,
    BadImagePassedCanary,
    NewcomerGotUnprovenImage,
    FailedUnheard,
    NotRolledBack,
    ReturnedEarly,
    NeverReturned,
}

impl History {
    fn live_work(&self, cluster: &str) -> Option<&Work> {
        self.hub.work_in(cluster).map(|work| &**work).filter(|work| !work.metadata.is_terminating())
    }

    pub(super) fn allowed(&self, cluster: &str) -> i32 {
        self.live_work(cluster).map_or(0, replicas_of)
    }

    /// The ready replicas that a member keeps once it has applied its Work.
    fn ready(&self, cluster: &str) -> i32 {
        let member = &self.hub.members[position(cluster)];
        member.ready.min(member.wanted()).min(self.allowed(cluster))
    }

    pub(super) fn share(&self, cluster: &str) -> i32 {
        self.spec().clusters.iter().find(|target| target.name == cluster).map_or(0, |target| target.replicas)
    }

    pub(super) fn is_placed(&self) -> bool {
        !self.spec().clusters.is_empty()
            && CLUSTERS.map(|it| self.share(it)).iter().sum::<i32>() >= self.spec().replicas
    }

    /// The placement asks only for less of what is there.
    pub(super) fn is_scaled_down(&self) -> bool {
        let spec = self.spec();
        spec.replicas == 0
            || spec.is_divided() && self.is_placed() && CLUSTERS.iter().all(|it| self.share(it) <= self.allowed(it))
    }

    fn stops_first(&self) -> bool {
        let is_direct = |task: &convoy_api::EvictionTask| task.purge_mode == Some(PurgeMode::Directly);
        self.spec().resource.kind == "StatefulSet" || self.spec().graceful_eviction_tasks.iter().any(is_direct)
    }

    pub(super) fn binding_changed(&mut self, before: Option<&BindingSpec>) {
        if before.is_none_or(|old| (&old.clusters, old.replicas) != (&self.spec().clusters, self.spec().replicas)) {
            self.vouched = [0; 3];
            self.ran = CLUSTERS.iter().map(|it| self.ready(it).min(self.spec().replicas)).sum();
            self.log.push(format!(
                "binding {:?} evicting {:?}",
                CLUSTERS.map(|it| self.share(it)),
                self.hub.evicting()
            ));
        }
    }

    /// `None` deletes the Work.
    pub(super) fn write(&mut self, cluster: &str, work: Option<Work>, is_scaled_down: bool) -> Result<(), Breach> {
        let (allowed, ready, is_removal) = (self.allowed(cluster), self.ready(cluster), work.is_none());
        self.log.push(format!(
            "write {cluster} {:?} {:?}",
            work.as_ref().map(replicas_of),
            work.as_ref().and_then(Work::hold_mark)
        ));
        work.iter().try_for_each(|work| self.judge_image(work))?;
        match work {
            Some(work) => self.hub.write(work),
            None => self.hub.delete(cluster),
        }
        let is_ready = |name: &str| self.hub.fleet.get(name).unwrap().is_ready();
        let may_stop =
            self.stops_first() && self.is_placed() && self.spec().clusters.iter().any(|it| is_ready(&it.name));
        let has_copy =
            |name: &&str| self.live_work(name).is_some() && self.hub.members[position(name)].object.is_some();
        if is_removal && !may_stop && !CLUSTERS.iter().any(has_copy) {
            return Err(Breach::LastCopyRemoved);
        }
        if is_removal && convoy_api::has_hold_label(&self.hub.fleet.get(cluster).unwrap().metadata) {
            return Err(Breach::HoldIgnored);
        }
        let lost = ready.min(self.spec().replicas) - self.ready(cluster);
        if may_stop || is_scaled_down {
            self.ran -= lost.max(0);
        } else if lost > 0 && self.counted_ready() < self.ran.min(self.wanted(cluster)) {
            return Err(Breach::TooFewReady);
        }
        let is_smaller_copy = !self.spec().is_divided() && !is_removal;
        self.is_scaling_down[position(cluster)] |=
            self.allowed(cluster) < allowed && (is_scaled_down || is_smaller_copy);
        let has_started = self.allowed(cluster) > allowed && (self.spec().is_divided() || allowed == 0);
        if has_started && self.spec().resource.kind == "StatefulSet" && self.runs_twice() {
            return Err(Breach::RunsTwice);
        }
        Ok(())
    }

    fn counted_ready(&self) -> i32 {
        CLUSTERS
            .iter()
            .zip(self.vouched)
            .map(|(name, vouched)| self.ready(name).max(vouched.min(self.allowed(name))))
            .sum()
    }

    /// All the shares, but just one full copy when an eviction from this cluster has run out of time.
    fn wanted(&self, cluster: &str) -> i32 {
        let task = self.spec().graceful_eviction_tasks.iter().find(|task| task.from_cluster == cluster);
        let has_timed_out =
            task.and_then(|task| self.hub.planner.evictions.end_of_grace(task)).is_some_and(|end| end <= self.hub.now);
        let shares = CLUSTERS.iter().map(|name| self.share(name)).sum::<i32>();
        self.spec().replicas.max(if has_timed_out { 0 } else { shares })
    }

    fn runs_twice(&self) -> bool {
        let may_run = CLUSTERS.map(|name| {
            let member = &self.hub.members[position(name)];
            self.allowed(name).max(if self.is_scaling_down[position(name)] {
                0
            } else {
                member.pods.max(member.wanted())
            })
        });
        if self.spec().is_divided() {
            may_run.iter().sum::<i32>() > self.spec().replicas
        } else {
            may_run.iter().filter(|pods| **pods > 0).count() > self.spec().clusters.len()
        }
    }
}
