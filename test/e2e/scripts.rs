//! Custom kinds: Lua scripts, bundled kinds, and the rules that need no script.

use std::fs;

use convoy_api::Cluster;
use http::Method;

use convoy_test::objects::*;
use convoy_test::*;

pub const CONFIG: &str = "config.karmada.io/v1alpha1";
pub const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/custom-kind");
const COUNT: (&str, &str) = ("replicaResource", "function GetReplicas(o) return o.spec.size end");
const REVISE: (&str, &str) = ("replicaRevision", "function ReviseReplica(o, n) o.spec.size = n return o end");

/// A CRD with a status subresource and any others, and an object of it.
fn kind_and_object(ns: &str, (group, kind): (&str, &str), subresources: &Value) -> (Value, Value) {
    let mut crd = custom_kind(group, kind);
    crd["spec"]["versions"][0]["subresources"] = with(&json!({"status": {}}), subresources);
    (crd, object(&format!("{group}/v1"), kind, ns, "web", &json!({"spec": {"size": 8}})))
}

/// Installs a kind everywhere, and gives an object of it.
pub fn install(fed: &Federation, ns: &str, (group, kind): (&str, &str), subresources: &Value) -> Value {
    let (crd, web) = kind_and_object(ns, (group, kind), subresources);
    for api in fed.members.iter().chain([&fed.hub]) {
        api.create(&[&crd]);
    }
    until_served(fed, &format!("{group}/v1"), kind);
    web
}

/// Otherwise the first member to serve the kind gets every replica, and holds them until the others' are healthy.
fn until_served(fed: &Federation, api_version: &str, kind: &str) {
    for member in MEMBERS {
        until(&format!("{member} to list {kind}"), || {
            serde_json::from_value::<Cluster>(fed.hub.get(&cluster(member))).unwrap().serves(api_version, kind)
        });
    }
}

pub fn widget(fed: &Federation, ns: &str) -> Value {
    install(fed, ns, (&format!("{ns}.example"), "Widget"), &json!({}))
}

pub fn three_to_one() -> Value {
    weighted(&[("member1", 3), ("member2", 1)])
}

/// Acts as the kind's controller in one member.
pub fn report(member: &Api, object: &Value, status: &Value) {
    member.call(Method::PATCH, &format!("{}/status", member.path(object)), &json!({"status": status})).unwrap();
}

#[track_caller]
pub fn until_health(fed: &Federation, template: &Value, expected: &[&str]) {
    until_eq("health", json!(expected), || {
        let reports = fed.binding(template)["status"]["aggregatedStatus"].take();
        reports.as_array().into_iter().flatten().map(|report| report["health"].clone()).collect::<Value>()
    });
}

/// Waits for a condition of a hub object to be false, and to say all of `parts`.
#[track_caller]
pub fn until_fault(fed: &Federation, object: &Value, kind: &str, parts: &[&str]) {
    until_eq(&format!("{kind} to mention {parts:?}"), None::<Value>, || {
        let found = condition(&fed.hub.get(object), kind);
        let is_there = found["status"] == "False" && parts.iter().all(|part| text(&found["message"]).contains(part));
        (!is_there).then_some(found)
    });
}

fn scripts(by_field: &[(&str, &str)]) -> Value {
    let scripts: Value = by_field.iter().map(|(field, source)| (*field, json!({"luaScript": source}))).collect();
    json!({"spec": {"customizations": scripts}})
}

pub fn customization(name: &str, target: &Value, by_field: &[(&str, &str)]) -> Value {
    let target = json!({"spec": {"target": {"apiVersion": target["apiVersion"], "kind": target["kind"]}}});
    object(CONFIG, "ResourceInterpreterCustomization", "", name, &with(&target, &scripts(by_field)))
}

fn sample(file: &str) -> Vec<Value> {
    let documents = convoy_manifest::read(&[format!("{SAMPLE}/{file}")], false).unwrap();
    documents.into_iter().map(|document| document.object).collect()
}

#[test]
fn the_sample_kind_is_divided_judged_summed_retained_and_followed() {
    let fed = Federation::shared();
    let [mut pool] = sample("pool.yaml").try_into().unwrap();
    pool["spec"]["awkward"] = json!({
        "none": {}, "list": [], "lists": [[], {}], "id": 9_007_199_254_740_993_i64, "memory": "1024Mi", "ratio": 0.1,
    });
    for file in ["kind.yaml", "scripts.yaml", "spread.yaml"] {
        for object in &sample(file) {
            fed.hub.create(&[object]);
        }
    }
    // As the walk-through waits.
    let served =
        r#"jsonpath={.status.apiEnablements[?(@.groupVersion=="example.com/v1")].resources[0].kind}=WorkerPool"#;
    fed.hub.kubectl(&["wait", "cluster/member1", "cluster/member2", "--timeout", "2m", "--for", served]).ok();
    fed.hub.create(&[&pool]);
    let spec = |more: Value| with(&pool["spec"], &more);
    fed.until_copies(
        &pool,
        "/spec",
        &json!({"member1": spec(json!({"size": 6})), "member2": spec(json!({"size": 2}))}),
    );
    assert_eq!(fed.binding(&pool)["spec"]["replicaRequirements"]["resourceRequest"], json!({"cpu": "100m"}));
    fed.until_in(&config_map("default", "thumbnails"), &["member1", "member2"]);

    report(&fed.members[0], &pool, &json!({"ready": 6}));
    report(&fed.members[1], &pool, &json!({"ready": 1}));
    until_health(&fed, &pool, &["Healthy", "Unhealthy"]);
    until_eq("the sum", json!({"ready": 7}), || fed.hub.get(&pool)["status"].take());

    fed.members[1].edit(&pool, &json!({"spec": {"paused": true}}));
    fed.hub.edit(&pool, &json!({"spec": {"size": 12}}));
    let grown = json!({"member1": spec(json!({"size": 9})), "member2": spec(json!({"size": 3, "paused": true}))});
    fed.until_copies(&pool, "/spec", &grown);
}

#[test]
fn a_member_that_gains_the_kind_late_gets_its_share_and_the_other_shrinks_once_that_is_healthy() {
    let fed = Federation::shared();
    let ns = &fed.namespace("late");
    let (crd, web) = kind_and_object(ns, (&format!("{ns}.example"), "Widget"), &json!({}));
    let by_field = [COUNT, REVISE, ("healthInterpretation", "function InterpretHealth(o) return o.status ~= nil end")];
    fed.hub.create(&[&customization(ns, &web, &by_field), &crd, &web, &policy(ns, "web", &[&web], &three_to_one())]);
    fed.members[0].create(&[&crd]);
    let size = |member: usize| fed.members[member].get(&web)["spec"]["size"].take();
    until_eq("member1 to run it all", json!(8), || size(0));

    fed.members[1].create(&[&crd]);
    until_eq("member2's share", json!(2), || size(1));
    fed.until_held(&web, &json!({"member1": "ReplacementNotReady"}));
    assert_eq!(size(0), 8);
    for member in &fed.members[..2] {
        report(member, &web, &json!({"ready": true}));
    }
    until_eq("member1 to shrink", json!(6), || size(0));
}

#[test]
fn a_copy_that_was_sent_whole_is_divided_by_a_late_script_even_while_unhealthy() {
    let fed = Federation::shared();
    let ns = &fed.namespace("whole");
    let web = widget(&fed, ns);
    let rules = customization(ns, &web, &[("healthInterpretation", "function InterpretHealth(o) return false end")]);
    fed.hub.create(&[&rules, &web, &policy(ns, "web", &[&web], &three_to_one())]);
    until_health(&fed, &web, &["Unhealthy", "Unhealthy"]);
    fed.hub.edit(&rules, &scripts(&[COUNT, REVISE]));
    fed.until_copies(&web, "/spec/size", &json!({"member1": 6, "member2": 2}));
}

#[test]
fn an_edited_script_takes_effect_on_existing_bindings() {
    let fed = Federation::shared();
    let ns = &fed.namespace("edited");
    let web = widget(&fed, ns);
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &three_to_one())]);
    fed.until_copies(&web, "/spec/size", &json!({"member1": 8, "member2": 8}));

    let rules = customization(ns, &web, &[COUNT, REVISE]);
    fed.hub.create(&[&rules]);
    fed.until_copies(&web, "/spec/size", &json!({"member1": 6, "member2": 2}));
    fed.hub.edit(
        &rules,
        &scripts(&[("replicaRevision", "function ReviseReplica(o, n) o.spec.size = n * 10 return o end")]),
    );
    fed.until_copies(&web, "/spec/size", &json!({"member1": 60, "member2": 20}));
    until_health(&fed, &web, &["Healthy", "Healthy"]);
    fed.hub
        .edit(&rules, &scripts(&[("healthInterpretation", "function InterpretHealth(o) return o.spec.size > 50 end")]));
    until_health(&fed, &web, &["Healthy", "Unhealthy"]);
    fed.hub.delete(&rules);
    fed.until_copies(&web, "/spec/size", &json!({"member1": 8, "member2": 8}));
}

#[test]
fn a_failing_script_shows_its_error_and_line_until_it_is_fixed() {
    let fed = Federation::shared();
    let ns = &fed.namespace("failing");
    let web = widget(&fed, ns);
    let spread = policy(ns, "web", &[&web], &weighted(&[("member1", 1)]));
    let failing = |function| format!("function {function}(o)\n  error('boom')\nend");
    let rules = customization(ns, &web, &[("replicaResource", &failing("GetReplicas"))]);
    fed.hub.create(&[&rules, &web, &spread]);
    until_fault(&fed, &spread, "Propagating", &[ns, "GetReplicas: line 2: boom"]);
    until_fault(&fed, &binding_of(&web), "Interpreted", &[ns, "GetReplicas: line 2: boom"]);

    let mut last = "replicaResource";
    for (field, function) in [("healthInterpretation", "InterpretHealth"), ("statusReflection", "ReflectStatus")] {
        fed.hub.edit(&rules, &scripts(&[(last, ""), (field, &failing(function))]));
        for object in [work_of(&web, "member1"), binding_of(&web)] {
            until_fault(&fed, &object, "Interpreted", &[ns, function, "line 2: boom"]);
        }
        last = field;
    }
    fed.hub.edit(&rules, &scripts(&[(last, ""), ("statusAggregation", &failing("AggregateStatus"))]));
    until_fault(&fed, &binding_of(&web), "Interpreted", &[ns, "AggregateStatus: line 2: boom"]);
    let revising = [("statusAggregation", ""), COUNT, ("replicaRevision", &failing("ReviseReplica"))];
    fed.hub.edit(&rules, &scripts(&revising));
    until_fault(&fed, &binding_of(&web), "Interpreted", &[ns, "ReviseReplica: line 2: boom"]);
    fed.hub.delete(&rules);
    until("the faults to clear", || condition(&fed.binding(&web), "Interpreted").is_null());
    until("the policy to recover", || condition(&fed.hub.get(&spread), "Propagating")["status"] == "True");
}

#[test]
fn runaway_scripts_stop_nothing_else_and_stay_within_memory() {
    let fed = Federation::exclusive();
    let ns = &fed.namespace("runaway");
    let mut victims = Vec::new();
    for (kind, body, problem) in [
        ("Looper", "while true do pcall(function() while true do end end) end", "ran for more than"),
        ("Doubler", "local s = 'x' while true do pcall(function() s = s .. s end) end", "memory"),
        (
            "Tracker",
            "local s = 'a' for _ = 1, 12 do s = s .. s end string.find(s, '.-.-.-.-.-.-.-b')",
            "ran for more than",
        ),
    ] {
        let model = install(&fed, ns, (&format!("{ns}.example"), kind), &json!({}));
        let counting = format!("function GetReplicas(o) if o.spec.early then {body} end return 1 end");
        let judging = format!("function InterpretHealth(o) {body} end");
        let by_field = [("replicaResource", counting.as_str()), ("healthInterpretation", judging.as_str())];
        fed.hub.create(&[&customization(&format!("{ns}-{}", kind.to_lowercase()), &model, &by_field)]);
        for number in 0..4 {
            let (name, early) = (format!("{}-{number}", kind.to_lowercase()), number % 2 == 0);
            let victim = with(&model, &json!({"metadata": {"name": name}, "spec": {"early": early}}));
            let spread = policy(ns, &name, &[&victim], &on(&["member1"]));
            fed.hub.create(&[&victim, &spread]);
            victims.push(if early {
                (spread, "Propagating", problem)
            } else {
                (binding_of(&victim), "Interpreted", problem)
            });
        }
    }
    let web = deployment(ns, "web", 2);
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &on(&["member1"]))]);
    until_eq("the Deployment to run", json!(2), || fed.hub.get(&web)["status"]["readyReplicas"].take());
    for (object, kind, problem) in &victims {
        until_fault(&fed, object, kind, &[problem]);
    }
    let pids: Value = serde_json::from_slice(&fs::read(fed.dir.join("pids.json")).unwrap()).unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", pids["convoy-hub"])).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")).unwrap();
    println!("the hub's peak memory: {peak} kB");
    assert!(peak.parse::<u64>().unwrap() * 1024 < 600_000_000, "{peak} kB");
    for kind in ["looper", "doubler", "tracker"] {
        fed.hub.delete(&customization(&format!("{ns}-{kind}"), &web, &[]));
    }
}

#[test]
fn a_scale_subresource_and_a_ready_condition_need_no_script() {
    let fed = Federation::shared();
    let ns = &fed.namespace("scale");
    let scale = json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.running"}});
    let web = install(&fed, ns, (&format!("{ns}.example"), "Widget"), &scale);
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &three_to_one())]);
    fed.until_copies(&web, "/spec/size", &json!({"member1": 6, "member2": 2}));
    for (member, running, lag) in [(&fed.members[0], 6, 0), (&fed.members[1], 1, 1)] {
        let seen = member.get(&web)["metadata"]["generation"].as_i64().unwrap() - lag;
        let ready = json!({"type": "Ready", "status": "True", "observedGeneration": seen});
        report(member, &web, &json!({"running": running, "conditions": [ready]}));
    }
    until_health(&fed, &web, &["Healthy", "Unhealthy"]);
    until_eq("the sum", json!({"running": 7}), || fed.hub.get(&web)["status"].take());
}

#[test]
fn a_bundled_kind_needs_no_script() {
    let fed = Federation::shared();
    let ns = &fed.namespace("bundled");
    let mut crd = custom_kind("apps.kruise.io", "CloneSet");
    crd["spec"]["versions"][0] =
        with(&crd["spec"]["versions"][0], &json!({"name": "v1alpha1", "subresources": {"status": {}}}));
    for api in fed.members.iter().chain([&fed.hub]) {
        api.create(&[&crd]);
    }
    until_served(&fed, "apps.kruise.io/v1alpha1", "CloneSet");
    let web = with(&deployment(ns, "web", 8), &json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet"}));
    fed.hub.create(&[&web, &policy(ns, "web", &[&web], &three_to_one())]);
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 6, "member2": 2}));
    report(&fed.members[0], &web, &json!({"replicas": 6, "readyReplicas": 5}));
    report(&fed.members[1], &web, &json!({"replicas": 2, "readyReplicas": 2}));
    until_eq("the sum", json!(7), || fed.hub.get(&web)["status"]["readyReplicas"].take());
}

#[test]
fn admission_refuses_a_broken_script_and_a_second_one_for_an_operation() {
    let fed = Federation::shared();
    let target = json!({"apiVersion": "admission.example/v1", "kind": "Widget"});
    let create = |name, source| fed.hub.try_create(&customization(name, &target, &[("retention", source)]));
    let refusal = create("broken", "x = 1\nx = )").unwrap_err().to_string();
    assert_mentions(&refusal, &["resourceinterpretercustomization.karmada.io", "(Retain) Lua script error: line 2"]);
    create("first", "x = 1").unwrap();
    let refusal = create("second", "x = 1").unwrap_err().to_string();
    assert_mentions(&refusal, &["conflicting with InterpreterOperation(Retain)", "Customization(first)"]);
}
