//! A Work's status, from the outcome of applying it and the member's objects.

use convoy_api::loose::text;
use convoy_api::{
    APPLIED, Condition, Conditions, DISPATCHING, Health, INTERPRETED, ManifestIdentifier, ManifestStatus, Metadata,
    PendingRestart, READABLE, RawJson, Receipt, Work, WorkStatus, keys, whole_seconds_up,
};
use convoy_interpreter::{Interpreter, expires, has_finished};
use jiff::Timestamp;
use serde_json::Value;

use crate::apply::Restart;
use crate::apply::manifest::{identifier, template_uid};

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    Applied,
    /// A write is needed, but dispatching is suspended.
    Withheld,
    /// A write is needed, but writes to the member are paused.
    Paused,
    Failed(String),
    /// The manifest was applied, and the member's object has since drifted by this diff. The drift is not repaired.
    Drifted(String),
    /// Applying would start replicas that must not run twice, and the hub has not allowed that yet.
    AwaitsRestart(Restart),
}

/// The state of one manifest after a reconcile.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub progress: Progress,
    /// The receipt of the last apply that succeeded.
    pub receipt: Option<Receipt>,
}

/// Builds the Work's status. Also returns the reason and message of each interpreter failure.
///
/// `manifests` has an entry for each manifest, in order: its outcome, and the member's object if the Work owns it.
pub fn work_status(
    work: &Work,
    manifests: &[(Outcome, Option<Value>)],
    interpreter: &Interpreter,
    now: Timestamp,
) -> (WorkStatus, Vec<(&'static str, String)>) {
    let mut conditions = work.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
    conditions.unset(READABLE);
    conditions.unset(convoy_api::REMOVABLE);
    let dispatching = if work.is_suspended() {
        Condition::new(DISPATCHING, false, "SuspendDispatching", "Work dispatching is in a suspended state.", now)
    } else if manifests.iter().any(|(outcome, _)| outcome.progress == Progress::Paused) {
        Condition::new(
            DISPATCHING,
            false,
            "Paused",
            "Writes to the cluster are paused; `convoyctl resume` ends that",
            now,
        )
    } else if manifests.iter().any(|(outcome, _)| matches!(outcome.progress, Progress::AwaitsRestart(_))) {
        let message = "It must not run twice, so the hub first checks that no other cluster runs what is missing here";
        Condition::new(DISPATCHING, false, "RestartPending", message, now)
    } else {
        Condition::new(DISPATCHING, true, "Dispatching", "Work is being dispatched to member clusters.", now)
    };
    for condition in applied(manifests, now).into_iter().chain([dispatching]) {
        conditions.set(condition.at_generation(work.metadata.generation()));
    }

    let mut manifest_statuses = Vec::new();
    let mut faults = Vec::<(&str, String)>::new();
    for (ordinal, (json, (outcome, live))) in work.spec.workload.manifests.iter().zip(manifests).enumerate() {
        let drift = if let Progress::Drifted(diff) = &outcome.progress { diff.clone() } else { String::new() };
        let head = ManifestStatus {
            identifier: identifier(ordinal, json.reference()),
            receipt: outcome.receipt.clone(),
            drift,
            pending_restart: pending_restart(work, &outcome.progress, now),
            ..ManifestStatus::default()
        };
        let Some(live) = live else {
            // Keep reporting a deleted object that is deliberately not recreated. Without its stored receipt, the
            // executor would create the object again after a restart.
            if crate::apply::Manifest::new(work, json).is_ok_and(|manifest| manifest.has_finished(work)) {
                manifest_statuses.extend(work.reported().cloned());
            } else if !head.drift.is_empty()
                || head.pending_restart.is_some()
                || head.receipt.is_some() && json.parse().is_ok_and(|manifest| expires(&manifest))
            {
                let unhealthy_since = Some(unhealthy_since(work, ordinal, now));
                manifest_statuses.push(ManifestStatus { health: Health::Unhealthy, unhealthy_since, ..head });
            }
            continue;
        };
        let status = interpreter.reflect_status(live).unwrap_or_else(|error| {
            faults.push(("ReflectStatusFailed", error.to_string()));
            None
        });
        let health = interpreter.health(live).unwrap_or_else(|error| {
            faults.push(("InterpretHealthFailed", error.to_string()));
            Health::Unknown
        });
        let is_mirrored =
            status.is_some() && interpreter.mirrors_status(text(&live["apiVersion"]), text(&live["kind"]));
        manifest_statuses.push(ManifestStatus {
            generation: live["metadata"]["generation"].as_i64().filter(|_| is_mirrored).unwrap_or(0),
            status: status.filter(Value::is_object).as_ref().map(RawJson::from),
            health,
            unhealthy_since: (health == Health::Unhealthy).then(|| unhealthy_since(work, ordinal, now)),
            finished_for: has_finished(text(&live["apiVersion"]), text(&live["kind"]), &live["status"])
                .then(|| template_uid(live).to_owned())
                .filter(|uid| !uid.is_empty()),
            held: live["metadata"]["labels"][keys::HOLD].is_string(),
            ..head
        });
    }
    if work.is_suspended() || manifests.iter().any(|(outcome, _)| outcome.progress != Progress::Applied) {
        // The status is the only record of a dropped object, and none is removed until all the others are applied.
        manifest_statuses.extend(dropped(work).map(|reported| ManifestStatus {
            identifier: ManifestIdentifier { ordinal: -1, ..reported.identifier.clone() },
            ..reported.clone()
        }));
    }
    match faults.first() {
        Some((reason, message)) => conditions.set(Condition::new(INTERPRETED, false, reason, message, now)),
        None => conditions.unset(INTERPRETED),
    }
    let repairs = work.status.as_ref().map(|status| status.repairs.clone()).unwrap_or_default();
    (WorkStatus { conditions, manifest_statuses, repairs }, faults)
}

/// The objects that the status of a hand-written Work lists, and that its spec no longer has.
pub fn dropped(work: &Work) -> impl Iterator<Item = &ManifestStatus> {
    let status = work.status.iter().filter(|_| !crate::render::belongs_to_binding(work));
    status.flat_map(|status| &status.manifest_statuses).filter(|reported| {
        let mut wanted = work.spec.workload.manifests.iter().map(|json| identifier(0, json.reference()));
        let it = &reported.identifier;
        !wanted.any(|kept| {
            (&kept.group, &kept.kind, &kept.namespace, &kept.name) == (&it.group, &it.kind, &it.namespace, &it.name)
        })
    })
}

fn pending_restart(work: &Work, progress: &Progress, now: Timestamp) -> Option<PendingRestart> {
    let Progress::AwaitsRestart(Restart { token, replicas }) = progress.clone() else { return None };
    let earlier = work.reported().and_then(|reported| reported.pending_restart.as_ref());
    let since = earlier.filter(|earlier| earlier.token == token).map_or(now, |earlier| earlier.since);
    Some(PendingRestart { token, replicas, since })
}

fn unhealthy_since(work: &Work, ordinal: usize, now: Timestamp) -> Timestamp {
    let mut earlier = work.status.iter().flat_map(|status| &status.manifest_statuses);
    let earlier = earlier.find(|status| usize::try_from(status.identifier.ordinal) == Ok(ordinal));
    earlier.and_then(|status| status.unhealthy_since).unwrap_or(whole_seconds_up(now))
}

/// Returns the Applied condition, or `None` while a write is withheld. The existing condition then stays as it was, at
/// its older generation.
fn applied(manifests: &[(Outcome, Option<Value>)], now: Timestamp) -> Option<Condition> {
    let mut errors = Vec::new();
    for (outcome, _) in manifests {
        match &outcome.progress {
            Progress::Applied | Progress::Drifted(_) => {}
            Progress::Withheld | Progress::Paused | Progress::AwaitsRestart(_) => return None,
            Progress::Failed(error) => errors.push(error.as_str()),
        }
    }
    if errors.is_empty() {
        return Some(Condition::new(APPLIED, true, "AppliedSuccessful", "Manifest has been successfully applied", now));
    }
    let all = manifests.len();
    let good = all - errors.len();
    let message = format!("Failed to apply all manifests ({good}/{all}): {}", errors.join("; "));
    Some(Condition::new(APPLIED, false, "AppliedFailed", message, now))
}
