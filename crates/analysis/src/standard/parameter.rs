//! A standard fit's parameter as a measure: `FIT[.DEVICE][.MODEL].NAME`.

use super::{FitUnit, SampleFit, StandardModel, devices, sample};
use crate::tables::{DataSource, Selection, SubjectOmissionReason};
use crate::{FitRequest, MODELS};
use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;
use itertools::Itertools;
use operant_protocol::catalog::FitTrigger;
use operant_protocol::query::Query;
use operant_session::measures::{MeasureSample, Observation, SessionObservations, Title};
use operant_stats::EstimateFlag;
use operant_stats::standard::StandardFit;

/// The part of a measure that follows the fit's name.
#[derive(Debug, PartialEq)]
struct ParameterPath<'a> {
    device: Option<&'a str>,
    model: Option<&'a str>,
    name: &'a str,
}

impl<'a> ParameterPath<'a> {
    /// Parses `text`, whose first component is a device if it is one of `device_names`.
    fn parse(mut text: &'a str, device_names: &[String]) -> Self {
        let mut device = None;
        if let Some((first, rest)) = text.split_once('.')
            && device_names.iter().any(|name| name == first)
        {
            device = Some(first);
            text = rest;
        }
        // A model's name may contain a full stop, as `delay_0.5` does.
        match text.rsplit_once('.') {
            Some((model, name)) => Self {
                device,
                model: Some(model),
                name,
            },
            None => Self {
                device,
                model: None,
                name: text,
            },
        }
    }

    fn matches_fit(&self, fit: &StandardFit) -> bool {
        fit.params.contains_key(self.name) && self.model.is_none_or(|model| model == fit.model)
    }
}

/// Returns each subject's value, if the measure of `query` is a parameter of a standard fit.
///
/// A value that is not identified or not fitted is NaN, and its subject is noted in `data`. Fails if
/// the query has more than one measure and its factors, or if no subject has the parameter.
pub(crate) fn evaluate_fitted_parameter_query(
    data: &DataSource,
    query: &Query,
    selection: &Selection,
) -> Result<Option<Vec<SessionObservations>>> {
    let Some((standard, path_text)) = query
        .measures
        .iter()
        .find_map(|text| parse_standard_model_prefix(text))
    else {
        return Ok(None);
    };
    ensure!(
        query.measures.len() == 1
            && query.bin_width.is_none()
            && query.trial_filter.is_none()
            && query.window.is_none(),
        "a fit's parameter is taken alone, by factors only"
    );
    let measure = &query.measures[0];

    let mut request = FitRequest::new(data, FitTrigger::Command);
    request.selection = selection.clone();
    let fit_data = standard.select_eligible_sessions(&request)?;
    let device_names = match standard.unit {
        FitUnit::EachDevice | FitUnit::BusiestDevice => {
            devices::list_devices_by_response_count(&fit_data)
        }
        FitUnit::Subject => Vec::new(),
    };
    let path = ParameterPath::parse(path_text, &device_names);
    let sample_fits = match path.device {
        Some(device) => {
            let names = [device.to_owned()];
            let samples = sample::read_samples_for_each_device(
                standard,
                &fit_data,
                &query.factors,
                selection,
                &names,
            )?;
            ensure!(
                !samples.is_empty(),
                "no selected session has a response on `{device}`"
            );
            standard.fit_samples(samples, &request)
        }
        None => standard.fit_subjects(&request, &query.factors)?,
    };
    let device = find_common_device(standard, path_text, &sample_fits)?;
    let model = find_first_matching_model(standard, &path, &sample_fits)?;

    let mut titles = vec![match device {
        Some(device) => Title::with_qualifier(path.name, &format!("{device}, {model}")),
        None => Title::with_qualifier(path.name, model),
    }];
    for factor in &query.factors {
        titles.push(Title::new(factor));
    }

    let mut observations = Vec::new();
    for sample_fit in &sample_fits {
        let value = match get_identified_parameter_value(sample_fit, model, path.name, measure) {
            Ok(value) => value,
            Err(reason) => {
                data.note_omitted_subject(&sample_fit.labels.subject, reason);
                f64::NAN
            }
        };
        observations.push(SessionObservations {
            labels: sample_fit.labels.clone(),
            observations: vec![Observation {
                factor_levels: sample_fit.levels.clone(),
                values: vec![MeasureSample::new(value)],
            }],
            titles: titles.clone(),
            ..SessionObservations::default()
        });
    }
    Ok(Some(observations))
}

/// Returns the standard fit that `measure` names before its first full stop, and the text after it.
fn parse_standard_model_prefix(measure: &str) -> Option<(&'static StandardModel, &str)> {
    let (fit_name, path_text) = measure.split_once('.')?;
    for model in MODELS {
        if let Some(standard) = model.as_standard_model()
            && standard.descriptor.name == fit_name
        {
            return Some((standard, path_text));
        }
    }
    None
}

/// Returns the name of the device of all `sample_fits`, if they are by device and have the same one.
///
/// Fails if each subject has a value for each of several devices, since those must not be pooled.
fn find_common_device<'a>(
    standard: &StandardModel,
    path_text: &str,
    sample_fits: &'a [SampleFit],
) -> Result<Option<&'a str>> {
    let mut device_names = IndexSet::new();
    for sample_fit in sample_fits {
        if let Some(device) = &sample_fit.device {
            device_names.insert(device.as_str());
        }
    }
    if device_names.len() < 2 {
        return Ok(device_names.pop());
    }
    if standard.unit == FitUnit::BusiestDevice {
        return Ok(None);
    }
    let fit_name = standard.descriptor.name;
    bail!(
        "{fit_name} is fitted to each device ({}); name one, as in `{fit_name}.{}.{path_text}`",
        device_names.iter().join(", "),
        device_names[0]
    )
}

/// Returns the name of the first model that matches `path`. Fails if there is none.
fn find_first_matching_model<'a>(
    standard: &StandardModel,
    path: &ParameterPath,
    sample_fits: &'a [SampleFit],
) -> Result<&'a str> {
    let mut parameter_names = IndexSet::<&str>::new();
    let mut first_error = None;
    for sample_fit in sample_fits {
        match &sample_fit.result {
            Ok(fit_set) => {
                for fit in &fit_set.fits {
                    if path.matches_fit(fit) {
                        return Ok(&fit.model);
                    }
                    parameter_names.extend(fit.params.keys().copied());
                }
            }
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    if parameter_names.is_empty()
        && let Some(error) = first_error
    {
        bail!("nothing could be fitted: {error}");
    }
    bail!(
        "{} has no `{}`; choose from {}",
        standard.descriptor.name,
        [path.model, Some(path.name)].iter().flatten().join("."),
        parameter_names.iter().join(", ")
    )
}

/// Returns the value of `name` in the fit of `model`, or the reason that `measure` omits it.
fn get_identified_parameter_value(
    sample_fit: &SampleFit,
    model: &str,
    name: &str,
    measure: &str,
) -> Result<f64, SubjectOmissionReason> {
    if let Ok(fit_set) = &sample_fit.result
        && let Some(fit) = fit_set.fits.iter().find(|fit| fit.model == model)
        && let Some(&value) = fit.params.get(name)
    {
        if fit.get_flag(name) == Some(EstimateFlag::NotIdentified) {
            return Err(SubjectOmissionReason::NotIdentified(measure.to_owned()));
        }
        if value.is_finite() {
            return Ok(value);
        }
    }
    Err(SubjectOmissionReason::NotFitted(measure.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_has_optional_device_and_model() {
        let device_names = ["sugar".to_owned()];
        for (text, device, model, name) in [
            ("k", None, None, "k"),
            ("bouts.bout_rate", None, Some("bouts"), "bout_rate"),
            ("sugar.bursts", Some("sugar"), None, "bursts"),
            (
                "sugar.bouts.shortest",
                Some("sugar"),
                Some("bouts"),
                "shortest",
            ),
            ("delay_0.5.d_prime", None, Some("delay_0.5"), "d_prime"),
        ] {
            let expected = ParameterPath {
                device,
                model,
                name,
            };
            assert_eq!(ParameterPath::parse(text, &device_names), expected);
        }
    }
}
