//! Labs that released versions wrote must open, verify, resume and export as they did.
//!
//! `tests/released/README.md` describes the fixtures.

mod format_1;
mod format_2;

use crate::lab::TestLab;
use indexmap::IndexMap;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

/// A directory of `tests/released`, identified by its name.
struct ReleaseFixtureDirectory(&'static str);

impl ReleaseFixtureDirectory {
    fn get_directory(&self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/released")
            .join(self.0)
    }

    /// Returns a copy of the fixture's lab in a temporary directory.
    fn copy_lab(&self) -> TestLab {
        let lab = TestLab::new(0, "");
        let source_directory = self.get_directory().join("lab");
        for relative_path in list_files(&source_directory) {
            let destination = lab.resolve_path(&relative_path);
            fs::create_dir_all(destination.parent().unwrap()).unwrap();
            fs::copy(source_directory.join(&relative_path), destination).unwrap();
        }
        lab
    }

    /// Returns the release's output that is stored as `expected/<file_name>`.
    fn read_expected(&self, file_name: &str) -> String {
        fs::read_to_string(self.get_directory().join("expected").join(file_name)).unwrap()
    }
}

/// Returns the path of every file under `root`, relative to `root`.
fn list_files(root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending_directories = vec![root.to_owned()];
    while let Some(directory) = pending_directories.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                pending_directories.push(path);
            } else {
                files.push(path.strip_prefix(root).unwrap().to_owned());
            }
        }
    }
    files
}

/// Asserts that `actual` equals `expected`, except that its objects may have additional keys.
///
/// `json_path` identifies the value in the failure message.
fn assert_superset(actual: &Value, expected: &Value, json_path: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (key, expected_value) in expected {
                let Some(actual_value) = actual.get(key) else {
                    panic!("{json_path} has no key `{key}`");
                };
                assert_superset(actual_value, expected_value, &format!("{json_path}.{key}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, expected_item) in expected.iter().enumerate() {
                assert_superset(
                    &actual[index],
                    expected_item,
                    &format!("{json_path}[{index}]"),
                );
            }
        }
        // A fit's last digits depend on the processor's vector width.
        (Value::Number(actual), Value::Number(expected)) => {
            let actual = actual.as_f64().unwrap();
            let expected = expected.as_f64().unwrap();
            assert!(
                (actual - expected).abs() <= 1e-6 * expected.abs().max(1.0),
                "{json_path} is {actual}, expected {expected}"
            );
        }
        _ => assert_eq!(actual, expected, "{json_path}"),
    }
}

/// Returns the rows of `text` as an array of objects that map column names to strings.
fn parse_csv(text: &str) -> Value {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let mut rows = Vec::new();
    for row in reader.deserialize::<IndexMap<String, String>>() {
        rows.push(row.unwrap());
    }
    serde_json::to_value(rows).unwrap()
}
