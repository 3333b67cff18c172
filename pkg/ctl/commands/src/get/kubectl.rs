//! Runs kubectl against the hub, or against one member through the hub. It gets the caller's own kubeconfig, so no
//! credential is copied anywhere.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use tokio::io::AsyncWriteExt;

use crate::get::cluster_client::JSON;
use crate::get::{ClusterClient, Error};

/// kubectl's flags that would send the request, or the hub's credentials, to another server.
const REDIRECTING: [(&str, &str); 4] = [
    ("--context", "name the hub's context with --karmada-context"),
    ("--cluster", "this command works on the hub only"),
    ("--server", "name the hub with --kubeconfig and --karmada-context"),
    ("-s", "this command works on the hub only"),
];

#[derive(Clone)]
pub struct Kubectl(Vec<OsString>);

impl Kubectl {
    pub fn on_hub(kubeconfig: Option<&Path>, context: Option<&str>) -> Self {
        Self(Vec::new()).flags("kubeconfig", kubeconfig).flags("context", context)
    }

    /// Points kubectl at the cluster `server`. `hub` is the configuration that `server` was reached with.
    #[must_use]
    pub fn at(self, hub: &kube::Config, server: &ClusterClient) -> Self {
        let url = format!("{}{}", hub.cluster_url.to_string().trim_end_matches('/'), server.prefix);
        self.flags("server", server.member_name().map(|_| url))
    }

    /// `--name=value` for each value, a form in which no value can be taken for a flag.
    #[must_use]
    pub fn flags(mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.extend(
            values.into_iter().map(|value| [format!("--{name}=").as_ref(), value.as_ref()].into_iter().collect()),
        );
        self
    }

    #[must_use]
    pub fn switch(self, name: &str, on: bool) -> Self {
        self.flags(name, on.then_some("true"))
    }

    #[must_use]
    pub fn words(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.0.extend(words.into_iter().map(Into::into));
        self
    }

    /// Adds the user's own arguments for kubectl. Call this last: they may contain `--`, after which kubectl reads no
    /// flags.
    pub fn passing(self, words: &[OsString]) -> Result<Self, Error> {
        for word in words.iter().take_while(|word| *word != "--").map(|word| word.to_string_lossy()) {
            let given = if word.starts_with("-s") { "-s" } else { word.split('=').next().unwrap_or_default() };
            if let Some(&(flag, instead)) = REDIRECTING.iter().find(|(flag, _)| *flag == given) {
                return Err(Error::Redirected { flag, instead });
            }
        }
        Ok(self.words(words))
    }

    fn command(&self) -> Command {
        let beside_servers = std::env::var_os("CONVOY_KUBE_BIN").map(|tools| PathBuf::from(tools).join("kubectl"));
        let mut command =
            Command::new(beside_servers.filter(|program| program.is_file()).unwrap_or_else(|| "kubectl".into()));
        command.args(&self.0);
        command
    }

    /// Replaces this process with kubectl, which then gets the terminal and the signals and sets the exit code. Returns
    /// only on failure.
    pub fn exec(&self) -> Error {
        not_run(self.command().exec())
    }

    /// Runs kubectl with `input` on its standard input. kubectl is killed if the future is dropped.
    pub async fn run(&self, input: &[u8]) -> Result<ExitStatus, Error> {
        let mut child = tokio::process::Command::from(self.command())
            .stdin(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(not_run)?;
        if let Some(mut stdin) = child.stdin.take() {
            // Ignore a failed write: kubectl may reject its flags and exit without reading, and then prints the reason
            // itself.
            stdin.write_all(input).await.ok();
        }
        child.wait().await.map_err(Error::Kubectl)
    }

    /// Returns kubectl's standard output, or `None` if it failed. Its errors go straight to standard error.
    pub fn output(&self) -> Result<Option<String>, Error> {
        let output = self.command().stderr(Stdio::inherit()).output().map_err(not_run)?;
        Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned()))
    }
}

impl ClusterClient {
    /// Checks that the cluster answers before kubectl is run, because kubectl would keep trying a silent member for
    /// minutes.
    pub async fn probe(&self) -> Result<(), Error> {
        self.read("/version", JSON).await.map(drop).map_err(self.failed("use the proxy"))
    }
}

fn not_run(error: io::Error) -> Error {
    if error.kind() == ErrorKind::NotFound { Error::NoKubectl } else { Error::Kubectl(error) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_that_name_another_server_are_refused_up_to_the_dashes() {
        let passes = |line: &str| {
            Kubectl::on_hub(None, None).passing(&line.split(' ').map(OsString::from).collect::<Vec<_>>()).is_ok()
        };
        for line in ["pod web --cluster east", "--context=east", "-s members", "-smembers", "--server=east"] {
            assert!(!passes(line), "{line}");
        }
        for line in ["--cluster-ip=None", "--server-side", "web -- ls -s --context"] {
            assert!(passes(line), "{line}");
        }
    }
}
