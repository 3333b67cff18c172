//! One stage: which of its clusters go next, and whether it has passed.

use convoy_api::{Approvals, ClusterProgress, ClusterState, RolloutPhase, RolloutStage, StageProgress, StageState};
use jiff::Timestamp;

use crate::cluster::{ClusterObservation, after, observe};
use crate::history::reset;

use crate::advance::{RolloutInputs, is_counted};

/// The phase and message that say why the later stages must wait.
pub(crate) type Wait = (RolloutPhase, String);

pub(crate) struct Step<'a> {
    pub inputs: &'a RolloutInputs<'a>,
    pub revision: i64,
    pub wait: Option<Wait>,
    pub times: Vec<Timestamp>,
}

impl Step<'_> {
    fn is_approved(&self, stage: &str, list: fn(&Approvals) -> &Vec<String>) -> bool {
        let approved = &self.inputs.spec.approved;
        approved.revision == self.revision && list(approved).iter().any(|name| name == stage)
    }

    /// Handles a stage that has none of the object's clusters. Such a stage is normally skipped. But a canary stage
    /// whose workload has failed over has not tested the revision, so if it guards later stages, it waits for approval.
    pub(crate) fn handle_empty_stage(&mut self, rule: &RolloutStage, stage: &mut StageProgress, guards_others: bool) {
        if stage.state == StageState::Passed {
            return;
        }
        let had_begun = matches!(stage.state, StageState::Progressing | StageState::Soaking | StageState::Deserted);
        let why = (self.inputs.absence_from)(rule)
            .or_else(|| had_begun.then(|| "the object has left its clusters".to_owned()));
        let must_wait = guards_others && !self.is_approved(&stage.name, |it| &it.skipped);
        match why {
            Some(why) if must_wait && self.wait.is_none() => {
                let message = format!("Stage {} cannot try the revision: {why}. Approving passes over it", stage.name);
                stage.state = StageState::Deserted;
                self.wait = Some((RolloutPhase::AwaitingApproval, message));
            }
            Some(_) if must_wait => stage.state = if had_begun { StageState::Deserted } else { StageState::Pending },
            _ => stage.state = StageState::Skipped,
        }
    }

    pub(crate) fn advance_stage(&mut self, rule: &RolloutStage, stage: &mut StageProgress) {
        let inputs = self.inputs;
        let revision = self.revision;
        let name = &stage.name;
        let mut clusters: Vec<_> =
            stage.clusters.iter_mut().filter(|it| is_counted(it)).map(|it| ((inputs.observe)(it), it)).collect();
        let deadline = (!inputs.spec.paused).then_some(inputs.policy.progress_deadline_seconds);
        for (seen, cluster) in &mut clusters {
            match seen {
                _ if cluster.revision == revision => self.times.extend(observe(cluster, seen, deadline, inputs.now)),
                ClusterObservation::OutOfReach(why) => cluster.message.clone_from(why),
                _ => cluster.message.clear(),
            }
        }
        let is_healthy = |(seen, it): &(ClusterObservation, &mut ClusterProgress)| {
            it.revision == revision && matches!(seen, ClusterObservation::Healthy { .. })
        };
        let is_gated = rule.approval && !self.is_approved(name, |it| &it.stages);
        let is_complete = clusters.iter().all(is_healthy);
        if self.wait.is_some() {
            if matches!(stage.state, StageState::AwaitingApproval | StageState::Skipped) {
                stage.state = StageState::Pending;
            }
        } else if is_gated && clusters.iter().any(|(_, cluster)| cluster.revision != revision) {
            self.wait = Some((RolloutPhase::AwaitingApproval, format!("Stage {name} waits for approval")));
            stage.state = StageState::AwaitingApproval;
        } else if !is_complete {
            let limit = rule.max_concurrency.as_ref().map_or(usize::MAX, |it| it.of(clusters.len()).unwrap_or(1));
            let busy = clusters.iter().filter(|it| it.1.revision == revision && !is_healthy(it)).count();
            // A cluster that is new to the object starts from the good revision, whatever its stage.
            let next = clusters.iter_mut().filter(|(seen, it)| {
                it.revision != revision && !matches!(seen, ClusterObservation::New | ClusterObservation::OutOfReach(_))
            });
            for (seen, cluster) in next.take(limit.saturating_sub(busy)) {
                reset(cluster, revision, ClusterState::Sent);
                *seen = ClusterObservation::Unreported;
            }
            let healthy = clusters.iter().filter(|it| is_healthy(it)).count();
            let message =
                format!("Stage {name}: {healthy} of {} clusters are healthy at revision {revision}", clusters.len());
            self.wait = Some((RolloutPhase::Progressing, message));
            if stage.state != StageState::Passed {
                stage.state = StageState::Progressing;
            }
        } else if stage.state == StageState::Passed || self.has_soaked(name, rule.soak_seconds, &mut clusters) {
            stage.state = StageState::Passed;
        } else {
            stage.state = StageState::Soaking;
        }
    }

    fn has_soaked(
        &mut self,
        stage: &str,
        seconds: i32,
        clusters: &mut [(ClusterObservation, &mut ClusterProgress)],
    ) -> bool {
        if seconds <= 0 {
            return true;
        }
        let start = clusters.iter().filter_map(|(_, cluster)| cluster.since).max();
        let Some(end) = start.map(|start| after(start, seconds)) else { return true };
        if end > self.inputs.now {
            self.times.push(end);
        } else if clusters
            .iter()
            .all(|(seen, it)| it.asked == Some(end) && *seen == ClusterObservation::Healthy { is_fresh: true })
        {
            return true;
        } else {
            for (_, cluster) in clusters {
                cluster.asked = Some(end);
            }
        }
        self.wait = Some((RolloutPhase::Progressing, format!("Stage {stage} soaks until {end}")));
        false
    }
}
