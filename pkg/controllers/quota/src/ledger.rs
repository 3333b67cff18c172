//! What each namespace uses. It is derived from stored bindings, so a write that fails charges nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use convoy_api::{BindingSpec, FederatedResourceQuota, Metadata, ResourceList};
use convoy_quota::{add, growth, refusal, usage};
use convoy_runtime::{HubCache, Index, Key, Store, release_worker_while};
use dashmap::DashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

pub struct QuotaUsage {
    by_namespace: Index<String, FederatedResourceQuota>,
    used: DashMap<String, ResourceList>,
    turns: DashMap<String, Arc<Mutex<()>>>,
    has_room_grown: AtomicBool,
}

/// The turn to make a namespace's usage grow. It is held until the binding is stored.
pub struct QuotaReservation {
    quotas: Vec<Arc<FederatedResourceQuota>>,
    used: ResourceList,
    _turn: OwnedMutexGuard<()>,
}

impl QuotaReservation {
    pub fn refusal(&self, old: Option<&BindingSpec>, new: &BindingSpec) -> Option<String> {
        refusal(self.quotas.iter().map(Arc::as_ref), &self.used, &growth(old, new))
    }
}

impl QuotaUsage {
    pub(crate) fn new(
        hub: &HubCache,
        quotas: &Store<FederatedResourceQuota>,
        on_usage: impl Fn(Key) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let by_namespace = quotas.index(|quota| [quota.metadata.namespace().to_owned()]);
        let ledger =
            Arc::new(Self { by_namespace, used: DashMap::new(), turns: DashMap::new(), has_room_grown: false.into() });
        let this = ledger.clone();
        quotas.on_change(move |change| {
            this.turns.remove_if(&change.key.namespace, |namespace, _| !this.limits(namespace));
            this.has_room_grown.fetch_or(change.differs(|old, new| old.spec == new.spec), Ordering::Relaxed);
        });
        let this = ledger.clone();
        hub.bindings.on_change(move |change| {
            let [old, new] = [change.old, change.new].map(|side| side.map(|it| usage(&it.spec)).unwrap_or_default());
            if old == new {
                return;
            }
            let namespace = &change.key.namespace;
            {
                let mut used = this.used.entry(namespace.clone()).or_default();
                add(&mut used, &new, 1);
                add(&mut used, &old, -1);
            }
            this.used.remove_if(namespace, |_, used| used.is_empty());
            for quota in this.by_namespace.get(namespace) {
                this.has_room_grown
                    .fetch_or(old.iter().any(|(name, was)| new.get(name) < Some(was)), Ordering::Relaxed);
                on_usage(Key::of(&quota.metadata));
            }
        });
        ledger
    }

    pub(crate) fn used(&self, namespace: &str) -> ResourceList {
        self.used.get(namespace).map(|used| used.clone()).unwrap_or_default()
    }

    pub fn limits(&self, namespace: &String) -> bool {
        self.by_namespace.contains(namespace)
    }

    /// Waits for the namespace's turn.
    pub async fn account(&self, namespace: &String) -> QuotaReservation {
        let turn = self.turns.entry(namespace.clone()).or_default().clone();
        let turn = release_worker_while(turn.lock_owned()).await;
        QuotaReservation { quotas: self.by_namespace.get(namespace), used: self.used(namespace), _turn: turn }
    }

    /// Whether a refused workload may fit now. It says so once.
    pub fn has_room_grown(&self) -> bool {
        self.has_room_grown.swap(false, Ordering::Relaxed)
    }
}
