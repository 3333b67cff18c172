//! Why a script failed, and how that travels through Lua and back.

use mlua::Lua;

use crate::compile::SCRIPT_CHUNK;

/// Messages are cut to this length, because a script chooses their text and they end up in conditions and logs.
const MAX_MESSAGE_BYTES: usize = 512;
/// How far up the stack to look for the script's own frame. Inspecting a frame takes time in proportion to its depth,
/// so an unbounded search would be quadratic.
const MAX_FRAMES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", .line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct Error {
    pub line: Option<u32>,
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    Syntax,
    Runtime,
    MissingFunction,
    Timeout,
    Memory,
    /// Calls, tables or a pattern are nested too deeply.
    Nesting,
    /// The source, a result or the arguments of a host function are too large.
    Size,
    /// A value has no JSON form.
    Result,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl AsRef<[u8]>) -> Self {
        let whole = message.as_ref();
        let mut message = String::from_utf8_lossy(&whole[..whole.len().min(MAX_MESSAGE_BYTES + 1)]).into_owned();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push_str("...");
        }
        Self { line: None, kind, message }
    }

    pub(crate) fn runtime(message: impl AsRef<[u8]>) -> Self {
        Self::new(ErrorKind::Runtime, message)
    }

    pub(crate) fn memory() -> Self {
        Self::new(ErrorKind::Memory, "the script ran out of memory; build smaller strings and tables")
    }

    /// Classifies an error that Lua raised as a string. Lua reports running out of memory or stack in this way too.
    pub(crate) fn raised(text: &[u8]) -> Self {
        if text == b"not enough memory" {
            return Self::memory();
        }
        let overflow = text.ends_with(b"stack overflow") || text == b"error in error handling";
        Self::new(if overflow { ErrorKind::Nesting } else { ErrorKind::Runtime }, text).with_line_from_message()
    }

    fn with_line_from_message(self) -> Self {
        let position = self.message.strip_prefix(SCRIPT_CHUNK).and_then(|rest| rest.strip_prefix(':'));
        match position.and_then(|rest| rest.split_once(": ")).map(|(line, message)| (line.parse(), message)) {
            Some((Ok(line), message)) => Self { line: Some(line), kind: self.kind, message: message.to_owned() },
            _ => self,
        }
    }

    /// If the error has no line number yet, sets it to the line that the script is running.
    pub(crate) fn located(mut self, lua: &Lua) -> Self {
        let line_at = |level| {
            lua.inspect_stack(level, |frame| {
                frame.current_line().filter(|_| frame.source().short_src.as_deref() == Some(SCRIPT_CHUNK))
            })
        };
        self.line = self.line.or_else(|| (0..MAX_FRAMES).map_while(line_at).flatten().next()?.try_into().ok());
        self
    }

    /// Whether the call must end, whatever the script does to catch the error.
    pub(crate) fn is_limit(&self) -> bool {
        matches!(self.kind, ErrorKind::Timeout | ErrorKind::Memory | ErrorKind::Nesting | ErrorKind::Size)
    }

    pub(crate) fn from_lua(error: &mlua::Error) -> Self {
        match error {
            mlua::Error::CallbackError { cause, .. } => Self::from_lua(cause),
            mlua::Error::MemoryError(_) => Self::memory(),
            mlua::Error::SyntaxError { message, .. } => Self::new(ErrorKind::Syntax, message).with_line_from_message(),
            mlua::Error::RuntimeError(text) => {
                Self::raised(text.split("\nstack traceback:").next().unwrap_or_default().as_bytes())
            }
            other => other.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::runtime(other.to_string())),
        }
    }

    pub(crate) fn into_lua(self) -> mlua::Error {
        mlua::Error::external(self)
    }
}

/// An error that the script may catch.
pub(crate) fn raise<T>(message: impl AsRef<[u8]>) -> mlua::Result<T> {
    Err(Error::runtime(message).into_lua())
}
