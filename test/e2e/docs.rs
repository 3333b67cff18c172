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
fn the_hand_written_cluster_takes_a_workload() {
    let (web, cluster) = (objects::deployment("shop", "web", 1), blocks(include_str!("../../docs/plan.md"), "yaml")[0]);
    let policy = objects::policy("shop", "web", &[&web], &json!({}));
    let table = plan_text(&format!("{cluster}---\n{web}\n---\n{policy}"), &["--explain"]).ok();
    assert_mentions(&table, &["east: gets 1; had room for 220 more, limited by pods"]);
}
