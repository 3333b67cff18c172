//! Histories of an application of several services that is released as a whole, with east as the canary.
//!
//! A service is reconciled only when the hub would enqueue it, so a missing trigger shows as a release that never ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Metadata, RolloutPhase, RolloutPolicy, RolloutSpec, TemplateId, keys};
use convoy_rollout::RolloutAction;
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{from_value, json};

use super::seeds;
use crate::tests::environment::Writer;
use crate::tests::hub::{CLUSTERS, Hub, position};
use crate::tests::staging::{image_of, stage};
use crate::{Changes, Copies, ReleaseInputs, ReleaseState, Sighting, WorkPlan};

const HISTORIES: u64 = 100;
const EVENTS: usize = 120;
/// Each with its wave.
const SERVICES: [(&str, i32); 4] = [("store", -1), ("api", 0), ("cart", 0), ("web", 1)];
const CANARY: &str = "east";

/// The image of each service, by its position.
type Contents = BTreeMap<usize, String>;

#[derive(Debug, PartialEq)]
enum Breach {
    SentBeforeItsCut,
    StageEnteredEarly,
    WaveEnteredEarly,
    RestsOnAMixture,
    Unsettled,
}

struct Application {
    services: Vec<Hub>,
    on_hub: Contents,
    policy: RolloutPolicy,
    spec: RolloutSpec,
    state: Arc<ReleaseState>,
    stored: BTreeMap<String, String>,
    changes: Changes,
    queue: BTreeSet<usize>,
    revisions: BTreeMap<i64, Contents>,
    /// The revisions that the canary has really run in good health.
    proven: BTreeSet<i64>,
    rollbacks: u32,
    serial: u32,
    random: Rng,
    log: Vec<String>,
}

fn id_of(service: usize) -> TemplateId {
    TemplateId::new("apps/v1", "Deployment", "shop", SERVICES[service].0)
}

fn service_of(id: &TemplateId) -> usize {
    SERVICES.iter().position(|(name, _)| *name == id.name).unwrap()
}

impl Application {
    fn new(seed: u64, first_stage: &[&str]) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut canary = stage("canary", first_stage);
        canary["soakSeconds"] = (30 * random.i32(0..2)).into();
        let rest = json!({"name": "rest", "maxConcurrency": random.i32(1..3), "approval": random.u8(..3) == 0});
        let spec = json!({"resourceSelectors": [], "unit": "Release", "stages": [canary, rest], "progressDeadlineSeconds": 60, "onFailure": "Rollback"});
        let service = |(name, wave): (&str, i32)| {
            let mut hub = Hub::new("");
            hub.template["metadata"]["name"] = name.into();
            hub.template["metadata"]["annotations"] = json!({keys::WAVE: wave.to_string()});
            hub.set(3, &CLUSTERS, wave == 1);
            hub
        };
        Self {
            services: SERVICES.map(service).into(),
            on_hub: Contents::new(),
            policy: from_value(json!({"metadata": {"name": "shop"}, "spec": spec})).unwrap(),
            spec: RolloutSpec::default(),
            state: ReleaseState::before_first_revision(Timestamp::UNIX_EPOCH).into(),
            stored: BTreeMap::new(),
            changes: Changes::default(),
            queue: BTreeSet::new(),
            revisions: [(0, Contents::new())].into(),
            proven: [0].into(),
            rollbacks: 0,
            serial: 0,
            random,
            log: Vec::new(),
        }
    }

    fn wait(&mut self, seconds: i64) {
        for service in &mut self.services {
            service.wait(seconds);
        }
    }

    /// `None` deletes the template.
    fn edit(&mut self, service: usize, quality: Option<&str>) {
        self.serial += 1;
        let hub = &mut self.services[service];
        if let Some(image) = quality.map(|quality| format!("{quality}-{}", self.serial)) {
            hub.set_image(&image);
            if self.on_hub.insert(service, image).is_none() {
                hub.template["metadata"]["uid"] = self.serial.to_string().into();
            }
        } else {
            self.on_hub.remove(&service);
            (hub.binding, hub.schedule_result) = (None, None);
        }
        self.queue.insert(service);
        self.log.push(format!("the hub has {:?}", self.on_hub));
    }

    fn sent_to(&self, cluster: &str) -> Contents {
        let image =
            |hub: &Hub| hub.work_in(cluster).filter(|work| !work.metadata.is_terminating()).map(|work| image_of(work));
        self.services.iter().enumerate().filter_map(|(service, hub)| Some((service, image(hub)?))).collect()
    }

    fn reconcile_service(&mut self, service: usize) -> Result<(), Breach> {
        let (id, before) = (id_of(service), CLUSTERS.map(|cluster| self.sent_to(cluster)));
        let hub = &mut self.services[service];
        hub.rollout.release = Some(self.state.clone());
        let sighting = if self.on_hub.contains_key(&service) {
            let works = hub.works.len();
            self.queue.extend((hub.pass() > 0 && hub.works.len() < works).then_some(service));
            Sighting::Present(hub.released().into())
        } else {
            let plan = if self.state.lists(&id) {
                hub.planner.works_of_deleted(&self.state, &id, &hub.works, &BTreeSet::new(), &hub.fleet, || "id".into())
            } else {
                WorkPlan { removals: crate::abandoned_works(&hub.works, &hub.fleet, true), ..WorkPlan::default() }
            };
            let Ok(_) = hub.write_works(plan);
            Sighting::Deleted
        };
        self.changes.note(&id, sighting, Some(&self.state), hub.now);
        for (cluster, before) in CLUSTERS.into_iter().zip(before) {
            let sent = self.sent_to(cluster);
            if sent != before {
                self.log.push(format!("{cluster} is sent {sent:?}"));
                self.judge_write(cluster, service, &sent)?;
            }
        }
        Ok(())
    }

    fn judge_write(&self, cluster: &str, service: usize, sent: &Contents) -> Result<(), Breach> {
        let Some(image) = sent.get(&service) else { return Ok(()) };
        let having: Vec<_> = self.revisions.iter().filter(|(_, it)| it.get(&service) == Some(image)).collect();
        let is_good = having.iter().any(|(number, _)| **number == self.state.status.good_revision);
        let has_earlier_waves = |contents: &Contents| {
            let mut earlier = contents.iter().filter(|(other, _)| SERVICES[**other].1 < SERVICES[service].1);
            earlier.all(|(other, image)| {
                let is_untouched = self.revisions[&self.state.status.good_revision].get(other) == Some(image);
                is_untouched && !self.on_hub.contains_key(other)
                    || sent.get(other) == Some(image) && image.starts_with("good")
                    || !sent.contains_key(other) && !self.on_hub.contains_key(other)
            })
        };
        if having.is_empty() {
            Err(Breach::SentBeforeItsCut)
        } else if cluster != CANARY && !having.iter().any(|(number, _)| self.proven.contains(number)) {
            Err(Breach::StageEnteredEarly)
        } else if !is_good && !having.iter().any(|(_, contents)| has_earlier_waves(contents)) {
            Err(Breach::WaveEnteredEarly)
        } else {
            Ok(())
        }
    }

    /// Returns whether the status changed. A hub that `dies` stores the snapshot, and perhaps the status.
    fn reconcile_release(&mut self, dies: bool) -> bool {
        self.serial += 1;
        let (any, new_name) = (&self.services[0], self.serial.to_string());
        self.changes.prune(&self.state);
        let copies_of = |id: &TemplateId| {
            let hub = &self.services[service_of(id)];
            Copies { binding: hub.binding.clone().map(Arc::new), works: hub.works.clone(), outcome: None }
        };
        let inputs = ReleaseInputs {
            policy: &self.policy,
            spec: &self.spec,
            changes: &self.changes,
            is_caught_up: &|| self.queue.is_empty(),
            copies_of: &copies_of,
            measure: &|_| None,
            fleet: &any.fleet,
            new_name: &new_name,
            now: any.now,
        };
        let result = any.planner.advance_release(&self.state, &inputs);
        self.stored.extend(result.cut.as_ref().map(|snapshot| (new_name, json!(snapshot).to_string())));
        let has_changed = result.status != self.state.status && !(dies && self.random.bool());
        if has_changed {
            let status = &result.status;
            self.revisions.extend(result.cut.map(|_| (status.revision, self.on_hub.clone())));
            self.rollbacks +=
                u32::from(status.phase == RolloutPhase::RolledBack && self.state.status.phase != status.phase);
            self.log.push(format!(
                "{:?} {} good {} {} {:?}",
                status.phase, status.revision, status.good_revision, status.message, status.stages
            ));
            let read = |it: &convoy_api::Revision| serde_json::from_str(&self.stored[&it.snapshot]).ok();
            let state = ReleaseState::new(result.status, Some(&self.state), read);
            self.queue.extend(state.affected_since(&self.state).iter().map(service_of));
            self.state = state.into();
        }
        self.queue.extend(result.due.iter().map(service_of));
        if dies {
            self.log.push("the hub restarts".to_owned());
            (self.changes, self.queue) = (Changes::default(), (0..SERVICES.len()).collect());
        }
        has_changed
    }

    /// Returns whether a Work changed.
    fn stir(&mut self, service: usize, cluster: &str) -> bool {
        let hub = &mut self.services[service];
        let before = hub.works.clone();
        hub.apply(cluster);
        hub.member(cluster).run_pods(9);
        hub.report(cluster);
        let has_changed = before != hub.works;
        self.queue.extend((before.len() != hub.works.len()).then_some(service));
        let running = |hub: &Hub| hub.members[position(CANARY)].object.as_ref().map(|object| object.image.clone());
        let runs = |contents: &Contents| {
            contents.iter().all(|(service, image)| {
                image.starts_with("good") && running(&self.services[*service]).as_ref() == Some(image)
                    || !self.on_hub.contains_key(service)
                        && self.proven.iter().any(|it| self.revisions[it].get(service) == Some(image))
            })
        };
        let proven: Vec<_> = self.revisions.iter().filter(|(_, it)| runs(it)).map(|(number, _)| *number).collect();
        self.proven.extend(proven);
        has_changed
    }

    fn set_down(&mut self, cluster: &str, is_down: bool) {
        for hub in &mut self.services {
            hub.member(cluster).is_down = is_down;
            hub.probe(cluster);
        }
        self.queue.extend(0..SERVICES.len());
    }

    fn request(&mut self, action: &RolloutAction) {
        if let Ok((spec, said)) = convoy_rollout::spec_requesting(&self.spec, &self.state.status, action) {
            self.spec = spec;
            self.log.push(said);
        }
    }

    /// Lets the hub and the members act until neither has anything left to do.
    fn calm(&mut self) -> Result<(), Breach> {
        for _ in 0..200 {
            let logged = self.log.len();
            while let Some(service) = self.queue.pop_first() {
                self.reconcile_service(service)?;
            }
            let mut is_busy = self.log.len() > logged;
            for (service, cluster) in (0..SERVICES.len()).flat_map(|service| CLUSTERS.map(|cluster| (service, cluster)))
            {
                is_busy |= self.stir(service, cluster);
            }
            let was_idle = self.queue.is_empty();
            if !self.reconcile_release(false) && !is_busy && was_idle {
                return Ok(());
            }
        }
        Err(Breach::Unsettled)
    }

    fn rest(&mut self) -> Result<(), Breach> {
        for cluster in CLUSTERS {
            self.set_down(cluster, false);
        }
        for _ in 0..4 {
            self.calm()?;
            self.wait(70);
        }
        self.calm()?;
        let is_whole = |cluster: &&str| self.revisions.values().any(|contents| *contents == self.sent_to(cluster));
        if CLUSTERS.iter().all(is_whole) { Ok(()) } else { Err(Breach::RestsOnAMixture) }
    }

    fn run(&mut self) -> Result<(), Breach> {
        let approve = RolloutAction::Approve { stage: Some("rest".into()), revision: None, now: false };
        for service in 0..3 {
            self.edit(service, Some("good"));
        }
        for _ in 0..EVENTS {
            let (service, cluster) = (self.random.usize(..SERVICES.len()), CLUSTERS[self.random.usize(..3)]);
            match self.random.u8(..100) {
                0..5 => self.edit(service, Some("good")),
                5 => self.edit(service, Some("bad")),
                // One service stays, so that the canary is never left empty.
                6..9 if service != 1 => self.edit(service, None),
                9..18 => self.wait(12),
                18 => self.set_down(cluster, true),
                19 | 20 => self.set_down(cluster, false),
                21..24 => _ = self.reconcile_release(true),
                24..28 => self.request(&approve),
                28 => self.request(&RolloutAction::Undo { to: None }),
                29 => self.request(&RolloutAction::Resume),
                30..32 => self.rest()?,
                32..36 => self.calm()?,
                36..60 => _ = self.reconcile_release(false),
                60..80 => self.queue.pop_last().map_or(Ok(()), |service| self.reconcile_service(service))?,
                _ => (0..SERVICES.len()).for_each(|service| _ = self.stir(service, cluster)),
            }
        }
        self.rest()?;
        // With no fault left, a good release reaches every cluster.
        for service in self.on_hub.clone().into_keys() {
            self.edit(service, Some("good"));
        }
        self.rest()?;
        self.request(&approve);
        self.rest()?;
        let is_everywhere = CLUSTERS.iter().all(|cluster| self.sent_to(cluster) == self.on_hub);
        if is_everywhere && self.state.status.phase == RolloutPhase::Complete { Ok(()) } else { Err(Breach::Unsettled) }
    }
}

#[test]
fn no_cluster_rests_on_two_revisions_and_no_stage_or_wave_is_entered_early() {
    let mut rollbacks = 0;
    for seed in seeds(HISTORIES) {
        let mut application = Application::new(seed, &[CANARY]);
        let result = application.run();
        assert_eq!(result, Ok(()), "seed {seed}:\n{}", application.log.join("\n"));
        rollbacks += application.rollbacks;
    }
    assert!(rollbacks > 20, "too few histories roll anything back: {rollbacks}");
}

#[test]
fn with_no_canary_stage_a_release_gets_past() {
    assert!((0..20).any(|seed| Application::new(seed, &CLUSTERS).run() == Err(Breach::StageEnteredEarly)));
}
