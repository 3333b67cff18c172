//! One stage: which of its clusters go next, and whether it has passed.

use convoy_api::{
    Approvals, CheckResult, CheckState, ClusterProgress, ClusterState, RolloutPhase, RolloutStage, StageProgress,
    StageState,
};
use jiff::Timestamp;

use crate::checks::Soak;
use crate::cluster::{ClusterObservation, after, observe};
use crate::history::reset;
use crate::windows::{Opening, next_opening};

use crate::advance::{RolloutInputs, is_counted};

const DAY_SECONDS: i32 = 24 * 60 * 60;

/// The phase and message that say why the later stages must wait.
pub(crate) type Wait = (RolloutPhase, String);

pub(crate) struct Step<'a> {
    pub inputs: &'a RolloutInputs<'a>,
    pub revision: i64,
    pub wait: Option<Wait>,
    /// How the revision has failed, unless it was by missing its deadline.
    pub failure: Option<String>,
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
        if let Some((_, failed)) = clusters
            .iter()
            .find(|(seen, it)| matches!(seen, ClusterObservation::Failed(_)) && it.state == ClusterState::Failed)
        {
            self.failure.get_or_insert_with(|| format!("failed in {}: {}", failed.name, failed.message));
        }
        if inputs.spec.paused {
            stage.checks.retain(|result| result.state != CheckState::NoData);
        }
        let is_healthy = |(seen, it): &(ClusterObservation, &mut ClusterProgress)| {
            it.revision == revision && matches!(seen, ClusterObservation::Healthy { .. })
        };
        let is_gated = rule.approval && !self.is_approved(name, |it| &it.stages);
        let is_complete = clusters.iter().all(is_healthy);
        if self.wait.is_some() {
            if matches!(stage.state, StageState::AwaitingApproval | StageState::AwaitingWindow | StageState::Skipped) {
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
            let next: Vec<_> = next.take(limit.saturating_sub(busy)).collect();
            let closed = if next.is_empty() { None } else { self.await_window(rule) };
            for (seen, cluster) in next.into_iter().filter(|_| closed.is_none()) {
                reset(cluster, revision, ClusterState::Sent);
                (*seen, cluster.step) = (ClusterObservation::Unreported, inputs.first_step);
            }
            let healthy = clusters.iter().filter(|it| is_healthy(it)).count();
            let progress =
                format!("Stage {name}: {healthy} of {} clusters are healthy at revision {revision}", clusters.len());
            let is_idle = closed.is_some() && busy == 0;
            let (message, opens_at) = closed.unwrap_or((progress, None));
            (self.wait, stage.opens_at) = (Some((RolloutPhase::Progressing, message)), opens_at);
            if stage.state != StageState::Passed {
                stage.state = if is_idle { StageState::AwaitingWindow } else { StageState::Progressing };
            }
        } else if stage.state == StageState::Passed || self.has_soaked(rule, &mut clusters, &mut stage.checks) {
            stage.state = StageState::Passed;
        } else {
            stage.state = StageState::Soaking;
        }
    }

    /// If the stage's windows let no cluster start now, returns a message and the time at which they will.
    fn await_window(&mut self, rule: &RolloutStage) -> Option<(String, Option<Timestamp>)> {
        if self.is_approved(&rule.name, |it| &it.now) {
            return None;
        }
        let (when, recheck_at, opens_at) =
            match next_opening(&self.inputs.policy.windows, &rule.windows, self.inputs.now) {
                Opening::Now => return None,
                Opening::At(time) => (format!("opens at {time}"), time, Some(time)),
                Opening::NotBefore(time) => {
                    ("is not in sight".to_owned(), time.min(after(self.inputs.now, DAY_SECONDS)), None)
                }
            };
        self.times.push(recheck_at);
        let message = format!(
            "Stage {} waits for a window, which {when}; `convoyctl rollout approve --now` overrides that",
            rule.name
        );
        Some((message, opens_at))
    }

    fn has_soaked(
        &mut self,
        rule: &RolloutStage,
        clusters: &mut [(ClusterObservation, &mut ClusterProgress)],
        results: &mut Vec<CheckResult>,
    ) -> bool {
        let (stage, seconds) = (&rule.name, rule.soak_seconds.max(0));
        if seconds == 0 && rule.checks.is_empty() {
            return true;
        }
        let Some(start) = clusters.iter().filter_map(|(_, cluster)| cluster.since).max() else { return true };
        let (end, mut has_passed_checks) = (after(start, seconds), true);
        for (_, cluster) in clusters.iter_mut() {
            for check in &rule.checks {
                has_passed_checks &= self.run_check(check, cluster, Soak { start, end }, results);
            }
        }
        let is_confirmed = |(seen, it): &(ClusterObservation, &mut ClusterProgress)| {
            it.asked == Some(end) && *seen == ClusterObservation::Healthy { is_fresh: true }
        };
        if end > self.inputs.now {
            self.times.push(end);
        } else if has_passed_checks && (seconds == 0 || clusters.iter().all(is_confirmed)) {
            return true;
        } else if has_passed_checks {
            for (_, cluster) in clusters {
                cluster.asked = Some(end);
            }
        }
        let message = match results.iter().find(|result| result.state == CheckState::NoData) {
            Some(it) => format!("Stage {stage} waits for check {} in {}: {}", it.name, it.cluster, it.message),
            None => format!("Stage {stage} soaks until {end}"),
        };
        self.wait = Some((RolloutPhase::Progressing, message));
        false
    }
}
