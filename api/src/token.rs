//! The expiring service account tokens with which the hub reaches a push member.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::keys;

/// The lifetime that Convoy asks for. A member may grant less.
pub const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

/// What a token says of itself. It is read without checking its signature, which only the member can do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenClaims {
    pub namespace: String,
    pub account: String,
    /// The name and uid of the member's Secret to which the token is bound.
    pub anchor: (String, String),
    pub issued: Timestamp,
    pub expires: Timestamp,
}

impl TokenClaims {
    /// Returns `None` for a permanent token, and for one that Convoy did not request. Whoever put that there renews it.
    pub fn of(token: &str) -> Option<Self> {
        let payload = BASE64_URL_SAFE_NO_PAD.decode(token.trim().split('.').nth(1)?).ok()?;
        let claims: Value = serde_json::from_slice(&payload).ok()?;
        let text = |pointer| Some(claims["kubernetes.io"].pointer(pointer)?.as_str()?.to_owned());
        let time = |claim| Timestamp::from_second(claims[claim].as_i64()?).ok();
        Some(Self {
            namespace: text("/namespace")?,
            account: text("/serviceaccount/name")?,
            anchor: (
                text("/secret/name").filter(|name| name.starts_with(keys::TOKEN_ANCHOR_PREFIX))?,
                text("/secret/uid")?,
            ),
            issued: time("iat")?,
            expires: time("exp")?,
        })
    }

    pub fn lifetime(&self) -> SignedDuration {
        self.expires.duration_since(self.issued)
    }

    /// Whether the member granted less than was asked for. The two clocks may differ a little.
    pub fn is_capped(&self) -> bool {
        self.lifetime() < TOKEN_LIFETIME - SignedDuration::from_hours(1)
    }

    /// A token is renewed after `period`, or after a third of its lifetime if that is sooner.
    pub fn is_due(&self, period: Duration, now: Timestamp) -> bool {
        let age = now.duration_since(self.issued);
        age >= self.lifetime() / 3 || age.is_positive() && age.unsigned_abs() >= period
    }

    /// Says what a capped lifetime means for the cluster, and how to get round it.
    pub fn cap_warning(&self, cluster: &str) -> Option<(String, String)> {
        self.is_capped().then(|| {
            let (lifetime, slack) = (self.lifetime(), self.lifetime() / 3 * 2);
            let problem = format!("{cluster} caps tokens at {lifetime:#}, so the hub loses it by being down for more than {slack:#}");
            let fix = format!(
                "raise --service-account-max-token-expiration there, register it in pull mode, or run `convoyctl rotate {cluster} --permanent-tokens`"
            );
            (problem, fix)
        })
    }
}

/// The body of a TokenRequest for a token that is bound to the Secret with this name and uid.
pub fn token_request((name, uid): &(String, String)) -> Value {
    let anchor = json!({"apiVersion": "v1", "kind": "Secret", "name": name, "uid": uid});
    let spec = json!({"expirationSeconds": TOKEN_LIFETIME.as_secs(), "boundObjectRef": anchor});
    json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec})
}

#[cfg(test)]
mod tests {
    use super::*;

    const WEEK: Duration = Duration::from_hours(7 * 24);

    fn claims(anchor: &str, hours: i64) -> Option<TokenClaims> {
        let own = json!({"namespace": "karmada-cluster", "serviceaccount": {"name": "karmada-east"}, "secret": {"name": anchor, "uid": "u"}});
        let payload = json!({"iat": 0, "exp": hours * 3600, "kubernetes.io": own}).to_string();
        TokenClaims::of(&format!("head.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(payload)))
    }

    #[test]
    fn a_token_is_renewed_after_a_week_or_a_third_of_a_capped_lifetime() {
        let is_due = |lifetime, age: i64| {
            claims("convoy-tokens-east-a", lifetime).unwrap().is_due(WEEK, Timestamp::from_second(age * 3600).unwrap())
        };
        assert_eq!([is_due(2160, 167), is_due(2160, 168), is_due(24, 7), is_due(24, 8)], [false, true, false, true]);
    }

    #[test]
    fn only_a_capped_token_is_warned_of_and_anothers_token_is_left_alone() {
        assert_eq!(claims("convoy-tokens-east-a", 2160).unwrap().cap_warning("east"), None);
        let (problem, _) = claims("convoy-tokens-east-a", 24).unwrap().cap_warning("east").unwrap();
        assert_eq!(problem, "east caps tokens at 24h, so the hub loses it by being down for more than 16h");
        assert_eq!([claims("vault", 24), TokenClaims::of("opaque")], [None, None]);
    }
}
