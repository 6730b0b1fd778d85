//! Variables whose final value in one session is the initial value in the next.

use super::{get_today_entry, list_session_directories, read_header_values, read_summary_values};
use crate::lab::TestLab;
use serde_json::Value;

/// A protocol that adds 1.5 s to `delay` in each session.
const STAIRCASE_PROTOCOL: &str = "name = 'Staircase'
variables.delay = { default = '6 s', carry = true }
ends.after = '1 s'
states.a = { set = { delay = 'delay + 1.5 s' } }";

/// Returns a lab with a study of one subject, R1, whose file ends with `study_keys`.
fn create_lab(study_keys: &str) -> TestLab {
    let lab = TestLab::new(1, "");
    lab.write_file("protocols/p.toml", STAIRCASE_PROTOCOL);
    lab.write_file(
        "studies/s.toml",
        &format!("name = 's'\nsubjects = ['R1']\n{study_keys}"),
    );
    lab
}

fn get_carried_value(lab: &TestLab) -> Value {
    lab.run_json("carry R1")[0]["value"].take()
}

fn run_complete_session(lab: &TestLab) {
    lab.start_session("1 --subject R1 --override again");
    lab.wait_for_session_close_and_fits(1);
}

/// Starts a session, checks that `carry` is rejected while it runs, and stops it early.
fn run_stopped_session_checking_carry(lab: &TestLab) {
    lab.start_session("1 --subject R1 --override again --set length=1h");
    lab.assert_fails_with("carry R1 delay=3s --reason early", "in a session now");
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);
}

#[test]
fn value_carries_across_phases_unless_a_phase_sets_it() {
    let lab = create_lab(
        "phases.a = { protocol = 'p', sessions = 2 }
        phases.b = { protocol = 'p' }
        phases.c = { protocol = 'p', sessions = 2, set.delay = '1 s' }",
    );

    lab.run_ok("simulate s --data data");

    let delays = read_header_values(&lab, "R1", "/params/delay/value");
    assert_eq!(delays, ["6 s", "7.5 s", "9 s", "1 s", "2.5 s"]);
    let sources = read_header_values(&lab, "R1", "/params/delay/from");
    let directories = list_session_directories(&lab, "R1");
    let first_session_name = directories[0].file_name().unwrap().display();
    assert_eq!(
        sources[1],
        format!("carried from session {first_session_name}")
    );
    assert_eq!(sources[3], "phase c");
    lab.run_ok("verify data");
}

#[test]
fn excluded_or_stopped_session_carries_no_value_and_the_operator_can_set_one() {
    let lab = create_lab("phases.a = { protocol = 'p', sessions = 20 }");
    let protocol = STAIRCASE_PROTOCOL.replace("= '1 s'", "= 'length'");
    lab.write_file(
        "protocols/p.toml",
        &format!("params.length = '1 s'\n{protocol}"),
    );
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    assert_eq!(get_carried_value(&lab), "6 s");
    run_complete_session(&lab);
    run_stopped_session_checking_carry(&lab);
    assert_eq!(get_carried_value(&lab), "7.5 s");

    run_complete_session(&lab);
    assert_eq!(get_carried_value(&lab), "9 s");
    lab.run_ok("exclude R1 --reason sick");
    assert_eq!(get_carried_value(&lab), "7.5 s");

    lab.assert_fails_with("carry R1 dealy=3s --reason slip", "did you mean delay");
    lab.assert_fails_with("carry R1 delay=3 --reason slip", "unit");
    lab.run_ok("carry R1 delay=20s --reason restart");
    run_stopped_session_checking_carry(&lab);
    assert_eq!(get_carried_value(&lab), "20 s");
    run_complete_session(&lab);
    assert_eq!(get_carried_value(&lab), "21.5 s");
    lab.run_ok("verify data");
}

#[test]
fn excluded_session_carries_its_value_if_count_excluded_is_set() {
    let lab = create_lab("count_excluded = true\nphases.a = { protocol = 'p', sessions = 2 }");
    lab.run_ok("simulate s --data data");

    lab.run_ok("exclude R1 --data data --reason sick");
    lab.run_ok("repeat R1 a --data data --reason more");

    assert_eq!(get_today_entry(&lab, 0)["settings"][0], "delay=9 s");
}

#[test]
fn value_carries_between_simulated_sessions_outside_a_study() {
    let lab = create_lab("phases.a.protocol = 'p'");

    lab.run_ok("simulate p --data data --sessions 3 --subject X --set delay=1s");

    assert_eq!(
        read_summary_values(&lab, "X", "/carried/delay"),
        ["2.5 s", "4 s", "5.5 s"]
    );
}
