//! Values that can be computed by hand, on three trials of 10 s with four presses a second.

use super::scenario::{EatMode, Scenario};
use super::session::{StoredSession, assert_close, create_query, create_window};
use operant_board::Micros;
use operant_protocol::query::Statistic;
use operant_session::measures::FactorLevel;

#[test]
fn a_count_under_a_condition_is_a_sum_that_is_zero_over_no_trials() {
    let session = StoredSession::record(&Scenario::default());
    let mut query = create_query(&["left_lever.responses", "trials + pellets", "amount"]);
    query.trial_filter = Some("odd".into());
    assert_close(&session.sum_cells(&query), &[80.0, 6.0, 0.25], &query);

    query.trial_filter = Some("trial > 3".into());
    let observed = session.observe(&query);
    let samples = &observed.observations[0].values;
    assert_eq!(observed.is_count_by_measure, [true, true, false]);
    assert_eq!([samples[0].value, samples[1].value], [0.0, 0.0]);
    assert!(samples[2].value.is_nan());

    query.bin_width = Some(Micros::from_secs(10));
    assert_eq!(session.list_values(&query), [0.0; 3]);
}

#[test]
fn a_session_that_fails_a_constant_part_of_the_condition_has_no_cell() {
    let session = StoredSession::record(&Scenario::default());
    let mut query = create_query(&["trials"]);
    query.factors = vec!["dose".into(), "odd".into()];
    let expected_levels = [Some(FactorLevel::from_number(0.5)), None];
    assert_eq!(
        session.observe(&query).session_wide_factor_levels,
        expected_levels
    );

    query.trial_filter = Some("dose > 1 and odd".into());
    let observed = session.observe(&query);
    assert!(observed.observations.is_empty() && observed.session_wide_factor_levels.is_empty());
}

#[test]
fn a_pause_is_in_no_latency_and_in_no_states_time() {
    let session = StoredSession::record(&Scenario {
        trial_count: 1,
        pauses_ms: vec![[6_000, 12_000]],
        press_times_ms: vec![13_000],
        ..Scenario::default()
    });
    let mut query = create_query(&[
        "cue.time_s",
        "left_lever.latency_s_in_cue",
        "left_lever.latency_s",
    ]);
    assert_close(&session.sum_cells(&query), &[4.0, 2.0, 7.0], &query);
    query.factors = vec!["trial".into()];
    assert_close(&session.sum_cells(&query), &[4.0, 2.0, 7.0], &query);
}

#[test]
fn time_with_the_clock_stopped_is_in_the_bin_in_which_the_clock_stood() {
    let session = StoredSession::record(&Scenario {
        eat_mode: EatMode::Untimed,
        ..Scenario::default()
    });
    // The clock stands at 9 s, at 18 s, and at its last reading of 27 s.
    let mut query = create_query(&["eat.time_s"]);
    query.bin_width = Some(Micros::from_secs(9));
    assert_eq!(session.list_values(&query), [0.0, 1.0, 2.0]);
}

#[test]
fn in_a_partial_bin_a_count_is_marked_and_a_rate_is_weighted() {
    let session = StoredSession::record(&Scenario::default());
    let mut query = create_query(&[
        "left_lever.responses",
        "left_lever.rate",
        "pellets / trials",
    ]);
    query.bin_width = Some(Micros::from_secs(20));
    let cells = session.observe(&query).observations;
    assert_eq!(cells[0].values[0].partial_bin_observed_s, None);
    let partial_times: Vec<_> = cells[1]
        .values
        .iter()
        .map(|sample| sample.partial_bin_observed_s)
        .collect();
    let weights: Vec<_> = cells[1].values.iter().map(|sample| sample.weight).collect();
    assert_eq!(partial_times, [Some(10.0), None, None]);
    assert_eq!(weights, [1.0, 0.5, 1.0]);
}

#[test]
fn a_window_over_an_edge_or_a_gap_is_left_out_of_a_count() {
    let session = StoredSession::record(&Scenario {
        pauses_ms: vec![[11_000, 17_000]],
        ..Scenario::default()
    });
    let mut query = create_query(&["left_lever.responses", "left_lever.rate"]);
    query.window = create_window("trial", -1_000, 2_000);
    assert_close(&session.sum_cells(&query), &[12.0, 240.0], &query);

    query.statistic = Statistic::Median;
    let cells = session.observe(&query).observations;
    assert_eq!(
        cells[0].values[0].averaged_values,
        [FactorLevel::from_number(12.0)]
    );
}

#[test]
fn a_window_is_around_each_train_unless_it_names_the_pulses() {
    let session = StoredSession::record(&Scenario::default());
    let mut query = create_query(&["feeder.pulses"]);
    query.window = create_window("feeder", 0, 500);
    assert_eq!(session.list_values(&query), [2.0]);
    query.window = create_window("feeder.pulses", 0, 500);
    assert_eq!(session.list_values(&query), [1.5]);
}

#[test]
fn a_mean_over_trials_has_its_items_only_if_the_statistic_needs_them() {
    let session = StoredSession::record(&Scenario {
        measures: "share = 'odd'".into(),
        ..Scenario::default()
    });
    let mut query = create_query(&["100 * share", "left_lever.latency_s_in_cue", "pellets"]);
    assert!(
        session.observe(&query).observations[0].values[0]
            .averaged_values
            .is_empty()
    );

    query.statistic = Statistic::Median;
    let cells = session.observe(&query).observations;
    assert_eq!(
        cells[0].values[0].averaged_values,
        [100.0, 0.0, 100.0].map(FactorLevel::from_number)
    );
    assert_eq!(
        cells[0].values[1].averaged_values,
        [0.125; 3].map(FactorLevel::from_number)
    );
    assert!(cells[0].values[2].averaged_values.is_empty());
}

#[test]
fn a_variable_divides_time_unless_it_is_hidden() {
    let mut session = StoredSession::record(&Scenario::default());
    let mut query = create_query(&["minutes * 60"]);
    query.factors = vec!["tokens".into()];
    assert_close(&session.list_values(&query), &[10.0, 10.0, 10.0], &query);

    session.hidden_names = vec!["tokens".into()];
    assert_close(&session.list_values(&query), &[30.0], &query);
}

#[test]
fn a_changed_parameter_is_a_level_of_its_own_and_no_operand() {
    let session = StoredSession::record(&Scenario {
        dose_change_ms: Some(12_000),
        ..Scenario::default()
    });
    let mut query = create_query(&["dose * pellets"]);
    query.factors = vec!["dose".into()];
    let cells = session.observe(&query).observations;
    assert_eq!(
        cells[0].factor_levels,
        [FactorLevel::from_word("0.5 then 1")]
    );
    assert!(cells[0].values[0].value.is_nan());
}

#[test]
fn measures_that_each_name_the_last_two_are_evaluated_once() {
    let mut measures = "m0 = 'pellets'\nm1 = 'pellets'\n".to_owned();
    for index in 2..60 {
        measures += &format!("m{index} = '(m{} + m{}) / 2'\n", index - 1, index - 2);
    }
    let session = StoredSession::record(&Scenario {
        measures,
        ..Scenario::default()
    });
    let mut query = create_query(&["m59"]);
    assert_eq!(session.list_values(&query), [6.0]);
    query.trial_filter = Some("m59 == 2".into());
    assert_eq!(session.list_values(&query), [6.0]);
}

#[test]
fn binned_windows_take_no_memory_for_each_event_and_bin() {
    const RESPONSE_COUNT: u64 = 5_000;
    const BIN_COUNT: u64 = 120;
    let session = StoredSession::record(&Scenario {
        trial_count: 1,
        rest_ms: RESPONSE_COUNT * 100,
        press_times_ms: (0..RESPONSE_COUNT).map(|index| index * 100 + 10).collect(),
        ..Scenario::default()
    });
    let mut query = create_query(&["left_lever.responses"]);
    query.window = create_window("left_lever", -6_000, 6_000);
    query.bin_width = Some(Micros::from_millis(100));

    let mut values = Vec::new();
    let allocations = allocation_counter::measure(|| values = session.list_values(&query));
    assert_eq!(values.len() as u64, BIN_COUNT);
    assert_eq!(values[60], 1.0);
    let bytes_per_event_and_bin = allocations.bytes_max / (RESPONSE_COUNT * BIN_COUNT);
    assert!(bytes_per_event_and_bin < 2, "{allocations:?}");
}
