//! Replaces a push member's tokens, and revokes the old ones.
//!
//! The new tokens are stored on the hub before the old ones are revoked, so a run that stops half-way loses no access.

use convoy_api::loose::text;
use convoy_api::{Cluster, Metadata, SyncMode};
use convoy_member_client::Account;
use convoy_runtime::Resource;
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use kube::api::PostParams;
use serde::Deserialize;
use serde_json::json;

use crate::Error;
use crate::access::Access;
use crate::created::Created;
use crate::server::Server;
use crate::tokens::claims_of;

/// A request for new tokens.
#[derive(Clone, Debug, Default)]
pub struct Rotate {
    pub name: String,
    pub permanent_tokens: bool,
    /// Accepts a member that has neither the Cluster's id nor its address.
    pub force: bool,
}

impl Rotate {
    /// Without `member`, the hub's present token is used to get the new ones. Returns warnings.
    pub async fn run(&self, hub: Config, member: Option<Config>) -> Result<Vec<String>, Error> {
        let hub = Server::new("hub", hub)?;
        let clusters = hub.typed_clusters().await?;
        let cluster = clusters
            .iter()
            .find(|it| it.metadata.name() == self.name)
            .ok_or_else(|| Error::NotJoined(self.name.clone()))?;
        if cluster.spec.sync_mode == SyncMode::Pull {
            return Err(Error::HasNoTokens(self.name.clone()));
        }
        let (Some(manager), Some(impersonator)) = (&cluster.spec.secret_ref, &cluster.spec.impersonator_secret_ref)
        else {
            return Err(Error::NotMadeByJoin(self.name.clone()));
        };
        let stored_login = async || {
            let access = convoy_member_client::Access::read(&hub.client, &cluster.spec, Account::Manager).await?;
            access.config()
        };
        let needs_login = |cause: &dyn std::fmt::Display| Error::NeedsKubeconfig {
            name: self.name.clone(),
            cause: cause.to_string(),
        };
        let is_given = member.is_some();
        let mut config = match member {
            Some(config) => config,
            None => stored_login().await.map_err(|error| needs_login(&error))?,
        };
        let member = Server::new("member", config.clone())?;
        let id = member.id().await.map_err(|error| if is_given { error } else { needs_login(&error) })?;
        let changes = self.check_identity(cluster, &clusters, &id, &config)?;

        let access = Access::new(&member, &manager.namespace, &self.name);
        let mut created = Created::default();
        let credentials =
            match access.issue(&config, self.permanent_tokens || !hub.is_convoys().await?, &mut created).await {
                Ok(credentials) => credentials,
                Err(cause) => return Err(created.undo(cause).await),
            };
        for (reference, data) in [manager, impersonator].into_iter().zip(&credentials.data) {
            let secret = hub.object::<Secret>(&reference.namespace, &reference.name);
            if secret.get().await?.is_some() {
                secret.patch(&json!({"data": data})).await?;
            } else {
                secret.create(&secret.labelled(json!({"data": data})), &PostParams::default()).await?;
            }
        }
        if let Some(spec) = changes {
            hub.object::<Cluster>("", &self.name).patch(&json!({"spec": spec})).await?;
        }
        if !is_given {
            // The login that was used so far is among those to be revoked.
            config = stored_login().await.map_err(|error| needs_login(&error))?;
        }
        let access = Access::new(&Server::new("member", config)?, &manager.namespace, &self.name);
        Ok(access.revoke_tokens(Some(&credentials)).await?.into_iter().chain(credentials.warning).collect())
    }

    /// Returns what to change in the Cluster's spec for a member that has been rebuilt.
    fn check_identity(
        &self,
        cluster: &Cluster,
        all: &[Cluster],
        id: &str,
        config: &Config,
    ) -> Result<Option<serde_json::Value>, Error> {
        if let Some(other) = all.iter().find(|other| other.spec.id == id && other.metadata.name() != self.name) {
            return Err(Error::AlreadyJoined {
                id: id.to_owned(),
                name: self.name.clone(),
                existing: other.metadata.name().to_owned(),
            });
        }
        let address = convoy_kubeconfig::endpoint(config);
        if cluster.spec.id == id {
            Ok(None)
        } else if cluster.spec.api_endpoint.trim_end_matches('/') == address {
            Ok(Some(json!({"id": id})))
        } else if self.force {
            Ok(Some(json!({"id": id, "apiEndpoint": address, "tlsServerName": config.tls_server_name})))
        } else {
            Err(Error::MaybeRebuilt { server: address, name: self.name.clone() })
        }
    }
}

/// The push members whose tokens expire, each with its expiry.
pub async fn expiring_members(hub: Config) -> Result<Vec<(String, jiff::Timestamp)>, Error> {
    let (hub, mut found) = (Server::new("hub", hub)?, Vec::new());
    for cluster in hub.typed_clusters().await? {
        let Some(reference) = cluster.spec.secret_ref.filter(|_| cluster.spec.sync_mode == SyncMode::Push) else {
            continue;
        };
        let secret = hub.object::<Secret>(&reference.namespace, &reference.name).get().await?;
        let claims = secret.and_then(|secret| claims_of(text(&secret.data["data"]["token"])));
        found.extend(claims.map(|claims| (cluster.metadata.name().to_owned(), claims.expires)));
    }
    Ok(found)
}

impl Server {
    /// Whether the hub is Convoy's. Karmada renews no token.
    pub(crate) async fn is_convoys(&self) -> Result<bool, Error> {
        let path = format!("/apis/{}", Resource::clusters().api_version);
        Ok(self.client.find::<serde::de::IgnoredAny>(&path).await.map_err(self.failed("discover the APIs"))?.is_some())
    }

    /// On Convoy's hub this works while `convoy hub` is down.
    async fn typed_clusters(&self) -> Result<Vec<Cluster>, Error> {
        let resource = if self.is_convoys().await? { Resource::clusters() } else { Resource::of::<Cluster>() };
        let all = self.client.list(&resource.collection(""), "").await.map_err(self.failed("list the clusters"))?;
        Ok(all.iter().filter_map(|cluster| Cluster::deserialize(cluster).ok()).collect())
    }
}
