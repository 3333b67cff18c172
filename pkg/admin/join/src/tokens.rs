//! Issues and revokes the tokens of the hub's two service accounts in a push member.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoy_api::{Metadata, TokenClaims, keys, token_request};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::Config;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::Error;
use crate::access::{Access, Account};
use crate::created::{Created, ensure_namespace, grant_administration};
use crate::pull::random_text;
use crate::server::{Server, is_labelled};

const TOKEN_WAIT: Duration = Duration::from_secs(30);
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
/// On the Secrets that stand for one cluster's tokens: the cluster's name on the hub.
const TOKENS_OF: &str = "convoy.dev/tokens-of";

/// Holds tokens, so it is not `Debug`.
pub(crate) struct Credentials {
    /// The data of the hub's two Secrets: the manager's, and then the impersonator's.
    pub data: [Value; 2],
    /// The member's Secrets whose deletion would revoke these tokens.
    secrets: Vec<String>,
    pub warning: Option<String>,
}

impl Access {
    /// Makes sure of the accounts and their permissions, and gets a new token for each. `config` is the member's.
    pub(crate) async fn issue(
        &self,
        config: &Config,
        is_permanent: bool,
        created: &mut Created,
    ) -> Result<Credentials, Error> {
        ensure_namespace(&self.namespace, created).await?;
        for Account { account, token } in [&self.manager, &self.impersonator] {
            if created.create_if_absent(account, &account.labelled(json!({}))).await? {
                // The service account is new, so a token that was issued to an earlier account of this name no longer works.
                token.delete().await?;
            }
        }
        grant_administration(&self.manager.account, [&self.role, &self.binding], created).await?;

        let (mut tokens, mut secrets) = (Vec::new(), Vec::new());
        if is_permanent {
            for account in [&self.manager, &self.impersonator] {
                let (secret, token) = self.permanent_token(account, created).await?;
                secrets.push(secret);
                tokens.push(token);
            }
        } else {
            let name = format!("{}{}-{}", keys::TOKEN_ANCHOR_PREFIX, self.cluster, random_text(5));
            let uid = self.create_secret(&name, json!({}), None, created).await?.metadata.uid.unwrap_or_default();
            let request = token_request(&(name.clone(), uid));
            for Account { account, .. } in [&self.manager, &self.impersonator] {
                let answer = account.create_subresource("token", &request).await?;
                tokens.push(BASE64_STANDARD.encode(answer["status"]["token"].as_str().unwrap_or_default()));
            }
            secrets.push(name);
        }
        let warning = claims_of(&tokens[0]).and_then(|claims| claims.cap_warning(&self.cluster));
        Ok(Credentials {
            data: [
                json!({"token": tokens[0], "caBundle": self.authorities(config).await?}),
                json!({"token": tokens[1]}),
            ],
            secrets,
            warning: warning.map(|(problem, fix)| format!("{problem}; {fix}")),
        })
    }

    /// Returns the name of the token's Secret, and the token in base64. The Secret gets Karmada's name if that is free,
    /// so that `karmadactl unjoin` finds it.
    async fn permanent_token(
        &self,
        Account { account, token }: &Account,
        created: &mut Created,
    ) -> Result<(String, String), Error> {
        let name = if token.get().await?.is_none() {
            token.name.clone()
        } else {
            format!("{}-{}", token.name, random_text(5))
        };
        self.create_secret(&name, json!({"type": "kubernetes.io/service-account-token"}), Some(&account.name), created)
            .await?;
        let secret = self.member().object::<Secret>(&self.namespace.name, &name);
        let filled = |live: Option<DynamicObject>| Some(live?.data["data"]["token"].as_str()?.to_owned());
        Ok((name, secret.wait_for(TOKEN_WAIT, filled).await?.ok_or_else(|| Error::NoToken { secret: secret.path() })?))
    }

    async fn create_secret(
        &self,
        name: &str,
        fields: Value,
        account: Option<&str>,
        created: &mut Created,
    ) -> Result<DynamicObject, Error> {
        let secret = self.member().object::<Secret>(&self.namespace.name, name);
        let mut body = secret.labelled(fields);
        body.metadata.set_label(TOKENS_OF, Some(&self.cluster));
        body.metadata.set_annotation(ACCOUNT_NAME, account);
        created.create(&secret, &body).await
    }

    /// The authorities by which the user's kubeconfig trusts the member, or else the member's own, as PEM in base64.
    async fn authorities(&self, config: &Config) -> Result<String, Error> {
        let given: Vec<_> =
            config.root_cert.iter().flatten().map(|der| pem::Pem::new("CERTIFICATE", der.clone())).collect();
        if !given.is_empty() {
            return Ok(BASE64_STANDARD.encode(pem::encode_many(&given)));
        }
        let own = self.member().object::<ConfigMap>("kube-system", "kube-root-ca.crt").get().await?;
        Ok(BASE64_STANDARD.encode(own.as_ref().and_then(|own| own.data["data"]["ca.crt"].as_str()).unwrap_or_default()))
    }

    /// Revokes every token of this cluster's accounts but the `kept` ones, by deleting the Secrets that they depend on.
    /// Returns a warning if a permanent token of the impersonator has to stay.
    pub(crate) async fn revoke_tokens(&self, kept: Option<&Credentials>) -> Result<Option<String>, Error> {
        let (member, namespace) = (self.member(), &self.namespace.name);
        let own = [&self.manager.account.name, &self.impersonator.account.name];
        let accounts = member.list::<ServiceAccount>(namespace).await?;
        let is_shared = accounts.iter().any(|it| is_labelled(it) && own.iter().all(|name| it.metadata.name() != *name));
        let (mut doomed, mut warning) = (Vec::new(), None);
        for secret in member.list::<Secret>(namespace).await? {
            let (name, cluster) = (secret.metadata.name(), secret.metadata.label(TOKENS_OF));
            let is_impersonators = name == self.impersonator.token.name;
            if kept.is_some_and(|kept| kept.secrets.iter().any(|it| it == name)) {
                continue;
            }
            if is_impersonators && is_shared {
                warning = Some(format!(
                    "the permanent token in Secret {namespace}/{name} stays valid, as another hub may use it"
                ));
            } else if cluster == Some(&self.cluster) || is_impersonators || name == self.manager.token.name {
                doomed.push(member.object::<Secret>(namespace, name));
            }
        }
        for secret in doomed {
            secret.delete().await?;
        }
        Ok(warning)
    }

    fn member(&self) -> &Server {
        &self.namespace.server
    }
}

pub(crate) fn claims_of(base64: &str) -> Option<TokenClaims> {
    TokenClaims::of(&String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()?)
}
