//! Turns a change of one Cluster into the keys that it affects, without looking at what it cannot affect.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use convoy_api::{Cluster, Metadata, ResourceBinding, TemplateId};
use convoy_runtime::{Cause, Change, Key, Priority};
use convoy_scheduler::is_in_affinity;

use crate::Propagation;

impl Propagation {
    pub(crate) fn cluster_changed(&self, change: &Change<'_, Cluster>) {
        let name = &change.key.name;
        Arc::make_mut(&mut self.lookup.fleet.lock()).set(name, change.new.cloned());
        if change.cause == Cause::InitialList {
            return;
        }
        if change.differs(same_for_placement) {
            self.retry_unplaced();
            let may_go_there = |binding: &ResourceBinding| change.sides().any(|it| is_in_affinity(&binding.spec, it));
            let mut bindings = self.lookup.bindings_by_affinity.where_first(may_go_there);
            bindings.extend(self.hub.bindings_by_cluster.get(name));
            let bound = bindings.iter().map(|binding| TemplateId::from(&binding.spec.resource));
            // A Namespace has a Work in every cluster, so a pass over one is the costliest of all.
            let is_membership = change.differs(|old, new| membership(old) == membership(new));
            let namespaces = self.hub.namespaces.all().into_iter().map(|it| self.templates.namespaces.id_of(&it));
            let namespaces = namespaces.filter(|id| is_membership || !self.lookup.overrides_for(id).is_empty());
            let present = self.rendered_in(name).filter(|id| is_membership || self.binding_of(id).is_some());
            for id in namespaces.chain(bound).chain(present) {
                self.queue.add(id, Priority::Fresh);
            }
        } else if change.differs(same_room) {
            self.has_capacity_changed.store(true, Ordering::Relaxed);
        }
        if change.differs(|old, new| old.is_ready() == new.is_ready()) {
            for id in self.rendered_in(name) {
                self.enqueue_status(id);
            }
        }
        if change.old.is_none() || change.new.is_none() {
            for policy in &self.hub.policies.all() {
                self.enqueue_policy(Key::of(&policy.metadata));
            }
        }
    }

    fn rendered_in(&self, cluster: &String) -> impl Iterator<Item = TemplateId> {
        let works = self.hub.works_by_cluster.get(cluster).into_iter();
        works.filter_map(|work| convoy_work::render::template_of(&work)).map(|template| TemplateId::from(&template))
    }
}

/// What bears on every Work of the cluster, those of Namespaces too.
fn membership(cluster: &Cluster) -> (&str, [bool; 3]) {
    (cluster.metadata.uid(), [cluster.metadata.is_terminating(), cluster.is_leaving(), cluster.has_unguarded_agent()])
}

fn same_room(old: &Cluster, new: &Cluster) -> bool {
    old.status.as_ref().map(|it| &it.resource_summary) == new.status.as_ref().map(|it| &it.resource_summary)
}

/// Whether filters, overrides and moves see the same cluster.
fn same_for_placement(old: &Cluster, new: &Cluster) -> bool {
    let apis = [old, new].map(|cluster| cluster.status.as_ref().map(|status| &status.api_enablements));
    (membership(old), &old.metadata.labels, &old.spec, apis[0])
        == (membership(new), &new.metadata.labels, &new.spec, apis[1])
        && (old.is_ready(), old.is_paused()) == (new.is_ready(), new.is_paused())
}
