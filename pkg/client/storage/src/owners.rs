//! Follows owner references upwards, as the garbage collector follows them downwards.

use std::collections::HashMap;

use convoy_api::loose::{items, text};
use convoy_api::split_api_version;
use convoy_runtime::{Error, Key};
use serde_json::{Value, json};

use crate::MemberApi;

/// The owners of an object, their owners, and so on.
#[derive(Default)]
pub struct Lineage {
    /// The kind and the metadata of each that exists.
    pub owners: Vec<(String, Value)>,
    /// One that is named is gone, or is being deleted.
    pub is_broken: bool,
}

impl Lineage {
    pub fn includes(&self, uid: &str) -> bool {
        self.owners.iter().any(|(_, owner)| owner["metadata"]["uid"] == uid)
    }
}

/// Reads each owner once, since the pods and claims of a workload share theirs.
pub struct Owners<'a> {
    member: MemberApi<'a>,
    by_uid: HashMap<String, Option<Value>>,
}

impl<'a> Owners<'a> {
    pub fn new(member: MemberApi<'a>) -> Self {
        Self { member, by_uid: HashMap::new() }
    }

    pub async fn lineage(&mut self, object: &Value) -> Result<Lineage, Error> {
        let namespace = text(&object["metadata"]["namespace"]);
        let (mut lineage, mut pending) = (Lineage::default(), items(&object["metadata"]["ownerReferences"]).to_vec());
        while let Some(reference) = pending.pop() {
            // Owner references may form a cycle.
            if lineage.includes(text(&reference["uid"])) {
                continue;
            }
            let Some(owner) = self.read(&reference, namespace).await? else {
                lineage.is_broken = true;
                continue;
            };
            lineage.is_broken |= owner["metadata"]["deletionTimestamp"].is_string();
            pending.extend_from_slice(items(&owner["metadata"]["ownerReferences"]));
            lineage.owners.push((text(&reference["kind"]).to_owned(), owner));
        }
        Ok(lineage)
    }

    async fn read(&mut self, reference: &Value, namespace: &str) -> Result<Option<Value>, Error> {
        let uid = text(&reference["uid"]);
        if let Some(known) = self.by_uid.get(uid) {
            return Ok(known.clone());
        }
        let group = split_api_version(text(&reference["apiVersion"])).0;
        let owner = match self.member.catalog.any_version(group, text(&reference["kind"])) {
            Some(resource) => self.member.client.get(resource, &Key::new(namespace, text(&reference["name"]))).await?,
            None => None,
        };
        let owner = owner.map(|raw| json!({"metadata": raw.meta})).filter(|owner| owner["metadata"]["uid"] == uid);
        self.by_uid.insert(uid.to_owned(), owner.clone());
        Ok(owner)
    }
}
