//! ClusterTaintPolicy.

use convoy_api::ClusterTaintPolicy;
use convoy_features::Gate;

use crate::refusal::{Errors, indexed};
use crate::{AdmissionError, Context, Request, Rules, labels, placement};

pub const RULES: Rules = Rules { default: |_, _, _| {}, validate, warnings };

const EFFECTS: [&str; 2] = ["NoSchedule", "NoExecute"];
const OPERATORS: [&str; 2] = ["In", "NotIn"];

fn validate(request: &Request<'_>, errors: &mut Errors) -> Result<(), AdmissionError> {
    let Some(ClusterTaintPolicy { spec, .. }) = request.changed()? else { return Ok(()) };
    if let Some(targets) = &spec.target_clusters {
        placement::check_affinity(errors, "spec.targetClusters", targets);
    }
    if spec.taints.is_empty() {
        errors.required("spec.taints", "should have at least 1 items; name a taint");
    }
    for (position, (field, taint)) in indexed("spec.taints", &spec.taints).enumerate() {
        // Check the taint's syntax here. If the Cluster rejected this taint, the same write would also fail to set the
        // Cluster's other taints.
        labels::check_labels(errors, &field, &[(taint.key.clone(), taint.value.clone())].into());
        if !EFFECTS.contains(&taint.effect.as_str()) {
            errors.unsupported(format!("{field}.effect"), &taint.effect, &EFFECTS);
        } else if taint.effect == "NoExecute" && !request.context.allows_no_execute {
            let detail =
                "NoExecute is not allowed; start the hub with gate Failover, or --allow-no-execute-taint-policy";
            errors.forbidden(format!("{field}.effect"), detail);
        }
        if spec.taints[..position].iter().any(|earlier| (&earlier.key, &earlier.effect) == (&taint.key, &taint.effect))
        {
            errors.duplicate(field, &format!("{}:{}", taint.key, taint.effect));
        }
    }
    Ok(())
}

fn warnings(policy: &serde_json::Value, context: &Context) -> Vec<String> {
    let mut warnings = context.without_effect("spec", Gate::Failover).into_iter().collect::<Vec<_>>();
    for list in ["addOnConditions", "removeOnConditions"] {
        let tests = indexed(format!("spec.{list}"), policy["spec"][list].as_array().map_or(&[][..], Vec::as_slice));
        let unknown = tests.filter(|(_, test)| !OPERATORS.iter().any(|known| test["operator"] == *known));
        warnings.extend(unknown.map(|(field, _)| format!("{field}.operator: never matches; use In or NotIn")));
    }
    warnings
}
