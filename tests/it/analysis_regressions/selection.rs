//! One rule decides which sessions are scored, and values that are not comparable stay apart.

use crate::lab::TestLab;
use itertools::Itertools;
use std::fs;

/// A protocol in which each of `length` trials gives `dose` pellets and records its own number.
const PROTOCOL: &str = "name = 'Task'
ends.trials = 'length'
params = { length = 2, dose = 1, duration = '1 s' }
variables.count = 0
columns.step = 'count'
columns.correct = 'count <= dose'
[states.trial]
trial = 'begin'
set.count = 'count + 1'
deliver.feeder = 'dose'
when = [{ after = 'duration', trial = 'record', goto = 'trial' }]
";

const TWO_PHASES: &str = "phases.first = { protocol = 'task', sessions = 3 }
phases.second = { protocol = 'task', sessions = 2, set.dose = 2 }";

/// Creates a lab whose study has the subjects A and B, and `study_keys`.
fn create_lab(study_keys: &str) -> TestLab {
    let lab = TestLab::new(1, "");
    fs::create_dir(lab.resolve_path("data")).unwrap();
    lab.write_file("protocols/task.toml", PROTOCOL);
    write_study(&lab, study_keys);
    lab
}

fn write_study(lab: &TestLab, study_keys: &str) {
    let text = format!("name = 's'\nsubjects = ['A', 'B']\n{study_keys}");
    lab.write_file("studies/s.toml", &text);
}

fn create_simulated_lab(study_keys: &str, options: &str) -> TestLab {
    let lab = create_lab(study_keys);
    lab.run_ok(&format!(
        "simulate s --data data --date 2026-06-01 --no-fits {options}"
    ));
    lab
}

/// Returns the lines of `summarise --csv`, with the header, and what it prints on standard error.
#[track_caller]
fn run_summarise(lab: &TestLab, arguments: &str) -> (Vec<String>, String) {
    let output = lab.run_unchecked(&format!("summarise data --csv {arguments}"));
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notes}");
    let table = String::from_utf8(output.stdout).unwrap();
    (table.lines().map(String::from).collect_vec(), notes)
}

/// Runs a session of `subject` in chamber 1 to its end, with `command` run while it lasts.
fn run_session_with_optional_command(lab: &TestLab, subject: &str, command: Option<&str>) {
    let duration = if command.is_some() { "1h" } else { "0.7s" };
    lab.start_session(&format!(
        "1 --subject {subject} --override testing --set length=1 --set duration={duration}"
    ));
    if let Some(command) = command {
        lab.run_ok(command);
        lab.run_unchecked("stop 1");
    }
    lab.wait_for_session_close_and_fits(1);
}

#[test]
fn an_excluded_session_lowers_one_n_and_is_named() {
    let lab = create_simulated_lab(TWO_PHASES, "");
    lab.run_ok("exclude A 2026-06-02 --reason unwell --data data");

    let (rows, notes) = run_summarise(&lab, "--measure trials --by session --phase first");
    assert_eq!(
        rows,
        [
            "session,n,mean,sem",
            "1,2,2.0,0.0",
            "2,1,2.0,",
            "3,2,2.0,0.0"
        ]
    );
    assert!(notes.contains("(excluded): A/2026-06-02"), "{notes}");
}

#[test]
fn the_sessions_of_two_phases_are_not_pooled_by_number() {
    let lab = create_simulated_lab(TWO_PHASES, "");
    let (rows, _) = run_summarise(&lab, "--measure pellets --by session");
    assert_eq!(rows[0], "phase,session,n,mean,sem");
    assert_eq!(rows[1], "first,1,2,2.0,0.0");
    assert_eq!(rows[4], "second,1,2,4.0,0.0");
}

#[test]
fn a_stopped_session_has_no_number_unless_it_is_named_alone() {
    let lab = create_lab(TWO_PHASES);
    let _board = lab.spawn_virtual_board(1, "--speed 10");
    let _daemon = lab.spawn_daemon();
    run_session_with_optional_command(&lab, "A", Some("note 1 stopping"));
    run_session_with_optional_command(&lab, "A", None);

    let (rows, notes) = run_summarise(&lab, "--measure trials --by session");
    assert_eq!(rows[1..], ["1,1,1.0,"]);
    assert!(notes.contains("1 session (ended early)"), "{notes}");

    let stopped = &operant_lab::find_sessions(&lab.resolve_path("data/A")).unwrap()[0];
    let cells = lab.run_json(&format!(
        "summarise {stopped} --measure trials --by session"
    ));
    assert_eq!(cells[0]["mean"], 0.0);
}

#[test]
fn a_session_whose_group_parameter_was_changed_is_left_out_until_it_is_included() {
    let groups = "count_interrupted = true\ngroups = { low.dose = 1, high.dose = 2 }";
    let lab = create_lab(&format!("{groups}\n{TWO_PHASES}"));
    let _board = lab.spawn_virtual_board(1, "--speed 10");
    let _daemon = lab.spawn_daemon();
    run_session_with_optional_command(&lab, "A", Some("set 1 dose=3"));
    run_session_with_optional_command(&lab, "B", Some("set 1 duration=2h"));

    let (rows, notes) = run_summarise(&lab, "--measure trials --by subject");
    assert_eq!(rows[1..], ["B,1,0.0,"]);
    assert!(
        notes.contains("(dose was changed as it ran): A/"),
        "{notes}"
    );

    lab.run_ok("include A --reason harmless");
    let (rows, _) = run_summarise(&lab, "--measure trials --by subject");
    assert_eq!(rows[1..], ["A,1,0.0,", "B,1,0.0,"]);
}

#[test]
fn one_treatment_name_at_two_doses_has_two_levels() {
    let phase = "[phases.test]\nprotocol = 'task'\ntreatments = { saline = {}, drug.dose = 2 }";
    let lab = create_simulated_lab(phase, "");
    let later_study = format!("name = 's'\nsubjects = ['C']\n{phase}");
    lab.write_file(
        "studies/s.toml",
        &later_study.replace("dose = 2", "dose = 3"),
    );
    lab.run_ok("simulate s --data later --date 2026-07-01 --no-fits");
    lab.run_ok("import later --data data");

    let (rows, _) = run_summarise(&lab, "--measure pellets --by treatment");
    let expected = [
        "saline,3,2.0,0.0",
        "drug (dose = 2),2,4.0,0.0",
        "drug (dose = 3),1,6.0,",
    ];
    assert_eq!(rows[1..], expected);
}

#[test]
fn a_level_that_a_subject_never_met_has_a_count_of_zero() {
    let study = "subject.A.set.dose = 2\nphases.test = { protocol = 'task', sessions = 1 }";
    let lab = create_simulated_lab(study, "");
    let (rows, _) = run_summarise(&lab, "--measure trials --by correct");
    assert_eq!(rows[1..], ["0,2,0.5,0.5", "1,2,1.5,0.5"]);
}

#[test]
fn a_statistic_is_taken_over_each_subjects_trials() {
    let study = "subject.A.set.length = 5\nphases.test = { protocol = 'task', sessions = 2 }";
    let lab = create_simulated_lab(study, "");
    for (statistic, expected) in [
        ("median", "3.0,1.5"),
        ("q25", "2.0,1.0"),
        ("sum", "30.0,6.0"),
        ("max", "5.0,2.0"),
        ("count", "10.0,4.0"),
    ] {
        let arguments = format!("--measure step --stat {statistic} --each-subject wide");
        assert_eq!(
            run_summarise(&lab, &arguments).0,
            ["A,B", expected],
            "{statistic}"
        );
    }
    let (rows, _) = run_summarise(&lab, "--measure step --stat entropy --each-subject long");
    assert_eq!([&rows[0], &rows[2]], ["subject,value", "B,1.0"]);
    lab.assert_fails_with(
        "summarise data --measure step --stat mode",
        "unknown statistic `mode`",
    );
}

#[test]
fn trials_are_numbered_through_a_phase() {
    let lab = create_simulated_lab(TWO_PHASES, "");
    let arguments = "--measure step --by phase_trial --phase first --subject A --each-subject wide";
    let (rows, _) = run_summarise(&lab, arguments);
    assert_eq!(
        rows[1..],
        ["1,1.0", "2,2.0", "3,1.0", "4,2.0", "5,1.0", "6,2.0"]
    );
}

#[test]
fn sessions_to_criterion_leaves_out_and_names_a_subject_that_has_not_met_it() {
    let study = "subject.A.set.dose = 2
    [phases.test]
    protocol = 'task'
    sessions = 4
    wait_if_unmet = false
    until = { measure = 'pellets', at_least = 4, in_a_row = 3 }";
    let lab = create_simulated_lab(study, "");
    let (rows, notes) = run_summarise(&lab, "--measure sessions_to_criterion --by subject");
    assert_eq!(rows[1..], ["A,1,3.0,"]);
    assert!(
        notes.contains("(the criterion of test is not met): B"),
        "{notes}"
    );
}

#[test]
fn stage_reached_is_the_furthest_stage_run() {
    let study = "[phases.ladder]
    protocol = 'task'
    sessions = 1
    stages = [{ length = 1 }, { length = 2 }, { length = 3 }, { length = 4 }]";
    let lab = create_simulated_lab(study, "--days 3 --fault B:2:missed");
    let (rows, _) = run_summarise(&lab, "--measure stage_reached --each-subject wide");
    assert_eq!(rows, ["A,B", "3.0,2.0"]);
}

#[test]
fn a_figure_has_the_width_titles_and_data_that_were_asked_for() {
    let lab = create_simulated_lab(TWO_PHASES, "");
    let figure = "--out f.svg --style bars --width-mm 85 --y-range 0,10 --y-title Food";
    lab.run_ok(&format!(
        "summarise data --measure pellets --by phase {figure}"
    ));
    let svg = fs::read_to_string(lab.resolve_path("f.svg")).unwrap();
    for expected in [
        "width=\"85mm\"",
        ">Food<",
        ">10<",
        "measure,subject,phase,value,n,mean,sem",
    ] {
        assert!(
            svg.contains(expected),
            "the figure lacks {expected}:\n{svg}"
        );
    }
    lab.assert_fails_with(
        "summarise data --measure pellets --out f.svg --y-range 1,0",
        "the lower first",
    );
}
