//! Validates and decodes what a script or a webhook returned. An error is a message that says what is wrong.

use convoy_api::{Component, DependentObjectReference, Health, LabelSelector, ReplicaRequirements};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Replicas;
use crate::native::fields::{at, is_unset, text};

const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];

/// The field names of replica requirements, components and dependency references. Karmada matches them
/// case-insensitively, and existing scripts rely on that.
const FIELDS: [&str; 15] = [
    "apiVersion",
    "hardNodeAffinity",
    "kind",
    "labelSelector",
    "matchExpressions",
    "matchLabels",
    "name",
    "namespace",
    "nodeClaim",
    "nodeSelector",
    "priorityClassName",
    "replicaRequirements",
    "replicas",
    "resourceRequest",
    "tolerations",
];
/// The maps whose keys the user chooses, so the case of those keys must be kept.
const MAPS: [&str; 3] = ["matchLabels", "nodeSelector", "resourceRequest"];

/// The values that a Lua function returns. A webhook's response is put in the same form.
pub struct Response {
    first: Value,
    second: Value,
}

impl From<Vec<Value>> for Response {
    fn from(values: Vec<Value>) -> Self {
        let mut values = values.into_iter();
        Self { first: values.next().unwrap_or_default(), second: values.next().unwrap_or_default() }
    }
}

impl Response {
    pub fn replicas(self) -> Result<Replicas, String> {
        let number = self.first.as_f64().ok_or_else(|| expected("a number of replicas", &self.first))?;
        let count = number.trunc().to_string().parse::<i32>().ok().filter(|count| *count >= 0);
        let count = count.ok_or_else(|| format!("returned {number} replicas; return from 0 to {}", i32::MAX))?;
        let requirements: Option<ReplicaRequirements> = decode("the requirements", self.second)?;
        Ok(Replicas { count, requirements: requirements.filter(|given| *given != ReplicaRequirements::default()) })
    }

    pub fn components(self) -> Result<Vec<Component>, String> {
        let component = |(mut item, position): (Value, usize)| {
            normalize_field_case(&mut item);
            if let Value::Object(fields) = &mut item {
                fields.entry("replicas").or_insert(0.into());
            }
            let mut component: Component = decode(&format!("component {position}"), item)?;
            if component.replicas < 0 {
                return Err(format!("component {position} has a negative number of replicas"));
            }
            if let Some(requirements) = &mut component.replica_requirements {
                requirements.namespace.clear();
            }
            Ok(component)
        };
        if self.first.is_null() {
            return Ok(Vec::new());
        }
        self.list("a list of components")?.into_iter().zip(1..).map(component).collect()
    }

    /// The modified form of `original` that was returned. Its `apiVersion`, kind, namespace and name must be unchanged.
    pub fn object(self, original: &Value) -> Result<Value, String> {
        if !self.first.is_object() {
            return Err(expected("the object", &self.first));
        }
        match IDENTITY.iter().find(|pointer| at(&self.first, pointer) != at(original, pointer)) {
            Some(pointer) => Err(format!("changed {}, which must stay as it is", pointer[1..].replace('/', "."))),
            None => Ok(self.first),
        }
    }

    /// The returned status without its null fields, which the API server would drop.
    pub fn status(mut self) -> Result<Value, String> {
        drop_nulls(&mut self.first);
        if self.first.is_object() { Ok(self.first) } else { Err(expected("a status", &self.first)) }
    }

    /// The status of the returned object. `None` if neither the returned object nor the template has a status.
    pub fn aggregated_status(self, template: &Value) -> Result<Option<Value>, String> {
        match self.object(template)?["status"].take() {
            Value::Null => Ok((!is_unset(&template["status"])).then(|| Value::Object(serde_json::Map::new()))),
            status => Self::from(vec![status]).status().map(Some),
        }
    }

    pub fn health(self) -> Result<Health, String> {
        let healthy = self.first.as_bool().ok_or_else(|| expected("true or false", &self.first))?;
        Ok(if healthy { Health::Healthy } else { Health::Unhealthy })
    }

    pub fn dependencies(self, template: &Value) -> Result<Vec<DependentObjectReference>, String> {
        let namespace = text(&template["metadata"]["namespace"]);
        let dependency = |(item, position): (Value, usize)| {
            let what = format!("reference {position}");
            normalize_dependency(decode(&what, item)?, namespace).map_err(|problem| format!("{what} {problem}"))
        };
        self.list("a list of references")?.into_iter().zip(1..).map(dependency).collect()
    }

    /// The returned list. An empty object is accepted too, because Lua cannot tell an empty list from an empty object.
    fn list(self, what: &str) -> Result<Vec<Value>, String> {
        match self.first {
            Value::Array(items) => Ok(items),
            Value::Object(fields) if fields.is_empty() => Ok(Vec::new()),
            other => Err(expected(what, &other)),
        }
    }
}

fn normalize_dependency(
    mut dependency: DependentObjectReference,
    namespace: &str,
) -> Result<DependentObjectReference, String> {
    if dependency.api_version.is_empty() || dependency.kind.is_empty() {
        return Err("needs an apiVersion and a kind".to_owned());
    }
    if dependency.namespace.is_empty() {
        namespace.clone_into(&mut dependency.namespace);
    } else if !namespace.is_empty() && dependency.namespace != namespace {
        return Err(format!("is in namespace {}; a dependency must be in {namespace}", dependency.namespace));
    }
    if dependency.name.is_empty() {
        check_selector(dependency.label_selector.as_ref().ok_or("needs a name or a labelSelector")?)?;
    } else {
        dependency.label_selector = None;
    }
    Ok(dependency)
}

fn check_selector(selector: &LabelSelector) -> Result<(), String> {
    let is_sound = selector.match_expressions.iter().all(|test| match test.operator.as_str() {
        "In" | "NotIn" => !test.values.is_empty(),
        "Exists" | "DoesNotExist" => test.values.is_empty(),
        _ => false,
    });
    let fix = "has a bad labelSelector; use In or NotIn with values, or Exists or DoesNotExist with none";
    if is_sound { Ok(()) } else { Err(fix.to_owned()) }
}

/// The error for a value of the wrong type. It names only the type, because the value may come from a Secret.
fn expected(what: &str, found: &Value) -> String {
    let found = match found {
        Value::Null => "nil",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a table",
    };
    format!("returned {found} where {what} is expected")
}

fn decode<T: DeserializeOwned>(what: &str, mut value: Value) -> Result<T, String> {
    drop_nulls(&mut value);
    normalize_field_case(&mut value);
    serde_path_to_error::deserialize(value).map_err(|error| format!("{what} cannot be read: {error}"))
}

fn normalize_field_case(value: &mut Value) {
    let Value::Object(fields) = value else { return };
    for (name, mut value) in std::mem::take(fields) {
        let name = FIELDS.iter().find(|field| field.eq_ignore_ascii_case(&name)).map_or(name, ToString::to_string);
        if !MAPS.contains(&name.as_str()) {
            normalize_field_case(&mut value);
        }
        fields.insert(name, value);
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}
