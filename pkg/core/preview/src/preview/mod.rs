//! The hub's steps, taken for every template of a snapshot.

mod deliver;
mod environment;
mod place;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{
    Cluster, Condition, Metadata, OverridePolicy, PropagationPolicy, REMOVABLE, ResourceBinding, TemplateId, Work, keys,
};
use convoy_planner::Planner;
use convoy_scheduler::Fleet;
use jiff::Timestamp;

use crate::index::{Groups, Index, patterns};
use crate::{HubSnapshot, Preview};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Give the reasons for each cluster, and the policies that nearly select an object.
    pub explain: bool,
    /// Compare with the world's Works.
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
    world: &'a HubSnapshot,
    options: &'a Options,
    now: Timestamp,
    fleet: Fleet,
    policies: Index<PropagationPolicy>,
    overrides: Index<OverridePolicy>,
}

pub fn preview(
    planner: &Planner,
    world: &HubSnapshot,
    options: &Options,
    now: Timestamp,
) -> Result<Preview, UnknownCluster> {
    if let Some(name) = options.without.iter().find(|name| !world.clusters.contains_key(*name)) {
        let known = world.clusters.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        return Err(UnknownCluster { name: name.clone(), known });
    }
    let mut run = Run {
        planner,
        world,
        options,
        now,
        fleet: if options.is_takeover { adopted(world) } else { world.clusters.values().cloned().collect() },
        policies: Index::new(world.policies().map(if options.is_takeover { resting } else { awake }), |it| {
            patterns(&it.metadata, &it.spec.resource_selectors)
        }),
        overrides: Index::new(world.overrides().cloned(), |it| patterns(&it.metadata, &it.spec.resource_selectors)),
    };
    let mut before = world.bindings.clone();
    if !options.without.is_empty() {
        run.bind_all(&mut before);
        let lost: BTreeSet<_> = options.without.iter().collect();
        let fate = |(name, cluster): (_, &Arc<Cluster>)| {
            if lost.contains(name) { departing(cluster, now) } else { Arc::clone(cluster) }
        };
        run.fleet = world.clusters.iter().map(fate).collect();
    }
    let mut after = before.clone();
    let placed = run.bind_all(&mut after);

    let mut preview = Preview::default();
    for (id, placing) in placed {
        let bindings = [before.get(id), after.get(id)].map(|binding| binding.map(Arc::as_ref));
        preview.dependencies.extend(bindings.into_iter().flatten().flat_map(convoy_policy::dependencies_of));
        run.report(id, placing, bindings, &mut preview);
    }
    preview.workloads.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
    Ok(preview)
}

impl<'a> Run<'a> {
    /// Dependencies come second, as they follow the clusters that their parents got.
    fn bind_all(&self, bindings: &mut Bindings) -> Vec<(&'a TemplateId, place::Placing)> {
        let mut groups = Groups::of(bindings);
        let mut ids: Vec<_> = self.world.templates.keys().collect();
        ids.sort_by_cached_key(|id| std::cmp::Reverse(self.priority_of(id)));
        let mut placed: Vec<_> = ids.into_iter().map(|id| (id, self.place(id, bindings, &mut groups))).collect();
        // A workload that came later may have shrunk, and the hub would then retry those that a quota had refused.
        for (id, placing) in placed.iter_mut().filter(|(_, placing)| placing.exceeds_quota) {
            *placing = self.place(id, bindings, &mut groups);
        }
        let parents = Index::by_dependency(bindings);
        for (id, placing) in &mut placed {
            self.attach(id, placing, &parents, bindings);
        }
        placed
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
fn adopted(world: &HubSnapshot) -> Fleet {
    let has_labels = |work: &&Arc<Work>| {
        let manifest = work.spec.workload.manifests.first().and_then(|json| json.parse().ok());
        manifest.is_some_and(|manifest| manifest["metadata"]["labels"][keys::WORK_NAME].is_string())
    };
    let old: BTreeSet<_> = world.works.values().flatten().filter(has_labels).map(|work| work.cluster()).collect();
    let adopt = |(name, cluster): (&String, &Arc<Cluster>)| {
        let mut cluster = cluster.clone();
        if old.contains(name.as_str()) {
            Arc::make_mut(&mut cluster).metadata.set_annotation(keys::WORK_LABELS, Some("true"));
        }
        cluster
    };
    world.clusters.iter().map(adopt).collect()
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
