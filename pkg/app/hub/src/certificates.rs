//! The serving certificate, made and renewed while the hub runs.
//!
//! Replicas share an authority in a Secret, and each issues its own certificate, which it keeps in memory. The
//! authority is renewed with the same key, so certificates from before and after a renewal both verify.

use std::sync::Arc;
use std::time::Duration;

use convoy_api::keys;
use convoy_apiserver::{FrontProxy, Trust};
use convoy_member_client::tunnel::{REPLICA_NAME, Tunnels};
use convoy_pki::{Authority, Credential, Facts, Subject, renewal_time};
use convoy_runtime::{Client, Key, Resource, metrics};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;
use tokio::sync::Notify;

use crate::registrations::Registration;
use crate::{Error, doing, members_only};

const AUTHORITY_OUTLIVES: u32 = 10;
const LONGEST_CHECK_PERIOD: Duration = Duration::from_secs(30);
/// Whoever deletes an object may wait to see it gone, so it does not come back at once.
const REGISTER_AGAIN_AFTER: Duration = Duration::from_secs(5);

pub(crate) fn secret() -> Key {
    Key::new(keys::SYSTEM_NAMESPACE, "convoy-hub-authority")
}

pub(crate) async fn front_proxy(client: &Client) -> Result<FrontProxy, Error> {
    let key = Key::new("kube-system", "extension-apiserver-authentication");
    let found = async {
        client.get(&Resource::of::<ConfigMap>(), &key).await?.map(|raw| raw.decode::<ConfigMap>()).transpose()
    };
    let data = found.await.map_err(doing(format!("read ConfigMap {key}")))?.and_then(|map| map.data);
    data.as_ref().and_then(FrontProxy::from_config_map).ok_or(Error::NoAggregation)
}

pub(crate) struct Keeper {
    pub trust: Arc<Trust>,
    pub registration_deleted: Arc<Notify>,
    tunnels: Arc<Tunnels>,
    client: Client,
    registration: Registration,
    lifetime: Duration,
    authority: Authority,
    serving: Credential,
    front_proxy: FrontProxy,
    must_register: bool,
    has_stale_stand_ins: bool,
}

impl Keeper {
    pub async fn start(
        client: &Client,
        tunnels: Arc<Tunnels>,
        registration: Registration,
        lifetime: Duration,
    ) -> Result<Self, Error> {
        let authority = shared_authority(client, lifetime).await?;
        let (trust, serving) = (Arc::new(Trust::default()), issue(&authority, lifetime)?);
        let front_proxy = front_proxy(client).await?;
        let keeper = Self {
            trust,
            registration_deleted: Arc::default(),
            must_register: false,
            has_stale_stand_ins: true,
            tunnels,
            client: client.clone(),
            registration,
            lifetime,
            authority,
            serving,
            front_proxy,
        };
        keeper.put_in_force().map(|()| keeper)
    }

    pub async fn register(&mut self) -> Result<(), Error> {
        self.registration.publish(&self.client, &self.authority.credential().cert_pem).await
    }

    pub async fn keep_renewing(mut self) {
        loop {
            if self.has_stale_stand_ins {
                let refreshed = members_only::refresh_stand_ins(&self.client).await;
                let warn = |error: &_| tracing::warn!(%error, "cannot update the conversion of the claimed CRDs");
                self.has_stale_stand_ins = refreshed.inspect_err(warn).is_err();
            }
            let period = (self.lifetime / 10).min(LONGEST_CHECK_PERIOD);
            if tokio::time::timeout(period, self.registration_deleted.notified()).await.is_ok() {
                self.must_register = true;
                tokio::time::sleep(REGISTER_AGAIN_AFTER).await;
            }
            if let Err(error) = self.renew().await {
                tracing::warn!(%error, "cannot check the certificates");
            }
        }
    }

    /// Issues the certificate before anything else, because that needs no request, and the other steps may fail or take
    /// long.
    async fn renew(&mut self) -> Result<(), Error> {
        if renewal_time(&self.serving.cert_pem)? <= Timestamp::now() {
            self.reissue()?;
        }
        let authority = shared_authority(&self.client, self.lifetime).await?;
        if self.must_register || authority.credential() != self.authority.credential() {
            self.registration.publish(&self.client, &authority.credential().cert_pem).await?;
            (self.must_register, self.has_stale_stand_ins) = (false, true);
            self.authority = authority;
            self.reissue()?;
        }
        let front_proxy = front_proxy(&self.client).await?;
        if front_proxy != self.front_proxy {
            self.front_proxy = front_proxy;
            self.reissue()?;
        }
        Ok(())
    }

    fn reissue(&mut self) -> Result<(), Error> {
        self.serving = issue(&self.authority, self.lifetime)?;
        tracing::info!("renewed the serving certificate");
        self.put_in_force()
    }

    fn put_in_force(&self) -> Result<(), Error> {
        let authority = &self.authority.credential().cert_pem;
        for (name, pem) in [("hub-authority", authority), ("hub-serving", &self.serving.cert_pem)] {
            let facts = Facts::of(pem)?;
            metrics::certificate(name, facts.expires, facts.lifetime);
        }
        self.tunnels.identify_as(&self.serving, authority);
        Ok(self.trust.set(&self.serving, authority, self.front_proxy.clone())?)
    }
}

fn issue(authority: &Authority, lifetime: Duration) -> Result<Credential, Error> {
    let subject = Subject { common_name: REPLICA_NAME.into(), hosts: vec![REPLICA_NAME.into()], ..Subject::default() };
    Ok(authority.issue(&subject, lifetime)?)
}

/// Reads the authority, making or renewing it as needed. Of replicas that race, one wins and the others reread.
async fn shared_authority(client: &Client, issued_for: Duration) -> Result<Authority, Error> {
    let (secrets, key, lifetime) = (Resource::of::<Secret>(), secret(), issued_for.saturating_mul(AUTHORITY_OUTLIVES));
    loop {
        let stored = async { client.get(&secrets, &key).await?.map(|raw| raw.decode::<Secret>()).transpose() };
        let stored = stored.await.map_err(doing(format!("read Secret {key}")))?;
        let (authority, version) = if let Some(Secret { metadata, data, .. }) = stored {
            let pem = |name| data.as_ref().and_then(|data| str::from_utf8(&data.get(name)?.0).ok()).unwrap_or_default();
            let authority = Authority::from_pem(pem("tls.crt"), pem("tls.key"))?;
            // The authority must outlast the certificates that it issues, also after their validity has been raised by
            // flag.
            let left = renewal_time(&authority.credential().cert_pem)?.duration_since(Timestamp::now());
            if Duration::try_from(left).is_ok_and(|left| left > issued_for) {
                return Ok(authority);
            }
            (authority.renewed(lifetime)?, metadata.resource_version)
        } else {
            (Authority::generate("convoy-hub", lifetime)?, None)
        };
        let Credential { cert_pem, key_pem } = authority.credential();
        let metadata = json!({"name": key.name, "resourceVersion": version});
        let secret = json!({"metadata": metadata, "type": "kubernetes.io/tls", "stringData": {"tls.crt": cert_pem, "tls.key": key_pem}});
        let written = match version {
            Some(_) => client.replace(&secrets, &key, "", &secret).await,
            None => client.create(&secrets, &key, &secret).await,
        };
        match written {
            Err(error) if error.is_conflict() => {}
            other => return other.map(|_| authority).map_err(doing(format!("write Secret {key}"))),
        }
    }
}
