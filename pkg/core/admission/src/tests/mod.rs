mod applications;
mod interpreters;
mod other_kinds;
mod policies;

use convoy_api::{Labels, keys};
use convoy_features::Gates;
use serde_json::{Value, json};

use crate::{Context, check_deletion, default, validate};

const KINDS: [(&str, &str); 5] = [
    ("cluster", "Cluster"),
    ("policy", "PropagationPolicy"),
    ("policy", "OverridePolicy"),
    ("work", "ResourceBinding"),
    ("work", "Work"),
];

fn context(id: &str) -> Context {
    Context::new(&Gates::default(), id.to_owned(), "2030-01-01T00:00:00.5Z".parse().unwrap())
}

fn object(group: &str, kind: &str, spec: Value) -> Value {
    let mut object =
        json!({"apiVersion": format!("{group}.karmada.io/v1alpha1"), "kind": kind, "metadata": {"name": "web"}});
    if !kind.starts_with("Cluster") {
        object["metadata"]["namespace"] = "shop".into();
    }
    object["spec"] = spec;
    object
}

/// Defaults and validates, as the hub does.
fn admit(mut object: Value, old: Option<&Value>) -> Result<Value, String> {
    let context = context(if old.is_some() { "second" } else { "first" });
    default(&mut object, old, &context);
    validate(&object, old, &context).map(|()| object).map_err(|refusal| refusal.to_string())
}

#[track_caller]
fn assert_refused(object: Value, old: Option<&Value>, expected: &str) {
    let message = admit(object, old).expect_err(expected);
    assert!(message.contains(expected), "{expected} is not in: {message}");
}

#[test]
fn a_value_of_the_wrong_shape_is_refused_by_name() {
    for (group, kind) in KINDS {
        for wrong in [json!("text"), json!(7), json!([true])] {
            assert_refused(object(group, kind, wrong.clone()), None, "spec");
            let names = ["resourceSelectors", "placement", "failover", "taints", "resourceModels", "workload"];
            let mut misshapen = object(group, kind, names.map(|name| (name, wrong.clone())).into_iter().collect());
            assert_refused(misshapen.clone(), None, "spec.");
            misshapen["metadata"] = wrong;
            assert_refused(misshapen, None, "metadata");
        }
    }
}

#[test]
fn a_stored_object_that_breaks_the_rules_can_still_be_labelled_and_deleted() {
    for (group, kind) in KINDS {
        let mut stored = object(group, kind, json!({"workload": 1, "overrideRules": 1}));
        let mut update = stored.clone();
        update["metadata"]["labels"] = json!({"team": "till"});
        assert!(admit(update.clone(), Some(&stored)).is_ok(), "{kind}");

        update["spec"]["workload"] = 2.into();
        assert!(admit(update.clone(), Some(&stored)).is_err(), "{kind}");
        stored["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        assert!(admit(update, Some(&stored)).unwrap()["metadata"]["finalizers"].is_null(), "{kind}");
    }
}

#[test]
fn a_kind_of_the_same_name_in_another_group_is_not_touched() {
    let foreign = json!({"apiVersion": "cluster.x-k8s.io/v1", "kind": "Cluster", "spec": {"zone": "a", "b": null}});
    assert_eq!(admit(foreign.clone(), None), Ok(foreign));
}

#[test]
fn only_the_exact_label_protects_from_deletion() {
    let check = |value: &str| check_deletion(&Labels::from([(keys::DELETION_PROTECTED.to_owned(), value.to_owned())]));
    assert!(check("Always").unwrap_err().to_string().ends_with(keys::DELETION_PROTECTED));
    assert_eq!(check("always"), Ok(()));
}
