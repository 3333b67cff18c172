//! Approves or denies agents' CertificateSigningRequests.
//!
//! An agent's first request reserves its cluster name by creating the Cluster. If two requests race for the same name,
//! only one of them is therefore approved.

use std::sync::Arc;

use convoy_api::{Cluster, ClusterSpec, Metadata, ObjectMeta, SyncMode, keys};
use convoy_pki::SigningRequest;
use convoy_runtime::{Error, HubCache, Key, Priority, Queue, Resource, Store, Typed};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bootstrap::{CERTIFICATES, REQUESTS};

/// Karmada gives the agent user of this name every RBAC permission on the hub.
const ALL_POWERFUL: &str = "rbac-generator";
const NEEDED_USAGES: [&str; 2] = ["digital signature", "client auth"];

/// The fields of a Cluster's spec that a new agent may set. They include no Secret reference, because the hub would
/// send that Secret to the endpoint that the agent names.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claim {
    id: String,
    api_endpoint: String,
    provider: String,
    region: String,
    zones: Vec<String>,
}

/// The error is the reason for a denial.
type Verdict = Result<(), String>;

pub struct CsrApprover {
    hub: Arc<HubCache>,
    requests: Arc<Store<Typed<CertificateSigningRequest>>>,
}

impl CsrApprover {
    /// To be called once the hub's cache is loaded.
    pub async fn run(hub: Arc<HubCache>) {
        let requests = Store::new(&hub.client, Resource::of::<CertificateSigningRequest>());
        let this = Arc::new(Self { hub, requests });
        let queue = Queue::<Key>::new("agentcsrapproving");
        let adding = queue.clone();
        this.requests.on_change(move |change| adding.add(change.key.clone(), Priority::Fresh));
        let _watch = this.requests.watch();
        // There is a single worker, so that two requests cannot both find the same cluster ID unused.
        queue.run(1, |key| this.clone().answer(key)).await;
    }

    async fn answer(self: Arc<Self>, key: Key) -> Result<(), Error> {
        let Some(stored) = self.requests.get(&key) else { return Ok(()) };
        let CertificateSigningRequest { metadata, spec, status } = &stored.0;
        let is_answered = status.iter().flat_map(|status| &status.conditions).any(|conditions| !conditions.is_empty());
        if is_answered {
            return Ok(());
        }
        let Some((cluster, identity)) = cluster_asked_for(spec) else { return Ok(()) };
        let is_renewal = spec.username == Some(convoy_api::names::agent_user(&cluster));
        if !self.may_ask(spec, if is_renewal { "selfclusteragent" } else { "clusteragent" }).await? {
            return Ok(());
        }
        let existing = self.hub.clusters.fetch(&Key::new("", &cluster)).await?;
        let verdict = match existing.as_deref() {
            _ if cluster == ALL_POWERFUL => {
                Err("the hub issues the agents' rights itself; use `convoyctl register`".into())
            }
            Some(existing) if is_renewal && existing.spec.sync_mode == SyncMode::Pull => {
                // An earlier agent has the same user name, and must not renew its way into the present identity.
                let is_holder =
                    identity.as_ref().is_none_or(|group| spec.groups.iter().flatten().any(|held| held == group));
                if is_holder && existing.agent_identity() == identity.as_deref() {
                    Ok(())
                } else {
                    Err(format!("this agent of cluster {cluster} has been revoked or replaced; register it again"))
                }
            }
            _ if is_renewal => Err(format!("there is no pull cluster {cluster}; register it again")),
            existing => self.admit((&cluster, identity.as_deref()), existing, metadata, spec).await?,
        };
        tracing::info!(request = key.name, cluster, ?verdict, "answered an agent's certificate request");
        let (kind, reason, message) = match verdict {
            Ok(()) => ("Approved", "AutoApproved", format!("The agent of cluster {cluster} may have a certificate")),
            Err(why) => ("Denied", "AgentRefused", why),
        };
        let mut answered = json!(stored.0);
        answered["status"]["conditions"] =
            json!([{"type": kind, "status": "True", "reason": reason, "message": message}]);
        self.hub.client.replace(self.requests.resource(""), &key, "/approval", &answered).await.map(drop)
    }

    async fn may_ask(&self, asker: &CertificateSigningRequestSpec, subresource: &str) -> Result<bool, Error> {
        let action = json!({"verb": "create", "group": CERTIFICATES, "resource": REQUESTS, "subresource": subresource});
        let spec = json!({"user": asker.username, "uid": asker.uid, "groups": asker.groups, "extra": asker.extra, "resourceAttributes": action});
        let review = self
            .hub
            .client
            .create(&Resource::of::<SubjectAccessReview>(), &Key::default(), &json!({"spec": spec}))
            .await?;
        Ok(review.decode::<Value>()?["status"]["allowed"] == true)
    }

    async fn admit(
        &self,
        (name, identity): (&str, Option<&str>),
        existing: Option<&Cluster>,
        request: &ObjectMeta,
        asker: &CertificateSigningRequestSpec,
    ) -> Result<Verdict, Error> {
        let Ok(claim) = serde_json::from_str::<Claim>(request.annotation(keys::CLUSTER_SPEC).unwrap_or("{}")) else {
            return Ok(Err(format!("the annotation {} is not a Cluster's spec in JSON", keys::CLUSTER_SPEC)));
        };
        let has_same_id =
            |other: &Arc<Cluster>| !claim.id.is_empty() && other.spec.id == claim.id && other.metadata.name() != name;
        if self.hub.clusters.all().iter().any(has_same_id) {
            return Ok(Err(format!("the cluster ID {} has been registered under another name", claim.id)));
        }
        let may_replace =
            asker.groups.iter().flatten().any(|it| it.strip_prefix(keys::REPLACING_GROUP_PREFIX) == Some(name));
        let written = match existing {
            // This same request created the Cluster earlier, and then its approval failed to be written.
            Some(taken) if taken.metadata.annotation(keys::ADMITTED_REQUEST) == Some(request.uid()) => {
                return Ok(Ok(()));
            }
            // Permissions that are bound to the user name would also be those of the agent that is being replaced.
            Some(taken) if may_replace && identity.is_none() && taken.agent_identity().is_some() => {
                return Ok(Err("this request could not be told from the earlier agent's; use a current `convoyctl register`".into()));
            }
            Some(taken)
                if may_replace && taken.spec.sync_mode == SyncMode::Pull && !taken.metadata.is_terminating() =>
            {
                self.hub.clusters.patch(&taken.metadata, json!({"metadata": {"annotations": {keys::AGENT_IDENTITY: identity}}, "spec": {"id": claim.id}})).await
            }
            Some(_) => {
                return Ok(Err(format!(
                    "the cluster name {name} has been registered; choose another, or for a pull cluster that needs a \
                     new agent use a token from `convoyctl token create --replace {name}`"
                )));
            }
            None => {
                let Claim { id, api_endpoint, provider, region, zones } = claim;
                let spec = ClusterSpec {
                    sync_mode: SyncMode::Pull,
                    id,
                    api_endpoint,
                    provider,
                    region,
                    zones,
                    ..ClusterSpec::default()
                };
                let mut cluster = Cluster::new(name, spec);
                cluster.metadata.set_annotation(keys::ADMITTED_REQUEST, Some(request.uid()));
                cluster.metadata.set_annotation(keys::AGENT_IDENTITY, identity);
                self.hub.clusters.create(&Key::new("", name), &cluster).await
            }
        };
        match written {
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => Ok(Err(error.to_string())),
            written => written.map(|_| Ok(())),
        }
    }
}

/// Returns the cluster's name, and the group that identifies this registration if the request has one. Returns `None`
/// unless the request is for an agent's client certificate and nothing more.
fn cluster_asked_for(spec: &CertificateSigningRequestSpec) -> Option<(String, Option<String>)> {
    let request = SigningRequest::read(&spec.request.0).ok()?;
    let usages = spec.usages.as_deref().unwrap_or_default();
    let is_plain = spec.signer_name == keys::CLIENT_SIGNER
        && !request.has_alternative_names
        && NEEDED_USAGES.iter().all(|needed| usages.iter().any(|usage| usage == needed))
        && usages.iter().all(|usage| NEEDED_USAGES.contains(&usage.as_str()) || usage == "key encipherment");
    let [name] = &request.common_names[..] else { return None };
    let cluster = name.strip_prefix(keys::AGENT_USER_PREFIX).filter(|name| is_plain && !name.is_empty())?;
    let (agents, others): (Vec<_>, Vec<_>) =
        request.organizations.into_iter().partition(|group| group == keys::AGENT_GROUP);
    let is_own = |group: &String| group.starts_with(&convoy_api::names::agent_identity_prefix(cluster));
    (agents.len() == 1 && others.len() <= 1 && others.iter().all(is_own))
        .then(|| (cluster.to_owned(), others.into_iter().next()))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn asking(user: &str, group: &str) -> CertificateSigningRequestSpec {
        CertificateSigningRequestSpec {
            request: ByteString(SigningRequest::generate(user, group, None).unwrap().0.into()),
            signer_name: keys::CLIENT_SIGNER.into(),
            usages: Some(NEEDED_USAGES.map(str::to_owned).into()),
            ..CertificateSigningRequestSpec::default()
        }
    }

    #[test]
    fn only_a_plain_request_for_an_agent_is_answered() {
        let plain = || asking("system:karmada:agent:east", keys::AGENT_GROUP);
        assert_eq!(cluster_asked_for(&plain()), Some(("east".into(), None)));
        let identified = |group| {
            let request =
                SigningRequest::generate("system:karmada:agent:east", keys::AGENT_GROUP, Some(group)).unwrap().0;
            CertificateSigningRequestSpec { request: ByteString(request.into()), ..plain() }
        };
        let own = "system:convoy:agent:east:1";
        assert_eq!(cluster_asked_for(&identified(own)), Some(("east".into(), Some(own.into()))));
        let administrator = asking("admin", "system:masters").request.0;
        let others = [
            identified("system:masters"),
            identified("system:convoy:agent:west:1"),
            asking("system:karmada:agent:east", "system:masters"),
            asking("system:karmada:agent:", keys::AGENT_GROUP),
            asking("admin", keys::AGENT_GROUP),
            CertificateSigningRequestSpec { signer_name: "kubernetes.io/kubelet-serving".into(), ..plain() },
            CertificateSigningRequestSpec { usages: Some(vec!["client auth".into()]), ..plain() },
            CertificateSigningRequestSpec {
                usages: plain().usages.map(|it| [it, vec!["server auth".into()]].concat()),
                ..plain()
            },
            CertificateSigningRequestSpec {
                request: ByteString([plain().request.0, administrator].concat()),
                ..plain()
            },
        ];
        assert_eq!(others.iter().filter_map(cluster_asked_for).collect::<Vec<_>>(), []);
    }
}
