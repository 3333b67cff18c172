use std::sync::LazyLock;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{call, failure, run, sandbox, seeded};
use crate::{Call, ErrorKind, Sandbox};

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(sandbox);

const COPY: &str = "local function copy(v)
    if type(v) ~= 'table' then return v end
    local c = {} for k, x in pairs(v) do c[k] = copy(x) end return c
end";

/// The first result, with the arguments as the references.
#[track_caller]
fn edit(body: &str, arguments: &[&Value]) -> Value {
    call(&SANDBOX, body, Call { arguments, references: arguments }).unwrap()[0].take()
}

fn object() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        (-3..4_i64).prop_map(|near| Value::from((1 << 53) + near)),
        any::<f64>().prop_map(Value::from),
        any::<i8>().prop_map(Value::from),
        any::<i8>().prop_map(|whole| Value::from(f64::from(whole))),
        any::<String>().prop_map(Value::from),
    ];
    let fields = |value| btree_map("[ab1.é\0]{0,2}", value, 0..4).prop_map(Value::from_iter);
    let value = leaf.prop_recursive(5, 48, 4, move |inner| {
        prop_oneof![vec(inner.clone(), 0..4).prop_map(Value::from), fields(inner)]
    });
    fields(value.boxed())
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_identity_script_changes_nothing(object in object()) {
        let results = call(&SANDBOX, "return a", Call { arguments: &[&object], references: &[] }).unwrap();
        // As text, because 0.0 equals -0.0.
        prop_assert_eq!(results[0].to_string(), object.to_string());
    }

    #[test]
    fn a_moved_table_stays_exact(from in object(), to in object()) {
        let mut expected = to.clone();
        expected["moved"] = json!([from]);
        prop_assert_eq!(edit("b.moved = { a } return b", &[&from, &to]).to_string(), expected.to_string());
    }
}

#[test]
fn one_path_can_hold_both_kinds_of_empty() {
    let object = json!({"items": [{"x": {}}, {"x": []}], "n": 1});
    let edited = edit("a.n = 2 table.insert(a.items, 1, table.remove(a.items)) return a", &[&object]);
    assert_eq!(edited, json!({"items": [{"x": []}, {"x": {}}], "n": 2}));
}

#[test]
fn a_new_empty_table_follows_the_references() {
    let desired = json!({"rows": [{"map": {}, "list": [], "both": []}], "grid": [[]]});
    let observed = json!({"rows": [{"both": {}}]});
    let body = "return { rows = { { n = 1 }, { map = {}, list = {}, both = {}, other = {} } }, grid = { {} } }";
    let expected = json!({"rows": [{"n": 1}, {"map": {}, "list": [], "both": {}}], "grid": [[]]});
    assert_eq!(edit(body, &[&desired, &observed]), expected);
    assert_eq!(edit(&format!("{COPY} return copy(a)"), &[&desired]), desired);
}

#[test]
fn an_unexplained_empty_table_is_removed_once() {
    assert_eq!(run("return { a = { b = {} }, c = { 1, {}, 2 }, d = {} }"), json!([{"a": {}, "c": [1, 2]}]));
    assert_eq!(edit("a.list[1] = nil return a", &[&json!({"list": [1.5], "n": 1})]), json!({"n": 1}));
}

#[test]
fn a_returned_empty_table_is_an_object() {
    assert_eq!(edit("return a", &[&json!([])]), json!({}));
    assert_eq!(edit("return a.list", &[&json!({"list": []})]), json!({}));
}

#[test]
fn a_large_integer_stays_exact_when_copied() {
    let object = json!({"id": 9_007_199_254_740_993_i64, "max": u64::MAX});
    assert_eq!(edit("return { a.id, a.max, 2^62 }", &[&object]), json!([object["id"], u64::MAX, 1_i64 << 62]));
}

#[test]
fn nulls_are_invisible_until_replaced() {
    let object = json!({"kept": null, "set": null, "list": [1, null, 2], "grown": [null, 1]});
    let edited = edit("a.set = #a.list a.list[2] = 3 table.insert(a.grown, 2) return a", &[&object]);
    assert_eq!(edited, json!({"kept": null, "set": 2, "list": [1, null, 3], "grown": [1, 2]}));
}

#[test]
fn a_collected_argument_lends_nothing_to_new_tables() {
    let body = "a.x = nil for i = 1, 20000 do a[i % 50 .. ''] = { n = i } end
        for _, made in pairs(a) do made.n = 0 end return a";
    let edited = edit(body, &[&json!({"x": vec![json!({"ghost": null}); 50]})]);
    assert!(edited.as_object().unwrap().values().all(|made| *made == json!({"n": 0})), "{edited}");
}

#[test]
fn half_a_character_becomes_the_replacement_character() {
    assert_eq!(run("return ('aé'):sub(1, 2)"), json!(["a\u{fffd}"]));
}

#[test]
fn what_json_cannot_hold_is_refused_with_its_path() {
    let keys = "has keys that JSON cannot hold; use only strings, or only 1 to n";
    let cases = [
        ("{ [1] = 1, [3] = 3 }", "is a list with gaps; number its items from 1"),
        ("{ [2^40] = 1 }", "is a list with gaps; number its items from 1"),
        ("{ 1, x = 2 }", keys),
        ("{ [0] = 1 }", keys),
        ("{ [1.5] = 1 }", keys),
        ("{ [true] = 1, x = 2 }", keys),
        ("print", "is a function, which JSON cannot hold"),
        ("0/0", "is NaN or infinite, which JSON cannot hold"),
        ("-1/0", "is NaN or infinite, which JSON cannot hold"),
    ];
    for (value, problem) in cases {
        let error = failure(&format!("return 1, {{ spec = {{ 'x', {value} }} }}"));
        assert_eq!((error.kind, error.message), (ErrorKind::Result, format!("result 2 at .spec[2] {problem}")));
    }
}
