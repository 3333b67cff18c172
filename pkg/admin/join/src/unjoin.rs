//! Takes a member out: first the Cluster, while the hub can still remove what it put there, then the hub's access.

use std::time::Duration;

use convoy_api::{Cluster, Condition, Conditions, Leftovers, Metadata, READY, REMOVABLE, Work, keys, names};
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use kube::Config;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::Error;
use crate::access::{Access, NAMESPACE_WAIT, check_cluster_name, check_namespace_name};
use crate::server::{Object, Server, is_labelled};
use crate::stakes::{Stakes, stakes};

/// A request to take a push member out.
#[derive(Clone, Debug)]
pub struct Unjoin {
    pub name: String,
    /// Where join put its accounts. By default, the namespace of the Cluster's Secret.
    pub namespace: Option<String>,
    /// How long the hub has to remove its objects from the member.
    pub wait: Duration,
    /// Allows removing a workload's last copy, and leaving its PersistentVolumeClaims behind. Also continues when
    /// `wait` is over or the member fails, at the price of objects left in the member.
    pub force: bool,
    /// Makes every check and writes nothing.
    pub dry_run: bool,
}

/// What a member that has left, or would leave, still has.
#[derive(Debug, Default)]
pub struct Departed {
    pub warnings: Vec<String>,
    /// The objects that are kept in the member, as the Cluster's status last listed them.
    pub leftovers: Leftovers,
}

impl Departed {
    fn note_leftovers(&mut self, cluster: &DynamicObject) {
        self.leftovers = Leftovers::deserialize(&cluster.data["status"]["leftovers"]).unwrap_or_default();
    }
}

impl Unjoin {
    /// With `member`, the hub's accounts there are removed too.
    pub async fn run(&self, hub: Config, member: Option<Config>) -> Result<Departed, Error> {
        match check_cluster_name(&self.name) {
            // `join` refuses the reserved name, but another tool may have joined a cluster under it.
            Ok(()) | Err(Error::ReservedName) => {}
            Err(error) => return Err(error),
        }
        self.namespace.as_deref().map(check_namespace_name).transpose()?;
        let hub = Server::new("hub", hub)?;
        let found = hub.clusters().await?.into_iter().find(|cluster| cluster.metadata.name() == self.name);
        let found = found.ok_or_else(|| Error::NotJoined(self.name.clone()))?;
        if found.data["spec"]["syncMode"] == "Pull" {
            return Err(Error::PullMode(self.name.clone()));
        }
        let mut departed = Departed::default();
        let member = self.reach(member, &found, &mut departed.warnings).await?;
        self.take_out(&hub, &found, &mut departed).await?;
        if self.dry_run {
            return Ok(departed);
        }
        remove_secrets(&hub, &found).await?;

        if let Some(member) = member {
            let recorded = found.data["spec"]["secretRef"]["namespace"].as_str();
            let namespace = self.namespace.as_deref().or(recorded).unwrap_or(keys::CLUSTER_NAMESPACE);
            match revoke(&Access::new(&member, namespace, &self.name), &self.name).await {
                Ok(warning) => departed.warnings.extend(warning),
                Err(error) if self.force => departed.warnings.push(not_cleaned(&error)),
                Err(error) => return Err(error),
            }
        }
        Ok(departed)
    }

    /// Connects to the member. Returns `None` if no kubeconfig was given for it, or if it fails and `force` is set.
    pub(crate) async fn reach(
        &self,
        member: Option<Config>,
        found: &DynamicObject,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Server>, Error> {
        match self.identify(member, found).await {
            Err(error @ Error::Request { .. }) if self.force => {
                warnings.push(not_cleaned(&error));
                Ok(None)
            }
            Err(error @ Error::Request { .. }) => Err(Error::MemberUnusable(Box::new(error))),
            member => member,
        }
    }

    /// Deletes the Cluster, and waits for it to go.
    pub(crate) async fn take_out(
        &self,
        hub: &Server,
        found: &DynamicObject,
        departed: &mut Departed,
    ) -> Result<(), Error> {
        let conditions = conditions_of(found);
        // If the hub has already begun to empty the member, it is too late to refuse, so skip the checks.
        let is_decided = found.metadata.is_terminating() && conditions.is_true(REMOVABLE);
        let Stakes { obstacles, claims } = if is_decided {
            Stakes::default()
        } else {
            stakes(hub, &self.name, conditions.is_true(READY), self.force).await?
        };
        if !obstacles.is_empty() && !self.force {
            return Err(Error::WorkloadsRemain { name: self.name.clone(), workloads: obstacles });
        }
        departed.warnings.extend(obstacles.iter().map(|obstacle| format!("this gives up {obstacle}")));
        // The hub cannot list the leftovers of a member that does not answer.
        if self.dry_run || !conditions.is_true(READY) {
            departed.warnings.extend(claims.iter().map(|claims| format!("{} keeps {claims}", self.name)));
        }
        departed.note_leftovers(found);
        if self.dry_run {
            return Ok(());
        }

        let cluster = hub.object::<Cluster>("", &self.name);
        cluster.delete().await?;
        let gone = async {
            if self.force {
                force_removal(&cluster).await?;
            }
            cluster
                .wait_for(self.wait, |live| live.inspect(|live| departed.note_leftovers(live)).is_none().then_some(()))
                .await
        };
        let is_gone = match gone.await {
            // An agent's RBAC permissions are deleted with its Cluster, so for an agent a 403 means that it is gone.
            Err(error) if error.code() == Some(403) && found.data["spec"]["syncMode"] == "Pull" => true,
            gone => gone?.is_some(),
        };
        if !is_gone {
            if !self.force {
                return Err(Error::StillPresent(self.name.clone()));
            }
            abandon(&cluster).await?;
            let warning = format!("stopped waiting for the hub; objects that it made may be left in {}", self.name);
            departed.warnings.push(warning);
        }
        Ok(())
    }

    /// Returns a client for the member, after checking that the kubeconfig leads to the cluster that `cluster`
    /// describes.
    async fn identify(&self, config: Option<Config>, cluster: &DynamicObject) -> Result<Option<Server>, Error> {
        let Some(config) = config else { return Ok(None) };
        let address = convoy_kubeconfig::endpoint(&config);
        let spec = &cluster.data["spec"];
        let member = Server::new("member", config)?;
        let id = member.id().await?;
        let is_same = match spec["id"].as_str().filter(|recorded| !recorded.is_empty()) {
            Some(recorded) => recorded == id,
            None => spec["apiEndpoint"].as_str().is_some_and(|recorded| recorded.trim_end_matches('/') == address),
        };
        if is_same {
            Ok(Some(member))
        } else {
            Err(Error::WrongMember { server: member.title, name: self.name.clone() })
        }
    }
}

fn conditions_of(cluster: &DynamicObject) -> Vec<Condition> {
    Vec::deserialize(&cluster.data["status"]["conditions"]).unwrap_or_default()
}

/// Tells the hub not to wait for any workload to move. The request is a condition in the Cluster's status, because an
/// agent's credentials may write the status too.
async fn force_removal(cluster: &Object) -> Result<(), Error> {
    while let Some(mut live) = cluster.get().await?.filter(|live| !conditions_of(live).is_true(REMOVABLE)) {
        let mut conditions = conditions_of(&live);
        let message = "A user has forced its removal";
        conditions.set(Condition::new(REMOVABLE, true, "Forced", message, jiff::Timestamp::now()));
        live.data["status"]["conditions"] = serde_json::json!(conditions);
        match cluster.replace_status(&live).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            done => return done,
        }
    }
    Ok(())
}

fn not_cleaned(error: &Error) -> String {
    format!("the hub's accounts may be left in the member: {error}")
}

/// Removes Convoy's finalizers from the Cluster and its Works, so that they are deleted without waiting for the member.
async fn abandon(cluster: &Object) -> Result<(), Error> {
    let hub = &cluster.server;
    let space = names::execution_namespace(&cluster.name);
    hub.object::<Namespace>("", &space).delete().await?;
    for work in hub.list::<Work>(&space).await? {
        // Delete the Work first, because the hub restores its finalizer on a Work that is not being deleted.
        let work = hub.object::<Work>(&space, work.metadata.name());
        work.delete().await?;
        work.release(keys::WORK_FINALIZER).await?;
    }
    cluster.release(keys::CLUSTER_FINALIZER).await?;
    match cluster.get().await?.and_then(|left| left.metadata.finalizers) {
        Some(others) => Err(Error::ForeignFinalizers { name: cluster.name.clone(), finalizers: others.join(", ") }),
        None => Ok(()),
    }
}

/// Deletes the Secrets that the Cluster owned. One that a user made by hand stays.
pub(crate) async fn remove_secrets(hub: &Server, cluster: &DynamicObject) -> Result<(), Error> {
    for field in ["secretRef", "impersonatorSecretRef"] {
        let reference = &cluster.data["spec"][field];
        let Some((namespace, name)) = reference["namespace"].as_str().zip(reference["name"].as_str()) else { continue };
        let secret = hub.object::<Secret>(namespace, name);
        let is_its_own = |live: DynamicObject| match live.metadata.owner_references.as_deref() {
            None | Some([]) => is_labelled(&live),
            Some(owners) => owners.iter().all(|owner| owner.uid == cluster.metadata.uid()),
        };
        if secret.get().await?.is_some_and(is_its_own) {
            secret.delete().await?;
        }
    }
    Ok(())
}

/// Removes the hub's accounts and RBAC objects from the member. Returns a warning if their namespace remains.
async fn revoke(access: &Access, cluster: &str) -> Result<Option<String>, Error> {
    let Access { namespace, manager, impersonator, role, binding, .. } = access;
    access.revoke_tokens(None).await?;
    for object in [binding, role, &manager.account] {
        object.delete().await?;
    }
    let accounts = namespace.server.list::<ServiceAccount>(&namespace.name).await?;
    let is_another_hubs =
        |account: &&DynamicObject| is_labelled(account) && account.metadata.name() != impersonator.account.name;
    if let Some(other) = accounts.iter().find(is_another_hubs) {
        return Ok(Some(format!("{namespace} stays in the member, as account {} uses it", other.metadata.name())));
    }
    impersonator.account.delete().await?;
    if !namespace.get().await?.is_some_and(|live| is_labelled(&live)) {
        return Ok(None);
    }
    if let Some(contents) = namespace.server.contents_of(&namespace.name, cluster).await? {
        return Ok(Some(format!("{namespace} stays in the member, as deleting it would delete {contents}")));
    }
    namespace.delete().await?;
    let is_gone = namespace.is_gone_within(NAMESPACE_WAIT).await?;
    Ok((!is_gone).then(|| format!("the member is still deleting {namespace}")))
}
