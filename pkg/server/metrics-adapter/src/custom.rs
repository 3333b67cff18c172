//! The two versions of the custom metrics API. A member may serve either.

use serde_json::{Value, json};

fn edit_items(mut list: Value, edit: impl Fn(&mut serde_json::Map<String, Value>)) -> Value {
    let items = list.get_mut("items").and_then(Value::as_array_mut);
    for item in items.into_iter().flatten().filter_map(Value::as_object_mut) {
        edit(item);
    }
    list
}

/// Converts a list from `v1beta1` to `v1beta2`.
pub fn upgraded(list: Value) -> Value {
    edit_items(list, |item| {
        let metric = json!({"name": item.remove("metricName"), "selector": item.remove("selector")});
        let window = item.remove("window").map(|seconds| ("windowSeconds".to_owned(), seconds));
        item.extend(window.into_iter().chain([("metric".to_owned(), metric)]));
    })
}

pub fn downgraded(list: Value) -> Value {
    edit_items(list, |item| {
        let metric = item.remove("metric").unwrap_or_default();
        let window = item.remove("windowSeconds");
        let fields = [("metricName", metric["name"].clone()), ("selector", metric["selector"].clone())];
        item.extend(
            fields.into_iter().chain(window.map(|it| ("window", it))).map(|(name, value)| (name.to_owned(), value)),
        );
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_survives_both_conversions() {
        let old = json!({"items": [{"metricName": "up", "selector": null, "window": 30, "value": "1"}]});
        let new = json!({"items": [{"metric": {"name": "up", "selector": null}, "windowSeconds": 30, "value": "1"}]});
        assert_eq!((upgraded(old.clone()), downgraded(new.clone())), (new, old));
    }
}
