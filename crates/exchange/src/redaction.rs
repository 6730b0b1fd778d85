//! Identifies the rows of a log that a blind study must not show.

use operant_session::log::{LogRow, RowKind};

/// Returns whether `row` gives the value of one of `hidden_names`.
///
/// A device, state or schedule that shares a hidden name is not hidden.
pub fn is_hidden_row(row: &LogRow, hidden_names: &[String]) -> bool {
    let gives_value = matches!(
        row.kind,
        RowKind::Counter | RowKind::Column | RowKind::Carried | RowKind::Set | RowKind::Request
    );
    gives_value && hidden_names.iter().any(|name| name == row.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_of_hidden_names_are_hidden() {
        let hidden_names = ["dose".to_owned()];
        for kind in [
            RowKind::Counter,
            RowKind::Column,
            RowKind::Carried,
            RowKind::Set,
            RowKind::Request,
        ] {
            assert!(is_hidden_row(&LogRow::new(kind, "dose"), &hidden_names));
            assert!(!is_hidden_row(&LogRow::new(kind, "ratio"), &hidden_names));
        }
        assert!(!is_hidden_row(
            &LogRow::new(RowKind::State, "dose"),
            &hidden_names
        ));
    }
}
