//! The cost of one call on an object of about 2 KB.

use convoy_lua::{Call, Limits, Sandbox};
use divan::Bencher;
use serde_json::{Value, json};

const SCRIPT: &str = r#"
function InterpretHealth(observed)
  local status = observed.status
  if status == nil or status.observedGeneration ~= observed.metadata.generation then
    return false
  end
  for _, condition in ipairs(status.conditions or {}) do
    if condition.type == "Ready" then
      return condition.status == "True" and status.readyReplicas >= observed.spec.replicas
    end
  end
  return false
end

function ReviseReplica(object, replicas)
  object.spec.replicas = replicas
  return object
end

function Nothing() end
"#;

fn object() -> Value {
    let labels = json!({"app.kubernetes.io/name": "checkout", "app.kubernetes.io/part-of": "shop", "tier": "backend"});
    let condition = |kind: &str| {
        json!({"type": kind, "status": "True", "reason": "MinimumReplicasAvailable",
            "message": "The workload has its minimum of available replicas.",
            "lastTransitionTime": "2026-01-05T10:00:00Z"})
    };
    let container = |name: &str| {
        json!({"name": name, "image": format!("registry.example.com/shop/{name}:1.42.0"),
            "args": ["--listen=:8080", "--log-format=json"],
            "env": [{"name": "REGION", "value": "eu-west-1"}, {"name": "LOG_LEVEL", "value": "info"}],
            "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}}})
    };
    json!({
        "apiVersion": "apps.example.com/v1", "kind": "Workload",
        "metadata": {"name": "checkout", "namespace": "shop", "generation": 7, "resourceVersion": "48151623",
            "uid": "0b9f6c1e-52a7-4c58-9d0e-3f1a7b2c8d44", "creationTimestamp": "2026-01-05T09:00:00Z",
            "annotations": {"example.com/owner": "payments@example.com",
                "example.com/runbook": "https://runbooks.example.com/shop/checkout"},
            "labels": labels},
        "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels},
            "spec": {"containers": [container("checkout"), container("proxy")], "securityContext": {}}}},
        "status": {"observedGeneration": 7, "replicas": 3, "readyReplicas": 3,
            "conditions": [condition("Progressing"), condition("Available"), condition("Ready")]},
    })
}

fn measure(bencher: Bencher, function: &str, arguments: &[&Value], expected: &[Value]) {
    let sandbox = Sandbox::new(Vec::new(), Limits::default());
    let script = sandbox.compile("benchmark", SCRIPT).expect("the script is valid");
    let call = || sandbox.call(&script, function, Call { arguments, references: arguments });
    assert_eq!(call().as_deref(), Ok(expected));
    bencher.bench(call);
}

#[divan::bench(sample_size = 100)]
fn health(bencher: Bencher) {
    let object = object();
    let bytes = object.to_string().len();
    assert!(bytes >= 2000, "the object has only {bytes} bytes");
    measure(bencher, "InterpretHealth", &[&object], &[json!(true)]);
}

#[divan::bench(sample_size = 100)]
fn revise_replicas(bencher: Bencher) {
    let mut revised = object();
    revised["spec"]["replicas"] = json!(5);
    measure(bencher, "ReviseReplica", &[&object(), &json!(5)], &[revised]);
}

#[divan::bench(sample_size = 100)]
fn fresh_environment(bencher: Bencher) {
    measure(bencher, "Nothing", &[], &[]);
}

fn main() {
    divan::main();
}
