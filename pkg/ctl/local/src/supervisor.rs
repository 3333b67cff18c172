//! Starts what is not running, keeps `pids.json` current, and notices a death while `up` waits.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::process::Child;
use std::time::Duration;

use crate::commands::Command;
use crate::directory::{Pids, remove_file};
use crate::process::{self, Liveness};
use crate::{Directory, Error, ports};

/// A process that was killed a moment ago may not have closed its sockets yet.
const PORT_WAIT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(100);

pub struct Supervisor<'a> {
    directory: &'a Directory,
    pids: RefCell<Pids>,
    /// The processes that this run started.
    children: RefCell<BTreeMap<String, Child>>,
    /// The processes that were already running when this run began.
    adopted: RefCell<Vec<Command>>,
}

impl<'a> Supervisor<'a> {
    pub fn new(directory: &'a Directory) -> Result<Self, Error> {
        Ok(Self {
            directory,
            pids: directory.pids()?.into(),
            children: RefCell::default(),
            adopted: RefCell::default(),
        })
    }

    pub async fn ensure(&self, command: Command) -> Result<(), Error> {
        if self.is_alive(&command) {
            self.adopted.borrow_mut().push(command);
            return Ok(());
        }
        for &port in &command.ports {
            if !process::holds_within(PORT_WAIT, || !ports::is_taken(port)).await {
                return Err(Error::PortInUse { port, process: command.name });
            }
        }
        // A killed process leaves its sockets behind, and etcd will not bind over one.
        for socket in &command.sockets {
            remove_file(&self.directory.data().join(socket))?;
        }
        let child = process::spawn(self.directory, &command)?;
        self.pids.borrow_mut().insert(command.name.clone(), child.id());
        self.children.borrow_mut().insert(command.name, child);
        self.directory.save_pids(&self.pids.borrow())
    }

    /// Resolves when a process that this run started has ended. An adopted one that ends is started again: its
    /// SIGKILL may have been under way when this run began.
    pub async fn first_death(&self) -> Error {
        loop {
            tokio::time::sleep(POLL).await;
            if let Some(error) = self.ended_child() {
                return error;
            }
            if let Err(error) = self.revive().await {
                return error;
            }
        }
    }

    /// Starts the adopted processes that have ended since.
    pub async fn revive(&self) -> Result<(), Error> {
        let ended: Vec<_> = self.adopted.borrow_mut().extract_if(.., |command| !self.is_alive(command)).collect();
        for command in ended {
            self.ensure(command).await?;
        }
        Ok(())
    }

    /// Ends what this run started, even if `pids.json` could not be written.
    pub fn kill_children(&self) {
        let mut children = self.children.take();
        // Either call fails only for a child that has gone already.
        for child in children.values_mut() {
            child.kill().ok();
        }
        for child in children.values_mut() {
            child.wait().ok();
        }
    }

    fn ended_child(&self) -> Option<Error> {
        self.children.borrow_mut().iter_mut().find_map(|(name, child)| {
            let status = child.try_wait().ok()??.to_string();
            Some(Error::Died { process: name.clone(), status, log_tail: self.directory.log_tail(name) })
        })
    }

    fn is_alive(&self, command: &Command) -> bool {
        let pid = self.pids.borrow().get(&command.name).copied();
        pid.is_some_and(|pid| process::liveness(self.directory, &command.name, pid) != Liveness::Down)
    }
}
