//! Runs the tasks of one workload, one after the other.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::{CopyReport, CopyStep, CopyTask, TemplateId, keys};
use convoy_runtime::Key;
use tokio::sync::{SemaphorePermit, watch};
use tokio::time::sleep;

use crate::attempt::{Activity, Attempt};
use crate::member::Member;
use crate::{Fault, Reported, Shared};

/// Each report of progress costs one write of the binding's status.
const REPORT_PERIOD: Duration = Duration::from_secs(3);
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_mins(1);
/// The workload is stopped during a transfer, so it returns to its old claims after this many failures.
const TRANSFER_ATTEMPTS: u32 = 4;
/// A workload that is slow to stop, or may not stop yet, lets the next copy begin after this time.
const PLACE_KEPT: Duration = Duration::from_mins(2);

pub(crate) struct Worker {
    pub shared: Arc<Shared>,
    pub workload: TemplateId,
    pub reported: Reported,
}

impl Worker {
    /// Ends when the sender is dropped.
    pub async fn run(self, mut tasks: watch::Receiver<CopyTask>) {
        let mut place = None;
        loop {
            let task = tasks.borrow_and_update().clone();
            *self.reported.lock() = None;
            let mut has_helpers = true;
            let carry_out = async {
                Box::pin(self.carry_out(&task, &mut place)).await;
                has_helpers = false;
                if matches!(task.step, CopyStep::Prepare | CopyStep::Wait) {
                    sleep(PLACE_KEPT).await;
                }
                place = None;
                std::future::pending().await
            };
            let changed = tokio::select! {
                changed = tasks.changed() => changed,
                never = carry_out => never,
            };
            if changed.is_err() {
                drop(place);
                if has_helpers {
                    self.remove_helpers(&task).await;
                }
                return;
            }
        }
    }

    async fn carry_out<'a>(&'a self, task: &CopyTask, place: &mut Option<SemaphorePermit<'a>>) {
        let (places, mut backoff) = (&self.shared.places, FIRST_BACKOFF);
        match task.step {
            CopyStep::Wait => return,
            // A stopped workload does not wait for a place.
            CopyStep::Transfer if place.is_none() => *place = places.try_acquire().ok(),
            CopyStep::Withdraw | CopyStep::Discard => *place = None,
            CopyStep::Prepare | CopyStep::Transfer => {}
        }
        for attempt in 1.. {
            while let Some(why) = self.obstacle(task) {
                self.report(task, CopyReport::Retrying(why));
                sleep(Duration::from_secs(1)).await;
            }
            if task.step == CopyStep::Prepare && place.is_none() {
                if places.available_permits() == 0 && attempt == 1 {
                    self.report(task, CopyReport::Running("other copies go first".to_owned()));
                }
                *place = places.acquire().await.ok();
            }
            let Err(fault) = self.attempt(task, attempt == 1).await else { return self.report(task, CopyReport::Done) };
            tracing::warn!(workload = %self.workload, step = ?task.step, ?fault, "an attempt to copy data failed");
            // A transfer that a pause or an outage has interrupted has not failed.
            let is_last =
                task.step == CopyStep::Transfer && attempt >= TRANSFER_ATTEMPTS && self.obstacle(task).is_none();
            let report = match fault {
                Fault::Passing(why) if !is_last => CopyReport::Retrying(why),
                Fault::Passing(why) | Fault::Lasting(why) => CopyReport::Blocked(why),
            };
            let is_final = task.step == CopyStep::Transfer && matches!(report, CopyReport::Blocked(_));
            self.report(task, report);
            self.remove_helpers(task).await;
            if is_final {
                return;
            }
            place.take_if(|_| task.step == CopyStep::Prepare);
            sleep(backoff).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    /// A later attempt keeps showing why the last one failed, until it has come further.
    async fn attempt(&self, task: &CopyTask, is_first: bool) -> Result<(), Fault> {
        let attempt = Attempt::new(&self.shared, &self.workload, task);
        let supervise = async {
            loop {
                sleep(REPORT_PERIOD).await;
                if let Some(why) = self.obstacle(task) {
                    return Err(Fault::Passing(why));
                }
                let (activity, words) = attempt.progress();
                if is_first || activity != Activity::Arranging {
                    self.report(task, CopyReport::Running(words));
                }
            }
        };
        tokio::select! {
            result = attempt.run() => result,
            result = supervise => result,
        }
    }

    /// Why the task may not write to its clusters now.
    fn obstacle(&self, task: &CopyTask) -> Option<String> {
        let needed = match task.step {
            CopyStep::Withdraw => [Some(&task.from), None],
            CopyStep::Discard => [Some(&task.to), None],
            _ => [Some(&task.from), Some(&task.to)],
        };
        needed.into_iter().flatten().find_map(|cluster| self.shared.obstacle_in(cluster))
    }

    /// What cannot be removed now is removed by the next attempt.
    async fn remove_helpers(&self, task: &CopyTask) {
        for cluster in [&task.from, &task.to].into_iter().filter(|it| self.shared.obstacle_in(it).is_none()) {
            if let Ok(member) = Member::connect(&self.shared, &self.workload, cluster).await {
                drop(member.delete_helpers().await);
            }
        }
    }

    fn report(&self, task: &CopyTask, report: CopyReport) {
        let latest = Some((task.clone(), report));
        if std::mem::replace(&mut *self.reported.lock(), latest.clone()) != latest {
            tracing::debug!(workload = %self.workload, step = ?task.step, report = ?latest.map(|it| it.1), "copying data");
            (self.shared.on_report)(self.workload.clone());
        }
    }
}

impl Shared {
    pub(crate) fn obstacle_in(&self, name: &str) -> Option<String> {
        let system = self.hub.namespaces.get(&Key::new("", keys::SYSTEM_NAMESPACE));
        let is_all_paused = system.is_some_and(|it| convoy_api::Metadata::annotation(&it.meta, keys::PAUSED).is_some());
        match self.hub.clusters.get(&Key::new("", name)).filter(|cluster| cluster.is_ready()) {
            None => Some(format!("{name} is not Ready")),
            Some(cluster) if is_all_paused || cluster.is_paused() => Some(format!("writes to {name} are paused")),
            Some(_) => None,
        }
    }
}
