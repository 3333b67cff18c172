//! Federations for the tests that need flags of their own, or that would harm the shared federation.
//!
//! Only one runs at a time, because a start is heavy. Tests that ask for the same flags use one federation, in the
//! order of their names. After a failure it is replaced, so that one failing test does not fail the next.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Federation, convoyctl};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Kind {
    flags: Vec<String>,
    /// The test that has the federation to itself, from its start to its end.
    owner: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    kind: Kind,
    is_exclusive: bool,
    test: String,
}

struct Slot {
    running: Option<(Kind, Arc<Federation>)>,
    users: usize,
    is_exclusive: bool,
    has_failed: bool,
    waiting: BTreeSet<Ticket>,
}

static SLOT: Mutex<Slot> =
    Mutex::new(Slot { running: None, users: 0, is_exclusive: false, has_failed: false, waiting: BTreeSet::new() });
static CHANGED: Condvar = Condvar::new();

/// One test's use of a private federation.
pub struct Private {
    federation: Option<Arc<Federation>>,
    ticket: Ticket,
}

/// Flags after `--` are the hub's.
impl Federation {
    /// A new federation, for a test that leaves it unfit for any other.
    pub fn start(flags: &[&str]) -> Private {
        wait_for(flags, true, Some(test_name()))
    }

    /// As [`Federation::shared`], among the tests that ask for the same flags.
    pub fn shared_with(flags: &[&str]) -> Private {
        wait_for(flags, false, None)
    }

    /// As [`Federation::exclusive`], among the tests that ask for the same flags.
    pub fn exclusive_with(flags: &[&str]) -> Private {
        wait_for(flags, true, None)
    }
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

fn wait_for(flags: &[&str], is_exclusive: bool, owner: Option<String>) -> Private {
    let kind = Kind { flags: flags.iter().map(|flag| (*flag).to_owned()).collect(), owner };
    let ticket = Ticket { kind, is_exclusive, test: test_name() };
    let mut slot = SLOT.lock();
    slot.waiting.insert(ticket.clone());
    loop {
        match slot.running.clone() {
            Some((kind, federation)) if !slot.has_failed => {
                let is_next = slot.waiting.iter().find(|other| other.kind == kind) == Some(&ticket);
                if is_next && (slot.users == 0 || !is_exclusive && !slot.is_exclusive) {
                    slot.waiting.remove(&ticket);
                    (slot.users, slot.is_exclusive) = (slot.users + 1, is_exclusive);
                    CHANGED.notify_all();
                    return Private { federation: Some(federation), ticket };
                }
            }
            None if slot.users == 0 => {
                slot.users = 1;
                let launching = || std::panic::catch_unwind(|| Federation::launch(convoyctl(), flags));
                let launched = MutexGuard::unlocked(&mut slot, launching);
                slot.users = 0;
                CHANGED.notify_all();
                match launched {
                    Ok(federation) => slot.running = Some((ticket.kind.clone(), Arc::new(federation))),
                    Err(panic) => {
                        slot.waiting.remove(&ticket);
                        std::panic::resume_unwind(panic);
                    }
                }
                continue;
            }
            _ => {}
        }
        CHANGED.wait(&mut slot);
    }
}

impl Deref for Private {
    type Target = Federation;

    fn deref(&self) -> &Federation {
        self.federation.as_ref().unwrap()
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        let Some(federation) = self.federation.take() else { return };
        let Ticket { kind, is_exclusive, .. } = &self.ticket;
        let is_awaited = |slot: &Slot| slot.waiting.iter().any(|other| other.kind == *kind);
        let mut has_failed = std::thread::panicking();
        if *is_exclusive && !has_failed && is_awaited(&SLOT.lock()) {
            let hub_flags = kind.flags.iter().map(String::as_str).skip_while(|flag| *flag != "--").skip(1);
            has_failed = federation.restore(&hub_flags.collect::<Vec<_>>()).code != Some(0);
        }
        drop(federation);
        let mut slot = SLOT.lock();
        slot.users -= 1;
        slot.has_failed |= has_failed;
        if slot.users == 0 && (slot.has_failed || !is_awaited(&slot)) {
            (slot.running, slot.has_failed) = (None, false);
        }
        CHANGED.notify_all();
    }
}
