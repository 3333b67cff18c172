//! `convoyctl interpret`: checks, runs and edits the customizations in files. It needs no hub.

mod edit;
mod execute;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ArgGroup;
use convoy_api::{InterpreterOperation as Operation, ResourceInterpreterCustomization, TemplateId};
use convoy_interpreter::{Configuration, check_script};
use convoy_manifest::Document;

use crate::output;

/// In the order in which karmadactl lists them.
const OPERATIONS: [Operation; 8] = [
    Operation::Retain,
    Operation::InterpretReplica,
    Operation::InterpretComponent,
    Operation::ReviseReplica,
    Operation::InterpretStatus,
    Operation::AggregateStatus,
    Operation::InterpretHealth,
    Operation::InterpretDependency,
];

#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("mode").args(["check", "edit", "operation"]).required(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is one of karmadactl's switches")]
pub struct Flags {
    /// Files or directories of customizations; - is standard input. Without it, InterpretHealth gives the hub's own verdict
    #[arg(short, long, value_name = "PATH", required_unless_present = "operation", value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// Also read the directories below those given
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Compile each script
    #[arg(long)]
    check: bool,
    /// Edit the scripts of one customization as a Lua file, in $KUBE_EDITOR or $EDITOR
    #[arg(long)]
    edit: bool,
    /// With --edit, show what each script takes and returns
    #[arg(long, conflicts_with_all = ["check", "operation"])]
    show_doc: bool,
    /// Run the script of one operation, such as InterpretReplica or Retain
    #[arg(long, value_name = "NAME", value_parser = operation)]
    operation: Option<Operation>,
    #[command(flatten)]
    arguments: execute::Arguments,
}

fn operation(name: &str) -> Result<Operation, String> {
    let found = OPERATIONS.into_iter().find(|operation| operation.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| format!("use one of {}", OPERATIONS.map(Operation::name).join(", ")))
}

impl Flags {
    pub fn run(self) -> anyhow::Result<()> {
        if self.filename.is_empty() {
            ensure!(
                self.operation == Some(Operation::InterpretHealth),
                "only InterpretHealth runs with no scripts; give -f"
            );
            return self.arguments.print_verdict();
        }
        let documents = read(&self.filename, self.recursive)?;
        ensure!(!documents.is_empty(), "the files hold no objects; give -f a ResourceInterpreterCustomization");
        match (self.operation, &self.filename[..]) {
            (Some(operation), _) => self.arguments.execute(operation, &documents),
            (None, _) if self.check => check(&documents),
            (None, [file]) if file.is_file() => edit::edit(file, documents, self.show_doc),
            (None, _) => bail!("--edit saves to the file that it read; give -f one file"),
        }
    }
}

fn read(paths: &[impl AsRef<Path>], recursive: bool) -> anyhow::Result<Vec<Document>> {
    let is_url = |path: &Path| path.starts_with("http:") || path.starts_with("https:");
    ensure!(!paths.iter().any(|path| is_url(path.as_ref())), "URLs are not read; download the file, or pipe it to -");
    Ok(convoy_manifest::read(paths, recursive)?)
}

/// `None` for an object of another kind.
fn customization(document: &Document) -> anyhow::Result<Option<ResourceInterpreterCustomization>> {
    let configuration = Configuration::from_objects([&document.object]).with_context(|| document.source.clone())?;
    Ok(configuration.customizations.into_iter().next())
}

fn check(documents: &[Document]) -> anyhow::Result<()> {
    let mut failed = 0;
    for document in documents {
        let name = Some(TemplateId::of(&document.object).name).filter(|name| !name.is_empty());
        output::print(format_args!("{}\nSOURCE: {}", "-".repeat(35), name.as_ref().unwrap_or(&document.source)))?;
        let (lines, is_sound) = findings(document).unwrap_or_else(|error| (vec![format!("{error:#}")], false));
        output::print(lines.join("\n"))?;
        failed += usize::from(!is_sound);
    }
    ensure!(failed == 0, "{failed} of {} objects failed the check", documents.len());
    Ok(())
}

/// The lines to print, and whether every script compiles.
fn findings(document: &Document) -> anyhow::Result<(Vec<String>, bool)> {
    let other = || format!("not a ResourceInterpreterCustomization, got {}", TemplateId::of(&document.object).kind);
    let spec = customization(document)?.with_context(other)?.spec;
    ensure!(!spec.target.api_version.is_empty(), "target.apiVersion is not set");
    ensure!(!spec.target.kind.is_empty(), "target.kind is not set");
    let mut lines = vec![format!("TARGET: {}", spec.target), "RULERS:".to_owned()];
    let mut is_sound = true;
    for operation in OPERATIONS {
        let verdict = match spec.customizations.get(operation).map(check_script) {
            None => "UNSET".to_owned(),
            Some(Ok(())) => "PASS".to_owned(),
            Some(Err(problem)) => {
                is_sound = false;
                format!("ERROR: {problem}")
            }
        };
        lines.push(format!("    {:25}{verdict}", format!("{operation}:")));
    }
    Ok((lines, is_sound))
}
