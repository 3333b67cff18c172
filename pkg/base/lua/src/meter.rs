//! Tracks the running call's time and memory against its limits. Both Lua's instruction hook and the loops written in
//! Rust check it.

use std::time::Instant;

use mlua::Lua;
use parking_lot::Mutex;

use crate::{Error, ErrorKind, Limits};

pub struct Meter {
    pub limits: Limits,
    reading: Mutex<Reading>,
}

struct Reading {
    started: Instant,
    collect_above: usize,
    argument_bytes: usize,
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, reading: Mutex::new(Reading { started: Instant::now(), collect_above: 0, argument_bytes: 0 }) }
    }

    pub fn start(&self, argument_bytes: usize) {
        let collect_above = self.limits.memory_bytes / 4;
        *self.reading.lock() = Reading { started: Instant::now(), collect_above, argument_bytes };
    }

    /// The size allowed to the results, or to the arguments of one host function.
    pub fn result_bytes(&self) -> usize {
        self.limits.result_bytes.saturating_add(self.reading.lock().argument_bytes)
    }

    pub fn check_time(&self) -> Result<(), Error> {
        if self.reading.lock().started.elapsed() <= self.limits.time {
            return Ok(());
        }
        let message = format!("the script ran for more than {:?}; look for a loop or a slow pattern", self.limits.time);
        Err(Error::new(ErrorKind::Timeout, message))
    }

    /// Collects garbage if the heap has grown enough. Lua 5.1 does not collect when an allocation fails, so garbage
    /// must be freed well before the memory cap is reached.
    pub fn collect_if_crowded(&self, lua: &Lua) -> mlua::Result<()> {
        if lua.used_memory() > self.reading.lock().collect_above {
            lua.gc_collect()?;
            let live = lua.used_memory();
            self.reading.lock().collect_above = live + self.limits.memory_bytes.saturating_sub(live) / 4;
        }
        Ok(())
    }
}
