//! The resource requests and node constraints of a pod spec, and the objects that it refers to.

use convoy_api::{DependentObjectReference, NodeClaim, ReplicaRequirements};
use serde::Deserialize;
use serde_json::Value;

use super::fields::{at, items, text};
use crate::Error;

pub const IN_TEMPLATE: &str = "/spec/template/spec";

const CONFIG_MAP: &str = "ConfigMap";
const SECRET: &str = "Secret";

/// The kind of each object that a container can refer to, and the path to the object's name. `*` stands for every item
/// of a list.
const CONTAINER_REFERENCES: [(&str, &str); 4] = [
    (CONFIG_MAP, "env.*.valueFrom.configMapKeyRef.name"),
    (CONFIG_MAP, "envFrom.*.configMapRef.name"),
    (SECRET, "env.*.valueFrom.secretKeyRef.name"),
    (SECRET, "envFrom.*.secretRef.name"),
];
const POD_REFERENCES: [(&str, &str); 15] = [
    (CONFIG_MAP, "volumes.*.configMap.name"),
    (CONFIG_MAP, "volumes.*.projected.sources.*.configMap.name"),
    ("PersistentVolumeClaim", "volumes.*.persistentVolumeClaim.claimName"),
    (SECRET, "imagePullSecrets.*.name"),
    (SECRET, "volumes.*.azureFile.secretName"),
    (SECRET, "volumes.*.cephfs.secretRef.name"),
    (SECRET, "volumes.*.cinder.secretRef.name"),
    (SECRET, "volumes.*.csi.nodePublishSecretRef.name"),
    (SECRET, "volumes.*.flexVolume.secretRef.name"),
    (SECRET, "volumes.*.iscsi.secretRef.name"),
    (SECRET, "volumes.*.projected.sources.*.secret.name"),
    (SECRET, "volumes.*.rbd.secretRef.name"),
    (SECRET, "volumes.*.scaleIO.secretRef.name"),
    (SECRET, "volumes.*.secret.secretName"),
    (SECRET, "volumes.*.storageos.secretRef.name"),
];
const DEVICE_REFERENCES: [(&str, &str); 2] = [
    ("ResourceClaim", "resourceClaims.*.resourceClaimName"),
    ("ResourceClaimTemplate", "resourceClaims.*.resourceClaimTemplateName"),
];

pub fn requirements(template: &Value, pointer: &str) -> Result<Option<ReplicaRequirements>, Error> {
    let spec = at(template, pointer);
    if spec.is_null() {
        return Ok(None);
    }
    let resource_request =
        convoy_capacity::pod_requests(spec).map_err(|error| Error::malformed(template, pointer, &error))?;
    let affinity = format!("{pointer}/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution");
    let claim = NodeClaim {
        hard_node_affinity: decode(template, &affinity)?,
        node_selector: decode(template, &format!("{pointer}/nodeSelector"))?.unwrap_or_default(),
        tolerations: decode(template, &format!("{pointer}/tolerations"))?.unwrap_or_default(),
    };
    let node_claim = (claim != NodeClaim::default()).then_some(claim);
    Ok((node_claim.is_some() || !resource_request.is_empty()).then(|| ReplicaRequirements {
        node_claim,
        resource_request,
        namespace: text(&template["metadata"]["namespace"]).to_owned(),
        priority_class_name: text(&spec["priorityClassName"]).to_owned(),
    }))
}

fn decode<'a, T: Deserialize<'a>>(template: &'a Value, pointer: &str) -> Result<Option<T>, Error> {
    Option::deserialize(at(template, pointer)).map_err(|error| Error::malformed(template, pointer, &error))
}

pub fn dependencies(spec: &Value) -> Vec<DependentObjectReference> {
    let containers = ["containers", "initContainers", "ephemeralContainers"].into_iter().flat_map(|l| items(&spec[l]));
    let of_containers =
        containers.flat_map(|container| CONTAINER_REFERENCES.map(|(kind, path)| (container, kind, path)));
    let references = of_containers.chain(POD_REFERENCES.map(|(kind, path)| (spec, kind, path)));
    let mut dependencies: Vec<_> = references.flat_map(|(root, kind, path)| named_at(root, kind, path)).collect();
    for (kind, path) in DEVICE_REFERENCES {
        let claims = named_at(spec, kind, path).into_iter();
        dependencies
            .extend(claims.map(|it| DependentObjectReference { api_version: "resource.k8s.io/v1".into(), ..it }));
    }

    let account = ["serviceAccountName", "serviceAccount"].iter().map(|f| text(&spec[f])).find(|name| !name.is_empty());
    // The `default` ServiceAccount is not a dependency, since every namespace in a member has its own.
    if let Some(name) = account
        && name != "default"
    {
        dependencies.push(core_object("ServiceAccount", name));
    }
    dependencies
}

/// References to the objects of `kind`, in the core API group, whose names are found at the dotted `path`.
pub fn named_at(root: &Value, kind: &str, path: &str) -> Vec<DependentObjectReference> {
    let found = path.split('.').fold(vec![root], |values, step| match step {
        "*" => values.into_iter().flat_map(items).collect(),
        field => values.into_iter().filter_map(|value| value.get(field)).collect(),
    });
    found.into_iter().map(text).filter(|name| !name.is_empty()).map(|name| core_object(kind, name)).collect()
}

pub fn core_object(kind: &str, name: &str) -> DependentObjectReference {
    DependentObjectReference {
        api_version: "v1".to_owned(),
        kind: kind.to_owned(),
        name: name.to_owned(),
        ..DependentObjectReference::default()
    }
}
