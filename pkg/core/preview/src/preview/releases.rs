//! Says which releases would get a new revision, and in which order its objects would go.

use std::sync::Arc;

use convoy_api::{Metadata, ResourceBinding, RolloutPolicy, TemplateId};

use super::{Bindings, Run};
use crate::{PlannedRelease, Preview, ReleasedChange};

impl Run<'_> {
    fn policy_selecting(&self, id: &TemplateId) -> Option<Arc<RolloutPolicy>> {
        let policies: Vec<_> = self.snapshot.rollout_policies.values().cloned().collect();
        let template = &self.snapshot.templates.get(id)?.template;
        convoy_rollout::choose(&policies, &template.subject()).cloned()
    }

    /// A user may not be able to read a ClusterRolloutPolicy, so the binding's mark counts too.
    fn release_of(&self, id: &TemplateId, bindings: &Bindings) -> Option<TemplateId> {
        let binding = bindings.get(id)?;
        let of_parent = |(parent, theirs): (&TemplateId, &ResourceBinding)| {
            let is_parent = parent.namespace == id.namespace
                && binding.spec.required_by.iter().any(|it| it.name == theirs.metadata.name());
            is_parent.then(|| self.policy_selecting(parent).map_or_else(|| theirs.release(), |it| it.release()))?
        };
        let inherited = || {
            bindings
                .iter()
                .take_while(|_| !binding.spec.required_by.is_empty())
                .find_map(|(id, it)| of_parent((id, it)))
        };
        self.policy_selecting(id).map_or_else(|| binding.release().or_else(inherited), |it| it.release())
    }

    pub(super) fn report_releases(&self, bindings: &Bindings, preview: &mut Preview) {
        for workload in preview.workloads.iter_mut().filter(|it| !self.options.diff || !it.changes.is_empty()) {
            let id = workload.id();
            let Some(release) = self.release_of(&id, bindings) else { continue };
            let wave = match convoy_planner::wave_of(&self.snapshot.templates[&id].template.meta) {
                Ok(wave) => wave.unwrap_or(0),
                Err(why) => {
                    workload.error = Some(why);
                    continue;
                }
            };
            let position = preview.releases.iter().position(|it| it.policy == release).unwrap_or_else(|| {
                let policy = self.snapshot.rollout_policies.get(&release);
                let stages = policy.iter().flat_map(|it| &it.spec.stages).map(|stage| stage.name.clone()).collect();
                preview.releases.push(PlannedRelease { policy: release, stages, objects: Vec::new() });
                preview.releases.len() - 1
            });
            preview.releases[position].objects.push(ReleasedChange { wave, object: id });
        }
        for release in &mut preview.releases {
            release.objects.sort_by_key(|it| it.wave);
        }
    }
}
