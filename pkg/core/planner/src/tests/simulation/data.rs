//! The claims and the members' own objects in a history. None may be lost, and no replica may leave its claims unasked.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{GroupVersionKind, MovePhase, PurgeMode, ResourceBinding, Work};
use fastrand::Rng;
use serde_json::json;

use super::History;
use super::judge::Breach;
use crate::tests::hub::{CLUSTERS, Hub, position};
use crate::{ObservedState, PinnedRevisions, Template, WorkInputs, with_removal_cause};

#[derive(Default)]
pub(super) struct Data {
    /// The user never scales down, so no claim at all may go.
    pub only_grows: bool,
    /// By how many replicas the user has scaled down in all.
    scaled_down_by: i32,
    last_replicas: i32,
    /// The claim that a Deployment's pods share, which follows them as a dependency.
    shared: Option<(Option<ResourceBinding>, Vec<Arc<Work>>)>,
    /// How many passes held a replica for its claims, and how many found a move given up.
    pub held: u32,
    pub returned: u32,
}

impl Data {
    /// Gives two in three StatefulSets, and one in three Deployments, claims.
    pub fn choose(mut hub: Hub, random: &mut Rng) -> (Hub, Self) {
        let mut data = Self { only_grows: random.bool(), ..Self::default() };
        let policy = |random: &mut Rng| if random.bool() { "Delete" } else { "Retain" };
        if hub.template["kind"] == "StatefulSet" && random.u8(..3) > 0 {
            hub = hub.with_claim_template(policy(random), policy(random));
        } else if hub.template["kind"] == "Deployment" && random.u8(..3) == 0 {
            hub.template["spec"]["template"]["spec"]["volumes"] =
                json!([{"persistentVolumeClaim": {"claimName": "shared"}}]);
            hub.policy["spec"]["propagateDeps"] = true.into();
            data.shared = Some(Default::default());
        }
        hub.allow_leaving_data(random.bool());
        (hub, data)
    }
}

impl History {
    pub(super) fn disturb_data(&mut self, cluster: &str, on: bool) {
        match self.random.u8(..4) {
            0 => self.hub.member(cluster).volumes.cannot_bind = on,
            1 => self.hub.member(cluster).refuses = on,
            2 => self.hub.member(cluster).volumes.own.push(json!({"metadata": {"name": "local-prices"}})),
            _ => {
                self.hub.allow_leaving_data(on);
            }
        }
    }

    /// A stop-first move runs out of time only if it has come far enough before, which chance alone rarely arranges.
    pub(super) fn outwait_move_sometimes(&mut self) -> Result<(), Breach> {
        let is_moving =
            self.hub.binding.as_ref().unwrap().move_record().is_some_and(|it| it.phase != MovePhase::Returned);
        if is_moving && self.random.u8(..8) == 0 {
            let cluster = CLUSTERS[self.random.usize(..3)];
            self.hub.member(cluster).is_broken = true;
            self.calm()?;
            self.hub.wait(600);
            self.pass(true)?;
        }
        Ok(())
    }

    /// To be called after each pass over the workload.
    pub(super) fn follow_data(&mut self) {
        let (replicas, binding) = (self.spec().replicas, self.hub.binding.as_ref().unwrap());
        let data = &mut self.data;
        data.scaled_down_by += (std::mem::replace(&mut data.last_replicas, replicas) - replicas).max(0);
        data.held += u32::from(self.hub.held.iter().any(|copy| copy.reason == "BoundClaims"));
        data.returned += u32::from(binding.move_record().is_some_and(|record| record.phase == MovePhase::Returned));
        self.propagate_shared_claim();
    }

    /// One pass over the shared claim, and each member's answer to it.
    fn propagate_shared_claim(&mut self) {
        let (Some((binding, works)), hub) = (&mut self.data.shared, &mut self.hub) else { return };
        let (kind, meta) = (GroupVersionKind::new("v1", "PersistentVolumeClaim"), convoy_api::named("shop", "shared"));
        let template =
            Template::new(&kind, &meta, "", json!({"apiVersion": "v1", "kind": kind.kind, "metadata": meta}));
        let (claimed, parent) = (hub.planner.claim(&meta, "", &[], None, |_, _| None), hub.binding.clone().unwrap());
        let mut needed_in: BTreeSet<_> = hub.works.iter().map(|work| work.cluster().to_owned()).collect();
        needed_in.extend(parent.move_record().into_iter().flat_map(|record| record.from).map(|origin| origin.name));
        let bound = hub.planner.bind(&template, &claimed, &[parent.into()], binding.as_ref(), String::new);
        *binding = Some(bound.unwrap().unwrap().binding);
        let at = ObservedState { template: &template, works, fleet: &hub.fleet, is_refused: false, now: hub.now };
        let (binding, pins) = (binding.as_ref(), &PinnedRevisions::default());
        let work_inputs = WorkInputs {
            limits: &crate::Limits::default(),
            binding,
            overrides: &[],
            needed_in: &needed_in,
            goes_everywhere: false,
            is_blocked: false,
            pins,
        };
        let plan = hub.planner.works(&at, &work_inputs, String::new);
        for work in &plan.removals {
            works.retain(|other| other.cluster() != work.cluster());
            Self::remove_shared_claim(hub, work);
        }
        for work in plan.writes {
            works.retain(|other| other.cluster() != work.cluster());
            works.push(work.into());
        }
        for work in works {
            let volumes = &mut hub.member(work.cluster()).volumes;
            volumes.provide("shared");
            let status = json!({"phase": if volumes.bound().is_empty() { "Pending" } else { "Bound" }});
            let reported = convoy_api::ManifestStatus { status: Some((&status).into()), ..Default::default() };
            Arc::make_mut(work).status.get_or_insert_default().manifest_statuses = vec![reported];
        }
    }

    fn remove_shared_claim(hub: &mut Hub, work: &Work) {
        let volumes = &mut hub.member(work.cluster()).volumes;
        let is_stored = convoy_storage::is_stored_data("v1", "PersistentVolumeClaim", &volumes.claims["shared"]);
        if volumes.is_unguarded || !is_stored || work.removal_cause().is_some() {
            volumes.delete("shared");
        }
    }

    /// To be called after a write that lowered the cluster's replicas from `before`.
    pub(super) fn judge_departure(&self, cluster: &str, old: &Work, before: i32) -> Result<(), Breach> {
        let claims = old.reported().and_then(|reported| reported.claims.as_ref()).filter(|claims| claims.count > 0);
        let with_claims = claims.map_or(0, |claims| claims.replicas.unwrap_or(i32::MAX)).min(before);
        let (spec, binding) = (self.spec(), self.hub.binding.as_ref().unwrap());
        let is_direct = |task: &convoy_api::GracefulEvictionTask| {
            task.from_cluster == cluster && task.purge_mode == Some(PurgeMode::Directly)
        };
        let is_allowed = convoy_safe_removal::may_leave_claims(&self.hub.observed_state().template.object)
            || spec.graceful_eviction_tasks.iter().any(is_direct)
            || binding.move_record().is_some_and(|record| record.phase == MovePhase::Returned);
        let is_to_be_replaced = if spec.is_divided() {
            CLUSTERS.iter().map(|name| self.allowed(name)).sum::<i32>() < spec.replicas
        } else {
            self.allowed(cluster) < spec.replicas && spec.clusters.iter().any(|target| self.allowed(&target.name) == 0)
        };
        if self.allowed(cluster) < with_claims && is_to_be_replaced && !is_allowed {
            Err(Breach::LeftItsClaims)
        } else {
            Ok(())
        }
    }

    /// Only `whenScaled: Delete` may take claims, and no more from a member than the user has scaled down by.
    pub(super) fn judge_losses(&self) -> Result<(), Breach> {
        let deletes = self.hub.template["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
        let most = if deletes { self.data.scaled_down_by.try_into().unwrap() } else { 0 };
        if self.hub.members.iter().any(|member| member.volumes.lost.len() > most) {
            Err(Breach::DataLost)
        } else {
            Ok(())
        }
    }

    /// The history's last event: the user deletes the namespace on the hub.
    pub(super) fn delete_namespace(&mut self) -> Result<(), Breach> {
        for work in self.hub.works.clone() {
            self.hub.delete(&with_removal_cause(&work, None, None));
        }
        for work in self.data.shared.take().map(|(_, works)| works).unwrap_or_default() {
            Self::remove_shared_claim(&mut self.hub, &work);
        }
        for cluster in CLUSTERS {
            let losses = self.hub.members[position(cluster)].volumes.lost.len();
            self.hub.apply(cluster);
            let volumes = &mut self.hub.member(cluster).volumes;
            let is_needed = !volumes.bound().is_empty() || !volumes.own.is_empty();
            let is_removed = volumes.remove_namespace(cluster);
            if volumes.lost.len() > losses {
                return Err(if is_removed && is_needed { Breach::NamespaceWiped } else { Breach::DataLost });
            } else if !is_removed && !is_needed {
                return Err(Breach::Unsettled);
            }
        }
        Ok(())
    }
}

#[test]
fn with_safe_removal_off_claims_and_members_own_objects_are_lost() {
    let breaches = (0..300).filter_map(|seed| {
        let mut history = History::new("SafeRemoval=false", seed);
        history.judges_only_data = true;
        history.run().err()
    });
    assert_eq!(breaches.collect::<BTreeSet<_>>(), [Breach::DataLost, Breach::NamespaceWiped].into());
}
