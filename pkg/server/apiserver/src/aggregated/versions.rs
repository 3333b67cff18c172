//! Translation between the two versions of a kind, which differ only in name.

use serde_json::Value;

/// Renames the version wherever an object, list, table or watch event carries it, and nowhere else.
pub(super) fn translate(value: &mut Value, from: &str, to: &str) {
    let Value::Object(fields) = value else { return };
    for (name, field) in fields {
        match (name.as_str(), field) {
            ("apiVersion", version) if version == from => *version = to.into(),
            ("object" | "metadata", inner) => translate(inner, from, to),
            ("items" | "rows" | "managedFields", Value::Array(items)) => {
                for item in items {
                    translate(item, from, to);
                }
            }
            // A CRD's printer column shows a list as JSON. Show it with commas, as built-in kinds do.
            ("cells", Value::Array(cells)) => {
                for cell in cells {
                    join_list(cell);
                }
            }
            _ => {}
        }
    }
}

fn join_list(cell: &mut Value) {
    if let Some(Ok(items)) = cell.as_str().map(serde_json::from_str::<Vec<String>>) {
        *cell = items.join(",").into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::aggregated::APIS;

    const PUBLIC: &str = "cluster.karmada.io/v1alpha1";
    const DIRECT: &str = "cluster.karmada.io/direct";

    #[test]
    fn the_version_is_renamed_in_structure_but_not_in_users_text() {
        let cluster = |version| {
            let metadata = json!({"annotations": {"apiVersion": DIRECT}, "managedFields": [{"apiVersion": version}]});
            json!({"apiVersion": version, "metadata": metadata})
        };
        let event = |version, zones| json!({"type": "ADDED", "object": {"rows": [{"cells": [zones], "object": cluster(version)}]}});
        let mut seen = event(DIRECT, r#"["a","b"]"#);
        translate(&mut seen, DIRECT, PUBLIC);
        assert_eq!(seen, event(PUBLIC, "a,b"));
        assert!(APIS.iter().all(|api| api.direct.ends_with(convoy_api::CLUSTER_DIRECT_VERSION)));
    }
}
