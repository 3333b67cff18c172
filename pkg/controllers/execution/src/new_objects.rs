//! What the member does with an object soon after it is created, and that no watch of the object shows.

use std::time::Duration;

use convoy_api::loose::{items, text};
use convoy_api::{GroupVersionKind, Health, WorkStatus};
use jiff::Timestamp;
use serde_json::Value;

use crate::Member;

/// How long an object waits for a first status. Many kinds declare a status that no controller ever writes.
const PATIENCE: Duration = Duration::from_secs(30);
const DISCOVERY_INTERVAL: Duration = Duration::from_millis(250);

fn patience_left(object: &Value) -> Option<Duration> {
    let created: Timestamp = text(&object["metadata"]["creationTimestamp"]).parse().ok()?;
    // A creation time in the future comes from a member's wrong clock, and must not lengthen the wait without bound.
    let age = Timestamp::now().duration_since(created).unsigned_abs();
    PATIENCE.checked_sub(age)
}

fn kind_of(object: &Value) -> GroupVersionKind {
    GroupVersionKind::new(text(&object["apiVersion"]), text(&object["kind"]))
}

impl Member {
    /// Reports no health for a new object that should get a status and has none. Returns when to look again.
    pub(crate) fn await_first_status(&self, status: &mut WorkStatus, ordinal: usize, live: &Value) -> Option<Duration> {
        let is_silent = live["status"].is_null()
            && self.context.interpreter.judges_by_convention(live)
            && self.objects.discovery.catalog().has_status(&kind_of(live));
        let left = is_silent.then(|| patience_left(live))??;
        let mut reports = status.manifest_statuses.iter_mut();
        let report = reports.find(|report| usize::try_from(report.identifier.ordinal) == Ok(ordinal))?;
        (report.health, report.unhealthy_since) = (Health::Unknown, None);
        Some(left)
    }

    /// Has the Cluster's status list a CRD's kind as soon as the member serves it, since its objects are not scheduled there
    /// before. Returns when to look again.
    pub(crate) async fn await_discovery(&self, live: &Value) -> Option<Duration> {
        if live["kind"] != "CustomResourceDefinition" {
            return None;
        }
        let (spec, discovery) = (&live["spec"], &self.objects.discovery);
        let is_listed = || {
            items(&spec["versions"]).iter().filter(|version| version["served"] == true).all(|version| {
                let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
                discovery
                    .catalog()
                    .resource(&GroupVersionKind::new(&api_version, text(&spec["names"]["kind"])))
                    .is_some()
            })
        };
        if is_listed() {
            return None;
        }
        // The next probe reports a failure of discovery, and makes up for it.
        discovery.refresh().await.ok()?;
        if is_listed() {
            discovery.gained_kinds.notify_one();
            return None;
        }
        patience_left(live).map(|_| DISCOVERY_INTERVAL)
    }
}
