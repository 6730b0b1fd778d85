//! Tests of the format 1 lab, which commit fcec347 wrote.

use super::{ReleaseFixtureDirectory, assert_superset, parse_csv};

const FIXTURE: ReleaseFixtureDirectory = ReleaseFixtureDirectory("format-1");

#[test]
fn it_reads_and_exports_as_it_did() {
    let lab = FIXTURE.copy_lab();
    // The release left head entries out of the rate even where there was nothing else to work.
    let rate = regex::Regex::new(r#"("responses_per_min": |"values": \[\s+)0\.0\b"#).unwrap();
    for (name, command) in [
        ("verify", "verify data"),
        ("today", "today --data data"),
        ("review", "review data --date 2026-06-08"),
        ("matching", "fit matching data"),
        ("averaging", "fit averaging data"),
        ("rl", "fit rl data"),
    ] {
        let expected = rate
            .replace_all(&FIXTURE.read_expected(&format!("{name}.json")), "${1}12")
            .into_owned();
        let expected = serde_json::from_str(&expected).unwrap();
        // The release closed a trend up over an excluded session, where there is now a gap.
        let actual = lab
            .run_json(command)
            .to_string()
            .replace("[0.88,null]", "[0.88]");
        assert_superset(&serde_json::from_str(&actual).unwrap(), &expected, name);
    }
    for format in ["sessions", "trials", "days"] {
        let actual = lab.run_ok(&format!("export data --format {format} --out -"));
        assert_superset(
            &parse_csv(&actual),
            &parse_csv(&FIXTURE.read_expected(&format!("{format}.csv"))),
            format,
        );
    }
    assert_eq!(
        lab.run_ok("export data --format medpc --out -"),
        FIXTURE.read_expected("medpc.txt")
    );
    assert_eq!(
        lab.run_ok("log data/R1/2026-06-08_181741 --all"),
        FIXTURE.read_expected("log.txt")
    );
    assert_eq!(
        lab.run_json("report data")["failures"],
        serde_json::json!([])
    );
}

#[cfg(target_os = "linux")]
#[test]
fn its_open_session_resumes_and_its_chambers_keep_their_records() {
    use crate::lab::read_event_rows;
    use serde_json::Value;
    use std::fs;

    let lab = FIXTURE.copy_lab();
    let session = lab.resolve_path("data/R2/2026-06-08_181800");
    let before = fs::read(session.join("events.csv")).unwrap();
    let (_board, _daemon) = (
        lab.spawn_virtual_board(2, "--id a2 --seed 1 --speed 20"),
        lab.spawn_daemon(),
    );

    let waiting = |it: &Value| it["session"]["alarms"].to_string().contains("interrupted");
    let chamber = lab.wait_for_chamber_status(2, "it to wait for the operator", waiting);
    assert_eq!(chamber["tested"]["failures"][0], "left_lever gave no input");
    assert_eq!(lab.run_json("hoppers")[0]["left"], 500 - 11 - 8 - 7);

    lab.run_ok("resume 2");
    let closed = lab.wait_for_session_close_and_fits(2);
    assert_eq!(closed["summary"]["ending"], "time");
    assert_eq!(closed["summary"]["clock_s"], 120.0);
    assert!(
        fs::read(session.join("events.csv"))
            .unwrap()
            .starts_with(&before)
    );
    assert_eq!(read_event_rows(&session, "resumed").len(), 1);
    lab.run_ok("verify data");
}
