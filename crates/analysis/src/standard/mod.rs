//! The fits that each field makes of one subject's data.
//!
//! Each is a [`StandardModel`]: the columns that it reads, and a function of them. This module makes each
//! a [`Model`], for sessions and tables alike.

pub(super) mod approach;
pub(super) mod bursts;
pub(super) mod components;
pub(super) mod demand;
pub(super) mod detection;
mod devices;
pub(super) mod discounting;
mod outcome;
mod pages;
mod parameter;
pub(super) mod psychometric;
mod result;
mod sample;
pub(super) mod timing;

pub(crate) use parameter::evaluate_fitted_parameter_query;

use crate::tables::DataSource;
use crate::{FitRequest, FitResults, Model, SubjectAnalysis};
use anyhow::{Result, ensure};
use operant_protocol::catalog::{FitTrigger, ModelDescriptor, options};
use operant_session::measures::{FactorLevel, SessionLabels};
use operant_stats::NotFitted;
use rayon::prelude::*;
use result::FitSet;
use sample::{LabelledSample, Sample};

/// A per-subject fit, with the columns that it reads.
pub struct StandardModel {
    /// The catalog entry. Its requirements apply to protocols; `fit` reports what a table lacks.
    descriptor: &'static ModelDescriptor,
    /// The columns of [`Sample::trials`]. A column that the data lack is NaN.
    trial_columns: &'static [&'static str],
    /// The columns of [`Sample::responses`]. A column that the data lack is NaN.
    response_columns: &'static [&'static str],
    unit: FitUnit,
    fit: fn(&Sample, &FitRequest) -> Result<FitSet, NotFitted>,
}

/// What a standard fit is made of, at each level of its factors.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FitUnit {
    /// All of a subject's rows.
    Subject,
    /// A subject's responses on each device in turn.
    EachDevice,
    /// A subject's responses on the device on which it made the most.
    BusiestDevice,
}

/// The result for one subject, at one level of each factor, on one device.
struct SampleFit {
    labels: SessionLabels,
    levels: Vec<FactorLevel>,
    /// The device's name, if the sessions were split by device.
    device: Option<String>,
    result: Result<FitSet, NotFitted>,
}

impl StandardModel {
    /// Returns the part of the request's data that this fit uses. Fails if that has no session.
    fn select_eligible_sessions<'a>(&self, request: &FitRequest<'a>) -> Result<DataSource<'a>> {
        let requirements = self.descriptor.requirements;
        let mut sessions = request.data.select_sessions(requirements);
        ensure!(
            request.data.sessions.is_none() || !sessions.is_empty(),
            "{} has no closed session {requirements}",
            request.data.path.display()
        );
        if request.trigger == FitTrigger::SessionClose {
            sessions.drain(..sessions.len().saturating_sub(1));
        }
        Ok(request.data.restrict_to_sessions(sessions))
    }

    /// Fits each subject at each level of `factors`, and by device if a subject used several.
    ///
    /// The results are ordered by subject, level and device.
    fn fit_subjects(&self, request: &FitRequest, factors: &[String]) -> Result<Vec<SampleFit>> {
        let data = self.select_eligible_sessions(request)?;
        let selection = request.get_selection_without_unreached_phases();
        let mut samples = Vec::new();
        if self.unit == FitUnit::Subject || data.sessions.is_none() {
            samples = sample::read_samples(self, &data, factors, &selection)?;
        } else {
            if devices::has_subject_with_several_devices(&data) {
                let names = devices::list_devices_by_response_count(&data);
                samples =
                    sample::read_samples_for_each_device(self, &data, factors, &selection, &names)?;
            }
            if self.unit == FitUnit::BusiestDevice {
                sample::retain_busiest_device_per_subject(&mut samples);
            }
            // No subject used several devices, or no selected session has a response.
            if samples.is_empty() {
                samples =
                    sample::read_single_device_samples(self, &data, factors, &selection, None)?;
            }
        }
        Ok(self.fit_samples(samples, request))
    }

    /// Fits `samples` in parallel, and returns the results in the same order.
    fn fit_samples(&self, samples: Vec<LabelledSample>, request: &FitRequest) -> Vec<SampleFit> {
        let sample_count = samples.len();
        samples
            .into_par_iter()
            .map(|labelled| {
                let result = (self.fit)(&labelled.sample, request);
                (request.on_subject_fitted)(sample_count);
                SampleFit {
                    labels: labelled.labels,
                    levels: labelled.levels,
                    device: labelled.device,
                    result,
                }
            })
            .collect()
    }
}

impl Model for StandardModel {
    fn descriptor(&self) -> &'static ModelDescriptor {
        self.descriptor
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let factors = request.list_option_values::<String>(&options::STANDARD_FIT_GROUP_BY);
        outcome::collect_outcomes(&self.fit_subjects(request, &factors)?, &factors)
    }

    fn analyse_subject(&self, data: &DataSource) -> Result<Option<Box<dyn SubjectAnalysis>>> {
        Ok(pages::fit_latest_phase(self, data))
    }

    fn render_study_section(&self, cohort: &[(&str, &dyn SubjectAnalysis)]) -> Result<maud::Html> {
        pages::render_study_section(self, &crate::downcast_analyses(cohort))
    }

    fn as_standard_model(&self) -> Option<&StandardModel> {
        Some(self)
    }
}
