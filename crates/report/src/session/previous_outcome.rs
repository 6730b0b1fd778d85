//! The probability of a free choice, given the choice and the pellets of the previous trial.

use super::trials::Trial;
use itertools::Itertools;
use operant_lab::Session;
use operant_plot::{Axis, Plot};
use std::collections::BTreeMap;

/// The 97.5th percentile of the standard normal distribution.
const Z_95: f64 = 1.959_964;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Outcome {
    option: usize,
    pellet_count: u32,
}

/// The free choices that followed one outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct ChoiceCounts {
    total: u32,
    option_1: u32,
}

impl ChoiceCounts {
    fn compute_option_1_share(self) -> f64 {
        f64::from(self.option_1) / f64::from(self.total)
    }

    /// Returns Wilson's 95% interval for the share, which is valid even for a few trials.
    fn compute_wilson_interval(self) -> (f64, f64) {
        let total = f64::from(self.total);
        let successes = f64::from(self.option_1);
        let z_squared = Z_95 * Z_95;
        let centre = successes + z_squared / 2.0;
        let half_width = Z_95 * (successes * (total - successes) / total + z_squared / 4.0).sqrt();
        let lower = (centre - half_width) / (total + z_squared);
        let upper = (centre + half_width) / (total + z_squared);
        (lower.max(0.0), upper.min(1.0))
    }
}

/// Plots the share of option 1 after each outcome, or returns `None` if no free choice follows one.
pub(super) fn plot_choices(session: &Session, trials: &[Trial]) -> Option<Plot> {
    let counts_by_outcome = count_choices_by_previous_outcome(trials);
    if counts_by_outcome.is_empty() {
        return None;
    }
    let option_names = format_option_names(session);
    let category_names = counts_by_outcome
        .iter()
        .map(|(outcome, counts)| format!("{} ({})", outcome.pellet_count, counts.total));
    let x_axis = Axis::new_categorical("Pellets on the previous trial (trials)", category_names);
    let y_axis =
        Axis::new(format!("P({}), with 95% interval", option_names[1])).with_min_range(0.0, 1.0);
    let mut plot = Plot::new("Free choice by previous outcome", x_axis, y_axis)
        .with_reference_line([(-0.5, 0.5), (counts_by_outcome.len() as f64 - 0.5, 0.5)]);
    for (option, name) in option_names.iter().enumerate() {
        let mut shares = Vec::new();
        let mut intervals = Vec::new();
        for (index, (outcome, counts)) in counts_by_outcome.iter().enumerate() {
            if outcome.option == option {
                let (lower, upper) = counts.compute_wilson_interval();
                shares.push((index as f64, counts.compute_option_1_share()));
                intervals.push((index as f64, lower, upper));
            }
        }
        let label = format!("after {name}");
        plot = plot
            .with_points(&label, shares)
            .with_error_bars(&label, intervals);
    }
    Some(plot)
}

fn format_option_names(session: &Session) -> [String; 2] {
    let layout = &session.header.layout;
    // Only a model in the protocol's `fit` list fixes the meaning of 0 and 1 in `choice`.
    match &layout.choice {
        Some(choice) if layout.has_binary_choice_column() => choice
            .options
            .each_ref()
            .map(|device| session.format_role(device)),
        _ => ["choice 0", "choice 1"].map(String::from),
    }
}

fn count_choices_by_previous_outcome(trials: &[Trial]) -> BTreeMap<Outcome, ChoiceCounts> {
    let mut counts_by_outcome: BTreeMap<Outcome, ChoiceCounts> = BTreeMap::new();
    for (previous, trial) in trials.iter().tuple_windows() {
        if !trial.is_forced
            && let Some(choice) = trial.choice
            && let Some(option) = previous.choice
            && let Some(pellet_count) = previous.pellet_count
        {
            let outcome = Outcome {
                option,
                pellet_count,
            };
            let counts = counts_by_outcome.entry(outcome).or_default();
            counts.total += 1;
            counts.option_1 += u32::from(choice == 1);
        }
    }
    counts_by_outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forced_trial_is_an_outcome_but_not_a_choice() {
        let mut trials = Vec::new();
        for (is_forced, choice, pellet_count) in [
            (true, Some(0), Some(2)),
            (true, Some(1), Some(11)),
            (false, Some(1), Some(11)),
            (false, Some(0), None),
            (false, Some(1), Some(0)),
            (false, None, Some(0)),
        ] {
            trials.push(Trial {
                is_forced,
                choice,
                pellet_count,
                head_entry_latency_s: None,
            });
        }
        let outcome = Outcome {
            option: 1,
            pellet_count: 11,
        };
        let counts = ChoiceCounts {
            total: 2,
            option_1: 1,
        };
        assert_eq!(
            count_choices_by_previous_outcome(&trials),
            [(outcome, counts)].into()
        );
    }

    #[test]
    fn the_interval_is_wilsons() {
        let (lower, upper) = ChoiceCounts {
            total: 10,
            option_1: 8,
        }
        .compute_wilson_interval();
        assert!((lower - 0.49016).abs() < 1e-4);
        assert!((upper - 0.94332).abs() < 1e-4);
    }
}
