//! What a simulated node reports. Whatever someone else has set on a node stays.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeCondition, NodeStatus};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use convoy_api::Metadata;

use crate::state::Shape;

pub fn new(name: &str, shape: Shape, now: Timestamp) -> Node {
    let mut metadata = convoy_api::named("", name);
    metadata.set_label("kubernetes.io/hostname", Some(name));
    metadata.set_label("kubernetes.io/os", Some("linux"));
    metadata.set_label("kubernetes.io/arch", Some("amd64"));
    Node { metadata, spec: None, status: Some(gaps(&NodeStatus::default(), shape, now)) }
}

/// The status that a node made by hand still lacks, if any.
pub fn missing_status(node: &Node, shape: Shape, now: Timestamp) -> Option<Value> {
    let gaps = gaps(&node.status.clone().unwrap_or_default(), shape, now);
    (gaps != NodeStatus::default()).then(|| json!(gaps))
}

fn gaps(status: &NodeStatus, shape: Shape, now: Timestamp) -> NodeStatus {
    let (cpu, gpus) = (shape.node_cpu.to_string(), shape.node_gpus.to_string());
    let size = [("cpu", &*cpu), ("memory", "32Gi"), ("pods", "110"), ("ephemeral-storage", "100Gi")];
    let size = size.into_iter().chain((shape.node_gpus > 0).then_some(("nvidia.com/gpu", &*gpus)));
    let size = || size.clone().map(|(resource, amount)| (resource.to_owned(), Quantity(amount.to_owned()))).collect();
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
            Shape { members: 1, pull_members: 0, nodes: 1, node_cpu: 8, node_gpus: 2, has_standby: false, bare: false },
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn a_node_added_by_hand_gets_a_size_and_becomes_ready() {
        let status = missing(&json!({})).unwrap();
        assert_eq!([&status["allocatable"]["cpu"], &status["allocatable"]["nvidia.com/gpu"]], ["8", "2"]);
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
