//! Tests what an operator's commands may and may not change in a running session.

use crate::support::responder::Responder;
use crate::support::rig::VirtualRig;
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture};
use operant_board::Micros;
use operant_session::log::SessionDirectory;
use operant_session::runtime::SessionCommand;

/// One trial of ten seconds, which delivers two pellets at its end.
const ONE_TRIAL_PROTOCOL: &str = r#"
ends = { after = "20 s" }
params = { wait = "10 s", early = "0 s" }
columns = { reward = { pulses = "feeder" } }
[states.waiting]
trial = "begin"
when = { after = "wait - early", deliver = { feeder = 2 }, trial = "record", goto = "resting" }
[states.resting]
"#;

/// Returns a rig that runs `protocol` with a subject that never responds.
fn create_rig(protocol: &str) -> VirtualRig<Responder> {
    let mut fixture = SessionFixture::new("concurrent_vi", &[], 1);
    fixture.program_source.protocol.text = protocol.into();
    VirtualRig::new(&fixture, MICROS_PER_MS, Responder::from_presses(&[]))
}

/// Advances `rig` to `time_us` and sends `command`. Fails if the session rejects the command.
fn send_command_at(
    rig: &mut VirtualRig<Responder>,
    time_us: u64,
    command: SessionCommand,
) -> anyhow::Result<()> {
    while rig.now < Micros(time_us) {
        rig.run_next_event_by(Micros(time_us));
    }
    rig.daemon.schedule_immediate_poll();
    rig.daemon
        .driver
        .handle_command(command, &rig.daemon.link, rig.now)
}

fn build_set_command(name: &str, value: &str) -> SessionCommand {
    SessionCommand::SetParameter {
        name: name.into(),
        value: value.into(),
    }
}

#[test]
fn a_manual_pellet_is_not_counted_in_a_trials_reward() {
    let mut rig = create_rig(ONE_TRIAL_PROTOCOL);

    for time_us in [5 * MICROS_PER_SECOND, 15 * MICROS_PER_SECOND] {
        send_command_at(&mut rig, time_us, SessionCommand::ManualDelivery(None)).unwrap();
    }
    let (_, journal) = rig.run_to_completion();

    let summary = journal.summary_builder.build_summary();
    assert_eq!(summary.pellet_count, 4);
    assert_eq!(summary.manual_pellet_count, 2);
    let csv_bytes = journal
        .summary_builder
        .build_trials_csv("rat", "day")
        .unwrap()
        .unwrap();
    let trials_csv = String::from_utf8(csv_bytes).unwrap();
    assert_eq!(trials_csv.lines().nth(1), Some("rat,day,1,0.000000,2"));
}

#[test]
fn a_parameter_change_is_rejected_if_it_conflicts_with_a_pending_change() {
    let mut rig = create_rig(ONE_TRIAL_PROTOCOL);
    send_command_at(
        &mut rig,
        MICROS_PER_SECOND,
        build_set_command("wait", "4 s"),
    )
    .unwrap();

    // `wait - early` is negative only if the pending value of `wait` is used.
    let error = send_command_at(
        &mut rig,
        MICROS_PER_SECOND,
        build_set_command("early", "6 s"),
    )
    .unwrap_err();
    assert!(
        format!("{error:#}").contains("between zero and 31 days"),
        "{error:#}"
    );

    send_command_at(
        &mut rig,
        MICROS_PER_SECOND,
        build_set_command("early", "3 s"),
    )
    .unwrap();
    let (_, journal) = rig.run_to_completion();
    assert_eq!(journal.recorder.program().params["early"].value, "3 s");
}

/// Returns the number of pellets that a yoked subject would receive.
///
/// Its master earns ten pellets at 10 s, has a manual pellet queued behind them, and is paused at
/// `pause_time_us`.
fn count_yoked_pellets(pause_time_us: u64) -> u32 {
    let mut rig = create_rig(&ONE_TRIAL_PROTOCOL.replace("feeder = 2", "feeder = 10"));
    send_command_at(
        &mut rig,
        10_100 * MICROS_PER_MS,
        SessionCommand::ManualDelivery(None),
    )
    .unwrap();
    send_command_at(&mut rig, pause_time_us, SessionCommand::Pause).unwrap();
    send_command_at(&mut rig, 14 * MICROS_PER_SECOND, SessionCommand::Resume).unwrap();
    let header = rig.header.clone();
    let (log, journal) = rig.run_to_completion();
    let summary = journal.summary_builder.build_summary();
    assert_eq!(summary.manual_pellet_count, 0);

    let data_directory = tempfile::tempdir().unwrap();
    let session = SessionDirectory::create(
        data_directory.path(),
        &header,
        &[(SessionDirectory::EVENTS_FILE, &log)],
    )
    .unwrap();
    session
        .seal(&header, &journal.summary_builder, &summary)
        .unwrap();
    let reinforcers = session.read_deliveries_for_yoking().unwrap();
    reinforcers
        .iter()
        .map(|reinforcer| reinforcer.pulse_count)
        .sum()
}

#[test]
fn a_yoked_subject_receives_only_the_earned_pellets_that_were_delivered_to_its_master() {
    assert_eq!(count_yoked_pellets(12_850 * MICROS_PER_MS), 10);
    assert_eq!(count_yoked_pellets(10_750 * MICROS_PER_MS), 3);
}
