//! Indexes over a snapshot, so that the work for one template does not grow with the number of others.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use convoy_api::{Labels, Metadata, ObjectMeta, ResourceBinding, ResourceSelector, TargetCluster, TemplateId};
use convoy_planner::ScheduleInputs;
use convoy_scheduler::{Fleet, Peers};
use jiff::Timestamp;

/// Objects filed under patterns: ids in which an empty namespace, name or kind stands for any.
pub(crate) struct Index<T> {
    items: Vec<Arc<T>>,
    positions: HashMap<TemplateId, Vec<usize>>,
}

impl<T> Index<T> {
    pub fn new(items: impl Iterator<Item = Arc<T>>, patterns: impl Fn(&T) -> Vec<TemplateId>) -> Self {
        let (items, mut positions) = (items.collect::<Vec<_>>(), HashMap::<_, Vec<_>>::new());
        for (position, item) in items.iter().enumerate() {
            for pattern in patterns(item) {
                positions.entry(pattern).or_default().push(position);
            }
        }
        Self { items, positions }
    }

    /// Everything filed under a pattern that covers `id`, once each.
    pub fn covering(&self, id: &TemplateId) -> Vec<Arc<T>> {
        let (mut found, any_kind) = (BTreeSet::<usize>::new(), TemplateId::default());
        for namespace in [id.namespace.as_str(), ""] {
            for (kind, name) in [(id, id.name.as_str()), (id, ""), (&any_kind, "")] {
                let pattern = TemplateId { namespace: namespace.to_owned(), name: name.to_owned(), ..kind.clone() };
                found.extend(self.positions.get(&pattern).into_iter().flatten());
            }
        }
        found.into_iter().map(|position| self.items[position].clone()).collect()
    }
}

/// A policy with no selectors, as an override policy may be, covers every kind.
pub(crate) fn patterns(policy: &ObjectMeta, selectors: &[ResourceSelector]) -> Vec<TemplateId> {
    let pattern = |selector: &ResourceSelector| selector.pattern(policy);
    if selectors.is_empty() {
        vec![pattern(&ResourceSelector::default())]
    } else {
        selectors.iter().map(pattern).collect()
    }
}

impl Index<ResourceBinding> {
    pub fn by_dependency(bindings: &BTreeMap<TemplateId, Arc<ResourceBinding>>) -> Self {
        Self::new(bindings.values().cloned(), |binding| {
            let needs = convoy_policy::dependencies_of(binding);
            needs
                .iter()
                .map(|need| TemplateId::new(&need.api_version, &need.kind, &need.namespace, &need.name))
                .collect()
        })
    }

    pub fn parents_of(&self, id: &TemplateId, labels: &Labels) -> Vec<Arc<ResourceBinding>> {
        let mut parents = self.covering(id);
        parents.retain(|parent| convoy_policy::requires(parent, id, labels));
        parents
    }
}

/// The clusters of each workload in each affinity group, and then in each anti-affinity group, of a namespace.
#[derive(Default)]
pub(crate) struct Groups([HashMap<GroupName, BTreeMap<TemplateId, Vec<TargetCluster>>>; 2]);

type GroupName = (String, String);

fn groups_of(binding: &ResourceBinding) -> [Option<GroupName>; 2] {
    let groups = binding.spec.workload_affinity_groups.clone().unwrap_or_default();
    [groups.affinity_group, groups.anti_affinity_group]
        .map(|group| (!group.is_empty()).then(|| (binding.metadata.namespace().to_owned(), group)))
}

impl Groups {
    pub fn of(bindings: &BTreeMap<TemplateId, Arc<ResourceBinding>>) -> Self {
        let mut groups = Self::default();
        for (id, binding) in bindings {
            groups.join(id, binding);
        }
        groups
    }

    pub fn join(&mut self, id: &TemplateId, binding: &ResourceBinding) {
        for (members, name) in self.0.iter_mut().zip(groups_of(binding)) {
            if let Some(name) = name {
                members.entry(name).or_default().insert(id.clone(), binding.spec.clusters.clone());
            }
        }
    }

    pub fn leave(&mut self, id: &TemplateId, binding: &ResourceBinding) {
        for (members, name) in self.0.iter_mut().zip(groups_of(binding)) {
            name.and_then(|name| members.get_mut(&name)?.remove(id));
        }
    }

    /// The binding must have left its groups first, or it would count as its own peer.
    pub fn peers_of(&self, binding: &ResourceBinding) -> PeerClusters<'_> {
        let names = groups_of(binding);
        PeerClusters([0, 1].map(|sort| {
            let members = names[sort].as_ref().and_then(|name| self.0[sort].get(name));
            members.into_iter().flat_map(BTreeMap::values).map(Vec::as_slice).collect()
        }))
    }
}

pub(crate) struct PeerClusters<'a>([Vec<&'a [TargetCluster]>; 2]);

impl PeerClusters<'_> {
    pub fn inputs<'a>(&'a self, fleet: &'a Fleet, now: Timestamp) -> ScheduleInputs<'a> {
        let peers = Peers { affinity: &self.0[0], anti_affinity: &self.0[1] };
        ScheduleInputs { peers, ..ScheduleInputs::new(fleet, now) }
    }
}
