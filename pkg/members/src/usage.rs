//! Watches a member's nodes and pods, and keeps only their sums.

use std::sync::Arc;

use convoy_capacity::{Ledger, NodeFacts, PodFacts};
use convoy_runtime::{Cached, Client, Error, RawObject, Resource, Store, Task};
use k8s_openapi::api::core::v1 as core;
use parking_lot::RwLock;

struct Node(NodeFacts);
struct Pod(PodFacts);

impl Cached for Node {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self(NodeFacts::from_json(raw.json.text())?))
    }
}

impl Cached for Pod {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self(PodFacts::from_json(raw.json.text())?))
    }
}

pub(crate) struct Usage {
    ledger: Arc<RwLock<Ledger>>,
    nodes: Arc<Store<Node>>,
    pods: Arc<Store<Pod>>,
    _watches: [Task; 2],
}

impl Usage {
    pub fn start(client: &Client) -> Self {
        let ledger = Arc::new(RwLock::new(Ledger::default()));
        let nodes = Store::<Node>::new(client, Resource::of::<core::Node>());
        let pods = Store::<Pod>::new(client, Resource::of::<core::Pod>());
        let sums = ledger.clone();
        nodes.on_change(move |change| {
            sums.write().update_node(change.old.map(|old| &old.0), change.new.map(|new| &new.0))
        });
        let sums = ledger.clone();
        pods.on_change(move |change| {
            sums.write().update_pod(change.old.map(|old| &old.0), change.new.map(|new| &new.0))
        });
        Self { ledger, _watches: [nodes.watch(), pods.watch()], nodes, pods }
    }

    pub async fn loaded(&self) {
        tokio::join!(self.nodes.loaded(), self.pods.loaded());
    }

    /// `None` until the sums are complete.
    pub fn read<T>(&self, read: impl FnOnce(&Ledger) -> T) -> Option<T> {
        (self.nodes.is_loaded() && self.pods.is_loaded()).then(|| read(&self.ledger.read()))
    }
}
