//! Changes to an installation that would lose its data, or that Kubernetes and etcd do not support.

use serde_json::Value;

use crate::{Invalid, items, text};

/// Rejects an unsafe change to a component. `live` and `wanted` are its workload before and after the change, or null
/// if there is no such workload.
pub fn check_change(component: &str, live: &Value, wanted: &Value) -> Result<(), Invalid> {
    let refuse = |what: String| Err(Invalid(format!("{what}; set it back")));
    if live.is_null() {
        return Ok(());
    }
    if component == "apiserver" && flag(live, "--etcd-prefix=") != flag(wanted, "--etcd-prefix=") {
        return refuse("etcd's key prefix cannot be changed, as the hub would start empty".into());
    }
    let has_own_etcd = |server: &Value| {
        let own = text(&server["metadata"]["name"]).replace("-apiserver", "-etcd-0.");
        flag(server, "--etcd-servers=").is_some_and(|servers| servers.starts_with(&format!("https://{own}")))
    };
    if component == "apiserver" && has_own_etcd(live) != has_own_etcd(wanted) {
        return refuse("a hub cannot move between its own etcd and an external one".into());
    }
    if component == "etcd" && !wanted.is_null() {
        if flag(live, "--initial-cluster=") != flag(wanted, "--initial-cluster=") {
            return refuse("the number of etcd's members and the cluster domain cannot be changed".into());
        }
        if storage(live) != storage(wanted) {
            return refuse("etcd's storage cannot be changed, as the hub would start empty".into());
        }
    }
    match (minor_version(live), minor_version(wanted)) {
        (Some(old), Some(new)) if ["etcd", "apiserver"].contains(&component) && !(old..=old + 1).contains(&new) => {
            let [from, to] = [live, wanted].map(|workload| text(&container(workload)["image"]));
            Err(Invalid(format!("{component} cannot go from {from} to {to}; go up by one minor version at a time")))
        }
        _ => Ok(()),
    }
}

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

fn flag<'a>(workload: &'a Value, start: &str) -> Option<&'a str> {
    items(&container(workload)["args"]).iter().rev().find_map(|flag| text(flag).strip_prefix(start))
}

/// The host path of etcd's data volume, which is null for an emptyDir. `None` if etcd uses a volume claim.
fn storage(etcd: &Value) -> Option<&Value> {
    let volumes = items(&etcd["spec"]["template"]["spec"]["volumes"]);
    volumes.iter().find(|volume| volume["name"] == "data").map(|volume| &volume["hostPath"]["path"])
}

fn minor_version(workload: &Value) -> Option<u64> {
    let (_, tag) = text(&container(workload)["image"]).split('@').next()?.rsplit_once(':')?;
    tag.split('.').nth(1)?.parse::<u32>().ok().map(u64::from)
}
