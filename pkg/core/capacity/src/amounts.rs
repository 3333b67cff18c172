//! Resources as whole numbers: CPU in millicores and all else in units, as kube-scheduler holds them.

use std::fmt;
use std::sync::Arc;

use convoy_api::{Quantity, ResourceList};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The name of a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Cpu,
    Memory,
    Pods,
    Other(Arc<str>),
}

impl Resource {
    pub fn named(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "pods" => Self::Pods,
            other => Self::Other(other.into()),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Pods => "pods",
            Self::Other(name) => name,
        }
    }

    /// Whether a device plugin or a DeviceClass serves it, as they do GPUs.
    pub fn is_extended(&self) -> bool {
        self.name().contains('/')
    }

    pub(crate) fn is_device_class(&self) -> bool {
        self.name().starts_with(convoy_api::DEVICE_CLASS_PREFIX)
    }

    pub(crate) fn amount(&self, quantity: Quantity) -> i128 {
        if *self == Self::Cpu { quantity.millis() } else { quantity.units() }.into()
    }

    /// Converts an amount to a quantity. The notation depends only on the resource, so that a sum prints the same
    /// whichever quantities were added to make it.
    fn quantity(&self, amount: i128) -> Quantity {
        let amount = i64::try_from(amount).unwrap_or(i64::MAX);
        match self.name() {
            "cpu" => Quantity::from_millis(amount),
            "memory" | "ephemeral-storage" => Quantity::from_bytes(amount),
            name if name.starts_with("hugepages-") => Quantity::from_bytes(amount),
            _ => Quantity::from_units(amount),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Resource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| Self::named(&name))
    }
}

/// An amount of each resource. The integers are wide enough that a sum never saturates, so subtracting a term that was
/// added earlier is always exact.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amounts {
    cpu: i128,
    memory: i128,
    pods: i128,
    /// Sorted by name, with no zeros, so that equal amounts compare equal.
    others: Vec<(Arc<str>, i128)>,
}

impl Amounts {
    pub fn of(list: &ResourceList) -> Self {
        let mut amounts = Self::default();
        for (name, quantity) in list {
            let resource = Resource::named(name);
            amounts.set(&resource, resource.amount(*quantity).max(0));
        }
        amounts
    }

    /// The resources that one pod with these requests uses, including one of the node's pod slots.
    pub fn of_pod(requests: &ResourceList) -> Self {
        Self { pods: 1, ..Self::of(requests) }
    }

    pub fn get(&self, resource: &Resource) -> i128 {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::Pods => self.pods,
            Resource::Other(name) => self.others.iter().find(|(other, _)| other == name).map_or(0, |entry| entry.1),
        }
    }

    pub fn set(&mut self, resource: &Resource, amount: i128) {
        match resource {
            Resource::Cpu => self.cpu = amount,
            Resource::Memory => self.memory = amount,
            Resource::Pods => self.pods = amount,
            Resource::Other(name) => match (self.others.binary_search_by(|(other, _)| other.cmp(name)), amount) {
                (Ok(at), 0) => drop(self.others.remove(at)),
                (Ok(at), _) => self.others[at].1 = amount,
                (Err(_), 0) => {}
                (Err(at), _) => self.others.insert(at, (name.clone(), amount)),
            },
        }
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, i128)> {
        let others = self.others.iter().map(|(name, amount)| (Resource::Other(name.clone()), *amount));
        let common = [(Resource::Cpu, self.cpu), (Resource::Memory, self.memory), (Resource::Pods, self.pods)];
        common.into_iter().filter(|(_, amount)| *amount != 0).chain(others)
    }

    /// Adds `other` so many times; a negative number subtracts it.
    pub fn add(&mut self, other: &Self, times: i64) {
        for (resource, amount) in other.iter() {
            self.set(&resource, self.get(&resource).saturating_add(amount.saturating_mul(times.into())));
        }
    }

    pub fn to_list(&self) -> ResourceList {
        self.iter().map(|(resource, amount)| (resource.name().to_owned(), resource.quantity(amount))).collect()
    }
}

/// The positive amounts of a demand, as a list that is quick to divide into the free resources of many nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Needs(Vec<(Resource, i128)>);

impl Needs {
    pub fn of(amounts: &Amounts) -> Self {
        Self(amounts.iter().collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Resource, i128)> {
        self.0.iter()
    }

    /// Returns how many times these needs fit in `supply`, and the position of the resource that runs out first.
    pub fn fit_in(&self, supply: &Amounts) -> (i64, usize) {
        let fits = self.iter().map(|(resource, need)| times(supply.get(resource), *need));
        fits.zip(0..).min().unwrap_or((i64::MAX, 0))
    }

    pub fn resource(&self, position: usize) -> Resource {
        self.0.get(position).map_or(Resource::Pods, |(resource, _)| resource.clone())
    }
}

/// How many times `need` goes into `supply`.
pub(crate) fn times(supply: i128, need: i128) -> i64 {
    if supply < need {
        return 0;
    }
    // 64-bit division is several times faster than 128-bit, and this runs for each resource of each node.
    match (i64::try_from(supply), i64::try_from(need)) {
        (Ok(supply), Ok(need)) => supply.checked_div(need),
        _ => supply.checked_div(need).and_then(|times| times.try_into().ok()),
    }
    .unwrap_or(i64::MAX)
}
