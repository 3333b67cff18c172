//! Finds all that needs attention in a namespace, or on the whole hub.

use std::collections::BTreeSet;

use convoy_api::{Metadata, ObjectMeta, TemplateId};
use convoy_planner::Planner;
use convoy_preview::{Attention, HubSnapshot, Role, diagnose};
use convoy_runtime::Resource;
use futures::TryStreamExt;
use jiff::Timestamp;

use crate::hub::{failed, in_parallel};
use crate::{Error, Hub};

/// Each diagnosis takes several requests. The objects beyond this many are listed with what their bindings say.
const MOST_DIAGNOSES: usize = 300;
/// An object of these kinds is on a hub only to be propagated. Others, such as Helm's Secrets, may well stay there.
const WORKLOADS: [(&str, &str); 5] =
    [("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), ("batch", "Job"), ("batch", "CronJob")];

impl Hub {
    /// An empty `namespace` stands for all. `invocation` is how the suggested commands start.
    pub async fn attention(&self, planner: &Planner, namespace: &str, invocation: &str) -> Result<Attention, Error> {
        let is_down = self.is_down().await;
        let mut snapshot = match self.federation(&BTreeSet::from([namespace])).await {
            // A Tenant's users read part of the hub through the hub process.
            Err(Error::Request { cause, .. }) if is_down && cause.code() != Some(403) => HubSnapshot::default(),
            read => read?,
        };
        let bound = snapshot.bindings().keys().map(|id| (id.group.as_str(), id.kind.as_str()));
        let kinds: BTreeSet<_> = bound.chain(WORKLOADS).collect();
        let resources = kinds.into_iter().filter_map(|(group, kind)| self.catalog.any_version(group, kind)).collect();
        let is_adrift = |(id, meta): &(TemplateId, ObjectMeta)| match snapshot.bindings().get(id) {
            Some(_) => meta.is_terminating(),
            None => WORKLOADS.contains(&(&id.group, &id.kind)) && !meta.is_terminating(),
        };
        let adrift = self.templates(planner, resources, namespace).await?.into_iter().filter(is_adrift).map(|it| it.0);
        let suspects: BTreeSet<_> = snapshot.suspects(namespace).into_iter().cloned().chain(adrift).collect();
        // Most CronJobs are well, so they must not take the place of an object that is known to be in trouble.
        let mut suspects = Vec::from_iter(suspects);
        let is_routine =
            |id: &TemplateId| snapshot.bindings().get(id).is_some_and(|it| !convoy_preview::is_troubled(it));
        suspects.sort_by_cached_key(|id| id.kind == "CronJob" && is_routine(id));
        let mut unexamined = suspects.split_off(suspects.len().min(MOST_DIAGNOSES));
        unexamined.retain(|id| id.kind != "CronJob" || !is_routine(id));

        snapshot.is_hub_down = is_down;
        Box::pin(self.read_for_diagnosis(planner, &suspects, 1, &mut snapshot)).await?;
        // The list says once that the hub is down, and each object then gets its own cause.
        snapshot.is_hub_down = false;
        let diagnoses = suspects.iter().filter_map(|id| diagnose(planner, &snapshot, id, Timestamp::now())).collect();
        snapshot.is_hub_down = is_down;
        Ok(Attention::of(&snapshot, diagnoses, &unexamined, invocation))
    }

    /// The objects of every kind that could be propagated.
    pub async fn all_templates(&self, planner: &Planner, namespace: &str) -> Result<Vec<TemplateId>, Error> {
        let templates = self.templates(planner, self.catalog.preferred().collect(), namespace).await?;
        Ok(templates.into_iter().map(|(id, _)| id).collect())
    }

    /// Leaves out the kinds that the user may not list, what is never propagated, and what a controller on the hub has made.
    async fn templates(
        &self,
        planner: &Planner,
        mut resources: Vec<&Resource>,
        namespace: &str,
    ) -> Result<Vec<(TemplateId, ObjectMeta)>, Error> {
        resources.retain(|it| {
            let is_template = Role::of(&TemplateId::new(&it.api_version, &it.kind, "", "")) == Role::Template;
            is_template && (it.namespaced || namespace.is_empty()) && !planner.scope.skips_kind(&it.gvk())
        });
        let list = async |resource: &Resource| {
            let listed = match self.client.list_metadata(&resource.collection(namespace), "").await {
                Err(error) if matches!(error.code(), Some(403 | 404 | 503)) => Vec::new(),
                listed => listed.map_err(failed(format!("list {}", resource.plural)))?,
            };
            let metas = listed.into_iter().filter_map(|mut it| serde_json::from_value(it["metadata"].take()).ok());
            let is_users = |meta: &ObjectMeta| {
                !planner.scope.skips(&resource.gvk(), meta) && convoy_policy::controller_of(meta).is_none()
            };
            let id = |meta: &ObjectMeta| {
                TemplateId::new(&resource.api_version, &resource.kind, meta.namespace(), meta.name())
            };
            Ok::<Vec<_>, Error>(metas.filter(is_users).map(|meta| (id(&meta), meta)).collect())
        };
        in_parallel(resources.into_iter().map(list).collect::<Vec<_>>()).try_concat().await
    }
}
