//! The FederatedHPA controller. Its history of recommendations is kept only in memory, so after a restart it scales
//! nothing down for one stabilization window.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use convoy_api::{
    ABLE_TO_SCALE, Condition, Conditions, FederatedHPA, FederatedHpaSpec, FederatedHpaStatus, LabelSelector, Metadata,
    READABLE, ResourceBinding, SCALING_ACTIVE, whole_seconds,
};
use convoy_autoscaling::{Decision, History, Load, Settings, Verdict};
use convoy_member_client::MemberClients;
use convoy_runtime::{
    Action, Error, HubCache, Index, Key, Priority, Queue, Recorder, Regarding, Resource, Store, metrics,
    release_worker_while,
};
use dashmap::DashMap;
use jiff::Timestamp;
use prometheus::HistogramVec;

use crate::Targets;

static ROUNDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    metrics::histogram("federatedhpa_process_duration_seconds", "Time for one round of a FederatedHPA", &["result"])
});

const WORKERS: usize = 8;

#[derive(Clone, Default)]
struct Memory {
    uid: String,
    history: History,
    selectors: Vec<LabelSelector>,
}

pub struct FederatedHpaController {
    pub autoscalers: Arc<Store<FederatedHPA>>,
    pub(crate) hub: Arc<HubCache>,
    pub(crate) member_clients: Arc<MemberClients>,
    pub(crate) targets: Arc<Targets>,
    recorder: Recorder,
    settings: Settings,
    period: Duration,
    by_namespace: Index<String, FederatedHPA>,
    memory: DashMap<Key, Memory>,
    queue: Arc<Queue<Key>>,
}

fn unable(reason: &'static str, cause: impl std::fmt::Display) -> Verdict {
    Verdict::new(ABLE_TO_SCALE, false, reason, cause.to_string())
}

impl FederatedHpaController {
    pub fn new(
        hub: &Arc<HubCache>,
        member_clients: Arc<MemberClients>,
        targets: Arc<Targets>,
        recorder: Recorder,
        (settings, period): (Settings, Duration),
    ) -> Arc<Self> {
        let autoscalers = Store::<FederatedHPA>::new(&hub.client, Resource::of::<FederatedHPA>());
        let queue = Queue::new("federatedHPA");
        let by_namespace = autoscalers.index(|autoscaler| [autoscaler.metadata.namespace().to_owned()]);
        let adding = queue.clone();
        autoscalers.on_change(move |change| {
            if change.differs(|old, new| (&old.metadata.uid, &old.spec) == (&new.metadata.uid, &new.spec)) {
                adding.add(change.key.clone(), Priority::Status);
            }
        });
        Arc::new(Self {
            autoscalers,
            hub: hub.clone(),
            member_clients,
            targets,
            recorder,
            settings,
            period,
            by_namespace,
            memory: DashMap::new(),
            queue,
        })
    }

    /// To be called once the hub's cache is loaded.
    pub async fn run(self: Arc<Self>) {
        let _watch = self.autoscalers.watch();
        self.queue.run(WORKERS, |key| self.clone().reconcile(key)).await;
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<Action, Error> {
        let Some(autoscaler) = self.autoscalers.get(&key).filter(|it| !it.metadata.is_terminating()) else {
            self.memory.remove(&key);
            return Ok(Action::await_change());
        };
        let meta = &autoscaler.metadata;
        let started = Instant::now();
        let regarding = Regarding::new(self.autoscalers.resource(""), meta);
        let mut status = autoscaler.status.clone().unwrap_or_default();
        let known = self.memory.get(&key).map(|memory| memory.clone()).filter(|memory| memory.uid == meta.uid());
        let mut memory = known.unwrap_or_else(|| Memory { uid: meta.uid().to_owned(), ..Memory::default() });
        if std::mem::replace(&mut status.observed_generation, meta.generation()) != meta.generation() {
            memory.history.forget_suppliers();
        }

        let round = Box::pin(self.round(&autoscaler, &regarding, &mut memory, &mut status)).await;
        ROUNDS.with_label_values(&[metrics::outcome(&round)]).observe(started.elapsed().as_secs_f64());
        self.memory.insert(key, memory);
        // The period counts from here, so that a slow status write does not delay the next round.
        let round_ended = Instant::now();
        let verdicts = round.unwrap_or_else(|failure| {
            self.recorder.warning(&regarding, failure.reason, &failure.message);
            vec![failure]
        });
        status.conditions.unset(READABLE);
        // If several verdicts have the same condition type, only the last of them is set.
        let last =
            verdicts.iter().enumerate().filter(|(at, it)| verdicts[at + 1..].iter().all(|later| later.kind != it.kind));
        for (_, it) in last {
            status.conditions.set(Condition::new(it.kind, it.holds, it.reason, &it.message, Timestamp::now()));
        }
        // A failed status write is not retried with backoff. It waits for the next round, so that rounds stay one
        // period apart.
        if autoscaler.status.as_ref() != Some(&status)
            && let Err(error) = self.autoscalers.set_status(meta, &status).await
            && !error.is_stale()
        {
            self.recorder.warning(&regarding, "FailedUpdateStatus", error.to_string());
        }
        Ok(Action::requeue(Priority::Status, self.period.saturating_sub(round_ended.elapsed())))
    }

    async fn round(
        &self,
        autoscaler: &FederatedHPA,
        regarding: &Regarding,
        memory: &mut Memory,
        status: &mut FederatedHpaStatus,
    ) -> Result<Vec<Verdict>, Verdict> {
        let mut spec: FederatedHpaSpec = autoscaler.spec.clone();
        if spec.metrics.is_empty() {
            spec.metrics.push(convoy_autoscaling::default_metric());
        }
        let target = self.targets.find(autoscaler.metadata.namespace(), &spec.scale_target_ref).await;
        let target = target.map_err(|error| unable("FailedGetScale", error))?;
        let current = self.targets.replicas(&target).await.map_err(|error| unable("FailedGetScaleTargetRef", error))?;
        (status.current_replicas, status.desired_replicas) = (current, current);

        let decision = if let Some(decision) = History::without_load(&spec, current) {
            decision
        } else {
            let binding = self.binding(&target)?;
            let (load, selectors) = release_worker_while(self.observe(&spec, &target, &binding)).await;
            memory.selectors = selectors.values().filter_map(|text| convoy_selector::parse_labels(text).ok()).collect();
            self.check_rivals(autoscaler, &load)?;
            // Reading from the members takes time, and someone may have changed the replica count meanwhile.
            if self.targets.replicas(&target).await.ok() != Some(current) {
                return Ok(Vec::new());
            }
            memory.history.decide(&spec, current, &load, &self.settings, Timestamp::now())
        };
        let Decision { desired, reason, metrics, verdicts, failures } = decision;
        for failure in &failures {
            self.recorder.warning(regarding, failure.reason, &failure.message);
        }
        if let Some(failure) = failures.first().filter(|first| verdicts.contains(first)) {
            self.recorder.warning(regarding, "FailedComputeMetricsReplicas", &failure.message);
        }
        (status.desired_replicas, status.current_metrics) = (desired, metrics);
        let mut verdicts =
            [vec![Verdict::new(ABLE_TO_SCALE, true, "SucceededGetScale", "the target's count was read")], verdicts]
                .concat();
        if desired != current {
            let message = format!("New size: {desired}; reason: {reason}");
            if let Err(error) = self.targets.scale(&target, desired).await {
                self.recorder.warning(regarding, "FailedRescale", format!("{message}; error: {error}"));
                return Err(unable("FailedUpdateScale", error));
            }
            memory.history.scaled(current, desired, Timestamp::now());
            status.last_scale_time = Some(whole_seconds(Timestamp::now()));
            self.recorder.normal(regarding, "SuccessfulRescale", message);
            verdicts.push(Verdict::new(
                ABLE_TO_SCALE,
                true,
                "SucceededRescale",
                format!("the target was scaled to {desired}"),
            ));
        }
        Ok(verdicts)
    }

    fn binding(&self, (resource, key): &(Resource, Key)) -> Result<Arc<ResourceBinding>, Verdict> {
        let found = self.hub.binding_of(&convoy_api::TemplateId::new(
            &resource.api_version,
            &resource.kind,
            &key.namespace,
            &key.name,
        ));
        let found = found.ok_or_else(|| unable("FailedGetBinding", "no policy propagates the target; write one"))?;
        let placed = Some(found).filter(|binding| !binding.spec.clusters.is_empty());
        placed
            .ok_or_else(|| unable("FailedGetTargetClusters", "the target is in no cluster; `convoyctl why` tells why"))
    }

    /// Fails if another FederatedHPA selects some of the same pods, because the two would undo each other's scaling.
    fn check_rivals(&self, autoscaler: &FederatedHPA, load: &Load) -> Result<(), Verdict> {
        let pods = || load.cluster_loads.iter().flat_map(|cluster_load| cluster_load.pods.iter().flatten());
        let others = self.by_namespace.get(&autoscaler.metadata.namespace().to_owned());
        let shares_pods = |other: &&Arc<FederatedHPA>| {
            let selectors =
                self.memory.get(&Key::of(&other.metadata)).map(|it| it.selectors.clone()).unwrap_or_default();
            selectors.iter().any(|selector| pods().any(|pod| convoy_selector::matches_labels(selector, pod.labels())))
        };
        let rival = others.iter().filter(|other| other.metadata.name != autoscaler.metadata.name).find(shares_pods);
        rival.map_or(Ok(()), |rival| {
            let message =
                format!("FederatedHPA {} counts some of the same pods; delete one of the two", rival.metadata.name());
            Err(Verdict::new(SCALING_ACTIVE, false, "AmbiguousSelector", message))
        })
    }
}
