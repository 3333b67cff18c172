//! Records who approved a stage of a StagedRollout, in a way that the user cannot choose.

use convoy_api::{Approval, ApprovalKind, Approvals, whole_seconds};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Context, Rules};

pub const RULES: Rules = Rules { default, validate: |_, _| Ok(()), warnings: |_, _| Vec::new() };

fn given(approvals: &Approvals) -> impl Iterator<Item = (ApprovalKind, &String)> {
    let lists = [
        (ApprovalKind::Start, &approvals.stages),
        (ApprovalKind::Skip, &approvals.skipped),
        (ApprovalKind::Now, &approvals.now),
    ];
    lists.into_iter().flat_map(|(kind, stages)| stages.iter().map(move |stage| (kind, stage)))
}

fn default(rollout: &mut Value, old: Option<&Value>, context: &Context) {
    let read = |rollout: &Value| Approvals::deserialize(&rollout["spec"]["approved"]).ok();
    let (Some(new), Some(old), Some(requester)) = (read(rollout), old, &context.requester) else { return };
    let before = read(old).filter(|before| before.revision == new.revision).unwrap_or_default();
    let added = given(&new).filter(|approval| given(&before).all(|earlier| earlier != *approval));
    let time = whole_seconds(context.now);
    let added =
        added.map(|(kind, stage)| Approval { stage: stage.clone(), kind, user: requester.username.clone(), time });
    rollout["spec"]["approved"]["by"] = json!(before.by.iter().cloned().chain(added).collect::<Vec<_>>());
}
