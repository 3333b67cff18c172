//! Writes YAML as Kubernetes' tools do: block style, sorted keys, unindented lists, and long strings folded.

use std::cmp::Ordering;
use std::fmt::Write;

use serde_json::{Map, Number, Value};

use crate::scalar;

/// A string is folded at its first space past this column.
const WIDTH: usize = 80;
/// A longer key is written after `? `.
const MAX_SIMPLE_KEY_BYTES: usize = 128;

pub fn to_yaml(value: &Value) -> String {
    let mut writer = Writer::default();
    writer.node(value, 0);
    writer.start_line(0);
    writer.text
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
}

impl Writer {
    fn put(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += text.chars().count();
    }

    fn break_line(&mut self) {
        self.text.push('\n');
        self.column = 0;
    }

    fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.break_line();
        }
        self.put(&" ".repeat(indent));
    }

    /// Writes a value from the present column. Its further lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                for (position, (key, value)) in sorted(fields).into_iter().enumerate() {
                    if position > 0 {
                        self.start_line(indent);
                    }
                    self.field(key, value, indent);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for (position, item) in items.iter().enumerate() {
                    if position > 0 {
                        self.start_line(indent);
                    }
                    self.put("- ");
                    self.node(item, indent + 2);
                }
            }
            Value::String(text) => self.string(text, Some(indent.max(2))),
            Value::Number(number) => self.put(&number_text(number)),
            other => self.put(&other.to_string()),
        }
    }

    fn field(&mut self, key: &str, value: &Value, indent: usize) {
        if key.len() > MAX_SIMPLE_KEY_BYTES || key.contains('\n') {
            self.put("? ");
            self.string(key, Some(indent + 2));
            self.start_line(indent);
            self.put(": ");
            return self.node(value, indent + 2);
        }
        if key == "<<" {
            self.put("\"<<\"");
        } else {
            self.string(key, None);
        }
        self.put(":");
        let inner = if value.as_array().is_some_and(|items| !items.is_empty()) { indent } else { indent + 2 };
        if inner == indent || value.as_object().is_some_and(|fields| !fields.is_empty()) {
            self.start_line(inner);
        } else {
            self.put(" ");
        }
        self.node(value, inner);
    }

    /// With no `indent`, the string stays on one line.
    fn string(&mut self, text: &str, indent: Option<usize>) {
        match (style(text), indent) {
            (Style::Plain, _) => self.folded(text, indent, false),
            (Style::SingleQuoted, _) => {
                self.put("'");
                self.folded(&text.replace('\'', "''"), indent, false);
                self.put("'");
            }
            (Style::Literal, Some(indent)) => self.literal(text, indent),
            _ => {
                self.put("\"");
                self.folded(&escaped(text), indent, true);
                self.put("\"");
            }
        }
    }

    fn folded(&mut self, text: &str, indent: Option<usize>, has_escapes: bool) {
        for (offset, character) in text.char_indices() {
            let (before, after) = (&text[..offset], &text[offset + character.len_utf8()..]);
            let may_fold = character == ' '
                && self.column > WIDTH
                && !(before.is_empty() || before.ends_with(' ') || after.is_empty())
                && (has_escapes || !after.starts_with(' '));
            match indent {
                Some(indent) if may_fold => {
                    self.start_line(indent);
                    self.put(if after.starts_with(' ') { "\\" } else { "" });
                }
                _ => self.put(character.encode_utf8(&mut [0; 4])),
            }
        }
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put(if text.starts_with([' ', '\n']) { "|2" } else { "|" });
        match text.strip_suffix('\n') {
            None => self.put("-"),
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => self.put("+"),
            Some(_) => {}
        }
        for line in text.split('\n') {
            self.break_line();
            if !line.is_empty() {
                self.start_line(indent);
                self.put(line);
            }
        }
    }
}

enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

fn style(text: &str) -> Style {
    if text.contains(|c| c != '\n' && !is_printable(c)) {
        Style::DoubleQuoted
    } else if text.contains('\n') {
        if text.ends_with(' ') || text.contains(" \n") { Style::DoubleQuoted } else { Style::Literal }
    } else if !scalar::reads_as_text(text) {
        Style::DoubleQuoted
    } else if looks_like_syntax(text) {
        Style::SingleQuoted
    } else {
        Style::Plain
    }
}

fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn escaped(text: &str) -> String {
    const SPECIAL: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}";
    const LETTERS: &str = "0abtnvfre\"\\NLP";
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        // Writing to a string cannot fail.
        let _ = match (SPECIAL.chars().zip(LETTERS.chars()).find(|(c, _)| *c == character), u32::from(character)) {
            (Some((_, letter)), _) => write!(escaped, "\\{letter}"),
            _ if is_printable(character) => escaped.write_char(character),
            (_, code @ ..=0xff) => write!(escaped, "\\x{code:02X}"),
            (_, code @ ..=0xffff) => write!(escaped, "\\u{code:04X}"),
            (_, code) => write!(escaped, "\\U{code:08X}"),
        };
    }
    escaped
}

/// Fractions take the shortest form of C's `%g`.
fn number_text(number: &Number) -> String {
    let as_float = |number: &Number| if number.is_f64() { number.as_f64() } else { None };
    let number = as_float(number).and_then(scalar::number).unwrap_or(number.clone());
    let Some(float) = as_float(&number) else { return number.to_string() };
    let scientific = format!("{float:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => float.to_string(),
    }
}

/// Sorts by insertion, because [`key_order`] is not transitive and the standard sort may panic on that.
fn sorted(fields: &Map<String, Value>) -> Vec<(&str, &Value)> {
    let mut sorted: Vec<(&str, &Value)> = Vec::with_capacity(fields.len());
    for (key, value) in fields {
        let position = sorted.partition_point(|(other, _)| key_order(other, key).is_lt());
        sorted.insert(position, (key, value));
    }
    sorted
}

/// At the first difference, letters come last and numbers compare by value.
fn key_order(left: &str, right: &str) -> Ordering {
    let Some(((offset, a), b)) = left.char_indices().zip(right.chars()).find(|((_, a), b)| a != b) else {
        return left.len().cmp(&right.len());
    };
    if a.is_alphabetic() || b.is_alphabetic() {
        return (a.is_alphabetic(), a).cmp(&(b.is_alphabetic(), b));
    }
    let start = left[..offset].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let number = |key: &str| {
        let digits = key[start..].split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        (digits.parse::<u128>().unwrap_or_default(), digits.len())
    };
    (number(left), a).cmp(&(number(right), b))
}
