//! Parses and evaluates one expression.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr};
use serde_json::Value;

use crate::{Variables, cost};

pub(crate) const LONGEST: usize = 512;
/// The parser recurses for each bracket and each operator of a chain, with large frames.
const MOST_NESTING: u16 = 20;

static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut library = Env::stdlib();
    library.add_extension(cel::extensions::strings).expect("the string functions do not clash with the standard ones");
    Arc::new(library)
});

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is not valid CEL: {0}")]
    Syntax(String),
    #[error("{0} is not a variable; use cluster or replicas")]
    UnknownVariable(String),
    #[error("a cluster has no field {0}; use name, labels, annotations, provider, region, zones or version")]
    UnknownField(String),
    #[error("{0} is not a function; use one of {all}", all = cost::FUNCTIONS.join(", "))]
    UnknownFunction(String),
    #[error("only a workload has replicas; select nothing else")]
    NoReplicas,
    #[error("the cluster has no {0:?}; set it on the Cluster, or give a default with [?{0:?}].orValue(\"…\")")]
    MissingKey(String),
    #[error("the keys of a map have no order, so the result could change by itself; use map and filter only on lists")]
    Unordered,
    #[error("it is nested too deeply, or could take too much time or memory; simplify it")]
    TooCostly,
    #[error("only a string, a number or a boolean can stand in text; join a list, as in zones.join(\",\")")]
    NotText,
    #[error("{0}; convert a value with string() or int()")]
    WrongType(String),
    #[error("{0}")]
    Failed(String),
}

pub(crate) struct Expression(IdedExpr);

impl Expression {
    pub fn parse(source: &str) -> Result<Self, Fault> {
        let parsed = LIBRARY.parser().max_recursion_depth(MOST_NESTING).parse(source);
        parsed.map(Self).map_err(|all| Fault::Syntax(all.errors.first().map(|it| it.msg.clone()).unwrap_or_default()))
    }

    pub fn check(&self, has_replicas: bool) -> Result<(), Fault> {
        match self.evaluate(&Variables::sample(has_replicas)) {
            Ok(_) | Err(Fault::MissingKey(_) | Fault::Failed(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    pub fn evaluate(&self, variables: &Variables) -> Result<Value, Fault> {
        cost::check(&self.0, variables)?;
        let mut context = Context::with_env(LIBRARY.clone());
        for (name, value) in &variables.0 {
            context.add_variable_from_value(name, to_cel(value));
        }
        let result = context.resolve(&self.0).map_err(|error| match error {
            ExecutionError::NoSuchKey(key) => Fault::MissingKey(key.to_string()),
            ExecutionError::NoSuchOverload(_) | ExecutionError::UnsupportedBinaryOperator(..) => {
                Fault::WrongType(error.to_string())
            }
            _ => Fault::Failed(error.to_string()),
        })?;
        result.json().map_err(|_| Fault::NotText)
    }
}

/// The library's own conversion makes a count unsigned, and CEL cannot add an `int` such as `1` to that.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), to_cel(field))).collect::<HashMap<_, _>>().into()
        }
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::String(text) => text.as_str().into(),
        Value::Bool(holds) => cel::Value::Bool(*holds),
        _ => value.as_i64().map_or(cel::Value::Null, cel::Value::Int),
    }
}
