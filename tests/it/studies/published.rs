//! The four published studies match their papers. Sessions are shortened, but none is omitted.

use super::{get_parameter, get_phase};
use crate::lab::{TestLab, load_sessions};
use itertools::Itertools;
use operant_lab::Session;

const SHORT_SESSION_SETTINGS: [&str; 2] = ["session_length=20s", "pellet_limit=1"];

/// The number of magazine and lever training sessions in a spontaneous recovery experiment.
const PRETRAINING_SESSION_COUNT: usize = 5;

/// The number of sessions in each choice phase of a spontaneous recovery experiment.
#[derive(Clone, Copy)]
struct PhaseLengths {
    phase_1: usize,
    phase_2: usize,
}

/// Simulates `study` with `settings`, and returns each subject's sessions.
fn simulate_subjects(study: &str, settings: &[&str]) -> Vec<Vec<Session>> {
    let lab = TestLab::new(0, "");
    let options = settings
        .iter()
        .map(|setting| format!("--set {setting}"))
        .join(" ");
    lab.run_ok(&format!(
        "simulate {study} --data data --seed 3 --no-fits {options}"
    ));
    load_sessions(&lab.resolve_path("data"))
        .unwrap()
        .chunk_by(|left, right| left.header.subject == right.header.subject)
        .map(<[Session]>::to_vec)
        .collect()
}

/// Returns the sequence of phases with their session counts, such as `training×1 test×2`.
fn format_phase_lengths(sessions: &[Session]) -> String {
    sessions
        .iter()
        .map(get_phase)
        .dedup_with_count()
        .map(|(count, name)| format!("{name}×{count}"))
        .join(" ")
}

fn filter_by_phase<'s>(sessions: &'s [Session], phase: &str) -> Vec<&'s Session> {
    sessions
        .iter()
        .filter(|session| get_phase(session) == phase)
        .collect()
}

/// Returns the value of the parameter `name`. Panics unless it is equal in all `sessions`.
fn get_constant_parameter<'s>(sessions: &'s [Session], name: &str) -> &'s str {
    sessions
        .iter()
        .map(|session| get_parameter(session, name))
        .all_equal_value()
        .unwrap()
}

/// Returns a subject's `swap_sides`, which must be constant after magazine training.
fn has_swapped_sides(sessions: &[Session]) -> bool {
    get_constant_parameter(&sessions[1..], "swap_sides") == "true"
}

fn get_group(sessions: &[Session]) -> String {
    sessions[0].group.clone().unwrap()
}

/// Asserts the design that the three spontaneous recovery experiments share.
fn assert_recovery_design(subjects: &[Vec<Session>], subject_count: usize, lengths: PhaseLengths) {
    assert_eq!(subjects.len(), subject_count);
    let swapped_count = subjects
        .iter()
        .filter(|sessions| has_swapped_sides(sessions))
        .count();
    assert_eq!(swapped_count, subject_count / 2);
    let left_first_count = subjects
        .iter()
        .filter(|sessions| get_parameter(&sessions[1], "lever") == "left_lever")
        .count();
    assert!(left_first_count.abs_diff(subject_count / 2) <= 1);
    for sessions in subjects {
        assert_recovery_sessions(sessions, lengths);
    }
}

/// Asserts the phases, levers and programmed rates of one subject's `sessions`.
fn assert_recovery_sessions(sessions: &[Session], lengths: PhaseLengths) {
    let PhaseLengths { phase_1, phase_2 } = lengths;
    let expected_prefix = format!(
        "magazine_training×1 lever_training×4 phase_1×{phase_1} phase_2×{phase_2} test_1×1"
    );
    let phase_lengths = format_phase_lengths(sessions);
    assert!(
        phase_lengths.starts_with(&expected_prefix),
        "{phase_lengths}"
    );

    for (previous, next) in sessions[1..PRETRAINING_SESSION_COUNT]
        .iter()
        .tuple_windows()
    {
        assert_ne!(
            get_parameter(previous, "lever"),
            get_parameter(next, "lever")
        );
    }

    let expected_first_option = if has_swapped_sides(sessions) {
        "right_lever"
    } else {
        "left_lever"
    };
    for (index, session) in sessions[PRETRAINING_SESSION_COUNT..].iter().enumerate() {
        // VI 10 s and VI 90 s are reversed in phase 2, and the tests are in extinction.
        let expected_rates = if index < phase_1 {
            [360.0, 40.0]
        } else if index < phase_1 + phase_2 {
            [40.0, 360.0]
        } else {
            [0.0, 0.0]
        };
        let choice = session.header.layout.choice.as_ref().unwrap();
        assert_eq!(&*choice.options[0], expected_first_option);
        assert_eq!(choice.programmed_rates_per_hour, Some(expected_rates));

        let parameter = session.header.params.get("first_press_pays");
        let is_first_press_reinforced =
            parameter.is_some_and(|parameter| parameter.value == "true");
        assert_eq!(is_first_press_reinforced, index == 0);
    }
}

/// Returns the day of each test session, where day 1 is the first session of phase 1.
fn list_test_days(sessions: &[Session], lengths: PhaseLengths) -> Vec<i64> {
    let choice_sessions = &sessions[PRETRAINING_SESSION_COUNT..];
    let first_date = choice_sessions[0].date();
    choice_sessions[lengths.phase_1 + lengths.phase_2..]
        .iter()
        .map(|session| (session.date() - first_date).num_days() + 1)
        .collect()
}

/// Returns the logit of the mean preference in the last two sessions of `phase`.
fn compute_final_preference_logit(sessions: &[Session], phase: &str) -> f64 {
    let sum: f64 = filter_by_phase(sessions, phase)
        .iter()
        .rev()
        .take(2)
        .map(|session| session.get_total("preference").unwrap())
        .sum();
    let mean = (sum / 2.0).clamp(0.001, 0.999);
    (mean / (1.0 - mean)).ln()
}

/// Returns the sum of the squared deviations of `values` from their mean.
fn sum_squared_deviations(values: &[f64]) -> f64 {
    let raw_sum_of_squares: f64 = values.iter().map(|value| value * value).sum();
    raw_sum_of_squares - values.iter().sum::<f64>().powi(2) / values.len() as f64
}

#[test]
fn experiments_1_and_2_test_on_the_published_days() {
    for (study, lengths, expected_days) in [
        (
            "spontaneous_recovery_1",
            PhaseLengths {
                phase_1: 18,
                phase_2: 7,
            },
            [26, 50],
        ),
        (
            "spontaneous_recovery_2",
            PhaseLengths {
                phase_1: 14,
                phase_2: 2,
            },
            [17, 32],
        ),
    ] {
        let subjects = simulate_subjects(study, &SHORT_SESSION_SETTINGS);

        assert_recovery_design(&subjects, 10, lengths);
        for sessions in &subjects {
            assert_eq!(list_test_days(sessions, lengths), expected_days);
        }
    }
}

#[test]
fn experiment_3_forms_matched_groups_and_tests_each_after_its_delay() {
    let lengths = PhaseLengths {
        phase_1: 14,
        phase_2: 2,
    };

    let subjects = simulate_subjects("spontaneous_recovery_3", &SHORT_SESSION_SETTINGS);

    assert_recovery_design(&subjects, 40, lengths);
    let subject_counts = subjects
        .iter()
        .map(|sessions| (get_group(sessions), list_test_days(sessions, lengths)))
        .counts();
    let expected_days = [
        ("delay_1", vec![17, 48]),
        ("delay_3", vec![19, 48]),
        ("delay_8", vec![24, 48]),
        ("delay_32", vec![48]),
    ];
    let expected_counts = expected_days.map(|(group, days)| ((group.to_owned(), days), 10));
    assert_eq!(subject_counts, expected_counts.into());

    // Each block of four subjects, ranked by preference, has one subject from each group.
    let mut ranked_subjects = subjects.iter().collect_vec();
    ranked_subjects.sort_by(|left, right| {
        compute_final_preference_logit(left, "phase_2")
            .total_cmp(&compute_final_preference_logit(right, "phase_2"))
    });
    for block in ranked_subjects.chunks(4) {
        assert!(
            block
                .iter()
                .map(|sessions| get_group(sessions))
                .all_unique()
        );
    }

    // A one-way ANOVA of 40 subjects in 4 groups has 3 and 36 degrees of freedom.
    for phase in ["phase_1", "phase_2"] {
        let preferences_by_group = subjects
            .iter()
            .map(|sessions| {
                (
                    get_group(sessions),
                    compute_final_preference_logit(sessions, phase),
                )
            })
            .into_group_map();
        let within_groups: f64 = preferences_by_group
            .values()
            .map(|values| sum_squared_deviations(values))
            .sum();
        let total = sum_squared_deviations(&preferences_by_group.into_values().concat());
        let f_statistic = (total - within_groups) / 3.0 / (within_groups / 36.0);
        assert!(
            f_statistic < 0.5,
            "F is {f_statistic} at the end of {phase}"
        );
    }
}

/// A subject's level of each factor in the study of losses disguised as wins.
#[derive(PartialEq, Eq, Hash)]
struct DesignCell<'s> {
    ldw: &'s str,
    has_swapped_sides: bool,
    first_condition: &'s str,
}

#[test]
fn losses_disguised_as_wins_runs_seven_phases_in_balanced_groups() {
    let settings = ["session_length=1s", "per_lever=1", "time_limit=45s"];
    let task_phases = (1..=7).map(|number| format!("phase_{number}×10")).join(" ");
    // Each pair is whether a phase has the subject's first condition, and its `p_loss`.
    let expected_conditions = [
        (true, "0.1"),
        (true, "0.9"),
        (true, "0.5"),
        (true, "0.1"),
        (false, "0.9"),
        (false, "0.5"),
        (false, "0.1"),
    ];

    let subjects = simulate_subjects("losses_disguised_as_wins", &settings);

    let mut cells = Vec::new();
    for sessions in &subjects {
        let last_lever_session = filter_by_phase(sessions, "lever_training")[1];
        let extra_phase = if last_lever_session.get_total("finished") == Some(1.0) {
            ""
        } else {
            "extra_training×1 "
        };
        assert_eq!(
            format_phase_lengths(sessions),
            format!("magazine_training×1 lever_training×2 {extra_phase}{task_phases}")
        );
        for session in filter_by_phase(sessions, "extra_training") {
            assert_eq!(get_parameter(session, "with_fr1"), "false");
        }

        let task_sessions = &sessions[sessions.len() - 70..];
        let first_session = &task_sessions[0];
        let cell = DesignCell {
            ldw: get_constant_parameter(task_sessions, "ldw"),
            has_swapped_sides: has_swapped_sides(sessions),
            first_condition: get_parameter(first_session, "condition"),
        };
        let mut conditions = Vec::new();
        for session in task_sessions {
            let is_first_condition = get_parameter(session, "condition") == cell.first_condition;
            conditions.push((is_first_condition, get_parameter(session, "p_loss")));
        }
        conditions.dedup();
        assert_eq!(conditions, expected_conditions);
        assert_eq!(
            cell.ldw == "true",
            first_session.group.as_deref() == Some("ldw")
        );
        let choice = first_session.header.layout.choice.as_ref().unwrap();
        assert_eq!(choice.options[1] == "left_lever", cell.has_swapped_sides);
        cells.push(cell);
    }

    for (cell, cage_mate_cell) in cells.iter().tuples() {
        assert_eq!(
            cell.ldw, cage_mate_cell.ldw,
            "cage mates must share a group"
        );
    }
    assert_eq!(cells.iter().counts().into_values().collect_vec(), [3; 8]);
    assert_eq!(
        subjects.iter().map(Vec::len).unique().count(),
        2,
        "some subjects, but not all, must need extra training"
    );
}
