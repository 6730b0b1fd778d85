//! Tests the import of sessions whose subject is ambiguous or missing.

use super::{IMPORT_COMMAND, PECK_ARRAY, TWO_KEY_PROFILE, build_annotated_file, create_import_lab};
use crate::lab::{TestLab, load_sessions};

/// Returns a file with one session for each of `subjects`, on consecutive days.
pub(super) fn build_file_with_subjects(subjects: &[&str]) -> String {
    let mut text = String::new();
    for (index, subject) in subjects.iter().enumerate() {
        text += &build_annotated_file(PECK_ARRAY)
            .replace("P1", subject)
            .replace("/09/", &format!("/{:02}/", index + 1))
            .replace("File: x", "");
    }
    text
}

/// Imports with `options`, and returns the subject of each session.
fn import_subjects(lab: &TestLab, options: &str) -> Vec<String> {
    let result = lab.run_json(&format!("{IMPORT_COMMAND} {options}"));
    let sessions = result["sessions"].as_array().unwrap();
    sessions
        .iter()
        .map(|session| session["subject"].as_str().unwrap().into())
        .collect()
}

#[test]
fn similar_subject_names_are_rejected_until_they_are_joined_or_kept_apart() {
    for [first, second] in [
        ["P004", "p004"],
        ["M331", "331"],
        ["R-1", "R01"],
        ["Big Bird", "bigbird"],
    ] {
        let medpc_text = build_file_with_subjects(&[first, second]);
        let lab = create_import_lab(&medpc_text, TWO_KEY_PROFILE);
        let data_directory = lab.resolve_path("data");

        lab.assert_fails_with(
            IMPORT_COMMAND,
            &format!("{second} and {first} may be one animal"),
        );
        assert!(
            operant_lab::list_visible_entries(&data_directory)
                .unwrap()
                .is_empty()
        );

        assert_eq!(import_subjects(&lab, "--spellings join"), [first, first]);
        assert_eq!(load_sessions(&data_directory).unwrap().len(), 2);

        let other_lab = create_import_lab(&medpc_text, TWO_KEY_PROFILE);
        assert_eq!(
            import_subjects(&other_lab, "--spellings apart"),
            [first, second]
        );
    }

    let lab = create_import_lab(
        &build_file_with_subjects(&["M1", "F1", "M11", "1"]),
        TWO_KEY_PROFILE,
    );
    lab.assert_fails_with(
        &format!("{IMPORT_COMMAND} --spellings join"),
        "1 may be M1 or F1",
    );
    assert_eq!(
        import_subjects(&lab, "--rename 1=F1"),
        ["M1", "F1", "M11", "F1"]
    );

    // Names are also compared with the subjects of earlier imports.
    lab.write_file("in.txt", &build_file_with_subjects(&["m11"]));
    lab.assert_fails_with(IMPORT_COMMAND, "m11 and M11");
}

#[test]
fn sessions_without_a_subject_must_be_named_for_each_box() {
    let medpc_text = build_annotated_file(PECK_ARRAY).replace("Subject: P1\n", "");
    let lab = create_import_lab(&medpc_text, TWO_KEY_PROFILE);
    lab.assert_fails_with(
        IMPORT_COMMAND,
        "in.txt:3: this session, in box 2, has no subject; name it with --subject",
    );
    assert_eq!(import_subjects(&lab, "--subject R9"), ["R9"]);

    let box_2_session = build_file_with_subjects(&["0"]);
    let box_3_session = build_file_with_subjects(&[""]).replace("Box: 2", "Box: 3");
    lab.write_file("in.txt", &(box_2_session + &box_3_session));
    lab.assert_fails_with(&format!("{IMPORT_COMMAND} --subject R9"), "boxes 2 and 3");
    assert_eq!(
        import_subjects(&lab, "--subject 2=R9 --subject 3=R8"),
        ["R9", "R8"]
    );
}
