//! Yoked designs, in which a subject receives the reinforcers that its master earns.

use super::{format_session_days_of_month, list_session_directories, read_summary_values};
use crate::lab::{TestLab, read_event_rows, wait_until};
use itertools::Itertools;
use std::fs;
use std::path::Path;

/// A protocol that delivers two pellets each second, and six in a session of the default length.
const MASTER_PROTOCOL: &str = "ends.after = 'length'
params.length = '3.5 s'
schedules.free.FT = '1 s'
states.a.when = { earned = 'free', deliver.feeder = 2 }";

const YOKED_PROTOCOL: &str = "ends.if = 'master.ended'
schedules.master.yoked = true
states.a.when = { earned = 'master', deliver.feeder = 'master.last' }";

const STUDY: &str = "name = 's'
subjects = ['M', 'Y', 'Z']
chambers = [1, 2, 3]
yoking.sets = [['M', 'Y', 'Z']]
phases.training = { protocol = 'master' }
phases.yoked = { protocol = 'master', yoked_protocol = 'yoked', sessions = 3 }";

const TRAINING_PHASE: &str = "phases.training = { protocol = 'master' }";

/// The volume and drug mass of a session's infusions, as written in its summary.
#[derive(Debug, PartialEq)]
struct InfusionTotals {
    ml: String,
    mg: String,
}

fn create_lab(chamber_count: usize) -> TestLab {
    let lab = TestLab::new(chamber_count, "");
    lab.write_file("protocols/master.toml", MASTER_PROTOCOL);
    lab.write_file("protocols/yoked.toml", YOKED_PROTOCOL);
    lab
}

/// Returns the time in seconds of each feeder pulse.
fn read_pellet_times(session_directory: &Path) -> Vec<f64> {
    read_event_rows(session_directory, "output")
        .into_iter()
        .filter(|(_, device, level)| device == "feeder" && level == "1")
        .map(|(time_s, _, _)| time_s)
        .collect()
}

fn read_infusion_totals(lab: &TestLab, subject: &str) -> InfusionTotals {
    InfusionTotals {
        ml: read_summary_values(lab, subject, "/given/pump/ml").remove(0),
        mg: read_summary_values(lab, subject, "/given/pump/mg").remove(0),
    }
}

/// Returns the pellet count of the session in `chamber`, or `None` if there is no session.
fn get_pellet_count(lab: &TestLab, chamber: usize) -> Option<u64> {
    lab.get_chamber_status(chamber)["session"]["pellets"].as_u64()
}

fn wait_for_pellets(lab: &TestLab, chamber: usize, min_count: u64) {
    wait_until(&format!("{min_count} pellets"), || {
        get_pellet_count(lab, chamber).filter(|&count| count >= min_count)
    });
}

#[test]
fn simulated_yoked_set_stays_synchronized_when_a_member_misses_a_day() {
    let lab = create_lab(0);
    lab.write_file("studies/s.toml", STUDY);

    lab.run_ok("simulate s --data data --date 2026-03-01 --fault Z:1:missed --fault M:3:missed");

    lab.run_ok("verify data");
    assert_eq!(format_session_days_of_month(&lab, "M"), "01 03 05 06");
    assert_eq!(format_session_days_of_month(&lab, "Y"), "01 03 05 06");
    assert_eq!(format_session_days_of_month(&lab, "Z"), "02 03 05 06");
    let master_times = read_pellet_times(&list_session_directories(&lab, "M")[2]);
    let yoked_times = read_pellet_times(&list_session_directories(&lab, "Z")[2]);
    assert_eq!(master_times.len(), 6);
    for (master_time, yoked_time) in master_times.iter().zip_eq(yoked_times) {
        assert!((master_time - yoked_time).abs() < 1e-3);
    }
}

#[test]
fn yoked_subject_receives_the_masters_dose_or_vehicle() {
    let lab = create_lab(0);

    lab.run_ok("simulate yoked_triads --data data --days 1 --set session_length=5min");

    let master = read_infusion_totals(&lab, "M1");
    let saline = read_infusion_totals(&lab, "S1");
    assert_eq!(read_infusion_totals(&lab, "Y1"), master);
    assert_eq!(saline.ml, master.ml);
    assert_eq!(saline.mg, "0.0");
    assert_ne!(master.mg, "0.0");

    let study = include_str!("../../../protocols/studies/yoked_triads.toml");
    for (from, to, expected_error) in [
        (
            "master = {}",
            "master = { dose = 0.9 }",
            "nothing does for Y1",
        ),
        ("vehicle = true", "drug = false", "no such parameter"),
    ] {
        lab.write_file("s.toml", &study.replace(from, to));
        lab.assert_fails_with("check s.toml", expected_error);
    }

    // A subject whose master has died can join another set.
    let merged_sets = study.replace(
        r#"["M1", "Y1", "S1"], ["M2", "Y2", "S2"]"#,
        r#"["M1", "Y1", "S1", "Y2"]"#,
    );
    lab.write_file(
        "s.toml",
        &(merged_sets + "[subject.Y2]\ngroup = 'yoked_drug'"),
    );
    lab.run_ok("check s.toml");
}

#[test]
fn yoking_works_across_device_kinds_and_a_stopped_pair_is_excluded_from_means() {
    let lab = create_lab(2);
    lab.write_file(
        "wirings/dipper.toml",
        "devices.feeder = { kind = 'dipper', output = 1, pulse = '50 ms', every = '100 ms' }",
    );
    let rack = fs::read_to_string(lab.resolve_path("rack.toml")).unwrap();
    lab.write_file("rack.toml", &rack.replacen("two_lever", "dipper", 1));
    let pair_study = STUDY
        .replace(", 'Z'", "")
        .replace(", 3]", "]")
        .replace(TRAINING_PHASE, "");
    lab.write_file("studies/s.toml", &pair_study);
    let _boards = [1, 2].map(|chamber| lab.spawn_virtual_board(chamber, ""));
    let _daemon = lab.spawn_daemon();

    // The first pair of sessions is stopped early, and the second is complete.
    lab.start_session("2 --subject Y");
    lab.start_session("1 --subject M --set length=1h");
    wait_for_pellets(&lab, 2, 2);
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);
    lab.wait_for_session_close_and_fits(2);
    lab.start_session("2 --subject Y --override again");
    lab.start_session("1 --subject M --override again");
    lab.wait_for_session_close_and_fits(1);
    lab.wait_for_session_close_and_fits(2);

    let output = lab.run_unchecked("summarise data --measure feeder.pulses --csv");
    assert_eq!(output.stdout, b"n,mean,sem\n2,6.0,0.0\n");
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("Left out 1 session (its master's session ended early): Y/"));
    let review = lab.run_ok("review data");
    assert!(review.contains("its master's session ended early"));

    lab.start_session("2 --subject P --protocol yoked --yoke 1 --override test");
    lab.assert_fails_with(
        "start 1 --subject Q --protocol master --override test",
        "P, in chamber 2, would get nothing",
    );
}

#[test]
fn squad_starts_its_triad_together_and_yoked_logs_replay_without_the_masters() {
    let lab = create_lab(3);
    lab.write_file("studies/s.toml", &STUDY.replace(TRAINING_PHASE, ""));
    let _boards = [1, 2, 3].map(|chamber| lab.spawn_virtual_board(chamber, ""));
    let _daemon = lab.spawn_daemon();
    lab.assert_fails_with(
        "start 1 --subject M",
        "Y, which is yoked to it, must be started first",
    );

    lab.run_ok("start --squad 1");

    for chamber in [1, 2, 3] {
        assert_eq!(
            lab.wait_for_session_close_and_fits(chamber)["summary"]["pellets"],
            6
        );
    }
    fs::remove_dir_all(lab.resolve_path("data/M")).unwrap();
    lab.run_ok("verify data");
}

#[test]
fn yoked_session_receives_only_earned_reinforcers_and_ends_with_its_master() {
    let lab = create_lab(2);
    let master_board = lab.spawn_virtual_board(1, "");
    let _yoked_board = lab.spawn_virtual_board(2, "");
    let _daemon = lab.spawn_daemon();
    lab.assert_fails_with("start 2 --subject Y --protocol yoked --yoke 2", "itself");
    lab.assert_fails_with(
        "start 2 --subject Y --protocol yoked --yoke 9",
        "no chamber 9",
    );
    let yoked_session = lab.start_session("2 --subject Y --protocol yoked --yoke 1");
    let master_session = lab.start_session("1 --subject M --protocol master --set length=1h");
    wait_for_pellets(&lab, 2, 2);

    // Neither a pause nor the operator's pellet delivers anything to the yoked subject.
    lab.run_ok("pause 1");
    lab.run_ok("resume 1");
    lab.run_ok("feed 1");
    let count_after_feed = get_pellet_count(&lab, 2).unwrap();
    wait_for_pellets(&lab, 2, count_after_feed + 3);

    // The yoked session continues while the master's board is disconnected.
    drop(master_board);
    lab.wait_for_chamber_status(1, "the disconnection", |status| {
        status["state"] != "running"
    });
    assert_eq!(lab.get_chamber_status(2)["state"], "running");

    lab.run_ok("stop 1");
    assert_eq!(
        lab.wait_for_session_close_and_fits(2)["summary"]["ending"],
        "condition"
    );
    lab.wait_for_session_close_and_fits(1);
    // A reinforcer is two pellets, and the last one may be incomplete.
    let earned_pellet_count = 2 * read_event_rows(&master_session, "earned").len();
    let yoked_pellet_count = read_pellet_times(&yoked_session).len();
    assert!((earned_pellet_count - 2..=earned_pellet_count).contains(&yoked_pellet_count));
    lab.run_ok("verify data");
}
