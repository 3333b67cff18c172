//! ResourceRegistry. A URL may hold a password, so errors never quote a URL.

use convoy_api::{OpenSearch, RegisteredKind, ResourceRegistry};

use crate::labels::{is_dns_label, is_subdomain};
use crate::refusal::{Errors, indexed};
use crate::webhook_configuration::url_problem;
use crate::{AdmissionError, Request, Rules, placement};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings: |_, _| Vec::new() };

const BACK_END: &str = "spec.backendStore.openSearch";

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(ResourceRegistry { spec, .. }) = request.changed()? else { return Ok(()) };
    placement::check_affinity(errors, "spec.targetCluster", &spec.target_cluster);
    for (field, selector) in indexed("spec.resourceSelectors", &spec.resource_selectors) {
        check_selector(errors, &field, selector);
    }
    if let Some(back_end) = spec.open_search() {
        check_back_end(errors, back_end);
    }
    Ok(())
}

fn check_selector(errors: &mut Errors, field: &str, RegisteredKind { api_version, kind, namespace }: &RegisteredKind) {
    let parts = api_version.split_once('/');
    if !parts.map_or(is_dns_label(api_version), |(group, version)| is_subdomain(group) && is_dns_label(version)) {
        errors.invalid(format!("{field}.apiVersion"), api_version, "write GROUP/VERSION, or v1 for the core group");
    }
    if kind.is_empty() {
        errors.required(format!("{field}.kind"), "name a kind, such as Pod");
    }
    if !namespace.is_empty() && !is_dns_label(namespace) {
        let detail = "must be at most 63 lower-case letters, digits and inner hyphens; leave it out for all namespaces";
        errors.invalid(format!("{field}.namespace"), namespace, detail);
    }
}

fn check_back_end(errors: &mut Errors, back_end: &OpenSearch) {
    if back_end.addresses.is_empty() {
        errors.required(format!("{BACK_END}.addresses"), "give the URL of a node");
    }
    for (field, address) in indexed(format!("{BACK_END}.addresses"), &back_end.addresses) {
        let rest = ["http://", "https://"].iter().find_map(|scheme| address.strip_prefix(scheme));
        let problem =
            rest.map_or(Some("must be a valid http or https URL"), |it| url_problem(&format!("https://{it}")));
        if let Some(problem) = problem {
            errors.unacceptable(field, format!("{problem}; use https://host:9200, and secretRef for a login"));
        }
    }
    // Go clients write an absent reference as two empty strings.
    if back_end.secret_ref.as_ref().is_some_and(|secret| secret.name.is_empty() != secret.namespace.is_empty()) {
        errors.required(format!("{BACK_END}.secretRef"), "give both namespace and name");
    }
}
