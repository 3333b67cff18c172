//! Unified authentication: two Works let a member's impersonator act for those whom the hub lets use the proxy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoy_api::{Cluster, Metadata, RawJson, TemplateReference, Work, keys, names};
use convoy_runtime::{
    Cached, Delete, Error, HubCache, Key, Priority, Queue, RawObject, Recorder, Regarding, Resource, Store,
};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Subject};
use serde_json::{Value, json};

use crate::roles::{RBAC, rule};

const NAME: &str = "karmada-impersonator";
const WORKERS: usize = 2;

/// The clusters that a ClusterRole opens. Verbs do not count.
#[derive(Debug, Default, PartialEq)]
struct Opens {
    all: bool,
    named: BTreeSet<String>,
}

impl Opens {
    fn of(rules: &[PolicyRule]) -> Self {
        let has = |list: &Option<Vec<String>>, items: &[&str]| {
            list.iter().flatten().any(|it| it == "*" || items.contains(&&**it))
        };
        let mut opens = Self::default();
        for rule in rules {
            let covers =
                |group, resource| has(&rule.api_groups, &[group]) && has(&rule.resources, &[resource, "*/proxy"]);
            let names = rule.resource_names.clone().unwrap_or_default();
            opens.all |= covers("search.karmada.io", "proxying/proxy");
            if covers("cluster.karmada.io", "clusters/proxy") {
                opens.all |= names.is_empty();
                opens.named.extend(names);
            }
        }
        opens
    }
}

impl Cached for Opens {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        Ok(Self::of(&raw.decode::<ClusterRole>()?.rules.unwrap_or_default()))
    }
}

#[derive(PartialEq)]
struct Grant {
    role: Key,
    subjects: Vec<Subject>,
}

impl Cached for Grant {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        let ClusterRoleBinding { role_ref, subjects, .. } = raw.decode()?;
        Ok(Self { role: Key::new("", &role_ref.name), subjects: subjects.unwrap_or_default() })
    }
}

pub struct Impersonation {
    hub: Arc<HubCache>,
    recorder: Recorder,
    roles: Arc<Store<Opens>>,
    grants: Arc<Store<Grant>>,
    queue: Arc<Queue<Key>>,
}

impl Impersonation {
    /// Adds handlers to the hub's cache, which must not be loading yet.
    pub fn new(hub: &Arc<HubCache>, recorder: Recorder) -> Arc<Self> {
        let roles = Store::<Opens>::new(&hub.client, Resource::of::<ClusterRole>());
        let grants = Store::<Grant>::new(&hub.client, Resource::of::<ClusterRoleBinding>());
        let queue = Queue::new("unifiedAuth");
        let (adding, clusters) = (queue.clone(), hub.clusters.clone());
        let look_at_all =
            move || clusters.all().iter().for_each(|it| adding.add(Key::of(&it.metadata), Priority::Status));
        let on_role = look_at_all.clone();
        roles.on_change(move |change| {
            if change.sides().any(|role| **role != Opens::default()) {
                on_role();
            }
        });
        let known = roles.clone();
        grants.on_change(move |change| {
            if change.sides().any(|grant| known.get(&grant.role).is_some_and(|role| *role != Opens::default())) {
                look_at_all();
            }
        });
        let adding = queue.clone();
        hub.clusters.on_change(move |change| {
            if change.differs(|old, new| {
                (&old.metadata.uid, &old.spec.impersonator_secret_ref)
                    == (&new.metadata.uid, &new.spec.impersonator_secret_ref)
            }) {
                adding.add(change.key.clone(), change.priority(Priority::Fresh));
            }
        });
        let adding = queue.clone();
        hub.namespaces.on_change(move |change| {
            names::cluster_of(&change.key.name)
                .into_iter()
                .for_each(|it| adding.add(Key::new("", it), Priority::Fresh));
        });
        let adding = queue.clone();
        hub.works.on_change(move |change| {
            if change.key.name.starts_with(NAME)
                && let Some(cluster) = names::cluster_of(&change.key.namespace)
            {
                adding.add(Key::new("", cluster), Priority::Resync);
            }
        });
        Arc::new(Self { hub: hub.clone(), recorder, roles, grants, queue })
    }

    /// To be called once the hub's cache is loaded.
    pub async fn run(self: Arc<Self>) {
        let _watches = [self.roles.watch(), self.grants.watch()];
        tokio::join!(self.roles.loaded(), self.grants.loaded());
        self.queue.run(WORKERS, |key| self.clone().reconcile(key)).await;
    }

    async fn reconcile(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(cluster) = self.hub.clusters.get(&key).filter(|it| !it.metadata.is_terminating()) else {
            return Ok(());
        };
        let space = self.hub.namespaces.get(&Key::new("", &names::execution_namespace(&key.name)));
        if space.is_none_or(|space| space.meta.is_terminating()) {
            return Ok(());
        }
        let opens =
            |grant: &&Arc<Grant>| self.roles.get(&grant.role).is_some_and(|it| it.all || it.named.contains(&key.name));
        let grants = self.grants.all();
        let role = json!({"rules": rules_for(grants.iter().filter(opens).flat_map(|grant| &grant.subjects))});
        let namespace = cluster.spec.impersonator_secret_ref.as_ref().map(|secret| &secret.namespace);
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": NAME}],
        });
        let written = async {
            Ok(self.keep(&cluster, "ClusterRole", role).await?
                | self.keep(&cluster, "ClusterRoleBinding", binding).await?)
        };
        let (written, regarding): (Result<bool, Error>, _) =
            (written.await, Regarding::new(&Resource::of::<Cluster>(), &cluster.metadata));
        match &written {
            Ok(true) => self.recorder.routine(
                &regarding,
                "SyncImpersonationConfigSucceed",
                "Sent the proxy's users to the cluster",
            ),
            Err(error) if !error.is_stale() => {
                self.recorder.failed(&regarding, "SyncImpersonationConfigFailed", error.to_string())
            }
            _ => {}
        }
        written.map(drop)
    }

    /// Whether it wrote.
    async fn keep(&self, cluster: &Cluster, kind: &str, mut manifest: Value) -> Result<bool, Error> {
        let key = Key::new(&names::execution_namespace(cluster.metadata.name()), &names::work(kind, "", NAME));
        let (works, stored) = (&self.hub.works, self.hub.works.get(&key));
        let is_foreign =
            |work: &Work| work.metadata.owner_references.iter().flatten().all(|owner| owner.kind != "Cluster");
        match stored.as_deref() {
            Some(work) if work.metadata.is_terminating() => return Ok(false),
            Some(work) if is_foreign(work) => {
                return Err(Error::Blocked(format!("Work {key} is not the Cluster's; rename its template")));
            }
            Some(work) if cluster.spec.impersonator_secret_ref.is_none() => {
                return works.delete(Delete::SameObject(&work.metadata)).await.map(|()| true);
            }
            None if cluster.spec.impersonator_secret_ref.is_none() => return Ok(false),
            _ => {}
        }
        manifest["apiVersion"] = format!("{RBAC}/v1").into();
        manifest["kind"] = kind.into();
        manifest["metadata"] = json!({"name": NAME, "labels": {keys::SYSTEM: "true"}});
        let mut work = stored
            .as_deref()
            .cloned()
            .unwrap_or_else(|| Work { metadata: convoy_api::named(&key.namespace, &key.name), ..Work::default() });
        let owner = TemplateReference::new(&Resource::of::<Cluster>().kind_name(), &cluster.metadata).as_controller();
        let is_current = matches!(&work.spec.workload.manifests[..], [only] if only.parse().is_ok_and(|it| says_the_same(&it, &manifest)));
        if is_current && work.metadata.owner_references.iter().flatten().any(|it| it.uid == owner.uid) {
            return Ok(false);
        }
        if work.metadata.label(keys::WORK_ID).is_none() {
            work.metadata.set_label(keys::WORK_ID, Some(&uuid::Uuid::new_v4().to_string()));
        }
        work.metadata.set_finalizer(keys::WORK_FINALIZER, true);
        work.metadata.owner_references = Some(vec![owner]);
        work.spec.workload.manifests = vec![RawJson::from(&manifest)];
        if stored.is_some() { works.replace(&key, &work).await } else { works.create(&key, &work).await }.map(|_| true)
    }
}

/// Admission adds its own marks to the metadata of a Work's manifests.
fn says_the_same(stored: &Value, wanted: &Value) -> bool {
    ["rules", "roleRef", "subjects"].iter().all(|field| stored[field] == wanted[field])
}

fn rules_for<'a>(subjects: impl Iterator<Item = &'a Subject>) -> Vec<Value> {
    let mut names = BTreeMap::<&str, BTreeSet<&str>>::new();
    subjects.for_each(|subject| _ = names.entry(&subject.kind).or_default().insert(&subject.name));
    let kinds = [("User", "users"), ("ServiceAccount", "serviceaccounts"), ("Group", "groups")];
    // A rule with no names would allow all.
    let named = kinds.into_iter().filter_map(|(kind, resource)| Some((resource, names.remove(kind)?)));
    named.map(|(resource, names)| rule("", &[resource], &["impersonate"], &Vec::from_iter(names))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opens(group: &str, resource: &str, names: &[&str]) -> Opens {
        Opens::of(&[serde_json::from_value(rule(group, &[resource], &["get"], names)).unwrap()])
    }

    #[test]
    fn a_role_opens_the_clusters_whose_proxy_it_covers() {
        let all = Opens { all: true, named: BTreeSet::new() };
        assert_eq!(opens("*", "*", &[]), all);
        assert_eq!(opens("search.karmada.io", "proxying/proxy", &["karmada"]), all);
        assert_eq!(
            opens("cluster.karmada.io", "clusters/proxy", &["east"]),
            Opens { all: false, named: ["east".into()].into() }
        );
        assert_eq!(opens("cluster.karmada.io", "clusters", &[]), Opens::default());
        assert_eq!(opens("apps", "*", &[]), Opens::default());
    }

    #[test]
    fn a_kind_of_subject_that_nobody_is_gets_no_rule() {
        let user = |name: &str| Subject { kind: "User".into(), name: name.into(), ..Subject::default() };
        let rules = rules_for([user("b"), user("a"), user("b")].iter());
        assert_eq!(rules, [rule("", &["users"], &["impersonate"], &["a", "b"])]);
    }
}
