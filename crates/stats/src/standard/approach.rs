//! The Pavlovian conditioned approach index of Meyer and others (2012): from −1 for a goal-tracker to 1
//! for a sign-tracker.

use super::StandardFit;
use crate::NotFitted;
use crate::classical::WaldTest;

const SCORE_NAMES: [&str; 4] = [
    "index",
    "response_bias",
    "probability_difference",
    "latency_score",
];
const MIN_TRIAL_COUNT: usize = 5;
/// The rounding error, in seconds, by which a latency may exceed the cue's length.
const LATENCY_TOLERANCE_S: f64 = 1e-6;

/// The responses during one presentation of the cue. NaN is a missing value.
#[derive(Clone, Copy, Debug)]
pub struct ApproachTrial {
    /// The number of lever presses.
    pub press_count: f64,
    /// The number of magazine entries.
    pub entry_count: f64,
    /// The latency of the first press in seconds, which is ignored if there was none.
    pub first_press_s: f64,
    /// The latency of the first entry in seconds, which is ignored if there was none.
    pub first_entry_s: f64,
    /// The cue's length in seconds.
    pub cue_duration_s: f64,
}

impl ApproachTrial {
    /// Fails if a value could put a score outside the range from −1 to 1.
    fn validate(&self) -> Result<(), NotFitted> {
        let cue_length = self.cue_duration_s;
        if cue_length <= 0.0 {
            return Err(NotFitted::new(format!(
                "`cue_length` is {cue_length}, but it must be positive"
            )));
        }
        if self.press_count < 0.0 || self.entry_count < 0.0 {
            return Err(NotFitted::new(
                "`presses` and `entries` are counts, and cannot be negative",
            ));
        }
        for (column, count, latency) in [
            ("first_press_s", self.press_count, self.first_press_s),
            ("first_entry_s", self.entry_count, self.first_entry_s),
        ] {
            if count > 0.0 && latency < 0.0 {
                return Err(NotFitted::new(format!(
                    "`{column}` is {latency}, but a latency cannot be negative"
                )));
            }
            if count > 0.0 && latency > cue_length + LATENCY_TOLERANCE_S {
                return Err(NotFitted::new(format!(
                    "`{column}` is {latency}, which is longer than the cue (`cue_length` is \
                     {cue_length}); give both in seconds, with latencies from the cue's onset"
                )));
            }
        }
        Ok(())
    }

    /// Returns `latency`, or the cue's length if `response_count` is zero.
    fn get_latency_or_cue_duration(&self, response_count: f64, latency: f64) -> f64 {
        if response_count > 0.0 {
            latency
        } else {
            self.cue_duration_s
        }
    }

    /// Returns this trial's terms of the totals, or `None` if a value that they need is missing.
    fn to_totals(self) -> Option<ApproachScoreSums> {
        let press_latency = self.get_latency_or_cue_duration(self.press_count, self.first_press_s);
        let entry_latency = self.get_latency_or_cue_duration(self.entry_count, self.first_entry_s);
        let latency_difference = (entry_latency - press_latency) / self.cue_duration_s;
        let response_count = self.press_count + self.entry_count;
        if !latency_difference.is_finite() || !response_count.is_finite() {
            return None;
        }
        Some(ApproachScoreSums {
            response_difference: self.press_count - self.entry_count,
            response_count,
            probability_difference: f64::from(self.press_count > 0.0)
                - f64::from(self.entry_count > 0.0),
            latency_difference: latency_difference.clamp(-1.0, 1.0),
            trial_count: 1.0,
        })
    }
}

/// Sums over trials. Each difference is positive if it favours the lever.
#[derive(Clone, Copy, Default)]
struct ApproachScoreSums {
    response_difference: f64,
    response_count: f64,
    probability_difference: f64,
    latency_difference: f64,
    trial_count: f64,
}

impl ApproachScoreSums {
    /// Returns `self + weight × other`.
    fn add_weighted(self, other: &Self, weight: f64) -> Self {
        Self {
            response_difference: self.response_difference + weight * other.response_difference,
            response_count: self.response_count + weight * other.response_count,
            probability_difference: self.probability_difference
                + weight * other.probability_difference,
            latency_difference: self.latency_difference + weight * other.latency_difference,
            trial_count: self.trial_count + weight * other.trial_count,
        }
    }

    /// Returns the scores in the order of [`SCORE_NAMES`].
    fn compute_scores(&self) -> [f64; 4] {
        let bias = if self.response_count > 0.0 {
            self.response_difference / self.response_count
        } else {
            0.0
        };
        let probability = self.probability_difference / self.trial_count;
        let latency = self.latency_difference / self.trial_count;
        let index = (bias + probability + latency) / 3.0;
        [index, bias, probability, latency]
    }
}

/// Estimates the approach index and its three components. Each, with its interval, is from −1 to 1.
///
/// Fails if a value is out of range, if too few `trials` are complete, or if none has a response.
pub fn fit_approach_index(trials: &[ApproachTrial]) -> Result<StandardFit, NotFitted> {
    let mut complete_trials = Vec::new();
    let mut totals = ApproachScoreSums::default();
    for trial in trials {
        trial.validate()?;
        if let Some(terms) = trial.to_totals() {
            totals = totals.add_weighted(&terms, 1.0);
            complete_trials.push(terms);
        }
    }
    if complete_trials.len() < MIN_TRIAL_COUNT {
        return Err(NotFitted::from_insufficient_count(
            "trials with `presses`, `entries`, `first_press_s`, `first_entry_s` and `cue_length`",
            complete_trials.len(),
            MIN_TRIAL_COUNT,
        ));
    }
    if totals.response_count == 0.0 {
        return Err(NotFitted::new("there was no response during any cue"));
    }

    let mut fit = StandardFit::new("approach", complete_trials.len());
    for (score_index, name) in SCORE_NAMES.into_iter().enumerate() {
        if let Some(wald) =
            estimate_score_with_jackknife_interval(score_index, totals, &complete_trials)
        {
            fit = fit.with_wald(name, wald);
        }
    }
    Ok(fit)
}

/// Returns one score with its interval, which is the jackknife's because the bias is a ratio of sums.
fn estimate_score_with_jackknife_interval(
    score_index: usize,
    totals: ApproachScoreSums,
    trials: &[ApproachScoreSums],
) -> Option<WaldTest> {
    let mut replicates = Vec::new();
    for trial in trials {
        replicates.push(totals.add_weighted(trial, -1.0).compute_scores()[score_index]);
    }
    let spread = WaldTest::from_sample_mean(&replicates)?;
    let standard_error = spread.se * (totals.trial_count - 1.0);
    let score = totals.compute_scores()[score_index];
    let mut wald = WaldTest::new(score, standard_error, spread.df)?;
    wald.low = wald.low.max(-1.0);
    wald.high = wald.high.min(1.0);
    Some(wald)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRESS_TRIAL: ApproachTrial = ApproachTrial {
        press_count: 3.0,
        entry_count: 0.0,
        first_press_s: 2.0,
        first_entry_s: f64::NAN,
        cue_duration_s: 8.0,
    };

    #[test]
    fn latency_in_milliseconds_is_refused() {
        let mut trial = PRESS_TRIAL;
        trial.first_press_s = 2000.0;
        let reason = fit_approach_index(&[trial; 5]).unwrap_err().reason;
        assert!(reason.contains("`first_press_s` is 2000, which is longer than the cue"));
    }

    #[test]
    fn negative_values_are_refused() {
        let mut trials = [PRESS_TRIAL; 3];
        trials[0].first_press_s = -1.0;
        trials[1].entry_count = -1.0;
        trials[2].cue_duration_s = -8.0;
        for trial in trials {
            assert!(fit_approach_index(&[trial; 5]).is_err(), "{trial:?}");
        }
    }

    #[test]
    fn latency_without_response_is_ignored() {
        let mut trial = PRESS_TRIAL;
        trial.first_entry_s = 9999.0;
        let fit = fit_approach_index(&[trial; 5]).unwrap();
        assert_eq!(fit.params["latency_score"], 0.75);
    }

    #[test]
    fn intervals_stay_in_range() {
        let mut trials = [PRESS_TRIAL; 5];
        trials[0].press_count = 0.0;
        for estimate in fit_approach_index(&trials).unwrap().estimates {
            assert!(estimate.low >= -1.0 && estimate.high <= 1.0, "{estimate:?}");
        }
    }
}
