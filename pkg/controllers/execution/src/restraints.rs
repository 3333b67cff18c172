//! What keeps Convoy from writing to a member: a pause, the hold label and the brake.

use std::sync::Arc;

use convoy_api::{Cluster, Condition, Conditions, Metadata, ObjectMeta, REMOVABLE, Work, has_hold_label, keys};
use convoy_runtime::{Error, Key};
use jiff::Timestamp;

use crate::Member;
use crate::brake::system_namespace;

/// The reason and the message of a Work's `Removable` condition.
pub(crate) type Restraint = (&'static str, &'static str);

impl Member {
    /// This member's Cluster, or `None` once it is being deleted and may be emptied. From then on no pause, hold or
    /// brake applies to the member.
    pub(crate) fn cluster_unless_leaving(&self) -> Option<Arc<Cluster>> {
        self.context.hub.clusters.get(&Key::new("", &self.cluster)).filter(|cluster| !cluster.is_leaving())
    }

    pub(crate) fn is_paused(&self) -> bool {
        let system = self.context.hub.namespaces.get(&system_namespace());
        let is_all_paused = system.is_some_and(|system| system.meta.annotation(keys::PAUSED).is_some());
        self.cluster_unless_leaving().is_some_and(|cluster| is_all_paused || cluster.is_paused())
    }

    /// Why the Work's objects may not be removed now, if there is a reason. `object` is the metadata of the member's
    /// object, once that has been read.
    pub(crate) fn restraint(&self, work: &Work, object: Option<&ObjectMeta>) -> Option<Restraint> {
        let cluster = self.cluster_unless_leaving()?;
        if self.is_paused() {
            return Some(("Paused", "writes to the cluster are paused; `convoyctl resume` ends that"));
        }
        let stops_nothing = work.spec.preserve_resources_on_deletion == Some(true) || work.holds_only_endpoint_slices();
        if stops_nothing {
            return None;
        }
        let brake = self.context.brake.as_ref()?;
        if has_hold_label(&cluster.metadata) || object.is_some_and(has_hold_label) {
            return Some(("Held", "the cluster or its object has the label convoy.dev/hold; take it off to go on"));
        }
        brake.is_engaged().then_some(("Braked", "the brake on mass removal is on; `convoyctl resume` releases it"))
    }

    /// Records the restraint in the Work's `Removable` condition, or removes that condition. A Work whose removal is
    /// withheld may be dropped and created again while its object keeps running. Nothing is therefore deleted for the
    /// Work until this write, which is guarded by the resource version, has succeeded.
    pub(crate) async fn record_restraint(
        &self,
        work: &mut Arc<Work>,
        restraint: Option<Restraint>,
    ) -> Result<(), Error> {
        let mut status = work.status.clone().unwrap_or_default();
        match restraint {
            Some((reason, message)) => {
                status.conditions.set(Condition::new(REMOVABLE, false, reason, message, Timestamp::now()));
            }
            None => status.conditions.unset(REMOVABLE),
        }
        if status.conditions.find(REMOVABLE) != work.withheld_removal() {
            *work = self.context.hub.works.set_status(&work.metadata, &status).await?;
        }
        Ok(())
    }
}
