//! Exchanges a bootstrap token for an agent's client certificate. The hub creates the Cluster and grants the agent its
//! RBAC permissions.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::{ClusterSpec, Metadata, keys, names};
use convoy_pki::SigningRequest;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::Config;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::token::random_text;
use super::{Token, trust};
use crate::Error;
use crate::access::check_cluster_name;
use crate::server::Server;

pub struct Bootstrap {
    pub name: String,
    /// `HOST:PORT` of the hub's API server.
    pub address: String,
    pub token: Token,
    /// The hub's CA must have one of these hashes. If there are none, any server that knows the token is trusted.
    pub pins: Vec<String>,
    /// The new Cluster's API endpoint, provider, region and zones.
    pub described: ClusterSpec,
    pub certificate_lifetime: Duration,
    /// How long to wait for each step: the hub's signature for the token, and then the certificate.
    pub timeout: Duration,
}

impl Bootstrap {
    /// Obtains the certificate, and returns the kubeconfig with which the agent reaches the hub.
    pub async fn run(&self, member: Config) -> Result<String, Error> {
        self.check()?;
        let id = Server::new("member", member)?.id().await?;
        self.certify(self.trust().await?, id).await
    }

    pub(super) fn check(&self) -> Result<Config, Error> {
        check_cluster_name(&self.name)?;
        let is_pin = |hex: &str| hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        if let Some(wrong) = self.pins.iter().find(|pin| !pin.strip_prefix("sha256:").is_some_and(is_pin)) {
            return Err(Error::InvalidPin(wrong.clone()));
        }
        let address = self.address.trim_start_matches("https://");
        let invalid = || Error::InvalidAddress(self.address.clone());
        if address.contains("://") || address.contains('@') {
            return Err(invalid());
        }
        format!("https://{address}").parse().map(Config::new).map_err(|_| invalid())
    }

    /// Verifies the hub. Returns a configuration that logs in to it with the token, and its CA certificates as PEM.
    pub(super) async fn trust(&self) -> Result<(Config, String), Error> {
        let mut hub = self.check()?;
        let authorities = trust::discover(&hub, &self.token, &self.pins, self.timeout).await?;
        hub.root_cert = Some(authorities.iter().map(|authority| authority.contents().to_vec()).collect());
        hub.auth_info.token = Some(self.token.expose().into());
        Ok((hub, pem::encode_many(&authorities)))
    }

    pub(super) async fn certify(&self, (hub, authorities): (Config, String), id: String) -> Result<String, Error> {
        // Karmada approves only a request that has the agents' group alone.
        let server = Server::new("hub", hub.clone())?;
        let identity = server.is_convoys().await?.then(|| names::agent_identity_prefix(&self.name) + &random_text(16));
        let (request_pem, key_pem) =
            SigningRequest::generate(&names::agent_user(&self.name), keys::AGENT_GROUP, identity.as_deref())?;
        let name = format!("{}-{}", self.name, random_text(5));
        let request = server.object::<CertificateSigningRequest>("", &name);
        let mut body = request.with(json!({"spec": {
            "request": BASE64_STANDARD.encode(request_pem), "signerName": keys::CLIENT_SIGNER,
            "usages": ["digital signature", "client auth"], "expirationSeconds": self.certificate_lifetime.as_secs(),
        }}));
        body.metadata
            .set_annotation(keys::CLUSTER_SPEC, Some(&json!(ClusterSpec { id, ..self.described.clone() }).to_string()));
        request.create(&body, &PostParams::default()).await?;

        let answer = |live: Option<DynamicObject>| {
            let status = live?.data["status"].take();
            let refusal = status["conditions"].as_array().into_iter().flatten().find(|it| it["type"] != "Approved");
            let refusal = refusal.map(|it| Err(it["message"].as_str().unwrap_or("it was denied").to_owned()));
            refusal.or_else(|| {
                String::from_utf8(BASE64_STANDARD.decode(status["certificate"].as_str()?).ok()?).ok().map(Ok)
            })
        };
        let unanswered =
            || Err("it must be approved by `convoy hub`, and signed by the hub's csrsigning controller".to_owned());
        let certificate = request.wait_for(self.timeout, answer).await?.unwrap_or_else(unanswered);
        let certificate = certificate.map_err(|reason| Error::NoCertificate { request: name, reason })?;
        Ok(convoy_kubeconfig::for_server(
            &convoy_kubeconfig::endpoint(&hub),
            &authorities,
            Some((&certificate, &key_pem)),
        ))
    }
}
