//! The rule for a custom kind with no script: its `scale` subresource says where the replicas are.

use convoy_api::{AggregatedStatusItem, GroupVersionKind};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::native::Reports;
use crate::native::fields::{at, count, items, number, set, text};
use crate::{Error, Replicas};

/// One served version of a CRD that has a `scale` subresource.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub(crate) kind: GroupVersionKind,
    /// A JSON pointer to the desired replica count in the object, from `specReplicasPath`.
    wanted: String,
    /// A JSON pointer to the observed replica count, relative to the status. `None` if the CRD has no status
    /// subresource, since the status could then not be written separately from the spec.
    running: Option<String>,
}

impl Scale {
    pub fn of_definition(crd: &Value) -> Vec<Self> {
        let spec = &crd["spec"];
        let of_version = |version: &Value| {
            let subresources = &version["subresources"];
            let pointer = |field: &str| Some(subresources["scale"][field].as_str()?.replace('.', "/"));
            let running = if subresources["status"].is_object() { pointer("statusReplicasPath") } else { None };
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            Some(Self {
                kind: GroupVersionKind::new(&api_version, text(&spec["names"]["kind"])),
                wanted: pointer("specReplicasPath").filter(|pointer| pointer.starts_with("/spec/"))?,
                running: running.and_then(|pointer| Some(pointer.strip_prefix("/status")?.to_owned())),
            })
        };
        items(&spec["versions"]).iter().filter_map(of_version).collect()
    }

    /// `None` if the object omits the count and so leaves it to its controller. Such an object is propagated whole
    /// instead of being divided.
    pub(crate) fn replicas(&self, template: &Value) -> Result<Option<Replicas>, Error> {
        Ok(count(template, &self.wanted)?.map(|count| Replicas { count, requirements: None }))
    }

    pub(crate) fn revise_replicas(&self, object: &mut Value, replicas: i32) {
        if let Some(count) = object.pointer_mut(&self.wanted) {
            *count = replicas.into();
        }
    }

    pub(crate) fn has_status(&self) -> bool {
        self.running.is_some()
    }

    /// Sums the members' replica counts into the template's status. `None` if no member has reported a count and the
    /// template has no count to correct.
    pub(crate) fn aggregate_status(
        &self,
        template: &Value,
        reports: &[AggregatedStatusItem],
        now: Timestamp,
    ) -> Result<Option<Value>, Error> {
        let Some(pointer) = &self.running else { return Ok(None) };
        let reports = Reports::read(reports, now)?;
        let counts = || reports.iter().map(|report| at(&report.status, pointer)).filter(|count| !count.is_null());
        if counts().next().is_none() && at(&template["status"], pointer).is_null() {
            return Ok(None);
        }
        let sum = counts().map(|count| number(count).max(0)).fold(0, i64::saturating_add);
        let mut status = template.get("status").cloned().unwrap_or_else(|| json!({}));
        set(&mut status, pointer, sum.min(i32::MAX.into()).into());
        Ok(Some(status))
    }
}
