//! Finds the programs that a federation runs.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::directory::user_directory;
use crate::{Error, Progress};

const KUBE_BIN: &str = "CONVOY_KUBE_BIN";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Convoy,
    /// The running program.
    Convoyctl,
}

impl Program {
    pub fn find(self) -> Result<PathBuf, Error> {
        let own = || env::current_exe().map_err(Error::file(Path::new("the running convoyctl")));
        match self {
            Self::Etcd => kubernetes_program("etcd"),
            Self::ApiServer => kubernetes_program("kube-apiserver"),
            Self::ControllerManager => kubernetes_program("kube-controller-manager"),
            Self::Scheduler => kubernetes_program("kube-scheduler"),
            Self::Convoy => {
                let folders = own()?.parent().map(Path::to_owned).into_iter().chain(search_path());
                first("convoy", folders, "beside convoyctl or on PATH; `cargo build` makes both".to_owned())
            }
            Self::Convoyctl => own(),
        }
    }
}

/// Runs `hack/tools.sh`, which tells of its progress on standard error. A directory that the user named is left alone.
pub fn fetch_missing(needed: &[Program], progress: Progress<'_>) -> Result<(), Error> {
    let is_missing =
        |program: &Program| !matches!(program, Program::Convoy | Program::Convoyctl) && program.find().is_err();
    if !needed.iter().any(is_missing) || env::var_os(KUBE_BIN).is_some_and(|value| !value.is_empty()) {
        return Ok(());
    }
    progress("Getting etcd and the Kubernetes programs, once");
    let mut script = Command::new("bash");
    script.args(["-c", include_str!("../../../../hack/tools.sh"), "tools.sh", "--federation"]);
    // The exit status is ignored. The script prints its own error, and the caller then reports the missing program.
    let ended = script.stdin(Stdio::null()).stdout(Stdio::null()).status();
    ended.map(drop).map_err(|cause| Error::Spawn { program: "bash".into(), cause })
}

fn kubernetes_program(name: &'static str) -> Result<PathBuf, Error> {
    if let Some(folder) = env::var_os(KUBE_BIN).filter(|value| !value.is_empty()).map(PathBuf::from) {
        let searched = format!("in {}, which {KUBE_BIN} names", folder.display());
        return first(name, [folder], searched);
    }
    // Where hack/tools.sh puts them.
    let cache = user_directory("XDG_CACHE_HOME", ".cache").map(|cache| cache.join("convoy/tools/bin"));
    let searched = format!("on PATH; install it, or set {KUBE_BIN} to its directory");
    first(name, cache.into_iter().chain(search_path()), searched)
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// The path is absolute, since processes start in another directory.
fn first(
    program: &'static str,
    folders: impl IntoIterator<Item = PathBuf>,
    searched: String,
) -> Result<PathBuf, Error> {
    let is_executable =
        |file: &PathBuf| file.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0);
    let mut files = folders.into_iter().filter_map(|folder| std::path::absolute(folder.join(program)).ok());
    files.find(is_executable).ok_or(Error::MissingProgram { program, searched })
}
