//! kubectl's JSONPath templates, such as `job-{.jobStatus.jobId}`, without `range`.

use std::sync::LazyLock;

use jsonpath_rust::JsonPath;
use regex::{Captures, Regex};
use serde_json::Value;

/// A quoted string, or a dotted name. kubectl allows more in a name than the standard does, and `\.` for a dot.
static QUOTE_OR_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""[^"]*"|'[^']*'|\d+\.\d+|(\.\.?)((?:\\\.|[\w/-])+)"#).expect("a valid pattern"));
/// The longest template, in bytes. The parser recurses once for each level of nesting, so this limits its stack use.
const MAX_LENGTH: usize = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonPathError {
    #[error("it must be at most {MAX_LENGTH} bytes, and close each {{ with a }}")]
    Malformed,
    #[error("{{{0}}} is not a path such as {{.jobStatus.jobId}}")]
    Unsupported(String),
    #[error("{{{0}}} is not found")]
    NotFound(String),
}

/// Renders a template against `root`. Strings are written without quotes, and several results are separated by spaces.
pub fn render_json_path(template: &str, root: &Value) -> Result<String, JsonPathError> {
    let mut rendered = String::new();
    let mut rest = template;
    while let Some((literal, opened)) = rest.split_once('{') {
        if template.len() > MAX_LENGTH {
            return Err(JsonPathError::Malformed);
        }
        let (path, after) = opened.split_once('}').ok_or(JsonPathError::Malformed)?;
        let found = root.query(&standard(path)).map_err(|_| JsonPathError::Unsupported(path.to_owned()))?;
        if found.is_empty() {
            return Err(JsonPathError::NotFound(path.to_owned()));
        }
        let texts = found.iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        rendered.extend([literal, &texts.collect::<Vec<_>>().join(" ")]);
        rest = after;
    }
    Ok(rendered + rest)
}

fn standard(path: &str) -> String {
    let bracketed = QUOTE_OR_NAME.replace_all(path.trim().trim_start_matches('$'), |found: &Captures<'_>| {
        let Some(name) = found.get(2) else { return found[0].to_owned() };
        format!("{}['{}']", if &found[1] == ".." { ".." } else { "" }, name.as_str().replace("\\.", "."))
    });
    format!("${bracketed}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn templates_read_as_in_kubectl() {
        let status = json!({
            "job-status": {"id": "a1", "tries": 2}, "labels": {"app.example.test/name": "web"},
            "conditions": [{"type": "Ready.Now", "status": "True"}, {"type": "Done", "status": "False"}],
        });
        let cases = [
            ("{.job-status.id}", "a1"),
            ("run-{ $.job-status.tries }-{..id}.", "run-2-a1."),
            (r"{.labels.app\.example\.test/name}", "web"),
            ("{.conditions[-1].type}", "Done"),
            ("{.conditions[*].status}", "True False"),
            (r#"{.conditions[?(@.type=="Ready.Now")].status}"#, "True"),
        ];
        for (template, expected) in cases {
            assert_eq!(render_json_path(template, &status).as_deref(), Ok(expected), "{template}");
        }
        assert_eq!(render_json_path("{.job}", &status), Err(JsonPathError::NotFound(".job".into())));
        assert_eq!(render_json_path("{.job", &status), Err(JsonPathError::Malformed));
        assert!(matches!(render_json_path("{range .conditions[*]}", &status), Err(JsonPathError::Unsupported(_))));
    }
}
