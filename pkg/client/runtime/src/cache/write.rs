//! Writes and live reads. Their responses go into the store, except that of [`Store::fetch`].

use std::sync::Arc;

use convoy_api::{Metadata, ObjectMeta};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Cached, Store};
use crate::{Delete, Error, Key, RawObject};

impl<T: Cached> Store<T> {
    /// Reads the object from the API server, for a decision that must not be made from a stale cache.
    pub async fn fetch(&self, key: &Key) -> Result<Option<Arc<T>>, Error> {
        let resource = self.resource(&key.namespace);
        let live = self.client.get(resource, key).await?;
        live.map(|raw| T::decode(&raw, resource).map(Arc::new)).transpose()
    }

    /// Brings an object up to date ahead of the watch.
    pub async fn refresh(&self, key: &Key) -> Result<(), Error> {
        let live = self.client.get(self.resource(&key.namespace), key).await?;
        live.map_or(Ok(()), |raw| self.remember(&raw).map(drop))
    }

    pub async fn create(&self, key: &Key, object: &impl Serialize) -> Result<Arc<T>, Error> {
        self.remember(&self.client.create(self.resource(&key.namespace), key, object).await?)
    }

    /// The resource version in `object` guards the write.
    pub async fn replace(&self, key: &Key, object: &impl Serialize) -> Result<Arc<T>, Error> {
        self.remember(&self.client.replace(self.resource(&key.namespace), key, "", object).await?)
    }

    /// The resource version in `object` guards the write.
    pub async fn replace_with_status(&self, key: &Key, object: &Value) -> Result<Arc<T>, Error> {
        self.remember(&self.client.replace(self.resource(&key.namespace), key, "/status", object).await?)
    }

    /// For custom kinds, of which the API server reads only the status: the spec need not be sent.
    pub async fn set_status(&self, meta: &ObjectMeta, status: &impl Serialize) -> Result<Arc<T>, Error> {
        let metadata =
            json!({"name": meta.name, "namespace": meta.namespace, "resourceVersion": meta.resource_version});
        self.replace_with_status(&Key::of(meta), &json!({"metadata": metadata, "status": status})).await
    }

    /// A merge patch that fails if the object has changed since `meta` was read.
    pub async fn patch(&self, meta: &ObjectMeta, mut patch: Value) -> Result<Arc<T>, Error> {
        patch["metadata"]["resourceVersion"] = json!(meta.resource_version);
        self.remember(&self.client.patch(self.resource(meta.namespace()), &Key::of(meta), "", &patch).await?)
    }

    /// Removes these finalizers. Does nothing if the object has none of them, or is gone.
    pub async fn remove_finalizers(&self, meta: &ObjectMeta, finalizers: &[&str]) -> Result<(), Error> {
        let present = meta.finalizers.as_deref().unwrap_or_default();
        let kept: Vec<_> = present.iter().filter(|finalizer| !finalizers.contains(&finalizer.as_str())).collect();
        if kept.len() == present.len() {
            return Ok(());
        }
        match self.patch(meta, json!({"metadata": {"finalizers": kept}})).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn delete(&self, guard: Delete<'_>) -> Result<(), Error> {
        let (Delete::SameObject(meta) | Delete::Unchanged(meta) | Delete::InForeground(meta) | Delete::Orphaning(meta)) =
            guard;
        if let Some(terminating) = self.client.delete(self.resource(meta.namespace()), guard).await? {
            self.remember(&terminating)?;
        }
        Ok(())
    }

    fn remember(&self, raw: &RawObject) -> Result<Arc<T>, Error> {
        let meta = &raw.meta;
        let contents = Self::contents(raw, self.resource(meta.namespace()));
        // The response for an object that is being deleted and has no finalizers may carry the resource version of the
        // deletion. If it were cached, the watch's DELETED event would be ignored as the echo of this write.
        let may_be_gone = meta.is_terminating() && meta.finalizers.as_ref().is_none_or(Vec::is_empty);
        if !may_be_gone && self.label.is_none_or(|(key, value)| meta.label(key) == Some(value)) {
            self.state.written(&Key::of(meta), meta.version(), contents.clone());
        }
        contents.map_err(|unreadable| Error::Decode(unreadable.error.clone()))
    }
}
