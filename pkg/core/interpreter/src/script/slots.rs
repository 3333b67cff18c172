//! A blocking semaphore, which limits how many threads do something at once.

use parking_lot::{Condvar, Mutex};

pub struct Slots {
    free: Mutex<usize>,
    freed: Condvar,
}

pub struct Slot<'a>(&'a Slots);

impl Slots {
    pub const fn new(count: usize) -> Self {
        Self { free: Mutex::new(count), freed: Condvar::new() }
    }

    /// Blocks until a slot is free.
    pub fn take(&self) -> Slot<'_> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Slot(self)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn no_more_threads_run_than_there_are_slots() {
        let (slots, running) = (Slots::new(2), AtomicUsize::new(0));
        let work = || {
            for _ in 0..200 {
                let _slot = slots.take();
                assert!(running.fetch_add(1, Ordering::SeqCst) < 2);
                std::thread::yield_now();
                running.fetch_sub(1, Ordering::SeqCst);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(work);
            }
        });
        assert_eq!(*slots.free.lock(), 2);
    }
}
