//! Compiles an admitted session, and joins it to its master or its followers.

use super::{Admission, StartRequest};
use crate::commands::Transaction;
use crate::enrolment::{Enrolment, NextSession, YokedPartner};
use crate::{ActiveSession, LabSnapshot, Timestamp};
use anyhow::{Context, Result, anyhow, ensure};
use operant_formats::document::SourceFile;
use operant_protocol::engine::{SessionConfig, YokeSource};
use operant_protocol::{DeviceKind, Program, Setting};
use operant_session::log::{ProgramSource, StudyMetadata, SubjectId};
use operant_session::runtime::MASTER_START_TRIGGER;
use std::sync::Arc;

const BLIND_ERROR_ADVICE: &str = "The cause could give away a blind dose: have whoever keeps the \
    key run `operant check` on the study, with the animal's --weight";

/// What a session will run, before it is compiled.
pub(super) struct SessionDraft {
    pub protocol: SourceFile,
    /// The parameter values, of which later ones take precedence.
    pub settings: Vec<Setting>,
    pub study_metadata: Option<StudyMetadata>,
    pub master: Option<MasterRequest>,
    pub warnings: Vec<String>,
}

/// The master that a session is to follow as it runs.
pub(super) struct MasterRequest {
    chamber: String,
    /// The master, if a study names it; otherwise it is whoever is started in the chamber.
    subject: Option<SubjectId>,
    /// The protocol and settings that the study has for the master.
    study_program: Option<(SourceFile, Vec<Setting>)>,
}

/// A master, as far as it is known before its follower starts.
struct ResolvedMaster {
    chamber: String,
    subject: Option<SubjectId>,
    /// The kinds of reinforcer that it can be given, if its program is known.
    reinforcer_kinds: Option<Vec<DeviceKind>>,
    /// What it has been given, if its session has begun.
    delivery_description: Option<String>,
}

impl MasterRequest {
    pub(super) fn from_study(
        follower: &Enrolment,
        master: &YokedPartner,
        next: &NextSession,
    ) -> Result<Self> {
        let subject = &master.member.subject;
        let active_chamber = follower
            .snapshot
            .activity
            .find_session(subject)
            .map(|session| &session.chamber);
        let chamber = active_chamber
            .or(master.member.chamber.as_ref())
            .context("its master has no chamber")?;
        let study = follower.study;
        let phase = &study.phases[next.phase_index];
        let settings = study.compute_settings(
            follower.member,
            &follower.assignment,
            phase,
            next.counted_session_count,
            next.treatment,
        );
        Ok(Self {
            chamber: chamber.clone(),
            subject: Some(subject.clone()),
            study_program: Some((phase.protocol.source.clone(), settings)),
        })
    }
}

impl LabSnapshot {
    pub(super) fn compile_admission(
        &self,
        request: &StartRequest,
        draft: SessionDraft,
        transaction: Transaction,
        now: Timestamp,
    ) -> Result<Admission> {
        let SessionDraft {
            protocol,
            settings,
            study_metadata,
            master,
            mut warnings,
        } = draft;
        let master = match &request.master_chamber {
            Some(chamber) => Some(MasterRequest {
                chamber: chamber.clone(),
                subject: None,
                study_program: None,
            }),
            None => master,
        };
        let mut trigger = request.trigger.clone();
        let mut yoke = request
            .recorded_master_reinforcers
            .clone()
            .map(YokeSource::Recorded);
        let mut master_kinds = Vec::new();
        if let Some(master) = master {
            let master = self.resolve_master(master, request)?;
            match &master.delivery_description {
                Some(delivered) => {
                    warnings.push(format!(
                        "its master has begun already, and has had {delivered}"
                    ));
                    trigger = None;
                }
                None => trigger = Some(MASTER_START_TRIGGER.into()),
            }
            master_kinds = master.reinforcer_kinds.clone().unwrap_or_default();
            yoke = Some(YokeSource::Live {
                chamber: master.chamber,
                subject: master.subject.map(|subject| subject.to_string()),
                reinforcer_kinds: master.reinforcer_kinds,
            });
        }

        let program_source =
            ProgramSource::new(protocol, self.get_wiring(&request.chamber)?, settings);
        let program =
            compile_program_source(&program_source, &request.chamber, study_metadata.as_ref())?;
        let config = Arc::new(SessionConfig::new(
            program,
            request.seed,
            self.chambers[&request.chamber].ceilings,
            yoke,
        )?);
        config.with_start_time(now).ensure_no_immediate_end()?;
        config.ensure_master_compatible(&master_kinds)?;
        self.ensure_followers_are_reinforced(request, &config)?;
        warnings.extend(config.collect_warnings());
        Ok(Admission {
            program_source,
            config,
            study_metadata,
            trigger,
            transaction,
            warnings,
        })
    }

    fn get_wiring(&self, chamber: &str) -> Result<SourceFile> {
        let Some(setup) = self.chambers.get(chamber) else {
            let known: Vec<_> = self.chambers.keys().cloned().collect();
            return Err(anyhow!(
                "there is no chamber {chamber}; the rack has {}",
                known.join(", ")
            ));
        };
        match &setup.wiring {
            Ok(wiring) => Ok(SourceFile::clone(wiring)),
            Err(message) => Err(anyhow!("{message}")),
        }
    }

    fn resolve_master(
        &self,
        master: MasterRequest,
        request: &StartRequest,
    ) -> Result<ResolvedMaster> {
        ensure!(
            master.chamber != request.chamber,
            "a chamber cannot be yoked to itself"
        );
        ensure!(
            request.trigger.is_none() || master.subject.is_some(),
            "a yoked session starts with its master, so it takes no --on"
        );
        let wiring = self.get_wiring(&master.chamber)?;
        let is_master = |session: &&ActiveSession| {
            session.chamber == master.chamber
                && master
                    .subject
                    .as_ref()
                    .is_none_or(|subject| *subject == session.subject)
        };
        if let Some(session) = self.activity.sessions.iter().find(is_master) {
            ensure!(
                session.config.live_master.is_none(),
                "{} is yoked itself: name its master's chamber",
                session.subject
            );
            return Ok(ResolvedMaster {
                chamber: master.chamber,
                subject: Some(session.subject.clone()),
                reinforcer_kinds: Some(session.config.program.list_deliverable_kinds()),
                delivery_description: session.delivery_description.clone(),
            });
        }
        let mut reinforcer_kinds = None;
        if let Some((protocol, settings)) = master.study_program
            && let Ok(program) = ProgramSource::new(protocol, wiring, settings).compile()
        {
            reinforcer_kinds = Some(program.list_deliverable_kinds());
        }
        Ok(ResolvedMaster {
            chamber: master.chamber,
            subject: master.subject,
            reinforcer_kinds,
            delivery_description: None,
        })
    }

    /// Fails if a session that is armed to follow this one follows nothing that `config` delivers.
    fn ensure_followers_are_reinforced(
        &self,
        request: &StartRequest,
        config: &SessionConfig,
    ) -> Result<()> {
        for session in &self.activity.sessions {
            if let Some(master) = &session.config.live_master
                && session.is_armed
                && master.chamber == request.chamber
                && master
                    .subject
                    .as_deref()
                    .is_none_or(|subject| subject == &*request.subject)
            {
                session
                    .config
                    .ensure_master_compatible(&config.program.list_deliverable_kinds())
                    .with_context(|| {
                        format!(
                            "{}, in chamber {}, would get nothing",
                            session.subject, session.chamber
                        )
                    })?;
            }
        }
        Ok(())
    }
}

/// Compiles `program_source`. If `study_metadata` hides any value, the compiler's messages are
/// withheld.
fn compile_program_source(
    program_source: &ProgramSource,
    chamber: &str,
    study_metadata: Option<&StudyMetadata>,
) -> Result<Program> {
    let error = match program_source.compile() {
        Ok(program) => return Ok(program),
        Err(error) => error,
    };
    let summary = format!(
        "{} cannot run in chamber {chamber}, which is wired as {}",
        program_source.protocol.name, program_source.wiring.name
    );
    match study_metadata.and_then(|metadata| metadata.blinding.as_ref()) {
        Some(blind) if !blind.hidden_parameters.is_empty() => {
            Err(anyhow!("{summary}. {BLIND_ERROR_ADVICE}"))
        }
        _ => Err(error.context(summary)),
    }
}
