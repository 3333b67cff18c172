//! Kubernetes' bootstrap tokens, with which a cluster asks for its agent's certificate.

use std::str::FromStr;
use std::time::Duration;

use convoy_api::{keys, whole_seconds};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use kube::api::PostParams;
use ring::rand::SystemRandom;
use serde_json::json;

use super::trust;
use crate::Error;
use crate::server::{Object, Server};

const NAMESPACE: &str = "kube-system";
const SECRET_TYPE: &str = "bootstrap.kubernetes.io/token";
const USAGE_PREFIX: &str = "usage-bootstrap-";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;

/// A bootstrap token, `ID.SECRET`. It does not implement `Debug`, so that the secret cannot reach a log.
#[derive(Clone)]
pub struct Token {
    pub id: String,
    pub(super) secret: String,
}

fn is_part(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}

impl Token {
    pub fn expose(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts =
            text.trim().split_once('.').filter(|(id, secret)| is_part(id, ID_LENGTH) && is_part(secret, SECRET_LENGTH));
        parts.map(|(id, secret)| Self { id: id.to_owned(), secret: secret.to_owned() }).ok_or(Error::InvalidToken)
    }
}

/// Lower-case letters and digits, each equally likely.
pub(crate) fn random_text(length: usize) -> String {
    let bytes = std::iter::repeat_with(|| ring::rand::generate::<[u8; 1]>(&SystemRandom::new()));
    let bytes = bytes.map(|byte| byte.expect("the system has a source of randomness").expose()[0]);
    bytes.filter_map(|byte| char::from_digit((byte % 64).into(), 36)).take(length).collect()
}

pub struct NewToken {
    /// A token with a lifetime of zero never expires.
    pub lifetime: Duration,
    pub usages: Vec<String>,
    pub groups: Vec<String>,
    pub description: String,
    /// An existing pull cluster whose name the holder of this token may register again.
    pub replaces: Option<String>,
}

impl NewToken {
    pub fn lasting(lifetime: Duration) -> Self {
        let usages = vec!["signing".into(), "authentication".into()];
        let groups = vec![keys::BOOTSTRAP_GROUP.into()];
        Self { lifetime, usages, groups, description: String::new(), replaces: None }
    }
}

pub struct TokenRecord {
    pub token: Token,
    pub expires: Option<Timestamp>,
    pub usages: Vec<String>,
    pub description: String,
    pub groups: String,
}

pub struct Tokens {
    hub: Server,
    config: Config,
}

impl Tokens {
    pub fn new(config: Config) -> Result<Self, Error> {
        Ok(Self { hub: Server::new("hub", config.clone())?, config })
    }

    /// Creates a token and publishes the hub's CA certificates in `cluster-info`. Returns the token and the CAs'
    /// hashes.
    pub async fn create(&self, new: &NewToken) -> Result<(Token, Vec<String>), Error> {
        let replacing = new.replaces.iter().map(|name| format!("{}{name}", keys::REPLACING_GROUP_PREFIX));
        let groups: Vec<_> = new.groups.iter().cloned().chain(replacing).collect();
        if let Some(wrong) = groups.iter().find(|group| !is_bootstrap_group(group)) {
            return Err(Error::InvalidGroup(wrong.clone()));
        }
        let pins = trust::publish(&self.hub, &self.config).await?;
        let token = Token { id: random_text(ID_LENGTH), secret: random_text(SECRET_LENGTH) };
        let mut data = json!({
            "token-id": token.id, "token-secret": token.secret, "auth-extra-groups": groups.join(","), "description": new.description,
        });
        if !new.lifetime.is_zero() {
            data["expiration"] =
                json!(whole_seconds(Timestamp::now().checked_add(new.lifetime).unwrap_or(Timestamp::MAX)));
        }
        for usage in &new.usages {
            data[format!("{USAGE_PREFIX}{usage}")] = "true".into();
        }
        let secret = self.secret(&token.id);
        secret
            .create(&secret.labelled(json!({"type": SECRET_TYPE, "stringData": data})), &PostParams::default())
            .await?;
        Ok((token, pins))
    }

    pub async fn list(&self) -> Result<Vec<TokenRecord>, Error> {
        let secrets = self.hub.list_where::<Secret>(NAMESPACE, &format!("type={SECRET_TYPE}")).await?;
        let record = |secret: Secret| {
            let data = secret.data?;
            let text =
                |key: &str| data.get(key).map(|it| String::from_utf8_lossy(&it.0).into_owned()).unwrap_or_default();
            let usages = data.keys().filter(|key| text(key) == "true").filter_map(|key| key.strip_prefix(USAGE_PREFIX));
            Some(TokenRecord {
                token: format!("{}.{}", text("token-id"), text("token-secret")).parse().ok()?,
                expires: text("expiration").parse().ok(),
                usages: usages.map(str::to_owned).collect(),
                description: text("description"),
                groups: text("auth-extra-groups"),
            })
        };
        Ok(secrets.into_iter().filter_map(|secret| record(serde_json::from_value(secret.data).ok()?)).collect())
    }

    /// Takes an id or a whole token, and returns the id.
    pub async fn delete(&self, named: &str) -> Result<String, Error> {
        let id = if is_part(named, ID_LENGTH) { named.to_owned() } else { named.parse::<Token>()?.id };
        let secret = self.secret(&id);
        secret.get().await?.ok_or_else(|| Error::NoSuchToken(id.clone()))?;
        secret.delete().await.map(|()| id)
    }

    fn secret(&self, id: &str) -> Object {
        self.hub.object::<Secret>(NAMESPACE, &format!("bootstrap-token-{id}"))
    }
}

/// Whether a bootstrap token may have this group. The API server rejects a token that has any other as invalid.
fn is_bootstrap_group(group: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid =
        |rest: &str| rest.len() <= 256 && rest.ends_with(plain) && rest.chars().all(|c| plain(c) || ":-".contains(c));
    group.strip_prefix("system:bootstrappers:").is_some_and(is_valid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_token_reads_back_and_a_wrong_one_is_not_repeated_in_the_error() {
        let text = format!("{}.{}", random_text(ID_LENGTH), random_text(SECRET_LENGTH));
        assert_eq!(format!("{text}\r\n").parse::<Token>().unwrap().expose(), text);
        for wrong in ["abcdef.0123456789ABCDEF", "abcdef0123456789abcdef", "abcde.0123456789abcdef"] {
            assert!(!wrong.parse::<Token>().err().unwrap().to_string().contains("0123"));
        }
    }
}
