//! Measures what overrides do to a workload's requests, so that a quota counts what the members really get.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{BindingSpec, OverridePolicy, ResourceBinding, ResourceList, TargetCluster};
use convoy_work::render::Source;
use serde_json::Value;

use crate::{ObservedState, Planner};

impl Planner {
    /// The requests in each cluster in which they differ from the binding's. A cluster whose manifest cannot be rendered
    /// keeps its Work, and so is measured by that.
    pub(crate) fn requests_after(
        &self,
        overrides: &[Arc<OverridePolicy>],
        binding: &ResourceBinding,
        observed: &ObservedState<'_>,
    ) -> BTreeMap<String, ResourceList> {
        let (template, interpreter) = (observed.template, &*self.interpreter);
        let source = Source {
            template: &template.object,
            reference: &template.reference,
            binding: Some(binding),
            overrides,
            interpreter,
        };
        self.differing_requests(binding, |target| {
            let replicas = binding.spec.is_counted().then_some(target.replicas);
            match source.manifest(observed.fleet.get(&target.name)?, replicas) {
                Ok((manifest, applied)) => applied.cluster_scoped.or(applied.namespaced).map(|_| manifest),
                Err(_) => sent_to(target, observed),
            }
        })
    }

    /// As [`Self::requests_after`], for a binding whose edits are withheld, so that its Works stay as they are.
    pub(crate) fn requests_as_sent(
        &self,
        binding: &ResourceBinding,
        observed: &ObservedState<'_>,
    ) -> BTreeMap<String, ResourceList> {
        self.differing_requests(binding, |target| {
            let mut manifest = sent_to(target, observed)?;
            let is_shrinking = Some(target.replicas) < self.replicas_in(observed.work_in(&target.name)?);
            if is_shrinking {
                self.interpreter.revise_replicas(&mut manifest, target.replicas).ok()?;
            }
            Some(manifest)
        })
    }

    fn differing_requests(
        &self,
        binding: &ResourceBinding,
        manifest_for: impl Fn(&TargetCluster) -> Option<Value>,
    ) -> BTreeMap<String, ResourceList> {
        let spec = &binding.spec;
        let differing = spec.clusters.iter().filter_map(|target| {
            let manifest = manifest_for(target)?;
            let plain = BindingSpec {
                clusters: vec![target.clone()],
                replica_requirements: spec.replica_requirements.clone(),
                components: spec.components.clone(),
                ..BindingSpec::default()
            };
            let mut sent = plain.clone();
            if spec.components.is_empty() {
                let replicas = self.interpreter.replicas(&manifest).ok()??;
                (sent.clusters[0].replicas, sent.replica_requirements) = (replicas.count, replicas.requirements);
            } else {
                sent.components = self.interpreter.components(&manifest).ok()??;
            }
            let requests = convoy_quota::usage(&sent);
            (requests != convoy_quota::usage(&plain)).then(|| (target.name.clone(), requests))
        });
        differing.collect()
    }
}

fn sent_to(target: &TargetCluster, observed: &ObservedState<'_>) -> Option<Value> {
    observed.work_in(&target.name)?.manifest()
}
