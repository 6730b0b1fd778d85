//! The rules that flag a subject's weight. They apply whether or not it has ever run.

use super::flags::{Finding, FlagKind, compute_median};
use super::subject_day::SubjectDay;
use crate::Weighing;
use crate::study::TargetWeight;

/// The number of days before a weighing whose median it is compared with.
const RECENT_WEIGHT_WINDOW_DAYS: i64 = 7;
/// The number of days for which a weight stays flagged if the subject does not run.
const WEIGHT_FLAG_DURATION_DAYS: i64 = 7;
/// A loss of more than this fraction of the recent weight is flagged.
const RECENT_LOSS_FLAG_FRACTION: f64 = 0.05;
/// Without a target, a weight at or below this percentage of the highest is flagged.
const LOW_PERCENT_OF_HIGHEST: f64 = 80.0;

/// Returns what is wrong with the subject's latest weight.
pub(super) fn list_findings(day: &SubjectDay) -> Vec<Finding> {
    let Some(&latest) = day.weights.last() else {
        return Vec::new();
    };
    let target = find_target(day);
    let is_current = latest.date == day.date || is_weighing_still_flaggable(day, latest);
    let has_run = !day.get_day_sessions().is_empty();

    let mut findings = Vec::new();
    if let Some(target) = target
        && target.is_underweight(latest.grams)
        && (is_current || has_run)
    {
        let detail = format!(
            "{} g on {}, against a target of {:.0} g",
            latest.grams, latest.date, target.grams
        );
        findings.push(Finding::new(FlagKind::Underweight, detail));
    }
    if is_current {
        let mut loss = describe_recent_loss(&day.weights, latest);
        if loss.is_none() && target.is_none() {
            loss = describe_total_loss(&day.weights, latest);
        }
        if let Some(loss) = loss {
            let detail = if latest.date == day.date {
                format!("{} g, {loss}", latest.grams)
            } else {
                format!("{} g on {}, {loss}", latest.grams, latest.date)
            };
            findings.push(Finding::new(FlagKind::WeightLoss, detail));
        }
    }
    findings
}

fn find_target(day: &SubjectDay) -> Option<TargetWeight> {
    let enrolment = day.enrolment?;
    enrolment
        .study
        .compute_target_weight(enrolment.member, day.date)
}

/// Returns whether `latest` is recent, and the subject is alive and has not run since.
fn is_weighing_still_flaggable(day: &SubjectDay, latest: Weighing) -> bool {
    let last_session = day.history.sessions.last();
    (day.date - latest.date).num_days() <= WEIGHT_FLAG_DURATION_DAYS
        && last_session.is_none_or(|session| session.date() < latest.date)
        && day.history.find_death_date().is_none()
}

/// Compares `latest` with the previous week's median, or else with the last earlier weight.
fn describe_recent_loss(weights: &[Weighing], latest: Weighing) -> Option<String> {
    let mut week_grams = Vec::new();
    for weighing in weights {
        if (1..=RECENT_WEIGHT_WINDOW_DAYS).contains(&(latest.date - weighing.date).num_days()) {
            week_grams.push(weighing.grams);
        }
    }
    let (reference_grams, reference) = match compute_median(week_grams) {
        Some(grams) => (grams, format!("the past week's {grams:.0} g")),
        None => {
            let previous = weights
                .iter()
                .rfind(|weighing| weighing.date < latest.date)?;
            (
                previous.grams,
                format!("its {} g on {}", previous.grams, previous.date),
            )
        }
    };
    let loss = 1.0 - latest.grams / reference_grams;
    if loss > RECENT_LOSS_FLAG_FRACTION {
        return Some(format!("{:.0}% below {reference}", loss * 100.0));
    }
    None
}

/// Compares `latest` with the highest weight, which catches a loss that is too slow for a week.
fn describe_total_loss(weights: &[Weighing], latest: Weighing) -> Option<String> {
    let highest = weights
        .iter()
        .max_by(|first, second| first.grams.total_cmp(&second.grams))?;
    if latest.grams * 100.0 > highest.grams * LOW_PERCENT_OF_HIGHEST {
        return None;
    }
    let loss_percent = (1.0 - latest.grams / highest.grams) * 100.0;
    Some(format!(
        "{loss_percent:.0}% below its highest weight, {} g on {}",
        highest.grams, highest.date
    ))
}
