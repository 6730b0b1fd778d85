//! Normalises and parses names and dates as people type or paste them.

use chrono::{Datelike, NaiveDate};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

pub(super) const ZERO_WIDTH_CHARACTERS: [char; 3] = ['\u{200b}', '\u{2060}', '\u{feff}'];

const DATE_FORMATS: [&str; 7] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
];
/// An earlier year is an abbreviated one, or a day or month in the wrong position.
const MIN_YEAR: i32 = 1000;

/// Returns `name` with its accents composed and its spaces plain and single, so that names which
/// look the same on a screen are equal.
pub fn normalize_name(name: &str) -> String {
    let visible: String = name
        .chars()
        .filter(|character| !ZERO_WIDTH_CHARACTERS.contains(character))
        .nfc()
        .collect();
    visible.split_whitespace().join(" ")
}

/// Returns a key that is equal for names which differ only by letter case or spaces.
pub fn to_comparison_key(name: &str) -> String {
    normalize_name(name).replace(' ', "").to_lowercase()
}

/// Returns the date that `text` begins with, and the rest of the text.
///
/// Returns `None` if there is no date, or an ambiguous one such as `01/02/2027`.
pub fn parse_date_prefix(text: &str) -> Option<(NaiveDate, &str)> {
    for format in DATE_FORMATS {
        if let Ok((date, rest)) = NaiveDate::parse_and_remainder(text, format)
            && date.year() >= MIN_YEAR
        {
            return Some((date, rest));
        }
    }
    None
}

/// Splits a command line's `NAME=VALUE` into its name and value. Fails if there is no `=`.
pub fn parse_name_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((normalize_name(name), value.trim().into()))
}
