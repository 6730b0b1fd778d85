//! Protocols that count responses by period, hold outputs by condition or draw from a distribution.
//! Each is checked from its edges alone, and its trial table is then checked against those edges.

use super::{
    EMPTY_CELL_SENTINEL, LEFT_LEVER, RIGHT_LEVER, compute_mean, convert_to_rounded_seconds,
    create_fixture, repeat_response, run_with_policy, run_with_responses,
};
use crate::support::{CompletedSession, ExecutionMode, MICROS_PER_MS, MICROS_PER_SECOND};
use itertools::{Itertools, izip};
use operant_protocol::Setting;
use operant_sim::{AnimalParameters, VirtualAnimal};

/// Simulates `protocol` with a virtual animal that weighs 250 g.
fn run_with_virtual_animal(protocol: &str, settings: &[&str]) -> CompletedSession {
    let (mut fixture, wiring) = create_fixture(protocol, settings);
    fixture
        .program_source
        .settings
        .push(Setting::from_weight_grams(250.0));
    let animal = VirtualAnimal::new(&wiring, AnimalParameters::default(), 3);
    fixture.run_session_and_verify_replay(ExecutionMode::Simulator, animal)
}

/// Counts the responses on `device` after `start`, up to and including `end`.
///
/// An input row with a note, such as `retracted`, is not a response.
fn count_responses(session: &CompletedSession, device: &str, start: u64, end: u64) -> u64 {
    let mut response_count = 0;
    for row in session.events_csv.lines() {
        let fields = row.split(',').collect_vec();
        if fields[1..5] != ["input", device, "1", ""] {
            continue;
        }
        let time = (fields[0].parse::<f64>().unwrap() * 1e6).round() as u64;
        if start < time && time <= end {
            response_count += 1;
        }
    }
    response_count
}

/// Returns the spans of the tone and of the clicker together, in time order.
fn list_sound_spans(session: &CompletedSession) -> Vec<(u64, u64)> {
    let mut spans = session.list_on_spans("tone");
    spans.extend(session.list_on_spans("clicker"));
    spans.sort();
    spans
}

#[test]
fn delay_discounting_increases_the_delay_by_block_with_a_fixed_trial_period() {
    let mut trial_number = 0;

    let session = run_with_policy("delay_discounting", &["block_trials=5"], |cue| {
        if cue != "house_light" {
            return vec![];
        }
        trial_number += 1;
        match trial_number % 5 {
            0 => vec![],
            3 => vec![(LEFT_LEVER, 1000)],
            _ => vec![(RIGHT_LEVER, 2000), (LEFT_LEVER, 3000)],
        }
    });

    let expected_starts = (0..25).map(|index| f64::from(index) * 100.0).collect_vec();
    assert_eq!(session.list_onsets_s("house_light"), expected_starts);

    let choice_spans = session.list_on_spans("house_light");
    let mut expected_onsets = Vec::new();
    let mut expected_choices = Vec::new();
    for (block, delay_s) in choice_spans.chunks(5).zip([0, 10, 20, 40, 60]) {
        let mut extended_levers = Vec::new();
        for &(start, end) in block {
            let sample_time = start + MICROS_PER_MS;
            extended_levers.push(
                [LEFT_LEVER, RIGHT_LEVER]
                    .map(|lever| session.edges.is_output_on(lever, sample_time)),
            );

            // The left lever gives one pellet immediately, and the right gives four after the delay.
            let small_count = count_responses(&session, LEFT_LEVER, start, end);
            let large_count = count_responses(&session, RIGHT_LEVER, start, end);
            let first_pellet_time = end + large_count * delay_s * MICROS_PER_SECOND;
            for index in 0..small_count + 4 * large_count {
                expected_onsets.push(convert_to_rounded_seconds(
                    first_pellet_time + index * 300 * MICROS_PER_MS,
                ));
            }
            let is_omission = small_count + large_count == 0;
            expected_choices.push(if is_omission {
                EMPTY_CELL_SENTINEL
            } else {
                large_count as f64
            });
        }
        extended_levers[..2].sort();
        assert_eq!(
            extended_levers[..2],
            [[false, true], [true, false]],
            "expected one forced trial on each lever"
        );
        assert_eq!(extended_levers[2..], [[true, true]; 3]);
    }
    assert_eq!(session.list_onsets_s("feeder"), expected_onsets);
    assert_eq!(
        session.read_rounded_trial_column("choice"),
        expected_choices
    );
}

#[test]
fn pavlovian_transfer_reinforces_the_tone_then_presses_then_nothing() {
    let pavlovian = run_with_virtual_animal("pavlovian_transfer", &["phase=pavlovian"]);
    let instrumental = run_with_virtual_animal("pavlovian_transfer", &["phase=instrumental"]);
    let test = run_with_virtual_animal("pavlovian_transfer", &[]);

    assert_pavlovian_phase(&pavlovian);
    assert_instrumental_phase(&instrumental);
    assert_transfer_test_phase(&test);
}

fn assert_pavlovian_phase(session: &CompletedSession) {
    assert_eq!(session.list_on_durations_s("tone"), [120.0; 4]);
    assert_eq!(session.list_on_spans("clicker").len(), 4);
    assert!(session.list_on_spans(LEFT_LEVER).is_empty());

    let tone_spans = session.list_on_spans("tone");
    let pellet_times = session.edges.list_pellet_times();
    assert!(pellet_times.len() > 5);
    for time in pellet_times {
        assert!(
            tone_spans
                .iter()
                .any(|&(start, end)| (start..end + MICROS_PER_SECOND).contains(&time))
        );
    }

    // Between sounds there is a random interval, and a 120 s baseline period.
    let mut intervals_s = Vec::new();
    for ((_, end), (next_start, _)) in list_sound_spans(session).into_iter().tuple_windows() {
        intervals_s.push(convert_to_rounded_seconds(next_start - end) - 120.0);
    }
    assert!(
        intervals_s
            .iter()
            .all(|interval| (30.0..=90.0).contains(interval))
    );
    assert!(
        intervals_s
            .iter()
            .map(|interval| interval.to_bits())
            .all_unique()
    );
}

fn assert_instrumental_phase(session: &CompletedSession) {
    assert!(session.list_on_spans("tone").is_empty());
    let pellet_times = session.edges.list_pellet_times();
    assert!(pellet_times.len() > 30);
    for time in pellet_times {
        assert!(count_responses(session, LEFT_LEVER, time - 310 * MICROS_PER_MS, time) > 0);
    }
}

fn assert_transfer_test_phase(session: &CompletedSession) {
    const BASELINE_OFFSET: u64 = 120 * MICROS_PER_SECOND;
    assert!(session.list_on_spans("feeder").is_empty());

    let mut cue_counts = Vec::new();
    let mut baseline_counts = Vec::new();
    for (start, end) in list_sound_spans(session) {
        cue_counts.push(count_responses(session, LEFT_LEVER, start, end) as f64);
        baseline_counts.push(count_responses(
            session,
            LEFT_LEVER,
            start - BASELINE_OFFSET,
            end - BASELINE_OFFSET,
        ) as f64);
    }
    assert_eq!(session.read_rounded_trial_column("presses"), cue_counts);
    assert_eq!(
        session.read_rounded_trial_column("presses_before"),
        baseline_counts
    );
    assert!(cue_counts.iter().sum::<f64>() > 10.0);
}

#[test]
fn two_step_has_the_specified_transition_and_reward_probabilities() {
    let settings = ["trial_limit=900", "time_limit=5h"];
    let mut trial_number = 0;

    let session = run_with_policy("two_step", &settings, |cue| match cue {
        LEFT_LEVER => {
            trial_number += 1;
            vec![([LEFT_LEVER, RIGHT_LEVER][trial_number / 3 % 2], 500)]
        }
        "left_key" => vec![("right_key", 200), ("left_key", 400)],
        "right_key" => vec![("right_key", 400)],
        _ => vec![],
    });

    // The start, end and side of each second step.
    let mut second_steps = Vec::new();
    for (side, key) in ["left_key", "right_key"].into_iter().enumerate() {
        for (start, end) in session.list_on_spans(key) {
            second_steps.push((start, end, side));
        }
    }
    second_steps.sort();
    let pellet_times = session.edges.list_pellet_times();
    let mut rewards = Vec::new();
    for &(start, end, _) in &second_steps {
        assert_eq!(
            convert_to_rounded_seconds(end - start),
            0.4,
            "only the lit key should end the second step"
        );
        rewards.push(f64::from(pellet_times.contains(&end)));
    }
    let common_flags = izip!(session.edges.list_lever_presses(), &second_steps)
        .map(|((_, lever_side), &(_, _, key_side))| f64::from(lever_side == key_side))
        .collect_vec();
    assert_eq!(session.read_rounded_trial_column("common"), common_flags);
    assert_eq!(session.read_rounded_trial_column("reward"), rewards);
    assert!((compute_mean(&common_flags) - 0.8).abs() < 0.04);

    let good_sides = session.read_rounded_trial_column("right_is_good");
    let mut good_side_rewards = Vec::new();
    let mut bad_side_rewards = Vec::new();
    for (&(_, _, side), &good_side, &reward) in izip!(&second_steps, &good_sides, &rewards) {
        if side as f64 == good_side {
            good_side_rewards.push(reward);
        } else {
            bad_side_rewards.push(reward);
        }
    }
    assert!((compute_mean(&good_side_rewards) - 0.8).abs() < 0.06);
    assert!((compute_mean(&bad_side_rewards) - 0.2).abs() < 0.06);

    // The end of the session may truncate the last block.
    let block_lengths = good_sides.chunk_by(f64::eq).map(<[f64]>::len).collect_vec();
    assert!(block_lengths.len() > 8, "{block_lengths:?}");
    let complete_blocks = &block_lengths[..block_lengths.len() - 1];
    assert!(
        complete_blocks.iter().all(|&length| length >= 10),
        "{block_lengths:?}"
    );
}

#[test]
fn seven_components_each_use_their_own_ratio_and_enforce_the_changeover_delay() {
    let settings = ["component_pellets=60", "interval=2s", "eating_time=1s"];
    let responses = (1..9000)
        .map(|index| {
            (
                [LEFT_LEVER, RIGHT_LEVER][index as usize / 9 % 2],
                index * 509,
            )
        })
        .collect();

    let session = run_with_responses("seven_components", &settings, responses);

    let presses = session.edges.list_lever_presses();
    let pellet_times = session.edges.list_pellet_times();
    let mut reinforced_sides = Vec::new();
    for &pellet_time in &pellet_times {
        let earlier_press_count = presses.partition_point(|&(time, _)| time <= pellet_time);
        let (_, side) = presses[earlier_press_count - 1];
        reinforced_sides.push(side as f64);
    }
    assert_eq!(reinforced_sides.len(), 420);
    assert_eq!(
        reinforced_sides,
        session.read_rounded_trial_column("paid_b")
    );

    let ratios = session
        .read_rounded_trial_column("ratio")
        .into_iter()
        .step_by(60)
        .collect_vec();
    let sorted_ratios = ratios
        .iter()
        .copied()
        .sorted_by(f64::total_cmp)
        .collect_vec();
    assert_eq!(sorted_ratios, [0.04, 0.11, 0.33, 1.0, 3.0, 9.0, 27.0]);
    for (ratio, component_sides) in izip!(ratios, reinforced_sides.chunks(60)) {
        let right_share = compute_mean(component_sides);
        assert!(
            (right_share - 1.0 / (1.0 + ratio)).abs() < 0.15,
            "ratio {ratio}"
        );
    }

    for (&(_, previous_side), &(time, side)) in presses.iter().tuple_windows() {
        if side != previous_side {
            let changeover_delay = time..time + 2 * MICROS_PER_SECOND;
            assert!(
                !pellet_times
                    .iter()
                    .any(|pellet_time| changeover_delay.contains(pellet_time)),
                "a pellet was delivered in {changeover_delay:?}"
            );
        }
    }

    // The house light is off for 1 s at each pellet, and for 10 s more between components.
    let light_spans = session.list_on_spans("house_light");
    for (index, ((_, end), (next_start, _))) in light_spans.into_iter().tuple_windows().enumerate()
    {
        let expected_gap_s = if index % 60 == 59 { 11.0 } else { 1.0 };
        assert_eq!(convert_to_rounded_seconds(next_start - end), expected_gap_s);
    }
}

#[test]
fn demand_threshold_dose_falls_by_quarter_logs_within_the_step_limit() {
    let session = run_with_virtual_animal("demand_threshold", &["step_length=2min"]);

    let infusions = session.list_on_spans("pump");
    let consumption_by_step = session.read_rounded_trial_column("consumption");
    assert_eq!(consumption_by_step.len(), 11);
    for (step, consumption) in consumption_by_step.into_iter().enumerate() {
        let mut doses = Vec::new();
        for &(start, end) in &infusions {
            if start / (120 * MICROS_PER_SECOND) != step as u64 {
                continue;
            }
            assert_eq!(
                count_responses(&session, LEFT_LEVER, start - MICROS_PER_MS, start),
                1
            );
            // The pump delivers 0.05 mg/s, and the subject weighs 0.25 kg.
            let dose = (end - start) as f64 / 1e6 * 0.05 / 0.25;
            assert!((dose / 1.2 * 10f64.powf(step as f64 / 4.0) - 1.0).abs() < 1e-3);
            doses.push(dose);
        }
        assert!(!doses.is_empty());
        assert!((doses.iter().sum::<f64>() - consumption).abs() < 0.01);
        assert!(consumption <= 8.0);
    }
}

#[test]
fn lick_test_times_access_from_the_first_lick_and_counts_each_burst() {
    let licks = [
        repeat_response("spout", 5000, 140, 20),
        repeat_response("spout", 9000, 140, 1),
        repeat_response("spout", 9600, 490, 7),
    ];

    let session = run_with_responses("lick_test", &["access=1min"], licks.concat());

    assert_eq!(session.read_rounded_trial_column("size"), [20.0, 1.0, 7.0]);
    assert_eq!(session.list_on_durations_s("house_light"), [65.0]);
    assert_eq!(session.get_counter("licks"), 28.0);
}
