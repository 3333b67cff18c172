//! JSON patch, with negative list indexes that count from the end.
//!
//! It works on text and opens only what a path passes through, so key order and the spelling of numbers survive.

use convoy_api::Operator;
use convoy_manifest::MAX_DEPTH;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::overrides::Fault;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Document {
    Closed(Box<RawValue>),
    Object(IndexMap<String, Document>),
    List(Vec<Document>),
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(Self::Closed)
    }
}

impl From<&Value> for Document {
    fn from(value: &Value) -> Self {
        Self::Closed(serde_json::value::to_raw_value(value).expect("a JSON value serializes"))
    }
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        serde_json::from_str(text).map_err(|error| not_json(&error))
    }

    pub fn to_value(&self) -> Result<Value, Fault> {
        serde_json::from_str(&self.text()).map_err(|_| Fault::TooDeep)
    }

    /// Formats the document with no white space, and with HTML characters escaped as Go does. The text then equals
    /// Karmada's, so that taking over from Karmada does not change it.
    pub fn to_compact_text(&self) -> String {
        let mut compact = String::new();
        let mut in_string = false;
        let mut escaped = false;
        for character in self.text().chars() {
            match character {
                ' ' | '\t' | '\r' | '\n' if !in_string => {}
                '<' => compact.push_str(r"\u003c"),
                '>' => compact.push_str(r"\u003e"),
                '&' => compact.push_str(r"\u0026"),
                '\u{2028}' => compact.push_str(r"\u2028"),
                '\u{2029}' => compact.push_str(r"\u2029"),
                _ => compact.push(character),
            }
            in_string ^= character == '"' && !escaped;
            escaped = character == '\\' && !escaped;
        }
        compact
    }

    fn text(&self) -> String {
        serde_json::to_string(self).expect("a JSON document serializes")
    }

    pub fn patch(&mut self, operator: Operator, path: &str, value: &Value) -> Result<(), Fault> {
        if path.is_empty() {
            return if operator == Operator::Remove {
                Err(Fault::RootRemoved)
            } else {
                *self = value.into();
                Ok(())
            };
        }
        if !path.starts_with('/') {
            return Err(Fault::NotAPointer(path.to_owned()));
        }
        let mut step_ends = path.match_indices('/').skip(1).map(|(end, _)| end);
        if step_ends.clone().count() >= MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        let parent = step_ends.try_fold(self, |parent, end| parent.child(&path[..end]))?;
        match (operator, parent.open()?) {
            (Operator::Replace, parent) => *parent.child(path)? = value.into(),
            (Operator::Add, Self::Object(fields)) => drop(fields.insert(last_key(path), value.into())),
            (Operator::Add, Self::List(items)) if path.ends_with("/-") => items.push(value.into()),
            (Operator::Add, Self::List(items)) => items.insert(index(path, items.len(), 1)?, value.into()),
            (Operator::Remove, Self::Object(fields)) => {
                fields.shift_remove(&last_key(path)).ok_or_else(|| Fault::Missing(path.to_owned()))?;
            }
            (Operator::Remove, Self::List(items)) => drop(items.remove(index(path, items.len(), 0)?)),
            (_, Self::Closed(_)) => return Err(parent_is_scalar(path)),
        }
        Ok(())
    }

    /// Returns the child of this value that the last segment of `path` names.
    fn child(&mut self, path: &str) -> Result<&mut Self, Fault> {
        match self.open()? {
            Self::Object(fields) => fields.get_mut(&last_key(path)).ok_or_else(|| Fault::Missing(path.to_owned())),
            Self::List(items) => index(path, items.len(), 0).map(|index| &mut items[index]),
            Self::Closed(_) => Err(parent_is_scalar(path)),
        }
    }

    /// Parses one level. A scalar stays closed.
    fn open(&mut self) -> Result<&mut Self, Fault> {
        let opened = match self {
            Self::Closed(raw) if raw.get().starts_with('{') => serde_json::from_str(raw.get()).map(Self::Object),
            Self::Closed(raw) if raw.get().starts_with('[') => serde_json::from_str(raw.get()).map(Self::List),
            _ => return Ok(self),
        };
        *self = opened.map_err(|error| not_json(&error))?;
        Ok(self)
    }
}

fn not_json(error: &serde_json::Error) -> Fault {
    Fault::NotJson { line: error.line(), column: error.column() }
}

fn parent_is_scalar(path: &str) -> Fault {
    let parent = path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty());
    Fault::NotAContainer(parent.unwrap_or("the document").to_owned())
}

fn last_key(path: &str) -> String {
    path.rsplit('/').next().unwrap_or_default().replace("~1", "/").replace("~0", "~")
}

/// Resolves the last segment of `path` to a list index. `spare` is 1 for an insertion, which may also use the position
/// after the last item, and 0 otherwise.
fn index(path: &str, length: usize, spare: usize) -> Result<usize, Fault> {
    let positions = length + spare;
    let written = last_key(path).parse::<isize>().ok();
    let index = written.and_then(|index| usize::try_from(index).ok().or(positions.checked_add_signed(index)));
    index.filter(|index| *index < positions).ok_or_else(|| Fault::BadIndex { path: path.to_owned(), length })
}
