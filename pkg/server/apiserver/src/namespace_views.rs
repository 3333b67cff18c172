//! Serves `namespaces/NAME/namespaceviews/RESOURCE`: the part of a fleet-wide resource that concerns one namespace.
//!
//! `why` and `plan` need Clusters, cluster-scoped policies and Works. RBAC can grant those only for every team at once, so
//! a team reads them here. The hub's API server has authorised the request for the namespace, and this module reads with
//! Convoy's own permissions and leaves out whatever concerns anyone else. Each answer is a list.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::routing::get;
use axum::{Json, Router};
use convoy_api::loose::{items, text};
use convoy_api::{
    Cluster, ClusterAffinity, ClusterOverridePolicy, ClusterPropagationPolicy, Metadata, ObjectMeta, ResourceBinding,
    ResourceInterpreterCustomization, Tenant, Work, keys, names,
};
use convoy_member_client::{Caller, Failure};
use convoy_runtime::{Client, Error, Key, Resource, Store};
use http::StatusCode;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Estimates, estimates};

/// Which Work, or which estimate, is asked for.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    cluster: String,
    name: String,
    question: String,
}

struct View {
    hub: Client,
    bindings: Bindings,
    namespace: ObjectMeta,
}

type Bindings = Arc<Store<ResourceBinding>>;

pub(crate) fn routes(hub: Client, bindings: Bindings, source: Arc<dyn Estimates>) -> Router {
    let path = "/apis/cluster.karmada.io/v1alpha1/namespaces/{namespace}/namespaceviews/{resource}";
    Router::new().route(path, get(answer)).with_state((hub, bindings, source))
}

async fn answer(
    State((hub, bindings, source)): State<(Client, Bindings, Arc<dyn Estimates>)>,
    _: Caller,
    Path((namespace, resource)): Path<(String, String)>,
    Query(parameters): Query<Parameters>,
) -> Result<Json<Value>, Failure> {
    let found = hub.get(&Resource::of::<Namespace>(), &Key::new("", &namespace)).await?;
    let found = found.filter(|found| found.meta.name() == namespace);
    let namespace =
        found.ok_or_else(|| Failure(StatusCode::NOT_FOUND, format!("namespaces {namespace:?} not found")))?.meta;
    let view = View { hub, bindings, namespace };
    let items = match resource.as_str() {
        "clusters" => view.redacted_clusters().await?.iter().map(|cluster| json!(cluster)).collect(),
        "tenants" => view.anonymous_tenants().await?,
        "clusterpropagationpolicies" => view.policies(&Resource::of::<ClusterPropagationPolicy>()).await?,
        "clusteroverridepolicies" => Box::pin(view.overrides()).await?,
        "works" => view.work(&parameters).await?,
        "estimates" => {
            estimates::answer(source, &parameters.question, view.namespace.name(), &view.clusters().await?).await?
        }
        "customresourcedefinitions" => {
            view.list(&Resource::of::<CustomResourceDefinition>()).await?.iter().map(scale_of).collect()
        }
        "resourceinterpretercustomizations" => view.list(&Resource::of::<ResourceInterpreterCustomization>()).await?,
        "priorityclasses" => view.list(&Resource::of::<PriorityClass>()).await?,
        // These belong to cluster-scoped objects, which are in no namespace.
        "clusterresourcebindings" | "clusterstagedrollouts" => Vec::new(),
        _ => return Err(Failure(StatusCode::NOT_FOUND, format!("there is no view of {resource:?}"))),
    };
    Ok(Json(json!({"items": items})))
}

impl View {
    /// Lists a cluster-scoped resource without annotations, in which `kubectl apply` keeps a copy of the whole object.
    async fn list(&self, resource: &Resource) -> Result<Vec<Value>, Error> {
        let mut objects = self.hub.list(&resource.collection(""), "").await?;
        for object in &mut objects {
            let paused = object["metadata"]["annotations"][keys::PAUSED].take();
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.retain(|field, _| !["annotations", "managedFields"].contains(&field.as_str()));
                metadata.extend((!paused.is_null()).then(|| ("annotations".to_owned(), json!({keys::PAUSED: paused}))));
            }
        }
        Ok(objects)
    }

    async fn tenants(&self) -> Result<Vec<Tenant>, Error> {
        let mut tenants: Vec<Tenant> = serde_json::from_value(self.list(&Resource::of::<Tenant>()).await?.into())?;
        tenants.retain(|tenant| {
            convoy_policy::tenancy::claims(tenant, self.namespace.name(), Some(self.namespace.labels()))
        });
        Ok(tenants)
    }

    /// Only the limits are shown. If two Tenants claim the namespace, the name and the subjects of one are not the caller's.
    async fn anonymous_tenants(&self) -> Result<Vec<Value>, Error> {
        let namespace = self.namespace.name();
        let mut tenants = self.tenants().await?;
        tenants.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let anonymous = tenants.into_iter().enumerate().map(|(index, Tenant { mut spec, .. })| {
            (spec.namespaces, spec.namespace_selector, spec.subjects) = (vec![namespace.to_owned()], None, Vec::new());
            json!(Tenant::new(&format!("{namespace}-{index:03}"), spec))
        });
        Ok(anonymous.collect())
    }

    /// The clusters that the Tenant allows, and those that still run something of the namespace.
    async fn clusters(&self) -> Result<Vec<Cluster>, Error> {
        let (name, resource) = (self.namespace.name(), Resource::clusters());
        let (tenants, clusters) = tokio::try_join!(self.tenants(), self.list(&resource))?;
        let tenancy = convoy_policy::tenancy::tenancy_of(&tenants, name, Some(self.namespace.labels()));
        // Listing a large namespace's bindings takes many seconds. A cache that is still loading can only hide a cluster.
        let bindings = self.bindings.all();
        let statuses = bindings.iter().filter(|it| it.metadata.namespace() == name).filter_map(|it| it.status.as_ref());
        let reports = statuses.flat_map(|status| &status.aggregated_status);
        let in_use: BTreeSet<_> = reports.filter(|it| it.applied).map(|it| it.cluster_name.as_str()).collect();
        let mut clusters: Vec<_> = clusters.iter().filter_map(|cluster| Cluster::deserialize(cluster).ok()).collect();
        clusters.retain(|cluster| {
            convoy_selector::is_within(tenancy.as_ref(), cluster) || in_use.contains(cluster.metadata.name())
        });
        Ok(clusters)
    }

    /// The clusters, without the means of reaching them.
    async fn redacted_clusters(&self) -> Result<Vec<Cluster>, Error> {
        let mut clusters = self.clusters().await?;
        for Cluster { spec, status, .. } in &mut clusters {
            (spec.api_endpoint, spec.proxy_url, spec.proxy_header) = Default::default();
            (spec.secret_ref, spec.impersonator_secret_ref) = (None, None);
            // The list names other teams' objects. The field's presence alone says what the member's agent can do.
            if let Some(leftovers) = status.as_mut().and_then(|status| status.leftovers.as_mut()) {
                *leftovers = convoy_api::Leftovers::default();
            }
        }
        Ok(clusters)
    }

    /// The cluster-scoped policies that can select in the namespace, with only the selectors that can.
    async fn policies(&self, resource: &Resource) -> Result<Vec<Value>, Error> {
        let mut policies = self.list(resource).await?;
        policies.retain_mut(|policy| {
            if let Value::Object(fields) = policy {
                fields.remove("status");
            }
            let Some(Value::Array(selectors)) = policy.pointer_mut("/spec/resourceSelectors") else { return true };
            let selects_everything = selectors.is_empty();
            selectors.retain(|selector| {
                let is_of_namespaces = selector["kind"] == "Namespace";
                ["", self.namespace.name()].contains(&text(&selector["namespace"])) && !is_of_namespaces
            });
            selects_everything || !selectors.is_empty()
        });
        Ok(policies)
    }

    /// An override's values may be secret, so it is shown only as far as it could apply to an object of the namespace.
    async fn overrides(&self) -> Result<Vec<Value>, Error> {
        let resource = Resource::of::<ClusterOverridePolicy>();
        let (mut policies, clusters) = tokio::try_join!(self.policies(&resource), self.clusters())?;
        let catalog = convoy_runtime::Discovery::new(&self.hub).refresh().await?;
        let is_namespaced = |selector: &Value| {
            let kind = convoy_api::GroupVersionKind::new(text(&selector["apiVersion"]), text(&selector["kind"]));
            catalog.resource(&kind).is_some_and(|resource| resource.namespaced)
        };
        let targets_any = |rule: &Value| match Option::<ClusterAffinity>::deserialize(&rule["targetCluster"]) {
            Ok(target) => clusters
                .iter()
                .any(|cluster| target.as_ref().is_none_or(|it| convoy_selector::matches_cluster(it, cluster))),
            Err(_) => false,
        };
        policies.retain_mut(|policy| {
            let spec = &mut policy["spec"];
            if let Some(Value::Array(rules)) = spec.get_mut("overrideRules") {
                rules.retain(targets_any);
            }
            let selectors = items(&spec["resourceSelectors"]);
            targets_any(spec) && (selectors.is_empty() || selectors.iter().any(is_namespaced))
        });
        Ok(policies)
    }

    /// A Work of another namespace's object is answered as one that does not exist.
    async fn work(&self, Parameters { cluster, name, .. }: &Parameters) -> Result<Vec<Value>, Error> {
        if [cluster, name].iter().any(|part| part.is_empty() || part.contains(['/', '%']) || part.starts_with('.')) {
            return Ok(Vec::new());
        }
        let key = Key::new(&names::execution_namespace(cluster), name);
        let Some(stored) = self.hub.get(&Resource::of::<Work>(), &key).await? else { return Ok(Vec::new()) };
        let template = convoy_work::render::template_of(&stored.decode()?);
        let is_own = template.is_some_and(|template| template.namespace == self.namespace.name());
        Ok(if is_own { vec![stored.decode()?] } else { Vec::new() })
    }
}

/// The part of a CRD from which a kind's replicas are read.
fn scale_of(crd: &Value) -> Value {
    let (spec, name) = (&crd["spec"], &crd["metadata"]["name"]);
    let version = |it: &Value| json!({"name": it["name"], "served": it["served"], "subresources": it["subresources"]});
    let versions: Vec<_> = items(&spec["versions"]).iter().map(version).collect();
    json!({"metadata": {"name": name}, "spec": {"group": spec["group"], "names": spec["names"], "scope": spec["scope"], "versions": versions}})
}
