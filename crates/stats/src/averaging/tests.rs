//! Property tests of the fits to daily preference.

use super::AveragingOptions;
use crate::{ConcurrentSession, averaging};
use proptest::prelude::*;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_days_give_finite_numbers_or_a_reason(
        rows in prop::collection::vec(
            (0..400, prop::array::uniform4(prop::sample::select(vec![0.0, 1e-9, 1.0, 40.0, 1e9]))),
            0..12,
        ),
        rule in prop::sample::select(averaging::ChoiceRule::NAMES).prop_map(|name| name.parse::<averaging::ChoiceRule>().unwrap()),
    ) {
        let sessions = rows.iter().map(|&(day, [a, b, c, d])| ConcurrentSession {
            programmed_rates: Some([a, b]),
            response_counts: Some([c, d]),
            is_scored: true,
            ..ConcurrentSession::new_prediction_only(day)
        });
        let days: Vec<_> = sessions.collect();
        let averaged = averaging::fit_averaging_models(&days, &AveragingOptions { rule, ..AveragingOptions::default() });
        let output = format!("{averaged:?} {:?}", crate::matching::fit_matching_lines(&days));
        prop_assert!(!["NaN", " inf", "-inf"].iter().any(|word| output.contains(word)), "{output}");
    }
}
