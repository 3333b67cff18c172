//! Turns what was decided about one template into its entry in the report.

use std::collections::{BTreeMap, BTreeSet};

use convoy_api::{ResourceBinding, TemplateId, Work};
use convoy_planner::{WorkPlan, targets};
use serde_json::Value;

use super::Run;
use super::reconcile::Reconciled;
use crate::misses::{UNSELECTED, near_misses, skipped};
use crate::snapshot::is_namespace;
use crate::{Change, Placed, Preview, Workload, diff};

impl Run<'_> {
    pub(super) fn report(
        &self,
        id: &TemplateId,
        reconciled: Reconciled,
        [before, binding]: [Option<&ResourceBinding>; 2],
        preview: &mut Preview,
    ) {
        let stored = &self.snapshot.templates[id];
        let (template, scope) = (&stored.template, &self.planner.scope);
        let goes_everywhere = is_namespace(id) && scope.copies_namespace(&template.meta);
        let has_own_way = reconciled.claimed.holder.is_some() || goes_everywhere;
        let is_sent = has_own_way || !reconciled.parents.is_empty();
        let was_dependency = before.is_some_and(|old| old.spec.placement.is_none() && !old.spec.required_by.is_empty());
        if !is_sent && binding.is_none() && reconciled.claimed.waiting.is_none() {
            if !stored.is_asked_for {
                return;
            }
            if is_namespace(id) || scope.skips_kind(&template.reference.gvk()) {
                preview.notes.push(format!("{id} is left out, as it stays on the hub"));
                return;
            }
        }

        let Reconciled { claimed, parents, plan, held, error, notes, explanation, .. } = reconciled;
        let existing: BTreeMap<_, _> =
            self.snapshot.works_of(id).iter().map(|work| (work.cluster(), &**work)).collect();
        let mut planned = existing.clone();
        for work in &plan.removals {
            _ = planned.remove(work.cluster());
        }
        planned.extend(plan.writes.iter().map(|work| (work.cluster(), work)));

        let mut workload = Workload {
            api_version: template.reference.api_version.clone(),
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            policy: claimed.claim(),
            required_by: parents.iter().map(|parent| TemplateId::from(&parent.spec.resource).to_string()).collect(),
            previous: before.map(targets).into_iter().flatten().map(|(name, count)| (name.to_owned(), count)).collect(),
            changes: if self.options.diff { self.changes(id, &existing, &planned) } else { Vec::new() },
            error,
            notes,
            explanation,
            ..Workload::default()
        };
        if goes_everywhere {
            workload.previous.extend(existing.keys().map(|cluster| ((*cluster).to_owned(), None)));
        }
        match &claimed.waiting {
            Some((policy, why)) if claimed.is_blocked() || !is_sent => {
                workload.error = Some(format!("{policy}: {why}"));
            }
            Some((policy, why)) => workload.notes.push(format!("{policy} would take it, but {why}")),
            None if is_sent => {}
            None if was_dependency => workload.notes.push("no workload needs it any more".to_owned()),
            None => self.explain_unselected(id, &mut workload),
        }
        if is_sent && workload.error.is_none() {
            workload.clusters = placements(binding, &planned, &plan, goes_everywhere);
            let failures: Vec<_> = plan.failures.iter().map(|(cluster, why)| format!("{cluster}: {why}")).collect();
            let lacks_room = |parent: &ResourceBinding| parent.spec.clusters.is_empty() && parent.spec.replicas > 0;
            if !failures.is_empty() {
                workload.error = Some(failures.join("; "));
            } else if !has_own_way && parents.iter().all(|parent| lacks_room(parent)) {
                workload.error = Some("no workload that needs it is placed".to_owned());
            }
        }
        workload
            .notes
            .extend(held.iter().map(|copy| format!("the copy in {} is held: {}", copy.cluster_name, copy.message)));
        self.add_notes(binding, &planned, &mut workload);
        preview.workloads.push(workload);
    }

    fn changes(
        &self,
        id: &TemplateId,
        existing: &BTreeMap<&str, &Work>,
        planned: &BTreeMap<&str, &Work>,
    ) -> Vec<Change> {
        let clusters: BTreeSet<_> = existing.keys().chain(planned.keys()).copied().collect();
        let changes = clusters.into_iter().filter_map(|cluster| {
            let works = [existing, planned].map(|side| side.get(cluster).copied());
            let sides = if self.options.is_takeover {
                diff::in_member(works, &self.planner.interpreter)
            } else {
                diff::as_written(works)
            };
            diff::between(cluster, id, sides)
        });
        changes.collect()
    }

    fn explain_unselected(&self, id: &TemplateId, workload: &mut Workload) {
        let template = &self.snapshot.templates[id].template;
        let skipped = skipped(self.planner, template);
        if self.options.explain && skipped.is_none() {
            workload.notes.extend(near_misses(self.snapshot, template).iter().map(ToString::to_string));
        }
        workload.is_unselected = true;
        workload.error = Some(skipped.unwrap_or_else(|| UNSELECTED.to_owned()));
    }

    fn add_notes(&self, binding: Option<&ResourceBinding>, planned: &BTreeMap<&str, &Work>, workload: &mut Workload) {
        let holder = workload.policy.as_ref().map(|claim| (claim.namespace.clone(), claim.name.clone()));
        if holder.is_some_and(|key| self.snapshot.policies[&key].spec.activation_preference.is_some()) {
            workload.notes.push("its policy is Lazy, so this happens when the object is next edited".to_owned());
        }
        if let Some(status) = self.snapshot.rollouts_with(&workload.id()).next().and_then(|it| it.status.as_ref()) {
            workload.notes.push(format!("a change reaches its clusters stage by stage, by {}", status.policy));
        }
        for work in self
            .snapshot
            .works_of(&workload.id())
            .iter()
            .filter(|it| self.options.without.iter().any(|lost| lost == it.cluster()))
        {
            if let Some(claims) = convoy_safe_removal::claims_of(work) {
                let claims = convoy_safe_removal::name_claims(&claims);
                workload.notes.push(format!("it leaves its {claims} in {}", work.cluster()));
            }
        }
        let suspended = planned.iter().filter(|(_, work)| work.is_suspended());
        let suspended: Vec<_> = suspended.map(|(cluster, _)| *cluster).collect();
        if !suspended.is_empty() {
            workload.notes.push(format!("dispatching is suspended in {}", suspended.join(", ")));
        }
        for need in binding.map(convoy_policy::dependencies_of).unwrap_or_default() {
            let needed = TemplateId::new(&need.api_version, &need.kind, &need.namespace, &need.name);
            if !need.name.is_empty() && !self.snapshot.has_template(&needed) {
                workload.notes.push(format!("it needs {needed}, which was not found"));
            }
        }
    }
}

fn placements(
    binding: Option<&ResourceBinding>,
    planned: &BTreeMap<&str, &Work>,
    plan: &WorkPlan,
    goes_everywhere: bool,
) -> Vec<Placed> {
    let mut wanted = binding.map(targets).unwrap_or_default();
    for name in planned.keys().copied().chain(plan.failures.keys().map(String::as_str)).filter(|_| goes_everywhere) {
        wanted.entry(name).or_default();
    }
    let placed = wanted.into_iter().filter_map(|(name, replicas)| {
        let has_failed = plan.failures.contains_key(name);
        let manifest = if has_failed { Value::Null } else { diff::manifest_of(planned.get(name)?) };
        Some(Placed { name: name.to_owned(), replicas, manifest })
    });
    placed.collect()
}
