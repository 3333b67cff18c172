//! Rollouts, one rule at a time.

use convoy_api::{RevisionOutcome, RolloutPhase};
use convoy_rollout::{HISTORY_LIMIT, RolloutAction, RolloutActionError};
use serde_json::{Value, json};

use super::hub::{CLUSTERS, Hub};
use super::staging::stage;

const APPROVE: RolloutAction = RolloutAction::Approve { stage: None, revision: None, now: false };

/// East is the canary, with the settings of `canary`, and the other two follow with those of `rest`.
fn staged(canary: &Value, rest: &Value, on_failure: &str) -> Hub {
    let (mut hub, mut stages) = (Hub::new(""), json!([stage("canary", &["east"]), {"name": "rest"}]));
    for (position, settings) in [canary, rest].into_iter().enumerate() {
        stages[position].as_object_mut().unwrap().extend(settings.as_object().cloned().unwrap_or_default());
    }
    hub.set(2, &CLUSTERS, false);
    hub.stage_by(&stages, on_failure);
    release(&mut hub, "v1");
    hub
}

fn plain(on_failure: &str) -> Hub {
    staged(&Value::Null, &Value::Null, on_failure)
}

fn release(hub: &mut Hub, image: &str) {
    hub.set_image(image);
    hub.settle();
}

fn after(hub: &mut Hub, seconds: i64) {
    hub.wait(seconds);
    hub.settle();
}

#[track_caller]
fn assert_at(hub: &Hub, phase: RolloutPhase, images: [&str; 3]) {
    let expected: Value = CLUSTERS.into_iter().zip(images).filter(|(_, image)| !image.is_empty()).collect();
    assert_eq!((hub.progress().phase, hub.images()), (phase, expected), "{:#?}", hub.progress());
}

#[test]
fn a_failure_pauses_until_it_is_retried_undone_or_edited_back() {
    let mut hub = plain("Pause");
    release(&mut hub, "bad");
    after(&mut hub, 59);
    assert_at(&hub, RolloutPhase::Progressing, ["bad", "v1", "v1"]);
    after(&mut hub, 1);
    assert_at(&hub, RolloutPhase::Failed, ["bad", "v1", "v1"]);
    assert!(hub.progress().message.contains("not healthy in east within 60s: 0 of 2 pods"), "{:?}", hub.progress());

    hub.request_rollout_action(&RolloutAction::Resume).unwrap();
    after(&mut hub, 0);
    assert_at(&hub, RolloutPhase::Progressing, ["bad", "v1", "v1"]);
    hub.request_rollout_action(&RolloutAction::Undo { to: None }).unwrap();
    after(&mut hub, 0);
    assert_at(&hub, RolloutPhase::RolledBack, ["v1"; 3]);
    assert_eq!(
        hub.request_rollout_action(&RolloutAction::Undo { to: None }),
        Err(RolloutActionError::AlreadyUndone(1))
    );
    release(&mut hub, "v1");
    assert_eq!((hub.progress().phase, hub.progress().revision), (RolloutPhase::Complete, 1));
}

#[test]
fn a_cluster_that_waits_for_its_turn_is_not_written_to_but_still_scales() {
    let mut hub = plain("Pause");
    hub.template["metadata"]["generation"] = 7.into();
    hub.template["metadata"]["annotations"][convoy_api::keys::LAST_APPLIED] = "seven".into();
    hub.settle();
    let waiting = hub.work_in("west").cloned();
    hub.template["metadata"]["generation"] = 8.into();
    hub.template["metadata"]["annotations"][convoy_api::keys::LAST_APPLIED] = "eight".into();
    release(&mut hub, "bad");
    assert_eq!(hub.work_in("west").cloned(), waiting);

    hub.template["spec"]["replicas"] = 5.into();
    hub.settle();
    assert_eq!((hub.running(), hub.progress().revision), (json!({"east": 5, "north": 5, "west": 5}), 2));
    assert_at(&hub, RolloutPhase::Progressing, ["bad", "v1", "v1"]);
}

#[test]
fn a_stage_soaks_and_the_next_waits_for_approval_of_this_very_revision() {
    let mut hub = staged(&json!({"soakSeconds": 30}), &json!({"approval": true}), "Pause");
    release(&mut hub, "v2");
    after(&mut hub, 29);
    assert!(
        matches!(hub.request_rollout_action(&APPROVE), Err(RolloutActionError::NothingWaits(why)) if why.contains("soaks until"))
    );
    after(&mut hub, 1);
    assert_at(&hub, RolloutPhase::AwaitingApproval, ["v2", "v1", "v1"]);
    hub.request_rollout_action(&APPROVE).unwrap();
    release(&mut hub, "v3");
    after(&mut hub, 30);
    assert_at(&hub, RolloutPhase::AwaitingApproval, ["v3", "v1", "v1"]);
    assert_eq!(hub.progress().numbered(2).unwrap().outcome, RevisionOutcome::Superseded);
    let late = RolloutAction::Approve { stage: None, revision: Some(2), now: false };
    assert_eq!(hub.request_rollout_action(&late), Err(RolloutActionError::OtherRevision { asked: 2, latest: 3 }));
    hub.request_rollout_action(&APPROVE).unwrap();
    after(&mut hub, 0);
    assert_at(&hub, RolloutPhase::Complete, ["v3"; 3]);
}

#[test]
fn a_later_stage_goes_a_few_at_a_time_and_its_failure_takes_every_cluster_back() {
    for limit in [json!(1), json!("50%")] {
        let mut hub = staged(&Value::Null, &json!({"maxConcurrency": limit}), "Rollback");
        hub.member("north").is_broken = true;
        release(&mut hub, "v2");
        assert_at(&hub, RolloutPhase::Progressing, ["v2", "v2", "v1"]);
        after(&mut hub, 60);
        assert_at(&hub, RolloutPhase::RollingBack, ["v1"; 3]);
    }
}

#[test]
fn a_silent_canary_neither_fails_nor_passes_whatever_its_cluster_still_says() {
    for image in ["bad", "v2"] {
        let mut hub = staged(&json!({"soakSeconds": 30}), &Value::Null, "Rollback");
        release(&mut hub, image);
        hub.member("east").is_down = true;
        after(&mut hub, 1_000);
        assert_at(&hub, RolloutPhase::Progressing, [image, "v1", "v1"]);
        for is_down in [true, false] {
            hub.member("east").is_down = is_down;
            hub.probe("east");
            after(&mut hub, 0);
            assert_at(&hub, RolloutPhase::Progressing, [image, "v1", "v1"]);
        }
        after(&mut hub, 60);
        assert!(hub.progress().phase.has_ended());
    }
}

#[test]
fn a_canary_that_fails_over_is_replaced_at_the_good_revision_and_vouches_for_nothing() {
    let mut hub = plain("Rollback");
    hub.policy["spec"]["placement"] =
        json!({"clusterAffinities": [{"affinityName": "a", "clusterNames": ["east"]}, {"affinityName": "b"}]});
    hub.settle();
    release(&mut hub, "bad");
    hub.taint("east", "outage", "NoExecute", true);
    after(&mut hub, 0);
    assert_at(&hub, RolloutPhase::AwaitingApproval, ["", "v1", "v1"]);
    release(&mut hub, "v2");
    assert_at(&hub, RolloutPhase::AwaitingApproval, ["", "v1", "v1"]);
    hub.request_rollout_action(&APPROVE).unwrap();
    after(&mut hub, 0);
    assert_at(&hub, RolloutPhase::Complete, ["", "v2", "v2"]);
}

#[test]
fn a_misspelt_stage_is_not_skipped_but_one_that_the_workload_has_no_part_in_is() {
    let mut hub = plain("Pause");
    hub.set(2, &["north", "west"], false);
    release(&mut hub, "v2");
    assert_at(&hub, RolloutPhase::Complete, ["", "v2", "v2"]);
    hub.stage_by(&json!([stage("canary", &["nrth"])]), "Pause");
    release(&mut hub, "v3");
    assert_at(&hub, RolloutPhase::AwaitingApproval, ["", "v2", "v2"]);
    assert!(hub.progress().message.contains("selects no cluster"));
}

#[test]
fn a_pause_stops_the_clock_and_outlasts_an_edit() {
    let mut hub = plain("Rollback");
    release(&mut hub, "bad");
    hub.request_rollout_action(&RolloutAction::Pause).unwrap();
    after(&mut hub, 1_000);
    assert_at(&hub, RolloutPhase::Paused, ["bad", "v1", "v1"]);
    release(&mut hub, "v2");
    assert_at(&hub, RolloutPhase::Paused, ["bad", "v1", "v1"]);
    hub.request_rollout_action(&RolloutAction::Resume).unwrap();
    after(&mut hub, 0);
    assert_at(&hub, RolloutPhase::Complete, ["v2"; 3]);
}

#[test]
fn history_is_bounded_and_keeps_what_can_be_returned_to() {
    let mut hub = plain("Rollback");
    release(&mut hub, "v2");
    for number in 0..20 {
        release(&mut hub, &format!("bad-{number}"));
    }
    release(&mut hub, "v3");
    assert_eq!((hub.progress().revisions.len(), hub.rollout.snapshots.len()), (HISTORY_LIMIT, HISTORY_LIMIT));
    assert_eq!(hub.request_rollout_action(&RolloutAction::Undo { to: Some(22) }), Err(RolloutActionError::NotGood(22)));
    for (to, image) in [(None, "v2"), (Some(1), "v1")] {
        hub.request_rollout_action(&RolloutAction::Undo { to }).unwrap();
        after(&mut hub, 0);
        assert_at(&hub, RolloutPhase::RolledBack, [image; 3]);
    }
}

#[test]
fn an_edit_that_arrives_with_the_policy_or_outlives_its_record_is_still_staged() {
    let mut hub = plain("Rollback");
    hub.rollout.status = None;
    release(&mut hub, "bad");
    assert_at(&hub, RolloutPhase::Progressing, ["bad", "v1", "v1"]);
    hub.template["spec"]["replicas"] = 3.into();
    after(&mut hub, 60);
    assert_at(&hub, RolloutPhase::Failed, ["bad", "v1", "v1"]);
    assert_eq!(hub.running(), json!({"east": 3, "north": 3, "west": 3}));
    assert!(hub.progress().message.contains("no record of revision 1"));
    release(&mut hub, "v2");
    assert_at(&hub, RolloutPhase::Complete, ["v2"; 3]);
}
