//! Objects as JSON, YAML or names. As in karmadactl, each cluster's answer is a document of its own.

use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use crate::printers::{qualified_kind, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
    Name,
}

/// Writes the documents of one stream. Each ends with a line break.
pub struct Documents {
    syntax: Syntax,
    managed_fields: bool,
    has_begun: bool,
}

impl Documents {
    pub fn new(syntax: Syntax, managed_fields: bool) -> Self {
        Self { syntax, managed_fields, has_begun: false }
    }

    pub fn object(&mut self, object: Value) -> String {
        self.write(&self.trimmed(object))
    }

    pub fn list(&mut self, objects: Vec<Value>) -> String {
        if self.syntax == Syntax::Name {
            return objects.iter().map(name).collect();
        }
        let items: Vec<_> = objects.into_iter().map(|object| self.trimmed(object)).collect();
        self.write(&json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": items}))
    }

    pub fn event(&mut self, change: &str, object: Value) -> String {
        let event = json!({"type": change, "object": self.trimmed(object)});
        match self.syntax {
            Syntax::Json => format!("{event}\n"),
            Syntax::Yaml => self.write(&event),
            Syntax::Name => format!("{change} {}", name(&event["object"])),
        }
    }

    fn trimmed(&self, mut object: Value) -> Value {
        if !self.managed_fields
            && let Some(Value::Object(metadata)) = object.get_mut("metadata")
        {
            metadata.remove("managedFields");
        }
        object
    }

    fn write(&mut self, document: &Value) -> String {
        let separator = if std::mem::replace(&mut self.has_begun, true) { "---\n" } else { "" };
        match self.syntax {
            Syntax::Name => name(document),
            Syntax::Yaml => format!("{separator}{}", convoy_manifest::to_yaml(document)),
            Syntax::Json => {
                let mut writer = Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(b"    "));
                document.serialize(&mut writer).expect("a Value can be written to memory");
                String::from_utf8_lossy(&writer.into_inner()).into_owned() + "\n"
            }
        }
    }
}

fn name(object: &Value) -> String {
    format!(
        "{}/{}\n",
        qualified_kind(text(&object["apiVersion"]), text(&object["kind"])),
        text(&object["metadata"]["name"])
    )
}
