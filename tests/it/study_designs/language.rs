//! Protocol features that study designs use: flashes, periods, draws and the time of day.

use super::list_session_directories;
use crate::lab::{TestLab, read_event_rows};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Simulates and verifies `protocol` with a 50 ms press of the left key at each of `press_times_s`.
///
/// Returns the lab and the session's directory.
fn simulate_presses(protocol: &str, press_times_s: &[f64]) -> (TestLab, PathBuf) {
    let mut inputs = String::from("time_s,name,value\n");
    for time_s in press_times_s {
        inputs += &format!("{time_s},left_key,1\n{},left_key,0\n", time_s + 0.05);
    }
    let lab = TestLab::new(0, "");
    lab.write_file("p.toml", protocol);
    lab.write_file("in.csv", &inputs);
    let result = lab.run_json("simulate p.toml --data data --seed 1 --inputs in.csv");
    lab.run_ok("verify data");
    let session_directory = lab.resolve_path(result["folder"].as_str().unwrap());
    (lab, session_directory)
}

/// Returns the times in seconds, rounded to 10 ms, at which the output of `device` changed.
fn read_output_edge_times_s(session_directory: &Path, device: &str) -> Vec<f64> {
    read_event_rows(session_directory, "output")
        .into_iter()
        .filter(|(_, name, _)| name == device)
        .map(|(time_s, _, _)| (time_s * 100.0).round() / 100.0)
        .collect()
}

/// Returns the output of `operant explain`, with each run of whitespace replaced by one space.
fn explain_protocol(lab: &TestLab, protocol: &str) -> String {
    let output = lab.run_ok(&format!("explain {protocol}"));
    output.split_whitespace().join(" ")
}

#[test]
fn flash_ends_with_its_state_and_hold_follows_its_condition() {
    let protocol = "ends.after = '6 s'
        [states.cue]
        hold = 'house_light if left_key.responses_in_state == 1'
        flash = { right_key = { every = '1 s', pulse = '0.25 s' } }
        when = { after = '3.1 s', goto = 'dark' }
        [states.dark]";

    let (_lab, session) = simulate_presses(protocol, &[0.5, 2.0]);

    assert_eq!(
        read_output_edge_times_s(&session, "right_key"),
        [0.0, 0.25, 1.0, 1.25, 2.0, 2.25, 3.0, 3.1]
    );
    assert_eq!(
        read_output_edge_times_s(&session, "house_light"),
        [0.5, 2.0]
    );
}

#[test]
fn responses_are_counted_by_trial_by_state_and_by_period() {
    let protocol = "ends.trials = 2
        periods.late = ['b', 'c']
        states.a = { trial = 'begin', when = { after = '1 s', goto = 'b' } }
        states.b = { when = { after = '1 s', goto = 'c' } }
        states.c = { when = { after = '1 s', trial = 'record', goto = 'a' } }
        [columns]
        all = 'left_key.responses_in_trial'
        last = 'left_key.responses_in_state'
        late = 'left_key.responses_in_late'
        ever = 'left_key.total_in_a'";

    // States a, b and c have 1, 2 and 1 presses in trial 1, and 2, 0 and 3 in trial 2.
    let (_lab, session) =
        simulate_presses(protocol, &[0.2, 1.2, 1.4, 2.5, 3.2, 3.4, 5.1, 5.3, 5.5]);

    let rows = read_event_rows(&session, "column");
    let values = rows.iter().map(|(_, _, value)| value).join(" ");
    assert_eq!(values, "4 1 3 1 5 3 3 3");
}

#[test]
fn continuous_draws_have_the_expected_mean_variance_and_minimum() {
    struct Distribution {
        column: &'static str,
        mean: f64,
        standard_deviation: f64,
        minimum: f64,
    }
    let protocol = "ends.trials = 4000
        variables = { u = 0, n = 0, e = '0 s' }
        draws.u = { into = 'u', uniform = [2, 6] }
        draws.n = { into = 'n', normal = 10, sd = 2 }
        draws.e = { into = 'e', exponential = '3 s', within = ['1 s', '1 h'] }
        states.a = { trial = 'begin', draw = ['u', 'n', 'e'], when = { after = '1 s', trial = 'record', goto = 'a' } }
        columns = { u = 'u', n = 'n', e = 'e' }";
    let distributions = [
        Distribution {
            column: "u",
            mean: 4.0,
            standard_deviation: 4.0 / 12f64.sqrt(),
            minimum: 2.0,
        },
        Distribution {
            column: "n",
            mean: 10.0,
            standard_deviation: 2.0,
            minimum: 0.0,
        },
        // The exponential is memoryless, so truncation at 1 s shifts it by 1 s.
        Distribution {
            column: "e",
            mean: 4.0,
            standard_deviation: 3.0,
            minimum: 1.0,
        },
    ];

    let (_lab, session) = simulate_presses(protocol, &[1.5]);

    let rows = read_event_rows(&session, "column");
    for expected in distributions {
        let mut z_sum = 0.0;
        let mut z_squared_sum = 0.0;
        for (_, column, text) in &rows {
            if column != expected.column {
                continue;
            }
            let value: f64 = text.parse().unwrap();
            assert!(value >= expected.minimum);
            let z_score = (value - expected.mean) / expected.standard_deviation;
            z_sum += z_score;
            z_squared_sum += z_score.powi(2);
        }
        assert!((z_sum / 4000.0).abs() < 0.06, "{}", expected.column);
        assert!(
            (z_squared_sum / 4000.0 - 1.0).abs() < 0.15,
            "{}",
            expected.column
        );
    }
}

#[test]
fn light_cycle_follows_the_time_of_day() {
    let lab = TestLab::new(0, "");
    let protocol = "ends.after = '5 h'
states.a.hold = 'house_light if time_of_day >= 10 h and time_of_day < 12.5 h'";
    lab.write_file("protocols/p.toml", protocol);
    lab.write_file(
        "studies/s.toml",
        "name = 's'\nsubjects = ['R1']\nphases.p.protocol = 'p'",
    );

    lab.run_ok("simulate s --data data");

    lab.run_ok("verify data");
    // A simulated study starts at 09:00.
    let session = &list_session_directories(&lab, "R1")[0];
    assert_eq!(
        read_output_edge_times_s(session, "house_light"),
        [3600.0, 12600.0]
    );
}

#[test]
fn explain_describes_shocks_counters_columns_and_holds_in_prose() {
    let lab = TestLab::new(0, "");
    let conditional_hold = "ends.after = '1 s'
roles.a = 'house_light'
states.a.hold = ['a', 'house_light', 'left_key if pellets > 2']";
    lab.write_file("p.toml", conditional_hold);

    for (protocol, expected) in [
        ("sidman_avoidance", "gave 1 shock"),
        ("five_choice", "“premature” rose by 1"),
        (
            "two_step",
            "“went right” recorded whether the device last responded on was the right lever",
        ),
        (
            "p.toml",
            "the house light was on, and the left key light was on \
             while the number of pellets so far was over 2.",
        ),
    ] {
        assert!(
            explain_protocol(&lab, protocol).contains(expected),
            "{protocol}"
        );
    }
}
