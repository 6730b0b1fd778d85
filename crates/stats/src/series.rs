//! One subject's history, as the models take it.

use super::NotFitted;

/// The largest reward, rate, count or time that a model takes.
const MAX_INPUT_MAGNITUDE: f64 = 1e9;

/// One trial on which the animal chose. A series is in the order run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChoiceTrial {
    /// Whether this is the first trial of a session.
    pub starts_session: bool,
    /// Whether only one option was offered. A forced trial updates the values but is never scored.
    pub is_forced: bool,
    /// Whether option 1 was chosen, rather than option 0.
    pub chose_option_1: bool,
    /// The reward, or `None` if it was not recorded, in which case the trial updates no value.
    pub reward: Option<f64>,
    /// Whether the trial counts toward the fit. An unscored trial still updates the values.
    pub is_scored: bool,
}

/// A quantity for option A, then for option B.
pub type OptionPair = [f64; 2];

/// One session on concurrent schedules, or a day to predict. A series may be in any order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConcurrentSession {
    /// The calendar day, from any origin.
    pub day_number: i32,
    /// The programmed reinforcers per hour. `None` updates no value; an unpaid session is `[0, 0]`.
    pub programmed_rates: Option<OptionPair>,
    /// The number of responses on each option.
    pub response_counts: Option<OptionPair>,
    /// The obtained reinforcers per hour.
    pub obtained_rates: Option<OptionPair>,
    /// The time spent on each option, in any one unit.
    pub time_allocation: Option<OptionPair>,
    /// Whether the session counts toward the fit. An unscored session still updates the values.
    pub is_scored: bool,
}

/// One subject's history, as a model takes it.
#[derive(Clone, Debug, PartialEq)]
pub struct SubjectSeries<T> {
    /// The subject's name.
    pub subject: String,
    /// The last group that the subject was in.
    pub group: Option<String>,
    /// The trials or days, in chronological order.
    pub history: Vec<T>,
}

impl ChoiceTrial {
    /// Returns whether the trial is a free choice that counts toward the fit.
    pub fn is_free_and_scored(&self) -> bool {
        self.is_scored && !self.is_forced
    }

    /// Fails if the reward is NaN, or its magnitude is over `MAX_INPUT_MAGNITUDE`.
    pub(super) fn validate(&self) -> Result<(), NotFitted> {
        match self.reward {
            Some(reward) if !(-MAX_INPUT_MAGNITUDE..=MAX_INPUT_MAGNITUDE).contains(&reward) => {
                Err(NotFitted::new(format!(
                    "a reward of {reward:e} is beyond ±{MAX_INPUT_MAGNITUDE:e}"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl ConcurrentSession {
    /// Returns a day without a session, for which only a preference is predicted.
    pub fn new_prediction_only(day: i32) -> Self {
        Self {
            day_number: day,
            programmed_rates: None,
            response_counts: None,
            obtained_rates: None,
            time_allocation: None,
            is_scored: false,
        }
    }

    /// Returns the share of responses on A, or `None` if there were no responses.
    pub fn compute_preference(&self) -> Option<f64> {
        let [a, b] = self.response_counts?;
        if a + b > 0.0 { Some(a / (a + b)) } else { None }
    }

    /// Fails if a rate, count or time is outside 0 to `MAX_INPUT_MAGNITUDE`.
    pub(super) fn validate(&self) -> Result<(), NotFitted> {
        for pair in [
            self.programmed_rates,
            self.response_counts,
            self.obtained_rates,
            self.time_allocation,
        ] {
            for amount in pair.unwrap_or_default() {
                if !(0.0..=MAX_INPUT_MAGNITUDE).contains(&amount) {
                    return Err(NotFitted::new(format!(
                        "day {} has a rate, count or time of {amount:e}, outside 0 to {MAX_INPUT_MAGNITUDE:e}",
                        self.day_number
                    )));
                }
            }
        }
        Ok(())
    }
}
