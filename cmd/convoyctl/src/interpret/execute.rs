//! `convoyctl interpret --operation`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use convoy_api::{AggregatedStatusItem, GroupVersionKind, Health, InterpreterOperation as Operation};
use convoy_interpreter::{Configuration, Interpreter, convention_fault};
use convoy_manifest::Document;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::output;

#[derive(clap::Args)]
#[group(conflicts_with_all = ["check", "edit"])]
pub struct Arguments {
    /// The object as the hub wants it
    #[arg(long, value_name = "PATH")]
    desired_file: Option<PathBuf>,
    /// The object as a member has it. Only Retain takes both; for the others, either will do
    #[arg(long, value_name = "PATH")]
    observed_file: Option<PathBuf>,
    /// For AggregateStatus: a document for each cluster, with clusterName and status
    #[arg(long, value_name = "FILE")]
    status_file: Option<PathBuf>,
    /// For ReviseReplica: the cluster's share [default: 0]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(0..))]
    desired_replica: Option<i32>,
}

impl Arguments {
    pub fn execute(&self, operation: Operation, documents: &[Document]) -> anyhow::Result<()> {
        for (flag, is_given, user) in [
            ("--status-file", self.status_file.is_some(), Operation::AggregateStatus),
            ("--desired-replica", self.desired_replica.is_some(), Operation::ReviseReplica),
        ] {
            if is_given && operation != user {
                output::note(format_args!("note: {flag} has no effect, as only {user} uses it"));
            }
        }
        let (object, observed) = self.objects(operation)?;
        let reports = self.status_file.as_deref().map(read_reports).transpose()?.unwrap_or_default();
        let interpreter = taught(documents, &object, operation)?;
        let results = self.results(&interpreter, operation, object, &observed, &reports);
        let results = results.with_context(|| format!("Execute {operation} error"))?;
        for ((name, value), position) in results.iter().zip(1..) {
            let yaml = convoy_manifest::to_yaml(value);
            output::print(format_args!("---\n# [{position}/{}] {name}:\n{}", results.len(), yaml.trim_end()))?;
        }
        Ok(())
    }

    /// Prints the health that a hub with no customizations would report, and the reason.
    pub fn print_verdict(&self) -> anyhow::Result<()> {
        let (interpreter, (object, _)) = (Interpreter::default(), self.objects(Operation::InterpretHealth)?);
        let is_healthy = interpreter.health(&object)? == Health::Healthy;
        let reason = match convention_fault(&object) {
            _ if !interpreter.judges_by_convention(&object) => "by Convoy's rule for this kind".to_owned(),
            Some(fault) => format!("because {fault}"),
            _ if object["status"].is_null() => {
                "because it has no status; if its CRD declares one, the hub first waits 30 s for it".to_owned()
            }
            _ => "because nothing in its status tells of trouble".to_owned(),
        };
        output::print(format_args!("{is_healthy} {reason}"))
    }

    /// Reads the operation's first argument, and its second if the operation is Retain.
    fn objects(&self, operation: Operation) -> anyhow::Result<(Value, Value)> {
        match (operation == Operation::Retain, &self.desired_file, &self.observed_file) {
            (true, Some(desired), Some(observed)) => Ok((read_object(desired)?, read_object(observed)?)),
            (true, ..) => bail!("Retain takes two objects; give both --desired-file and --observed-file"),
            (false, Some(file), None) | (false, None, Some(file)) => Ok((read_object(file)?, Value::Null)),
            (false, ..) => bail!("{operation} takes one object; give either --desired-file or --observed-file"),
        }
    }

    fn results(
        &self,
        interpreter: &Interpreter,
        operation: Operation,
        mut object: Value,
        observed: &Value,
        reports: &[AggregatedStatusItem],
    ) -> Result<Vec<(&'static str, Value)>, convoy_interpreter::Error> {
        Ok(match operation {
            Operation::InterpretReplica => {
                let (count, needs) = interpreter.replicas(&object)?.map(|it| (it.count, it.requirements)).unzip();
                vec![("replica", json!(count)), ("requires", json!(needs))]
            }
            Operation::InterpretComponent => vec![("components", json!(interpreter.components(&object)?))],
            Operation::ReviseReplica => {
                interpreter.revise_replicas(&mut object, self.desired_replica.unwrap_or_default())?;
                vec![("revised", object)]
            }
            Operation::Retain => {
                interpreter.retain(&mut object, observed)?;
                vec![("retained", object)]
            }
            Operation::InterpretStatus => vec![("status", json!(interpreter.reflect_status(&object)?))],
            Operation::AggregateStatus => {
                if let Some(status) = interpreter.aggregate_status(&object, reports, Timestamp::now())? {
                    object["status"] = status;
                }
                vec![("aggregatedStatus", object)]
            }
            Operation::InterpretHealth => vec![("healthy", json!(interpreter.health(&object)? == Health::Healthy))],
            Operation::InterpretDependency => vec![("dependencies", json!(interpreter.dependencies(&object)?))],
        })
    }
}

/// Builds an interpreter from the customizations in the files. Fails if they have no script for the operation, because
/// a bundled or native interpreter would otherwise answer in its place.
fn taught(documents: &[Document], object: &Value, operation: Operation) -> anyhow::Result<Interpreter> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    let target = GroupVersionKind::new(api_version, kind);
    let mut customizations = Vec::new();
    for document in documents {
        customizations.extend(super::customization(document)?);
    }
    customizations.retain(|it| it.spec.target == target && it.spec.customizations.get(operation).is_some());
    let field = operation.field();
    ensure!(!customizations.is_empty(), "no customization of {target} in the files has spec.customizations.{field}");
    let interpreter = Interpreter::default();
    interpreter.configure(Configuration { customizations, ..Configuration::default() });
    Ok(interpreter)
}

fn read_object(path: &Path) -> anyhow::Result<Value> {
    match <[Document; 1]>::try_from(super::read(&[path], false)?) {
        Ok([document]) => Ok(document.object),
        Err(documents) => bail!("{} holds {} objects; give exactly one", path.display(), documents.len()),
    }
}

fn read_reports(path: &Path) -> anyhow::Result<Vec<AggregatedStatusItem>> {
    let name = path.display().to_string();
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let report = |(mut item, position): (Value, usize)| {
        // Test data written for karmadactl often leaves the name out.
        if let Some(fields) = item.as_object_mut() {
            fields.entry("clusterName").or_insert("".into());
        }
        serde_json::from_value(item).with_context(|| format!("{name}, document {position} is not a cluster's report"))
    };
    convoy_manifest::parse_values(&name, &text)?.into_iter().zip(1..).map(report).collect()
}
