//! Decides whether a subject may start now, and exactly what it then runs.

mod launch;
mod objection;
mod refusal;
mod squad;

pub use objection::Objection;
pub(crate) use refusal::WeightRecordedDespiteRefusal;
pub use refusal::{Refusal, RefusalCause};
pub use squad::SquadRequest;

use crate::commands::{Transaction, check_weight_plausibility, validate_reason, validate_weight};
use crate::enrolment::{CurrentStudy, Enrolment, EnrolmentStatus, NextSession};
use crate::{Event, HistoryView, LabSnapshot, Timestamp, Weighing};
use anyhow::{Result, bail};
use chrono::NaiveDate;
use itertools::Itertools;
use launch::{MasterRequest, SessionDraft};
use operant_formats::document::SourceFile;
use operant_protocol::engine::{MasterReinforcer, SessionConfig};
use operant_protocol::{Setting, SettingSource};
use operant_session::log::{ProgramSource, StudyMetadata, SubjectId};
use std::sync::Arc;

/// A request to start one session.
#[derive(Clone, Debug, Default)]
pub struct StartRequest {
    /// The animal to run.
    pub subject: SubjectId,
    /// The chamber's name in the rack file.
    pub chamber: String,
    /// The protocol to run in place of the one that the subject's study calls for.
    pub protocol: Option<SourceFile>,
    /// The parameter values from the client, which override the study's.
    pub settings: Vec<Setting>,
    /// The seed of the session's random draws; `None` generates one.
    pub seed: Option<u64>,
    /// The reinforcers of a closed session, for a yoked schedule to follow.
    pub recorded_master_reinforcers: Option<Vec<MasterReinforcer>>,
    /// The chamber of a master to follow as it runs.
    pub master_chamber: Option<String>,
    /// The device, or `response` for any, that starts the session; `None` starts it at once.
    pub trigger: Option<String>,
    /// The animal's weight in grams, if the request includes one.
    pub weight: Option<f64>,
    /// The reason for starting in spite of any objection.
    pub override_reason: Option<String>,
    /// The objections that were displayed to the client. The override covers only these.
    pub seen_objections: Option<Vec<Objection>>,
    /// The phase that was displayed to the client.
    pub seen_phase: Option<String>,
}

/// A start that has been permitted.
pub struct Admission {
    /// The protocol, wiring and settings.
    pub program_source: ProgramSource,
    /// The compiled program, with its seed, ceilings and yoke.
    pub config: Arc<SessionConfig>,
    /// The session's study and phase; `None` if it runs outside any study.
    pub study_metadata: Option<StudyMetadata>,
    /// What starts the session; `None` if it starts at once.
    pub trigger: Option<String>,
    /// The records to commit if the session does start.
    pub transaction: Transaction,
    /// The messages for the operator about conditions that do not prevent the start.
    pub warnings: Vec<String>,
}

impl LabSnapshot {
    /// Decides whether `request` may start at `now`. An error is a [`Refusal`] if it has a remedy.
    pub fn admit_session(&self, request: &StartRequest, now: Timestamp) -> Result<Admission> {
        let subject = &request.subject;
        let today = now.date_naive();
        self.validate_request(request)?;
        let history = self.get_counted_history(subject, Some(&request.chamber));
        let mut current = self.find_current_study(subject, Some(&request.chamber));
        let enrolment = current.as_ref().map(CurrentStudy::get_enrolment);

        let mut objections = Vec::new();
        if let Some(grams) = request.weight {
            objections.extend(check_weight_plausibility(
                Weighing { date: today, grams },
                history.view(),
                enrolment,
            ));
        }
        let is_weight_implausible = !objections.is_empty();
        objections.extend(self.list_study_independent_objections(
            subject,
            history.view(),
            Some(&request.chamber),
            today,
        ));
        if let Some(enrolment) = enrolment {
            objections.extend(enrolment.list_protocol_independent_objections(
                Some(&request.chamber),
                request.weight,
                today,
            ));
        }
        let mut draft =
            self.draft_session(request, enrolment, history.view(), today, &mut objections)?;

        let mut transaction = self.begin_transaction(now);
        let latest_weight = history
            .view()
            .find_latest_weight()
            .filter(|weight| weight.date == today);
        let latest_grams = latest_weight.map(|weight| weight.grams);
        if let Some(grams) = request.weight
            && latest_grams != Some(grams)
        {
            transaction.push(
                subject,
                Event::Weigh {
                    grams,
                    date: None,
                    confirmed: is_weight_implausible,
                },
            );
            transaction.begin_next_decision();
        }
        draft
            .settings
            .extend(request.settings.iter().map(attribute_to_client));
        draft.settings.extend(
            request
                .weight
                .or(latest_grams)
                .map(Setting::from_weight_grams),
        );

        if let Some(current) = &mut current
            && draft.study_metadata.is_some()
        {
            transaction.extend(
                subject,
                current.state.take_start_events(current.member_index),
            );
            for (member, event) in current.state.list_unrecorded_group_events() {
                transaction.push(&member, event);
            }
        }
        if !objections.is_empty() {
            let reason = require_override(request, &objections)?;
            if request.seen_objections.is_none() {
                draft.warnings.extend(
                    objections
                        .iter()
                        .map(|objection| format!("overridden: {}", objection.describe(subject))),
                );
            }
            transaction.push(subject, Event::Override { objections, reason });
        }
        self.compile_admission(request, draft, transaction, now)
    }

    fn validate_request(&self, request: &StartRequest) -> Result<()> {
        let subject = &request.subject;
        if let Some(grams) = request.weight {
            validate_weight(grams)?;
        }
        if let Some(reason) = &request.override_reason {
            validate_reason(reason)?;
        }
        if let Some(date) = self.get_history(subject).view().find_death_date() {
            bail!(
                "{subject} died on {date}. If that is a mistake, find it with `operant records`, and `operant undo` it"
            );
        }
        self.ensure_study_is_readable(subject)
    }

    /// Selects the protocol and the study's settings, and adds the objections to that choice.
    fn draft_session(
        &self,
        request: &StartRequest,
        enrolment: Option<&Enrolment>,
        history: HistoryView,
        today: NaiveDate,
        objections: &mut Vec<Objection>,
    ) -> Result<SessionDraft> {
        let subject = &request.subject;
        let mut draft = match (enrolment, &request.protocol) {
            (Some(enrolment), None) => {
                let EnrolmentStatus::Active(next) = enrolment.get_status() else {
                    let mut reasons = objections
                        .iter()
                        .map(|objection| objection.describe(subject))
                        .collect_vec();
                    reasons.push(enrolment.create_off_study_objection().describe(subject));
                    bail!("{}", reasons.join("\n"));
                };
                if let Some(seen_phase) = &request.seen_phase
                    && *seen_phase != next.phase.name
                {
                    bail!(
                        "{subject} was not started: it is now in {}, not {seen_phase}",
                        next.phase.name
                    );
                }
                objections.extend(enrolment.list_next_session_objections(&next, today));
                enrolment.draft_next_session(&next, today)?
            }
            (Some(enrolment), Some(protocol)) => {
                if !matches!(enrolment.get_status(), EnrolmentStatus::Finished) {
                    objections.push(enrolment.create_off_study_objection());
                }
                self.draft_outside_study(protocol, history)
            }
            (None, Some(protocol)) => {
                if !self.studies.is_empty() {
                    objections.push(Objection::InNoStudy {
                        similar: self.studies.find_closest_subject(subject),
                    });
                }
                self.draft_outside_study(protocol, history)
            }
            (None, None) => {
                bail!(Refusal::new(
                    subject,
                    RefusalCause::InNoStudy {
                        similar: self.studies.find_closest_subject(subject)
                    }
                ))
            }
        };
        for study in &self.studies.invalid {
            draft.warnings.push(format!(
                "{} cannot be used, so its subjects cannot start",
                study.path.display()
            ));
        }
        Ok(draft)
    }

    fn draft_outside_study(&self, protocol: &SourceFile, history: HistoryView) -> SessionDraft {
        // A protocol's mistakes are reported when it is compiled.
        let interface = self
            .interface_cache
            .get_or_parse(protocol)
            .unwrap_or_default();
        SessionDraft {
            protocol: protocol.clone(),
            settings: history.list_carried_settings(&interface, &protocol.name),
            study_metadata: None,
            master: None,
            warnings: Vec::new(),
        }
    }

    /// Returns the weight in `request` if it is new, plausible and below the subject's limit.
    pub(crate) fn find_unrecorded_underweight_grams(
        &self,
        request: &StartRequest,
        today: NaiveDate,
    ) -> Option<f64> {
        let weighing = Weighing {
            date: today,
            grams: request.weight?,
        };
        self.validate_request(request).ok()?;
        let enrolment = self.find_enrolment(&request.subject)?;
        let history = enrolment.history.view();
        let target = enrolment
            .study
            .compute_target_weight(enrolment.member, today)?;
        let is_alarming = target.is_underweight(weighing.grams)
            && history.find_latest_weight() != Some(weighing)
            && check_weight_plausibility(weighing, history, Some(&enrolment)).is_none();
        is_alarming.then_some(weighing.grams)
    }
}

impl Enrolment<'_> {
    fn draft_next_session(&self, next: &NextSession, today: NaiveDate) -> Result<SessionDraft> {
        let mut draft = SessionDraft {
            protocol: next.phase.protocol.source.clone(),
            settings: self.compute_settings(next),
            study_metadata: Some(self.create_study_metadata(next)),
            master: None,
            warnings: Vec::new(),
        };
        if let Some(due_date) = next.get_visible_due_date()
            && due_date < today
        {
            draft
                .warnings
                .push(format!("{} was due on {due_date}", next.phase.name));
        }
        if let Some(master) = &self.master
            && next.phase.is_follower
        {
            draft.master = Some(MasterRequest::from_study(self, master, next)?);
        }
        Ok(draft)
    }
}

/// Returns `setting` with a client as its source, so that it cannot pass for a weight or a dose.
fn attribute_to_client(setting: &Setting) -> Setting {
    match setting.source {
        SettingSource::LivePage | SettingSource::Other(_) => setting.clone(),
        _ => Setting {
            source: SettingSource::CommandLine,
            ..setting.clone()
        },
    }
}

/// Returns the reason in `request`, if it has one that covers all of `objections`.
fn require_override(request: &StartRequest, objections: &[Objection]) -> Result<String, Refusal> {
    let mut unseen = Vec::new();
    if let Some(reason) = &request.override_reason {
        if let Some(seen) = &request.seen_objections {
            unseen = objections
                .iter()
                .filter(|objection| !seen.contains(objection))
                .cloned()
                .collect();
        }
        if unseen.is_empty() {
            return Ok(reason.clone());
        }
    }
    Err(Refusal::new(
        &request.subject,
        RefusalCause::Objections {
            objections: objections.to_vec(),
            unseen,
        },
    ))
}
