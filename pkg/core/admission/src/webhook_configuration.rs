//! ResourceInterpreterWebhookConfiguration. A URL may hold a password, so errors never quote a URL.

use convoy_api::{
    InterpreterOperation, InterpreterWebhook, ResourceInterpreterWebhookConfiguration, WebhookRule, WebhookService,
};

use crate::labels::is_subdomain;
use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Request, Rules};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings: |_, _| Vec::new() };

const CONTEXT_VERSION: &str = "v1alpha1";
const MAX_LABEL_BYTES: usize = 63;

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(ResourceInterpreterWebhookConfiguration { webhooks, .. }) = request.changed()? else { return Ok(()) };
    let mut names = std::collections::HashSet::new();
    for (field, webhook) in indexed("webhooks", &webhooks) {
        let name = &webhook.name;
        if !is_subdomain(name) || !name.contains('.') {
            let rule = "should be a domain with at least two segments separated by dots, such as widgets.example.com";
            errors.invalid(format!("{field}.name"), name, rule);
        } else if !names.insert(name) {
            errors.duplicate(format!("{field}.name"), name);
        }
        check_webhook(errors, &field, webhook);
    }
    Ok(())
}

fn check_webhook(errors: &mut Errors, field: &str, webhook: &InterpreterWebhook) {
    match (&webhook.client_config.url, &webhook.client_config.service) {
        (Some(url), None) => {
            if let Some(problem) = url_problem(url) {
                errors.unacceptable(format!("{field}.clientConfig.url"), format!("{problem}; use https://host[/path]"));
            }
        }
        (None, Some(service)) => check_service(errors, &format!("{field}.clientConfig.service"), service),
        _ => errors.required(format!("{field}.clientConfig"), "exactly one of url or service is required"),
    }
    if let Some(seconds) = webhook.timeout_seconds.filter(|seconds| !(1..=30).contains(seconds)) {
        errors.invalid(
            format!("{field}.timeoutSeconds"),
            seconds,
            "the timeout value must be between 1 and 30 seconds",
        );
    }
    for (field, rule) in indexed(format!("{field}.rules"), &webhook.rules) {
        check_rule(errors, &field, rule);
    }
    check_versions(errors, &format!("{field}.interpreterContextVersions"), &webhook.interpreter_context_versions);
}

pub fn url_problem(url: &str) -> Option<&'static str> {
    let Some((_, rest)) = url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("https")) else {
        return Some("'https' is the only allowed URL scheme");
    };
    let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let authority = rest.split('/').next().unwrap_or_default();
    let after_address = authority.rsplit(']').next().unwrap_or_default();
    let port = after_address.split_once(':').map_or("", |(_, port)| port);
    let problems = [
        (authority.is_empty(), "host must be specified"),
        (authority.contains('@'), "user information is not permitted in the URL"),
        (!fragment.is_empty(), "fragments are not permitted in the URL"),
        (!query.is_empty(), "query parameters are not permitted in the URL"),
        (authority.contains(char::is_whitespace), "the host has a space in it"),
        (!port.is_empty() && port.parse::<u16>().is_err(), "the port is not a number up to 65535"),
    ];
    problems.into_iter().find_map(|(found, problem)| found.then_some(problem))
}

fn check_service(errors: &mut Errors, field: &str, service: &WebhookService) {
    for (part, value) in [("namespace", &service.namespace), ("name", &service.name)] {
        if value.is_empty() {
            errors.required(format!("{field}.{part}"), format!("service {part} is required"));
        }
    }
    if let Some(port) = service.port.filter(|port| !(1..=65535).contains(port)) {
        errors.invalid(format!("{field}.port"), port, "must be between 1 and 65535, inclusive");
    }
    let path = service.path.as_deref().unwrap_or_default();
    if !path.is_empty() && !path.strip_prefix('/').is_some_and(|steps| steps.split_terminator('/').all(is_subdomain)) {
        let rule = "must start with a '/', and each segment must be lower-case letters, digits, '-' or '.'";
        errors.invalid(format!("{field}.path"), path, rule);
    }
}

fn check_rule(errors: &mut Errors, field: &str, rule: &WebhookRule) {
    let WebhookRule { operations, api_groups, api_versions, kinds } = rule;
    for (name, values) in
        [("operations", operations), ("apiGroups", api_groups), ("apiVersions", api_versions), ("kinds", kinds)]
    {
        if values.is_empty() {
            errors.required(format!("{field}.{name}"), "list at least one, or '*'");
        } else if values.len() > 1 && values.iter().any(|value| value == "*") {
            errors.invalid(format!("{field}.{name}"), values, "if '*' is present, must not specify other values");
        }
    }
    for (name, values) in [("apiVersions", api_versions), ("kinds", kinds)] {
        for (field, _) in indexed(format!("{field}.{name}"), values).filter(|(_, value)| value.is_empty()) {
            errors.required(field, "name one, or remove the entry");
        }
    }
    let supported: Vec<_> =
        ["*"].into_iter().chain(InterpreterOperation::ALL.map(InterpreterOperation::name)).collect();
    for (field, operation) in indexed(format!("{field}.operations"), operations) {
        if !supported.contains(&operation.as_str()) {
            errors.unsupported(field, operation, &supported);
        }
    }
}

fn check_versions(errors: &mut Errors, field: &str, versions: &[String]) {
    let mut seen = std::collections::HashSet::new();
    for (field, version) in indexed(field, versions) {
        let is_label = is_subdomain(version) && !version.contains('.') && version.len() <= MAX_LABEL_BYTES;
        if !is_label || !version.starts_with(|first: char| first.is_ascii_lowercase()) {
            errors.invalid(field, version, "must be a DNS-1035 label, such as v1alpha1");
        } else if !seen.insert(version) {
            errors.invalid(field, version, "duplicate version; list it once");
        }
    }
    if !versions.iter().any(|version| version == CONTEXT_VERSION) {
        errors.invalid(field, versions, format!("must include at least one of {CONTEXT_VERSION}"));
    }
}
