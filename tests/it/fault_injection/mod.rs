//! Runs sessions under combined faults in virtual time, and checks each log against the edges
//! that an observer in the chamber recorded.

mod armed;
mod device_limits;
mod faults;
mod log_oracle;
mod monitor;
mod observer;
mod scenarios;
mod simulation;

use crate::support::{SessionFixture, get_seed_range};
use faults::{Fault, TestCase, generate_case};
use operant_protocol::engine::{EndReason, SessionConfig};
use operant_session::log::SessionSummary;
use operant_session::runtime::SessionCommand;
use rayon::prelude::*;
use simulation::run_and_check;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

/// The protocol of a session. Each runs for six seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    ConcurrentVi,
    RiskyChoice,
    /// A pellet every 700 ms, independent of responses.
    FixedTime,
    /// A protocol generated from the seed, on every kind of device.
    Random,
}

/// The built-in tasks, compiled once and indexed by `Task`.
static COMPILED_TASKS: LazyLock<[(SessionFixture, Arc<SessionConfig>); 3]> = LazyLock::new(|| {
    let length = "session_length=6 s";
    let concurrent_settings = [
        length,
        "vi_a=0.3 s",
        "vi_b=0.6 s",
        "changeover_delay=0.1 s",
        "consumption=0.3 s",
    ];
    let risky_settings = [
        length,
        "fixed_interval=0.2 s",
        "intertrial_interval=0.2 s",
        "ldw=true",
    ];
    [
        SessionFixture::new("concurrent_vi", &concurrent_settings, 0),
        SessionFixture::new("risky_choice", &risky_settings, 0),
        SessionFixture::new("magazine_training_rt", &[length, "rt=0.7 s"], 0)
            .with_protocol_edit("RT =", "FT ="),
    ]
    .map(|fixture| (fixture.clone(), fixture.compile_config()))
});

impl Task {
    /// Returns the task's fixture and compiled configuration, both with `seed`.
    fn build_fixture(self, seed: u64) -> (SessionFixture, Arc<SessionConfig>) {
        if self == Self::Random {
            let fixture = device_limits::generate_fixture(seed);
            let config = fixture.compile_config();
            return (fixture, config);
        }
        let (fixture, config) = &COMPILED_TASKS[self as usize];
        let fixture = SessionFixture {
            seed,
            ..fixture.clone()
        };
        let config = SessionConfig {
            seed,
            ..SessionConfig::clone(config)
        };
        (fixture, Arc::new(config))
    }
}

/// The names of rare code paths, each with whether a session took it.
type Coverage = Vec<(&'static str, bool)>;

fn has_gap(summary: &SessionSummary, cause: &str) -> bool {
    summary.gaps.iter().any(|gap| gap.cause == cause)
}

fn has_alarm_detail(summary: &SessionSummary, text: &str) -> bool {
    summary
        .alarms
        .iter()
        .any(|alarm| alarm.detail.contains(text))
}

fn get_recovery_coverage(summary: &SessionSummary) -> Coverage {
    vec![
        ("watchdog", has_gap(summary, "watchdog")),
        ("high-water mark", has_gap(summary, "backlog")),
        ("reset", has_gap(summary, "reset")),
        ("overflow", summary.lost_edge_count > 0),
        ("unknown pulses", !summary.unknown_pulses.is_empty()),
        ("undelivered pulses", !summary.undelivered_pulses.is_empty()),
        (
            "interrupted",
            summary.ending == Some(EndReason::Interrupted),
        ),
    ]
}

fn get_limit_coverage(summary: &SessionSummary) -> Coverage {
    let json = serde_json::to_value(summary).unwrap();
    vec![
        (
            "longest activation",
            has_alarm_detail(summary, "longest on-time"),
        ),
        ("count", has_alarm_detail(summary, "as often as")),
        ("total on-time", has_alarm_detail(summary, "as long in all")),
        (
            "pellet ceiling",
            summary.ending == Some(EndReason::PelletCeiling),
        ),
        ("fault", summary.ending == Some(EndReason::Fault)),
        (
            "planned end",
            matches!(summary.ending, Some(EndReason::Time | EndReason::Finished)),
        ),
        ("dropped or cancelled", json.get("dropped").is_some()),
        (
            "undelivered shock",
            summary.undelivered_pulses.contains_key("shocker"),
        ),
        ("reset", has_gap(summary, "reset")),
    ]
}

/// Returns the case of `seed` with a random protocol, and with manual deliveries from the pump.
fn generate_random_protocol_case(seed: u64) -> TestCase {
    let mut case = generate_case(seed);
    case.task = Task::Random;
    for scheduled in &mut case.faults {
        if let Fault::Operator(SessionCommand::ManualDelivery(device @ None)) = &mut scheduled.fault
        {
            *device = Some("pump".into());
        }
    }
    case
}

/// Runs and checks `case`. On failure, prints it and returns `None`.
fn try_run_case(
    case: &TestCase,
    get_coverage: fn(&SessionSummary) -> Coverage,
) -> Option<Coverage> {
    let result = std::panic::catch_unwind(|| get_coverage(&run_and_check(case)));
    if result.is_err() {
        eprintln!("failed: {case:?}");
    }
    result.ok()
}

/// Asserts that the case of every seed passes, and that each path is taken by at least one.
fn check_seeds_and_coverage(
    generate: fn(u64) -> TestCase,
    get_coverage: fn(&SessionSummary) -> Coverage,
) {
    let results: Vec<_> = get_seed_range(400)
        .into_par_iter()
        .map(|seed| try_run_case(&generate(seed), get_coverage))
        .collect();
    let failure_count = results.iter().filter(|result| result.is_none()).count();
    assert_eq!(failure_count, 0, "failures among {} seeds", results.len());

    let mut session_counts = BTreeMap::new();
    for coverage in results.iter().flatten() {
        for &(path, is_taken) in coverage {
            *session_counts.entry(path).or_insert(0) += u32::from(is_taken);
        }
    }
    println!("{} seeds: {session_counts:?}", results.len());
    assert!(
        session_counts.values().all(|&count| count > 0),
        "a path was never taken"
    );
}

#[test]
fn any_combination_of_faults_preserves_the_invariants() {
    check_seeds_and_coverage(generate_case, get_recovery_coverage);
}

#[test]
fn no_protocol_exceeds_a_device_limit_or_delivers_an_immediate_pulse_late() {
    check_seeds_and_coverage(generate_random_protocol_case, get_limit_coverage);
}
