//! Reads objects from the hub into a [`HubSnapshot`].

use std::collections::BTreeSet;
use std::sync::Arc;

use convoy_api::{
    ClusterOverridePolicy, ClusterPropagationPolicy, ClusterResourceBinding, GroupVersionKind, OverridePolicy,
    PropagationPolicy, ResourceBinding, TemplateId, Work, names,
};
use convoy_features::Gate;
use convoy_planner::Planner;
use convoy_preview::HubSnapshot;
use convoy_runtime::{Catalog, Client, ClientOptions, Discovery, Key, Resource, escape};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::Error;
use crate::get::cluster_client::objects_of;
use crate::namespace_views::{list_or_view, read_view};

/// Works are asked for one by one if that takes few requests, or if the templates are few. Otherwise all are listed.
const FEW_REQUESTS: usize = 1000;
const FEW_TEMPLATES: usize = 16;

pub struct Hub {
    pub(crate) client: Client,
    pub(crate) catalog: Arc<Catalog>,
}

pub(crate) fn failed(action: impl Into<String>) -> impl FnOnce(convoy_runtime::Error) -> Error {
    |cause| Error::Request { action: action.into(), cause }
}

/// Runs a few requests at a time, and keeps their order.
pub(crate) fn in_parallel<F: Future>(requests: impl IntoIterator<Item = F>) -> impl Stream<Item = F::Output> {
    stream::iter(requests).buffered(16)
}

fn learn(snapshot: &mut HubSnapshot, objects: Vec<Value>) -> Result<(), Error> {
    for object in objects {
        let unreadable = |cause| Error::Unreadable { object: TemplateId::of(&object).to_string(), cause };
        snapshot.learn(&object).map_err(unreadable)?;
    }
    Ok(())
}

pub(crate) fn insert(snapshot: &mut HubSnapshot, objects: impl IntoIterator<Item = Value>) -> Result<(), Error> {
    for object in objects {
        let id = TemplateId::of(&object);
        snapshot.insert(object).map_err(|cause| Error::Unreadable { object: id.to_string(), cause })?;
    }
    Ok(())
}

/// Returns the resource that holds the bindings of a namespace's templates, or of cluster-scoped ones if it is empty.
pub(crate) fn bindings_in(namespace: &str) -> Resource {
    if namespace.is_empty() { Resource::of::<ClusterResourceBinding>() } else { Resource::of::<ResourceBinding>() }
}

trait Listed: kube::Resource<DynamicType = (), Scope: 'static> {}
impl<K: kube::Resource<DynamicType = (), Scope: 'static>> Listed for K {}

impl Hub {
    pub async fn connect(config: &kube::Config) -> Result<Self, Error> {
        let client = Client::new(config, &ClientOptions::default()).map_err(failed("set up a client"))?;
        let catalog = Discovery::new(&client).refresh().await.map_err(failed("discover the APIs"))?;
        Ok(Self { client, catalog })
    }

    /// `None` for a kind that the hub does not serve.
    pub fn is_namespaced(&self, id: &TemplateId) -> Option<bool> {
        self.catalog.any_version(&id.group, &id.kind).map(|resource| resource.namespaced)
    }

    /// Reads every Cluster, and the policies, bindings and rollouts that affect these namespaces. An empty name means
    /// all namespaces.
    pub(crate) async fn federation(&self, namespaces: &BTreeSet<&str>) -> Result<HubSnapshot, Error> {
        let mut snapshot = self.with_rules(namespaces, HubSnapshot::default()).await?;
        insert(&mut snapshot, self.list_both_scopes::<ResourceBinding, ClusterResourceBinding>(namespaces).await?)?;
        // Continue without rollouts if the user may not list them, or if the hub is still Karmada's and lacks the
        // kinds.
        match self.list_both_scopes::<convoy_api::StagedRollout, convoy_api::ClusterStagedRollout>(namespaces).await {
            Err(Error::Request { cause, .. }) if matches!(cause.code(), Some(403 | 404)) => {}
            found => insert(&mut snapshot, found?)?,
        }
        Ok(snapshot)
    }

    /// Leaves out those that the user may not list.
    pub(crate) async fn load_rollout_policies(
        &self,
        namespaces: &BTreeSet<&str>,
        snapshot: &mut HubSnapshot,
    ) -> Result<(), Error> {
        let (of_teams, cluster_scoped) =
            (Resource::of::<convoy_api::RolloutPolicy>(), Resource::of::<convoy_api::ClusterRolloutPolicy>());
        for (resource, namespace) in namespaces.iter().map(|it| (&of_teams, *it)).chain([(&cluster_scoped, "")]) {
            match self.list(resource, namespace, "").await {
                Err(Error::Request { cause, .. }) if matches!(cause.code(), Some(403 | 404)) => {}
                found => learn(snapshot, found?)?,
            }
        }
        Ok(())
    }

    /// Adds every cluster, the policies that bear on these namespaces, and what the hub knows of custom kinds.
    pub(crate) async fn with_rules(
        &self,
        namespaces: &BTreeSet<&str>,
        mut snapshot: HubSnapshot,
    ) -> Result<HubSnapshot, Error> {
        // Prefer the version that the API server serves directly. A Karmada hub has only the aggregated Cluster
        // endpoint.
        let clusters = [Resource::clusters(), Resource::of::<convoy_api::Cluster>()];
        let clusters = clusters.into_iter().find(|resource| self.catalog.resource(&resource.gvk()).is_some());
        let clusters = clusters.ok_or(Error::NotAHub)?;
        let (clusters, policies, overrides) = futures::try_join!(
            Box::pin(self.list_visible(&clusters, namespaces)),
            Box::pin(self.list_both_scopes::<PropagationPolicy, ClusterPropagationPolicy>(namespaces)),
            Box::pin(self.list_both_scopes::<OverridePolicy, ClusterOverridePolicy>(namespaces)),
        )?;
        insert(&mut snapshot, clusters.into_iter().chain(policies).chain(overrides))?;
        self.note_served_kinds(&mut snapshot);
        self.load_customizations(namespaces, &mut snapshot).await?;
        self.load_tenants(namespaces, &mut snapshot).await?;
        Ok(snapshot)
    }

    /// Lists a namespaced kind in these namespaces, and all objects of its cluster-scoped variant.
    async fn list_both_scopes<Namespaced: Listed, ClusterScoped: Listed>(
        &self,
        namespaces: &BTreeSet<&str>,
    ) -> Result<Vec<Value>, Error> {
        let resource = Resource::of::<Namespaced>();
        let cluster_scoped = Resource::of::<ClusterScoped>();
        let distinct = namespaces.iter().filter(|namespace| namespace.is_empty() || !namespaces.contains(""));
        let lists: Vec<_> = distinct.map(|namespace| self.list(&resource, namespace, "")).collect();
        let mut objects = in_parallel(lists).try_concat().await?;
        objects.extend(self.list_visible(&cluster_scoped, namespaces).await?);
        Ok(objects)
    }

    pub(crate) async fn list_visible(
        &self,
        resource: &Resource,
        namespaces: &BTreeSet<&str>,
    ) -> Result<Vec<Value>, Error> {
        list_or_view(&self.client, resource, namespaces).await.map_err(failed(format!("list {}", resource.plural)))
    }

    /// A user who may not read Tenants still gets an answer, from the limits that the bindings have recorded.
    async fn load_tenants(&self, namespaces: &BTreeSet<&str>, snapshot: &mut HubSnapshot) -> Result<(), Error> {
        match self.list_visible(&Resource::of::<convoy_api::Tenant>(), namespaces).await {
            Err(Error::Request { cause, .. }) if matches!(cause.code(), Some(403 | 404)) => return Ok(()),
            tenants => insert(snapshot, tenants?)?,
        }
        self.load_namespace_labels(snapshot).await
    }

    pub(crate) async fn load_namespace_labels(&self, snapshot: &mut HubSnapshot) -> Result<(), Error> {
        if let Some(resource) =
            self.catalog.any_version("", "Namespace").filter(|_| snapshot.selects_namespaces_by_label())
        {
            let mut namespaces = self.list(resource, "", "").await?;
            // The labels in a user's files stand.
            namespaces.retain(|namespace| !snapshot.has_template(&TemplateId::of(namespace)));
            learn(snapshot, namespaces)?;
        }
        Ok(())
    }

    async fn load_customizations(&self, namespaces: &BTreeSet<&str>, snapshot: &mut HubSnapshot) -> Result<(), Error> {
        let kinds = [
            GroupVersionKind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
            GroupVersionKind::new("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization"),
        ];
        for resource in kinds.iter().filter_map(|kind| self.catalog.resource(kind)) {
            learn(snapshot, self.list_visible(resource, namespaces).await?)?;
        }
        Ok(())
    }

    /// Reads the PriorityClasses, and the quotas of these namespaces. Each kind is read only if its feature gate is on,
    /// so that nobody needs permission for a feature that the hub does not use.
    pub(crate) async fn load_priorities_and_quotas(
        &self,
        planner: &Planner,
        namespaces: &BTreeSet<&str>,
        snapshot: &mut HubSnapshot,
    ) -> Result<(), Error> {
        let served = |api_version, kind| self.catalog.resource(&GroupVersionKind::new(api_version, kind));
        if planner.gates.is_on(Gate::PriorityBasedScheduling)
            && let Some(classes) = served("scheduling.k8s.io/v1", "PriorityClass")
        {
            // Most policies name no class, and a plan that lacks one says so.
            match self.list_visible(classes, namespaces).await {
                Err(Error::Request { cause, .. }) if cause.code() == Some(403) => {}
                found => learn(snapshot, found?)?,
            }
        }
        if planner.gates.is_on(Gate::FederatedQuotaEnforcement)
            && let Some(quotas) = served("policy.karmada.io/v1alpha1", "FederatedResourceQuota")
        {
            for namespace in namespaces {
                learn(snapshot, self.list(quotas, namespace, "").await?)?;
            }
        }
        Ok(())
    }

    pub(crate) fn note_served_kinds(&self, snapshot: &mut HubSnapshot) {
        let selectors = snapshot.policies().flat_map(|policy| &policy.spec.resource_selectors);
        let kinds: BTreeSet<_> =
            selectors.map(|selector| GroupVersionKind::new(&selector.api_version, &selector.kind)).collect();
        for kind in kinds {
            if self.catalog.resource(&kind).is_some() {
                snapshot.serve(kind);
            }
        }
    }

    pub(crate) async fn read_works(&self, templates: &[TemplateId], snapshot: &mut HubSnapshot) -> Result<(), Error> {
        let works = Resource::of::<Work>();
        // Give each Work's namespace too. Selecting by name alone would make the server read the Works of every
        // namespace.
        let keys_of = |id: &TemplateId| {
            let name =
                names::work_of(id, snapshot.bindings().get(id).and_then(|binding| binding.metadata.name.as_deref()));
            snapshot.places_of(id).into_iter().map(move |cluster| Key::new(&names::execution_namespace(cluster), &name))
        };
        let is_few = templates.len() <= FEW_TEMPLATES || templates.iter().flat_map(keys_of).nth(FEW_REQUESTS).is_none();
        if !is_few {
            match self.list(&works, "", "").await {
                Err(Error::Request { cause, .. }) if cause.code() == Some(403) => {}
                all => return insert(snapshot, all?),
            }
        }
        let keys: Vec<_> = templates.iter().flat_map(|id| keys_of(id).map(move |key| (id, key))).collect();
        let lists: Vec<_> = keys.iter().map(|(id, key)| self.read_work(&id.namespace, key)).collect();
        insert(snapshot, in_parallel(lists).try_concat().await?)
    }

    /// `namespace` is that of the Work's template.
    async fn read_work(&self, namespace: &str, key: &Key) -> Result<Vec<Value>, Error> {
        let works = Resource::of::<Work>();
        match self.list(&works, &key.namespace, &key.name).await {
            Err(Error::Request { action, cause }) if cause.code() == Some(403) && !namespace.is_empty() => {
                let cluster = names::cluster_of(&key.namespace).unwrap_or_default();
                let query = format!("?cluster={}&name={}", escape(cluster), escape(&key.name));
                let view = read_view(&self.client, namespace, &works, &query).await;
                view.map_err(|error| Error::Request {
                    action,
                    cause: if error.code() == Some(403) { cause } else { error },
                })
            }
            listed => listed,
        }
    }

    pub(crate) async fn get(&self, resource: &Resource, id: &TemplateId) -> Result<Option<Value>, Error> {
        self.client.find(&resource.path(&Key::new(&id.namespace, &id.name))).await.map_err(failed(format!("read {id}")))
    }

    /// An empty `namespace` or `name` stands for any.
    pub(crate) async fn list(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Vec<Value>, Error> {
        let selector = if name.is_empty() { String::new() } else { format!("metadata.name={name}") };
        let list = self.client.read_pages(&resource.collection(namespace), &[("fieldSelector", &selector)]).await;
        Ok(objects_of(list.map_err(failed(format!("list {}", resource.plural)))?, resource))
    }
}
