//! Holds the workspace to its layers. `docs/architecture.md` says what each layer is for.
#![cfg(test)]

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

/// A crate may depend only on crates in its own folder, or in one that comes before it.
const LAYERS: [&str; 11] = [
    "api",
    "pkg/base",
    "pkg/core",
    "pkg/client",
    "pkg/server",
    "pkg/admin",
    "pkg/controllers",
    "pkg/ctl",
    "pkg/app",
    "cmd",
    "test",
];
/// The layers up to this one make decisions, which must be testable with no server.
const LAST_PURE: &str = "pkg/core";
/// Crates whose names start with one of these bring an async runtime, or talk to servers.
const IMPURE: [&str; 8] = ["tokio", "futures", "hyper", "axum", "tonic", "tower", "reqwest", "kube-"];

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn layer_of(root: &Path, path: &str) -> usize {
    let found = LAYERS.iter().position(|layer| Path::new(path).starts_with(root.join(layer)));
    found.unwrap_or_else(|| panic!("{path} is in no layer"))
}

/// What is wrong with one package of `cargo metadata`. `source` is the text of all its Rust files.
fn faults(root: &Path, package: &Value, source: &str) -> Vec<String> {
    let layer = layer_of(root, package["manifest_path"].as_str().unwrap());
    let is_pure = LAYERS[layer..].contains(&LAST_PURE);
    let mut faults = Vec::new();
    for dependency in items(&package["dependencies"]) {
        let name = dependency["name"].as_str().unwrap();
        let mut note = |fault: &str| faults.push(format!("{} {fault} {name}", package["name"].as_str().unwrap()));
        if dependency["path"].as_str().is_some_and(|path| layer_of(root, path) > layer) {
            note("depends upwards on");
        }
        let has_client =
            name == "kube" && items(&dependency["features"]).iter().any(|it| it == "client" || it == "runtime");
        if is_pure && (has_client || IMPURE.iter().any(|start| name.starts_with(start))) {
            note("must have no runtime and no client, but depends on");
        }
        let path = format!("{}::", name.replace('-', "_"));
        let is_whole_name = |start: usize| !source[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        if !source.match_indices(&path).any(|(start, _)| is_whole_name(start)) {
            note("does not use");
        }
    }
    faults
}

#[test]
fn no_crate_depends_upwards_or_on_what_it_does_not_use_and_decisions_have_no_client() {
    let output = Command::new(env!("CARGO")).args(["metadata", "--format-version=1", "--no-deps"]).output().unwrap();
    let workspace: Value = serde_json::from_slice(&output.stdout).unwrap();
    let root = Path::new(workspace["workspace_root"].as_str().unwrap());
    let mut found = Vec::new();
    for package in workspace["packages"].as_array().unwrap() {
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
        let sources = files.filter(|file| file.extension().is_some_and(|extension| extension == "rs"));
        let source: String = sources.map(|file| std::fs::read_to_string(file).unwrap()).collect();
        found.extend(faults(root, package, &source));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn each_kind_of_fault_is_found() {
    let dependencies = json!([
        {"name": "convoy-api", "path": "/repo/api"},
        {"name": "convoy-hub", "path": "/repo/pkg/app/hub"},
        {"name": "kube", "features": ["client"]},
        {"name": "tokio"},
        {"name": "time"},
    ]);
    let package =
        json!({"name": "quota", "manifest_path": "/repo/pkg/core/quota/Cargo.toml", "dependencies": dependencies});
    let expected = [
        "quota depends upwards on convoy-hub",
        "quota must have no runtime and no client, but depends on kube",
        "quota must have no runtime and no client, but depends on tokio",
        "quota does not use time",
    ];
    assert_eq!(faults(Path::new("/repo"), &package, "convoy_api:: convoy_hub:: kube:: tokio:: humantime::"), expected);
}
