//! Describes records for people. A description never has a group, a treatment or a dose.

use super::{Event, format_decision_id};
use itertools::Itertools;
use operant_session::log::SubjectId;

impl Event {
    /// Describes the event in the record of `subject`, or returns `None` if it is routine.
    ///
    /// A verdict's values are left out if `is_blind`, because they can be computed from a dose.
    pub fn describe(&self, subject: &SubjectId, is_blind: bool) -> Option<String> {
        let description = match self {
            Self::Weigh {
                grams, date: None, ..
            } => format!("Weighed {grams} g"),
            Self::Weigh {
                grams,
                date: Some(date),
                ..
            } => format!("Weighed {grams} g on {date}"),
            Self::Unweigh { grams, reason, .. } => {
                format!("Withdrew a weight of {grams} g: {reason}")
            }
            Self::Care { kind, date, text } => format!("Care on {date}, {kind}: {text}"),
            Self::Enrol(record) => {
                format!(
                    "Accepted an edit to {}: {}",
                    record.terms.study,
                    record.reason.as_ref()?
                )
            }
            Self::Verdict(verdict) if !verdict.is_met => return None,
            Self::Verdict(verdict) => verdict.describe(is_blind),
            Self::Exclude {
                session,
                measure,
                reason,
                ..
            } => {
                format!(
                    "Excluded {} of {session}: {reason}",
                    measure.as_deref().unwrap_or("all")
                )
            }
            Self::Include { session, reason } => format!("Included {session}: {reason}"),
            Self::Correct {
                session,
                subject,
                reason,
            } => format!("Gave {session} to {subject}: {reason}"),
            Self::Adopt { session, from, .. } => format!("Was given {session}, started as {from}"),
            Self::Withdraw { reason, .. } => format!("Withdrawn: {reason}"),
            Self::Reinstate { reason } => format!("Reinstated: {reason}"),
            Self::Repeat { phase, reason, .. } => format!("Started {phase} again: {reason}"),
            Self::Advance { phase, reason, .. } => format!("Moved on from {phase}: {reason}"),
            Self::Group(_) => "Put in its group by rank matching".into(),
            Self::Carry {
                name,
                value,
                reason,
                ..
            } => format!("Set {name} to {value}: {reason}"),
            Self::Key { study, reason } => format!("The key to {study} was read: {reason}"),
            Self::Unblind { study, reason } => format!("{study} was unblinded: {reason}"),
            Self::Override { objections, reason } => {
                let objections = objections
                    .iter()
                    .map(|objection| objection.describe(subject))
                    .join("; ");
                format!("Started in spite of “{objections}”: {reason}")
            }
            Self::Undo { decided_at, reason } => {
                format!(
                    "Undid decision {}: {reason}",
                    format_decision_id(*decided_at)
                )
            }
        };
        Some(description)
    }
}
