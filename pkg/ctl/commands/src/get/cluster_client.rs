//! A client for one cluster: the hub, or a member that is reached directly or through the hub's proxy.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use convoy_api::Cluster;
use convoy_runtime::{Client, ClientOptions, Key, Resource};
use futures::future::try_join_all;
use http::Method;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::get::{Error, text};

pub(crate) type Answer<T> = Result<T, convoy_runtime::Error>;

pub(crate) const JSON: &str = "application/json";
/// All members share one client. A request to a member that hangs holds its permit until the deadline, so the limit
/// must be high, or a few such members would block the rest.
const MAX_IN_FLIGHT: usize = 96;

#[derive(Clone)]
pub struct ClusterClient {
    member: Option<String>,
    /// The path of the member's proxy on the hub, which precedes each request's path. Empty for a direct connection.
    pub(crate) prefix: String,
    pub(crate) client: Client,
}

impl fmt::Display for ClusterClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.member {
            Some(name) => write!(f, "cluster {name}"),
            None => f.write_str("the hub"),
        }
    }
}

/// Appends a query to the path, leaving out parameters whose value is empty.
pub(crate) fn with_query(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let pairs: Vec<_> =
        given.map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))).collect();
    format!("{path}?{}", pairs.join("&"))
}

fn cluster_path(name: &str) -> String {
    Resource::of::<Cluster>().path(&Key::new("", name))
}

impl ClusterClient {
    /// Connects directly to the server of a kubeconfig. `member` is that cluster's name, or `None` for the hub.
    pub fn connect(config: &kube::Config, member: Option<&str>, timeout: Duration) -> Result<Self, Error> {
        let options = ClientOptions { timeout, max_in_flight: MAX_IN_FLIGHT, ..ClientOptions::default() };
        let server = member.unwrap_or("the hub").to_owned();
        let client = Client::new(config, &options).map_err(|cause| Error::Request {
            server,
            action: "set up a client".into(),
            cause,
        })?;
        Ok(Self { member: member.map(str::to_owned), prefix: String::new(), client })
    }

    /// `None` for the hub.
    pub fn member_name(&self) -> Option<&str> {
        self.member.as_deref()
    }

    pub fn failed(&self, action: impl Into<String>) -> impl FnOnce(convoy_runtime::Error) -> Error {
        |cause| Error::Request { server: self.to_string(), action: action.into(), cause }
    }

    fn through_proxy(&self, name: &str) -> Self {
        Self { member: Some(name.to_owned()), prefix: cluster_path(name) + "/proxy", client: self.client.clone() }
    }

    /// Returns a client for one member, through this hub's proxy. A 403 for the Cluster is not an error, because the
    /// caller may have RBAC permission to use the proxy but not to read the Cluster.
    pub async fn member(&self, name: &str) -> Result<Self, Error> {
        match self.read(&cluster_path(name), JSON).await {
            Ok(cluster) if cluster["metadata"]["name"] == name => Ok(self.through_proxy(name)),
            Err(cause) if cause.code() == Some(403) => Ok(self.through_proxy(name)),
            Err(cause) if !cause.is_not_found() => Err(self.failed(format!("look up cluster {name}"))(cause)),
            _ => Err(Error::UnknownCluster(name.to_owned())),
        }
    }

    /// These members of this hub, or all if none is named. Sorted by name. A user who may not list Clusters gets those of
    /// the namespace's Tenant.
    pub async fn members(&self, names: &[String], namespace: &str) -> Result<Vec<Self>, Error> {
        if !names.is_empty() {
            return try_join_all(BTreeSet::from_iter(names).into_iter().map(|name| self.member(name))).await;
        }
        match crate::namespace_views::list_or_view(&self.client, &Resource::of::<Cluster>(), &[namespace].into()).await
        {
            Ok(clusters) => Ok(clusters.iter().map(|it| self.through_proxy(text(&it["metadata"]["name"]))).collect()),
            Err(cause) if cause.is_not_found() => Err(Error::NotAHub),
            Err(cause) => Err(self.failed("list the clusters")(cause)),
        }
    }

    pub(crate) async fn read(&self, path: &str, accept: &'static str) -> Answer<Value> {
        self.client.accepting(accept).get_path(&format!("{}{path}", self.prefix)).await
    }

    /// A list or a Table, with all its pages joined.
    pub(crate) async fn read_pages(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
        accept: &'static str,
    ) -> Answer<Value> {
        self.client.accepting(accept).read_pages(&format!("{}{path}", self.prefix), parameters).await
    }

    pub async fn get(&self, resource: &Resource, key: &Key) -> Answer<Option<Value>> {
        match self.read(&resource.path(key), JSON).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn list(&self, resource: &Resource, namespace: &str) -> Answer<Vec<Value>> {
        Ok(objects_of(self.read_pages(&resource.collection(namespace), &[], JSON).await?, resource))
    }

    /// Whether the cluster has the named object and that is not scaled to zero, or with no name, an object with these labels.
    pub async fn has_pods_of(&self, resource: &Resource, namespace: &str, name: &str, labels: &str) -> Answer<bool> {
        if !name.is_empty() {
            return Ok(self
                .get(resource, &Key::new(namespace, name))
                .await?
                .is_some_and(|it| it["spec"]["replicas"] != 0));
        }
        let path = with_query(&resource.collection(namespace), &[("labelSelector", labels), ("limit", "1")]);
        Ok(!objects_of(self.read(&path, JSON).await?, resource).is_empty())
    }

    /// Whether the caller may list a resource in all namespaces.
    pub async fn may_list(&self, resource: &Resource) -> Answer<bool> {
        match self.read(&with_query(&resource.collection(""), &[("limit", "1")]), JSON).await {
            Err(error) if error.code() == Some(403) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    pub async fn create(&self, resource: &Resource, object: &Value, dry_run: bool) -> Answer<()> {
        let collection = format!("{}{}", self.prefix, resource.collection(text(&object["metadata"]["namespace"])));
        let path =
            with_query(&collection, &[("fieldManager", "convoyctl"), ("dryRun", if dry_run { "All" } else { "" })]);
        Client::successful(self.client.send(Client::request(Method::POST, &path, object)?).await?).map(drop)
    }
}

/// Returns the items of a list with `apiVersion` and `kind` set, which the server omits for built-in kinds.
pub(crate) fn objects_of(mut list: Value, resource: &Resource) -> Vec<Value> {
    let Some(Value::Array(mut objects)) = list.get_mut("items").map(Value::take) else { return Vec::new() };
    for fields in objects.iter_mut().filter_map(Value::as_object_mut) {
        fields.insert("apiVersion".into(), resource.api_version.as_str().into());
        fields.insert("kind".into(), resource.kind.as_str().into());
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_stays_one_parameter() {
        assert_eq!(
            with_query("/p", &[("labelSelector", "a=b&watch=1"), ("continue", "")]),
            "/p?labelSelector=a%3Db%26watch%3D1"
        );
    }
}
