//! Finds the session that a command names. Where that is ambiguous, the command is refused.

use super::CommandContext;
use crate::Session;
use crate::layout::parse_directory_date;
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use std::path::Path;

/// The most sessions that an error message lists.
const MAX_LISTED_SESSIONS: usize = 10;

/// What to do if the subject has several sessions on its latest date, and none is named.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AmbiguityPolicy {
    TakeLatest,
    /// Refuse if one of them was another subject's, since the command may be meant to undo that.
    RefuseIfCorrected,
}

/// Returns the last component of `path`, which is a session's name or a prefix of it.
pub(super) fn get_last_component(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or_default()
}

impl<'s> CommandContext<'s> {
    /// Returns the session that `path` names by its directory or its date, or else the latest.
    pub(super) fn resolve_session_argument(
        &self,
        path: Option<&str>,
        ambiguity: AmbiguityPolicy,
    ) -> Result<&'s Session> {
        let subject = self.subject;
        let path = path.unwrap_or_default();
        let name = get_last_component(path);
        self.ensure_session_is_available(name)?;

        let sessions = &self.history.sessions;
        let last_date = sessions.last().map(Session::date);
        let mut candidates = sessions.iter().collect_vec();
        if name.is_empty() {
            candidates.retain(|session| Some(session.date()) == last_date);
        } else {
            candidates.retain(|session| session.directory.name().starts_with(name));
            retain_preferred(&mut candidates, |session| session.directory.name() == name);
            retain_preferred(&mut candidates, |session| {
                Path::new(path).ends_with(session.qualified_name())
            });
        }
        let has_corrected = candidates
            .iter()
            .any(|session| session.started_as_subject.is_some());
        match candidates[..] {
            [] => bail!("{subject} has no closed session {name}"),
            [session] => Ok(session),
            [.., latest]
                if name.is_empty()
                    && (ambiguity == AmbiguityPolicy::TakeLatest || !has_corrected) =>
            {
                Ok(latest)
            }
            _ => bail!(
                "say which of {subject}'s sessions: {}",
                candidates
                    .into_iter()
                    .take(MAX_LISTED_SESSIONS)
                    .map(describe_candidate)
                    .join(", ")
            ),
        }
    }

    /// Fails if `name`, or the latest session if it is empty, is open, damaged or given away.
    fn ensure_session_is_available(&self, name: &str) -> Result<()> {
        let subject = self.subject;
        if let Some(open) = self.history.find_running_session() {
            let open_name = open.directory.name();
            ensure!(
                !open_name.starts_with(name),
                "{subject} is in session {open_name} now: wait until it has closed, or name an earlier one"
            );
        }
        if !name.is_empty() {
            return Ok(());
        }
        let last_date = self.history.sessions.last().map(Session::date);
        let reassigned = self
            .history
            .sessions_reassigned_to_others
            .iter()
            .map(|session| &session.directory.0);
        for path in reassigned.chain(self.history.load_errors.iter().map(|error| &error.path)) {
            ensure!(
                parse_directory_date(path) <= last_date,
                "{} is no longer {subject}'s, or cannot be read: name the session that you mean",
                path.file_name().unwrap_or_default().display()
            );
        }
        Ok(())
    }
}

/// Keeps only the candidates for which `is_preferred` holds, if there are any.
fn retain_preferred(candidates: &mut Vec<&Session>, is_preferred: impl Fn(&Session) -> bool) {
    if candidates.iter().any(|session| is_preferred(session)) {
        candidates.retain(|session| is_preferred(session));
    }
}

fn describe_candidate(session: &Session) -> String {
    match &session.started_as_subject {
        Some(original) => format!("{} (started as {original})", session.qualified_name()),
        None => session.qualified_name(),
    }
}
