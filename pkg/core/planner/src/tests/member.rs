//! A member cluster, as far as a move can tell: one object, its pods and its claims.

use convoy_api::{
    ACCEPTED, APPLIED, Condition, Conditions, DISPATCHING, Health, ManifestStatus, Metadata, Work, WorkStatus,
};
use convoy_interpreter::Interpreter;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::volumes::Volumes;

#[derive(Debug, Default)]
pub struct Member {
    /// Its API server is out of reach. Its pods run on.
    pub is_down: bool,
    /// No new pod becomes ready.
    pub is_broken: bool,
    /// It refuses every dry run.
    pub refuses: bool,
    pub volumes: Volumes,
    pub object: Option<Object>,
    /// They outlast their object for a while.
    pub pods: i32,
    pub ready: i32,
    /// Those of the ready pods that have an earlier image.
    pub outdated: i32,
}

pub struct Object {
    pub manifest: Value,
    pub replicas: i32,
    pub image: String,
    /// The uid and generation of the Work that was applied.
    work: (String, i64),
    is_observed: bool,
}

impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {:?} from {:?}, observed: {}", self.replicas, self.image, self.work, self.is_observed)
    }
}

pub fn manifest_of(work: &Work) -> Value {
    work.spec.workload.manifests[0].parse().unwrap()
}

impl Member {
    pub fn wanted(&self) -> i32 {
        self.object.as_ref().map_or(0, |object| object.replicas)
    }

    /// Returns whether the Work is finished with.
    pub fn apply(&mut self, work: &Work, replicas: i32) -> bool {
        if work.metadata.is_terminating() {
            if let Some(object) = self.object.take() {
                self.volumes.remove(work, &object.manifest);
            }
            return self.pods == 0 || !work.hold_mark().is_some_and(|mark| mark.stop_first);
        }
        if work.is_only_dry_run() {
            return false;
        }
        let (image, manifest) = (super::staging::image_of(work), manifest_of(work));
        self.volumes.apply(work, self.object.as_ref().map(|old| &old.manifest), &manifest, self.pods);
        let same_image = self.object.as_ref().filter(|old| old.image == image);
        let is_observed = same_image.is_some_and(|old| old.replicas == replicas && old.is_observed);
        if same_image.is_none() && !image.is_empty() {
            self.outdated = self.ready;
        }
        let work = (work.metadata.uid().to_owned(), work.metadata.generation());
        self.object = Some(Object { manifest, replicas, image, work, is_observed });
        false
    }

    /// Starts or stops up to `most` pods. Those that are not ready stop first.
    pub fn run_pods(&mut self, most: i32) {
        let before = self.pods;
        self.pods += (self.wanted() - self.pods).clamp(-most, most);
        if let Some(object) = &self.object {
            self.volumes.follow_pods(&object.manifest, before, self.pods);
        }
        let is_stuck = self.is_broken || self.object.as_ref().is_some_and(|object| object.image.starts_with("bad"));
        let started = if is_stuck { 0 } else { most };
        self.ready = (self.ready + started).min(self.pods).min(self.wanted());
        self.outdated = (self.outdated - started).clamp(0, self.ready);
        if let Some(object) = &mut self.object {
            object.is_observed = true;
        }
    }

    /// `None` until the Work has been applied as it now is.
    pub fn report(&self, work: &Work, kind: &str, interpreter: &Interpreter, now: Timestamp) -> Option<WorkStatus> {
        let generation = work.metadata.generation();
        let mut conditions = work.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
        match work.spec.dry_run {
            Some(_) => {
                conditions.set(Condition::new(ACCEPTED, !self.refuses, "", "no quota", now).at_generation(generation));
            }
            None => conditions.unset(ACCEPTED),
        }
        if work.is_only_dry_run() {
            return Some(WorkStatus { conditions, ..WorkStatus::default() });
        }
        let object = self.object.as_ref().filter(|it| it.work.0 == work.metadata.uid() && it.work.1 == generation)?;
        let status = json!({
            "observedGeneration": 1 + i32::from(object.is_observed), "replicas": self.pods, "updatedReplicas": self.pods - self.outdated.min(self.ready),
            "readyReplicas": self.ready, "availableReplicas": self.ready,
        });
        let mut live = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"generation": 2}, "spec": {"replicas": object.replicas}});
        live["status"] = status;
        let health = interpreter.health(&live).unwrap();
        let since = work.reported().and_then(|earlier| earlier.unhealthy_since).unwrap_or(now);
        let reported = ManifestStatus {
            status: interpreter.reflect_status(&live).unwrap().as_ref().map(Into::into),
            health,
            unhealthy_since: (health == Health::Unhealthy).then_some(since),
            claims: self.volumes.report(&object.manifest),
            ..ManifestStatus::default()
        };
        for kind in [APPLIED, DISPATCHING] {
            conditions.set(Condition::new(kind, true, "", "", now).at_generation(generation));
        }
        Some(WorkStatus { conditions, manifest_statuses: vec![reported], repairs: Vec::new() })
    }
}
