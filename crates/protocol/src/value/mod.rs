//! The values that a protocol computes with, and their conversions to the engine's types.
//!
//! A failed conversion returns the constraint that was violated, as the end of a sentence whose
//! subject is the expression. That text is logged as the cause of a fault.

mod operators;

pub(crate) use operators::{NAN_AWARE_OPERATORS, OperatorFactory, OperatorOverride};

use super::{DeviceId, WordId, duration};
use Value::{Blank, Boolean, Device, Duration, Invalid, Number, Word};
use operant_board::Micros;

/// The type of a valid [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    Number,
    Duration,
    Boolean,
    Device,
    Word,
}

/// The result of evaluating an expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Number(f64),
    /// A whole number of microseconds, which is negative for some differences.
    Duration(f64),
    Boolean(bool),
    Device(DeviceId),
    Word(WordId),
    /// The result of `x if false`, with the type of `x`, until an `else` replaces it.
    Blank(ValueType),
    /// The result of a misused operator, with a message that is empty if already reported.
    Invalid(&'static str),
}

/// The largest pulse count of a delivery, and the largest ratio.
const MAX_PULSE_COUNT_OR_RATIO: f64 = 60_000.0;
/// The floating-point error that is allowed in a whole number or a probability.
const TOLERANCE: f64 = 1e-9;

impl ValueType {
    /// Returns the name of the type as it reads in an error message.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::Duration => "a duration",
            Self::Boolean => "true or false",
            Self::Device => "a device",
            Self::Word => "a word declared with `one_of`",
        }
    }
}

impl Value {
    pub(crate) fn from_count(count: u32) -> Self {
        Number(count.into())
    }

    /// Returns the value's type, or `None` if it is invalid.
    pub(crate) fn value_type(self) -> Option<ValueType> {
        match self {
            Number(_) => Some(ValueType::Number),
            Duration(_) => Some(ValueType::Duration),
            Boolean(_) => Some(ValueType::Boolean),
            Device(_) => Some(ValueType::Device),
            Word(_) => Some(ValueType::Word),
            Blank(value_type) => Some(value_type),
            Invalid(_) => None,
        }
    }

    /// Returns false for a blank or invalid value, and for the result of a division by zero.
    pub(crate) fn is_defined(self) -> bool {
        match self {
            Number(x) | Duration(x) => x.is_finite(),
            Blank(_) | Invalid(_) => false,
            _ => true,
        }
    }

    pub(crate) fn as_device(self) -> Option<DeviceId> {
        if let Device(id) = self {
            Some(id)
        } else {
            None
        }
    }

    pub(crate) fn to_duration(self) -> Result<Micros, &'static str> {
        match self {
            Duration(x) if (0.0..=duration::MAX_DURATION.0 as f64).contains(&x) => {
                Ok(Micros(x as u64))
            }
            _ => Err("must be a duration between zero and 31 days"),
        }
    }

    /// Returns a finite number, or a duration's microseconds.
    pub(crate) fn to_f64(self) -> Result<f64, &'static str> {
        match self {
            Number(x) | Duration(x) if x.is_finite() => Ok(x),
            _ => Err("must be a number or a duration"),
        }
    }

    pub(crate) fn to_count(self) -> Result<u16, &'static str> {
        match self {
            Number(x)
                if (0.0..=MAX_PULSE_COUNT_OR_RATIO).contains(&x)
                    && (x - x.round()).abs() < TOLERANCE =>
            {
                Ok(x.round() as u16)
            }
            _ => Err("must be a whole number from 0 to 60000"),
        }
    }

    pub(crate) fn to_ratio_requirement(self) -> Result<u16, &'static str> {
        match self.to_count() {
            Ok(count @ 1..) => Ok(count),
            _ => Err("must be a whole number from 1 to 60000"),
        }
    }

    /// Returns the mean of a variable or random ratio. A variable ratio reaches twice its mean.
    pub(crate) fn to_mean_ratio(self) -> Result<f64, &'static str> {
        match self {
            Number(x) if (1.0..=MAX_PULSE_COUNT_OR_RATIO / 2.0).contains(&x) => Ok(x),
            _ => Err("must be a number from 1 to 30000"),
        }
    }

    pub(crate) fn to_probability(self) -> Result<f64, &'static str> {
        match self {
            Number(x) if (-TOLERANCE..=1.0 + TOLERANCE).contains(&x) => Ok(x.max(0.0)),
            _ => Err("must be a chance from 0 to 1"),
        }
    }
}

impl From<Micros> for Value {
    fn from(duration: Micros) -> Self {
        Duration(duration.0 as f64)
    }
}

impl Default for Value {
    fn default() -> Self {
        Invalid("")
    }
}

/// `exmex` requires this trait, but receives every literal as a variable, so it never parses one.
impl std::str::FromStr for Value {
    type Err = &'static str;
    fn from_str(_: &str) -> Result<Self, Self::Err> {
        Err("unexpected number")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_allow_rounding_error_but_check_the_range() {
        assert_eq!(Number(0.1 * 3.0 * 10.0).to_count(), Ok(3));
        assert!(Number(2.5).to_count().is_err());
        assert!(Number(0.0).to_ratio_requirement().is_err());
        assert_eq!(Number(-1e-12).to_probability(), Ok(0.0));
        assert!(Duration(-1.0).to_duration().is_err());
    }
}
