//! `convoyctl plan`: previews what applying a set of files to the hub would do.

use std::collections::BTreeSet;

use convoy_api::{Metadata, ObjectMeta, ResourceSelector, TemplateId};
use convoy_planner::Planner;
use convoy_preview::{HubSnapshot, Input, Options, Preview, Role, preview};
use futures::TryStreamExt;
use jiff::Timestamp;

use crate::affected::{naming, needed};
use crate::hub::in_parallel;
use crate::{Error, Hub};

impl Hub {
    /// Covers the files' templates, what their policies select now or would select, whatever runs in a cluster that
    /// is lost, and the dependencies of all those.
    pub async fn plan(&self, planner: &Planner, mut input: Input, options: &Options) -> Result<Preview, Error> {
        let given: BTreeSet<_> = input.objects.iter().map(|entry| entry.id.clone()).collect();
        let mut templates: Vec<_> = given.iter().filter(|id| Role::of(id) == Role::Template).cloned().collect();
        // A cluster-scoped template affects no namespace, but a cluster-scoped policy affects all of them.
        let reaching = given.iter().filter(|id| !id.namespace.is_empty() || Role::of(id) != Role::Template);
        let mut namespaces: BTreeSet<_> = reaching.map(|id| id.namespace.as_str()).collect();
        if !options.without.is_empty() {
            namespaces.insert("");
        }
        let mut snapshot = self.federation(&namespaces).await?;
        snapshot.ask_hub = Some(self.estimates());
        self.load_priorities_and_quotas(planner, &namespaces, &mut snapshot).await?;
        self.load_rollout_policies(&namespaces, &mut snapshot).await?;

        let dry_runs = input.objects.iter_mut().filter(|entry| Role::of(&entry.id) == Role::Template);
        in_parallel(dry_runs.map(|entry| self.dry_run(entry))).try_collect::<()>().await?;
        let reached_before = affected_selectors(&snapshot, &given);
        let notes = input.lay_over(&mut snapshot)?;
        if given.iter().any(|id| Role::of(id) == Role::Tenant) {
            self.load_namespace_labels(&mut snapshot).await?;
        }
        snapshot.configure_interpreter(planner);
        self.note_served_kinds(&mut snapshot);

        let mut selectors = affected_selectors(&snapshot, &given);
        selectors.extend(reached_before);
        let is_hit = |name: &&str| options.without.iter().any(|lost| lost == name);
        let hit = snapshot.bindings().values().filter(|binding| convoy_planner::targets(binding).keys().any(is_hit));
        selectors.extend(hit.map(|binding| naming(&binding.spec.resource)));
        templates.extend(self.read_templates(&selectors, &mut snapshot).await?);
        // A workload with zero replicas keeps its dependencies in the clusters that have its Works. Its binding names
        // no clusters, so the Works must be read.
        let resting =
            snapshot.bindings().iter().filter(|(_, it)| it.spec.propagate_deps && it.spec.clusters.is_empty());
        templates.extend(resting.map(|(id, _)| id.clone()));
        loop {
            self.read_works(&templates, &mut snapshot).await?;
            let mut preview = preview(planner, &snapshot, options, Timestamp::now())?;
            let dependencies: Vec<_> = preview.dependencies.drain(..).map(needed).collect();
            templates = self.read_templates(&dependencies, &mut snapshot).await?;
            if templates.is_empty() {
                preview.notes.splice(..0, notes);
                return Ok(preview);
            }
        }
    }
}

/// Returns selectors for every template that the `given` policies and bindings may affect, as the snapshot has them.
fn affected_selectors(snapshot: &HubSnapshot, given: &BTreeSet<TemplateId>) -> Vec<ResourceSelector> {
    let is_given = |group: &str, kind: &str, meta: &ObjectMeta| {
        let kind = if meta.namespace().is_empty() { format!("Cluster{kind}") } else { kind.to_owned() };
        given.contains(&TemplateId::new(&format!("{group}.karmada.io/"), &kind, meta.namespace(), meta.name()))
    };
    let overrides: Vec<_> =
        snapshot.overrides().filter(|it| is_given("policy", "OverridePolicy", &it.metadata)).collect();
    let mut selectors = Vec::new();
    for policy in snapshot.policies() {
        let awaits_one = overrides.iter().any(|it| {
            it.metadata.namespace == policy.metadata.namespace
                && policy.spec.dependent_overrides.iter().any(|name| name == it.metadata.name())
        });
        if awaits_one || is_given("policy", "PropagationPolicy", &policy.metadata) {
            selectors.extend(policy.spec.resource_selectors.iter().map(|selector| within(&policy.metadata, selector)));
        }
    }
    let mut whole_namespaces = BTreeSet::new();
    for policy in overrides {
        selectors.extend(policy.spec.resource_selectors.iter().map(|selector| within(&policy.metadata, selector)));
        if policy.spec.resource_selectors.is_empty() {
            whole_namespaces.insert(policy.metadata.namespace());
        }
    }
    let is_everything = whole_namespaces.contains("");
    for (id, binding) in snapshot.bindings() {
        let is_overridden = is_everything || whole_namespaces.contains(id.namespace.as_str());
        if is_overridden
            || binding.spec.tenancy != snapshot.tenancy_of(id)
            || is_given("work", "ResourceBinding", &binding.metadata)
        {
            selectors.push(naming(&binding.spec.resource));
        }
    }
    if is_everything {
        selectors.push(ResourceSelector { api_version: "v1".into(), kind: "Namespace".into(), ..Default::default() });
    }
    selectors
}

/// A namespaced policy selects only in its namespace.
pub(crate) fn within(policy: &ObjectMeta, selector: &ResourceSelector) -> ResourceSelector {
    ResourceSelector {
        namespace: policy.namespace.clone().unwrap_or_else(|| selector.namespace.clone()),
        ..selector.clone()
    }
}
