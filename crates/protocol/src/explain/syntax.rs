//! Splits the text of an expression that is already known to be valid.

use regex::Regex;
use std::sync::LazyLock;

/// Matches a name, a keyword, or an operator that is described in words.
pub(super) static NAME_OR_OPERATOR_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b[A-Za-z_][A-Za-z0-9_.]*|[<>=!]=|[<>*]").expect("the pattern is valid")
});

/// Returns the trimmed text before and after the first `keyword` that is outside all brackets.
pub(super) fn split_at_keyword<'t>(text: &'t str, keyword: &str) -> Option<(&'t str, &'t str)> {
    for word in NAME_OR_OPERATOR_PATTERN.find_iter(text) {
        let before = &text[..word.start()];
        if word.as_str() == keyword && before.matches('(').count() == before.matches(')').count() {
            return Some((before.trim(), text[word.end()..].trim()));
        }
    }
    None
}

/// Returns `text` trimmed, and without any brackets that enclose the whole of it.
pub(super) fn strip_outer_brackets(text: &str) -> &str {
    let mut text = text.trim();
    while let Some(rest) = text.strip_prefix('(')
        && let Some(inner) = rest.strip_suffix(')')
        && !has_unmatched_closing_bracket(inner)
    {
        text = inner.trim();
    }
    text
}

fn has_unmatched_closing_bracket(text: &str) -> bool {
    let mut depth = 0;
    for character in text.chars() {
        match character {
            '(' => depth += 1,
            ')' if depth == 0 => return true,
            ')' => depth -= 1,
            _ => {}
        }
    }
    false
}

/// Returns whether `text` has no operator that binds as loosely as addition, or more so.
pub(super) fn is_single_term(text: &str) -> bool {
    !text.contains(['+', '-'])
        && ["if", "at_least", "at_most"]
            .iter()
            .all(|keyword| split_at_keyword(text, keyword).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_hide_a_keyword() {
        assert_eq!(
            split_at_keyword("(a or b) or c", "or"),
            Some(("(a or b)", "c"))
        );
        assert_eq!(split_at_keyword("(a or b) and order", "or"), None);
    }

    #[test]
    fn only_enclosing_brackets_are_stripped() {
        assert_eq!(strip_outer_brackets(" (( a + b )) "), "a + b");
        assert_eq!(strip_outer_brackets("(a) + (b)"), "(a) + (b)");
    }
}
