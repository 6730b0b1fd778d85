//! Runs armed sessions under faults, and checks each log against the observed edges.

use super::Task;
use super::faults::{Fault, ScheduledFault, TestCase, UnsyncedBytesOutcome, generate_case};
use super::log_oracle::{get_input_line, get_output_line};
use super::observer::Edge;
use super::simulation::Simulation;
use crate::support::responder::Responder;
use crate::support::rig::VirtualRig;
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture, get_seed_range};
use operant_board::Micros;
use operant_protocol::engine::EndReason;
use operant_session::log::{LogReader, LogRow, RowKind, SessionSummary};
use operant_session::runtime::SessionCommand;
use rayon::prelude::*;

/// Checks that logged times are relative to the observed edge of the trigger.
#[derive(Default)]
struct TriggerOracle {
    trigger_time: Option<Micros>,
    boot_id: usize,
    output_row_count: usize,
}

impl TriggerOracle {
    fn check_row(&mut self, row: &LogRow, simulation: &Simulation) {
        let wiring = &simulation.config.program.wiring;
        let observer = &simulation.observers_by_boot[self.boot_id];
        match (row.kind, self.trigger_time) {
            (RowKind::Board, _) if row.name == "boot" => {
                self.boot_id = row.value_as_count() as usize
            }
            (RowKind::Trigger, None) => {
                let time = Micros::from_secs_f64(row.value.unwrap());
                let expected = Edge {
                    time,
                    line: get_input_line(row, wiring),
                    is_active: true,
                };
                assert!(observer.inputs.contains(&expected), "{row:?}");
                assert!(
                    observer.outputs.iter().all(|edge| edge.time >= time),
                    "an output changed before the trigger"
                );
                self.trigger_time = Some(time);
            }
            (RowKind::Trigger, _) | (RowKind::State | RowKind::Deliver | RowKind::Output, None) => {
                panic!("unexpected row: {row:?}")
            }
            (_, None) => assert_eq!(row.time, Micros::ZERO),
            (RowKind::Output, Some(trigger_time)) => {
                let expected = Edge {
                    time: trigger_time + row.time,
                    line: get_output_line(row, wiring),
                    is_active: row.value_as_count() == 1,
                };
                assert!(observer.outputs.contains(&expected), "{row:?}");
                self.output_row_count += 1;
            }
            _ => {}
        }
    }
}

/// Runs `case` armed on the magazine, checks its log, and returns its summary.
fn run_and_check_armed_case(case: &TestCase) -> SessionSummary {
    let simulation = Simulation::run_case(case, Some("magazine"));
    let log = simulation.get_synced_log();
    assert_eq!(
        simulation
            .replay_log_and_assert_match(log)
            .matched_byte_count,
        log.len() as u64
    );

    let mut oracle = TriggerOracle::default();
    let reader = LogReader::new(log, "events.csv").unwrap();
    reader
        .for_each_row(|row| oracle.check_row(row, &simulation))
        .unwrap();

    let summary = simulation.journal().summary_builder.build_summary();
    if summary.ending == Some(EndReason::Time) {
        assert!(summary.session_clock_s >= 6.0);
        assert!(oracle.output_row_count > 0 || !summary.gaps.is_empty());
    }
    summary
}

fn run_armed_fixed_time(seed: u64, faults: &[ScheduledFault]) -> SessionSummary {
    run_and_check_armed_case(&TestCase::new(
        Task::FixedTime,
        seed,
        MICROS_PER_SECOND,
        faults,
    ))
}

/// Runs the random case of `seed`, with a cancel command for every fourth seed.
fn run_random_armed_case(seed: u64) -> SessionSummary {
    let mut case = generate_case(seed);
    if seed.is_multiple_of(4) {
        let start_us = seed * MICROS_PER_MS % MICROS_PER_SECOND;
        case.faults
            .push(Fault::Operator(SessionCommand::Cancel).schedule_at(start_us));
    }
    run_and_check_armed_case(&case)
}

#[test]
fn time_zero_is_the_trigger_timestamp_under_any_fault() {
    let outcomes: Vec<_> = get_seed_range(300)
        .into_par_iter()
        .map(run_random_armed_case)
        .map(|summary| {
            (
                summary.trigger_wait_s.is_some(),
                summary.ending == Some(EndReason::Time),
            )
        })
        .collect();

    // The seeds cover no trigger, a trigger with an early end, and a trigger with a full session.
    for expected in [(false, false), (true, false), (true, true)] {
        assert!(outcomes.contains(&expected), "{expected:?}");
    }
}

#[test]
fn a_session_stays_armed_across_a_restart_or_reset() {
    for fault in [
        Fault::KillDaemon(UnsyncedBytesOutcome::Lost),
        Fault::ResetBoard,
        Fault::Unplug,
    ] {
        let faults = [fault
            .schedule_at(50 * MICROS_PER_MS)
            .with_duration(5 * MICROS_PER_SECOND)];
        let mut late_trigger_count = 0;
        for seed in 0..8 {
            let summary = run_armed_fixed_time(seed, &faults);
            if summary.trigger_wait_s > Some(5.0) {
                assert_eq!(summary.ending, Some(EndReason::Time));
                assert_eq!(summary.pellet_count, 8);
                assert_eq!(summary.gaps.len(), 0);
                late_trigger_count += 1;
            }
        }
        assert!(late_trigger_count > 0);
    }
}

#[test]
fn a_cancel_that_races_with_the_trigger_never_ends_a_started_session() {
    let trigger_s = run_armed_fixed_time(1, &[]).trigger_wait_s.unwrap();
    let trigger_us = Micros::from_secs_f64(trigger_s).0;

    let mut outcomes = Vec::new();
    for cancel_us in (trigger_us..trigger_us + 40 * MICROS_PER_MS).step_by(250) {
        let cancel = Fault::Operator(SessionCommand::Cancel).schedule_at(cancel_us);
        let summary = run_armed_fixed_time(1, &[cancel]);
        outcomes.push((summary.trigger_wait_s.is_some(), summary.ending.unwrap()));
    }

    outcomes.sort_by_key(|&(is_triggered, _)| is_triggered);
    outcomes.dedup();
    assert_eq!(
        outcomes,
        [(false, EndReason::Stopped), (true, EndReason::Time)]
    );
}

#[test]
fn an_untriggered_session_raises_an_alarm_and_times_out_after_an_hour() {
    let fixture = SessionFixture::new("concurrent_vi", &[], 1);
    let mut rig = VirtualRig::new(&fixture, MICROS_PER_MS, Responder::from_presses(&[]));
    let journal = &mut rig.daemon.driver.journal;
    *journal = std::mem::take(journal)
        .with_trigger(Some("response"))
        .unwrap();

    while rig
        .daemon
        .driver
        .journal
        .summary_builder
        .alarms()
        .is_empty()
    {
        rig.run_next_event();
    }
    assert_eq!(rig.now.0 / MICROS_PER_SECOND, 900);

    while !rig.daemon.driver.is_log_closed_and_synced() {
        rig.run_next_event();
    }
    assert_eq!(rig.now.0 / MICROS_PER_SECOND, 3600);

    let (_, journal) = rig.run_to_completion();
    let summary = journal.summary_builder.build_summary();
    assert_eq!(&*summary.alarms[0].name, "no_trigger");
    assert_eq!(summary.trigger_wait_s, None);
}
