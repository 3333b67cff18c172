//! The choice of a policy. Rollouts themselves are tested with the steps around them, in `convoy-planner`.

use std::sync::Arc;

use convoy_api::{Labels, Metadata, RolloutPolicy};
use convoy_selector::Subject;
use serde_json::{from_value, json};

#[test]
fn the_nearest_and_most_specific_policy_stages_an_object() {
    let ranked =
        [("shop", "z", "web"), ("shop", "a", ""), ("shop", "b", ""), ("", "c", "web"), ("other", "never", "web")];
    let policies = ranked.map(|(namespace, name, selected)| {
        let spec = json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": selected}], "stages": []});
        Arc::new(from_value::<RolloutPolicy>(json!({"metadata": convoy_api::named(namespace, name), "spec": spec})).unwrap())
    });
    let web =
        Subject { api_version: "apps/v1", kind: "Deployment", namespace: "shop", name: "web", labels: &Labels::new() };
    let chosen =
        [0, 1, 2, 3, 4].map(|from| crate::choose(&policies[from..], &web).map(|policy| policy.metadata.name()));
    assert_eq!(chosen, [Some("z"), Some("a"), Some("b"), Some("c"), None]);
}
