//! A member's claims: what Kubernetes does to them, and what the executor does to prevent it.
//!
//! The executor's part calls the decisions that the real one calls, in the same order.

use std::collections::BTreeMap;

use convoy_api::{BoundClaims, Metadata, Work};
use convoy_storage::{ClaimFate, ClaimSources, Contents, leftover_patch, take_back_patch};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Volumes {
    /// The gate `SafeRemoval` is off.
    pub is_unguarded: bool,
    /// No new claim becomes bound.
    pub cannot_bind: bool,
    pub claims: BTreeMap<String, Value>,
    /// What the member's own people made in the namespace.
    pub own: Vec<Value>,
    /// The bound claims, and the member's own objects, that have been deleted.
    pub lost: Vec<String>,
}

impl std::fmt::Debug for Volumes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} left {:?} lost {:?}", self.bound(), self.leftovers(), self.lost)
    }
}

fn has_guard(claim: &Value) -> bool {
    claim["metadata"]["ownerReferences"].to_string().contains("Namespace")
}

impl Volumes {
    pub fn bound(&self) -> Vec<&str> {
        self.claims
            .iter()
            .filter(|(_, claim)| claim["spec"]["volumeName"].is_string())
            .map(|(name, _)| &**name)
            .collect()
    }

    pub fn leftovers(&self) -> Vec<&str> {
        let is_left = |claim: &Value| claim["metadata"]["labels"][convoy_api::keys::LEFTOVER].is_string();
        self.claims.iter().filter(|(_, claim)| is_left(claim)).map(|(name, _)| &**name).collect()
    }

    pub fn provide(&mut self, name: &str) {
        let claim =
            self.claims.entry(name.to_owned()).or_insert(json!({"metadata": {"name": name, "namespace": "shop"}}));
        if !self.cannot_bind {
            claim["spec"]["volumeName"] = "disk".into();
        }
    }

    pub fn delete(&mut self, name: &str) {
        let was_bound = self.claims.remove(name).is_some_and(|claim| claim["spec"]["volumeName"].is_string());
        self.lost.extend(was_bound.then(|| name.to_owned()));
    }

    /// The StatefulSet controller and the garbage collector, after the pods have gone from `before` to `pods`.
    pub fn follow_pods(&mut self, manifest: &Value, before: i32, pods: i32) {
        if manifest["spec"]["volumeClaimTemplates"].is_null() {
            return;
        }
        let replicas = ClaimSources::of(manifest).replicas;
        let claim_of = |index| format!("books-web-{}", crate::ordinals::first_ordinal(manifest) + i64::from(index));
        for index in 0..pods.min(replicas) {
            self.provide(&claim_of(index));
        }
        let deletes = manifest["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
        for name in (pods..before).map(claim_of) {
            if deletes && self.claims.get(&name).is_some_and(|claim| !has_guard(claim)) {
                self.delete(&name);
            }
        }
    }

    fn keep(&mut self, name: &str, work: &Work) {
        let claim = self.claims.get_mut(name).unwrap();
        let may_gain_owner = ClaimSources::of(&super::member::manifest_of(work)).has_deleting_policy();
        if let Some(patch) = leftover_patch(claim, "uid", may_gain_owner, work.metadata.name(), "moved") {
            json_patch::merge(claim, &patch);
        }
    }

    /// The executor applies `manifest` over `live`, while the member runs this many pods.
    pub fn apply(&mut self, work: &Work, live: Option<&Value>, manifest: &Value, pods: i32) {
        if self.is_unguarded {
            return;
        }
        let sources = ClaimSources::of(manifest);
        let moved =
            live.and_then(|live| ClaimSources::of(live).moved_replicas(sources.replicas, work.scaling_mark(), false));
        for name in self.claims.keys().cloned().collect::<Vec<_>>() {
            let index = sources.index_of(&name);
            if index.is_some_and(|index| moved.as_ref().is_some_and(|moved| moved.contains(&index))) {
                self.keep(&name, work);
            }
            let claim = self.claims.get_mut(&name).unwrap();
            // A pod that is ending still owns its claim.
            if sources.takes_back(claim, work.metadata.name()) && pods <= sources.replicas {
                json_patch::merge(claim, &take_back_patch(claim));
            }
        }
    }

    /// The executor deletes the workload, and the garbage collector what that owns.
    pub fn remove(&mut self, work: &Work, live: &Value) {
        let sources = ClaimSources::of(live);
        let deletes = live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
        for (name, claim) in self.claims.clone() {
            let is_owned = deletes && sources.index_of(&name).is_some();
            match if self.is_unguarded {
                ClaimFate::Ignore
            } else {
                sources.fate(&claim, is_owned, work.removal_cause())
            } {
                ClaimFate::Keep => self.keep(&name, work),
                ClaimFate::Ignore if !is_owned || has_guard(&claim) => {}
                ClaimFate::Ignore | ClaimFate::Delete => self.delete(&name),
            }
        }
    }

    pub fn report(&self, manifest: &Value) -> Option<BoundClaims> {
        let (sources, claims) = (ClaimSources::of(manifest), self.claims.values().cloned().collect::<Vec<_>>());
        (sources.may_have_claims() && !self.is_unguarded).then(|| sources.bound(&claims, |_| false))
    }

    /// The executor is to remove the namespace. Returns whether it did.
    pub fn remove_namespace(&mut self, cluster: &str) -> bool {
        let mut contents = Contents::default();
        let claims = self.claims.values().map(|claim| ("PersistentVolumeClaim", claim));
        for (kind, object) in claims.chain(self.own.iter().map(|object| ("ConfigMap", object))) {
            contents.add_from_namespace(("v1", kind), object, cluster, |_| true);
        }
        if contents.is_empty() || self.is_unguarded {
            self.lost.extend(self.own.drain(..).map(|object| object["metadata"]["name"].to_string()));
            for name in &self.claims.keys().cloned().collect::<Vec<_>>() {
                self.delete(name);
            }
            return true;
        }
        false
    }
}
