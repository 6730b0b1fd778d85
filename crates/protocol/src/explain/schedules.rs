//! Describes a schedule of reinforcement, in full and by its abbreviation.

use super::english::{join_list, quote_name};
use super::phraser::Phraser;
use crate::duration::format_duration;
use crate::{ChangeoverFrom, Expr, Program, RequirementKind, RequirementSeries, Schedule};
use itertools::Itertools;
use operant_board::Micros;

/// A value that is longer than this, in bytes, is bracketed in an abbreviation.
const MAX_UNBRACKETED_LENGTH: usize = 20;

fn expand_abbreviation(abbreviation: &str) -> &str {
    match abbreviation {
        "FR" => "fixed-ratio",
        "VR" => "variable-ratio",
        "RR" => "random-ratio",
        "PR" => "progressive-ratio",
        "FI" => "fixed-interval",
        "VI" => "variable-interval",
        "RI" => "random-interval",
        "FT" => "fixed-time",
        "VT" => "variable-time",
        "RT" => "random-time",
        "DRL" => "differential-reinforcement-of-low-rate",
        "DRH" => "differential-reinforcement-of-high-rate",
        "DRO" => "differential-reinforcement-of-other-behaviour",
        "EXT" => "extinction",
        other => other,
    }
}

/// Returns the conventional abbreviation of `schedule`, such as `VI 10 s`.
pub(super) fn abbreviate_schedule(program: &Program, schedule: &Schedule) -> String {
    let abbreviation = schedule.abbreviation;
    let value = match &schedule.series {
        RequirementSeries::Fixed(_) if abbreviation == "PR" => return abbreviation.into(),
        RequirementSeries::Fixed(value)
        | RequirementSeries::Variable { mean: value, .. }
        | RequirementSeries::Random(value)
        | RequirementSeries::Arithmetic(value) => {
            Phraser::for_sentences(program).describe_value(value)
        }
        _ => return abbreviation.into(),
    };
    if value.len() > MAX_UNBRACKETED_LENGTH {
        format!("{abbreviation} [{value}]")
    } else {
        format!("{abbreviation} {value}")
    }
}

/// Returns the paragraph that describes `schedule`.
pub(super) fn describe_schedule(phraser: Phraser, schedule: &Schedule) -> String {
    let mut sentences = vec![describe_kind(phraser, schedule)];
    sentences.extend(describe_series(phraser, schedule));
    sentences.extend(describe_constraints(schedule));
    sentences.join(" ").split_whitespace().join(" ")
}

fn describe_kind(phraser: Phraser, schedule: &Schedule) -> String {
    let name = quote_name(&schedule.name);
    let article = if schedule.requirement_kind == RequirementKind::Extinction {
        "an"
    } else {
        "a"
    };
    let mut kind = expand_abbreviation(schedule.abbreviation).to_owned();
    let abbreviation = abbreviate_schedule(phraser.program, schedule);
    if abbreviation != kind {
        kind += &format!(" ({abbreviation})");
    }
    let responses = if let Some(device) = &schedule.response_device {
        format!(" for responses on {}", phraser.describe_device(device))
    } else if let Some(unit) = schedule.second_order_unit_schedule {
        let unit_name = quote_name(&phraser.program.schedules[unit].name);
        format!(" that counted each completion of {unit_name} as a response")
    } else {
        ", independent of responding".into()
    };
    format!("{name} was {article} {kind} schedule{responses}.")
}

/// Describes the source of the requirements, unless the abbreviation says it all.
fn describe_series(phraser: Phraser, schedule: &Schedule) -> Option<String> {
    let is_timed = schedule.requirement_kind.is_timed();
    let sentence = match &schedule.series {
        RequirementSeries::Variable { length, .. } if is_timed => {
            format!(
                "Its intervals were sampled without replacement from {length} Fleshler-Hoffman (1962) values."
            )
        }
        RequirementSeries::Variable { length, .. } => {
            format!(
                "Its ratios were sampled without replacement from {length} evenly spaced values."
            )
        }
        RequirementSeries::Shuffled(values) => {
            let noun = if is_timed { "intervals" } else { "ratios" };
            let values = describe_value_list(phraser, values);
            format!("Its {noun} were sampled without replacement from {values}.")
        }
        RequirementSeries::Sequence(values) => {
            format!(
                "Its ratios were {}, the last repeating.",
                describe_value_list(phraser, values)
            )
        }
        RequirementSeries::Random(_) if is_timed => {
            "Its intervals were exponentially distributed.".into()
        }
        RequirementSeries::Arithmetic(increment) => {
            let increment = phraser.describe_value(increment);
            format!("Its ratio began at {increment} and grew by {increment} with each reinforcer.")
        }
        RequirementSeries::Fixed(formula) if schedule.abbreviation == "PR" => {
            format!("Its nth ratio was {}.", phraser.describe_value(formula))
        }
        RequirementSeries::Yoked(kind) => {
            let noun = kind
                .and_then(|kind| kind.delivery_noun())
                .unwrap_or("reinforcer");
            format!("It was met whenever the master animal was given one of its {noun}s.")
        }
        RequirementSeries::Fixed(_) | RequirementSeries::Random(_) | RequirementSeries::None => {
            return None;
        }
    };
    Some(sentence)
}

fn describe_value_list(phraser: Phraser, values: &[Expr]) -> String {
    join_list(
        values.iter().map(|value| phraser.describe_value(value)),
        "and",
    )
}

/// Returns a sentence for each further condition on reinforcement.
fn describe_constraints(schedule: &Schedule) -> Vec<String> {
    let mut sentences = Vec::new();
    if schedule.requirement_kind == RequirementKind::HighRate {
        let window = format_duration(schedule.response_window);
        sentences.push(format!("The responses had to fall within {window}."));
    }
    if let Some(hold) = schedule.limited_hold {
        let hold = format_duration(hold);
        sentences.push(format!(
            "A limited hold kept each reinforcer available for {hold}."
        ));
    }
    if schedule.changeover_delay > Micros::ZERO {
        let delay = format_duration(schedule.changeover_delay);
        let origin = match schedule.changeover_from {
            ChangeoverFrom::Switch => "the first response after a switch",
            ChangeoverFrom::LastResponse => "the last response on the other option",
        };
        sentences.push(format!(
            "A changeover delay of {delay} was timed from {origin}."
        ));
    }
    if schedule.changeover_ratio > 0 {
        let requirement = match schedule.changeover_ratio {
            1 => "1 response was".into(),
            ratio => format!("{ratio} responses were"),
        };
        sentences.push(format!(
            "After a switch, {requirement} needed before one could pay."
        ));
    }
    if schedule.has_dependent_timer {
        sentences
            .push("Its timer stopped while another dependent schedule held a reinforcer.".into());
    }
    sentences
}
