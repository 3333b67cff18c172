//! Explains the state of the copy in each member.

use std::collections::BTreeSet;

use convoy_api::loose::{items, text};
use convoy_api::{
    ACCEPTED, APPLIED, AUTHORIZED, AggregatedStatusItem, Conditions, DISPATCHING, Health, Metadata, ResourceBinding,
    TemplateId, Work, keys,
};
use convoy_interpreter::{convention_fault, has_finished, has_started, is_batch};
use convoy_planner::{WorkInputs, WorkPlan, targets};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::clusters::not_ready;
use super::finding::{command, command_on, describe_in};
use super::{Case, Diagnosis, Finding, Stage, State};
use crate::HubSnapshot;

/// Pods that show no fault count as starting for this long.
const TIME_TO_START: SignedDuration = SignedDuration::from_mins(2);

/// The members whose own objects may say more than their reports. A job counts as healthy whatever its pods do.
pub fn clusters_to_look_into<'a>(snapshot: &'a HubSnapshot, id: &TemplateId) -> Vec<&'a str> {
    let may_have_trouble = |work: &Work| {
        let Some(kind) = work.spec.workload.manifests.first().map(convoy_api::RawJson::reference) else { return false };
        let runs_jobs = is_batch(&kind.api_version, &kind.kind) || kind.kind == "CronJob";
        let has_succeeded = has_finished(&kind.api_version, &kind.kind, &reflected(work))
            && job_trouble(&kind.api_version, &kind.kind, &reflected(work)).is_none();
        runs_jobs && !has_succeeded || work.reported().is_some_and(|it| it.health != Health::Healthy)
    };
    let is_ready = |name: &&str| snapshot.clusters.get(*name).is_some_and(|cluster| cluster.is_ready());
    let applied = snapshot.works_of(id).iter().filter(|work| work.is_applied() && !work.metadata.is_terminating());
    let troubled = applied.filter(|work| !id.namespace.is_empty() && may_have_trouble(work));
    troubled.map(|work| work.cluster()).filter(is_ready).collect()
}

/// What the reported status of a Job says against it.
pub(crate) fn job_trouble(api_version: &str, kind: &str, status: &Value) -> Option<Finding> {
    if (api_version, kind) != ("batch/v1", "Job") {
        return None;
    }
    let holding =
        |kind: &str| items(&status["conditions"]).iter().find(|it| it["type"] == kind && it["status"] == "True");
    if let Some(failure) = holding("Failed") {
        let message = format!("it has failed with {}: {}", text(&failure["reason"]), text(&failure["message"]));
        Some(Finding::blocked("JobFailed", message))
    } else if holding("Suspended").is_some() {
        Some(Finding::waiting("JobSuspended", "applied, but suspended there"))
    } else {
        let message = "applied, but none of its pods has started";
        (!has_started(api_version, kind, status)).then(|| Finding::waiting("Starting", message))
    }
}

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
            let undo = command_on("annotate", self.id, &[&format!("{}-", keys::ORDINALS)]);
            diagnosis.add(
                Stage::Placement,
                Finding::blocked("OrdinalsRefused", problem).next("take the annotation off", undo),
            );
        }
        let status = self.binding.and_then(|binding| binding.status.as_ref());
        if let Some(refusal) = status.and_then(|status| status.conditions.find(AUTHORIZED)) {
            let advice = "get the author that permission, or have someone who has it apply the policy";
            let finding = match refusal.reason.as_str() {
                "PolicyIgnored" => Finding::note(&refusal.message),
                _ => Finding::blocked("Unauthorized", &refusal.message).next(advice, self.edit_policy()),
            };
            diagnosis.add(Stage::Policy, finding);
        }

        let mut clusters: BTreeSet<_> = self.binding.map(targets).unwrap_or_default().into_keys().collect();
        clusters.extend(existing.iter().map(|work| &**work).chain(&plan.writes).map(Work::cluster));
        clusters
            .extend(plan.failures.keys().chain(plan.held.iter().map(|copy| &copy.cluster_name)).map(String::as_str));
        for cluster in clusters {
            let work = existing.iter().find(|work| work.cluster() == cluster);
            let standing = self.standing_in(cluster, work.map(|work| &**work), &plan);
            let is_healthy = work.and_then(|work| work.reported()).is_some_and(|it| it.health == Health::Healthy);
            let inside = self.view_of(cluster).and_then(|view| match view {
                Ok(view) => self.trouble_in(cluster, view, is_healthy),
                Err(why) => Some(Finding::note(format!("its pods and events cannot be read: {why}"))),
            });
            for finding in [standing].into_iter().chain(inside) {
                diagnosis.add(Stage::Member, Finding { cluster: Some(cluster.to_owned()), ..finding });
            }
        }
    }

    fn view_of(&self, cluster: &str) -> Option<&Result<super::MemberView, String>> {
        self.snapshot.member_views.get(&(self.id.clone(), cluster.to_owned()))
    }

    fn standing_in(&self, name: &str, work: Option<&Work>, plan: &WorkPlan) -> Finding {
        if let Some(failure) = plan.failures.get(name) {
            let finding = Finding::blocked("RenderFailed", format!("its manifest cannot be made: {failure}"));
            return finding.next("correct the rule that it names, or the object", self.describe());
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
            let unknown = Finding::blocked("UnknownCluster", "there is no such cluster");
            return unknown.next("correct the placement", self.edit_policy());
        };
        if !cluster.is_ready() {
            return not_ready(cluster);
        }
        let Some(work) = work else {
            if let Some(held) = plan.held.first().filter(|_| plan.writes.iter().all(|new| new.cluster() != name)) {
                return self.under_way(format!("it does not start while its copy in {} is held", held.cluster_name));
            }
            let why = self.binding.and_then(|binding| report_from(binding, name));
            let why = why.map(|report| format!(": {}", report.applied_message)).unwrap_or_default();
            return self.under_way(format!("the hub has not written its Work{why}"));
        };
        if let Some(withheld) = work.withheld_removal() {
            return Finding::blocked("RemovalWithheld", format!("its copy is not removed: {}", withheld.message))
                .next("lift what holds it. This lists every pause and brake", command(&["doctor"]));
        }
        if work.metadata.is_terminating() || plan.removals.iter().any(|removed| removed.cluster() == name) {
            return self.under_way("its copy is on the way out");
        }
        if work.is_only_dry_run() {
            return match work.current_condition(ACCEPTED).filter(|it| !it.is_true()) {
                Some(refused) => self.refused_in(name, "a dry run was refused", &refused.message),
                None => self.under_way("it starts when its old copy has stopped"),
            };
        }
        if let Some(obstacle) = self.obstacle_to_writes(work, cluster.is_paused()) {
            return obstacle;
        }
        if let Some(written) =
            plan.writes.iter().find(|written| written.cluster() == name).filter(|it| differs(work, it))
        {
            let authorized = self.binding.and_then(|binding| binding.status.as_ref()?.conditions.find(AUTHORIZED));
            if authorized.is_some_and(|refusal| refusal.reason == "PolicyIgnored") {
                // This plan has applied the override that the hub ignores.
                return self.reported(work);
            }
            let behind = self.behind_in(name).filter(|_| written.spec.workload != work.spec.workload);
            if let Some(behind) = behind {
                return Finding::note(format!("{behind}: {}", self.reported(work).message));
            }
            return self.under_way("its Work does not have the last change yet");
        }
        self.reported(work)
    }

    fn obstacle_to_writes(&self, work: &Work, is_paused_by_name: bool) -> Option<Finding> {
        if work.is_suspended() {
            let finding = Finding::blocked("Suspended", "dispatching is suspended, by its policy's spec.suspension");
            return Some(finding.next("end the suspension", self.patch_policy(&json!({"suspension": null}))));
        }
        if let Some(paused) = work.current_condition(DISPATCHING).filter(|dispatching| !dispatching.is_true()) {
            let resume = if is_paused_by_name { command(&["resume", work.cluster()]) } else { command(&["resume"]) };
            return Some(match paused.reason.as_str() {
                "Paused" => Finding::blocked("Paused", "writes to the cluster are paused")
                    .next("end the pause once its reason is gone", resume),
                _ => self.under_way(&paused.message),
            });
        }
        if let Some(fight) = work.status.as_ref().and_then(|status| status.conditions.find(convoy_api::CONTESTED)) {
            return Some(
                Finding::blocked("Contested", &fight.message)
                    .next("leave the field to that writer", self.edit_policy()),
            );
        }
        let drifted = Finding::blocked("Drifted", "it was changed in the member, and is left so");
        let advice = "undo the change there, or make it on the hub. This shows it";
        work.has_drifted().then(|| drifted.next(advice, command_on("diff", self.id, &[])))
    }

    fn reported(&self, work: &Work) -> Finding {
        let name = work.cluster();
        match work.current_condition(APPLIED) {
            None => return self.under_way("the member has not reported yet"),
            Some(failed) if !failed.is_true() => return self.refused_in(name, "it was not applied", &failed.message),
            Some(_) => {}
        }
        let (collected, reflected, kind) = (work.reported(), reflected(work), &self.template.reference);
        let look = |finding: Finding| finding.symptom().next("look at it in the member", describe_in(name, self.id));
        if let Some(trouble) = job_trouble(&kind.api_version, &kind.kind, &reflected) {
            return look(trouble);
        }
        let pods = ready_pods(work, &reflected);
        let copy = work.manifest().filter(|it| self.planner.interpreter.judges_by_convention(it)).map(|mut copy| {
            copy["metadata"]["generation"] = collected.map_or(0, |collected| collected.generation).into();
            copy["status"] = reflected.clone();
            copy
        });
        let is_silent = copy.is_some() && reflected.is_null();
        let is_new = collected.and_then(|it| it.unhealthy_since).is_some_and(|since| self.now < since + TIME_TO_START);
        match collected.map(|collected| collected.health).unwrap_or_default() {
            Health::Healthy if is_silent => Finding::ok("applied, and taken to be healthy, as it has no status"),
            Health::Unknown if is_silent => {
                look(Finding::waiting("Starting", "applied, but no controller has given it a status yet"))
            }
            Health::Healthy => Finding::ok(sentence("applied and healthy", pods)),
            Health::Unknown => look(Finding::waiting("Starting", "applied, but its health is not known yet")),
            Health::Unhealthy => {
                let is_starting = is_new && pods.is_some() && self.view_of(name).is_some_and(Result::is_ok);
                let faults = items(&reflected["conditions"]).iter().filter(|condition| is_fault(condition));
                let faults = faults.filter_map(|fault| fault["message"].as_str().map(str::to_owned));
                let cause = pods.or_else(|| convention_fault(copy.as_ref()?));
                let (state, reason) =
                    if is_starting { (State::Waiting, "Starting") } else { (State::Blocked, "Unhealthy") };
                look(Finding::new(state, reason, sentence("applied, but not healthy", cause.into_iter().chain(faults))))
            }
        }
    }
}

fn reflected(work: &Work) -> Value {
    work.reported().and_then(|collected| collected.status.as_ref()?.parse().ok()).unwrap_or_default()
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

fn sentence(head: &str, details: impl IntoIterator<Item = String>) -> String {
    [head.to_owned()].into_iter().chain(details).collect::<Vec<_>>().join("; ")
}

fn is_fault(condition: &Value) -> bool {
    let tells_of_failure = condition["type"].as_str().is_some_and(|kind| kind.contains("Fail"));
    condition["status"] == if tells_of_failure { "True" } else { "False" }
}

fn ready_pods(work: &Work, status: &Value) -> Option<String> {
    let manifest = work.manifest()?;
    let (ready, wanted) = match manifest["kind"].as_str()? {
        "DaemonSet" => (&status["numberReady"], status["desiredNumberScheduled"].as_i64()?),
        "Deployment" | "ReplicaSet" | "StatefulSet" => {
            (&status["readyReplicas"], manifest["spec"]["replicas"].as_i64()?)
        }
        _ => return None,
    };
    Some(format!("{} of {wanted} pods are ready", ready.as_i64().unwrap_or_default()))
}
