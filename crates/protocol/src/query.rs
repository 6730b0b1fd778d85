//! A request for measures, as a protocol's figures, the command line and the models make it.

pub use crate::statistic::{Statistic, UnknownStatistic};
use anyhow::{Result, ensure};
use itertools::Itertools;
use operant_board::Micros;

/// The most bins in a session or a window.
pub const MAX_BINS: u64 = 100_000;
/// The greatest number of measures and factors in one query.
const MAX_MEASURES_AND_FACTORS: usize = 32;

/// A request for measures. Each text is an expression, or one of [`Self::SESSION_FACTORS`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    /// The expressions to evaluate.
    pub measures: Vec<String>,
    /// The factors by which observations are grouped.
    pub factors: Vec<String>,
    /// The condition that a trial must meet to be included, if any.
    pub trial_filter: Option<String>,
    /// The width of each time bin; `None` disables binning.
    pub bin_width: Option<Micros>,
    /// The window around each event to which evaluation is restricted, if any.
    pub window: Option<EventWindow>,
    /// The unit of observation: a cell, a trial or a response.
    pub observation_unit: ObservationUnit,
    /// The statistic that reduces each subject's observations to one value.
    pub statistic: Statistic,
}

/// A time interval around each event of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventWindow {
    /// The event that each window is aligned to: `trial`, a state or a device.
    pub event: String,
    /// The window's start relative to the event, in microseconds; negative is before the event.
    pub start_us: i64,
    /// The window's end relative to the event, in microseconds; negative is before the event.
    pub end_us: i64,
}

/// The unit for which a query returns one observation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObservationUnit {
    /// There is one observation for each combination of factor levels and bin.
    #[default]
    Cell,
    /// There is one observation for each recorded trial.
    Trial,
    /// There is one observation for each response. It has its trial's columns, and `time_s`,
    /// `trial_s` and `option`. It also has the number of earlier reinforcers (`reinforcers`), the
    /// last one's option (`paid`), and the time since that one (`since_s`).
    Response,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "a comment would be added to the schema")]
pub enum ErrorBars {
    #[default]
    Sem,
    Ci,
}

impl Query {
    /// The factors that every session has.
    pub const SESSION_FACTORS: [&str; 9] = [
        "subject",
        "group",
        "phase",
        "session",
        "date",
        "treatment",
        "protocol",
        "study",
        "chamber",
    ];

    /// The name of a trial's number, counted through all of its subject's sessions in the phase.
    pub const PHASE_TRIAL: &str = "phase_trial";

    /// Returns the index in `factors` of the factor `name`.
    pub fn find_factor(&self, name: &str) -> Option<usize> {
        self.factors.iter().position(|factor| factor == name)
    }

    /// Returns the index in `factors` of the first factor whose expression has one of `names`.
    pub fn find_factor_referencing(&self, names: &[&str]) -> Option<usize> {
        (0..self.factors.len()).find(|&index| self.factor_references_any(index, names))
    }

    /// Returns whether the expression of the factor at `index` has one of `names`.
    pub fn factor_references_any(&self, index: usize, names: &[&str]) -> bool {
        let mut words = self.factors[index]
            .split(|character: char| !character.is_alphanumeric() && character != '_');
        words.any(|word| names.contains(&word))
    }

    /// Validates the query, without resolving its names.
    ///
    /// Fails if `measures` and `factors` have over 32 entries together, `factors` has a duplicate,
    /// `bin_width` is zero, or the window has more than [`MAX_BINS`] bins.
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.measures.len() + self.factors.len() <= MAX_MEASURES_AND_FACTORS,
            "ask for at most {MAX_MEASURES_AND_FACTORS} measures and factors at once"
        );
        ensure!(
            self.factors.iter().all_unique(),
            "`{}` is given twice",
            self.factors.iter().duplicates().join("`, `")
        );
        let Some(bin_width) = self.bin_width else {
            return Ok(());
        };
        ensure!(bin_width > Micros::ZERO, "a bin must be longer than zero");
        if let Some(window) = &self.window {
            ensure!(
                window.end_us.abs_diff(window.start_us) / bin_width.0 <= MAX_BINS,
                "a window can have at most {MAX_BINS} bins"
            );
        }
        Ok(())
    }
}
