//! Tests of steps, tables and marks, including late and repeated ones.

use crate::harness::*;
use operant_board::*;

const PRESS: BoardEvent = BoardEvent::Input {
    line: Line::new(0),
    active: true,
};
const ALARM_TIME: u64 = 20_000;

/// Returns a table in which a press delivers a pellet, and the alarm turns output 0 on.
fn make_table(harness: &mut Harness) -> NextStepTable {
    let entries = [
        (PRESS, make_action(0, &[make_pellet_train(1)])),
        (BoardEvent::Alarm, make_action(1, &[])),
    ];

    NextStepTable {
        seen_event_count: harness.count_events(),
        step_id: StepId(0),
        alarm_time: Some(Micros(ALARM_TIME)),
        entries: entries.into_iter().collect(),
    }
}

#[test]
fn whichever_of_a_press_and_the_alarm_began_first_uses_the_table() {
    for (press_time, feeder_edges, light_edges) in [
        (
            ALARM_TIME - 1,
            vec![ALARM_TIME + 499, ALARM_TIME + 50_499],
            vec![],
        ),
        (ALARM_TIME, vec![], vec![ALARM_TIME]),
        (ALARM_TIME + 1, vec![], vec![ALARM_TIME]),
    ] {
        let mut harness = Harness::new();
        let table = make_table(&mut harness);
        harness
            .send_table(&table)
            .toggle_input(0, [press_time])
            .advance_to(900_000);
        assert_eq!(harness.find_output_edges(FEEDER), feeder_edges);
        assert_eq!(harness.find_output_edges(0), light_edges);
        assert_eq!(harness.find_times(BoardEvent::Alarm), [ALARM_TIME]);
    }
}

#[test]
fn a_table_that_arrives_after_its_alarm_does_not_answer_a_press_made_since() {
    for (press_time, feeder_edges) in [
        (ALARM_TIME - 1, vec![ALARM_TIME + 499, ALARM_TIME + 50_499]),
        (ALARM_TIME, vec![]),
    ] {
        let mut harness = Harness::new();
        let table = make_table(&mut harness);
        harness
            .toggle_input(0, [press_time])
            .advance_to(ALARM_TIME + 200)
            .send_table(&table)
            .advance_to(900_000);
        assert_eq!(harness.find_output_edges(FEEDER), feeder_edges);
    }
}

#[test]
fn the_pcs_copy_of_a_step_taken_from_the_table_does_nothing() {
    let mut harness = Harness::new();
    let table = make_table(&mut harness);
    harness
        .send_table(&table)
        .toggle_input(0, [1000])
        .advance_to(3000)
        .send_step(0, make_action(0, &[make_pellet_train(1)]))
        .advance_to(900_000);
    assert_eq!(harness.find_output_edges(FEEDER), [1500, 51_500]);
    assert_eq!(
        harness.find_times(BoardEvent::StepHandled(StepPath::Table)),
        [1500]
    );
}

#[test]
fn a_table_is_outdated_by_any_stimulus_before_or_after_it_arrives() {
    for arrives_first in [true, false] {
        let mut harness = Harness::new();
        let table = make_table(&mut harness);
        if arrives_first {
            harness.send_table(&table);
        }
        harness
            .toggle_input(1, [1000])
            .advance_to(2000)
            .send_table(&table)
            .toggle_input(0, [3000])
            .advance_to(900_000);
        assert_eq!(harness.find_output_edges(FEEDER), vec![]);
        assert_eq!(harness.find_output_edges(0), vec![]);
        assert_eq!(harness.find_times(BoardEvent::Alarm), [ALARM_TIME]);
    }
}

#[test]
fn an_alarm_set_in_the_past_fires_at_once_and_only_once() {
    let mut harness = Harness::new();
    let table = make_table(&mut harness);
    harness
        .advance_to(30_000)
        .send_table(&table)
        .advance_to(40_000)
        .send_table(&table)
        .advance_to(50_000);
    assert_eq!(harness.find_times(BoardEvent::Alarm), [30_000]);
}

fn make_open_command(boot_id: BootId) -> CommandKind {
    CommandKind::OpenStream {
        boot_id,
        elapsed: Micros::ZERO,
        config: make_config(),
    }
}

#[test]
fn repeated_early_and_foreign_commands_do_nothing() {
    let mut harness = Harness::new();
    let pellet = make_action(0, &[make_pellet_train(1)]);
    harness
        .send_step(1, pellet.clone())
        .send_mark(1, MarkCommand::Code(1));
    assert!(!harness.send_with_token(
        Some(StreamToken(8)),
        CommandKind::Mark {
            number: 0,
            mark: MarkCommand::Code(1)
        }
    ));
    assert!(!harness.send_with_token(Some(StreamToken(8)), make_open_command(BootId(99))));
    assert_eq!(
        harness.advance_to(1000).read_events(),
        [(0, BoardEvent::Started)]
    );
    for time in [1000, 2000, 500_000] {
        harness
            .advance_to(time)
            .send_command(make_open_command(BootId(0)))
            .send_step(0, pellet.clone())
            .send_mark(0, MarkCommand::Code(2));
    }
    assert_eq!(
        harness.advance_to(900_000).find_output_edges(FEEDER),
        [1000, 51_000]
    );
    assert_eq!(harness.find_times(BoardEvent::Mark(2)), [1000]);
}

#[test]
fn the_safe_state_latches_and_a_pellet_decided_before_it_is_never_delivered() {
    let mut harness = Harness::new();
    let pellet = make_action(1, &[make_pellet_train(1)]);
    let table = make_table(&mut harness);
    harness
        .send_table(&table)
        .advance_to(1000)
        .send_mark(0, MarkCommand::EnterSafeState(SafeCause::Paused));
    harness
        .toggle_input(0, [2000])
        .advance_to(30_000)
        .send_step(0, pellet.clone())
        .advance_to(40_000)
        .send_mark(1, MarkCommand::Resume);
    let stale_step = OutputStep {
        id: StepId(1),
        trigger_sequence: SequenceNumber(0),
        due_time: Micros::ZERO,
        action: pellet,
    };
    harness.send_command(CommandKind::Update {
        step: Some(stale_step),
        table: None,
    });
    harness
        .advance_to(50_000)
        .send_step(2, make_action(1, &[]))
        .advance_to(900_000);
    assert_eq!(
        harness.find_times(BoardEvent::Undelivered {
            line: Line::new(FEEDER.into()),
            count: 1
        }),
        [30_000, 40_000]
    );
    assert_eq!(harness.find_output_edges(FEEDER), vec![]);
    assert_eq!(harness.find_output_edges(0), vec![50_000]);
    assert_eq!(harness.find_times(BoardEvent::Alarm), []);
}

#[test]
fn the_watchdog_expires_once_for_each_timeout() {
    let mut watchdog = Watchdog::default();
    assert!(!watchdog.poll_expired(Micros::from_secs(5)));
    for feed_time in [Micros::from_secs(5), Micros::from_secs(9)] {
        watchdog.feed(feed_time);
        let deadline = watchdog.deadline();
        assert!(deadline < feed_time + Micros::from_secs(1));
        let times = [deadline - Micros(1), deadline, deadline + Micros(1)];
        assert_eq!(
            times.map(|now| watchdog.poll_expired(now)),
            [false, true, false]
        );
    }
}
