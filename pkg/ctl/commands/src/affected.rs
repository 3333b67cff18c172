//! Reads the templates that a set of selectors reaches.

use std::collections::BTreeMap;

use convoy_api::{DependentObjectReference, GroupVersionKind, Labels, ResourceSelector, TemplateId, TemplateReference};
use convoy_policy::wildcard;
use convoy_preview::{HubSnapshot, Role};
use convoy_selector::Subject;
use futures::TryStreamExt;
use serde_json::Value;

use crate::hub::{in_parallel, insert};
use crate::{Error, Hub};

pub(crate) fn naming(template: &TemplateReference) -> ResourceSelector {
    let TemplateReference { api_version, kind, namespace, name, .. } = template.clone();
    ResourceSelector { api_version, kind, namespace, name, label_selector: None }
}

pub(crate) fn needed(dependency: DependentObjectReference) -> ResourceSelector {
    let DependentObjectReference { api_version, kind, namespace, name, label_selector } = dependency;
    ResourceSelector { api_version, kind, namespace, name, label_selector }
}

impl Hub {
    /// Adds the selected templates that the snapshot lacks, and returns their ids. If an object is selected at two API
    /// versions, the first is kept.
    pub(crate) async fn read_templates(
        &self,
        selectors: &[ResourceSelector],
        snapshot: &mut HubSnapshot,
    ) -> Result<Vec<TemplateId>, Error> {
        // One list serves all the selectors of a kind in a namespace.
        let mut lists = BTreeMap::<_, (usize, Vec<_>)>::new();
        let selectors: Vec<_> = selectors.iter().flat_map(|selector| self.for_each_kind(selector)).collect();
        for (order, (selector, is_wildcard)) in selectors.iter().enumerate() {
            let named = TemplateId::new(&selector.api_version, &selector.kind, &selector.namespace, &selector.name);
            let kind = GroupVersionKind::new(&selector.api_version, &selector.kind);
            if Role::of(&named) == Role::Template && !snapshot.has_template(&named) {
                lists.entry((kind, named.namespace, *is_wildcard)).or_insert((order, Vec::new())).1.push(selector);
            }
        }
        let mut lists = Vec::from_iter(lists);
        lists.sort_by_key(|(_, (order, _))| *order);
        let reads = lists.iter().map(|((kind, namespace, is_wildcard), (_, selectors))| async move {
            let mut objects = match self.selected(kind, namespace, selectors).await {
                // Few users may list every kind, and a team's policy sends only what its author could have written.
                Err(Error::Request { cause, .. }) if *is_wildcard && cause.code() == Some(403) => Vec::new(),
                objects => objects?,
            };
            let is_taken = |object: &Value| {
                let meta = serde_json::from_value(object["metadata"].clone()).unwrap_or_default();
                selectors.iter().any(|it| wildcard::takes(kind, &meta, it.is_narrowed()))
            };
            objects.retain(|object| !is_wildcard || is_taken(object));
            Ok::<_, Error>(objects)
        });
        let mut added = Vec::new();
        for object in in_parallel(reads).try_concat().await? {
            let id = TemplateId::of(&object);
            if !snapshot.has_template(&id) {
                insert(snapshot, [object])?;
                added.push(id);
            }
        }
        Ok(added)
    }

    /// A wildcard gives one selector for each kind that it may take, each with `true`.
    fn for_each_kind(&self, selector: &ResourceSelector) -> Vec<(ResourceSelector, bool)> {
        if !selector.is_wildcard() {
            return vec![(selector.clone(), false)];
        }
        let kinds = self.catalog.preferred().filter(|it| it.namespaced || selector.namespace.is_empty());
        let of_kind =
            |GroupVersionKind { api_version, kind }| (ResourceSelector { api_version, kind, ..selector.clone() }, true);
        kinds.map(convoy_runtime::Resource::gvk).filter(wildcard::may_take_kind).map(of_kind).collect()
    }

    async fn selected(
        &self,
        kind: &GroupVersionKind,
        namespace: &str,
        selectors: &[&ResourceSelector],
    ) -> Result<Vec<Value>, Error> {
        let Some(resource) = self.catalog.resource(kind) else { return Ok(Vec::new()) };
        let name = &selectors[0].name;
        // These characters are syntax in a field selector, so a name that contains one cannot be asked for by name.
        let is_one = selectors.iter().all(|other| other.name == *name) && !name.contains([',', '=', '\\']);
        let mut objects = self.list(resource, namespace, if is_one { name } else { "" }).await?;
        objects.retain(|object| {
            let id = TemplateId::of(object);
            let labels: Labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
            let api_version = &kind.api_version;
            let namespace = &id.namespace;
            let name = &id.name;
            let subject = Subject { api_version, kind: &id.kind, namespace, name, labels: &labels };
            selectors.iter().any(|selector| convoy_selector::rank(selector, &subject).is_some())
        });
        Ok(objects)
    }
}
