//! The inputs and plot of interval timing.

use super::sample::create_missing_columns_error;
use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog::{self, options};
use operant_stats::NotFitted;
use operant_stats::standard::CurvePoints;
use operant_stats::standard::timing::{self, TimingTrial};
use std::collections::HashMap;

const DEFAULT_BIN_S: f64 = 1.0;

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::TIMING,
    trial_columns: &["trial", "peak_length", "interval"],
    response_columns: &["trial", "trial_s", "time_s"],
    unit: FitUnit::BusiestDevice,
    fit: fit_sample,
};

/// The responses of one trial.
struct TrialResponses {
    session_index: usize,
    trial_number: f64,
    /// The times in seconds from the trial's start, in ascending order.
    times_from_trial_start_s: Vec<f64>,
}

fn fit_sample(sample: &Sample, request: &FitRequest) -> Result<FitSet, NotFitted> {
    let responses = group_responses_by_trial(sample);
    let trials = if sample.is_from_table_file {
        create_table_trials(responses, request)
    } else {
        create_session_trials(responses, sample)
    };
    if trials.iter().all(|trial| trial.response_times_s.is_empty()) {
        return Err(create_missing_columns_error(
            "a response's `trial` and its `time_s` in that",
        ));
    }
    let mut late_response_note = None;
    if sample.is_from_table_file {
        late_response_note = describe_late_responses(&trials);
    }

    let bin_s = request
        .get_option(&options::TIMING_BIN)
        .unwrap_or(DEFAULT_BIN_S);
    let (mut fits, peak_curve) = match timing::fit_interval_timing(&trials, bin_s) {
        Ok(result) => result,
        Err(mut error) => {
            if let Some(note) = late_response_note {
                error.reason = format!("{}; left out {note}", error.reason);
            }
            return Err(error);
        }
    };
    fits.not_fitted.extend(late_response_note);
    let mut plots = Vec::new();
    if let Some(points) = peak_curve {
        plots.push(plot_peak_curve(points));
    }
    Ok(FitSet::new(fits, plots))
}

/// Groups consecutive responses by trial.
///
/// A time that is earlier than the previous one starts a new trial, because a table may reuse numbers.
fn group_responses_by_trial(sample: &Sample) -> Vec<TrialResponses> {
    let mut groups: Vec<TrialResponses> = Vec::new();
    for row in &sample.responses {
        let [trial_number, trial_s, time_s] = row.to_array();
        // A table's `time_s` is from the start of the trial, and a session's from that of the session.
        let time = if sample.is_from_table_file {
            time_s
        } else {
            trial_s
        };
        if trial_number.is_nan() || time.is_nan() || time < 0.0 {
            continue;
        }
        if let Some(group) = groups.last_mut()
            && group.session_index == row.session_index
            && group.trial_number == trial_number
            && group.times_from_trial_start_s.last() <= Some(&time)
        {
            group.times_from_trial_start_s.push(time);
        } else {
            groups.push(TrialResponses {
                session_index: row.session_index,
                trial_number,
                times_from_trial_start_s: vec![time],
            });
        }
    }
    groups
}

/// Returns a trial for each of `responses`, with the lengths that the options of `request` give.
fn create_table_trials(responses: Vec<TrialResponses>, request: &FitRequest) -> Vec<TimingTrial> {
    let mut latest_time: f64 = 0.0;
    for group in &responses {
        for &time in &group.times_from_trial_start_s {
            latest_time = latest_time.max(time);
        }
    }
    let length = request
        .get_option(&options::TIMING_PEAK_TRIAL_DURATION)
        .unwrap_or(latest_time.ceil());
    let interval = request
        .get_option(&options::TIMING_FIXED_INTERVAL)
        .unwrap_or(length);
    let mut trials = Vec::new();
    for group in responses {
        trials.push(TimingTrial {
            number: group.trial_number,
            peak_trial_duration_s: length,
            fixed_interval_s: interval,
            response_times_s: group.times_from_trial_start_s,
        });
    }
    trials
}

/// Returns each recorded trial of `sample`. One with no response is kept, as it lowers the rate.
fn create_session_trials(responses: Vec<TrialResponses>, sample: &Sample) -> Vec<TimingTrial> {
    let mut times_by_trial = HashMap::new();
    for group in responses {
        times_by_trial.insert(
            (group.session_index, group.trial_number.to_bits()),
            group.times_from_trial_start_s,
        );
    }
    let mut trials = Vec::new();
    for row in &sample.trials {
        let [number, length, interval] = row.to_array();
        let key = (row.session_index, number.to_bits());
        let times = times_by_trial.remove(&key).unwrap_or_default();
        trials.push(TimingTrial {
            number,
            peak_trial_duration_s: length,
            fixed_interval_s: interval,
            response_times_s: times,
        });
    }
    trials
}

/// Describes the responses that are too late for any model to use, if there are any.
///
/// They indicate times that are in another unit, or that count from the start of the session.
fn describe_late_responses(trials: &[TimingTrial]) -> Option<String> {
    let mut late_count = 0;
    let mut response_count = 0;
    for trial in trials {
        let end = trial.peak_trial_duration_s.max(trial.fixed_interval_s);
        late_count += trial
            .response_times_s
            .iter()
            .filter(|&&time| time > end)
            .count();
        response_count += trial.response_times_s.len();
    }
    if late_count == 0 {
        return None;
    }
    Some(format!(
        "{late_count} of {response_count} responses, which are later than --length-s; `time_s` \
         must be in seconds from the start of the trial"
    ))
}

fn plot_peak_curve(points: CurvePoints) -> Plot {
    let y_axis = Axis::new("Responses per min").with_min_range(0.0, 0.0);
    Plot::new("Peak curve", Axis::new("Time in the trial (s)"), y_axis)
        .with_points("Observed", points.observed)
        .with_line("Fitted", points.fitted.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_trial(times: &[f64]) -> TimingTrial {
        TimingTrial {
            number: 1.0,
            peak_trial_duration_s: 90.0,
            fixed_interval_s: 30.0,
            response_times_s: times.to_vec(),
        }
    }

    #[test]
    fn responses_after_trial_end_are_reported() {
        assert_eq!(
            describe_late_responses(&[create_trial(&[10.0, 90.0])]),
            None
        );
        let note = describe_late_responses(&[create_trial(&[10.0, 2500.0, 31000.0])]).unwrap();
        assert!(note.starts_with("2 of 3 responses"), "{note}");
    }
}
