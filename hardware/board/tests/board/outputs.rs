//! Tests of pulse trains, output limits and the safe state.

use crate::harness::*;
use operant_board::*;

fn millis_to_micros(times: &[u64]) -> Vec<u64> {
    times.iter().map(|time| time * 1000).collect()
}

#[test]
fn trains_keep_their_width_and_period_and_queue_behind_each_other() {
    let mut harness = Harness::new();
    harness
        .advance_to(1000)
        .send_step(0, make_action(0, &[make_pellet_train(2)]));
    harness
        .advance_to(20_000)
        .send_step(1, make_action(0, &[make_pellet_train(1)]));
    // The last pulse is over, but not its period.
    harness
        .advance_to(700_000)
        .send_step(2, make_action(0, &[make_pellet_train(1)]))
        .advance_to(5_000_000);
    assert_eq!(
        harness.find_output_edges(FEEDER),
        millis_to_micros(&[1, 51, 301, 351, 601, 651, 901, 951])
    );
}

#[test]
fn an_output_held_too_long_is_cut_and_the_board_goes_safe() {
    let mut harness = Harness::new();
    let hold_feeder = make_action(1 << FEEDER, &[]);
    harness
        .send_step(0, hold_feeder.clone())
        .advance_to(200_000)
        .send_step(1, hold_feeder.clone());
    harness
        .advance_to(300_000)
        .send_step(2, make_action(0, &[]))
        .advance_to(400_000)
        .send_step(3, hold_feeder)
        .advance_to(900_000);
    assert_eq!(
        harness.find_output_edges(FEEDER),
        millis_to_micros(&[0, 150])
    );
    assert_eq!(
        harness.find_times(BoardEvent::EnteredSafeState(SafeCause::Limit)),
        millis_to_micros(&[150])
    );
}

/// Returns a board whose output 0 is time-critical with `limits`, and a train of three pulses for it.
fn set_up_shock_output(limits: OutputConfig) -> (Harness, PulseTrain) {
    let mut config = make_config();
    config.outputs[0] = OutputConfig {
        is_time_critical: true,
        ..limits
    };
    (
        Harness::with_config(config),
        PulseTrain {
            line: Line::new(0),
            ..make_pellet_train(3)
        },
    )
}

#[test]
fn activation_and_total_limits_persist_after_a_resume() {
    let count_limit = OutputConfig {
        max_activations: Some(2),
        ..OutputConfig::default()
    };
    let total_limit = OutputConfig {
        max_total_on_time: Some(Micros(70_000)),
        ..OutputConfig::default()
    };
    for (limits, limit, last_off_ms) in [
        (count_limit, LimitKind::MaxActivations, 350),
        (total_limit, LimitKind::TotalOn, 320),
    ] {
        let (mut harness, shocks) = set_up_shock_output(limits);
        harness
            .send_step(0, make_action(0, &[shocks]))
            .advance_to(2_000_000)
            .send_mark(0, MarkCommand::Resume);
        harness
            .send_step(1, make_action(1, &[shocks]))
            .advance_to(4_000_000);
        assert_eq!(
            harness.find_output_edges(0),
            millis_to_micros(&[0, 50, 300, last_off_ms])
        );
        assert_eq!(
            harness
                .find_times(BoardEvent::LimitReached {
                    line: Line::new(0),
                    limit
                })
                .len(),
            2
        );
    }
}

#[test]
fn a_late_train_is_dropped_only_on_a_time_critical_output() {
    let (mut harness, shocks) = set_up_shock_output(OutputConfig::default());
    let action = make_action(0, &[shocks, make_pellet_train(1)]);
    let step = Some(OutputStep {
        id: StepId(0),
        trigger_sequence: SequenceNumber(0),
        due_time: Micros::ZERO,
        action,
    });
    harness
        .advance_to(101_000)
        .send_command(CommandKind::Update { step, table: None })
        .advance_to(2_000_000);
    assert_eq!(harness.find_output_edges(0), vec![]);
    assert_eq!(
        harness.find_output_edges(FEEDER),
        millis_to_micros(&[101, 151])
    );
    assert_eq!(
        harness.find_times(BoardEvent::Undelivered {
            line: Line::new(0),
            count: 3
        }),
        millis_to_micros(&[101])
    );
}

#[test]
fn restarting_never_stretches_a_pulse_past_its_limit() {
    let (mut harness, shocks) = set_up_shock_output(OutputConfig {
        max_on_us: Some(60_000),
        ..Default::default()
    });
    harness
        .send_step(0, make_action(0, &[shocks]))
        .advance_to(40_000);
    harness
        .send_step(
            1,
            make_action(
                0,
                &[PulseTrain {
                    pulse_count: 1,
                    replaces_current: true,
                    ..shocks
                }],
            ),
        )
        .advance_to(2_000_000);
    assert_eq!(
        harness.find_output_edges(0),
        millis_to_micros(&[0, 40, 40, 60])
    );
    assert_eq!(
        harness.find_times(BoardEvent::Cancelled {
            line: Line::new(0),
            count: 2
        }),
        millis_to_micros(&[40])
    );
    assert!(harness.board.is_running());
}

#[test]
fn a_pulse_past_the_longest_on_time_ends_its_train() {
    let mut harness = Harness::new();
    harness
        .send_step(
            0,
            make_action(
                0,
                &[PulseTrain {
                    width_us: 150_001,
                    ..make_pellet_train(3)
                }],
            ),
        )
        .advance_to(2_000_000);
    assert_eq!(
        harness.find_output_edges(FEEDER),
        millis_to_micros(&[0, 150])
    );
    assert_eq!(
        harness.find_times(BoardEvent::Undelivered {
            line: Line::new(FEEDER.into()),
            count: 2
        }),
        millis_to_micros(&[150])
    );

    let mut harness = Harness::new();
    harness
        .send_step(
            0,
            make_action(
                0,
                &[PulseTrain {
                    width_us: 150_000,
                    ..make_pellet_train(2)
                }],
            ),
        )
        .advance_to(2_000_000);
    assert_eq!(
        harness.find_output_edges(FEEDER),
        millis_to_micros(&[0, 150, 300, 450])
    );
}

#[test]
fn losing_the_pc_finishes_the_current_pellet_and_leaves_only_the_fan_on() {
    let fan: u32 = 1 << 15;
    let identity = BoardIdentity {
        on_when_safe: fan.into(),
        ..BoardIdentity::default()
    };
    let mut harness = Harness::with_identity(make_config(), identity);
    let tone = PulseTrain {
        line: Line::new(1),
        pulse_count: 1,
        width_us: 5_000_000,
        ..PulseTrain::default()
    };
    harness
        .send_step(0, make_action(1, &[make_pellet_train(5), tone]))
        .advance_to(310_000)
        .expire_watchdog();
    assert_eq!(
        harness
            .toggle_input(0, [400_000])
            .advance_to(9_000_000)
            .pins
            .output_levels,
        fan
    );
    assert_eq!(
        harness.find_output_edges(FEEDER),
        millis_to_micros(&[0, 50, 300, 350])
    );
    assert_eq!(
        [harness.find_output_edges(0), harness.find_output_edges(1)],
        [millis_to_micros(&[0, 310]), millis_to_micros(&[0, 310])]
    );
    assert_eq!(
        harness.find_times(BoardEvent::EnteredSafeState(SafeCause::Watchdog)),
        millis_to_micros(&[310])
    );
    assert_eq!(
        harness.find_times(BoardEvent::Undelivered {
            line: Line::new(FEEDER.into()),
            count: 3
        }),
        millis_to_micros(&[310])
    );
    assert_eq!(harness.find_input_edges(0), millis_to_micros(&[400]));
}

#[test]
fn closing_waits_for_the_last_pellet_and_then_records_nothing() {
    let mut harness = Harness::new();
    harness
        .send_step(0, make_action(1, &[make_pellet_train(2)]))
        .advance_to(1000)
        .send_mark(0, MarkCommand::Close);
    harness
        .toggle_input(0, [100_000, 500_000])
        .send_step(1, make_action(1, &[]))
        .advance_to(900_000);
    assert_eq!(
        harness.read_events().last(),
        Some(&(350_000, BoardEvent::Closed))
    );
    assert_eq!(
        harness.find_output_edges(FEEDER),
        millis_to_micros(&[0, 50, 300, 350])
    );
    assert_eq!(harness.find_input_edges(0), millis_to_micros(&[100]));
    assert_eq!(harness.pins.output_levels, 0);
}

#[test]
fn sync_pulses_come_at_random_intervals_around_their_mean() {
    let sync = Some(SyncConfig {
        mean_interval_us: 1_000_000,
        width_us: 50_000,
        seed: 1,
    });
    let edges = Harness::with_config(BoardConfig {
        sync,
        ..make_config()
    })
    .advance_to(100_000_000)
    .find_output_edges(MAX_OUTPUTS as u8);
    assert!(
        edges
            .as_chunks::<2>()
            .0
            .iter()
            .all(|pulse| pulse[1] - pulse[0] == 50_000)
    );
    let mut intervals: Vec<_> = edges
        .windows(3)
        .step_by(2)
        .map(|window| window[2] - window[0])
        .collect();
    intervals.sort();
    assert!((80..120).contains(&intervals.len()));
    assert!((100_000..300_000).contains(&intervals[0]));
    assert!((1_700_000..1_900_000).contains(intervals.last().unwrap()));
}
