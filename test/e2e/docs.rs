//! The examples in the docs give the results that the pages state.

use crate::plan::{clusters, plan_text};
use convoy_test::*;

/// The fenced blocks of one language.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn planned(page: &str, flags: &[&str]) -> String {
    let fleet = convoy_manifest::to_yaml(&clusters(&["east", "west", "north"]));
    plan_text(&format!("{fleet}---\n{}", blocks(page, "yaml").join("---\n")), flags).ok()
}

#[test]
fn the_policy_example_gives_the_table_on_its_page() {
    let page = include_str!("../../docs/policies.md");
    assert_eq!(vec![planned(page, &[])], blocks(page, "text"));
}

#[test]
fn the_override_example_gives_the_manifests_on_its_page() {
    let page = include_str!("../../docs/overrides.md");
    let plan: Value = planned(page, &["-o", "json"]).parse().unwrap();
    let template = convoy_manifest::parse("the page", blocks(page, "yaml")[0]).unwrap().remove(0).object;
    let stated = |cluster: &str| {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{cluster}` |"))).unwrap();
        let mut manifest = template.clone();
        manifest["spec"]["template"]["spec"]["containers"][0]["image"] = row.split('`').nth(3).into();
        (row, manifest)
    };
    let ((_, east), (row, mut west)) = (stated("east"), stated("west"));
    assert_mentions(row, &["`args: [--verbose]`", "`track: canary`", "`minReadySeconds: 30`"]);
    west["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["--verbose"]);
    west["metadata"]["labels"] = json!({"track": "canary"});
    west["spec"]["minReadySeconds"] = 30.into();
    let expected =
        [("east", east), ("west", west)].map(|(name, it)| json!({"name": name, "replicas": 2, "manifest": it}));
    assert_eq!(plan["workloads"][0]["clusters"], json!(expected));
}

#[test]
fn the_rollout_example_passes_admission() {
    let policy = blocks(include_str!("../../docs/rollouts.md"), "yaml")[0];
    let fleet = convoy_manifest::to_yaml(&clusters(&["east"]));
    assert_mentions(&plan_text(&format!("{fleet}---\n{policy}"), &[]).ok(), &["nothing to place"]);
    plan_text(&format!("{fleet}---\n{}", policy.replace("25%", "125%")), &[])
        .fails_with(&["spec.stages[1].maxConcurrency"]);
}

#[test]
fn the_examples_of_checks_and_releases_pass_admission_and_plan_shows_the_waves() {
    let (fleet, checked) = (clusters(&["east"]), blocks(include_str!("../../docs/rollouts.md"), "yaml")[1]);
    plan_text(&format!("{fleet}\n---\n{checked}"), &[]).ok();
    for (right, wrong, field) in
        [("\"0.01\"", "1%", "checks[0].max"), ("Europe/Zurich", "Zurich", "windows[0].timeZone")]
    {
        plan_text(&format!("{fleet}\n---\n{}", checked.replace(right, wrong)), &[]).fails_with(&[field]);
    }
    let (web, everything) = (objects::deployment("shop", "web", 1), json!({"apiVersion": "*", "kind": "*"}));
    let policy = objects::policy("shop", "shop", &[&everything], &json!({}));
    let release = blocks(include_str!("../../docs/releases.md"), "yaml").join("---\n");
    let plan: Value =
        plan_text(&format!("{fleet}\n{web}\n{policy}\n---\n{release}").replace("}\n{", "}\n---\n{"), &["-o", "json"])
            .ok()
            .parse()
            .unwrap();
    let waves =
        plan["releases"][0]["objects"].as_array().unwrap().iter().map(|it| json!([it["wave"], it["object"]["name"]]));
    assert_eq!(waves.collect::<Value>(), json!([[-1, "migrate"], [0, "web"]]));
}

#[test]
fn the_hand_written_cluster_takes_a_workload() {
    let (web, cluster) = (objects::deployment("shop", "web", 1), blocks(include_str!("../../docs/plan.md"), "yaml")[0]);
    let policy = objects::policy("shop", "web", &[&web], &json!({}));
    let table = plan_text(&format!("{cluster}---\n{web}\n---\n{policy}"), &["--explain"]).ok();
    assert_mentions(&table, &["east: gets 1; had room for 220 more, limited by pods"]);
}

#[test]
fn the_recipes_give_each_cluster_its_values_and_the_cron_job_one_cluster() {
    let (recipes, fleet) = (blocks(include_str!("../../docs/recipes.md"), "yaml"), clusters(&["member1", "member2"]));
    let planned = |recipe: &str| {
        let plan: Value = plan_text(&format!("{fleet}\n---\n{recipe}"), &["-o", "json"]).ok().parse().unwrap();
        plan["workloads"][0]["clusters"].as_array().unwrap().clone()
    };
    let arguments = |placed: &Value| placed["manifest"]["spec"]["template"]["spec"]["containers"][0]["args"].clone();
    let expected = ["member1", "member2"].map(|name| json!([format!("--cluster={name}"), "--tier=standard"]));
    assert_eq!(planned(recipes[2]).iter().map(arguments).collect::<Vec<_>>(), expected);
    assert_eq!(planned(recipes[3]).len(), 1);
}

#[test]
fn plan_takes_an_object_that_has_only_a_generate_name() {
    let mut settings = objects::config_map("shop", "");
    settings["metadata"] = json!({"namespace": "shop", "generateName": "settings-"});
    let policy = objects::policy("shop", "all", &[&json!({"apiVersion": "v1", "kind": "ConfigMap"})], &json!({}));
    let table = plan_text(&format!("{}\n{settings}\n{policy}", clusters(&["east"])), &[]).ok();
    assert_mentions(&table, &["settings-", "east"]);
}

#[test]
fn the_policies_for_jobs_place_a_job_whole_and_by_its_priority() {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9});
    let job = crate::jobs::job("default", "train", 1, &json!({}));
    let job = objects::with(&job, &json!({"metadata": {"labels": {"urgency": "high"}}}));
    let room = json!({"status": {"resourceSummary": {"allocatable": {"pods": "1"}}}});
    let east = objects::with(&objects::cluster("east"), &objects::with(&room, &json!({"spec": {"syncMode": "Push"}})));
    let policies = blocks(include_str!("../../docs/jobs.md"), "yaml").join("---\n");
    let plan = plan_text(&format!("{east}\n---\n{class}\n---\n{job}\n---\n{policies}"), &[]).ok();
    assert_mentions(&plan, &["east", "priority 9", "job queue"]);
}
