//! Helpers for English wording that know nothing of programs.

/// Returns `name` with spaces in place of its underscores.
pub(super) fn replace_underscores(name: &str) -> String {
    name.replace('_', " ")
}

/// Returns `name` in quotation marks, with spaces in place of its underscores.
///
/// A protocol's names are often verbs or phrases, which the marks keep out of a sentence's grammar.
pub(super) fn quote_name(name: &str) -> String {
    format!("“{}”", replace_underscores(name))
}

/// Joins `items` as in `a`, `a and b` or `a, b and c`, with `conjunction` before the last.
pub(super) fn join_list(items: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() {
        return last;
    }
    format!("{} {conjunction} {last}", items.join(", "))
}

/// Returns `subjects` followed by `was` or `were`, as in `a and b were`.
pub(super) fn join_with_copula(subjects: Vec<String>) -> String {
    let verb = if subjects.len() == 1 { "was" } else { "were" };
    format!("{} {verb}", join_list(subjects, "and"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verb_agrees_with_the_number_of_subjects() {
        assert_eq!(
            join_with_copula(vec![quote_name("rich_side")]),
            "“rich side” was"
        );
        let subjects = ["a", "b", "c"].map(String::from).to_vec();
        assert_eq!(join_with_copula(subjects), "a, b and c were");
    }
}
