//! Tests of acknowledging, resending and overflowing the backlog.

use crate::harness::*;
use operant_board::*;

/// Returns the times of the edges with these `indices`, in a series with one every 10 ms.
fn make_edge_times(indices: std::ops::Range<u64>) -> Vec<u64> {
    indices.map(|index| (index + 1) * 10_000).collect()
}

fn acknowledge_all_events(harness: &mut Harness) {
    let stored_event_count = harness.count_events();
    harness.send_command(CommandKind::Ping {
        number: 0,
        stored_event_count,
    });
}

#[test]
fn acknowledged_events_free_their_slots_indefinitely() {
    let mut harness = Harness::new();
    for first_index in (0..5000).step_by(100) {
        acknowledge_all_events(
            harness.toggle_input(0, make_edge_times(first_index..first_index + 100)),
        );
    }
    assert_eq!(
        harness.advance_to(60_000_000).find_input_edges(0),
        make_edge_times(0..5000)
    );
    assert!(harness.board.is_running());
}

#[test]
fn events_are_resent_from_the_requested_sequence_number() {
    let mut harness = Harness::new();
    harness
        .toggle_input(0, make_edge_times(0..40))
        .advance_to(1_000_000)
        .read_events();
    let Some(BoardMessage::Events {
        first_sequence,
        records,
        ..
    }) = harness
        .send_command(CommandKind::Resend(SequenceNumber(5)))
        .board
        .poll_message()
    else {
        panic!("nothing was sent again");
    };
    assert_eq!(first_sequence, SequenceNumber(5));
    assert_eq!(records.len(), MAX_EVENTS_PER_MESSAGE);
    assert_eq!({ records[0].time }, Micros(50_000));
    assert_eq!(harness.count_events(), SequenceNumber(41));
}

#[test]
fn a_filling_backlog_goes_safe_before_it_loses_an_edge_and_counts_those_it_loses() {
    let mut harness = Harness::new();
    let true_edges = make_edge_times(0..1000);
    harness
        .send_step(0, make_action(1, &[]))
        .toggle_input(0, true_edges.clone())
        .advance_to(20_000_000);
    let recorded_edges = harness.find_input_edges(0);
    let safe_times = harness.find_times(BoardEvent::EnteredSafeState(SafeCause::Backlog));
    assert!(true_edges.starts_with(&recorded_edges));
    assert!(recorded_edges.len() > RING_CAPACITY / 2);
    assert!(!harness.board.has_backlog_capacity());
    assert_eq!(safe_times.len(), 1);
    assert!(safe_times[0] < recorded_edges[recorded_edges.len() - 50]);
    assert_eq!(harness.find_output_edges(0), [0, safe_times[0]]);

    acknowledge_all_events(&mut harness);
    assert_eq!(
        harness
            .find_times(BoardEvent::Overflow(
                (true_edges.len() - recorded_edges.len()) as u16
            ))
            .len(),
        1
    );
    assert!(harness.board.has_backlog_capacity() && !harness.board.is_running());
    assert!(harness.send_mark(0, MarkCommand::Resume).board.is_running());
}
