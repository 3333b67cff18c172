//! Renews the agent's client certificate, uses the new one at once, and stores it for the next start.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::{keys, names};
use convoy_pki::{Credential, Facts, SigningRequest};
use convoy_runtime::{Client, Delete, Key, Resource};
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use serde_json::json;

use crate::{Error, HubLogin, Server, doing};

/// Kubernetes does not sign a certificate with a shorter lifetime.
const SHORTEST_LIFETIME: Duration = Duration::from_mins(10);
const ANSWER_TIMEOUT: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct Renewal {
    pub check_period: Duration,
    /// The certificate is renewed when no more than this fraction of its lifetime is left.
    pub threshold: f64,
    /// The member's namespace that holds the Secret with the kubeconfig, if such a Secret exists.
    pub secret_namespace: String,
}

impl Renewal {
    pub(crate) async fn keep(
        &self,
        login: &HubLogin,
        mut config: Config,
        cluster: &str,
        hub: &Server,
        member: &Client,
    ) {
        let Some(mut current) = certificate_of(&config).filter(|it| it.common_name == names::agent_user(cluster))
        else {
            return tracing::info!("the login to the hub is not an agent's certificate, so it is not renewed");
        };
        let mut unsaved = None;
        loop {
            let check = async {
                let left = current.expires.duration_since(Timestamp::now()).as_secs_f64();
                if left <= self.threshold * current.lifetime.as_secs_f64() {
                    let renewed = request(&hub.control, cluster, &current).await?;
                    config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&renewed.cert_pem));
                    config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&renewed.key_pem).into());
                    hub.control
                        .reconfigure(&config)
                        .and_then(|()| hub.streams.reconfigure(&config))
                        .map_err(doing("use the new certificate"))?;
                    current = Facts::of(&renewed.cert_pem)?;
                    tracing::info!(expires = %current.expires, "renewed the certificate");
                    unsaved = Some(renewed);
                }
                if let Some(credential) = &unsaved {
                    self.save(login, credential, member).await?;
                    unsaved = None;
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = check.await {
                tracing::warn!(%error, expires = %current.expires, "cannot renew the certificate, and will try again");
            }
            convoy_runtime::metrics::certificate("agent", current.expires, current.lifetime);
            tokio::time::sleep(self.check_period.min(current.lifetime.max(SHORTEST_LIFETIME) / 20)).await;
        }
    }

    async fn save(
        &self,
        login: &HubLogin,
        Credential { cert_pem, key_pem }: &Credential,
        member: &Client,
    ) -> Result<(), Error> {
        let text =
            convoy_kubeconfig::with_certificate(&login.kubeconfig, login.context.as_deref(), (cert_pem, key_pem))?;
        let key = Key::new(&self.secret_namespace, keys::AGENT_KUBECONFIG);
        let patch = json!({"stringData": {keys::AGENT_KUBECONFIG: text}});
        match member.patch(&Resource::of::<Secret>(), &key, "", &patch).await {
            Err(error) if error.is_not_found() => replace_file(&login.kubeconfig, &text).map_err(|error| {
                doing(format!("write {}", login.kubeconfig.display()))(convoy_runtime::Error::transport(&error))
            }),
            patched => patched.map(drop).map_err(doing(format!("write Secret {key}"))),
        }
    }
}

fn certificate_of(config: &Config) -> Option<Facts> {
    let pem = match &config.auth_info.client_certificate_data {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?,
        None => std::fs::read_to_string(config.auth_info.client_certificate.as_ref()?).ok()?,
    };
    Facts::of(&pem).ok()
}

fn replace_file(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(Into::into)
}

async fn request(hub: &Client, cluster: &str, current: &Facts) -> Result<Credential, Error> {
    let lifetime = current.lifetime;
    let identity = current
        .organizations
        .iter()
        .map(String::as_str)
        .find(|group| group.starts_with(&names::agent_identity_prefix(cluster)));
    let requests = Resource::of::<CertificateSigningRequest>();
    let key = Key::new("", &names::agent_renewal(cluster));
    let (request_pem, key_pem) = SigningRequest::generate(&names::agent_user(cluster), keys::AGENT_GROUP, identity)?;
    let spec = json!({
        "request": BASE64_STANDARD.encode(request_pem), "signerName": keys::CLIENT_SIGNER,
        "usages": ["digital signature", "client auth"], "expirationSeconds": lifetime.max(SHORTEST_LIFETIME).as_secs(),
    });
    let ask = async {
        if let Some(earlier) = hub.get(&requests, &key).await? {
            hub.delete(&requests, Delete::SameObject(&earlier.meta)).await?;
        }
        // This is a server-side apply, because RBAC lets the agent create only the request of its own name.
        hub.apply(&requests, &key, &json!({"spec": spec})).await?;
        loop {
            let status =
                hub.get_path::<CertificateSigningRequest>(&requests.path(&key)).await?.status.unwrap_or_default();
            if let Some(certificate) = status.certificate {
                return Ok(String::from_utf8_lossy(&certificate.0).into_owned());
            }
            if let Some(refusal) = status.conditions.into_iter().flatten().find(|it| it.type_ != "Approved") {
                return Err(convoy_runtime::Error::Blocked(refusal.message.unwrap_or(refusal.type_)));
            }
            tokio::time::sleep(POLL).await;
        }
    };
    let answer =
        tokio::time::timeout(ANSWER_TIMEOUT, ask).await.unwrap_or(Err(convoy_runtime::Error::Timeout(ANSWER_TIMEOUT)));
    Ok(Credential { cert_pem: answer.map_err(doing(format!("get CertificateSigningRequest {key} signed")))?, key_pem })
}
