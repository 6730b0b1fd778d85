//! A random study and its protocols, with random edits to them.

use fastrand::Rng;
use itertools::Itertools;
use operant_session::log::SubjectId;

/// The name of the protocol that every phase runs.
pub(crate) const TASK_PROTOCOL: &str = "task";
/// The name of the protocol that a follower runs in a yoked phase.
pub(crate) const YOKED_PROTOCOL: &str = "yoked_task";

/// The events in the chamber depend on no parameter. A parameter's default (`load`), a variable
/// (`total`), a counter (`exposure`) and a column (`amount`) depend on the treatment's `dose` and
/// the group's `strength`.
const PROTOCOL_TEMPLATE: &str = r#"
name = "<name>"
ends.after = "1 s"
<schedules>

[params]
dose = 1
strength = 1
load = "dose * 10 + strength"
side = 0
ratio = 1
cue = 0

[variables]
total = { default = 0, carry = <carry> }
level = { default = 0, carry = <carry> }

[states.respond]
trial = "begin"
hold = ["left_lever", "right_lever"]
set = { total = "total + load", level = "level + 1" }
when = { after = "<trial_ms> ms", goto = "finish" }

[states.finish]
trial = "record"
<delivery>

[counters]
score = "left_lever.responses"
setup = "side + ratio + cue + level"
exposure = "load * 2"

[columns]
presses = "left_lever.responses"
amount = "total + 1"

[analysis]
options = ["left_lever", "right_lever"]
"#;

/// Whether a generated study must be one that hides its assignment completely.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Design {
    /// Any features.
    Any,
    /// Blind, with a carried variable and without counterbalancing, whose levels are not hidden.
    Blind,
}

/// The values that a blind study hides. They are applied when a [`StudySpec`] is formatted.
pub(crate) struct BlindValues {
    assignment_seed: u32,
    group_names: [&'static str; 2],
    strengths: [usize; 2],
    treatment_names: [&'static str; 3],
    doses: [usize; 3],
}

/// The blind values of every lab but the second of a blinding test.
pub(crate) const PRIMARY_VALUES: BlindValues = BlindValues {
    assignment_seed: 0,
    group_names: ["control", "lesion"],
    strengths: [100, 200],
    treatment_names: ["high", "low", "middle"],
    doses: [300, 100, 200],
};

/// Values that differ from [`PRIMARY_VALUES`] in spelling, magnitude and sort order.
pub(crate) const ALTERNATE_VALUES: BlindValues = BlindValues {
    assignment_seed: 1_000_000,
    group_names: ["wild_type", "knockout"],
    strengths: [7000, 30],
    treatment_names: ["saline", "nicotine", "amphetamine"],
    doses: [20, 5000, 70],
};

/// The contents of a study file and its protocols, apart from the [`BlindValues`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StudySpec {
    name_revision: usize,
    seed: u32,
    /// The chamber of each subject, by index.
    chambers: Vec<usize>,
    groups: Vec<Level>,
    phases: Vec<PhaseSpec>,
    is_blind: bool,
    has_counterbalancing: bool,
    has_rank_matching: bool,
    has_target_weights: bool,
    has_rest_day: bool,
    carries_variables: bool,
    trial_ms: usize,
}

/// A group or a treatment. A revision is added to the name or value in [`BlindValues`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Level {
    name_revision: usize,
    value_revision: usize,
}

#[derive(Clone, Debug, PartialEq)]
struct PhaseSpec {
    name: String,
    kind: PhaseKind,
    session_count: usize,
    cue: usize,
    /// Whether subject 1 follows subject 0.
    is_yoked: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum PhaseKind {
    Plain,
    Ladder {
        ratios: Vec<usize>,
        wait_if_unmet: Option<bool>,
    },
    Treatments {
        levels: Vec<Level>,
        washout_days: usize,
        baseline_sessions: usize,
    },
    Delayed {
        delay_days: usize,
    },
}

/// Returns `true` with a probability of `percent` in 100.
pub(crate) fn draw_chance(random: &mut Rng, percent: u32) -> bool {
    random.u32(..100) < percent
}

/// Returns the subject whose index in the study is `index`.
pub(crate) fn create_subject(index: usize) -> SubjectId {
    format!("R{index}").parse().unwrap()
}

impl StudySpec {
    /// Generates a study of `subject_count` subjects, which must be from 2 to 4.
    pub(crate) fn generate(random: &mut Rng, design: Design, subject_count: usize) -> Self {
        let has_groups = draw_chance(random, 65);
        let has_treatments = draw_chance(random, 65) || design == Design::Blind && !has_groups;
        let can_be_blind = has_groups || has_treatments;
        Self {
            name_revision: 0,
            seed: random.u32(..1_000_000),
            chambers: (0..subject_count).collect(),
            groups: vec![Level::default(); if has_groups { 2 } else { 0 }],
            phases: generate_phases(random, has_treatments),
            is_blind: design == Design::Blind || can_be_blind && draw_chance(random, 30),
            has_counterbalancing: design == Design::Any && random.bool(),
            has_rank_matching: has_groups && draw_chance(random, 35),
            has_target_weights: random.bool(),
            has_rest_day: draw_chance(random, 25),
            carries_variables: design == Design::Blind || draw_chance(random, 70),
            trial_ms: 800,
        }
    }

    /// Returns the number of subjects, which is also the number of chambers.
    pub(crate) fn get_subject_count(&self) -> usize {
        self.chambers.len()
    }

    /// Returns the name of the study.
    pub(crate) fn format_name(&self) -> String {
        format!("study{}", self.name_revision)
    }

    /// Returns the name of the chamber of the subject at `subject_index`.
    pub(crate) fn get_chamber(&self, subject_index: usize) -> String {
        self.chambers[subject_index].to_string()
    }

    /// Returns whether any phase has a criterion.
    pub(crate) fn has_criteria(&self) -> bool {
        self.phases
            .iter()
            .any(|phase| matches!(phase.kind, PhaseKind::Ladder { .. }))
    }

    /// Returns the study with one random edit. `revision` must be positive, and new in each call.
    pub(crate) fn generate_edit(&self, random: &mut Rng, revision: usize) -> Self {
        let mut edited = self.clone();
        while edited == *self {
            let phase_index = random.usize(..self.phases.len());
            match random.u32(..12) {
                0 => edited.name_revision = revision,
                1 => edited.chambers.rotate_left(1),
                2 => edited.trial_ms = 800 + revision,
                3 => edited.phases[phase_index].name = format!("phase{revision}"),
                4 => edited.phases[phase_index].cue = revision,
                5 => edited.phases[phase_index].session_count += 1,
                6 => edit_level(&mut edited.groups, random, revision),
                _ => edited.phases[phase_index]
                    .kind
                    .edit_levels(random, revision),
            }
        }
        edited
    }

    /// Returns the text of the study file.
    pub(crate) fn format_study(&self, values: &BlindValues) -> String {
        let subjects = (0..self.get_subject_count())
            .map(create_subject)
            .collect_vec();
        let mut lines = vec![
            format!("name = '{}'", self.format_name()),
            format!("seed = {}", self.seed + values.assignment_seed),
            format!("subjects = ['{}']", subjects.iter().join("', '")),
            format!("chambers = {:?}", self.chambers),
            format!("blind = {}", self.is_blind),
        ];
        if self.has_rest_day {
            lines.push("rest_on = 'Thu'".into());
        }
        if self.has_counterbalancing {
            lines.push("counterbalance.position = [{ side = 0 }, { side = 1 }]".into());
        }
        if self.has_rank_matching {
            lines.push(format!("rank_matching.after = '{}'", self.phases[0].name));
            lines.push("rank_matching.measure = 'score'".into());
        }
        if self.phases.iter().any(|phase| phase.is_yoked) {
            lines.push("yoking.sets = [['R0', 'R1']]".into());
        }
        if self.has_target_weights {
            lines.push("weight.percent = 85".into());
        }
        for (index, subject) in subjects.iter().enumerate() {
            lines.push(format!(
                "subject.{subject}.sex = '{}'",
                ["F", "M"][index / 2]
            ));
            if self.has_target_weights {
                lines.push(format!("subject.{subject}.free_weight = 400"));
            }
        }
        for (index, group) in self.groups.iter().enumerate() {
            let name = format!("{}{}", values.group_names[index], group.name_revision);
            let strength = values.strengths[index] + group.value_revision;
            lines.push(format!("groups.{name}.strength = {strength}"));
        }
        for phase in &self.phases {
            phase.append_lines(values, &mut lines);
        }
        lines.join("\n")
    }

    /// Returns the text of the protocol `name`: [`TASK_PROTOCOL`] or [`YOKED_PROTOCOL`].
    pub(crate) fn format_protocol(&self, name: &str) -> String {
        let text = PROTOCOL_TEMPLATE
            .replace("<name>", name)
            .replace("<carry>", &self.carries_variables.to_string())
            .replace("<trial_ms>", &self.trial_ms.to_string());
        if name == YOKED_PROTOCOL {
            let delivery = "when = { earned = 'master', deliver.feeder = 1 }";
            return text
                .replace("<schedules>", "schedules.master.yoked = true")
                .replace("<delivery>", delivery);
        }
        text.replace("<schedules>", "")
            .replace("<delivery>", "deliver.feeder = 1")
    }
}

/// Generates a first and a last plain phase, with the optional phases between in a random order.
fn generate_phases(random: &mut Rng, has_treatments: bool) -> Vec<PhaseSpec> {
    let mut phases = Vec::new();
    if draw_chance(random, 60) {
        let wait_if_unmet = [None, None, Some(true), Some(false)][random.usize(..4)];
        let kind = PhaseKind::Ladder {
            ratios: vec![2, 4],
            wait_if_unmet,
        };
        phases.push(PhaseSpec::new("ladder", kind, random.usize(1..=2)));
    }
    if has_treatments {
        let kind = PhaseKind::Treatments {
            levels: vec![Level::default(); random.usize(2..=3)],
            washout_days: random.usize(0..=1),
            baseline_sessions: usize::from(draw_chance(random, 25)),
        };
        phases.push(PhaseSpec::new("doses", kind, 1));
    }
    if draw_chance(random, 40) {
        phases.push(PhaseSpec::new(
            "retention",
            PhaseKind::Delayed { delay_days: 2 },
            1,
        ));
    }
    random.shuffle(&mut phases);
    phases.insert(0, PhaseSpec::new("training", PhaseKind::Plain, 1));
    phases.push(PhaseSpec::new("test", PhaseKind::Plain, 2));

    if draw_chance(random, 35) {
        phases[1].is_yoked = true;
        for phase in &mut phases[2..] {
            phase.is_yoked = random.bool();
        }
    }
    phases
}

/// Renames one of `levels`, or changes its value. Does nothing if there are none.
fn edit_level(levels: &mut [Level], random: &mut Rng, revision: usize) {
    let Some(level) = random.choice(levels) else {
        return;
    };
    if random.bool() {
        level.name_revision = revision;
    } else {
        level.value_revision = revision;
    }
}

impl PhaseKind {
    /// Inserts or deletes a stage, or edits a treatment. Does nothing if there are neither.
    fn edit_levels(&mut self, random: &mut Rng, revision: usize) {
        match self {
            Self::Ladder { ratios, .. } => {
                let index = random.usize(..ratios.len());
                if ratios.len() > 1 && random.bool() {
                    ratios.remove(index);
                } else {
                    ratios.insert(index, 10 + revision);
                }
            }
            Self::Treatments { levels, .. } => edit_level(levels, random, revision),
            Self::Plain | Self::Delayed { .. } => {}
        }
    }
}

impl PhaseSpec {
    fn new(name: &str, kind: PhaseKind, session_count: usize) -> Self {
        Self {
            name: name.into(),
            kind,
            session_count,
            cue: 0,
            is_yoked: false,
        }
    }

    fn append_lines(&self, values: &BlindValues, lines: &mut Vec<String>) {
        lines.push(format!("[phases.{}]", self.name));
        lines.push(format!("protocol = '{TASK_PROTOCOL}'"));
        lines.push(format!("sessions = {}", self.session_count));
        lines.push(format!("set.cue = {}", self.cue));
        if self.is_yoked {
            lines.push(format!("yoked_protocol = '{YOKED_PROTOCOL}'"));
        }
        match &self.kind {
            PhaseKind::Plain => {}
            PhaseKind::Delayed { delay_days } => lines.push(format!("delay_days = {delay_days}")),
            PhaseKind::Ladder {
                ratios,
                wait_if_unmet,
            } => {
                let mut stages = ratios.iter().map(|ratio| format!("{{ ratio = {ratio} }}"));
                lines.push(format!("stages = [{}]", stages.join(", ")));
                lines.push("until = 'score >= 2'".into());
                lines.push("back_if = 'score < 1'".into());
                if let Some(waits) = wait_if_unmet {
                    lines.push(format!("wait_if_unmet = {waits}"));
                }
            }
            PhaseKind::Treatments {
                levels,
                washout_days,
                baseline_sessions,
            } => {
                lines.push(format!("washout_days = {washout_days}"));
                lines.push(format!("baseline_sessions = {baseline_sessions}"));
                for (index, level) in levels.iter().enumerate() {
                    let name = format!("{}{}", values.treatment_names[index], level.name_revision);
                    let dose = values.doses[index] + level.value_revision;
                    lines.push(format!("treatments.{name}.dose = {dose}"));
                }
            }
        }
    }
}
