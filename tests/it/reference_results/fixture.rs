//! Runs a fixture's command, and reads values from its output and its stored answer.

use crate::lab::TestLab;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reference");

/// Operant's output and the oracle's answer for the same input.
pub struct ActualAndExpected {
    pub actual: Value,
    pub expected: Value,
}

/// Returns the path of the JSON file of the fixture `name`.
pub fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(FIXTURE_DIRECTORY).join(format!("{name}.json"))
}

/// Runs `operant fit --json` with the arguments of the fixture `name`, on a copy of its table.
pub fn run_fixture_fit(name: &str) -> ActualAndExpected {
    let bytes = fs::read(get_fixture_path(name)).unwrap();
    let mut fixture: Value = serde_json::from_slice(&bytes).unwrap();
    let arguments = fixture["arguments"].as_str().unwrap();
    let table_name = arguments.split_whitespace().nth(1).unwrap();
    let table_path = Path::new(FIXTURE_DIRECTORY).join(table_name);

    let lab = TestLab::new(0, "");
    fs::copy(table_path, lab.resolve_path(table_name)).unwrap();
    ActualAndExpected {
        actual: lab.run_json(&format!("fit {arguments}")),
        expected: fixture["expected"].take(),
    }
}

/// Returns `value` as a number. Panics if it is anything else, such as a missing key's null.
#[track_caller]
pub fn get_number(value: &Value) -> f64 {
    match value.as_f64() {
        Some(number) => number,
        None => panic!("expected a number, found {value}"),
    }
}

/// Returns the elements of `value`. Panics unless it is a non-empty array, so that a loop over
/// the elements always checks something.
#[track_caller]
pub fn get_nonempty_array(value: &Value) -> &[Value] {
    match value.as_array() {
        Some(elements) if !elements.is_empty() => elements,
        _ => panic!("expected a non-empty array, found {value}"),
    }
}

/// Pairs the elements of two arrays by index. Panics if their lengths differ.
#[track_caller]
pub fn zip_elements<'a>(actual: &'a Value, expected: &'a Value) -> Vec<(&'a Value, &'a Value)> {
    let actual = get_nonempty_array(actual);
    let expected = get_nonempty_array(expected);
    assert_eq!(actual.len(), expected.len(), "the array lengths differ");
    actual.iter().zip(expected).collect()
}

/// Returns the first element of `array` whose `key` equals `value`. Panics if there is none.
#[track_caller]
pub fn find_element<'a>(array: &'a Value, key: &str, value: &str) -> &'a Value {
    for element in get_nonempty_array(array) {
        if element[key] == value {
            return element;
        }
    }
    panic!("no element has {key} = {value:?} in {array}");
}

/// Returns the element of `output["fits"]` for `subject` and `model`. Panics if there is none.
#[track_caller]
pub fn find_fit<'a>(output: &'a Value, subject: &Value, model: &Value) -> &'a Value {
    for fit in get_nonempty_array(&output["fits"]) {
        if fit["subject"] == *subject && fit["model"] == *model {
            return fit;
        }
    }
    panic!(
        "subject {subject} has no fit of model {model}; not_fitted is {}",
        output["not_fitted"]
    );
}
