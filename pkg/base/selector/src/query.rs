//! Label selectors in the text form of a query, such as `app=web,tier notin (db,cache),!canary`.

use std::sync::LazyLock;

use convoy_api::{LabelSelector, Requirement};
use regex::Regex;

/// One requirement at the start of the text, and the comma after it.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let (key, value) = (r"[A-Za-z0-9][-A-Za-z0-9_./]*", r"[-A-Za-z0-9_.]*");
    let compared = format!(r"\s*(?<sign>==?|!=)\s*(?<value>{value})");
    let listed = format!(r"\s+(?<word>in|notin)\s*\((?<values>\s*{value}\s*(,\s*{value}\s*)*)\)");
    let pattern = format!(r"^\s*(!\s*(?<absent>{key})|(?<key>{key})({compared}|{listed})?)\s*(?<comma>,|$)");
    Regex::new(&pattern).expect("the pattern is fixed")
});

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot read {0:?}; write KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B), with commas between"
)]
pub struct SelectorError(String);

/// The reverse of [`parse_labels`].
pub fn print_labels(selector: &LabelSelector) -> String {
    let equalities = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    let tests =
        selector.match_expressions.iter().map(|Requirement { key, operator, values }| match operator.as_str() {
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            listed => format!("{key} {} ({})", listed.to_lowercase(), values.join(",")),
        });
    equalities.chain(tests).collect::<Vec<_>>().join(",")
}

pub fn parse_labels(text: &str) -> Result<LabelSelector, SelectorError> {
    let mut selector = LabelSelector::default();
    let mut rest = if text.trim().is_empty() { None } else { Some(text) };
    while let Some(text) = rest {
        let found = REQUIREMENT.captures(text).ok_or_else(|| SelectorError(text.to_owned()))?;
        let either = |a, b| found.name(a).or(found.name(b)).map(|part| part.as_str());
        let operator = match either("sign", "word") {
            Some("!=" | "notin") => "NotIn",
            Some(_) => "In",
            None if found.name("absent").is_some() => "DoesNotExist",
            None => "Exists",
        };
        let values = either("value", "values").into_iter().flat_map(|list| list.split(','));
        selector.match_expressions.push(Requirement {
            key: either("key", "absent").unwrap_or_default().to_owned(),
            operator: operator.to_owned(),
            values: values.map(|value| value.trim().to_owned()).collect(),
        });
        rest = (!found["comma"].is_empty()).then(|| &text[found[0].len()..]);
    }
    Ok(selector)
}

#[cfg(test)]
mod tests {
    use convoy_api::Labels;

    use super::*;
    use crate::matches_labels;

    #[test]
    fn every_form_of_requirement_selects_as_in_kubectl() {
        let labels = Labels::from([("shop.example/app".into(), "web".into()), ("blank".into(), String::new())]);
        let selects = |text| matches_labels(&parse_labels(text).unwrap(), &labels);
        for text in
            ["", "shop.example/app == web", "blank=,!tier", "shop.example/app in (db, web), tier notin (a),blank"]
        {
            assert!(selects(text), "{text}");
        }
        for text in ["shop.example/app!=web", "blank,tier", "!blank", "tier=", "shop.example/app notin (db,web)"] {
            assert!(!selects(text), "{text}");
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in ["a=b,", "a in (b", "a b", "=b", "!a=b", "a=b=c", "a>1"] {
            assert!(parse_labels(text).is_err(), "{text}");
        }
    }
}
