//! The flags and gates that bear on a decision.

use std::str::FromStr;

use crate::filters::{FILTERS, Plugin};
use crate::scorers::SCORERS;

/// The default is that of a hub started with no flags.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag or gate of its own")]
pub struct Settings {
    /// `--plugins`.
    pub plugins: Plugins,
    /// `--enable-empty-workload-propagation`.
    pub empty_workload_propagation: bool,
    /// Gate `CustomizedClusterResourceModeling`.
    pub resource_modeling: bool,
    /// Gate `MultiplePodTemplatesScheduling`.
    pub multiple_pod_templates: bool,
    /// Gate `WorkloadAffinity`.
    pub workload_affinity: bool,
    /// Gate `SchedulingOvercommitProtection`.
    pub overcommit_protection: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            plugins: Plugins::default(),
            empty_workload_propagation: false,
            resource_modeling: true,
            multiple_pod_templates: false,
            workload_affinity: false,
            overcommit_protection: true,
        }
    }
}

/// The filters and scorers in use: by default, all.
///
/// Parsed from a comma-separated list in which `*` enables all, `Name` enables one and `-Name` disables one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plugins {
    disabled: Vec<&'static str>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a scheduler plugin; use * or any of {known}, with a leading - to disable it", known = known_names().join(", "))]
pub struct UnknownPlugin(String);

fn known_names() -> Vec<&'static str> {
    FILTERS.iter().map(|filter| filter.name).chain(SCORERS.iter().map(|scorer| scorer.name)).collect()
}

impl Plugins {
    pub(crate) fn has(&self, name: &str) -> bool {
        !self.disabled.contains(&name)
    }

    pub(crate) fn among<T>(&self, all: &'static [Plugin<T>]) -> impl Iterator<Item = &'static T> {
        all.iter().filter(|plugin| self.has(plugin.name)).map(|plugin| &plugin.build)
    }
}

impl FromStr for Plugins {
    type Err = UnknownPlugin;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let items: Vec<_> = list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
        let mut disabled = known_names();
        let mut names = items.iter().filter(|item| **item != "*").map(|item| item.strip_prefix('-').unwrap_or(item));
        if let Some(unknown) = names.find(|name| !disabled.contains(name)) {
            return Err(UnknownPlugin(unknown.to_owned()));
        }
        disabled.retain(|name| {
            let refused = items.iter().any(|item| item.strip_prefix('-') == Some(name));
            refused || !(items.contains(&"*") || items.contains(name))
        });
        Ok(Self { disabled })
    }
}
