//! Injects the main faults one at a time, and checks the summary as well as every invariant.

use super::Task;
use super::faults::Fault::*;
use super::faults::{ScheduledFault, TestCase, UnsyncedBytesOutcome, build_session_length_command};
use super::simulation::run_and_check;
use crate::support::{MICROS_PER_MS as MS, MICROS_PER_SECOND as SECOND};
use operant_protocol::engine::EndReason;
use operant_session::log::SessionSummary;
use operant_session::runtime::SessionCommand;

/// Runs the fixed-time task, which delivers 8 pellets in its 6 s.
fn run_fixed_time(faults: &[ScheduledFault]) -> SessionSummary {
    run_and_check(&TestCase::new(Task::FixedTime, 1, 100 * MS, faults))
}

fn has_alarm(summary: &SessionSummary, name: &str) -> bool {
    summary.alarms.iter().any(|alarm| alarm.name == name)
}

fn list_gap_causes(summary: &SessionSummary) -> Vec<&str> {
    summary.gaps.iter().map(|gap| gap.cause.as_str()).collect()
}

#[test]
fn a_short_gap_resumes_automatically_and_uses_no_protocol_time() {
    let kills = UnsyncedBytesOutcome::ALL.map(KillDaemon);
    for fault in [Unplug, DisconnectToBoard, DisconnectToPc]
        .into_iter()
        .chain(kills)
    {
        let summary = run_fixed_time(&[fault.schedule_at(2 * SECOND).with_duration(2500 * MS)]);

        assert_eq!(list_gap_causes(&summary), ["watchdog"]);
        assert_eq!(summary.ending, Some(EndReason::Time));
        assert_eq!(summary.session_clock_s, 6.0);
        assert!(summary.duration_s > 6.5);
        assert!(!has_alarm(&summary, "interrupted"));
    }
}

#[test]
fn a_brief_chamber_power_loss_waits_for_the_operator() {
    let summary = run_fixed_time(&[
        CutOff.schedule_at(SECOND),
        Operator(SessionCommand::Resume).schedule_at(3 * SECOND),
    ]);

    assert_eq!(list_gap_causes(&summary), ["cut_off"]);
    assert_eq!(summary.ending, Some(EndReason::Time));
    assert!(has_alarm(&summary, "interrupted"));
    assert!(summary.gaps[0].duration_s > Some(1.9));
}

#[test]
fn a_long_gap_raises_an_alarm_and_waits_for_the_operator() {
    let summary = run_fixed_time(&[
        Unplug.schedule_at(SECOND).with_duration(6 * SECOND),
        Operator(SessionCommand::Resume).schedule_at(10 * SECOND),
    ]);

    assert!(has_alarm(&summary, "interrupted"));
    assert!(summary.gaps[0].duration_s > Some(8.0));
    assert_eq!(summary.ending, Some(EndReason::Time));
}

#[test]
fn a_long_gap_without_a_resume_closes_as_interrupted() {
    for fault in [Unplug, KillDaemon(UnsyncedBytesOutcome::Lost), ResetBoard] {
        for duration_us in [6 * SECOND, 60 * SECOND] {
            let summary =
                run_fixed_time(&[fault.clone().schedule_at(SECOND).with_duration(duration_us)]);

            assert_eq!(summary.ending, Some(EndReason::Interrupted));
        }
    }
}

#[test]
fn a_resume_delayed_by_a_second_disconnect_is_not_sent_late() {
    for offset_ms in (0..1000).step_by(100) {
        let summary = run_fixed_time(&[
            Unplug.schedule_at(SECOND).with_duration(2 * SECOND),
            LinkDelay.schedule_at(3 * SECOND).with_duration(SECOND),
            Unplug
                .schedule_at(3 * SECOND + offset_ms * MS)
                .with_duration(8 * SECOND),
        ]);

        assert_eq!(summary.ending, Some(EndReason::Interrupted));
    }
}

#[test]
fn link_noise_raises_an_alarm_and_loses_no_event() {
    let faults = [LinkNoise.schedule_at(SECOND).with_duration(4 * SECOND)];

    let summary = run_and_check(&TestCase::new(Task::ConcurrentVi, 1, 40 * MS, &faults));

    assert!(has_alarm(&summary, "link_errors"));
    assert!(summary.pellet_count > 0);
}

#[test]
fn a_disk_fault_raises_an_alarm_while_the_session_continues() {
    for fault in [FullDisk, StalledDisk] {
        let summary = run_fixed_time(&[fault.schedule_at(SECOND).with_duration(4500 * MS)]);

        assert!(has_alarm(&summary, "disk"));
        assert!(summary.gaps.is_empty());
        assert_eq!(summary.pellet_count, 8);
    }
}

#[test]
fn a_full_backlog_enters_the_safe_state_and_counts_dropped_edges() {
    let faults = [FullDisk.schedule_at(100 * MS).with_duration(10 * SECOND)];

    let summary = run_and_check(&TestCase::new(Task::ConcurrentVi, 1, 3 * MS, &faults));

    assert_eq!(list_gap_causes(&summary), ["backlog"]);
    assert!(summary.lost_edge_count > 0);
}

#[test]
fn a_timed_pellet_unreported_at_a_reset_is_not_delivered_again() {
    let summary = run_fixed_time(&[
        DisconnectToPc.schedule_at(1300 * MS).with_duration(SECOND),
        ResetBoard.schedule_at(1500 * MS),
    ]);

    assert!(summary.unknown_pulses["feeder"] > 0);
    assert!(summary.gaps[0].unknown_s > 0.0);
    assert_eq!(summary.pellet_count + summary.unknown_pulses["feeder"], 8);
}

#[test]
fn an_earned_pellet_unreported_at_a_reset_is_logged_as_unknown() {
    let faults = [
        DisconnectToPc.schedule_at(SECOND).with_duration(SECOND),
        ResetBoard.schedule_at(1700 * MS),
    ];

    let mut has_unknown_pulses = false;
    for seed in 0..20 {
        let summary = run_and_check(&TestCase::new(Task::ConcurrentVi, seed, 40 * MS, &faults));
        has_unknown_pulses |= !summary.unknown_pulses.is_empty();
    }

    assert!(has_unknown_pulses);
}

#[test]
fn a_calendar_offset_has_no_effect_while_the_board_has_power() {
    let kill = KillDaemon(UnsyncedBytesOutcome::Truncated)
        .schedule_at(2 * SECOND)
        .with_duration(2 * SECOND);
    let expected = run_fixed_time(std::slice::from_ref(&kill));

    for offset_s in [-3600, 3600] {
        let summary = run_fixed_time(&[CalendarOffset(offset_s).schedule_at(SECOND), kill.clone()]);

        assert_eq!(summary, expected);
    }
}

#[test]
fn a_power_cut_with_the_calendar_set_back_waits_for_the_operator() {
    let summary = run_fixed_time(&[
        CalendarOffset(-3600).schedule_at(0),
        KillDaemon(UnsyncedBytesOutcome::Lost)
            .schedule_at(1450 * MS)
            .with_duration(SECOND),
        ResetBoard.schedule_at(1450 * MS),
        build_session_length_command("60 s").schedule_at(100 * MS),
    ]);

    assert_eq!(summary.ending, Some(EndReason::Interrupted));
}

#[test]
fn a_logged_parameter_change_is_applied_after_a_daemon_kill() {
    let summary = run_fixed_time(&[
        build_session_length_command("7 s").schedule_at(SECOND),
        KillDaemon(UnsyncedBytesOutcome::Kept)
            .schedule_at(SECOND + MS)
            .with_duration(100 * MS),
    ]);

    assert_eq!(summary.session_clock_s, 7.0);
}
