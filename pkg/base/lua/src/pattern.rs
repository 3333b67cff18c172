//! Lua 5.1's patterns, matched so that the search can be interrupted and its recursion is bounded.

use std::ops::Range;

use crate::{Error, ErrorKind};

/// Lua's own limit.
const MAX_CAPTURES: usize = 32;
/// Each repetition or parenthesis of a pattern takes one level. Later versions of Lua have the same limit.
const MAX_DEPTH: usize = 200;
/// About how many bytes are examined between two checks of the time limit.
const STEPS_PER_CHECK: usize = 1 << 14;

#[derive(Clone, Debug)]
pub enum Capture {
    Open(usize),
    Text(Range<usize>),
    Position(usize),
}

pub struct Matcher<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    check_time: &'a dyn Fn() -> Result<(), Error>,
    steps: usize,
    /// The captures of the last match.
    pub captures: Vec<Capture>,
}

/// Where the match ends, if there is one.
type Outcome = Result<Option<usize>, Error>;

impl<'a> Matcher<'a> {
    pub fn new(subject: &'a [u8], pattern: &'a [u8], check_time: &'a dyn Fn() -> Result<(), Error>) -> Self {
        Self { subject, pattern, check_time, steps: 0, captures: Vec::new() }
    }

    /// The first match that starts at `from` or, unless `anchored`, later.
    pub fn search(&mut self, from: usize, anchored: bool) -> Result<Option<Range<usize>>, Error> {
        for start in from..=if anchored { from } else { self.subject.len() } {
            if let Some(end) = self.rest(start, 0, 0)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Error> {
        self.steps += steps;
        if self.steps < STEPS_PER_CHECK {
            return Ok(());
        }
        self.steps = 0;
        (self.check_time)()
    }

    /// Matches the pattern from `item` on against the subject from `at` on.
    fn rest(&mut self, mut at: usize, mut item: usize, depth: usize) -> Outcome {
        if depth > MAX_DEPTH {
            return Err(Error::new(ErrorKind::Nesting, "the pattern is too complex; split it up"));
        }
        loop {
            self.spend(1)?;
            let (end, next) = match self.pattern[item..] {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', ..] => return self.open(Capture::Position(at), at, item + 2, depth),
                [b'(', ..] => return self.open(Capture::Open(at), at, item + 1, depth),
                [b')', ..] => return self.close(at, item + 1, depth),
                [b'%', b'b', open, close, ..] => (self.balanced(at, open, close)?, item + 4),
                [b'%', b'b', ..] => return Err(Error::runtime("unbalanced pattern")),
                [b'%', b'f', b'[', ..] => {
                    let set = self.class_at(item + 2)?;
                    let before = at.checked_sub(1).map_or(0, |previous| self.subject[previous]);
                    let here = self.subject.get(at).copied().unwrap_or(0);
                    ((!class_has(set, before) && class_has(set, here)).then_some(at), item + 2 + set.len())
                }
                [b'%', b'f', ..] => return Err(Error::runtime("missing '[' after '%f' in pattern")),
                [b'%', digit @ b'0'..=b'9', ..] => (self.repeat_of_capture(at, digit)?, item + 2),
                _ => {
                    let class = self.class_at(item)?;
                    let next = item + class.len();
                    match self.pattern.get(next) {
                        Some(b'*') => return self.longest(class, at, at, next + 1, depth),
                        Some(b'+') => return self.longest(class, at, at + 1, next + 1, depth),
                        Some(b'-') => return self.shortest(class, at, next + 1, depth),
                        Some(b'?') => {
                            if self.accepts(class, at)?
                                && let Some(end) = self.rest(at + 1, next + 1, depth + 1)?
                            {
                                return Ok(Some(end));
                            }
                            (Some(at), next + 1)
                        }
                        _ => (self.accepts(class, at)?.then_some(at + 1), next),
                    }
                }
            };
            let Some(end) = end else { return Ok(None) };
            (at, item) = (end, next);
        }
    }

    /// The byte, `%` escape or `[set]` that starts at `item`.
    fn class_at(&mut self, item: usize) -> Result<&'a [u8], Error> {
        let rest = &self.pattern[item..];
        let length = match rest {
            [b'%'] => return Err(Error::runtime("malformed pattern (ends with '%')")),
            [b'%', ..] => 2,
            [b'[', ..] => set_length(rest).ok_or_else(|| Error::runtime("malformed pattern (missing ']')"))?,
            _ => 1,
        };
        self.spend(length)?;
        Ok(&rest[..length])
    }

    fn accepts(&mut self, class: &[u8], at: usize) -> Result<bool, Error> {
        self.spend(class.len())?;
        Ok(self.subject.get(at).is_some_and(|byte| class_has(class, *byte)))
    }

    fn longest(&mut self, class: &[u8], mut at: usize, least: usize, next: usize, depth: usize) -> Outcome {
        while self.accepts(class, at)? {
            at += 1;
        }
        for at in (least..=at).rev() {
            if let Some(end) = self.rest(at, next, depth + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, class: &[u8], mut at: usize, next: usize, depth: usize) -> Outcome {
        loop {
            let end = self.rest(at, next, depth + 1)?;
            if end.is_some() || !self.accepts(class, at)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, next: usize, depth: usize) -> Outcome {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Error::runtime("too many captures"));
        }
        self.captures.push(capture);
        let end = self.rest(at, next, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, next: usize, depth: usize) -> Outcome {
        let innermost = self.captures.iter().enumerate().rev().find_map(|(index, capture)| match capture {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| Error::runtime("invalid pattern capture"))?;
        self.captures[index] = Capture::Text(start..at);
        let end = self.rest(at, next, depth + 1)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Outcome {
        if self.subject.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1_usize;
        for (index, byte) in self.subject.iter().enumerate().skip(at + 1) {
            self.spend(1)?;
            if *byte == close {
                unclosed -= 1;
                if unclosed == 0 {
                    return Ok(Some(index + 1));
                }
            } else if *byte == open {
                unclosed += 1;
            }
        }
        Ok(None)
    }

    fn repeat_of_capture(&mut self, at: usize, digit: u8) -> Outcome {
        match digit.checked_sub(b'1').and_then(|index| self.captures.get(usize::from(index))).cloned() {
            Some(Capture::Text(range)) => {
                let length = range.len();
                self.spend(length)?;
                Ok(self.subject[at..].starts_with(&self.subject[range]).then_some(at + length))
            }
            Some(Capture::Position(_)) => Ok(None),
            Some(Capture::Open(_)) | None => Err(Error::runtime("invalid capture index")),
        }
    }
}

fn set_length(text: &[u8]) -> Option<usize> {
    let mut end = if text.get(1) == Some(&b'^') { 2 } else { 1 };
    // The first member may be `]`.
    loop {
        end += if *text.get(end)? == b'%' { 2 } else { 1 };
        if *text.get(end)? == b']' {
            return Some(end + 1);
        }
    }
}

fn class_has(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => escape_has(*letter, byte),
        [b'[', b'^', members @ ..] => !set_has(members, byte),
        [b'[', members @ ..] => set_has(members, byte),
        literal => literal == [byte],
    }
}

/// `members` ends with the closing bracket.
fn set_has(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, length) = match *members {
            [] | [_] => return false,
            [b'%', letter, ..] => (escape_has(letter, byte), 2),
            [low, b'-', high, _, ..] => ((low..=high).contains(&byte), 3),
            [literal, ..] => (literal == byte, 1),
        };
        if found {
            return true;
        }
        members = &members[length..];
    }
}

fn escape_has(letter: u8, byte: u8) -> bool {
    let found = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    found == letter.is_ascii_lowercase()
}
