//! Body weights. One sets a dose and clears an animal to run, so an implausible one is queried.

use super::{CommandContext, PreparedCommand};
use crate::admission::{Objection, Refusal, RefusalCause};
use crate::{Enrolment, Event, History, HistoryView, LabSnapshot, Record, Timestamp, Weighing};
use anyhow::{Context, Result, bail, ensure};
use chrono::NaiveDate;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// The greatest plausible difference from the last weight, as a share of that.
pub(crate) const MAX_PLAUSIBLE_WEIGHT_CHANGE_FRACTION: f64 = 0.25;
/// The plausible ratios of a first weight to the target weight.
const PLAUSIBLE_TARGET_RATIOS: RangeInclusive<f64> = 0.5..=2.0;
const VALID_GRAMS: RangeInclusive<f64> = 1.0..=100_000.0;
/// The most implausible weights of a sheet that are listed.
const MAX_LISTED_IMPLAUSIBLE_WEIGHTS: usize = 20;

/// One cell of a sheet of weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SheetWeighing {
    /// The animal that was weighed.
    pub subject: SubjectId,
    /// The date of the weighing.
    pub date: NaiveDate,
    /// The body weight, in grams.
    pub grams: f64,
}

pub(crate) fn validate_weight(grams: f64) -> Result<()> {
    ensure!(
        VALID_GRAMS.contains(&grams),
        "a weight is in grams, from 1 to 100000"
    );
    Ok(())
}

/// Returns an objection if `weighing` is far from the last weight, or else from the target.
pub(crate) fn check_weight_plausibility(
    weighing: Weighing,
    history: HistoryView,
    enrolment: Option<&Enrolment>,
) -> Option<Objection> {
    let Weighing { date, grams } = weighing;
    let weights = history.list_weights();
    if let Some(&last) = weights
        .iter()
        .rfind(|weight| weight.date <= date)
        .or(weights.first())
    {
        let is_far = (grams / last.grams - 1.0).abs() > MAX_PLAUSIBLE_WEIGHT_CHANGE_FRACTION;
        return is_far.then_some(Objection::WeightFarFromLast { grams, last });
    }
    let enrolment = enrolment?;
    let target_grams = enrolment
        .study
        .compute_target_weight(enrolment.member, date)?
        .grams;
    let is_far = !PLAUSIBLE_TARGET_RATIOS.contains(&(grams / target_grams));
    is_far.then_some(Objection::WeightFarFromTarget {
        grams,
        target_grams,
    })
}

impl CommandContext<'_> {
    pub(super) fn record_weight(
        &mut self,
        grams: f64,
        date: Option<NaiveDate>,
        is_confirmed: bool,
    ) -> Result<String> {
        let subject = self.subject;
        validate_weight(grams)?;
        let weighing = Weighing {
            date: date.unwrap_or(self.today),
            grams,
        };
        ensure!(
            weighing.date <= self.today,
            "{} has not come yet",
            weighing.date
        );
        let date = date.filter(|&date| date != self.today);
        let mut description = match date {
            Some(date) => format!("{subject} weighed {grams} g on {date}"),
            None => format!("{subject} weighs {grams} g"),
        };
        description += &self.format_target_weight_comparison(weighing);

        let weights = self.history.view().list_weights();
        if weights.iter().rfind(|weight| weight.date == weighing.date) == Some(&weighing) {
            return Ok(format!("{description}; that was recorded already"));
        }
        let objection =
            check_weight_plausibility(weighing, self.history.view(), self.find_enrolment());
        let confirmed = objection.is_some();
        if let Some(objection) = objection
            && !is_confirmed
        {
            bail!(Refusal::new(
                subject,
                RefusalCause::ImplausibleWeight(Box::new(objection))
            ));
        }
        self.stage_record(Event::Weigh {
            grams,
            date,
            confirmed,
        });
        Ok(description)
    }

    /// Returns the end of a sentence that compares `weighing` with the target, if there is one.
    fn format_target_weight_comparison(&self, weighing: Weighing) -> String {
        let Some(enrolment) = self.find_enrolment() else {
            return String::new();
        };
        let Some(target) = enrolment
            .study
            .compute_target_weight(enrolment.member, weighing.date)
        else {
            return String::new();
        };
        let percent = weighing.grams / target.grams * 100.0;
        let warning = if target.is_underweight(weighing.grams) {
            ": UNDERWEIGHT"
        } else {
            ""
        };
        format!(
            ", {percent:.0}% of its target of {:.0} g{warning}",
            target.grams
        )
    }

    pub(super) fn retract_weight(
        &mut self,
        date: Option<NaiveDate>,
        grams: Option<f64>,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        let is_match = |weight: &Weighing| {
            date.is_none_or(|date| date == weight.date)
                && grams.is_none_or(|grams| grams == weight.grams)
        };
        let weights = self.history.view().list_weights();
        let Weighing { date, grams } = weights
            .into_iter()
            .rfind(is_match)
            .with_context(|| format!("{subject} has no such weight"))?;
        self.stage_record(Event::Unweigh {
            date,
            grams,
            reason,
        });
        Ok(format!(
            "{subject}'s weight of {grams} g on {date} is withdrawn"
        ))
    }
}

impl LabSnapshot {
    /// Returns the records of each of `weighings` that is new. One that was withdrawn is not new.
    pub(crate) fn prepare_weight_import(
        &self,
        mut weighings: Vec<SheetWeighing>,
        is_confirmed: bool,
        now: Timestamp,
    ) -> Result<PreparedCommand> {
        weighings.sort_by_key(|weighing| (weighing.subject.clone(), weighing.date));
        let mut transaction = self.begin_transaction(now);
        let mut queries = Vec::new();
        let mut new_count = 0;
        for rows in weighings.chunk_by(|first, second| first.subject == second.subject) {
            let subject = &rows[0].subject;
            self.ensure_subject_exists(subject)?;
            let enrolment = self.find_enrolment(subject);
            let stored = self.get_history(subject);
            let mut history = History {
                records: stored.records.clone(),
                ..History::default()
            };
            for &SheetWeighing { date, grams, .. } in rows {
                validate_weight(grams).with_context(|| format!("{subject} on {date}"))?;
                ensure!(
                    date <= now.date_naive(),
                    "{subject}: {date} has not come yet"
                );
                let weighing = Weighing { date, grams };
                if history
                    .records
                    .iter()
                    .chain(&stored.undone_records)
                    .any(|record| is_record_of(record, weighing))
                {
                    continue;
                }
                let objection =
                    check_weight_plausibility(weighing, history.view(), enrolment.as_ref());
                if let Some(objection) = &objection
                    && !is_confirmed
                {
                    queries.push(format!(
                        "{subject} on {date}: {}",
                        objection.describe(subject)
                    ));
                    continue;
                }
                let event = Event::Weigh {
                    grams,
                    date: Some(date),
                    confirmed: objection.is_some(),
                };
                history.records.push(Record {
                    at: now,
                    event: event.clone(),
                });
                transaction.push(subject, event);
                transaction.begin_next_decision();
                new_count += 1;
            }
        }
        queries.truncate(MAX_LISTED_IMPLAUSIBLE_WEIGHTS);
        ensure!(
            queries.is_empty(),
            "{}\nNothing was recorded. If those are right, add --confirm",
            queries.join("\n")
        );
        let description = format!(
            "Weights recorded: {new_count}. Already there: {}.",
            weighings.len() - new_count
        );
        Ok(PreparedCommand {
            transaction,
            description,
            may_change_next_phase: false,
            undo_command: None,
        })
    }
}

fn is_record_of(record: &Record, weighing: Weighing) -> bool {
    let Event::Weigh { grams, date, .. } = record.event else {
        return false;
    };
    grams == weighing.grams && date.unwrap_or(record.at.date_naive()) == weighing.date
}
