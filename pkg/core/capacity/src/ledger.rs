//! Running totals of one member's nodes and pods. Each event costs one lookup, and no query iterates over pods.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use convoy_api::{NodeSummary, ResourceModel, ResourceSummary};
use jiff::Timestamp;

use crate::amounts::Amounts;
use crate::job_pods::JobPods;
use crate::packing::{self, Bin};
use crate::{Demand, Detail, DeviceCounts, Estimate, NodeFacts, PodFacts, Resource, growth, landing, models};

/// The capacity of one member. It depends only on the objects that exist, not on the order of their events.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeCache {
    accounts: BTreeMap<String, Account>,
    nodes: NodeSummary,
    /// `allocatable` and `allocated` count only usable nodes, which are Ready and not cordoned.
    allocatable: Amounts,
    allocated: Amounts,
    allocating: Amounts,
    /// By their controller, how many pods have been unschedulable since each time.
    stuck: BTreeMap<String, BTreeMap<Timestamp, i32>>,
    jobs: JobPods,
    devices: DeviceCounts,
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
                self.jobs.count(pod, sign.into());
            }
        }
    }

    pub fn set_devices(&mut self, devices: DeviceCounts) {
        self.devices = devices;
    }

    /// Whether the demand has an extended resource that no usable node lists, so that only a DeviceClass can serve it.
    pub fn needs_devices(&self, demand: &Demand) -> bool {
        demand.needs.iter().any(|(resource, _)| resource.is_extended() && self.allocatable.get(resource) == 0)
    }

    /// All nodes, and the Ready ones among them.
    pub fn node_summary(&self) -> NodeSummary {
        self.nodes.clone()
    }

    /// The sums over Ready, uncordoned nodes and the pods on them. With no models there are no grades.
    pub fn resource_summary(&self, models: &[ResourceModel]) -> ResourceSummary {
        let free = self.accounts.values().filter(|account| account.is_usable()).map(|account| &account.free);
        let [allocatable, allocated] = self.totals();
        ResourceSummary {
            allocatable: allocatable.to_list(),
            allocating: self.allocating.to_list(),
            allocated: allocated.to_list(),
            allocatable_modelings: models::count_by_grade(models, free),
        }
    }

    /// How many times the demand fits on the Ready nodes that accept its pods.
    pub fn estimate(&self, demand: &Demand, assumed: &[Demand]) -> Estimate {
        let (freed, to_come) = (self.jobs.freed(assumed), self.jobs.still_to_come(assumed));
        let unbounded: Vec<_> = demand.needs.iter().filter(|(it, _)| self.devices.sets_no_bound(it)).collect();
        let bins = self.accounts.values().filter_map(|account| {
            let node = account.node.as_ref().filter(|node| node.ready)?;
            let mut free = Cow::Borrowed(&account.free);
            for (resource, _, count) in self.devices_on(node) {
                free.to_mut().set(&resource, count);
            }
            for (resource, _) in &unbounded {
                free.to_mut().set(resource, i32::MAX.into());
            }
            if let Some(freed) = freed.get(node.name()) {
                free.to_mut().add(freed, 1);
            }
            Some(Bin { free, copies: 1, node: Some(node) })
        });
        let mut estimate = packing::estimate(bins.clone(), demand, &to_come);
        if assumed.iter().any(|other| matches!(other.detail(), Some(Detail::Placed { is_sent: true, .. }))) {
            estimate.count = landing::surely_fits(bins, demand, &to_come, estimate.count);
        }
        growth::grown(estimate, demand, || {
            let [allocatable, mut taken] = self.totals();
            to_come.iter().for_each(|other| taken.add(&other.total, 1));
            for given_back in freed.values() {
                taken.add(given_back, -1);
            }
            [allocatable, taken]
        })
    }

    /// The pods of one controller that have been unschedulable since before a time. `owner` is its uid, or for a job its
    /// [`crate::pod_owner`]. A job counts none once any of its pods has had a node, because it has then started.
    pub fn unschedulable(&self, owner: &str, since_before: Timestamp) -> i32 {
        let times = self.stuck.get(owner).filter(|_| !self.jobs.has_had_a_node(owner));
        times.map_or(0, |times| times.range(..since_before).map(|(_, pods)| pods).sum())
    }

    /// Each resource that the node's devices serve, with all of them and the free ones. Where the node lists a resource
    /// itself, its own figure stands.
    fn devices_on<'a>(&'a self, node: &'a NodeFacts) -> impl Iterator<Item = (Resource, i128, i128)> {
        self.devices.by_node.get(node.name()).into_iter().flat_map(|[all, free]| {
            let unlisted = all.iter().filter(|(resource, _)| node.allocatable.get(resource) == 0);
            unlisted.map(|(resource, count)| (resource.clone(), count, free.get(&resource)))
        })
    }

    /// What is allocatable and what is allocated, with devices.
    fn totals(&self) -> [Amounts; 2] {
        let [mut allocatable, mut allocated] = [self.allocatable.clone(), self.allocated.clone()];
        for account in self.devices.by_node.keys().filter_map(|name| self.accounts.get(name)) {
            let usable = account.node.iter().filter(|node| node.is_usable());
            for (resource, all, free) in usable.flat_map(|node| self.devices_on(node)) {
                allocatable.set(&resource, allocatable.get(&resource) + all);
                // A pod that asks for a device as an extended resource is counted by its claim instead.
                allocated.set(&resource, allocated.get(&resource) + account.free.get(&resource) + all - free);
            }
        }
        [allocatable, allocated]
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
        let times = self.stuck.entry(owner.to_owned()).or_default();
        match times.entry(since) {
            Entry::Occupied(pods) if pods.get() + sign == 0 => drop(pods.remove()),
            pods => *pods.or_default() += sign,
        }
        if times.is_empty() {
            self.stuck.remove(owner);
        }
    }
}
