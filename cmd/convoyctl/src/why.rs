//! `convoyctl why`.

use std::process::ExitCode;
use std::sync::Arc;

use convoy_options::PlanningFlags;
use convoy_preview::Diagnosis;

use crate::hub::HubFlags;
use crate::object::ObjectFlags;
use crate::output::{self, Format};

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "Exits with 0 if the object is delivered and healthy everywhere, and otherwise with 1.")]
pub struct Flags {
    #[command(flatten)]
    object: ObjectFlags,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    planning: PlanningFlags,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let planner = self.planning.planner(Arc::default())?;
        let (hub, id) = self.object.find(hub).await?;
        let diagnosis = hub.why(&planner, id, None).await?;
        self.output.print(&diagnosis, || text(&diagnosis))?;
        Ok(if diagnosis.healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn text(diagnosis: &Diagnosis) -> String {
    let Diagnosis { api_version, kind, namespace, name, .. } = diagnosis;
    let id = convoy_api::TemplateId::new(api_version, kind, namespace, name);
    let verdict = if diagnosis.healthy { "is delivered and healthy" } else { "is not yet delivered and healthy" };
    let findings = diagnosis.findings.iter().map(|finding| {
        let step = finding.cluster.clone().unwrap_or_else(|| format!("{:?}", finding.stage));
        [step, format!("{:?}", finding.state), finding.message.clone()]
    });
    let mut parts = vec![format!("{id} {verdict}."), output::table(["STEP", "STATE", "DETAIL"], findings)];
    if !diagnosis.clusters.is_empty() {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let rows = diagnosis.clusters.iter().map(|it| {
            let [share, free] = [it.replicas, it.free].map(|count| or_dash(count.map(|count| count.to_string())));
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
