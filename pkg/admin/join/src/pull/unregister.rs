//! Takes a pull member out: first the Cluster, while its agent can still remove what it applied, then the agent.

use convoy_api::{Cluster, keys};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::Config;

use super::agent::Agent;
use crate::access::{check_cluster_name, check_namespace_name};
use crate::server::Server;
use crate::unjoin::remove_secrets;
use crate::{Departed, Error, Unjoin};

pub struct Unregister {
    pub removal: Unjoin,
    /// The agent's namespace in the member.
    pub namespace: String,
    /// The name of the agent's Deployment.
    pub agent_name: String,
}

impl Unregister {
    /// Without `hub`, the agent's own login is used. Without `member`, the agent stays.
    pub async fn run(&self, hub: Option<Config>, member: Option<Config>) -> Result<Departed, Error> {
        let name = &self.removal.name;
        let is_administrator = hub.is_some();
        check_cluster_name(name)?;
        check_namespace_name(&self.namespace)?;
        let hub = Server::new("hub", if let Some(hub) = hub { hub } else { self.agents_login(member.clone()).await? })?;
        let found = hub.object::<Cluster>("", name).get().await?.ok_or_else(|| Error::NotJoined(name.clone()))?;
        if found.data["spec"]["syncMode"] != "Pull" {
            return Err(Error::PushMode(name.clone()));
        }
        let mut departed = Departed::default();
        let member = self.removal.reach(member, &found, &mut departed.warnings).await?;
        self.removal.take_out(&hub, &found, &mut departed).await?;
        if self.removal.dry_run {
            return Ok(departed);
        }
        if is_administrator {
            remove_secrets(&hub, &found).await?;
        }
        let Some(member) = member else {
            departed.warnings.push("the agent is left in the member, with no rights on the hub".to_owned());
            return Ok(departed);
        };
        let Agent { login, account, role, binding, deployment } =
            Agent::new(&member, &self.namespace, &self.agent_name);
        let lease = member.object::<Lease>(&self.namespace, &format!("convoy-agent-{name}"));
        for object in [deployment, binding, role, account, login, lease] {
            object.delete().await?;
        }
        Ok(departed)
    }

    async fn agents_login(&self, member: Option<Config>) -> Result<Config, Error> {
        let path = format!("{}/{}", self.namespace, keys::AGENT_KUBECONFIG);
        let member = Server::new("member", member.ok_or_else(|| Error::NoAgentLogin(path.clone()))?)?;
        let secret = Agent::new(&member, &self.namespace, &self.agent_name).login.get().await?;
        let text =
            secret.and_then(|it| serde_json::from_value::<Secret>(it.data).ok()?.data?.remove(keys::AGENT_KUBECONFIG));
        let text = text.ok_or_else(|| Error::NoAgentLogin(path.clone()))?;
        Ok(convoy_kubeconfig::from_untrusted(&format!("in Secret {path}"), &text.0).await?)
    }
}
