//! Builds a binding from its template and its policy. The clusters are chosen afterwards, in `place.rs`.

use std::sync::Arc;

use convoy_api::{
    Author, BindingPriority, Metadata, Placement, ResourceBinding, TemplateId, WorkloadAffinityGroups, keys,
};
use convoy_features::Gate;
use convoy_policy::{Claim, attach, copy_policy, edit_mark, follow_template, new_binding, record_dependencies};

use crate::{Claimed, Planner, PriorityClass, Template, queueing};

pub struct Bound {
    pub binding: ResourceBinding,
    /// The settings on which the workloads that depend on the template disagree.
    pub disagreements: Vec<&'static str>,
}

impl Template {
    /// A binding with no placement, to carry the condition of a template that cannot be interpreted.
    pub fn empty_binding(&self, permanent_id: &str) -> ResourceBinding {
        let mut binding = new_binding(&TemplateId::from(&self.reference), permanent_id);
        follow_template(&mut binding, &self.reference, "", false);
        binding
    }
}

/// Makes the binding describe the template as the `stored` binding does, so that the edit still counts as not applied.
pub(crate) fn withhold_edit(binding: &mut ResourceBinding, stored: &ResourceBinding) {
    binding.metadata.set_annotation(keys::TEMPLATE_HASH, stored.metadata.annotation(keys::TEMPLATE_HASH));
    binding.spec.resource.clone_from(&stored.spec.resource);
    binding.spec.replica_requirements.clone_from(&stored.spec.replica_requirements);
    binding.spec.components.clone_from(&stored.spec.components);
}

fn record_author(binding: &mut ResourceBinding, author: Option<&Author>) {
    binding.metadata.set_annotation(keys::AUTHOR, author.map(Author::to_annotation).as_deref());
}

impl Planner {
    /// Returns `None` if the template has no binding and needs none. `parents` are the bindings that depend on the
    /// template.
    pub fn bind(
        &self,
        template: &Template,
        claimed: &Claimed,
        parents: &[Arc<ResourceBinding>],
        existing: Option<&ResourceBinding>,
        new_id: impl FnOnce() -> String,
    ) -> Result<Option<Bound>, convoy_interpreter::Error> {
        let policy = claimed.acting_policy();
        let is_wanted = policy.is_some() || parents.iter().any(|parent| !parent.metadata.is_terminating());
        let mut binding = match existing {
            Some(existing) => existing.clone(),
            None if is_wanted => new_binding(&TemplateId::from(&template.reference), &new_id()),
            None => return Ok(None),
        };
        if let Some(policy) = policy {
            copy_policy(&mut binding.spec, &policy.spec);
            record_author(&mut binding, Author::restricted(&policy.metadata).as_ref());
            self.interpret(template, &mut binding)?;
            queueing::enrol(&mut binding, template, claimed, existing.is_none());
            binding.spec.workload_affinity_groups = self.affinity_groups(template, &policy.spec.placement);
        }
        // A dependency that a dormant Lazy policy holds has no placement, so its binding is not that policy's yet.
        let claim = claimed.claim().filter(|_| binding.spec.placement.is_some());
        Claim::mark(claim.as_ref(), &mut binding.metadata);
        if is_wanted || binding.is_managed() || claim.is_some() && !claimed.is_blocked() {
            let mark = edit_mark(&template.meta, &template.reference.kind, &template.user_hash);
            follow_template(&mut binding, &template.reference, &mark, template.meta.generation() > 0);
        }
        let disagreements = attach(&mut binding, parents);
        if binding.spec.placement.is_none() && !parents.is_empty() {
            record_author(
                &mut binding,
                parents.iter().filter_map(|parent| Author::restricted(&parent.metadata)).min().as_ref(),
            );
        }
        Ok(Some(Bound { binding, disagreements }))
    }

    /// Gives the binding the value of its policy's priority class, which `find` looks up by name.
    pub(crate) fn prioritize(
        &self,
        claimed: &Claimed,
        binding: &mut ResourceBinding,
        find: impl Fn(&str) -> Option<PriorityClass>,
    ) -> Result<(), String> {
        let Some(policy) = claimed.acting_policy() else { return Ok(()) };
        let applies = self.gates.is_on(Gate::PriorityBasedScheduling) && binding.metadata.namespace.is_some();
        let name = policy.spec.schedule_priority.as_ref().filter(|_| applies).map(|it| &it.priority_class_name);
        let find = |name: &String| find(name).ok_or_else(|| format!("PriorityClass {name} does not exist on the hub"));
        let class = name.map(find).transpose()?;
        binding.spec.schedule_priority = class.map(|class| BindingPriority { priority: class.value });
        if let Some(queue) = &mut binding.spec.queue {
            queue.may_preempt = class.is_some_and(|class| class.preempts);
        }
        Ok(())
    }

    fn affinity_groups(&self, template: &Template, placement: &Placement) -> Option<WorkloadAffinityGroups> {
        let applies = self.gates.is_on(Gate::WorkloadAffinity) && template.meta.namespace.is_some();
        let rules = placement.workload_affinity.as_ref().filter(|_| applies)?;
        let [affinity_group, anti_affinity_group] = [&rules.affinity, &rules.anti_affinity].map(|rule| {
            let key = rule.as_ref().map_or("", |rule| &rule.group_by_label_key);
            template.meta.label(key).map(|value| format!("{key}={value}")).unwrap_or_default()
        });
        Some(WorkloadAffinityGroups { affinity_group, anti_affinity_group })
            .filter(|groups| *groups != WorkloadAffinityGroups::default())
    }

    /// Karmada sends a full copy of a custom kind to each cluster. If Convoy divided the replicas when it adopts such a
    /// binding, every copy would shrink although nobody asked for that.
    fn stays_uncounted(&self, template: &Template, binding: &ResourceBinding) -> bool {
        let (meta, spec) = (&binding.metadata, &binding.spec);
        let is_being_adopted =
            meta.annotation(keys::TEMPLATE_HASH).is_none() && !spec.clusters.is_empty() && !spec.is_workload();
        (is_being_adopted || meta.annotation(keys::UNCOUNTED_HASH) == Some(&template.user_hash))
            && self.interpreter.counts_by_scale(&template.reference.api_version, &template.reference.kind)
    }

    fn interpret(&self, template: &Template, binding: &mut ResourceBinding) -> Result<(), convoy_interpreter::Error> {
        let stays_uncounted = self.stays_uncounted(template, binding);
        binding.metadata.set_annotation(keys::UNCOUNTED_HASH, stays_uncounted.then_some(&template.user_hash));
        let (kind, is_queued) = (&template.reference, queueing::is_for_the_queue(binding, template));
        // Reading the components of a job that has been divided by its replicas would enlarge each of its copies.
        let is_running_in_shares = binding.spec.is_counted() && !binding.spec.clusters.is_empty();
        let has_components = self.gates.is_on(Gate::MultiplePodTemplatesScheduling)
            || is_queued
                && !is_running_in_shares
                && !self.interpreter.has_own_replica_count(&kind.api_version, &kind.kind);
        let components = if has_components { self.interpreter.components(&template.object)? } else { None };
        binding.spec.components = components.unwrap_or_default();
        // The binding's schema allows no longer name, although a job's own does.
        for part in binding.spec.components.iter_mut().filter(|_| is_queued) {
            part.name = part.name.chars().take(32).collect();
        }
        let is_counted = binding.spec.components.is_empty() && !stays_uncounted;
        let replicas = if is_counted { self.interpreter.replicas(&template.object)? } else { None };
        binding.spec.replicas = replicas.as_ref().map_or(0, |replicas| replicas.count);
        // Each Job numbers its own indexes from 0, so two shares would run the same ones. A Job that Karmada has
        // divided already is left where it runs.
        binding.spec.indivisible = convoy_interpreter::is_indexed_job(&template.object)
            && binding.spec.is_divided()
            && binding.spec.clusters.len() <= 1;
        binding.spec.replica_requirements = replicas.and_then(|replicas| replicas.requirements);
        if let Some(requirements) = &mut binding.spec.replica_requirements {
            if !self.gates.is_on(Gate::ResourceQuotaEstimate) {
                requirements.namespace.clear();
                requirements.priority_class_name.clear();
            } else if requirements.namespace.is_empty() {
                // The estimator ignores ResourceQuotas unless it is given the namespace, and most scripts do not set
                // one.
                requirements.namespace.clone_from(&template.reference.namespace);
            }
        }
        for requirements in binding.spec.components.iter_mut().filter_map(|part| part.replica_requirements.as_mut()) {
            requirements.namespace.clear();
        }
        record_dependencies(binding, &self.needs(template, binding)?);
        Ok(())
    }

    /// Returns the objects that the present version of the template depends on.
    pub fn needs(
        &self,
        template: &Template,
        binding: &ResourceBinding,
    ) -> Result<Vec<convoy_api::DependentObjectReference>, convoy_interpreter::Error> {
        let has_some = binding.spec.propagate_deps
            && self.gates.is_on(Gate::PropagateDeps)
            && !template.reference.namespace.is_empty();
        if has_some { self.interpreter.dependencies(&template.object) } else { Ok(Vec::new()) }
    }
}
