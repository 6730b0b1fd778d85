//! Tests of studies, from parsing their files to running their sessions.

mod daily_operation;
mod published;

use crate::lab::{TestLab, load_sessions};
use chrono::Datelike;
use operant_lab::Session;
use operant_lab::study::Study;
use operant_protocol::SettingSource;

/// A study of four subjects and two phases. A test depends on its line and column numbers.
const SMALL_STUDY: &str = r#"
name = "Small"
subjects = [["A", "B"], ["C", "D"]]
chambers = [1, 2]
set = { session_length = "20 s" }

[groups]
rich = { vi_a = "2 s" }
lean = { vi_a = "4 s" }

[phases.one]
protocol = "concurrent_vi"
sessions = 2

[phases.two]
protocol = "concurrent_vi"
sessions = 2
set = { vi_b = "5 s" }
"#;

/// Simulates `study` from Monday 2024-01-01, and returns subject A's sessions.
fn simulate_study(lab: &TestLab, study: &str) -> Vec<Session> {
    lab.write_file("studies/small.toml", study);
    lab.run_ok("simulate studies/small.toml --data data --date 2024-01-01 --no-fits");
    load_sessions(&lab.resolve_path("data/A")).unwrap()
}

fn get_phase(session: &Session) -> &str {
    &session.header.study.as_ref().unwrap().phase
}

fn get_parameter<'s>(session: &'s Session, name: &str) -> &'s str {
    &session.header.params[name].value
}

/// Parses `study` with a counterbalanced factor appended.
fn parse_counterbalanced_study(lab: &TestLab, study: &str) -> Study {
    let factor = "[counterbalance]\nside = [{ swap_sides = true }, { swap_sides = false }]";
    lab.write_file("study.toml", &format!("{study}{factor}"));
    Study::read(&lab.resolve_path("study.toml")).unwrap()
}

#[test]
fn parameter_sources_have_the_documented_precedence() {
    struct ExpectedParameter {
        session_index: usize,
        name: &'static str,
        value: &'static str,
        source: SettingSource,
    }
    let overrides = "[subject.A]
set = { consumption = '1 s' }
[phases.three]
protocol = 'concurrent_vi'
sessions = 2
set = { vi_a = '7 s', vi_b = ['8 s', '9 s'], changeover_delay = '1 s', consumption = '5 s' }
by_group = { rich.vi_a = '11 s', lean.vi_a = '11 s' }
first_session = { vi_a = '12 s' }";
    let expected_parameters = [
        ExpectedParameter {
            session_index: 0,
            name: "vi_b",
            value: "90 s",
            source: SettingSource::Protocol,
        },
        ExpectedParameter {
            session_index: 0,
            name: "session_length",
            value: "20 s",
            source: SettingSource::Study,
        },
        ExpectedParameter {
            session_index: 4,
            name: "vi_b",
            value: "8 s",
            source: SettingSource::Phase("three".into()),
        },
        ExpectedParameter {
            session_index: 5,
            name: "vi_b",
            value: "9 s",
            source: SettingSource::Phase("three".into()),
        },
        ExpectedParameter {
            session_index: 4,
            name: "vi_a",
            value: "12 s",
            source: SettingSource::FirstSession("three".into()),
        },
        ExpectedParameter {
            session_index: 5,
            name: "consumption",
            value: "1 s",
            source: SettingSource::Subject("A".into()),
        },
    ];

    let sessions = simulate_study(&TestLab::new(0, ""), &format!("{SMALL_STUDY}{overrides}"));

    for expected in expected_parameters {
        let actual = &sessions[expected.session_index].header.params[expected.name];
        assert_eq!(&*actual.value, expected.value);
        assert_eq!(actual.source, expected.source);
    }
    assert!(matches!(
        sessions[0].header.params["vi_a"].source,
        SettingSource::Group(_)
    ));
    assert_eq!(get_parameter(&sessions[5], "vi_a"), "11 s");
}

#[test]
fn rest_days_and_delays_count_calendar_days() {
    let rest_days = "rest_on = ['Sat', 'sunday', '2024-01-02', '2024-01-04']";
    let test_phase = "[phases.test]\nprotocol = 'concurrent_test'\ndelay_days = 5\n";
    let study = format!("{rest_days}{SMALL_STUDY}{test_phase}");

    let sessions = simulate_study(&TestLab::new(0, ""), &study);

    let days: Vec<_> = sessions
        .iter()
        .map(|session| session.date().day())
        .collect();
    assert_eq!(
        days,
        [1, 3, 5, 8, 13],
        "the delayed test must run although it falls on a Saturday"
    );
}

#[test]
fn phase_ends_when_its_criterion_is_met_or_at_its_session_limit() {
    for (criterion, expected_session_count) in [
        ("{ measure = 'pellets', at_least = 0, in_a_row = 3 }", 3),
        ("{ measure = 'pellets', at_least = 0 }\nmin_sessions = 4", 4),
        ("{ measure = 'pellets', at_least = 500 }", 6),
        ("{ measure = 'preference', stable_within = 1 }", 3),
        (
            "{ measure = 'left_lever.rate + right_lever.rate + pellets / 7', \
             stable_within = 0.00001, in_a_row = 4 }",
            6,
        ),
    ] {
        let phase_keys = format!("sessions = 6\nuntil = {criterion}");
        let study = SMALL_STUDY.replacen("sessions = 2", &phase_keys, 1);

        let sessions = simulate_study(&TestLab::new(0, ""), &study);

        let session_count = sessions
            .iter()
            .filter(|session| get_phase(session) == "one")
            .count();
        assert_eq!(session_count, expected_session_count, "{criterion}");
    }
}

#[test]
fn assignments_depend_on_the_seed_but_not_on_appended_subjects() {
    let lab = TestLab::new(0, "");
    let original = parse_counterbalanced_study(&lab, SMALL_STUDY).compute_initial_assignments();

    let extended_study = SMALL_STUDY.replace("\"D\"]]", "\"D\"], \"E\", \"F\"]");
    let extended = parse_counterbalanced_study(&lab, &extended_study).compute_initial_assignments();
    assert_eq!(extended[..4], original);

    assert!((2..9).any(|seed| {
        let reseeded_study = format!("seed = {seed}{SMALL_STUDY}");
        parse_counterbalanced_study(&lab, &reseeded_study).compute_initial_assignments() != original
    }));
}

#[test]
fn errors_in_a_study_are_rejected_with_a_diagnostic() {
    let lab = TestLab::new(0, "");
    for (from, to, expected_error) in [
        (
            "vi_b =",
            "vi_c =",
            "study.toml:18:9: unknown parameter `vi_c`",
        ),
        (
            "session_length",
            "sesion_length",
            "did you mean `session_length`",
        ),
        ("\"5 s\"", "\"5\"", "no unit"),
        ("\"C\"", "\"a\"", "listed twice"),
        (
            "\"concurrent_vi\"",
            "\"concurent_vi\"",
            "there is no protocol",
        ),
        (
            "sessions = 2",
            "until = { measure = 'acuracy', at_least = 1 }",
            "unknown measure",
        ),
        ("sessions = 2", "groups = ['poor']", "unknown group"),
        (
            "sessions = 2",
            "delay_days = 'soon'",
            "whole number of days",
        ),
        ("chambers", "rest_on = ['1/2/2027']\nchambers", "YYYY-MM-DD"),
    ] {
        lab.write_file("study.toml", &SMALL_STUDY.replacen(from, to, 1));

        lab.assert_fails_with("check study.toml", expected_error);
    }
}
