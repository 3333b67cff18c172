use std::collections::BTreeSet;

use convoy_api::{MultiClusterServiceSpec, SystemWork, named};
use serde_json::{from_value, json};

use super::*;

const WEB: Service<'_> = ("shop", "web");
const BOTH: Purposes = Purposes { is_shared: Some(true), is_exported: Some(true) };

fn cluster(name: &str, ready: &str) -> Arc<Cluster> {
    let ready = json!({"type": "Ready", "status": ready, "lastTransitionTime": "2030-01-01T00:00:00Z", "reason": "", "message": ""});
    let slices = json!({"groupVersion": SLICE_VERSION, "resources": [{"name": "", "kind": SLICE_KIND}]});
    let status = json!({"conditions": [ready], "apiEnablements": [slices]});
    from_value(json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status})).unwrap()
}

fn stored(works: &[SystemWork]) -> Vec<Arc<Work>> {
    works.iter().map(|work| Arc::new(work.over(None, || "id".into()))).collect()
}

fn slice(name: &str, manager: &str) -> Option<RawJson> {
    let mut meta = named("shop", name);
    meta.set_label(keys::SLICE_SERVICE, Some("web"));
    meta.set_label(keys::SLICE_MANAGER, Some(manager));
    recorded(
        &meta,
        &json!({"addressType": "IPv4", "endpoints": [{"addresses": ["10.0.0.1"], "nodeName": "one"}], "ports": null}),
    )
}

fn recorded_in(cluster: &str, name: &str) -> Vec<Arc<Work>> {
    stored(&records(WEB, cluster, BOTH, Some(Vec::from_iter(slice(name, "kubernetes"))), &[]))
}

fn destinations(records: &[Arc<Work>], fleet: &[Arc<Cluster>]) -> Vec<String> {
    let works = dispatched(WEB, &MultiClusterServiceSpec::default(), records, fleet);
    assert!(stored(&works).iter().all(|work| role_of(work) == Some((WEB, Role::Copy)) && !work.is_hub_only()));
    assert!(works.iter().all(|work| !work.manifest.text().contains("nodeName")));
    works.iter().map(|work| format!("{} to {}", work.manifest.reference().name, work.cluster)).collect()
}

#[test]
fn a_slice_goes_to_every_other_cluster_while_its_provider_lives() {
    let records = [recorded_in("a", "web-1"), recorded_in("b", "web-1")].concat();
    let fleet = [cluster("a", "True"), cluster("b", "False"), cluster("c", "True")];
    assert_eq!(destinations(&records, &fleet), ["a-web-1 to b", "a-web-1 to c"]);
    let names: Vec<_> = imported(WEB, &records, &fleet).iter().map(|slice| slice["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["imported-a-web-1"]);
}

#[test]
fn no_two_slices_get_one_name() {
    let long = "x".repeat(250);
    let slices =
        [("eu", "west-web".to_owned()), ("eu-west", "web".into()), ("eu", long.clone() + "1"), ("eu", long + "2")];
    let records: Vec<_> = slices.iter().flat_map(|(cluster, name)| recorded_in(cluster, name)).collect();
    let copies = imported(WEB, &records, &[cluster("eu", "True"), cluster("eu-west", "True")]);
    let names: BTreeSet<_> = copies.iter().map(|slice| slice["metadata"]["name"].as_str().unwrap()).collect();
    assert!(names.len() == 4 && names.iter().all(|name| name.len() <= 253), "{names:?}");
}

#[test]
fn a_copy_is_never_offered_again() {
    assert_eq!([slice("a", keys::SLICE_DISPATCHER), slice("a", keys::SLICE_IMPORTER)], [None, None]);
}

#[test]
fn what_is_not_known_stays_and_the_last_purpose_takes_the_record_along() {
    let before = recorded_in("a", "web-1");
    let after = |is_shared, is_exported| stored(&records(WEB, "a", Purposes { is_shared, is_exported }, None, &before));
    assert_eq!(after(None, None), before);
    assert_eq!(after(Some(false), None)[0].metadata.label(keys::COLLECTED_FOR), Some("ServiceExport"));
    assert_eq!(role_of(&after(Some(false), None)[0]), Some((WEB, Role::Record)));
    assert_eq!(after(Some(false), Some(false)), []);
}
