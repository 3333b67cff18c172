//! The result of each template's last reconcile, from which the status of its binding and its policy is written.
//!
//! It is kept only in memory. The first reconcile of each template after a start rebuilds it.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use convoy_api::{Metadata, ResourceBinding, TemplateId};
use convoy_planner::{ReconcileOutcome, ScheduleResult};
use convoy_policy::Claim;
use convoy_runtime::{Key, metrics};
use dashmap::DashMap;
use prometheus::GaugeVec;

use crate::queues::Queues;

static MOVES: LazyLock<GaugeVec> =
    LazyLock::new(|| metrics::gauge("convoy_moves", "Bindings that hold copies beyond their clusters", &["state"]));

pub(crate) struct Outcomes {
    queues: Queues,
    last_reconciles: DashMap<TemplateId, LastReconcile>,
    /// Why a template that a policy selects has no current binding.
    problems: DashMap<TemplateId, (Claim, String)>,
}

struct LastReconcile {
    binding_uid: String,
    generation: i64,
    outcome: ReconcileOutcome,
    /// Since when the binding's status has been held back for a member's report.
    held_since: Option<Instant>,
}

impl Outcomes {
    pub fn new(queues: &Queues) -> Arc<Self> {
        // An alert on these series must have something to read before the first move.
        for state in ["stalled", "waiting"] {
            _ = MOVES.with_label_values(&[state]);
        }
        Arc::new(Self { queues: queues.clone(), last_reconciles: DashMap::new(), problems: DashMap::new() })
    }

    /// Stores the outcome, and enqueues the binding's status.
    pub fn record(&self, id: &TemplateId, binding: &ResourceBinding, outcome: ReconcileOutcome) {
        count_move(&outcome, 1.0);
        let latest = LastReconcile {
            binding_uid: binding.metadata.uid().to_owned(),
            generation: binding.metadata.generation(),
            outcome,
            held_since: self.last_reconciles.get(id).and_then(|earlier| earlier.held_since),
        };
        if let Some(earlier) = self.last_reconciles.insert(id.clone(), latest) {
            count_move(&earlier.outcome, -1.0);
        }
        self.queues.enqueue_status(id.clone());
    }

    /// Returns whether the template had an outcome.
    pub fn forget(&self, id: &TemplateId) -> bool {
        let Some((_, earlier)) = self.last_reconciles.remove(id) else { return false };
        count_move(&earlier.outcome, -1.0);
        true
    }

    pub fn contains(&self, id: &TemplateId) -> bool {
        self.last_reconciles.contains_key(id)
    }

    /// The outcome for exactly this generation of the binding, if it has been reconciled.
    pub fn current(&self, id: &TemplateId, binding: &ResourceBinding) -> Option<ReconcileOutcome> {
        let last = self.last_reconciles.get(id)?;
        let is_current = last.binding_uid == binding.metadata.uid() && last.generation == binding.metadata.generation();
        is_current.then(|| last.outcome.clone())
    }

    pub fn last_schedule_result(&self, id: &TemplateId, binding: &ResourceBinding) -> Option<ScheduleResult> {
        let last = self.last_reconciles.get(id).filter(|last| last.binding_uid == binding.metadata.uid())?;
        last.outcome.schedule_result.clone()
    }

    /// Notes whether the binding's status awaits a member's report, and returns for how long it has done so.
    pub fn track_awaited_report(&self, id: &TemplateId, awaits_report: bool) -> Option<Duration> {
        let mut last = self.last_reconciles.get_mut(id)?;
        last.held_since = awaits_report.then(|| last.held_since.unwrap_or_else(Instant::now));
        last.held_since.map(|since| since.elapsed())
    }

    /// Sets or clears the template's problem, and enqueues the policies whose status it changes.
    pub fn set_problem(&self, id: &TemplateId, problem: Option<(Claim, String)>) {
        let earlier = match problem.clone() {
            Some(problem) => self.problems.insert(id.clone(), problem),
            None => self.problems.remove(id).map(|(_, earlier)| earlier),
        };
        if earlier != problem {
            for (policy, _) in earlier.into_iter().chain(problem) {
                self.queues.enqueue_policy(Key::new(&policy.namespace, &policy.name));
            }
        }
    }

    /// One line for each template that the policy cannot propagate.
    pub fn problems_of(&self, policy: &Claim) -> Vec<String> {
        let problems = self.problems.iter().filter(|problem| problem.0 == *policy);
        problems.map(|problem| format!("{}: {}", problem.key(), problem.1)).collect()
    }
}

fn count_move(outcome: &ReconcileOutcome, change: f64) {
    if !outcome.held.is_empty() {
        MOVES.with_label_values(&[if outcome.has_stalled { "stalled" } else { "waiting" }]).add(change);
    }
}
