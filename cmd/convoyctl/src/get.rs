//! `convoyctl get`. Tables, JSON, YAML and names are printed here, and templates by kubectl.

mod printer;
mod templates;

use std::cell::RefCell;
use std::process::ExitCode;

use anyhow::ensure;
use convoy_ctl::get::{ClusterClient, Found, Notice, Query, Shape, Wanted};
use convoy_ctl::printers::{Order, Syntax};
use futures::stream::{FuturesUnordered, StreamExt};

use self::printer::Printer;
use crate::hub::HubFlags;
use crate::output;
use crate::scope::{self, MemberFlags, NamespaceFlags, Scope};

#[derive(clap::Args)]
#[group(skip)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Flags {
    /// What to get: TYPE[,TYPE] [NAME...] or TYPE/NAME...
    #[arg(required = true, value_name = "TYPE|NAME")]
    words: Vec<String>,
    /// Where to look
    #[arg(short = 's', long, value_name = "SCOPE", default_value = "karmada")]
    operation_scope: Scope,
    #[command(flatten)]
    members: MemberFlags,
    #[command(flatten)]
    namespace: NamespaceFlags,
    /// Only objects with these labels
    #[arg(short, long, visible_alias = "selector", value_name = "SELECTOR")]
    labels: Option<String>,
    /// Only objects with these fields
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    /// wide, json, yaml, name, or one of kubectl's templates, such as jsonpath=... or custom-columns=...
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::parse)]
    output: Option<Format>,
    /// The template for -o go-template or jsonpath, or its file for their -file forms
    #[arg(long)]
    template: Option<String>,
    /// Let a template name fields that are absent
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_missing_template_keys: Option<bool>,
    /// Show these labels as columns
    #[arg(short = 'L', long, value_name = "KEYS", value_delimiter = ',')]
    label_columns: Vec<String>,
    /// Show all labels in a last column
    #[arg(long)]
    show_labels: bool,
    /// Put the kind before each name
    #[arg(long)]
    show_kind: bool,
    /// Keep managedFields in JSON and YAML
    #[arg(long)]
    show_managed_fields: bool,
    /// Leave out the header
    #[arg(long)]
    no_headers: bool,
    /// Sort by a JSONPath, such as .metadata.name
    #[arg(long, value_name = "PATH")]
    sort_by: Option<Order>,
    /// Succeed even if a named object is nowhere
    #[arg(long)]
    ignore_not_found: bool,
    /// After listing, print each change
    #[arg(short, long)]
    watch: bool,
    /// Print each change, without listing first
    #[arg(long)]
    watch_only: bool,
    /// Say of each change whether it is ADDED, MODIFIED or DELETED
    #[arg(long)]
    output_watch_events: bool,
}

#[derive(Clone, PartialEq)]
enum Format {
    Wide,
    Documents(Syntax),
    Template(String),
}

impl Format {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let name = text.split('=').next().unwrap_or_default().trim_end_matches("-file");
        Ok(match text {
            "wide" => Self::Wide,
            "json" => Self::Documents(Syntax::Json),
            "yaml" => Self::Documents(Syntax::Yaml),
            "name" => Self::Documents(Syntax::Name),
            _ if ["custom-columns", "go-template", "jsonpath", "jsonpath-as-json", "template", "templatefile"]
                .contains(&name) =>
            {
                Self::Template(text.to_owned())
            }
            _ => return Err("use wide, json, yaml, name, custom-columns=..., go-template=... or jsonpath=..."),
        })
    }
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let wanted = Wanted::parse(&self.words)?;
        self.check(&wanted)?;
        let config = hub.config().await?;
        let servers = self.members.servers(&config, self.operation_scope, &self.namespace.resolve(&config)).await?;
        let query = Query {
            wanted,
            namespace: self.namespace.resolve(&config),
            labels: self.labels.clone().unwrap_or_default(),
            fields: self.field_selector.clone().unwrap_or_default(),
            shape: self.shape(),
            for_watch: self.watches(),
            ignore_not_found: self.ignore_not_found,
        };
        let mut survey = query.run(&servers).await;
        if query.shape == Shape::Probe {
            let code = scope::conclude(&survey);
            return Ok(if templates::print(&self, hub, &config, &query, &survey.found).await? {
                code
            } else {
                ExitCode::FAILURE
            });
        }
        let mut printer = Printer::new(&self, &query, &survey.found)?;
        let (text, count) = printer.list(&survey.found, &mut survey.errors);
        output::write(&text)?;
        if count == 0 && survey.errors.is_empty() && !self.ignore_not_found && !self.watch_only && self.is_table() {
            scope::note_nothing_found(if survey.found.iter().all(|(_, it)| it.resource.namespaced) {
                &query.namespace
            } else {
                ""
            });
        }
        let code = scope::conclude(&survey);
        Ok(if self.watches() && survey.errors.is_empty() { watch(&query, &survey.found, printer).await } else { code })
    }

    fn watches(&self) -> bool {
        self.watch || self.watch_only
    }

    fn is_table(&self) -> bool {
        matches!(self.shape(), Shape::Table | Shape::TableWithObjects)
    }

    fn shape(&self) -> Shape {
        match (&self.output, &self.template) {
            (Some(Format::Template(_)), _) | (None, Some(_)) => Shape::Probe,
            (Some(Format::Documents(_)), _) => Shape::Objects,
            _ if self.sort_by.is_some() => Shape::TableWithObjects,
            _ => Shape::Table,
        }
    }

    fn check(&self, wanted: &[Wanted]) -> anyhow::Result<()> {
        let selects = self.labels.is_some() || self.field_selector.is_some();
        ensure!(!selects || wanted.iter().all(|it| it.name.is_none()), "give names or a selector, not both");
        ensure!(self.watches() || !self.output_watch_events, "--output-watch-events needs --watch or --watch-only");
        let is_table = self.is_table();
        let is_template = self.shape() == Shape::Probe;
        for (flag, is_idle) in [
            ("--show-labels", self.show_labels && !is_table),
            ("--show-kind", self.show_kind && !is_table),
            ("--label-columns", !self.label_columns.is_empty() && !is_table),
            ("--no-headers", self.no_headers && self.shape() == Shape::Objects),
            ("--show-managed-fields", self.show_managed_fields && is_table),
            ("--template", self.template.is_some() && !is_template),
            ("--allow-missing-template-keys", self.allow_missing_template_keys.is_some() && !is_template),
            ("--sort-by", self.sort_by.is_some() && self.watch_only),
        ] {
            if is_idle {
                output::note(format_args!("warning: {flag} has no effect on this output"));
            }
        }
        Ok(())
    }
}

/// Prints changes until the output is closed, or every cluster has refused its watch.
async fn watch(query: &Query, found: &[(ClusterClient, Found)], printer: Printer<'_>) -> ExitCode {
    let printer = RefCell::new(printer);
    let follow = async |(server, found): &(ClusterClient, Found)| {
        let report = |notice| match notice {
            Notice::Change(change, body) => output::is_written(&printer.borrow_mut().change(server, &change, &body)),
            Notice::Warning(warning) => {
                output::note(format_args!("warning: {warning}"));
                true
            }
        };
        query.watch(server, found, report).await
    };
    let mut watches: FuturesUnordered<_> = found.iter().map(follow).collect();
    while let Some(Err(error)) = watches.next().await {
        output::note(format_args!("{}: {error}", if watches.is_empty() { "error" } else { "warning" }));
        if watches.is_empty() {
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
