//! Splits a text into Kubernetes objects.

use serde_json::Value;

use crate::error::LineFault;
use crate::yaml_reader::{self, RepeatedKeys};
use crate::{Error, Fault, MAX_BYTES, scalar};

/// One object, which has an `apiVersion` and a `kind`.
#[derive(Clone, PartialEq)]
pub struct Document {
    /// The file and the position in it, for messages.
    pub source: String,
    pub object: Value,
}

/// Prints only the source, because the object may be a Secret.
impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Document({})", self.source)
    }
}

/// Reads YAML documents or a stream of JSON objects. Lists give their items, and empty documents nothing.
///
/// Unlike kubectl, this refuses a repeated YAML key: it is most often a missing `---`, which would lose an object.
pub fn parse(source_name: &str, text: &str) -> Result<Vec<Document>, Error> {
    let values = values(source_name, text, RepeatedKeys::Refuse)?;
    let mut documents = Vec::new();
    for (index, value) in values.into_iter().filter(|value| !value.is_null()).enumerate() {
        collect(format!("{source_name}, document {}", index + 1), value, &mut documents)?;
    }
    Ok(documents)
}

/// Reads a stream of documents of any shape. Empty ones give nothing.
pub fn parse_values(source_name: &str, text: &str) -> Result<Vec<Value>, Error> {
    Ok(values(source_name, text, RepeatedKeys::Refuse)?.into_iter().filter(|value| !value.is_null()).collect())
}

/// Reads one value of any shape. An empty text gives null. If a key is repeated, the last value wins.
pub fn from_yaml(text: &str) -> Result<Value, Error> {
    const NAME: &str = "the text";
    let mut values = values(NAME, text, RepeatedKeys::KeepLast)?.into_iter().filter(|value| !value.is_null());
    match (values.next(), values.next()) {
        (first, None) => Ok(first.unwrap_or_default()),
        _ => Err(Fault::SeveralDocuments.at(NAME)),
    }
}

fn values(source_name: &str, text: &str, repeated_keys: RepeatedKeys) -> Result<Vec<Value>, Error> {
    if text.len() > MAX_BYTES {
        return Err(Fault::TooLarge.at(source_name));
    }
    // Where files were concatenated, each may have brought its own byte order mark.
    let text = &text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    let as_yaml = || yaml_reader::documents(text, repeated_keys);
    let values = if text.trim_start().starts_with('{') {
        // YAML may start with a brace too. If both parsers fail, report the error of the parser that got further, since
        // that is probably the format that the author meant.
        json_stream(text).or_else(|json| as_yaml().map_err(|yaml| if yaml.line > json.line { yaml } else { json }))
    } else {
        as_yaml()
    };
    values.map_err(|fault| fault.within(source_name))
}

fn json_stream(text: &str) -> Result<Vec<Value>, LineFault> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    let mut values: Vec<Value> = stream.collect::<Result<_, _>>().map_err(|error| {
        let message = error.to_string();
        let fault = match message.split(" at line ").next().unwrap_or_default() {
            "recursion limit exceeded" => Fault::TooDeep,
            cause => Fault::Json(cause.to_owned()),
        };
        LineFault { line: error.line(), fault }
    })?;
    for value in &mut values {
        drop_zero_fractions(value);
    }
    Ok(values)
}

fn drop_zero_fractions(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for field in fields.values_mut() {
                drop_zero_fractions(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_zero_fractions(item);
            }
        }
        Value::Number(number) if number.is_f64() => *value = number.as_f64().and_then(scalar::number).into(),
        _ => {}
    }
}

fn collect(source: String, mut object: Value, documents: &mut Vec<Document>) -> Result<(), Error> {
    if !object.is_object() {
        return Err(Fault::NotAnObject.at(source));
    }
    let required = |field| match object[field].as_str() {
        None | Some("") => Err(Fault::Missing(field).at(&source)),
        Some(text) => Ok(text.to_owned()),
    };
    let api_version = required("apiVersion")?;
    let kind = required("kind")?;
    // A custom kind may end in "List" without being one.
    let Some(item_kind) = kind.strip_suffix("List").filter(|rest| rest.is_empty() || object.get("items").is_some())
    else {
        documents.push(Document { source, object });
        return Ok(());
    };
    let items = match object["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(Fault::BadItems.at(source)),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // An API server leaves the type off the items of a typed list.
        if let Some(fields) = item.as_object_mut()
            && !item_kind.is_empty()
        {
            fields.entry("apiVersion").or_insert_with(|| api_version.as_str().into());
            fields.entry("kind").or_insert_with(|| item_kind.into());
        }
        collect(format!("{source}, item {}", index + 1), item, documents)?;
    }
    Ok(())
}
