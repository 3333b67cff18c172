//! Turns each change on the hub into the Services and the members that it affects.

use convoy_api::{Cluster, Metadata};
use convoy_mcs::{SLICE_KIND, SLICE_VERSION, is_alive};
use convoy_runtime::{Cached, Change, Key, Priority, Store};

use crate::{Services, feeds, key_and_role, origin, origin_of_slice};

impl Services {
    pub(crate) fn subscribe(&self) {
        self.queue.follow(&self.shared, |key, _| Some(key.clone()));
        self.queue.follow(&self.imports, |key, _| Some(key.clone()));
        self.queue.follow(&self.on_hub, |key, _| Some(key.clone()));
        self.queue.follow(&self.on_hub, |key, _| origin(&key.namespace, &key.name));
        self.queue.follow(&self.imported, |_, slice| origin_of_slice(slice));
        self.on(&self.shared, |this, change| {
            if change.differs(|old, new| old.metadata.generation == new.metadata.generation) {
                for cluster in this.hub.clusters.all() {
                    this.members.add(Key::of(&cluster.metadata), Priority::Fresh);
                }
            }
        });
        self.on(&self.hub.works, |this, change| {
            let is_edit = change.differs(|old, new| {
                old.metadata.generation == new.metadata.generation && old.metadata.labels == new.metadata.labels
            });
            if is_edit {
                for (key, _) in change.sides().filter_map(|work| key_and_role(work)) {
                    this.queue.add(key, change.priority(Priority::Fresh));
                }
            }
            let [was, is] = [change.old, change.new].map(|side| side.filter(|work| feeds::exports(work)));
            if let Some(work) = was.xor(is) {
                this.members.add(Key::new("", work.cluster()), Priority::Fresh);
                this.enqueue_all();
            }
        });
        self.on(&self.hub.bindings, |this, change| {
            for binding in change.sides().filter(|binding| binding.spec.resource.kind == "Service") {
                let key = Key::new(binding.metadata.namespace(), &binding.spec.resource.name);
                if binding.is_managed() || this.shared.get(&key).is_some() {
                    this.queue.add(key, Priority::Status);
                }
            }
        });
        self.on(&self.hub.clusters, |this, change| {
            let standing = |cluster: &Cluster| (is_alive(cluster), cluster.serves(SLICE_VERSION, SLICE_KIND));
            if change.differs(|old, new| standing(old) == standing(new)) {
                this.members.add(change.key.clone(), Priority::Fresh);
                this.enqueue_all();
            }
        });
        let this = self.this.clone();
        self.hub.on_membership(move |_| {
            if let Some(this) = this.upgrade() {
                this.enqueue_all();
            }
        });
    }

    pub(crate) fn on<T: Cached>(
        &self,
        store: &Store<T>,
        handler: impl Fn(&Self, &Change<'_, T>) + Send + Sync + 'static,
    ) {
        let this = self.this.clone();
        store.on_change(move |change| {
            if let Some(this) = this.upgrade() {
                handler(&this, change);
            }
        });
    }

    pub(crate) fn enqueue_all(&self) {
        let shared = self.shared.all().into_iter().map(|shared| Key::of(&shared.metadata));
        for key in shared.chain(self.works.terms().into_iter().map(|(key, _)| key)) {
            self.queue.add(key, Priority::Fresh);
        }
    }
}
