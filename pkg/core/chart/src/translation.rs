//! Moves fields from settings in one of Karmada's formats into the chart's values. Whatever is not moved is reported as
//! having no effect, so no field can be dropped in silence.

use convoy_features::Gates;
use serde_json::{Map, Value};

use crate::{Invalid, items, text};

/// The hub's pods are probed, scraped and logged in as the chart says.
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

/// Fields are named by dotted paths.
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

    /// An empty text or list is as good as absent.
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
        names.iter().for_each(|name| self.carry(&format!("{from}.{name}"), &format!("{to}.{name}")));
    }

    /// An image of one of Karmada's programs cannot run Convoy, and is left.
    pub fn carry_image(&mut self, [repository, tag]: [String; 2], component: &str) {
        let program = text(self.peek(&repository)).rsplit('/').next().unwrap_or_default();
        if component != "hub" || !program.starts_with("karmada-") {
            self.carry(&repository, &format!("{component}.image.repository"));
            self.carry(&tag, &format!("{component}.image.tag"));
        }
    }

    /// Where the images come from unless they are named.
    pub fn use_registry(&mut self, registry: &str, with_convoy: bool) {
        let images =
            [("etcd", "etcd"), ("apiServer", "kube-apiserver"), ("controllerManager", "kube-controller-manager")];
        for (component, image) in images.into_iter().chain(with_convoy.then_some(("hub", "convoy"))) {
            self.set(&format!("{component}.image.repository"), format!("{}/{image}", registry.trim_end_matches('/')));
        }
    }

    /// `from` is where the flags were given.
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
            fields.iter().for_each(|(name, field)| leaves(field, &format!("{path}.{name}"), found));
        }
        _ if is_unset(value) => {}
        _ => found.push(path.trim_start_matches('.').to_owned()),
    }
}
