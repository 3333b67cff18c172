//! Checks the bindings that other clients write against the FederatedResourceQuotas of their namespace. Convoy's own
//! bindings are checked by the controller that schedules them.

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
        for spec in stored.iter().filter_map(spec_of) {
            add(&mut used, &usage(&spec), 1);
        }
    }
    Ok(refusal(&quotas, &used, &more))
}
