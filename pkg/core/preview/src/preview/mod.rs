//! Runs the hub's pipeline for every template of a snapshot, and reports the result.

mod environment;
mod reconcile;
mod releases;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{
    Cluster, Condition, Metadata, OverridePolicy, PropagationPolicy, REMOVABLE, ResourceBinding, TemplateId, Work, keys,
};
use convoy_planner::{Planner, follows_workloads, is_disruption_budget};
use convoy_scheduler::{Assumed, Fleet};
use jiff::Timestamp;

use self::reconcile::Reconciled;
use crate::index::{Groups, Index, patterns};
use crate::{HubSnapshot, Preview};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Give the reasons for each cluster, and the policies that nearly select an object.
    pub explain: bool,
    /// Compare with the snapshot's Works.
    pub diff: bool,
    /// Preview a take-over, in which nothing is edited: Lazy policies rest, and changes are those in the members.
    pub is_takeover: bool,
    /// Clusters that are lost after everything has been placed.
    pub without: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no cluster {name}; the clusters are: {known}")]
pub struct UnknownCluster {
    name: String,
    known: String,
}

type Bindings = BTreeMap<TemplateId, Arc<ResourceBinding>>;

/// What every step reads.
struct Run<'a> {
    planner: &'a Planner,
    snapshot: &'a HubSnapshot,
    options: &'a Options,
    now: Timestamp,
    fleet: Arc<Fleet>,
    policies: Index<PropagationPolicy>,
    overrides: Index<OverridePolicy>,
}

pub fn preview(
    planner: &Planner,
    snapshot: &HubSnapshot,
    options: &Options,
    now: Timestamp,
) -> Result<Preview, UnknownCluster> {
    if let Some(name) = options.without.iter().find(|name| !snapshot.clusters.contains_key(*name)) {
        let known = snapshot.clusters.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(UnknownCluster { name: name.clone(), known });
    }
    let mut run = Run {
        planner,
        snapshot,
        options,
        now,
        fleet: Arc::new(if options.is_takeover {
            adopted(snapshot)
        } else {
            snapshot.clusters.values().cloned().collect()
        }),
        policies: Index::new(snapshot.policies().map(if options.is_takeover { resting } else { awake }), |it| {
            patterns(&it.metadata, &it.spec.resource_selectors)
        }),
        overrides: Index::new(snapshot.overrides().cloned(), |it| patterns(&it.metadata, &it.spec.resource_selectors)),
    };
    let (mut before, mut assumed) = (snapshot.bindings.clone(), Assumed::new());
    if !options.without.is_empty() {
        run.reconcile_all(&mut before, &mut assumed);
        let lost: BTreeSet<_> = options.without.iter().collect();
        let fate = |(name, cluster): (_, &Arc<Cluster>)| {
            if lost.contains(name) { departing(cluster, now) } else { Arc::clone(cluster) }
        };
        run.fleet = Arc::new(snapshot.clusters.iter().map(fate).collect());
    }
    let mut after = before.clone();
    let results = run.reconcile_all(&mut after, &mut assumed);

    let mut preview = Preview::default();
    for (id, reconciled) in results {
        let bindings = [before.get(id), after.get(id)].map(|binding| binding.map(Arc::as_ref));
        let names_it = |policy: &Arc<convoy_api::PropagationPolicy>| {
            policy.spec.schedule_priority.as_ref().is_some_and(|class| class.priority_class_name == id.name)
        };
        // Such a class is there to configure the hub.
        if id.kind == "PriorityClass" && bindings == [None; 2] && snapshot.policies().any(names_it) {
            continue;
        }
        preview.dependencies.extend(bindings.into_iter().flatten().flat_map(convoy_policy::dependencies_of));
        let has_room = reconciled.explanation.iter().any(|reason| reason.free.is_some());
        preview.has_general_estimates |= has_room && !reconciled.is_accurate;
        run.report(id, reconciled, bindings, &mut preview);
    }
    preview.workloads.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
    run.report_releases(&after, &mut preview);
    Ok(preview)
}

impl<'a> Run<'a> {
    /// Reconciles every template, and then reconciles again those that the hub would enqueue again.
    fn reconcile_all(&self, bindings: &mut Bindings, planned: &mut Assumed) -> Vec<(&'a TemplateId, Reconciled)> {
        let stored = bindings.clone();
        let mut groups = Groups::of(bindings);
        let mut ids: Vec<_> = self.snapshot.templates.keys().collect();
        ids.sort_by_cached_key(|id| std::cmp::Reverse(self.priority_of(id)));
        let mut results: Vec<_> =
            ids.into_iter().map(|id| (id, self.reconcile(id, Vec::new(), bindings, &mut groups, planned))).collect();
        // A workload that came later may have shrunk, and the hub would then retry those that a quota had refused.
        for (id, result) in results.iter_mut().filter(|(_, result)| result.exceeds_quota) {
            *result = self.reconcile(id, Vec::new(), bindings, &mut groups, planned);
        }
        // Dependencies and companions follow the clusters that workloads were given. Each starts again from its stored
        // binding, because its first reconcile did not know of those.
        let by_dependency = Index::by_dependency(bindings);
        for (id, result) in &mut results {
            let parents = by_dependency.parents_of(id, self.snapshot.templates[*id].template.meta.labels());
            let is_companion = bindings.get(*id).is_some_and(|it| follows_workloads(it) || is_disruption_budget(it));
            if parents.is_empty() && !is_companion {
                continue;
            }
            if let Some(first) = bindings.remove(*id) {
                groups.leave(id, &first);
            }
            bindings.extend(stored.get(*id).map(|binding| ((*id).clone(), binding.clone())));
            *result = self.reconcile(id, parents, bindings, &mut groups, planned);
        }
        results
    }
}

/// A Lazy policy is previewed as it acts at the template's next edit.
fn awake(policy: &Arc<PropagationPolicy>) -> Arc<PropagationPolicy> {
    let mut policy = policy.clone();
    if policy.spec.activation_preference.is_some() {
        Arc::make_mut(&mut policy).spec.activation_preference = None;
    }
    policy
}

/// The clusters as a take-over leaves them.
fn adopted(snapshot: &HubSnapshot) -> Fleet {
    let has_labels = |work: &&Arc<Work>| {
        let manifest = work.manifest();
        manifest.is_some_and(|manifest| manifest["metadata"]["labels"][keys::WORK_NAME].is_string())
    };
    let old: BTreeSet<_> = snapshot.works.values().flatten().filter(has_labels).map(|work| work.cluster()).collect();
    let adopt = |(name, cluster): (&String, &Arc<Cluster>)| {
        let mut cluster = cluster.clone();
        if old.contains(name.as_str()) {
            Arc::make_mut(&mut cluster).metadata.set_annotation(keys::WORK_LABELS, Some("true"));
        }
        cluster
    };
    snapshot.clusters.iter().map(adopt).collect()
}

/// As a take-over leaves it: newer than every template.
fn resting(policy: &Arc<PropagationPolicy>) -> Arc<PropagationPolicy> {
    let mut policy = (**policy).clone();
    (policy.metadata.resource_version, policy.status) = (Some(u64::MAX.to_string()), None);
    policy.into()
}

fn departing(cluster: &Cluster, now: Timestamp) -> Arc<Cluster> {
    let mut cluster = cluster.clone();
    cluster.metadata.deletion_timestamp = Some(now.into());
    cluster.status.get_or_insert_default().conditions.push(Condition::new(REMOVABLE, true, "", "", now));
    Arc::new(cluster)
}
