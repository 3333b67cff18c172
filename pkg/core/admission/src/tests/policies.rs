use convoy_api::keys;
use serde_json::{Value, json};

use super::{admit, assert_refused, context, object};
use crate::warnings;

fn policy(mut spec: Value) -> Value {
    spec.as_object_mut().unwrap().entry("resourceSelectors").or_insert(json!([{"apiVersion": "v1", "kind": "Pod"}]));
    object("policy", "PropagationPolicy", spec)
}

fn override_policy(overriders: &Value) -> Value {
    let selectors = json!([{"apiVersion": "v1", "kind": "Pod", "name": "web"}]);
    object(
        "policy",
        "OverridePolicy",
        json!({"resourceSelectors": selectors, "overrideRules": [{"overriders": overriders}]}),
    )
}

#[test]
fn a_policy_gets_its_defaults_once() {
    let placement =
        json!({"spreadConstraints": [{"minGroups": 0}], "replicaScheduling": {}, "clusterTolerations": null});
    let written = policy(json!({"placement": placement, "propagateDeps": true, "failover": {"application": {}}}));
    let stored = admit(written, None).unwrap();
    let expected = json!({
        "resourceSelectors": [{"apiVersion": "v1", "kind": "Pod", "namespace": "shop"}],
        "priority": 0, "preemption": "Never", "conflictResolution": "Abort", "schedulerName": "default-scheduler",
        "propagateDeps": true,
        "placement": {
            "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1}],
            "replicaScheduling": {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"},
        },
        "failover": {"application": {
            "purgeMode": "Gracefully", "gracePeriodSeconds": 600, "decisionConditions": {"tolerationSeconds": 300},
        }},
    });
    assert_eq!(stored["spec"], expected);
    assert_eq!(stored["metadata"]["finalizers"], json!([keys::POLICY_FINALIZER]));
    assert_eq!(admit(stored.clone(), Some(&stored)), Ok(stored));
}

#[test]
fn the_permanent_id_is_the_hubs_to_give_and_survives_a_replace() {
    let plain = object("policy", "ClusterPropagationPolicy", policy(json!({}))["spec"].take());
    let mut copied = plain.clone();
    copied["metadata"]["labels"][keys::CLUSTER_POLICY_ID] = "copied".into();
    let stored = admit(copied.clone(), None).unwrap();
    assert_eq!(stored["metadata"]["labels"][keys::CLUSTER_POLICY_ID], "first");
    assert_eq!(admit(plain, Some(&stored)).as_ref(), Ok(&stored));
    assert_refused(copied, Some(&stored), "is immutable, it can only be set by the system during creation");
}

#[test]
fn the_scheduler_cannot_change() {
    let stored = admit(policy(json!({})), None).unwrap();
    assert_refused(policy(json!({"schedulerName": "other"})), Some(&stored), "the schedulerName should not be updated");
}

#[test]
fn a_faulty_spec_is_refused_with_its_field() {
    let selecting = |mut selector: Value| {
        (selector["apiVersion"], selector["kind"]) = ("v1".into(), "Pod".into());
        json!({"resourceSelectors": [selector]})
    };
    let failover = |application: Value| json!({"propagateDeps": true, "failover": {"application": application}});
    for (spec, expected) in [
        (json!({"resourceSelectors": []}), "spec.resourceSelectors: Required value"),
        (json!({"resourceSelectors": [{"kind": "Pod"}]}), "spec.resourceSelectors[0].apiVersion: Required value"),
        (json!({"priority": "high"}), "spec.priority: Invalid value"),
        (
            json!({"preemption": "Always"}),
            "[0].name: Invalid value: \"\": name cannot be empty if preemption is Always",
        ),
        (selecting(json!({"namespace": "bank"})), "must be the same as the namespace of the policy"),
        (selecting(json!({"labelSelector": {"matchLabels": {"a b": "c"}}})), "matchLabels: Invalid value: \"a b\""),
        (
            selecting(json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}})),
            "values: Required",
        ),
        (json!({"failover": {"application": {}}}), "application failover is set, propagateDeps must be true"),
        (failover(json!({"gracePeriodSeconds": 0})), "must be greater than 0"),
        (
            failover(json!({"gracePeriodSeconds": 5, "purgeMode": "Never"})),
            "only takes effect when purgeMode is gracefully",
        ),
        (failover(json!({"decisionConditions": {"tolerationSeconds": -1}})), "must be greater than or equal to 0"),
        (
            json!({"suspension": {"dispatching": true, "dispatchingOnClusters": {"clusterNames": ["a"]}}}),
            "cannot co-exist",
        ),
    ] {
        assert_refused(policy(spec), None, expected);
    }
}

#[test]
fn a_faulty_placement_is_refused_with_every_error() {
    let term = json!({"affinityName": "a"});
    let overflowing = json!({"clusterAffinities": [{"affinityName": "a", "overflowAffinities": [term]}]});
    let by_rack =
        json!({"clusterAffinity": {"fieldSelector": {"matchExpressions": [{"key": "rack", "operator": "Gt"}]}}});
    let (weightless, group) = (json!([{"targetCluster": {}, "weight": 0}]), json!({"groupByLabelKey": "app"}));
    for (placement, expected) in [
        (&json!({"clusterAffinity": {}, "clusterAffinities": [term]}), "cannot co-exist with clusterAffinity"),
        (&json!({"clusterAffinities": [term, term]}), "must have a unique name"),
        (&json!({"clusterAffinities": [{"affinityName": "a".repeat(33)}]}), "affinityName: Too long"),
        (&overflowing, "with dynamic weight or aggregated scheduling"),
        (&overflowing, "with the inline ClusterAffinity"),
        (&overflowing, "overflow affinity name must be unique"),
        (&by_rack, "[spec.placement.clusterAffinity.fieldSelector.matchExpressions[0].key: Invalid value: \"rack\""),
        (&by_rack, "unsupported operator \"Gt\", must be In or NotIn]"),
        (&json!({"spreadConstraints": [{"minGroups": 3, "maxGroups": 2}]}), "maxGroups lower than minGroups"),
        (&json!({"spreadConstraints": [{}, {}]}), "multiple cluster spread constraints are not allowed"),
        (&json!({"spreadConstraints": [{"spreadByField": "zone"}]}), "the cluster spread constraint must be enabled"),
        (&json!({"spreadConstraints": [{"spreadByField": "rack"}]}), "spreadConstraints[0].spreadByField: Invalid"),
        (&json!({"clusterTolerations": [{"operator": "Lt"}]}), "Unsupported value: \"Lt\""),
        (&json!({"replicaScheduling": {"weightPreference": {"staticWeightList": weightless}}}), "[0].weight: Invalid"),
        (&json!({"workloadAffinity": {"affinity": group, "antiAffinity": group}}), "the same groupByLabelKey"),
    ] {
        assert_refused(policy(json!({"placement": placement})), None, expected);
    }
}

#[test]
fn fields_with_no_effect_are_reported() {
    let fields = |spec, gates: &str| -> Vec<String> {
        let context = crate::Context { gates: gates.parse().unwrap(), ..context("id") };
        warnings(&policy(spec), &context).iter().map(|warning| warning.split(':').next().unwrap().to_owned()).collect()
    };
    let spec = json!({"association": true, "preemption": "Always", "propagateDeps": true, "failover": {"cluster": {"purgeMode": "Directly"}}});
    assert_eq!(
        fields(spec.clone(), "AllAlpha=false"),
        ["spec.association", "spec.failover.cluster", "spec.preemption"]
    );
    assert_eq!(fields(spec, "AllAlpha=true,PropagateDeps=false")[2..], ["spec.propagateDeps"]);
    assert!(fields(json!({"preemption": "Never", "association": false}), "AllAlpha=false").is_empty());
}

#[test]
fn an_override_that_would_move_an_object_is_refused() {
    let patching = |operator: &str, path: &str, value: Value| {
        override_policy(&json!({"plaintext": [{"operator": operator, "path": path, "value": value}]}))
    };
    for (policy, field) in [
        (patching("replace", "/metadata/namespace", json!("bank")), "metadata.namespace"),
        (patching("remove", "/kind", json!("Pod")), "kind"),
        (patching("add", "/metadata", json!({"namespace": "shop", "name": "db"})), "metadata.name"),
        (patching("replace", "", json!({})), "apiVersion"),
        (override_policy(&json!({"fieldOverrider": [{"fieldPath": "/kind"}]})), "kind"),
    ] {
        assert_refused(policy, None, &format!("may not change {field};"));
    }
    assert!(admit(patching("add", "/metadata", json!({"namespace": "shop", "name": "web"})), None).is_ok());
    let stored = admit(patching("add", "/metadata/names", json!({"a": null})), None).unwrap();
    assert_eq!(stored["spec"]["overrideRules"][0]["overriders"]["plaintext"][0]["value"], json!({"a": null}));
}

#[test]
fn faulty_overriders_are_refused() {
    let embedded = |patch: Value| json!({"fieldOverrider": [{"fieldPath": "/data/a", "json": [patch]}]});
    for (overriders, expected) in [
        (json!({"labelsOverrider": [{"operator": "add", "value": {"a": "b c"}}]}), "a valid label must be"),
        (json!({"annotationsOverrider": [{"operator": "add", "value": {"a/b/c": ""}}]}), "name part must consist of"),
        (
            json!({"argsOverrider": [{"operator": "replace", "containerName": "a"}]}),
            "argsOverrider[0].operator: Invalid",
        ),
        (json!({"fieldOverrider": [{"fieldPath": "/data/a"}]}), "must have either JSON or YAML set"),
        (embedded(json!({"operator": "add", "subPath": "/a"})), "value is required for add or replace operation"),
        (embedded(json!({"operator": "remove", "subPath": "/a", "value": 1})), "value is not allowed for remove"),
        (embedded(json!({"operator": "remove", "subPath": "a"})), "json[0].subPath: Invalid value: \"a\""),
    ] {
        assert_refused(override_policy(&overriders), None, expected);
    }
    let mut mixed = override_policy(&json!({}));
    mixed["spec"]["targetCluster"] = json!({});
    assert_refused(mixed, None, "overrideRules and targetCluster can't co-exist");
}
