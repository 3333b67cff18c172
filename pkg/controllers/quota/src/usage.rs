//! Tracks each namespace's resource usage. Usage is derived from stored bindings, so a failed write charges nothing.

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
    locks: DashMap<String, Arc<Mutex<()>>>,
    has_room_grown: AtomicBool,
}

/// A lock on a namespace's usage. It is held until the binding is stored, so that two bindings cannot both be given the
/// same remaining quota.
pub struct QuotaReservation {
    quotas: Vec<Arc<FederatedResourceQuota>>,
    used: ResourceList,
    _lock: OwnedMutexGuard<()>,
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
            Arc::new(Self { by_namespace, used: DashMap::new(), locks: DashMap::new(), has_room_grown: false.into() });
        let this = ledger.clone();
        quotas.on_change(move |change| {
            this.locks.remove_if(&change.key.namespace, |namespace, _| !this.limits(namespace));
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

    /// Waits for the namespace's lock, and returns its quotas and current usage.
    pub async fn account(&self, namespace: &String) -> QuotaReservation {
        let lock = self.locks.entry(namespace.clone()).or_default().clone();
        let lock = release_worker_while(lock.lock_owned()).await;
        QuotaReservation { quotas: self.by_namespace.get(namespace), used: self.used(namespace), _lock: lock }
    }

    /// Says which quota `growth` would exceed if the namespace used `change` more. It takes no lock, so it promises nothing.
    pub fn refusal_after(&self, namespace: &str, change: &ResourceList, growth: &ResourceList) -> Option<String> {
        let mut used = self.used(namespace);
        add(&mut used, change, 1);
        refusal(self.by_namespace.get(&namespace.to_owned()).iter().map(Arc::as_ref), &used, growth)
    }

    /// Whether a quota has changed or usage has fallen since the last call, so that a refused workload may now fit.
    pub fn has_room_grown(&self) -> bool {
        self.has_room_grown.swap(false, Ordering::Relaxed)
    }
}
