//! `convoyctl plan`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use convoy_ctl::Hub;
use convoy_options::PlanningFlags;
use convoy_preview::{HubSnapshot, Input, Options, Preview, Workload};
use jiff::Timestamp;

use crate::hub::HubFlags;
use crate::output::{self, Format};

const BAD_INPUT: u8 = 2;

#[derive(clap::Args)]
#[group(skip)]
#[command(after_help = "With a Cluster among the files, no server is needed. With none, the files are laid over the \
    hub's objects, and a diff shows what would change. Nothing is written.\n\n\
    Exits with 0 if every object is placed, 1 if not, and 2 if no plan can be made.")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Flags {
    /// Files or directories of manifests; - is standard input
    #[arg(short, long, value_name = "PATH", num_args = 1.., required_unless_present = "without_cluster")]
    filename: Vec<PathBuf>,
    /// Also read the directories below those given
    #[arg(short = 'R', long)]
    recursive: bool,
    /// For objects that name none [default: that of the hub's context, or default]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Say why each cluster gets what it gets, and which policies nearly select an object
    #[arg(long)]
    explain: bool,
    /// Show what losing these clusters would do
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without_cluster: Vec<String>,
    /// Leave out the objects that no policy selects, instead of failing for them
    #[arg(long)]
    ignore_unselected: bool,
    /// With -o json, print the values of Secrets in the manifests
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    planning: PlanningFlags,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> ExitCode {
        match self.show(hub).await {
            Ok(code) => code,
            Err(error) => hub.fail(&error, BAD_INPUT).await,
        }
    }

    async fn show(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let (mut preview, is_live) = self.preview(hub).await?;
        preview.workloads.retain(|workload| !(self.ignore_unselected && workload.is_unselected));
        if !self.show_secrets {
            preview.hide_secrets();
        } else if matches!(self.output, Format::Table) {
            output::note("warning: --show-secrets has no effect on this output; a diff never shows a Secret's values");
        }
        for note in &preview.notes {
            output::note(format_args!("note: {note}"));
        }
        self.output.print(&preview, || text(&preview, is_live) + &releases(&preview))?;
        let is_placed = preview.workloads.iter().all(|workload| workload.error.is_none());
        Ok(if is_placed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn preview(&self, hub: &HubFlags) -> anyhow::Result<(Preview, bool)> {
        let planner = self.planning.planner(Arc::default())?;
        let now = Timestamp::now();
        let documents = convoy_manifest::read(&self.filename, self.recursive)?;
        anyhow::ensure!(self.filename.is_empty() || !documents.is_empty(), "{} holds no objects", self.files());
        let is_live = !convoy_preview::has_clusters(&documents);
        let options =
            Options { explain: self.explain, diff: is_live, without: self.without_cluster.clone(), is_takeover: false };
        let namespace = self.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        if !is_live {
            let mut snapshot = HubSnapshot::default();
            let input = Input::read(documents, namespace.unwrap_or("default"), |_| None, &planner, now)?;
            let notes = input.lay_over(&mut snapshot)?;
            snapshot.configure_interpreter(&planner);
            let mut preview = convoy_preview::preview(&planner, &snapshot, &options, now)?;
            preview.notes.splice(..0, notes);
            return Ok((preview, is_live));
        }
        let connected = async {
            let config = hub.config().await?;
            anyhow::Ok((Hub::connect(&config).await?, config.default_namespace))
        };
        let (hub, usual) = match connected.await {
            Ok(connected) => connected,
            Err(error) => {
                // Check the files first, because an error in them is more useful to report than the missing hub.
                Input::read(documents, namespace.unwrap_or("default"), |_| None, &planner, now)?;
                return Err(error).context("no Cluster is among the files, so a hub is needed");
            }
        };
        let input = Input::read(documents, namespace.unwrap_or(&usual), |id| hub.is_namespaced(id), &planner, now)?;
        Ok((hub.plan(&planner, input, &options).await?, is_live))
    }

    fn files(&self) -> String {
        self.filename.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }
}

fn releases(preview: &Preview) -> String {
    let describe = |release: &convoy_preview::PlannedRelease| {
        let stages = if release.stages.is_empty() {
            String::new()
        } else {
            format!(", through {}", release.stages.join(", then "))
        };
        let rows = release.objects.iter().map(|it| [it.wave.to_string(), it.object.to_string()]);
        let name = crate::rollout_tables::name_of(&release.policy);
        format!("\n\n{name} would send these together{stages}:\n{}", output::table(["WAVE", "OBJECT"], rows))
    };
    preview.releases.iter().map(describe).collect()
}

fn text(preview: &Preview, is_live: bool) -> String {
    let workloads = &preview.workloads;
    if workloads.is_empty() {
        return "There is nothing to place.".to_owned();
    }
    let mut parts = vec![placements(workloads)];
    parts.extend(workloads.iter().filter_map(remarks));
    if preview.has_general_estimates {
        parts.push("Room is the general estimate, from each cluster's totals.".to_owned());
    }
    let diffs: String = workloads.iter().flat_map(|workload| &workload.changes).map(|it| it.diff.as_str()).collect();
    if is_live {
        parts.push(if diffs.is_empty() { "Nothing would change." } else { diffs.trim_end() }.to_owned());
    }
    parts.join("\n\n")
}

/// A row for each cluster that an object has or had.
fn placements(workloads: &[Workload]) -> String {
    let count = |replicas: Option<&Option<i32>>| match replicas {
        Some(Some(replicas)) => replicas.to_string(),
        Some(None) => "copy".to_owned(),
        None => "-".to_owned(),
    };
    let mut rows = Vec::new();
    for workload in workloads {
        let mut names: BTreeSet<_> = workload.clusters.iter().map(|cluster| cluster.name.as_str()).collect();
        names.extend(workload.previous.keys().map(String::as_str));
        if names.is_empty() {
            names.insert("<none>");
        }
        let policy = match &workload.policy {
            Some(policy) if policy.namespace.is_empty() => format!("{} (cluster)", policy.name),
            Some(policy) => policy.name.clone(),
            None if workload.required_by.is_empty() => "<none>".to_owned(),
            None => "<dependency>".to_owned(),
        };
        for name in names {
            let placed = workload.clusters.iter().find(|cluster| cluster.name == name);
            let has_failed = placed.map_or(workload.clusters.is_empty(), |cluster| cluster.manifest.is_null());
            let now = match &workload.error {
                Some(_) if has_failed => "error".to_owned(),
                _ => count(placed.map(|cluster| &cluster.replicas)),
            };
            let object = format!("{}/{}", workload.kind, workload.name);
            let before = count(workload.previous.get(name));
            rows.push([workload.namespace.clone(), object, policy.clone(), name.to_owned(), now, before]);
        }
    }
    let [header @ .., before] = ["NAMESPACE", "OBJECT", "POLICY", "CLUSTER", "REPLICAS", "BEFORE"];
    if workloads.iter().all(|workload| workload.previous.is_empty()) {
        return output::table(header, rows.into_iter().map(|[row @ .., _]| row));
    }
    output::table(std::array::from_fn(|column| *header.get(column).unwrap_or(&before)), rows)
}

fn remarks(workload: &Workload) -> Option<String> {
    let lines: String = (workload.error.iter().map(|error| format!("\n  error: {error}")))
        .chain(workload.notes.iter().map(|note| format!("\n  note: {note}")))
        .chain(workload.explanation.iter().map(|reason| format!("\n  {reason}")))
        .collect();
    (!lines.is_empty()).then(|| format!("{}:{lines}", workload.id()))
}
