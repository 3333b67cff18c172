//! The arguments that name one object on the hub.

use anyhow::bail;
use convoy_api::TemplateId;
use convoy_ctl::Hub;

use crate::hub::HubFlags;

#[derive(clap::Args)]
#[group(skip)]
pub struct ObjectFlags {
    /// The object, such as deploy/web or deployments.apps/web
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,
    /// The object's namespace [default: that of the hub's context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

impl ObjectFlags {
    pub async fn find(&self, hub: &HubFlags) -> anyhow::Result<(Hub, TemplateId)> {
        let (kind, name) = kind_and_name(&self.object)?;
        let config = hub.config().await?;
        let hub = Hub::connect(&config).await?;
        let id = hub.identify(&kind, self.namespace.as_ref().unwrap_or(&config.default_namespace), &name)?;
        Ok((hub, id))
    }

    /// As [`Self::find`], but `release/NAME` names a release, and so does each of its objects.
    pub async fn find_rollout(&self, hub: &HubFlags) -> anyhow::Result<(Hub, TemplateId)> {
        let (kind, name) = kind_and_name(&self.object)?;
        if !["release", "releases"].contains(&kind.to_lowercase().as_str()) {
            let (hub, id) = self.find(hub).await?;
            let id = hub.rolled_out_as(id).await;
            return Ok((hub, id));
        }
        let config = hub.config().await?;
        let hub = Hub::connect(&config).await?;
        let id = hub.find_release(self.namespace.as_ref().unwrap_or(&config.default_namespace), &name).await;
        Ok((hub, id))
    }
}

/// From `KIND/NAME` or `KIND NAME`.
pub fn kind_and_name(words: &[String]) -> anyhow::Result<(String, String)> {
    let object = words.join("/");
    match object.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && !name.is_empty() => Ok((kind.to_owned(), name.to_owned())),
        _ => bail!("{object:?} is not KIND/NAME; write, for example, deployment/web"),
    }
}
