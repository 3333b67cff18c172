//! A hub in memory, with one template and three members. It stores what the real steps decide.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{
    Cluster, Condition, Conditions, GroupVersionKind, HeldCopy, Metadata, ObjectMeta, PropagationPolicy, READY,
    ResourceBinding, Taint, TemplateId, Work, fingerprint, keys,
};
use convoy_policy::Scope;
use convoy_scheduler::{Fleet, Settings};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, from_value, json};

use super::environment::reconcile;
use super::member::{Member, manifest_of};
use crate::{
    Claimed, EvictionSettings, ObservedState, Planner, Recovery, ScheduleResult, Search, Template, WorkInputs,
};

pub const CLUSTERS: [&str; 3] = ["east", "north", "west"];

pub struct Hub {
    pub planner: Arc<Planner>,
    pub fleet: Fleet,
    pub policy: Value,
    pub template: Value,
    pub binding: Option<ResourceBinding>,
    pub works: Vec<Arc<Work>>,
    pub schedule_result: Option<ScheduleResult>,
    pub held: Vec<HeldCopy>,
    pub members: [Member; 3],
    pub now: Timestamp,
    pub rollout: super::staging::Rollout,
    /// What the copier has been told to do, and what it has said of that.
    pub copy: Option<(convoy_api::CopyTask, Option<convoy_api::CopyReport>)>,
    /// The template as it was last claimed.
    pub claimed: Option<Arc<Template>>,
    /// With the template and the policy that it was made from.
    last_claim: Option<((Value, Value), Claimed)>,
    serial: i64,
}

pub fn position(cluster: &str) -> usize {
    CLUSTERS.iter().position(|name| *name == cluster).unwrap()
}

/// What the Work was told to run. A copy with no count is one of a workload that was scaled to zero.
pub fn replicas_of(work: &Work) -> i32 {
    work.metadata.annotation(keys::REPLICAS).map_or(0, |count| count.parse().unwrap())
}

impl Hub {
    pub fn new(gates: &str) -> Self {
        let resources =
            json!([{"name": "deployments", "kind": "Deployment"}, {"name": "statefulsets", "kind": "StatefulSet"}]);
        let apis =
            ["apps/v1", "example.test/v1"].map(|version| json!({"groupVersion": version, "resources": resources}));
        let conditions = [Condition::new(READY, true, "", "", Timestamp::UNIX_EPOCH)];
        let status = json!({"apiEnablements": apis, "conditions": conditions});
        let east: Cluster =
            from_value(json!({"metadata": {}, "spec": {"syncMode": "Push"}, "status": status})).unwrap();
        let pod = json!({"containers": [{"name": "web", "resources": {"requests": {"cpu": "1"}}}]});
        let metadata = json!({"name": "web", "namespace": "shop", "uid": "u"});
        let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
        let mut members: [Member; 3] = Default::default();
        for member in &mut members {
            member.volumes.is_unguarded = gates.contains("SafeRemoval=false");
        }
        Self {
            planner: Arc::new(Planner {
                interpreter: Arc::default(),
                gates: gates.parse().unwrap(),
                scope: Scope::new("", &[""; 0]).unwrap(),
                scheduler_name: convoy_api::DEFAULT_SCHEDULER.into(),
                scheduling: Settings::default(),
                evictions: EvictionSettings { by_taint: true, ..EvictionSettings::default() },
            }),
            fleet: CLUSTERS
                .iter()
                .map(|name| Arc::new(Cluster { metadata: convoy_api::named("", name), ..east.clone() }))
                .collect(),
            policy: json!({"metadata": {"name": "p", "namespace": "shop", "uid": "p"}, "spec": {"resourceSelectors": selectors}}),
            template: json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": pod}}}),
            binding: None,
            works: Vec::new(),
            schedule_result: None,
            held: Vec::new(),
            members,
            now: Timestamp::UNIX_EPOCH,
            rollout: super::staging::Rollout::default(),
            copy: None,
            claimed: None,
            last_claim: None,
            serial: 0,
        }
    }

    pub fn of_kind(mut self, kind: &str) -> Self {
        self.template["kind"] = kind.into();
        self.policy["spec"]["resourceSelectors"][0]["kind"] = kind.into();
        self
    }

    /// Gives each replica a claim of its own, under this retention policy.
    pub fn with_claim_template(mut self, when_deleted: &str, when_scaled: &str) -> Self {
        let spec = &mut self.template["spec"];
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "books"}}]);
        spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": when_deleted, "whenScaled": when_scaled});
        self
    }

    pub fn allow_leaving_data(&mut self, is_allowed: bool) {
        let mut meta: ObjectMeta = from_value(self.template["metadata"].take()).unwrap();
        meta.set_annotation(keys::DATA, is_allowed.then_some("leave"));
        self.template["metadata"] = json!(meta);
    }

    pub fn set(&mut self, replicas: i32, clusters: &[&str], divided: bool) {
        let scheduling = divided.then(|| json!({}));
        self.template["spec"]["replicas"] = replicas.into();
        self.policy["spec"]["placement"] =
            json!({"clusterAffinity": {"clusterNames": clusters}, "replicaScheduling": scheduling});
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    pub fn member(&mut self, cluster: &str) -> &mut Member {
        &mut self.members[position(cluster)]
    }

    pub fn edit_cluster(&mut self, name: &str, edit: impl FnOnce(&mut Cluster)) {
        let mut clusters: Vec<_> = self.fleet.clusters().cloned().collect();
        edit(Arc::make_mut(&mut clusters[position(name)]));
        self.fleet = clusters.into_iter().collect();
    }

    pub fn taint(&mut self, name: &str, key: &str, effect: &str, present: bool) {
        let taint = Taint { key: key.into(), effect: effect.into(), time_added: Some(self.now), ..Taint::default() };
        self.edit_cluster(name, |cluster| {
            cluster.spec.taints.retain(|other| other.key != key);
            cluster.spec.taints.extend(present.then_some(taint));
        });
    }

    /// Makes the Cluster's `Ready` condition say how its member is.
    pub fn probe(&mut self, name: &str) {
        let ready = Condition::new(READY, !self.member(name).is_down, "", "", self.now);
        self.edit_cluster(name, |cluster| cluster.status.as_mut().unwrap().conditions.set(ready));
    }

    pub fn work_in(&self, cluster: &str) -> Option<&Arc<Work>> {
        self.works.iter().find(|work| work.cluster() == cluster)
    }

    /// Claims the template for the policy, and stores the claim.
    pub fn claim(&mut self) -> Claimed {
        let (planner, id) = (&self.planner, TemplateId::of(&self.template));
        let source = (self.template.clone(), self.policy.clone());
        // Parsing the same two objects again would take a good part of the simulation's time.
        if let Some((_, claimed)) = self.last_claim.as_ref().filter(|(earlier, _)| *earlier == source) {
            return claimed.clone();
        }
        let meta: ObjectMeta = from_value(self.template["metadata"].clone()).unwrap();
        let policies = [Arc::new(from_value::<PropagationPolicy>(self.policy.clone()).unwrap())];
        let (hash, candidates) =
            (fingerprint(&self.template["spec"]), planner.candidates(&id, &meta, &policies, "", |_| true));
        let claimed = planner.claim(&meta, &hash, &candidates, self.binding.as_ref(), |_, _| None);
        self.template["metadata"] = json!(claimed.marked);
        let kind = GroupVersionKind::new(self.template["apiVersion"].as_str().unwrap(), &id.kind);
        self.claimed = Some(Template::new(&kind, &claimed.marked, &hash, self.template.clone()).into());
        self.last_claim = Some((source, claimed.clone()));
        claimed
    }

    pub fn observed_state(&self) -> ObservedState<'_> {
        ObservedState {
            template: self.claimed.as_ref().unwrap(),
            works: &self.works,
            fleet: &self.fleet,
            is_refused: self.schedule_result.as_ref().is_some_and(ScheduleResult::is_refusal),
            now: self.now,
        }
    }

    pub fn store(&mut self, mut binding: ResourceBinding) -> bool {
        let is_new = self.binding.as_ref() != Some(&binding);
        let is_edited = self.binding.as_ref().is_none_or(|old| old.spec != binding.spec);
        binding.metadata.generation = Some(binding.metadata.generation() + i64::from(is_edited));
        self.binding = Some(binding);
        is_new
    }

    pub fn recover(&self, search: &Search) -> Recovery {
        let inputs = WorkInputs {
            limits: &crate::Limits::default(),
            binding: self.binding.as_ref(),
            overrides: &[],
            needed_in: &BTreeSet::new(),
            goes_everywhere: false,
            is_blocked: false,
            pins: &self.pins(),
        };
        self.planner.recover(&self.observed_state(), &inputs, search, || "id".into())
    }

    pub fn write(&mut self, mut work: Work) {
        if let Some(old) = self.work_in(work.cluster()) {
            work.metadata.generation = Some(old.metadata.generation() + i64::from(old.spec != work.spec));
            work.status.clone_from(&old.status);
        } else {
            self.serial += 1;
            (work.metadata.uid, work.metadata.generation) = (Some(self.serial.to_string()), Some(1));
        }
        self.works.retain(|old| old.cluster() != work.cluster());
        self.works.push(Arc::new(work));
    }

    /// `removal` is the Work as the plan has it.
    pub fn delete(&mut self, removal: &Work) {
        self.works.retain(|work| work.cluster() != removal.cluster());
        if !removal.is_only_dry_run() {
            let mut work = removal.clone();
            work.metadata.deletion_timestamp = Some(self.now.into());
            self.works.push(work.into());
        }
    }

    /// One whole reconcile. Returns how many writes it took, apart from the claim.
    pub fn pass(&mut self) -> usize {
        let Ok(writes) = reconcile(self);
        writes
    }

    pub fn apply(&mut self, cluster: &str) {
        let Some(work) = self.work_in(cluster).cloned() else { return };
        if !self.member(cluster).is_down && self.member(cluster).apply(&work, replicas_of(&work)) {
            self.works.retain(|work| work.cluster() != cluster);
        }
    }

    /// Returns whether the member was heard from.
    pub fn report(&mut self, cluster: &str) -> bool {
        let (member, kind) = (&self.members[position(cluster)], self.template["kind"].as_str().unwrap());
        let work = self.works.iter_mut().find(|work| work.cluster() == cluster && !member.is_down);
        let Some(work) = work.filter(|work| !work.metadata.is_terminating()) else { return false };
        let Some(status) = member.report(work, kind, &self.planner.interpreter, self.now) else { return false };
        Arc::make_mut(work).status = Some(status);
        true
    }

    /// Lets the hub and the members act until neither has anything left to do.
    #[track_caller]
    pub fn settle(&mut self) {
        for _ in 0..30 {
            let (writes, before) = (self.pass(), self.works.clone());
            for cluster in CLUSTERS {
                self.apply(cluster);
                self.member(cluster).run_pods(100);
                self.apply(cluster);
                self.report(cluster);
            }
            if writes == 0 && before == self.works {
                return;
            }
        }
        panic!("it does not settle: {} {:?}", self.running(), self.held);
    }

    /// The replicas in the manifest of each Work that is not deleted.
    pub fn running(&self) -> Value {
        let live = self.works.iter().filter(|work| !work.metadata.is_terminating() && !work.is_only_dry_run());
        live.map(|work| (work.cluster(), manifest_of(work)["spec"]["replicas"].take())).collect()
    }

    /// The reason for each held copy.
    pub fn reasons(&self) -> Value {
        self.held.iter().map(|copy| (copy.cluster_name.as_str(), copy.reason.as_str())).collect()
    }

    pub fn evicting(&self) -> Vec<&str> {
        self.binding
            .iter()
            .flat_map(|it| &it.spec.graceful_eviction_tasks)
            .map(|task| task.from_cluster.as_str())
            .collect()
    }

    /// Marks the Cluster as being deleted, and as cleared for that or not yet.
    pub fn delete_cluster(&mut self, name: &str, is_cleared: bool) {
        let removable = Condition::new(convoy_api::REMOVABLE, is_cleared, "", "", self.now);
        self.edit_cluster(name, |cluster| {
            cluster.metadata.deletion_timestamp = Some(Timestamp::UNIX_EPOCH.into());
            cluster.status.as_mut().unwrap().conditions.set(removable);
        });
    }

    pub fn release(&mut self) {
        let latest = self.held.iter().map(|copy| copy.since).max().unwrap().to_string();
        self.binding.as_mut().unwrap().metadata.set_annotation(keys::RELEASED_UP_TO, Some(&latest));
    }
}
