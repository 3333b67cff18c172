//! Which claim of the source becomes which claim of the destination.

use convoy_api::loose::{items, text};
use convoy_api::{BoundClaims, CopyTask};
use convoy_storage::{ClaimSources, is_bound};
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    /// The source's claim, as it is stored.
    pub source: Value,
    /// The name of the destination's claim.
    pub name: String,
    /// The claim template that it is made from, with the labels that a StatefulSet would add.
    pub template: Option<Value>,
}

/// The claims of one replica, or those that all pods share. One helper mounts them all, as one pod of the workload does,
/// so that their volumes are made in the same zone.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub pairs: Vec<Pair>,
}

impl Pair {
    pub fn source_name(&self) -> &str {
        text(&self.source["metadata"]["name"])
    }
}

/// `stored` are the claims of the namespace in the source. Those that are not bound have no data, and are left out.
pub fn groups(task: &CopyTask, stored: &[Value]) -> Result<Vec<Group>, String> {
    let (old, manifest) = (&task.claims, &task.manifest);
    let new = ClaimSources::of(manifest).carried(&BoundClaims::default()).unwrap_or_default();
    let find = |name: &str| stored.iter().find(|claim| claim["metadata"]["name"] == name && is_bound(claim)).cloned();
    let unwanted =
        |name: &str| format!("in {}, the workload would not mount claim {name}; check its overrides", task.to);

    let mut shared = Group { name: "shared".to_owned(), pairs: Vec::new() };
    for (name, volume) in &old.named {
        let Some(source) = find(name) else { continue };
        let renamed = new.named.iter().find(|(_, other)| *other == volume).map(|(claim, _)| claim);
        let name = new.named.contains_key(name).then_some(name).or(renamed).ok_or_else(|| unwanted(name))?;
        if shared.pairs.iter().any(|pair| pair.name == *name) {
            return Err(format!("in {}, two of its claims would become {name}; check its overrides", task.to));
        }
        shared.pairs.push(Pair { source, name: name.clone(), template: None });
    }
    let mut groups = vec![shared];
    for index in (0..old.ordinals).map(i64::from) {
        let mut group = Group { name: index.to_string(), pairs: Vec::new() };
        for prefix in &old.prefixes {
            let old_name = format!("{prefix}{}", old.first_ordinal + index);
            let Some(source) = find(&old_name) else { continue };
            let position = new.prefixes.iter().position(|other| other == prefix).ok_or_else(|| unwanted(&old_name))?;
            let template = Some(as_claim(&items(&manifest["spec"]["volumeClaimTemplates"])[position], manifest));
            group.pairs.push(Pair { source, name: format!("{prefix}{}", new.first_ordinal + index), template });
        }
        groups.push(group);
    }
    groups.retain(|group| !group.pairs.is_empty());
    Ok(groups)
}

fn as_claim(template: &Value, set: &Value) -> Value {
    let mut labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.extend(set["spec"]["selector"]["matchLabels"].as_object().cloned().unwrap_or_default());
    json!({"metadata": {"labels": labels, "annotations": template["metadata"]["annotations"]}, "spec": template["spec"]})
}
