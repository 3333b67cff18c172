//! The customizations, webhooks and CRDs that users have configured, and which of them handles each operation for each
//! kind.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use convoy_api::{
    InterpreterOperation, Metadata, ResourceInterpreterCustomization, ResourceInterpreterWebhookConfiguration,
    TemplateId, WebhookRule,
};
use serde_json::Value;

use crate::question::kind_of;
use crate::script::{Program, bundled};
use crate::webhook::{self, Hook, WebhookTransport};
use crate::{Error, Scale};

#[derive(Clone, Default)]
pub struct Configuration {
    pub customizations: Vec<ResourceInterpreterCustomization>,
    pub webhooks: Vec<ResourceInterpreterWebhookConfiguration>,
    pub scales: Vec<Scale>,
    /// Calls the webhooks. If `None`, an operation that a webhook should handle fails.
    pub transport: Option<Arc<dyn WebhookTransport>>,
}

impl Configuration {
    /// Takes the customizations and CRDs among `objects`, and ignores the rest.
    pub fn from_objects<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<Self, Error> {
        let mut configuration = Self::default();
        for object in objects {
            match kind_of(object) {
                ("apiextensions.k8s.io/v1", "CustomResourceDefinition") => {
                    configuration.scales.extend(Scale::of_definition(object));
                }
                ("config.karmada.io/v1alpha1", "ResourceInterpreterCustomization") => {
                    let read = serde_path_to_error::deserialize(object).map_err(|error| Error::Malformed {
                        object: Box::new(TemplateId::of(object)),
                        field: error.path().to_string(),
                        problem: error.inner().to_string(),
                    });
                    configuration.customizations.push(read?);
                }
                _ => {}
            }
        }
        Ok(configuration)
    }
}

/// The kinds that a new configuration may interpret differently.
#[derive(Clone, Debug, Default)]
pub struct Affected {
    /// `apiVersion` and `kind`.
    kinds: BTreeSet<(String, String)>,
    rules: Vec<WebhookRule>,
}

impl Affected {
    pub fn covers(&self, api_version: &str, kind: &str) -> bool {
        self.kinds.iter().any(|affected| affected.0 == api_version && affected.1 == kind)
            || self.rules.iter().any(|rule| webhook::covers(rule, api_version, kind))
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty() && self.rules.is_empty()
    }
}

/// The scripts or the webhook that handle an operation in place of the native rules.
pub enum Source<'a> {
    /// One script, except for InterpretDependency, which runs every script that the kind has.
    Scripts(&'a [Arc<Program>]),
    Webhook(&'a Hook),
}

#[derive(Default, PartialEq)]
struct KindConfig {
    scripts: BTreeMap<InterpreterOperation, Vec<Arc<Program>>>,
    scale: Option<Scale>,
}

/// A [`Configuration`], compiled and indexed.
#[derive(Default)]
pub struct Sources {
    /// By `apiVersion`, then `kind`.
    kinds: HashMap<String, HashMap<String, KindConfig>>,
    /// In the order of precedence.
    hooks: Vec<Hook>,
}

impl Sources {
    /// Compiles and indexes `configuration`. Unchanged scripts are reused from `previous` instead of being compiled
    /// again.
    pub fn new(configuration: Configuration, previous: &Self) -> Self {
        let Configuration { mut customizations, mut webhooks, scales, transport } = configuration;
        let mut sources = Self::default();
        customizations.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        for customization in &customizations {
            let target = &customization.spec.target;
            let origin = format!("customization {}", customization.metadata.name());
            for (operation, text) in customization.spec.customizations.defined() {
                let scripts =
                    sources.kind_config_mut(&target.api_version, &target.kind).scripts.entry(operation).or_default();
                if scripts.is_empty() || operation == InterpreterOperation::InterpretDependency {
                    let known = previous.scripts(&target.api_version, &target.kind, operation).unwrap_or_default();
                    let known = known.iter().find(|program| program.is(&origin, text)).cloned();
                    scripts.push(known.unwrap_or_else(|| Arc::new(Program::compile(origin.clone(), text))));
                }
            }
        }
        for scale in scales {
            let kind = scale.kind.clone();
            sources.kind_config_mut(&kind.api_version, &kind.kind).scale = Some(scale);
        }
        webhooks.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        for ResourceInterpreterWebhookConfiguration { metadata, mut webhooks } in webhooks {
            webhooks.sort_by(|a, b| a.name.cmp(&b.name));
            sources.hooks.extend(webhooks.into_iter().map(|webhook| Hook {
                name: format!("{}/{}", metadata.name(), webhook.name),
                webhook,
                transport: transport.clone(),
            }));
        }
        sources
    }

    pub fn changes_from(&self, previous: &Self) -> Affected {
        let mut affected = Affected::default();
        for (one, other) in [(self, previous), (previous, self)] {
            for (api_version, kinds) in &one.kinds {
                let changed = kinds
                    .iter()
                    .filter(|(kind, kind_config)| other.kind_config(api_version, kind) != Some(kind_config));
                affected.kinds.extend(changed.map(|(kind, _)| (api_version.clone(), kind.clone())));
            }
            let is_kept = |hook: &Hook| other.hooks.iter().any(|o| o.name == hook.name && o.webhook == hook.webhook);
            let changed = one.hooks.iter().filter(|hook| !is_kept(hook));
            affected.rules.extend(changed.flat_map(|hook| hook.webhook.rules.clone()));
        }
        affected
    }

    pub fn find(&self, api_version: &str, kind: &str, operation: InterpreterOperation) -> Option<Source<'_>> {
        let scripts = self.scripts(api_version, kind, operation).map(Source::Scripts);
        scripts
            .or_else(|| self.hook(api_version, kind, operation).map(Source::Webhook))
            .or_else(|| Some(Source::Scripts(bundled::find(api_version, kind, operation)?.programs())))
    }

    /// Whether [`Self::find`] would find a source. Unlike that method, this compiles no bundled script.
    pub fn has(&self, api_version: &str, kind: &str, operation: InterpreterOperation) -> bool {
        self.is_configured(api_version, kind, operation) || bundled::find(api_version, kind, operation).is_some()
    }

    /// Whether a customization or a webhook handles the operation.
    pub fn is_configured(&self, api_version: &str, kind: &str, operation: InterpreterOperation) -> bool {
        self.scripts(api_version, kind, operation).is_some() || self.hook(api_version, kind, operation).is_some()
    }

    pub fn scale(&self, api_version: &str, kind: &str) -> Option<&Scale> {
        self.kind_config(api_version, kind)?.scale.as_ref()
    }

    /// The kind's `scale` subresource, unless a script or a webhook counts the kind's replicas. Such a count may mean
    /// something else, such as all the pods of a Flink cluster, and a share of it must not be written to the scale
    /// field.
    pub fn counting_scale(&self, api_version: &str, kind: &str) -> Option<&Scale> {
        let scale = self.scale(api_version, kind)?;
        if self.has(api_version, kind, InterpreterOperation::InterpretReplica) { None } else { Some(scale) }
    }

    fn scripts(&self, api_version: &str, kind: &str, operation: InterpreterOperation) -> Option<&[Arc<Program>]> {
        self.kind_config(api_version, kind)?.scripts.get(&operation).map(Vec::as_slice)
    }

    fn hook(&self, api_version: &str, kind: &str, operation: InterpreterOperation) -> Option<&Hook> {
        self.hooks.iter().find(|hook| hook.answers(api_version, kind, operation))
    }

    fn kind_config(&self, api_version: &str, kind: &str) -> Option<&KindConfig> {
        self.kinds.get(api_version)?.get(kind)
    }

    fn kind_config_mut(&mut self, api_version: &str, kind: &str) -> &mut KindConfig {
        self.kinds.entry(api_version.to_owned()).or_default().entry(kind.to_owned()).or_default()
    }
}
