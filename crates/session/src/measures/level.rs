//! The levels of factors, and their order.

use std::cmp::Ordering;
use std::fmt;

const SIGNIFICANT_DIGITS: i32 = 10;

/// One value of a factor, which is a number or a word.
#[derive(Clone, Debug)]
pub struct FactorLevel {
    /// The number by which levels are sorted before their words are compared.
    pub numeric_sort_key: f64,
    /// The level's text, or `None` if the level is the number `numeric_sort_key`.
    pub word: Option<String>,
}

impl FactorLevel {
    /// Returns a numeric level, rounding a fractional `value` to ten significant digits.
    pub fn from_number(value: f64) -> Self {
        Self {
            numeric_sort_key: round_to_significant_digits(value),
            word: None,
        }
    }

    /// Returns a text level for `word`, which sorts after all numbers, in natural order.
    pub fn from_word(word: &str) -> Self {
        Self {
            numeric_sort_key: f64::INFINITY,
            word: Some(word.into()),
        }
    }

    /// Returns the key that puts words in natural order, so that `delay_8` precedes `delay_32`.
    ///
    /// It has an element for each run of digits, led by its number of significant digits, and one
    /// for each other byte.
    fn iter_natural_sort_key(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let bytes = self.word.as_deref().unwrap_or_default().as_bytes();
        bytes
            .chunk_by(|left, right| left.is_ascii_digit() && right.is_ascii_digit())
            .map(|run| (count_digits_or_max(run), run))
    }
}

/// Rounds `value`, so that the errors of arithmetic do not split one level in two.
fn round_to_significant_digits(value: f64) -> f64 {
    if value.fract() == 0.0 {
        // Adding zero turns -0 into 0.
        return value + 0.0;
    }
    let exponent = value.abs().max(1e-9).log10().floor() as i32;
    let scale = 10f64.powi(SIGNIFICANT_DIGITS - 1 - exponent);
    (value * scale).round() / scale
}

/// Returns the number of significant digits in `run`, or `usize::MAX` if it is not a number.
fn count_digits_or_max(run: &[u8]) -> usize {
    if !run[0].is_ascii_digit() {
        return usize::MAX;
    }
    run.iter().skip_while(|&&digit| digit == b'0').count()
}

impl Ord for FactorLevel {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.numeric_sort_key.total_cmp(&other.numeric_sort_key) {
            Ordering::Equal => self
                .iter_natural_sort_key()
                .cmp(other.iter_natural_sort_key()),
            ordering => ordering,
        }
    }
}

impl PartialOrd for FactorLevel {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for FactorLevel {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for FactorLevel {}

impl fmt::Display for FactorLevel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.word {
            Some(word) => formatter.write_str(word),
            None => self.numeric_sort_key.fmt(formatter),
        }
    }
}

impl serde::Serialize for FactorLevel {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.word {
            Some(word) => word.serialize(serializer),
            None if self.numeric_sort_key.fract() == 0.0 && self.numeric_sort_key.abs() < 1e15 => {
                (self.numeric_sort_key as i64).serialize(serializer)
            }
            None => self.numeric_sort_key.serialize(serializer),
        }
    }
}
