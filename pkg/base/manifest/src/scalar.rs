//! What an unquoted YAML scalar means to Kubernetes, whose tools follow YAML 1.1.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Number, Value};

static FLOAT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$"));
static BASE_60: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?$"));
static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    let date = "[0-9]{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12][0-9]|3[01])";
    let time = r"([01]?[0-9]|2[0-3])(:[0-5]?[0-9]){2}(\.[0-9]+)?";
    pattern(&format!("^{date}([Tt]{time}(Z|[-+][0-9]{{2}}:[0-9]{{2}})| {time})?$"))
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

pub enum Meaning {
    Text,
    Typed(Value),
    NotFinite,
}

pub fn meaning(text: &str) -> Meaning {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Meaning::Typed(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Meaning::Typed(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Meaning::Typed(false.into())
        }
        ".nan" | ".NaN" | ".NAN" => Meaning::NotFinite,
        _ if matches!(split_sign(text).1, ".inf" | ".Inf" | ".INF") => Meaning::NotFinite,
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = if text.starts_with("._") { text.to_owned() } else { text.replace('_', "") };
            let float = || FLOAT.is_match(&digits).then(|| digits.parse().ok().and_then(number)).flatten();
            integer(&digits).or_else(float).map_or(Meaning::Text, |number| Meaning::Typed(number.into()))
        }
        _ => Meaning::Text,
    }
}

/// Whether every YAML 1.1 reader takes this for a string when it is not quoted.
pub fn reads_as_text(text: &str) -> bool {
    matches!(meaning(text), Meaning::Text) && !BASE_60.is_match(text) && !TIMESTAMP.is_match(text)
}

/// Converts a float to a JSON number. A whole number becomes an integer, because kubectl sends `2.0` as 2.
pub fn number(float: f64) -> Option<Number> {
    let whole = float.to_string().parse::<i128>().ok().and_then(Number::from_i128);
    whole.or_else(|| Number::from_f64(float))
}

fn split_sign(text: &str) -> (i128, &str) {
    (if text.starts_with('-') { -1 } else { 1 }, text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn integer(text: &str) -> Option<Number> {
    let (sign, unsigned) = split_sign(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    Number::from_i128(sign * i128::from(magnitude))
}
