use convoy_api::{BoundClaims, RemovalCause, keys, names};
use serde_json::{Value, json};

use super::*;

fn set(policy: &Value) -> ClaimSources {
    let volumes = json!([{"name": "books", "persistentVolumeClaim": {"claimName": "books"}}]);
    ClaimSources::of(&json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "namespace": "shop"},
        "spec": {
            "replicas": 2, "ordinals": {"start": 5}, "template": {"spec": {"volumes": volumes}},
            "volumeClaimTemplates": [{"metadata": {"name": "books"}}], "persistentVolumeClaimRetentionPolicy": policy,
        },
    }))
}

fn claim(name: &str) -> Value {
    json!({"metadata": {"name": name, "namespace": "shop", "resourceVersion": "1"}, "spec": {"volumeName": "disk"}})
}

fn owned(mut object: Value, kind: &str, name: &str) -> Value {
    object["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": name, "controller": true}]);
    object
}

#[test]
fn a_claim_belongs_to_the_replica_that_its_name_ends_in() {
    let names = ["books-db-5", "books-db-7", "books-db-05", "books-db-+5", "books-db-x-5", "books-db-", "books"];
    assert_eq!(names.map(|name| set(&json!({})).index_of(name)), [Some(0), Some(2), None, None, None, None, None]);
    assert_eq!(set(&json!({})).presumed().names, ["books-db-5", "books-db-6"]);
}

#[test]
fn claims_are_found_wherever_a_kind_keeps_its_pod_template() {
    let pod = json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "reports"}}]}});
    let spec = json!({"jobTemplate": {"spec": {"template": pod}}});
    let of = |api_version, spec| {
        ClaimSources::of(&json!({"apiVersion": api_version, "metadata": {"namespace": "shop"}, "spec": spec}))
    };
    assert_eq!(of("batch/v1", spec).presumed().names, ["reports"]);
    let kinds = ["v1", "apps/v1", "networking.k8s.io/v1", "postgresql.example.test/v1", "jobset.x-k8s.io/v1"];
    assert_eq!(kinds.map(|version| of(version, json!({})).may_have_claims()), [false, false, false, true, true]);
}

#[test]
fn only_bound_claims_that_a_replica_would_use_are_reported() {
    let (mut pending, mut left) = (claim("books-db-6"), claim("books-db-8"));
    pending["spec"] = json!({});
    mark_leftover(&mut left, "db-1", "moved");
    let scratch = owned(claim("db-5-scratch"), "Pod", "db-5");
    let claims = [claim("books-db-5"), pending, left, claim("books-db-0"), scratch, claim("others")];
    let expected = BoundClaims { names: vec!["books-db-5".into()], count: 1, replicas: Some(1), capacity: 0 };
    assert_eq!(set(&json!({})).bound(&claims, is_ephemeral), expected);
    let with_shared = set(&json!({})).bound(&claims, |claim| claim["metadata"]["name"] == "others");
    assert_eq!((with_shared.count, with_shared.replicas), (2, None));
}

#[test]
fn only_the_users_own_deleting_and_scaling_set_off_the_retention_policy() {
    use ClaimFate::{Delete, Ignore, Keep};
    let causes = [None, Some(RemovalCause::TemplateDeleted), Some(RemovalCause::ScaledDown)];
    let fates = |policy, claim: &Value, is_owned| causes.map(|cause| set(&policy).fate(claim, is_owned, cause));
    let first = claim("books-db-5");
    assert_eq!(fates(json!({}), &first, false), [Keep, Keep, Keep]);
    assert_eq!(fates(json!({"whenDeleted": "Delete"}), &first, true), [Keep, Ignore, Keep]);
    assert_eq!(fates(json!({"whenScaled": "Delete"}), &first, false), [Keep, Keep, Delete]);
    assert_eq!(fates(json!({"whenScaled": "Delete"}), &claim("books-db-9"), false), [Keep, Keep, Keep]);
    assert_eq!(fates(json!({}), &claim("others"), false), [Ignore, Ignore, Ignore]);
    assert_eq!(fates(json!({}), &owned(claim("made"), "Postgres", "db"), true), [Keep, Keep, Keep]);
    assert_eq!(fates(json!({}), &owned(claim("made"), "StatefulSet", "inner"), true), [Keep, Ignore, Keep]);
    assert_eq!(fates(json!({}), &owned(claim("db-5-tmp"), "Pod", "db-5"), true), [Ignore, Ignore, Ignore]);
}

#[test]
fn a_kept_claim_gains_an_owner_and_loses_only_that_one_when_it_is_taken_back() {
    let mut kept = owned(claim("books-db-5"), "StatefulSet", "db");
    let owners = kept["metadata"]["ownerReferences"].clone();
    kept["metadata"] = leftover_patch(&kept, "uid", false, "db-1", "moved").unwrap()["metadata"].take();
    assert_eq!(kept["metadata"]["ownerReferences"][1]["uid"], "uid");
    assert_eq!(leftover_patch(&kept, "uid", true, "db-1", "again"), None);
    let owners_of_plain = |may_gain| {
        leftover_patch(&claim("plain"), "uid", may_gain, "", "").unwrap()["metadata"]["ownerReferences"]
            .as_array()
            .unwrap()
            .len()
    };
    assert_eq!([owners_of_plain(true), owners_of_plain(false)], [1, 0]);
    assert_eq!(take_back_patch(&kept)["metadata"]["ownerReferences"], owners);
}

#[test]
fn a_namespace_stays_for_bound_claims_and_for_what_others_made() {
    let marked = |name: &str, work: String, cluster: &str| {
        let marks = json!({keys::WORK_NAME: work, keys::WORK_NAMESPACE: names::execution_namespace(cluster)});
        json!({"metadata": {"name": name, "namespace": "shop", "annotations": marks}, "spec": {"volumeName": "disk"}})
    };
    let ours = |kind, name| marked(name, names::work(kind, "shop", name), "east");
    let plain = |name: &str| json!({"metadata": {"name": name}});
    let objects = [
        ("ConfigMap", ours("ConfigMap", "prices")),
        ("ConfigMap", plain("kube-root-ca.crt")),
        ("ServiceAccount", plain("default")),
        ("Event", plain("pulled")),
        ("Pod", owned(plain("web-1"), "ReplicaSet", "web")),
        ("Secret", json!({"metadata": {"name": "going", "deletionTimestamp": "2026-01-01T00:00:00Z"}})),
        ("PersistentVolumeClaim", ours("PersistentVolumeClaim", "books")),
        ("PersistentVolumeClaim", plain("pending")),
        ("ConfigMap", marked("copy", names::work("ConfigMap", "shop", "prices"), "east")),
        ("ConfigMap", marked("far", names::work("ConfigMap", "shop", "far"), "west")),
        ("Secret", owned(plain("login"), "ClusterSecret", "login")),
        ("ServiceAccount", plain("robot")),
    ];
    let mut contents = Contents::default();
    for (kind, object) in &objects {
        contents.add_from_namespace(("v1", kind), object, "east", |owner| owner["kind"] != "ClusterSecret");
    }
    let expected = "PersistentVolumeClaim books, PersistentVolumeClaim pending, ConfigMap copy, ConfigMap far, \
                    Secret login and 1 more";
    assert_eq!(contents.to_string(), expected);
}
