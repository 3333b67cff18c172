//! Copies a workload's claims from one member to another.
//!
//! The planner decides what is to be done and stores how far a move has come. This crate runs one task at a time for each
//! workload and stores nothing on the hub, so after a restart the task is simply run again. It watches nothing.
//!
//! | Part | What it does |
//! |---|---|
//! | `worker` | Runs a workload's tasks, with their retries and their place among the copies that may run at once |
//! | `attempt` | The steps of one attempt at a task. Start reading here |
//! | `member` | Creates and removes helper pods and claims in one member |
//! | `exec` | Runs commands in helper pods, and joins two of them |

mod attempt;
mod exec;
mod member;
mod rate;
mod worker;

use std::sync::Arc;

use convoy_api::{CopyReport, CopyTask, TemplateId};
use convoy_member_client::MemberClients;
use convoy_runtime::{Error, HubCache};
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use self::rate::RateLimit;
use self::worker::Worker;

#[derive(Clone, Debug)]
pub struct Settings {
    /// It must have rsync 3.2 or later, and a shell.
    pub image: String,
    /// How many workloads may be copied at once.
    pub max_copies: usize,
    /// For all copies together. Zero is no limit.
    pub bytes_per_second: u64,
}

/// Why an attempt ended early.
#[derive(Debug)]
enum Fault {
    /// Trying again is of no use until someone acts.
    Lasting(String),
    Passing(String),
}

impl Fault {
    /// `doing` continues the word "cannot".
    fn of(doing: &str, error: &Error) -> Self {
        let message = format!("cannot {doing}: {error}");
        if matches!(error.code(), Some(403 | 422)) { Self::Lasting(message) } else { Self::Passing(message) }
    }
}

/// The latest report, with the task that it is about.
type Reported = Arc<Mutex<Option<(CopyTask, CopyReport)>>>;

struct Shared {
    hub: Arc<HubCache>,
    member_clients: Arc<MemberClients>,
    image: String,
    places: Semaphore,
    rate: RateLimit,
    on_report: Box<dyn Fn(TemplateId) + Send + Sync>,
}

pub struct Copier {
    shared: Arc<Shared>,
    workers: DashMap<TemplateId, (watch::Sender<CopyTask>, Reported)>,
}

impl Copier {
    /// `on_report` is called whenever there is something new to say of a workload's task.
    pub fn new(
        hub: &Arc<HubCache>,
        member_clients: &Arc<MemberClients>,
        settings: Settings,
        on_report: impl Fn(TemplateId) + Send + Sync + 'static,
    ) -> Self {
        let shared = Shared {
            hub: hub.clone(),
            member_clients: member_clients.clone(),
            image: settings.image,
            places: Semaphore::new(settings.max_copies),
            rate: RateLimit::new(settings.bytes_per_second),
            on_report: Box::new(on_report),
        };
        Self { shared: Arc::new(shared), workers: DashMap::new() }
    }

    /// Makes this the workload's task. Any other is stopped first.
    pub fn run(&self, workload: &TemplateId, task: Option<&CopyTask>) {
        let Some(task) = task else { return drop(self.workers.remove(workload)) };
        let entry = self.workers.entry(workload.clone()).or_insert_with(|| {
            let ((sender, tasks), reported) = (watch::channel(task.clone()), Reported::default());
            let worker = Worker { shared: self.shared.clone(), workload: workload.clone(), reported: reported.clone() };
            tokio::spawn(worker.run(tasks));
            (sender, reported)
        });
        entry.0.send_if_modified(|current| current != task && std::mem::replace(current, task.clone()) != *task);
    }

    pub fn report(&self, workload: &TemplateId, task: &CopyTask) -> Option<CopyReport> {
        let entry = self.workers.get(workload)?;
        let reported = entry.1.lock();
        reported.as_ref().filter(|(about, _)| about == task).map(|(_, report)| report.clone())
    }
}
