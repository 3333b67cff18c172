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
    LeftItsClaims,
    DataLost,
    NamespaceWiped,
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
        self.hub
            .work_in(cluster)
            .map(|work| &**work)
            .filter(|work| !work.metadata.is_terminating() && !work.is_only_dry_run())
    }

    pub(super) fn allowed(&self, cluster: &str) -> i32 {
        self.live_work(cluster).map_or(0, replicas_of)
    }

    /// The ready replicas that a member keeps once it has applied its Work.
    fn ready(&self, cluster: &str) -> i32 {
        let member = &self.hub.members[position(cluster)];
        member.ready.min(member.wanted()).min(self.allowed(cluster))
    }

    /// As of the last pass: the binding's, but for the replicas that stay with their claims or have returned.
    pub(super) fn share(&self, cluster: &str) -> i32 {
        self.shares[position(cluster)]
    }

    pub(super) fn is_placed(&self) -> bool {
        self.shares.iter().sum::<i32>() >= self.spec().replicas.max(1)
    }

    /// The placement asks only for less of what is there.
    pub(super) fn is_scaled_down(&self) -> bool {
        let spec = self.spec();
        spec.replicas == 0
            || spec.is_divided() && self.is_placed() && CLUSTERS.iter().all(|it| self.share(it) <= self.allowed(it))
    }

    fn stops_first(&self) -> bool {
        let is_direct = |task: &convoy_api::GracefulEvictionTask| task.purge_mode == Some(PurgeMode::Directly);
        self.spec().resource.kind == "StatefulSet" || self.spec().graceful_eviction_tasks.iter().any(is_direct)
    }

    pub(super) fn binding_changed(&mut self, before: Option<&BindingSpec>) {
        let removal =
            self.hub.planner.removal_inputs(self.hub.binding.as_ref().unwrap(), &self.hub.observed_state(), &[].into());
        let members = convoy_safe_removal::pin(&removal).map_or(removal.members, |pinned| pinned.removal.members);
        let shares =
            CLUSTERS.map(|name| members.iter().find(|it| it.cluster == name).and_then(|it| it.share).unwrap_or(0));
        self.shares = shares;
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

    pub(super) fn write(&mut self, work: Work, is_removal: bool, is_scaled_down: bool) -> Result<(), Breach> {
        let (cluster, is_dry_run) = (CLUSTERS[position(work.cluster())], work.is_only_dry_run());
        let (allowed, ready, old) = (self.allowed(cluster), self.ready(cluster), self.hub.work_in(cluster).cloned());
        let verb = if is_removal { "delete" } else { "write" };
        self.log.push(format!(
            "{verb} {cluster} {} {:?} {:?}",
            replicas_of(&work),
            work.hold_mark(),
            work.spec.dry_run
        ));
        if is_removal {
            self.hub.delete(&work);
        } else {
            self.judge_image(&work)?;
            self.hub.write(work);
        }
        if is_dry_run || self.judges_only_data {
            return Ok(());
        }
        old.map_or(Ok(()), |old| self.judge_departure(cluster, &old, allowed))?;
        let is_ready = |name: &&str| self.share(name) > 0 && self.hub.fleet.get(name).unwrap().is_ready();
        let may_stop = self.stops_first() && self.is_placed() && CLUSTERS.iter().any(is_ready);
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
            may_run.iter().filter(|pods| **pods > 0).count() > self.shares.iter().filter(|share| **share > 0).count()
        }
    }
}
