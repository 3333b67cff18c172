//! Joins a member: an account in it, that account's token on the hub, and last the Cluster.
//!
//! All that can be checked is checked before the first write. If a write fails, what this run created is deleted.

use convoy_api::{Cluster, ClusterSpec, Labels, Metadata, SecretReference, SyncMode, keys};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Config;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use crate::Error;
use crate::access::{Access, check_cluster_name, check_namespace_name};
use crate::created::{Created, ensure_namespace};
use crate::server::{Object, Server, is_labelled};

/// A request to add a push member.
#[derive(Clone, Debug)]
pub struct Join {
    pub name: String,
    /// The namespace of the service accounts in the member, and of the Secrets with their tokens on the hub.
    pub namespace: String,
    pub provider: String,
    pub region: String,
    pub zones: Vec<String>,
    /// The proxy through which the hub is to reach the member.
    pub proxy_url: Option<String>,
    /// Annotations to put on the Cluster object.
    pub annotations: Labels,
    /// Stores tokens that never expire. A hub that Karmada runs always gets those, because it renews none.
    pub permanent_tokens: bool,
    /// Makes every check and writes nothing.
    pub dry_run: bool,
}

impl Join {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            namespace: keys::CLUSTER_NAMESPACE.to_owned(),
            provider: String::new(),
            region: String::new(),
            zones: Vec::new(),
            proxy_url: None,
            annotations: Labels::new(),
            permanent_tokens: false,
            dry_run: false,
        }
    }

    /// Returns a warning if the member caps the lifetime of tokens.
    pub async fn run(&self, hub: Config, config: Config) -> Result<Option<String>, Error> {
        check_cluster_name(&self.name)?;
        check_namespace_name(&self.namespace)?;
        let mut spec = self.spec(&config)?;
        let hub = Server::new("hub", hub)?;
        let member = Server::new("member", config.clone())?;
        let clusters = hub.clusters().await?;
        spec.id = member.id().await?;
        self.check_unique(&spec.id, &clusters)?;
        for secret in self.hub_secrets(&hub) {
            check_replaceable(&secret, &clusters).await?;
        }
        let cluster = hub.object::<Cluster>("", &self.name);
        let mut body = cluster.with(json!({"spec": spec}));
        body.metadata.annotations = Some(self.annotations.clone());
        cluster.create(&body, &PostParams { dry_run: true, ..PostParams::default() }).await?;
        if self.dry_run {
            return Ok(None);
        }

        let mut created = Created::default();
        match self.write((&member, &config), &cluster, &body, &mut created).await {
            Ok(warning) => Ok(warning),
            Err(cause) => Err(created.undo(cause).await),
        }
    }

    fn spec(&self, member: &Config) -> Result<ClusterSpec, Error> {
        if member.cluster_url.scheme_str() != Some("https") {
            return Err(Error::NotHttps { endpoint: convoy_kubeconfig::endpoint(member) });
        }
        let [secret_ref, impersonator_secret_ref] =
            self.secret_names().map(|name| Some(SecretReference { namespace: self.namespace.clone(), name }));
        Ok(ClusterSpec {
            sync_mode: SyncMode::Push,
            api_endpoint: convoy_kubeconfig::endpoint(member),
            secret_ref,
            impersonator_secret_ref,
            insecure_skip_tls_verification: member.accept_invalid_certs,
            tls_server_name: member.tls_server_name.clone().unwrap_or_default(),
            proxy_url: self.proxy_url.clone().unwrap_or_default(),
            provider: self.provider.clone(),
            region: self.region.clone(),
            zones: self.zones.clone(),
            ..ClusterSpec::default()
        })
    }

    fn secret_names(&self) -> [String; 2] {
        [self.name.clone(), format!("{}-impersonator", self.name)]
    }

    fn hub_secrets(&self, hub: &Server) -> [Object; 2] {
        self.secret_names().map(|name| hub.object::<Secret>(&self.namespace, &name))
    }

    fn check_unique(&self, id: &str, clusters: &[DynamicObject]) -> Result<(), Error> {
        match clusters.iter().find(|other| other.metadata.name() == self.name || other.data["spec"]["id"] == id) {
            None => Ok(()),
            Some(other) => Err(Error::AlreadyJoined {
                id: id.to_owned(),
                name: self.name.clone(),
                existing: other.metadata.name().to_owned(),
            }),
        }
    }

    async fn write(
        &self,
        (member, config): (&Server, &Config),
        cluster: &Object,
        body: &DynamicObject,
        created: &mut Created,
    ) -> Result<Option<String>, Error> {
        let access = Access::new(member, &self.namespace, &self.name);
        let is_permanent = self.permanent_tokens || !cluster.server.is_convoys().await?;
        let credentials = access.issue(config, is_permanent, created).await?;

        // A failed join does not delete the namespace on the hub, because a concurrent join may have begun to use it.
        ensure_namespace(&cluster.server.object::<Namespace>("", &self.namespace), &mut Created::default()).await?;
        // The Secrets go first, so that the hub's first probe of the new Cluster succeeds.
        let secrets = self.hub_secrets(&cluster.server);
        for (secret, data) in secrets.iter().zip(&credentials.data) {
            // A stale Secret is replaced, not edited: the garbage collector may be about to delete it.
            secret.delete().await?;
            created.create(secret, &secret.labelled(json!({"data": data}))).await?;
        }
        let uid = created.create(cluster, body).await?.metadata.uid;
        let owner = json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "name": self.name, "uid": uid,
            "controller": true, "blockOwnerDeletion": true,
        });
        for secret in &secrets {
            secret.patch(&json!({"metadata": {"ownerReferences": [owner]}})).await?;
        }
        Ok(credentials.warning)
    }
}

/// Fails unless the Secret is absent or was left behind by an earlier join. Any other Secret must not be overwritten.
async fn check_replaceable(secret: &Object, clusters: &[DynamicObject]) -> Result<(), Error> {
    let in_use = |owner| Err(Error::SecretInUse { secret: secret.path(), owner });
    let reference = json!({"namespace": secret.namespace, "name": secret.name});
    let refers = |cluster: &&DynamicObject| {
        ["secretRef", "impersonatorSecretRef"].iter().any(|field| cluster.data["spec"][field] == reference)
    };
    if let Some(cluster) = clusters.iter().find(refers) {
        return in_use(format!("cluster {}", cluster.metadata.name()));
    }
    let Some(live) = secret.get().await? else { return Ok(()) };
    let mut keys = live.data["data"].as_object().into_iter().flat_map(|data| data.keys());
    if is_labelled(&live) || keys.all(|key| key == "token" || key == "caBundle") {
        return Ok(());
    }
    in_use("something else".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(server: &str) -> Config {
        Config::new(server.parse().unwrap())
    }

    #[test]
    fn a_member_without_tls_is_refused() {
        assert!(matches!(Join::new("east").spec(&config("http://east.example")), Err(Error::NotHttps { .. })));
    }

    #[test]
    fn the_endpoint_keeps_its_path_and_loses_its_password() {
        let spec = Join::new("east").spec(&config("https://me:secret@east.example:6443/k8s/east/")).unwrap();
        assert_eq!(spec.api_endpoint, "https://east.example:6443/k8s/east");
    }

    #[test]
    fn neither_a_name_nor_a_member_joins_twice() {
        let joined = [serde_json::from_value(json!({"metadata": {"name": "east"}, "spec": {"id": "1"}})).unwrap()];
        assert!(Join::new("east").check_unique("2", &joined).is_err());
        assert!(Join::new("west").check_unique("1", &joined).is_err());
        assert!(Join::new("west").check_unique("2", &joined).is_ok());
    }
}
