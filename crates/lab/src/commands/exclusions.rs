//! Commands that leave a session or one of its measures out of the analyses, or put it back.

use super::CommandContext;
use super::session_names::{AmbiguityPolicy, get_last_component};
use crate::{Event, OmissionReason, Session};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use operant_session::measures;

impl CommandContext<'_> {
    pub(super) fn exclude_session_or_measure(
        &mut self,
        path: Option<&str>,
        measure: Option<&str>,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        if measure.is_none()
            && let Some(name) = path.and_then(|path| self.find_unreadable_session(path))
        {
            self.stage_record(Event::Exclude {
                session: name.clone(),
                measure: None,
                reason,
                automatic: Some(false),
            });
            return Ok(format!("{subject}: the damaged session {name} is excluded"));
        }
        let session = self.resolve_session_argument(path, AmbiguityPolicy::TakeLatest)?;
        let name = session.name();
        let measure = measure
            .map(|typed| self.resolve_measure(session, typed))
            .transpose()?;
        let is_new = session.exclusion_reason.is_none()
            && measure
                .as_ref()
                .is_none_or(|measure| session.includes_measure(measure));
        ensure!(
            is_new,
            "that is excluded from {subject}'s session {name} already"
        );

        let description = match &measure {
            Some(measure) => format!("{subject}: {measure} in session {name} is excluded"),
            None => format!("{subject}: session {name} is excluded"),
        };
        let event = Event::Exclude {
            session: name.into(),
            measure,
            reason,
            automatic: Some(false),
        };
        self.transaction.push(session.original_subject(), event);
        Ok(description)
    }

    pub(super) fn include_session(&mut self, path: Option<&str>, reason: String) -> Result<String> {
        let subject = self.subject;
        let session = self.resolve_session_argument(path, AmbiguityPolicy::TakeLatest)?;
        let name = session.name();
        let is_omitted = session
            .omission
            .as_ref()
            .is_some_and(OmissionReason::can_be_included);
        ensure!(
            is_omitted || session.describe_exclusion().is_some(),
            "nothing is excluded from {subject}'s session {name}"
        );
        self.transaction.push(
            session.original_subject(),
            Event::Include {
                session: name.into(),
                reason,
            },
        );
        Ok(format!("{subject}: session {name} is included"))
    }

    /// Returns the name of the one unreadable session that `path` names, if there is exactly one.
    fn find_unreadable_session(&self, path: &str) -> Option<String> {
        let prefix = get_last_component(path);
        let directories = self.history.load_errors.iter().filter(|error| {
            error
                .path
                .extension()
                .is_none_or(|extension| extension != "jsonl")
        });
        let names = directories.map(|error| error.file_name());
        names
            .filter(|name| !prefix.is_empty() && name.starts_with(prefix))
            .exactly_one()
            .ok()
    }

    /// Returns the measure of `session` that `typed` names, in any case and with or without `_s`.
    fn resolve_measure(&self, session: &Session, typed: &str) -> Result<String> {
        let definitions = self.snapshot.definition_resolver.resolve(session);
        let mut known: Vec<&str> = Vec::new();
        known.extend(
            session
                .header
                .layout
                .trial_columns
                .keys()
                .map(String::as_str),
        );
        known.extend(session.summary.counters.keys().map(String::as_str));
        known.extend(definitions.measures.keys().map(String::as_str));
        known.extend(
            measures::list_total_names().filter(|name| {
                measures::compute_counter_or_total(&session.summary, name).is_some()
            }),
        );

        let with_unit = format!("{typed}_s");
        let found = known
            .iter()
            .find(|name| name.eq_ignore_ascii_case(typed) || **name == with_unit);
        let found = found.with_context(|| {
            format!(
                "that session has no measure `{typed}`; choose from {}",
                known.iter().unique().join(", ")
            )
        })?;
        Ok(found.to_string())
    }
}
