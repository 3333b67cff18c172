//! Builders of small objects.

use convoy_api::{TemplateId, names};
use serde_json::{Value, json};

pub const POLICY: &str = "policy.karmada.io/v1alpha1";
pub const ROLLOUT: &str = "rollout.convoy.dev/v1alpha1";
pub const IMAGE: &str = "registry.example/shop/web:1";

/// `namespace` is empty for a cluster-scoped object.
pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str, body: &Value) -> Value {
    with(&json!({"apiVersion": api_version, "kind": kind, "metadata": convoy_api::named(namespace, name)}), body)
}

/// A copy with a merge patch applied.
pub fn with(object: &Value, patch: &Value) -> Value {
    let mut merged = object.clone();
    json_patch::merge(&mut merged, patch);
    merged
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", "", name, &json!({}))
}

pub fn cluster(name: &str) -> Value {
    object("cluster.karmada.io/v1alpha1", "Cluster", "", name, &json!({}))
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    object("v1", "ConfigMap", namespace, name, &json!({"data": {"currency": "EUR"}}))
}

pub fn pod_template(name: &str) -> Value {
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "web", "image": IMAGE}]}})
}

/// A Deployment, or another kind of `apps/v1` with the same shape.
pub fn workload(kind: &str, namespace: &str, name: &str, replicas: Option<i32>) -> Value {
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pod_template(name)});
    object("apps/v1", kind, namespace, name, &json!({"spec": spec}))
}

pub fn deployment(namespace: &str, name: &str, replicas: i32) -> Value {
    workload("Deployment", namespace, name, Some(replicas))
}

/// A merge patch that sets the pods' spec.
pub fn pods(spec: &Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

pub fn image(image: &str) -> Value {
    pods(&json!({"containers": [{"name": "web", "image": image}]}))
}

pub fn custom_kind(group: &str, kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &format!("{plural}.{group}"),
        &json!({"spec": spec}),
    )
}

/// A placement that gives each of these members a full copy.
pub fn on(members: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": members}})
}

pub fn weighted(weights: &[(&str, i64)]) -> Value {
    let list: Vec<_> = weights
        .iter()
        .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}))
        .collect();
    let names: Vec<_> = weights.iter().map(|(name, _)| *name).collect();
    with(&on(&names), &json!({"replicaScheduling": {"weightPreference": {"staticWeightList": list}}}))
}

/// A merge patch that sets a policy's placement.
pub fn placed(placement: &Value) -> Value {
    json!({"spec": {"placement": placement}})
}

/// Targets are objects, which are selected by name, or selectors.
fn selectors(targets: &[&Value]) -> Vec<Value> {
    let selector = |target: &&Value| match target.get("metadata") {
        Some(meta) => with(
            &json!({"apiVersion": target["apiVersion"], "kind": target["kind"]}),
            &json!({"namespace": meta["namespace"], "name": meta["name"]}),
        ),
        None => (*target).clone(),
    };
    targets.iter().map(selector).collect()
}

/// A ClusterPropagationPolicy where `namespace` is empty.
pub fn policy(namespace: &str, name: &str, targets: &[&Value], placement: &Value) -> Value {
    let spec = json!({"resourceSelectors": selectors(targets), "placement": placement});
    let mut policy = object(POLICY, convoy_api::keys::of_policy(namespace).kind, namespace, name, &json!({}));
    policy["spec"] = spec;
    policy
}

pub fn policy_with(namespace: &str, name: &str, targets: &[&Value], placement: &Value, spec: &Value) -> Value {
    with(&policy(namespace, name, targets, placement), &json!({"spec": spec}))
}

/// A ClusterOverridePolicy where `namespace` is empty.
pub fn override_policy(namespace: &str, name: &str, target: &Value, clusters: &Value, overriders: &Value) -> Value {
    let kind = if namespace.is_empty() { "ClusterOverridePolicy" } else { "OverridePolicy" };
    let rules = json!([{"targetCluster": clusters, "overriders": overriders}]);
    object(
        POLICY,
        kind,
        namespace,
        name,
        &json!({"spec": {"resourceSelectors": selectors(&[target]), "overrideRules": rules}}),
    )
}

/// Member1 is the canary, and the stage after it has the settings of `rest`.
/// A ClusterRolloutPolicy where `namespace` is empty.
pub fn rollout_policy(namespace: &str, name: &str, target: &Value, rest: &Value, spec: &Value) -> Value {
    let kind = if namespace.is_empty() { "ClusterRolloutPolicy" } else { "RolloutPolicy" };
    let stages = json!([{"name": "canary", "targetCluster": {"clusterNames": ["member1"]}}, with(&json!({"name": "rest"}), rest)]);
    let spec = with(&json!({"resourceSelectors": selectors(&[target]), "stages": stages}), spec);
    object(ROLLOUT, kind, namespace, name, &json!({"spec": spec}))
}

pub fn rollout_of(template: &Value) -> Value {
    let kind = if TemplateId::of(template).namespace.is_empty() { "ClusterStagedRollout" } else { "StagedRollout" };
    with(&binding_of(template), &json!({"apiVersion": ROLLOUT, "kind": kind}))
}

/// Keeps the workload's pods from starting in that member.
pub fn stall(workload: &Value, member: &str) -> Value {
    let id = TemplateId::of(workload);
    let overriders = json!({"imageOverrider": [{"component": "Registry", "operator": "replace", "value": "fake"}]});
    override_policy(
        &id.namespace,
        &format!("stall-{}-{member}", id.name),
        workload,
        &json!({"clusterNames": [member]}),
        &overriders,
    )
}

pub fn binding_of(template: &Value) -> Value {
    let id = TemplateId::of(template);
    let kind = convoy_api::keys::of_binding(&id.namespace).kind;
    object("work.karmada.io/v1alpha2", kind, &id.namespace, &names::binding(&id.kind, &id.name), &json!({}))
}

pub fn work_of(template: &Value, member: &str) -> Value {
    let id = TemplateId::of(template);
    let name = names::work(&id.kind, &id.namespace, &id.name);
    object("work.karmada.io/v1alpha1", "Work", &names::execution_namespace(member), &name, &json!({}))
}

/// A claim whose storage class is named as its namespace.
pub fn volume_claim(namespace: &str, name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": namespace, "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", namespace, name, &json!({"spec": spec}))
}

pub fn volume(name: &str, class: &str) -> Value {
    let disk = json!({"driver": "disk.example.test", "volumeHandle": name});
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": class, "csi": disk});
    object("v1", "PersistentVolume", "", name, &json!({"spec": spec}))
}

/// A merge patch that has the pods mount a claim.
pub fn mounting(claim: &str) -> Value {
    pods(&json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}))
}

/// A StatefulSet whose replicas have the claims `books-NAME-N`, under a retention policy that deletes all it may.
pub fn database(namespace: &str, name: &str, replicas: i32) -> Value {
    let spec = json!({
        "volumeClaimTemplates": [{"metadata": {"name": "books"}, "spec": volume_claim(namespace, "")["spec"]}],
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"},
    });
    with(&workload("StatefulSet", namespace, name, Some(replicas)), &json!({"spec": spec}))
}

/// A merge patch that lets a template's replicas move without their data.
pub fn leaving_data() -> Value {
    json!({"metadata": {"annotations": {"convoy.dev/data": "leave"}}})
}

/// A merge patch that has a template's claims move with it.
pub fn copying_data() -> Value {
    json!({"metadata": {"annotations": {"convoy.dev/data": "copy"}}})
}

pub fn secret(namespace: &str, name: &str, password: &str) -> Value {
    object("v1", "Secret", namespace, name, &json!({"stringData": {"password": password}}))
}

/// A Tenant with the name of its one namespace, whose subject is the group of that name.
pub fn tenant(namespace: &str, clusters: &[&str]) -> Value {
    let spec = json!({"namespaces": [namespace], "clusters": {"clusterNames": clusters}, "subjects": [{"kind": "Group", "name": namespace}]});
    object("tenancy.convoy.dev/v1alpha1", "Tenant", "", namespace, &json!({"spec": spec}))
}

/// Sets one field of the target in every cluster.
pub fn patching(target: &Value, name: &str, path: &str, value: &Value) -> Value {
    let overriders = json!({"plaintext": [{"operator": "add", "path": path, "value": value}]});
    override_policy(crate::text(&target["metadata"]["namespace"]), name, target, &json!({}), &overriders)
}
