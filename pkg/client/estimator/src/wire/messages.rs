//! The protocol's messages. Field numbers are Karmada's and, for the embedded types, Kubernetes'.
//!
//! A field `x_bytes` holds the encoding of what `x` holds. Older peers know only `x`, which is deprecated.
//!
//! `details` is Convoy's own, and other servers skip it. It is a JSON list with the [`convoy_capacity::Detail`] of the
//! demand and then that of each assumed workload, or empty if none has one.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct ReplicasRequest {
    #[prost(string, tag = "1")]
    pub cluster: String,
    #[prost(message, optional, tag = "2")]
    pub requirements: Option<ReplicaRequirements>,
    #[prost(message, repeated, tag = "3")]
    pub assumed: Vec<AssumedWorkload>,
    #[prost(string, tag = "1001")]
    pub details: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SetsRequest {
    #[prost(string, tag = "1")]
    pub cluster: String,
    #[prost(message, repeated, tag = "2")]
    pub components: Vec<Component>,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(message, repeated, tag = "4")]
    pub assumed: Vec<AssumedWorkload>,
    #[prost(string, tag = "1001")]
    pub details: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct UnschedulableRequest {
    #[prost(string, tag = "1")]
    pub cluster: String,
    #[prost(message, optional, tag = "2")]
    pub resource: Option<ObjectReference>,
    #[prost(int64, tag = "3")]
    pub threshold_nanos: i64,
}

/// The response of each method.
#[derive(Clone, PartialEq, Message)]
pub struct Count {
    #[prost(int32, tag = "1")]
    pub count: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReplicaRequirements {
    #[prost(message, optional, tag = "1")]
    pub node_claim: Option<NodeClaim>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub requests: BTreeMap<String, Quantity>,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(string, tag = "4")]
    pub priority_class_name: String,
    #[prost(btree_map = "string, bytes", tag = "5")]
    pub requests_bytes: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ComponentRequirements {
    #[prost(message, optional, tag = "1")]
    pub node_claim: Option<NodeClaim>,
    #[prost(btree_map = "string, message", tag = "2")]
    pub requests: BTreeMap<String, Quantity>,
    #[prost(string, tag = "3")]
    pub priority_class_name: String,
    #[prost(btree_map = "string, bytes", tag = "4")]
    pub requests_bytes: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeClaim {
    #[prost(message, optional, tag = "1")]
    pub affinity: Option<NodeSelector>,
    #[prost(btree_map = "string, string", tag = "2")]
    pub node_selector: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "3")]
    pub tolerations: Vec<Toleration>,
    #[prost(bytes = "vec", tag = "4")]
    pub affinity_bytes: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "5")]
    pub tolerations_bytes: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Component {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub requirements: Option<ComponentRequirements>,
    #[prost(int32, tag = "3")]
    pub replicas: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct AssumedWorkload {
    #[prost(string, tag = "1")]
    pub namespace: String,
    #[prost(message, repeated, tag = "2")]
    pub components: Vec<Component>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ObjectReference {
    #[prost(string, tag = "1")]
    pub api_version: String,
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub namespace: String,
    #[prost(string, tag = "4")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Quantity {
    #[prost(string, tag = "1")]
    pub text: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeSelector {
    #[prost(message, repeated, tag = "1")]
    pub terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NodeSelectorTerm {
    #[prost(message, repeated, tag = "1")]
    pub expressions: Vec<Requirement>,
    #[prost(message, repeated, tag = "2")]
    pub fields: Vec<Requirement>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Requirement {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub operator: String,
    #[prost(string, repeated, tag = "3")]
    pub values: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Toleration {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub operator: String,
    #[prost(string, tag = "3")]
    pub value: String,
    #[prost(string, tag = "4")]
    pub effect: String,
    #[prost(int64, optional, tag = "5")]
    pub seconds: Option<i64>,
}
