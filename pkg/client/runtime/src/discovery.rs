//! What an API server serves, from its aggregated discovery documents.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{ApiEnablement, EnabledResource, GroupVersionKind};
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Method, StatusCode};
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList, APIVersionDiscovery};
use parking_lot::RwLock;
use serde_json::Value;

use crate::{Client, Error, Resource};

#[derive(Clone, Debug, PartialEq)]
struct Served {
    resource: Resource,
    /// Whether the resource can be listed, watched and deleted.
    manageable: bool,
    has_status: bool,
    short_names: Vec<String>,
}

/// One discovery document: the core group's, or that of all the others.
#[derive(Clone, Debug, Default, PartialEq)]
struct Listing {
    etag: Option<HeaderValue>,
    by_version: BTreeMap<String, Vec<Served>>,
    stale: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog([Listing; 2]);

impl Catalog {
    /// The resource of a kind that can be watched and deleted.
    pub fn resource(&self, kind: &GroupVersionKind) -> Option<&Resource> {
        self.find(kind).map(|served| &served.resource)
    }

    pub fn has_status(&self, kind: &GroupVersionKind) -> bool {
        self.find(kind).is_some_and(|served| served.has_status)
    }

    /// The group versions whose server did not answer. Their last known resources are kept.
    pub fn stale(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|listing| &listing.stale).map(String::as_str)
    }

    /// A kind at the most stable and recent version at which it is served.
    pub fn any_version(&self, group: &str, kind: &str) -> Option<&Resource> {
        let served = self.0.iter().flat_map(|listing| listing.by_version.values()).flatten();
        let resources = served.filter(|served| served.manageable).map(|served| &served.resource);
        resources
            .filter(|resource| resource.kind == kind && convoy_api::split_api_version(&resource.api_version).0 == group)
            .max_by_key(|it| maturity(it))
    }

    /// Each kind that can be watched, at the version that [`Self::any_version`] gives.
    pub fn preferred(&self) -> impl Iterator<Item = &Resource> {
        let served = self.0.iter().flat_map(|listing| listing.by_version.values()).flatten();
        let mut resources: Vec<_> = served.filter(|served| served.manageable).map(|served| &served.resource).collect();
        resources.sort_by_cached_key(|it| maturity(it));
        let by_kind =
            resources.into_iter().map(|it| ((convoy_api::split_api_version(&it.api_version).0, &it.kind), it));
        by_kind.collect::<BTreeMap<_, _>>().into_values()
    }

    /// Each kind that lives in namespaces, at one of its versions.
    pub fn namespaced(&self) -> Vec<&Resource> {
        self.preferred().filter(|resource| resource.namespaced).collect()
    }

    /// The resource that a person means by a kind, a plural or a short name, with or without `.VERSION` and `.GROUP`.
    pub fn named(&self, text: &str) -> Option<&Resource> {
        let text = text.to_lowercase();
        let (name, qualifier) = text.split_once('.').unwrap_or((&text, ""));
        let served = self.0.iter().flat_map(|listing| listing.by_version.values()).flatten();
        let in_group = served.filter(|served| served.manageable).filter(|served| {
            let (group, version) = convoy_api::split_api_version(&served.resource.api_version);
            ["", group, version, &format!("{version}.{group}")].contains(&qualifier)
        });
        let in_full = |it: &&Served| it.resource.plural == name || it.resource.kind.eq_ignore_ascii_case(name);
        let in_short = |it: &&Served| it.short_names.iter().any(|short| short == name);
        in_group.clone().find(in_full).or_else(|| in_group.clone().find(in_short)).map(|served| &served.resource)
    }

    /// Sorted by group version, then name.
    pub fn enablements(&self) -> Vec<ApiEnablement> {
        let enabled = |served: &Served| EnabledResource {
            name: served.resource.plural.clone(),
            kind: served.resource.kind.clone(),
        };
        let versions: BTreeMap<_, _> = self.0.iter().flat_map(|listing| &listing.by_version).collect();
        let apis = versions.into_iter().map(|(version, served)| ApiEnablement {
            group_version: version.clone(),
            resources: served.iter().map(enabled).collect(),
        });
        apis.collect()
    }

    fn find(&self, kind: &GroupVersionKind) -> Option<&Served> {
        let served = self.0.iter().filter_map(|listing| listing.by_version.get(&kind.api_version)).flatten();
        served.filter(|served| served.manageable).find(|served| served.resource.kind == kind.kind)
    }
}

fn maturity(resource: &Resource) -> impl Ord + use<> {
    kube::core::Version::parse(convoy_api::split_api_version(&resource.api_version).1).priority()
}

pub struct Discovery {
    client: Client,
    catalog: RwLock<Arc<Catalog>>,
    /// Signalled by whoever has had the server serve a new kind, for whoever publishes the catalog.
    pub gained_kinds: tokio::sync::Notify,
}

impl Discovery {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), catalog: RwLock::default(), gained_kinds: tokio::sync::Notify::new() }
    }

    /// The last answer, which is empty before the first [`Discovery::refresh`].
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().clone()
    }

    /// Cheap when nothing has changed: the server answers 304.
    pub async fn refresh(&self) -> Result<Arc<Catalog>, Error> {
        let known = self.catalog();
        let [known_core, known_groups] = &known.0;
        let (core, groups) = tokio::try_join!(self.fetch("/api", known_core), self.fetch("/apis", known_groups))?;
        if core.is_none() && groups.is_none() {
            return Ok(known);
        }
        let listings = [core.unwrap_or_else(|| known_core.clone()), groups.unwrap_or_else(|| known_groups.clone())];
        let catalog = Arc::new(Catalog(listings));
        *self.catalog.write() = catalog.clone();
        Ok(catalog)
    }

    async fn fetch(&self, path: &str, known: &Listing) -> Result<Option<Listing>, Error> {
        let mut request = Client::request(Method::GET, path, &Value::Null)?;
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static(ACCEPT_AGGREGATED_DISCOVERY_V2));
        if let Some(etag) = &known.etag {
            request.headers_mut().insert(IF_NONE_MATCH, etag.clone());
        }
        let response = self.client.send(request).await?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        let mut listing = Listing { etag: response.headers().get(ETAG).cloned(), ..Listing::default() };
        let document: APIGroupDiscoveryList = serde_json::from_slice(&Client::successful(response)?)?;
        if document.items.is_empty() {
            return Err(Error::Decode("no aggregated discovery; Kubernetes 1.27 or later is needed".into()));
        }
        for group in document.items {
            let name = group.metadata.and_then(|meta| meta.name).unwrap_or_default();
            for version in group.versions {
                let api_version = format!("{name}/{}", version.version.as_deref().unwrap_or_default());
                let api_version = api_version.trim_start_matches('/').to_owned();
                if version.freshness.as_deref() == Some("Stale") {
                    if let Some(old) = known.by_version.get(&api_version) {
                        listing.by_version.insert(api_version.clone(), old.clone());
                    }
                    listing.stale.push(api_version);
                } else {
                    listing.by_version.insert(api_version.clone(), served_by(&api_version, version));
                }
            }
        }
        Ok(Some(listing))
    }
}

fn served_by(api_version: &str, version: APIVersionDiscovery) -> Vec<Served> {
    let served = version.resources.into_iter().filter_map(|found| {
        Some(Served {
            manageable: ["list", "watch", "delete"].iter().all(|verb| found.verbs.iter().any(|given| given == verb)),
            has_status: found.subresources.iter().any(|sub| sub.subresource.as_deref() == Some("status")),
            short_names: found.short_names,
            resource: Resource {
                api_version: api_version.to_owned(),
                kind: found.response_kind?.kind.filter(|kind| !kind.is_empty())?,
                plural: found.resource?,
                namespaced: found.scope.as_deref() == Some("Namespaced"),
            },
        })
    });
    let mut served: Vec<_> = served.collect();
    served.sort_by(|a, b| a.resource.plural.cmp(&b.resource.plural));
    served
}
