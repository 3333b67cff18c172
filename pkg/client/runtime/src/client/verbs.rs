//! Kubernetes' verbs, on objects of any kind.

use std::collections::BTreeMap;
use std::fmt::Write;

use bytes::Bytes;
use convoy_api::{ObjectMeta, RawJson};
use http::header::CONTENT_TYPE;
use http::{Method, Request, Response};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{Client, Error};
use crate::{Key, Resource, escape};

const JSON: &str = "application/json";
/// The number of objects to ask for in one request. It is also kubectl's default.
const PAGE_SIZE: usize = 500;
/// Turns off field validation. By default the server searches each object for unknown fields, only to warn about them.
const UNCHECKED: &str = "?fieldValidation=Ignore";

/// An object's JSON as the server sent it, with its metadata decoded, except for `managedFields`.
#[derive(Clone, Debug)]
pub struct RawObject {
    pub meta: ObjectMeta,
    pub json: RawJson,
}

impl RawObject {
    pub(crate) fn new(json: RawJson) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Meta,
        }
        #[derive(Deserialize)]
        struct Meta {
            #[serde(default, rename = "managedFields")]
            _managed_fields: IgnoredAny,
            #[serde(flatten)]
            rest: ObjectMeta,
        }
        let meta = serde_json::from_str::<Head>(&json.text())?.metadata.rest;
        Ok(Self { meta, json })
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Ok(serde_json::from_str(&self.json.text())?)
    }
}

/// What must still be true of an object for it to be deleted.
#[derive(Clone, Copy, Debug)]
pub enum Delete<'a> {
    /// The uid must match, so that a newer object of the same name is not deleted.
    SameObject(&'a ObjectMeta),
    /// The uid and the resource version must both match.
    Unchanged(&'a ObjectMeta),
    /// As `SameObject`, with foreground deletion: the object remains until its dependents are gone.
    InForeground(&'a ObjectMeta),
    /// As `SameObject`, and the object's dependents stay.
    Orphaning(&'a ObjectMeta),
}

impl Client {
    /// A request with a JSON body, or none if `body` is null.
    pub fn request(method: Method, path: &str, body: &Value) -> Result<Request<Bytes>, Error> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        build(method, path, content_type, if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? })
    }

    /// The body of a successful answer.
    pub fn successful(response: Response<Bytes>) -> Result<Bytes, Error> {
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(Error::from_response(response.status(), response.body()))
        }
    }

    pub async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let response = self.send(Self::request(Method::GET, path, &Value::Null)?).await?;
        Ok(serde_json::from_slice(&Self::successful(response)?)?)
    }

    /// Reads every page of a list or of a Table. Returns the first page, with the `items` or `rows` of the later pages
    /// appended to its own. Query parameters with an empty value are left out.
    pub async fn read_pages(&self, collection: &str, parameters: &[(&str, &str)]) -> Result<Value, Error> {
        let mut first_page = format!("{collection}?limit={PAGE_SIZE}");
        for (name, value) in parameters {
            if !value.is_empty() {
                let _ = write!(first_page, "&{name}={}", escape(value));
            }
        }
        let mut whole: Value = self.get_path(&first_page).await?;
        let mut next_token = continue_token(&whole);
        while let Some(token) = next_token {
            let path = format!("{first_page}&continue={}", escape(&token));
            let page: Value = self.get_path(&path).await?;
            next_token = continue_token(&page);
            append_page(&mut whole, page);
        }
        Ok(whole)
    }

    /// Returns the items of every page. `labels` is a label selector, or empty to list everything.
    pub async fn list(&self, collection: &str, labels: &str) -> Result<Vec<Value>, Error> {
        let mut list = self.read_pages(collection, &[("labelSelector", labels)]).await?;
        Ok(list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    /// As [`Self::list`], with only the metadata of each item. A server that cannot do that sends whole items.
    pub async fn list_metadata(&self, collection: &str, labels: &str) -> Result<Vec<Value>, Error> {
        let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
        self.accepting(accept).list(collection, labels).await
    }

    /// As [`Self::get_path`], but returns `None` for a 404.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.get_path(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn get(&self, resource: &Resource, key: &Key) -> Result<Option<RawObject>, Error> {
        self.find(&resource.path(key)).await?.map(RawObject::new).transpose()
    }

    pub async fn create(&self, resource: &Resource, key: &Key, object: &impl Serialize) -> Result<RawObject, Error> {
        let path = resource.collection(&key.namespace) + UNCHECKED;
        self.write(build(Method::POST, &path, JSON, typed(resource, object)?)?).await
    }

    /// PUT, which the object's resource version guards. `subresource` is empty or starts with a slash.
    pub async fn replace(
        &self,
        resource: &Resource,
        key: &Key,
        subresource: &str,
        object: &impl Serialize,
    ) -> Result<RawObject, Error> {
        let path = resource.path(key) + subresource + UNCHECKED;
        self.write(build(Method::PUT, &path, JSON, typed(resource, object)?)?).await
    }

    /// Returns the object that [`Self::replace`] would store, without storing it.
    pub async fn dry_run_replace(&self, resource: &Resource, key: &Key, object: &Value) -> Result<RawObject, Error> {
        self.write(build(
            Method::PUT,
            &(resource.path(key) + UNCHECKED + "&dryRun=All"),
            JSON,
            typed(resource, object)?,
        )?)
        .await
    }

    /// Returns the object that [`Self::create`] would store, without storing it.
    pub async fn dry_run_create(&self, resource: &Resource, key: &Key, object: &Value) -> Result<RawObject, Error> {
        let path = resource.collection(&key.namespace) + UNCHECKED + "&dryRun=All";
        self.write(build(Method::POST, &path, JSON, typed(resource, object)?)?).await
    }

    /// A JSON merge patch. `subresource` is empty or starts with a slash.
    pub async fn patch(
        &self,
        resource: &Resource,
        key: &Key,
        subresource: &str,
        patch: &Value,
    ) -> Result<RawObject, Error> {
        self.write(Self::request(Method::PATCH, &(resource.path(key) + subresource + UNCHECKED), patch)?).await
    }

    pub async fn json_patch(&self, resource: &Resource, key: &Key, patch: &Value) -> Result<RawObject, Error> {
        let body = serde_json::to_vec(patch)?;
        self.write(build(Method::PATCH, &resource.path(key), "application/json-patch+json", body)?).await
    }

    /// Server-side apply, taking over the fields that `object` sets.
    pub async fn apply(&self, resource: &Resource, key: &Key, object: &Value) -> Result<RawObject, Error> {
        self.write(Self::apply_request(resource, key, object)?).await
    }

    pub fn apply_request(resource: &Resource, key: &Key, object: &Value) -> Result<Request<Bytes>, Error> {
        let path = resource.path(key) + "?fieldManager=convoy&force=true";
        let mut object = object.clone();
        object["metadata"]["name"] = key.name.as_str().into();
        build(Method::PATCH, &path, "application/apply-patch+yaml", typed(resource, &object)?)
    }

    /// Returns the object if finalizers keep it for now.
    pub async fn delete(&self, resource: &Resource, guard: Delete<'_>) -> Result<Option<RawObject>, Error> {
        let (meta, preconditions) = match guard {
            Delete::SameObject(meta) | Delete::InForeground(meta) | Delete::Orphaning(meta) => {
                (meta, json!({"uid": meta.uid}))
            }
            Delete::Unchanged(meta) => (meta, json!({"uid": meta.uid, "resourceVersion": meta.resource_version})),
        };
        let policy = match guard {
            Delete::InForeground(_) => "Foreground",
            Delete::Orphaning(_) => "Orphan",
            Delete::SameObject(_) | Delete::Unchanged(_) => "Background",
        };
        let options = json!({"propagationPolicy": policy, "preconditions": preconditions});
        match self.write(Self::request(Method::DELETE, &resource.path(&Key::of(meta)), &options)?).await {
            Ok(answer) => Ok(answer.meta.deletion_timestamp.is_some().then_some(answer)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn write(&self, request: Request<Bytes>) -> Result<RawObject, Error> {
        RawObject::new(serde_json::from_slice(&Self::successful(self.send(request).await?)?)?)
    }
}

/// Returns `None` for the last page.
fn continue_token(page: &Value) -> Option<String> {
    page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned)
}

fn append_page(whole: &mut Value, mut page: Value) {
    for field in ["items", "rows"] {
        let Some(Value::Array(more)) = page.get_mut(field).map(Value::take) else { continue };
        match &mut whole[field] {
            Value::Array(all) => all.extend(more),
            // A page may be empty though more follow, and a server may write an empty array as null.
            empty => *empty = Value::Array(more),
        }
    }
}

fn build(method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Request<Bytes>, Error> {
    let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
    request.body(body.into()).map_err(|error| Error::transport(&error))
}

/// Serializes an object with the resource's `apiVersion` and `kind`. One Rust type serves both a namespaced kind and
/// its cluster-scoped variant, so only the resource says which is meant.
fn typed(resource: &Resource, object: &impl Serialize) -> Result<Vec<u8>, Error> {
    let text = serde_json::to_string(object)?;
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(&text)?;
    let api_version = to_raw_value(&resource.api_version)?;
    let kind = to_raw_value(&resource.kind)?;
    fields.extend([("apiVersion".into(), &*api_version), ("kind".into(), &*kind)]);
    Ok(serde_json::to_vec(&fields)?)
}
