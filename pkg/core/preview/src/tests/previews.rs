use super::*;
use crate::{Options, Workload, preview};

fn previewed(objects: &[Value], options: &Options) -> Vec<Workload> {
    let (snapshot, planner) = (snapshot(objects), planner());
    snapshot.configure_interpreter(&planner);
    preview(&planner, &snapshot, options, NOW).unwrap().workloads
}

fn summary(workloads: &[Workload]) -> Vec<String> {
    let line = |workload: &Workload| {
        let shares = workload.clusters.iter().map(|it| format!("{}:{}", it.name, it.replicas.unwrap_or_default()));
        [workload.name.clone()].into_iter().chain(shares).chain(workload.error.clone()).collect::<Vec<_>>().join(" ")
    };
    workloads.iter().map(line).collect()
}

fn placed(objects: &[Value]) -> Vec<String> {
    summary(&previewed(objects, &Options::default()))
}

fn by_room() -> Value {
    json!({"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}})
}

fn binding_in(cluster: &str, replicas: i32) -> Value {
    let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"});
    let spec = json!({"resource": resource, "clusters": [{"name": cluster, "replicas": replicas}]});
    object("work.karmada.io/v1alpha2", "ResourceBinding", "web-deployment", json!({"spec": spec}))
}

#[test]
fn dependencies_follow_their_parents_and_namespaces_go_everywhere() {
    let namespace = |name| object("v1", "Namespace", name, json!({}));
    let web = policy("web", json!({"propagateDeps": true, "placement": on(&["west"])}));
    let objects = [prices(), deployment("web", 2), web, namespace("shop"), namespace("default")];
    assert_eq!(placed(&objects), ["shop east:0 north:0 west:0", "prices west:0", "web west:2"]);
}

#[test]
fn a_binding_gives_the_clusters_to_start_from() {
    let objects = [deployment("web", 9), policy("web", json!({"placement": by_room()})), binding_in("west", 6)];
    assert_eq!(placed(&objects), ["web east:1 north:1 west:7"]);
}

#[test]
fn no_fit_is_an_error_although_the_hub_would_keep_the_copies() {
    let web = policy("web", json!({"propagateDeps": true, "placement": on(&["eats"])}));
    let kept = placed(&[deployment("web", 6), web.clone(), binding_in("west", 6)]);
    assert!(kept[0].starts_with("web 0/3 clusters are available"), "{kept:?}");
    assert_eq!(placed(&[deployment("web", 6), web, prices()])[0], "prices no workload that needs it is placed");
}

#[test]
fn losing_a_cluster_moves_only_its_replicas() {
    let options = Options { without: vec!["north".into()], ..Options::default() };
    let workloads = previewed(&[deployment("web", 6), policy("web", json!({"placement": by_room()}))], &options);
    assert_eq!(summary(&workloads), ["web east:3 west:3"]);
    assert_eq!(workloads[0].previous["north"], Some(2));
}

#[test]
fn a_lazy_policy_is_shown_as_it_will_act() {
    let lazy = policy("web", json!({"activationPreference": "Lazy", "placement": on(&["east"])}));
    let workloads = previewed(&[deployment("web", 2), lazy], &Options::default());
    assert_eq!(summary(&workloads), ["web east:2"]);
    assert!(workloads[0].notes[0].contains("Lazy"));
}

#[test]
fn workloads_of_an_anti_affinity_group_avoid_those_placed_before_them() {
    let placement = json!({
        "spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}],
        "workloadAffinity": {"antiAffinity": {"groupByLabelKey": "tier"}},
    });
    let objects = [deployment("a", 1), deployment("b", 1), policy("apart", json!({"placement": placement}))];
    assert_eq!(placed(&objects), ["a east:1", "b north:1"]);
}

#[test]
fn a_failed_override_spoils_only_its_cluster() {
    let objects = [deployment("web", 1), policy("web", json!({})), override_that_fails_in_west()];
    let web = previewed(&objects, &Options::default()).remove(0);
    assert!(web.error.unwrap().starts_with("west: OverridePolicy shop/broken"));
    assert_eq!(web.clusters.iter().map(|it| it.manifest.is_null()).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn a_tie_is_pointed_out_only_where_the_uid_would_matter() {
    let notes = |replicas| {
        let objects = [deployment("web", replicas), policy("web", json!({"placement": by_room()}))];
        previewed(&objects, &Options::default()).remove(0).notes.len()
    };
    assert_eq!([notes(3), notes(4)], [0, 1]);
}

#[test]
fn a_cluster_that_was_probed_serves_only_what_it_lists() {
    let ready = convoy_api::Condition::new(convoy_api::READY, true, "ClusterReady", "", NOW);
    let rest = json!({"spec": {"syncMode": "Pull"}, "status": {"conditions": [ready]}});
    let south = object("cluster.karmada.io/v1alpha1", "Cluster", "south", rest);
    assert_eq!(placed(&[south, deployment("web", 1), policy("web", json!({}))]), ["web east:1 north:1 west:1"]);
}

#[test]
fn a_customization_among_the_files_says_how_its_kind_is_divided() {
    let target = json!({"apiVersion": "example.test/v1", "kind": "Herd"});
    let scripts = json!({
        "replicaResource": {"luaScript": "function GetReplicas(herd) return herd.spec.size, nil end"},
        "replicaRevision": {"luaScript": "function ReviseReplica(herd, size) herd.spec.size = size return herd end"},
    });
    let spec = json!({"spec": {"target": target, "customizations": scripts}});
    let objects = [
        object("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization", "herds", spec),
        object("example.test/v1", "Herd", "goats", json!({"spec": {"size": 6}})),
        policy("herds", json!({"resourceSelectors": [target], "placement": by_room()})),
    ];
    let workloads = previewed(&objects, &Options::default());
    assert_eq!(summary(&workloads), ["goats east:2 north:2 west:2"]);
    assert_eq!(workloads[0].clusters[0].manifest["spec"]["size"], 2);
}

#[test]
fn a_diff_never_shows_a_secrets_values() {
    let metadata = json!({"annotations": {convoy_api::keys::LAST_APPLIED: "hunter2"}});
    let rest = json!({"metadata": metadata, "stringData": {"password": "hunter2"}, "data": "hunter2"});
    let secrets = policy("all", json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Secret"}]}));
    let options = Options { diff: true, ..Options::default() };
    let diff = previewed(&[object("v1", "Secret", "login", rest), secrets], &options).remove(0).changes.remove(0).diff;
    assert!(diff.contains("+  password: (hidden)") && !diff.contains("hunter2"), "{diff}");
}

fn with_gates(gates: &str, objects: &[Value]) -> Vec<Workload> {
    let mut planner = Planner { gates: gates.parse().unwrap(), ..planner() };
    planner.evictions.by_taint = planner.gates.is_on(convoy_features::Gate::Failover);
    preview(&planner, &snapshot(objects), &Options::default(), NOW).unwrap().workloads
}

/// Each of its replicas asks for one CPU, and it has a policy of its own.
fn charged(name: &str, replicas: i32, mut policy_spec: Value) -> [Value; 2] {
    let mut workload = deployment(name, replicas);
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1"}});
    policy_spec["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": name}]);
    policy_spec["placement"] = on(&["east"]);
    [workload, policy(name, policy_spec)]
}

fn quota_of_three_cpus() -> Value {
    object("policy.karmada.io/v1alpha1", "FederatedResourceQuota", "team", json!({"spec": {"overall": {"cpu": "3"}}}))
}

fn ranked(class: &str) -> Value {
    json!({"schedulePriority": {"priorityClassSource": "KubePriorityClass", "priorityClassName": class}})
}

fn named<'a>(workloads: &'a [Workload], name: &str) -> &'a Workload {
    workloads.iter().find(|workload| workload.name == name).unwrap()
}

#[test]
fn the_workloads_of_one_plan_share_a_quota_and_the_highest_priority_comes_first() {
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "urgent", json!({"value": 7}));
    let objects = [charged("batch", 2, json!({})), charged("web", 2, ranked("urgent")), [quota_of_three_cpus(), class]];
    for (gates, refused) in [
        ("FederatedQuotaEnforcement=false,PriorityBasedScheduling=false", None),
        ("FederatedQuotaEnforcement=true,PriorityBasedScheduling=false", Some("web")),
        ("FederatedQuotaEnforcement=true,PriorityBasedScheduling=true", Some("batch")),
    ] {
        let workloads = with_gates(gates, objects.as_flattened());
        for name in ["batch", "web"] {
            let error = named(&workloads, name).error.as_deref();
            let excess = error.map(|error| error.ends_with("exceeded for resource cpu: requested sum 4, limit 3."));
            assert_eq!(excess, (refused == Some(name)).then_some(true), "{name} with {gates}: {error:?}");
        }
    }
}

#[test]
fn a_priority_class_that_does_not_exist_is_an_error() {
    let workloads = with_gates("PriorityBasedScheduling=true", &charged("web", 1, ranked("urgnet")));
    assert_eq!(summary(&workloads), ["web PriorityClass urgnet does not exist on the hub"]);
}

#[test]
fn a_taint_evicts_as_it_would_on_the_hub() {
    let taint = json!({"key": "outage", "effect": "NoExecute", "timeAdded": NOW});
    let tainted = json!({"spec": {"syncMode": "Pull", "taints": [taint]}});
    let objects = |tolerations: Value| {
        let mut placement = on(&["east", "south"]);
        placement["clusterTolerations"] = tolerations;
        [
            object("cluster.karmada.io/v1alpha1", "Cluster", "south", tainted.clone()),
            deployment("web", 2),
            policy("web", json!({"placement": placement})),
            binding_in("south", 2),
        ]
    };
    let evicted = with_gates("Failover=true", &objects(json!([])));
    assert_eq!(summary(&evicted), ["web east:2"]);
    assert_eq!(evicted[0].notes[0], "it is evicted from south: it does not tolerate a NoExecute taint there");

    let for_a_minute = json!([{"key": "outage", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]);
    let waiting = with_gates("Failover=true", &objects(for_a_minute));
    assert_eq!(summary(&waiting), ["web east:2 south:2"]);
    assert!(waiting[0].notes[0].starts_with("it will be evicted from south at 1970-01-01T00:01:00Z"));
}
