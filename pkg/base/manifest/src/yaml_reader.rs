//! Builds JSON values from YAML events.
//!
//! `serde_saphyr`'s own deserializer types scalars differently from kubectl, and its errors quote the input.

use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};

use crate::error::LineFault;
use crate::scalar::{Meaning, meaning};
use crate::{Fault, MAX_COPIED_BYTES, MAX_DEPTH};

/// What a value takes in memory, apart from its text.
const VALUE_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum RepeatedKeys {
    Refuse,
    KeepLast,
}

pub fn documents(text: &str, repeated_keys: RepeatedKeys) -> Result<Vec<Value>, LineFault> {
    let parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
    let mut reader = Reader { parser, repeated_keys, line: 1, anchors: HashMap::new(), copied_bytes: 0 };
    reader.stream().map_err(|fault| LineFault { line: reader.line, fault })
}

/// A value with its size and nesting height, which are checked against the limits when an alias copies it.
#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    height: usize,
}

impl Node {
    fn collection() -> Self {
        Self { value: Value::Null, bytes: VALUE_BYTES, height: 1 }
    }

    fn adopt(&mut self, child: Self) -> Value {
        self.bytes += child.bytes;
        self.height = self.height.max(child.height + 1);
        child.value
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    repeated_keys: RepeatedKeys,
    line: usize,
    anchors: HashMap<usize, Node>,
    copied_bytes: usize,
}

impl<'a> Reader<'a> {
    fn stream(&mut self) -> Result<Vec<Value>, Fault> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(documents),
                Event::StreamStart | Event::DocumentStart(..) => {}
                Event::DocumentEnd => self.anchors.clear(),
                event => documents.push(self.node(event, 0)?.value),
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, Fault> {
        match self.parser.next_event() {
            None => Ok(Event::StreamEnd),
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                Err(match error.kind() {
                    ErrorKind::RecursionLimitExceeded => Fault::TooDeep,
                    ErrorKind::UnexpectedCharacter { .. } => Fault::Yaml("unexpected character".to_owned()),
                    _ => Fault::Yaml(error.info()),
                })
            }
        }
    }

    /// `depth` counts the collections around the node.
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, Fault> {
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let value = scalar(&text, style, tag.as_deref())?;
                (Node { value, bytes: VALUE_BYTES + text.len(), height: 0 }, anchor)
            }
            Event::Alias(anchor) => return self.alias(anchor, depth),
            _ if depth >= MAX_DEPTH => return Err(Fault::TooDeep),
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth + 1)?, anchor),
            _ => return Err(Fault::Yaml("a value is missing".to_owned())),
        };
        if anchor != 0 {
            self.charge(node.bytes)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Node, Fault> {
        let node = self.anchors.get(&anchor).ok_or(Fault::CircularAlias)?.clone();
        self.charge(node.bytes)?;
        if depth + node.height > MAX_DEPTH { Err(Fault::TooDeep) } else { Ok(node) }
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES { Err(Fault::TooManyAliases) } else { Ok(()) }
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, Fault> {
        let mut node = Node::collection();
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(Node { value: items.into(), ..node }),
                event => items.push(node.adopt(self.node(event, depth)?)),
            }
        }
    }

    /// Reads a mapping. As in kubectl, a `<<` merge overwrites the keys written above it, and is overwritten by those
    /// below it.
    fn mapping(&mut self, depth: usize) -> Result<Node, Fault> {
        let mut node = Node::collection();
        let mut fields = Map::new();
        let mut merged_keys = HashSet::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(Node { value: fields.into(), ..node }),
                Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => {
                    let event = self.next()?;
                    for (key, value) in merged_fields(node.adopt(self.node(event, depth)?))? {
                        merged_keys.insert(key.clone());
                        fields.insert(key, value);
                    }
                    continue;
                }
                event => key_text(node.adopt(self.node(event, depth)?))?,
            };
            if self.repeated_keys == RepeatedKeys::Refuse && fields.contains_key(&key) && !merged_keys.remove(&key) {
                return Err(Fault::RepeatedKey);
            }
            let event = self.next()?;
            fields.insert(key, node.adopt(self.node(event, depth)?));
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Fault> {
    let typed = match tag {
        Some(tag) if tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() == Some("binary") => {
            let bytes = STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| Fault::NotBase64)?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style == ScalarStyle::Plain,
    };
    match if typed { meaning(text) } else { Meaning::Text } {
        Meaning::Text => Ok(text.into()),
        Meaning::Typed(value) => Ok(value),
        Meaning::NotFinite => Err(Fault::NotFinite),
    }
}

fn key_text(key: Value) -> Result<String, Fault> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        _ => Err(Fault::ComplexKey),
    }
}

/// The fields that a `<<` merge adds. If several of its mappings have the same key, the first wins.
fn merged_fields(source: Value) -> Result<Map<String, Value>, Fault> {
    let sources = if let Value::Array(sources) = source { sources } else { vec![source] };
    let mut merged = Map::new();
    for source in sources.into_iter().rev() {
        let Value::Object(fields) = source else { return Err(Fault::BadMerge) };
        merged.extend(fields);
    }
    Ok(merged)
}
