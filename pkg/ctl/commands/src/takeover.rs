//! What a take-over of Karmada's hub would change, and what it would not understand.

use std::collections::BTreeSet;

use convoy_api::loose::text;
use convoy_api::{GroupVersionKind, ResourceSelector, TemplateId, crds};
use convoy_planner::Planner;
use convoy_preview::{Options, Workload, preview, unsupported_field};
use convoy_runtime::Resource;
use jiff::Timestamp;
use serde_json::Value;

use crate::affected::{naming, needed};
use crate::hub::failed;
use crate::{Error, Hub};

const OLDEST_KUBERNETES: u32 = *convoy_api::SUPPORTED_KUBERNETES.start();

impl Hub {
    pub fn is_convoys(&self) -> bool {
        self.catalog.resource(&Resource::clusters().gvk()).is_some()
    }

    /// A sentence for each version, kind and field on the hub that Convoy does not have.
    pub async fn unsupported(&self) -> Result<Vec<String>, Error> {
        let version: Value = self.client.get_path("/version").await.map_err(failed("read the version"))?;
        let minor = text(&version["gitVersion"]).split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        let too_old = minor.filter(|minor| *minor < OLDEST_KUBERNETES);
        let mut found = Vec::from_iter(
            too_old.map(|minor| format!("the hub's Kubernetes 1.{minor}; upgrade it to 1.{OLDEST_KUBERNETES}")),
        );
        let definitions = self.client.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "").await;
        let own = crds::admitted();
        for live in definitions
            .map_err(failed("list CRDs"))?
            .iter()
            .filter(|it| text(&it["spec"]["group"]).ends_with(".karmada.io"))
        {
            let name = text(&live["metadata"]["name"]);
            let spec = &live["spec"];
            // Karmada has no CRDs in these groups, so an earlier take-over left them.
            if ["cluster.karmada.io", "search.karmada.io"].contains(&text(&spec["group"])) {
                continue;
            }
            let Some(served) = self.catalog.any_version(text(&spec["group"]), text(&spec["names"]["kind"])) else {
                continue;
            };
            let Some(crd) = own.iter().find(|crd| crd["metadata"]["name"] == name) else {
                let count = self.list(served, "", "").await?.len();
                if count > 0 {
                    found.push(format!("the kind {name}, of which there are {count}"));
                }
                continue;
            };
            let stored = text(&crd["spec"]["versions"][0]["name"]);
            let versions = live["status"]["storedVersions"].as_array().into_iter().flatten();
            found
                .extend(versions.filter(|it| *it != stored).map(|it| format!("{name} stored in version {}", text(it))));
            let resource = Resource { api_version: format!("{}/{stored}", text(&spec["group"])), ..served.clone() };
            if self.catalog.resource(&resource.gvk()).is_some() {
                for object in self.list(&resource, "", "").await? {
                    found.extend(
                        unsupported_field(&object, crd).map(|field| format!("{}: {field}", TemplateId::of(&object))),
                    );
                }
            }
        }
        Ok(found)
    }

    /// Every object that is propagated or would be, with what Convoy would write for it. It reads no member.
    pub async fn after_takeover(&self, planner: &Planner) -> Result<Vec<Workload>, Error> {
        let all_namespaces = BTreeSet::from([""]);
        let mut snapshot = self.federation(&all_namespaces).await?;
        self.load_priorities_and_quotas(planner, &all_namespaces, &mut snapshot).await?;
        snapshot.configure_interpreter(planner);
        let GroupVersionKind { api_version, kind } = GroupVersionKind::new("v1", "Namespace");
        let mut selectors: Vec<_> =
            snapshot.bindings().values().map(|binding| naming(&binding.spec.resource)).collect();
        selectors.push(ResourceSelector { api_version, kind, ..ResourceSelector::default() });
        for policy in snapshot.policies() {
            selectors.extend(policy.spec.resource_selectors.iter().map(|it| crate::plan::within(&policy.metadata, it)));
        }
        self.read_templates(&selectors, &mut snapshot).await?;
        crate::hub::insert(&mut snapshot, self.list(&Resource::of::<convoy_api::Work>(), "", "").await?)?;
        let options = Options { diff: true, is_takeover: true, ..Options::default() };
        loop {
            let preview = preview(planner, &snapshot, &options, Timestamp::now())?;
            let dependencies: Vec<_> = preview.dependencies.into_iter().map(needed).collect();
            if self.read_templates(&dependencies, &mut snapshot).await?.is_empty() {
                return Ok(preview.workloads);
            }
        }
    }
}
