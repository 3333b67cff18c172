//! The diagnosis and the history of one object on the hub.

use std::collections::BTreeSet;
use std::time::Duration;

use convoy_api::{HistoryEntry, Metadata, ObjectMeta, PropagationPolicy, TemplateId};
use convoy_planner::Planner;
use convoy_preview::{Diagnosis, HubSnapshot, Role, diagnose};
use convoy_runtime::{Client, Resource};
use futures::TryStreamExt;
use http::Method;
use jiff::Timestamp;
use serde_json::Value;

use crate::hub::{in_parallel, insert};
use crate::{Error, Hub};

/// Members that have the same object mostly have the same trouble.
const MOST_MEMBERS: usize = 8;
/// A hub process that is frozen accepts the request, and never answers.
const HUB_PATIENCE: Duration = Duration::from_secs(15);

/// A diagnosis, with what the console shows beside it.
pub struct Explained {
    pub diagnosis: Diagnosis,
    pub history: Vec<HistoryEntry>,
    pub drift: Vec<crate::Drift>,
}

impl Hub {
    /// `kind` is as kubectl takes it: a kind, a plural or a short name, with or without `.VERSION` and `.GROUP`.
    pub fn resource_named(&self, kind: &str) -> Result<Resource, Error> {
        self.catalog.named(kind).cloned().ok_or_else(|| Error::UnknownKind(kind.to_owned()))
    }

    pub fn identify(&self, kind: &str, namespace: &str, name: &str) -> Result<TemplateId, Error> {
        let named = self.resource_named(kind)?;
        let id = TemplateId::new(&named.api_version, &named.kind, if named.namespaced { namespace } else { "" }, name);
        if Role::of(&id) == Role::Template { Ok(id) } else { Err(Error::NotATemplate(id.to_string())) }
    }

    /// The template's kind, at the version in which it is sent.
    pub(crate) fn resource_of(&self, id: &TemplateId, snapshot: &HubSnapshot) -> Result<&Resource, Error> {
        let sent_as =
            snapshot.bindings().get(id).and_then(|binding| self.catalog.resource(&binding.spec.resource.gvk()));
        sent_as
            .or_else(|| self.catalog.any_version(&id.group, &id.kind))
            .ok_or_else(|| Error::UnknownKind(id.kind.clone()))
    }

    /// Every hub process serves this discovery document, and every user may read it.
    pub(crate) async fn is_down(&self) -> bool {
        let Ok(request) = Client::request(Method::GET, "/apis/cluster.karmada.io/v1alpha1", &Value::Null) else {
            return false;
        };
        match self.client.send_now(request, HUB_PATIENCE).await {
            Ok(answer) => answer.status() == http::StatusCode::SERVICE_UNAVAILABLE,
            Err(error) => matches!(error, convoy_runtime::Error::Timeout(_)),
        }
    }

    /// Diagnoses one template. A caller that already watches the bindings and rollouts passes them as `known`, so that
    /// they are not listed again.
    pub async fn why(&self, planner: &Planner, id: TemplateId, known: Option<HubSnapshot>) -> Result<Explained, Error> {
        let named = self.catalog.any_version(&id.group, &id.kind).ok_or_else(|| Error::UnknownKind(id.kind.clone()))?;
        let is_down = self.is_down().await;
        match Box::pin(self.explain(planner, &id, known, is_down)).await {
            // A Tenant's users read part of the hub through the hub process.
            Err(Error::Request { cause, .. }) if is_down && cause.code() != Some(403) => {
                let diagnosis = Diagnosis::without_hub(&named.api_version, &id);
                Ok(Explained { diagnosis, history: Vec::new(), drift: Vec::new() })
            }
            explained => explained,
        }
    }

    async fn explain(
        &self,
        planner: &Planner,
        id: &TemplateId,
        known: Option<HubSnapshot>,
        is_down: bool,
    ) -> Result<Explained, Error> {
        let namespaces = BTreeSet::from_iter(Some(id.namespace.as_str()).filter(|it| !it.is_empty()));
        let mut snapshot = match known {
            Some(known) => self.with_rules(&namespaces, known).await?,
            None => self.federation(&namespaces).await?,
        };
        snapshot.is_hub_down = is_down;
        let ids = std::slice::from_ref(id);
        self.read_for_diagnosis(planner, ids, MOST_MEMBERS, &mut snapshot).await?;
        let binding = snapshot.bindings().get(id).cloned();
        if snapshot.has_template(id)
            && binding.as_ref().is_none_or(|it| convoy_policy::Claim::on(&it.metadata).is_none())
        {
            // A policy in the wrong namespace is a common cause, so list the policies of all namespaces. A user without
            // RBAC permission to do that still gets the rest of the diagnosis.
            match self.list(&Resource::of::<PropagationPolicy>(), "", "").await {
                Err(Error::Request { cause, .. }) if cause.code() == Some(403) => {}
                elsewhere => insert(&mut snapshot, elsewhere?)?,
            }
        }
        let mut diagnosis =
            diagnose(planner, &snapshot, id, Timestamp::now()).ok_or_else(|| Error::NotFound(id.to_string()))?;
        if let Some(binding) = &binding {
            Box::pin(self.examine_queue(binding, &mut diagnosis)).await?;
        }
        Ok(Explained { diagnosis, history: snapshot.history(id), drift: crate::drift::reported(&snapshot, ids) })
    }

    /// Adds these templates, their Works and those of the workloads that need them, and what their members have.
    pub(crate) async fn read_for_diagnosis(
        &self,
        planner: &Planner,
        ids: &[TemplateId],
        most_members: usize,
        snapshot: &mut HubSnapshot,
    ) -> Result<(), Error> {
        snapshot.configure_interpreter(planner);
        let read = async |id| self.get(self.resource_of(id, snapshot)?, id).await;
        let templates: Vec<_> = in_parallel(ids.iter().map(read).collect::<Vec<_>>()).try_collect().await?;
        insert(snapshot, templates.into_iter().flatten())?;

        let required_by = ids.iter().filter_map(|id| snapshot.bindings().get(id)).flat_map(|it| &it.spec.required_by);
        let parents: BTreeSet<_> =
            required_by.map(|parent| (parent.namespace.as_str(), parent.name.as_str())).collect();
        let is_parent = |meta: &ObjectMeta| parents.contains(&(meta.namespace(), meta.name()));
        let parents = snapshot.bindings().iter().filter(|(_, other)| is_parent(&other.metadata)).map(|(id, _)| id);
        let wanted: BTreeSet<_> = parents.chain(ids).cloned().collect();
        self.read_works(&Vec::from_iter(wanted), snapshot).await?;
        if !snapshot.is_hub_down {
            snapshot.ask_hub = Some(self.estimates());
            self.look_into_members(ids, most_members, snapshot).await;
        }
        Ok(())
    }

    pub async fn history(&self, id: &TemplateId) -> Result<Vec<HistoryEntry>, Error> {
        let namespaces = BTreeSet::from_iter(Some(id.namespace.as_str()).filter(|it| !it.is_empty()));
        let mut snapshot = self.federation(&namespaces).await?;
        if !snapshot.bindings().contains_key(id) && self.get(self.resource_of(id, &snapshot)?, id).await?.is_none() {
            return Err(Error::NotFound(id.to_string()));
        }
        self.read_works(std::slice::from_ref(id), &mut snapshot).await?;
        Ok(snapshot.history(id))
    }
}
