//! Draws a schedule's next interval or ratio.
//!
//! Sessions are replayed from their seeds, so neither the order of the random numbers nor that of
//! the floating-point operations may change.

use super::EngineEvent;
use super::step::{StepResult, StimulusStep};
use crate::{DeviceKind, Expr, RequirementKind, RequirementSeries, Schedule, ScheduleId, Value};
use operant_board::Micros;

impl StimulusStep<'_> {
    /// Gives `schedule`, whose index is `id`, the next requirement of its series.
    pub(super) fn draw_requirement(&mut self, id: ScheduleId, schedule: &Schedule) -> StepResult {
        let state = &mut self.state.schedules.states[id.0];
        let series_index = state.drawn_requirement_count as usize;
        state.drawn_requirement_count += 1;
        self.context.requirement_number = state.drawn_requirement_count;
        let kind = schedule.requirement_kind;
        let amount = match &schedule.series {
            RequirementSeries::Fixed(expr) => self.evaluate_requirement(expr, kind)?,
            RequirementSeries::Sequence(list) => {
                self.evaluate_requirement(&list[series_index.min(list.len() - 1)], kind)?
            }
            RequirementSeries::Shuffled(list) => {
                let index = state.sampler.next_shuffled_index(list.len());
                self.evaluate_requirement(&list[index], kind)?
            }
            RequirementSeries::Arithmetic(increment) => {
                self.evaluate_requirement(increment, kind)?
                    * f64::from(self.context.requirement_number)
            }
            RequirementSeries::Variable { mean, length } => {
                let rank = state.sampler.next_shuffled_index(*length) as f64 + 1.0;
                let length = *length as f64;
                if kind.is_timed() {
                    self.evaluate_requirement(mean, kind)?
                        * compute_fleshler_hoffman_factor(rank, length)
                } else {
                    compute_variable_ratio(
                        self.evaluate_as(mean, Value::to_mean_ratio)?,
                        rank,
                        length,
                    )
                }
            }
            RequirementSeries::Random(mean) => {
                // Inverse transform sampling: exponential for times, and geometric for ratios.
                let log_uniform = libm::log(state.sampler.rng.sample_nonzero_uniform());
                if kind.is_timed() {
                    -log_uniform * self.evaluate_requirement(mean, kind)?
                } else {
                    let probability = 1.0 / self.evaluate_as(mean, Value::to_mean_ratio)?;
                    libm::ceil(log_uniform / libm::log1p(-probability)).max(1.0)
                }
            }
            RequirementSeries::Yoked(named_kind) => {
                self.set_next_yoked_requirement(id, *named_kind, series_index);
                return Ok(());
            }
            RequirementSeries::None => {
                state.set_requirement(Value::Number(0.0));
                return Ok(());
            }
        };
        let requirement = if kind.is_timed() {
            Value::Duration(amount.round())
        } else {
            Value::Number(amount)
        };
        self.state.schedules.states[id.0].set_requirement(requirement);
        self.emit_event(EngineEvent::RequirementSet(id, requirement));
        Ok(())
    }

    /// Sets up the live master's next reinforcer at once, or else the recorded master's reinforcer
    /// at `series_index` for its recorded time. With neither, the requirement is never due.
    fn set_next_yoked_requirement(
        &mut self,
        id: ScheduleId,
        named_kind: Option<DeviceKind>,
        series_index: usize,
    ) {
        let state = &mut self.state.schedules.states[id.0];
        if let Some(pulse_count) = state.pending_master_reinforcers.pop_front() {
            state.set_yoked_requirement(pulse_count.into(), Micros::ZERO);
            return;
        }
        let followed_kind = named_kind.or(self.config.program.find_named_yoked_kind());
        let recorded = self
            .config
            .master_reinforcers
            .iter()
            .filter(|reinforcer| followed_kind.is_none_or(|kind| kind == reinforcer.kind))
            .nth(series_index);
        match recorded {
            Some(reinforcer) => {
                state.set_yoked_requirement(reinforcer.pulse_count, reinforcer.session_clock)
            }
            None => state.set_yoked_requirement(0, Micros::NEVER),
        }
    }

    /// Evaluates `expr` as microseconds if `kind` is timed, and otherwise as a number of responses.
    fn evaluate_requirement(&mut self, expr: &Expr, kind: RequirementKind) -> StepResult<f64> {
        if kind.is_timed() {
            Ok(self.evaluate_as(expr, Value::to_duration)?.0 as f64)
        } else {
            Ok(self.evaluate_as(expr, Value::to_ratio_requirement)?.into())
        }
    }
}

/// Returns an interval of Fleshler and Hoffman's (1962) progression, as a multiple of the mean.
///
/// With n = `rank` (from 1) and N = `length`, it is
/// 1 + ln N + (N − n) ln(N − n) − (N − n + 1) ln(N − n + 1).
fn compute_fleshler_hoffman_factor(rank: f64, length: f64) -> f64 {
    1.0 + libm::log(length) + x_ln_x(length - rank) - x_ln_x(length - rank + 1.0)
}

/// Returns x ln x, or its limit of zero at zero.
fn x_ln_x(x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { x * libm::log(x) }
}

/// Returns the ratio at `rank` (from 1) of `length` that are evenly spaced from 1 to 2 `mean` − 1.
///
/// Rounding the cumulative sum, and not each ratio, preserves the mean.
fn compute_variable_ratio(mean: f64, rank: f64, length: f64) -> f64 {
    sum_first_ratios(mean, rank, length) - sum_first_ratios(mean, rank - 1.0, length)
}

/// Returns the rounded sum of the first `count` of those ratios, which is an arithmetic series.
fn sum_first_ratios(mean: f64, count: f64, length: f64) -> f64 {
    (count + (mean - 1.0) * count * (count - 1.0) / (length - 1.0)).round()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fleshler_hoffman_factors_have_a_mean_of_one() {
        let first = compute_fleshler_hoffman_factor(1.0, 2.0);
        let second = compute_fleshler_hoffman_factor(2.0, 2.0);
        assert!((first - (1.0 - std::f64::consts::LN_2)).abs() < 1e-12);
        assert!((first + second - 2.0).abs() < 1e-12);
    }

    #[test]
    fn variable_ratios_are_evenly_spaced_about_the_mean() {
        let ratios = [1.0, 2.0, 3.0, 4.0, 5.0].map(|rank| compute_variable_ratio(5.0, rank, 5.0));
        assert_eq!(ratios, [1.0, 3.0, 5.0, 7.0, 9.0]);
    }
}
