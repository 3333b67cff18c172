//! The keys, certificates and kubeconfigs of a control plane. No plane trusts another's.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_pki::{Authority, Credential, Subject};

use crate::directory::{create_private_folder, write_private};
use crate::state::{HUB, Plane};
use crate::{Directory, Error};

/// Nothing renews these, so they must outlast the directory.
const LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);
/// The identity of `convoy hub`, among the hub plane's keys.
pub const CONVOY_KUBECONFIG: &str = "convoy.kubeconfig";
/// The identity of a pull member's agent on the hub, among the member's keys.
pub const AGENT_KUBECONFIG: &str = "agent.kubeconfig";
/// Who the kubeconfigs log in as: the administrator, and the processes of a plane.
pub const USERS: [&str; 2] = ["system:admin", "system:control-plane"];
/// The identity of a plane's controllers, scheduler and simulated nodes.
pub const CONTROL_PLANE_KUBECONFIG: &str = "control-plane.kubeconfig";
/// The hub API server's list of tokens, which has that of `convoy hub`.
pub const TOKENS: &str = "tokens.csv";
pub const FRONT_PROXY_CLIENT: &str = "front-proxy-client";

/// Makes a plane's credentials unless it has them.
pub fn ensure(directory: &Directory, plane: &Plane) -> Result<(), Error> {
    let path = |file: &str| directory.pki(&plane.name, file);
    let save = |stem: &str, credential: &Credential| {
        write_private(&path(&format!("{stem}.key")), &credential.key_pem)?;
        write_private(&path(&format!("{stem}.crt")), &credential.cert_pem)
    };
    // The CA certificate is saved last, so if it exists the whole set is complete.
    if !path("ca.crt").exists() {
        create_private_folder(&path(""))?;
        let authority = |purpose: &str| Authority::generate(&format!("{}-{purpose}", plane.name), LIFETIME);
        let (ca, front_ca) = (authority("ca")?, authority("front-proxy-ca")?);
        save("apiserver", &ca.issue(&on_loopback("kube-apiserver"), LIFETIME)?)?;
        save("service-account", &ca.issue(&named("service-account-signer"), LIFETIME)?)?;
        save("front-proxy-ca", front_ca.credential())?;
        save("front-proxy", &front_ca.issue(&named(FRONT_PROXY_CLIENT), LIFETIME)?)?;
        save("ca", ca.credential())?;
    }

    let read = |file: &str| std::fs::read_to_string(path(file)).map_err(Error::file(&path(file)));
    let ca = Authority::from_pem(&read("ca.crt")?, &read("ca.key")?)?;
    // The processes have kubeconfigs of their own, since a user may well edit the administrator's.
    let files = [directory.kubeconfig(&plane.name), path(CONTROL_PLANE_KUBECONFIG)];
    for (file, user) in files.into_iter().zip(USERS).filter(|(file, _)| !file.exists()) {
        let subject = Subject { organizations: vec!["system:masters".to_owned()], ..named(user) };
        let Credential { cert_pem, key_pem } = ca.issue(&subject, LIFETIME)?;
        let [cert, key] = [cert_pem, key_pem].map(|pem| BASE64_STANDARD.encode(pem));
        let login = format!("{{client-certificate-data: {cert}, client-key-data: {key}}}");
        write_private(&file, &kubeconfig(plane, &ca, &login))?;
    }
    // `convoy hub` logs in with a token. An API server verifies a client certificate again for every request, which is
    // a quarter of its work in a burst.
    if plane.name == HUB && !path(TOKENS).exists() {
        let token = uuid::Uuid::new_v4();
        write_private(&path(CONVOY_KUBECONFIG), &kubeconfig(plane, &ca, &format!("{{token: \"{token}\"}}")))?;
        write_private(&path(TOKENS), &format!("{token},system:convoy:hub,convoy,system:masters\n"))?;
    }
    Ok(())
}

/// Loads the control plane's own kubeconfig, which still works if the user has edited or deleted the administrator's.
pub async fn config(directory: &Directory, plane: &str) -> Result<kube::Config, Error> {
    Ok(convoy_kubeconfig::load(Some(&directory.pki(plane, CONTROL_PLANE_KUBECONFIG)), None).await?)
}

pub async fn client(directory: &Directory, plane: &str, deadline: Duration) -> Result<kube::Client, Error> {
    convoy_kubeconfig::client(config(directory, plane).await?, deadline)
        .map_err(Error::request(format!("set up a client for {plane}")))
}

fn named(common_name: &str) -> Subject {
    Subject { common_name: common_name.to_owned(), ..Subject::default() }
}

fn on_loopback(common_name: &str) -> Subject {
    Subject { hosts: vec!["127.0.0.1".to_owned(), "localhost".to_owned()], ..named(common_name) }
}

fn kubeconfig(plane: &Plane, ca: &Authority, login: &str) -> String {
    // Tools written for Karmada expect this name for the hub's context.
    let name = if plane.name == HUB { "karmada-apiserver" } else { &plane.name };
    let port = plane.api_port;
    let ca = BASE64_STANDARD.encode(&ca.credential().cert_pem);
    format!(
        "\
apiVersion: v1
kind: Config
current-context: {name}
contexts:
- name: {name}
  context:
    cluster: {name}
    user: {name}
clusters:
- name: {name}
  cluster:
    server: https://127.0.0.1:{port}
    certificate-authority-data: {ca}
users:
- name: {name}
  user: {login}
"
    )
}
