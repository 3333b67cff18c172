//! A limit that fails to hold shows as a test that never ends or that crashes; nothing here measures time.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{call, failure, run, sandbox, sandbox_with};
use crate::{Call, ErrorKind, Limits, MAX_IDLE_STATES, Module, Sandbox};

/// `rep(s, n)` doubles `s` n times. `vast()` has few entries, and a length of half a billion.
const TOOLS: &str = "local function rep(s, n) for _ = 1, n do s = s .. s end return s end \
    local function many(v, n) local t = {} for i = 1, n do t[i] = v end return t end \
    local function vast() local t = {} for i = 1, 65 do t['k' .. i] = 1 end \
    for i = 0, 29 do t[2^i] = 1 end assert(#t == 2^29) return t end";

/// Bare, and under each way to catch an error.
#[track_caller]
fn assert_stopped(sandbox: &Sandbox, kind: ErrorKind, body: &str) {
    let guards = [
        "f()",
        "pcall(f)",
        "pcall(pcall, f)",
        "xpcall(f, function() return 'swallowed' end)",
        "xpcall(error, f)",
        "pcall(table.sort, { 1, 2 }, f)",
    ];
    for guard in guards {
        let outcome = call(sandbox, &format!("{TOOLS} local function f() {body} end {guard}"), Call::default());
        assert_eq!(outcome.as_ref().map_err(|error| error.kind), Err(kind), "{guard} of {body}: {outcome:?}");
    }
    assert!(sandbox.idle.lock().is_empty());
}

fn impatient() -> Sandbox {
    sandbox_with(Limits { time: Duration::from_millis(20), ..Limits::default() })
}

#[test]
fn loops_run_out_of_time() {
    for body in ["while true do end", "return f()", "while true do pcall(error) end"] {
        assert_stopped(&impatient(), ErrorKind::Timeout, body);
    }
    assert_eq!(call(&impatient(), "\n\nwhile true do end", Call::default()).unwrap_err().line, Some(3));
}

#[test]
fn the_top_level_is_timed_too() {
    let sandbox = impatient();
    let script = sandbox.compile("test", "while true do end").unwrap();
    assert_eq!(sandbox.call(&script, "F", Call::default()).unwrap_err().kind, ErrorKind::Timeout);
}

#[test]
fn patterns_run_out_of_time() {
    let bodies = [
        "rep('a', 8):find(rep('.*', 4) .. 'b')",
        "rep('a', 8):match(rep('a-', 4) .. 'b')",
        "rep('a', 6):gmatch(rep('a?', 6) .. 'b')()",
        "rep('(', 20):find('%b()')",
        "rep('a', 20):find('[' .. rep('b', 20) .. ']')",
        "rep('a', 20):find('(a*)%1b')",
    ];
    for body in &bodies {
        assert_stopped(&impatient(), ErrorKind::Timeout, body);
    }
}

#[test]
fn library_loops_run_out_of_time() {
    let bodies = [
        "table.insert({}, -2^31 + 2, 1)",
        "table.insert(vast(), 1, 1)",
        "table.remove(vast(), 1)",
        "table.foreachi(vast(), math.randomseed)",
        "table.sort(vast(), function() end)",
        "table.sort(many(rep('a', 21), 5000))",
        "math.max(unpack(many(rep('0', 21), 7000)))",
        "string.char(unpack(many(rep('0', 21), 7000)))",
        "string.format(rep('%d', 12), unpack(many(rep('0', 21), 4096)))",
    ];
    for body in &bodies {
        assert_stopped(&impatient(), ErrorKind::Timeout, body);
    }
}

#[test]
fn huge_arguments_are_refused_or_cut_to_size() {
    let refused = [
        "unpack({}, 0, 2^31 - 2)",
        "unpack({}, -2^31, 2^31 - 1)",
        "unpack(vast())",
        "table.insert({}, 0/0, 1)",
        "table.concat(vast())",
        "rep('a', 20):byte(1, -1)",
        "string.format('%999999999d', 1)",
        "string.format(rep('%%', 20))",
        "os.date(rep('%c', 20))",
        "os.time({ year = 2^60, month = -2^63, day = 2^63 })",
    ];
    for body in refused {
        assert_eq!(failure(&format!("{TOOLS} {body}")).kind, ErrorKind::Runtime, "{body}");
    }
    let body = "return table.concat({ 'a' }, ',', -2^60, 2^60), ('a'):find('', 2^63), os.date('%Y', 2^62)";
    assert_eq!(run(body), json!(["a", 2, null]));
}

#[test]
fn growth_runs_out_of_memory() {
    let sandbox = sandbox_with(Limits { time: Duration::MAX, memory_bytes: 1 << 19, ..Limits::default() });
    let bodies = [
        "rep('x', 99)",
        "local t = {} while true do t = { t } end",
        "many(1, 2^30)",
        "table.concat(many('', 1000), rep('x', 16))",
        "string.format(rep('%s', 8), unpack(many(rep('x', 16), 256)))",
        "local t, s = {}, rep('x', 16) for i = 1, 1000 do t[i] = s:match('.*', i) end",
        "local t = {} while true do t = { t, require('host').echo({ 1, 'x' }) } end",
    ];
    for body in &bodies {
        assert_stopped(&sandbox, ErrorKind::Memory, body);
    }
}

#[test]
fn garbage_does_not_count_against_the_cap() {
    let body = format!("{TOOLS} local s, n = rep('x', 20), 0 for i = 1, 200 do n = #(s .. i) end return n");
    assert_eq!(run(&body), json!([(1 << 20) + 3]));
}

#[test]
fn recursion_ends_before_a_small_stack_does() {
    let deep_work = "local t = {} for _ = 1, 126 do t = { k = t } end \
        local function g(n) if n > 180 then require('host').echo(t) string.find('', rep('a*', 7) .. rep('a*', 6)) end \
        pcall(g, n + 1) end g(1)";
    let bodies = [
        "f()",
        "pcall(f)",
        "xpcall(f, f)",
        "table.sort({ 1, 2 }, f)",
        "package.preload.x = f require('x')",
        "string.find('', rep('a*', 16))",
        "local t = {} t.t = t require('host').echo(t)",
        deep_work,
    ];
    let check = move || {
        for body in &bodies {
            assert_stopped(&sandbox(), ErrorKind::Nesting, body);
        }
    };
    thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn deeply_nested_source_is_a_syntax_error() {
    for opening in ["(", "{", "function() return ", "- "] {
        assert_eq!(failure(&format!("return {}", opening.repeat(5000))).kind, ErrorKind::Syntax);
    }
}

#[test]
fn nesting_is_limited_in_both_directions() {
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"k": inner}));
    let identity = |value: &Value| call(&sandbox(), "return a", Call { arguments: &[value], references: &[] });
    assert_eq!(identity(&nested(128)).unwrap()[0], nested(128));
    assert_eq!(identity(&nested(129)).unwrap_err().kind, ErrorKind::Nesting);
    assert_eq!(failure("local t = {} t[1] = t return t").kind, ErrorKind::Nesting);
    assert_eq!(failure("local t for _ = 1, 100000 do t = { t } end return t").kind, ErrorKind::Nesting);
}

#[test]
fn sharing_cannot_inflate_a_value() {
    let values = [
        "local t = {} for _ = 1, 60 do t = { t, t } end",
        "local t = { 1 } for _ = 1, 60 do t = { a = t, b = t } end",
        "local t = many(rep('x', 20), 5000)",
        "local t = many({ [rep('x', 20)] = 1 }, 5000)",
    ];
    for value in values {
        assert_eq!(failure(&format!("{TOOLS} {value} return t")).kind, ErrorKind::Size);
        assert_eq!(failure(&format!("{TOOLS} {value} pcall(require('host').echo, t)")).kind, ErrorKind::Size);
    }
    assert_eq!(failure(&format!("{TOOLS} return unpack(many(rep('x', 20), 5000))")).kind, ErrorKind::Size);
}

#[test]
fn more_arguments_than_lua_has_room_for_are_an_error() {
    for function in ["string.format", "require('host').echo", "math.max"] {
        let body = format!(
            "{TOOLS} local function grow(n, ...) if n == 0 then return {function}(...) end \
             return grow(n - 1, {}, ...) end grow(200)",
            ["'1'"; 100].join(",")
        );
        assert_eq!(failure(&body).kind, ErrorKind::Runtime, "{function}");
    }
}

#[test]
fn two_of_the_largest_objects_fit() {
    let field = |index| (format!("field{index}"), json!({"type": "string", "default": format!("v{index}")}));
    let object: Value = (0..32_000).map(field).collect();
    assert!(object.to_string().len() > 3 << 19);
    let arguments = [&object, &object];
    let sandbox = sandbox();
    assert_eq!(call(&sandbox, "return a", Call { arguments: &arguments, references: &arguments }).unwrap()[0], object);
    assert!(sandbox.idle.lock().is_empty());

    let cramped = sandbox_with(Limits { memory_bytes: 1 << 20, ..Limits::default() });
    assert_eq!(
        call(&cramped, "", Call { arguments: &arguments, references: &[] }).unwrap_err().kind,
        ErrorKind::Memory
    );
}

#[test]
fn messages_are_short() {
    for body in
        ["error(rep('é', 20))", "error(rep('\\255', 20))", "require(rep('x', 20))", "return { [rep('x', 20)] = print }"]
    {
        assert!(failure(&format!("{TOOLS} {body}")).message.len() < 520, "{body}");
    }
    assert!(failure(&format!("return 1 '{}'", "x".repeat(100_000))).message.len() < 520);
}

#[test]
fn a_burst_of_calls_leaves_few_states_behind() {
    const CALLS: usize = 2 * MAX_IDLE_STATES;
    static ALL_RUNNING: Barrier = Barrier::new(CALLS);
    let wait = Module::Host { name: "all", functions: vec![("wait", |_| Ok(ALL_RUNNING.wait().is_leader().into()))] };
    let sandbox = Sandbox::new(vec![wait], Limits { time: Duration::MAX, ..Limits::default() });
    let script = sandbox.compile("test", "function F(n) mine = n require('all').wait() return mine end").unwrap();
    thread::scope(|scope| {
        for index in 0..CALLS {
            let (sandbox, script, index) = (&sandbox, &script, json!(index));
            scope.spawn(move || {
                assert_eq!(sandbox.call(script, "F", Call { arguments: &[&index], references: &[] }).unwrap(), [index]);
            });
        }
    });
    assert_eq!(sandbox.idle.lock().len(), MAX_IDLE_STATES);
}
