//! Lists what would be deleted with a Namespace or a CRD.

use convoy_api::loose::text;
use convoy_api::{TemplateId, split_api_version};
use convoy_runtime::{Error, Resource};
use convoy_storage::{Contents, holds_data, is_convoys};
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::{Lineage, MemberApi, Owners};

/// A member serves some dozens of kinds, and its other requests must not wait behind all of those lists.
const LISTS_AT_ONCE: usize = 4;

/// Notes a list that the server refused. What cannot be seen must be presumed to be there, and retrying would hold
/// the deletion up on the hub for as long as, say, a conversion webhook is down.
fn note_unlisted(contents: &mut Contents, resource: &Resource, error: Error) -> Result<(), Error> {
    match error.code() {
        Some(404 | 405) => {}
        Some(_) => contents.add(format!("{} that cannot be listed ({error})", resource.plural)),
        None => return Err(error),
    }
    Ok(())
}

impl<'a> MemberApi<'a> {
    /// `cluster` is the member's name on the hub.
    pub async fn contents_of_namespace(self, namespace: &str, cluster: &str) -> Result<Contents, Error> {
        let is_namespaced = |owner: &Value| {
            let resource =
                self.catalog.any_version(split_api_version(text(&owner["apiVersion"])).0, text(&owner["kind"]));
            resource.is_none_or(|resource| resource.namespaced)
        };
        let mut resources = self.catalog.namespaced();
        // Events are many, and never a reason to stay. Claims come first, so that they are the ones to be named.
        resources.retain(|resource| resource.kind != "Event");
        resources.sort_by_key(|resource| !holds_data(&resource.api_version, &resource.kind));
        let lists: Vec<_> = resources.into_iter().map(|resource| self.list_in(resource, namespace)).collect();
        let mut lists = stream::iter(lists).buffered(LISTS_AT_ONCE);
        let mut contents = Contents::default();
        while let Some((resource, listed)) = lists.next().await {
            match listed {
                Ok(objects) => {
                    for object in &objects {
                        contents.add_from_namespace(
                            (&resource.api_version, &resource.kind),
                            object,
                            cluster,
                            is_namespaced,
                        );
                    }
                }
                Err(error) => note_unlisted(&mut contents, resource, error)?,
            }
        }
        // The metrics APIs store nothing, and are often down.
        for api in self.catalog.stale().filter(|api| !split_api_version(api).0.ends_with("metrics.k8s.io")) {
            contents.add(format!("objects of {api}, whose server does not answer"));
        }
        Ok(contents)
    }

    async fn list_in(self, resource: &'a Resource, namespace: &str) -> (&'a Resource, Result<Vec<Value>, Error>) {
        let path = resource.collection(namespace);
        if holds_data(&resource.api_version, &resource.kind) {
            (resource, self.client.list(&path, "").await)
        } else {
            (resource, self.client.list_metadata(&path, "").await)
        }
    }

    /// Also gives Convoy's own objects of the kind, whose claims must be protected before the CRD is deleted.
    pub async fn contents_of_definition(self, crd: &Value, cluster: &str) -> Result<(Contents, Vec<Value>), Error> {
        let (spec, mut contents, mut own) = (&crd["spec"], Contents::default(), Vec::new());
        let (group, kind) = (text(&spec["group"]), text(&spec["names"]["kind"]));
        let Some(resource) = self.catalog.any_version(group, kind) else {
            // A CRD that serves no version may still store objects. One whose names were refused never stored any.
            if convoy_api::loose::items(&crd["status"]["conditions"]).iter().any(is_established) {
                contents.add(format!("objects of kind {kind} that no version serves"));
            }
            return Ok((contents, own));
        };
        let objects = match self.client.list_metadata(&resource.collection(""), "").await {
            Ok(objects) => objects,
            Err(error) => return note_unlisted(&mut contents, resource, error).map(|()| (contents, own)),
        };
        let (mut owners, is_data) = (Owners::new(self), holds_data(&resource.api_version, kind));
        for object in objects.into_iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null()) {
            if !is_data && is_convoys(kind, &object, cluster) {
                own.push(object);
                continue;
            }
            // What an operator made for one of Convoy's objects is Convoy's too, and an orphan is on its way out.
            let lineage = if contents.is_empty() { owners.lineage(&object).await? } else { Lineage::default() };
            let is_derived = lineage.owners.iter().any(|(kind, owner)| is_convoys(kind, owner, cluster));
            let is_orphan = lineage.is_broken && lineage.owners.is_empty();
            if is_data || !(is_derived || is_orphan) {
                contents.add(TemplateId { kind: kind.to_owned(), ..TemplateId::of(&object) }.to_string());
            } else {
                own.push(object);
            }
        }
        Ok((contents, own))
    }
}

fn is_established(condition: &Value) -> bool {
    condition["type"] == "Established" && condition["status"] == "True"
}
