//! Finds out whether a Lease has a holder that is alive.

use std::time::{Duration, Instant};

use convoy_runtime::{Client, Key, escape};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{Error, doing, text};

pub const KARMADAS_LEASES: [&str; 3] = ["karmada-controller-manager", "karmada-scheduler", "karmada-descheduler"];
/// A Lease that expired this long ago is taken to be free. One that expired more recently is watched for a renewal,
/// because its holder's clock may differ from this machine's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_WATCH: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(250);

/// Describes each live holder of a Lease with one of these names, in any namespace. To tell whether a holder is alive,
/// this waits until the Lease is renewed or expires.
pub async fn holders(hub: &Client, names: &[&str]) -> Result<Vec<String>, Error> {
    let mut watched = held(hub, names).await?;
    let mut alive = Vec::new();
    let started = Instant::now();
    while !watched.is_empty() {
        tokio::time::sleep(POLL).await;
        let now = held(hub, names).await?;
        watched.retain(|before| {
            let Some(lease) = now.iter().find(|it| it["metadata"]["uid"] == before["metadata"]["uid"]) else {
                return false;
            };
            let is_renewed = lease["spec"] != before["spec"];
            if is_renewed {
                alive.push(format!(
                    "{} holds the Lease {}",
                    text(&lease["spec"]["holderIdentity"]),
                    Key::in_json(lease)
                ));
            }
            !is_renewed && started.elapsed() < duration(lease)
        });
    }
    Ok(alive)
}

fn duration(lease: &Value) -> Duration {
    Duration::from_secs(lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default()).min(LONGEST_WATCH)
}

async fn held(hub: &Client, names: &[&str]) -> Result<Vec<Value>, Error> {
    let mut found = Vec::new();
    for name in names {
        let path = format!("/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3D{}", escape(name));
        let mut leases: Value = hub.get_path(&path).await.map_err(doing("list leases"))?;
        found.append(leases["items"].as_array_mut().unwrap_or(&mut Vec::new()));
    }
    found.retain(|lease| {
        let renewed = text(&lease["spec"]["renewTime"]).parse::<Timestamp>();
        let is_recent = renewed.is_ok_and(|time| time > Timestamp::now() - duration(lease) - CLOCK_SKEW);
        is_recent && !text(&lease["spec"]["holderIdentity"]).is_empty()
    });
    Ok(found)
}
