//! The verbs that are kubectl's, aimed at the hub or at one member.

use std::ffi::OsString;

use anyhow::bail;
use convoy_ctl::get::ClusterClient;
use convoy_kubeconfig::REQUEST_DEADLINE;

use crate::arguments::FOR_KUBECTL;
use crate::hub::HubFlags;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show the details of objects on the hub or in one member
    Describe(EitherFlags),
    /// Print the logs of a container, from whichever member has it
    Logs(PodFlags),
    /// Run a command in a container in a member
    Exec(PodFlags),
    /// Attach to a running container in a member
    Attach(PodFlags),
    /// Forward local ports to a pod in a member
    PortForward(PodFlags),
    /// Explain the fields of a kind
    Explain(EitherFlags),
    /// List the kinds that the hub or one member serves
    ApiResources(EitherFlags),
    /// List the API versions that the hub or one member serves
    ApiVersions(EitherFlags),
    /// Create objects on the hub
    Create(Words),
    /// Delete objects from the hub
    Delete(Words),
    /// Edit objects on the hub
    Edit(Words),
    /// Change fields of an object on the hub
    Patch(Words),
    /// Change the labels of objects on the hub
    Label(Words),
    /// Change the annotations of objects on the hub
    Annotate(Words),
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Words {
    #[arg(id = FOR_KUBECTL, last = true, hide = true)]
    pub words: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Place {
    /// The hub
    Karmada,
    /// The member that --cluster names
    Members,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct EitherFlags {
    /// Where to look
    #[arg(short = 's', long, value_name = "SCOPE", default_value = "karmada")]
    operation_scope: Place,
    /// The member
    #[arg(short = 'C', long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    rest: Words,
}

/// No pod runs on a hub, so these verbs go to a member unless told otherwise.
#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("operation_scope", |flag| flag.default_value("members")))]
pub struct PodFlags {
    #[command(flatten)]
    flags: EitherFlags,
}

impl Verb {
    /// Returns only if kubectl could not be started.
    pub async fn run(self, hub: &HubFlags, name: &str) -> anyhow::Result<()> {
        let (member, rest) = match self {
            Self::Create(rest)
            | Self::Delete(rest)
            | Self::Edit(rest)
            | Self::Patch(rest)
            | Self::Label(rest)
            | Self::Annotate(rest) => (None, rest),
            Self::Logs(PodFlags { flags: EitherFlags { operation_scope: Place::Members, cluster: None, rest } }) => {
                (Some(crate::logs::find_member(&hub.config().await?, &rest.words).await?), rest)
            }
            Self::Describe(flags)
            | Self::Explain(flags)
            | Self::ApiResources(flags)
            | Self::ApiVersions(flags)
            | Self::Logs(PodFlags { flags })
            | Self::Exec(PodFlags { flags })
            | Self::Attach(PodFlags { flags })
            | Self::PortForward(PodFlags { flags }) => (flags.member()?, flags.rest),
        };
        let mut kubectl = hub.kubectl().words([name]);
        if let Some(member) = member {
            let config = hub.config().await?;
            let server = ClusterClient::connect(&config, None, REQUEST_DEADLINE)?.member(&member).await?;
            server.probe().await?;
            kubectl = kubectl.at(&config, &server);
        }
        Err(kubectl.passing(&rest.words)?.exec().into())
    }
}

impl EitherFlags {
    fn member(&self) -> anyhow::Result<Option<String>> {
        match (self.operation_scope, &self.cluster) {
            (Place::Members, None) => bail!("must specify a member cluster with --cluster"),
            (Place::Karmada, Some(_)) => {
                output::note("warning: --cluster has no effect without --operation-scope=members");
            }
            _ => {}
        }
        Ok(if self.operation_scope == Place::Members { self.cluster.clone() } else { None })
    }
}
