//! Jobs whose policy, parallelism and clusters change while they run.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{ACCEPTED, APPLIED, Condition, DISPATCHING, Metadata, ResourceBinding};
use serde_json::{from_value, json};

use super::hub::{CLUSTERS, Hub};
use super::member::manifest_of;
use crate::{ReconcileOutcome, binding_status};

/// A hub whose members run a Job as Kubernetes does: its completions are fixed when it is created.
struct Batch {
    hub: Hub,
    /// By cluster: the completions of its Job, and how many of them have succeeded.
    jobs: BTreeMap<String, (i64, i64)>,
    succeeded: i64,
}

impl Batch {
    fn new(completions: i32) -> Self {
        let mut hub = Hub::new("").of_kind("Job");
        hub.template["apiVersion"] = "batch/v1".into();
        hub.template["spec"]["completions"] = completions.into();
        hub.policy["spec"]["resourceSelectors"][0]["apiVersion"] = "batch/v1".into();
        let apis = json!([{"groupVersion": "batch/v1", "resources": [{"name": "jobs", "kind": "Job"}]}]);
        for name in CLUSTERS {
            hub.edit_cluster(name, |it| {
                it.status.as_mut().unwrap().api_enablements = from_value(apis.clone()).unwrap();
            });
        }
        Self { hub, jobs: BTreeMap::new(), succeeded: 0 }
    }

    fn set(&mut self, parallelism: i32, clusters: &[&str], divided: bool) {
        self.hub.set(0, clusters, divided);
        self.hub.template["spec"]["parallelism"] = parallelism.into();
    }

    fn binding(&mut self) -> &mut ResourceBinding {
        self.hub.binding.as_mut().unwrap()
    }

    /// One reconcile, after which each member applies its Work. One pod succeeds in each cluster that is `busy`.
    fn step(&mut self, busy: &[&str]) -> usize {
        let writes = self.hub.pass();
        self.hub.works.retain(|work| !work.metadata.is_terminating());
        self.jobs.retain(|cluster, _| self.hub.works.iter().any(|work| work.cluster() == cluster));
        for work in &mut self.hub.works {
            let (spec, generation) = (manifest_of(work)["spec"].take(), work.metadata.generation());
            let kinds = if work.is_only_dry_run() { vec![ACCEPTED] } else { vec![ACCEPTED, APPLIED, DISPATCHING] };
            let condition = |kind| Condition::new(kind, true, "", "", self.hub.now).at_generation(generation);
            let mut status = json!({"conditions": kinds.into_iter().map(condition).collect::<Vec<_>>()});
            if !work.is_only_dry_run() {
                let (wanted, done) =
                    self.jobs.entry(work.cluster().into()).or_insert((spec["completions"].as_i64().unwrap(), 0));
                let gained = i64::from(busy.contains(&work.cluster()) && spec["parallelism"] != 0 && *done < *wanted);
                *done += gained;
                self.succeeded += gained;
                let conditions = json!([{"type": "Complete", "status": if done == wanted { "True" } else { "False" }}]);
                let identifier = json!({"ordinal": 0, "version": "v1", "kind": "Job", "resource": "", "name": "web"});
                let reported = json!({"succeeded": done, "conditions": conditions});
                status["manifestStatuses"] =
                    json!([{"identifier": identifier, "status": reported, "health": "Healthy"}]);
            }
            Arc::make_mut(work).status = Some(from_value(status).unwrap());
        }
        let (binding, outcome) = (self.hub.binding.as_ref().unwrap(), ReconcileOutcome::default());
        let status =
            binding_status(binding, &self.hub.works, &outcome, |_| true, self.hub.now).finish(None, self.hub.now);
        self.binding().status = Some(status);
        writes
    }

    fn run(&mut self, busy: &[&str]) {
        for _ in 0..40 {
            self.step(busy);
        }
        assert_eq!(self.step(busy), 0, "it does not settle");
    }

    fn is_complete_on_the_hub(&self) -> bool {
        let (hub, outcome) = (&self.hub, ReconcileOutcome::default());
        let reports = binding_status(hub.binding.as_ref().unwrap(), &hub.works, &outcome, |_| true, hub.now).reports;
        let status = hub.planner.interpreter.aggregate_status(&hub.template, &reports, hub.now).unwrap().unwrap();
        status["completionTime"].is_string()
    }

    fn field(&self, name: &str) -> serde_json::Value {
        self.hub.works.iter().map(|work| (work.cluster(), manifest_of(work)["spec"][name].take())).collect()
    }
}

#[test]
fn less_parallelism_drops_no_completions_and_the_clusters_take_turns() {
    let mut batch = Batch::new(6);
    batch.set(3, &CLUSTERS, true);
    batch.run(&[]);
    batch.set(1, &CLUSTERS, true);
    batch.run(&[]);
    assert_eq!(batch.field("completions"), json!({"east": 2, "north": 2, "west": 2}));
    assert_eq!(batch.field("parallelism").as_object().unwrap().values().filter(|count| **count != 0).count(), 1);
    batch.run(&CLUSTERS);
    assert_eq!((batch.succeeded, batch.is_complete_on_the_hub()), (6, true));
}

#[test]
fn a_new_cluster_gets_only_what_a_leaving_one_has_not_done() {
    let mut batch = Batch::new(8);
    batch.set(2, &["east", "north"], true);
    batch.step(&["north"]);
    batch.set(2, &["east", "west"], true);
    batch.run(&[]);
    assert_eq!(batch.field("completions"), json!({"east": 4, "west": 3}));
}

#[test]
fn a_finished_copy_is_not_replaced_while_another_still_runs() {
    let mut batch = Batch::new(1);
    batch.set(1, &["east", "north"], false);
    batch.run(&["east"]);
    batch.set(1, &["north", "west"], false);
    batch.run(&[]);
    assert_eq!(batch.field("completions"), json!({"east": 1, "north": 1}));
    batch.set(1, &["west"], false);
    batch.run(&[]);
    batch.run(&CLUSTERS);
    assert_eq!((batch.field("completions"), batch.succeeded), (json!({"east": 1, "west": 1}), 2));
}

#[test]
fn a_divided_job_runs_exactly_its_completions_whatever_is_edited_or_drained() {
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let completions = random.i32(1..12);
        let mut batch = Batch::new(completions);
        let some = |random: &mut fastrand::Rng| -> Vec<_> { CLUSTERS.into_iter().filter(|_| random.bool()).collect() };
        batch.set(random.i32(0..5), &CLUSTERS, true);
        for _ in 0..20 {
            batch.step(&some(&mut random));
            assert!(!batch.is_complete_on_the_hub() || batch.succeeded == i64::from(completions), "seed {seed}");
            match random.u8(0..8) {
                0 | 1 => batch.set(random.i32(0..5), &some(&mut random), true),
                2 => crate::drain(batch.binding(), CLUSTERS[random.usize(0..3)]),
                _ => {}
            }
        }
        batch.set(2, &CLUSTERS, true);
        batch.run(&CLUSTERS);
        assert_eq!((batch.succeeded, batch.is_complete_on_the_hub()), (completions.into(), true), "seed {seed}");
    }
}
