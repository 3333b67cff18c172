//! Translates the spec of the operator's `Karmada` object into chart values.

use serde_json::Value;

use crate::translation::{Translated, Translation};
use crate::{Invalid, text};

const MAIN: [(&str, &str); 4] = [
    ("components.etcd.local", "etcd"),
    ("components.karmadaAPIServer", "apiServer"),
    ("components.kubeControllerManager", "controllerManager"),
    ("components.karmadaControllerManager", "hub"),
];
/// Karmada components whose work the hub also does. Their flags and feature gates are passed to the hub.
const ABSORBED: [&str; 4] = ["karmadaScheduler", "karmadaDescheduler", "karmadaSearch", "karmadaWebhook"];

pub fn from_karmada(spec: &Value, namespace: &str) -> Result<Translated, Invalid> {
    let mut it = Translation::of(spec);
    // The operator reads these itself.
    for field in ["suspend", "hostCluster.apiEndpoint"] {
        it.take(field);
    }
    secret_name(&mut it, "hostCluster.secretRef", namespace)?;
    it.carry("hostCluster.networking.dnsDomain", "clusterDomain");
    if let Some(registry) = it.take_text("privateRegistry.registry") {
        it.use_registry(&registry, true);
    }
    if let Some(name) = secret_name(&mut it, "customCertificate.apiServerCACert", namespace)? {
        it.set("certificates.authoritySecret", name);
    }
    if let Some(days) = it.take("customCertificate.leafCertValidityDays") {
        it.set("certificates.validity", format!("{days}d"));
    }
    it.add_hub_gates("featureGates")?;
    for name in ABSORBED {
        flags_and_gates(&mut it, &format!("components.{name}"), "hub")?;
    }
    // In Karmada, listing the descheduler installs it. It relies on the estimators, so enable those.
    if it.peek("components.karmadaDescheduler").is_object() {
        it.append("hub.extraArgs", &["--enable-scheduler-estimator".into()]);
    }
    let is_external = it.peek("components.etcd.external").is_object();
    for (from, to) in MAIN.into_iter().skip(is_external.into()) {
        component(&mut it, from, to)?;
    }
    if is_external {
        it.carry("components.etcd.external.endpoints", "etcd.external.endpoints");
        let name = secret_name(&mut it, "components.etcd.external.secretRef", namespace)?;
        it.set("etcd.external.secretName", name.unwrap_or_default());
    } else {
        local_etcd(&mut it)?;
    }
    let server = "components.karmadaAPIServer";
    it.carry_all(server, "apiServer", &["serviceSubnet", "certSANs", "extraVolumes", "extraVolumeMounts"]);
    for (from, to) in [
        ("serviceType", "service.type"),
        ("loadBalancerClass", "service.loadBalancerClass"),
        ("serviceAnnotations", "service.annotations"),
        ("sidecarContainers", "sidecars"),
    ] {
        it.carry(&format!("{server}.{from}"), &format!("apiServer.{to}"));
    }
    Ok(it.finish())
}

fn component(it: &mut Translation, from: &str, to: &str) -> Result<(), Invalid> {
    it.carry_image(["imageRepository", "imageTag"].map(|name| format!("{from}.{name}")), to);
    it.carry_all(from, to, &["replicas", "resources", "priorityClassName", "tolerations", "affinity", "controllers"]);
    for (field, value) in [
        ("imagePullPolicy", "image.pullPolicy"),
        ("labels", "podLabels"),
        ("annotations", "podAnnotations"),
        ("podDisruptionBudgetConfig", "disruptionBudget"),
    ] {
        it.carry(&format!("{from}.{field}"), &format!("{to}.{value}"));
    }
    // The pod that keeps the certificates runs the hub's image, where the hub runs.
    if to == "hub" {
        for field in ["priorityClassName", "tolerations"] {
            if let Some(value) = it.value("hub").get(field).cloned() {
                it.set(&format!("certificates.{field}"), value);
            }
        }
    }
    // Replace a null by an empty object. When the values are merged, a null would delete the component's defaults.
    let values = it.value(to);
    *values = values.as_object().cloned().unwrap_or_default().into();
    flags_and_gates(it, from, to)
}

fn flags_and_gates(it: &mut Translation, from: &str, to: &str) -> Result<(), Invalid> {
    let pairs = |given: Option<Value>| given.and_then(|it| it.as_object().cloned()).into_iter().flatten();
    let flags = format!("{from}.extraArgs");
    let gates = format!("{from}.featureGates");
    let mut given: Vec<_> = pairs(it.take(&flags)).map(|(name, value)| (name, text(&value).to_owned())).collect();
    if to == "hub" {
        it.add_hub_gates(&gates)?;
    } else {
        given.extend(pairs(it.take(&gates)).map(|(gate, on)| ("feature-gates".into(), format!("{gate}={on}"))));
    }
    it.add_flags(&flags, to, given);
    Ok(())
}

fn local_etcd(it: &mut Translation) -> Result<(), Invalid> {
    for field in ["serverCertSANs", "peerCertSANs"] {
        let hosts = it.take(&format!("components.etcd.local.{field}")).unwrap_or_default();
        it.append("etcd.certSANs", crate::items(&hosts));
    }
    let sources = [("volumeClaim", "volumeClaim.spec"), ("hostPath", "hostPath"), ("emptyDir", "emptyDir")];
    let given =
        sources.map(|(kind, field)| Some((kind, it.take(&format!("components.etcd.local.volumeData.{field}"))?)));
    let mut given = given.into_iter().flatten();
    if let Some((kind, source)) = given.next() {
        it.set("etcd.storage.type", kind);
        it.set(&format!("etcd.storage.{kind}"), source);
    }
    match given.next() {
        Some(_) => Err(Invalid("spec.components.etcd.local.volumeData has several kinds of volume; keep one".into())),
        None => Ok(()),
    }
}

/// Takes the name from a Secret reference, and rejects a reference to another namespace. Otherwise anyone who may write
/// a `Karmada` object could use other namespaces' Secrets through the operator.
fn secret_name(it: &mut Translation, field: &str, namespace: &str) -> Result<Option<String>, Invalid> {
    match it.take_text(&format!("{field}.namespace")) {
        Some(other) if other != namespace => {
            Err(Invalid(format!("spec.{field}.namespace is {other}; put the Secret in {namespace}")))
        }
        _ => Ok(it.take_text(&format!("{field}.name"))),
    }
}
