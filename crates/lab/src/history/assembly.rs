//! Builds a subject's history from the sessions and records that were found for it.
//!
//! A session belongs to the subject in its header unless it is corrected, and it counts once however
//! many copies there are.

use super::{History, OpenSession};
use crate::records::{RecordFile, merge_records};
use crate::selection::assign_omissions_and_numbers;
use crate::{Event, LoadError, Record, Session};
use operant_session::log::{SessionDirectory, SubjectId};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

/// Everything on disk that has one subject's name.
#[derive(Default)]
pub(crate) struct SubjectFiles<'d> {
    /// The sealed sessions that were started as the subject, including copies.
    pub sessions: Vec<&'d Session>,
    pub open_sessions: Vec<&'d OpenSession>,
    /// The record files, of which the one in the subject's own directory is first.
    pub record_files: Vec<&'d RecordFile>,
    /// The sessions and subdirectories of the subject's directory that cannot be read.
    pub load_errors: Vec<&'d LoadError>,
}

impl SubjectFiles<'_> {
    /// Returns the records that are in effect, and then those that have been undone.
    fn partition_active_and_undone_records(&self) -> (Vec<Record>, Vec<Record>) {
        let mut records = self
            .record_files
            .first()
            .map(|file| file.records.clone())
            .unwrap_or_default();
        for file in self.record_files.iter().skip(1) {
            records = merge_records(records, file.records.clone());
        }
        // An undo can itself be undone, so the latest is considered first.
        let mut undone_times = HashSet::new();
        for record in records.iter().rev() {
            if let Event::Undo { decided_at, .. } = record.event
                && !undone_times.contains(&record.at)
            {
                undone_times.insert(decided_at);
            }
        }
        records
            .into_iter()
            .partition(|record| !undone_times.contains(&record.at))
    }

    /// Returns one of each session, in the order run, with `records` applied.
    ///
    /// Among copies, the one that is directly in `home` is kept.
    fn list_amended_sessions(&self, records: &[Record], home: &Path) -> Vec<Session> {
        let mut distinct = self.sessions.clone();
        distinct.sort_by_cached_key(|session| {
            let path = &session.directory.0;
            (
                session.header.started_at,
                path.parent() != Some(home),
                path.as_os_str().len(),
            )
        });
        distinct.dedup_by(|copy, kept| {
            copy.header.started_at == kept.header.started_at
                && copy.header == kept.header
                && copy.summary == kept.summary
        });

        let mut amendments: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, record) in records.iter().enumerate() {
            if let Event::Exclude { session, .. }
            | Event::Include { session, .. }
            | Event::Correct { session, .. } = &record.event
            {
                amendments.entry(session).or_default().push(index);
            }
        }
        let mut sessions: Vec<Session> = distinct.into_iter().cloned().collect();
        if amendments.is_empty() {
            return sessions;
        }
        for session in &mut sessions {
            let mut indices = amendments.get(session.name()).cloned().unwrap_or_default();
            let directory_name = session.directory.name();
            if directory_name != session.name() {
                indices.extend(
                    amendments
                        .get(directory_name.as_str())
                        .into_iter()
                        .flatten(),
                );
                indices.sort();
            }
            for index in indices {
                amend_session(session, &records[index].event);
            }
        }
        sessions
    }
}

fn amend_session(session: &mut Session, event: &Event) {
    match event {
        Event::Exclude {
            measure: Some(measure),
            ..
        } => session.excluded_measures.push(measure.clone()),
        Event::Exclude {
            measure: None,
            reason,
            automatic,
            ..
        } => {
            session.exclusion_reason = Some(reason.clone());
            session.is_exclusion_automatic = *automatic == Some(true);
        }
        Event::Include { .. } => {
            // Without an exclusion to remove, the record is about an omission.
            session.is_included_by_decision |= session.describe_exclusion().is_none();
            session.exclusion_reason = None;
            session.excluded_measures.clear();
            session.is_exclusion_automatic = false;
        }
        Event::Correct { subject, .. } => {
            Arc::make_mut(&mut session.header).subject = subject.clone();
            session.started_as_subject =
                Some(session.original_subject().clone()).filter(|original| original != subject);
        }
        _ => {}
    }
}

/// Builds the history of `subject`, whose directory is `home`, from its `files`.
///
/// `reassigning_files` belong to each other subject that has corrected a session to `subject`.
pub(crate) fn assemble_history(
    subject: &SubjectId,
    home: &Path,
    files: &SubjectFiles,
    reassigning_files: &[SubjectFiles],
) -> History {
    let (records, undone_records) = files.partition_active_and_undone_records();
    let (sessions, reassigned_sessions) = files
        .list_amended_sessions(&records, home)
        .into_iter()
        .partition(|session| session.started_as_subject.is_none());
    let mut history = History {
        sessions,
        sessions_reassigned_to_others: reassigned_sessions,
        records,
        undone_records,
        open_sessions: files.open_sessions.iter().copied().cloned().collect(),
        ..History::default()
    };
    for other_subject_files in reassigning_files {
        let (other_records, _) = other_subject_files.partition_active_and_undone_records();
        let other_sessions = other_subject_files.list_amended_sessions(&other_records, home);
        history.sessions.extend(
            other_sessions
                .into_iter()
                .filter(|session| session.header.subject == *subject),
        );
    }
    history
        .sessions
        .sort_by_key(|session| session.header.started_at);

    for error in &files.load_errors {
        if !is_excluded(error, &history.records) && !is_damaged_copy(error, &files.sessions) {
            history.load_errors.push(LoadError::clone(error));
        }
    }
    for file in &files.record_files {
        history.load_errors.extend(file.errors.iter().cloned());
    }
    let mut started_sessions = history
        .sessions
        .iter()
        .chain(&history.sessions_reassigned_to_others);
    if started_sessions.any(|session| session.header.origin.is_real_animal()) {
        history.remove_virtual_board_history();
        let session_count = history.sessions.len();
        history
            .sessions
            .retain(|session| session.header.origin.is_real_animal());
        history.ignored_simulation_count = session_count - history.sessions.len();
    }
    history.apply_recorded_renames();
    history.backfill_session_groups();
    history.set_session_weights_and_doses();
    assign_omissions_and_numbers(&mut history.sessions);
    let attributes = history
        .view()
        .iter_enrolment_records()
        .next()
        .map(|enrolment| enrolment.attributes.clone());
    history.attributes = Arc::new(attributes.unwrap_or_default());
    history
}

/// Returns whether a person has accepted the loss of the unreadable session by excluding it.
fn is_excluded(error: &LoadError, records: &[Record]) -> bool {
    let name = error.file_name();
    for record in records.iter().rev() {
        match &record.event {
            Event::Exclude {
                session,
                measure: None,
                ..
            } if *session == name => return true,
            Event::Include { session, .. } if *session == name => return false,
            _ => {}
        }
    }
    false
}

/// Returns whether the unreadable session is a copy of one of `sessions`.
pub(crate) fn is_damaged_copy(error: &LoadError, sessions: &[&Session]) -> bool {
    let Ok(checksums) = SessionDirectory(error.path.clone()).read_checksums() else {
        return false;
    };
    let name = error.file_name();
    sessions.iter().any(|session| {
        name.starts_with(session.name())
            && session
                .directory
                .read_checksums()
                .is_ok_and(|own| own == checksums)
    })
}

impl History {
    /// Gives the subject's group to each session that ran before it had one, or as another subject.
    pub(crate) fn backfill_session_groups(&mut self) {
        let mut groups: HashMap<String, Option<String>> = HashMap::new();
        for index in 0..self.sessions.len() {
            let session = &self.sessions[index];
            let Some(study) = session.study() else {
                continue;
            };
            if session.group.is_some() && session.started_as_subject.is_none() {
                continue;
            }
            if !groups.contains_key(study) {
                groups.insert(study.clone(), self.view().find_group(study).cloned());
            }
            self.sessions[index].group = groups[study].clone();
        }
    }

    fn set_session_weights_and_doses(&mut self) {
        let weights: HashMap<_, _> = self
            .view()
            .list_weights()
            .iter()
            .map(|weight| (weight.date, weight.grams))
            .collect();
        for session in &mut self.sessions {
            session.weight_g = weights.get(&session.date()).copied();
            if session.started_as_subject.is_some() {
                // Its mg/kg were computed from the other animal's weight.
                for given in Arc::make_mut(&mut session.summary)
                    .delivery_totals
                    .values_mut()
                {
                    given.update_dose_per_kg(session.weight_g);
                }
            } else if !session.header.origin.is_real_animal() {
                session.weight_g = session.weight_g.or(session.header.layout.weight_g);
            }
        }
    }
}
