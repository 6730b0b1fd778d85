//! Checks device limits, and the handling of pending pulses.

use super::{
    SimulatedSession, WIRING, build_left_presses, create_lab, simulate_and_verify_session,
};
use crate::lab::{TestLab, read_event_rows, wait_until};

#[test]
fn a_shock_train_stops_at_the_end_of_the_session() {
    let protocol = "ends.after = '15 s'
        [states.shock]
        deliver = { shocker = 30 }
        when = [{ response = 'left', goto = 'safe' }]
        [states.safe]\n";

    let session =
        simulate_and_verify_session(&create_lab(protocol), &build_left_presses([10.2]), "");

    let shocks = session.read_activations("shocker");
    assert_eq!(shocks.len(), 16);
    assert_eq!(shocks.last(), Some(&(15.0, 15.0)));
    assert_eq!(session.summary["ending"], "time");
}

#[test]
fn cancelling_a_train_unblocks_the_state_that_waits_for_it() {
    let protocol = "start = ['wait', 'escape']
        [states.wait]
        deliver.shocker = 30
        when = [{ delivered = true, goto = 'end' }]
        [states.escape]
        when = [{ response = 'left', cancel = 'shocker' }]";

    let session =
        simulate_and_verify_session(&create_lab(protocol), &build_left_presses([10.2]), "");

    assert_eq!(
        session.read_activations("shocker").pop(),
        Some((10.0, 10.2))
    );
    assert_eq!(session.count_pulses("cancelled"), 19);
    assert_eq!(session.summary["duration_s"], serde_json::json!(10.2));
    assert_eq!(session.summary["undelivered"], serde_json::json!({}));
}

#[test]
fn overlapping_shocks_are_dropped_and_none_follows_perfect_avoidance() {
    let protocol = "ends.after = '200 s'
        [states.shocked]
        deliver.shocker = 1
        when = [{ response = 'left', goto = 'safe' }, { after = '0.35 s', goto = 'shocked' }]
        [states.safe]
        when = [{ response = 'left', goto = 'safe' }, { after = '20 s', goto = 'shocked' }]";
    let presses = build_left_presses((3..20).map(|index| f64::from(index) * 10.0));

    let session = simulate_and_verify_session(&create_lab(protocol), &presses, "");

    // Before the first press at 30 s, every second request arrives during a 0.5 s shock.
    let shocks = session.read_activations("shocker");
    assert_eq!(shocks.last(), Some(&(29.4, 29.9)));
    assert_eq!(shocks.len(), 43);
    assert_eq!(session.count_pulses("dropped"), 43);
    assert_eq!(session.summary["ending"], "time");
}

#[test]
fn a_subject_that_stops_avoiding_reaches_the_activation_limit_and_raises_an_alarm() {
    let lab = TestLab::new(0, "");
    lab.write_file(
        "p.toml",
        include_str!("../../../protocols/sidman_avoidance.toml"),
    );

    let session = simulate_and_verify_session(&lab, &[(5.0, "left_lever")], "");

    let shocks = session.read_activations("shocker");
    assert_eq!(shocks.len(), 100);
    assert_eq!(shocks[0], (25.0, 25.5));
    assert_eq!(session.summary["ending"], "device_limit");
    let alarm = session.get_alarm("ended_early");
    assert_eq!(alarm.time_s, 525.0);
    assert!(
        alarm.detail.contains("shocker had come on as often"),
        "{}",
        alarm.detail
    );
    assert_eq!(session.summary["given"]["shocker"]["on_s"], 50.0);
}

#[test]
fn a_held_shocker_is_cut_off_and_ends_the_session() {
    let lab = create_lab("ends.after = '51 min'\n[states.a]\nhold = ['grid', 'cue']");

    let session = simulate_and_verify_session(&lab, &[], "");

    assert_eq!(session.read_activations("grid"), [(0.0, 2.0)]);
    assert_eq!(session.read_activations("cue"), [(0.0, 2.0)]);
    assert_eq!(session.summary["ending"], "device_limit");
    let alarm = session.get_alarm("ended_early");
    assert!(alarm.detail.contains("grid was cut off"));
}

#[test]
fn shocks_separated_by_very_short_gaps_count_as_one_activation() {
    let protocol = "ends.after = '1 min'
        [states.a]
        deliver.grid = { count = 9, pulse = '1.5 s', every = '1.51 s' }";

    let session = simulate_and_verify_session(&create_lab(protocol), &[], "");

    assert_eq!(session.read_activations("grid"), [(0.0, 1.5), (1.51, 2.0)]);
}

fn sum_on_time_s(session: &SimulatedSession, device: &str) -> f64 {
    let activations = session.read_activations(device);
    activations
        .iter()
        .map(|(onset_s, offset_s)| offset_s - onset_s)
        .sum()
}

#[test]
fn the_total_on_time_is_limited_and_a_wiring_overrides_it_per_device() {
    let protocol = "ends.after = '1 h'
        [states.a]
        deliver.grid = { count = 99, pulse = '1.75 s', every = '5 s' }";
    let lab = create_lab(protocol);

    let session = simulate_and_verify_session(&lab, &[], "");
    assert_eq!(sum_on_time_s(&session, "grid"), 60.0);

    lab.write_file(
        "wirings/box.toml",
        &WIRING.replace("output = 4", "output = 4, total_on = '90 s'"),
    );
    let session = simulate_and_verify_session(&lab, &[], "");
    assert_eq!(sum_on_time_s(&session, "grid"), 90.0);
}

#[test]
fn overlapping_laser_trains_do_not_queue_beyond_the_last_press() {
    let protocol = "ends.after = '5 min'
        [states.a]
        when = [{ response = 'left', deliver.laser = 20 }]";
    let presses = build_left_presses((4..244).map(|index| f64::from(index) / 4.0));

    let restarting = simulate_and_verify_session(&create_lab(protocol), &presses, "");
    let pulses = restarting.read_activations("laser");
    assert_eq!(pulses.last(), Some(&(61.7, 61.71)));
    assert_eq!(restarting.summary["ending"], "time");
    let expected_count = restarting.count_pulses("deliver") - restarting.count_pulses("cancelled");
    assert_eq!(pulses.len(), expected_count as usize);

    // A train lasts 1 s, so three of every four of the 240 presses are dropped.
    let protocol = protocol.replace("= 20", "= { count = 20, overlap = 'drop' }");
    let dropping = simulate_and_verify_session(&create_lab(&protocol), &presses, "");
    let pulses = dropping.read_activations("laser");
    assert_eq!(pulses.len(), 1200);
    assert_eq!(pulses.last(), Some(&(60.95, 60.96)));
    assert_eq!(dropping.count_pulses("dropped"), 180 * 20);
}

#[test]
fn a_protocol_fault_stops_all_outputs_immediately() {
    // This protocol loops forever while both levers are down.
    let protocol = "ends.pellets = 20
        [states.a]
        hold = 'cue'
        when = [{ if = 'left.active and right.active', goto = 'b' }]
        [states.b]
        deliver = { feeder = 1, shocker = 5 }
        when = [{ goto = 'a' }]";
    let lab = create_lab(protocol);

    let session = simulate_and_verify_session(&lab, &[(5.0, "left"), (5.05, "right")], "");

    assert_eq!(session.summary["ending"], "fault");
    assert_eq!(session.summary["pellets"], 0);
    assert_eq!(session.read_activations("shocker"), []);
    assert_eq!(session.read_activations("cue"), [(0.0, 5.05)]);
    lab.assert_fails_with(
        "check p.toml",
        "a fault 0:00 into the dry run with all inputs, fast",
    );
}

#[test]
fn a_ceiling_stops_all_outputs_but_a_planned_end_completes_food_delivery() {
    let lab = create_lab("ends.after = '2 s'\n[states.a]\ndeliver = { feeder = 20, laser = 200 }");

    let planned = simulate_and_verify_session(&lab, &[], "");
    assert_eq!(planned.read_activations("feeder").len(), 20);
    let (last_onset_s, _) = planned.read_activations("laser").pop().unwrap();
    assert_eq!(last_onset_s, 2.0);

    let time_limited = simulate_and_verify_session(&lab, &[], "--time-ceiling 1s");
    assert_eq!(time_limited.read_activations("feeder").len(), 4);

    let pellet_limited = simulate_and_verify_session(&lab, &[], "--pellet-ceiling 3");
    assert_eq!(pellet_limited.read_activations("feeder").len(), 3);
    assert_eq!(pellet_limited.summary["ending"], "pellet_ceiling");
    let (_, last_offset_s) = pellet_limited.read_activations("laser").pop().unwrap();
    assert!(last_offset_s <= 0.66);
}

#[test]
fn pause_stops_food_that_is_pending_after_the_end() {
    let lab = create_lab("ends.after = '0.5 s'\n[states.a]\ndeliver.feeder = 190");
    let _board = lab.spawn_virtual_board(1, "--wiring box");
    let _daemon = lab.spawn_daemon();
    let session = lab.start_session("1 --subject A --protocol p.toml");
    wait_until("the end row", || read_event_rows(&session, "end").pop());

    lab.run_ok("pause 1");

    let summary = &lab.wait_for_session_close_and_fits(1)["summary"];
    assert!(
        summary["undelivered"]["feeder"].as_u64().unwrap() > 0,
        "{summary}"
    );
    assert_eq!(summary["ending"], "time");
}

#[test]
fn an_earned_infusion_is_rate_limited_by_fastest_but_not_by_every() {
    let protocol = "ends.after = '1 min'
        [states.a]
        when = [{ response = 'left', deliver.pump = { count = 1, pulse = '178 ms' } }]";
    let lab = create_lab(protocol);

    let unlimited = simulate_and_verify_session(&lab, &build_left_presses([1.0, 3.0]), "");
    assert_eq!(
        unlimited.read_activations("pump"),
        [(1.0, 1.18), (3.0, 3.18)]
    );

    lab.write_file(
        "wirings/box.toml",
        &WIRING.replace("every = \"10 s\"", "fastest = '10 s'"),
    );
    let limited = simulate_and_verify_session(&lab, &build_left_presses([1.0, 3.0, 11.0]), "");
    assert_eq!(
        limited.read_activations("pump"),
        [(1.0, 1.18), (11.0, 11.18)]
    );
    assert_eq!(limited.count_pulses("dropped"), 1);
}

#[test]
fn a_planned_end_completes_the_current_infusion_and_its_cue() {
    let protocol = "ends.if = 'pump.pulses >= 2'
        [states.a]
        when = [{ response = 'left', goto = 'b' }]
        [states.b]
        hold = 'cue'
        deliver = { pump = 1, shocker = 1 }
        when = [{ after = '20 s', goto = 'a' }]";

    let session =
        simulate_and_verify_session(&create_lab(protocol), &build_left_presses([1.0, 30.0]), "");
    assert_eq!(session.read_activations("pump")[1], (30.0, 34.0));
    assert_eq!(session.read_activations("cue")[1], (30.0, 34.0));
    assert_eq!(session.read_activations("shocker").len(), 1);
    assert_eq!(session.count_pulses("dropped"), 1);

    // This session ends during the first of three infusions.
    let protocol = protocol
        .replace("if = 'pump.pulses >= 2'", "after = '3 s'")
        .replace("pump = 1", "pump = 3");
    let presses = build_left_presses([1.0]);
    let session = simulate_and_verify_session(&create_lab(&protocol), &presses, "");
    assert_eq!(session.read_activations("pump"), [(1.0, 5.0)]);
    assert_eq!(session.read_activations("cue"), [(1.0, 5.0)]);

    let session =
        simulate_and_verify_session(&create_lab(&protocol), &presses, "--time-ceiling 2s");
    assert_eq!(session.read_activations("pump"), [(1.0, 2.0)]);
}

#[test]
fn queued_food_is_reported_as_late() {
    let protocol = "ends.after = '1 min'
        [states.a]
        when = [{ response = 'left', deliver.feeder = 10 }]";
    let lab = create_lab(protocol);

    let on_time = simulate_and_verify_session(&lab, &build_left_presses([1.0, 5.0]), "");
    assert_eq!(on_time.summary.get("late"), None);

    // Ten pellets take 3 s, so the second delivery waits 2 s.
    let queued = simulate_and_verify_session(&lab, &build_left_presses([1.0, 2.0]), "");
    assert_eq!(queued.summary["late"]["feeder"], 1);
    assert_eq!(queued.summary["pellets"], 20);
    let alarm = queued.get_alarm("late");
    assert!(alarm.detail.starts_with("a pellet from feeder came 2"));
}
