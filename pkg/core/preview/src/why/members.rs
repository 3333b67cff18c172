//! Explains the state of the copy in each member.

use std::collections::BTreeSet;

use convoy_api::{
    ACCEPTED, APPLIED, AUTHORIZED, AggregatedStatusItem, Conditions, DISPATCHING, Health, Metadata, READY,
    ResourceBinding, TemplateId, Work, keys,
};
use convoy_interpreter::{Interpreter, convention_fault};
use convoy_planner::{WorkInputs, WorkPlan, targets};
use serde_json::Value;

use super::{Case, Diagnosis, Finding, Stage, State};

impl Case<'_> {
    pub(super) fn examine_members(&self, diagnosis: &mut Diagnosis) {
        let existing = self.snapshot.works_of(self.id);
        let parents_works =
            self.parents.iter().flat_map(|parent| self.snapshot.works_of(&TemplateId::from(&parent.spec.resource)));
        let mut needed_in: BTreeSet<_> = parents_works.map(|work| work.cluster().to_owned()).collect();
        needed_in.extend(self.accompanied_in());
        let tenancy =
            self.binding.map_or_else(|| self.snapshot.tenancy_of(self.id), |binding| binding.spec.tenancy.clone());
        let around = WorkInputs {
            limits: &convoy_planner::Limits { tenancy, ..Default::default() },
            binding: self.binding,
            overrides: &self.snapshot.overrides().cloned().collect::<Vec<_>>(),
            needed_in: &needed_in,
            goes_everywhere: self.goes_everywhere,
            is_blocked: false,
            pins: &convoy_planner::PinnedRevisions::default(),
        };
        let plan = self.planner.works(&self.observed_state(), &around, String::new);

        if let Some(problem) = self.binding.and_then(|it| convoy_planner::ordinals_problem(it, &self.template.object)) {
            diagnosis.add(Stage::Placement, State::Blocked, problem);
        }
        let status = self.binding.and_then(|binding| binding.status.as_ref());
        if let Some(refusal) = status.and_then(|status| status.conditions.find(AUTHORIZED)) {
            let state = if refusal.reason == "PolicyIgnored" { State::Note } else { State::Blocked };
            diagnosis.add(Stage::Policy, state, &refusal.message);
        }

        let mut clusters: BTreeSet<_> = self.binding.map(targets).unwrap_or_default().into_keys().collect();
        clusters.extend(existing.iter().map(|work| &**work).chain(&plan.writes).map(Work::cluster));
        clusters
            .extend(plan.failures.keys().chain(plan.held.iter().map(|copy| &copy.cluster_name)).map(String::as_str));
        for cluster in clusters {
            let work = existing.iter().find(|work| work.cluster() == cluster);
            let (state, message) = self.standing_in(cluster, work.map(|work| &**work), &plan);
            diagnosis.findings.push(Finding {
                stage: Stage::Member,
                cluster: Some(cluster.to_owned()),
                state,
                message,
            });
        }
    }

    fn standing_in(&self, name: &str, work: Option<&Work>, plan: &WorkPlan) -> (State, String) {
        if let Some(failure) = plan.failures.get(name) {
            return (State::Blocked, format!("its manifest cannot be made: {failure}"));
        }
        // The hub knows more than this plan, such as which clusters it could not search for a copy, and how far
        // data has been copied.
        let by_hub =
            self.binding.and_then(|binding| binding.status.as_ref()).into_iter().flat_map(|it| &it.held_copies);
        let is_copying = self.binding.is_some_and(|binding| binding.data_move().is_some());
        let known = by_hub.filter(|_| is_copying || work.is_some_and(|work| work.pending_restart().is_some()));
        if let Some(held) = known.chain(&plan.held).find(|held| held.cluster_name == name) {
            return self.standing_of_held(held);
        }
        let Some(cluster) = self.fleet.get(name) else {
            return (State::Blocked, "there is no such cluster".to_owned());
        };
        if !cluster.is_ready() {
            let ready = cluster.condition(READY);
            let why = ready.map_or("it has not been probed yet", |ready| &ready.message);
            return (State::Blocked, format!("the cluster is not Ready: {why}"));
        }
        let Some(work) = work else {
            if let Some(held) = plan.held.first().filter(|_| plan.writes.iter().all(|new| new.cluster() != name)) {
                return (State::Waiting, format!("it does not start while its copy in {} is held", held.cluster_name));
            }
            let why = self.binding.and_then(|binding| report_from(binding, name));
            let why = why.map(|report| format!(": {}", report.applied_message)).unwrap_or_default();
            return (State::Waiting, format!("the hub has not written its Work{why}"));
        };
        if work.metadata.is_terminating() || plan.removals.iter().any(|removed| removed.cluster() == name) {
            return (State::Waiting, "its copy is on the way out".to_owned());
        }
        if work.is_only_dry_run() {
            return match work.current_condition(ACCEPTED) {
                Some(refused) if !refused.is_true() => {
                    (State::Blocked, format!("a dry run was refused: {}", refused.message))
                }
                _ => (State::Waiting, "it starts when its old copy has stopped".to_owned()),
            };
        }
        if work.is_suspended() {
            return (State::Blocked, "dispatching is suspended, by its policy's spec.suspension".to_owned());
        }
        if let Some(paused) = work.current_condition(DISPATCHING).filter(|dispatching| !dispatching.is_true()) {
            return (State::Blocked, paused.message.clone());
        }
        if let Some(fight) = work.status.as_ref().and_then(|status| status.conditions.find(convoy_api::CONTESTED)) {
            return (State::Blocked, fight.message.clone());
        }
        if work.has_drifted() {
            return (
                State::Blocked,
                "it was changed in the member, and is left so; `convoyctl diff` shows how".to_owned(),
            );
        }
        if let Some(written) =
            plan.writes.iter().find(|written| written.cluster() == name).filter(|it| differs(work, it))
        {
            let authorized = self.binding.and_then(|binding| binding.status.as_ref()?.conditions.find(AUTHORIZED));
            if authorized.is_some_and(|refusal| refusal.reason == "PolicyIgnored") {
                // This plan has applied the override that the hub ignores.
                return reported(work, &self.planner.interpreter);
            }
            let behind = self.behind_in(name).filter(|_| written.spec.workload != work.spec.workload);
            if let Some(behind) = behind {
                return (State::Note, format!("{behind}: {}", reported(work, &self.planner.interpreter).1));
            }
            return (State::Waiting, "its Work does not have the last change yet".to_owned());
        }
        reported(work, &self.planner.interpreter)
    }
}

/// The mark of a revision is ignored, because the stored revisions would be needed to compute it.
fn differs(old: &Work, new: &Work) -> bool {
    let mut metadata = new.metadata.clone();
    metadata.set_annotation(keys::REVISION, old.metadata.annotation(keys::REVISION));
    metadata != old.metadata || new.spec != old.spec
}

fn report_from<'a>(binding: &'a ResourceBinding, cluster: &str) -> Option<&'a AggregatedStatusItem> {
    binding.status.as_ref()?.aggregated_status.iter().find(|report| report.cluster_name == cluster && !report.applied)
}

fn reported(work: &Work, interpreter: &Interpreter) -> (State, String) {
    match work.current_condition(APPLIED) {
        None => return (State::Waiting, "the member has not reported yet".to_owned()),
        Some(failed) if !failed.is_true() => {
            return (State::Blocked, format!("it was not applied: {}", failed.message));
        }
        Some(_) => {}
    }
    let collected = work.reported();
    let reflected = collected.and_then(|collected| collected.status.as_ref()?.parse().ok()).unwrap_or_default();
    let pods = ready_pods(work, &reflected);
    let manifest = work.spec.workload.manifests.first().and_then(|manifest| manifest.parse().ok());
    let copy = manifest.filter(|manifest| interpreter.judges_by_convention(manifest)).map(|mut copy| {
        copy["metadata"]["generation"] = collected.map_or(0, |collected| collected.generation).into();
        copy["status"] = reflected.clone();
        copy
    });
    let is_silent = copy.is_some() && reflected.is_null();
    match collected.map(|collected| collected.health).unwrap_or_default() {
        Health::Healthy if is_silent => (State::Ok, "applied, and taken to be healthy, as it has no status".to_owned()),
        Health::Unknown if is_silent => {
            (State::Waiting, "applied, but no controller has given it a status yet".to_owned())
        }
        Health::Healthy => (State::Ok, sentence("applied and healthy", pods)),
        Health::Unknown => (State::Waiting, "applied, but its health is not known yet".to_owned()),
        Health::Unhealthy => {
            let conditions = reflected["conditions"].as_array().into_iter().flatten();
            let faults =
                conditions.filter(|condition| is_fault(condition)).filter_map(|fault| fault["message"].as_str());
            let cause = pods.or_else(|| convention_fault(copy.as_ref()?));
            (State::Blocked, sentence("applied, but not healthy", cause.into_iter().chain(faults.map(str::to_owned))))
        }
    }
}

fn sentence(head: &str, details: impl IntoIterator<Item = String>) -> String {
    [head.to_owned()].into_iter().chain(details).collect::<Vec<_>>().join("; ")
}

fn is_fault(condition: &Value) -> bool {
    let tells_of_failure = condition["type"].as_str().is_some_and(|kind| kind.contains("Fail"));
    condition["status"] == if tells_of_failure { "True" } else { "False" }
}

fn ready_pods(work: &Work, status: &Value) -> Option<String> {
    let manifest = work.spec.workload.manifests.first()?.parse().ok()?;
    let (ready, wanted) = match manifest["kind"].as_str()? {
        "DaemonSet" => (&status["numberReady"], status["desiredNumberScheduled"].as_i64()?),
        "Deployment" | "ReplicaSet" | "StatefulSet" => {
            (&status["readyReplicas"], manifest["spec"]["replicas"].as_i64()?)
        }
        _ => return None,
    };
    Some(format!("{} of {wanted} pods are ready", ready.as_i64().unwrap_or_default()))
}
