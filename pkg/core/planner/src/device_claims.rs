//! Adds the devices that a workload's pods claim to their requests, so that estimates count them.

use convoy_api::loose::{items, text};
use convoy_api::{ResourceBinding, ResourceList};
use serde_json::Value;

use crate::{PlacementEnvironment, Template};

/// A pod spec that has claims.
struct Claimant<'a> {
    /// The keys and names on the way to it, one of which is its component's name.
    path: Vec<&'a str>,
    claims: &'a [Value],
}

fn find_claimants<'a>(value: &'a Value, path: &[&'a str], found: &mut Vec<Claimant<'a>>) {
    match value {
        Value::Object(fields) if fields.contains_key("containers") => {
            let claims = items(&value["resourceClaims"]);
            found.extend((!claims.is_empty()).then(|| Claimant { path: path.to_vec(), claims }));
        }
        Value::Object(fields) => {
            let names = [text(&value["name"]), text(&value["groupName"])];
            for (key, field) in fields.iter().filter(|(_, field)| field.is_object() || field.is_array()) {
                find_claimants(field, &[path, &names, &[key]].concat(), found);
            }
        }
        Value::Array(list) => list.iter().for_each(|item| find_claimants(item, path, found)),
        _ => {}
    }
}

/// The requests must be as the interpreter gave them. A claim that is shared by name adds nothing, because it takes no
/// further device for each pod.
pub(crate) async fn count_claims(
    binding: &mut ResourceBinding,
    template: &Template,
    environment: &impl PlacementEnvironment,
) -> Result<(), String> {
    let (spec, mut claimants) = (&mut binding.spec, Vec::new());
    if convoy_scheduler::depends_on_capacity(spec) {
        find_claimants(&template.object["spec"], &[], &mut claimants);
    }
    let is_single = spec.components.is_empty() && claimants.len() == 1;
    for Claimant { path, claims } in claimants {
        let mut devices = ResourceList::new();
        for name in claims.iter().filter_map(|claim| claim["resourceClaimTemplateName"].as_str()) {
            let claim_template = environment.claim_template(name).await?.unwrap_or_default();
            convoy_quota::add(&mut devices, &convoy_capacity::claimed_devices(&claim_template), 1);
        }
        let mut components = spec.components.iter_mut();
        let component = components.find(|part| path.iter().any(|step| step.eq_ignore_ascii_case(&part.name)));
        let requirements = component.map(|part| &mut part.replica_requirements);
        let requirements = requirements.or(is_single.then_some(&mut spec.replica_requirements));
        if let Some(requirements) = requirements.filter(|_| !devices.is_empty()) {
            convoy_quota::add(&mut requirements.get_or_insert_default().resource_request, &devices, 1);
        }
    }
    Ok(())
}
