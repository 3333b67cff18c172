//! A namespace of objects that go to every member, for checking that a fault leaves exactly the right ones.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use convoy_api::names;
use serde_json::{Value, json};

use crate::objects::{object, policy, with};
use crate::{Api, Federation, MEMBERS, text, until_eq};

pub struct Stock<'a> {
    fed: &'a Federation,
    pub namespace: String,
    api_version: &'a str,
    kind: &'a str,
    round: AtomicUsize,
    /// The uids of the copies of an object that no round touches.
    untouched: Value,
}

impl<'a> Stock<'a> {
    pub fn new(fed: &'a Federation, purpose: &str) -> Self {
        Self::of_kind(fed, purpose, "v1", "ConfigMap")
    }

    /// Returns once every member has it.
    pub fn of_kind(fed: &'a Federation, purpose: &str, api_version: &'a str, kind: &'a str) -> Self {
        let namespace = fed.namespace(purpose);
        let selector = json!({"apiVersion": api_version, "kind": kind});
        let tolerant = json!({"clusterTolerations": [{"operator": "Exists"}]});
        fed.hub.create(&[&policy(&namespace, "stock", &[&selector], &tolerant)]);
        let mut stock = Self { fed, namespace, api_version, kind, round: 0.into(), untouched: Value::Null };
        let untouched = stock.item("untouched");
        fed.hub.create(&[&untouched]);
        for item in &stock.batch(0) {
            fed.hub.create(&[item]);
        }
        fed.until_in(&untouched, &MEMBERS);
        stock.untouched = fed.uids(&untouched);
        stock.until_exact();
        stock
    }

    pub fn item(&self, name: &str) -> Value {
        object(
            self.api_version,
            self.kind,
            &self.namespace,
            &format!("item-{name}"),
            &json!({"data": {"state": "new"}}),
        )
    }

    fn batch(&self, round: usize) -> Vec<Value> {
        (0..12).map(|n| self.item(&format!("{round}-{n}"))).collect()
    }

    /// Edits, deletes and makes again the objects of the last round, and adds as many as it removes.
    pub fn churn(&self) {
        let (hub, round) = (&self.fed.hub, self.round.fetch_add(1, Ordering::Relaxed));
        let survivors = round.checked_sub(1).into_iter().flat_map(|earlier| self.batch(earlier)).enumerate();
        for (_, item) in survivors.filter(|(n, _)| n % 3 != 2) {
            hub.delete(&item);
        }
        for (n, (old, new)) in self.batch(round).iter().zip(self.batch(round + 1)).enumerate() {
            hub.create(&[&new]);
            if n % 3 == 0 {
                hub.edit(old, &json!({"data": {"state": "edited"}}));
            } else {
                hub.delete(old);
            }
            if n % 3 == 1 {
                hub.create(&[&with(old, &json!({"data": {"state": "made again"}}))]);
            }
        }
    }

    pub fn contents(&self, api: &Api) -> BTreeMap<String, Value> {
        let all = api.list(self.api_version, self.kind, &self.namespace);
        let named = all.iter().map(|item| (text(&item["metadata"]["name"]).to_owned(), item["data"].clone()));
        named.filter(|(name, _)| name.starts_with("item-")).collect()
    }

    /// These members hold what the hub does, with a Work for each object and no other.
    #[track_caller]
    pub fn until_exact_in(&self, members: &[&str]) {
        let (hub, wanted) = (&self.fed.hub, self.contents(&self.fed.hub));
        let is_ours = |work: &&Value| {
            let manifest = &work["spec"]["workload"]["manifests"][0]["metadata"];
            manifest["namespace"] == self.namespace && text(&manifest["name"]).starts_with("item-")
        };
        for (name, member) in MEMBERS.iter().zip(&self.fed.members).filter(|(name, _)| members.contains(name)) {
            until_eq(name, wanted.clone(), || self.contents(member));
            until_eq("the Works", wanted.len(), || {
                let works = hub.list("work.karmada.io/v1alpha1", "Work", &names::execution_namespace(name));
                works.iter().filter(is_ours).count()
            });
        }
    }

    /// Every member is exact, and what was not touched was never made again.
    #[track_caller]
    pub fn until_exact(&self) {
        self.until_exact_in(&MEMBERS);
        until_eq("the bindings", self.contents(&self.fed.hub).len(), || {
            let bindings = self.fed.hub.list("work.karmada.io/v1alpha2", "ResourceBinding", &self.namespace);
            bindings.iter().filter(|binding| text(&binding["metadata"]["name"]).starts_with("item-")).count()
        });
        assert_eq!(self.fed.uids(&self.item("untouched")), self.untouched);
    }
}
