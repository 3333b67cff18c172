use serde_json::{Value, json};

use super::{admit, assert_refused, context, object};

/// Admits the object, and refuses it with each of these values at its path in the spec.
fn check(valid: &Value, faults: &[(&str, Value, &str)]) -> Value {
    for (pointer, value, expected) in faults {
        let (mut broken, (parent, field)) = (valid.clone(), pointer.rsplit_once('/').unwrap());
        broken["spec"].pointer_mut(parent).expect(pointer)[field] = value.clone();
        assert_refused(broken, None, expected);
    }
    for wrong in [json!("text"), json!(7), json!([true])] {
        let mut misshapen = valid.clone();
        misshapen["spec"] = wrong;
        assert_refused(misshapen, None, "spec");
    }
    admit(valid.clone(), None).unwrap()
}

#[test]
fn a_quota_covers_its_assignments() {
    let spec = json!({"overall": {"cpu": 2, "limits.cpu": 1}, "staticAssignments": [{"clusterName": "a", "hard": {"cpu": "1500m"}}]});
    let quota = check(
        &object("policy", "FederatedResourceQuota", spec),
        &[
            ("/overall/cpu", json!(1), "overall is less than assignments"),
            ("/overall/cpu", json!("two"), "spec.overall.cpu: Invalid value"),
            ("/overall/cores", json!(1), "must be a standard resource"),
            ("/overall/memory", json!(-1), "greater than or equal to 0"),
            ("/overall/pods", json!("1.5"), "must be an integer"),
            ("/staticAssignments/0/hard/memory", json!(1), "assignment resourceName is not exist in overall"),
            ("/staticAssignments/0/clusterName", json!("A"), "clusterName"),
        ],
    );
    let warnings = crate::warnings(&quota, &context(""));
    assert!(warnings.len() == 1 && warnings[0].starts_with("spec.overall[limits.cpu]: limits nothing"), "{warnings:?}");
}

#[test]
fn an_autoscaler_gets_its_defaults_and_one_source_for_each_metric() {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 3, "behavior": {}});
    let defaulted = admit(object("autoscaling", "FederatedHPA", spec), None).unwrap();
    assert_eq!(
        defaulted["spec"]["metrics"][0]["resource"]["target"],
        json!({"type": "Utilization", "averageUtilization": 80})
    );
    assert_eq!(defaulted["spec"]["behavior"]["scaleUp"]["stabilizationWindowSeconds"], 0);
    let external =
        json!([{"type": "External", "external": {"metric": {"name": ".."}, "target": {"type": "Value", "value": 1}}}]);
    check(
        &defaulted,
        &[
            ("/minReplicas", json!(0), "spec.minReplicas"),
            ("/minReplicas", json!(4), "spec.maxReplicas"),
            ("/scaleTargetRef/name", json!("a/b"), "scaleTargetRef.name"),
            ("/metrics/0/type", json!("Pods"), "metrics[0].pods: Required"),
            ("/metrics/0/resource/target/averageValue", json!(1), "may not set both"),
            ("/metrics/0/resource/target/averageUtilization", json!(0), "must be greater than 0"),
            ("/metrics", external, "external.metric.name"),
            ("/behavior/scaleDown/stabilizationWindowSeconds", json!(3601), "less than or equal to 3600"),
            ("/behavior/scaleUp/policies/0/periodSeconds", json!(0), "periodSeconds"),
        ],
    );
}

#[test]
fn a_timed_rule_fits_its_target() {
    let rule = json!({"name": "up", "schedule": "0 9 * * MON-FRI", "timeZone": "Asia/Kolkata", "targetReplicas": 0});
    let spec =
        json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "rules": [rule]});
    let autoscaler = json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "FederatedHPA", "name": "web"});
    check(
        &object("autoscaling", "CronFederatedHPA", spec),
        &[
            ("/rules/0/schedule", json!("0 25 * * *"), "invalid cron format"),
            ("/rules/0/timeZone", json!("Mars/Base"), "unknown time zone"),
            ("/rules/0/targetReplicas", Value::Null, "targetReplicas: Required"),
            ("/rules", json!([rule, rule]), "Duplicate"),
            ("/scaleTargetRef", autoscaler, "needs targetMinReplicas"),
        ],
    );
}

#[test]
fn a_shared_service_has_one_lasting_type() {
    let spec = json!({"types": ["CrossCluster"], "ports": [{"port": 80}], "providerClusters": [{"name": "a"}]});
    let stored = check(
        &object("networking", "MultiClusterService", spec),
        &[
            ("/types", json!(["Mesh"]), "ExposureType Error"),
            ("/types", json!(["CrossCluster", "LoadBalancer"]), "more than one type"),
            ("/ports/0/port", json!(0), "ports[0].port"),
            ("/providerClusters/0/name", json!(""), "providerClusters[0].name"),
        ],
    );
    assert_eq!(stored["metadata"]["labels"][convoy_api::keys::SHARED_SERVICE_ID], "first");
    let mut edited = stored.clone();
    edited["spec"]["types"][0] = "LoadBalancer".into();
    assert_refused(edited, Some(&stored), "types are immutable");
    assert!(crate::warnings(&stored, &context(""))[0].contains("gate MultiClusterService is off"));
}

#[test]
fn an_ingress_follows_kubernetes_rules() {
    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
    check(
        &object(
            "networking",
            "MultiClusterIngress",
            json!({"rules": [{"host": "*.example.com", "http": {"paths": [path]}}]}),
        ),
        &[
            ("/rules", json!([]), "either `defaultBackend` or `rules`"),
            ("/rules/0/host", json!("10.0.0.1"), "not an IP address"),
            ("/rules/0/http/paths/0/path", json!("/a/../b"), "must not contain '/../'"),
            ("/rules/0/http/paths/0/path", json!("a"), "absolute path"),
            ("/rules/0/http/paths/0/backend/service/port/name", json!("http"), "cannot set both"),
            ("/tls", json!([{"hosts": ["A"]}]), "tls[0].hosts[0]"),
        ],
    );
}
