//! The inputs and plots of discounting by delay or by odds against.

use super::sample::create_missing_columns_error;
use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog;
use operant_stats::NotFitted;
use operant_stats::standard::discounting;

const MAX_DELAY_OR_ODDS: f64 = 1e12;
/// The largest magnitude of `value` that is accepted as a share, since a titration may pass 1.
const MAX_VALUE_FRACTION: f64 = 1.5;

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::DISCOUNTING,
    trial_columns: &[
        "delay",
        "odds",
        "probability",
        "value",
        "choice",
        "forced",
        "reward_ratio",
        "small_delay",
    ],
    response_columns: &[],
    unit: FitUnit::Subject,
    fit: fit_sample,
};

/// The variable by which the large reward is discounted.
#[derive(Clone, Copy, Debug, PartialEq)]
enum CostKind {
    Delay,
    OddsAgainst,
}

/// The fixed terms of an adjusting-delay procedure.
#[derive(Clone, Copy, Debug, PartialEq)]
struct AdjustingDelayRewards {
    /// The large reward divided by the small one.
    large_to_small_ratio: f64,
    small_delay: f64,
}

/// The usable rows of a sample. A cost is a delay, or the odds against the reward.
#[derive(Debug, Default)]
struct Inputs {
    cost_kind: Option<CostKind>,
    /// The cost, the value and a count of 1, for each indifference point.
    indifference_points: Vec<[f64; 3]>,
    /// The cost, the choice and a count of 1, for each free choice.
    free_choices: Vec<[f64; 3]>,
    /// The rewards of the first row that gives them.
    rewards: Option<AdjustingDelayRewards>,
    /// Whether any row has other rewards than `rewards`.
    has_varying_rewards: bool,
}

impl Inputs {
    /// Reads the rows of `sample` that have a cost.
    ///
    /// Fails if a value is out of range, or if delays and odds are mixed.
    fn read(sample: &Sample) -> Result<Self, NotFitted> {
        let mut inputs = Self::default();
        for row in &sample.trials {
            let [
                delay,
                odds,
                probability,
                value,
                choice,
                forced,
                ratio,
                small_delay,
            ] = row.to_array();
            let Some((cost_kind, cost)) = select_cost(delay, odds, probability) else {
                continue;
            };
            validate_row(cost, value, choice)?;
            if *inputs.cost_kind.get_or_insert(cost_kind) != cost_kind {
                return Err(NotFitted::new(
                    "some rows have a `delay` and others `odds` or a `probability`, which are on \
                     different scales; fit them separately with --by",
                ));
            }
            if !value.is_nan() {
                inputs.indifference_points.push([cost, value, 1.0]);
            }
            if !choice.is_nan() && forced != 1.0 {
                inputs.free_choices.push([cost, choice, 1.0]);
            }
            if ratio > 1.0 {
                // `max` also replaces a missing delay with zero.
                let rewards = AdjustingDelayRewards {
                    large_to_small_ratio: ratio,
                    small_delay: small_delay.max(0.0),
                };
                inputs.has_varying_rewards |= *inputs.rewards.get_or_insert(rewards) != rewards;
            }
        }
        Ok(inputs)
    }

    fn create_empty_plot(&self, y_title: &str) -> Plot {
        let x_title = match self.cost_kind {
            Some(CostKind::OddsAgainst) => "Odds against",
            Some(CostKind::Delay) | None => "Delay",
        };
        Plot::new(
            "Discounting",
            Axis::new(x_title),
            Axis::new(y_title).with_min_range(0.0, 1.0),
        )
    }
}

/// Returns a row's cost, from the first of the arguments that is not missing.
fn select_cost(delay: f64, odds: f64, probability: f64) -> Option<(CostKind, f64)> {
    if !delay.is_nan() {
        Some((CostKind::Delay, delay))
    } else if !odds.is_nan() {
        Some((CostKind::OddsAgainst, odds))
    } else if !probability.is_nan() {
        Some((CostKind::OddsAgainst, (1.0 - probability) / probability))
    } else {
        None
    }
}

/// Fails if `cost`, or a `value` or `choice` that is not missing, is out of range.
fn validate_row(cost: f64, value: f64, choice: f64) -> Result<(), NotFitted> {
    if !(0.0..MAX_DELAY_OR_ODDS).contains(&cost) {
        return Err(NotFitted::new(format!(
            "a delay or the odds against is {cost}; `delay` and `odds` cannot be negative, and a \
             `probability` must be above 0 and at most 1"
        )));
    }
    if value.abs() > MAX_VALUE_FRACTION {
        return Err(NotFitted::new(format!(
            "`value` is {value}, but it must be a share of the full amount, from 0 to 1"
        )));
    }
    if !choice.is_nan() && choice != 0.0 && choice != 1.0 {
        return Err(NotFitted::new(format!(
            "`choice` is {choice}, but it must be 1 for the large reward or 0"
        )));
    }
    Ok(())
}

fn fit_sample(sample: &Sample, _request: &FitRequest) -> Result<FitSet, NotFitted> {
    let inputs = Inputs::read(sample)?;
    if !inputs.indifference_points.is_empty() {
        return fit_curves(&inputs);
    }
    if inputs.free_choices.is_empty() {
        return Err(create_missing_columns_error(
            "a `delay` or `odds`, and a `value` or a free `choice`",
        ));
    }
    match inputs.rewards {
        Some(rewards) => fit_adjusting_delay(&inputs, rewards),
        None => fit_choice_blocks(&inputs),
    }
}

/// Fits and plots the discounting curves through indifference points.
fn fit_curves(inputs: &Inputs) -> Result<FitSet, NotFitted> {
    let (fits, points) = discounting::fit_discounting_curves(&inputs.indifference_points)?;
    let mut plot = inputs
        .create_empty_plot("Value (share of the full amount)")
        .with_points("Observed", points.observed);
    for (fit, line) in fits.fits.iter().zip(points.fitted) {
        plot = plot.with_line(&fit.model, line);
    }
    Ok(FitSet::new(fits, vec![plot]))
}

/// Fits and plots a curve through blocks of choices.
fn fit_choice_blocks(inputs: &Inputs) -> Result<FitSet, NotFitted> {
    let (fits, points) = discounting::fit_delay_blocks(&inputs.free_choices)?;
    let plot = inputs
        .create_empty_plot("Choices of the large reward (share)")
        .with_points("Observed", points.observed)
        .with_line("A / (1 + kD)", points.fitted.concat());
    Ok(FitSet::new(fits, vec![plot]))
}

/// Fits an adjusting delay, and plots the delay at each choice. Fails if the rewards vary.
fn fit_adjusting_delay(
    inputs: &Inputs,
    rewards: AdjustingDelayRewards,
) -> Result<FitSet, NotFitted> {
    if inputs.has_varying_rewards {
        return Err(NotFitted::new(
            "`reward_ratio` or `small_delay` varies, and k depends on both; fit each value \
             separately with --by",
        ));
    }
    let titration = discounting::fit_adjusting_delay_choices(
        &inputs.free_choices,
        rewards.large_to_small_ratio,
        rewards.small_delay,
    )?;
    let mut delays = Vec::new();
    for (index, &[delay, ..]) in inputs.free_choices.iter().enumerate() {
        delays.push((index as f64 + 1.0, delay));
    }
    let last_choice = delays.len() as f64;
    let y_axis = Axis::new("Delay").with_min_range(0.0, titration.shortest_delay);
    let plot = Plot::new("Adjusting delay", Axis::new_integer("Free choice"), y_axis)
        .with_steps("", delays)
        .with_reference_line([
            (1.0, titration.stable_delay),
            (last_choice, titration.stable_delay),
        ]);
    Ok(FitSet::new(titration.fits, vec![plot]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MISSING: f64 = f64::NAN;

    #[test]
    fn delays_and_odds_are_not_pooled() {
        let sample = Sample::from_trials(&[
            [
                10.0, MISSING, MISSING, 0.5, MISSING, MISSING, MISSING, MISSING,
            ],
            [
                MISSING, MISSING, 0.25, 0.5, MISSING, MISSING, MISSING, MISSING,
            ],
        ]);
        assert!(
            Inputs::read(&sample)
                .unwrap_err()
                .reason
                .contains("different scales")
        );
    }

    #[test]
    fn reward_ratios_are_not_pooled() {
        let rows = [2.0, 4.0].map(|ratio| [10.0, MISSING, MISSING, MISSING, 1.0, 0.0, ratio, 0.0]);
        let inputs = Inputs::read(&Sample::from_trials(&rows)).unwrap();
        let error = fit_adjusting_delay(&inputs, inputs.rewards.unwrap()).unwrap_err();
        assert!(
            error
                .reason
                .contains("`reward_ratio` or `small_delay` varies")
        );
    }
}
