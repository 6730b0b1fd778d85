//! Tests that a MED-PC export preserves a session's events.

use super::{
    IMPORT_COMMAND, PECK_ARRAY, TWO_KEY_PROFILE, build_annotated_file, create_import_lab,
    get_session_directory, import_session,
};
use crate::lab::{TestLab, read_event_rows};
use itertools::Itertools;
use std::fs;
use std::path::Path;

/// Returns the rows of one `kind`, with times truncated to the export's resolution of 1 ms.
fn read_rows_in_milliseconds(directory: &Path, kind: &str) -> Vec<(u64, String, String)> {
    read_event_rows(directory, kind)
        .into_iter()
        .map(|(time_s, name, value)| ((time_s * 1e6).round() as u64 / 1000, name, value))
        .collect()
}

/// Returns the pellet count of each nonempty delivery.
fn read_delivery_sizes(directory: &Path) -> Vec<String> {
    read_event_rows(directory, "deliver")
        .into_iter()
        .filter(|(_, name, size)| name == "feeder" && size != "0")
        .map(|(_, _, size)| size)
        .collect()
}

#[test]
fn an_export_imports_as_the_same_events_and_its_format_is_detected() {
    for protocol in ["concurrent_vi", "risky_choice"] {
        let lab = TestLab::new(0, "");
        let original = lab.run_json(&format!(
            "simulate {protocol} --data ours --seed 3 --time-ceiling 6min"
        ));

        lab.run_ok("export ours --format medpc --out in.txt");
        lab.write_file("p.toml", &lab.run_ok("import --default-profile"));
        let imported = import_session(&lab);

        let original_directory = get_session_directory(&lab, &original);
        let imported_directory = get_session_directory(&lab, &imported);
        for kind in ["input", "output"] {
            let expected = read_rows_in_milliseconds(&original_directory, kind);
            assert!(expected.len() > 20);
            assert_eq!(
                read_rows_in_milliseconds(&imported_directory, kind),
                expected
            );
        }
        assert_eq!(
            imported["summary"]["pellets"],
            original["summary"]["pellets"]
        );
        assert_eq!(
            read_delivery_sizes(&imported_directory),
            read_delivery_sizes(&original_directory)
        );

        let import_into_source = lab.run_json("import in.txt --profile p.toml --data ours");
        assert_eq!(
            import_into_source["sessions"][0]["outcome"],
            "already_there"
        );
        let draft_profile = lab.run_ok("import in.txt");
        assert!(draft_profile.contains("packing = \"time.code\"\nunit = \"1 ms\""));
    }
}

#[test]
fn an_export_uses_the_profiles_codes_and_omits_a_device_only_on_request() {
    const EXPORT_COMMAND: &str = "export data --format medpc --profile p.toml --out out.txt";
    let lab = create_import_lab(&build_annotated_file(PECK_ARRAY), TWO_KEY_PROFILE);
    lab.run_ok(IMPORT_COMMAND);

    lab.run_ok(EXPORT_COMMAND);

    let exported = fs::read_to_string(lab.resolve_path("out.txt")).unwrap();
    let expected_array =
        "A: 0: 100.130 250.990 250.120 250.540 300.120 5: 400.130 400.640 60000.020";
    assert!(
        exported
            .split_whitespace()
            .join(" ")
            .ends_with(expected_array),
        "{exported}"
    );

    let profile_without_hopper = TWO_KEY_PROFILE.replace("hopper", "feeder");
    lab.write_file("p.toml", &profile_without_hopper);
    lab.assert_fails_with(EXPORT_COMMAND, "has no code for hopper");
    lab.write_file(
        "p.toml",
        &format!("omit = 'hopper'{profile_without_hopper}"),
    );
    lab.run_ok(EXPORT_COMMAND);
}
