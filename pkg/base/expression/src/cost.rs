//! Bounds the work of an expression before it runs, from the sizes of its variables.
//!
//! The interpreter can only count iterations, and a few calls of `replace` or `map` can fill the memory with none.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use serde_json::Value;

use crate::{Fault, Variables};

/// Besides the operators and the macros. Each has a result whose size follows from those of its arguments.
pub(crate) const FUNCTIONS: [&str; 21] = [
    "bool",
    "charAt",
    "contains",
    "double",
    "endsWith",
    "hasValue",
    "indexOf",
    "int",
    "join",
    "lastIndexOf",
    "lowerAscii",
    "matches",
    "orValue",
    "replace",
    "size",
    "split",
    "startsWith",
    "string",
    "substring",
    "trim",
    "upperAscii",
];
/// The bytes of all the values that an expression computes on its way.
const BUDGET: u64 = 4 << 20;
const MOST_DEPTH: usize = 32;
/// The least that a value counts for, which also covers a number as text.
const SCALAR: u64 = 32;
/// Compiling a regular expression takes as long as copying this many bytes, or longer.
const MATCHING: u64 = BUDGET / 32;

/// The most that a value can be.
#[derive(Clone, Copy, Default)]
struct Bound<'a> {
    bytes: u64,
    /// The length of the longest list or map in it.
    items: u64,
    has_map: bool,
    /// The value itself, while it is a variable or a named part of one.
    known: Option<&'a Value>,
}

impl<'a> Bound<'a> {
    fn of(value: &'a Value) -> Self {
        let bound = match value {
            Value::Object(fields) => {
                let entries = fields.iter().map(|(key, field)| Self::text(key.len()).and(Self::of(field)));
                Self { has_map: true, ..Self::list(entries.collect()) }
            }
            Value::Array(items) => Self::list(items.iter().map(Self::of).collect()),
            _ => Self::text(value.as_str().map_or(0, str::len)),
        };
        Self { known: Some(value), ..bound }
    }

    fn text(length: usize) -> Self {
        Self { bytes: (length as u64).max(1), ..Self::default() }
    }

    fn list(items: Vec<Self>) -> Self {
        let length = items.len() as u64;
        let empty = Self { items: length, ..Self::text(0) };
        items.into_iter().fold(empty, |all, item| Self { items: all.items.max(item.items), ..all.and(item) })
    }

    fn and(self, other: Self) -> Self {
        let (bytes, items) = (self.bytes.saturating_add(other.bytes), self.items.saturating_add(other.items));
        Self { bytes, items, has_map: self.has_map || other.has_map, known: None }
    }

    fn field(self, name: &str) -> Self {
        match self.known {
            Some(value) => value.get(name).map_or(Self::text(0), Self::of),
            None => self,
        }
    }
}

struct Estimator<'a> {
    /// The innermost variable comes last.
    scope: Vec<(&'a str, Bound<'a>)>,
    cluster: &'a Value,
    /// How often the present node is evaluated.
    repeats: u64,
    spent: u64,
    depth: usize,
}

/// Also refuses a name that does not exist, even in a branch that these variables do not take.
pub(crate) fn check(expression: &IdedExpr, variables: &Variables) -> Result<(), Fault> {
    let scope = variables.0.iter().map(|(name, value)| (name.as_str(), Bound::of(value))).collect();
    let cluster = variables.0.get("cluster").unwrap_or(&Value::Null);
    Estimator { scope, cluster, repeats: 1, spent: 0, depth: 0 }.bound(expression).map(drop)
}

impl<'a> Estimator<'a> {
    fn bound(&mut self, node: &'a IdedExpr) -> Result<Bound<'a>, Fault> {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return Err(Fault::TooCostly);
        }
        let bound = match &node.expr {
            Expr::Literal(LiteralValue::String(text)) => Bound::text(text.inner().len()),
            Expr::Literal(LiteralValue::Bytes(_)) => Bound::text(crate::expression::LONGEST),
            Expr::Literal(_) | Expr::Unspecified => Bound::text(0),
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select) => {
                let operand = self.bound(&select.operand)?;
                self.field(operand, &select.field)?
            }
            Expr::List(list) => Bound::list(self.bounds(&list.elements)?),
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some([&entry.key, &entry.value]),
                    EntryExpr::StructField(_) => None,
                });
                Bound { has_map: true, ..Bound::list(self.bounds(entries.flatten())?) }
            }
            Expr::Struct(message) => return Err(Fault::UnknownVariable(message.type_name.clone())),
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
        };
        self.depth -= 1;
        // A variable and its parts are borrowed, not copied.
        self.spend(if bound.known.is_some() { SCALAR } else { bound.bytes.max(SCALAR) }).map(|()| bound)
    }

    fn bounds(&mut self, nodes: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Vec<Bound<'a>>, Fault> {
        nodes.into_iter().map(|node| self.bound(node)).collect()
    }

    fn spend(&mut self, bytes: u64) -> Result<(), Fault> {
        self.spent = self.spent.saturating_add(bytes.saturating_mul(self.repeats));
        if self.spent > BUDGET { Err(Fault::TooCostly) } else { Ok(()) }
    }

    fn variable(&self, name: &str) -> Result<Bound<'a>, Fault> {
        match self.scope.iter().rfind(|(declared, _)| *declared == name) {
            Some((_, bound)) => Ok(*bound),
            None if name == "replicas" => Err(Fault::NoReplicas),
            None => Err(Fault::UnknownVariable(name.to_owned())),
        }
    }

    fn field(&self, operand: Bound<'a>, name: &str) -> Result<Bound<'a>, Fault> {
        if operand.known.is_some_and(|value| std::ptr::eq(value, self.cluster) && value.get(name).is_none()) {
            return Err(Fault::UnknownField(name.to_owned()));
        }
        Ok(operand.field(name))
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Bound<'a>, Fault> {
        let name = call.func_name.as_str();
        if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) {
            return Err(Fault::UnknownFunction(name.to_owned()));
        }
        let operands = self.bounds(call.target.as_deref().into_iter().chain(&call.args))?;
        let sum = operands.iter().fold(Bound::default(), |sum, operand| sum.and(*operand));
        let [first, second, third] = [0, 1, 2].map(|position| operands.get(position).copied().unwrap_or_default());
        let text = |bytes| Bound { bytes, ..Bound::default() };
        Ok(match (name, call.args.last().map(|argument| &argument.expr)) {
            (
                operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT,
                Some(Expr::Literal(LiteralValue::String(key))),
            ) => self.field(first, key.inner())?,
            ("replace", _) => text((first.bytes + 1).saturating_mul(third.bytes + 1)),
            ("join", _) => text(first.items.saturating_mul(second.bytes).saturating_add(first.bytes)),
            ("split", _) => Bound { items: first.bytes + 1, ..text(2 * first.bytes + 1) },
            ("string", _) => text(first.bytes.max(SCALAR)),
            ("matches", _) => self.spend(MATCHING.saturating_add(first.bytes)).map(|()| text(1))?,
            _ => sum,
        })
    }

    fn comprehension(&mut self, it: &'a ComprehensionExpr) -> Result<Bound<'a>, Fault> {
        let (range, start) = (self.bound(&it.iter_range)?, self.bound(&it.accu_init)?);
        let builds_list = matches!(it.accu_init.expr, Expr::List(_));
        if builds_list && range.has_map {
            return Err(Fault::Unordered);
        }
        let (outside, repeats) = (self.scope.len(), self.repeats);
        self.scope.extend([(it.iter_var.as_str(), Bound { known: None, ..range }), (it.accu_var.as_str(), start)]);
        self.repeats = repeats.saturating_mul(range.items.max(1));
        self.bound(&it.loop_cond)?;
        let step = self.bound(&it.loop_step)?;
        self.repeats = repeats;
        self.bound(&it.result)?;
        self.scope.truncate(outside);
        let list =
            Bound { bytes: step.bytes.saturating_mul(range.items.max(1)), items: range.items.max(step.items), ..step };
        Ok(if builds_list { list } else { Bound::text(0) })
    }
}
