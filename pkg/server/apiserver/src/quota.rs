//! Holds the bindings that others write against the quotas. Convoy's own are checked where they are decided.

use convoy_api::{BindingSpec, FederatedResourceQuota, ResourceBinding, ResourceList};
use convoy_quota::{add, growth, refusal, usage};
use convoy_runtime::{Client, Error, Key, Resource};
use serde::Deserialize;
use serde_json::Value;

pub(crate) async fn refusal_of(hub: &Client, binding: &Value, old: Option<&Value>) -> Result<Option<String>, Error> {
    let spec_of = |binding: &Value| BindingSpec::deserialize(&binding["spec"]).ok();
    let more = growth(old.and_then(spec_of).as_ref(), &spec_of(binding).unwrap_or_default());
    if more.is_empty() {
        return Ok(None);
    }
    let namespace = Key::in_json(binding).namespace;
    let quotas = hub.list(&Resource::of::<FederatedResourceQuota>().collection(&namespace), "").await?;
    let quotas: Vec<_> = quotas.iter().filter_map(|quota| FederatedResourceQuota::deserialize(quota).ok()).collect();
    let mut used = ResourceList::new();
    if !quotas.is_empty() {
        let stored = hub.list(&Resource::of::<ResourceBinding>().collection(&namespace), "").await?;
        stored.iter().filter_map(spec_of).for_each(|spec| add(&mut used, &usage(&spec), 1));
    }
    Ok(refusal(&quotas, &used, &more))
}
