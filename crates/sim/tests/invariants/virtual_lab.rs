//! A lab in a temporary directory, driven as the daemon drives one, but on a virtual clock.

use crate::commands::generate_command;
use crate::scenario::{CloseStep, StartStep, Step};
use crate::study_spec::{BlindValues, StudySpec, TASK_PROTOCOL, YOKED_PROTOCOL, create_subject};
use anyhow::Result;
use chrono::{DateTime, Days, NaiveDate, TimeDelta};
use operant_board::Micros;
use operant_lab::admission::{Admission, StartRequest};
use operant_lab::commands::{SubjectCommand, Transaction};
use operant_lab::enrolment::Hold;
use operant_lab::today::ScheduleEntry;
use operant_lab::{
    ActiveSession, BoardKind, Dataset, LabPaths, LabSnapshot, LabStore, Rack, RackActivity,
    SessionVerificationScope, Timestamp,
};
use operant_protocol::engine::SessionConfig;
use operant_session::log::{
    ProgramSource, ReactionLatency, SessionDirectory, SessionHeader, SessionOrigin, SessionSummary,
    SubjectId,
};
use operant_sim::{InputEdge, InputScript, simulate_session};
use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use tempfile::TempDir;

/// The reason that is given for every decision.
pub(crate) const REASON: &str = "a test";
const STEP_INTERVAL: TimeDelta = TimeDelta::minutes(1);
const EARLY_END: Micros = Micros::from_millis(400);

/// A lab with one study, whose store lasts as long as it does.
pub(crate) struct VirtualLab {
    pub store: LabStore,
    pub study: StudySpec,
    values: &'static BlindValues,
    directory: TempDir,
    boards: Vec<BoardKind>,
    open_sessions: Vec<OpenSession>,
    day_index: u64,
    now: Timestamp,
    /// What has been done, which is printed if the test fails.
    trace: Vec<String>,
}

/// A session that has a directory and a header, but no events.
struct OpenSession {
    active: ActiveSession,
    session_directory: SessionDirectory,
    header: SessionHeader,
    program_source: ProgramSource,
}

/// Returns the morning of the virtual day `day_index`. Day 0 is a Monday.
pub(crate) fn compute_morning(day_index: u64) -> Timestamp {
    DateTime::parse_from_rfc3339("2026-03-02T09:00:00+00:00").unwrap() + Days::new(day_index)
}

/// Creates a lab in `directory`, with the chambers `0..chamber_count`. No port is ever opened.
pub(crate) fn create_lab(directory: &Path, chamber_count: usize) -> LabPaths {
    let lab = LabPaths::from_rack_file(&directory.join("rack.toml"), None).unwrap();
    for subdirectory in [&lab.data, &lab.studies, &directory.join("protocols")] {
        fs::create_dir(subdirectory).unwrap();
    }
    let mut rack = String::new();
    for index in 0..chamber_count {
        rack += &format!("chambers.{index} = {{ wiring = 'two_lever', port = 'port{index}' }}\n");
    }
    fs::write(&lab.rack, rack).unwrap();
    lab
}

/// Returns the activity of an idle rack in which chamber `index` has `boards[index]`.
pub(crate) fn create_activity(boards: &[BoardKind]) -> RackActivity {
    let mut named_boards = HashMap::new();
    for (index, &kind) in boards.iter().enumerate() {
        named_boards.insert(index.to_string(), kind);
    }
    RackActivity {
        boards: named_boards,
        sessions: Vec::new(),
    }
}

/// Returns the origin of a session that runs on a board of `kind`.
pub(crate) fn get_origin(kind: BoardKind) -> SessionOrigin {
    match kind {
        BoardKind::Real => SessionOrigin::Chamber,
        BoardKind::Virtual => SessionOrigin::VirtualBoard,
    }
}

impl VirtualLab {
    /// Creates a lab that has `study`, with `values` as its blind values.
    pub(crate) fn new(study: &StudySpec, values: &'static BlindValues) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let chamber_count = study.get_subject_count();
        let paths = create_lab(directory.path(), chamber_count);
        let rack = Rack::read_without_wirings(&paths.rack).unwrap();
        let mut lab = Self {
            store: LabStore::with_rack(paths, Arc::new(rack)),
            study: study.clone(),
            values,
            directory,
            boards: vec![BoardKind::Real; chamber_count],
            open_sessions: Vec::new(),
            day_index: 0,
            now: compute_morning(0),
            trace: Vec::new(),
        };
        lab.write_study();
        lab
    }

    /// Returns the virtual time. Each start, close and command has a time of its own.
    pub(crate) fn get_time(&self) -> Timestamp {
        self.now
    }

    /// Returns the virtual date.
    pub(crate) fn get_date(&self) -> NaiveDate {
        self.now.date_naive()
    }

    /// Returns the study's subjects.
    pub(crate) fn list_subjects(&self) -> Vec<SubjectId> {
        (0..self.study.get_subject_count())
            .map(create_subject)
            .collect()
    }

    /// Returns `text` without the random name of the lab's directory.
    pub(crate) fn mask_directory(&self, text: &str) -> String {
        let name = self.directory.path().file_name().unwrap();
        text.replace(name.to_str().unwrap(), "LAB")
    }

    /// Returns the boards and the open sessions.
    pub(crate) fn get_activity(&self) -> RackActivity {
        let mut activity = create_activity(&self.boards);
        for session in &self.open_sessions {
            activity.sessions.push(session.active.clone());
        }
        activity
    }

    /// Reads a snapshot that has the rack's activity.
    pub(crate) fn read_snapshot(&self) -> LabSnapshot {
        self.store
            .read_snapshot(SessionVerificationScope::InRotation)
            .with_activity(self.get_activity())
    }

    /// Loads the whole lab.
    pub(crate) fn load_dataset(&self) -> Dataset {
        self.store
            .load_dataset(self.store.lab().clone().into())
            .unwrap()
    }

    /// Returns the slot of `subject` on the virtual date. Panics if the study is invalid.
    pub(crate) fn find_slot(&self, snapshot: &LabSnapshot, subject: &SubjectId) -> ScheduleEntry {
        let today = snapshot.compute_daily_schedule(self.get_date());
        assert!(today.faults.is_empty(), "{}", today.faults.join("\n"));
        let mut slots = today.subjects.into_iter();
        slots
            .find(|slot| slot.subject == *subject)
            .expect("each subject has a slot")
    }

    /// Carries out `step`, and returns what is displayed as its result.
    pub(crate) fn apply_step(&mut self, step: &Step) -> String {
        match step {
            Step::ConnectBoards(boards) => {
                self.trace.push(format!("boards: {boards:?}"));
                self.boards = boards.clone();
            }
            Step::EditStudy(study) => {
                self.study = study.clone();
                self.write_study();
            }
            Step::AcceptEdit { subject_index } | Step::Execute { subject_index, .. } => {
                if let Some(command) = self.create_command(step) {
                    let result = self.execute(&create_subject(*subject_index), command.clone());
                    return format!("{command:?}\n{}", format_result(&result));
                }
            }
            Step::Start(start) => return self.start_session(start),
            Step::Close(close) => self.close_session(close),
            Step::EndDay => {
                self.day_index += 1;
                self.now = compute_morning(self.day_index);
            }
        }
        String::new()
    }

    /// Returns the command that `step` stands for in the lab's current state, if any.
    pub(crate) fn create_command(&self, step: &Step) -> Option<SubjectCommand> {
        match *step {
            Step::Execute {
                subject_index,
                seed,
            } => Some(generate_command(self, subject_index, seed)),
            Step::AcceptEdit { subject_index } => {
                let slot = self.find_slot(&self.read_snapshot(), &create_subject(subject_index));
                let Some(Hold::Edited { .. }) = slot.hold else {
                    return None;
                };
                Some(SubjectCommand::Accept {
                    afresh: false,
                    seen: slot.hold,
                    reason: REASON.into(),
                })
            }
            _ => None,
        }
    }

    /// Executes `command`, and advances the clock.
    pub(crate) fn execute(
        &mut self,
        subject: &SubjectId,
        command: SubjectCommand,
    ) -> Result<String> {
        let result =
            self.store
                .execute_command(subject, command.clone(), self.get_activity(), self.now);
        self.finish_action(format!(
            "{subject}: {command:?} -> {}",
            format_result(&result)
        ));
        result
    }

    /// Returns a request to start a subject in its own chamber; `None` if either is busy.
    pub(crate) fn create_request(&self, subject_index: usize) -> Option<StartRequest> {
        let subject = create_subject(subject_index);
        let chamber = self.study.get_chamber(subject_index);
        for session in &self.open_sessions {
            if session.active.subject == subject || session.active.chamber == chamber {
                return None;
            }
        }
        Some(StartRequest {
            subject,
            chamber,
            seed: Some(self.day_index),
            ..StartRequest::default()
        })
    }

    /// Decides whether `request` may start at the virtual time.
    pub(crate) fn admit(&self, request: &StartRequest) -> Result<Admission> {
        self.store
            .admit_or_record_underweight(request, self.get_activity(), self.now)
    }

    /// Commits the records of `admission`, creates its session's directory, and advances the clock.
    pub(crate) fn open_session(&mut self, request: &StartRequest, admission: Admission) {
        let Admission {
            program_source,
            config,
            study_metadata,
            trigger,
            transaction,
            ..
        } = admission;
        self.store.commit_transaction(&transaction).unwrap();
        let chamber_index: usize = request.chamber.parse().unwrap();
        let header = SessionHeader {
            origin: get_origin(self.boards[chamber_index]),
            chamber: Some(request.chamber.clone()),
            study: study_metadata.clone(),
            ..SessionHeader::new(request.subject.clone(), self.now, &program_source, &config)
        };
        let session_directory = self
            .store
            .lab()
            .create_session(&header, &program_source.files_to_store())
            .unwrap();
        self.finish_action(format!(
            "{}: started in {study_metadata:?}",
            request.subject
        ));

        let active = ActiveSession {
            subject: request.subject.clone(),
            chamber: request.chamber.clone(),
            study: study_metadata.map(|metadata| metadata.study),
            config,
            is_armed: trigger.is_some(),
            delivery_description: trigger.is_none().then(|| "0 pellets".to_owned()),
        };
        self.open_sessions.push(OpenSession {
            active,
            session_directory,
            header,
            program_source,
        });
    }

    fn start_session(&mut self, start: &StartStep) -> String {
        let Some(mut request) = self.create_request(start.subject_index) else {
            return String::new();
        };
        request.weight = start.weight;
        if start.overrides_objections {
            request.override_reason = Some(REASON.into());
        }
        match self.admit(&request) {
            Ok(admission) => {
                let study_metadata = admission
                    .study_metadata
                    .clone()
                    .expect("a session of the study has a placement");
                let output = format!(
                    "{:#?}\n{:#?}",
                    study_metadata.into_redacted(),
                    admission.warnings
                );
                self.open_session(&request, admission);
                output
            }
            Err(error) => {
                self.finish_action(format!("{start:?} -> {error:#}"));
                format!("{error:#}")
            }
        }
    }

    fn close_session(&mut self, close: &CloseStep) {
        let subject = create_subject(close.subject_index);
        let Some(index) = self
            .open_sessions
            .iter()
            .position(|session| session.active.subject == subject)
        else {
            return;
        };
        let OpenSession {
            active,
            session_directory,
            header,
            program_source,
        } = self.open_sessions.remove(index);

        let mut config = Arc::unwrap_or_clone(active.config.with_start_time(header.started_at));
        if close.ends_early {
            // Like an operator's stop, a ceiling is an ending that the protocol did not plan.
            config.limits.max_duration = EARLY_END;
        }
        let script = create_script(&config, close.press_count);
        let journal = simulate_session(program_source, Arc::new(config), script);
        let mut log = OpenOptions::new()
            .append(true)
            .open(session_directory.file_path(SessionDirectory::EVENTS_FILE))
            .unwrap();
        log.write_all(&journal.pending_bytes).unwrap();
        let summary = SessionSummary {
            timing: ReactionLatency::default(),
            ..journal.summary_builder.build_summary()
        };
        assert_eq!(
            summary.has_ended_as_planned(),
            !close.ends_early,
            "the ending is {:?}",
            summary.ending
        );
        session_directory
            .seal(&header, &journal.summary_builder, &summary)
            .unwrap();

        if self.study.has_criteria() {
            self.record_verdicts(&subject);
        }
        self.finish_action(format!("{close:?}"));
    }

    /// Does what [`LabStore::record_verdicts`] does, but at the virtual time.
    fn record_verdicts(&self, subject: &SubjectId) {
        let snapshot = self
            .store
            .read_snapshot(SessionVerificationScope::Subject(subject));
        let enrolment = snapshot
            .find_enrolment(subject)
            .expect("the study lists each subject");
        let mut transaction = Transaction::new(self.now);
        transaction.extend(subject, enrolment.list_unrecorded_verdicts());
        self.store.commit_transaction(&transaction).unwrap();
    }

    fn write_study(&mut self) {
        for name in [TASK_PROTOCOL, YOKED_PROTOCOL] {
            let path = self.directory.path().join(format!("protocols/{name}.toml"));
            fs::write(path, self.study.format_protocol(name)).unwrap();
        }
        let text = self.study.format_study(self.values);
        fs::write(self.store.lab().studies.join("study.toml"), &text).unwrap();
        self.finish_action(format!("study file:\n{text}"));
    }

    /// Adds `description` to the trace, and advances the clock.
    fn finish_action(&mut self, description: String) {
        self.trace
            .push(format!("{} {description}", self.now.format("%F %R")));
        self.now += STEP_INTERVAL;
    }
}

impl Drop for VirtualLab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.directory.disable_cleanup(true);
            let path = self.directory.path().display();
            eprintln!(
                "The lab is kept in {path}. Its trace is:\n{}\n",
                self.trace.join("\n")
            );
        }
    }
}

/// Returns the output of a command, or its error message.
pub(crate) fn format_result(result: &Result<String>) -> String {
    match result {
        Ok(output) => output.clone(),
        Err(error) => format!("error: {error:#}"),
    }
}

/// Returns a script of `press_count` presses of the left lever, 150 ms apart.
fn create_script(config: &SessionConfig, press_count: u64) -> InputScript {
    let mut devices = config.program.wiring.devices.iter();
    let lever = devices.find(|device| device.name == "left_lever").unwrap();
    let line = lever.input.unwrap();
    let mut edges = Vec::new();
    for index in 0..press_count {
        let press_ms = 100 + 150 * index;
        edges.push(InputEdge {
            at: Micros::from_millis(press_ms),
            line,
            is_active: true,
        });
        edges.push(InputEdge {
            at: Micros::from_millis(press_ms + 70),
            line,
            is_active: false,
        });
    }
    InputScript::new(edges)
}
