use std::sync::LazyLock;

use mlua::Lua;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::{call, run, sandbox, seeded};
use crate::{Call, Sandbox};

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(sandbox);
static PLAIN_LUA: LazyLock<Lua> = LazyLock::new(Lua::new);

/// Describes all that the three functions make of subject `a`, pattern `b` and `init`.
const REPORT: &str = r"
    local lines = {}
    local function note(...)
        local values = { ... }
        for i = 1, select('#', ...) do values[i] = type(values[i]) .. ' ' .. tostring(values[i]) end
        lines[#lines + 1] = table.concat(values, ',')
        return select(2, ...) ~= nil and (...)
    end
    note(pcall(string.find, a, b, init))
    note(pcall(string.find, a, b, init, true))
    note(pcall(string.match, a, b, init))
    local step = string.gmatch(a, b)
    while note(pcall(step)) do end
    return table.concat(lines, '\n')";

const PIECES: &[&str] = &[
    "a", "b", "1", " ", ".", ".", "*", "+", "-", "?", "^", "$", "(", ")", "()", "(.)", "(a*)", "[", "]", "%", "[ab]",
    "[^a]", "[a-c]", "[%d-]", "[]]", "%a", "%A", "%c", "%d", "%l", "%p", "%s", "%S", "%u", "%w", "%x", "%z", "%.",
    "%b()", "%baa", "%b", "%f[%w]", "%f[^a]", "%f", "%0", "%1", "%2",
];

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn patterns_match_as_in_lua(
        subject in "[aaabbF1 ().^\\]\x0b\0-]{0,8}",
        pattern in vec(select(PIECES), 0..5).prop_map(|pieces| pieces.concat()),
        init in prop_oneof![Just(1), -10..10],
    ) {
        let body = format!("local init = {init} {REPORT}");
        let expected: String = PLAIN_LUA.load(format!("local a, b = ... {body}")).call((&*subject, &*pattern)).unwrap();
        let found = call(&SANDBOX, &body, Call { arguments: &[&json!(subject), &json!(pattern)], references: &[] });
        prop_assert_eq!(found.unwrap(), json!([expected]));
    }
}

#[test]
fn gmatch_walks_a_duration() {
    let body = "local parts = {}
        for count, unit in ('1h2.5m'):gmatch('([%d%.]+)([hms])') do parts[unit] = tonumber(count) end
        return parts";
    assert_eq!(run(body), json!([{"h": 1, "m": 2.5}]));
}

#[test]
fn a_long_subject_needs_no_deep_recursion() {
    let body = "local s = 'ab' for _ = 1, 16 do s = s .. s end return #s:match('^(.-)$'), #s:match('[ab]*')";
    assert_eq!(run(body), json!([1 << 17, 1 << 17]));
}
