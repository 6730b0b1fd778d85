//! The models that users' files can name, with the options and the data that each one takes.
//!
//! Protocols and studies are checked against these descriptors, so checking a file does not depend
//! on the code that fits a model. `operant-analysis` implements each entry of [`MODELS`]. Stored
//! sessions and users' files contain the names, so a name must never change.

mod models;
pub mod options;

pub use models::{
    ANOVA, APPROACH, AVERAGING, BURSTS, CHOICE, COMPONENTS, DEMAND, DETECTION, DISCOUNTING,
    HISTORY, LATENCY, MATCHING, MODELS, PREFERENCE, PSYCHOMETRIC, RL, TIMING,
};

/// A model's name, help text, data requirements and options.
#[derive(Debug)]
pub struct ModelDescriptor {
    /// The name in `operant fit` and in a study's `[analyses]`.
    pub name: &'static str,
    /// One line of help.
    pub summary: &'static str,
    /// What a session must contain for this model to use it.
    pub requirements: DataRequirements,
    /// The name in a protocol's `fit` list, if the model can be fitted when a session closes.
    pub session_close_fit_name: Option<&'static str>,
    /// The triggers for which the model gives a result for the whole cohort.
    pub cohort_fit_triggers: &'static [FitTrigger],
    /// The options that users can set.
    pub options: &'static [ModelOption],
}

/// What a session must contain to be used by a model. It is displayed after "a session".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DataRequirements {
    /// The trial table has these columns.
    #[error("with the trial columns {}", .0.join(", "))]
    Columns(&'static [&'static str]),
    /// The protocol is a choice between two options.
    #[error("whose protocol names two `options` in its [analysis] table")]
    TwoOptions,
    /// Each of these names is a column or a measure.
    #[error("whose protocol has the measures {}", .0.join(", "))]
    Measures(&'static [&'static str]),
    /// Every session qualifies.
    #[error("at all")]
    Unrestricted,
}

impl DataRequirements {
    /// The columns of the trial-by-trial choice models.
    pub const CHOICE_TRIALS: Self = Self::Columns(&["forced", "choice", "reward"]);
}

/// The event that causes a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FitTrigger {
    /// A session has closed, and its protocol lists the model.
    SessionClose,
    /// A user has run `operant fit`.
    Command,
    /// A study lists the model among its analyses.
    Study,
}

/// One option of a model.
///
/// The command line and study files each validate values against `value_type`, so a model can
/// assume that they are valid.
#[derive(Debug)]
pub struct ModelOption {
    /// The key in a study file. The command-line flag is derived from it.
    pub name: &'static str,
    /// One line of help.
    pub help: &'static str,
    /// The type of the value.
    pub value_type: ModelOptionType,
    /// The only trigger that accepts the option, or `None` if all do.
    pub required_trigger: Option<FitTrigger>,
}

/// The type of an option's value.
#[derive(Debug)]
pub enum ModelOptionType {
    /// The value is true or false.
    Flag,
    /// The value is an integer from 1 to this maximum.
    PositiveInteger(u16),
    /// The value is one of these words.
    Keyword(&'static [&'static str]),
    /// The value is a list of these words.
    KeywordList(&'static [&'static str]),
    /// The value is an expression or a duration, shown in help as this placeholder.
    Text(&'static str),
    /// The value is a list of names or expressions.
    TextList,
    /// The value is a list of day numbers.
    DayList,
    /// The value is a list of `NAME=VALUE` pairs.
    NameValuePairs,
}

/// The name and value of each option that was given. A list has one entry for each item.
pub type OptionValues = Vec<(&'static str, String)>;

/// Returns the model that a protocol's `fit` list calls `name`.
pub fn find_model_by_session_fit_name(name: &str) -> Option<&'static ModelDescriptor> {
    MODELS
        .into_iter()
        .find(|model| model.session_close_fit_name == Some(name))
}

#[cfg(test)]
mod tests {
    use super::{MODELS, find_model_by_session_fit_name};
    use itertools::Itertools;

    #[test]
    fn model_names_and_each_models_option_names_are_unique() {
        assert!(MODELS.iter().map(|model| model.name).all_unique());
        assert!(
            MODELS
                .iter()
                .filter_map(|model| model.session_close_fit_name)
                .all_unique()
        );
        for model in MODELS {
            let mut names = model.options.iter().map(|option| option.name);
            assert!(names.all_unique(), "{}", model.name);
        }
    }

    #[test]
    fn a_fit_list_uses_the_name_at_close() {
        assert_eq!(
            find_model_by_session_fit_name("q_learning").unwrap().name,
            "rl"
        );
        assert!(find_model_by_session_fit_name("rl").is_none());
        assert!(find_model_by_session_fit_name("anova").is_none());
    }
}
