//! Cancels a decision, in the record of every subject that it touched. Nothing is erased.

use super::CommandContext;
use super::transaction::{MAX_TIMESTAMP_LEAD, TIMESTAMP_INCREMENT};
use crate::{Event, History, Record, Timestamp};
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use operant_session::log::SubjectId;

impl<'s> CommandContext<'s> {
    pub(super) fn undo_decision(&mut self, decision_id: &str, reason: String) -> Result<String> {
        let (owner, record) = self.find_decision(decision_id.trim())?;
        let decided_at = record.at;
        let owner_history = self.snapshot.get_history(owner);
        if is_edit_acceptance_or_its_undo(owner_history, record) {
            ensure!(
                !has_enrolled_since(owner_history, decided_at)
                    && owner_history.find_latest_start() <= Some(decided_at),
                "{owner} has gone on since that decision about an edit. Edit the study, and accept that"
            );
        }

        let mut touched = Vec::new();
        for (subject, history) in &self.snapshot.histories {
            if history.records.iter().any(|record| record.at == decided_at) {
                touched.push((subject, history));
            }
        }
        // Groups that were recorded with the decision stand, once anyone has run in one.
        let keeps_groups = touched
            .iter()
            .any(|(_, history)| history.find_latest_start() > Some(decided_at));
        let mut kept_groups = Vec::new();
        for (subject, history) in touched {
            if let Some(recorded_at) = find_unused_identity_record(history, decided_at) {
                let event = Event::Undo {
                    decided_at: recorded_at,
                    reason: reason.clone(),
                };
                self.transaction.push(subject, event);
            }
            self.transaction.push(
                subject,
                Event::Undo {
                    decided_at,
                    reason: reason.clone(),
                },
            );
            for record in &history.records {
                if keeps_groups
                    && record.at == decided_at
                    && matches!(record.event, Event::Group(_))
                {
                    kept_groups.push((subject, record.event.clone()));
                }
            }
        }
        for (subject, event) in kept_groups {
            self.transaction.push(subject, event);
        }
        Ok(format!(
            "“{}” is undone",
            record.event.describe(owner, true).unwrap_or_default()
        ))
    }

    /// Returns the main record of the decision `decision_id`, and the subject whose record it is.
    ///
    /// A decision about a corrected session is in the record of the subject that it was started as.
    fn find_decision(&self, decision_id: &str) -> Result<(&'s SubjectId, &'s Record)> {
        let subject = self.subject;
        let adopted_from = self
            .history
            .sessions
            .iter()
            .filter_map(|session| session.started_as_subject.as_ref());
        let given_to = self
            .history
            .sessions_reassigned_to_others
            .iter()
            .map(|session| &session.header.subject);
        let has_id = |record: &&Record| record.decision_id().eq_ignore_ascii_case(decision_id);

        let mut owners = [subject]
            .into_iter()
            .chain(adopted_from)
            .chain(given_to)
            .unique()
            .collect_vec();
        for record in &self.history.records {
            if let Event::Adopt { from, .. } = &record.event {
                owners.push(from);
            }
        }
        let mut is_recorded = false;
        for owner in owners {
            let history = self.snapshot.get_history(owner);
            ensure!(
                !history.undone_records.iter().any(|record| has_id(&record)),
                "decision {decision_id} has been undone already"
            );
            let records = history.records.iter().filter(has_id).collect_vec();
            if let Some(record) = records.iter().rfind(|record| record.event.is_undoable()) {
                return Ok((owner, record));
            }
            is_recorded |= !records.is_empty();
        }
        ensure!(
            !is_recorded,
            "{decision_id} records what happened, not a decision, so it cannot be undone"
        );
        bail!(
            "{subject} has no decision {decision_id}; `operant records {}` lists them",
            shell_words::quote(subject)
        )
    }
}

/// Returns the time of the identity record that was made for the decision at `decided_at`.
///
/// Returns `None` if there is none, or if a later session or record may depend on it.
fn find_unused_identity_record(history: &History, decided_at: Timestamp) -> Option<Timestamp> {
    // A start's own record can precede a decision by one tick, if the clock has stepped back.
    if history.find_latest_start() > Some(decided_at - MAX_TIMESTAMP_LEAD) {
        return None;
    }
    let mut earlier_records = history.records.iter().rev();
    let record = earlier_records.find(|record| record.at != decided_at)?;
    let is_identity =
        matches!(&record.event, Event::Enrol(enrolment) if enrolment.reason.is_none());
    if is_identity && record.at + TIMESTAMP_INCREMENT == decided_at {
        return Some(record.at);
    }
    None
}

/// Returns whether `record` accepts an edit, or undoes a record for which that holds.
fn is_edit_acceptance_or_its_undo(history: &History, record: &Record) -> bool {
    let mut decided_at = record.at;
    // The count of records bounds a cycle of undos in a damaged file.
    for _ in 0..=history.records.len() + history.undone_records.len() {
        let mut undone_at = None;
        for record in history.records.iter().chain(&history.undone_records) {
            match &record.event {
                _ if record.at != decided_at => {}
                Event::Enrol(enrolment) if enrolment.reason.is_some() => return true,
                Event::Undo { decided_at, .. } => undone_at = Some(*decided_at),
                _ => {}
            }
        }
        match undone_at {
            Some(time) => decided_at = time,
            None => break,
        }
    }
    false
}

fn has_enrolled_since(history: &History, time: Timestamp) -> bool {
    history
        .records
        .iter()
        .rev()
        .take_while(|record| record.at != time)
        .any(|record| matches!(record.event, Event::Enrol(_)))
}
