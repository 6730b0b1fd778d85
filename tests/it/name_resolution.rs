//! Tests how the names of protocols, wirings and subjects map to files.

use crate::lab::TestLab;
use std::fs;

const PROTOCOL: &str = "ends.after = '1 min'
states.wait = { hold = ['left_lever'], when = { after = '10 s', deliver.feeder = 1 } }";

#[test]
fn a_protocol_named_without_its_path_runs_on_the_labs_own_wiring() {
    let built_in = include_str!("../../hardware/wirings/two_lever.toml");
    // The second name also belongs to a built-in wiring, which must not be used instead.
    for wiring_name in ["w", "two_lever"] {
        let lab = TestLab::new(0, "");
        let wiring = format!("{built_in}# Edited.\n");
        lab.write_file(&format!("wirings/{wiring_name}.toml"), &wiring);
        lab.write_file(
            "protocols/p.toml",
            &format!("wiring = '{wiring_name}'\n{PROTOCOL}"),
        );

        lab.run_ok("check p");
        assert_eq!(
            lab.run_ok("explain p"),
            lab.run_ok("explain protocols/p.toml")
        );
        let session = lab.run_json("simulate p --data data");
        let directory = lab.resolve_path(session["folder"].as_str().unwrap());
        assert_eq!(
            fs::read_to_string(directory.join("wiring.toml")).unwrap(),
            wiring
        );
    }
}

#[test]
fn a_subject_stored_under_a_windows_device_name_keeps_one_history() {
    let lab = TestLab::new(0, "");
    lab.write_file("p.toml", PROTOCOL);
    lab.run_ok("simulate p.toml --subject CON --data data --date 2026-03-02");
    lab.run_ok("weigh CON 300 --date 2026-03-02 --data data");
    let expected_export = lab.run_ok("export data --format sessions --out -");

    // Release 0.2.0 did not encode this name.
    fs::rename(lab.resolve_path("data/%43ON"), lab.resolve_path("data/CON")).unwrap();
    assert_eq!(
        lab.run_ok("export data --format sessions --out -"),
        expected_export
    );
    lab.run_ok("simulate p.toml --subject CON --data data --date 2026-03-03");
    lab.assert_fails_with("weigh CON 30 --date 2026-03-03 --data data", "300");
    assert!(!lab.resolve_path("data/%43ON").exists());
    assert_eq!(
        lab.run_ok("export data/CON --format sessions --out -")
            .lines()
            .count(),
        3
    );

    lab.run_ok("import data --data other");
    let joined_export = lab.run_ok("export other --format sessions --out -");
    assert_eq!(
        joined_export,
        lab.run_ok("export data --format sessions --out -")
    );
    lab.assert_fails_with("weigh CON 30 --date 2026-03-03 --data other", "300");
}
