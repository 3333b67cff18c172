//! The overriders of one rule, in their fixed order.

use convoy_api::{
    ArgumentsOverrider, FieldOverrider, ImageComponent, ImageOverrider, ListOperator, MetadataOverrider, Operator,
    Overriders, PlaintextOverrider,
};
use serde_json::Value;

use crate::overrides::patch::Document;
use crate::overrides::{Fault, IDENTITY, image};

/// A fault, and the path of its overrider within the rule's `overriders`.
type Failure = (String, Fault);

pub fn apply(manifest: &mut Value, all: &Overriders) -> Result<(), Failure> {
    each(manifest, "imageOverrider", &all.image_overrider, images)?;
    each(manifest, "commandOverrider", &all.command_overrider, |manifest, one| arguments(manifest, "command", one))?;
    each(manifest, "argsOverrider", &all.args_overrider, |manifest, one| arguments(manifest, "args", one))?;
    each(manifest, "labelsOverrider", &all.labels_overrider, |manifest, one| metadata(manifest, "labels", one))?;
    each(manifest, "annotationsOverrider", &all.annotations_overrider, |manifest, one| {
        metadata(manifest, "annotations", one)
    })?;
    each(manifest, "fieldOverrider", &all.field_overrider, embedded)?;
    each(manifest, "plaintext", &all.plaintext, plaintext)
}

/// Runs each overrider of one list. The manifest is checked after every overrider, so that an error can name the
/// overrider that caused it.
fn each<T>(
    manifest: &mut Value,
    field: &str,
    overriders: &[T],
    run: impl Fn(&mut Value, &T) -> Result<(), Fault>,
) -> Result<(), Failure> {
    for (index, overrider) in overriders.iter().enumerate() {
        let identity = IDENTITY.map(|pointer| manifest.pointer(pointer).cloned());
        let result = run(manifest, overrider).and_then(|()| check(manifest, &identity));
        result.map_err(|fault| (format!("{field}[{index}]"), fault))?;
    }
    Ok(())
}

fn check(manifest: &Value, identity: &[Option<Value>]) -> Result<(), Fault> {
    if let Some((pointer, _)) = IDENTITY.iter().zip(identity).find(|(at, was)| manifest.pointer(at) != was.as_ref()) {
        return Err(Fault::IdentityChanged(pointer));
    }
    let is_well_formed = |map: &Value| map.as_object().map_or(map.is_null(), |map| map.values().all(Value::is_string));
    let malformed = ["labels", "annotations"].into_iter().find(|map| !is_well_formed(&manifest["metadata"][map]));
    malformed.map_or(Ok(()), |map| Err(Fault::MalformedMetadata(map)))
}

/// Pointers to the containers of these `lists` in each of the manifest's pod specs.
fn containers(manifest: &Value, lists: &[&str]) -> Vec<String> {
    let mut specs = Vec::new();
    if manifest["apiVersion"] == "v1" && manifest["kind"] == "Pod" {
        specs.push("/spec".to_owned());
    } else {
        find_pod_specs(&manifest["spec"], "/spec", &mut specs);
    }
    let lists = specs.iter().flat_map(|spec| lists.iter().map(move |list| format!("{spec}/{list}")));
    let length = |list: &str| manifest.pointer(list).and_then(Value::as_array).map_or(0, Vec::len);
    lists.flat_map(|list| (0..length(&list)).map(move |index| format!("{list}/{index}"))).collect()
}

/// Kinds keep their pod templates in many places, but all under a name such as `template` or `workerTemplate`.
fn find_pod_specs(value: &Value, pointer: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (name, child) in fields.iter().filter(|(_, child)| child.is_object() || child.is_array()) {
                let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                if (name == "template" || name.ends_with("Template")) && child["spec"]["containers"].is_array() {
                    found.push(pointer + "/spec");
                } else {
                    find_pod_specs(child, &pointer, found);
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_pod_specs(item, &format!("{pointer}/{index}"), found);
            }
        }
        _ => {}
    }
}

fn text_at<'a>(manifest: &'a mut Value, path: &str) -> Result<&'a mut String, Fault> {
    match manifest.pointer_mut(path) {
        Some(Value::String(text)) => Ok(text),
        Some(_) => Err(Fault::NotText(path.to_owned())),
        None if path.starts_with('/') => Err(Fault::Missing(path.to_owned())),
        None => Err(Fault::NotAPointer(path.to_owned())),
    }
}

fn images(manifest: &mut Value, overrider: &ImageOverrider) -> Result<(), Fault> {
    let paths = if let Some(predicate) = &overrider.predicate {
        vec![predicate.path.clone()]
    } else {
        // A mirror serves every image, but an init container is seldom the application, with its repository and tag.
        let lists: &[&str] = if overrider.component == ImageComponent::Registry {
            &["containers", "initContainers"]
        } else {
            &["containers"]
        };
        let images = containers(manifest, lists).into_iter().map(|container| container + "/image");
        images.filter(|image| manifest.pointer(image).is_some()).collect()
    };
    for path in paths {
        let reference = text_at(manifest, &path)?;
        *reference = image::overridden(reference, overrider, &path)?;
    }
    Ok(())
}

fn arguments(manifest: &mut Value, field: &'static str, overrider: &ArgumentsOverrider) -> Result<(), Fault> {
    let name = &overrider.container_name;
    for pointer in containers(manifest, &["containers"]) {
        let Some(container) = manifest.pointer_mut(&pointer).filter(|it| it["name"] == *name) else { continue };
        let mut words = match container[field].take() {
            Value::Array(words) => words,
            Value::Null => Vec::new(),
            _ => return Err(Fault::NotAList(field, name.clone())),
        };
        match overrider.operator {
            ListOperator::Add => words.extend(overrider.value.iter().map(|word| word.as_str().into())),
            ListOperator::Remove => words.retain(|word| overrider.value.iter().all(|removed| word != removed)),
        }
        container[field] = words.into();
    }
    Ok(())
}

fn metadata(manifest: &mut Value, field: &'static str, overrider: &MetadataOverrider) -> Result<(), Fault> {
    let Some(Value::Object(metadata)) = manifest.get_mut("metadata") else {
        return Err(Fault::Missing("/metadata".to_owned()));
    };
    for (key, value) in &overrider.value {
        match (overrider.operator, metadata.get_mut(field)) {
            (Operator::Remove, Some(Value::Object(map))) => drop(map.remove(key)),
            (operator, Some(Value::Object(map))) if operator == Operator::Add || map.contains_key(key) => {
                map.insert(key.clone(), value.as_str().into());
            }
            (Operator::Add, None | Some(Value::Null)) => {
                metadata.insert(field.to_owned(), Value::from_iter([(key.as_str(), value.as_str())]));
            }
            _ => {}
        }
    }
    Ok(())
}

fn embedded(manifest: &mut Value, overrider: &FieldOverrider) -> Result<(), Fault> {
    let text = text_at(manifest, &overrider.field_path)?;
    let (mut document, patches) = match (&overrider.yaml[..], &overrider.json[..]) {
        ([], []) => return Ok(()),
        ([], json) => (Document::parse(text)?, json),
        (yaml, _) => {
            let value = convoy_manifest::from_yaml(text).map_err(|error| Fault::NotYaml(error.into()))?;
            (Document::from(&value), yaml)
        }
    };
    for patch in patches {
        document.patch(patch.operator, &patch.sub_path, &patch.value.0)?;
    }
    *text = if overrider.yaml.is_empty() {
        document.to_compact_text()
    } else {
        convoy_manifest::edit_yaml(text, &document.to_value()?)
    };
    Ok(())
}

fn plaintext(manifest: &mut Value, overrider: &PlaintextOverrider) -> Result<(), Fault> {
    let mut document = Document::from(&*manifest);
    document.patch(overrider.operator, &overrider.path, &overrider.value.0)?;
    *manifest = document.to_value()?;
    Ok(())
}
