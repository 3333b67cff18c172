//! What would be lost with a Namespace or a CRD, besides Convoy's own objects.

use convoy_api::loose::{items, text};
use convoy_api::{keys, names, split_api_version};
use serde_json::Value;

use crate::{CLAIM, is_kind, is_stored_data};

const MOST_NAMED: usize = 5;

/// Controllers put these into every namespace, and make them again from their own sources.
const PUBLISHED_CONFIG_MAPS: [&str; 3] = ["kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"];

/// Whether a Work of this cluster put the object there. The name must fit, because a copy that someone made with
/// `kubectl get -o yaml` has the same marks.
pub fn is_convoys(kind: &str, object: &Value, cluster: &str) -> bool {
    let meta = &object["metadata"];
    let mark = |key: &str| meta["annotations"][key].as_str().or(meta["labels"][key].as_str());
    mark(keys::WORK_NAMESPACE).and_then(names::cluster_of) == Some(cluster)
        && mark(keys::WORK_NAME)
            .and_then(|name| name.strip_prefix(&names::work(kind, text(&meta["namespace"]), text(&meta["name"]))))
            .is_some_and(|group| group.is_empty() || group.starts_with('.'))
}

/// The objects that keep a Namespace or a CRD in its member.
#[derive(Debug, Default)]
pub struct Contents {
    named: Vec<String>,
    count: usize,
}

impl Contents {
    /// Notes an object of the Namespace, if it would be a loss. Claims must be given whole; of other kinds the
    /// metadata is enough. `is_namespaced` says whether an owner's kind lives in namespaces.
    pub fn add_from_namespace(
        &mut self,
        (api_version, kind): (&str, &str),
        object: &Value,
        cluster: &str,
        is_namespaced: impl Fn(&Value) -> bool,
    ) {
        let (meta, name) = (&object["metadata"], text(&object["metadata"]["name"]));
        let owners = items(&meta["ownerReferences"]);
        let is_by_product = match (split_api_version(api_version).0, kind) {
            ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", "Lease") => true,
            ("", "ServiceAccount") => name == "default",
            ("", "ConfigMap") => PUBLISHED_CONFIG_MAPS.contains(&name),
            // The endpoints controller copies its Service's labels, and deletes this a moment after the Service.
            ("", "Endpoints") => meta["labels"][keys::MANAGED] == "true",
            _ => false,
        };
        let is_dispensable = if is_stored_data(api_version, kind, object) {
            crate::is_ephemeral(object)
        } else {
            // An owner in the namespace is judged by itself. One outside it would outlive the deletion.
            let goes_with_owners = !owners.is_empty() && owners.iter().all(is_namespaced);
            let is_empty_leftover = is_kind(api_version, kind, CLAIM) && meta["labels"][keys::LEFTOVER].is_string();
            is_by_product || goes_with_owners || is_empty_leftover || is_convoys(kind, object, cluster)
        };
        if !is_dispensable && meta["deletionTimestamp"].is_null() {
            self.add(format!("{kind} {name}"));
        }
    }

    pub fn add(&mut self, what: String) {
        self.count += 1;
        if self.named.len() < MOST_NAMED {
            self.named.push(what);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

impl std::fmt::Display for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.named.join(", "))?;
        match self.count - self.named.len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
