//! Why no policy holds a template.

use convoy_api::{Metadata, PropagationPolicy, ResourceSelector, TemplateId, keys};
use convoy_planner::{Planner, Template, is_misspelling};
use convoy_policy::Claim;

use crate::HubSnapshot;
use crate::snapshot::is_namespace;

pub(crate) const UNSELECTED: &str = "no policy selects it";

/// Enough policies to include the one that the user meant, and few enough to read.
const MOST_SHOWN: usize = 5;

/// Why no policy can select the template, if none can.
pub(crate) fn skipped(planner: &Planner, template: &Template) -> Option<String> {
    let (kind, meta) = (template.reference.gvk(), &template.meta);
    let namespace = if is_namespace(&TemplateId::from(&template.reference)) { meta.name() } else { meta.namespace() };
    planner.scope.skips(&kind, meta).then(|| match meta.label(keys::CLAIMED_BY) {
        _ if planner.scope.skips_kind(&kind) => format!("{kind} is a skipped API, and is never propagated"),
        _ if planner.scope.skips_namespace(namespace) => {
            let but = if namespace == "kube-system" { " unless a ClusterPropagationPolicy names it" } else { "" };
            format!("{namespace} is a skipped namespace, and nothing in it is propagated{but}")
        }
        Some(owner) => format!("its label {} leaves it to {owner}", keys::CLAIMED_BY),
        None => "it is the API server's own, and is never propagated".to_owned(),
    })
}

pub(crate) struct NearMiss {
    pub policy: Claim,
    /// The selector was very likely written for this template.
    pub is_meant: bool,
    selector: usize,
    faults: Vec<String>,
}

impl std::fmt::Display for NearMiss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: resourceSelectors[{}] {}", self.policy, self.selector, self.faults.join(", and "))
    }
}

/// The policies that came close, nearest first, each with what keeps it from selecting the template.
pub(crate) fn near_misses(snapshot: &HubSnapshot, template: &Template) -> Vec<NearMiss> {
    let nearest = |policy: &PropagationPolicy| {
        let selectors = policy.spec.resource_selectors.iter().enumerate();
        let misses = selectors.filter_map(|(index, selector)| Some((index, faults(policy, selector, template)?)));
        let (selector, faults) = misses.min_by_key(|(_, faults)| faults.len())?;
        // A busy hub has many policies that differ in just the namespace or the name, and were never meant for it.
        let (own, named) = (&template.reference, &policy.spec.resource_selectors[selector].name);
        let is_foreign = !["", &own.namespace].contains(&policy.metadata.namespace());
        let names_another = !["", &own.name].contains(&named.as_str());
        let other = TemplateId { name: named.clone(), ..own.into() };
        let is_misspelt = is_misspelling(named, &own.name) && !snapshot.bindings.contains_key(&other);
        // A policy in another namespace that holds something there is doing what it was written for.
        let is_misplaced = *named == own.name && policy.status.as_ref().is_none_or(|status| status.matched == 0);
        let is_meant = if is_foreign { is_misplaced } else { !names_another || is_misspelt };
        let miss = NearMiss { policy: Claim::by(policy), is_meant, selector, faults };
        Some(((!is_meant, is_foreign, names_another, miss.faults.len(), miss.to_string()), miss))
    };
    let mut misses: Vec<_> = snapshot.policies().filter_map(|policy| nearest(policy)).collect();
    misses.sort_by(|a, b| a.0.cmp(&b.0));
    misses.into_iter().take(MOST_SHOWN).map(|(_, miss)| miss).collect()
}

/// `None` unless the selector is close: it misses in one respect, or in two although it has the template's name.
fn faults(policy: &PropagationPolicy, selector: &ResourceSelector, template: &Template) -> Option<Vec<String>> {
    let (subject, labels) = (&template.reference, template.meta.labels());
    let has_its_name = selector.name == subject.name;
    if !has_its_name && !selector.is_wildcard() && !selector.kind.eq_ignore_ascii_case(&subject.kind) {
        return None;
    }
    let mut faults = Vec::new();
    let mut compare = |field: &str, wanted: &str, found: &str| {
        if !wanted.is_empty() && wanted != found {
            faults.push(format!("selects the {field} {wanted}, not {}", if found.is_empty() { "none" } else { found }));
        }
    };
    let namespace = policy.metadata.namespace.as_ref().unwrap_or(&selector.namespace);
    if !selector.is_wildcard() {
        compare("kind", &selector.kind, &subject.kind);
        compare("apiVersion", &selector.api_version, &subject.api_version);
    }
    compare("namespace", namespace, &subject.namespace);
    compare("name", &selector.name, &subject.name);
    if let Some(wanted) = selector.label_selector.as_ref().filter(|_| selector.name.is_empty()) {
        let found = |key: &String| labels.get(key).map_or("absent", String::as_str);
        let unequal = wanted.match_labels.iter().filter(|(key, value)| labels.get(*key) != Some(value));
        let unequal = unequal.map(|(key, value)| format!("{key}={value} (it is {})", found(key)));
        let tests = wanted.match_expressions.iter();
        let failed = tests.filter(|test| !convoy_selector::holds(test, template.meta.label(&test.key))).map(|test| {
            let values = if test.values.is_empty() { String::new() } else { format!(" [{}]", test.values.join(", ")) };
            format!("{} {}{values} (it is {})", test.key, test.operator, found(&test.key))
        });
        let unmet: Vec<_> = unequal.chain(failed).collect();
        faults.extend((!unmet.is_empty()).then(|| format!("needs the label {}", unmet.join(", "))));
    }
    if policy.metadata.is_terminating() {
        faults.push("is in a policy that is being deleted".to_owned());
    }
    (1..=1 + usize::from(has_its_name)).contains(&faults.len()).then_some(faults)
}
