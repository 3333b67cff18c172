use serde_json::json;

use super::{call, failure, run, sandbox};
use crate::compile::MAX_SOURCE_BYTES;
use crate::{Call, ErrorKind};

#[test]
fn arguments_arrive_and_all_results_return() {
    let arguments = [&json!({"spec": {"size": 8}}), &json!(2)];
    let results =
        call(&sandbox(), "return a.spec.size / b, nil, {}, a", Call { arguments: &arguments, references: &[] });
    assert_eq!(results.unwrap(), json!([4, null, {}, {"spec": {"size": 8}}]));
}

#[test]
fn only_the_listed_names_exist() {
    let names = |table: &str| {
        run(&format!(
            "local n = {{}} for k in pairs({table}) do n[#n + 1] = k end table.sort(n) return table.concat(n, ' ')"
        ))
    };
    let globals = "F _G _VERSION assert collectgarbage dofile error getfenv getmetatable ipairs load loadfile \
        loadstring math module newproxy next os package pairs pcall print rawequal rawget rawset require select \
        setfenv setmetatable string table tonumber tostring type unpack xpcall";
    assert_eq!(names("_G"), json!([globals]));
    assert_eq!(names("os"), json!(["date time"]));
    assert_eq!(names("package.loaded"), json!(["_G math os package string table"]));
    assert_eq!(
        names("string"),
        json!(["byte char dump find format gfind gmatch gsub len lower match rep reverse sub upper"])
    );
    assert_eq!(failure("require('io')").to_string(), "line 1: module 'io' not found");
}

#[test]
fn disabled_functions_raise_an_error() {
    let names = "collectgarbage dofile getfenv setfenv getmetatable setmetatable load loadfile loadstring rawequal \
        rawget rawset module newproxy string.dump string.gsub string.rep package.loadlib";
    for name in names.split(' ') {
        assert_eq!(
            failure(&format!("return {name}()")).to_string(),
            format!("line 1: {name} is not available to scripts")
        );
    }
    assert_eq!(failure("return ('x'):rep(2)").message, "string.rep is not available to scripts");
}

#[test]
fn nothing_survives_a_call() {
    let body = "local host, counter = require('host'), require('counter')
        local seen = { counter.next() }
        for _, t in ipairs({ _G, string, table, math, os, package, package.loaded, package.preload, host, counter }) do
            seen[#seen + 1] = t.mark
            t.mark = 'left'
        end
        seen[#seen + 1] = ('x'):upper()
        string.upper, string.sub, _G.pcall, _G.type = nil
        return seen, os.date('%Y', 0)";
    let sandbox = sandbox();
    let script = sandbox.compile("test", &format!("function F() {body} end")).unwrap();
    for _ in 0..3 {
        assert_eq!(sandbox.call(&script, "F", Call::default()).unwrap(), [json!([1, "X"]), json!("1970")]);
    }
    assert_eq!(sandbox.idle.lock().len(), 1);
    assert_eq!(call(&sandbox, "return mark, ('').mark", Call::default()).unwrap(), json!([null, null]));
}

#[test]
fn a_seed_holds_for_its_own_call_only() {
    let sandbox = sandbox();
    let run = |body| call(&sandbox, body, Call::default()).unwrap();
    let seeded = run("math.randomseed(7) return math.random(2^52)");
    assert_eq!(run("math.randomseed(7) return math.random(2^52)"), seeded);
    run("math.randomseed(7)");
    assert_ne!(run("return math.random(2^52)"), seeded);
    assert_eq!(run("return math.random(3, 3), math.random() < 1, (pcall(math.random, 0))"), json!([3, true, false]));
}

#[test]
fn a_script_can_add_string_methods() {
    assert_eq!(run("function string.twice(s) return s .. s end return ('ab'):twice()"), json!(["abab"]));
}

#[test]
fn modules_load_once_in_a_call() {
    assert_eq!(run("require('counter').next() return require('counter').next()"), json!([2]));
    assert_eq!(run("return require('host').echo('x', { k = { 1 }, gone = {} }, {})"), json!([["x", {"k": [1]}]]));
    assert_eq!(run("return pcall(require('host').fail)"), json!([false, "host.fail: no luck"]));
    assert!(failure("require('broken')").message.starts_with("module broken does not compile: broken:1:"));
}

#[test]
fn numbers_print_as_in_karmada() {
    let cases = [
        ("2^53", "9007199254740992"),
        ("-123456789012345678", "-123456789012345680"),
        ("6/2", "3"),
        ("0.1+0.2", "0.30000000000000004"),
        ("1234567.5", "1.2345675e+06"),
        ("0.00001", "1e-05"),
        ("1e100", "1e+100"),
        ("1/0", "+Inf"),
    ];
    for (number, text) in cases {
        let body = format!(
            "local n = {number} return tostring(n), n .. '', '' .. n, table.concat({{ n }}), string.format('%s', n)"
        );
        assert_eq!(run(&body), json!(vec![text; 5]));
    }
    assert_eq!(run("return require('counter').label(1e15)"), json!(["n1000000000000000"]));
}

#[test]
fn only_the_concatenation_operator_is_rewritten() {
    let body = r#"local function f(...) return select('#', ...) .. '..' end -- it's ..
        --[==[ ]] " ]==] local t = { ["\".."] = [=[..]]..]=] }
        return f(1, 2)..t['"..'] .. 1 + 2 .. -1e15, 'a' .. 'b' == 'ab'"#;
    assert_eq!(run(body), json!(["2....]]..3-1000000000000000", true]));
    assert_eq!(run(&format!("return #({})", ["'x'"; 150].join(" .. "))), json!([150]));
}

#[test]
fn the_replaced_functions_work_as_usual() {
    let body = "local t = { 3, 1 } table.insert(t, 2) table.insert(t, 1, 9) local last = table.remove(t)
        local first = table.remove(t, 1) table.sort(t) local up = table.concat(t, '<')
        table.sort(t, function(x, y) return x > y end)
        return last, first, up, table.remove({}), table.foreachi(t, math.max), unpack(t)";
    assert_eq!(run(body), json!([2, 9, "1<3", null, 3, 3, 1]));
    let formatted = run("return string.format('%d%% %5.2f %s %v %s', 2^40, 1.5, nil, true, 'é')");
    assert_eq!(formatted, json!(["1099511627776%  1.50 nil true é"]));
    assert_eq!(run("return xpcall(function() error({ 7 }) end, function(e) return e[1] end)"), json!([false, 7]));
    assert_eq!(run("print('nowhere') return xpcall(function() return 1, 2 end, error)"), json!([true, 1, 2]));
}

#[test]
fn dates_are_in_utc() {
    let body = "local t = os.time({ year = 2023, month = 14, day = 30, hour = 1 })
        return t, os.date('!%Y-%m-%dT%H:%M:%SZ', t), os.date('*t', t).hour, os.time() > t";
    assert_eq!(run(body), json!([1_709_254_800, "2024-03-01T01:00:00Z", 1, true]));
}

#[test]
fn errors_name_their_line() {
    let cases = [
        ("\nreturn a.b", "line 2: attempt to index local 'a' (a nil value)"),
        ("\n\nreturn 'x' .. a", "line 3: attempt to concatenate a nil value"),
        ("\nerror('plain', 0)", "line 2: plain"),
        ("\nerror({})", "line 2: the script raised a table as its error"),
        ("\nreturn require('host').fail()", "line 2: host.fail: no luck"),
        ("\nreturn string.format('%d', {})", "line 2: bad argument #2 to 'format' (number expected, got table)"),
        ("\nreturn string.find(nil, 'x')", "line 2: bad argument #1 to 'find' (string expected, got nil)"),
        ("\ntable.insert(nil, 1)", "line 2: bad argument #1 to 'insert' (table expected, got nil)"),
        ("\nrequire('counter').label()", "line 2: counter:3: attempt to concatenate a nil value"),
    ];
    for (body, message) in cases {
        let error = failure(body);
        assert_eq!((error.kind, error.to_string().as_str()), (ErrorKind::Runtime, message));
    }
}

#[test]
fn compiling_checks_syntax_and_runs_nothing() {
    let sandbox = sandbox();
    let error = sandbox.compile("test", "x = 1 .. 2\ny = = 2").unwrap_err();
    assert_eq!((error.kind, error.to_string().as_str()), (ErrorKind::Syntax, "line 2: unexpected symbol near '='"));
    assert_eq!(sandbox.compile("test", "error('ran')").unwrap().name(), "test");
    assert_eq!(sandbox.compile("test", "\x1bLuaQ\0").unwrap_err().kind, ErrorKind::Syntax);
    assert_eq!(sandbox.compile("test", &" ".repeat(MAX_SOURCE_BYTES + 1)).unwrap_err().kind, ErrorKind::Size);
}

#[test]
fn a_missing_function_is_named() {
    let sandbox = sandbox();
    let error = sandbox.call(&sandbox.compile("test", "Retain = 1").unwrap(), "Retain", Call::default()).unwrap_err();
    assert_eq!(error.kind, ErrorKind::MissingFunction);
    assert_eq!(error.to_string(), "the script has no global function Retain; define it");
}
