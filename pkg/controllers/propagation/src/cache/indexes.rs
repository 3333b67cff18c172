//! Indexes over the hub's cache, so that the work for one template does not grow with the number of others.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{
    DependentObjectReference, GroupVersionKind, Labels, Metadata, OverridePolicy, PropagationPolicy, ResourceBinding,
    ResourceSelector, TemplateId, Work, names,
};
use convoy_policy::{Claim, dependencies_of, requires};
use convoy_runtime::{HubCache, Index, Key};

/// A pattern is a [`TemplateId`] in which an empty namespace, name or kind stands for any.
pub(crate) struct Indexes {
    policies: Index<TemplateId, PropagationPolicy>,
    overrides: Index<TemplateId, OverridePolicy>,
    parents: Index<TemplateId, ResourceBinding>,
    pub works: Index<TemplateId, Work>,
    pub bindings_by_claim: Index<Claim, ResourceBinding>,
    /// Filed under their policy and their namespace.
    pub workloads_by_claim: Index<(Claim, String), ResourceBinding>,
    pub workloads_by_namespace: Index<String, ResourceBinding>,
    /// The objects that follow their policy's workloads, filed as those are.
    pub followers_by_claim: Index<(Claim, String), ResourceBinding>,
    pub bindings_by_kind: Index<GroupVersionKind, ResourceBinding>,
    pub peers: Index<Group, ResourceBinding>,
    policies_by_kind: Index<GroupVersionKind, PropagationPolicy>,
    pub bindings_by_affinity: Index<String, ResourceBinding>,
    /// The policies that name a PriorityClass.
    pub prioritized: Index<(), PropagationPolicy>,
}

pub(crate) fn override_patterns(policy: &OverridePolicy) -> Vec<TemplateId> {
    let everything = [ResourceSelector::default()];
    let selectors =
        if policy.spec.resource_selectors.is_empty() { &everything[..] } else { &policy.spec.resource_selectors };
    selectors.iter().map(|selector| selector.pattern(&policy.metadata)).collect()
}

pub(crate) fn dependency_pattern(dependency: &DependentObjectReference) -> TemplateId {
    TemplateId::new(&dependency.api_version, &dependency.kind, &dependency.namespace, &dependency.name)
}

/// The kinds that a policy selects, or holds objects of.
pub(crate) fn kinds_of_policy(policy: &PropagationPolicy) -> Vec<GroupVersionKind> {
    let selected = policy
        .spec
        .resource_selectors
        .iter()
        .map(|selector| GroupVersionKind::new(&selector.api_version, &selector.kind));
    selected.chain(policy.status.iter().flat_map(|status| status.claimed_kinds.clone())).collect()
}

/// The kinds of a binding's template and of its dependencies.
pub(crate) fn kinds_of_binding(binding: &ResourceBinding) -> Vec<GroupVersionKind> {
    let needed =
        dependencies_of(binding).into_iter().map(|needed| GroupVersionKind::new(&needed.api_version, &needed.kind));
    needed.chain([binding.spec.resource.gvk()]).collect()
}

/// Workloads of one namespace that are to run together, or apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    namespace: String,
    name: String,
    pub apart: bool,
}

pub(crate) fn groups_of(binding: &ResourceBinding) -> Vec<Group> {
    let named = binding.spec.workload_affinity_groups.iter();
    let named = named.flat_map(|groups| [(&groups.affinity_group, false), (&groups.anti_affinity_group, true)]);
    let group = |(name, apart): (&String, bool)| Group {
        namespace: binding.metadata.namespace().to_owned(),
        name: name.clone(),
        apart,
    };
    named.filter(|(name, _)| !name.is_empty()).map(group).collect()
}

/// The keys that a template's binding may have. Its rollout has the same key.
pub(crate) fn binding_keys(id: &TemplateId) -> impl Iterator<Item = Key> {
    names::bindings(id).map(|name| Key::new(&id.namespace, &name))
}

impl Indexes {
    pub fn new(hub: &HubCache) -> Self {
        let selected = |policy: &PropagationPolicy| -> Vec<_> {
            policy.spec.resource_selectors.iter().map(|selector| selector.pattern(&policy.metadata)).collect()
        };
        Self {
            policies: hub.policies.index(selected),
            overrides: hub.overrides.index(override_patterns),
            parents: hub
                .bindings
                .index(|binding| dependencies_of(binding).iter().map(dependency_pattern).collect::<Vec<_>>()),
            works: hub.works.index(|work| convoy_work::render::template_of(work).as_ref().map(TemplateId::from)),
            bindings_by_claim: hub.bindings.index(|binding| Claim::on(&binding.metadata)),
            workloads_by_claim: hub.bindings.index(|binding| {
                let claim = Claim::on(&binding.metadata).filter(|_| binding.spec.is_workload());
                claim.map(|claim| (claim, binding.metadata.namespace().to_owned()))
            }),
            workloads_by_namespace: hub
                .bindings
                .index(|binding| binding.spec.is_workload().then(|| binding.metadata.namespace().to_owned())),
            followers_by_claim: hub.bindings.index(|binding| {
                let claim = convoy_planner::follows_workloads(binding).then(|| Claim::on(&binding.metadata)).flatten();
                claim.map(|claim| (claim, binding.metadata.namespace().to_owned()))
            }),
            bindings_by_kind: hub.bindings.index(kinds_of_binding),
            peers: hub.bindings.index(groups_of),
            prioritized: hub.policies.index(|policy| policy.spec.schedule_priority.as_ref().map(|_| ())),
            policies_by_kind: hub.policies.index(kinds_of_policy),
            bindings_by_affinity: hub.bindings.index(|binding| [convoy_scheduler::affinity_key(&binding.spec)]),
        }
    }

    /// The policies that may select the template.
    pub fn policies_for(&self, id: &TemplateId) -> Vec<Arc<PropagationPolicy>> {
        matching(&self.policies, id, true)
    }

    /// The override policies that may select the template.
    pub fn overrides_for(&self, id: &TemplateId) -> Vec<Arc<OverridePolicy>> {
        matching(&self.overrides, id, true)
    }

    /// The bindings that depend on the template, terminating ones included.
    pub fn parents_of(&self, id: &TemplateId, labels: &Labels) -> Vec<Arc<ResourceBinding>> {
        let mut parents = matching(&self.parents, id, false);
        parents.retain(|parent| requires(parent, id, labels));
        parents
    }

    /// The result includes the clusters that a stop-first move has left, because the move may yet return there.
    pub fn clusters_with_works_of(&self, bindings: &[Arc<ResourceBinding>]) -> BTreeSet<String> {
        let works = bindings.iter().flat_map(|binding| self.works.get(&TemplateId::from(&binding.spec.resource)));
        works
            .map(|work| work.cluster().to_owned())
            .chain(bindings.iter().flat_map(|binding| binding.origins()))
            .collect()
    }

    pub fn wanted_kinds(&self) -> BTreeSet<GroupVersionKind> {
        self.policies_by_kind.terms().into_iter().chain(self.bindings_by_kind.terms()).collect()
    }
}

/// Returns each object that is filed under a pattern which covers `id`, without duplicates.
pub(crate) fn matching<T: kube::Resource>(
    index: &Index<TemplateId, T>,
    id: &TemplateId,
    of_any_kind: bool,
) -> Vec<Arc<T>> {
    let mut found = Vec::new();
    for namespace in [id.namespace.as_str(), ""] {
        let of_kind = [id.name.as_str(), ""].map(|name| TemplateId {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            ..id.clone()
        });
        let any_kind = of_any_kind.then(|| TemplateId { namespace: namespace.to_owned(), ..TemplateId::default() });
        found.extend(of_kind.iter().chain(&any_kind).flat_map(|pattern| index.get(pattern)));
    }
    found.sort_by(|a, b| a.meta().uid().cmp(b.meta().uid()));
    found.dedup_by(|a, b| a.meta().uid == b.meta().uid);
    found
}
