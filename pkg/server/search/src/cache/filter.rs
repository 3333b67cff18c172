//! The label and field selectors of a search, applied to cached objects.

use convoy_api::{LabelSelector, Labels};
use convoy_runtime::Key;
use convoy_selector::{matches_labels, parse_labels};

use crate::target::Target;

const FIELDS: [&str; 2] = ["metadata.namespace", "metadata.name"];

pub struct Filter {
    labels: LabelSelector,
    /// Each test is an index into [`FIELDS`], a value, and whether the field must equal the value or differ from it.
    fields: Vec<(usize, String, bool)>,
}

impl Filter {
    pub fn of(target: &Target) -> Result<Self, String> {
        if target.query.is_on("watch") || !target.subresource.is_empty() {
            return Err("the cache has no watches and no subresources; use the search proxy".into());
        }
        let labels =
            parse_labels(target.query.get("labelSelector")).map_err(|error| format!("labelSelector: {error}"))?;
        let terms = target.query.get("fieldSelector").split(',').filter(|term| !term.is_empty());
        let mut fields = terms.map(|term| {
            field_test(term).ok_or_else(|| {
                format!("fieldSelector: cannot test {term:?}; compare metadata.name or metadata.namespace, or use the search proxy")
            })
        }).collect::<Result<Vec<_>, _>>()?;
        if !target.key.name.is_empty() {
            fields.push((1, target.key.name.clone(), true));
        }
        Ok(Self { labels, fields })
    }

    pub fn passes(&self, key: &Key, labels: &Labels) -> bool {
        let values = [&key.namespace, &key.name];
        self.fields.iter().all(|(field, value, is_equal)| (values[*field] == value) == *is_equal)
            && matches_labels(&self.labels, labels)
    }
}

fn field_test(term: &str) -> Option<(usize, String, bool)> {
    let (field, value) = term.split_once('=')?;
    let (field, is_equal) = field.strip_suffix('!').map_or((field, true), |field| (field, false));
    let value = value.strip_prefix('=').unwrap_or(value);
    Some((FIELDS.iter().position(|known| *known == field)?, value.to_owned(), is_equal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_the_fields_and_the_labels_must_all_hold() {
        let passes = |rest: &str| {
            let target = Target::parse(&format!("/api/v1/namespaces/shop/pods{rest}").parse().unwrap());
            let labels = Labels::from([("app".into(), "web".into())]);
            Filter::of(&target.unwrap().unwrap()).map(|filter| filter.passes(&Key::new("shop", "web"), &labels))
        };
        assert_eq!(passes("/web?labelSelector=app&fieldSelector=metadata.namespace==shop,metadata.name!=db"), Ok(true));
        for rest in ["/db", "?labelSelector=app=db", "?fieldSelector=metadata.namespace!=shop"] {
            assert_eq!(passes(rest), Ok(false), "{rest}");
        }
        for rest in ["/web/log", "?watch=1", "?labelSelector=a+b", "?fieldSelector=spec.nodeName=a"] {
            assert!(passes(rest).is_err(), "{rest}");
        }
    }
}
