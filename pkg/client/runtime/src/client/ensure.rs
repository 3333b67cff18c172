//! Installs Convoy's own objects, and skips the write if an object is already up to date.

use convoy_api::keys::INSTALLED_HASH;
use convoy_api::{Metadata, fingerprint};
use serde_json::Value;

use super::{Client, Error};
use crate::{Key, Resource};

impl Client {
    /// Whether the object exists, and was not installed by [`Self::ensure`].
    pub async fn has_anothers(&self, resource: &Resource, key: &Key) -> Result<bool, Error> {
        Ok(self.get(resource, key).await?.is_some_and(|live| live.meta.annotation(INSTALLED_HASH).is_none()))
    }

    /// Applies an object, unless the live object already has every field of it.
    pub async fn ensure(&self, resource: &Resource, mut object: Value) -> Result<(), Error> {
        let key = Key::in_json(&object);
        object["metadata"]["annotations"][INSTALLED_HASH] = fingerprint(&object).into();
        let live = self.get(resource, &key).await?.map(|raw| raw.decode()).transpose()?;
        if !live.is_some_and(|live| contains(&live, &object)) {
            self.apply(resource, &key, &object).await?;
            tracing::info!(kind = resource.kind, %key, "installed");
        }
        Ok(())
    }
}

/// Whether `live` has every field of `wanted`. Equality would be too strict, because the server adds defaults, omits
/// empty values, and writes 1.0 as 1.
fn contains(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(name, wanted)| contains(&live[name], wanted)),
        Value::Array(items) => {
            let found = live.as_array().map_or(&[][..], Vec::as_slice);
            found.len() == items.len() && found.iter().zip(items).all(|(live, wanted)| contains(live, wanted))
        }
        Value::Number(_) => live.as_f64() == wanted.as_f64(),
        _ => live == wanted || live.is_null() && (*wanted == false || *wanted == ""),
    }
}
