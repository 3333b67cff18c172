//! The order in which waiting work is served, in queues and at a client's concurrency limit.

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A change on its way to members.
    Fresh,
    /// Status on its way back.
    Status,
    /// A second look, with no known change.
    Resync,
}

tokio::task_local! {
    static CURRENT: Priority;
}

impl Priority {
    /// The priority of the running task. Its requests wait for the server in that lane.
    pub fn current() -> Self {
        CURRENT.try_with(|priority| *priority).unwrap_or(Self::Fresh)
    }

    pub async fn scope<T>(self, work: impl Future<Output = T>) -> T {
        CURRENT.scope(self, work).await
    }
}

/// A lane that has been passed over this often goes next, so that a long burst slows status but never stops it.
const PATIENCE: u32 = 32;

/// Chooses which of the three lanes to serve.
#[derive(Default)]
pub(crate) struct Turns {
    passed_over: [u32; 3],
}

impl Turns {
    pub(crate) fn next(&mut self, waiting: [bool; 3]) -> Option<usize> {
        let mut lanes = (0..3).filter(|lane| waiting[*lane]);
        let chosen = lanes.clone().find(|lane| self.passed_over[*lane] >= PATIENCE).or_else(|| lanes.next())?;
        for (lane, count) in self.passed_over.iter_mut().enumerate() {
            *count = if waiting[lane] && lane != chosen { *count + 1 } else { 0 };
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
