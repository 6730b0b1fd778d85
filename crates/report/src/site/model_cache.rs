//! Shares each subject's fits between its own page and its study's.

use crate::subject::FittedHistory;
use anyhow::{Context, Result};
use operant_lab::Dataset;
use std::sync::OnceLock;

/// The fits to each history of a dataset, which are made on first use.
pub(super) struct ModelCache<'d> {
    dataset: &'d Dataset,
    fits_by_subject: Vec<OnceLock<FittedHistory<'d>>>,
}

impl<'d> ModelCache<'d> {
    pub(super) fn new(dataset: &'d Dataset) -> Self {
        Self {
            dataset,
            fits_by_subject: dataset
                .histories
                .values()
                .map(|_| OnceLock::new())
                .collect(),
        }
    }

    /// Returns the fits to the history at `subject_index`. Fails if a session cannot be read.
    pub(super) fn get_or_fit(&self, subject_index: usize) -> Result<&FittedHistory<'d>> {
        let cell = &self.fits_by_subject[subject_index];
        if let Some(courses) = cell.get() {
            return Ok(courses);
        }
        let histories = &self.dataset.histories;
        let (subject, history) = histories
            .get_index(subject_index)
            .with_context(|| format!("no subject has the index {subject_index}"))?;
        // Fitting inside `get_or_init` could deadlock: it runs parallel tasks, and while it waits
        // for them its thread can take up another page that needs the same cell.
        let courses =
            FittedHistory::fit_models(history).with_context(|| format!("subject {subject}"))?;
        Ok(cell.get_or_init(|| courses))
    }
}
