//! Makes a revision of the changes to a release, once they have settled.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoy_api::{Revision, RolloutPhase, TemplateId, whole_seconds};
use convoy_rollout::HISTORY_LIMIT;
use jiff::SignedDuration;

use super::deleted::share_in;
use super::snapshot::{Departed, Found};
use super::state::is_copy;
use super::{AdvancedRelease, ReleaseInputs, ReleaseSnapshot, ReleaseState, ReleasedObject, Sighting};

const CATCH_UP: SignedDuration = SignedDuration::from_millis(200);
const MOST_NAMED: usize = 10;

type Objects = BTreeMap<TemplateId, ReleasedObject>;

pub(super) fn cut_if_settled(state: &ReleaseState, inputs: &ReleaseInputs<'_>, result: &mut AdvancedRelease) {
    let (changes, status, now) = (inputs.changes, &mut result.status, inputs.now);
    let pending: Vec<_> = changes.since(state.latest()).collect();
    status.pending.clear();
    if pending.is_empty() {
        return;
    }
    if let Some((id, Sighting::Faulty(why))) = pending.iter().find(|(_, it)| matches!(it, Sighting::Faulty(_))) {
        status.pending = format!("No revision can be cut, because of {id}: {why}");
        return;
    }
    let seconds = inputs.policy.settle_seconds();
    let settles_at = changes.last_change + SignedDuration::from_secs(seconds.into());
    if settles_at > now || !(inputs.is_caught_up)() {
        status.pending = format!("A revision is cut once nothing has changed for {seconds}s");
        result.recheck_at = Some(settles_at.max(now + CATCH_UP));
        return;
    }

    let mut snapshot = next_snapshot(state, inputs);
    let runs_already = |(id, _): &(&TemplateId, _)| {
        let versions = snapshot.found(id).and_then(|it| it.version.as_deref()).zip(snapshot.object(id));
        versions.is_some_and(|(old, new)| old.is_alike(new))
    };
    let change = describe(&snapshot, state.latest().unwrap_or(&ReleaseSnapshot::default()));
    let revision =
        Revision { created: whole_seconds(now), change, snapshot: inputs.new_name.into(), ..Revision::default() };
    if state.good().is_some_and(|good| snapshot.differences(good).next().is_none()) {
        return convoy_rollout::return_to_good(status, now);
    } else if pending.iter().all(runs_already) && (status.revision == 0 || status.phase == RolloutPhase::Complete) {
        for found in &mut snapshot.found {
            found.version = None;
        }
        convoy_rollout::adopt(status, Revision { change: "what the clusters ran already".into(), ..revision }, now);
    } else {
        convoy_rollout::begin(status, revision, now);
    }
    result.cut = Some(snapshot);
}

fn next_snapshot(state: &ReleaseState, inputs: &ReleaseInputs<'_>) -> ReleaseSnapshot {
    let (changes, nothing) = (inputs.changes, ReleaseSnapshot::default());
    let (latest, good) = (state.latest().unwrap_or(&nothing), state.good().unwrap_or(&nothing));
    let mut objects: Objects = latest.objects.iter().map(|it| (it.id.clone(), ReleasedObject::clone(it))).collect();
    for (id, sighting) in &changes.seen {
        match sighting {
            Sighting::Present(object) => objects.insert(id.clone(), ReleasedObject::clone(object)),
            _ => objects.remove(id),
        };
    }
    let found = |id: &TemplateId| {
        let version = latest.found(id).map(|it| &it.version).or_else(|| changes.found.get(id))?;
        Some(Found { id: id.clone(), version: version.clone().filter(|_| good.object(id).is_none()) })
    };
    let found: Vec<_> = objects.keys().filter_map(found).collect();
    let mut snapshot = ReleaseSnapshot { found, departed: departed(state, &objects, inputs), objects: Vec::new() };
    bring_dependencies_forward(&mut objects);

    let ran_as = |id: &TemplateId| snapshot.found(id)?.version.as_deref();
    let in_latest = |id: &TemplateId| latest.object(id).or_else(|| ran_as(id)).map(|it| &it.part);
    let in_good = |id: &TemplateId| good.object(id).or_else(|| ran_as(id)).map(|it| &it.part);
    let token = inputs.policy.spec.restart_on_config_change.then_some(inputs.new_name);
    let restart_of = |object: &ReleasedObject| {
        let used: Vec<_> = object.uses.iter().filter_map(|id| objects.get(id)).map(|it| &it.part).collect();
        object.part.next_restart(&used, [&in_latest, &in_good], token)
    };
    let restarts: Vec<_> = objects.values().map(restart_of).collect();
    for (mut object, restart) in objects.into_values().zip(restarts) {
        object.part.restart = restart;
        snapshot.objects.push(Arc::new(object));
    }
    snapshot
}

/// What a Job of an early wave uses must not wait for wave 0, or neither would ever start.
fn bring_dependencies_forward(objects: &mut Objects) {
    let early = objects.values().filter(|user| user.step.wave < 0);
    let needs: Vec<_> = early.flat_map(|user| user.uses.iter().map(|id| (id.clone(), user.step.wave))).collect();
    for (id, wave) in needs {
        if let Some(used) = objects.get_mut(&id).filter(|used| !used.has_wave) {
            used.step.wave = used.step.wave.min(wave);
        }
    }
}

/// An entry is kept for as long as a revision that had its object may be.
fn departed(state: &ReleaseState, objects: &Objects, inputs: &ReleaseInputs<'_>) -> Vec<Departed> {
    let revision = state.status.revisions.last().map_or(1, |last| last.number + 1);
    let is_recent = |it: &Departed| usize::try_from(revision - it.revision).is_ok_and(|age| age < HISTORY_LIMIT);
    let earlier = state.latest().into_iter().flat_map(|latest| &latest.departed);
    let earlier = earlier.filter(|it| !objects.contains_key(&it.id) && (is_recent(it) || state.lists(&it.id)));
    let mut all: BTreeMap<_, _> = earlier.map(|it| (&it.id, it.clone())).collect();
    for (id, _) in inputs.changes.seen.iter().filter(|(id, it)| matches!(it, Sighting::Deleted) && state.lists(id)) {
        all.entry(id).or_insert_with(|| {
            let mut works = (inputs.copies_of)(id).works;
            works.retain(|work| is_copy(work));
            let shares = works.iter().map(|work| (work.cluster().to_owned(), share_in(work))).collect();
            Departed { id: id.clone(), revision, shares }
        });
    }
    all.into_values().collect()
}

/// Names objects and images, and never other contents: more people read a rollout than a Secret.
fn describe(new: &ReleaseSnapshot, old: &ReleaseSnapshot) -> String {
    let mut ids: Vec<_> = new.differences(old).collect();
    ids.sort_by_key(|id| std::cmp::Reverse(new.object(id).map(|it| it.step.tier)));
    let named = ids.iter().take(MOST_NAMED).map(|id| {
        let name = format!("{} {}", id.kind, id.name);
        match (old.object(id).or_else(|| new.found(id)?.version.as_deref()), new.object(id)) {
            (_, None) => format!("deleted {name}"),
            (None, _) => format!("added {name}"),
            (Some(old), Some(new)) if old.is_alike(new) => format!("took in {name}"),
            (Some(old), Some(new)) if old.part.digest == new.part.digest => format!("restarted {name}"),
            (Some(old), Some(new)) => match new.part.images().into_iter().find(|it| !old.part.images().contains(it)) {
                Some(image) => format!("changed {name} to {image}"),
                None => format!("changed {name}"),
            },
        }
    });
    let rest = ids.len().checked_sub(MOST_NAMED).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more"));
    named.chain(rest).collect::<Vec<_>>().join(", ")
}
