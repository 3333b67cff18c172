//! The module that scripts get from `require("kube")`.

use convoy_api::Quantity;
use convoy_lua::Module;
use serde_json::{Value, json};

use crate::Error;
use crate::native::pod_spec;

const NANOS_PER_UNIT: i64 = 1_000_000_000;

pub fn module() -> Module {
    Module::Host {
        name: "kube",
        functions: vec![
            ("resourceAdd", resource_add),
            ("getResourceQuantity", resource_quantity),
            ("accuratePodRequirements", pod_requirements),
            ("getPodDependencies", pod_dependencies),
        ],
    }
}

fn quantity(argument: &Value) -> Result<Quantity, String> {
    match argument {
        Value::Null => Ok(Quantity::default()),
        Value::String(text) => text.parse::<Quantity>().map_err(|error| error.to_string()),
        _ => Err("a quantity must be a string or nil; use tostring() on a number".to_owned()),
    }
}

fn resource_add(arguments: &[Value]) -> Result<Value, String> {
    let sum = arguments.iter().try_fold(Quantity::default(), |sum, next| quantity(next).map(|next| sum + next))?;
    Ok(sum.to_string().into())
}

fn resource_quantity(arguments: &[Value]) -> Result<Value, String> {
    let [argument] = arguments else { return Err("takes one quantity".to_owned()) };
    let amount = quantity(argument)?;
    if amount < Quantity::default() {
        return Err("the quantity must not be negative".to_owned());
    }
    let ceiling = amount.units();
    let shortfall = (Quantity::from_units(ceiling) - amount).times(NANOS_PER_UNIT).units();
    if shortfall == 0 {
        return Ok(ceiling.into());
    }
    // Convert through decimal text, so that "100m" gives exactly the same float as the literal 0.1.
    let decimal = format!("{}.{:09}", ceiling - 1, NANOS_PER_UNIT - shortfall);
    decimal.parse::<f64>().map(Value::from).map_err(|error| error.to_string())
}

fn pod_requirements(arguments: &[Value]) -> Result<Value, String> {
    let [template @ Value::Object(_)] = arguments else { return Err("takes one pod template".to_owned()) };
    match pod_spec::requirements(template, "/spec") {
        Ok(requirements) => Ok(json!(requirements)),
        Err(Error::Malformed { field, problem, .. }) => Err(format!("{field} of the pod template: {problem}")),
        Err(error) => Err(error.to_string()),
    }
}

fn pod_dependencies(arguments: &[Value]) -> Result<Value, String> {
    let [template @ Value::Object(_), namespace @ (Value::String(_) | Value::Null)] = arguments else {
        return Err("takes a pod template and a namespace".to_owned());
    };
    let mut dependencies = pod_spec::dependencies(&template["spec"]);
    for dependency in &mut dependencies {
        namespace.as_str().unwrap_or("default").clone_into(&mut dependency.namespace);
    }
    crate::arrange(&mut dependencies);
    Ok(if dependencies.is_empty() { Value::Null } else { json!(dependencies) })
}
