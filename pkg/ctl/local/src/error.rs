//! Why the local federation could not be started, stopped or read.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    #[error("there is no home directory to keep the federation in; pass --dir")]
    NoHome,
    #[error("{0} holds no federation; start one with `convoyctl local up`, or check --dir")]
    NoFederation(PathBuf),
    #[error("{0} is not empty and holds no federation; pass a new or empty --dir")]
    ForeignDirectory(PathBuf),
    #[error("another `convoyctl local` command is working in {0}; wait for it to finish")]
    Locked(PathBuf),
    #[error("{path} is damaged ({cause}); end the federation's processes and remove its directory")]
    Damaged { path: PathBuf, cause: serde_json::Error },
    #[error("{path} has format {found}, which this convoyctl cannot read; use the version that made it")]
    UnknownFormat { path: PathBuf, found: u32 },
    #[error(
        "this federation was made with {stored}, not {asked}; use another --dir, or `convoyctl local down --purge` first"
    )]
    ShapeChanged { stored: String, asked: String },
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("cannot find the program {program} {searched}")]
    MissingProgram { program: &'static str, searched: String },
    #[error("cannot run {program}: {cause}")]
    Spawn { program: PathBuf, cause: io::Error },
    #[error("the hub flags are wrong: {0}")]
    HubFlags(String),
    #[error("port {port}, which {process} needs, is in use; stop what listens there and run this again")]
    PortInUse { port: u16, process: String },
    #[error("found no free range of loopback ports")]
    NoPorts,
    #[error("{process} ended ({status}). Its log ends:\n{log_tail}")]
    Died { process: String, status: String, log_tail: String },
    #[error("gave up waiting for {what}: {reason}")]
    TimedOut { what: String, reason: String },
    #[error("{cause}. The log of {process} ends:\n{log_tail}")]
    WithLog { cause: Box<Error>, process: String, log_tail: String },
    #[error("cannot end {process} (process {pid})")]
    Unkillable { process: String, pid: u32 },
    #[error("interrupted")]
    Interrupted,
    #[error("cannot {action}: {reason}")]
    Request { action: String, reason: String },
    #[error("cannot join {member}: {cause}")]
    Join { member: String, cause: convoy_join::Error },
    #[error(transparent)]
    Kubeconfig(#[from] convoy_kubeconfig::Error),
    #[error(transparent)]
    Pki(#[from] convoy_pki::Error),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }

    pub(crate) fn request(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        move |cause| Self::Request { action: action.into(), reason: convoy_kubeconfig::describe(&cause) }
    }
}
