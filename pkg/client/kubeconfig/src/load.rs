//! Finds the kubeconfig as kubectl does, and picks a context from it.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no kubeconfig found (looked for {searched}); pass --kubeconfig or set KUBECONFIG")]
    NotFound { searched: String },
    #[error("cannot read kubeconfig {file}: {reason}")]
    Unreadable { file: String, reason: String },
    #[error("{file} is not a valid kubeconfig{}", line.map(|line| format!(": see line {line}")).unwrap_or_default())]
    Malformed { file: String, line: Option<u64> },
    #[error("kubeconfig {file} has no current context; name one of its contexts: {}", list(known))]
    NoCurrentContext { file: String, known: Vec<String> },
    #[error("kubeconfig {file} has no context {context:?}; its contexts are: {}", list(known))]
    UnknownContext { file: String, context: String, known: Vec<String> },
    #[error("context {context:?} of kubeconfig {file} cannot be used: {reason}")]
    Unusable { file: String, context: String, reason: String },
}

/// Loads `path`, else the files in `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
/// Without `context`, the current one is used.
pub async fn load(path: Option<&Path>, context: Option<&str>) -> Result<Config, Error> {
    let files = files(path);
    if files.is_empty() {
        // Do not fall back to the pod's service account if a context was named. A service account has no contexts, so
        // the user must mean another cluster.
        let in_cluster = if context.is_none() { Config::incluster().ok() } else { None };
        return in_cluster.ok_or_else(|| Error::NotFound { searched: names(&default_files()) });
    }
    let (kubeconfig, context) = read(&files, context)?;
    pick(kubeconfig, names(&files), context).await
}

/// Parses a kubeconfig that was read from a cluster. It is rejected if it names a plugin or a file, since its author
/// could otherwise run programs or read files on this machine.
pub async fn from_untrusted(origin: &str, bytes: &[u8]) -> Result<Config, Error> {
    let file = origin.to_owned();
    let parsed = str::from_utf8(bytes).ok().and_then(|text| Kubeconfig::from_yaml(text).ok());
    let kubeconfig = parsed.ok_or_else(|| Error::Malformed { file: file.clone(), line: None })?;
    let (kubeconfig, context) = choose(kubeconfig, file.clone(), None)?;
    let mut users = kubeconfig.auth_infos.iter().flat_map(|it| &it.auth_info);
    let mut clusters = kubeconfig.clusters.iter().flat_map(|it| &it.cluster);
    let names_plugin_or_file = clusters.any(|cluster| cluster.certificate_authority.is_some())
        || users.any(|user| {
            user.exec.is_some()
                || user.auth_provider.is_some()
                || [&user.token_file, &user.client_certificate, &user.client_key].iter().any(|it| it.is_some())
        });
    if names_plugin_or_file {
        let reason = "it names a plugin or a file; put the credentials into the kubeconfig itself".to_owned();
        return Err(Error::Unusable { file, context, reason });
    }
    pick(kubeconfig, file, context).await
}

async fn pick(kubeconfig: Kubeconfig, file: String, context: String) -> Result<Config, Error> {
    let declares_proxy = proxy_of(&kubeconfig, &context).is_some();
    let options = KubeConfigOptions { context: Some(context.clone()), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| Error::Unusable {
        file,
        context,
        reason: explain(error),
    })?;
    // As in kubectl, `HTTPS_PROXY` does not apply to a server on a loopback address.
    if !declares_proxy && config.cluster_url.host().is_some_and(is_loopback) {
        config.proxy_url = None;
    }
    Ok(config)
}

fn default_files() -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = std::env::split_paths(&listed).filter(|file| !file.as_os_str().is_empty()).collect();
    if listed.is_empty() { vec![std::env::home_dir().unwrap_or_default().join(".kube/config")] } else { listed }
}

/// The `proxy-url` that the context's cluster declares. A loaded [`Config`] cannot be used for this, because its proxy
/// may come from `HTTPS_PROXY`, which says nothing about how other machines reach the cluster.
pub fn declared_proxy(path: Option<&Path>, context: Option<&str>) -> Result<Option<String>, Error> {
    let files = files(path);
    if files.is_empty() {
        return Ok(None);
    }
    let (kubeconfig, context) = read(&files, context)?;
    Ok(proxy_of(&kubeconfig, &context))
}

/// The name that the context gives its cluster.
pub fn current_cluster(path: Option<&Path>, context: Option<&str>) -> Result<String, Error> {
    let (kubeconfig, context) = read(&files(path), context)?;
    let chosen = kubeconfig.contexts.into_iter().find(|named| named.name == context).and_then(|named| named.context);
    Ok(chosen.map(|context| context.cluster).unwrap_or_default())
}

/// Where [`load`] takes its configuration from, in words.
pub fn origin(path: Option<&Path>, context: Option<&str>) -> String {
    let files = files(path);
    match read(&files, context) {
        Ok((_, context)) => format!("context {context:?} of kubeconfig {}", names(&files)),
        Err(_) => "this pod's service account".to_owned(),
    }
}

fn files(path: Option<&Path>) -> Vec<PathBuf> {
    match path {
        Some(path) => vec![path.to_owned()],
        None => default_files().into_iter().filter(|file| file.exists()).collect(),
    }
}

/// Merges the files, and returns the result with the name of the context to use.
pub(crate) fn read(files: &[PathBuf], context: Option<&str>) -> Result<(Kubeconfig, String), Error> {
    let merged = files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        Kubeconfig::read_from(file).and_then(|next| merged.merge(next)).map_err(|error| read_error(file, error))
    })?;
    choose(merged, names(files), context)
}

fn choose(merged: Kubeconfig, file: String, context: Option<&str>) -> Result<(Kubeconfig, String), Error> {
    let known: Vec<_> = merged.contexts.iter().map(|named| named.name.clone()).collect();
    match context.or(merged.current_context.as_deref()).filter(|name| !name.is_empty()).map(str::to_owned) {
        None => Err(Error::NoCurrentContext { file, known }),
        Some(context) if known.contains(&context) => Ok((merged, context)),
        Some(context) => Err(Error::UnknownContext { file, context, known }),
    }
}

fn proxy_of(kubeconfig: &Kubeconfig, context: &str) -> Option<String> {
    let context = kubeconfig.contexts.iter().find(|named| named.name == context)?.context.as_ref()?;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn explain(error: KubeconfigError) -> String {
    match error {
        KubeconfigError::LoadClusterOfContext(cluster) => format!("its cluster {cluster:?} is not defined"),
        KubeconfigError::ParseCertificates(_) => "its certificate authority is not valid PEM".to_owned(),
        other => other.to_string(),
    }
}

fn read_error(file: &Path, error: KubeconfigError) -> Error {
    let file = file.display().to_string();
    match error {
        KubeconfigError::ReadConfig(cause, _) => Error::Unreadable { file, reason: cause.to_string() },
        // Report only the line number. The parser's own message quotes the lines around the fault, which may hold
        // credentials.
        KubeconfigError::Parse(cause) => Error::Malformed { file, line: cause.location().map(|at| at.line()) },
        _ => Error::Malformed { file, line: None },
    }
}

fn names(files: &[PathBuf]) -> String {
    files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ")
}

fn list(contexts: &[String]) -> String {
    if contexts.is_empty() { "(none)".to_owned() } else { contexts.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_CONTEXTS: &str = "\
current-context: east
clusters:
- {name: east, cluster: {server: 'https://east.example'}}
- {name: west, cluster: {server: 'https://west.example'}}
contexts:
- {name: east, context: {cluster: east}}
- {name: west, context: {cluster: west}}
";

    /// The server's host or the error, with the file's path as `FILE`.
    async fn outcome(text: &str, context: Option<&str>) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        match load(Some(file.path()), context).await {
            Ok(config) => config.cluster_url.host().unwrap().to_owned(),
            Err(error) => error.to_string().replace(file.path().to_str().unwrap(), "FILE"),
        }
    }

    #[tokio::test]
    async fn a_named_context_wins_over_the_current_one() {
        assert_eq!(outcome(TWO_CONTEXTS, None).await, "east.example");
        assert_eq!(outcome(TWO_CONTEXTS, Some("west")).await, "west.example");
    }

    #[tokio::test]
    async fn a_file_saved_on_windows_loads() {
        assert_eq!(outcome(&format!("\u{feff}{}", TWO_CONTEXTS.replace('\n', "\r\n")), None).await, "east.example");
    }

    #[tokio::test]
    async fn a_wrong_context_lists_those_that_exist() {
        assert_eq!(
            outcome(TWO_CONTEXTS, Some("north")).await,
            "kubeconfig FILE has no context \"north\"; its contexts are: east, west"
        );
        assert_eq!(outcome("", None).await, "kubeconfig FILE has no current context; name one of its contexts: (none)");
    }

    #[tokio::test]
    async fn a_broken_file_is_not_quoted() {
        assert_eq!(outcome("kind: Config\nusers: hunter2\n", None).await, "FILE is not a valid kubeconfig: see line 2");
    }

    #[tokio::test]
    async fn a_missing_file_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = load(Some(&folder.path().join("absent")), None).await.unwrap_err().to_string();
        assert!(error.starts_with("cannot read kubeconfig") && error.contains("absent"), "{error}");
    }
}
