//! Reads the drift that members have reported.

use convoy_api::{Conditions, DRIFTED, Metadata, OnDrift, ResourceBinding, TemplateId, Work};
use convoy_preview::HubSnapshot;
use serde::Serialize;

use crate::hub::{bindings_in, insert};
use crate::{Error, Hub};

#[derive(Serialize)]
pub struct Drift {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub cluster: String,
    pub diff: String,
}

impl Hub {
    /// Returns the drift of the template `only`, or else of all templates in `namespace`. An empty namespace means
    /// every namespace and the cluster-scoped templates. Returns `None` if no policy there asks for drift to be
    /// reported.
    pub async fn drift(&self, namespace: &str, only: Option<&TemplateId>) -> Result<Option<Vec<Drift>>, Error> {
        let mut snapshot = HubSnapshot::default();
        if let Some(id) = only {
            insert(&mut snapshot, self.companion::<serde_json::Value>(&bindings_in(&id.namespace), id).await?)?;
            if !snapshot.bindings().contains_key(id) {
                return Err(Error::NotFound(format!("a binding of {id}")));
            }
        } else {
            insert(&mut snapshot, self.list(&convoy_runtime::Resource::of::<ResourceBinding>(), namespace, "").await?)?;
            if namespace.is_empty() {
                insert(&mut snapshot, self.list(&bindings_in(""), "", "").await?)?;
            }
        }
        if snapshot.bindings().values().all(|binding| binding.spec.on_drift == OnDrift::Repair) {
            return Ok(None);
        }
        // A binding's status lags behind its Works. When one template was asked for, read its Works even if the binding
        // does not show drift yet.
        let is_marked = |it: &ResourceBinding| {
            only.is_some() || it.status.as_ref().is_some_and(|it| it.conditions.is_true(DRIFTED))
        };
        let ids: Vec<_> =
            snapshot.bindings().iter().filter(|(_, it)| is_marked(it)).map(|(id, _)| id.clone()).collect();
        self.read_works(&ids, &mut snapshot).await?;
        Ok(Some(reported(&snapshot, &ids)))
    }
}

pub(crate) fn reported(snapshot: &HubSnapshot, ids: &[TemplateId]) -> Vec<Drift> {
    let of_work = |id: &TemplateId, work: &Work| {
        let diff = work
            .reported()
            .map(|it| it.drift.clone())
            .filter(|it| !it.is_empty() && !work.metadata.is_terminating())?;
        let TemplateId { kind, namespace, name, .. } = id.clone();
        Some(Drift { kind, namespace, name, cluster: work.cluster().to_owned(), diff })
    };
    ids.iter().flat_map(|id| snapshot.works_of(id).iter().filter_map(move |work| of_work(id, work))).collect()
}
