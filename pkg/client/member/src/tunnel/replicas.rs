//! Reaches a tunnel that another hub replica holds.
//!
//! The replica that holds a tunnel writes its address into a Lease that agents have no permission to change. Replicas
//! authenticate each other by their serving certificates, which are signed by the same authority.

use std::net::SocketAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::{Cluster, Metadata, ObjectMeta, TemplateReference, keys};
use convoy_pki::Credential;
use convoy_runtime::{Client, ClientOptions, Error, Key, Resource};
use hyper::upgrade::Upgraded;
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::RwLock;
use serde_json::json;

use super::hub::not_connected;
use super::{Service, upgrade};
use crate::access::certificates;

/// The name in each replica's certificate, which is that of their Service.
pub const REPLICA_NAME: &str = "convoy-hub.karmada-system.svc";
/// The path at which a replica serves its tunnels to other replicas. It is followed by a Cluster's uid and the name of
/// a [`Service`].
pub const REPLICA_PATH: &str = "/replica/tunnels";

pub(super) struct Replicas {
    hub: Client,
    /// This replica's certificate and key, and the certificate of the authority.
    identity: RwLock<Option<(Credential, String)>>,
}

fn lease(uid: &str) -> Key {
    Key::new(keys::SYSTEM_NAMESPACE, &format!("convoy-tunnel-{uid}"))
}

impl Replicas {
    pub fn new(hub: &Client) -> Self {
        Self { hub: hub.clone(), identity: RwLock::default() }
    }

    pub fn identify_as(&self, credential: &Credential, authority_pem: &str) {
        *self.identity.write() = Some((credential.clone(), authority_pem.to_owned()));
    }

    pub async fn announce(&self, cluster: &ObjectMeta, here: SocketAddr) -> Result<(), Error> {
        let owner = TemplateReference::new(&Resource::of::<Cluster>().gvk(), cluster).as_controller();
        let record = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"holderIdentity": here.to_string()}});
        self.hub.apply(&Resource::of::<Lease>(), &lease(cluster.uid()), &record).await.map(drop)
    }

    pub async fn holder(&self, uid: &str) -> Result<Option<String>, Error> {
        let found = self.hub.get(&Resource::of::<Lease>(), &lease(uid)).await?;
        Ok(found.map(|raw| raw.decode::<Lease>()).transpose()?.and_then(|lease| lease.spec?.holder_identity))
    }

    pub async fn dial(&self, uid: &str, service: Service) -> Result<Upgraded, Error> {
        let holder = self.holder(uid).await?.ok_or_else(not_connected)?;
        let stream = upgrade(&self.connect(&holder)?, &format!("{REPLICA_PATH}/{uid}/{}", service.name())).await;
        stream.map_err(|error| match error {
            Error::Api(_) => error,
            _ => Error::Transport(format!("the hub replica {holder}, which had its tunnel, does not answer: {error}")),
        })
    }

    fn connect(&self, address: &str) -> Result<Client, Error> {
        let (credential, authority) = self.identity.read().clone().ok_or_else(not_connected)?;
        let mut config = kube::Config::new(format!("https://{address}").parse().map_err(|it| Error::transport(&it))?);
        config.tls_server_name = Some(REPLICA_NAME.to_owned());
        config.root_cert = Some(certificates(authority.as_bytes())?);
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(credential.cert_pem));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(credential.key_pem).into());
        Client::new(&config, &ClientOptions { http1_only: true, ..ClientOptions::default() })
    }
}
