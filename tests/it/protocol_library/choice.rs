//! Protocols that offer a choice between two levers.

use super::{
    LEFT_LEVER, RIGHT_LEVER, Responses, START_CUE, compute_mean, convert_to_rounded_seconds,
    run_with_policy,
};
use crate::support::MICROS_PER_MS;
use itertools::{Itertools, izip};

/// Presses `preferred_lever`, and then the other lever in case the first is retracted.
fn build_presses_with_fallback(preferred_lever: &'static str) -> Responses {
    let other_lever = if preferred_lever == LEFT_LEVER {
        RIGHT_LEVER
    } else {
        LEFT_LEVER
    };
    vec![(preferred_lever, 1000), (other_lever, 1200)]
}

#[test]
fn adjusting_delay_changes_with_the_two_free_choices_of_each_block() {
    let mut free_choices = [
        RIGHT_LEVER,
        RIGHT_LEVER,
        RIGHT_LEVER,
        LEFT_LEVER,
        LEFT_LEVER,
        LEFT_LEVER,
        LEFT_LEVER,
        LEFT_LEVER,
        LEFT_LEVER,
        LEFT_LEVER,
    ]
    .into_iter();
    let mut trial_index = 0;

    let session = run_with_policy("adjusting_delay", &["blocks=5", "first_delay=1s"], |cue| {
        if cue != "house_light" {
            return vec![];
        }
        let is_forced = trial_index % 4 < 2;
        trial_index += 1;
        if is_forced {
            build_presses_with_fallback(LEFT_LEVER)
        } else {
            build_presses_with_fallback(free_choices.next().unwrap())
        }
    });

    let expected_delays = [1.0, 2.0, 2.0, 1.0, 0.0]
        .map(|delay_s| [delay_s; 4])
        .concat();
    assert_eq!(
        session.read_rounded_trial_column("delay_s"),
        expected_delays
    );
    assert_eq!(session.get_counter("final_delay"), 0.0);
    let choices = session.read_rounded_trial_column("choice");
    for block in choices.chunks(4) {
        assert_eq!(
            block[0] + block[1],
            1.0,
            "expected one forced trial on each lever"
        );
    }

    // Choice 1 gives three pellets after the delay, and choice 0 gives one immediately.
    let choice_spans = session.list_on_spans("house_light");
    let mut expected_onsets = Vec::new();
    for (&(_, choice_time), choice, delay_s) in izip!(&choice_spans, choices, expected_delays) {
        let first_pellet_time = choice_time + (choice * delay_s * 1e6) as u64;
        for index in 0..1 + 2 * choice as u64 {
            expected_onsets.push(convert_to_rounded_seconds(
                first_pellet_time + index * 300 * MICROS_PER_MS,
            ));
        }
    }
    assert_eq!(session.list_onsets_s("feeder"), expected_onsets);
    for ((_, choice_time), (next_start, _)) in choice_spans.into_iter().tuple_windows() {
        assert_eq!(convert_to_rounded_seconds(next_start - choice_time), 60.0);
    }
}

#[test]
fn probabilistic_reversal_swaps_the_levers_after_eight_consecutive_correct_choices() {
    // Twelve choices of each lever in turn, with one omission.
    let mut trial_number = 0;

    let session = run_with_policy("probabilistic_reversal", &[], |cue| {
        if cue != LEFT_LEVER {
            return vec![];
        }
        trial_number += 1;
        match trial_number {
            30 => vec![],
            _ => vec![([LEFT_LEVER, RIGHT_LEVER][trial_number / 12 % 2], 500)],
        }
    });

    let choices = session.read_rounded_trial_column("choice");
    let correct_flags = session.read_rounded_trial_column("correct");
    let rewards = session.read_rounded_trial_column("reward");
    let presses = session.edges.list_lever_presses();
    assert_eq!(
        choices,
        presses.iter().map(|&(_, side)| side as f64).collect_vec()
    );
    assert_eq!(choices.len(), 200);

    let mut better_side = f64::from(choices[0] == correct_flags[0]);
    let mut streak = 0;
    let mut reversal_count = 0.0;
    for (&choice, &correct_flag) in izip!(&choices, &correct_flags) {
        assert_eq!(correct_flag == 1.0, choice == better_side);
        streak = if choice == better_side { streak + 1 } else { 0 };
        if streak == 8 {
            better_side = 1.0 - better_side;
            streak = 0;
            reversal_count += 1.0;
        }
    }
    assert!(reversal_count >= 10.0);
    assert_eq!(session.get_counter("reversals"), reversal_count);
    assert_eq!(session.get_counter("omissions"), 1.0);
    assert_eq!(
        rewards.iter().sum::<f64>(),
        session.edges.list_pellet_times().len() as f64
    );

    for (selected_flag, probability) in [(1.0, 0.8), (0.0, 0.2)] {
        let mut selected_rewards = Vec::new();
        for (&correct_flag, &reward) in izip!(&correct_flags, &rewards) {
            if correct_flag == selected_flag {
                selected_rewards.push(reward);
            }
        }
        let rate = compute_mean(&selected_rewards);
        assert!(
            (rate - probability).abs() < 0.13,
            "reward rate {rate}, expected {probability}"
        );
    }
}

#[test]
fn concurrent_chains_lead_from_each_lever_to_its_own_terminal_link() {
    struct TerminalLink {
        key: &'static str,
        extended_lever: &'static str,
        retracted_lever: &'static str,
        interval_s: f64,
    }
    let links = [
        TerminalLink {
            key: "left_key",
            extended_lever: LEFT_LEVER,
            retracted_lever: RIGHT_LEVER,
            interval_s: 10.0,
        },
        TerminalLink {
            key: "right_key",
            extended_lever: RIGHT_LEVER,
            retracted_lever: LEFT_LEVER,
            interval_s: 20.0,
        },
    ];
    let settings = ["cycles=12", "initial_link=20s"];
    let alternating_presses = (1..900)
        .map(|index| {
            (
                [LEFT_LEVER, RIGHT_LEVER][index as usize / 5 % 2],
                index * 1013,
            )
        })
        .collect_vec();

    let session = run_with_policy("concurrent_chains", &settings, |cue| match cue {
        START_CUE => alternating_presses.clone(),
        "left_key" => vec![(LEFT_LEVER, 9700), (LEFT_LEVER, 10_050)],
        "right_key" => vec![(RIGHT_LEVER, 19_700), (RIGHT_LEVER, 20_050)],
        _ => vec![],
    });

    let edges = &session.edges;
    let mut expected_pellet_times = Vec::new();
    for link in links {
        let spans = session.list_on_spans(link.key);
        assert!(spans.len() >= 3);
        for (start, end) in spans {
            let duration_s = convert_to_rounded_seconds(end - start);
            assert!((link.interval_s..=link.interval_s + 0.1).contains(&duration_s));
            for time in [start, end - 1] {
                assert!(edges.is_output_on(link.extended_lever, time));
                assert!(!edges.is_output_on(link.retracted_lever, time));
            }
            expected_pellet_times.push(end);
        }
    }
    expected_pellet_times.sort();
    assert_eq!(edges.list_pellet_times(), expected_pellet_times);
    assert_eq!(
        session
            .read_rounded_trial_column("entered_b")
            .iter()
            .sum::<f64>(),
        session.list_on_spans("right_key").len() as f64
    );

    // Both levers are extended only in the initial link.
    let mut initial_link_presses = [0.0; 2];
    for (time, side) in edges.list_lever_presses() {
        if edges.is_output_on(LEFT_LEVER, time - 1) && edges.is_output_on(RIGHT_LEVER, time - 1) {
            initial_link_presses[side] += 1.0;
        }
    }
    let column_totals = ["a_presses", "b_presses"]
        .map(|name| session.read_rounded_trial_column(name).iter().sum::<f64>());
    assert_eq!(column_totals, initial_link_presses);
}
