//! The flags that say which hub to talk to.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use convoy_ctl::get::Kubectl;
use kube::Config;

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
pub struct HubFlags {
    /// The hub's kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The hub's context in that kubeconfig [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub karmada_context: Option<String>,
    /// Set once a verb has asked for it.
    #[arg(skip)]
    pub loaded: OnceLock<Config>,
}

impl HubFlags {
    pub async fn config(&self) -> anyhow::Result<Config> {
        let config = convoy_kubeconfig::load(self.kubeconfig.as_deref(), self.karmada_context.as_deref()).await?;
        Ok(self.loaded.get_or_init(|| config).clone())
    }

    /// How a command starts that is to reach the same hub.
    pub fn invocation(&self) -> String {
        let file = self.kubeconfig.as_ref().map(|file| file.to_string_lossy());
        let flags = [("--kubeconfig", file.as_deref()), ("--karmada-context", self.karmada_context.as_deref())];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some([flag, value?])).flatten();
        convoy_preview::shell_words(crate::program::name().split(' ').chain(flags))
    }

    /// Reports an error. If it may be about the server or the login, says which those are, and what to do.
    pub async fn fail(&self, error: &anyhow::Error, code: u8) -> ExitCode {
        let message = format!("error: {error:#}");
        output::note(&message);
        self.advise(&message).await;
        code.into()
    }

    pub async fn advise(&self, message: &str) {
        let Some(config) = self.loaded.get() else { return };
        let Some(advice) = convoy_kubeconfig::advice(config, message).await else { return };
        let origin = convoy_kubeconfig::origin(self.kubeconfig.as_deref(), self.karmada_context.as_deref());
        output::note(format_args!("The server is {}, from {origin}.\n{advice}", convoy_kubeconfig::endpoint(config)));
    }

    pub fn kubectl(&self) -> Kubectl {
        Kubectl::on_hub(self.kubeconfig.as_deref(), self.karmada_context.as_deref())
    }
}
