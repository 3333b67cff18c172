//! Resolves the resource type that a user typed, on one server. Unlike a controller's catalog, this keeps the server's
//! order of preference, its categories, and the kinds that can only be read.

use convoy_api::split_api_version;
use convoy_runtime::Resource;
use kube::core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2;
use serde_json::Value;

use crate::get::cluster_client::Answer;
use crate::get::{ClusterClient, items, text};

struct Kind {
    resource: Resource,
    /// The resource's entry in the discovery document.
    entry: Value,
}

pub struct Kinds(Vec<Kind>);

impl ClusterClient {
    pub async fn kinds(&self) -> Answer<Kinds> {
        let read = |path| self.read(path, ACCEPT_AGGREGATED_DISCOVERY_V2);
        let documents: [Value; 2] = tokio::try_join!(read("/api"), read("/apis"))?.into();
        if documents.iter().any(|document| !document["items"].is_array()) {
            return Err(convoy_runtime::Error::Decode(
                "no aggregated discovery; Kubernetes 1.30 or later is needed".into(),
            ));
        }
        Ok(Kinds::new(&documents))
    }
}

impl Kinds {
    fn new(documents: &[Value]) -> Self {
        let mut kinds = Vec::new();
        for group in documents.iter().flat_map(|document| items(&document["items"])) {
            for version in items(&group["versions"]) {
                let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                kinds.extend(items(&version["resources"]).iter().map(|entry| Kind {
                    resource: Resource {
                        api_version: api_version.trim_start_matches('/').to_owned(),
                        kind: text(&entry["responseKind"]["kind"]).to_owned(),
                        plural: text(&entry["resource"]).to_owned(),
                        namespaced: entry["scope"] == "Namespaced",
                    },
                    entry: entry.clone(),
                }));
            }
        }
        Self(kinds)
    }

    pub fn exactly(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.0.iter().map(|it| &it.resource).find(|it| it.api_version == api_version && it.kind == kind)
    }

    /// Finds a resource by its kind, plural, singular or short name, with or without `.VERSION` and `.GROUP`.
    pub fn named(&self, word: &str) -> Option<&Resource> {
        let word = word.to_lowercase();
        let (name, qualifier) = word.split_once('.').unwrap_or((&word, ""));
        let mut in_group = self.0.iter().filter(|it| {
            let (group, version) = split_api_version(&it.resource.api_version);
            ["", group, version].contains(&qualifier) || qualifier.split_once('.') == Some((version, group))
        });
        let in_full = in_group.clone().find(|Kind { resource, entry }| {
            resource.plural == name || resource.kind.eq_ignore_ascii_case(name) || entry["singularResource"] == name
        });
        let in_short = || in_group.find(|it| items(&it.entry["shortNames"]).iter().any(|short| short == name));
        in_full.or_else(in_short).map(|it| &it.resource)
    }

    /// As [`Kinds::named`], or else the kinds of a category such as `all`.
    pub(crate) fn expand(&self, word: &str) -> Vec<&Resource> {
        if let Some(resource) = self.named(word) {
            return vec![resource];
        }
        let mut found: Vec<&Resource> = Vec::new();
        for kind in self.0.iter().filter(|it| items(&it.entry["categories"]).iter().any(|category| category == word)) {
            if !found.iter().any(|other| qualified(other) == qualified(&kind.resource)) {
                found.push(&kind.resource);
            }
        }
        found
    }
}

/// Returns the kind with its group and without its version, such as `deployment.apps`.
pub(crate) fn qualified(resource: &Resource) -> String {
    crate::printers::qualified_kind(&resource.api_version, &resource.kind)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_word_means_the_kind_and_version_that_the_server_prefers() {
        let version = |version: &str, kind: &str, plural: &str, short: &str, category: &str| {
            let entry = json!({"resource": plural, "responseKind": {"kind": kind}, "shortNames": [short], "categories": [category]});
            json!({"version": version, "resources": [entry]})
        };
        let scalers = ["v2", "v1"].map(|name| version(name, "Scaler", "scalers", "sc", "all"));
        let kinds = Kinds::new(&[json!({"items": [
            {"metadata": {}, "versions": [version("v1", "Pod", "pods", "po", "all")]},
            {"metadata": {"name": "scale.test"}, "versions": scalers},
            {"metadata": {"name": "metrics.test"}, "versions": [version("v1", "Reading", "pods", "scalers", "other")]},
        ]})]);
        let versions = |word| kinds.expand(word).iter().map(|it| it.api_version.as_str()).collect::<Vec<_>>().join(" ");
        for (word, expected) in [
            ("pods", "v1"),
            ("PO", "v1"),
            ("pods.metrics.test", "metrics.test/v1"),
            ("scalers", "scale.test/v2"),
            ("Scaler.v1.scale.test", "scale.test/v1"),
            ("all", "v1 scale.test/v2"),
            ("pods.scale.test", ""),
        ] {
            assert_eq!(versions(word), expected, "{word}");
        }
    }
}
