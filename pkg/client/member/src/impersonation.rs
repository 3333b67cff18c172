//! Finds out which groups a push member lets the hub impersonate.
//!
//! A member refuses a whole request if it names one group that the impersonator's role lacks. A user from single sign-on
//! is in many groups that nobody has bound, so those are left out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use convoy_api::loose::{items, text};
use convoy_runtime::{Client, Error, Key, Resource};
use k8s_openapi::api::authorization::v1::SelfSubjectRulesReview;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Caller;

/// A group that has just been bound on the hub is left out for at most this long after the member knows of it.
const ANSWER_TTL: Duration = Duration::from_secs(2);

/// `None` stands for every group.
type Groups = Option<BTreeSet<String>>;

#[derive(Default)]
pub(crate) struct ImpersonableGroups(Mutex<Option<(Groups, Instant)>>);

impl ImpersonableGroups {
    /// Returns the caller without the groups that the `impersonator` may not name.
    pub async fn narrow(&self, impersonator: &Client, caller: &Caller) -> Result<Caller, Error> {
        let mut caller = caller.clone();
        if !caller.has_own_groups() {
            return Ok(caller);
        }
        let known = self.0.lock().clone().filter(|(_, asked)| asked.elapsed() < ANSWER_TTL);
        let allowed = if let Some((allowed, _)) = known {
            allowed
        } else {
            let review = json!({"spec": {"namespace": "default"}});
            let answer = impersonator.create(&Resource::of::<SelfSubjectRulesReview>(), &Key::default(), &review).await;
            let allowed = match answer {
                // The member will give its own reason, if it refuses the request too.
                Err(error) if error.code().is_some() => None,
                answer => groups_in(&answer?.decode::<Value>()?["status"]["resourceRules"]),
            };
            *self.0.lock() = Some((allowed.clone(), Instant::now()));
            allowed
        };
        if let Some(allowed) = allowed {
            caller.groups.retain(|group| allowed.iter().any(|name| name.as_bytes() == group.as_bytes()));
        }
        Ok(caller)
    }
}

fn groups_in(rules: &Value) -> Groups {
    let has = |list: &Value, wanted: &str| items(list).iter().any(|item| item == wanted || item == "*");
    let mut groups = BTreeSet::new();
    for rule in items(rules) {
        if has(&rule["verbs"], "impersonate") && has(&rule["apiGroups"], "") && has(&rule["resources"], "groups") {
            let names = items(&rule["resourceNames"]);
            if names.is_empty() {
                return None;
            }
            groups.extend(names.iter().map(|name| text(name).to_owned()));
        }
    }
    Some(groups)
}
