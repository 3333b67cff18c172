//! Sends one query to the server of a MetricProvider.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use convoy_api::loose::{items, text};
use convoy_api::{MetricProvider, PrometheusServer, PrometheusService};
use convoy_member_client::{MemberClients, cluster_errors};
use convoy_runtime::{Client, ClientOptions, Error, Key, Resource, escape};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(10);
/// A server's words go into a status, which has one entry for each check and cluster.
const LONGEST_MESSAGE: usize = 300;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub provider: String,
    /// That of the rollout policy, and empty for a ClusterRolloutPolicy.
    pub namespace: String,
    pub cluster: String,
    pub query: String,
}

impl Question {
    /// The provider is read each time, so that a hub with no checks watches none.
    pub async fn ask(&self, hub: &Client, member_clients: &MemberClients) -> Result<Vec<f64>, String> {
        let asking = async {
            let provider = hub.get(&Resource::of::<MetricProvider>(), &Key::new("", &self.provider)).await?;
            let MetricProvider { spec, .. } = provider.ok_or_else(|| Error::blocked("it does not exist"))?.decode()?;
            if !self.namespace.is_empty() && !spec.namespaces.is_empty() && !spec.namespaces.contains(&self.namespace) {
                return Err(Error::blocked(format!("its spec.namespaces does not have {}", self.namespace)));
            }
            match &spec.prometheus.service {
                Some(service) => {
                    let ask = async |member: Client| self.send(&member, &proxy_path(service)).await;
                    cluster_errors::ask(member_clients, &self.cluster, None, ask).await
                }
                None => self.send(&connect(hub, &spec.prometheus).await?, "").await,
            }
        };
        let answer = tokio::time::timeout(TIMEOUT, asking).await.unwrap_or(Err(Error::Timeout(TIMEOUT)));
        answer.map_err(|error| {
            format!("MetricProvider {}: {error}", self.provider).chars().take(LONGEST_MESSAGE).collect()
        })
    }

    async fn send(&self, server: &Client, prefix: &str) -> Result<Vec<f64>, Error> {
        let path = format!("{prefix}/api/v1/query?query={}", escape(&self.query));
        let response = server.send_now(Client::request(Method::GET, &path, &Value::Null)?, TIMEOUT).await?;
        let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        match answer["error"].as_str() {
            Some(error) => Err(Error::blocked(error)),
            None => Client::successful(response).and_then(|_| values(&answer["data"])),
        }
    }
}

fn proxy_path(service: &PrometheusService) -> String {
    let PrometheusService { namespace, name, port, .. } = service;
    let (scheme, path) = (service.scheme.as_deref().unwrap_or("http"), service.path.as_deref().unwrap_or_default());
    format!("/api/v1/namespaces/{namespace}/services/{scheme}:{name}:{port}/proxy{path}")
}

async fn connect(hub: &Client, server: &PrometheusServer) -> Result<Client, Error> {
    let url = server.url.as_deref().unwrap_or_default().parse().map_err(Error::blocked)?;
    let mut config = kube::Config::new(url);
    if let Some(bundle) = &server.ca_bundle {
        let pem = BASE64_STANDARD.decode(bundle).map_err(Error::blocked)?;
        config.root_cert = Some(CertificateDer::pem_slice_iter(&pem).flatten().map(|it| it.to_vec()).collect());
    }
    let mut headers = HeaderMap::new();
    if let Some(reference) = &server.secret_ref {
        let key = Key::new(&reference.namespace, &reference.name);
        let secret = hub.get(&Resource::of::<Secret>(), &key).await?.map(|raw| raw.decode::<Secret>()).transpose()?;
        let login = secret.as_ref().and_then(authorization);
        let missing = || Error::blocked(format!("create Secret {key} with the key token, or username and password"));
        headers.insert(AUTHORIZATION, login.ok_or_else(missing)?);
    }
    Ok(Client::new(&config, &ClientOptions::default())?.with_headers(headers))
}

fn authorization(secret: &Secret) -> Option<HeaderValue> {
    let field = |name: &str| str::from_utf8(&secret.data.as_ref()?.get(name)?.0).ok();
    let basic =
        || Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", field("username")?, field("password")?))));
    let mut value =
        HeaderValue::try_from(field("token").map(|token| format!("Bearer {}", token.trim())).or_else(basic)?).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Prometheus writes each value as a string, after its time.
fn values(data: &Value) -> Result<Vec<f64>, Error> {
    let samples = match text(&data["resultType"]) {
        "vector" => items(&data["result"]).iter().map(|series| &series["value"]).collect(),
        "scalar" => vec![&data["result"]],
        "" => return Err(Error::blocked("the answer is not that of Prometheus; check its address")),
        other => {
            return Err(Error::blocked(format!(
                "the query gives a {other}; write one that gives a vector or a scalar"
            )));
        }
    };
    let number =
        |sample: &Value| text(&sample[1]).parse().map_err(|_| Error::blocked("the query gives no plain number"));
    samples.into_iter().map(number).collect()
}
