//! Customizations, the `kube` module, and the rules for kinds with no script.

use convoy_api::{AggregatedStatusItem, Health, InterpreterOperation as Operation};
use serde_json::{Value, json};

use super::{NOW, aggregate_with, customization, object, silent, taught, widget};
use crate::{Configuration, Interpreter};

fn script(operation: Operation, body: &str) -> Interpreter {
    let source = format!("local kube = require('kube')\nfunction {}(o, arg)\n{body}\nend", operation.function());
    taught(&[customization("rules", operation, &source)])
}

fn scalable(status: Value) -> Value {
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.pods.running"});
    let mut version = json!({"name": "v1", "subresources": {"scale": scale}});
    version["subresources"]["status"] = status;
    let spec = json!({"group": "example.com", "names": {"kind": "Widget"}, "versions": [version]});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec)
}

fn reporting(cluster: &str, status: &Value) -> AggregatedStatusItem {
    AggregatedStatusItem { status: Some(status.into()), applied: true, health: Health::Healthy, ..silent(cluster) }
}

#[test]
fn revising_changes_nothing_but_what_the_script_sets() {
    let spec = json!({"size": 8, "none": {}, "list": [], "id": 9_007_199_254_740_991_i64, "memory": "1024Mi"});
    let mut revised = object("example.com/v1", "Widget", spec);
    let mut expected = revised.clone();
    expected["spec"]["size"] = 6.into();
    script(Operation::ReviseReplica, "o.spec.size = arg return o").revise_replicas(&mut revised, 6).unwrap();
    assert_eq!(revised, expected);
}

#[test]
fn replicas_are_truncated_and_requirements_read_in_any_case() {
    let body = "return 2.9, {ResourceRequest = {cpu = 2, Name = '1'}, unknown = 1}";
    let replicas = script(Operation::InterpretReplica, body).replicas(&widget()).unwrap().unwrap();
    assert_eq!(replicas.count, 2);
    assert_eq!(json!(replicas.requirements), json!({"resourceRequest": {"cpu": "2", "Name": "1"}}));
}

#[test]
fn components_are_absent_only_where_no_source_has_them() {
    assert_eq!(Interpreter::default().components(&widget()).unwrap(), None);
    let components = |body| json!(script(Operation::InterpretComponent, body).components(&widget()).unwrap());
    assert_eq!(components("return nil"), json!([]));
    assert_eq!(
        components("return {{name = 'a', replicas = 2, replicaRequirements = {namespace = 'x'}}, {name = 'b'}}"),
        json!([{"name": "a", "replicas": 2, "replicaRequirements": {}}, {"name": "b", "replicas": 0}])
    );
}

#[test]
fn errors_name_the_customization_the_function_and_the_line() {
    let error = script(Operation::InterpretHealth, "error('boom')").health(&widget()).unwrap_err();
    assert_eq!(error.to_string(), "customization rules: InterpretHealth: line 3: boom");
    let error = script(Operation::InterpretHealth, "return )").health(&widget()).unwrap_err();
    assert!(error.to_string().starts_with("customization rules: InterpretHealth: line 3: "), "{error}");
}

#[test]
fn a_wrong_result_is_refused_and_the_object_left_alone() {
    let mut desired = widget();
    for (body, problem) in [
        ("return nil", "returned nil where the object is expected"),
        ("o.metadata.namespace = 'other' return o", "changed metadata.namespace"),
        ("o.metadata.name = nil return o", "changed metadata.name,"),
        ("o.kind = 'Secret' return o", "changed kind"),
        ("o.apiVersion = 'v1' return o", "changed apiVersion"),
    ] {
        let error = script(Operation::Retain, body).retain(&mut desired, &widget()).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
        assert_eq!(desired, widget());
    }
    for body in ["return -1", "return 2^31", "return '2'", "return 1, {resourceRequest = {cpu = 'lots'}}"] {
        assert!(script(Operation::InterpretReplica, body).replicas(&widget()).is_err(), "{body}");
    }
    assert!(script(Operation::InterpretHealth, "return 1").health(&widget()).is_err());
    assert!(script(Operation::InterpretStatus, "return nil").reflect_status(&widget()).is_err());
}

#[test]
fn the_smallest_name_wins_except_that_dependencies_unite() {
    let health = |name, verdict| {
        customization(name, Operation::InterpretHealth, &format!("function InterpretHealth() return {verdict} end"))
    };
    assert_eq!(taught(&[health("b", true), health("a", false)]).health(&widget()).unwrap(), Health::Unhealthy);

    let needs = |name, secrets: [&str; 2]| {
        let [one, two] = secrets.map(|secret| format!("{{apiVersion = 'v1', kind = 'Secret', name = '{secret}'}}"));
        let source = format!("function GetDependencies() return {{{one}, {two}}} end");
        customization(name, Operation::InterpretDependency, &source)
    };
    let found = taught(&[needs("a", ["z", "y"]), needs("b", ["y", "x"])]).dependencies(&widget()).unwrap();
    let found: Vec<_> = found.iter().map(|found| format!("{}/{}", found.namespace, found.name)).collect();
    assert_eq!(found, ["shop/x", "shop/y", "shop/z"]);
}

#[test]
fn one_bad_reference_fails_the_call() {
    for (fields, problem) in [
        ("name = 'a', namespace = 'other'", "reference 1 is in namespace other"),
        ("", "needs a name or a labelSelector"),
        ("labelSelector = {matchExpressions = {{key = 'a', operator = 'In'}}}", "bad labelSelector"),
    ] {
        let body = format!("return {{{{apiVersion = 'v1', kind = 'Secret', {fields}}}}}");
        let error = script(Operation::InterpretDependency, &body).dependencies(&widget()).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn a_script_takes_one_operation_from_a_native_kind_and_leaves_the_rest() {
    let mut health = customization("a", Operation::InterpretHealth, "function InterpretHealth() return true end");
    health["spec"]["target"] = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let (interpreter, deployment) = (taught(&[health]), object("apps/v1", "Deployment", json!({"replicas": 3})));
    assert_eq!(interpreter.health(&deployment).unwrap(), Health::Healthy);
    assert_eq!(interpreter.replicas(&deployment).unwrap().unwrap().count, 3);
    assert!(interpreter.is_external("apps/v1", "Deployment") && !interpreter.is_external("apps/v1", "StatefulSet"));
}

#[test]
fn bundled_kinds_need_no_configuration() {
    let clone_set = object("apps.kruise.io/v1alpha1", "CloneSet", json!({"replicas": 4, "template": {"spec": {}}}));
    assert_eq!(Interpreter::default().replicas(&clone_set).unwrap().unwrap().count, 4);
    assert!(Interpreter::default().is_external("apps.kruise.io/v1alpha1", "CloneSet"));
}

#[test]
fn aggregation_sees_the_reports_or_nil() {
    let body = "o.status = {sum = 0} for _, item in ipairs(arg or {{status = {n = -1}}}) do \
                o.status.sum = o.status.sum + item.status.n end return o";
    let interpreter = script(Operation::AggregateStatus, body);
    let reports = [reporting("a", &json!({"n": 6})), reporting("b", &json!({"n": 2}))];
    assert!(interpreter.has_status_rule("example.com/v1", "Widget"));
    assert_eq!(aggregate_with(&interpreter, &widget(), &reports), json!({"sum": 8}));
    assert_eq!(aggregate_with(&interpreter, &widget(), &[]), json!({"sum": -1}));
}

#[test]
fn the_kube_module_reads_quantities_and_pod_templates() {
    let body = "local pod = {spec = {serviceAccountName = 'bot', containers = {{resources = {limits = {cpu = '1'}}}}}}
        return {
          sum = kube.resourceAdd('500m', nil, '1'), bytes = kube.resourceAdd('1Gi', '512Mi'),
          exact = kube.getResourceQuantity('100m') == 0.1, kibi = kube.getResourceQuantity('1Ki'),
          zero = kube.getResourceQuantity(nil), number = pcall(kube.resourceAdd, 1),
          negative = pcall(kube.getResourceQuantity, '-1'), needs = kube.accuratePodRequirements(pod),
          uses = kube.getPodDependencies(pod, nil), none = kube.getPodDependencies({spec = {}}, 'shop'),
        }";
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "namespace": "default", "name": "bot"});
    assert_eq!(
        script(Operation::InterpretStatus, body).reflect_status(&widget()).unwrap().unwrap(),
        json!({
            "sum": "1500m", "bytes": "1536Mi", "exact": true, "kibi": 1024, "zero": 0, "number": false,
            "negative": false, "needs": {"resourceRequest": {"cpu": "1"}}, "uses": [account],
        })
    );
}

#[test]
fn only_what_changed_is_affected() {
    let health = |source| customization("a", Operation::InterpretHealth, source);
    let interpreter = Interpreter::default();
    let configure = |objects: &[Value]| interpreter.configure(Configuration::from_objects(objects).unwrap());
    let added = configure(&[health("x = 1")]);
    assert!(added.covers("example.com/v1", "Widget") && !added.covers("example.com/v2", "Widget"));
    assert!(configure(&[health("x = 1")]).is_empty());
    for objects in [&[health("x = 2")][..], &[], &[scalable(json!({}))], &[scalable(Value::Null)]] {
        assert!(configure(objects).covers("example.com/v1", "Widget"));
    }
}

#[test]
fn a_script_that_overran_works_as_soon_as_it_is_edited() {
    let interpreter = script(Operation::InterpretHealth, "local s = 'x' while true do s = s .. s end");
    let errors = [(); 2].map(|()| interpreter.health(&widget()).unwrap_err().to_string());
    assert!(errors[0].contains("memory") && errors[0] == errors[1], "{errors:?}");
    let fixed = customization("rules", Operation::InterpretHealth, "function InterpretHealth() return true end");
    interpreter.configure(Configuration::from_objects([&fixed]).unwrap());
    assert_eq!(interpreter.health(&widget()).unwrap(), Health::Healthy);
}

#[test]
fn the_scale_subresource_counts_divides_and_sums() {
    let (interpreter, mut template) = (taught(&[scalable(json!({}))]), widget());
    assert!(interpreter.counts_by_scale("example.com/v1", "Widget"));
    assert!(!interpreter.is_external("example.com/v1", "Widget"));
    assert_eq!(interpreter.replicas(&template).unwrap().unwrap().count, 8);
    assert_eq!(interpreter.replicas(&object("example.com/v1", "Widget", json!({}))).unwrap(), None);
    interpreter.revise_replicas(&mut template, 6).unwrap();
    assert_eq!(template["spec"], json!({"size": 6}));

    assert_eq!(interpreter.aggregate_status(&template, &[silent("a")], NOW.parse().unwrap()).unwrap(), None);
    let running = |count| json!({"pods": {"running": count}});
    let reports = [reporting("a", &running(6)), reporting("b", &running(2)), silent("c")];
    assert_eq!(aggregate_with(&interpreter, &template, &reports), running(8));
    assert!(!taught(&[scalable(Value::Null)]).has_status_rule("example.com/v1", "Widget"));
}

#[test]
fn a_count_from_a_script_is_not_written_to_the_scale_field() {
    let counting = customization("a", Operation::InterpretReplica, "function GetReplicas() return 100 end");
    let (interpreter, mut template) = (taught(&[scalable(json!({})), counting]), widget());
    assert!(!interpreter.counts_by_scale("example.com/v1", "Widget"));
    interpreter.revise_replicas(&mut template, 100).unwrap();
    assert_eq!(template, widget());
}

#[test]
fn a_ready_condition_counts_only_at_the_current_generation() {
    let ready = |status, seen: Option<i64>| json!([{"type": "Ready", "status": status, "observedGeneration": seen}]);
    for (status, health) in [
        (Value::Null, Health::Healthy),
        (json!({"conditions": [{"type": "Synced", "status": "False"}]}), Health::Unhealthy),
        (json!({"conditions": ready("True", None)}), Health::Healthy),
        (json!({"conditions": ready("True", Some(2)), "observedGeneration": 1}), Health::Healthy),
        (json!({"conditions": ready("True", Some(1))}), Health::Unhealthy),
        (json!({"conditions": ready("True", None), "observedGeneration": 1}), Health::Unhealthy),
        (json!({"conditions": ready("Unknown", Some(2))}), Health::Unhealthy),
    ] {
        let mut observed = widget();
        observed["status"] = status;
        assert_eq!(Interpreter::default().health(&observed).unwrap(), health, "{observed}");
    }
}
