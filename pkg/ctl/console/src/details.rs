//! The answers for which the console reads more from the hub than it watches.

use std::collections::HashSet;

use convoy_api::{Metadata, TemplateId};
use convoy_ctl::{Error, Explained, Hub};
use convoy_preview::HubSnapshot;
use serde_json::{Value, json};

use crate::Shared;
use crate::views::{Lists, has_words};

/// Each takes a diagnosis.
const MOST_UNBOUND: usize = 5;

async fn explain(shared: &Shared, lists: &Lists<'_>, id: &TemplateId) -> Result<Explained, Error> {
    let bindings = lists.bindings.iter().filter(|binding| binding.metadata.namespace() == id.namespace).cloned();
    let known = shared.picture.bindings.is_loaded().then(|| HubSnapshot::of(bindings, lists.rollouts.clone()));
    // The object's kind may have been installed after the console started. If it is unknown, run discovery again.
    let is_known = shared.hub.is_namespaced(id).is_some();
    let fresh = if is_known { None } else { Some(Hub::connect(&shared.config).await?) };
    let mut explained = fresh.as_ref().unwrap_or(&shared.hub).why(&shared.planner, id.clone(), known).await?;
    explained.diagnosis.invoke_as(&shared.invocation);
    Ok(explained)
}

/// The page of one object, or of one release.
pub(crate) async fn page(shared: &Shared, id: &TemplateId) -> Result<Value, Error> {
    let lists = Lists::of(&shared.picture);
    let binding = lists.bindings.iter().find(|it| TemplateId::from(&it.spec.resource) == *id);
    let release = binding.and_then(|it| it.release());
    let is_its = |subject: TemplateId| subject == *release.as_ref().unwrap_or(id);
    let rollout = lists.rollouts.iter().find(|it| is_its((&it.spec.resource).into())).map(|it| lists.rollout_row(it));
    if id.is_release() {
        let rollout = rollout.ok_or_else(|| Error::NoRelease(id.to_string()))?;
        return Ok(json!({"diagnosis": null, "rollout": rollout}));
    }
    let Explained { diagnosis, history, drift } = explain(shared, &lists, id).await?;
    let is_at_zero = diagnosis.has_replicas && binding.is_some_and(|it| it.spec.replicas == 0);
    Ok(json!({"diagnosis": diagnosis, "rollout": rollout, "history": history, "drift": drift, "isAtZero": is_at_zero}))
}

/// The objects that match a filter and have no binding, so that no list has them.
pub(crate) async fn unbound(shared: &Shared, filter: &str) -> Result<Value, Error> {
    let hub = Hub::connect(&shared.config).await?;
    let mut ids = hub.all_templates(&shared.planner, &shared.picture.namespace).await?;
    let lists = Lists::of(&shared.picture);
    let bound: HashSet<_> = lists.bindings.iter().map(|it| TemplateId::from(&it.spec.resource)).collect();
    ids.retain(|id| id.kind != "Namespace" && !bound.contains(id) && has_words(&id.to_string(), filter));
    ids.sort_by_key(|id| (!filter.contains(&id.name), id.name.len()));
    let mut rows = Vec::new();
    for id in ids.iter().take(MOST_UNBOUND) {
        match explain(shared, &lists, id).await {
            Err(Error::NotFound(_)) => {}
            explained => rows.push(json!({"id": id, "cause": explained?.diagnosis.cause})),
        }
    }
    Ok(json!({"rows": rows, "more": ids.len().saturating_sub(MOST_UNBOUND)}))
}
