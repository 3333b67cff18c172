//! Asks the hub's API server what a policy's author may do.
//!
//! A manifest is checked by a dry run that impersonates the author, so RBAC, its escalation check and every kind of
//! admission judge it exactly as they would judge the author's own request. Nothing here runs for a fleet administrator.

use std::time::{Duration, Instant};

use convoy_api::{Author, ObjectMeta, TemplateId, split_api_version};
use convoy_planner::{Proposal, Refusal, undone_by_admission};
use convoy_runtime::{Client, Error, Key, Resource};
use dashmap::DashMap;
use http::{HeaderMap, HeaderName, HeaderValue};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::Secret;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// The reason of a refusal that came from no answer of the hub, and is retried soon.
pub(crate) const CHECK_FAILED: &str = "CheckFailed";
/// How long the answer to a SubjectAccessReview is reused. Dry runs are never reused.
const REVIEW_TTL: Duration = Duration::from_secs(10);
/// Expired answers are dropped when there are this many.
const MANY_REVIEWS: usize = 1024;

pub(crate) struct Authorizer {
    hub: Client,
    reviews: DashMap<String, (bool, Instant)>,
}

impl Authorizer {
    pub fn new(hub: &Client) -> Self {
        Self { hub: hub.clone(), reviews: DashMap::new() }
    }

    /// Whether the author may still write policies of this kind, and may not write the template. An author who has lost
    /// all permissions, as one who has left the company has, does not overreach: their policies must not be dropped.
    pub async fn overreaches(
        &self,
        author: &Author,
        policies: &Resource,
        templates: &Resource,
        id: &TemplateId,
    ) -> Result<bool, Error> {
        let may_update = |resource, name| self.may_update(author, resource, Key::new(&id.namespace, name));
        Ok(!may_update(templates, "").await?
            && !may_update(templates, &id.name).await?
            && may_update(policies, "").await?)
    }

    async fn may_update(&self, author: &Author, resource: &Resource, key: Key) -> Result<bool, Error> {
        let group = split_api_version(&resource.api_version).0;
        let attributes = json!({"verb": "update", "group": group, "resource": resource.plural, "namespace": key.namespace, "name": key.name});
        let review = json!({"spec": {"user": author.username, "groups": author.groups, "extra": author.extra, "resourceAttributes": attributes}});
        let question = review.to_string();
        if let Some(known) = self.reviews.get(&question).filter(|known| known.1.elapsed() < REVIEW_TTL) {
            return Ok(known.0);
        }
        let answer = self.hub.create(&Resource::of::<SubjectAccessReview>(), &Key::default(), &review).await?;
        let is_allowed = answer.decode::<Value>()?["status"]["allowed"] == true;
        if self.reviews.len() >= MANY_REVIEWS {
            self.reviews.retain(|_, (_, asked)| asked.elapsed() < REVIEW_TTL);
        }
        self.reviews.insert(question, (is_allowed, Instant::now()));
        Ok(is_allowed)
    }

    /// `template` is the metadata of the hub's own object of that name.
    pub async fn check(&self, resource: &Resource, template: &ObjectMeta, proposal: &Proposal) -> Result<(), Refusal> {
        for author in &proposal.authors {
            let Err(error) = self.dry_run(author, resource, template, proposal).await else { continue };
            let name = &author.username;
            return Err(match error.code() {
                Some(400..=403 | 422) => forbidden(name, without_secret_values(&error, &proposal.object)),
                None if matches!(error, Error::Blocked(_)) => forbidden(name, &error),
                _ => Refusal { reason: CHECK_FAILED, message: format!("cannot check what {name} may write: {error}") },
            });
        }
        Ok(())
    }

    async fn dry_run(
        &self,
        author: &Author,
        resource: &Resource,
        template: &ObjectMeta,
        proposal: &Proposal,
    ) -> Result<(), Error> {
        let (client, key) = (self.hub.with_headers(impersonation(author)?), Key::of(template));
        let update = async || {
            let mut object = proposal.object.clone();
            if resource.api_version == "v1" && resource.kind == "Service" {
                keep_allocated_addresses(&mut object);
            }
            // The cached template may be behind by a status update, which must not fail the check.
            let live = self.hub.get(resource, &key).await?;
            object["metadata"]["resourceVersion"] = json!(live.and_then(|live| live.meta.resource_version));
            client.dry_run_replace(resource, &key, &object).await?.decode::<Value>()
        };
        // A create is judged whole, whereas an update could not change an immutable field. The name is taken by the
        // template, but the API server looks at that last, after authorization and admission.
        let admitted = match client.dry_run_create(resource, &key, &proposal.object).await {
            Ok(created) => Some(created.decode()?),
            Err(error) if error.is_conflict() => None,
            // The template itself holds the node port, or uses up the hub's quota.
            Err(error) if is_in_the_templates_way(&error) => Some(update().await?),
            Err(error) => return Err(error),
        };
        let Some(original) = &proposal.original else { return Ok(()) };
        // Only an update shows what mutating admission would make of the overridden fields.
        let admitted = match admitted {
            Some(admitted) => admitted,
            None => match update().await {
                Err(error) if error.code() == Some(422) && is_about_immutability(&error) => return Ok(()),
                updated => updated?,
            },
        };
        match undone_by_admission(original, &proposal.object, &admitted) {
            Some(path) => Err(Error::Blocked(format!("the hub would not store the overridden value of {path}"))),
            None => Ok(()),
        }
    }
}

fn forbidden(author: &str, rule: impl std::fmt::Display) -> Refusal {
    Refusal {
        reason: "Forbidden",
        message: format!("{author}, who wrote the policy, could not write this on the hub: {rule}"),
    }
}

/// The message becomes a condition, which more people can read than the Secret, and admission may quote the object.
fn without_secret_values(error: &Error, object: &Value) -> String {
    let mut message = error.to_string();
    if object["apiVersion"] != "v1" || object["kind"] != "Secret" {
        return message;
    }
    let Ok(secret) = serde_json::from_value::<Secret>(object.clone()) else {
        return "the Secret is malformed; its data must be in base64".to_owned();
    };
    let encoded =
        object["data"].as_object().into_iter().flatten().filter_map(|(_, value)| Some(value.as_str()?.to_owned()));
    let decoded = secret.data.into_iter().flatten().map(|(_, value)| String::from_utf8_lossy(&value.0).into_owned());
    let plain = secret.string_data.into_iter().flatten().map(|(_, value)| value);
    for value in encoded.chain(decoded).chain(plain).filter(|value| !value.is_empty()) {
        message = message.replace(&value, "(hidden)");
    }
    message
}

fn is_in_the_templates_way(error: &Error) -> bool {
    let message = error.to_string();
    match error.code() {
        Some(422) => message.contains("is already allocated") || message.contains("failed to allocate IP"),
        Some(403) => message.contains("is forbidden: exceeded quota"),
        _ => false,
    }
}

/// A ValidatingAdmissionPolicy also answers with 422, and its refusal must stand.
fn is_about_immutability(error: &Error) -> bool {
    !["ValidatingAdmissionPolicy", "admission webhook"].iter().any(|judge| error.to_string().contains(judge))
}

/// A Service's addresses cannot be updated, and those of a member mean nothing on the hub.
fn keep_allocated_addresses(service: &mut Value) {
    if let Some(Value::Object(spec)) = service.get_mut("spec") {
        spec.retain(|field, value| !["clusterIP", "clusterIPs"].contains(&field.as_str()) || *value == "None");
    }
}

fn impersonation(author: &Author) -> Result<HeaderMap, Error> {
    let unusable = || Error::blocked("its recorded author cannot be read; apply the policy again");
    // With no name to impersonate, the request would be made as Convoy itself.
    if author.username.trim().is_empty() {
        return Err(unusable());
    }
    let user = [("impersonate-user".to_owned(), &author.username)];
    let groups = author.groups.iter().map(|group| ("impersonate-group".to_owned(), group));
    let extras = author.extra.iter().flat_map(|(key, values)| {
        values
            .iter()
            .map(move |value| (format!("impersonate-extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value))
    });
    let header = |(name, value): (String, &String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value.as_bytes()).ok()?))
    };
    user.into_iter().chain(groups).chain(extras).map(header).collect::<Option<_>>().ok_or_else(unusable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_does_not_quote_a_secret() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"password": "aGVyb24="}});
        let refusal = Error::blocked("policy weak denied aGVyb24=, which is heron");
        assert_eq!(without_secret_values(&refusal, &secret), "policy weak denied (hidden), which is (hidden)");
    }

    #[test]
    fn an_author_is_never_mistaken_for_convoy() {
        for name in ["", " ", "ada\nImpersonate-Group: system:masters"] {
            assert!(impersonation(&Author { username: name.into(), ..Author::default() }).is_err(), "{name:?}");
        }
    }
}
