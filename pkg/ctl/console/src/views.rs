//! One page of one list.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use convoy_api::{
    Cluster, Conditions, MOVE_STALLED, Metadata, ResourceBinding, RolloutPhase, RolloutStatus, StagedRollout,
    TemplateId, TemplateReference, Tenant,
};
use convoy_job_queue::{JobRow, Overview};
use convoy_preview::{Release, has_never_started};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::picture::Picture;
use crate::{fleet, tenants, workloads};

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
    /// The rollouts that the user has just approved, a line each. They keep their places although they need no one now.
    keep: String,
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
    Drift,
    Leftovers,
    Tenants,
    /// For a page that only wants to hear of changes.
    None,
}

impl Asked {
    /// Filters the rows and keeps those of the requested page. Returns the counts that the page's navigation needs.
    fn narrow<T>(&self, rows: &mut Vec<T>, names: impl Fn(&T) -> String, is_troubled: impl Fn(&T) -> bool) -> Value {
        let all = rows.len();
        rows.retain(|row| {
            (!self.troubled || is_troubled(row)) && (self.filter.is_empty() || has_words(&names(row), &self.filter))
        });
        let matched = rows.len();
        let last = rows.len().saturating_sub(1) / PAGE_ROWS;
        let first = self.page.min(last) * PAGE_ROWS;
        *rows = rows.drain(first..).take(PAGE_ROWS).collect();
        json!({"all": all, "matched": matched, "page": self.page.min(last), "lastPage": last, "first": first + 1, "last": first + rows.len()})
    }
}

pub(crate) fn has_words(names: &str, filter: &str) -> bool {
    let names = names.to_lowercase();
    filter.to_lowercase().split_whitespace().all(|word| names.contains(word))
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

/// All that the lists are made from, as it was at one moment.
pub(crate) struct Lists<'a> {
    picture: &'a Picture,
    clusters: Vec<Arc<Cluster>>,
    pub bindings: Vec<Arc<ResourceBinding>>,
    pub rollouts: Vec<Arc<StagedRollout>>,
    tenants: Vec<Arc<Tenant>>,
    /// By object or release: the rollouts that have failed or been rolled back.
    given_up: HashMap<TemplateId, Arc<StagedRollout>>,
    /// The objects whose first revision runs nowhere.
    unstarted: HashSet<TemplateId>,
}

impl<'a> Lists<'a> {
    pub fn of(picture: &'a Picture) -> Self {
        let (mut clusters, mut tenants) = (picture.clusters.all(), picture.tenants.all());
        let (bindings, mut rollouts) = (picture.bindings.store.all(), picture.rollouts.store.all());
        clusters.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        tenants.retain(|it| picture.namespace.is_empty() || tenants::namespaces(it).contains(&picture.namespace));
        rollouts.retain(|rollout| rollout.status.is_some());
        let subject = |it: &StagedRollout| TemplateId::from(&it.spec.resource);
        let statuses: HashMap<_, _> =
            rollouts.iter().filter_map(|it| Some((subject(it), it.status.as_ref()?))).collect();
        let given_up = rollouts.iter().filter(|it| it.status.as_ref().is_some_and(|status| status.phase.is_given_up()));
        let given_up = given_up.map(|it| (subject(it), it.clone())).collect();
        let troubled = bindings.iter().filter(|it| !statuses.is_empty() && convoy_preview::is_troubled(it));
        let with_ids = troubled.map(|it| (TemplateId::from(&it.spec.resource), it));
        let unstarted =
            with_ids.filter(|(id, it)| statuses.get(id).is_some_and(|status| has_never_started(status, it)));
        let unstarted = unstarted.map(|(id, _)| id).collect();
        Self { picture, clusters, bindings, rollouts, tenants, given_up, unstarted }
    }

    fn given_up(&self, binding: &ResourceBinding) -> Option<&RolloutStatus> {
        let subject = || binding.release().unwrap_or_else(|| (&binding.spec.resource).into());
        (!self.given_up.is_empty()).then(|| self.given_up.get(&subject()))??.status.as_ref()
    }

    fn is_troubled(&self, binding: &ResourceBinding) -> bool {
        convoy_preview::is_troubled(binding) || self.given_up(binding).is_some()
    }

    fn needs_a_person(&self, rollout: &StagedRollout) -> bool {
        let phase = rollout.status.as_ref().map(|status| status.phase).unwrap_or_default();
        !matches!(phase, RolloutPhase::Complete | RolloutPhase::Progressing)
            || self.unstarted.contains(&(&rollout.spec.resource).into())
    }

    pub fn rollout_row(&self, rollout: &StagedRollout) -> Value {
        let id = TemplateId::from(&rollout.spec.resource);
        json!({"hasNeverStarted": self.unstarted.contains(&id), "id": id, "status": rollout.status})
    }

    fn counts(&self, jobs: usize) -> Value {
        fn count<T>(is_known: bool, rows: impl Iterator<Item = T>, is_troubled: impl Fn(T) -> bool) -> Option<Value> {
            let (all, troubled) = rows.fold((0, 0), |(all, bad), row| (all + 1, bad + usize::from(is_troubled(row))));
            is_known.then(|| json!({"all": all, "troubled": troubled}))
        }
        let (picture, bindings) = (self.picture, || self.bindings.iter());
        let (has_clusters, has_bindings) = (picture.clusters.is_loaded(), picture.bindings.is_loaded());
        json!({
            "fleet": count(has_clusters, self.clusters.iter(), |it| fleet::is_troubled(it)),
            "workloads": count(has_bindings, bindings(), |it| self.is_troubled(it)),
            "moves": count(has_bindings, bindings().filter(|it| is_moving(it)), |it| has_stalled(it)),
            "rollouts": count(picture.rollouts.is_loaded(), self.rollouts.iter(), |it| self.needs_a_person(it)),
            "queue": count(has_bindings, 0..jobs, |_| false),
            "drift": count(has_bindings, bindings().filter_map(|it| workloads::drift(it)), |_| true),
            "leftovers": count(has_clusters, fleet::leftovers(&self.clusters, picture).iter(), |_| false),
            "tenants": count(picture.tenants.is_loaded(), self.tenants.iter(), |it| tenants::problem(it).is_some()),
        })
    }

    /// One page of the bindings that belong in a list.
    fn page_of_bindings(
        &self,
        asked: &Asked,
        belongs: fn(&ResourceBinding) -> bool,
        is_troubled: impl Fn(&ResourceBinding) -> bool,
    ) -> (Value, Vec<&ResourceBinding>) {
        let mut rows: Vec<_> = self.bindings.iter().map(Arc::as_ref).filter(|it| belongs(it)).collect();
        rows.sort_unstable_by(|a, b| order(&a.spec.resource).cmp(&order(&b.spec.resource)));
        (asked.narrow(&mut rows, |it| title(&it.spec.resource), |it| is_troubled(it)), rows)
    }

    /// Returns the paging and the rows, and fills in the grid's `columns`.
    fn page<'b>(&'b self, asked: &Asked, mut jobs: Vec<JobRow>, columns: &mut BTreeSet<&'b str>) -> (Value, Value) {
        let id = |it: &ResourceBinding| TemplateId::from(&it.spec.resource);
        match asked.list {
            List::None => (Value::Null, json!([])),
            List::Fleet => {
                let mut clusters = self.clusters.clone();
                let paging = asked.narrow(&mut clusters, |it| fleet::names(it), |it| fleet::is_troubled(it));
                (paging, fleet::rows(&clusters, &self.bindings).into())
            }
            List::Workloads => {
                let (paging, rows) = self.page_of_bindings(asked, |_| true, |it| self.is_troubled(it));
                if self.clusters.len() <= FEW_CLUSTERS {
                    columns.extend(self.clusters.iter().map(|it| it.metadata.name()));
                }
                columns.extend(rows.iter().flat_map(|binding| workloads::clusters_of(binding)));
                (paging, rows.iter().map(|it| workloads::row(it, self.given_up(it))).collect())
            }
            List::Moves => {
                let (paging, rows) = self.page_of_bindings(asked, is_moving, has_stalled);
                let row = |it: &ResourceBinding| {
                    let held = it.status.as_ref().map(|status| &status.held_copies);
                    let is_alone = Release::of(it).stops_all_that_serves;
                    json!({"id": id(it), "targets": it.spec.clusters, "held": held, "hasStalled": has_stalled(it), "servesAlone": is_alone})
                };
                (paging, rows.into_iter().map(row).collect())
            }
            List::Drift => {
                let (paging, rows) = self.page_of_bindings(asked, |it| workloads::drift(it).is_some(), |_| true);
                (paging, rows.into_iter().map(|it| json!({"id": id(it), "condition": workloads::drift(it)})).collect())
            }
            List::Queue => (asked.narrow(&mut jobs, |it| it.id.to_string(), |it| it.place.is_some()), json!(jobs)),
            List::Rollouts => {
                // The order is by name alone. One by urgency would put another button under the pointer after each approval.
                let mut rows = Vec::from_iter(&self.rollouts);
                rows.sort_unstable_by(|a, b| order(&a.spec.resource).cmp(&order(&b.spec.resource)));
                let is_kept = |it: &StagedRollout| asked.keep.lines().any(|line| line == title(&it.spec.resource));
                let paging =
                    asked.narrow(&mut rows, |it| title(&it.spec.resource), |it| self.needs_a_person(it) || is_kept(it));
                (paging, rows.iter().map(|it| self.rollout_row(it)).collect())
            }
            List::Leftovers => {
                let mut rows = fleet::leftovers(&self.clusters, self.picture);
                let paging = asked.narrow(&mut rows, |(cluster, it)| format!("{cluster} {it}"), |_| true);
                (paging, rows.iter().map(|(cluster, it)| json!({"cluster": cluster, "leftover": it})).collect())
            }
            List::Tenants => {
                let mut rows = Vec::from_iter(&self.tenants);
                rows.sort_by_key(|it| it.metadata.name());
                let names = |it: &&Arc<Tenant>| format!("{} {}", it.metadata.name(), tenants::namespaces(it).join(" "));
                let paging = asked.narrow(&mut rows, names, |it| tenants::problem(it).is_some());
                (paging, rows.iter().map(|it| tenants::row(it)).collect())
            }
        }
    }
}

pub(crate) fn answer(picture: &Picture, asked: &Asked) -> Value {
    // Read the version before the data. If a change arrives in between, the browser sees an old version and asks again.
    let version = *picture.version.borrow();
    let (lists, mut columns) = (Lists::of(picture), BTreeSet::new());
    let Overview { jobs, mut devices } = Overview::of(&lists.bindings, &lists.clusters, &lists.tenants);
    devices.retain(|_| matches!(asked.list, List::Queue));
    let counts = lists.counts(jobs.len());
    let (paging, rows) = lists.page(asked, jobs, &mut columns);
    let freshness = match asked.list {
        List::Fleet | List::Leftovers => picture.clusters.freshness(),
        List::Rollouts => picture.rollouts.freshness(),
        List::Tenants => picture.tenants.freshness(),
        List::None | List::Workloads | List::Moves | List::Drift | List::Queue => picture.bindings.freshness(),
    };
    json!({"version": version, "namespace": picture.namespace, "counts": counts, "freshness": freshness, "paging": paging, "columns": columns, "rows": rows, "devices": devices})
}
