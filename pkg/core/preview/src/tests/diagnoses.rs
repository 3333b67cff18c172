use std::collections::BTreeSet;

use convoy_api::{
    APPLIED, Condition, Health, ManifestStatus, READY, ResourceBinding, SCHEDULED, TemplateId, Work, WorkStatus,
};
use convoy_planner::{ScheduleInputs, ScheduleResult, WorkInputs};

use super::*;
use crate::{Diagnosis, State, diagnose};

fn web() -> TemplateId {
    TemplateId::new("apps/v1", "Deployment", "shop", "web")
}

/// The snapshot after the hub has reconciled `web`, and each member has reported it healthy.
fn delivered(spec: Value, others: &[Value]) -> HubSnapshot {
    let (mut snapshot, planner, id) =
        (snapshot(&[&[deployment("web", 2), policy("web", spec)], others].concat()), planner(), web());
    for cluster in snapshot.clusters.values_mut().map(Arc::make_mut) {
        cluster.status.as_mut().unwrap().conditions.push(Condition::new(READY, true, "", "", NOW));
    }
    let (stored, policies) = (&snapshot.templates[&id], snapshot.policies().cloned().collect::<Vec<_>>());
    let candidates = planner.candidates(&id, &stored.template.meta, &policies, "", |_| true);
    let claimed = planner.claim(&stored.template.meta, &stored.content_hash, &candidates, None, |_, _| None);
    snapshot.templates.get_mut(&id).unwrap().template.meta = claimed.marked.clone();
    let template = &snapshot.templates[&id].template;
    let Some(bound) = planner.bind(template, &claimed, &[], None, String::new).unwrap() else { return snapshot };
    let (mut binding, fleet) = (bound.binding, snapshot.clusters.values().cloned().collect());
    let verdict = planner.schedule(&mut binding, &ScheduleInputs::new(&fleet, NOW));
    let around = WorkInputs {
        limits: &convoy_planner::Limits::default(),
        pins: &convoy_planner::PinnedRevisions::default(),
        binding: Some(&binding),
        overrides: &snapshot.overrides().cloned().collect::<Vec<_>>(),
        needed_in: &BTreeSet::new(),
        goes_everywhere: false,
        is_blocked: false,
    };
    let works = planner
        .works(
            &convoy_planner::ObservedState { template, works: &[], fleet: &fleet, is_refused: false, now: NOW },
            &around,
            String::new,
        )
        .writes
        .into_iter();
    let works: Vec<_> = works.map(|work| Arc::new(Work { status: Some(report(true, 2)), ..work })).collect();
    binding.status.get_or_insert_default().conditions.extend(verdict.map(|verdict| match verdict {
        ScheduleResult::Scheduled { .. } => Condition::new(SCHEDULED, true, "", "", NOW),
        ScheduleResult::Unschedulable { reason, message } => Condition::new(SCHEDULED, false, reason, message, NOW),
    }));
    snapshot.bindings.insert(id.clone(), Arc::new(binding));
    snapshot.works.insert(id, works);
    snapshot
}

fn report(applied: bool, ready: i32) -> WorkStatus {
    let health = if ready == 2 { Health::Healthy } else { Health::Unhealthy };
    let status = Some((&json!({"readyReplicas": ready})).into());
    WorkStatus {
        conditions: vec![Condition::new(APPLIED, applied, "", "exceeded quota", NOW)],
        manifest_statuses: vec![ManifestStatus { status, health, ..ManifestStatus::default() }],
        repairs: Vec::new(),
    }
}

fn of(snapshot: &HubSnapshot, id: &TemplateId) -> Diagnosis {
    diagnose(&planner(), snapshot, id, NOW).unwrap()
}

/// Each obstacle to `web` starts as the expected one does.
#[track_caller]
fn assert_obstacles(snapshot: &HubSnapshot, expected: &[&str]) {
    let diagnosis = of(snapshot, &web());
    let obstacles = diagnosis.findings.iter().filter(|it| matches!(it.state, State::Blocked | State::Waiting));
    let found: Vec<_> =
        obstacles.map(|it| format!("{} {}", it.cluster.as_deref().unwrap_or("-"), it.message)).collect();
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(|(it, start)| it.starts_with(start));
    assert!(agree, "{found:#?}");
    assert_eq!(diagnosis.healthy, expected.is_empty());
}

#[test]
fn a_healthy_object_shows_each_clusters_room_and_share() {
    let snapshot = delivered(json!({"placement": on(&["east"])}), &[]);
    assert_obstacles(&snapshot, &[]);
    let Diagnosis { clusters, estimate, .. } = of(&snapshot, &web());
    assert_eq!(clusters[0].to_string(), "east: gets 2; had room for 10 more, limited by pods");
    assert!(clusters[1].refused.as_ref().unwrap().contains("affinity"));
    assert_eq!(estimate, Some("general"));
}

#[test]
fn policies_that_come_close_say_why_they_miss() {
    let selecting = |name, selector| policy(name, json!({"resourceSelectors": [selector]}));
    let back = json!({"matchLabels": {"tier": "back"}});
    let snapshot = snapshot(&[
        deployment("web", 2),
        selecting("labels", json!({"apiVersion": "apps/v1", "kind": "Deployment", "labelSelector": back})),
        selecting("version", json!({"apiVersion": "v1", "kind": "Deployment", "name": "web"})),
        selecting("far", json!({"apiVersion": "v1", "kind": "Service"})),
    ]);
    assert_eq!(
        of(&snapshot, &web()).findings.into_iter().map(|it| it.message).collect::<Vec<_>>(),
        [
            "no policy selects it. The nearest is PropagationPolicy shop/labels: resourceSelectors[0] needs the label \
             tier=back (it is front)",
            "PropagationPolicy shop/version: resourceSelectors[0] selects the apiVersion v1, not apps/v1",
        ]
    );
}

#[test]
fn a_skipped_namespace_is_named() {
    let mut dns = deployment("dns", 1);
    dns["metadata"]["namespace"] = "kube-system".into();
    let diagnosis = of(&snapshot(std::slice::from_ref(&dns)), &TemplateId::of(&dns));
    assert!(diagnosis.findings[0].message.starts_with("kube-system is a skipped namespace"));
}

#[test]
fn each_way_for_a_policy_to_hold_an_object_back_is_named() {
    for (spec, obstacle) in [
        (json!({"activationPreference": "Lazy"}), "- PropagationPolicy shop/web holds it, but is Lazy"),
        (json!({"dependentOverrides": ["mirror"]}), "- PropagationPolicy shop/web selects it, but it waits for"),
        (json!({"schedulerName": "volcano"}), "- it is left to the scheduler volcano"),
        (json!({"suspension": {"dispatchingOnClusters": {"clusterNames": ["west"]}}}), "west dispatching is suspended"),
    ] {
        assert_obstacles(&delivered(spec, &[]), &[obstacle]);
    }
    let unclaimed = snapshot(&[deployment("web", 2), policy("web", json!({}))]);
    assert_obstacles(&unclaimed, &["- PropagationPolicy shop/web selects it, but the hub has not acted"]);
    let mut suspended = delivered(json!({"schedulerName": "volcano"}), &[]);
    let binding: &mut ResourceBinding = Arc::make_mut(suspended.bindings.get_mut(&web()).unwrap());
    binding.spec.suspension.get_or_insert_default().scheduling = Some(true);
    assert_obstacles(&suspended, &["- scheduling is suspended"]);
}

#[test]
fn a_misspelt_cluster_is_the_cause_only_if_nothing_else_takes_the_object() {
    let explanation = "the policy names a cluster that it cannot use: eats does not exist (did you mean east?)";
    let refused = delivered(json!({"placement": on(&["eats"])}), &[]);
    assert_obstacles(&refused, &["- 0/3 clusters are available", &format!("- {explanation}")]);
    let cause = of(&refused, &web()).cause.unwrap();
    assert_eq!(cause.message, explanation);
    assert_eq!(cause.next.unwrap().command.unwrap(), "convoyctl edit propagationpolicy.policy.karmada.io/web -n shop");

    let partly = of(&delivered(json!({"placement": on(&["eats", "west"])}), &[]), &web());
    assert_eq!((partly.healthy, partly.cause.unwrap().state), (true, State::Note));
    assert_eq!(partly.clusters[0].cluster, "west");
}

#[test]
fn only_the_pods_of_the_copy_and_only_causes_that_still_hold_count() {
    let mut snapshot = delivered(json!({"placement": on(&["east"])}), &[]);
    Arc::make_mut(&mut snapshot.works.get_mut(&web()).unwrap()[0]).status = Some(report(true, 1));
    let owned = |uid: &str, owner: &str, status: Value| json!({"metadata": {"name": uid, "uid": uid, "ownerReferences": [{"uid": owner}]}, "status": status});
    let crashing = json!({"containerStatuses": [{"name": "web", "state": {"terminated": {"exitCode": 3, "reason": "Err\u{1b}[2J"}}}]});
    let evicted = owned("old", "set", json!({"phase": "Failed", "reason": "Evicted"}));
    let mut cause_with = |pods: Vec<Value>| {
        let (object, controllers) = (json!({"metadata": {"uid": "copy"}}), vec![owned("set", "copy", json!({}))]);
        let stale = json!({"involvedObject": {"uid": "set"}, "reason": "FailedCreate", "message": "exceeded quota"});
        let view = crate::MemberView { object, controllers, pods, warnings: vec![stale], claims: Vec::new() };
        snapshot.member_views.insert((web(), "east".into()), Ok(view));
        of(&snapshot, &web()).cause.unwrap()
    };
    let starting = owned("new", "set", json!({"phase": "Pending"}));
    assert_eq!(
        cause_with(vec![owned("other", "another", crashing.clone()), evicted.clone(), starting]).reason,
        "Unhealthy"
    );
    assert_eq!(cause_with(vec![evicted]).reason, "PodFailed");
    let cause = cause_with(vec![owned("a b", "set", crashing)]);
    assert_eq!(cause.message, "in east, container web has ended with exit code 3 (Err [2J)");
    assert_eq!(cause.next.unwrap().command.unwrap(), "convoyctl logs 'pod/a b' -n shop -C east -c web");
}

#[test]
fn each_member_has_its_own_obstacle() {
    let mut snapshot = delivered(json!({}), &[override_that_fails_in_west()]);
    let works = snapshot.works.get_mut(&web()).unwrap();
    Arc::make_mut(&mut works[0]).status = Some(report(false, 0));
    Arc::make_mut(&mut works[1]).status = Some(report(true, 1));
    let mut expected = [
        "east it was not applied: exceeded quota",
        "north applied, but not healthy; 1 of 2 pods are ready",
        "west its manifest cannot be made: OverridePolicy shop/broken",
    ];
    assert_obstacles(&snapshot, &expected);
    Arc::make_mut(snapshot.clusters.get_mut("east").unwrap()).status.as_mut().unwrap().conditions.clear();
    expected[0] = "east the cluster is not Ready";
    assert_obstacles(&snapshot, &expected);
}

#[test]
fn health_from_before_the_last_edit_does_not_count() {
    let mut snapshot = delivered(json!({"placement": on(&["east"])}), &[]);
    snapshot.templates.get_mut(&web()).unwrap().template.object["spec"]["paused"] = true.into();
    assert_obstacles(&snapshot, &["east its Work does not have the last change yet"]);
}

#[test]
fn a_dependency_names_its_parents() {
    let snapshot = delivered(json!({"propagateDeps": true}), &[prices()]);
    let diagnosis = of(&snapshot, &TemplateId::new("v1", "ConfigMap", "shop", "prices"));
    assert_eq!(diagnosis.findings[0].message, "required by Deployment shop/web");
}
