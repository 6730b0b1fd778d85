//! Translates a lab's own column names and value codes into those that Operant expects.

use super::header::{is_same_name, iter_significant_chars};

/// The columns that identify a row. A missing-value code that names no column skips these.
const KEY_COLUMNS: [&str; 14] = [
    "subject",
    "session",
    "trial",
    "day",
    "date",
    "group",
    "phase",
    "condition",
    "treatment",
    "time_s",
    "delay",
    "odds",
    "price",
    "stimulus",
];

/// The other names that labs commonly use for each optional column.
const SYNONYMS: [(&str, &[&str]); 6] = [
    ("group", &["grp", "gp"]),
    ("condition", &["cond"]),
    ("session", &["sess", "ses"]),
    ("forced", &["force", "forcedchoice", "free", "freechoice"]),
    ("probability", &["ploss", "prob", "pwin"]),
    ("latency_s", &["latency", "latencyms", "latencysec", "rt"]),
];

/// The suffixes that labs add to a column's name without changing its meaning.
const NAME_SUFFIXES: [&str; 8] = ["", "s", "id", "name", "no", "num", "number", "trial"];
/// Shorter names are one edit from too many other words to be checked for misspelling.
const MIN_SPELL_CHECKED_LENGTH: usize = 5;

/// A lab's own column names and value codes.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    /// Each entry is Operant's name for a column, and the header that the table has for it.
    pub column_aliases: Vec<(String, String)>,
    /// Each entry is a code for a missing value: `CODE` in any column, or `NAME=CODE` in one.
    pub missing_value_codes: Vec<String>,
    /// Each entry is a column's name, and its comma-separated codes for 0, 1 and so on.
    pub value_codes: Vec<(String, String)>,
}

/// A code that is replaced wherever it is the whole of a cell in some column.
pub(super) struct Substitution<'a> {
    pub code: &'a str,
    pub replacement: String,
}

impl Dialect {
    /// Returns whether the dialect has no column names, missing-value codes or value codes.
    pub fn is_empty(&self) -> bool {
        self.column_aliases.is_empty()
            && self.missing_value_codes.is_empty()
            && self.value_codes.is_empty()
    }

    /// Replaces each aliased one of `headers` with Operant's name for it.
    ///
    /// A header that already has such a name gets the prefix `own_`.
    pub(super) fn apply_aliases(&self, headers: &mut [String]) {
        for header in headers {
            let entry = self
                .column_aliases
                .iter()
                .find(|(_, alias)| !alias.is_empty() && is_same_name(alias, header));
            if let Some((name, _)) = entry {
                name.clone_into(header);
            } else if self.has_alias_for(header) {
                header.insert_str(0, "own_");
            }
        }
    }

    /// Returns whether the column `name` has an alias. An empty alias declares it absent.
    pub(super) fn has_alias_for(&self, name: &str) -> bool {
        self.column_aliases
            .iter()
            .any(|(aliased_name, _)| is_same_name(aliased_name, name))
    }

    /// Returns, as the user wrote it, the first column that the dialect names and `has_column` rejects.
    pub(super) fn find_absent_column(&self, has_column: impl Fn(&str) -> bool) -> Option<&str> {
        for (name, alias) in &self.column_aliases {
            if !alias.is_empty() && !has_column(name) {
                return Some(alias);
            }
        }
        for (name, _) in &self.value_codes {
            if !has_column(self.resolve_alias(name)) {
                return Some(name);
            }
        }
        for entry in &self.missing_value_codes {
            if let Some((name, _)) = entry.split_once('=')
                && !has_column(self.resolve_alias(name))
            {
                return Some(name);
            }
        }
        None
    }

    /// Returns Operant's name for the column `header`, which is `header` unless it is an alias.
    fn resolve_alias<'n>(&'n self, header: &'n str) -> &'n str {
        match self
            .column_aliases
            .iter()
            .find(|(_, alias)| is_same_name(alias, header))
        {
            Some((name, _)) => name,
            None => header,
        }
    }

    /// Returns the substitutions for `column`, in order of priority.
    pub(super) fn list_substitutions(&self, column: &str) -> Vec<Substitution<'_>> {
        let mut substitutions = Vec::new();
        for (name, codes) in &self.value_codes {
            if !is_same_name(self.resolve_alias(name), column) {
                continue;
            }
            for (index, code) in codes.split(',').enumerate() {
                substitutions.push(Substitution {
                    code: code.trim(),
                    replacement: index.to_string(),
                });
            }
        }
        let is_key_column = KEY_COLUMNS.iter().any(|name| is_same_name(name, column));
        for entry in &self.missing_value_codes {
            let code = match entry.split_once('=') {
                Some((name, code)) if is_same_name(self.resolve_alias(name), column) => code,
                None if !is_key_column => entry,
                _ => continue,
            };
            substitutions.push(Substitution {
                code: code.trim(),
                replacement: String::new(),
            });
        }
        substitutions
    }
}

/// Returns whether `cell` equals `code`, in any letter case or as a number.
pub(super) fn matches_code(cell: &str, code: &str) -> bool {
    cell.eq_ignore_ascii_case(code)
        || code
            .parse::<f64>()
            .is_ok_and(|number| cell.parse() == Ok(number))
}

/// Returns whether `header` is probably a variant, a misspelling or a synonym of the column `name`.
pub(super) fn is_similar_name(header: &str, name: &str) -> bool {
    let header: String = iter_significant_chars(header).collect();
    if SYNONYMS
        .iter()
        .any(|(column, synonyms)| *column == name && synonyms.contains(&header.as_str()))
    {
        return true;
    }
    let name: String = iter_significant_chars(name).collect();
    if let Some(suffix) = header.trim_start_matches("is").strip_prefix(&name)
        && NAME_SUFFIXES.contains(&suffix)
    {
        return true;
    }
    name.len() >= MIN_SPELL_CHECKED_LENGTH
        && header != "score"
        && strsim::damerau_levenshtein(&header, &name) == 1
}

#[cfg(test)]
mod tests {
    use super::super::CsvTable;
    use super::*;
    use std::io::Write;

    fn write_temp_file(text: &str) -> tempfile::NamedTempFile {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    #[test]
    fn aliases_and_codes_are_applied_except_in_key_columns() {
        let dialect = Dialect {
            column_aliases: vec![("choice".into(), "Side".into())],
            missing_value_codes: vec!["9".into()],
            value_codes: vec![("side".into(), "L, R".into())],
        };
        let file = write_temp_file("trial,side,choice\n9,r,9.0\n");
        let table = CsvTable::read_with_dialect(file.path(), Some(&dialect), &["choice"]).unwrap();
        let row = table.rows().next().unwrap();
        let cells: Vec<_> = table
            .columns()
            .map(|(column, name)| (name, row.get_text(column)))
            .collect();
        assert_eq!(cells, [("trial", "9"), ("choice", "1"), ("own_choice", "")]);
    }

    #[test]
    fn a_list_of_numbers_needs_no_header() {
        let file = write_temp_file("My data\n1,5\n2,25\n");
        let (table, column) =
            CsvTable::read_column(file.path(), &Dialect::default(), "time_s").unwrap();
        let values: Vec<f64> = table
            .rows()
            .map(|row| row.parse_number(column).unwrap())
            .collect();
        assert_eq!(values, [1.5, 2.25]);
    }

    #[test]
    fn variants_misspellings_and_synonyms_are_similar() {
        for header in ["Group ID", "gruop", "grp"] {
            assert!(is_similar_name(header, "group"), "{header}");
        }
        assert!(!is_similar_name("grooming", "group"));
    }
}
