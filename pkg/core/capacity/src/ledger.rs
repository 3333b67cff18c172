//! Running totals of one member's nodes and pods. Each event costs one lookup, and no query iterates over pods.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use convoy_api::{NodeSummary, ResourceModel, ResourceSummary};
use jiff::Timestamp;

use crate::amounts::Amounts;
use crate::packing::{self, Bin};
use crate::{Demand, Estimate, NodeFacts, PodFacts, models};

/// The capacity of one member. It depends only on the objects that exist, not on the order of their events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeCache {
    accounts: BTreeMap<String, Account>,
    nodes: NodeSummary,
    /// `allocatable` and `allocated` count only usable nodes, which are Ready and not cordoned.
    allocatable: Amounts,
    allocated: Amounts,
    allocating: Amounts,
    /// By the uid of their controller, how many pods have been unschedulable since each time.
    stuck: BTreeMap<String, BTreeMap<Timestamp, i32>>,
}

/// The totals for one node name. Pods may be bound to the name before the Node is seen, and after it is deleted.
#[derive(Clone, Debug, Default, PartialEq)]
struct Account {
    node: Option<NodeFacts>,
    /// The node's allocatable, less the requests of its pods.
    free: Amounts,
}

impl Account {
    fn is_usable(&self) -> bool {
        self.node.as_ref().is_some_and(NodeFacts::is_usable)
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl NodeCache {
    /// Records that a node was added, changed or deleted.
    pub fn update_node(&mut self, old: Option<&NodeFacts>, new: Option<&NodeFacts>) {
        if let Some(old) = old {
            self.set_node(&old.name, None);
        }
        if let Some(new) = new {
            self.set_node(&new.name, Some(new));
        }
    }

    /// Records that a pod was added, changed or deleted. `old` must be the value last passed as `new` for that pod, or
    /// the totals go wrong.
    pub fn update_pod(&mut self, old: Option<&PodFacts>, new: Option<&PodFacts>) {
        for (pod, sign) in [(old, -1), (new, 1)] {
            if let Some(pod) = pod {
                self.count_requests(pod, sign.into());
                self.count_stuck(pod, sign);
            }
        }
    }

    /// Whether any usable node lists the resource as allocatable.
    pub fn offers(&self, resource: &str) -> bool {
        self.allocatable.get(&crate::Resource::named(resource)) > 0
    }

    /// All nodes, and the Ready ones among them.
    pub fn node_summary(&self) -> NodeSummary {
        self.nodes.clone()
    }

    /// The sums over Ready, uncordoned nodes and the pods on them. With no models there are no grades.
    pub fn resource_summary(&self, models: &[ResourceModel]) -> ResourceSummary {
        let free = self.accounts.values().filter(|account| account.is_usable()).map(|account| &account.free);
        ResourceSummary {
            allocatable: self.allocatable.to_list(),
            allocating: self.allocating.to_list(),
            allocated: self.allocated.to_list(),
            allocatable_modelings: models::count_by_grade(models, free),
        }
    }

    /// How many times the demand fits on the Ready nodes that accept its pods.
    pub fn estimate(&self, demand: &Demand, assumed: &[Demand]) -> Estimate {
        let bins = self.accounts.values().filter_map(|account| {
            let node = account.node.as_ref().filter(|node| node.ready)?;
            Some(Bin { free: Cow::Borrowed(&account.free), copies: 1, node: Some(node) })
        });
        packing::estimate(bins, demand, assumed)
    }

    /// The pods of one controller that have been unschedulable since before a time.
    pub fn unschedulable(&self, owner_uid: &str, since_before: Timestamp) -> i32 {
        self.stuck.get(owner_uid).map_or(0, |times| times.range(..since_before).map(|(_, pods)| pods).sum())
    }

    fn set_node(&mut self, name: &str, node: Option<&NodeFacts>) {
        let mut account = self.accounts.remove(name).unwrap_or_default();
        if let Some(previous) = account.node.take() {
            self.count_node(&previous, &account.free, -1);
            account.free.add(&previous.allocatable, -1);
        }
        if let Some(node) = node {
            account.free.add(&node.allocatable, 1);
            self.count_node(node, &account.free, 1);
            account.node = Some(node.clone());
        }
        if !account.is_empty() {
            self.accounts.insert(name.to_owned(), account);
        }
    }

    fn count_node(&mut self, node: &NodeFacts, free: &Amounts, sign: i32) {
        self.nodes.total_num += sign;
        self.nodes.ready_num += sign * i32::from(node.ready);
        if node.is_usable() {
            self.allocatable.add(&node.allocatable, sign.into());
            self.allocated.add(&node.allocatable, sign.into());
            self.allocated.add(free, (-sign).into());
        }
    }

    fn count_requests(&mut self, pod: &PodFacts, sign: i64) {
        let Some(name) = &pod.node else { return self.allocating.add(&pod.takes, sign) };
        let account = self.accounts.entry(name.clone()).or_default();
        account.free.add(&pod.takes, -sign);
        if account.is_usable() {
            self.allocated.add(&pod.takes, sign);
        } else if account.is_empty() {
            self.accounts.remove(name);
        }
    }

    fn count_stuck(&mut self, pod: &PodFacts, sign: i32) {
        let (Some(owner), Some(since)) = (pod.owner(), pod.unschedulable_since()) else { return };
        let times = self.stuck.entry(owner.uid.clone()).or_default();
        match times.entry(since) {
            Entry::Occupied(pods) if pods.get() + sign == 0 => drop(pods.remove()),
            pods => *pods.or_default() += sign,
        }
        if times.is_empty() {
            self.stuck.remove(&owner.uid);
        }
    }
}
