//! One page of one list.

use std::collections::BTreeSet;

use convoy_api::{
    Conditions, MOVE_STALLED, Metadata, ResourceBinding, RolloutPhase, StagedRollout, TemplateId, TemplateReference,
};
use convoy_job_queue::{JobRow, Overview};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::picture::Picture;
use crate::{fleet, workloads};

const PAGE_ROWS: usize = 50;
/// With up to this many clusters, every cluster has a column. With more, only the clusters of the rows shown have one.
const FEW_CLUSTERS: usize = 12;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Asked {
    list: List,
    /// Words that must all occur in a row's names.
    filter: String,
    /// Only the rows that need attention.
    troubled: bool,
    page: usize,
    /// The version that the page has already.
    pub after: u64,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum List {
    #[default]
    Fleet,
    Workloads,
    Moves,
    Rollouts,
    Queue,
    /// For a page that only wants to hear of changes.
    None,
}

impl Asked {
    /// Filters the rows and keeps those of the requested page. Returns the counts that the page's navigation needs.
    fn narrow<T>(&self, rows: &mut Vec<T>, names: impl Fn(&T) -> String, is_troubled: impl Fn(&T) -> bool) -> Value {
        let all = rows.len();
        let filter = self.filter.to_lowercase();
        let has_words = |names: String| filter.split_whitespace().all(|word| names.contains(word));
        rows.retain(|row| {
            (!self.troubled || is_troubled(row)) && (filter.is_empty() || has_words(names(row).to_lowercase()))
        });
        let matched = rows.len();
        let last = rows.len().saturating_sub(1) / PAGE_ROWS;
        let first = self.page.min(last) * PAGE_ROWS;
        *rows = rows.drain(first..).take(PAGE_ROWS).collect();
        json!({"all": all, "matched": matched, "page": self.page.min(last), "lastPage": last, "first": first + 1, "last": first + rows.len()})
    }
}

fn order(it: &TemplateReference) -> (&str, &str, &str) {
    (&it.namespace, &it.name, &it.kind)
}

fn title(it: &TemplateReference) -> String {
    format!("{} {}/{}", it.kind, it.namespace, it.name)
}

fn is_moving(binding: &ResourceBinding) -> bool {
    binding.status.as_ref().is_some_and(|status| !status.held_copies.is_empty())
}

fn has_stalled(binding: &ResourceBinding) -> bool {
    binding.status.as_ref().is_some_and(|status| status.conditions.is_true(MOVE_STALLED))
}

fn phase(rollout: &StagedRollout) -> RolloutPhase {
    rollout.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

fn needs_a_person(rollout: &StagedRollout) -> bool {
    !matches!(phase(rollout), RolloutPhase::Complete | RolloutPhase::Progressing)
}

pub(crate) fn rollout(rollout: &StagedRollout) -> Value {
    json!({"id": TemplateId::from(&rollout.spec.resource), "status": rollout.status})
}

pub(crate) fn answer(picture: &Picture, asked: &Asked) -> Value {
    // Read the version before the data. If a change arrives in between, the browser sees an old version and asks again.
    let version = *picture.version.borrow();
    let mut clusters = picture.clusters.all();
    let mut bindings = picture.bindings.store.all();
    let mut rollouts = picture.rollouts.store.all();
    clusters.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    rollouts.retain(|rollout| rollout.status.is_some());
    let count =
        |is_known: bool, all: usize, troubled: usize| is_known.then(|| json!({"all": all, "troubled": troubled}));
    let Overview { mut jobs, mut devices } = Overview::of(&bindings, &clusters, &picture.tenants.all());
    devices.retain(|_| matches!(asked.list, List::Queue));
    let counts = json!({
        "queue": count(picture.bindings.store.is_loaded(), jobs.len(), 0),
        "fleet": count(picture.clusters.is_loaded(), clusters.len(), clusters.iter().filter(|it| !it.is_ready()).count()),
        "workloads": count(picture.bindings.store.is_loaded(), bindings.len(), bindings.iter().filter(|it| workloads::is_troubled(it)).count()),
        "moves": count(picture.bindings.store.is_loaded(), bindings.iter().filter(|it| is_moving(it)).count(), bindings.iter().filter(|it| has_stalled(it)).count()),
        "rollouts": count(picture.rollouts.store.is_loaded(), rollouts.len(), rollouts.iter().filter(|it| needs_a_person(it)).count()),
    });
    let mut columns = BTreeSet::new();
    let (paging, rows, freshness): (_, Vec<_>, _) = match asked.list {
        List::None => (Value::Null, Vec::new(), picture.bindings.freshness()),
        List::Fleet => {
            let paging = asked.narrow(&mut clusters, |it| fleet::names(it), |it| !it.is_ready());
            (paging, fleet::rows(&clusters, &bindings), picture.clusters.freshness())
        }
        List::Workloads => {
            bindings.sort_unstable_by(|a, b| order(&a.spec.resource).cmp(&order(&b.spec.resource)));
            let paging = asked.narrow(&mut bindings, |it| title(&it.spec.resource), |it| workloads::is_troubled(it));
            if clusters.len() <= FEW_CLUSTERS {
                columns.extend(clusters.iter().map(|it| it.metadata.name()));
            }
            columns.extend(bindings.iter().flat_map(|binding| workloads::clusters_of(binding)));
            (paging, bindings.iter().map(|it| workloads::row(it)).collect(), picture.bindings.freshness())
        }
        List::Moves => {
            bindings.retain(|binding| is_moving(binding));
            bindings.sort_unstable_by(|a, b| order(&a.spec.resource).cmp(&order(&b.spec.resource)));
            let paging = asked.narrow(&mut bindings, |it| title(&it.spec.resource), |it| has_stalled(it));
            let row = |it: &ResourceBinding| {
                let id = TemplateId::from(&it.spec.resource);
                let held = it.status.as_ref().map(|status| &status.held_copies);
                json!({"id": id, "targets": it.spec.clusters, "held": held, "hasStalled": has_stalled(it)})
            };
            (paging, bindings.iter().map(|it| row(it)).collect(), picture.bindings.freshness())
        }
        List::Queue => {
            let paging = asked.narrow(&mut jobs, |it: &JobRow| it.id.to_string(), |it| it.place.is_some());
            (paging, jobs.iter().map(|it| json!(it)).collect(), picture.bindings.freshness())
        }
        List::Rollouts => {
            let urgency = |it: &StagedRollout| (!needs_a_person(it), phase(it) == RolloutPhase::Complete);
            rollouts.sort_unstable_by(|a, b| {
                (urgency(a), order(&a.spec.resource)).cmp(&(urgency(b), order(&b.spec.resource)))
            });
            let paging = asked.narrow(&mut rollouts, |it| title(&it.spec.resource), |it| needs_a_person(it));
            (paging, rollouts.iter().map(|it| rollout(it)).collect(), picture.rollouts.freshness())
        }
    };
    json!({"version": version, "namespace": picture.namespace, "counts": counts, "freshness": freshness, "paging": paging, "columns": columns, "rows": rows, "devices": devices})
}
