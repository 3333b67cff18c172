//! Finds the programs that a federation runs.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::directory::user_directory;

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

fn kubernetes_program(name: &'static str) -> Result<PathBuf, Error> {
    if let Some(folder) = env::var_os(KUBE_BIN).filter(|value| !value.is_empty()).map(PathBuf::from) {
        let searched = format!("in {}, which {KUBE_BIN} names", folder.display());
        return first(name, [folder], searched);
    }
    // Where hack/tools.sh puts them.
    let cache = user_directory("XDG_CACHE_HOME", ".cache").map(|cache| cache.join("convoy/tools/bin"));
    let searched = format!("on PATH; run hack/tools.sh to get it, or set {KUBE_BIN} to its directory");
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
