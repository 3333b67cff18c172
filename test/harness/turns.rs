//! Says which tests may use the shared federation now.
//!
//! All tests start at once and wait here. Those that share go first, a few at a time, so that no test that needs the
//! federation to itself makes the others stand idle while one straggler finishes.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex};

/// They spend their time waiting, so more of them run than there are cores.
const MOST_SHARING: usize = 5;

struct Users {
    /// Those that wait to share too.
    wishing: usize,
    sharing: usize,
    is_taken: bool,
    /// By name, so that those that run alone do so in the same order each time.
    queue: BTreeSet<String>,
}

static USERS: Mutex<Users> = Mutex::new(Users { wishing: 0, sharing: 0, is_taken: false, queue: BTreeSet::new() });
static FREED: Condvar = Condvar::new();

pub(crate) enum Turn {
    Shared,
    Alone,
}

impl Turn {
    pub fn shared() -> Self {
        let mut users = USERS.lock();
        users.wishing += 1;
        FREED.wait_while(&mut users, |users| users.is_taken || users.sharing == MOST_SHARING);
        users.sharing += 1;
        Self::Shared
    }

    pub fn alone() -> Self {
        let mut users = USERS.lock();
        let name = std::thread::current().name().unwrap().to_owned();
        users.queue.insert(name.clone());
        FREED.wait_while(&mut users, |users| users.is_taken || users.wishing > 0 || users.queue.first() != Some(&name));
        users.queue.remove(&name);
        users.is_taken = true;
        Self::Alone
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut users = USERS.lock();
        match self {
            Self::Shared => (users.wishing, users.sharing) = (users.wishing - 1, users.sharing - 1),
            Self::Alone => users.is_taken = false,
        }
        FREED.notify_all();
    }
}
