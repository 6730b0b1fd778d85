//! Rejects a trial table that was sorted another way or pasted in twice. Either would fit wrongly.

use super::split_numbered_name;
use anyhow::{Result, bail, ensure};
use operant_formats::table::CsvRow;
use operant_session::measures::SessionLabels;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const ORDER_RULE: &str = "a subject's rows must be in the order run";

/// Validates that each subject's rows are in chronological order. Subjects may be interleaved.
#[derive(Default)]
pub(super) struct OrderValidator {
    subjects: HashMap<String, SubjectProgress>,
}

/// What has been read of one subject's rows.
struct SubjectProgress {
    last_labels: Arc<SessionLabels>,
    last_trial: i32,
    finished_sessions: HashSet<String>,
    /// Whether the names of the sessions so far are in alphabetical order.
    is_sorted_as_text: bool,
}

impl OrderValidator {
    /// Records `row`, which has `labels` and the number `trial`; fails if it is out of order.
    pub(super) fn validate_row(
        &mut self,
        row: CsvRow,
        labels: &Arc<SessionLabels>,
        trial: i32,
    ) -> Result<()> {
        let Some(progress) = self.subjects.get_mut(&labels.subject) else {
            let progress = SubjectProgress {
                last_labels: labels.clone(),
                last_trial: trial,
                finished_sessions: HashSet::new(),
                is_sorted_as_text: true,
            };
            self.subjects.insert(labels.subject.clone(), progress);
            return Ok(());
        };
        if progress.last_labels.session != labels.session {
            progress.begin_session(row, labels)?;
        } else if trial <= progress.last_trial {
            bail!(row.make_error(format!(
                "trial {trial} follows trial {} in session {}; {ORDER_RULE}",
                progress.last_trial, labels.session
            )));
        }
        if !Arc::ptr_eq(&progress.last_labels, labels) {
            progress.last_labels = labels.clone();
        }
        progress.last_trial = trial;
        Ok(())
    }
}

impl SubjectProgress {
    /// Finishes the previous session; fails if the session of `labels` cannot follow it.
    fn begin_session(&mut self, row: CsvRow, labels: &SessionLabels) -> Result<()> {
        let subject = &labels.subject;
        let session = &labels.session;
        let previous_session = &self.last_labels.session;
        self.finished_sessions.insert(previous_session.clone());
        ensure!(
            !self.finished_sessions.contains(session),
            row.make_error(format!(
                "{subject} has had a session {session} already; {ORDER_RULE}"
            ))
        );
        if let Some(previous_date) = self.last_labels.date
            && let Some(date) = labels.date
            && date < previous_date
        {
            bail!(row.make_error(format!(
                "{subject}'s session {session} is dated before session {previous_session} above it; {ORDER_RULE}"
            )));
        }
        if session < previous_session {
            self.is_sorted_as_text = false;
        }
        if self.is_sorted_as_text
            && let Some((previous_prefix, previous_number)) = split_numbered_name(previous_session)
            && let Some((prefix, number)) = split_numbered_name(session)
            && prefix == previous_prefix
            && number <= previous_number
        {
            bail!(row.make_error(format!(
                "session {session} follows session {previous_session}, as if they were sorted as text; {ORDER_RULE}"
            )));
        }
        Ok(())
    }
}
