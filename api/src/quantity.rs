//! Kubernetes quantities, with exact arithmetic and canonical printing.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type ResourceList = BTreeMap<String, Quantity>;

const NANOS: i128 = 1_000_000_000;
/// Amounts are capped at the largest 64-bit integer, so sums over any fleet fit.
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS;
/// From 10^-9 upwards, in steps of 1000.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An amount such as `250m` or `16Gi`. Equal amounts are equal however they were written.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    binary: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a quantity; write it like 250m, 2 or 512Mi")]
pub struct QuantityError(String);

impl Quantity {
    pub const MAX: Self = Self { nanos: MAX_NANOS, binary: false };

    pub fn from_units(units: i64) -> Self {
        Self { nanos: i128::from(units) * NANOS, binary: false }
    }

    /// Whole units that print with a binary suffix, such as `Gi`.
    pub fn from_bytes(bytes: i64) -> Self {
        Self { binary: true, ..Self::from_units(bytes) }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { nanos: i128::from(millis) * (NANOS / 1000), binary: false }
    }

    /// Whole units, rounded away from zero as Kubernetes does.
    pub fn units(self) -> i64 {
        saturate(round_out(self.nanos, NANOS))
    }

    /// Thousandths, rounded away from zero as Kubernetes does.
    pub fn millis(self) -> i64 {
        saturate(round_out(self.nanos, NANOS / 1000))
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    #[must_use]
    pub fn times(self, count: i64) -> Self {
        Self { nanos: self.nanos.saturating_mul(count.into()), ..self }
    }
}

fn round_out(value: i128, unit: i128) -> i128 {
    value / unit + (value % unit).signum()
}

fn saturate(value: i128) -> i64 {
    i64::try_from(value).unwrap_or(if value < 0 { i64::MIN } else { i64::MAX })
}

/// The power of ten and the power of 1024 that a suffix stands for.
fn scale_of(suffix: &str) -> Option<(i32, u32)> {
    if let Some((_, power)) = DECIMAL_SUFFIXES.iter().zip((-9..).step_by(3)).find(|(known, _)| **known == suffix) {
        return Some((power, 0));
    }
    if let Some((_, power)) = BINARY_SUFFIXES.iter().zip(0..).find(|(known, _)| **known == suffix) {
        return Some((0, power));
    }
    Some((suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(), 0))
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (power_of_ten, power_of_1024) = scale_of(suffix)?;
    let digits = format!("{whole}{fraction}").parse::<i128>().ok()?.saturating_mul(1024_i128.pow(power_of_1024));
    let shift = 9 + power_of_ten - i32::try_from(fraction.len()).ok()?;
    let factor = 10_i128.saturating_pow(shift.unsigned_abs());
    let nanos = if shift < 0 { round_out(digits, factor) } else { digits.saturating_mul(factor) }.min(MAX_NANOS);
    Some(Quantity { nanos: if text.starts_with('-') { -nanos } else { nanos }, binary: power_of_1024 > 0 })
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).ok_or_else(|| QuantityError(text.to_owned()))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let binary = self.binary && self.nanos % NANOS == 0 && self.nanos.abs() >= 1024 * NANOS;
        let (mut amount, base, suffixes) = if binary {
            (self.nanos / NANOS, 1024, &BINARY_SUFFIXES[..])
        } else {
            (self.nanos, 1000, &DECIMAL_SUFFIXES[..])
        };
        let mut step = 0;
        while amount % base == 0 && step + 1 < suffixes.len() {
            amount /= base;
            step += 1;
        }
        write!(f, "{amount}{}", suffixes[step])
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

/// A sum is written in the notation of its first term that is not zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let binary = if self.is_zero() { other.binary } else { self.binary };
        Self { nanos: self.nanos.saturating_add(other.nanos), binary }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other.times(-1)
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.trim().parse(),
            number => number.to_string().parse(),
        };
        parsed.map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn quantities_print_canonically() {
        for (written, canonical) in [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("0.5Ki", "512"),
            ("12e3", "12k"),
            ("1E", "1E"),
            ("-.25", "-250m"),
            ("0.0000000001", "1n"),
            ("0Gi", "0"),
            ("1e300", "9223372036854775807"),
        ] {
            assert_eq!(written.parse::<Quantity>().unwrap().to_string(), canonical, "{written}");
        }
    }

    #[test]
    fn malformed_quantities_are_refused() {
        for text in ["", "Gi", "1gb", "1.2.3", "--1", "1e", "1 Gi"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn fractions_round_up() {
        let amount: Quantity = "1500u".parse().unwrap();
        assert_eq!((amount.millis(), amount.units()), (2, 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn printing_and_parsing_loses_nothing(a in "[0-9]{1,6}(\\.[0-9]{1,4})?(n|m||k|G|Ki|Gi)", b in "[0-9]{1,6}(m||Mi)") {
            let (a, b): (Quantity, Quantity) = (a.parse().unwrap(), b.parse().unwrap());
            prop_assert_eq!((a + b).to_string().parse::<Quantity>().unwrap() - b, a);
        }
    }
}
