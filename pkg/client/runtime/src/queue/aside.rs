//! Lets a reconcile wait without occupying one of its queue's workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use tokio::sync::Notify;

/// What a queue shares with its running reconciles.
#[derive(Default)]
pub(super) struct Signals {
    pub wake: Notify,
    pub aside: AtomicUsize,
}

tokio::task_local! {
    pub(super) static SIGNALS: Arc<Signals>;
}

struct SteppedAside(Arc<Signals>);

impl Drop for SteppedAside {
    fn drop(&mut self) {
        self.0.aside.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Awaits `wait` without counting against the queue's workers, so that other keys are reconciled meanwhile. Use it for
/// a wait that other keys do not share, such as for a permit to run one kind's scripts.
pub async fn release_worker_while<T>(wait: impl Future<Output = T>) -> T {
    let mut wait = std::pin::pin!(wait);
    if let Some(done) = wait.as_mut().now_or_never() {
        return done;
    }
    let _stepped_aside = SIGNALS.try_with(|signals| {
        signals.aside.fetch_add(1, Ordering::Relaxed);
        signals.wake.notify_one();
        SteppedAside(signals.clone())
    });
    wait.await
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;
    use crate::{Key, Priority, Queue};

    #[tokio::test]
    async fn keys_that_wait_aside_do_not_starve_a_queue_of_one_worker() {
        let (queue, (done, mut finished)) = (Queue::new("test"), mpsc::unbounded_channel());
        for name in ["stuck-1", "stuck-2", "free"] {
            queue.add(Key::new("", name), Priority::Fresh);
        }
        let reconcile = |key: Key| {
            let done = done.clone();
            async move {
                if key.name != "free" {
                    release_worker_while(std::future::pending::<()>()).await;
                }
                done.send(key.name).unwrap();
                Ok::<_, crate::Error>(())
            }
        };
        tokio::select! {
            () = queue.run(1, reconcile) => unreachable!(),
            name = tokio::time::timeout(std::time::Duration::from_mins(1), finished.recv()) => assert_eq!(name.unwrap().unwrap(), "free"),
        }
    }
}
