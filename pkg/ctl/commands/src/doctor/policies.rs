//! Checks of who wrote the policies, and of the Tenants.

use convoy_api::{OverridePolicy, PropagationPolicy, RolloutPolicy, Tenant, keys};
use convoy_runtime::{Client, Error, Key, Resource};

use crate::doctor::{Problems, condition, text};

pub(crate) async fn all(hub: &Client, problems: &mut Problems) -> Result<(), Error> {
    for resource in
        [Resource::of::<PropagationPolicy>(), Resource::of::<OverridePolicy>(), Resource::of::<RolloutPolicy>()]
    {
        let mut policies = hub.list_metadata(&resource.collection(""), "").await?;
        policies.retain(|policy| policy["metadata"]["annotations"][keys::AUTHOR].is_null());
        if policies.is_empty() {
            continue;
        }
        let names: Vec<_> = policies.iter().map(|policy| Key::in_json(policy).to_string()).collect();
        problems.warning(
            format!(
                "these {} have no recorded author, so what they send is not checked: {}",
                resource.plural,
                names.join(", ")
            ),
            format!("have each one's owner run `kubectl annotate {} NAME {}=me`", resource.plural, keys::AUTHOR),
        );
    }
    for tenant in hub.list(&Resource::of::<Tenant>().collection(""), "").await? {
        let (name, ready) = (text(&tenant["metadata"]["name"]), condition(&tenant, "Ready"));
        if ready["status"] == "False" {
            problems.warning(
                format!("Tenant {name}: {}", text(&ready["message"])),
                format!("run `kubectl edit tenant {name}`"),
            );
        }
    }
    Ok(())
}
