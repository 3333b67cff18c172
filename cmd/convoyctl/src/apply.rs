//! `convoyctl apply`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use convoy_ctl::get::ClusterClient;
use convoy_kubeconfig::REQUEST_DEADLINE;
use serde_json::Value;

use crate::handover::Words;
use crate::hub::HubFlags;
use crate::scope;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Also apply a policy for each object, which sends it to these members
    #[arg(short = 'C', long, value_name = "NAMES", value_delimiter = ',')]
    cluster: Vec<String>,
    /// Also apply a policy for each object, which sends it to every member
    #[arg(long, conflicts_with = "cluster")]
    all_clusters: bool,
    /// A file, a directory, a URL, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// Read directories recursively
    #[arg(short = 'R', long)]
    recursive: bool,
    /// A kustomization's directory
    #[arg(short, long, value_name = "DIR", conflicts_with_all = ["filename", "recursive"])]
    kustomize: Option<PathBuf>,
    /// Only the objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// The namespace of objects that name none [default: that of the hub's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    rest: Words,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<ExitCode> {
        let kubectl =
            hub.kubectl().words(["apply"]).flags("namespace", &self.namespace).flags("selector", &self.selector);
        if self.cluster.is_empty() && !self.all_clusters {
            let kubectl = kubectl
                .flags("filename", &self.filename)
                .flags("kustomize", &self.kustomize)
                .switch("recursive", self.recursive);
            return Err(kubectl.passing(&self.rest.words)?.exec().into());
        }
        let kubectl = kubectl.flags("filename", ["-"]).passing(&self.rest.words)?;
        let objects = self.objects(hub)?;
        let config = hub.config().await?;
        let server = ClusterClient::connect(&config, None, REQUEST_DEADLINE)?;
        for name in &self.cluster {
            server.member(name).await?;
        }
        let kinds = server.kinds().await.map_err(server.failed("discover the APIs"))?;
        let namespace = scope::namespace_or_default(self.namespace.as_deref(), &config);
        let all =
            convoy_ctl::promote::with_policies(objects, &self.cluster, &namespace, self.selector.is_some(), |kind| {
                kinds.exactly(&kind.api_version, &kind.kind).map(|resource| resource.namespaced)
            });
        let stream: Vec<_> = all.iter().map(Value::to_string).collect();
        Ok(if kubectl.run(stream.join("\n").as_bytes()).await?.success() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn objects(&self, hub: &HubFlags) -> anyhow::Result<Vec<Value>> {
        ensure!(!self.filename.is_empty() || self.kustomize.is_some(), "name the objects with -f or -k");
        let mut documents = Vec::new();
        for source in self.filename.iter().chain(&self.kustomize) {
            let name = source.to_string_lossy();
            let is_url = name.starts_with("http://") || name.starts_with("https://");
            if self.kustomize.is_none() && !is_url {
                documents.extend(convoy_manifest::read(&[source], self.recursive)?);
                continue;
            }
            let reader = match self.kustomize {
                Some(_) => hub.kubectl().words(["kustomize", "--"]).words([source]),
                None => hub
                    .kubectl()
                    .words(["create", "--dry-run=client", "--validate=false", "--output=json"])
                    .flags("filename", [source])
                    .flags("namespace", &self.namespace),
            };
            let text = reader.output()?.with_context(|| format!("kubectl cannot read {name}"))?;
            documents.extend(convoy_manifest::parse(&name, &text)?);
        }
        Ok(documents.into_iter().map(|document| document.object).collect())
    }
}
