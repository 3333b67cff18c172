//! The controllers between a template and its Works.
//!
//! One queue, keyed by template, takes an object from its claim to its Works, so each binding and Work has a single
//! writer. Two more bring status back: to bindings and templates, and to policies.

mod announce;
mod assumed;
mod binding_status;
mod deletion;
mod deliver;
mod dispatch;
mod evictions;
mod fleet_changes;
mod lookup;
mod measures;
mod moves;
mod policy_status;
mod quota;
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

/// Which parts run, and at what pace.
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
    parts: Config,
    blocking_pool: Arc<BlockingPool>,
    estimators: Option<Arc<Estimators>>,
    ledger: Option<Arc<QuotaUsage>>,
    lookup: Indexes,
    templates: Templates,
    rollouts: rollouts::Rollouts,
    deliveries: Arc<Queue<TemplateId>>,
    statuses: Arc<Queue<TemplateId>>,
    policies: Arc<Queue<Key>>,
    /// Rebuilt by the first pass after a start, as are the next two.
    examined: DashMap<TemplateId, LastReconcile>,
    waiting: UnschedulableQueue,
    /// A large fleet reports new sums all the time, so what waits for room tries again at a pace of its own.
    has_room_changed: AtomicBool,
    /// Why a template that a policy selects has no current binding.
    problems: DashMap<TemplateId, (Claim, String)>,
    policy_rests_until: DashMap<Key, Instant>,
    assumptions: AssumeCache,
    turns: EvictionRateLimiter,
    companions: Companions,
    /// Held from a decision that depends on others to its write.
    deciding: tokio::sync::Mutex<()>,
}

/// The last complete pass over a binding.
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
        parts: Config,
        blocking_pool: Arc<BlockingPool>,
        estimators: Option<Arc<Estimators>>,
        ledger: Option<Arc<QuotaUsage>>,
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
            parts,
            blocking_pool,
            estimators,
            ledger,
            deliveries: Queue::ranked("binding", {
                let this = this.clone();
                move |id| this.upgrade().filter(|this| this.uses_priorities()).map_or(0, |this| this.rank(id))
            }),
            statuses: Queue::new("bindingStatus"),
            policies: Queue::new("policyStatus"),
            examined: DashMap::new(),
            waiting: UnschedulableQueue::default(),
            has_room_changed: AtomicBool::new(false),
            assumptions: AssumeCache::default(),
            turns: EvictionRateLimiter::default(),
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

    /// Has the templates of these kinds looked at again, as after a change of the rules for them.
    pub fn rules_changed(&self, affects: impl Fn(&GroupVersionKind) -> bool) {
        for kind in self.templates.all().iter().filter(|kind| affects(&kind.name)) {
            kind.store.all().iter().for_each(|template| self.deliveries.add(kind.id_of(template), Priority::Resync));
        }
    }

    /// To be called once the hub's cache is loaded. Calls `on_loaded` once the templates are too.
    pub async fn run(self: Arc<Self>, on_loaded: impl FnOnce()) {
        moves::publish_counts();
        let (_rollouts, ()) = tokio::join!(self.rollouts.load(), self.start_watches());
        tokio::join!(
            self.templates.loaded_or_late().map(|()| on_loaded()),
            self.watch_wanted_kinds(),
            self.retry_when_room_appears(),
            self.pace_evictions(),
            self.deliveries.run(DELIVERY_WORKERS, |id| self.clone().deliver(id)),
            self.statuses.run(STATUS_WORKERS, |id| self.clone().aggregate_status(id)),
            self.policies.run(POLICY_WORKERS, |key| self.clone().sync_policy_status(key)),
        );
    }
}
