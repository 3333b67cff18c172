//! Reads and deletes the objects that Convoy has kept in a member, with the caller's own RBAC permissions there.

use std::sync::Arc;

use convoy_api::loose::text;
use convoy_api::{Cluster, GroupVersionKind, Leftover, Metadata, ObjectMeta, keys};
use convoy_runtime::{Catalog, Client, ClientOptions, Delete, Discovery, Key, Resource};
use convoy_storage::{CLAIM, DEFINITION, NAMESPACE, is_kind};
use convoy_storage_client::MemberApi;
use serde_json::Value;

use crate::{Error, Hub};

pub struct MemberLeftovers {
    cluster: String,
    client: Client,
    catalog: Arc<Catalog>,
}

/// A leftover that the user has named, as it is now.
pub struct Doomed {
    pub leftover: Leftover,
    /// What else its deletion would harm.
    pub objection: Option<String>,
    resource: Resource,
    meta: ObjectMeta,
}

fn failed(cluster: &str, action: impl Into<String>) -> impl FnOnce(convoy_runtime::Error) -> Error {
    |cause| Error::InMember { cluster: cluster.to_owned(), action: action.into(), cause }
}

impl Hub {
    /// The named cluster, or all of them.
    pub async fn clusters(&self, name: Option<&str>) -> Result<Vec<Cluster>, Error> {
        let listed = self.list(&Resource::clusters(), "", name.unwrap_or_default()).await?;
        let clusters: Vec<Cluster> = listed.into_iter().filter_map(|it| serde_json::from_value(it).ok()).collect();
        match name {
            Some(name) if clusters.is_empty() => Err(Error::NotAMember(name.to_owned())),
            _ => Ok(clusters),
        }
    }
}

impl MemberLeftovers {
    /// Connects directly to the member. `config` is the member's kubeconfig, not the hub's.
    pub async fn connect(config: &kube::Config, cluster: &str) -> Result<Self, Error> {
        let client = Client::new(config, &ClientOptions::default()).map_err(failed(cluster, "set up a client"))?;
        let catalog = Discovery::new(&client).refresh().await.map_err(failed(cluster, "discover the APIs"))?;
        Ok(Self { cluster: cluster.to_owned(), client, catalog })
    }

    pub async fn through_proxy(hub: &kube::Config, cluster: &str) -> Result<Self, Error> {
        let path = Resource::of::<Cluster>().path(&Key::new("", cluster));
        let url = format!("{}{path}/proxy", hub.cluster_url.to_string().trim_end_matches('/'));
        let mut config = hub.clone();
        config.cluster_url = url.parse().map_err(|_| Error::NotAMember(cluster.to_owned()))?;
        Self::connect(&config, cluster).await
    }

    fn api(&self) -> MemberApi<'_> {
        MemberApi { client: &self.client, catalog: &self.catalog }
    }

    pub async fn list(&self) -> Result<Vec<Leftover>, Error> {
        self.api().leftovers().await.map_err(failed(&self.cluster, "list the leftovers"))
    }

    /// The one of `leftovers` that `name` means: NAME, KIND/NAME, NAMESPACE/NAME or KIND/NAMESPACE/NAME.
    pub fn named<'a>(&self, leftovers: &'a [Leftover], name: &str) -> Result<&'a Leftover, Error> {
        let (parts, cluster): (Vec<_>, _) = (name.split('/').collect(), self.cluster.clone());
        let is_kind = |it: &Leftover, kind: &str| self.catalog.named(kind).is_some_and(|found| found.kind == it.kind);
        let matches = leftovers.iter().filter(|it| match parts[..] {
            [name] => it.name == name,
            [first, name] => it.name == name && (is_kind(it, first) || it.namespace == first),
            [kind, namespace, name] => it.name == name && it.namespace == namespace && is_kind(it, kind),
            _ => false,
        });
        match matches.collect::<Vec<_>>()[..] {
            [] => Err(Error::NoSuchLeftover { cluster, name: name.to_owned() }),
            [only] => Ok(only),
            ref several => Err(Error::AmbiguousLeftover {
                name: name.to_owned(),
                candidates: several.iter().map(ToString::to_string).collect(),
            }),
        }
    }

    /// Reads the leftover again, since a workload may have taken it back, and looks at what depends on it.
    pub async fn examine(&self, leftover: &Leftover) -> Result<Doomed, Error> {
        let gone = || Error::NoSuchLeftover { cluster: self.cluster.clone(), name: leftover.to_string() };
        let resource =
            self.catalog.resource(&GroupVersionKind::new(&leftover.api_version, &leftover.kind)).ok_or_else(gone)?;
        let read = self.client.get(resource, &Key::new(&leftover.namespace, &leftover.name)).await;
        let live = read.map_err(failed(&self.cluster, format!("read {leftover}")))?;
        let live = live.filter(|live| live.meta.label(keys::LEFTOVER).is_some()).ok_or_else(gone)?;
        let objection = self.objection(leftover, &live.json.parse().unwrap_or_default()).await;
        let objection = objection.map_err(failed(&self.cluster, format!("see what depends on {leftover}")))?;
        Ok(Doomed { leftover: leftover.clone(), objection, resource: resource.clone(), meta: live.meta })
    }

    async fn objection(&self, leftover: &Leftover, object: &Value) -> Result<Option<String>, convoy_runtime::Error> {
        let is = |kind| is_kind(&leftover.api_version, &leftover.kind, kind);
        let contents = if is(NAMESPACE) {
            self.api().contents_of_namespace(&leftover.name, &self.cluster).await?
        } else if is(DEFINITION) {
            self.api().contents_of_definition(object, &self.cluster).await?.0
        } else if is(CLAIM) {
            let pods = self.api().pods_with_claims(&leftover.namespace).await?;
            let user = pods.iter().find(|(pod, mounted)| {
                let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
                mounted.contains(&leftover.name) && !has_ended && pod["metadata"]["deletionTimestamp"].is_null()
            });
            return Ok(user.map(|(pod, _)| format!("pod {} uses it", text(&pod["metadata"]["name"]))));
        } else {
            let claim = text(&object["spec"]["claimRef"]["name"]);
            return Ok((object["status"]["phase"] == "Bound").then(|| format!("claim {claim} is bound to it")));
        };
        Ok((!contents.is_empty()).then(|| format!("that would also delete {contents}")))
    }

    /// Fails if the object has changed since it was examined.
    pub async fn delete(&self, doomed: &Doomed) -> Result<(), Error> {
        let deleted = self.client.delete(&doomed.resource, Delete::Unchanged(&doomed.meta)).await;
        deleted.map(drop).map_err(failed(&self.cluster, format!("delete {}", doomed.leftover)))
    }
}
