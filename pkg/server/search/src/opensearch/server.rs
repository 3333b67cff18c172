//! The few calls that Convoy makes to OpenSearch. Only the type of an OpenSearch error is reported, since its message
//! may quote an object.

use std::collections::HashMap;

use convoy_api::{OpenSearch, SecretReference, split_api_version};
use convoy_runtime::{Client, ClientOptions, Key, Resource};
use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode};
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::document::{index_of, mappings, own_fields};

const FIELD: &str = "spec.backendStore.openSearch";
const PAGE: usize = 2000;

pub struct Server {
    address: String,
    client: Client,
}

impl Server {
    /// Connects to the first address that answers. The client shares the fence of `hub`, so its writes stop when this
    /// replica loses the leader lease.
    pub async fn connect(hub: &Client, back_end: &OpenSearch) -> Result<Self, String> {
        let reference = back_end.secret_ref.as_ref().filter(|reference| !reference.name.is_empty());
        let login = if let Some(reference) = reference { Some(Login::read(hub, reference).await?) } else { None };
        let mut causes = Vec::new();
        for address in &back_end.addresses {
            let server = Self::at(address, login.as_ref(), hub)?;
            match server.call(Method::GET, "/", String::new()).await {
                // Forbidden counts as success: a user who may only write to its indices is not allowed to read `/`.
                Ok((StatusCode::OK | StatusCode::FORBIDDEN, _)) => return Ok(server),
                Ok((StatusCode::UNAUTHORIZED, _)) => {
                    causes.push(format!("{address} refuses the login; check {FIELD}.secretRef"));
                }
                Ok(answer) => causes.push(server.refusal("answer", &answer)),
                Err(cause) => causes.push(cause),
            }
        }
        Err(causes.join(". "))
    }

    fn at(address: &str, login: Option<&Login>, hub: &Client) -> Result<Self, String> {
        let mut config = kube::Config::new(address.parse().map_err(|error| format!("{FIELD}.addresses: {error}"))?);
        if let Some(login) = login {
            config.auth_info.username.clone_from(&login.username);
            config.auth_info.password = login.password.clone().map(Into::into);
            config.root_cert.clone_from(&login.authorities);
        }
        if address.starts_with("http:") {
            // Plain HTTP needs no certificate authorities, so do not fail on a system that has none installed.
            config.root_cert.get_or_insert_default();
        }
        let client = Client::new(&config, &ClientOptions::default()).map_err(|error| format!("{address}: {error}"))?;
        Ok(Self { address: address.to_owned(), client: client.fenced(hub.fence()) })
    }

    pub async fn prepare(&self, resource: &Resource) -> Result<(), String> {
        let index = index_of(resource);
        let settings = json!({"number_of_shards": 1, "auto_expand_replicas": "0-1"});
        let body = json!({"settings": settings, "mappings": mappings()});
        let answer = self.call(Method::PUT, &format!("/{index}"), body.to_string()).await?;
        if answer.1["error"]["type"] == "resource_already_exists_exception" {
            // Karmada may have created the index, in which case its mapping lacks Convoy's own fields.
            let body = json!({"properties": own_fields()}).to_string();
            return self.expect(Method::PUT, &format!("/{index}/_mapping"), body).await.map(drop);
        }
        if answer.0.is_success() { Ok(()) } else { Err(self.refusal(&format!("create index {index}"), &answer)) }
    }

    /// The resource version of each document from these namespaces, by uid. The empty name stands for all.
    pub async fn stored(
        &self,
        resource: &Resource,
        cluster: &str,
        namespaces: &[String],
    ) -> Result<HashMap<String, u64>, String> {
        let index = index_of(resource);
        let (group, _) = split_api_version(&resource.api_version);
        self.expect(Method::POST, &format!("/{index}/_refresh"), String::new()).await?;
        let mut tests = vec![json!({"term": {"cluster": cluster}}), json!({"term": {"group": group}})];
        if namespaces != [""] {
            tests.push(json!({"terms": {"metadata.namespace.keyword": namespaces}}));
        }
        let mut query = json!({
            "query": {"bool": {"filter": tests}}, "sort": ["uid"], "size": PAGE, "_source": ["metadata.resourceVersion"],
        });
        let path = format!("/{index}/_search?allow_partial_search_results=false");
        let mut stored = HashMap::new();
        loop {
            let answer = self.expect(Method::POST, &path, query.to_string()).await?;
            let hits = answer["hits"]["hits"].as_array().map_or(&[][..], Vec::as_slice);
            for hit in hits {
                let version = hit["_source"]["metadata"]["resourceVersion"].as_str().and_then(|it| it.parse().ok());
                if let Some(uid) = hit["_id"].as_str() {
                    stored.insert(uid.to_owned(), version.unwrap_or_default());
                }
            }
            let Some(last) = hits.get(PAGE - 1) else {
                return Ok(stored);
            };
            query["search_after"] = last["sort"].clone();
        }
    }

    pub async fn bulk(&self, index: &str, lines: String) -> Result<(), String> {
        if lines.is_empty() {
            return Ok(());
        }
        let answer = self.expect(Method::POST, &format!("/{index}/_bulk"), lines).await?;
        let items = answer["items"].as_array().into_iter().flatten();
        let mut errors =
            items.flat_map(|item| [&item["index"], &item["delete"]]).filter_map(|it| it["error"]["type"].as_str());
        errors
            .next()
            .map_or(Ok(()), |kind| Err(format!("{} did not take a document for {index}: {kind}", self.address)))
    }

    async fn expect(&self, method: Method, path: &str, body: String) -> Result<Value, String> {
        let what = format!("take {method} {path}");
        let answer = self.call(method, path, body).await?;
        if answer.0.is_success() { Ok(answer.1) } else { Err(self.refusal(&what, &answer)) }
    }

    async fn call(&self, method: Method, path: &str, body: String) -> Result<(StatusCode, Value), String> {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json");
        let request = request.body(body.into()).map_err(|error| error.to_string())?;
        let response =
            self.client.send(request).await.map_err(|error| format!("cannot reach {}: {error}", self.address))?;
        Ok((response.status(), serde_json::from_slice(response.body()).unwrap_or_default()))
    }

    fn refusal(&self, what: &str, (status, body): &(StatusCode, Value)) -> String {
        let kind = body["error"]["type"].as_str().map(|kind| format!(", {kind}")).unwrap_or_default();
        format!("{} did not {what}: {status}{kind}", self.address)
    }
}

/// Holds a password, so it is not `Debug`.
struct Login {
    username: Option<String>,
    password: Option<String>,
    authorities: Option<Vec<Vec<u8>>>,
}

impl Login {
    async fn read(hub: &Client, reference: &SecretReference) -> Result<Self, String> {
        let key = Key::new(&reference.namespace, &reference.name);
        let fault = |what: &str| format!("{FIELD}.secretRef: Secret {key} {what}");
        let secret = hub.get(&Resource::of::<Secret>(), &key).await;
        let secret = secret.map_err(|error| fault(&format!("cannot be read: {error}")))?;
        let secret = secret.ok_or_else(|| fault("does not exist; create it"))?.decode::<Secret>();
        let data = secret.ok().and_then(|secret| secret.data).unwrap_or_default();
        let text = |name: &str| data.get(name).map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned());
        let parse =
            |pem: String| CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().map(|it| it.to_vec()).collect();
        let login =
            Self { username: text("username"), password: text("password"), authorities: text("ca.crt").map(parse) };
        if login.authorities.as_ref().is_some_and(Vec::is_empty) {
            Err(fault("has no PEM certificate in ca.crt"))
        } else if login.username.is_some() != login.password.is_some()
            || login.username.is_none() && login.authorities.is_none()
        {
            Err(fault("needs the keys username and password"))
        } else {
            Ok(login)
        }
    }
}
