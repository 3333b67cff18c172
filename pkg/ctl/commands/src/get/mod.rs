//! The hub and its members, as the command line reaches them: always as the caller, and members through the hub's
//! proxy. Every request has a deadline, so a member that hangs costs only its own part of a result.

pub(crate) mod cluster_client;
mod kinds;
mod kubectl;
mod query;
mod survey;
mod usage;
mod watch;

pub use cluster_client::ClusterClient;
use convoy_api::loose::{items, text};
pub use kinds::Kinds;
pub use kubectl::Kubectl;
pub use query::{Found, Query, Shape, Wanted};
pub use survey::PartialResult;
pub use usage::UsageQuery;
pub use watch::Notice;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{server}: cannot {action}: {cause}")]
    Request { server: String, action: String, cause: convoy_runtime::Error },
    #[error(
        "the server has no aggregated Cluster endpoint, so it is not a hub; check --kubeconfig and --karmada-context"
    )]
    NotAHub,
    #[error("clusters.cluster.karmada.io {0:?} not found; `convoyctl get clusters` lists the members")]
    UnknownCluster(String),
    #[error("{0}; write TYPE[,TYPE] [NAME...] or TYPE/NAME..., such as `deployments web`")]
    Arguments(String),
    #[error(
        "this command hands over to kubectl, which is not on PATH; install it: https://kubernetes.io/docs/tasks/tools/"
    )]
    NoKubectl,
    #[error("cannot run kubectl: {0}")]
    Kubectl(std::io::Error),
    #[error("{flag} cannot be passed on to kubectl; {instead}")]
    Redirected { flag: &'static str, instead: &'static str },
}
