//! Additivity and the steady rate, over random presses, pauses, stops and clock-stopping states.

use super::scenario::{EatMode, Scenario, TICK_MS};
use super::session::{StoredSession, assert_close, create_query, create_window};
use crate::runner::{Coverage, check_seeds};
use fastrand::Rng;
use operant_board::Micros;
use operant_protocol::engine::EndReason;
use operant_protocol::query::Query;

const STEADY_RATE: f64 = 240.0;
const STATES: [&str; 3] = ["rest", "cue", "eat"];

/// The names whose values in the three states sum to the whole.
const DEVICE_NAMES: [&str; 5] = [
    "left_lever.responses",
    "left_lever.active_s",
    "feeder.pulses",
    "feeder.on_s",
    "house_light.on_s",
];

/// The names that have nothing after the last trial of a session that ends as planned.
const TRIAL_NAMES: [&str; 12] = [
    "left_lever.responses",
    "left_lever.active_s",
    "left_lever.responses_in_eat",
    "left_lever.active_s_in_cue",
    "feeder.pulses_in_eat",
    "house_light.on_s",
    "eat.entries",
    "eat.time_s",
    "cue.time_s",
    "pellets",
    "trials",
    "minutes",
];

#[test]
fn bins_states_trials_and_variables_sum_to_the_whole() {
    check_seeds("additivity", check_additivity);
}

#[test]
fn a_steady_rate_is_the_same_in_every_span() {
    check_seeds("steady rate", check_steady_rate);
}

#[test]
fn the_scenarios_include_every_kind_of_interruption() {
    let mut coverage = Coverage::default();
    for seed in 0..20 {
        let scenario = generate_scenario(&mut Rng::with_seed(seed));
        record_cases(&scenario, &StoredSession::record(&scenario), &mut coverage);
    }
    coverage.assert_occurred(&["gap", "stop", "planned end", "stopped clock"]);
}

/// Returns a scenario with steady pressing, whose durations are all whole ticks.
fn generate_scenario(rng: &mut Rng) -> Scenario {
    let eat_modes = [EatMode::Timed, EatMode::Untimed, EatMode::Retracted];
    let mut scenario = Scenario {
        trial_count: rng.u64(1..=5),
        rest_ms: rng.u64(2..=10) * TICK_MS,
        cue_ms: rng.u64(2..=10) * TICK_MS,
        eat_ms: rng.u64(1..=6) * TICK_MS,
        eat_mode: eat_modes[rng.usize(..eat_modes.len())],
        ..Scenario::default()
    };
    let mut time_ms = 0;
    for _ in 0..rng.usize(0..=3) {
        let start_ms = time_ms + rng.u64(1..=20) * TICK_MS;
        time_ms = start_ms + rng.u64(1..=24) * TICK_MS;
        scenario.pauses_ms.push([start_ms, time_ms]);
    }
    if rng.bool() {
        scenario.stop_ms = Some(rng.u64(1..=50) * TICK_MS);
    }
    scenario
}

/// Returns a scenario like those of [`generate_scenario`], but with irregular pressing.
pub(crate) fn generate_irregular_scenario(rng: &mut Rng) -> Scenario {
    let mut scenario = generate_scenario(rng);
    scenario.press_times_ms = generate_press_times(rng);
    scenario
}

/// Returns irregular press times, some of which coincide with changes of state.
fn generate_press_times(rng: &mut Rng) -> Vec<u64> {
    let mut times_ms = Vec::new();
    let mut time_ms = rng.u64(0..4) * 25;
    for _ in 0..100 {
        times_ms.push(time_ms);
        time_ms += rng.u64(3..=30) * 25;
    }
    times_ms
}

fn generate_bin(rng: &mut Rng) -> Option<Micros> {
    Some(Micros::from_millis(rng.u64(3..=24) * TICK_MS))
}

fn record_cases(scenario: &Scenario, session: &StoredSession, coverage: &mut Coverage) {
    for gap in &session.summary.gaps {
        coverage.record("gap");
        if gap.duration_s.is_none() {
            coverage.record("stop in a gap");
        }
    }
    if session.summary.ending == Some(EndReason::Stopped) {
        coverage.record("stop");
    } else {
        coverage.record("planned end");
    }
    if scenario.eat_mode != EatMode::Timed && session.summary.trial_count > 0 {
        coverage.record("stopped clock");
    }
}

fn check_additivity(seed: u64) -> Coverage {
    let mut rng = Rng::with_seed(seed);
    let scenario = generate_irregular_scenario(&mut rng);
    let session = StoredSession::record(&scenario);

    let names = [&TRIAL_NAMES[..], &["feeder.on_s", "rest.entries"]].concat();
    let mut query = create_query(&names);
    let whole = session.sum_cells(&query);
    query.bin_width = generate_bin(&mut rng);
    assert_close(&session.sum_cells(&query), &whole, &query);
    query.factors = vec!["tokens".into()];
    assert_close(&session.sum_cells(&query), &whole, &query);

    check_states(&scenario, &session);
    check_trials(&session, &whole[..TRIAL_NAMES.len()], &mut rng);
    let mut coverage = Coverage::default();
    record_cases(&scenario, &session, &mut coverage);
    coverage
}

/// Checks that the states share each device's values, and the time outside pauses.
fn check_states(scenario: &Scenario, session: &StoredSession) {
    let mut expected = session.sum_cells(&create_query(&DEVICE_NAMES));
    let mut query = Query::default();
    for name in DEVICE_NAMES {
        let terms = STATES.map(|state| format!("{name}_in_{state}"));
        query.measures.push(terms.join(" + "));
    }
    let time_terms = STATES.map(|state| format!("{state}.time_s"));
    query.measures.push(time_terms.join(" + "));

    let duration_s = session.summary.duration_s;
    let mut running_s = duration_s;
    for pause_ms in &scenario.pauses_ms {
        let [start_s, end_s] = pause_ms.map(|time_ms| duration_s.min(time_ms as f64 / 1e3));
        running_s -= end_s - start_s;
    }
    expected.push(running_s);
    assert_close(&session.sum_cells(&query), &expected, &query);
}

/// Checks that trials sum to `whole`, and that their levels and bins sum to the trials.
fn check_trials(session: &StoredSession, whole: &[f64], rng: &mut Rng) {
    let mut query = create_query(&TRIAL_NAMES);
    query.trial_filter = Some("trial > 0".into());
    let in_trials = session.sum_cells(&query);
    if session.summary.ending != Some(EndReason::Stopped) {
        assert_close(&in_trials, whole, &query);
    }
    query.bin_width = generate_bin(rng);
    let factors = ["odd", "tokens"];
    query.factors = vec![factors[rng.usize(..factors.len())].into()];
    assert_close(&session.sum_cells(&query), &in_trials, &query);
}

fn check_steady_rate(seed: u64) -> Coverage {
    let mut rng = Rng::with_seed(seed);
    let mut scenario = generate_scenario(&mut rng);
    // A press while the clock is stopped raises any rate that is on the session clock.
    if scenario.eat_mode == EatMode::Untimed {
        scenario.eat_mode = EatMode::Timed;
    }
    let session = StoredSession::record(&scenario);

    let whole = create_query(&[
        "left_lever.rate",
        "left_lever.rate_in_rest",
        "left_lever.rate_in_cue",
    ]);
    assert_close(&session.list_values(&whole), &[STEADY_RATE], &whole);
    assert_rates_are_steady(&session, &whole);
    for factors in [vec![], vec!["trial".to_owned()], vec!["tokens".to_owned()]] {
        let mut query = whole.clone();
        if factors.is_empty() || rng.bool() {
            query.bin_width = generate_bin(&mut rng);
        }
        query.factors = factors;
        assert_rates_are_steady(&session, &query);
    }
    if scenario.eat_mode == EatMode::Timed {
        let mut query = whole;
        query.window = create_window("rest", -3_000, 6_000);
        query.bin_width = generate_bin(&mut rng);
        assert_rates_are_steady(&session, &query);
    }
    let mut coverage = Coverage::default();
    record_cases(&scenario, &session, &mut coverage);
    coverage
}

/// Panics if any of the query's values is present and is not the steady rate.
fn assert_rates_are_steady(session: &StoredSession, query: &Query) {
    for cell in session.observe(query).observations {
        for sample in &cell.values {
            if !sample.value.is_nan() {
                assert_close(
                    &[sample.value],
                    &[STEADY_RATE],
                    (query, &cell.factor_levels),
                );
            }
        }
    }
}
