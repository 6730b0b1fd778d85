//! Schedules that count responses, and extinction.

use super::{
    LEFT, MINIMAL_PRESS_GAP_RANGE_US, RIGHT, SHORT_PRESS_GAP_RANGE_US, compute_fraction,
    run_left_schedule, run_schedules,
};
use crate::support::get_seed_range;
use itertools::Itertools;

#[test]
fn fixed_ratio_reinforces_every_nth_response() {
    for seed in get_seed_range(4) {
        let ratio = seed % 9 + 1;

        let observed = run_left_schedule(
            &format!("FR = {ratio}"),
            SHORT_PRESS_GAP_RANGE_US,
            120,
            seed,
        );

        let mut press_count = 0;
        observed.assert_reinforced_presses(|_, side| {
            if side != LEFT {
                return false;
            }
            press_count += 1;
            press_count % ratio == 0
        });
    }
}

#[test]
fn variable_ratio_samples_its_list_without_replacement() {
    for seed in get_seed_range(3) {
        let listed = run_left_schedule("VR = [1, 2, 5, 8]", SHORT_PRESS_GAP_RANGE_US, 200, seed)
            .list_presses_per_reinforcer();
        let generated = run_left_schedule("VR = 5", SHORT_PRESS_GAP_RANGE_US, 200, seed)
            .list_presses_per_reinforcer();

        let (blocks, _) = listed.as_chunks::<4>();
        for block in blocks {
            assert!(block.iter().sorted().eq(&[1, 2, 5, 8]), "{block:?}");
        }
        assert!(
            blocks.iter().unique().count() > 2,
            "the list is not reshuffled"
        );

        // A mean generates a list of ten ratios.
        assert!(generated.len() >= 20);
        let (blocks, _) = generated.as_chunks::<10>();
        for block in blocks {
            assert_eq!(block.iter().sum::<usize>(), 50);
        }
        assert_eq!(generated.into_iter().minmax().into_option(), Some((1, 9)));
    }
}

#[test]
fn random_ratio_reinforces_each_response_with_equal_probability() {
    let mut ratios = Vec::new();
    for seed in get_seed_range(4) {
        ratios.extend(
            run_left_schedule("RR = 4", MINIMAL_PRESS_GAP_RANGE_US, 120, seed)
                .list_presses_per_reinforcer(),
        );
    }

    for press_number in 1..=3 {
        let at_risk = ratios
            .iter()
            .copied()
            .filter(|&ratio| ratio >= press_number)
            .collect_vec();
        let probability = compute_fraction(&at_risk, |&ratio| ratio == press_number);
        assert!(
            (probability - 0.25).abs() < 0.06,
            "press {press_number} is reinforced with probability {probability}"
        );
    }
}

#[test]
fn progressive_ratio_grows_by_increment_formula_or_list() {
    let cases = [
        ("PR = 3", [3, 6, 9, 12, 15, 18]),
        (
            r#"PR = "round(5 * exp(0.2 * step) - 5)""#,
            [1, 2, 4, 6, 9, 12],
        ),
        ("PR = [1, 4, 7]", [1, 4, 7, 7, 7, 7]),
    ];
    for seed in get_seed_range(2) {
        for (keys, expected_ratios) in cases {
            let ratios = run_left_schedule(keys, SHORT_PRESS_GAP_RANGE_US, 120, seed)
                .list_presses_per_reinforcer();

            assert_eq!(ratios[..6], expected_ratios, "{keys}");
        }
    }
}

#[test]
fn extinction_never_reinforces() {
    let schedules = [
        r#"response = "left_lever", EXT = true"#,
        r#"response = "right_lever", FR = 1"#,
    ];
    for seed in get_seed_range(2) {
        let observed = run_schedules(&schedules, SHORT_PRESS_GAP_RANGE_US, 60, seed);

        observed.assert_reinforced_presses(|_, side| side == RIGHT);
    }
}
