//! `convoyctl why`.

use std::process::ExitCode;
use std::sync::Arc;

use convoy_ctl::Hub;
use convoy_options::PlanningFlags;
use convoy_preview::{Attention, Diagnosis, Next, State};

use crate::hub::HubFlags;
use crate::object::kind_and_name;
use crate::output::{self, Format};
use crate::scope::NamespaceFlags;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "With no object, lists all that needs attention, grouped by cause.\n\n\
    Exits with 0 if all that was asked about is delivered and healthy everywhere, and otherwise with 1.")]
pub struct Flags {
    /// The object, such as deploy/web or deployments.apps/web
    #[arg(value_name = "KIND/NAME", num_args = 0..=2, conflicts_with = "all_namespaces")]
    object: Vec<String>,
    #[command(flatten)]
    namespace: NamespaceFlags,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    planning: PlanningFlags,
}

impl Flags {
    pub async fn run(self, flags: &HubFlags) -> anyhow::Result<ExitCode> {
        let planner = self.planning.planner(Arc::default())?;
        let object = (!self.object.is_empty()).then(|| kind_and_name(&self.object)).transpose()?;
        let config = flags.config().await?;
        let (hub, namespace) = (Hub::connect(&config).await?, self.namespace.resolve(&config));
        let is_well = if let Some((kind, name)) = object {
            let mut diagnosis = hub.why(&planner, hub.identify(&kind, &namespace, &name)?, None).await?.diagnosis;
            diagnosis.invoke_as(&flags.invocation());
            self.output.print(&diagnosis, || text(&diagnosis))?;
            diagnosis.healthy
        } else {
            let attention = Box::pin(hub.attention(&planner, &namespace, &flags.invocation())).await?;
            self.output.print(&attention, || list(&attention, &namespace))?;
            attention.groups.is_empty()
        };
        Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn word_for(state: State) -> &'static str {
    match state {
        State::Ok | State::Note => "delivered and healthy",
        State::Waiting => "waiting",
        State::Blocked => "blocked",
        State::RolledBack => "rolled back",
    }
}

/// Only the first line of a command is indented, since the end of a here-document must start its line.
fn next_step(Next { advice, command }: &Next) -> String {
    command.as_ref().map_or_else(|| format!("{advice}."), |command| format!("{advice}:\n  {command}"))
}

fn text(diagnosis: &Diagnosis) -> String {
    let cause = diagnosis.cause.as_ref();
    let mut head = vec![format!("{} is {}.", diagnosis.id(), word_for(cause.map_or(State::Ok, |it| it.state)))];
    head.extend(cause.map(|it| format!("{}: {}", if diagnosis.healthy { "Note" } else { "Cause" }, it.message)));
    head.extend(cause.and_then(|it| it.next.as_ref()).map(|next| format!("Next: {}", next_step(next))));
    let findings = diagnosis.findings.iter().map(|finding| {
        let step = finding.cluster.clone().unwrap_or_else(|| format!("{:?}", finding.stage));
        [step, format!("{:?}", finding.state), finding.message.clone()]
    });
    let mut parts = vec![head.join("\n"), output::table(["STEP", "STATE", "DETAIL"], findings)];
    if !diagnosis.clusters.is_empty() {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let rows = diagnosis.clusters.iter().map(|it| {
            let counts = [it.replicas.filter(|_| diagnosis.has_replicas), it.free];
            let [share, free] = counts.map(|count| or_dash(count.map(|count| count.to_string())));
            let standing =
                if it.refused.is_some() { &it.message } else { it.message.split(';').next().unwrap_or_default() };
            [it.cluster.clone(), share, free, or_dash(it.limited_by.clone()), standing.to_owned()]
        });
        parts.push(output::table(["CLUSTER", "REPLICAS", "FREE", "LIMITED BY", "STANDING"], rows));
    }
    if diagnosis.estimate == Some("general") {
        let caveat = "FREE is the general estimate, from a cluster's totals, where the hub gave no count by node.";
        parts.push(caveat.to_owned());
    }
    parts.join("\n\n")
}

fn list(attention: &Attention, namespace: &str) -> String {
    if attention.groups.is_empty() {
        let scope = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        return format!("Nothing needs attention{scope}.");
    }
    let groups = attention.groups.iter().map(|group| {
        let mut lines = vec![format!("{} ({} {})", group.reason, group.items.len(), word_for(group.state))];
        lines.extend(group.items.iter().map(|it| format!("  {}: {}", it.object, it.message)));
        let lead = if group.items.len() == 1 { "Next" } else { "Next, for the first" };
        lines
            .extend(group.items.first().and_then(|it| it.next.as_ref()).map(|it| format!("{lead}: {}", next_step(it))));
        lines.join("\n")
    });
    groups.collect::<Vec<_>>().join("\n\n")
}
