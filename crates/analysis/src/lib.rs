//! Models of behaviour: each one's inputs, results, text and figures.
//!
//! [`tables::DataSource`] supplies rows from closed sessions or from a lab's own table. A [`FitRequest`]
//! pairs the data with options, and [`Model::fit`] fits it. [`MODELS`] has an implementation for
//! each entry of [`operant_protocol::catalog::MODELS`]. [`Summary`] gives group means of any
//! measure, and [`fit_and_store_history`] stores the fits that a session's protocol asks for.
//!
//! The numerical code is in [`operant_stats`]. This crate prepares its inputs, and presents its
//! results as terminal text ([`text`], [`rl::format_recovery`], [`averaging::format_designs`]),
//! figures, and [`Finding`]s with R scripts.

mod anova;
pub mod averaging;
mod factorial;
mod figures;
mod finding;
mod history;
mod matching;
mod mixed;
mod preference;
mod request;
pub mod rl;
mod session_data;
mod session_fits;
mod standard;
mod summary;
pub mod tables;
pub mod text;

pub use finding::{FINDING_FILE_NAMES, Finding, ReportBlock};
pub use request::{FitRequest, FitResults, FormattedFits, SubjectFitResult};
pub use session_fits::{SessionFits, fit_and_store_history, fit_history};
pub use summary::{CellRow, GroupStatistics, PartialBin, SubjectValuesByCell, Summary};

use anyhow::Result;
use maud::Html;
use operant_protocol::catalog::ModelDescriptor;
use std::any::Any;
use tables::DataSource;

/// The models, in the order of the catalog, which help and pages follow.
pub static MODELS: [&dyn Model; 16] = [
    &rl::QLearning,
    &averaging::DynamicAveraging,
    &matching::MatchingModel,
    &factorial::ChoiceModel,
    &history::HistoryModel,
    &factorial::LatencyModel,
    &preference::PreferenceModel,
    &anova::Anova,
    &standard::discounting::MODEL,
    &standard::demand::MODEL,
    &standard::timing::MODEL,
    &standard::bursts::MODEL,
    &standard::detection::MODEL,
    &standard::psychometric::MODEL,
    &standard::approach::MODEL,
    &standard::components::MODEL,
];

/// A model, or a family of models that are fitted and compared together.
pub trait Model: Sync {
    /// Returns the model's entry in the catalog.
    fn descriptor(&self) -> &'static ModelDescriptor;

    /// Fits the model to the data in `request`.
    ///
    /// Too little data is an [`operant_stats::NotFitted`] in the result. Fails if the data cannot
    /// be read.
    fn fit(&self, request: &FitRequest) -> Result<FitResults>;

    /// Returns this model if its parameters can be taken as measures.
    fn as_standard_model(&self) -> Option<&standard::StandardModel> {
        None
    }

    /// Returns the content of a subject's page for this model, given that subject's data.
    fn analyse_subject(&self, _data: &DataSource) -> Result<Option<Box<dyn SubjectAnalysis>>> {
        Ok(None)
    }

    /// Renders this model's section of a study's page, given each subject's group and analysis.
    fn render_study_section(&self, _cohort: &[(&str, &dyn SubjectAnalysis)]) -> Result<Html> {
        Ok(Html::default())
    }
}

/// One subject's series and fits, which are computed once for its own page and its study's.
pub trait SubjectAnalysis: Any + Send + Sync {
    /// Renders this analysis's section of the page for `subject`.
    fn render_section(&self, subject: &str) -> Result<Html>;
}

/// Returns the analyses in `cohort` that have the concrete type `A`, each with its subject's group.
fn downcast_analyses<'a, A: SubjectAnalysis>(
    cohort: &[(&'a str, &'a dyn SubjectAnalysis)],
) -> Vec<(&'a str, &'a A)> {
    let mut analyses = Vec::new();
    for &(group, analysis) in cohort {
        if let Some(analysis) = (analysis as &dyn Any).downcast_ref() {
            analyses.push((group, analysis));
        }
    }
    analyses
}

/// Returns the model that a protocol's `fit` list calls `name`, which is fitted as a session closes.
pub(crate) fn find_model_fitted_on_close(name: &str) -> Option<&'static dyn Model> {
    MODELS
        .into_iter()
        .find(|model| model.descriptor().session_close_fit_name == Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_session_fit_name_finds_its_own_model() {
        for model in MODELS {
            if let Some(name) = model.descriptor().session_close_fit_name {
                let found = find_model_fitted_on_close(name).unwrap();
                assert_eq!(found.descriptor().name, model.descriptor().name);
            }
        }
        assert!(find_model_fitted_on_close("unknown").is_none());
    }
}
