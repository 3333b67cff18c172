//! Access to object metadata, whose every field is optional.

use crate::{Labels, ObjectMeta};

static NO_LABELS: Labels = Labels::new();

/// Accessors for `ObjectMeta`. Absent fields read as empty. A map that is emptied becomes absent, as it does in the API
/// server, so that metadata compares equal to its stored form.
pub trait Metadata {
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    /// The resource version as a number, which orders the writes to one store.
    fn version(&self) -> u64;
    fn generation(&self) -> i64;
    fn labels(&self) -> &Labels;
    fn annotations(&self) -> &Labels;
    fn is_terminating(&self) -> bool;
    fn has_finalizer(&self, finalizer: &str) -> bool;
    fn set_label(&mut self, key: &str, value: Option<&str>);
    fn set_annotation(&mut self, key: &str, value: Option<&str>);
    fn set_finalizer(&mut self, finalizer: &str, present: bool);

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }
}

impl Metadata for ObjectMeta {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.uid.as_deref().unwrap_or_default()
    }

    fn version(&self) -> u64 {
        self.resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or_default()
    }

    fn generation(&self) -> i64 {
        self.generation.unwrap_or_default()
    }

    fn labels(&self) -> &Labels {
        self.labels.as_ref().unwrap_or(&NO_LABELS)
    }

    fn annotations(&self) -> &Labels {
        self.annotations.as_ref().unwrap_or(&NO_LABELS)
    }

    fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().flatten().any(|present| present == finalizer)
    }

    fn set_label(&mut self, key: &str, value: Option<&str>) {
        set(&mut self.labels, key, value);
    }

    fn set_annotation(&mut self, key: &str, value: Option<&str>) {
        set(&mut self.annotations, key, value);
    }

    fn set_finalizer(&mut self, finalizer: &str, present: bool) {
        if present == self.has_finalizer(finalizer) {
            return;
        }
        let finalizers = self.finalizers.get_or_insert_default();
        if present {
            finalizers.push(finalizer.to_owned());
        } else {
            finalizers.retain(|other| other != finalizer);
        }
        self.finalizers.take_if(|finalizers| finalizers.is_empty());
    }
}

fn set(map: &mut Option<Labels>, key: &str, value: Option<&str>) {
    let entries = map.get_or_insert_default();
    match value {
        Some(value) => entries.insert(key.to_owned(), value.to_owned()),
        None => entries.remove(key),
    };
    map.take_if(|entries| entries.is_empty());
}

/// Metadata with only a name and a namespace, which is empty for a cluster-scoped object.
pub fn named(namespace: &str, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        namespace: (!namespace.is_empty()).then(|| namespace.to_owned()),
        ..ObjectMeta::default()
    }
}
