//! The oracle for risky choice, with and without losses disguised as wins (LDW), and its tests.

use super::is_plausible_binomial;
use crate::support::edges::{EdgeLog, list_onset_times};
use crate::support::responder::{PolicyContext, Responder};
use crate::support::{
    ExecutionMode, LEVERS, MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture, get_seed_range,
};
use anyhow::{Result, ensure};
use itertools::Itertools;

/// The key lights' device names, indexed by side.
const KEY_LIGHT_NAMES: [&str; 2] = ["left_key", "right_key"];
const FIXED_INTERVAL: u64 = 20 * MICROS_PER_SECOND;
const INTERTRIAL_INTERVAL: u64 = 10 * MICROS_PER_SECOND;
const PULSE_PERIOD: u64 = 300 * MICROS_PER_MS;
const FLASH_WIDTH: u64 = 100 * MICROS_PER_MS;
const SESSION_LENGTH: u64 = 7200 * MICROS_PER_SECOND;
const FORCED_TRIAL_COUNT: usize = 8;
const TRIAL_COUNT: usize = 108;
/// The number of pellets in the largest outcome, which a disguised loss imitates.
const JACKPOT_PELLET_COUNT: u64 = 11;

/// The settings that the oracle depends on.
#[derive(Clone, Copy)]
struct ProcedureSettings {
    /// Whether the outcome with probability `p_loss` is one pellet (P1) or none (P0).
    loss_gives_one_pellet: bool,
    has_losses_disguised_as_wins: bool,
    high_uncertainty_side: usize,
}

/// A completed trial.
#[derive(Debug)]
struct Trial {
    start_time: u64,
    chose_high_uncertainty: bool,
    /// The time of the press that produced the outcome.
    outcome_time: u64,
    pellet_count: u64,
    next_start_time: u64,
}

/// The outputs that the procedure requires. Arrays are indexed by side.
#[derive(Default)]
struct ExpectedOutputs {
    lever_spans: [Vec<(u64, u64)>; 2],
    flash_times: [Vec<u64>; 2],
    pellet_times: Vec<u64>,
    decoy_feeder_pulse_times: Vec<u64>,
}

impl ExpectedOutputs {
    /// Checks that `edges` has these outputs and no others, and that each feeder pulse has a flash.
    fn check_edges(&self, edges: &EdgeLog) -> Result<()> {
        edges.check_pellets_at(&self.pellet_times)?;
        edges.check_pulses_at(
            "decoy_feeder",
            &self.decoy_feeder_pulse_times,
            50 * MICROS_PER_MS,
        )?;
        let mut flash_onsets = Vec::new();
        for side in 0..2 {
            edges.check_on_exactly_during(LEVERS[side], &self.lever_spans[side])?;
            edges.check_pulses_at(KEY_LIGHT_NAMES[side], &self.flash_times[side], FLASH_WIDTH)?;
            flash_onsets.extend(list_onset_times(&edges.outputs, KEY_LIGHT_NAMES[side]));
        }
        let feeders = ["feeder", "decoy_feeder"];
        edges.check_other_outputs_unchanged(&[LEVERS, KEY_LIGHT_NAMES, feeders].concat())?;

        flash_onsets.sort();
        for feeder in feeders {
            for time in list_onset_times(&edges.outputs, feeder) {
                ensure!(
                    flash_onsets.binary_search(&time).is_ok(),
                    "no flash starts with the {feeder} pulse at {time}"
                );
            }
        }
        Ok(())
    }
}

fn list_pulse_times(start_time: u64, count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(move |index| start_time + index * PULSE_PERIOD)
}

/// Returns the start of the next trial, which is one intertrial interval after the last flash.
fn compute_next_start_time(outcome_time: u64, flash_count: u64) -> u64 {
    let outcome_duration = match flash_count {
        0 => 0,
        _ => (flash_count - 1) * PULSE_PERIOD + FLASH_WIDTH,
    };
    outcome_time + outcome_duration + INTERTRIAL_INTERVAL
}

impl ProcedureSettings {
    /// Takes the settings from bits 2 to 4 of `seed`. Bits 0 and 1 select the execution mode.
    fn for_seed(seed: u64) -> Self {
        Self {
            loss_gives_one_pellet: seed & 4 != 0,
            has_losses_disguised_as_wins: seed & 8 != 0,
            high_uncertainty_side: usize::from(seed & 16 == 0),
        }
    }

    fn create_fixture(self, p_loss: f64, seed: u64) -> SessionFixture {
        let settings: [&str; 4] = [
            &format!("condition=P{}", u8::from(self.loss_gives_one_pellet)),
            &format!("ldw={}", self.has_losses_disguised_as_wins),
            &format!("swap_sides={}", self.high_uncertainty_side == 0),
            &format!("p_loss={p_loss}"),
        ];
        SessionFixture::new("risky_choice", &settings, seed)
    }

    /// Checks `edges` against the procedure, and returns the completed trials.
    fn check_session(self, edges: &EdgeLog) -> Result<Vec<Trial>> {
        let all_presses = edges.list_lever_presses().into_iter();
        let mut presses = all_presses.filter(|&(time, _)| time < SESSION_LENGTH);
        let pellet_times = edges.list_pellet_times();
        let mut expected = ExpectedOutputs::default();
        let mut trials = Vec::new();
        let mut start_time = 0;

        while trials.len() < TRIAL_COUNT && start_time < SESSION_LENGTH {
            let is_free_trial = trials.len() >= FORCED_TRIAL_COUNT;
            let forced_side = usize::from(
                edges.is_output_on(LEVERS[1], start_time + edges.max_allowed_latency_us),
            );
            let (choice_time, chosen_side) = presses
                .find(|&(time, side)| time >= start_time && (is_free_trial || side == forced_side))
                .unwrap_or((SESSION_LENGTH, forced_side));
            if is_free_trial {
                expected.lever_spans[1 - chosen_side].push((start_time, choice_time));
            }

            let outcome_press = presses
                .find(|&(time, side)| side == chosen_side && time >= choice_time + FIXED_INTERVAL);
            let Some((outcome_time, _)) = outcome_press else {
                expected.lever_spans[chosen_side].push((start_time, SESSION_LENGTH));
                break;
            };
            expected.lever_spans[chosen_side].push((start_time, outcome_time));

            let chose_high_uncertainty = chosen_side == self.high_uncertainty_side;
            let outcome_window = outcome_time..outcome_time + INTERTRIAL_INTERVAL;
            let pellet_count = pellet_times
                .iter()
                .filter(|time| outcome_window.contains(time))
                .count() as u64;
            let valid_counts: &[u64] = if chose_high_uncertainty {
                &[0, 1, JACKPOT_PELLET_COUNT]
            } else {
                &[2, 4]
            };
            ensure!(
                valid_counts.contains(&pellet_count),
                "the press at {outcome_time} gave {pellet_count} pellets"
            );

            let decoy_count = if chose_high_uncertainty && self.has_losses_disguised_as_wins {
                JACKPOT_PELLET_COUNT
            } else {
                0
            };
            let flash_count = pellet_count.max(decoy_count);
            expected
                .pellet_times
                .extend(list_pulse_times(outcome_time, pellet_count));
            expected
                .decoy_feeder_pulse_times
                .extend(list_pulse_times(outcome_time, decoy_count));
            expected.flash_times[chosen_side].extend(list_pulse_times(outcome_time, flash_count));

            let next_start_time = compute_next_start_time(outcome_time, flash_count);
            trials.push(Trial {
                start_time,
                chose_high_uncertainty,
                outcome_time,
                pellet_count,
                next_start_time,
            });
            start_time = next_start_time;
        }
        expected.check_edges(edges)?;
        self.check_forced_outcomes(&trials)?;
        Ok(trials)
    }

    /// Checks that the forced trials at the start of `trials` give each of four outcomes twice.
    fn check_forced_outcomes(self, trials: &[Trial]) -> Result<()> {
        let mut outcomes = list_forced_outcomes(trials);
        outcomes.sort();
        let loss = u64::from(!self.loss_gives_one_pellet);
        ensure!(
            outcomes
                == [
                    loss,
                    loss,
                    2,
                    2,
                    4,
                    4,
                    JACKPOT_PELLET_COUNT,
                    JACKPOT_PELLET_COUNT
                ],
            "the forced trials gave {outcomes:?}"
        );
        Ok(())
    }

    /// Checks the frequency of each outcome in `free_trials` against its probability.
    fn check_outcome_frequencies(self, free_trials: &[Trial], p_loss: f64) -> Result<()> {
        let (high_uncertainty, low_uncertainty): (Vec<_>, Vec<_>) = free_trials
            .iter()
            .partition(|trial| trial.chose_high_uncertainty);
        let loss_size = u64::from(self.loss_gives_one_pellet);
        let p_other = (1.0 - p_loss) / 2.0;
        check_outcome_frequency(&high_uncertainty, loss_size, p_loss)?;
        check_outcome_frequency(&high_uncertainty, 1 - loss_size, p_other)?;
        check_outcome_frequency(&high_uncertainty, JACKPOT_PELLET_COUNT, p_other)?;
        check_outcome_frequency(&low_uncertainty, 2, 0.5)
    }
}

fn check_outcome_frequency(trials: &[&Trial], pellet_count: u64, probability: f64) -> Result<()> {
    let trial_count = trials.len();
    let match_count = trials
        .iter()
        .filter(|trial| trial.pellet_count == pellet_count)
        .count();
    ensure!(
        trial_count > 500 && is_plausible_binomial(match_count, trial_count, probability),
        "{match_count} of {trial_count} trials gave {pellet_count} pellets"
    );
    Ok(())
}

fn list_forced_outcomes(trials: &[Trial]) -> Vec<u64> {
    trials
        .iter()
        .take(FORCED_TRIAL_COUNT)
        .map(|trial| trial.pellet_count)
        .collect()
}

/// The part of a trial that the boundary responder has reached.
#[derive(Clone, Copy)]
enum TrialPhase {
    Choice { start_time: u64 },
    Interval { end_time: u64, side: usize },
    Outcome { outcome_time: u64, side: usize },
}

impl TrialPhase {
    /// Returns the phase that follows a press on `press_side` at `press_time`.
    fn apply_press(self, press_time: u64, press_side: usize, context: &PolicyContext) -> Self {
        let edges = context.observed_edges;
        match self {
            Self::Choice { start_time }
                if press_time >= start_time
                    && edges.is_output_on(LEVERS[press_side], context.earliest_press_us) =>
            {
                Self::Interval {
                    end_time: press_time + FIXED_INTERVAL,
                    side: press_side,
                }
            }
            Self::Interval { end_time, side } if press_side == side && press_time >= end_time => {
                Self::Outcome {
                    outcome_time: press_time,
                    side,
                }
            }
            _ => self,
        }
    }
}

/// Creates a responder that presses either lever within 1 µs of the start of each trial and of the
/// end of each fixed interval.
pub fn create_boundary_responder(seed: u64) -> Responder {
    let mut phase = TrialPhase::Choice { start_time: 0 };
    let mut previous_press = None;

    Responder::new(seed, move |context: &mut PolicyContext| {
        if let Some((time, side)) = previous_press {
            phase = phase.apply_press(time, side, context);
        }
        // The longest train of flashes is over 4 s after the outcome.
        if let TrialPhase::Outcome { outcome_time, side } = phase
            && context.earliest_press_us >= outcome_time + 4 * MICROS_PER_SECOND
        {
            let flash_times =
                list_onset_times(&context.observed_edges.outputs, KEY_LIGHT_NAMES[side]);
            let flash_count = flash_times
                .iter()
                .filter(|&&time| time >= outcome_time)
                .count();
            let start_time = compute_next_start_time(outcome_time, flash_count as u64);
            phase = TrialPhase::Choice { start_time };
        }

        previous_press = match phase {
            TrialPhase::Choice { start_time } => {
                let time = context.draw_time_near(start_time);
                Some((time, context.draw_below(2) as usize))
            }
            TrialPhase::Interval { end_time, side } => {
                let time = context.draw_time_near(end_time);
                let press_side = if context.draw_one_in(6) {
                    1 - side
                } else {
                    side
                };
                Some((time, press_side))
            }
            TrialPhase::Outcome { .. } => None,
        };
        previous_press
    })
}

/// Returns the row of `trials.csv` for the trial at `index`, given all magazine `entry_times`.
fn format_trial_row(
    procedure: ProcedureSettings,
    index: usize,
    trial: &Trial,
    entry_times: &[u64],
) -> String {
    let collection_window = trial.outcome_time..trial.next_start_time;
    let latency_s = match entry_times
        .iter()
        .find(|time| collection_window.contains(time))
    {
        Some(time) => ((time - trial.outcome_time) as f64 / 1e6).to_string(),
        None => String::new(),
    };
    format!(
        "rat,day,{number},{start_s:.6},{forced},{choice},{reward},P{condition},0.5,{latency_s}",
        number = index + 1,
        start_s = trial.start_time as f64 / 1e6,
        forced = u8::from(index < FORCED_TRIAL_COUNT),
        choice = u8::from(trial.chose_high_uncertainty),
        reward = trial.pellet_count,
        condition = u8::from(procedure.loss_gives_one_pellet),
    )
}

#[test]
fn random_presses_satisfy_the_oracle_and_match_the_trial_table() {
    for seed in get_seed_range(32) {
        let procedure = ProcedureSettings::for_seed(seed);
        let fixture = procedure.create_fixture(0.5, seed);
        let max_pause = (2 + seed % 3 * 4) * MICROS_PER_SECOND;
        let responder = Responder::with_random_presses(seed, 0..max_pause);

        let session =
            fixture.run_session_and_verify_replay(ExecutionMode::for_seed(seed), responder);

        let trials = procedure
            .check_session(&session.edges)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let table = session.build_trials_csv();
        let mut rows = table.lines();
        let expected_header =
            "subject,session,trial,time_s,forced,choice,reward,condition,probability,latency_s";
        assert_eq!(rows.next(), Some(expected_header));
        let entry_times = list_onset_times(&session.edges.inputs, "magazine");
        for (index, (row, trial)) in rows.zip_eq(&trials).enumerate() {
            assert_eq!(row, format_trial_row(procedure, index, trial, &entry_times));
        }
        let summary = session.build_summary();
        assert_eq!(summary.trial_count as usize, trials.len());
        assert_eq!(
            summary.pellet_count as usize,
            session.edges.list_pellet_times().len()
        );
    }
}

#[test]
fn presses_within_a_microsecond_of_each_deadline_satisfy_the_oracle() {
    let mut forced_orders = Vec::new();
    for seed in get_seed_range(32) {
        let procedure = ProcedureSettings::for_seed(seed);
        let fixture = procedure.create_fixture(0.5, seed);

        let session = fixture.run_session_and_verify_replay(
            ExecutionMode::for_seed(seed),
            create_boundary_responder(seed),
        );

        let trials = procedure
            .check_session(&session.edges)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(trials.len(), TRIAL_COUNT);
        forced_orders.push(list_forced_outcomes(&trials));
    }
    assert!(
        forced_orders.iter().unique().count() >= 30,
        "forced trials are not shuffled"
    );
}

#[test]
fn session_with_slow_responding_ends_at_two_hours() {
    for seed in get_seed_range(12) {
        let procedure = ProcedureSettings::for_seed(seed);
        let fixture = procedure.create_fixture(0.5, seed);
        let responder = Responder::with_random_presses(seed, 0..70 * MICROS_PER_SECOND);

        let session =
            fixture.run_session_and_verify_replay(ExecutionMode::for_seed(seed), responder);

        assert!(procedure.check_session(&session.edges).unwrap().len() < TRIAL_COUNT);
        assert_eq!(session.build_summary().duration_s, 7200.0);
    }
}

#[test]
fn outcome_frequencies_match_their_probabilities() {
    const SEEDS_PER_CASE: u64 = 20;
    let mut first_seed = 0;
    for is_p1 in [false, true] {
        for p_loss in [0.1, 0.5, 0.9] {
            let procedure = ProcedureSettings {
                loss_gives_one_pellet: is_p1,
                has_losses_disguised_as_wins: false,
                high_uncertainty_side: 1,
            };
            let other_condition = ProcedureSettings {
                loss_gives_one_pellet: !is_p1,
                ..procedure
            };

            let mut free_trials = Vec::new();
            for seed in first_seed..first_seed + SEEDS_PER_CASE {
                let fixture = procedure.create_fixture(p_loss, seed);
                let session = fixture.run_session_and_verify_replay(
                    ExecutionMode::Simulator,
                    create_boundary_responder(seed),
                );
                let mut trials = procedure.check_session(&session.edges).unwrap();
                free_trials.extend(trials.split_off(FORCED_TRIAL_COUNT));
            }
            first_seed += SEEDS_PER_CASE;

            procedure
                .check_outcome_frequencies(&free_trials, p_loss)
                .unwrap();
            // The sample is large enough to reject a wrong probability or condition.
            assert!(
                procedure
                    .check_outcome_frequencies(&free_trials, 0.35)
                    .is_err()
            );
            assert!(
                other_condition
                    .check_outcome_frequencies(&free_trials, p_loss)
                    .is_err()
            );
        }
    }
}

#[test]
fn oracle_rejects_each_protocol_mutation() {
    let mutations = [
        (r#""20 s""#, r#""19.999999 s""#),
        (r#""20 s""#, r#""20.000001 s""#),
        (r#""10 s""#, r#""9.999999 s""#),
        (r#""10 s""#, r#""10.000001 s""#),
        (r#""0.1 s""#, r#""0.100001 s""#),
        (r#""300 ms""#, r#""301 ms""#),
        ("11 if ldw", "10 if ldw"),
        ("ldw and lever == hu", "ldw"),
        (r#"["hu", "1 if"#, r#"["hu", "0 if"#),
        ("hu_light if lever == hu", "hu_light if lever == lu"),
        ("free_trials = 100", "free_trials = 99"),
        ("free_trials = 100", "free_trials = 101"),
        (
            "[states.interval]\nhold = [\"lever\"]",
            "[states.interval]\nhold = [\"lu\", \"hu\"]",
        ),
    ];
    let procedure = ProcedureSettings {
        loss_gives_one_pellet: false,
        has_losses_disguised_as_wins: true,
        high_uncertainty_side: 1,
    };
    let fixture = procedure.create_fixture(0.5, 1);
    let baseline = fixture
        .run_session_and_verify_replay(ExecutionMode::Simulator, create_boundary_responder(1));
    procedure.check_session(&baseline.edges).unwrap();

    for (original, replacement) in mutations {
        let mutant = fixture.clone().with_protocol_edit(original, replacement);

        let session = mutant
            .run_session_and_verify_replay(ExecutionMode::Simulator, create_boundary_responder(1));

        assert!(
            procedure.check_session(&session.edges).is_err(),
            "the oracle accepted `{replacement}` instead of `{original}`"
        );
    }
}
