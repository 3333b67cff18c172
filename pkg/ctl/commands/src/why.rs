//! A diagnosis of one object on the hub.

use std::collections::BTreeSet;

use convoy_api::{PropagationPolicy, TemplateId};
use convoy_planner::Planner;
use convoy_preview::{Diagnosis, Role, diagnose};
use convoy_runtime::Resource;
use jiff::Timestamp;

use crate::hub::insert;
use crate::{Error, Hub};

impl Hub {
    /// `kind` is as kubectl takes it: a kind, a plural or a short name, with or without `.VERSION` and `.GROUP`.
    pub fn identify(&self, kind: &str, namespace: &str, name: &str) -> Result<TemplateId, Error> {
        let named = self.catalog.named(kind).ok_or_else(|| Error::UnknownKind(kind.to_owned()))?;
        let id = TemplateId::new(&named.api_version, &named.kind, if named.namespaced { namespace } else { "" }, name);
        if Role::of(&id) == Role::Template { Ok(id) } else { Err(Error::NotATemplate(id.to_string())) }
    }

    /// Diagnoses one template. A caller that already watches the bindings and rollouts passes them as `known`, so that
    /// they are not listed again.
    pub async fn why(
        &self,
        planner: &Planner,
        id: TemplateId,
        known: Option<convoy_preview::HubSnapshot>,
    ) -> Result<Diagnosis, Error> {
        let named = self.catalog.any_version(&id.group, &id.kind).ok_or_else(|| Error::UnknownKind(id.kind.clone()))?;
        let namespaces = BTreeSet::from_iter(named.namespaced.then_some(id.namespace.as_str()));
        let mut snapshot = match known {
            Some(known) => self.with_rules(&namespaces, known).await?,
            None => self.federation(&namespaces).await?,
        };
        snapshot.configure_interpreter(planner);
        snapshot.ask_hub = Some(self.estimates());
        let binding = snapshot.bindings().get(&id).cloned();
        let sent_as = binding.as_ref().and_then(|binding| self.catalog.resource(&binding.spec.resource.gvk()));
        let template = self.get(sent_as.unwrap_or(named), &id).await?;
        let is_claimed = binding.as_ref().is_some_and(|binding| convoy_policy::Claim::on(&binding.metadata).is_some());
        if !is_claimed && template.is_some() {
            // A policy in the wrong namespace is a common cause, so list the policies of all namespaces. A user without
            // RBAC permission to do that still gets the rest of the diagnosis.
            match self.list(&Resource::of::<PropagationPolicy>(), "", "").await {
                Err(Error::Request { cause, .. }) if cause.code() == Some(403) => {}
                elsewhere => insert(&mut snapshot, elsewhere?)?,
            }
        }
        insert(&mut snapshot, template)?;

        let required_by = binding.iter().flat_map(|binding| &binding.spec.required_by);
        let parents: BTreeSet<_> = required_by.map(|parent| Some(&parent.name)).collect();
        let parents = snapshot.bindings().iter().filter(|(_, other)| parents.contains(&other.metadata.name.as_ref()));
        let templates: Vec<_> = parents.map(|(parent, _)| parent).chain([&id]).cloned().collect();
        self.read_works(&templates, &mut snapshot).await?;
        let mut diagnosis =
            diagnose(planner, &snapshot, &id, Timestamp::now()).ok_or_else(|| Error::NotFound(id.to_string()))?;
        if let Some(binding) = &binding {
            Box::pin(self.examine_queue(binding, &mut diagnosis)).await?;
        }
        Ok(diagnosis)
    }
}
