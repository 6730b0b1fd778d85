//! A random study, with the steps that people take in it. No step depends on the lab's state.

use crate::study_spec::{Design, StudySpec, draw_chance};
use fastrand::Rng;
use operant_lab::BoardKind;
use std::ops::RangeInclusive;

/// One scenario in this many is large. Small ones cost half as much, and a failure in one is easier to read.
const SEEDS_PER_LARGE_SCENARIO: u64 = 5;
const SMALL_SIZE: Size = Size {
    subject_count: 2..=2,
    day_count: 2..=5,
};
const LARGE_SIZE: Size = Size {
    subject_count: 3..=4,
    day_count: 5..=8,
};

/// The ranges from which a scenario's size is drawn.
struct Size {
    subject_count: RangeInclusive<usize>,
    day_count: RangeInclusive<usize>,
}

/// A study as it is first written, and what then happens.
pub(crate) struct Scenario {
    pub study: StudySpec,
    pub steps: Vec<Step>,
}

/// One action. A `subject_index` is an index into the study's subjects.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// Replaces the board of each chamber, by index.
    ConnectBoards(Vec<BoardKind>),
    /// Rewrites the study file and the protocols.
    EditStudy(StudySpec),
    /// Accepts the edit that holds the subject, if there is one.
    AcceptEdit { subject_index: usize },
    /// Executes the command that `seed` selects.
    Execute { subject_index: usize, seed: u64 },
    /// Requests a start in the subject's own chamber, unless either is busy.
    Start(StartStep),
    /// Simulates and seals the subject's open session, if it has one.
    Close(CloseStep),
    /// Moves the clock to the next morning.
    EndDay,
}

/// The parameters of [`Step::Start`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct StartStep {
    pub subject_index: usize,
    pub weight: Option<f64>,
    pub overrides_objections: bool,
}

/// The parameters of [`Step::Close`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct CloseStep {
    pub subject_index: usize,
    pub press_count: u64,
    pub ends_early: bool,
}

impl Scenario {
    /// Generates the scenario of `seed`.
    pub(crate) fn generate(seed: u64, design: Design) -> Self {
        let mut random = Rng::with_seed(seed);
        let size = if seed.is_multiple_of(SEEDS_PER_LARGE_SCENARIO) {
            LARGE_SIZE
        } else {
            SMALL_SIZE
        };
        let subject_count = random.usize(size.subject_count);
        let day_count = random.usize(size.day_count);
        let study = StudySpec::generate(&mut random, design, subject_count);
        let mut generator = StepGenerator {
            subject_count: study.get_subject_count(),
            versions: vec![study.clone()],
            steps: Vec::new(),
            random,
        };
        generator.add_days(day_count);
        Self {
            study,
            steps: generator.steps,
        }
    }
}

struct StepGenerator {
    random: Rng,
    subject_count: usize,
    /// Each version of the study so far, of which the last is current.
    versions: Vec<StudySpec>,
    steps: Vec<Step>,
}

impl StepGenerator {
    fn add_days(&mut self, day_count: usize) {
        let mut rehearsal_days = 0;
        if draw_chance(&mut self.random, 25) {
            rehearsal_days = self.random.usize(1..=2);
            self.add_rehearsal_boards();
        }
        for day in 0..day_count {
            if day == rehearsal_days {
                self.steps.push(Step::ConnectBoards(vec![
                    BoardKind::Real;
                    self.subject_count
                ]));
            }
            self.add_interventions();
            self.add_squad(92);
            if draw_chance(&mut self.random, 10) {
                self.add_squad(50);
            }
            self.steps.push(Step::EndDay);
        }
    }

    /// Connects virtual boards, sometimes beside one real board.
    fn add_rehearsal_boards(&mut self) {
        let mut boards = vec![BoardKind::Virtual; self.subject_count];
        if draw_chance(&mut self.random, 25) {
            boards[self.random.usize(..self.subject_count)] = BoardKind::Real;
        }
        self.steps.push(Step::ConnectBoards(boards));
    }

    /// Starts each subject with a probability of `start_percent`, and closes the sessions.
    fn add_squad(&mut self, start_percent: u32) {
        // A follower must usually start before its master, which has the lower index.
        let mut order: Vec<usize> = (0..self.subject_count).rev().collect();
        if draw_chance(&mut self.random, 15) {
            self.random.shuffle(&mut order);
        }
        for subject_index in order {
            if !draw_chance(&mut self.random, start_percent) {
                continue;
            }
            let mut weight = None;
            if draw_chance(&mut self.random, 25) {
                weight = Some(draw_weight(&mut self.random));
            }
            let overrides_objections = self.random.bool();
            self.steps.push(Step::Start(StartStep {
                subject_index,
                weight,
                overrides_objections,
            }));
        }
        if draw_chance(&mut self.random, 20) {
            self.add_interventions();
        }
        for subject_index in 0..self.subject_count {
            let press_count = self.random.u64(0..=4);
            let ends_early = draw_chance(&mut self.random, 8);
            self.steps.push(Step::Close(CloseStep {
                subject_index,
                press_count,
                ends_early,
            }));
        }
        if draw_chance(&mut self.random, 40) {
            self.add_command();
        }
    }

    /// Adds an edit and commands, each with some probability.
    fn add_interventions(&mut self) {
        if draw_chance(&mut self.random, 30) {
            self.add_edit();
        }
        if draw_chance(&mut self.random, 65) {
            self.add_command();
        }
        if self.versions.len() == 1 {
            return;
        }
        for subject_index in 0..self.subject_count {
            if draw_chance(&mut self.random, 75) {
                self.steps.push(Step::AcceptEdit { subject_index });
            }
        }
    }

    /// Adds a new edit, or reverts the last one.
    fn add_edit(&mut self) {
        let revision = self.versions.len();
        let edited = if revision > 1 && draw_chance(&mut self.random, 15) {
            self.versions[revision - 2].clone()
        } else {
            self.versions[revision - 1].generate_edit(&mut self.random, revision)
        };
        self.versions.push(edited.clone());
        self.steps.push(Step::EditStudy(edited));
    }

    fn add_command(&mut self) {
        let subject_index = self.random.usize(..self.subject_count);
        let seed = self.random.u64(..);
        self.steps.push(Step::Execute {
            subject_index,
            seed,
        });
    }
}

/// Returns a weight in grams that is usually near the target of 340, but may be far below it.
pub(crate) fn draw_weight(random: &mut Rng) -> f64 {
    match random.u32(..20) {
        0 => 150.0,
        1..=3 => f64::from(random.u32(290..320)),
        _ => f64::from(random.u32(330..355)),
    }
}
