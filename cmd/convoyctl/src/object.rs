//! The arguments that name one object on the hub.

use anyhow::bail;
use convoy_api::TemplateId;
use convoy_inspect::Hub;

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
        let object = self.object.join("/");
        let Some((kind, name)) = object.split_once('/').filter(|(kind, name)| !kind.is_empty() && !name.is_empty())
        else {
            bail!("{object:?} is not KIND/NAME; write, for example, deployment/web");
        };
        let config = hub.config().await?;
        let hub = Hub::connect(&config).await?;
        let id = hub.identify(kind, self.namespace.as_ref().unwrap_or(&config.default_namespace), name)?;
        Ok((hub, id))
    }
}
