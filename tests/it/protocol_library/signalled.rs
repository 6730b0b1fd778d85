//! Protocols in which a stimulus signals each trial.

use super::{
    EMPTY_CELL_SENTINEL, LEFT_LEVER, convert_to_rounded_seconds, run_with_policy,
    run_with_responses,
};
use itertools::Itertools;

#[test]
fn peak_interval_reinforces_after_the_interval_except_on_one_probe_in_four() {
    let session = run_with_policy("peak_interval", &["trial_limit=12"], |cue| match cue {
        LEFT_LEVER => vec![
            (LEFT_LEVER, 12_000),
            (LEFT_LEVER, 29_900),
            (LEFT_LEVER, 30_100),
        ],
        _ => vec![],
    });

    let probe_flags = session.read_rounded_trial_column("probe");
    let probes_per_block = probe_flags
        .chunks(4)
        .map(|block| block.iter().sum::<f64>())
        .collect_vec();
    assert_eq!(probes_per_block, [1.0; 3]);

    // A food trial ends at the first press after 30 s, and a probe lasts 90 s.
    let expected_durations = probe_flags
        .iter()
        .map(|&flag| if flag == 1.0 { 90.0 } else { 30.1 })
        .collect_vec();
    assert_eq!(session.list_on_durations_s(LEFT_LEVER), expected_durations);
    assert_eq!(session.list_on_durations_s("left_key"), expected_durations);

    let mut food_trial_ends = Vec::new();
    for ((_, end), flag) in session
        .list_on_spans(LEFT_LEVER)
        .into_iter()
        .zip(probe_flags)
    {
        if flag == 0.0 {
            food_trial_ends.push(convert_to_rounded_seconds(end));
        }
    }
    assert_eq!(session.list_onsets_s("feeder"), food_trial_ends);
    assert_eq!(session.read_rounded_trial_column("presses"), [3.0; 12]);
    assert_eq!(
        session.read_rounded_trial_column("mean_press_s"),
        [24.0; 12]
    );
}

#[test]
fn peak_interval_trial_without_a_response_does_not_shorten_the_next() {
    let settings = ["trial_limit=2", "with_probes=false"];
    let mut trial_number = 0;

    let session = run_with_policy("peak_interval", &settings, |cue| {
        if cue != LEFT_LEVER {
            return vec![];
        }
        trial_number += 1;
        match trial_number {
            2 => vec![(LEFT_LEVER, 1000), (LEFT_LEVER, 31_000)],
            _ => vec![],
        }
    });

    assert_eq!(session.list_on_durations_s(LEFT_LEVER), [90.0, 31.0]);
    assert_eq!(
        session.read_rounded_trial_column("mean_press_s"),
        [EMPTY_CELL_SENTINEL, 16.0]
    );
    assert_eq!(session.read_rounded_trial_column("reward"), [0.0, 1.0]);
}

#[test]
fn autoshaping_delivers_a_pellet_at_lever_retraction_regardless_of_responding() {
    let idle = run_with_responses("autoshaping", &[], vec![]);
    let active = run_with_policy("autoshaping", &[], |cue| match cue {
        LEFT_LEVER => vec![
            (LEFT_LEVER, 1000),
            (LEFT_LEVER, 2000),
            (LEFT_LEVER, 3000),
            ("magazine", 5000),
        ],
        "feeder" => vec![("magazine", 700)],
        _ => vec![],
    });

    assert_eq!(idle.edges.outputs, active.edges.outputs);
    assert_eq!(idle.list_on_durations_s(LEFT_LEVER), [8.0; 25]);
    let cue_onsets = idle.list_onsets_s(LEFT_LEVER);
    let pellet_onsets = idle.list_onsets_s("feeder");
    assert_eq!(
        pellet_onsets,
        cue_onsets.iter().map(|onset| onset + 8.0).collect_vec()
    );

    let mut intertrial_intervals = Vec::new();
    let mut previous_trial_end = 0.0;
    for (cue_onset, pellet_onset) in cue_onsets.into_iter().zip(pellet_onsets) {
        intertrial_intervals.push((cue_onset - previous_trial_end) as u64);
        previous_trial_end = pellet_onset;
    }
    assert_eq!(
        intertrial_intervals.into_iter().counts(),
        [(30, 5), (60, 5), (90, 5), (120, 5), (150, 5)].into()
    );

    // Without a response, a latency is the duration of the cue.
    let columns = ["presses", "entries", "first_press_s", "first_entry_s"];
    assert_eq!(
        columns.map(|name| idle.read_rounded_trial_column(name)[24]),
        [0.0, 0.0, 8.0, 8.0]
    );
    assert_eq!(
        columns.map(|name| active.read_rounded_trial_column(name)[24]),
        [3.0, 1.0, 1.0, 5.0]
    );
    assert_eq!(active.get_counter("response_bias"), 0.5);
    assert_eq!(
        active.read_rounded_trial_column("collection_s"),
        [0.7; 25],
        "every pellet, including the last, should have a collection latency"
    );
}

#[test]
fn five_choice_distinguishes_correct_incorrect_omitted_and_premature_trials() {
    const HOLES: [&str; 5] = ["hole_1", "hole_2", "hole_3", "hole_4", "hole_5"];
    let mut trial_number = 0;
    let mut targets = Vec::new();

    let session = run_with_policy("five_choice", &["trial_limit=4"], |cue| {
        if cue == "magazine" {
            trial_number += 1;
            return match trial_number {
                4 => vec![("magazine", 1000), ("hole_3", 5900)],
                _ => vec![("magazine", 1000)],
            };
        }
        let Some(index) = HOLES.iter().position(|&hole| hole == cue) else {
            return vec![];
        };
        targets.push(index as f64 + 1.0);
        match trial_number {
            1 => vec![(HOLES[index], 300), (HOLES[index], 600)],
            2 => vec![(HOLES[(index + 1) % 5], 1000)],
            3 => vec![(HOLES[index], 5600)],
            _ => vec![(HOLES[index], 5400)],
        }
    });

    assert_eq!(
        session.read_rounded_trial_column("target"),
        [
            targets[0],
            targets[1],
            targets[2],
            EMPTY_CELL_SENTINEL,
            targets[3]
        ]
    );
    assert_eq!(
        session.read_rounded_trial_column("correct"),
        [1.0, 0.0, 0.0, 0.0, 1.0]
    );
    assert_eq!(
        session.read_rounded_trial_column("incorrect"),
        [0.0, 1.0, 0.0, 0.0, 0.0]
    );
    assert_eq!(
        session.read_rounded_trial_column("omitted"),
        [0.0, 0.0, 1.0, 0.0, 0.0]
    );
    assert_eq!(
        session.read_rounded_trial_column("premature"),
        [0.0, 0.0, 0.0, 1.0, 0.0]
    );
    assert_eq!(
        session.read_rounded_trial_column("response_s"),
        [0.3, 1.0, EMPTY_CELL_SENTINEL, EMPTY_CELL_SENTINEL, 5.4]
    );
    assert_eq!(session.list_onsets_s("feeder"), [0.0, 6.3, 57.1]);
    // The house light turns on again 5 s after each error.
    assert_eq!(
        session.list_onsets_s("house_light"),
        [0.0, 18.3, 34.8, 45.7]
    );
    assert_eq!(session.get_counter("perseverative_pokes"), 1.0);
}
