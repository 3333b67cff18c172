//! The search cache, the search proxy and `clusters/*/proxy`.
//!
//! Registries add up, so each test registers a kind that no other does.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use convoy_api::CACHED_FROM_CLUSTER;
use http::Method;
use rustix::process::Signal;

use convoy_test::objects::*;
use convoy_test::*;

const CACHE: &str = "/apis/search.karmada.io/v1alpha1/search/cache";
const PROXY: &str = "/apis/search.karmada.io/v1alpha1/proxying/karmada/proxy";
const ALL: &str = "/apis/cluster.karmada.io/v1alpha1/clusters/*/proxy";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub fn registry(name: &str, clusters: &[&str], of: &Value, namespaces: &[&str]) -> Value {
    let selector = |namespace| json!({"apiVersion": of["apiVersion"], "kind": of["kind"], "namespace": namespace});
    let selectors: Value = namespaces.iter().map(selector).collect();
    let spec = json!({"targetCluster": {"clusterNames": clusters}, "resourceSelectors": selectors});
    object("search.karmada.io/v1alpha1", "ResourceRegistry", "", name, &json!({"spec": spec}))
}

/// A registry that is deleted with this, since a test of an idle hub may follow.
pub struct Registered<'a>(&'a Api, Value);

impl<'a> Registered<'a> {
    pub fn new(fed: &'a Federation, registry: Value, reason: &str) -> Self {
        fed.hub.create(&[&registry]);
        let registered = Self(&fed.hub, registry);
        registered.until("Ready", reason);
        registered
    }

    /// Gives the message.
    pub fn until(&self, kind: &str, reason: &str) -> String {
        until_eq(kind, json!(reason), || condition(&self.0.get(&self.1), kind)["reason"].clone());
        text(&condition(&self.0.get(&self.1), kind)["message"]).to_owned()
    }
}

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        let _ = self.0.try_delete(&self.1);
    }
}

fn origin(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("{}/{}", text(&metadata["annotations"][CACHED_FROM_CLUSTER]), text(&metadata["name"]))
}

fn origins(list: &Value) -> Vec<String> {
    list["items"].as_array().into_iter().flatten().map(origin).collect()
}

fn get(fed: &Federation, path: &str) -> Value {
    fed.hub.call(Method::GET, path, &Value::Null).unwrap_or_else(|error| json!({"code": error.code()}))
}

/// The items of each page, and the first page's resource version.
fn pages(fed: &Federation, path: &str) -> (Vec<Vec<String>>, Value) {
    let mut page = get(fed, path);
    let (mut all, version) = (vec![origins(&page)], page["metadata"]["resourceVersion"].clone());
    while let Some(token) = page["metadata"]["continue"].as_str() {
        page = get(fed, &format!("{path}&continue={token}"));
        all.push(origins(&page));
    }
    (all, version)
}

fn events(fed: &Federation, path: &str, since: &Value) -> Vec<Value> {
    let path = format!("{path}?watch=true&timeoutSeconds=1&resourceVersion={}", text(since));
    fed.hub.send(Method::GET, &path, &Value::Null, &[]).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// Runs kubectl with the search proxy as its server.
fn through_proxy(fed: &Federation, arguments: &[&str]) -> Outcome {
    let server = fed.hub.kubectl(&["config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"]).ok();
    fed.hub.kubectl(&[&["--server", &format!("{server}{PROXY}")], arguments].concat())
}

/// Makes objects of one kind with the label `test=NAMESPACE`, each in the member of that position.
fn stock(fed: &Federation, kind: &Value, namespace: &str, names: &[(usize, &str)]) {
    for (member, name) in names {
        let metadata = json!({"namespace": namespace, "name": name, "labels": {"test": namespace, "name": name}});
        fed.members[*member].create(&[&with(kind, &json!({"metadata": metadata}))]);
    }
}

#[test]
fn the_cache_follows_its_registry_and_its_members() {
    let fed = Federation::shared();
    let (ns, other) = (&fed.namespace("cached"), &fed.namespace("cached"));
    let kind = config_map(ns, "b");
    stock(&fed, &kind, ns, &[(0, "b"), (0, "a"), (1, "a"), (2, "c")]);
    stock(&fed, &kind, other, &[(0, "elsewhere")]);
    let path = format!("{CACHE}/api/v1/configmaps?labelSelector=test");
    assert_eq!(get(&fed, &path), json!({"apiVersion": "v1", "kind": "ConfigMapList", "metadata": {}, "items": []}));

    let registered = Registered::new(&fed, registry(ns, &MEMBERS[..2], &kind, &[ns]), "Cached");
    assert_eq!(pages(&fed, &format!("{path}&limit=2")).0, [vec!["member1/a", "member1/b"], vec!["member2/a"]]);
    assert_eq!(origins(&get(&fed, &format!("{path},name!=a"))), ["member1/b"]);
    let named = get(&fed, &format!("{CACHE}/api/v1/namespaces/{ns}/configmaps/a"));
    assert_eq!(origins(&named), ["member1/a", "member2/a"]);
    assert_eq!(named["items"][0]["data"], kind["data"]);
    fed.hub.kubectl(&["get", "--raw", &format!("{path}+in")]).fails_with(&["BadRequest", "labelSelector"]);

    fed.members[0].delete(&kind);
    until_eq("the deletion", ["member1/a", "member2/a"], || origins(&get(&fed, &path)));
    fed.hub.edit(&registered.1, &registry(ns, &["member1", "member3"], &kind, &[ns, other]));
    until_eq("the new scope", ["member1/a", "member1/elsewhere", "member3/c"], || origins(&get(&fed, &path)));
    drop(registered);
    until("the cache to empty", || get(&fed, &path)["items"] == json!([]));
}

#[test]
fn a_registry_is_checked_and_says_what_is_wrong() {
    let fed = Federation::shared();
    let misspelt = json!({"apiVersion": "batch/v1", "kind": "Jobb"});
    let refused = fed.hub.try_create(&registry("refused", &[], &misspelt, &["Shop"])).unwrap_err();
    assert_eq!(refused.code(), Some(422));
    assert_mentions(&refused.to_string(), &["spec.resourceSelectors[0].namespace"]);

    let back_end =
        json!({"addresses": ["https://127.0.0.1:1"], "secretRef": {"namespace": "default", "name": "absent"}});
    let back_end = json!({"spec": {"backendStore": {"openSearch": back_end}}});
    let registered =
        Registered::new(&fed, with(&registry("misspelt", &[], &misspelt, &[""]), &back_end), "UnknownKind");
    assert_mentions(&registered.until("Indexed", "BackendFailed"), &["secretRef", "default/absent"]);
    assert_mentions(&fed.hub.kubectl(&["get", "resourceregistry", "misspelt"]).ok(), &["False", "UnknownKind"]);
    assert_mentions(&fed.hub.kubectl(&["explain", "resourceregistry.spec"]).ok(), &["v1alpha1", "targetCluster"]);
    // With no resource version, as for a built-in kind.
    let corrected = registry("misspelt", &[], &json!({"apiVersion": "batch/v1", "kind": "CronJob"}), &[""]);
    let stored = fed.hub.call(Method::PUT, &fed.hub.path(&corrected), &corrected).unwrap();
    assert_eq!(stored["apiVersion"], corrected["apiVersion"]);
    registered.until("Ready", "Cached");
    assert_eq!(condition(&fed.hub.get(&corrected), "Indexed"), Value::Null);
}

#[test]
fn the_proxy_pages_and_watches_across_clusters() {
    let fed = Federation::shared();
    let (ns, other) = (&fed.namespace("merged"), &fed.namespace("merged"));
    let kind = object("v1", "PodTemplate", ns, "b", &json!({"template": pod_template("web")}));
    stock(&fed, &kind, ns, &[(0, "a"), (1, "b"), (1, "c"), (1, "d"), (2, "e")]);
    stock(&fed, &kind, other, &[(0, "elsewhere")]);
    let path = format!("{PROXY}/api/v1/namespaces/{ns}/podtemplates");
    assert_eq!(get(&fed, &path)["items"], json!([]), "the hub answers for what is not registered");

    let registered = Registered::new(&fed, registry(ns, &[], &kind, &[ns, other]), "Cached");
    until_eq("the members", 5, || origins(&get(&fed, &path)).len());
    let (paged, since) = pages(&fed, &format!("{path}?limit=2"));
    assert_eq!(paged, [vec!["member1/a", "member2/b"], vec!["member2/c", "member2/d"], vec!["member3/e"]]);
    let everywhere = get(&fed, &format!("{PROXY}/api/v1/podtemplates?labelSelector=name+in+(elsewhere,e)"));
    assert_eq!(origins(&everywhere), ["member1/elsewhere", "member3/e"]);
    assert_eq!(origins(&get(&fed, &format!("{path}?fieldSelector=metadata.name=c"))), ["member2/c"]);
    assert_eq!(get(&fed, &format!("{path}?fieldSelector=nonsense=c"))["code"], 400);
    assert_eq!(get(&fed, &format!("{PROXY}/api/v1/namespaces/default/podtemplates"))["items"], json!([]));
    let table = through_proxy(&fed, &["get", "podtemplates", "-n", ns, "--chunk-size=3"]).ok();
    assert!(table.lines().count() == 6 && table.contains("CONTAINERS") && table.contains(IMAGE), "{table}");

    fed.members[1].delete(&kind);
    stock(&fed, &kind, ns, &[(2, "f")]);
    let mut seen = Vec::new();
    until_eq("an event from each", ["ADDED member3/f", "DELETED member2/b"], || {
        seen = events(&fed, &path, &since);
        let mut told: Vec<_> =
            seen.iter().map(|it| format!("{} {}", text(&it["type"]), origin(&it["object"]))).collect();
        told.sort();
        told
    });
    let resumed = &seen[0]["object"]["metadata"]["resourceVersion"];
    until_eq("only the later event", [seen[1].clone()], || events(&fed, &path, resumed));

    fed.hub.edit(&registered.1, &json!({"spec": {"targetCluster": {"exclude": ["member3"]}}}));
    let watch = format!("{path}?watch=true&timeoutSeconds=1&resourceVersion={}", text(resumed));
    until_eq("the watch to expire", json!(410), || {
        json!(fed.hub.send(Method::GET, &watch, &Value::Null, &[]).err().and_then(|error| error.code()))
    });
}

#[test]
fn a_write_goes_to_the_one_member_that_has_the_object() {
    let fed = Federation::shared();
    let ns = &fed.namespace("written");
    let role = object(RBAC, "Role", ns, "single", &json!({}));
    stock(&fed, &role, ns, &[(1, "single"), (0, "twice"), (2, "twice")]);
    let _registered = Registered::new(&fed, registry(ns, &[], &role, &[ns]), "Cached");
    for root in [PROXY, ALL] {
        let (roles, single) = (format!("{root}/apis/{RBAC}/namespaces/{ns}/roles"), fed.hub.path(&role));
        let single = format!("{root}{single}");
        until_eq("the object", "member2/single", || origin(&get(&fed, &single)));
        let edited = with(&get(&fed, &single), &json!({"metadata": {"annotations": {"through": root}}}));
        fed.hub.call(Method::PUT, &single, &edited).unwrap();
        assert_eq!(fed.members[1].get(&role)["metadata"]["annotations"], json!({"through": root}));
        assert!(fed.hub.call(Method::PUT, &single, &edited).unwrap_err().is_conflict());

        let twice = fed.hub.call(Method::DELETE, &format!("{roles}/twice"), &Value::Null).unwrap_err();
        assert!(twice.is_conflict() && twice.to_string().contains("member1,member3"), "{twice}");
        assert_eq!(get(&fed, &format!("{roles}/absent"))["code"], 404);
        assert_eq!(fed.hub.call(Method::POST, &roles, &role).unwrap_err().code(), Some(405));
    }

    // This verb reads the object and sends it back in protobuf, unless kubectl is old.
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let file = fed.dir.join(format!("{ns}.json"));
    std::fs::write(&file, with(&role, &json!({"rules": rules})).to_string()).unwrap();
    let log = through_proxy(&fed, &["auth", "reconcile", "-v=8", "-f", file.to_str().unwrap()]);
    let is_old = fed.hub.kubectl(&["version", "--client"]).ok().contains("Client Version: v1.30.");
    assert!(is_old || log.stderr.contains("Content-Type: application/vnd.kubernetes.protobuf"), "{log:#?}");
    let stored = fed.members[1].get(&role);
    assert_eq!((&stored["rules"], &stored["metadata"]["annotations"]), (&rules, &json!({"through": ALL})));
    through_proxy(&fed, &["delete", "role", "single", "-n", ns]).ok();
    assert_eq!(fed.members[1].get(&role), Value::Null);
}

#[test]
fn a_user_reads_only_what_each_member_allows() {
    let fed = Federation::shared();
    let (ns, closed) = (&fed.namespace("reader"), &fed.namespace("reader"));
    let secret = object("v1", "Secret", ns, "open", &json!({}));
    stock(&fed, &secret, ns, &[(0, "open"), (1, "hidden")]);
    stock(&fed, &secret, closed, &[(0, "hidden")]);
    let _registered = Registered::new(&fed, registry(ns, &[], &secret, &[ns, closed]), "Cached");
    let groups = ["search.karmada.io", "cluster.karmada.io"];
    let resources = ["search/api", "proxying/proxy", "clusters/proxy"];
    let on_hub = fed.hub.grant(ns, "", ns, &[json!({"apiGroups": groups, "resources": resources, "verbs": ["get"]})]);
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]});
    let in_member = fed.members[0].grant(ns, ns, ns, &[rule]);

    let claims =
        [("impersonate-user", ns.as_str()), ("x-remote-user", "system:admin"), ("x-remote-group", "system:masters")];
    let read = |path: &str| fed.hub.send(Method::GET, path, &Value::Null, &claims).map_err(|error| error.code());
    let list = |path: &str| read(path).map(|body| origins(&body.parse().unwrap()));
    let (open, in_own) = (Ok(vec!["member1/open".to_owned()]), format!("/api/v1/namespaces/{ns}/secrets"));
    for root in [CACHE, PROXY, ALL] {
        until_eq(root, open.clone(), || list(&format!("{root}{in_own}")));
        assert!(!read(&format!("{root}{in_own}/hidden")).unwrap_or_default().contains("hidden"));
        assert!(list(&format!("{root}/api/v1/namespaces/{closed}/secrets")).unwrap_or_default().is_empty());
    }
    assert_eq!(list(&format!("{CACHE}/api/v1/secrets")), open);
    let watch = format!("{PROXY}{in_own}?watch=true&timeoutSeconds=1");
    until_eq("the watch", ["member1/open"], || {
        read(&watch).unwrap().lines().map(|line| origin(&line.parse::<Value>().unwrap()["object"])).collect::<Vec<_>>()
    });
    assert_eq!(read(&format!("{PROXY}/api/v1/namespaces")), Err(Some(403)), "the hub also sees the caller");

    fed.members[0].delete(&in_member);
    until_eq("the right to end", Ok(Vec::new()), || list(&format!("{CACHE}{in_own}")));
    fed.hub.delete(&on_hub);
}

#[test]
fn a_hung_member_is_named_and_holds_up_nothing() {
    let fed = &*Federation::exclusive();
    let ns = &fed.namespace("hung");
    let kind = object("v1", "ServiceAccount", ns, "", &json!({}));
    stock(fed, &kind, ns, &[(0, "alive"), (1, "asleep")]);
    let _registered = Registered::new(fed, registry(ns, &[], &kind, &[ns]), "Cached");
    let path = |root: &str| format!("{root}/api/v1/namespaces/{ns}/serviceaccounts?labelSelector=test");
    until_eq("both", 2, || origins(&get(fed, &path(ALL))).len());

    fed.signal("member2-apiserver", Signal::STOP);
    let mut watch = shell(r#"exec kubectl --kubeconfig "$1" get --raw "$2&watch=true&timeoutSeconds=120""#);
    watch.arg(&fed.hub.kubeconfig).arg(path(PROXY)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut watch = Background(watch.spawn().unwrap());
    std::thread::scope(|scope| {
        for root in [CACHE, PROXY, ALL] {
            scope.spawn(move || {
                let partial = fed.hub.kubectl(&["get", "--raw", &path(root)]);
                assert_mentions(&partial.stderr, &["Warning: cluster member2 is left out"]);
                assert_eq!(origins(&partial.ok().parse().unwrap()), ["member1/alive"]);
            });
        }
    });
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    let mut next = || origin(&lines.next().unwrap().unwrap().parse::<Value>().unwrap()["object"]);
    assert_eq!(next(), "member1/alive");
    fed.signal("member2-apiserver", Signal::CONT);
    assert_eq!(next(), "member2/asleep");
    let warning = BufReader::new(watch.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert_mentions(&warning, &["cluster member2 is left out"]);
}
