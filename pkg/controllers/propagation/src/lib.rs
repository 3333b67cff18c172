//! The controllers between a template and its Works.
//!
//! One queue, keyed by template, takes an object from its claim to its Works, so each binding and Work has a single
//! writer. Start reading at `reconcile.rs`; `triggers.rs` says which changes enqueue a template. Two more queues bring
//! status back: one to bindings and templates, and one to policies.

mod assumed;
mod binding_status;
mod bindings;
mod deletion;
mod environment;
mod events;
mod evictions;
mod fleet_changes;
mod lookup;
mod metrics;
mod moves;
mod policy_status;
mod reconcile;
pub mod rescheduling;
mod restarts;
mod restore;
mod revisions;
mod rollouts;
mod scheduler;
mod snapshots;
mod staging;
mod templates;
mod triggers;
mod waiting;
mod wanted;
mod works;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use convoy_api::{GroupVersionKind, TemplateId};
use convoy_cluster_controller::Estimators;
use convoy_member_client::MemberClients;
use convoy_planner::{Planner, ReconcileOutcome};
use convoy_policy::Claim;
use convoy_quota_controller::QuotaUsage;
use convoy_runtime::{BlockingPool, HubCache, Key, Priority, Queue, Recorder};
use dashmap::DashMap;
use futures::FutureExt;

use self::assumed::AssumeCache;
use self::evictions::EvictionRateLimiter;
use self::lookup::Indexes;
use self::moves::Companions;
use self::templates::Templates;
use self::waiting::UnschedulableQueue;

/// Twice the hub client's default limit, so that deliveries always wait there ahead of status.
const DELIVERY_WORKERS: usize = 32;
const STATUS_WORKERS: usize = 16;
const POLICY_WORKERS: usize = 4;

/// Which controllers run, and at what pace.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent switches")]
pub struct Config {
    pub scheduler: bool,
    /// Writes the Works of bindings.
    pub binding: bool,
    /// Copies namespaces to every member.
    pub namespace: bool,
    pub binding_status: bool,
    pub policy_status: bool,
    pub application_failover: bool,
    /// Ends evictions, and calls them off.
    pub graceful_eviction: bool,
    /// The time between two evictions by taint.
    pub eviction_pause: Duration,
}

pub struct Propagation {
    this: Weak<Self>,
    hub: Arc<HubCache>,
    reach: Arc<MemberClients>,
    recorder: Recorder,
    planner: Planner,
    config: Config,
    blocking_pool: Arc<BlockingPool>,
    estimators: Option<Arc<Estimators>>,
    quota_usage: Option<Arc<QuotaUsage>>,
    lookup: Indexes,
    templates: Templates,
    rollouts: rollouts::Rollouts,
    queue: Arc<Queue<TemplateId>>,
    statuses: Arc<Queue<TemplateId>>,
    policies: Arc<Queue<Key>>,
    /// Kept only in memory. The first reconcile of each template after a start rebuilds it, and `waiting` too.
    last_reconciles: DashMap<TemplateId, LastReconcile>,
    waiting: UnschedulableQueue,
    /// A large fleet reports new capacity all the time. Each report only sets this flag, and a timer retries the
    /// unschedulable bindings, so that they are not rescheduled for every report.
    has_capacity_changed: AtomicBool,
    /// Why a template that a policy selects has no current binding.
    problems: DashMap<TemplateId, (Claim, String)>,
    policy_rests_until: DashMap<Key, Instant>,
    assumptions: AssumeCache,
    eviction_limiter: EvictionRateLimiter,
    companions: Companions,
    /// Held from a scheduling decision that depends on other bindings until its result is stored. Otherwise two bindings
    /// could both be given the same capacity, or both break an anti-affinity rule.
    deciding: tokio::sync::Mutex<()>,
}

/// The last complete reconcile of a binding.
#[derive(Clone)]
struct LastReconcile {
    binding_uid: String,
    generation: i64,
    findings: ReconcileOutcome,
    /// Since when its status has been held back for a member's report.
    held_since: Option<Instant>,
}

impl Propagation {
    /// Adds indexes and handlers to the hub's cache, which must not be loading yet.
    pub fn new(
        (hub, reach): (Arc<HubCache>, Arc<MemberClients>),
        recorder: Recorder,
        planner: Planner,
        config: Config,
        blocking_pool: Arc<BlockingPool>,
        estimators: Option<Arc<Estimators>>,
        quota_usage: Option<Arc<QuotaUsage>>,
    ) -> Arc<Self> {
        let propagation = Arc::new_cyclic(|this: &Weak<Self>| Self {
            this: this.clone(),
            lookup: Indexes::new(&hub),
            templates: Templates::new(&hub),
            rollouts: rollouts::Rollouts::new(&hub.client),
            hub,
            reach,
            recorder,
            planner,
            config,
            blocking_pool,
            estimators,
            quota_usage,
            queue: Queue::ranked("binding", {
                let this = this.clone();
                move |id| this.upgrade().filter(|this| this.uses_priorities()).map_or(0, |this| this.rank(id))
            }),
            statuses: Queue::new("bindingStatus"),
            policies: Queue::new("policyStatus"),
            last_reconciles: DashMap::new(),
            waiting: UnschedulableQueue::default(),
            has_capacity_changed: AtomicBool::new(false),
            assumptions: AssumeCache::default(),
            eviction_limiter: EvictionRateLimiter::default(),
            companions: Companions::new(),
            deciding: tokio::sync::Mutex::default(),
            problems: DashMap::new(),
            policy_rests_until: DashMap::new(),
        });
        propagation.subscribe();
        propagation
    }

    pub fn rollout_policies(&self) -> &Arc<convoy_runtime::Store<convoy_api::RolloutPolicy>> {
        &self.rollouts.policies
    }

    /// Enqueues every template of these kinds, because the way in which they are interpreted has changed.
    pub fn rules_changed(&self, affects: impl Fn(&GroupVersionKind) -> bool) {
        for kind in self.templates.all().iter().filter(|kind| affects(&kind.name)) {
            for template in &kind.store.all() {
                self.queue.add(kind.id_of(template), Priority::Resync);
            }
        }
    }

    /// To be called once the hub's cache is loaded. Calls `on_loaded` once the templates are too.
    pub async fn run(self: Arc<Self>, on_loaded: impl FnOnce()) {
        moves::publish_counts();
        let (_rollouts, ()) = tokio::join!(self.rollouts.load(), self.start_watches());
        tokio::join!(
            self.templates.loaded_or_late().map(|()| on_loaded()),
            self.watch_wanted_kinds(),
            self.retry_when_capacity_appears(),
            self.pace_evictions(),
            self.queue.run(DELIVERY_WORKERS, |id| self.clone().reconcile(id)),
            self.statuses.run(STATUS_WORKERS, |id| self.clone().aggregate_status(id)),
            self.policies.run(POLICY_WORKERS, |key| self.clone().sync_policy_status(key)),
        );
    }
}
