//! Runs a whole study on a virtual calendar, with a virtual animal for each subject.
//!
//! Each day is resolved from a snapshot of the lab's files, as a real day is. A subject that has not
//! met a phase's criterion goes on, as if the objection had been overridden.

use crate::fault_injection::{FaultKind, FaultyChamber, SICK_VIGOUR_FACTOR};
use crate::{
    AnimalParameters, FaultSpec, VirtualAnimal, save_session, simulate_session_with_budget,
};
use anyhow::{Result, bail, ensure};
use chrono::{Days, NaiveDate, TimeDelta};
use indexmap::IndexMap;
use operant_analysis::fit_and_store_history;
use operant_board::Micros;
use operant_lab::commands::Transaction;
use operant_lab::enrolment::{EnrolmentStatus, NextSession, StudyState};
use operant_lab::study::{Member, Phase, Study};
use operant_lab::{
    Enrolment, Event, LabPaths, LabSnapshot, LabStore, Session, SessionVerificationScope, StudySet,
    Timestamp,
};
use operant_protocol::engine::{MasterEvent, SessionConfig, SessionLimits, YokeSource};
use operant_protocol::{DeviceKind, PLACEHOLDER_WEIGHT_GRAMS, Program, Setting};
use operant_random::SeededRng;
use operant_session::log::{ProgramSource, SessionDirectory, SessionHeader, SubjectId};
use rayon::prelude::*;
use std::time::Duration;

/// The number of sessions, beyond its own limit, after which a phase is assumed never to end.
const MAX_PHASE_SESSIONS: usize = 200;
/// The number of squads after which the start times repeat.
const SQUADS_PER_DAY: i64 = 6;
const SQUAD_INTERVAL_MINUTES: i64 = 130;

/// The configuration for simulating a whole study with virtual animals.
pub struct VirtualStudy<'r> {
    /// The study to simulate.
    pub study: &'r Study,
    /// The lab that receives the sessions, which must have no directory for any of the subjects.
    pub lab: &'r LabPaths,
    /// The time at which the first squad starts on the first day.
    pub start_time: Timestamp,
    /// The limits on each session's duration and pellets.
    pub ceilings: SessionLimits,
    /// The settings for every session whose protocol has the parameter.
    pub settings: &'r [Setting],
    /// Every animal's weight in grams. If `None`, each has its target weight, or else a default.
    pub weight_grams: Option<f64>,
    /// Whether each protocol's models are fitted when a session closes.
    pub should_fit_models: bool,
    /// The maximum number of days to simulate.
    pub max_day_count: u16,
    /// Returns a subject's parameters, given its innate parameters and its group, treatment and name.
    pub adjust_animal_parameters:
        &'r (dyn Fn(AnimalParameters, &[&str]) -> Result<AnimalParameters> + Sync),
    /// The callback for each session that closes.
    pub on_session_closed: &'r (dyn Fn() + Sync),
}

/// The result of [`VirtualStudy::run`].
#[derive(Clone, Debug)]
pub struct SimulatedStudyResult {
    /// The subjects, in the order of the study file.
    pub subjects: Vec<SimulatedSubjectResult>,
    /// The faults that were injected, by subject and then by date.
    pub faults: Vec<InjectedFault>,
}

/// One subject at the end of a simulated study.
#[derive(Clone, Debug)]
pub struct SimulatedSubjectResult {
    /// The subject's name.
    pub subject: SubjectId,
    /// The subject's group; `None` if it has none, or the study is blind.
    pub group: Option<String>,
    /// The level index of each counterbalanced factor, and the row index of each Latin square.
    pub level_indices: IndexMap<String, usize>,
    /// The number of sessions that the subject ran.
    pub session_count: usize,
    /// The date of the subject's first session.
    pub first_date: Option<NaiveDate>,
    /// The date of the subject's last session.
    pub last_date: Option<NaiveDate>,
}

/// A fault that was injected, with its date.
#[derive(Clone, Debug, serde::Serialize)]
pub struct InjectedFault {
    /// The fault that was injected.
    #[serde(flatten)]
    pub fault: FaultSpec,
    /// The date on the virtual calendar on which the fault occurred.
    pub date: NaiveDate,
}

/// One day of the virtual calendar.
#[derive(Clone, Copy)]
struct VirtualDay {
    index: u16,
    /// The time at which the first squad starts.
    first_start_time: Timestamp,
}

impl VirtualDay {
    fn date(self) -> NaiveDate {
        self.first_start_time.date_naive()
    }

    fn compute_start_time(self, member: &Member) -> Timestamp {
        let squad_index = i64::from(member.squad.unwrap_or(1) - 1) % SQUADS_PER_DAY;
        self.first_start_time + TimeDelta::minutes(squad_index * SQUAD_INTERVAL_MINUTES)
    }
}

/// A session that a subject is to run on the current day.
struct ScheduledSession<'s> {
    next: NextSession<'s>,
    fault_kinds: Vec<FaultKind>,
}

/// A simulated session, with what the sessions that are yoked to it need.
struct ClosedSession {
    directory: SessionDirectory,
    header: SessionHeader,
    reinforcer_kinds: Vec<DeviceKind>,
    master_events: Vec<(Micros, MasterEvent)>,
}

/// The state of a virtual subject that is not in the lab's files.
struct VirtualSubject {
    /// The animal; `None` until its first session.
    animal: Option<VirtualAnimal>,
    pending_faults: Vec<FaultSpec>,
    injected_faults: Vec<InjectedFault>,
}

impl VirtualSubject {
    fn new(subject: &SubjectId, faults: &[FaultSpec]) -> Self {
        let mut pending_faults = faults.to_vec();
        pending_faults.retain(|fault| fault.subject == *subject);
        Self {
            animal: None,
            pending_faults,
            injected_faults: Vec::new(),
        }
    }

    /// Returns the fault kinds of the session `session_number`, and marks their faults as injected.
    ///
    /// If the session is missed, its other faults stay pending.
    fn take_due_faults(&mut self, session_number: usize, date: NaiveDate) -> Vec<FaultKind> {
        let pending = &mut self.pending_faults;
        let missed_index = pending.iter().position(|fault| {
            fault.session.get() == session_number && fault.kind == FaultKind::MissedSession
        });
        let due_faults = match missed_index {
            Some(index) => vec![pending.remove(index)],
            None => pending
                .extract_if(.., |fault| fault.session.get() == session_number)
                .collect(),
        };
        let mut fault_kinds = Vec::new();
        for fault in due_faults {
            fault_kinds.push(fault.kind);
            self.injected_faults.push(InjectedFault { fault, date });
        }
        fault_kinds
    }
}

impl VirtualStudy<'_> {
    /// Simulates the study with `faults` injected, and stores its sessions and records in the lab.
    ///
    /// Fails if a subject already has a directory, a session fails, or a fault never becomes due.
    pub fn run(&self, faults: &[FaultSpec]) -> Result<SimulatedStudyResult> {
        self.validate_inputs(faults)?;
        let store = LabStore::new(self.lab.clone());
        let mut subjects = Vec::new();
        for member in &self.study.members {
            subjects.push(VirtualSubject::new(&member.subject, faults));
        }

        for index in 0..self.max_day_count {
            let day = VirtualDay {
                index,
                first_start_time: self.start_time + Days::new(index.into()),
            };
            let snapshot = self.read_snapshot(&store);
            let mut state = snapshot.resolve_study(self.study);
            for (subject, event) in state.list_unrecorded_group_events() {
                record_events(&store, &subject, vec![event], day.first_start_time)?;
            }
            if !state.enrolments.iter().any(can_progress) {
                break;
            }
            let schedule = self.schedule_day(&state, &mut subjects, day)?;
            for (member_index, member) in self.study.members.iter().enumerate() {
                if schedule[member_index].is_some() {
                    let events = state.take_start_events(member_index);
                    record_events(
                        &store,
                        &member.subject,
                        events,
                        day.compute_start_time(member),
                    )?;
                }
            }
            let sessions = self.run_day(&state, &schedule, &mut subjects, day)?;
            if self.should_fit_models {
                sessions.par_iter().try_for_each(|session| {
                    fit_and_store_history(&store, &session.directory, &session.header).map(drop)
                })?;
            }
        }
        self.finish_study(&store, subjects)
    }

    fn validate_inputs(&self, faults: &[FaultSpec]) -> Result<()> {
        for member in &self.study.members {
            let directory = self.lab.subject_directory(&member.subject);
            ensure!(
                !directory.exists(),
                "{} exists: simulate a study into a data folder of its own",
                directory.display()
            );
        }
        for fault in faults {
            if self.study.find_member(&fault.subject).is_none() {
                bail!(
                    "--fault: {} has no subject `{}`",
                    self.study.name,
                    fault.subject
                );
            }
        }
        Ok(())
    }

    fn read_snapshot(&self, store: &LabStore) -> LabSnapshot {
        let studies = StudySet::from_study(self.study.clone());
        store.read_snapshot_with(studies, SessionVerificationScope::InRotation)
    }

    /// Returns the session that each member runs on `day`, if it runs one.
    fn schedule_day<'s>(
        &self,
        state: &StudyState<'s>,
        subjects: &mut [VirtualSubject],
        day: VirtualDay,
    ) -> Result<Vec<Option<ScheduledSession<'s>>>> {
        let members = &self.study.members;
        let mut schedule: Vec<Option<ScheduledSession>> = members.iter().map(|_| None).collect();
        // Whether a follower runs depends on whether its master does, so masters are first.
        let mut member_indices: Vec<usize> = (0..members.len()).collect();
        member_indices.sort_by_key(|&index| members[index].master_index.is_some());

        for index in member_indices {
            let enrolment = &state.enrolments[index];
            let EnrolmentStatus::Active(next) = enrolment.get_status() else {
                continue;
            };
            if next.find_rest_reason(self.study, day.date()).is_some() {
                continue;
            }
            let has_running_master = members[index]
                .master_index
                .is_some_and(|master_index| schedule[master_index].is_some());
            if next.phase.is_follower && !has_running_master {
                continue;
            }
            let session_number = enrolment.history.sessions.len() + 1;
            let fault_kinds = subjects[index].take_due_faults(session_number, day.date());
            if fault_kinds.contains(&FaultKind::MissedSession) {
                continue;
            }
            ensure_phase_can_end(enrolment, next.phase)?;
            schedule[index] = Some(ScheduledSession { next, fault_kinds });
        }
        Ok(schedule)
    }

    /// Runs the sessions in `schedule`: first those that follow no master, and then the others.
    fn run_day(
        &self,
        state: &StudyState,
        schedule: &[Option<ScheduledSession>],
        subjects: &mut [VirtualSubject],
        day: VirtualDay,
    ) -> Result<Vec<ClosedSession>> {
        let unyoked_sessions = subjects
            .par_iter_mut()
            .enumerate()
            .map(|(index, subject)| match &schedule[index] {
                Some(scheduled) if !scheduled.next.phase.is_follower => self
                    .run_session(&state.enrolments[index], scheduled, subject, day, None)
                    .map(Some),
                _ => Ok(None),
            })
            .collect::<Result<Vec<_>>>()?;
        let yoked_sessions = subjects
            .par_iter_mut()
            .enumerate()
            .map(|(index, subject)| {
                match (&schedule[index], self.study.members[index].master_index) {
                    (Some(scheduled), Some(master_index)) if scheduled.next.phase.is_follower => {
                        let master = unyoked_sessions[master_index].as_ref();
                        self.run_session(&state.enrolments[index], scheduled, subject, day, master)
                            .map(Some)
                    }
                    _ => Ok(None),
                }
            })
            .collect::<Result<Vec<_>>>()?;
        Ok(unyoked_sessions
            .into_iter()
            .chain(yoked_sessions)
            .flatten()
            .collect())
    }

    /// Simulates and stores one session. `master` is the session that it is yoked to, if any.
    fn run_session(
        &self,
        enrolment: &Enrolment,
        scheduled: &ScheduledSession,
        virtual_subject: &mut VirtualSubject,
        day: VirtualDay,
        master: Option<&ClosedSession>,
    ) -> Result<ClosedSession> {
        let subject = &enrolment.member.subject;
        let started = day.compute_start_time(enrolment.member);
        let (source, program) = self.compile_session(enrolment, &scheduled.next, day.date())?;
        let seed = self.derive_seed(subject, &day.index.to_string());
        let yoke = create_yoke(enrolment, master);
        let config =
            SessionConfig::new(program, Some(seed), self.ceilings, yoke)?.with_start_time(started);
        let header = SessionHeader {
            study: Some(enrolment.create_study_metadata(&scheduled.next)),
            ..SessionHeader::new(subject.clone(), started, &source, &config)
        };

        let wiring = &config.program.wiring;
        let parameters = self.compute_animal_parameters(enrolment, scheduled, &config.program)?;
        let animal = virtual_subject.animal.get_or_insert_with(|| {
            VirtualAnimal::new(wiring, parameters, self.derive_seed(subject, "animal"))
        });
        animal.prepare_session(wiring, parameters, day.index.into(), &config.program.name);
        let input_source = FaultyChamber::new(animal, wiring, &scheduled.fault_kinds);

        let reinforcer_kinds = config.program.list_deliverable_kinds();
        let master_events: &[(Micros, MasterEvent)] = match master {
            Some(master) => &master.master_events,
            None => &[],
        };
        let journal = simulate_session_with_budget(
            u64::MAX,
            source.clone(),
            config,
            input_source,
            master_events,
        );
        let (directory, summary) = save_session(self.lab, &header, &source, &journal)?;
        if let Some(fault) = &summary.fault {
            bail!("{directory}: {fault}");
        }
        (self.on_session_closed)();
        let end = (journal.recorder.last_row_time(), MasterEvent::SessionEnded);
        let master_events = journal
            .outgoing_yoke_events
            .into_iter()
            .chain([end])
            .collect();
        Ok(ClosedSession {
            directory,
            header,
            reinforcer_kinds,
            master_events,
        })
    }

    /// Returns the source of the session `next` on `date`, and the program that it compiles to.
    fn compile_session(
        &self,
        enrolment: &Enrolment,
        next: &NextSession,
        date: NaiveDate,
    ) -> Result<(ProgramSource, Program)> {
        let mut settings = enrolment.compute_settings(next);
        for setting in self.settings {
            // For a carried value, `--set` gives only the initial value.
            let is_carried = settings
                .iter()
                .any(|own| own.name == setting.name && own.is_carried());
            if !is_carried
                && next
                    .phase
                    .protocol
                    .interface
                    .setting_names
                    .contains(&setting.name)
            {
                settings.push(setting.clone());
            }
        }
        let mut source = next.phase.create_program_source(settings)?;
        let mut program = source.compile()?;
        if program.uses_weight {
            let grams = match (
                self.weight_grams,
                self.study.compute_target_weight(enrolment.member, date),
            ) {
                (Some(grams), _) => grams,
                (None, Some(target)) => target.grams,
                (None, None) => PLACEHOLDER_WEIGHT_GRAMS,
            };
            source.settings.push(Setting::from_weight_grams(grams));
            program = source.compile()?;
        }
        Ok((source, program))
    }

    /// Returns the 32-bit seed that `subject` has for `purpose`.
    fn derive_seed(&self, subject: &SubjectId, purpose: &str) -> u64 {
        SeededRng::new(self.study.seed, subject, purpose).next_u64() >> 32
    }

    fn compute_animal_parameters(
        &self,
        enrolment: &Enrolment,
        scheduled: &ScheduledSession,
        program: &Program,
    ) -> Result<AnimalParameters> {
        let subject: &str = &enrolment.member.subject;
        let group = enrolment.assignment.group.as_deref().unwrap_or_default();
        let treatment = scheduled.next.treatment.unwrap_or_default();
        let innate_parameters = AnimalParameters::sample_from_population(&mut SeededRng::new(
            self.study.seed,
            subject,
            "traits",
        ));
        let mut parameters =
            (self.adjust_animal_parameters)(innate_parameters, &[group, treatment, subject])?;
        parameters.option_1_line = program.get_second_option_input();
        if scheduled.fault_kinds.contains(&FaultKind::SickAnimal) {
            parameters.vigour *= SICK_VIGOUR_FACTOR;
        }
        Ok(parameters)
    }

    /// Records the verdicts on each subject's last session, and returns the study's result.
    fn finish_study(
        &self,
        store: &LabStore,
        subjects: Vec<VirtualSubject>,
    ) -> Result<SimulatedStudyResult> {
        let snapshot = self.read_snapshot(store);
        let state = snapshot.resolve_study(self.study);
        let mut result = SimulatedStudyResult {
            subjects: Vec::new(),
            faults: Vec::new(),
        };
        for enrolment in &state.enrolments {
            if let Some(last_session) = enrolment.history.sessions.last() {
                let verdicts = enrolment.list_unrecorded_verdicts();
                record_events(
                    store,
                    &enrolment.member.subject,
                    verdicts,
                    compute_end_time(last_session),
                )?;
            }
            result.subjects.push(SimulatedSubjectResult::new(enrolment));
        }
        for subject in subjects {
            if let Some(fault) = subject.pending_faults.first() {
                bail!(
                    "--fault: the study is simulated, but {} never had a session {}",
                    fault.subject,
                    fault.session
                );
            }
            result.faults.extend(subject.injected_faults);
        }
        Ok(result)
    }
}

impl SimulatedSubjectResult {
    fn new(enrolment: &Enrolment) -> Self {
        let sessions = &enrolment.history.sessions;
        let group = if enrolment.is_blind() {
            None
        } else {
            enrolment.assignment.group.clone()
        };
        Self {
            subject: enrolment.member.subject.clone(),
            group,
            level_indices: enrolment.assignment.levels.clone(),
            session_count: sessions.len(),
            first_date: sessions.first().map(Session::date),
            last_date: sessions.last().map(Session::date),
        }
    }
}

/// Returns whether the subject has a session to run that waits for nothing but its date.
fn can_progress(enrolment: &Enrolment) -> bool {
    matches!(enrolment.get_status(), EnrolmentStatus::Active(next) if next.partner_wait.is_none())
}

/// Fails if the subject has had so many sessions of `phase` that it is assumed never to end.
fn ensure_phase_can_end(enrolment: &Enrolment, phase: &Phase) -> Result<()> {
    let sessions = &enrolment.history.sessions;
    let limit = MAX_PHASE_SESSIONS + phase.max_sessions.unwrap_or(0);
    if sessions.len() < limit {
        return Ok(());
    }
    let session_count = sessions
        .iter()
        .filter(|session| session.phase() == Some(&phase.name))
        .count();
    ensure!(
        session_count < limit,
        "the virtual {} is still in phase {} after {MAX_PHASE_SESSIONS} sessions; give the phase a limit with `sessions`",
        enrolment.member.subject,
        phase.name
    );
    Ok(())
}

fn create_yoke(
    enrolment: &Enrolment,
    master_session: Option<&ClosedSession>,
) -> Option<YokeSource> {
    let master_session = master_session?;
    let master = enrolment.master.as_ref()?.member;
    Some(YokeSource::Live {
        chamber: master.chamber.clone().unwrap_or_default(),
        subject: Some(master.subject.to_string()),
        reinforcer_kinds: Some(master_session.reinforcer_kinds.clone()),
    })
}

fn compute_end_time(session: &Session) -> Timestamp {
    let duration = Duration::try_from_secs_f64(session.summary.duration_s).unwrap_or_default();
    session.zero_time() + duration
}

fn record_events(
    store: &LabStore,
    subject: &SubjectId,
    events: Vec<Event>,
    time: Timestamp,
) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let mut transaction = Transaction::new(time);
    transaction.extend(subject, events);
    store.commit_transaction(&transaction)
}
