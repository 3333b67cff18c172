//! Joins or registers the members that have never been part of the federation.

use std::time::Duration;

use convoy_api::{ClusterSpec, Metadata, SyncMode};
use convoy_join::{Bootstrap, Join, NewToken, Tokens};
use futures::future::try_join_all;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Config};
use serde_json::json;

use crate::credentials::{self, AGENT_KUBECONFIG, USERS};
use crate::directory::write_private;
use crate::readiness::{self, until};
use crate::state::{HUB, Plane, State};
use crate::{Directory, Error, Progress};

const PATIENCE: Duration = Duration::from_mins(3);
const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// Returns the members that need an agent: the pull members that have not been taken out since.
pub async fn enroll<'a>(
    directory: &Directory,
    state: &'a State,
    hub: &Client,
    progress: Progress<'_>,
) -> Result<Vec<&'a Plane>, Error> {
    let clusters = until("the aggregated Cluster endpoint", async || readiness::clusters(hub).await).await?;
    let stored = |member: &Plane| clusters.iter().find(|cluster| cluster.metadata.name() == member.name);
    // A run that was killed may have joined a member without recording it.
    let is_new = |member: &&Plane| !state.enrolled.contains(&member.name) && stored(member).is_none();
    let is_pulled =
        |member: &&Plane| is_new(member) || stored(member).is_some_and(|it| it.spec.sync_mode == SyncMode::Pull);
    let pulled: Vec<_> = state.pull_members().iter().filter(is_pulled).collect();
    let lacks_login =
        |member: &&Plane| pulled.contains(member) && !directory.pki(&member.name, AGENT_KUBECONFIG).exists();
    let wanting: Vec<_> = state.members.iter().filter(|member| is_new(member) || lacks_login(member)).collect();
    if !wanting.is_empty() {
        progress(&format!("Joining {}", wanting.iter().map(|member| &*member.name).collect::<Vec<_>>().join(", ")));
    }
    if state.enrolled.is_empty() {
        open_proxy(hub).await.map_err(Error::request("let the administrator use the proxy"))?;
    }
    try_join_all(wanting.into_iter().map(async |member| {
        let hub = credentials::config(directory, HUB).await?;
        let config = credentials::config(directory, &member.name).await?;
        let failed = |cause| Error::Join { member: member.name.clone(), cause };
        if !pulled.contains(&member) {
            return Join::new(&member.name).run(hub, config).await.map(drop).map_err(failed);
        }
        let login = register(&member.name, hub, config).await.map_err(failed)?;
        write_private(&directory.pki(&member.name, AGENT_KUBECONFIG), &login)
    }))
    .await?;
    replace_expired_tokens(directory, state).await?;
    let enrolled = state.members.iter().map(|member| member.name.clone()).collect();
    directory.save_state(&State { enrolled, ..state.clone() }).map(|()| pulled)
}

/// A federation may have been stopped for longer than its tokens last.
async fn replace_expired_tokens(directory: &Directory, state: &State) -> Result<(), Error> {
    let hub = credentials::config(directory, HUB).await?;
    let expiring = convoy_join::expiring_members(hub.clone())
        .await
        .map_err(|cause| Error::Join { member: "the members".into(), cause })?;
    for (name, expires) in expiring {
        if expires <= jiff::Timestamp::now() + PATIENCE && state.members.iter().any(|member| member.name == name) {
            let member = credentials::config(directory, &name).await?;
            let rotate = convoy_join::Rotate { name: name.clone(), ..Default::default() };
            Box::pin(rotate.run(hub.clone(), Some(member)))
                .await
                .map_err(|cause| Error::Join { member: name, cause })?;
        }
    }
    Ok(())
}

async fn register(name: &str, hub: Config, member: Config) -> Result<String, convoy_join::Error> {
    let address = hub.cluster_url.to_string();
    let tokens = Tokens::new(hub)?;
    let (token, pins) =
        tokens.create(&NewToken { replaces: Some(name.to_owned()), ..NewToken::lasting(PATIENCE) }).await?;
    let bootstrap = Bootstrap {
        name: name.to_owned(),
        address,
        token,
        pins,
        described: ClusterSpec::default(),
        certificate_lifetime: CERTIFICATE_LIFETIME,
        timeout: PATIENCE,
    };
    let login = bootstrap.run(member).await?;
    tokens.delete(&bootstrap.token.id).await.map(|_| login)
}

/// Grants the local users access to the cluster proxy. A member lets the hub impersonate only the users that a binding
/// on the hub names.
async fn open_proxy(hub: &Client) -> Result<(), kube::Error> {
    let name = "cluster-proxy-admin";
    let group = "rbac.authorization.k8s.io";
    let params = PatchParams::apply("convoyctl").force();
    let rules = json!([{"apiGroups": ["cluster.karmada.io"], "resources": ["clusters/proxy"], "verbs": ["*"]}]);
    let role =
        json!({"apiVersion": format!("{group}/v1"), "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
    let binding = json!({
        "apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": name},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": group, "kind": "User", "name": USERS[0]}],
    });
    Api::<ClusterRole>::all(hub.clone()).patch(name, &params, &Patch::Apply(role)).await?;
    Api::<ClusterRoleBinding>::all(hub.clone()).patch(name, &params, &Patch::Apply(binding)).await.map(drop)
}
