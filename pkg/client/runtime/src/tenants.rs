//! The Tenants in the hub's cache, and the namespaces that they claim.

use std::sync::Arc;

use convoy_api::{APPLIED, Conditions, Labels, Metadata, Tenancy, Tenant, names};
use convoy_policy::tenancy::{claims, tenancy_of};

use crate::{Cause, Client, HubCache, Index, Key, Resource, Store, Unstructured};

pub struct Tenants {
    pub store: Arc<Store<Tenant>>,
    /// By each name in `spec.namespaces`, and under the empty name if the Tenant has a selector.
    by_namespace: Index<String, Tenant>,
    namespaces: Arc<Store<Unstructured>>,
}

impl Tenants {
    pub(crate) fn new(client: &Client, namespaces: &Arc<Store<Unstructured>>) -> Arc<Self> {
        let store = Store::<Tenant>::new(client, Resource::of::<Tenant>());
        let by_namespace = store.index(|tenant| {
            let selecting = tenant.spec.namespace_selector.as_ref().map(|_| String::new());
            tenant.spec.namespaces.iter().cloned().chain(selecting).collect::<Vec<_>>()
        });
        Arc::new(Self { store, by_namespace, namespaces: namespaces.clone() })
    }

    /// The Tenants that claim a namespace with these labels. A Tenant may be listed twice.
    pub fn claiming(&self, namespace: &str, labels: Option<&Labels>) -> Vec<Arc<Tenant>> {
        let mut tenants = self.by_namespace.get(&namespace.to_owned());
        tenants.extend(self.by_namespace.get(&String::new()));
        tenants.retain(|tenant| claims(tenant, namespace, labels));
        tenants
    }

    /// Returns `None` if no Tenant claims the namespace.
    pub fn tenancy_of(&self, namespace: &str) -> Option<Tenancy> {
        let stored = self.namespaces.get(&Key::new("", namespace));
        self.tenancy_with(namespace, stored.as_ref().map(|it| it.meta.labels()))
    }

    fn tenancy_with(&self, namespace: &str, labels: Option<&Labels>) -> Option<Tenancy> {
        tenancy_of(self.claiming(namespace, labels).iter().map(Arc::as_ref), namespace, labels)
    }

    /// Calls `handler` with the namespaces whose tenancy may have changed, because a Tenant or their labels did.
    pub fn on_change(self: &Arc<Self>, handler: impl Fn(&[String]) + Clone + Send + Sync + 'static) {
        let (this, of_tenant) = (Arc::downgrade(self), handler.clone());
        self.store.on_change(move |change| {
            if let Some(this) = this.upgrade()
                && change.cause != Cause::InitialList
                && change.differs(|old, new| old.spec == new.spec)
            {
                let mut all = this.namespaces.all();
                all.retain(|it| change.sides().any(|tenant| claims(tenant, it.meta.name(), Some(it.meta.labels()))));
                of_tenant(&all.iter().map(|it| it.meta.name().to_owned()).collect::<Vec<_>>());
            }
        });
        let this = Arc::downgrade(self);
        self.namespaces.on_change(move |change| {
            let (Some(this), Some(new)) = (this.upgrade(), change.new) else { return };
            let name = &change.key.name;
            if change.cause != Cause::InitialList
                && this.tenancy_with(name, change.old.map(|old| old.meta.labels()))
                    != this.tenancy_with(name, Some(new.meta.labels()))
            {
                handler(std::slice::from_ref(name));
            }
        });
    }
}

impl HubCache {
    /// Whether the member's namespace of this name is the hub's copy. The Work of a Namespace is never applied over one
    /// that the member already had, unless a fleet administrator has asked for that.
    pub fn owns_namespace(&self, cluster: &str, namespace: &str) -> bool {
        let key = Key::new(&names::execution_namespace(cluster), &names::work("Namespace", "", namespace));
        self.works
            .get(&key)
            .is_some_and(|work| work.status.as_ref().is_some_and(|status| status.conditions.is_true(APPLIED)))
    }

    /// Whether the namespace's Tenant, if it has one, allows the cluster.
    pub fn may_reach(&self, namespace: &str, cluster: &str) -> bool {
        let Some(tenancy) = self.tenants.tenancy_of(namespace) else { return true };
        self.clusters
            .get(&Key::new("", cluster))
            .is_some_and(|cluster| convoy_selector::is_within(Some(&tenancy), &cluster))
    }
}
