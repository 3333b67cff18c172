//! Counts the devices of Dynamic Resource Allocation as resources of their nodes, one resource for each DeviceClass.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use convoy_api::loose::{items, text};
use convoy_api::{DEVICE_CLASS_PREFIX, Quantity, ResourceList};
use serde_json::{Value, json};

use crate::Resource;
use crate::amounts::Amounts;

/// A member's devices, each with the resources that it can serve as.
#[derive(Debug, Default)]
pub struct Devices(Vec<Device>);

#[derive(Debug)]
struct Device {
    id: String,
    /// Empty for a device that several nodes can use.
    node: String,
    resources: BTreeSet<Resource>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceCounts {
    /// By node: all devices, and the free ones.
    pub(crate) by_node: BTreeMap<String, [Amounts; 2]>,
    /// The resources that a free device serves which belongs to no one node. They set no bound.
    pub(crate) shared: BTreeSet<Resource>,
    /// The member's devices cannot be read, so no DeviceClass sets a bound.
    pub(crate) is_unknown: bool,
}

fn device_id(driver: &Value, pool: &Value, name: &Value) -> String {
    [driver, pool, name].map(text).join("/")
}

/// The device as a selector sees it. An attribute with no domain has that of the driver.
fn variable(driver: &Value, device: &Value) -> Value {
    let mut attributes = json!({});
    for (name, typed) in device["attributes"].as_object().into_iter().flatten() {
        let (domain, name) = name.split_once('/').unwrap_or((text(driver), name));
        attributes[domain][name] = typed.as_object().and_then(|it| it.values().next().cloned()).unwrap_or_default();
    }
    json!({"driver": driver, "attributes": attributes})
}

impl Devices {
    /// Takes DeviceClasses and ResourceSlices of `resource.k8s.io/v1`. A selector that cannot be evaluated here, such as one
    /// on capacity, is taken to match, so that it never keeps a job from a cluster that could run it.
    pub fn new(classes: &[Value], slices: &[Value]) -> Self {
        let pool = |spec: &Value| device_id(&spec["driver"], &spec["pool"]["name"], &Value::Null);
        let mut newest = BTreeMap::new();
        for spec in slices.iter().map(|slice| &slice["spec"]) {
            let generation = newest.entry(pool(spec)).or_insert(None);
            *generation = spec["pool"]["generation"].as_i64().max(*generation);
        }
        let specs = slices.iter().map(|slice| &slice["spec"]);
        let current = specs.filter(|spec| spec["pool"]["generation"].as_i64() == newest[&pool(spec)]);
        let listed = current.flat_map(|spec| items(&spec["devices"]).iter().map(move |device| (spec, device)));
        let read = |(spec, device): (&Value, &Value)| {
            let id = device_id(&spec["driver"], &spec["pool"]["name"], &device["name"]);
            let node = device["nodeName"].as_str().unwrap_or(text(&spec["nodeName"])).to_owned();
            (Device { id, node, resources: BTreeSet::new() }, variable(&spec["driver"], device))
        };
        let (mut devices, variables): (Vec<_>, Vec<_>) = listed.map(read).unzip();
        for class in classes {
            let implicit = format!("{DEVICE_CLASS_PREFIX}{}", text(&class["metadata"]["name"]));
            let names = [Some(implicit.as_str()), class["spec"]["extendedResourceName"].as_str()];
            let conditions = items(&class["spec"]["selectors"]).iter().map(|it| text(&it["cel"]["expression"]));
            let answers: Vec<_> = conditions
                .map(|condition| convoy_expression::holds_for_each(condition, "device", &variables))
                .collect();
            for (index, device) in devices.iter_mut().enumerate() {
                if answers.iter().all(|holds| holds[index] != Some(false)) {
                    device.resources.extend(names.into_iter().flatten().map(Resource::named));
                }
            }
        }
        Self(devices)
    }

    /// `allocated` has the [`allocated_devices`] of every ResourceClaim.
    pub fn count(&self, allocated: &HashSet<&str>) -> DeviceCounts {
        let mut counts = DeviceCounts::default();
        for Device { id, node, resources } in &self.0 {
            let is_free = !allocated.contains(id.as_str());
            if node.is_empty() {
                counts.shared.extend(resources.iter().filter(|_| is_free).cloned());
                continue;
            }
            let [all, free] = counts.by_node.entry(node.clone()).or_default();
            for resource in resources {
                all.set(resource, all.get(resource) + 1);
                free.set(resource, free.get(resource) + i128::from(is_free));
            }
        }
        counts
    }
}

impl DeviceCounts {
    pub fn unknown() -> Self {
        Self { is_unknown: true, ..Self::default() }
    }

    pub(crate) fn sets_no_bound(&self, resource: &Resource) -> bool {
        self.shared.contains(resource) || self.is_unknown && resource.is_device_class()
    }
}

/// The devices that a ResourceClaim holds for itself.
pub fn allocated_devices(claim: &Value) -> Vec<String> {
    let results = items(&claim["status"]["allocation"]["devices"]["results"]).iter();
    let exclusive = results.filter(|result| result["adminAccess"] != true && result["shareID"].is_null());
    exclusive.map(|result| device_id(&result["driver"], &result["pool"], &result["device"])).collect()
}

/// The devices that each claim made from this ResourceClaimTemplate needs at least. A request with alternatives needs no
/// one class.
pub fn claimed_devices(claim_template: &Value) -> ResourceList {
    let mut needed = ResourceList::new();
    let requests = items(&claim_template["spec"]["spec"]["devices"]["requests"]).iter().map(|it| &it["exactly"]);
    for request in requests.filter(|request| request.is_object() && request["adminAccess"] != true) {
        let name = format!("{DEVICE_CLASS_PREFIX}{}", text(&request["deviceClassName"]));
        *needed.entry(name).or_default() += Quantity::from_units(request["count"].as_i64().unwrap_or(1));
    }
    needed
}
