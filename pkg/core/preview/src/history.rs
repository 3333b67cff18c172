//! Gathers what has happened to one object from its binding, its Works and its rollout.

use convoy_api::{HistoryEntry, HistoryEvent, TemplateId};

use crate::HubSnapshot;

impl HubSnapshot {
    /// Oldest first. A dependency has no placements of its own, so it gets those of the workloads that it follows.
    pub fn history(&self, id: &TemplateId) -> Vec<HistoryEntry> {
        let binding = self.bindings.get(id);
        let mut entries = binding.map(|binding| binding.history()).unwrap_or_default();
        let required_by = || binding.into_iter().flat_map(|binding| &binding.spec.required_by);
        for (parent, its) in self.bindings.iter().filter(|(parent, _)| parent.namespace == id.namespace) {
            if required_by().any(|it| Some(&it.name) == its.metadata.name.as_ref()) {
                let moves = its.history().into_iter().filter(|it| it.event != HistoryEvent::Scaling);
                entries
                    .extend(moves.map(|it| HistoryEntry { cause: format!("it follows {parent}: {}", it.cause), ..it }));
            }
        }
        for work in self.works_of(id) {
            let repairs = work.status.iter().flat_map(|status| &status.repairs);
            let change = || format!("put back in {}", work.cluster());
            entries
                .extend(repairs.map(|it| HistoryEntry::new(HistoryEvent::Repair, change(), it.cause.clone(), it.time)));
        }
        for revision in self.own_rollout(id).and_then(|it| it.status.as_ref()).into_iter().flat_map(|it| &it.revisions)
        {
            let change = format!("revision {}: {:?}", revision.number, revision.outcome);
            entries.push(HistoryEntry::new(HistoryEvent::Revision, change, revision.change.clone(), revision.created));
        }
        entries.sort_by_key(|entry| entry.time);
        entries
    }
}
