//! Moves fields from settings in one of Karmada's formats into the chart's values. Whatever is not moved is reported as
//! having no effect, so no field can be dropped in silence.

use convoy_features::Gates;
use serde_json::{Map, Value};

use crate::{Invalid, items, text};

/// Hub flags that users cannot override, because the chart's probes, metrics scraping and credentials depend on them.
pub const FIXED_FLAGS: [&str; 7] = [
    "bind-address",
    "cluster-api-kubeconfig",
    "health-probe-bind-address",
    "kubeconfig",
    "leader-elect",
    "metrics-bind-address",
    "secure-port",
];

#[derive(Debug, Default)]
pub struct Translated {
    pub values: Value,
    /// The dotted paths of the fields that have no effect, below `spec`.
    pub without_effect: Vec<String>,
}

/// A translation in progress: the fields not yet taken, and the values made so far. Fields are named by dotted paths.
pub(crate) struct Translation {
    rest: Value,
    done: Translated,
}

impl Translation {
    pub fn of(spec: &Value) -> Self {
        Self { rest: spec.clone(), done: Translated { values: Map::new().into(), without_effect: Vec::new() } }
    }

    pub fn peek(&self, from: &str) -> &Value {
        from.split('.').fold(&self.rest, |value, name| &value[name])
    }

    /// Removes a field from the input and returns it. An empty string or list counts as absent.
    pub fn take(&mut self, from: &str) -> Option<Value> {
        let field = from.split('.').try_fold(&mut self.rest, |value, name| value.get_mut(name))?.take();
        Some(field).filter(|field| !is_unset(field))
    }

    pub fn take_text(&mut self, from: &str) -> Option<String> {
        self.take(from).map(|value| text(&value).to_owned())
    }

    pub fn value(&mut self, to: &str) -> &mut Value {
        to.split('.').fold(&mut self.done.values, |value, name| &mut value[name])
    }

    pub fn set(&mut self, to: &str, value: impl Into<Value>) {
        *self.value(to) = value.into();
    }

    pub fn append(&mut self, to: &str, more: &[Value]) {
        if !more.is_empty() {
            let list = self.value(to);
            *list = [items(list), more].concat().into();
        }
    }

    pub fn carry(&mut self, from: &str, to: &str) {
        if let Some(value) = self.take(from) {
            self.set(to, value);
        }
    }

    /// Carries fields of one object that keep their names.
    pub fn carry_all(&mut self, from: &str, to: &str, names: &[&str]) {
        for name in names {
            self.carry(&format!("{from}.{name}"), &format!("{to}.{name}"));
        }
    }

    /// Carries a component's image. A Karmada image cannot run Convoy's hub, so it is not carried, and is reported as
    /// having no effect.
    pub fn carry_image(&mut self, [repository, tag]: [String; 2], component: &str) {
        let program = text(self.peek(&repository)).rsplit('/').next().unwrap_or_default();
        if component != "hub" || !program.starts_with("karmada-") {
            self.carry(&repository, &format!("{component}.image.repository"));
            self.carry(&tag, &format!("{component}.image.tag"));
        }
    }

    /// Sets the registry from which images are pulled, unless a component names its own image.
    pub fn use_registry(&mut self, registry: &str, with_convoy: bool) {
        let images =
            [("etcd", "etcd"), ("apiServer", "kube-apiserver"), ("controllerManager", "kube-controller-manager")];
        for (component, image) in images.into_iter().chain(with_convoy.then_some(("hub", "convoy"))) {
            self.set(&format!("{component}.image.repository"), format!("{}/{image}", registry.trim_end_matches('/')));
        }
    }

    /// Adds flags to a component's `extraArgs`. `from` is the field that gave them, for reporting those with no effect.
    pub fn add_flags(&mut self, from: &str, component: &str, flags: Vec<(String, String)>) {
        for (name, value) in flags {
            let name = name.trim_start_matches('-');
            if component == "hub" && FIXED_FLAGS.contains(&name) {
                self.done.without_effect.push(format!("{from}.{name}"));
            } else {
                let flag = if value.is_empty() { format!("--{name}") } else { format!("--{name}={value}") };
                self.append(&format!("{component}.extraArgs"), &[flag.into()]);
            }
        }
    }

    pub fn add_hub_gates(&mut self, from: &str) -> Result<(), Invalid> {
        for (gate, enabled) in self.take(from).iter().filter_map(Value::as_object).flatten() {
            format!("{gate}={enabled}").parse::<Gates>().map_err(|error| Invalid(format!("spec.{from}: {error}")))?;
            self.value("hub.featureGates")[gate] = enabled.clone();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Translated {
        leaves(&self.rest, "", &mut self.done.without_effect);
        self.done.without_effect.sort();
        self.done
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn leaves(value: &Value, path: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                leaves(field, &format!("{path}.{name}"), found);
            }
        }
        _ if is_unset(value) => {}
        _ => found.push(path.trim_start_matches('.').to_owned()),
    }
}
