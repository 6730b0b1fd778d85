//! The parameters of a subject's next session, including those that it carries from earlier ones.

use super::progress::counts_in_study;
use super::{Enrolment, NextSession};
use crate::Session;
use itertools::Itertools;
use operant_formats::cache::Cache;
use operant_formats::document::{Diagnostics, SourceFile};
use operant_protocol::Setting;
use operant_session::log::ProgramSource;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Compiles protocols with settings, and caches each result by a hash of everything that it read.
#[derive(Debug, Default)]
pub(crate) struct SettingsValidator {
    results: Cache<u64, Option<String>>,
}

impl SettingsValidator {
    /// Returns the messages of the errors that `settings` cause.
    ///
    /// A protocol that fails without them may be meant for another wiring, which its start reports.
    fn find_error_caused_by_settings(
        &self,
        protocol: &SourceFile,
        wiring: &SourceFile,
        settings: Vec<Setting>,
    ) -> Option<String> {
        let mut hasher = DefaultHasher::new();
        (&protocol.text, &wiring.text, &settings).hash(&mut hasher);
        self.results.get_or_insert_with(hasher.finish(), || {
            let compile =
                |settings| ProgramSource::new(protocol.clone(), wiring.clone(), settings).compile();
            let error = compile(settings).err()?;
            compile(Vec::new()).ok()?;
            let Diagnostics(problems) = error.downcast_ref()?;
            Some(problems.iter().map(|problem| &problem.message).join("; "))
        })
    }
}

impl Enrolment<'_> {
    fn compute_study_settings(&self, next: &NextSession) -> Vec<Setting> {
        self.study.compute_settings(
            self.member,
            &self.assignment,
            next.phase,
            next.counted_session_count,
            next.treatment,
        )
    }

    /// Returns what the study sets for `next`, and what the subject carries to it.
    ///
    /// The result is not redacted.
    pub fn compute_settings(&self, next: &NextSession) -> Vec<Setting> {
        let mut settings = self.compute_study_settings(next);
        for (carried, _) in self.list_carried_values(next) {
            settings.retain(|setting| setting.name != carried.name);
            settings.push(carried);
        }
        settings
    }

    /// Returns each value that the subject carries to `next`, with the session that it is from.
    ///
    /// A variable that the phase sets starts afresh there, so no earlier phase is a source for it.
    pub(super) fn list_carried_values(
        &self,
        next: &NextSession,
    ) -> Vec<(Setting, Option<&Session>)> {
        let phase = next.phase;
        if phase.protocol.interface.carried_variables.is_empty() {
            return Vec::new();
        }
        let progress = self.compute_progress();
        let phase_sessions = match next.step_back_from_phase_index {
            Some(_) => &[],
            None => progress.get_phase_sessions(next.phase_index),
        };
        let mut values = Vec::new();
        for name in &phase.protocol.interface.carried_variables {
            let mut layers = [&phase.parameter_values, &phase.first_session_values]
                .into_iter()
                .chain(phase.by_group.values());
            let starts_afresh = layers.any(|layer| layer.contains_key(name));
            let is_source = |session: &Session| {
                if !session.is_in_study(&self.study.name) || !counts_in_study(self.study, session) {
                    return false;
                }
                phase_sessions
                    .iter()
                    .rev()
                    .any(|own| std::ptr::eq(*own, session))
                    || !starts_afresh && self.shares_protocol(session, next)
            };
            values.extend(self.history.view().find_carried_value(name, &is_source));
        }
        values
    }

    /// Returns whether `session` ran the protocol of `next`, or its phase has that protocol today.
    fn shares_protocol(&self, session: &Session, next: &NextSession) -> bool {
        let protocol = &next.phase.protocol;
        if session.ran_protocol(&protocol.interface.name, &protocol.source.name) {
            return true;
        }
        let Some(index) = session
            .phase()
            .and_then(|name| self.study.find_phase_index(name))
        else {
            return false;
        };
        self.study.phases[index]
            .select_member_variant(self.member)
            .protocol
            .source
            .name
            == protocol.source.name
    }

    /// Returns why `next` does not compile with the study's settings on the wiring of `chamber`.
    pub(super) fn find_settings_error(
        &self,
        next: &NextSession,
        chamber: Option<&String>,
    ) -> Option<String> {
        let protocol = &next.phase.protocol;
        let wiring = match chamber.and_then(|name| self.snapshot.chambers.get(name)) {
            Some(setup) => setup.wiring.as_deref().ok()?,
            None => protocol.wiring.as_ref()?,
        };
        self.snapshot
            .settings_validator
            .find_error_caused_by_settings(
                &protocol.source,
                wiring,
                self.compute_study_settings(next),
            )
    }
}
