//! Checks that alarms use real time, even while the session clock is paused.

use super::{build_left_presses, create_lab, simulate_and_verify_session};

const COLLECT_PROTOCOL: &str = "ends.after = '30 min'
    [states.work]
    when = [{ response = 'left', goto = 'collect' }]
    [states.collect]
    clock = 'paused'
    when = [{ response = 'magazine', goto = 'work' }]";

#[test]
fn a_failed_beam_in_a_paused_state_raises_an_alarm_despite_lever_presses() {
    let presses = build_left_presses((1..100).map(|index| f64::from(index) * 7.0));

    let session =
        simulate_and_verify_session(&create_lab(COLLECT_PROTOCOL), &presses, "--time-ceiling 1h");

    let alarm = session.get_alarm("waiting");
    assert!((307.0..313.0).contains(&alarm.time_s), "{}", alarm.time_s);
    assert!(alarm.detail.contains("in collect"), "{}", alarm.detail);
    let time_s = session.get_alarm("no_responses").time_s;
    assert!(
        (1593.0..1599.0).contains(&time_s),
        "raised at {time_s} s, after a last press at 693 s"
    );
}

#[test]
fn a_long_timed_pause_in_the_protocol_raises_no_alarm() {
    let protocol = COLLECT_PROTOCOL
        .replace("response = 'magazine'", "after = '10 min'")
        .replace("30 min", "20 s");

    let session =
        simulate_and_verify_session(&create_lab(&protocol), &build_left_presses([7.0]), "");

    assert_eq!(session.summary["alarms"], serde_json::json!([]));
}

#[test]
fn an_operator_pause_raises_an_alarm_that_resume_clears() {
    let lab = create_lab("ends.after = '5 h'\n[states.a]");
    let rack = std::fs::read_to_string(lab.resolve_path("rack.toml")).unwrap();
    lab.write_file("rack.toml", &(rack + "[alarms]\nwaiting = '20 s'"));
    let _board = lab.spawn_virtual_board(1, "--wiring box --speed 20");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject A --protocol p.toml");

    lab.run_ok("pause 1");
    let status = lab.wait_for_chamber_status(1, "the alarm", |status| {
        status["session"]["alarms"][0]["name"] == "waiting"
    });
    let alarm_time_s = status["session"]["alarms"][0]["time_s"].as_f64().unwrap();
    let pause_time_s = status["session"]["gaps"][0]["time_s"].as_f64().unwrap();
    assert!(alarm_time_s - pause_time_s >= 19.0, "{status}");

    lab.run_ok("resume 1");
    lab.wait_for_chamber_status(1, "the alarm to clear", |status| {
        status["session"]["alarms"][0]["cleared_s"].is_number()
    });
    lab.run_ok("stop 1");
    lab.run_ok("verify data");
}
