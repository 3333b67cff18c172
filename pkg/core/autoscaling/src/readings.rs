//! The items that the metrics APIs of members answer with.

use std::collections::BTreeMap;

use convoy_api::{Metric, MetricKind, Quantity, Targeted};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

/// For one metric: each cluster's items, or why there are none.
pub type Answers = BTreeMap<String, Result<Vec<Value>, String>>;

pub(crate) struct Reading {
    pub millis: i64,
    pub at: Timestamp,
    pub window: SignedDuration,
}

pub(crate) fn value_of(item: &Value) -> Option<Quantity> {
    Quantity::deserialize(&item["value"]).ok()
}

/// Returns the name of the pod that an item describes, and its reading of this metric.
pub(crate) fn of_pod<'a>(item: &'a Value, metric: &Metric<Targeted>) -> Option<(&'a str, Reading)> {
    let (name, amount) = match resource_of(metric) {
        Some((resource, container)) => {
            let chosen =
                item["containers"].as_array()?.iter().filter(|it| container.is_none_or(|name| it["name"] == name));
            let used = chosen.map(|it| Quantity::deserialize(&it["usage"][resource]).ok());
            (&item["metadata"]["name"], used.reduce(|sum, more| Some(sum? + more?))??)
        }
        None => (&item["describedObject"]["name"], value_of(item)?),
    };
    let at = Deserialize::deserialize(&item["timestamp"]).unwrap_or_default();
    let window = item["window"].as_str().and_then(|text| text.parse().ok()).unwrap_or_default();
    Some((name.as_str()?, Reading { millis: amount.millis(), at, window }))
}

/// The resource that a metric measures, and the container if it is a ContainerResource metric.
pub(crate) fn resource_of(metric: &Metric<Targeted>) -> Option<(&str, Option<&str>)> {
    match metric.kind {
        MetricKind::Resource => Some((&metric.resource.as_ref()?.name, None)),
        MetricKind::ContainerResource => metric.container_resource.as_ref().map(|it| (&*it.name, Some(&*it.container))),
        _ => None,
    }
}

/// Sums the items that describe the same object, because its copies in several clusters each carry part of the load.
pub fn add_up_objects(items: impl IntoIterator<Item = Value>) -> Vec<Value> {
    combine(items, |item| json!([item["describedObject"]["namespace"], item["describedObject"]["name"]]), |a, b| a + b)
}

/// Keeps the highest value of each external series. Clusters that report the same series are measuring the same queue
/// or database, so a sum would count the load several times.
pub fn merge_series(items: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let series =
        |item: &Value| json!([item["metricName"], item["metricLabels"].as_object().filter(|it| !it.is_empty())]);
    combine(items, series, Quantity::max)
}

fn combine(
    items: impl IntoIterator<Item = Value>,
    identity: impl Fn(&Value) -> Value,
    join: impl Fn(Quantity, Quantity) -> Quantity,
) -> Vec<Value> {
    let mut combined = BTreeMap::<String, Value>::new();
    for (amount, item) in items.into_iter().filter_map(|item| Some((value_of(&item)?, item))) {
        let add = |known: &mut Value| known["value"] = json!(join(value_of(known).unwrap_or_default(), amount));
        combined.entry(identity(&item).to_string()).and_modify(add).or_insert(item);
    }
    combined.into_values().collect()
}
