//! What a simulated node reports. Whatever someone else has set on a node stays.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition, NodeStatus};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use convoy_api::Metadata;

pub fn new(name: &str, cpu: u32, now: Timestamp) -> Node {
    let mut metadata = convoy_api::named("", name);
    metadata.set_label("kubernetes.io/hostname", Some(name));
    metadata.set_label("kubernetes.io/os", Some("linux"));
    metadata.set_label("kubernetes.io/arch", Some("amd64"));
    Node { metadata, spec: None, status: Some(gaps(&NodeStatus::default(), cpu, now)) }
}

/// The status that a node made by hand still lacks, if any.
pub fn missing_status(node: &Node, cpu: u32, now: Timestamp) -> Option<Value> {
    let gaps = gaps(&node.status.clone().unwrap_or_default(), cpu, now);
    (gaps != NodeStatus::default()).then(|| json!(gaps))
}

fn gaps(status: &NodeStatus, cpu: u32, now: Timestamp) -> NodeStatus {
    let cpu = cpu.to_string();
    let size = [("cpu", &*cpu), ("memory", "32Gi"), ("pods", "110"), ("ephemeral-storage", "100Gi")];
    let size = || size.iter().map(|&(resource, amount)| (resource.to_owned(), Quantity(amount.to_owned()))).collect();
    // The API server defaults `allocatable` to `capacity`, so `allocatable` is set if the user gave the node either.
    let is_sized = status.allocatable.is_some();
    let has_readiness = status.conditions.iter().flatten().any(|condition| condition.type_ == "Ready");
    let ready = NodeCondition {
        type_: "Ready".to_owned(),
        status: "True".to_owned(),
        reason: Some("KubeletReady".to_owned()),
        message: Some("this node is simulated".to_owned()),
        last_heartbeat_time: Some(Time(now)),
        last_transition_time: Some(Time(now)),
    };
    NodeStatus {
        capacity: (!is_sized).then(size),
        allocatable: (!is_sized).then(size),
        conditions: (!has_readiness).then(|| vec![ready]),
        ..NodeStatus::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(status: &Value) -> Option<Value> {
        missing_status(
            &serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap(),
            8,
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn a_node_added_by_hand_gets_a_size_and_becomes_ready() {
        let status = missing(&json!({})).unwrap();
        assert_eq!(status["allocatable"]["cpu"], "8");
        assert_eq!(status["conditions"][0]["status"], "True");
        assert_eq!(missing(&status), None);
    }

    #[test]
    fn a_size_or_readiness_that_was_set_stays() {
        assert_eq!(missing(&json!({"allocatable": {"cpu": "1"}})).unwrap().get("allocatable"), None);
        assert_eq!(
            missing(&json!({"conditions": [{"type": "Ready", "status": "False"}]})).unwrap().get("conditions"),
            None
        );
    }
}
