use convoy_api::{Component, ReplicaRequirements};
use convoy_capacity::Demand;
use prost::Message;
use serde_json::json;

use super::messages::{NodeClaim, Quantity, ReplicaRequirements as Sent};
use super::*;

fn picky() -> ReplicaRequirements {
    let term = json!({
        "matchExpressions": [{"key": "zone", "operator": "In", "values": ["a", "b"]}],
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}],
    });
    let toleration =
        json!({"key": "gpu", "operator": "Equal", "value": "v", "effect": "NoExecute", "tolerationSeconds": 9});
    let claim = json!({
        "hardNodeAffinity": {"nodeSelectorTerms": [term]}, "nodeSelector": {"disk": "ssd"}, "tolerations": [toleration],
    });
    let requests = json!({"cpu": "250m", "memory": "1Gi"});
    serde_json::from_value(json!({"nodeClaim": claim, "resourceRequest": requests, "priorityClassName": "high"}))
        .unwrap()
}

fn replica() -> Demand {
    Demand::replica("shop", Some(&picky()))
}

fn set() -> Demand {
    let part = |replicas, each| Component { name: String::new(), replicas, replica_requirements: Some(each) };
    Demand::components("batch", &[part(1, picky()), part(3, ReplicaRequirements::default())])
}

fn read_after(edit: impl FnOnce(&mut Sent, &mut NodeClaim)) -> Result<Demand, Malformed> {
    let mut request = ReplicasRequest::new("east", &replica(), &[]).unwrap();
    let sent = request.requirements.as_mut().unwrap();
    let mut claim = sent.node_claim.take().unwrap();
    edit(sent, &mut claim);
    sent.node_claim = Some(claim);
    Ok(ReplicasRequest::decode(&*request.encode_to_vec()).unwrap().read()?.0)
}

#[test]
fn either_form_of_a_field_is_enough() {
    let deprecated = read_after(|sent, claim| {
        sent.requests_bytes.clear();
        claim.affinity_bytes.clear();
        claim.tolerations_bytes.clear();
    });
    let bytes = read_after(|sent, claim| {
        sent.requests.clear();
        claim.affinity = None;
        claim.tolerations.clear();
    });
    assert_eq!([deprecated.unwrap(), bytes.unwrap()], [replica(), replica()]);
}

#[test]
fn the_newer_form_wins() {
    let demand = read_after(|sent, claim| {
        sent.requests.insert("cpu".into(), Quantity { text: "9".into() });
        claim.affinity.as_mut().unwrap().terms.clear();
        claim.tolerations[0].key = "other".into();
    });
    assert_eq!(demand.unwrap(), replica());
}

#[test]
fn sets_and_assumed_workloads_arrive_whole() {
    assert!(ReplicasRequest::new("east", &set(), &[]).is_none());
    let bytes = SetsRequest::new("east", &set(), &[replica(), set()]).encode_to_vec();
    assert_eq!(SetsRequest::decode(&*bytes).unwrap().read().unwrap(), (set(), vec![replica(), set()]));
}

#[test]
fn an_unreadable_field_is_named() {
    let bytes = read_after(|_, claim| claim.affinity_bytes = vec![0xff]).unwrap_err().to_string();
    assert!(bytes.contains("nodeAffinityBytes"), "{bytes}");
    let lots = Quantity { text: "lots".into() }.encode_to_vec();
    let amount = read_after(|sent, _| drop(sent.requests_bytes.insert("cpu".into(), lots))).unwrap_err().to_string();
    assert!(amount.contains("cpu") && amount.contains("\"lots\""), "{amount}");
    assert!(matches!(UnschedulableRequest::default().read(), Err(Malformed::NoResource)));
}

#[test]
fn the_details_of_the_job_queue_arrive() {
    let ended = set().emptied().with(Some(convoy_capacity::Detail::Ended { owner: "batch/Job/a".into(), pods: set() }));
    let assumed = vec![set(), ended];
    assert_eq!(ReplicasRequest::new("east", &replica(), &assumed).unwrap().read().unwrap(), (replica(), assumed));
}
