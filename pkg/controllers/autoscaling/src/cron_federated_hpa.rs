//! The CronFederatedHPA controller. A run sets an absolute replica count, so it is safe to repeat a run that a crash
//! kept out of the history.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use convoy_api::{CronFederatedHPA, CronFederatedHpaRule, CronFederatedHpaStatus, Execution, Metadata, RuleHistory};
use convoy_autoscaling::{Due, advance, record};
use convoy_runtime::{Client, Error, Key, Priority, Queue, Recorder, Regarding, Resource, Store, metrics};
use jiff::Timestamp;
use prometheus::HistogramVec;
use serde_json::json;

use crate::Targets;

static PASSES: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram(
        "cronfederatedhpa_process_duration_seconds",
        "Time for one pass over a CronFederatedHPA",
        &["result"],
    )
});
static RUNS: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram("cronfederatedhpa_rule_process_duration_seconds", "Time for one run of a rule", &["result"])
});

const WORKERS: usize = 8;
/// Timers follow the monotonic clock, but schedules follow the wall clock. Waking this often notices when the two have
/// diverged.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

pub struct CronFederatedHpaController {
    scalers: Arc<Store<CronFederatedHPA>>,
    client: Client,
    targets: Arc<Targets>,
    recorder: Recorder,
    queue: Arc<Queue<Key>>,
}

impl CronFederatedHpaController {
    pub fn new(client: &Client, targets: Arc<Targets>, recorder: Recorder) -> Arc<Self> {
        let scalers = Store::new(client, Resource::of::<CronFederatedHPA>());
        let queue = Queue::new("cronFederatedHPA");
        queue.follow(&scalers, |key, _| Some(key.clone()));
        Arc::new(Self { scalers, client: client.clone(), targets, recorder, queue })
    }

    pub async fn run(self: Arc<Self>) {
        let _watch = self.scalers.watch();
        self.queue.run(WORKERS, |key| self.clone().reconcile(key)).await;
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(scaler) = self.scalers.get(&key).filter(|it| !it.metadata.is_terminating()) else { return Ok(()) };
        let started = Instant::now();
        let result = self.run_due_rules(&scaler).await;
        PASSES.with_label_values(&[metrics::outcome(&result)]).observe(started.elapsed().as_secs_f64());
        // The key is requeued after a failure too, which an `Action` cannot express. With backoff alone, the retry
        // could come after the time within which a missed run is still made up.
        let next = result.as_ref().map_or(Some(Timestamp::MAX), |next| *next);
        if let Some(next) = next {
            let wait = Duration::try_from(next.duration_since(Timestamp::now())).unwrap_or_default();
            self.queue.add_after(key, Priority::Fresh, wait.min(LONGEST_SLEEP));
        }
        result.map(drop)
    }

    /// Runs the rules that are due, records them in the status, and returns the time of the next run.
    async fn run_due_rules(&self, scaler: &CronFederatedHPA) -> Result<Option<Timestamp>, Error> {
        let regarding = Regarding::new(self.scalers.resource(""), &scaler.metadata);
        let now = Timestamp::now();
        let stored = scaler.status.clone().unwrap_or_default();
        let mut histories = Vec::new();
        let mut due = Vec::new();
        for rule in &scaler.spec.rules {
            let earlier = stored.execution_histories.iter().find(|history| history.rule_name == rule.name).cloned();
            let mut history =
                earlier.unwrap_or_else(|| RuleHistory { rule_name: rule.name.clone(), ..RuleHistory::default() });
            match advance(rule, &mut history, now) {
                Ok(Some(run @ (Due::Run(time) | Due::Missed(time)))) => due.push((time, histories.len(), run)),
                Ok(None) => {}
                Err(cause) => {
                    self.recorder.warning(&regarding, "StartRuleFailed", format!("Rule {}: {cause}", rule.name));
                }
            }
            histories.push(history);
        }
        due.sort_by_key(|(time, position, _)| (*time, *position));
        for (time, position, run) in due {
            let rule = &scaler.spec.rules[position];
            let outcome = match run {
                Due::Run(_) => self.attempt(scaler, rule).await?,
                Due::Missed(_) => Err("it was missed by more than five minutes, and is not made up".to_owned()),
            };
            if let Err(cause) = &outcome {
                self.recorder.warning(&regarding, "ScaleFailed", format!("Rule {}: {cause}", rule.name));
            }
            record(rule, &mut histories[position], time, outcome, Timestamp::now());
        }
        let status = CronFederatedHpaStatus { execution_histories: histories };
        if status != stored {
            let written = self.scalers.set_status(&scaler.metadata, &status).await;
            if let Err(error) = &written
                && !error.is_stale()
            {
                self.recorder.warning(&regarding, "UpdateStatusFailed", error.to_string());
            }
            written?;
        }
        Ok(status.execution_histories.iter().filter_map(|history| history.next_execution_time).min())
    }

    /// Runs one rule. The outer error is transient, so the run is retried. The inner error is permanent, and is
    /// recorded in the rule's history.
    async fn attempt(
        &self,
        scaler: &CronFederatedHPA,
        rule: &CronFederatedHpaRule,
    ) -> Result<Result<Execution, String>, Error> {
        let started = Instant::now();
        let result = self.apply(scaler, rule).await;
        RUNS.with_label_values(&[metrics::outcome(&result)]).observe(started.elapsed().as_secs_f64());
        match result {
            Err(error) if !matches!(error, Error::Blocked(_)) && !matches!(error.code(), Some(400..=405 | 422)) => {
                Err(error)
            }
            result => Ok(result.map_err(|error| error.to_string())),
        }
    }

    async fn apply(&self, scaler: &CronFederatedHPA, rule: &CronFederatedHpaRule) -> Result<Execution, Error> {
        let target = self.targets.find(scaler.metadata.namespace(), &scaler.spec.scale_target_ref).await?;
        if scaler.spec.targets_autoscaler() {
            let bounds = [("minReplicas", rule.target_min_replicas), ("maxReplicas", rule.target_max_replicas)];
            let spec: serde_json::Value =
                bounds.into_iter().filter_map(|(field, bound)| Some((field, bound?))).collect();
            self.client.patch(&target.0, &target.1, "", &json!({"spec": spec})).await?;
            return Ok(Execution {
                applied_min_replicas: bounds[0].1,
                applied_max_replicas: bounds[1].1,
                ..Execution::default()
            });
        }
        let replicas = rule.target_replicas.ok_or_else(|| Error::Blocked("it has no targetReplicas".into()))?;
        self.targets.scale(&target, replicas).await?;
        Ok(Execution { applied_replicas: Some(replicas), ..Execution::default() })
    }
}
