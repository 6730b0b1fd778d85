//! A lab over two virtual weeks, in which people edit, copy, move and damage files at random.
//!
//! Each start is judged by an independent model of what the subject should run.

use crate::runner::{Coverage, check_seeds};
use crate::study_spec::create_subject;
use crate::virtual_lab::{REASON, compute_morning, create_activity, create_lab, get_origin};
use chrono::TimeDelta;
use fastrand::Rng;
use itertools::Itertools;
use operant_formats::durable::{Durability, write_atomically};
use operant_lab::admission::{Admission, StartRequest};
use operant_lab::commands::SubjectCommand;
use operant_lab::{BoardKind, Dataset, LabStore, RackActivity, Timestamp, find_sessions};
use operant_session::log::{SessionDirectory, SessionHeader};
use operant_sim::{InputScript, save_session, simulate_session};
use std::fs;
use std::path::Path;

const PROTOCOL: &str = "ends.after = 'length'\nparams.length = '1 s'\n[states.wait]";
const DAY_COUNT: u64 = 14;
const SUBJECT_COUNT: usize = 3;
const PHASE_COUNT: usize = 4;
const SESSIONS_PER_PHASE: usize = 3;
/// The length of the date and time with which a session's name begins.
const TIMESTAMP_LENGTH: usize = 17;

/// The contents of the study file.
#[derive(Clone)]
struct StudyFile {
    name: String,
    phases: [String; PHASE_COUNT],
    /// The index of the subject in each chamber.
    subject_order: [usize; SUBJECT_COUNT],
    /// Each subject's session length, in seconds.
    lengths: [usize; SUBJECT_COUNT],
}

/// The model's state for one subject.
#[derive(Default)]
struct SubjectModel {
    /// The number of its sessions that count.
    session_count: usize,
    /// The study file that it last ran under or had accepted.
    recorded_file: Option<StudyFile>,
    begun_phase_count: usize,
    /// The name of a session of its own that cannot be read.
    damaged_session: Option<String>,
}

/// A lab, with the model that predicts it.
struct ModelledLab {
    seed: u64,
    random: Rng,
    store: LabStore,
    file: StudyFile,
    subjects: [SubjectModel; SUBJECT_COUNT],
    board_kind: BoardKind,
    coverage: Coverage,
}

#[test]
fn subjects_move_only_by_a_record_and_are_held_only_for_their_own_files() {
    let coverage = check_seeds("study model", check_seed);
    coverage.assert_occurred(&["held"]);
    assert!(coverage.get_count("started") > coverage.get_count("held"));
}

fn check_seed(seed: u64) -> Coverage {
    let directory = tempfile::tempdir().unwrap();
    let mut lab = ModelledLab {
        seed,
        random: Rng::with_seed(seed),
        store: LabStore::new(create_lab(directory.path(), SUBJECT_COUNT)),
        file: StudyFile {
            name: "s".into(),
            phases: ["a", "b", "c", "d"].map(String::from),
            subject_order: [0, 1, 2],
            lengths: [1, 2, 3],
        },
        subjects: Default::default(),
        board_kind: BoardKind::Real,
        coverage: Coverage::default(),
    };
    fs::write(directory.path().join("protocols/p.toml"), PROTOCOL).unwrap();

    for day in 0..DAY_COUNT {
        let is_rehearsal = day == 0 && !seed.is_multiple_of(2);
        lab.board_kind = if is_rehearsal {
            BoardKind::Virtual
        } else {
            BoardKind::Real
        };
        lab.mutate_files(day);
        fs::write(
            lab.store.lab().studies.join("s.toml"),
            lab.file.format_text(),
        )
        .unwrap();
        for index in 0..SUBJECT_COUNT {
            if lab.subjects[index].session_count < PHASE_COUNT * SESSIONS_PER_PHASE {
                lab.check_start(index, compute_morning(day) + TimeDelta::hours(index as i64));
            }
        }
    }
    lab.check_session_counts();
    lab.coverage
}

impl StudyFile {
    fn format_text(&self) -> String {
        let mut subjects = self.subject_order.into_iter().map(create_subject);
        let mut lines = vec![
            format!("name = '{}'", self.name),
            format!("subjects = ['{}']", subjects.join("', '")),
            "chambers = [0, 1, 2]".into(),
        ];
        for phase in &self.phases {
            lines.push(format!(
                "phases.{phase} = {{ protocol = 'p', sessions = {SESSIONS_PER_PHASE} }}"
            ));
        }
        for index in self.subject_order {
            lines.push(format!(
                "subject.R{index}.set.length = '{} s'",
                self.lengths[index]
            ));
        }
        lines.join("\n")
    }

    fn find_chamber(&self, subject_index: usize) -> String {
        let position = self
            .subject_order
            .iter()
            .position(|&index| index == subject_index);
        position.unwrap().to_string()
    }
}

impl SubjectModel {
    /// Returns whether `file` differs from the recorded one in anything that applies to the subject.
    fn is_edited(&self, subject_index: usize, file: &StudyFile) -> bool {
        let Some(recorded) = &self.recorded_file else {
            return false;
        };
        recorded.name != file.name
            || recorded.phases[..self.begun_phase_count] != file.phases[..self.begun_phase_count]
            || recorded.find_chamber(subject_index) != file.find_chamber(subject_index)
            || recorded.lengths[subject_index] != file.lengths[subject_index]
    }
}

impl ModelledLab {
    /// Edits the study, or copies, moves or damages a subject's latest session, or does nothing.
    fn mutate_files(&mut self, day: u64) {
        let index = self.random.usize(..SUBJECT_COUNT);
        let data_directory = self.store.lab().data.clone();
        let subject_directory = self.store.lab().subject_directory(&create_subject(index));
        let sessions = find_sessions(&subject_directory).unwrap_or_default();
        let latest = sessions.iter().rfind(|session| {
            session.0.parent() == Some(&subject_directory) && session.read_header().is_ok()
        });

        match (self.random.usize(..14), latest) {
            (0, _) => self.file.name = format!("s{day}"),
            (1, _) => self.file.phases[self.random.usize(..PHASE_COUNT)] = format!("p{day}"),
            (2, _) => self
                .file
                .subject_order
                .swap(index, self.random.usize(..SUBJECT_COUNT)),
            (3, _) => self.file.lengths[index] += 1,
            (4, Some(session)) => copy_directory(
                &session.0,
                &subject_directory.join(session.name() + " copy"),
            ),
            (5, Some(session)) => copy_directory(
                &session.0,
                &data_directory.join("backup").join(session.name()),
            ),
            (6 | 7, Some(session)) => {
                let destination =
                    [&subject_directory, &data_directory][self.random.usize(..2)].join("week1");
                fs::create_dir_all(&destination).unwrap();
                fs::rename(&session.0, destination.join(session.name())).unwrap();
            }
            (8, Some(session)) => write_atomically(
                &session.file_path("summary.json"),
                b"",
                0o644,
                Durability::Unsynced,
            )
            .unwrap(),
            (9, Some(session))
                if sessions.last() == Some(session) && self.can_damage(index, session) =>
            {
                write_atomically(
                    &session.file_path("session.json"),
                    b"{",
                    0o644,
                    Durability::Unsynced,
                )
                .unwrap();
                self.subjects[index].damaged_session = Some(session.name());
                self.subjects[index].session_count -= 1;
            }
            _ => {}
        }
    }

    /// Returns whether the model can predict the loss of `session`.
    ///
    /// It must be the subject's last session, have no copy, and be the second of its phase.
    fn can_damage(&self, index: usize, session: &SessionDirectory) -> bool {
        let model = &self.subjects[index];
        if model.damaged_session.is_some() || model.session_count % SESSIONS_PER_PHASE != 2 {
            return false;
        }
        let name = session.name();
        let mut copies = find_sessions(&self.store.lab().data).unwrap();
        copies.retain(|other| other.name().starts_with(&name[..TIMESTAMP_LENGTH]));
        if copies.len() > 1 {
            return false;
        }
        let dataset = self.load_dataset();
        let last_session = dataset.histories[&create_subject(index)].sessions.last();
        last_session.unwrap().directory == *session
    }

    fn check_start(&mut self, index: usize, now: Timestamp) {
        let request = StartRequest {
            subject: create_subject(index),
            chamber: self.file.find_chamber(index),
            seed: Some(self.seed),
            ..StartRequest::default()
        };
        let result = self
            .store
            .admit_or_record_underweight(&request, self.get_activity(), now);
        let model = &self.subjects[index];
        let is_held = model.is_edited(index, &self.file) || model.damaged_session.is_some();
        assert_eq!(
            result.is_err(),
            is_held,
            "{} at {now}: {:?}",
            request.subject,
            result.as_ref().err()
        );
        let Ok(admission) = result else {
            self.coverage.record("held");
            self.resolve_hold(index, now);
            return;
        };

        let phase_index = model.session_count / SESSIONS_PER_PHASE;
        let study_metadata = admission.study_metadata.as_ref().unwrap();
        assert_eq!(
            study_metadata.phase, self.file.phases[phase_index],
            "{} at {now}",
            request.subject
        );
        let expected_length = format!("{} s", self.file.lengths[index]);
        assert_eq!(
            admission.program_source.settings[0].value, expected_length,
            "{} at {now}",
            request.subject
        );

        self.run_session(request, admission, now);
        if self.board_kind == BoardKind::Real {
            let model = &mut self.subjects[index];
            model.session_count += 1;
            model.recorded_file = Some(self.file.clone());
            model.begun_phase_count = phase_index + 1;
            self.coverage.record("started");
        }
    }

    /// Excludes the damaged session, or else accepts the edit, with a probability of one half.
    fn resolve_hold(&mut self, index: usize, now: Timestamp) {
        if !self.random.bool() {
            return;
        }
        let model = &mut self.subjects[index];
        let reason = REASON.to_owned();
        let command = match model.damaged_session.take() {
            Some(name) => SubjectCommand::Exclude {
                session: Some(name),
                measure: None,
                reason,
            },
            None => {
                model.recorded_file = Some(self.file.clone());
                SubjectCommand::Accept {
                    afresh: false,
                    seen: None,
                    reason,
                }
            }
        };
        self.store
            .execute_command(&create_subject(index), command, self.get_activity(), now)
            .unwrap();
    }

    fn run_session(&self, request: StartRequest, admission: Admission, now: Timestamp) {
        let Admission {
            program_source,
            config,
            study_metadata,
            transaction,
            ..
        } = admission;
        self.store.commit_transaction(&transaction).unwrap();
        let header = SessionHeader {
            origin: get_origin(self.board_kind),
            study: study_metadata,
            ..SessionHeader::new(request.subject, now, &program_source, &config)
        };
        let journal = simulate_session(program_source.clone(), config, InputScript::default());
        save_session(self.store.lab(), &header, &program_source, &journal).unwrap();
    }

    fn check_session_counts(&self) {
        let dataset = self.load_dataset();
        let counts = dataset
            .iter_sessions()
            .counts_by(|session| &session.header.subject);
        for (index, model) in self.subjects.iter().enumerate() {
            let subject = create_subject(index);
            assert_eq!(
                counts.get(&subject),
                Some(&model.session_count),
                "{subject}"
            );
        }
    }

    fn get_activity(&self) -> RackActivity {
        create_activity(&[self.board_kind; SUBJECT_COUNT])
    }

    fn load_dataset(&self) -> Dataset {
        Dataset::load(self.store.lab().clone().into()).unwrap()
    }
}

/// Copies each file in `source` to `destination`. A read-only file that is there already is kept.
fn copy_directory(source: &Path, destination: &Path) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(source).unwrap() {
        let entry = entry.unwrap();
        let _ = fs::copy(entry.path(), destination.join(entry.file_name()));
    }
}
