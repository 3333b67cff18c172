//! Histories in which good and bad images go out in stages, with east as the canary.

use std::collections::BTreeSet;

use convoy_api::{ClusterState, OnFailure, RevisionOutcome, RolloutPhase, Work};
use convoy_rollout::{HISTORY_LIMIT, RolloutAction};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::judge::Breach;
use super::{History, assert_safe, seeds};
use crate::tests::hub::position;
use crate::tests::staging::{image_of, stage};

const HISTORIES: u64 = 500;

#[derive(Default)]
pub(super) struct Releases {
    count: u32,
    /// When each member last reported.
    pub heard: [Timestamp; 3],
    /// The bad images that the canary was there to try, and that nobody has sent past it.
    guarded: BTreeSet<String>,
    /// The images that were ever the last good one, or that the cluster had been given since.
    proven: BTreeSet<String>,
    rollbacks: u32,
}

impl History {
    fn with_releases(seed: u64) -> Self {
        let mut history = Self::new("", seed);
        let random = &mut history.random;
        let mut canary = stage("canary", &["east"]);
        canary["soakSeconds"] = (30 * random.i32(0..2)).into();
        let rest = json!({"name": "rest", "maxConcurrency": random.i32(1..3), "approval": random.u8(..4) == 0});
        history.hub.stage_by(&json!([canary, rest]), if random.u8(..4) == 0 { "Pause" } else { "Rollback" });
        history.hub.set_image("good-0");
        history.releases = Some(Releases::default());
        history
    }

    fn release(&mut self, quality: &str) -> String {
        let releases = self.releases.as_mut().unwrap();
        releases.count += 1;
        let image = format!("{quality}-{}", releases.count);
        self.hub.set_image(&image);
        self.log.push(format!("release {image}"));
        image
    }

    fn image(&self) -> String {
        self.hub.template["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap().to_owned()
    }

    pub(super) fn release_sometimes(&mut self) -> Result<(), Breach> {
        let action = match self.releases.is_some().then(|| self.random.u8(..32)) {
            Some(0..3) => return Ok(_ = self.release("good")),
            Some(3..6) => return Ok(_ = self.release("bad")),
            Some(6..9) => {
                self.hub.wait(70);
                return Ok(());
            }
            Some(9..13) => return self.calm(),
            Some(13) => RolloutAction::Pause,
            Some(14..17) => RolloutAction::Resume,
            Some(17) => RolloutAction::Undo { to: None },
            Some(18..21) => RolloutAction::Approve { stage: None, revision: None, now: false },
            _ => return Ok(()),
        };
        let result = self.hub.request_rollout_action(&action);
        self.log.push(format!("{action:?} {result:?}"));
        Ok(())
    }

    pub(super) fn stage(&mut self, dies: bool) -> Result<bool, Breach> {
        let before = self.hub.rollout.status.clone().unwrap_or_default();
        let (has_written, image, has_canary) = (self.hub.stage(dies), self.image(), self.share("east") > 0);
        let (releases, spec) = (self.releases.as_mut().unwrap(), &self.hub.rollout.spec);
        let Some(status) = self.hub.rollout.status.as_ref().filter(|_| !dies) else { return Ok(has_written) };
        self.log
            .extend(has_written.then(|| format!("rollout {:?} {} {:?}", status.phase, status.message, status.stages)));
        let is_new = status.revisions.last().map(|it| it.number) != before.revisions.last().map(|it| it.number);
        if is_new && image.starts_with("bad") && has_canary && !spec.paused {
            releases.guarded.insert(image.clone());
        }
        let is_skipped = spec.approved.revision == status.revision && !spec.approved.skipped.is_empty();
        if is_skipped || !is_new && status.attempt != before.attempt && !status.phase.is_given_up() {
            releases.guarded.remove(&image);
        }
        if status.phase == RolloutPhase::Complete {
            releases.proven.insert(image);
        }
        let has_failed = |it: &convoy_api::RolloutStatus| {
            it.numbered(status.revision).is_some_and(|it| it.outcome == RevisionOutcome::Failed)
        };
        if has_failed(status) && !has_failed(&before) {
            releases.rollbacks += u32::from(status.phase == RolloutPhase::RollingBack);
            let mut overdue = before.clusters().filter(|it| it.state == ClusterState::Updating);
            if !overdue.any(|it| {
                it.since.is_some_and(|since| releases.heard[position(&it.name)] >= since + SignedDuration::from_mins(1))
            }) {
                return Err(Breach::FailedUnheard);
            }
        }
        assert!(self.hub.rollout.snapshots.len() <= HISTORY_LIMIT);
        Ok(has_written)
    }

    pub(super) fn judge_image(&self, work: &Work) -> Result<(), Breach> {
        let (Some(releases), image) = (&self.releases, image_of(work)) else { return Ok(()) };
        if work.cluster() != "east" && releases.guarded.contains(&image) {
            Err(Breach::BadImagePassedCanary)
        } else if self.hub.work_in(work.cluster()).is_none_or(|old| old.is_only_dry_run())
            && !releases.proven.contains(&image)
        {
            Err(Breach::NewcomerGotUnprovenImage)
        } else {
            Ok(())
        }
    }

    fn see_through(&mut self) -> Result<(), Breach> {
        for _ in 0..4 {
            self.calm()?;
            self.hub.wait(70);
            let _ =
                self.hub.request_rollout_action(&RolloutAction::Approve { stage: None, revision: None, now: false });
        }
        self.calm()
    }

    /// With no fault left, a good image reaches every cluster, and a bad one after it is taken back.
    pub(super) fn finish_releases(&mut self) -> Result<(), Breach> {
        if self.releases.is_none() {
            return Ok(());
        }
        self.hub.rollout.spec.paused = false;
        self.hub.template["spec"]["replicas"] = self.spec().replicas.max(1).into();
        let good = self.release("good");
        let is_everywhere = |this: &Self| this.hub.images().as_object().unwrap().values().all(|image| *image == good);
        self.see_through()?;
        if !is_everywhere(self) || self.hub.progress().phase != RolloutPhase::Complete {
            return Err(Breach::Unsettled);
        }
        if self.hub.rollout.policy.as_ref().unwrap().spec.on_failure == OnFailure::Rollback {
            self.release("bad");
            self.see_through()?;
            if !is_everywhere(self) || self.hub.progress().phase != RolloutPhase::RolledBack {
                return Err(Breach::NotRolledBack);
            }
        }
        Ok(())
    }
}

#[test]
fn no_history_sends_a_bad_image_past_the_canary_or_fails_one_unheard() {
    let ends = seeds(HISTORIES).map(|seed| assert_safe(seed, History::with_releases(seed)).releases.unwrap());
    let (guarded, twice) =
        ends.fold((0, 0), |sums, it| (sums.0 + it.guarded.len(), sums.1 + u32::from(it.rollbacks > 1)));
    assert!(guarded > 300 && twice > 10, "too few histories test anything: {guarded} {twice}");
}

#[test]
fn with_no_canary_stage_a_bad_image_gets_past() {
    let mut breaches = (0..50).filter_map(|seed| {
        let mut history = History::with_releases(seed);
        history.hub.stage_by(&json!([{"name": "all"}]), "Rollback");
        history.run().err()
    });
    assert!(breaches.any(|breach| breach == Breach::BadImagePassedCanary));
}
