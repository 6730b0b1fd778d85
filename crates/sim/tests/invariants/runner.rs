//! Runs a property on many seeds, and counts the cases that it checked.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering};

const BASE_SEED_COUNT: u64 = 20;

/// The number of times that each kind of case was checked.
#[derive(Default)]
pub(crate) struct Coverage {
    counts: BTreeMap<&'static str, usize>,
}

impl Coverage {
    /// Counts one occurrence of `case`.
    pub(crate) fn record(&mut self, case: &'static str) {
        *self.counts.entry(case).or_default() += 1;
    }

    /// Returns the number of occurrences of `case`.
    pub(crate) fn get_count(&self, case: &str) -> usize {
        self.counts.get(case).copied().unwrap_or(0)
    }

    /// Panics unless each of `cases` has occurred.
    pub(crate) fn assert_occurred(&self, cases: &[&str]) {
        for case in cases {
            assert!(self.get_count(case) > 0, "no seed had the case `{case}`");
        }
    }

    fn merge(&mut self, other: Self) {
        for (case, count) in other.counts {
            *self.counts.entry(case).or_default() += count;
        }
    }
}

/// Calls `check_seed` with each seed, and prints the coverage. Panics if any call does.
pub(crate) fn check_seeds(property: &str, check_seed: fn(u64) -> Coverage) -> Coverage {
    let seeds = match read_variable("OPERANT_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..BASE_SEED_COUNT * read_variable("OPERANT_SEED_FACTOR").unwrap_or(1),
    };
    // Each thread loops over seeds. With a parallel iterator, a thread that waits inside the lab's
    // own parallel code would steal another seed, and the stack would have no bound.
    let next_seed = AtomicU64::new(seeds.start);
    let results = rayon::broadcast(|_| run_worker(&next_seed, seeds.end, check_seed));

    let mut coverage = Coverage::default();
    for result in results {
        match result {
            Ok(worker_coverage) => coverage.merge(worker_coverage),
            Err(seed) => panic!("{property} failed; reproduce it with OPERANT_SEED={seed}"),
        }
    }
    let seed_count = seeds.end - seeds.start;
    println!(
        "{property}: {seed_count} seeds; cases: {:#?}",
        coverage.counts
    );
    coverage
}

/// Checks seeds until `next_seed` reaches `end`. Returns a seed that fails, and stops all workers.
fn run_worker(
    next_seed: &AtomicU64,
    end: u64,
    check_seed: fn(u64) -> Coverage,
) -> Result<Coverage, u64> {
    let mut coverage = Coverage::default();
    loop {
        let seed = next_seed.fetch_add(1, Ordering::Relaxed);
        if seed >= end {
            return Ok(coverage);
        }
        let Ok(seed_coverage) = catch_unwind(|| check_seed(seed)) else {
            next_seed.store(end, Ordering::Relaxed);
            return Err(seed);
        };
        coverage.merge(seed_coverage);
    }
}

fn read_variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    match text.parse() {
        Ok(value) => Some(value),
        Err(error) => panic!("{name} is {text:?}: {error}"),
    }
}
