//! The order in which waiting work is served, in queues and at a client's concurrency limit.

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A change on its way to members.
    Fresh,
    /// Status on its way back.
    Status,
    /// A reconcile that no known change has asked for, such as a periodic check.
    Resync,
}

tokio::task_local! {
    static CURRENT: Priority;
}

impl Priority {
    /// The priority of the running task. Its requests wait at the client's concurrency limit at this priority level.
    pub fn current() -> Self {
        CURRENT.try_with(|priority| *priority).unwrap_or(Self::Fresh)
    }

    pub async fn scope<T>(self, work: impl Future<Output = T>) -> T {
        CURRENT.scope(self, work).await
    }
}

/// A priority level that has been skipped this many times is served next, so that a long burst of changes slows status
/// updates but never stops them.
const MAX_SKIPS: u32 = 32;

/// Chooses which of the three priority levels to serve next.
#[derive(Default)]
pub(crate) struct Turns {
    skips: [u32; 3],
}

impl Turns {
    pub(crate) fn next(&mut self, waiting: [bool; 3]) -> Option<usize> {
        let mut levels = (0..3).filter(|level| waiting[*level]);
        let chosen = levels.clone().find(|level| self.skips[*level] >= MAX_SKIPS).or_else(|| levels.next())?;
        for (level, count) in self.skips.iter_mut().enumerate() {
            *count = if waiting[level] && level != chosen { *count + 1 } else { 0 };
        }
        Some(chosen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urgent_work_gets_most_turns_and_no_lane_starves() {
        let (mut turns, mut served) = (Turns::default(), [0; 3]);
        for _ in 0..1000 {
            served[turns.next([true; 3]).unwrap()] += 1;
        }
        assert!(served[0] > 930 && served[1] >= 25 && served[2] >= 25, "{served:?}");
        assert_eq!(turns.next([false; 3]), None);
    }
}
