//! Puts objects under a generated policy: those in files, for `apply`, and those that run in a member, for `promote`.

mod dependencies;
mod policy;
mod promotion;
mod rivals;
mod template;

pub use policy::with_policies;
pub use promotion::{Plan, Promotion};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    PartialResult(#[from] crate::get::Error),
    #[error("cannot find the dependencies: {0}")]
    Interpreter(#[from] convoy_interpreter::Error),
    #[error("cannot read how the hub interprets kinds: {0}")]
    Customizations(String),
    #[error("{server}: the server doesn't have a resource type {kind:?}; `convoyctl api-resources` lists them")]
    UnknownKind { server: String, kind: String },
    #[error(
        "the hub does not serve {kind} in {api_version}; install its CRD there, or name a version as in TYPE.VERSION.GROUP"
    )]
    NotServed { api_version: String, kind: String },
    #[error("{server}: {object} not found; check the name and --namespace")]
    NotFound { server: String, object: String },
    #[error("{0} is being deleted in the member, so it cannot be promoted")]
    Terminating(String),
    #[error("{0} belongs to the federation itself or to another controller, and is never propagated")]
    NotATemplate(String),
    #[error("the hub has no namespace {namespace}; run `convoyctl promote namespace {namespace} -C {cluster}` first")]
    NoNamespace { namespace: String, cluster: String },
    #[error(
        "the hub has another {0}, which would replace the member's; make the two the same, or leave out --dependencies"
    )]
    DependencyDiffers(String),
    #[error("{0} exists on the hub and says something else; edit it, or choose another name with --policy-name")]
    PolicyDiffers(String),
    #[error(
        "{policy} would claim {object} instead of the generated policy, and might move it; change that policy, or \
         let it with --auto-create-policy=false"
    )]
    Outranked { policy: String, object: String },
}
