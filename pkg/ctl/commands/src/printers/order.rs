//! `--sort-by`.

use std::fmt;
use std::str::FromStr;

use convoy_api::Quantity;
use convoy_selector::{JsonPathError, render_json_path};
use serde_json::Value;

/// A JSONPath, with or without its braces and first dot.
#[derive(Clone)]
pub struct Order(String);

impl FromStr for Order {
    type Err = JsonPathError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bare = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        let path = format!("{{.{}}}", bare.strip_prefix('.').unwrap_or(bare));
        match render_json_path(&path, &Value::Null) {
            Ok(_) | Err(JsonPathError::NotFound(_)) => Ok(Self(path)),
            Err(error) => Err(error),
        }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Order {
    /// Objects that lack the field come first, and numbers and quantities sort by amount. Gives whether any object
    /// has the field.
    pub fn sort<T>(&self, all: &mut [T], object: impl Fn(&T) -> &Value) -> bool {
        let field = |item: &T| render_json_path(&self.0, object(item)).ok();
        all.sort_by_cached_key(|item| field(item).map(|text| text.parse::<Quantity>().map_err(|_| text)));
        all.last().is_some_and(|last| field(last).is_some())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn amounts_sort_by_size_and_text_by_letter() {
        let sorted = |path: &str, values: Value| {
            let mut objects: Vec<_> =
                crate::printers::items(&values).iter().map(|value| json!({"spec": {"size": value}})).collect();
            let found = path.parse::<Order>().unwrap().sort(&mut objects, |object| object);
            (found, objects.iter().map(|object| object["spec"]["size"].clone()).collect::<Value>())
        };
        assert_eq!(sorted("spec.size", json!([10, 9, "1Ki", "500m"])), (true, json!(["500m", 9, 10, "1Ki"])));
        assert_eq!(sorted("{.spec.size}", json!(["b", "a"])), (true, json!(["a", "b"])));
        assert_eq!(sorted(".spec.other", json!([2, 1])), (false, json!([2, 1])));
        assert!(".spec[".parse::<Order>().is_err());
    }
}
