//! The statistics that reduce a subject's observations to one value.

use std::fmt;
use std::str::FromStr;

/// A function from a subject's trials, or else its sessions, to one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Statistic {
    /// The arithmetic mean.
    #[default]
    Mean,
    /// The number of values.
    Count,
    /// The sum.
    Sum,
    /// The sample standard deviation.
    Sd,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
    /// The 50th percentile.
    Median,
    /// A percentile from 0 to 100, interpolated as R's default (type 7) is.
    Percentile(u8),
    /// Shannon's entropy of the distinct values, in bits.
    Entropy,
}

/// The statistics that have a fixed name.
const NAMED_STATISTICS: [Statistic; 8] = [
    Statistic::Mean,
    Statistic::Count,
    Statistic::Sum,
    Statistic::Sd,
    Statistic::Min,
    Statistic::Max,
    Statistic::Median,
    Statistic::Entropy,
];

impl Statistic {
    /// Returns whether the statistic needs each trial's value, rather than each session's mean.
    pub fn needs_trial_values(self) -> bool {
        self != Self::Mean
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mean => formatter.write_str("mean"),
            Self::Count => formatter.write_str("count"),
            Self::Sum => formatter.write_str("sum"),
            Self::Sd => formatter.write_str("sd"),
            Self::Min => formatter.write_str("min"),
            Self::Max => formatter.write_str("max"),
            Self::Median => formatter.write_str("median"),
            Self::Percentile(percent) => write!(formatter, "q{percent}"),
            Self::Entropy => formatter.write_str("entropy"),
        }
    }
}

/// The error for a text that names no statistic.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "unknown statistic `{0}`; choose mean, median, sum, sd, min, max, count, entropy, or a percentile from q0 to q100"
)]
pub struct UnknownStatistic(String);

impl FromStr for Statistic {
    type Err = UnknownStatistic;

    fn from_str(text: &str) -> Result<Self, UnknownStatistic> {
        let name = text.trim().to_lowercase();
        for statistic in NAMED_STATISTICS {
            if statistic.to_string() == name {
                return Ok(statistic);
            }
        }
        if let Some(digits) = name.strip_prefix('q')
            && let Ok(percent @ 0..=100) = digits.parse()
        {
            return Ok(Self::Percentile(percent));
        }
        Err(UnknownStatistic(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::{NAMED_STATISTICS, Statistic};

    #[test]
    fn each_statistic_is_parsed_from_its_name_in_any_case() {
        for statistic in NAMED_STATISTICS
            .into_iter()
            .chain([Statistic::Percentile(25)])
        {
            assert_eq!(statistic.to_string().to_uppercase().parse(), Ok(statistic));
        }
    }

    #[test]
    fn a_percentile_outside_0_to_100_is_refused() {
        for text in ["q101", "q-1", "q", "q2.5", "average"] {
            assert!(text.parse::<Statistic>().is_err(), "{text}");
        }
    }
}
