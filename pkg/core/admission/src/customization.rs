//! ResourceInterpreterCustomization. Its scripts are compiled, and never run.

use convoy_api::{InterpreterOperation, Metadata, ResourceInterpreterCustomization};
use serde_json::Value;

use crate::refusal::Errors;
use crate::{AdmissionError, Context, Request, Rules};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings };

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(ResourceInterpreterCustomization { metadata, spec }) = request.changed()? else { return Ok(()) };
    let mut others = request.context.customizations.iter().collect::<Vec<_>>();
    others.retain(|other| other.spec.target == spec.target && other.metadata.name != metadata.name);
    for (operation, source) in spec.customizations.defined() {
        let field = format!("spec.customizations.{}.luaScript", operation.field());
        if let Err(problem) = convoy_interpreter::check_script(source) {
            errors.unacceptable(&field, format!("InterpreterOperation({operation}) Lua script error: {problem}"));
        }
        let rival = others.iter().find(|other| other.spec.customizations.get(operation).is_some());
        if let Some(rival) = rival
            && operation != InterpreterOperation::InterpretDependency
        {
            let name = rival.metadata.name();
            let fix = "keep the script in only one of them";
            let owner = format!("existing ResourceInterpreterCustomization({name})");
            errors.forbidden(&field, format!("conflicting with InterpreterOperation({operation}) of {owner}; {fix}"));
        }
    }
    Ok(())
}

fn warnings(customization: &Value, _: &Context) -> Vec<String> {
    let empty = ["apiVersion", "kind"].into_iter().filter(|field| customization["spec"]["target"][field] == "");
    empty.map(|field| format!("spec.target.{field} is empty, so the scripts have no effect")).collect()
}
