//! Gives a session to the subject that really ran in it. It still ran with the first one's settings.

use super::CommandContext;
use super::session_names::AmbiguityPolicy;
use crate::enrolment::{Enrolment, get_given_treatment};
use crate::{Event, Session};
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_session::log::SubjectId;
use std::fmt;

/// What a session had that its real subject would not have had.
enum Mismatch {
    Treatment,
    /// The session has blind settings, so whether they differ is not said.
    BlindSettings,
    /// The names of the parameters and carried variables that differ.
    Settings(Vec<String>),
    Protocol,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Treatment => formatter.write_str("treatment"),
            Self::BlindSettings => formatter.write_str("blind settings"),
            Self::Settings(names) => formatter.write_str(&names.join(" and ")),
            Self::Protocol => formatter.write_str("protocol"),
        }
    }
}

impl CommandContext<'_> {
    pub(super) fn reassign_session(
        &mut self,
        path: Option<&str>,
        real_subject: &SubjectId,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        let session = self.resolve_session_argument(path, AmbiguityPolicy::RefuseIfCorrected)?;
        let original = session.original_subject();
        let name = session.name().to_owned();
        ensure!(
            real_subject != subject,
            "that session is {subject}'s already"
        );
        self.snapshot.ensure_subject_exists(real_subject)?;

        let mut description = format!(
            "session {} is now {real_subject}'s, not {subject}'s",
            session.qualified_name()
        );
        let mut mismatch = None;
        if real_subject != original {
            let real_enrolment = self
                .snapshot
                .find_enrolment(real_subject)
                .filter(|enrolment| session.is_in_study(&enrolment.study.name));
            mismatch = self.find_mismatch(session, real_enrolment.as_ref());
            let mut membership = None;
            if let Some(enrolment) = &real_enrolment {
                self.stage_study_identity_record(enrolment);
                membership = enrolment.get_membership();
            }
            // An adoption alone changes nothing, so a crash before the other records is harmless.
            self.transaction.push(
                real_subject,
                Event::Adopt {
                    session: name.clone(),
                    from: original.clone(),
                    membership,
                },
            );
        }

        match mismatch {
            Some(mismatch) if session.exclusion_reason.is_none() => {
                let cause = format!("it ran with {original}'s {mismatch}");
                let include_command = shell_words::join([
                    "operant",
                    "include",
                    real_subject,
                    &session.qualified_name(),
                ]);
                description += &format!(
                    ". It is excluded, as {cause}; if it should count, `{include_command}`"
                );
                let event = Event::Exclude {
                    session: name.clone(),
                    measure: None,
                    reason: cause,
                    automatic: Some(true),
                };
                self.transaction.push(original, event);
            }
            None if session.is_exclusion_automatic => {
                description += ", and is included again";
                self.transaction.push(
                    original,
                    Event::Include {
                        session: name.clone(),
                        reason: format!("it ran as {real_subject}'s should"),
                    },
                );
            }
            _ => {}
        }
        self.transaction.push(
            original,
            Event::Correct {
                session: name,
                subject: real_subject.clone(),
                reason,
            },
        );

        let weights = self.snapshot.get_history(original).view().list_weights();
        if let Some(weight) = weights.iter().rfind(|weight| weight.date == session.date())
            && real_subject != original
        {
            description += &format!(
                ". The {} g of {} is still {original}'s; if that is wrong, use `unweigh` and `weigh --date`",
                weight.grams, weight.date
            );
        }
        Ok(description)
    }

    /// Compares `session` with what its real subject, who is `real` in its study, would have run.
    fn find_mismatch(&self, session: &Session, real: Option<&Enrolment>) -> Option<Mismatch> {
        if get_given_treatment(session).is_some() {
            return Some(Mismatch::Treatment);
        }
        let original = self
            .snapshot
            .find_enrolment(session.original_subject())
            .filter(|enrolment| session.is_in_study(&enrolment.study.name));
        if original.as_ref().is_some_and(Enrolment::is_blind)
            && session
                .get_blinding_mask()
                .is_some_and(|blind| !blind.hidden_parameters.is_empty())
        {
            return Some(Mismatch::BlindSettings);
        }
        let carried = session
            .header
            .settings
            .iter()
            .filter(|setting| setting.is_carried());
        let mut differing = carried.map(|setting| setting.name.clone()).collect_vec();
        if let Some(original) = &original
            && let Some(real) = real
            && let Some(phase_index) = session
                .phase()
                .and_then(|name| real.study.find_phase_index(name))
        {
            let phase = &real.study.phases[phase_index];
            if phase
                .select_member_variant(original.member)
                .protocol
                .source
                .name
                != phase
                    .select_member_variant(real.member)
                    .protocol
                    .source
                    .name
            {
                return Some(Mismatch::Protocol);
            }
            let given = list_first_session_settings(original, phase_index);
            let due = list_first_session_settings(real, phase_index);
            differing.extend(
                given
                    .keys()
                    .chain(due.keys())
                    .filter(|name| given.get(*name) != due.get(*name))
                    .cloned(),
            );
        }
        if differing.is_empty() {
            return None;
        }
        Some(Mismatch::Settings(differing.into_iter().unique().collect()))
    }
}

/// Returns each parameter's value in the subject's first session of a phase.
fn list_first_session_settings(
    enrolment: &Enrolment,
    phase_index: usize,
) -> IndexMap<String, String> {
    let phase = enrolment.study.phases[phase_index].select_member_variant(enrolment.member);
    let settings =
        enrolment
            .study
            .compute_settings(enrolment.member, &enrolment.assignment, phase, 0, None);
    settings
        .into_iter()
        .map(|setting| (setting.name, setting.value))
        .collect()
}
