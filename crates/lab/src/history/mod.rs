//! Everything that is known of one subject.

mod assembly;
mod renaming;
mod view;

pub(crate) use assembly::{SubjectFiles, assemble_history, is_damaged_copy};
pub use view::{CareEntry, HistoryView, Weighing};

use crate::attributes::Attributes;
use crate::{Event, LoadError, Record, Session, Timestamp};
use chrono::NaiveDate;
use itertools::Itertools;
use operant_session::log::{SessionDirectory, SessionHeader, SessionOrigin};
use std::sync::Arc;

/// One subject's sessions and records, with every decision applied.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The closed sessions, in the order run.
    pub sessions: Vec<Session>,
    /// The records that are in effect, oldest first.
    pub records: Vec<Record>,
    /// The records that have been undone, oldest first.
    pub undone_records: Vec<Record>,
    /// The subject's attributes, such as its sex.
    pub attributes: Arc<Attributes>,
    /// The sessions that were started under the subject's name and corrected to another's.
    pub(crate) sessions_reassigned_to_others: Vec<Session>,
    /// The number of simulated sessions that were dropped, because the subject is a real animal.
    pub(crate) ignored_simulation_count: usize,
    /// The sessions that have been started and are not sealed.
    pub(crate) open_sessions: Vec<OpenSession>,
    /// The subject's files that cannot be read, whose contents are missing from the history.
    pub(crate) load_errors: Vec<LoadError>,
}

/// A session that has a header and is not sealed.
#[derive(Clone, Debug)]
pub(crate) struct OpenSession {
    pub directory: SessionDirectory,
    pub header: Arc<SessionHeader>,
}

impl History {
    /// Returns a view of all the sessions and records.
    pub fn view(&self) -> HistoryView<'_> {
        HistoryView {
            sessions: &self.sessions,
            records: &self.records,
            records_including_later: &self.records,
            end_date: None,
        }
    }

    /// Returns a view of the history as it was at the end of `date`.
    pub(crate) fn view_until(&self, date: NaiveDate) -> HistoryView<'_> {
        let session_count = self
            .sessions
            .partition_point(|session| session.date() <= date);
        let last_record = self
            .records
            .iter()
            .rposition(|record| record.at.date_naive() <= date);
        HistoryView {
            sessions: &self.sessions[..session_count],
            records: &self.records[..last_record.map_or(0, |index| index + 1)],
            records_including_later: &self.records,
            end_date: Some(date),
        }
    }

    /// Returns whether the subject has no session and no record.
    pub fn is_empty(&self) -> bool {
        self.sessions.is_empty() && self.records.is_empty()
    }

    /// Returns the session that is running or armed. An older unsealed one is a stale copy.
    pub(crate) fn find_running_session(&self) -> Option<&OpenSession> {
        let last_start = self
            .sessions
            .last()
            .map(|session| session.header.started_at);
        self.open_sessions
            .iter()
            .rfind(|open| Some(open.header.started_at) > last_start)
    }

    /// Returns the start of the latest session that has the subject's name, open or closed.
    pub(crate) fn find_latest_start(&self) -> Option<Timestamp> {
        let closed = self
            .sessions
            .iter()
            .chain(&self.sessions_reassigned_to_others)
            .map(|session| session.header.started_at);
        closed
            .chain(self.open_sessions.iter().map(|open| open.header.started_at))
            .max()
    }

    /// Returns the name of each of the subject's sessions in `study`, open or closed.
    pub(crate) fn list_session_names(&self, study: &str) -> Vec<String> {
        let mut names = Vec::new();
        for session in self
            .sessions
            .iter()
            .chain(&self.sessions_reassigned_to_others)
        {
            if session.is_in_study(study) {
                names.push(session.name().to_owned());
            }
        }
        for open in &self.open_sessions {
            names.push(open.directory.original_name(&open.header));
        }
        names
    }

    /// Returns whether any session ran on a virtual board.
    pub(crate) fn has_virtual_board_sessions(&self) -> bool {
        self.sessions
            .iter()
            .chain(&self.sessions_reassigned_to_others)
            .any(is_virtual_board_session)
    }

    /// Removes the sessions that ran on a virtual board, and the records that were made for them.
    pub(crate) fn remove_virtual_board_history(&mut self) {
        self.sessions_reassigned_to_others
            .retain(|session| !is_virtual_board_session(session));
        let rehearsals = self
            .sessions
            .extract_if(.., |session| is_virtual_board_session(session));
        let Some((first, last)) = rehearsals
            .map(|session| session.header.started_at.timestamp())
            .minmax()
            .into_option()
        else {
            return;
        };
        let first_real = self.find_first_real_start().unwrap_or(i64::MAX);

        self.records.retain(|record| {
            let second = record.at.timestamp();
            match &record.event {
                _ if second >= first_real => true,
                // This is of a later decision, and takes the subject not to have begun.
                Event::Enrol(enrolment) if second > last && enrolment.terms.begun_count == 0 => {
                    true
                }
                Event::Enrol(_) | Event::Group(_) | Event::Verdict(_) => false,
                // A decision before or after the rehearsals was meant for the animal.
                Event::Advance { .. } | Event::Repeat { .. } | Event::Carry { .. } => {
                    !(first..=last).contains(&second)
                }
                _ => true,
            }
        });
    }

    /// Returns the Unix time of the first session in a real chamber, even one that was reassigned.
    fn find_first_real_start(&self) -> Option<i64> {
        let closed_sessions = self
            .sessions
            .iter()
            .chain(&self.sessions_reassigned_to_others);
        closed_sessions
            .map(|session| &session.header)
            .chain(self.open_sessions.iter().map(|open| &open.header))
            .filter(|header| header.origin == SessionOrigin::Chamber)
            .map(|header| header.started_at.timestamp())
            .min()
    }
}

fn is_virtual_board_session(session: &Session) -> bool {
    session.origin == SessionOrigin::VirtualBoard
}
