//! `convoyctl interpret --edit`: the scripts of one customization as one Lua file, and back.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, anyhow, bail, ensure};
use convoy_api::{InterpreterOperation as Operation, Metadata, ResourceInterpreterCustomization};
use convoy_manifest::Document;
use serde_json::{Value, json};

use super::OPERATIONS;
use crate::output;

const PREFACE: &str = "-- Write each script under its ---@rule line. An empty section means no script.\n";
const DOC: &str = "---@doc ";

pub fn edit(file: &Path, mut documents: Vec<Document>, show_doc: bool) -> anyhow::Result<()> {
    let mut found = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        found.extend(super::customization(document)?.map(|customization| (index, customization)));
    }
    let [(index, customization)] = &found[..] else {
        bail!("{} holds {} customizations; --edit takes a file with one", file.display(), found.len());
    };
    let before = as_lua(customization, show_doc);
    let mut draft = tempfile::Builder::new().prefix("convoyctl-").suffix(".lua").tempfile()?.into_temp_path();
    fs::write(&draft, &before)?;
    let result = run_editor(&draft).and_then(|after| {
        if after == before || after.trim().is_empty() {
            return output::print("Edit cancelled, no changes made.");
        }
        apply(&after, &mut documents[*index].object)?;
        save(file, &documents)?;
        output::print(format_args!("{} edited", file.display()))
    });
    draft.disable_cleanup(result.is_err());
    result.with_context(|| format!("{} is unchanged, and your edit is in {}", file.display(), draft.display()))
}

fn run_editor(draft: &Path) -> anyhow::Result<String> {
    let chosen = ["KUBE_EDITOR", "EDITOR"].into_iter().flat_map(std::env::var).find(|editor| !editor.is_empty());
    let editor = chosen.as_deref().unwrap_or("vi");
    // As in kubectl, the variable may hold arguments too.
    let status = Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(draft).status()?;
    ensure!(status.success(), "{editor} ended with {status}; set KUBE_EDITOR or EDITOR to an editor");
    Ok(fs::read_to_string(draft)?)
}

fn as_lua(customization: &ResourceInterpreterCustomization, show_doc: bool) -> String {
    let name = customization.metadata.name();
    let target = &customization.spec.target;
    let mut text =
        format!("{PREFACE}---@name: {name}\n---@apiVersion: {}\n---@kind: {}\n", target.api_version, target.kind);
    for operation in OPERATIONS {
        let _ = writeln!(text, "\n---@rule: {operation}");
        if show_doc {
            let _ = writeln!(text, "{DOC}function {}{}", operation.function(), contract(operation));
        }
        if let Some(script) = customization.spec.customizations.get(operation) {
            let _ = writeln!(text, "{}", script.trim_end());
        }
    }
    text
}

fn contract(operation: Operation) -> &'static str {
    match operation {
        Operation::InterpretReplica => "(object) returns a count, and {resourceRequest, nodeClaim} or nil",
        Operation::InterpretComponent => "(object) returns a list of {name, replicas, replicaRequirements}",
        Operation::ReviseReplica => "(object, replicas) returns the object with that many replicas",
        Operation::Retain => "(desired, observed) returns desired, with the fields that the member owns",
        Operation::InterpretStatus => "(observed) returns the status to report, as a table",
        Operation::AggregateStatus => {
            "(object, items) returns the object; items is nil or a list of {clusterName, status}"
        }
        Operation::InterpretHealth => "(observed) returns true or false",
        Operation::InterpretDependency => "(object) returns a list of {apiVersion, kind, name or labelSelector}",
    }
}

/// Puts the edited text into the object, whose other fields stay.
fn apply(text: &str, object: &mut Value) -> anyhow::Result<()> {
    let mut sections: Vec<(Operation, String)> = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.starts_with(DOC)) {
        let directive = line.strip_prefix("---@").and_then(|rest| rest.split_once(':'));
        match (directive.map(|(key, value)| (key, value.trim())), sections.last_mut()) {
            (Some(("rule", name)), _) => {
                let operation = super::operation(name).map_err(|fix| anyhow!("line {number}: {fix}"))?;
                ensure!(sections.iter().all(|(seen, _)| *seen != operation), "line {number}: {operation} comes twice");
                sections.push((operation, String::new()));
            }
            (_, Some((_, script))) => script.extend([line, "\n"]),
            (Some(("name", name)), None) => object["metadata"]["name"] = name.into(),
            (Some((key @ ("apiVersion" | "kind"), value)), None) => object["spec"]["target"][key] = value.into(),
            (_, None) => {
                let is_remark = line.trim().is_empty() || line.starts_with("--");
                ensure!(is_remark, "line {number} is in no script; move it under a ---@rule line");
            }
        }
    }
    let mut scripts = json!({});
    for (operation, script) in sections.iter().filter(|(_, script)| !script.trim().is_empty()) {
        convoy_interpreter::check_script(script).map_err(|problem| anyhow!("the script of {operation}: {problem}"))?;
        scripts[operation.field()] = json!({"luaScript": format!("{}\n", script.trim_end())});
    }
    object["spec"]["customizations"] = scripts;
    Ok(())
}

fn save(file: &Path, documents: &[Document]) -> anyhow::Result<()> {
    let objects = documents.iter().map(|document| &document.object);
    let text = if file.extension().is_some_and(|extension| extension == "json") {
        objects.map(|object| format!("{object:#}\n")).collect::<Vec<_>>().concat()
    } else {
        objects.map(convoy_manifest::to_yaml).collect::<Vec<_>>().join("---\n")
    };
    let file = file.canonicalize()?;
    if fs::read_to_string(&file)?.contains('#') {
        let mut original = file.with_added_extension("orig");
        while original.exists() {
            original.add_extension("orig");
        }
        fs::copy(&file, &original)?;
        output::note(format_args!("note: YAML comments are not written back; they are in {}", original.display()));
    }
    let replacement = tempfile::NamedTempFile::new_in(file.parent().map_or_else(PathBuf::new, Path::to_owned))?;
    fs::write(&replacement, text)?;
    fs::set_permissions(&replacement, fs::metadata(&file)?.permissions())?;
    replacement.persist(&file)?;
    Ok(())
}
