//! Escapes text that a spreadsheet would run as a formula.

use std::borrow::Cow;

/// Returns `text` with a leading apostrophe if a spreadsheet would run it as a formula.
pub fn escape_formula(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) {
        Cow::Owned(format!("'{text}"))
    } else {
        Cow::Borrowed(text)
    }
}

/// Returns `cell` without the apostrophe that [`escape_formula`] adds.
pub fn unescape_formula(cell: &str) -> &str {
    match cell.strip_prefix('\'') {
        Some(text) if looks_like_formula(text) => text,
        _ => cell,
    }
}

/// Skips leading apostrophes, so that text which already starts with one survives a round trip.
fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' '])
        .starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}
