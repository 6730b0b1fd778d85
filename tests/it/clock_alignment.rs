//! Tests `operant align` against simulated recorders whose clocks are known.

use crate::lab::TestLab;
use itertools::Itertools;
use operant_session::log::LOG_HEADER_LINE;
use serde_json::Value;
use std::fs;

/// Returns the times of sync pulses between `start_s` and `end_s`, 0.5 s to 9.5 s apart.
fn generate_pulse_times(seed: u64, start_s: f64, end_s: f64) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut times = Vec::new();
    let mut time = start_s;
    loop {
        time = ((time + 0.5 + 9.0 * rng.f64()) * 1e6).round() / 1e6;
        if time >= end_s {
            return times;
        }
        times.push(time);
    }
}

/// Returns a lab whose session `s` logs `pulse_trains`, with a board reset between the trains.
fn create_lab_with_pulses(pulse_trains: &[&[f64]]) -> TestLab {
    let mut log = LOG_HEADER_LINE.to_owned();
    for (train_index, times) in pulse_trains.iter().enumerate() {
        let boot_time = times[0] - 0.1;
        let boot_detail = if train_index > 0 { "reset" } else { "" };
        log += &format!("{boot_time:.6},board,boot,1,{boot_detail},0.000000,\n");
        for time in *times {
            log += &format!("{time:.6},sync,,1,,0.000000,\n");
        }
    }
    let lab = TestLab::new(0, "");
    lab.write_file("s/events.csv", &log);
    lab
}

/// Aligns session `s` with the pulses in `recorder_csv`, and returns the JSON `stretches`.
fn compute_alignment_segments(lab: &TestLab, recorder_csv: &str, options: &str) -> Value {
    lab.write_file("p.csv", recorder_csv);
    lab.run_json(&format!("align s p.csv {options}"))["stretches"].take()
}

/// Converts a session time to the clock of a camera that starts 700 s late and runs 0.1% fast.
fn convert_to_camera_time(session_time: f64) -> f64 {
    (session_time - 700.0) * 1.001
}

#[test]
fn a_late_recording_with_missing_and_spurious_pulses_is_aligned_to_within_a_frame() {
    const SPURIOUS_TIMES: [f64; 3] = [33.3, 1000.0, 2222.2];

    for seed in 0..30 {
        let pulse_times = generate_pulse_times(seed, 0.0, 3600.0);
        let lab = create_lab_with_pulses(&[&pulse_times]);
        // The camera has a five-minute gap, and misses a quarter of the other pulses.
        let mut rng = fastrand::Rng::with_seed(seed + 99);
        let mut recorded_times = Vec::new();
        for &session_time in &pulse_times {
            let time = convert_to_camera_time(session_time);
            let is_recording = time > 0.0 && !(900.0..1200.0).contains(&time);
            if is_recording && rng.f64() > 0.25 {
                recorded_times.push(time);
            }
        }
        let frames = recorded_times
            .iter()
            .chain(&SPURIOUS_TIMES)
            .map(|time| (time * 30.0).round())
            .join("\r\n");

        let stretches = compute_alignment_segments(
            &lab,
            &format!("Frame\r\n{frames}"),
            "--rate 30 --out e.csv",
        );

        let fit = &stretches[0]["fit"];
        let matched_count = fit["matched"].as_u64().unwrap() as usize;
        assert!(
            matched_count >= recorded_times.len() - 3,
            "seed {seed}: {fit}"
        );
        let aligned_events = fs::read_to_string(lab.resolve_path("e.csv")).unwrap();
        for line in aligned_events.lines().skip(1) {
            let mut cells = line.split(',');
            let camera_time: f64 = cells.next().unwrap().parse().unwrap();
            let session_time: f64 = cells.next().unwrap().parse().unwrap();
            let error_s = camera_time - convert_to_camera_time(session_time);
            assert!(error_s.abs() < 0.01, "seed {seed}: {line}");
        }
    }
}

#[test]
fn each_side_of_a_board_reset_has_its_own_fit() {
    const OFFSETS_S: [f64; 2] = [5.0, 7.5];
    let before_reset = generate_pulse_times(1, 0.0, 600.0);
    let after_reset = generate_pulse_times(2, 610.0, 1500.0);
    let unrecorded = generate_pulse_times(3, 1510.0, 1700.0);
    let lab = create_lab_with_pulses(&[&before_reset, &after_reset, &unrecorded]);

    let mut recorded_times = before_reset
        .iter()
        .map(|time| time + OFFSETS_S[0])
        .collect_vec();
    recorded_times.extend(after_reset.iter().map(|time| time + OFFSETS_S[1]));
    // One file has semicolons and decimal commas; the other lists both edges of each pulse.
    let mut semicolon_csv = "n;TTL".to_owned();
    let mut both_edges_csv = String::new();
    for time in recorded_times {
        semicolon_csv += &format!("\n1;{time:.6}").replace('.', ",");
        both_edges_csv += &format!("{time:.6}\n{:.6}\n", time + 0.05);
    }

    for (csv, options) in [(semicolon_csv, "--column time_s=TTL"), (both_edges_csv, "")] {
        let stretches = compute_alignment_segments(&lab, &csv, options);

        for (index, expected_offset) in OFFSETS_S.into_iter().enumerate() {
            let fit = &stretches[index]["fit"];
            assert!((fit["offset_s"].as_f64().unwrap() - expected_offset).abs() < 1e-5);
            assert!(fit["worst_misfit_s"].as_f64().unwrap() < 1e-5);
        }
        assert_eq!(stretches[2]["fit"], Value::Null);
    }
}

#[test]
fn pulses_from_another_session_are_rejected() {
    let lab = create_lab_with_pulses(&[&generate_pulse_times(0, 0.0, 7200.0)]);

    for seed in 1..60 {
        let duration_s = [80.0, 300.0, 7200.0][seed as usize % 3];
        let unrelated_times = generate_pulse_times(seed, 0.0, duration_s);
        lab.write_file("p.csv", &unrelated_times.iter().join("\n"));
        lab.assert_fails_with("align s p.csv --out e.csv", "wrong session");
    }

    assert!(!lab.resolve_path("e.csv").exists());
}
