//! What an expression can read.

use convoy_api::{Cluster, Metadata, keys};
use serde_json::{Map, Value, json};

pub struct Variables(pub(crate) Map<String, Value>);

impl Variables {
    /// `replicas` is the cluster's share, and `None` for an object that has no replicas.
    pub fn new(cluster: &Cluster, replicas: Option<i32>) -> Self {
        let (meta, spec) = (&cluster.metadata, &cluster.spec);
        // kubectl keeps the whole Cluster there, with the headers that log in to its proxy.
        let annotations = meta.annotations().iter().filter(|(key, _)| *key != keys::LAST_APPLIED);
        let facts = json!({
            "name": meta.name(),
            "labels": meta.labels(),
            "annotations": annotations.map(|(key, value)| (key, value.as_str())).collect::<Value>(),
            "provider": spec.provider,
            "region": spec.region,
            "zones": spec.zones,
            "version": cluster.status.as_ref().map_or("", |status| &status.kubernetes_version),
        });
        let share = replicas.map(|count| ("replicas".to_owned(), count.into()));
        Self(share.into_iter().chain([("cluster".to_owned(), facts)]).collect())
    }

    /// Whether an expression gives the same result for both.
    pub fn are_alike(one: &Cluster, other: &Cluster) -> bool {
        Self::new(one, None).0 == Self::new(other, None).0
    }

    /// Has a value of the right type for each variable.
    pub(crate) fn sample(has_replicas: bool) -> Self {
        let mut cluster = Cluster { metadata: convoy_api::named("", "sample"), ..Cluster::default() };
        cluster.spec.zones = vec!["sample".to_owned()];
        Self::new(&cluster, has_replicas.then_some(1))
    }
}
