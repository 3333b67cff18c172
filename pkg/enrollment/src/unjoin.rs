//! Takes a member out: first the Cluster, while the hub can still remove what it put there, then the hub's access.

use std::time::Duration;

use convoy_api::{Cluster, Condition, Conditions, Metadata, READY, Work, keys, names};
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use kube::Config;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::Error;
use crate::access::{Access, NAMESPACE_WAIT, check_cluster_name, check_namespace_name};
use crate::last_copies::last_copies;
use crate::server::{Object, Server, endpoint, is_labelled};

/// A request to take a push member out.
#[derive(Clone, Debug)]
pub struct Unjoin {
    pub name: String,
    /// Where join put its accounts. By default, the namespace of the Cluster's Secret.
    pub namespace: Option<String>,
    /// How long the hub has to remove its objects from the member.
    pub wait: Duration,
    /// Removes last copies. Goes on when `wait` is over or the member fails, at the price of objects left in the member.
    pub force: bool,
    /// Makes every check and writes nothing.
    pub dry_run: bool,
}

impl Unjoin {
    /// With `member`, the hub's accounts there are removed too. Returns warnings about what was left behind.
    pub async fn run(&self, hub: Config, member: Option<Config>) -> Result<Vec<String>, Error> {
        match check_cluster_name(&self.name) {
            // Something else may have joined it.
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
        let mut warnings = Vec::new();
        let member = self.reach(member, &found, &mut warnings).await?;
        warnings.extend(self.take_out(&hub, &found).await?);
        if self.dry_run {
            return Ok(warnings);
        }
        remove_secrets(&hub, &found).await?;

        if let Some(member) = member {
            let recorded = found.data["spec"]["secretRef"]["namespace"].as_str();
            let namespace = self.namespace.as_deref().or(recorded).unwrap_or(keys::CLUSTER_NAMESPACE);
            match revoke(&Access::new(&member, namespace, &self.name)).await {
                Ok(warning) => warnings.extend(warning),
                Err(error) if self.force => warnings.push(not_cleaned(&error)),
                Err(error) => return Err(error),
            }
        }
        Ok(warnings)
    }

    /// `None` for a member that was not given, or that fails and is passed over by force.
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

    /// Deletes the Cluster, and waits for it to go. Returns warnings.
    pub(crate) async fn take_out(&self, hub: &Server, found: &DynamicObject) -> Result<Vec<String>, Error> {
        // Nothing is removed from a member that is out of reach, and one that is being deleted has been decided on.
        let conditions = Vec::<Condition>::deserialize(&found.data["status"]["conditions"]).unwrap_or_default();
        let is_in_use = conditions.is_true(READY) && !found.metadata.is_terminating();
        let workloads = if is_in_use { last_copies(hub, &self.name, self.force).await? } else { Vec::new() };
        if !workloads.is_empty() && !self.force {
            return Err(Error::LastCopies { name: self.name.clone(), workloads });
        }
        let mut warnings: Vec<_> =
            workloads.iter().map(|workload| format!("this removes the last copy of {workload}")).collect();
        if self.dry_run {
            return Ok(warnings);
        }

        let cluster = hub.object::<Cluster>("", &self.name);
        cluster.delete().await?;
        let is_gone = match cluster.is_gone_within(self.wait).await {
            // An agent's rights go with its Cluster.
            Err(error) if error.code() == Some(403) && found.data["spec"]["syncMode"] == "Pull" => true,
            is_gone => is_gone?,
        };
        if !is_gone {
            if !self.force {
                return Err(Error::StillPresent(self.name.clone()));
            }
            abandon(&cluster).await?;
            warnings.push(format!("stopped waiting for the hub; objects that it made may be left in {}", self.name));
        }
        Ok(warnings)
    }

    /// The member, once it has proved to be this Cluster.
    async fn identify(&self, config: Option<Config>, cluster: &DynamicObject) -> Result<Option<Server>, Error> {
        let Some(config) = config else { return Ok(None) };
        let (address, spec) = (endpoint(&config), &cluster.data["spec"]);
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

fn not_cleaned(error: &Error) -> String {
    format!("the hub's accounts may be left in the member: {error}")
}

/// Lets the Cluster and its Works go without waiting for the member.
async fn abandon(cluster: &Object) -> Result<(), Error> {
    let (hub, space) = (&cluster.server, names::execution_namespace(&cluster.name));
    hub.object::<Namespace>("", &space).delete().await?;
    for work in hub.list::<Work>(&space).await? {
        // Deleted first, since the hub puts its finalizer back on a Work that lives.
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

/// Removes the hub's access from the member. Returns a warning if the namespace outlasts that.
async fn revoke(access: &Access) -> Result<Option<String>, Error> {
    let Access { namespace, manager, impersonator, role, binding } = access;
    for object in [binding, role, &manager.token, &manager.account] {
        object.delete().await?;
    }
    let accounts = namespace.server.list::<ServiceAccount>(&namespace.name).await?;
    let is_another_hubs =
        |account: &&DynamicObject| is_labelled(account) && account.metadata.name() != impersonator.account.name;
    if let Some(other) = accounts.iter().find(is_another_hubs) {
        return Ok(Some(format!("{namespace} stays in the member, as account {} uses it", other.metadata.name())));
    }
    impersonator.token.delete().await?;
    impersonator.account.delete().await?;
    if !namespace.get().await?.is_some_and(|live| is_labelled(&live)) {
        return Ok(None);
    }
    namespace.delete().await?;
    let is_gone = namespace.is_gone_within(NAMESPACE_WAIT).await?;
    Ok((!is_gone).then(|| format!("the member is still deleting {namespace}")))
}
