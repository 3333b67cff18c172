//! Text in which `${…}` is a CEL expression over a cluster, as overrides and the queries of rollout checks have it.

mod cost;
mod expression;
mod split;
#[cfg(test)]
mod tests;
mod variables;

use serde_json::Value;

use self::expression::Expression;
pub use self::expression::Fault;
use self::split::{Piece, split};
pub use self::variables::Variables;

/// In a build with no optimisation the parser takes about 100 KiB for each level, which the caller's stack may not have.
const STACK_BYTES: usize = 8 << 20;

/// Quotes the expression and none of the text around it, which may be part of a Secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a ${{ is not closed; end the expression with }}, or write $${{ for the text ${{")]
    Unclosed,
    #[error("an expression may have {} characters; shorten it", expression::LONGEST)]
    TooLong,
    #[error("${{{expression}}}: {fault}")]
    In { expression: String, fault: Fault },
}

/// Finds what would fail for every cluster. What depends on one, such as a missing label, passes.
pub fn check(text: &str, has_replicas: bool) -> Result<(), Error> {
    split(text)?.into_iter().try_for_each(|piece| match piece {
        Piece::Text(_) => Ok(()),
        Piece::Expression(source) => with_expression(source, |it| it.check(has_replicas)),
    })
}

/// A text that is one expression gives that expression's value, of whatever type. Any other gives a string.
pub fn expand(text: &str, variables: &Variables) -> Result<Value, Error> {
    match split(text)?[..] {
        [Piece::Expression(source)] => with_expression(source, |it| it.evaluate(variables)),
        _ => expand_as_text(text, variables, str::to_owned).map(Value::String),
    }
}

/// `escape` is applied to the result of each expression, and not to the text around them.
pub fn expand_as_text(text: &str, variables: &Variables, escape: fn(&str) -> String) -> Result<String, Error> {
    let as_text = |expression: &Expression| match expression.evaluate(variables)? {
        Value::String(result) => Ok(escape(&result)),
        scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(scalar.to_string()),
        _ => Err(Fault::NotText),
    };
    let expanded = split(text)?.into_iter().map(|piece| match piece {
        Piece::Text(text) => Ok(text.to_owned()),
        Piece::Expression(source) => with_expression(source, as_text),
    });
    expanded.collect()
}

/// The text with `stand_in` for each expression, so that the syntax of what is around them can be checked.
pub fn with_stand_in(text: &str, stand_in: &str) -> Result<String, Error> {
    let pieces = split(text)?.into_iter();
    Ok(pieces.map(|piece| if let Piece::Text(text) = piece { text } else { stand_in }).collect())
}

/// Evaluates a bare CEL condition with each of the `values` as the variable `name`. It does not hold for a value that lacks
/// a field which it reads. The answer is `None` where it cannot be evaluated here.
pub fn holds_for_each(condition: &str, name: &str, values: &[Value]) -> Vec<Option<bool>> {
    let holds = |expression: &Expression, value: &Value| match expression
        .evaluate(&Variables([(name.to_owned(), value.clone())].into_iter().collect()))
    {
        Err(Fault::MissingKey(_)) => Some(false),
        result => result.ok()?.as_bool(),
    };
    let answers = with_expression(condition, |it| Ok(values.iter().map(|value| holds(it, value)).collect()));
    answers.unwrap_or_else(|_| vec![None; values.len()])
}

fn with_expression<T>(source: &str, action: impl Fn(&Expression) -> Result<T, Fault>) -> Result<T, Error> {
    if source.len() > expression::LONGEST {
        return Err(Error::TooLong);
    }
    let result = stacker::grow(STACK_BYTES, || Expression::parse(source).and_then(|expression| action(&expression)));
    result.map_err(|fault| Error::In { expression: source.to_owned(), fault })
}
