//! Finds deletions that finalizers have held up for long.

use std::time::Duration;

use convoy_api::{ClusterPropagationPolicy, ClusterResourceBinding, PropagationPolicy, ResourceBinding, Work, names};
use convoy_runtime::{Client, Error, Key, Resource};
use jiff::Timestamp;

use crate::doctor::{HUB_DOWN, Problems, text};

/// The most objects of each kind that the report names.
const MOST_NAMED: usize = 5;

pub(crate) async fn stuck(hub: &Client, after: Duration, problems: &mut Problems) -> Result<(), Error> {
    let [api_version, kind, plural] = ["v1", "Namespace", "namespaces"].map(String::from);
    for resource in [
        Resource::clusters(),
        Resource::of::<Work>(),
        Resource::of::<ResourceBinding>(),
        Resource::of::<ClusterResourceBinding>(),
        Resource::of::<PropagationPolicy>(),
        Resource::of::<ClusterPropagationPolicy>(),
        Resource { api_version, kind, plural, namespaced: false },
    ] {
        let mut objects = hub.list_metadata(&resource.collection(""), "").await?;
        objects.retain(|object| {
            let since = text(&object["metadata"]["deletionTimestamp"]).parse::<Timestamp>();
            since.is_ok_and(|since| {
                Duration::try_from(Timestamp::now().duration_since(since)).is_ok_and(|it| it >= after)
            })
        });
        for object in objects.iter().take(MOST_NAMED) {
            let key = Key::in_json(object);
            let meta = &object["metadata"];
            let finalizers: Vec<_> = meta["finalizers"].as_array().into_iter().flatten().map(text).collect();
            let held = if finalizers.is_empty() { "its contents".into() } else { finalizers.join(", ") };
            let message =
                format!("{} {key} has waited since {} for {held}", resource.kind, text(&meta["deletionTimestamp"]));
            problems.fault(message, fix(&resource.kind, &key, &finalizers));
        }
        if objects.len() > MOST_NAMED {
            problems.fault(format!("and {} more of kind {}", objects.len() - MOST_NAMED, resource.kind), "");
        }
    }
    Ok(())
}

fn fix(kind: &str, key: &Key, finalizers: &[&str]) -> String {
    if let Some(other) = finalizers.iter().find(|finalizer| !finalizer.contains("karmada.io")) {
        return format!("start the controller that owns {other}, or take that finalizer off");
    }
    let give_up = |cluster: &str| format!("if {cluster} is gone for good, run `convoyctl unjoin {cluster} --force`");
    match (kind, names::cluster_of(&key.namespace)) {
        ("Cluster", _) => format!("its condition Removable says what it waits for; {}", give_up(&key.name)),
        ("Work", Some(cluster)) => format!("see that {cluster} is Ready and not paused; {}", give_up(cluster)),
        ("Namespace", _) => format!("`kubectl describe namespace {}` says what is left in it", key.name),
        _ => format!("clear its Works first; if there are none, {HUB_DOWN}"),
    }
}
