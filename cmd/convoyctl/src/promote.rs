//! `convoyctl promote`.

use std::path::PathBuf;

use convoy_api::TemplateId;
use convoy_ctl::get::ClusterClient;
use convoy_ctl::printers::{Documents, Syntax};
use convoy_ctl::promote::Promotion;
use convoy_kubeconfig::REQUEST_DEADLINE;

use crate::hub::HubFlags;
use crate::{object, output, scope};

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The object, such as deployment web or deploy/web
    #[arg(value_name = "KIND NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,
    /// The member that has it
    #[arg(short = 'C', long, value_name = "NAME")]
    cluster: String,
    /// Its namespace [default: that of the hub's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Also promote what it depends on, such as ConfigMaps and Secrets
    #[arg(short, long)]
    dependencies: bool,
    /// Create a policy that keeps the object in that member
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "true", default_missing_value = "true")]
    auto_create_policy: bool,
    /// That policy's name [default: the object's, with a hash]
    #[arg(long, value_name = "NAME")]
    policy_name: Option<String>,
    /// Read the member with this kubeconfig, and not through the hub
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context in that kubeconfig [default: its only one, or the one named as the cluster]
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// Make every check, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the objects and the policy, and change nothing
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json", "yaml"])]
    output: Option<String>,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let (kind, name) = object::kind_and_name(&self.object)?;
        if self.policy_name.is_some() && !self.auto_create_policy {
            output::note("warning: --policy-name has no effect with --auto-create-policy=false");
        }
        let config = hub.config().await?;
        let hub = ClusterClient::connect(&config, None, REQUEST_DEADLINE)?;
        let member = self.member(&hub).await?;
        let promotion = Promotion {
            cluster: self.cluster,
            kind,
            namespace: scope::namespace_or_default(self.namespace.as_deref(), &config),
            name,
            with_dependencies: self.dependencies,
            with_policy: self.auto_create_policy,
            policy_name: self.policy_name,
        };
        let mut plan = promotion.plan(&config, &hub, &member).await?;
        let warn = |warnings: &[String]| {
            for warning in warnings {
                output::note(format_args!("warning: {warning}"));
            }
        };
        if let Some(format) = self.output {
            warn(&plan.warnings);
            let mut documents = Documents::new(if format == "json" { Syntax::Json } else { Syntax::Yaml }, false);
            return output::write(
                &plan.templates.into_iter().chain(plan.policy).map(|it| documents.object(it)).collect::<String>(),
            );
        }
        let mut lines = Vec::new();
        let suffix = if self.dry_run { " (dry run)" } else { "" };
        let outcome = plan
            .carry_out(&hub, self.dry_run, |it| lines.push(format!("{} created{suffix}", TemplateId::of(it))))
            .await;
        for line in &lines {
            output::print(line)?;
        }
        if !outcome? {
            output::note(format_args!(
                "warning: {} is on the hub already, so nothing was done; `convoyctl why` says where it goes",
                plan.object
            ));
            return Ok(());
        }
        warn(&plan.warnings);
        output::print(format_args!(
            "{} {}",
            plan.object,
            if self.dry_run { "can be promoted (dry run)" } else { "is promoted successfully" }
        ))
    }

    async fn member(&self, hub: &ClusterClient) -> anyhow::Result<ClusterClient> {
        let through_hub = hub.member(&self.cluster).await?;
        let Some(file) = self.cluster_kubeconfig.as_deref() else {
            if self.cluster_context.is_some() {
                output::note("warning: --cluster-context has no effect without --cluster-kubeconfig");
            }
            return Ok(through_hub);
        };
        let config =
            match convoy_kubeconfig::load(Some(file), self.cluster_context.as_deref().or(Some(&self.cluster))).await {
                Err(convoy_kubeconfig::Error::UnknownContext { known, .. })
                    if self.cluster_context.is_none() && known.len() == 1 =>
                {
                    convoy_kubeconfig::load(Some(file), Some(&known[0])).await
                }
                loaded => loaded,
            };
        Ok(ClusterClient::connect(&config?, Some(&self.cluster), REQUEST_DEADLINE)?)
    }
}
