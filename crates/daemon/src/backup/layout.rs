//! Maps each path in the data directory to its path in the backup.
//!
//! The backup can be on a case-insensitive file system such as exFAT or SMB, where `r1` and `R1`
//! would be one directory. When top-level names differ only in case, every lower-case letter in them
//! is percent-encoded: `r1` becomes `%721`. The lab's reader decodes such names.

use operant_lab::decode_directory_name;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The naming of the backup's top-level directories during one pass.
pub(super) struct Layout {
    data_root: PathBuf,
    backup_root: PathBuf,
    /// The case-folded forms that are shared by more than one name.
    colliding_case_folded_names: HashSet<String>,
}

impl Layout {
    /// Finds the collisions among the top-level directories of the data and of the backup.
    ///
    /// The backup's directories count, because it keeps subjects that were removed from the data.
    pub(super) fn new(
        data_root: &Path,
        backup_root: &Path,
        data_directories: &[PathBuf],
        backup_directories: &[PathBuf],
    ) -> Self {
        let mut first_name_by_key = HashMap::new();
        let mut colliding_keys = HashSet::new();
        for directory in data_directories.iter().chain(backup_directories) {
            let name = decode_name(directory);
            let key = fold_case(&name);
            let first_name = first_name_by_key.entry(key.clone()).or_insert(name.clone());
            if *first_name != name {
                colliding_keys.insert(key);
            }
        }
        Self {
            data_root: data_root.to_owned(),
            backup_root: backup_root.to_owned(),
            colliding_case_folded_names: colliding_keys,
        }
    }

    /// Returns whether the name of the top-level `directory` differs from another only in case.
    pub(super) fn has_case_collision(&self, directory: &Path) -> bool {
        let key = fold_case(&decode_name(directory));
        self.colliding_case_folded_names.contains(&key)
    }

    /// Returns the backup's directory for `directory`, a top-level one of the data or the backup.
    pub(super) fn get_backup_directory(&self, directory: &Path) -> PathBuf {
        let name = directory.file_name().unwrap_or_default();
        if self.has_case_collision(directory) {
            let encoded_name = percent_encode_lowercase_letters(&name.to_string_lossy());
            return self.backup_root.join(encoded_name);
        }
        self.backup_root.join(name)
    }

    /// Returns the path of the copy of `data_path`, which is inside the data directory.
    pub(super) fn get_backup_path(&self, data_path: &Path) -> PathBuf {
        let relative_path = data_path.strip_prefix(&self.data_root).unwrap_or(data_path);
        let mut components = relative_path.iter();
        let top_level_name = components.next().unwrap_or_default();
        let mut backup_path = self.get_backup_directory(&self.data_root.join(top_level_name));
        backup_path.extend(components);
        backup_path
    }
}

/// Returns whether `first` and `second` are different names that are equal ignoring case.
pub(super) fn differ_only_in_case(first: &str, second: &str) -> bool {
    first != second && fold_case(first) == fold_case(second)
}

/// Returns a form of `name` that is equal for all names that differ only in case.
pub(super) fn fold_case(name: &str) -> String {
    name.to_lowercase().to_uppercase()
}

/// Returns the subject name that `directory` encodes, or its file name if it encodes none.
pub(super) fn decode_name(directory: &Path) -> String {
    match decode_directory_name(directory) {
        Some(subject) => subject.to_string(),
        None => {
            let name = directory.file_name().unwrap_or_default();
            name.to_string_lossy().into_owned()
        }
    }
}

/// Percent-encodes the UTF-8 bytes of every lower-case letter in `name`.
fn percent_encode_lowercase_letters(name: &str) -> String {
    let mut encoded = String::new();
    for character in name.chars() {
        if !character.is_lowercase() {
            encoded.push(character);
            continue;
        }
        for byte in character.to_string().bytes() {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_layout(data_names: &[&str], backup_names: &[&str]) -> Layout {
        let data_directories: Vec<_> = data_names.iter().map(PathBuf::from).collect();
        let backup_directories: Vec<_> = backup_names.iter().map(PathBuf::from).collect();
        Layout::new(
            Path::new("data"),
            Path::new("backup"),
            &data_directories,
            &backup_directories,
        )
    }

    #[test]
    fn only_colliding_top_level_names_are_encoded() {
        let layout = create_layout(&["r1", "R1", "r2", "é", "É"], &["r2"]);
        for (original, expected) in [
            ("data/r1/records.jsonl", "backup/%721/records.jsonl"),
            ("data/R1/records.jsonl", "backup/R1/records.jsonl"),
            ("data/r2/r1", "backup/r2/r1"),
            ("data/é", "backup/%C3%A9"),
            ("data/chambers.jsonl", "backup/chambers.jsonl"),
        ] {
            let actual = layout.get_backup_path(Path::new(original));
            assert_eq!(actual, Path::new(expected));
        }
    }

    #[test]
    fn a_name_stays_encoded_while_the_backup_has_the_other_subject() {
        let layout = create_layout(&["r1"], &["%721", "R1"]);
        let actual = layout.get_backup_path(Path::new("data/r1"));
        assert_eq!(actual, Path::new("backup/%721"));
    }
}
