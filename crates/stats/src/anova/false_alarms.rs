//! Measures how often each term and each family of contrasts is significant with no true effect.
//!
//! `OPERANT_SEED_FACTOR` multiplies the number of cohorts, and `--nocapture` prints the rates.

use super::tests::build_factor;
use super::*;
use indexmap::IndexMap;
use operant_random::SeededRng;

const ALPHA: f64 = 0.05;
const MAX_FALSE_ALARM_RATE: f64 = 0.07;
const BASE_COHORT_COUNT: u64 = 100;
/// A short run may exceed `ALPHA` by this many standard errors, even if that is over `MAX_FALSE_ALARM_RATE`.
const STANDARD_ERROR_ALLOWANCE: f64 = 4.0;

/// The size of a cohort.
#[derive(Clone, Copy, Debug)]
struct CohortDimensions {
    group_sizes: [usize; 2],
    session_count: usize,
    /// The number of levels of a second within-subject factor, which is absent if this is 1.
    cue_count: usize,
}

/// The covariance of a subject's values.
#[derive(Clone, Copy, Debug)]
enum Covariance {
    /// Subjects differ only in their means.
    Spherical,
    /// Subjects also differ in their slopes over sessions and in their effects of cue.
    RandomSlopes,
    /// Each session adds a random step, so the last session varies most.
    RandomWalk,
}

/// The pattern of empty cells.
#[derive(Clone, Copy, Debug)]
enum EmptyCells {
    None,
    /// Each cell is empty with probability 1/6.
    Scattered,
    /// A quarter of the subjects stop before a random session in the second half.
    Dropout,
}

/// The number of cohorts in which a test was made, and in which it was significant.
#[derive(Default)]
struct FalseAlarmCounts {
    test_count: u32,
    alarm_count: u32,
}

impl FalseAlarmCounts {
    fn record(&mut self, is_significant: bool) {
        self.test_count += 1;
        self.alarm_count += u32::from(is_significant);
    }

    fn compute_rate(&self) -> f64 {
        f64::from(self.alarm_count) / f64::from(self.test_count)
    }

    fn compute_max_allowed_rate(&self) -> f64 {
        let standard_error = (ALPHA * (1.0 - ALPHA) / f64::from(self.test_count)).sqrt();
        MAX_FALSE_ALARM_RATE.max(ALPHA + STANDARD_ERROR_ALLOWANCE * standard_error)
    }
}

fn simulate_values(
    layout: CohortDimensions,
    covariance: Covariance,
    rng: &mut SeededRng,
) -> Vec<Option<f64>> {
    let mut level = rng.sample_standard_normal();
    let slope = rng.sample_standard_normal();
    let cue_effect = 2.0 * rng.sample_standard_normal();
    let mut values = Vec::new();
    for session in 0..layout.session_count {
        if let Covariance::RandomWalk = covariance {
            level += 2.0 * rng.sample_standard_normal();
        }
        for cue in 0..layout.cue_count {
            let mut value = level + rng.sample_standard_normal();
            if let Covariance::RandomSlopes = covariance {
                value += slope * session as f64 + cue_effect * cue as f64;
            }
            values.push(Some(value));
        }
    }
    values
}

fn remove_values(
    values: &mut [Option<f64>],
    layout: CohortDimensions,
    cells: EmptyCells,
    rng: &mut SeededRng,
) {
    match cells {
        EmptyCells::None => {}
        EmptyCells::Scattered => {
            for value in values {
                if rng.sample_index(6) == 0 {
                    *value = None;
                }
            }
        }
        EmptyCells::Dropout => {
            if rng.sample_index(4) == 0 {
                let missed_count = 1 + rng.sample_index(layout.session_count / 2);
                values[(layout.session_count - missed_count) * layout.cue_count..].fill(None);
            }
        }
    }
}

fn simulate_design(
    layout: CohortDimensions,
    covariance: Covariance,
    empty_cells: EmptyCells,
    seed: u64,
) -> Result<Design, crate::NotFitted> {
    let mut rng = SeededRng::new(seed, "anova", "false alarms");
    let mut subjects = Vec::new();
    for (group, size) in layout.group_sizes.into_iter().enumerate() {
        for _ in 0..size {
            let mut values = simulate_values(layout, covariance, &mut rng);
            remove_values(&mut values, layout, empty_cells, &mut rng);
            subjects.push(Subject {
                name: format!("R{}", subjects.len()),
                group_index: group,
                within_cell_values: values,
            });
        }
    }
    let mut within = vec![build_factor("session", layout.session_count)];
    if layout.cue_count > 1 {
        within.push(build_factor("cue", layout.cue_count));
    }
    Design::new(vec![build_factor("group", 2)], within, subjects)
}

/// Records each term of `design`, and each family as significant if any of its contrasts is.
fn run_and_tally_tests(design: &Design, tallies: &mut IndexMap<String, FalseAlarmCounts>) {
    let Ok(terms) = test_terms(design) else {
        return;
    };
    for test in terms {
        let tally = tallies.entry(format!("term {}", test.term)).or_default();
        tally.record(test.p < ALPHA);
    }
    let contrasts = compute_contrasts(design).unwrap();
    for family in contrasts.chunk_by(Contrast::shares_family) {
        let name = format!("family {} {:?}", family[0].factor, family[0].family);
        let mut p_values = family.iter().filter_map(|contrast| contrast.p_holm);
        let is_significant = p_values.any(|p| p < ALPHA);
        tallies.entry(name).or_default().record(is_significant);
    }
}

fn get_cohort_count() -> u64 {
    match std::env::var("OPERANT_SEED_FACTOR") {
        Ok(factor) => BASE_COHORT_COUNT * factor.parse::<u64>().unwrap(),
        Err(_) => BASE_COHORT_COUNT,
    }
}

/// Prints the rates of one scenario, and returns a line for each that is over its limit.
fn print_rates_and_list_failures(
    layout: CohortDimensions,
    covariance: Covariance,
    cells: EmptyCells,
) -> Vec<String> {
    let cohort_count = get_cohort_count();
    let mut tallies = IndexMap::new();
    for seed in 0..cohort_count {
        if let Ok(design) = simulate_design(layout, covariance, cells, seed) {
            run_and_tally_tests(&design, &mut tallies);
        }
    }
    let mut failures = Vec::new();
    for (name, tally) in tallies {
        let rate = tally.compute_rate();
        let line = format!(
            "{:?} subjects, {covariance:?}, {cells:?}, {name}: {:.1}% of {}",
            layout.group_sizes,
            100.0 * rate,
            tally.test_count
        );
        println!("{line}");
        if rate > tally.compute_max_allowed_rate()
            || u64::from(tally.test_count) < cohort_count * 3 / 4
        {
            failures.push(line);
        }
    }
    failures
}

fn assert_false_alarm_rates(layout: CohortDimensions) {
    let mut failures = Vec::new();
    for covariance in [
        Covariance::Spherical,
        Covariance::RandomSlopes,
        Covariance::RandomWalk,
    ] {
        for cells in [EmptyCells::None, EmptyCells::Scattered, EmptyCells::Dropout] {
            failures.extend(print_rates_and_list_failures(layout, covariance, cells));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn six_subjects_in_three_sessions() {
    assert_false_alarm_rates(CohortDimensions {
        group_sizes: [3, 3],
        session_count: 3,
        cue_count: 1,
    });
}

#[test]
fn sixteen_subjects_in_six_sessions() {
    assert_false_alarm_rates(CohortDimensions {
        group_sizes: [8, 8],
        session_count: 6,
        cue_count: 1,
    });
}

#[test]
fn unequal_groups_with_two_within_subject_factors() {
    assert_false_alarm_rates(CohortDimensions {
        group_sizes: [6, 10],
        session_count: 4,
        cue_count: 2,
    });
}
