//! How a value depends on the length of the time for which it was observed.
//!
//! A formula's dimension is found by evaluating it on arbitrary operands, scaled as they would be
//! by a longer or shorter observation. This needs no rule for each operator.

use operant_protocol::Formula;

/// The factors by which operands are scaled. They are far apart, to cross any threshold.
const PROBE_SCALE_FACTORS: [f64; 5] = [1e-3, 1.0, 37.0, 1e6, 1e9];
const RELATIVE_TOLERANCE: f64 = 1e-9;

/// The way in which a value changes when more of a session is observed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MeasureDimension {
    /// The value, which may be missing, is the same in every part of the session.
    Constant(Option<f64>),
    /// The value is a count, or a sum of multiples of counts.
    Count,
    /// The value is a time, or a sum of multiples of times.
    Time,
    /// The value may grow with the observation, but is not a sum over its parts.
    Growing,
    /// The value is a count in each unit of time.
    Rate,
    /// The value is a share, a mean or something else that does not grow.
    Ratio,
}

/// A way to scale a formula's operands.
#[derive(Clone, Copy)]
enum OperandScaling {
    /// The same behaviour is observed for longer.
    Observation,
    /// The same events take longer.
    Time,
}

impl MeasureDimension {
    /// Returns whether the value is a sum over trials, and so is 0 over none.
    pub(super) fn is_additive(self) -> bool {
        matches!(self, Self::Count | Self::Time)
    }

    pub(super) fn grows_with_observation_time(self) -> bool {
        self.is_additive() || self == Self::Growing
    }

    pub(super) fn is_constant(self) -> bool {
        matches!(self, Self::Constant(_))
    }

    /// Returns the dimension of `formula`, whose names have the dimensions `operands`.
    pub(super) fn infer(formula: &Formula, operands: &[Self]) -> Self {
        let probe = ScalingProbe { formula, operands };
        if operands.iter().all(|operand| operand.is_constant()) {
            return Self::Constant(probe.evaluate(OperandScaling::Observation, 1.0));
        }
        if probe.is_linear_combination() {
            if probe.is_homogeneous_of_degree(OperandScaling::Time, 1) {
                return Self::Time;
            }
            return Self::Count;
        }
        let has_growing_operand = operands
            .iter()
            .any(|operand| operand.grows_with_observation_time());
        if has_growing_operand && !probe.is_homogeneous_of_degree(OperandScaling::Observation, 0) {
            return Self::Growing;
        }
        if probe.is_homogeneous_of_degree(OperandScaling::Time, -1) {
            return Self::Rate;
        }
        Self::Ratio
    }
}

/// Returns the index of the one operand that is not constant, and the factor by which `formula`
/// multiplies it. Returns `None` if `formula` does anything else.
pub(super) fn find_operand_and_coefficient(
    formula: &Formula,
    operands: &[MeasureDimension],
) -> Option<(usize, f64)> {
    let index = operands.iter().position(|operand| !operand.is_constant())?;
    if !operands[index + 1..]
        .iter()
        .all(|operand| operand.is_constant())
    {
        return None;
    }
    let mut operands = operands.to_vec();
    operands[index] = MeasureDimension::Count;
    if !MeasureDimension::infer(formula, &operands).is_additive() {
        return None;
    }
    let factor = formula.compute_value(|operand_index| match operands[operand_index] {
        MeasureDimension::Constant(value) => value,
        _ => Some(1.0),
    })?;
    Some((index, factor))
}

struct ScalingProbe<'a> {
    formula: &'a Formula,
    operands: &'a [MeasureDimension],
}

impl ScalingProbe<'_> {
    fn evaluate(&self, scaling: OperandScaling, scale: f64) -> Option<f64> {
        self.formula.compute_value(|index| {
            // The operands differ, so that no difference between them is zero.
            let base = 1.0 / (index as f64 + std::f64::consts::E);
            match (self.operands[index], scaling) {
                (MeasureDimension::Constant(value), _) => value,
                (MeasureDimension::Time, _) => Some(base * scale),
                (
                    MeasureDimension::Count | MeasureDimension::Growing,
                    OperandScaling::Observation,
                ) => Some(base * scale),
                (MeasureDimension::Rate, OperandScaling::Time) => Some(base / scale),
                _ => Some(base),
            }
        })
    }

    /// Returns whether the formula is a sum of multiples of counts and times.
    fn is_linear_combination(&self) -> bool {
        let mut operands = self.operands.iter();
        operands.all(|operand| operand.is_additive() || operand.is_constant())
            && self.evaluate(OperandScaling::Observation, 0.0) == Some(0.0)
            && self.is_homogeneous_of_degree(OperandScaling::Observation, 1)
    }

    /// Returns whether the formula is proportional to the scale to the power `degree`.
    ///
    /// Scales at which the formula is missing are ignored, but at least two must remain.
    fn is_homogeneous_of_degree(&self, scaling: OperandScaling, degree: i32) -> bool {
        let mut coefficients = Vec::new();
        for scale in PROBE_SCALE_FACTORS {
            if let Some(value) = self.evaluate(scaling, scale) {
                coefficients.push(value / scale.powi(degree));
            }
        }
        coefficients.len() >= 2
            && coefficients
                .windows(2)
                .all(|pair| (pair[0] - pair[1]).abs() <= RELATIVE_TOLERANCE * pair[0].abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_operands(formula: &Formula) -> Vec<MeasureDimension> {
        let mut operands = Vec::new();
        for name in &formula.names {
            operands.push(match name.as_str() {
                "left" | "right" => MeasureDimension::Count,
                "minutes" => MeasureDimension::Time,
                "rate" | "other_rate" => MeasureDimension::Rate,
                "dose" => MeasureDimension::Constant(Some(0.5)),
                _ => MeasureDimension::Ratio,
            });
        }
        operands
    }

    #[test]
    fn a_formulas_dimension_follows_from_those_of_its_names() {
        for (text, expected) in [
            ("left + right", MeasureDimension::Count),
            ("left - right", MeasureDimension::Count),
            ("left * dose", MeasureDimension::Count),
            ("minutes * 60", MeasureDimension::Time),
            ("left / (left + right)", MeasureDimension::Ratio),
            ("ln(left / right)", MeasureDimension::Ratio),
            ("(left / right) if right > 10", MeasureDimension::Ratio),
            ("left / minutes", MeasureDimension::Rate),
            ("rate + other_rate", MeasureDimension::Rate),
            ("rate / other_rate", MeasureDimension::Ratio),
            ("left + 1", MeasureDimension::Growing),
            ("left > 10", MeasureDimension::Growing),
            ("left at_most 60", MeasureDimension::Growing),
            ("round(share * left)", MeasureDimension::Growing),
            ("dose * 4", MeasureDimension::Constant(Some(2.0))),
        ] {
            let formula = Formula::parse(text).unwrap();
            let actual = MeasureDimension::infer(&formula, &list_operands(&formula));
            assert_eq!(actual, expected, "{text}");
        }
    }

    #[test]
    fn only_a_constant_multiple_of_one_name_is_a_multiple() {
        for (text, expected) in [
            ("share", Some((0, 1.0))),
            ("dose * share", Some((1, 0.5))),
            ("share >= 0.8", None),
            ("share * left", None),
        ] {
            let formula = Formula::parse(text).unwrap();
            let actual = find_operand_and_coefficient(&formula, &list_operands(&formula));
            assert_eq!(actual, expected, "{text}");
        }
    }
}
