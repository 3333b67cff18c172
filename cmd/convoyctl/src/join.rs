//! `convoyctl join`.

use std::path::PathBuf;

use convoy_api::keys;
use convoy_join::Join;

use crate::hub::HubFlags;
use crate::membership::PlaceFlags;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// The cluster's name in the federation
    name: String,
    /// The member's kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", required_unless_present = "cluster_context")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The member's context in that kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// Holds the hub's accounts in the member, and their tokens on the hub
    #[arg(long, value_name = "NAME", default_value = keys::CLUSTER_NAMESPACE)]
    cluster_namespace: String,
    #[command(flatten)]
    place: PlaceFlags,
    /// Store tokens that never expire, for a member that caps their lifetime
    #[arg(long)]
    permanent_tokens: bool,
    /// Act on the hub as this user
    #[arg(long, value_name = "USER")]
    karmada_as: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long, value_name = "GROUP", requires = "karmada_as")]
    karmada_as_group: Vec<String>,
    /// The uid of that user
    #[arg(long, value_name = "UID", requires = "karmada_as")]
    karmada_as_uid: Option<String>,
    /// Make every check, and change nothing
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, default_value = "false", default_missing_value = "true")]
    dry_run: bool,
}

impl Flags {
    pub async fn run(self, hub: &HubFlags) -> anyhow::Result<()> {
        let mut hub = hub.config().await?;
        if self.karmada_as.is_some() {
            hub.auth_info.impersonate = self.karmada_as;
            hub.auth_info.impersonate_groups = Some(self.karmada_as_group);
            hub.auth_info.impersonate_uid = self.karmada_as_uid;
        }
        let file = self.cluster_kubeconfig.as_deref();
        let context = self.cluster_context.as_deref();
        let member = convoy_kubeconfig::load(file, context).await?;
        let join = Join {
            namespace: self.cluster_namespace,
            provider: self.place.provider.unwrap_or_default(),
            region: self.place.region.unwrap_or_default(),
            zones: self.place.zones,
            proxy_url: convoy_kubeconfig::declared_proxy(file, context)?,
            permanent_tokens: self.permanent_tokens,
            dry_run: self.dry_run,
            ..Join::new(&self.name)
        };
        if let Some(warning) = join.run(hub, member).await? {
            output::note(format_args!("warning: {warning}"));
        }
        let outcome = if join.dry_run { "can be joined (dry run)" } else { "is joined successfully" };
        output::print(format_args!("cluster({}) {outcome}", join.name))
    }
}
