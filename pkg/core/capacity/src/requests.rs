//! What a pod asks of its node, counted as kube-scheduler 1.34 counts it.

use convoy_api::ResourceList;
use serde::Deserialize;

/// The requests of one pod made from this pod spec, without zero amounts.
///
/// Sidecars, init containers, overhead and pod-level resources all count. A limit stands in for a missing
/// request, as it will once an API server has defaulted the pod.
pub fn pod_requests(pod_spec: &serde_json::Value) -> serde_json::Result<ResourceList> {
    Ok(PodSpec::deserialize(pod_spec)?.requests(Container::requests))
}

/// Lists and maps are optional because a template written by hand may hold `null` for any of them.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub node_name: Option<String>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    overhead: Option<ResourceList>,
    resources: Option<Resources>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: Option<String>,
    restart_policy: Option<String>,
    resources: Option<Resources>,
}

#[derive(Deserialize)]
pub(crate) struct Resources {
    pub requests: Option<ResourceList>,
    limits: Option<ResourceList>,
}

impl Container {
    pub fn requests(&self) -> ResourceList {
        let written = self.resources.iter().flat_map(|resources| [&resources.limits, &resources.requests]);
        written.flatten().flatten().map(|(name, amount)| (name.clone(), *amount)).collect()
    }
}

impl PodSpec {
    /// `running` gives the requests of a container that lives as long as the pod, and so can be resized.
    pub fn requests(&self, running: impl Fn(&Container) -> ResourceList) -> ResourceList {
        let mut total = ResourceList::new();
        let mut start_up_peak = ResourceList::new();
        for container in self.init_containers.iter().flatten() {
            if container.restart_policy.as_deref() == Some("Always") {
                add(&mut total, &running(container));
            } else {
                // An init container runs beside the sidecars that are listed before it.
                let mut step = container.requests();
                add(&mut step, &total);
                raise(&mut start_up_peak, &step);
            }
        }
        for container in self.containers.iter().flatten() {
            add(&mut total, &running(container));
        }
        raise(&mut total, &start_up_peak);
        if let Some(pod_level) = &self.resources {
            pod_level.replace(&mut total);
        }
        if let Some(overhead) = &self.overhead {
            add(&mut total, overhead);
        }
        total.retain(|_, amount| !amount.is_zero());
        total
    }
}

impl Resources {
    /// Puts pod-level amounts in place of the containers' sums.
    fn replace(&self, total: &mut ResourceList) {
        let is_huge_pages = |name: &str| name.starts_with("hugepages-");
        let is_supported = |name: &str| matches!(name, "cpu" | "memory") || is_huge_pages(name);
        for (name, limit) in self.limits.iter().flatten() {
            if is_supported(name) && (is_huge_pages(name) || !total.contains_key(name)) {
                total.insert(name.clone(), *limit);
            }
        }
        let requests = self.requests.iter().flatten().filter(|(name, _)| is_supported(name));
        total.extend(requests.map(|(name, amount)| (name.clone(), *amount)));
    }
}

fn add(total: &mut ResourceList, more: &ResourceList) {
    for (name, amount) in more {
        *total.entry(name.clone()).or_default() += *amount;
    }
}

pub(crate) fn raise(total: &mut ResourceList, floor: &ResourceList) {
    for (name, amount) in floor {
        let entry = total.entry(name.clone()).or_default();
        *entry = (*entry).max(*amount);
    }
}
