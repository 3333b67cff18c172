//! Serves a member's metrics APIs on a loopback port, and leads its API server there.

use std::error::Error;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use convoy_api::Labels;
use convoy_apiserver::{FrontProxy, Trust};
use convoy_pki::{Authority, Subject};
use convoy_runtime::{Client, ClientOptions, Resource};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

const NAME: &str = "simulated-metrics";
const NAMESPACE: &str = "kube-system";
/// The keys live no longer than the process.
const LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);

/// Runs until dropped, once it has started.
pub async fn serve(member: &kube::Config) -> Result<(), Box<dyn Error>> {
    let client = Client::new(member, &ClientOptions::default())?;
    let settings: Value =
        client.get_path("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").await?;
    let front_proxy =
        FrontProxy::from_config_map(&Labels::deserialize(&settings["data"])?).ok_or("it has no aggregation layer")?;
    let authority = Authority::generate(NAME, LIFETIME)?;
    let trust = Arc::new(Trust::default());
    let subject =
        Subject { common_name: NAME.to_owned(), hosts: vec![format!("{NAME}.{NAMESPACE}.svc")], ..Subject::default() };
    let bundle = &authority.credential().cert_pem;
    trust.set(&authority.issue(&subject, LIFETIME)?, bundle, front_proxy)?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let metadata = json!({"namespace": NAMESPACE, "name": NAME});
    let port = listener.local_addr()?.port();
    let register = async {
        let service = json!({"metadata": metadata, "spec": {"type": "ExternalName", "externalName": "localhost"}});
        client.ensure(&Resource::of::<Service>(), service).await?;
        for (group, version, priority) in convoy_metrics_adapter::SERVED {
            let spec = json!({
                "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": priority,
                "service": {"namespace": NAMESPACE, "name": NAME, "port": port}, "caBundle": BASE64_STANDARD.encode(bundle),
            });
            client
                .ensure(
                    &Resource::of::<APIService>(),
                    json!({"metadata": {"name": format!("{version}.{group}")}, "spec": spec}),
                )
                .await?;
        }
        std::future::pending().await
    };
    let _server = convoy_apiserver::Server::start(listener, trust, super::metrics::routes(&client));
    register.await
}
