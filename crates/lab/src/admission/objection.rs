//! The reasons not to start a session, each of which a person can override on the record.

use crate::enrolment::{
    Enrolment, EnrolmentStatus, Hold, NextSession, RestReason, UnmetCriterion, YokedPartner,
};
use crate::{BoardKind, HistoryView, LabSnapshot, Timestamp, Weighing};
use chrono::NaiveDate;
use itertools::Itertools;
use operant_session::log::{SessionOrigin, SubjectId};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

/// The most lines of a protocol's difference that are shown.
const MAX_DIFF_LINES: usize = 60;
/// The sections of a protocol that change nothing for the animal.
const ANALYSIS_SECTIONS: [&str; 3] = ["[measures", "[figures", "[analysis"];

/// A reason not to start a session. An override covers an objection only if it is equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`describe` says what each variant means")]
pub enum Objection {
    WeightFarFromLast {
        grams: f64,
        last: Weighing,
    },
    WeightFarFromTarget {
        grams: f64,
        target_grams: f64,
    },
    NoTargetWeight,
    Underweight {
        weight: Weighing,
        target_grams: f64,
        minimum_grams: f64,
    },
    BackupHasNewerData {
        restore_command: String,
    },
    ImportUnfinished {
        import_command: String,
    },
    ClockBehindLastSession {
        today: NaiveDate,
        last_session_date: NaiveDate,
    },
    SimilarSubject {
        existing: SubjectId,
    },
    SimulatedHistory,
    RanToday {
        started: Timestamp,
        outcome: String,
    },
    WrongChamber {
        assigned: String,
        requested: String,
    },
    Rest(RestReason),
    CriterionUnmet(UnmetCriterion),
    MasterCriterionUnmet {
        master: SubjectId,
        unmet: UnmetCriterion,
    },
    ProtocolEdited {
        file: String,
        last_session_date: NaiveDate,
        diff_lines: Vec<String>,
    },
    StoredProtocolUnreadable {
        cause: String,
    },
    MasterRanToday {
        master: SubjectId,
    },
    FollowerNotStarted {
        follower: SubjectId,
    },
    InNoStudy {
        similar: Option<SubjectId>,
    },
    Withdrawn {
        study: String,
    },
    Held(Hold),
    Finished {
        study: String,
    },
    AwaitingGroups {
        study: String,
    },
    OtherProtocol {
        study: String,
        phase: String,
    },
    /// An objection in a released record, which has only its text.
    #[serde(untagged)]
    Released(String),
}

impl Objection {
    /// Describes the objection to a start of `subject`.
    pub fn describe(&self, subject: &SubjectId) -> String {
        match self {
            Self::WeightFarFromLast { grams, last } => format!(
                "{grams} g is far from the {} g of {}",
                last.grams, last.date
            ),
            Self::WeightFarFromTarget {
                grams,
                target_grams,
            } => format!("{grams} g is far from its target of {target_grams:.0} g"),
            Self::NoTargetWeight => format!(
                "{subject} has no target weight: give it a `free_weight` in the study, or give [weight] a `curve`"
            ),
            Self::Underweight {
                weight,
                target_grams,
                minimum_grams,
            } => format!(
                "{subject} is underweight: {} g on {}, against a target of {target_grams:.0} g and a limit of {minimum_grams:.0} g",
                weight.grams, weight.date
            ),
            Self::BackupHasNewerData { restore_command } => format!(
                "the second copy has sessions or records of {subject} that the data folder lacks: run `{restore_command}`"
            ),
            Self::ImportUnfinished { import_command } => format!(
                "an import of {subject}'s sessions has not finished: run `{import_command}`"
            ),
            Self::ClockBehindLastSession {
                today,
                last_session_date,
            } => {
                format!(
                    "the PC's clock says {today}, but {subject} last ran on {last_session_date}"
                )
            }
            Self::SimilarSubject { existing } => format!(
                "{subject} is a new subject, and differs from {existing} only in letter case"
            ),
            Self::SimulatedHistory => format!(
                "{subject}'s place in its study comes from simulated sessions: move its folder out of the data folder"
            ),
            Self::RanToday { started, outcome } => format!(
                "{subject} ran today already, at {} ({outcome})",
                started.format("%H:%M")
            ),
            Self::WrongChamber {
                assigned,
                requested,
            } => format!("{subject} belongs in chamber {assigned}, not {requested}"),
            Self::Rest(rest) => rest.to_string(),
            Self::CriterionUnmet(unmet) => format!(
                "{subject} {unmet}. `operant advance` of that phase lets it go on, and `operant repeat` runs the phase again"
            ),
            Self::MasterCriterionUnmet { master, unmet } => format!("its master {master} {unmet}"),
            Self::ProtocolEdited {
                file,
                last_session_date,
                diff_lines,
            } => format!(
                "{file} has been edited since {subject}'s session on {last_session_date}:\n    {}",
                diff_lines.join("\n    ")
            ),
            Self::StoredProtocolUnreadable { cause } => format!(
                "the protocol cannot be compared with the one that {subject} last ran: {cause}"
            ),
            Self::MasterRanToday { master } => format!("its master {master} has run today already"),
            Self::FollowerNotStarted { follower } => {
                format!("{follower}, which is yoked to it, must be started first")
            }
            Self::InNoStudy { similar: None } => format!("{subject} is in no study"),
            Self::InNoStudy {
                similar: Some(similar),
            } => format!("{subject} is in no study; did you mean `{similar}`?"),
            Self::Withdrawn { study } => format!(
                "{subject} has been withdrawn from {study}; `operant reinstate` undoes that"
            ),
            Self::Held(hold) => format!("{subject} is held: {}", hold.describe(subject)),
            Self::Finished { study } => {
                format!("{subject} has finished {study}; `operant repeat` runs a phase again")
            }
            Self::AwaitingGroups { study } => format!(
                "{subject} waits for the rest of {study} to finish or be withdrawn, so that groups can be formed"
            ),
            Self::OtherProtocol { study, phase } => format!(
                "{subject} is in phase {phase} of {study}, and a session on another protocol would not count toward it"
            ),
            Self::Released(text) => text.clone(),
        }
    }
}

impl LabSnapshot {
    /// Returns the objections to starting `subject` in `chamber` that do not depend on a study.
    pub(crate) fn list_study_independent_objections(
        &self,
        subject: &SubjectId,
        history: HistoryView,
        chamber: Option<&String>,
        today: NaiveDate,
    ) -> Vec<Objection> {
        let mut objections = Vec::new();
        if let Some(&missing_kind) = self.file_problems.subjects_with_newer_backup.get(subject)
            && (missing_kind == BoardKind::Real
                || self.activity.get_board_kind(chamber) == BoardKind::Virtual)
        {
            objections.push(Objection::BackupHasNewerData {
                restore_command: self.format_restore_command(),
            });
        }
        if let Some(import) = &self.file_problems.unfinished_import
            && import.subjects.contains(subject)
        {
            objections.push(Objection::ImportUnfinished {
                import_command: self.format_import_command(&import.source),
            });
        }
        if let Some(last_session) = history.sessions.last()
            && last_session.date() > today
        {
            objections.push(Objection::ClockBehindLastSession {
                today,
                last_session_date: last_session.date(),
            });
        }
        if let Some(existing) = self.find_subject_differing_in_case(subject) {
            objections.push(Objection::SimilarSubject {
                existing: existing.clone(),
            });
        }
        objections
    }
}

impl Enrolment<'_> {
    /// Returns the objections to running any protocol in `chamber`, given any `weight` in grams.
    pub(crate) fn list_protocol_independent_objections(
        &self,
        chamber: Option<&String>,
        weight: Option<f64>,
        today: NaiveDate,
    ) -> Vec<Objection> {
        let mut objections = Vec::new();
        let sessions = &self.history.sessions;
        let target = self.study.compute_target_weight(self.member, today);
        if self.study.weight_policy.is_some()
            && target.is_none()
            && self.snapshot.activity.get_board_kind(chamber) == BoardKind::Real
        {
            objections.push(Objection::NoTargetWeight);
        }
        if sessions
            .iter()
            .any(|session| session.origin == SessionOrigin::Simulation && session.study().is_some())
        {
            objections.push(Objection::SimulatedHistory);
        }
        if let Some(session) = self.find_session_on(today) {
            objections.push(Objection::RanToday {
                started: session.header.started_at,
                outcome: session.summary.describe_ending().into(),
            });
        }
        if let Some(assigned) = &self.member.chamber
            && let Some(requested) = chamber
            && assigned != requested
        {
            objections.push(Objection::WrongChamber {
                assigned: assigned.clone(),
                requested: requested.clone(),
            });
        }
        if let Some(target) = target
            && let Some(weight) = weight
                .map(|grams| Weighing { date: today, grams })
                .or_else(|| self.history.view().find_latest_weight())
            && target.is_underweight(weight.grams)
        {
            objections.push(Objection::Underweight {
                weight,
                target_grams: target.grams,
                minimum_grams: target.minimum_grams,
            });
        }
        objections
    }

    /// Returns the subject's last session on `date`, if it has any.
    pub(crate) fn find_session_on(&self, date: NaiveDate) -> Option<&crate::Session> {
        let sessions = self.history.sessions.iter().rev();
        sessions
            .take_while(|session| session.date() >= date)
            .find(|session| session.date() == date)
    }

    /// Returns the objections to running `next` on `today`.
    pub(crate) fn list_next_session_objections(
        &self,
        next: &NextSession,
        today: NaiveDate,
    ) -> Vec<Objection> {
        let mut objections = Vec::new();
        objections.extend(
            next.find_rest_reason(self.study, today)
                .map(Objection::Rest),
        );
        let master = self.master.as_ref().filter(|_| next.phase.is_follower);
        if let Some(unmet) = next.unmet_criterion.clone() {
            objections.push(match master {
                Some(master) if master.has_unmet_criterion() => Objection::MasterCriterionUnmet {
                    master: master.member.subject.clone(),
                    unmet,
                },
                _ => Objection::CriterionUnmet(unmet),
            });
        }
        objections.extend(self.find_protocol_edit_objection(next));

        let is_active = |partner: &YokedPartner| {
            self.snapshot
                .activity
                .find_session(&partner.member.subject)
                .is_some()
        };
        if let Some(master) = master
            && master.last_run_date == Some(today)
            && !is_active(master)
        {
            objections.push(Objection::MasterRanToday {
                master: master.member.subject.clone(),
            });
        }
        for follower in self
            .followers
            .iter()
            .filter(|_| next.phase.follower_variant.is_some())
        {
            if follower.phase_index == next.phase_index
                && follower.last_run_date != Some(today)
                && !is_active(follower)
            {
                objections.push(Objection::FollowerNotStarted {
                    follower: follower.member.subject.clone(),
                });
            }
        }
        objections
    }

    /// Returns an objection if the protocol differs from the one that the subject last ran in the phase.
    fn find_protocol_edit_objection(&self, next: &NextSession) -> Option<Objection> {
        let last_session = *self
            .compute_progress()
            .get_phase_sessions(next.phase_index)
            .last()?;
        let stored = match last_session.read_protocol() {
            Ok(stored) => stored,
            Err(error) => {
                return Some(Objection::StoredProtocolUnreadable {
                    cause: format!("{error:#}"),
                });
            }
        };
        let current = &next.phase.protocol.source;
        if stored.text == current.text {
            return None;
        }
        let stored_lines = list_executable_lines(&stored.text);
        let current_lines = list_executable_lines(&current.text);
        if stored_lines == current_lines {
            return None;
        }
        let diff = TextDiff::from_slices(&stored_lines, &current_lines);
        let text = diff
            .unified_diff()
            .context_radius(1)
            .missing_newline_hint(false)
            .to_string();
        Some(Objection::ProtocolEdited {
            file: current.name.clone(),
            last_session_date: last_session.date(),
            diff_lines: text.lines().take(MAX_DIFF_LINES).map_into().collect(),
        })
    }

    /// Returns why a session that starts now would not be part of the subject's study.
    pub(super) fn create_off_study_objection(&self) -> Objection {
        let study = self.study.name.clone();
        match self.get_status() {
            EnrolmentStatus::Withdrawn => Objection::Withdrawn { study },
            EnrolmentStatus::Held(hold) => Objection::Held(hold),
            EnrolmentStatus::Finished => Objection::Finished { study },
            EnrolmentStatus::AwaitingGroups => Objection::AwaitingGroups { study },
            EnrolmentStatus::Active(next) => Objection::OtherProtocol {
                study,
                phase: next.phase.name.clone(),
            },
        }
    }
}

/// Returns the lines of a protocol that are not empty and not in an analysis section.
fn list_executable_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut is_analysis = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with('[') {
            is_analysis = ANALYSIS_SECTIONS
                .iter()
                .any(|section| line.starts_with(section));
        }
        if !is_analysis && !line.is_empty() {
            lines.push(line);
        }
    }
    lines
}
