//! What a blind study hides of a session that is still to come, and the codes that stand for it.
//!
//! A [`Dataset`](crate::Dataset) hides the same of closed sessions.

use super::treatments::get_given_treatment;
use super::{Enrolment, EnrolmentStatus, NextSession};
use crate::commands::KeyLine;
use crate::study::{Assignment, Phase, Study, Treatments, Values};
use crate::{HistoryView, Session};
use itertools::Itertools;
use operant_session::log::{BlindingMask, StudyMetadata};

/// One treatment of one phase, and the code that is shown for it.
struct TreatmentCode<'a> {
    code: String,
    phase: &'a Phase,
    treatment: &'a str,
}

impl TreatmentCode<'_> {
    fn encodes_treatment(&self, phase: &Phase, treatment: Option<&str>) -> bool {
        self.phase.name == phase.name && Some(self.treatment) == treatment
    }
}

/// Returns whether `study` is blind for a subject. Removing `blind` unblinds nobody who has begun.
pub(super) fn is_blind(study: &Study, history: HistoryView) -> bool {
    let has_begun_blind = || {
        history.sessions.iter().any(|session| {
            session.get_blinding_mask().is_some() && session.is_in_study(&study.name)
        })
    };
    (study.blind || has_begun_blind()) && !history.is_unblinded(&study.name)
}

impl Enrolment<'_> {
    /// Returns the unredacted details of the study to store in the header of `next`.
    pub fn create_study_metadata(&self, next: &NextSession) -> StudyMetadata {
        StudyMetadata {
            study: self.study.name.clone(),
            group: self.assignment.group.clone(),
            phase: next.phase.name.clone(),
            level_indices: self.assignment.levels.clone(),
            treatment: next.treatment.map(Into::into),
            treatment_index: next
                .treatment
                .and_then(|name| next.phase.treatments.levels.get_index_of(name)),
            blinding: self.is_blind.then(|| BlindingMask {
                treatment_code: self.find_treatment_code(next),
                hidden_parameters: self.list_hidden_names(next),
            }),
            counts_interrupted_sessions: self.study.counts_interrupted_sessions,
        }
    }

    fn find_treatment_code(&self, next: &NextSession) -> Option<String> {
        next.treatment?;
        let code = self
            .list_treatment_codes()
            .into_iter()
            .find(|code| code.encodes_treatment(next.phase, next.treatment));
        Some(code.map_or(Treatments::BASELINE.into(), |code| code.code))
    }

    /// Returns the names whose values in `next` could depend on the subject's group or treatment.
    ///
    /// They are the same whichever group and treatment those are.
    pub(crate) fn list_hidden_names(&self, next: &NextSession) -> Vec<String> {
        if !self.is_blind {
            return Vec::new();
        }
        let mut cases = Vec::new();
        for group in self.study.groups.keys().cloned().map(Some).chain([None]) {
            let assignment = Assignment {
                group,
                ..self.assignment.clone()
            };
            for treatment in next.phase.list_treatment_options() {
                cases.push(self.study.compute_settings(
                    self.member,
                    &assignment,
                    next.phase,
                    next.counted_session_count,
                    treatment,
                ));
            }
        }
        let mut names = Vec::new();
        for setting in cases.iter().flatten() {
            if !names.contains(&setting.name) && !cases.iter().all(|case| case.contains(setting)) {
                names.push(setting.name.clone());
            }
        }
        for (carried, source) in self.list_carried_values(next) {
            if !names.contains(&carried.name)
                && source.is_some_and(|session| session.list_blind_names().contains(&carried.name))
            {
                names.push(carried.name);
            }
        }
        next.phase.protocol.interface.list_with_dependents(&names)
    }

    /// Returns each session that was started under the subject's name with a treatment.
    fn list_treated_sessions(&self) -> Vec<(&Session, &Phase, &str)> {
        let own = self
            .history
            .sessions
            .iter()
            .filter(|session| session.started_as_subject.is_none());
        let mut treated = Vec::new();
        for session in own.chain(&self.history.sessions_reassigned_to_others) {
            if let Some(treatment) = get_given_treatment(session)
                && session.is_in_study(&self.study.name)
                && let Some(index) = session
                    .phase()
                    .and_then(|name| self.study.find_phase_index(name))
            {
                treated.push((session, &self.study.phases[index], treatment));
            }
        }
        treated
    }

    /// Returns the code of each treatment. One that has been used keeps its meaning through any edit.
    fn list_treatment_codes(&self) -> Vec<TreatmentCode<'_>> {
        let mut codes: Vec<TreatmentCode> = Vec::new();
        for (session, phase, treatment) in self.list_treated_sessions() {
            if let Some(code) = session
                .get_blinding_mask()
                .and_then(|blind| blind.treatment_code.clone())
                && codes.iter().all(|known| known.code != code)
            {
                codes.push(TreatmentCode {
                    code,
                    phase,
                    treatment,
                });
            }
        }
        let mut numbered_codes = (1..).map(|number| format!("{}-{number}", self.member.subject));
        for phase in &self.study.phases {
            for treatment in phase.treatments.list_in_order(&self.assignment) {
                if codes
                    .iter()
                    .all(|known| !known.encodes_treatment(phase, Some(treatment)))
                    && let Some(code) =
                        numbered_codes.find(|code| codes.iter().all(|known| known.code != *code))
                {
                    codes.push(TreatmentCode {
                        code,
                        phase,
                        treatment,
                    });
                }
            }
        }
        codes.sort_by_key(|known| (known.code.len(), known.code.clone()));
        codes
    }

    /// Returns the subject's lines of its study's key.
    pub(crate) fn list_key_lines(&self) -> Vec<KeyLine> {
        let group = &self.assignment.group;
        let group_line = KeyLine {
            code: self.member.subject.to_string(),
            subject: self.member.subject.clone(),
            group: group.clone(),
            phase: None,
            treatment: None,
            settings: format_values(group.as_ref().and_then(|name| self.study.groups.get(name))),
            next: false,
        };
        let status = self.get_status();
        let mut lines = Vec::new();
        for code in self.list_treatment_codes() {
            lines.push(KeyLine {
                phase: Some(code.phase.name.clone()),
                treatment: Some(code.treatment.into()),
                settings: [self.list_treatment_settings(&code), group_line.settings.clone()].concat(),
                next: matches!(&status, EnrolmentStatus::Active(next) if code.encodes_treatment(next.phase, next.treatment)),
                code: code.code,
                ..group_line.clone()
            });
        }
        if lines.is_empty() {
            lines.push(group_line);
        }
        lines
    }

    /// Returns the settings that a treatment was given with, or else those in the study file.
    fn list_treatment_settings(&self, code: &TreatmentCode) -> Vec<String> {
        let mut given = Vec::new();
        for (session, phase, treatment) in self.list_treated_sessions() {
            if code.encodes_treatment(phase, Some(treatment)) {
                given.extend(
                    session
                        .treatment_settings()
                        .map(|setting| format!("{}={}", setting.name, setting.value)),
                );
            }
        }
        if given.is_empty() {
            return format_values(code.phase.treatments.levels.get(code.treatment));
        }
        given.into_iter().unique().collect()
    }
}

fn format_values(values: Option<&Values>) -> Vec<String> {
    values
        .into_iter()
        .flatten()
        .map(|(name, list)| format!("{name}={}", list.join(",")))
        .collect()
}
