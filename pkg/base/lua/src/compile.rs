//! Compiles source text into bytecode that any Lua state can load. Bytecode from any other source is never loaded.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, LuaOptions, StdLib};

use crate::{Error, ErrorKind};

/// What Lua calls the user's script in messages and stack frames.
pub const SCRIPT_CHUNK: &str = "script";
/// The size of the source is limited because the parser cannot be interrupted, and takes quadratic time on a long chain
/// of `or`.
pub const MAX_SOURCE_BYTES: usize = 128 << 10;
/// The name of the local variable that holds prelude.lua's `join` in a rewritten script.
const JOIN: &str = "_convoy_join";

/// A compiled script. Clones share it.
#[derive(Clone)]
pub struct Script {
    pub(crate) id: u64,
    name: Arc<str>,
    bytecode: Arc<[u8]>,
}

impl Script {
    pub(crate) fn compile(name: &str, source: &str) -> Result<Self, Error> {
        Self::compile_as(SCRIPT_CHUNK, name, source)
    }

    pub(crate) fn compile_as(chunk: &str, name: &str, source: &str) -> Result<Self, Error> {
        if source.len() > MAX_SOURCE_BYTES {
            let message = format!("the script has {} bytes; shorten it to {MAX_SOURCE_BYTES}", source.len());
            return Err(Error::new(ErrorKind::Size, message));
        }
        Self::new(name, bytecode(chunk, source, with_joins))
    }

    /// Compiles without rewriting `..`. This is for the prelude, which implements the `join` that the rewritten form
    /// uses.
    pub(crate) fn compile_verbatim(name: &str, source: &str) -> Result<Self, Error> {
        Self::new(name, bytecode(name, source, |_| None))
    }

    fn new(name: &str, bytecode: mlua::Result<Vec<u8>>) -> Result<Self, Error> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let bytecode = bytecode.map_err(|error| Error::from_lua(&error))?;
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), name: name.into(), bytecode: bytecode.into() })
    }

    /// The name that it was compiled under.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn load(&self, lua: &Lua) -> mlua::Result<Function> {
        lua.load(&*self.bytecode).set_mode(ChunkMode::Binary).into_function()
    }
}

impl std::fmt::Debug for Script {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Script").field(&self.name).finish()
    }
}

fn bytecode(chunk: &str, source: &str, rewrite: fn(&[u8]) -> Option<Vec<u8>>) -> mlua::Result<Vec<u8>> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::new())?;
    let parse = |text: &[u8]| lua.load(text).set_name(format!("={chunk}")).set_mode(ChunkMode::Text).into_function();
    // Parse the original source first, so that a syntax error describes the text that the user wrote.
    let written = parse(source.as_bytes())?;
    // Rewriting doubles the operands of `..`, so a chain of about a hundred exceeds the parser's limit. The original
    // source is then used.
    let function = rewrite(source.as_bytes()).and_then(|text| parse(&text).ok()).unwrap_or(written);
    Ok(function.dump(false))
}

/// Rewrites each `a .. b` in valid source as `a .. join .. b`, without changing any line number. `None` if the source
/// has no `..`.
///
/// Lua's own `..` rounds numbers to 14 digits. The metamethod of `join` gets both operands before that happens, and
/// formats numbers itself.
fn with_joins(source: &[u8]) -> Option<Vec<u8>> {
    let mut text = format!("local {JOIN} = ...; ").into_bytes();
    let mut rewritten = false;
    let mut rest = source;
    while !rest.is_empty() {
        let (token, after) = rest.split_at_checked(token_length(rest))?;
        if token == b".." {
            text.extend_from_slice(format!(".. {JOIN} ").as_bytes());
            rewritten = true;
        }
        text.extend_from_slice(token);
        rest = after;
    }
    rewritten.then_some(text)
}

/// The length of the comment, string or dots that `text` starts with, or else 1.
fn token_length(text: &[u8]) -> usize {
    match text {
        [b'.', b'.', b'.', ..] => 3,
        [b'.', b'.', ..] => 2,
        [b'-', b'-', rest @ ..] => {
            2 + long_bracket_length(rest).or_else(|| memchr::memchr2(b'\n', b'\r', rest)).unwrap_or(rest.len())
        }
        [quote @ (b'"' | b'\''), ..] => {
            let mut end = 1;
            while let Some(byte) = text.get(end).filter(|byte| *byte != quote) {
                end += if *byte == b'\\' { 2 } else { 1 };
            }
            end + 1
        }
        _ => long_bracket_length(text).unwrap_or(1),
    }
}

fn long_bracket_length(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"[")?;
    let level = rest.iter().take_while(|byte| **byte == b'=').count();
    let body = rest[level..].strip_prefix(b"[")?;
    let close = [b"]", &rest[..level], b"]"].concat();
    Some(memchr::memmem::find(body, &close)? + 2 * close.len())
}
