//! Decides when a workload that must not run twice needs the hub's permission to start its missing replicas again.
//!
//! The executor cannot tell why they are missing. Someone may have deleted them in the member, or the hub may have
//! been restored from a backup that was made before they moved to another cluster.

use convoy_api::{Metadata, Receipt, Work, stops_first};
use serde_json::Value;

use crate::apply::Manifest;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restart {
    pub token: String,
    /// The replicas that the member has.
    pub replicas: i32,
}

impl Manifest<'_> {
    /// Whether [`Self::restart`] can apply. `is_restored` says that the Work comes from an export of another hub.
    pub fn may_need_restart(&self, work: &Work, receipt: Option<&Receipt>, is_restored: bool) -> bool {
        let was_asked = work.reported().is_some_and(|reported| reported.pending_restart.is_some());
        (receipt.is_some() || is_restored || was_asked)
            && stops_first(&self.desired) == Some(true)
            && crate::render::belongs_to_binding(work)
    }

    /// Returns the restart that the hub has yet to allow, if there is one. `update` holds the member's object and the
    /// object that would replace it, and is `None` if the object would be created.
    pub fn restart(&self, work: &Work, receipt: Option<&Receipt>, update: Option<[&Value; 2]>) -> Option<Restart> {
        let restart = match update {
            None => Restart { token: receipt.map_or(work.metadata.uid(), |it| &it.uid).to_owned(), replicas: 0 },
            // The hub has changed the manifest since it was applied, so it wants the further replicas.
            Some(_) if receipt.is_some() && !self.was_applied(receipt) => return None,
            Some([live, merged]) => {
                let has = live["spec"]["replicas"].as_i64()?;
                let wanted = merged["spec"]["replicas"].as_i64()?;
                let token = format!("{}/{}", live["metadata"]["uid"].as_str()?, live["metadata"]["generation"]);
                let replicas = has.try_into().ok()?;
                if has >= wanted {
                    return None;
                }
                Restart { token, replicas }
            }
        };
        (restart.token != work.spec.allowed_restart).then_some(restart)
    }
}

#[cfg(test)]
mod tests {
    use convoy_api::{RawJson, keys};
    use serde_json::json;

    use super::*;
    use crate::apply::Live;

    #[test]
    fn missing_replicas_wait_for_the_hub_unless_it_asked_for_them() {
        let set = |replicas: i32| {
            let metadata = json!({"name": "db", "uid": "u", "generation": 4});
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": {"replicas": replicas}})
        };
        let mut work = Work::default();
        work.metadata.set_annotation(keys::BINDING_NAME, Some("db-statefulset"));
        let stored = work.clone();
        let manifest = Manifest::new(&stored, &RawJson::from(&set(3))).unwrap();
        let meta = serde_json::from_value(set(3)["metadata"].take()).unwrap();
        let receipt = manifest.receipt(Live { meta: &meta, content_hash: "" });
        assert!(
            manifest.may_need_restart(&work, Some(&receipt), false) && manifest.may_need_restart(&work, None, true)
        );
        assert!(!manifest.may_need_restart(&work, None, false));

        let restart = |work: &Work, receipt, update| manifest.restart(work, Some(receipt), update);
        let (one, three, older) = (set(1), set(3), Receipt { manifest_hash: "older".into(), ..receipt.clone() });
        assert_eq!(restart(&work, &older, None), Some(Restart { token: "u".into(), replicas: 0 }));
        assert_eq!(restart(&work, &receipt, Some([&one, &three])), Some(Restart { token: "u/4".into(), replicas: 1 }));
        assert_eq!(
            [restart(&work, &older, Some([&one, &three])), restart(&work, &receipt, Some([&three, &one]))],
            [None, None]
        );
        work.spec.allowed_restart = "u".into();
        assert_eq!(restart(&work, &receipt, None), None);
    }
}
