//! The directory of a federation: where each file is, the lock, and writes that a crash cannot tear.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::state::{FORMAT, HUB, State};

const STATE: &str = "federation.json";
const PIDS: &str = "pids.json";
const FOLDERS: [&str; 3] = ["data", "logs", "pki"];
const TAIL_LINES: usize = 12;
/// Log lines are cut to this width, because etcd puts whole stack traces on one line.
const TAIL_WIDTH: usize = 300;
const TAIL_BYTES: u64 = 16 << 10;

/// Process ids by name.
pub type Pids = BTreeMap<String, u32>;

/// Where a federation is, or is to be.
#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

impl Directory {
    /// Without a path, `convoy/local` in the user's state directory.
    pub fn new(path: Option<&Path>) -> Result<Self, Error> {
        let default = || Some(user_directory("XDG_STATE_HOME", ".local/state")?.join("convoy/local"));
        let path = path.map(Path::to_owned).or_else(default).ok_or(Error::NoHome)?;
        // Processes are recognised by this path, so every spelling of it must come out the same.
        path.canonicalize().or_else(|_| std::path::absolute(&path)).map(Self).map_err(Error::file(&path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// An administrator's kubeconfig for the hub.
    pub fn hub_kubeconfig(&self) -> PathBuf {
        self.kubeconfig(HUB)
    }

    pub fn kubeconfig(&self, plane: &str) -> PathBuf {
        self.0.join(format!("{plane}.kubeconfig"))
    }

    pub(crate) fn pki(&self, plane: &str, file: &str) -> PathBuf {
        self.0.join("pki").join(plane).join(file)
    }

    /// The directory that holds etcd's data. It is also the working directory of every process.
    pub(crate) fn data(&self) -> PathBuf {
        self.0.join("data")
    }

    pub(crate) fn log(&self, process: &str) -> PathBuf {
        self.0.join("logs").join(format!("{process}.log"))
    }

    /// Makes the directory if need be, and returns it under its final name.
    pub(crate) fn create(&self) -> Result<Self, Error> {
        fs::create_dir_all(&self.0).map_err(Error::file(&self.0))?;
        Self::new(Some(&self.0))
    }

    pub(crate) fn create_folders(&self) -> Result<(), Error> {
        FOLDERS.iter().try_for_each(|folder| create_private_folder(&self.0.join(folder)))
    }

    /// Locks the directory until the returned file is dropped, or this process ends.
    pub(crate) fn lock(&self) -> Result<File, Error> {
        let handle = File::open(&self.0).map_err(Error::file(&self.0))?;
        match handle.try_lock() {
            Ok(()) => Ok(handle),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(Error::file(&self.0)(cause)),
        }
    }

    /// The state, or nothing if the directory is absent or empty. Any other directory is refused.
    pub(crate) fn state_if_any(&self) -> Result<Option<State>, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match self.read::<Versioned>(STATE)? {
            Some(Versioned { format: FORMAT }) => self.read(STATE),
            Some(Versioned { format }) => Err(Error::UnknownFormat { path: self.0.join(STATE), found: format }),
            None if fs::read_dir(&self.0).is_ok_and(|mut entries| entries.next().is_some()) => {
                Err(Error::ForeignDirectory(self.0.clone()))
            }
            None => Ok(None),
        }
    }

    pub(crate) fn state(&self) -> Result<State, Error> {
        match self.state_if_any() {
            Ok(None) | Err(Error::ForeignDirectory(_)) => Err(Error::NoFederation(self.0.clone())),
            Ok(Some(state)) => Ok(state),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn save_state(&self, state: &State) -> Result<(), Error> {
        self.save(STATE, state)
    }

    pub(crate) fn pids(&self) -> Result<Pids, Error> {
        Ok(self.read(PIDS)?.unwrap_or_default())
    }

    pub(crate) fn save_pids(&self, pids: &Pids) -> Result<(), Error> {
        self.save(PIDS, pids)
    }

    /// Deletes what the federation put here, and no file of the user's. The state goes last, so that a purge
    /// that was cut short can be run again.
    pub(crate) fn erase(&self, state: &State) -> Result<(), Error> {
        for folder in FOLDERS.map(|folder| self.0.join(folder)) {
            unless_absent(fs::remove_dir_all(&folder)).map_err(Error::file(&folder))?;
        }
        let kubeconfigs = state.planes().map(|plane| self.kubeconfig(&plane.name));
        for file in kubeconfigs.chain([PIDS, STATE].map(|file| self.0.join(file))).flat_map(|file| [draft(&file), file])
        {
            remove_file(&file)?;
        }
        Ok(())
    }

    pub(crate) fn remove_if_empty(&self) -> Result<(), Error> {
        match fs::remove_dir(&self.0) {
            // Removing a directory that is a mount point fails with `ResourceBusy`.
            Err(cause) if matches!(cause.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::ResourceBusy) => Ok(()),
            result => result.map_err(Error::file(&self.0)),
        }
    }

    /// The last lines of a process's log, indented.
    pub(crate) fn log_tail(&self, process: &str) -> String {
        let read = || {
            let mut log = File::open(self.log(process))?;
            let mut bytes = Vec::new();
            log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            log.read_to_end(&mut bytes)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let text = read().unwrap_or_else(|cause| format!("(cannot be read: {cause})"));
        let lines: Vec<_> = text.lines().map(|line| format!("  {line:.TAIL_WIDTH$}")).collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    fn read<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>, Error> {
        let path = self.0.join(file);
        let bytes = unless_absent(fs::read(&path)).map_err(Error::file(&path))?;
        bytes.map(|bytes| serde_json::from_slice(&bytes).map_err(|cause| Error::Damaged { path, cause })).transpose()
    }

    fn save(&self, file: &str, value: &impl Serialize) -> Result<(), Error> {
        let path = self.0.join(file);
        let text = serde_json::to_string_pretty(value).map_err(io::Error::from).map_err(Error::file(&path))?;
        write_private(&path, &(text + "\n"))
    }
}

/// A base directory of the XDG specification.
pub fn user_directory(variable: &str, under_home: &str) -> Option<PathBuf> {
    let given = std::env::var_os(variable).filter(|value| !value.is_empty());
    given.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(under_home)))
}

pub fn create_private_folder(path: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(Error::file(path))
}

/// Replaces a file in one step. Only its owner can read it.
pub fn write_private(path: &Path, text: &str) -> Result<(), Error> {
    let draft = draft(path);
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .and_then(|()| fs::rename(&draft, path))
        .map_err(Error::file(path))
}

/// A file that is absent counts as removed.
pub fn remove_file(path: &Path) -> Result<(), Error> {
    unless_absent(fs::remove_file(path)).map(drop).map_err(Error::file(path))
}

fn draft(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ShapeRequest;

    fn empty() -> (tempfile::TempDir, Directory) {
        let root = tempfile::tempdir().unwrap();
        let directory = Directory::new(Some(root.path())).unwrap();
        (root, directory)
    }

    #[tokio::test]
    async fn a_directory_of_the_users_is_neither_used_nor_purged() {
        let (root, directory) = empty();
        fs::create_dir(root.path().join("data")).unwrap();
        assert!(matches!(directory.state_if_any(), Err(Error::ForeignDirectory(_))));
        assert!(matches!(crate::down(&directory, true).await, Err(Error::NoFederation(_))));
        assert!(root.path().join("data").exists());
    }

    #[tokio::test]
    async fn a_purge_spares_files_that_the_user_added() {
        let (root, directory) = empty();
        directory.save_state(&State::new(ShapeRequest::default().resolve(None).unwrap(), 1)).unwrap();
        directory.create_folders().unwrap();
        fs::write(directory.kubeconfig("member3"), "").unwrap();
        fs::write(root.path().join("notes"), "mine").unwrap();
        crate::down(&directory, true).await.unwrap();
        let left: Vec<_> = fs::read_dir(root.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, ["notes"]);
    }

    #[test]
    fn a_later_format_is_refused() {
        let (root, directory) = empty();
        fs::write(root.path().join(STATE), r#"{"format": 2}"#).unwrap();
        assert!(matches!(directory.state(), Err(Error::UnknownFormat { found: 2, .. })));
    }

    #[test]
    fn a_second_run_is_locked_out() {
        let (_root, directory) = empty();
        let _held = directory.lock().unwrap();
        assert!(matches!(directory.lock(), Err(Error::Locked(_))));
    }
}
