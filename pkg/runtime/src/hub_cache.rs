//! The hub's objects that several controllers read.

use std::sync::Arc;

use convoy_api::{
    Cluster, ClusterOverridePolicy, ClusterPropagationPolicy, ClusterResourceBinding, Metadata, ObjectMeta,
    OverridePolicy, PropagationPolicy, ResourceBinding, Work, keys, names,
};
use k8s_openapi::api::core::v1::Namespace;

use crate::{Client, Document, Index, Key, Resource, Store, Task, Transit};

pub struct HubCache {
    pub client: Client,
    pub clusters: Arc<Store<Cluster>>,
    pub namespaces: Arc<Store<Document>>,
    pub policies: Arc<Store<PropagationPolicy>>,
    pub overrides: Arc<Store<OverridePolicy>>,
    pub bindings: Arc<Store<ResourceBinding>>,
    pub works: Arc<Store<Work>>,
    /// By each name in `spec.clusters`.
    pub bindings_by_cluster: Index<String, ResourceBinding>,
    pub works_by_cluster: Index<String, Work>,
    /// By the namespace of the Work, and that of each manifest in it.
    pub works_by_destination: Index<[String; 2], Work>,
    pub transit: Transit,
}

impl HubCache {
    pub fn new(client: &Client) -> Arc<Self> {
        let policies = (Resource::of::<PropagationPolicy>(), Resource::of::<ClusterPropagationPolicy>());
        let overrides = (Resource::of::<OverridePolicy>(), Resource::of::<ClusterOverridePolicy>());
        let bindings: Arc<Store<ResourceBinding>> =
            Store::of_twins(client, Resource::of::<ResourceBinding>(), Resource::of::<ClusterResourceBinding>());
        let works: Arc<Store<Work>> = Store::new(client, Resource::of::<Work>());
        Arc::new(Self {
            client: client.clone(),
            clusters: Store::new(client, Resource::clusters()),
            namespaces: Store::new(client, Resource::of::<Namespace>()),
            policies: Store::of_twins(client, policies.0, policies.1),
            overrides: Store::of_twins(client, overrides.0, overrides.1),
            bindings_by_cluster: bindings
                .index(|binding| binding.spec.clusters.iter().map(|target| target.name.clone()).collect::<Vec<_>>()),
            works_by_cluster: works.index(|work| names::cluster_of(work.metadata.namespace()).map(str::to_owned)),
            works_by_destination: works.index(|work| {
                let namespaces = work.spec.workload.manifests.iter().map(|json| json.reference().namespace);
                namespaces.map(|namespace| [work.metadata.namespace().to_owned(), namespace]).collect::<Vec<_>>()
            }),
            transit: Transit::new(&works),
            bindings,
            works,
        })
    }

    /// Marks a binding or a Work as written on this hub, which is known by the uid of its `kube-system`.
    pub fn mark_as_own(&self, meta: &mut ObjectMeta) {
        meta.set_annotation(keys::HUB, self.kube_system().as_ref().map(|it| it.meta.uid()));
    }

    /// Whether it came from an export of another hub, and has not been written here since. Its owner is then gone
    /// only because every uid is new, so its deletion says nothing about the members' objects.
    pub fn is_restored(&self, meta: &ObjectMeta) -> bool {
        meta.annotation(keys::HUB).is_some_and(|hub| self.kube_system().is_some_and(|it| it.meta.uid() != hub))
    }

    fn kube_system(&self) -> Option<Arc<Document>> {
        self.namespaces.get(&Key::new("", "kube-system"))
    }

    /// Starts the watches, once every controller has added its handlers, and returns when all are loaded.
    pub async fn load(&self) -> Vec<Task> {
        let watches = vec![
            self.clusters.watch(),
            self.namespaces.watch(),
            self.policies.watch(),
            self.overrides.watch(),
            self.bindings.watch(),
            self.works.watch(),
        ];
        tokio::join!(
            self.clusters.loaded(),
            self.namespaces.loaded(),
            self.policies.loaded(),
            self.overrides.loaded(),
            self.bindings.loaded(),
            self.works.loaded(),
        );
        watches
    }
}
