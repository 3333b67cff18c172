//! Background tasks that have an owner, and whose panic ends the process.
//!
//! A watch or a prober that has panicked never runs again. The process would keep its lease and pass its health
//! checks, and go on deciding from a cache that no longer changes. Exiting lets another replica take over.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::FutureExt;

/// The exit code of a Rust program whose main thread panics.
const PANICKED: i32 = 101;

/// A spawned task that stops when this handle is dropped.
#[must_use]
pub struct Task(tokio::task::AbortHandle);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        let supervised = AssertUnwindSafe(work).catch_unwind().map(|result| result.unwrap_or_else(|_| exit()));
        Self(tokio::spawn(supervised).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// For a cache's indexes and handlers. They also run inside a reconcile that writes, and the queue would catch a
/// panic there and leave the indexes half updated.
pub(crate) fn exit_on_panic(work: impl FnOnce()) {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| exit());
}

fn exit() -> ! {
    tracing::error!("a background task panicked, so this process exits rather than run on with a stale cache");
    std::process::exit(PANICKED)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The test runs itself as a child process, since that process must end.
    #[tokio::test]
    async fn a_panic_in_a_task_or_a_handler_ends_the_process() {
        const PLACE: &str = "CONVOY_TEST_PANIC_IN";
        match std::env::var(PLACE).as_deref() {
            Ok("task") => {
                let _task = Task::spawn(async { panic!("in a watch") });
                return tokio::task::yield_now().await;
            }
            Ok(_) => return drop(catch_unwind(|| exit_on_panic(|| panic!("in a handler")))),
            Err(_) => {}
        }
        for place in ["task", "handler"] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            let output = child.arg("a_panic_in_a_task_or_a_handler").env(PLACE, place).output().unwrap();
            assert_eq!(output.status.code(), Some(PANICKED), "{place}");
            assert!(!String::from_utf8(output.stdout).unwrap().contains("test result"), "{place}");
        }
    }
}
