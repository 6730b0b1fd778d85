//! The records that one command or start appends.

use crate::records::format_decision_id;
use crate::{Event, LabSnapshot, Record, Timestamp};
use chrono::TimeDelta;
use indexmap::IndexMap;
use operant_session::log::SubjectId;

/// The resolution of a record's timestamp.
pub(super) const TIMESTAMP_INCREMENT: TimeDelta = TimeDelta::microseconds(1);
/// How far ahead of the clock the timestamps of one transaction can run.
pub(super) const MAX_TIMESTAMP_LEAD: TimeDelta = TimeDelta::seconds(1);

/// Records that are waiting to be appended. Those of one decision have the same timestamp.
#[derive(Clone, Debug)]
pub struct Transaction {
    at: Timestamp,
    /// The records of each subject, in the order in which the subjects' files are written.
    pub(crate) records: IndexMap<SubjectId, Vec<Record>>,
}

impl Transaction {
    /// Returns an empty transaction whose first decision is at `at`.
    pub fn new(at: Timestamp) -> Self {
        Self {
            at,
            records: IndexMap::new(),
        }
    }

    /// Adds a record of `event` for `subject`.
    pub fn push(&mut self, subject: &SubjectId, event: Event) {
        self.records
            .entry(subject.clone())
            .or_default()
            .push(Record { at: self.at, event });
    }

    /// Adds a record of each of `events` for `subject`.
    pub fn extend(&mut self, subject: &SubjectId, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.push(subject, event);
        }
    }

    /// Returns the timestamp of the latest decision.
    pub(crate) fn get_latest_timestamp(&self) -> Timestamp {
        self.at
    }

    /// Makes the records that follow a decision of their own, which is undone separately.
    pub(crate) fn begin_next_decision(&mut self) {
        self.at += TIMESTAMP_INCREMENT;
    }

    /// Returns the command, without its reason, that undoes the latest decision.
    pub(crate) fn format_undo_command(&self, subject: &SubjectId) -> String {
        shell_words::join(["operant", "undo", subject, &format_decision_id(self.at)])
    }
}

impl LabSnapshot {
    /// Returns an empty transaction at `now`, or just after if a recent decision has that time.
    pub(crate) fn begin_transaction(&self, now: Timestamp) -> Transaction {
        let mut at = now;
        for history in self.histories.values() {
            for record in history
                .records
                .last()
                .into_iter()
                .chain(history.undone_records.last())
            {
                if record.at >= at && record.at < now + MAX_TIMESTAMP_LEAD {
                    at = record.at + TIMESTAMP_INCREMENT;
                }
            }
        }
        Transaction::new(at)
    }
}
