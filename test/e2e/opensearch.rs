//! Indexing in a real OpenSearch, which `hack/opensearch.sh` starts.

use http::Method;
use rustix::process::Signal;

use crate::search::{Registered, registry};
use convoy_test::objects::*;
use convoy_test::*;

#[test]
#[ignore = "run by hack/opensearch.sh"]
fn the_index_follows_the_members_and_has_no_secret() {
    let (fed, address) = (&*Federation::exclusive(), std::env::var("CONVOY_OPENSEARCH").unwrap());
    let (ns, server) = (&fed.namespace("indexed"), fed.hub.at(&address));
    let secret = |name| {
        object(
            "v1",
            "Secret",
            ns,
            name,
            &json!({"metadata": {"annotations": {"copy": "hush"}}, "stringData": {"key": "hush"}}),
        )
    };
    fed.members[0].create(&[&secret("kept"), &secret("dropped")]);
    let back_end = json!({"spec": {"backendStore": {"openSearch": {"addresses": [format!("http://127.0.0.1:{}", free_port()), address]}}}});
    let registered = Registered::new(fed, with(&registry(ns, &[], &secret(""), &[ns]), &back_end), "Cached");
    registered.until("Indexed", "Indexed");
    let search = || server.call(Method::GET, "/kubernetes-secret/_search", &Value::Null).unwrap();
    let until_indexed = |expected: &[&str]| {
        until_eq("the index", expected, || {
            let hits = search()["hits"]["hits"].as_array().cloned().unwrap();
            let name = |it: &Value| {
                format!("{}/{}", text(&it["_source"]["cluster"]), text(&it["_source"]["metadata"]["name"]))
            };
            let mut names: Vec<_> = hits.iter().map(name).collect();
            names.sort();
            names
        });
    };
    until_indexed(&["member1/dropped", "member1/kept"]);
    fed.members[1].create(&[&secret("kept")]);
    until_indexed(&["member1/dropped", "member1/kept", "member2/kept"]);
    assert!(["hush", "aHVzaA"].iter().all(|it| !search().to_string().contains(it)));

    fed.stop("convoy-hub", Signal::KILL);
    fed.members[0].delete(&secret("dropped"));
    fed.up(&[]);
    until_indexed(&["member1/kept", "member2/kept"]);
    fed.members[1].delete(&secret("kept"));
    until_indexed(&["member1/kept"]);
}
