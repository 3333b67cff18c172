//! `convoyctl plan`, from files alone and against a hub.

use std::fs;

use convoy_manifest::to_yaml;
use tempfile::NamedTempFile;

use convoy_test::objects::*;
use convoy_test::*;

fn list(items: &[&Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

pub fn clusters(names: &[&str]) -> Value {
    let clusters: Vec<_> =
        names.iter().map(|name| with(&cluster(name), &json!({"spec": {"syncMode": "Pull"}}))).collect();
    list(&Vec::from_iter(&clusters))
}

fn file(content: &str) -> NamedTempFile {
    let file = tempfile::Builder::new().suffix("-shop.yaml").tempfile().unwrap();
    fs::write(&file, content).unwrap();
    file
}

pub fn plan_text(content: &str, flags: &[&str]) -> Outcome {
    run(convoyctl().args(["plan", "-f"]).arg(file(content).path()).args(flags))
}

pub fn plan_text_against(fed: &Federation, content: &str) -> Outcome {
    fed.ctl(&["plan", "-f", file(content).path().to_str().unwrap()])
}

fn plan_offline(objects: &[&Value], flags: &[&str]) -> Outcome {
    plan_text(&format!("{}\n{}", clusters(&["east", "west"]), list(objects)), flags)
}

fn plan_live(fed: &Federation, objects: &[&Value]) -> String {
    fed.ctl(&["plan", "-f", file(&list(objects).to_string()).path().to_str().unwrap()]).ok()
}

fn changed_lines(output: &str) -> Vec<&str> {
    output.lines().filter(|line| line.starts_with(['+', '-'])).collect()
}

#[test]
fn a_manifest_gives_one_plan_however_it_is_saved() {
    let (fleet, web) = (clusters(&["east", "west"]), deployment("shop", "web", 3));
    let objects = [&fleet, &web, &policy("shop", "web", &[&web], &weighted(&[("east", 2), ("west", 1)]))];
    let yaml = objects.map(to_yaml).join("---\n");
    let expected = plan_text(&yaml, &["-o", "json"]).ok();
    let shares = &expected.parse::<Value>().unwrap()["workloads"][0]["clusters"];
    assert_eq!([&shares[0]["replicas"], &shares[1]["replicas"]], [2, 1]);
    for saved in [
        yaml.replace('\n', "\r\n"),
        format!("\u{feff}{yaml}"),
        format!("# The shop\n{}", yaml.replace('\n', " # why\n")),
        format!("---\n---\n# nothing\n---\n{yaml}---\n"),
        format!("{yaml}---\n{yaml}"),
        objects.map(Value::to_string).join("\n"),
        format!("{:#}", list(&objects)),
    ] {
        assert_eq!(plan_text(&saved, &["-o", "json"]).ok(), expected, "{saved}");
    }

    let directory = tempfile::tempdir().unwrap();
    let nested = directory.path().join("shop/all.yml");
    fs::create_dir(nested.parent().unwrap()).unwrap();
    fs::write(&nested, &yaml).unwrap();
    assert_eq!(run(convoyctl().args(["plan", "-ojson", "-Rf"]).arg(directory.path())).ok(), expected);
    assert_eq!(
        run(convoyctl().args(["plan", "-ojson", "-f", "-"]).stdin(fs::File::open(nested).unwrap())).ok(),
        expected
    );
    let as_yaml = convoy_manifest::from_yaml(&plan_text(&yaml, &["-o", "yaml"]).ok()).unwrap();
    assert_eq!(as_yaml, expected.parse::<Value>().unwrap());
}

#[test]
fn an_object_that_is_not_placed_exits_with_1() {
    let (web, prices) = (deployment("shop", "web", 3), config_map("shop", "prices"));
    let nowhere = plan_offline(&[&web, &policy("shop", "web", &[&web], &on(&["eats"]))], &["--explain"]);
    assert_eq!(nowhere.code, Some(1));
    assert_mentions(&nowhere.stdout, &["0/2 clusters are available", "west: refused"]);

    let objects = [&web, &prices, &policy("shop", "web", &[&web], &on(&["east"]))];
    let unselected = plan_offline(&objects, &[]);
    assert_eq!(unselected.code, Some(1));
    assert_mentions(&unselected.stdout, &["ConfigMap shop/prices", "no policy selects it"]);
    assert_mentions(&unselected.stderr, &["taken to serve every API"]);
    assert!(!plan_offline(&objects, &["--ignore-unselected"]).ok().contains("prices"));
}

#[test]
fn bad_input_exits_with_2_and_names_the_file_the_object_and_the_field() {
    let web = deployment("shop", "web", 3);
    let bad_policy = |spec| policy_with("shop", "web", &[&web], &json!({}), &spec);
    for (object, parts) in [
        (
            bad_policy(json!({"placement": {"clusterAfinity": {}}})),
            ["PropagationPolicy shop/web", "spec.placement.clusterAfinity"],
        ),
        (bad_policy(json!({"priority": "high"})), ["PropagationPolicy shop/web", "spec.priority"]),
        (bad_policy(json!({"conflictResolution": "overwrite"})), ["spec.conflictResolution", "Abort or Overwrite"]),
        (
            with(&deployment("shop", "api", 1), &json!({"spec": {"replicas": "3"}})),
            ["Deployment shop/api", "spec.replicas"],
        ),
        (
            with(&config_map("shop", "a"), &json!({"metadata": {"labels": {"v": 1}}})),
            ["ConfigMap shop/a", "metadata.labels.v"],
        ),
        (cluster("North"), ["Cluster North", "metadata.name"]),
        (config_map("Shop", "a"), ["ConfigMap Shop/a", "metadata.namespace"]),
        (config_map("shop", ""), ["ConfigMap", "metadata.name"]),
        (deployment("shop", "web", 4), ["Deployment shop/web", "defines it differently"]),
    ] {
        let outcome = plan_offline(&[&web, &object], &["-o", "json"]);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(2), ""), "{outcome:#?}");
        outcome.fails_with(&["-shop.yaml", parts[0], parts[1]]);
    }
    plan_offline(&[&web], &["--without-cluster", "eats"]).fails_with(&["no cluster eats", "east, west"]);
    plan_text(&web.to_string(), &[]).fails_with(&["no Cluster is among the files"]);
}

#[test]
fn against_a_hub_only_real_changes_show_and_nothing_is_written() {
    let fed = Federation::shared();
    let ns = &fed.namespace("plan");
    let secret = object("v1", "Secret", ns, "login", &json!({"stringData": {"password": "hunter2", "user": "shop"}}));
    let service = object("v1", "Service", ns, "web", &json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}));
    let pod = json!({"imagePullSecrets": [{"name": "login"}], "hostname": "web", "nodeSelector": {"kubernetes.io/os": "linux"}});
    let web = with(&deployment(ns, "web", 2), &pods(&pod));
    let spread = |members| policy_with(ns, "web", &[&web, &service], &on(members), &json!({"propagateDeps": true}));
    let all = [&spread(&["member1"]), &secret, &service, &web];
    assert_mentions(&plan_live(&fed, &all), &[&format!("+++ member1: Deployment {ns}/web"), "password: (hidden)"]);
    assert_eq!(fed.hub.get(&web), Value::Null);

    fed.hub.kubectl(&["apply", "-f", file(&list(&all).to_string()).path().to_str().unwrap()]).ok();
    for template in &all[1..] {
        fed.until_in(template, &["member1"]);
    }
    assert_mentions(&plan_live(&fed, &all), &["Nothing would change."]);

    let edited = with(&web, &json!({"spec": {"replicas": 3, "template": {"spec": {"hostname": null}}}}));
    let header = |kind_and_name: &str| ["---", "+++"].map(|side| format!("{side} member1: {kind_and_name}"));
    let [old, new] = header(&format!("Deployment {ns}/web"));
    let expected = [&old, &new, "-  replicas: 2", "+  replicas: 3", "-      hostname: web"];
    assert_eq!(changed_lines(&plan_live(&fed, &[&edited])), expected);

    let rotated = with(&secret, &json!({"stringData": {"password": "swordfish"}}));
    let [old, new] = header(&format!("Secret {ns}/login"));
    let expected = [&old, &new, "-  password: (hidden, before)", "+  password: (hidden, after)"];
    assert_eq!(changed_lines(&plan_live(&fed, &[&rotated])), expected);

    let moved = plan_live(&fed, &[&spread(&["member2"])]);
    for object in [format!("Deployment {ns}/web"), format!("Service {ns}/web"), format!("Secret {ns}/login")] {
        assert_mentions(&moved, &[&format!("--- member1: {object}\n+++ /dev/null"), &format!("+++ member2: {object}")]);
    }
    assert!(!moved.contains("hunter2") && !moved.contains("aHVudGVyMg"), "{moved}");
    assert_eq!(fed.hub.get(&web)["spec"]["replicas"], 2);
    assert_eq!(fed.binding(&web)["spec"]["clusters"], json!([{"name": "member1", "replicas": 2}]));

    fed.hub.edit(&web, &json!({"spec": {"replicas": 0}}));
    fed.until_copies(&web, "/spec/replicas", &json!({"member1": 0}));
    assert_mentions(&plan_live(&fed, &[&secret]), &["Nothing would change."]);
}

fn random_placement(random: &mut fastrand::Rng) -> Value {
    let mut names = MEMBERS.to_vec();
    random.shuffle(&mut names);
    names.truncate(random.usize(1..=names.len()));
    match random.u8(0..3) {
        0 => on(&names),
        1 => json!({"clusterAffinities": [
            {"affinityName": "first", "clusterNames": ["nowhere"]},
            {"affinityName": "second", "clusterNames": names},
        ]}),
        _ => weighted(&names.iter().map(|name| (*name, random.i64(1..4))).collect::<Vec<_>>()),
    }
}

/// The second round starts from what the first one placed. No placement depends on capacity, which other tests change.
#[test]
fn the_hub_writes_what_plan_showed_for_random_policies() {
    let fed = &*Federation::shared();
    let ns = &fed.namespace("plan-random");
    let mut random = fastrand::Rng::with_seed(1);
    let workloads: Vec<_> = (0..8).map(|n| deployment(ns, &format!("web-{n}"), random.i32(1..8))).collect();
    // Ties are settled by uid, so the workloads must exist before the plan is made.
    fed.hub.create(&Vec::from_iter(&workloads));
    for round in 0..2 {
        let mut policies = Vec::new();
        for workload in &workloads {
            let name = workload["metadata"]["name"].as_str().unwrap();
            policies.push(policy(ns, name, &[workload], &random_placement(&mut random)));
            let clusters = json!({"clusterNames": [random.choice(MEMBERS).unwrap()]});
            let tag = json!({"component": "Tag", "operator": "replace", "value": format!("round-{round}")});
            policies.push(override_policy(ns, name, workload, &clusters, &json!({"imageOverrider": [tag]})));
        }
        let input = file(&list(&Vec::from_iter(&policies)).to_string());
        let path = input.path().to_str().unwrap();
        let plan: Value = fed.ctl(&["plan", "-o", "json", "-f", path]).ok().parse().unwrap();
        fed.hub.kubectl(&["apply", "-f", path]).ok();
        for workload in &workloads {
            let planned = plan["workloads"].as_array().unwrap();
            let planned = planned.iter().find(|it| it["name"] == workload["metadata"]["name"]).unwrap();
            let clusters = planned["clusters"].as_array().unwrap();
            assert!(!clusters.is_empty(), "{planned}");
            for pointer in ["/spec/replicas", "/spec/template/spec/containers/0/image"] {
                let expected = clusters.iter().map(|it| {
                    (it["name"].as_str().unwrap().to_owned(), it["manifest"].pointer(pointer).unwrap().clone())
                });
                fed.until_copies(workload, pointer, &Value::Object(expected.collect()));
            }
        }
    }
}
