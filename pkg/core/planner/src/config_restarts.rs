//! Restarts a workload's pods when its configuration changes, for a policy with `restartOnConfigChange`.
//!
//! The pod template gets a token, which belongs to the revision. So pods restart as the revision reaches their cluster, and
//! again if it is rolled back. The token is random, because a hash would let those who see a pod guess at a Secret.

use std::sync::Arc;

use convoy_api::{DependentObjectReference, Metadata, TemplateId, Work, WorkloadReference, keys};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::revision::{revision_mark, rules_of};
use crate::{Part, Planner, Template};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Restart {
    pub token: String,
    /// The ConfigMaps and Secrets that the pods are to start with, each with its digest.
    configs: Vec<(TemplateId, String)>,
}

/// Finds an object in one revision.
pub(crate) type Lookup<'a> = &'a dyn Fn(&TemplateId) -> Option<&'a Part>;

fn is_config(api_version: &str, kind: &str) -> bool {
    api_version == "v1" && ["ConfigMap", "Secret"].contains(&kind)
}

pub(crate) fn token_of(work: &Work) -> &str {
    work.metadata.annotation(keys::CONFIG_REVISION).unwrap_or_default()
}

pub(crate) fn stamp(template: &Value, token: &str) -> Value {
    let mut stamped = template.clone();
    if let Some(pods) = stamped.pointer_mut("/spec/template") {
        convoy_work::render::metadata_map(pods, "annotations").insert(keys::CONFIG_REVISION.into(), token.into());
    }
    stamped
}

impl Restart {
    pub fn is_none(&self) -> bool {
        self.token.is_empty() && self.configs.is_empty()
    }

    /// What the copies have, so that a record that begins anew restarts nothing.
    pub fn as_sent(works: &[Arc<Work>]) -> Self {
        Self { token: works.first().map(|work| token_of(work).to_owned()).unwrap_or_default(), configs: Vec::new() }
    }

    /// Pods that restarted before their cluster had the configuration would run on the old one.
    pub fn is_due_in(&self, cluster: &str, works_of: &dyn Fn(&TemplateId) -> Vec<Arc<Work>>) -> bool {
        self.configs.iter().all(|(id, digest)| {
            works_of(id).iter().filter(|work| work.cluster() == cluster).all(|work| {
                work.metadata.annotation(keys::REVISION) == Some(&revision_mark(work, digest))
                    && work.current_condition(convoy_api::APPLIED).is_some()
            })
        })
    }
}

impl Planner {
    /// The ConfigMaps and Secrets that the template's pods use, whether or not they are propagated as its dependencies.
    pub fn configs_of(&self, template: &Template) -> Result<Vec<DependentObjectReference>, convoy_interpreter::Error> {
        let mut needs = self.interpreter.dependencies(&template.object)?;
        needs.retain(|need| is_config(&need.api_version, &need.kind));
        Ok(needs)
    }
}

impl Part {
    /// Whether the Work is rendered from this part, and its pods have been told to restart for it.
    pub(crate) fn is_sent_in(&self, work: &Work) -> bool {
        self.is_in(work) && token_of(work) == self.restart.token
    }

    /// A chart changes the labels of every object at each upgrade, which no pod can see.
    fn has_same_data(&self, other: &Self) -> bool {
        let data = |part: &Self| {
            let object = part.template.parse().unwrap_or_default();
            ["data", "binaryData"].map(|field| object[field].clone())
        };
        self.digest == other.digest
            || data(self) == data(other) && self.overrides.iter().map(rules_of).eq(other.overrides.iter().map(rules_of))
    }

    fn has_pods_to_restart(&self) -> bool {
        let WorkloadReference { api_version, kind, .. } = &self.object;
        let has_pods = || self.template.parse().is_ok_and(|it| it["spec"]["template"]["spec"]["containers"].is_array());
        !convoy_interpreter::runs_once(api_version, kind) && has_pods()
    }

    /// The restart of this workload in a new revision that has the objects in `used`. `new_token` is `None` unless the
    /// policy asks for restarts.
    pub(crate) fn next_restart(
        &self,
        used: &[&Part],
        [latest, good]: [Lookup<'_>; 2],
        new_token: Option<&str>,
    ) -> Restart {
        let id = self.id();
        let configs: Vec<_> = used.iter().filter(|it| is_config(&it.object.api_version, &it.object.kind)).collect();
        let is_unchanged_since =
            |earlier: Lookup<'_>| configs.iter().all(|it| earlier(&it.id()).is_none_or(|old| old.has_same_data(it)));
        let present = &latest(&id).or_else(|| good(&id)).unwrap_or(self).restart.token;
        let token = match (new_token, good(&id).map(|it| &it.restart.token)) {
            (None, _) => present,
            _ if is_unchanged_since(latest) || !self.has_pods_to_restart() => present,
            (_, Some(of_good)) if of_good != present && is_unchanged_since(good) => of_good,
            (Some(new), _) => new,
        };
        // A rollback to a revision with no token restarts the pods too, so that revision also names its configuration.
        let configs = configs.iter().filter(|_| new_token.is_some()).map(|it| (it.id(), it.digest.clone()));
        Restart { token: token.to_owned(), configs: configs.collect() }
    }
}
