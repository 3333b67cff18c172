//! Work. Its manifests may be Secrets, so no error quotes them.

use convoy_api::{Work, keys};
use serde_json::Value;

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, edit};

pub const RULES: Rules = Rules { default, validate, warnings: |_, _| Vec::new() };

const MANIFESTS: &str = "/spec/workload/manifests";

fn has_kind(manifest: &Value) -> bool {
    manifest["kind"].as_str().is_some_and(|kind| !kind.is_empty())
}

fn default(work: &mut Value, old: Option<&Value>, context: &Context) {
    edit::ensure_id(work, old, keys::WORK_ID, &context.id);
    let Some(id) = edit::label(work, keys::WORK_ID).map(str::to_owned) else { return };
    for manifest in edit::items_mut(work, MANIFESTS).iter_mut().filter(|manifest| has_kind(manifest)) {
        convoy_interpreter::prune(manifest);
        convoy_work::render::metadata_map(manifest, "labels").insert(keys::WORK_ID.to_owned(), id.as_str().into());
        convoy_work::render::record_managed_keys(manifest);
    }
}

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    if request.changed::<Work>()?.is_some()
        && let Some(Value::Array(manifests)) = request.object.pointer(MANIFESTS)
    {
        for (field, _) in indexed("spec.workload.manifests", manifests).filter(|(_, manifest)| !has_kind(manifest)) {
            errors.required(format!("{field}.kind"), "each manifest must be an object with a kind");
        }
    }
    Ok(())
}
