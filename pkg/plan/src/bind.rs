//! Step two: the binding, apart from its clusters.

use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, TemplateId};
use convoy_gates::Gate;
use convoy_policy::{Claim, attach, copy_policy, follow_template, new_binding, record_dependencies};

use crate::{Claimed, Planner, Template};

pub struct Bound {
    pub binding: ResourceBinding,
    /// The settings on which the workloads that depend on the template disagree.
    pub disagreements: Vec<&'static str>,
}

impl Planner {
    /// `None` where there is no binding and nothing calls for one. `parents` are the bindings that depend on the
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
            self.interpret(template, &mut binding)?;
        }
        // A dependency that a dormant Lazy policy holds has no placement, so its binding is not that policy's yet.
        let claim = claimed.claim().filter(|_| binding.spec.placement.is_some());
        Claim::mark(claim.as_ref(), &mut binding.metadata);
        if is_wanted || claim.is_some() && !claimed.is_blocked() {
            follow_template(&mut binding, &template.reference, &template.user_hash);
        }
        let disagreements = attach(&mut binding, parents);
        Ok(Some(Bound { binding, disagreements }))
    }

    fn interpret(&self, template: &Template, binding: &mut ResourceBinding) -> Result<(), convoy_interpreter::Error> {
        let replicas = self.interpreter.replicas(&template.object)?;
        binding.spec.replicas = replicas.as_ref().map_or(0, |replicas| replicas.count);
        binding.spec.replica_requirements = replicas.and_then(|replicas| replicas.requirements);
        if let Some(requirements) = &mut binding.spec.replica_requirements
            && !self.gates.is_on(Gate::ResourceQuotaEstimate)
        {
            requirements.namespace.clear();
            requirements.priority_class_name.clear();
        }
        let has_dependencies = binding.spec.propagate_deps
            && self.gates.is_on(Gate::PropagateDeps)
            && !template.reference.namespace.is_empty();
        let dependencies = if has_dependencies { self.interpreter.dependencies(&template.object)? } else { Vec::new() };
        record_dependencies(binding, &dependencies);
        Ok(())
    }
}
