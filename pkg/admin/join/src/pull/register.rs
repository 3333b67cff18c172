//! Registers a pull member, and starts its agent.
//!
//! The member is prepared before the cluster's name is taken on the hub, so that missing RBAC permissions in the member
//! leave nothing behind on the hub.

use convoy_api::{Metadata, keys};
use k8s_openapi::api::core::v1::Namespace;
use kube::Config;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::Bootstrap;
use super::agent::Agent;
use crate::Error;
use crate::access::check_namespace_name;
use crate::created::{Created, ensure_namespace, grant_administration};
use crate::server::Server;

pub struct Register {
    pub bootstrap: Bootstrap,
    /// The agent's namespace in the member.
    pub namespace: String,
    pub image: String,
    pub replicas: u16,
    pub renews_certificate: bool,
    /// Checks the member and that the hub can be trusted, and writes nothing.
    pub dry_run: bool,
}

impl Register {
    /// Stores only the Secret with the agent's kubeconfig, for an agent that another tool deploys. The namespace must
    /// exist.
    pub async fn store_login(&self, member: Config) -> Result<(), Error> {
        let login = Agent::new(&Server::new("member", member.clone())?, &self.namespace, Agent::NAME).login;
        if login.get().await?.is_none() {
            let data = json!({"stringData": {keys::AGENT_KUBECONFIG: self.bootstrap.run(member).await?}});
            login.create(&login.labelled(data), &PostParams::default()).await?;
        }
        Ok(())
    }

    pub async fn run(&self, member: Config) -> Result<(), Error> {
        self.bootstrap.check()?;
        check_namespace_name(&self.namespace)?;
        let member = Server::new("member", member)?;
        let agent = Agent::new(&member, &self.namespace, Agent::NAME);
        for object in [&agent.login, &agent.account, &agent.deployment] {
            if object.get().await?.is_some() {
                return Err(Error::AgentPresent(object.to_string()));
            }
        }
        let id = member.id().await?;
        let hub = self.bootstrap.trust().await?;
        if self.dry_run {
            return Ok(());
        }
        let mut created = Created::default();
        let deployment = agent.deployment.labelled(agent.workload(self));
        let write = async {
            ensure_namespace(&member.object::<Namespace>("", &self.namespace), &mut created).await?;
            created.create(&agent.account, &agent.account.labelled(json!({}))).await?;
            grant_administration(&agent.account, [&agent.role, &agent.binding], &mut created).await?;
            agent.deployment.create(&deployment, &PostParams { dry_run: true, ..PostParams::default() }).await?;
            let login = json!({"stringData": {keys::AGENT_KUBECONFIG: self.bootstrap.certify(hub, id).await?}});
            created.create(&agent.login, &agent.login.labelled(login)).await?;
            created.create(&agent.deployment, &deployment).await
        };
        if let Err(cause) = write.await {
            return Err(created.undo(cause).await);
        }
        let is_rolled_out = |live: Option<DynamicObject>| {
            live.filter(|it| {
                it.data["status"]["observedGeneration"] == it.metadata.generation()
                    && it.data["status"]["availableReplicas"] == self.replicas
            })
        };
        let ready = agent.deployment.wait_for(self.bootstrap.timeout, is_rolled_out).await?;
        ready.map(drop).ok_or_else(|| Error::AgentNotReady {
            name: self.bootstrap.name.clone(),
            deployment: agent.deployment.to_string(),
        })
    }
}
