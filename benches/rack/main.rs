//! Benchmarks the daemon under load, beside a bare echo on the same pseudo-terminals.
//!
//! `cargo bench --bench rack [latency] [idle] [flood] [wide] [yoke]` runs the named benchmarks, or
//! all of them, and fails if a result is outside its limit.

#![allow(unreachable_pub, reason = "nothing links against this binary")]

mod boards;
mod echo;
mod lab;
mod process;
mod terminal;

use anyhow::{Result, ensure};
use boards::{VirtualBoards, generate_presses};
use lab::{Lab, LeverFilters};
use operant_board::Micros;
use process::ChildProcess;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

const CHAMBER_COUNT: usize = 24;
const WIDE_CHAMBER_COUNT: usize = 64;
/// The number of turns that the daemon and the echo each take in the latency benchmark.
const TURN_COUNT: usize = 6;
const TURN_DURATION: Micros = Micros::from_secs(5);
/// How long sessions continue after the last scripted edge, so that the daemon receives it.
const DRAIN_DURATION: Duration = Duration::from_millis(200);

/// The input that each chamber generates.
#[derive(Clone, Copy)]
struct Load {
    edges_per_second: u64,
    lever_filters: LeverFilters,
    /// How long a board gathers events before it sends them.
    batch_interval: Duration,
}

const ORDINARY_LOAD: Load = Load {
    edges_per_second: 10,
    lever_filters: LeverFilters::Default,
    batch_interval: Duration::ZERO,
};
const FLOOD_LOAD: Load = Load {
    edges_per_second: 2000,
    lever_filters: LeverFilters::Shortened,
    // USB gathers a busy board's events into one packet a millisecond.
    batch_interval: Duration::from_millis(1),
};

struct Benchmark {
    /// The command-line argument that selects this benchmark.
    name: &'static str,
    run: fn() -> Result<()>,
}

const BENCHMARKS: [Benchmark; 5] = [
    Benchmark {
        name: "latency",
        run: check_latency,
    },
    Benchmark {
        name: "idle",
        run: check_resource_usage,
    },
    Benchmark {
        name: "yoke",
        run: check_yoke_lag,
    },
    Benchmark {
        name: "flood",
        run: || check_no_edge_is_lost(CHAMBER_COUNT, FLOOD_LOAD),
    },
    Benchmark {
        name: "wide",
        run: || check_no_edge_is_lost(WIDE_CHAMBER_COUNT, ORDINARY_LOAD),
    },
];

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let [subcommand, ports @ ..] = &arguments[..]
        && subcommand == echo::SUBCOMMAND
    {
        return echo::serve_ports(ports);
    }

    let mut failures = Vec::new();
    for Benchmark { name, run } in BENCHMARKS {
        let is_selected = arguments.is_empty() || arguments.iter().any(|argument| argument == name);
        if is_selected && let Err(error) = run() {
            failures.push(format!("{name}: {error:#}"));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

struct LatencySummary {
    median_micros: f64,
    p99_micros: f64,
    sample_count: usize,
}

impl LatencySummary {
    /// Summarises `samples`. Panics if it is empty.
    fn from_samples(mut samples: Vec<Duration>) -> Self {
        samples.sort();
        Self {
            median_micros: get_percentile_micros(&samples, 50),
            p99_micros: get_percentile_micros(&samples, 99),
            sample_count: samples.len(),
        }
    }

    fn print_row(&self, label: &str) {
        println!(
            "  {label:<7} median {:6.1} µs  p99 {:6.1} µs  of {}",
            self.median_micros, self.p99_micros, self.sample_count
        );
    }
}

fn get_percentile_micros(sorted_samples: &[Duration], percent: usize) -> f64 {
    sorted_samples[sorted_samples.len() * percent / 100].as_secs_f64() * 1e6
}

/// Compares the daemon's round trips with the echo's.
///
/// The two take turns. In every turn, a daemon is fitting models to a subject's 70 sessions.
fn check_latency() -> Result<()> {
    const MAX_MEDIAN_RATIO: f64 = 1.5;
    const MAX_P99_RATIO: f64 = 2.0;

    let lab = Lab::new(CHAMBER_COUNT, ORDINARY_LOAD.lever_filters)?;
    lab.simulate_fit_history()?;
    let mut daemon_round_trips = Vec::new();
    let mut echo_round_trips = Vec::new();
    let mut fit_count = 0;
    let mut has_realtime_priority = true;
    for _ in 0..TURN_COUNT {
        let daemon = lab.start_daemon(CHAMBER_COUNT)?;
        fit_count += run_while_fitting(&lab, || {
            let boards = run_sessions(&lab, ORDINARY_LOAD, TURN_DURATION)?;
            daemon_round_trips.extend(boards.round_trips);
            Ok(())
        })?;
        has_realtime_priority &= lab.get_status()?.has_realtime_priority;
        drop(daemon);

        // This daemon only runs the fits, and leaves the terminals to the echo.
        let daemon = lab.start_daemon(0)?;
        fit_count += run_while_fitting(&lab, || {
            echo_round_trips.extend(echo::measure_round_trips(
                &lab.terminals,
                ORDINARY_LOAD.edges_per_second,
                TURN_DURATION,
            )?);
            Ok(())
        })?;
        has_realtime_priority &= lab.get_status()?.has_realtime_priority;
        drop(daemon);
    }

    println!(
        "round trips with {CHAMBER_COUNT} chambers, while {fit_count} closes were fitted \
         (real-time priority: {has_realtime_priority})"
    );
    let daemon_latency = LatencySummary::from_samples(daemon_round_trips);
    let echo_latency = LatencySummary::from_samples(echo_round_trips);
    daemon_latency.print_row("daemon");
    echo_latency.print_row("echo");
    let median_ratio = daemon_latency.median_micros / echo_latency.median_micros;
    let p99_ratio = daemon_latency.p99_micros / echo_latency.p99_micros;
    println!("  ratio   median {median_ratio:6.2}     p99 {p99_ratio:6.2}");
    ensure!(
        median_ratio <= MAX_MEDIAN_RATIO && p99_ratio <= MAX_P99_RATIO,
        "the limits are {MAX_MEDIAN_RATIO} at the median and {MAX_P99_RATIO} at p99"
    );
    Ok(())
}

/// Calls `measure` while another thread keeps the daemon fitting, and returns the number of fits.
fn run_while_fitting(lab: &Lab, measure: impl FnOnce() -> Result<()>) -> Result<u32> {
    let should_stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let fit_thread = scope.spawn(|| lab.trigger_fits_until(&should_stop));
        let result = measure();
        should_stop.store(true, Ordering::Relaxed);
        result?;
        fit_thread.join().expect("the fit thread does not panic")
    })
}

/// Checks the time from the onset of a master's feeder to the onset of its yoked partner's.
fn check_yoke_lag() -> Result<()> {
    const PAIR_COUNT: usize = 4;
    const SESSION_DURATION: Duration = Duration::from_secs(120);
    const MAX_P99_MILLIS: f64 = 2.0;

    let chamber_count = 2 * PAIR_COUNT;
    let lab = Lab::new(chamber_count, LeverFilters::Default)?;
    let _daemon = lab.start_daemon(chamber_count)?;
    let mut boards = VirtualBoards::new(vec![Vec::new(); chamber_count]);
    boards.serve_during(&lab.terminals, Duration::ZERO, || {
        lab.start_yoked_pairs()?;
        thread::sleep(SESSION_DURATION);
        lab.stop_all_sessions()
    })?;

    let mut lags = Vec::new();
    let (pairs, _) = boards.feeder_onsets.as_chunks();
    for [master_onsets, yoked_onsets] in pairs {
        ensure!(
            master_onsets.len() == yoked_onsets.len(),
            "a master's pellet count is {}, but its yoked partner's is {}",
            master_onsets.len(),
            yoked_onsets.len()
        );
        for (&master_onset, &yoked_onset) in master_onsets.iter().zip(yoked_onsets) {
            lags.push(yoked_onset - master_onset);
        }
    }
    let lag = LatencySummary::from_samples(lags);
    println!(
        "{PAIR_COUNT} yoked pairs: lag median {:.0} µs, p99 {:.0} µs, of {}",
        lag.median_micros, lag.p99_micros, lag.sample_count
    );
    ensure!(
        lag.p99_micros < MAX_P99_MILLIS * 1000.0,
        "the limit is {MAX_P99_MILLIS} ms at p99"
    );
    Ok(())
}

struct ResourceUsage {
    /// The CPU time, as a percentage of one core.
    cpu_percent: f64,
    peak_megabytes: f64,
}

/// Sleeps for `duration`, and returns the CPU usage of `process` in that time and its peak memory.
fn measure_resource_usage(process: &ChildProcess, duration: Duration) -> Result<ResourceUsage> {
    let cpu_time_before = process.read_cpu_time()?;
    thread::sleep(duration);
    let cpu_time = process.read_cpu_time()? - cpu_time_before;
    Ok(ResourceUsage {
        cpu_percent: cpu_time.div_duration_f64(duration) * 100.0,
        peak_megabytes: process.read_peak_megabytes()?,
    })
}

/// Checks the daemon's CPU and memory usage under the ordinary load.
fn check_resource_usage() -> Result<()> {
    const DURATION: Micros = Micros::from_secs(20);
    const MAX_CPU_PERCENT: f64 = 5.0;
    const MAX_MEGABYTES: f64 = 50.0;

    let lab = Lab::new(CHAMBER_COUNT, ORDINARY_LOAD.lever_filters)?;
    let daemon = lab.start_daemon(CHAMBER_COUNT)?;
    let (_boards, usage) = run_sessions_and_measure(&lab, ORDINARY_LOAD, DURATION, || {
        measure_resource_usage(&daemon, DURATION.into())
    })?;

    println!(
        "{CHAMBER_COUNT} chambers at {} edges/s: {:.1}% of a core, {:.1} MB",
        ORDINARY_LOAD.edges_per_second, usage.cpu_percent, usage.peak_megabytes
    );
    ensure!(
        usage.cpu_percent < MAX_CPU_PERCENT && usage.peak_megabytes < MAX_MEGABYTES,
        "the limits are {MAX_CPU_PERCENT}% and {MAX_MEGABYTES} MB"
    );
    Ok(())
}

/// Checks that the daemon logs every edge from `chamber_count` chambers under `load`, with no gap.
fn check_no_edge_is_lost(chamber_count: usize, load: Load) -> Result<()> {
    const DURATION: Micros = Micros::from_secs(10);

    let lab = Lab::new(chamber_count, load.lever_filters)?;
    let daemon = lab.start_daemon(chamber_count)?;
    let boards = run_sessions(&lab, load, DURATION)?;

    let logged = lab.count_inputs_and_gaps()?;
    let cpu_percent = daemon.read_cpu_time()?.div_duration_f64(DURATION.into()) * 100.0;
    println!(
        "{chamber_count} chambers at {} edges/s: {} of {} edges logged, {} gaps, \
         {cpu_percent:.0}% of a core",
        load.edges_per_second, logged.input_count, boards.scripted_edge_count, logged.gap_count
    );
    ensure!(
        logged.input_count == boards.scripted_edge_count && logged.gap_count == 0,
        "every edge must be logged, with no gap"
    );
    Ok(())
}

/// Runs a session in each chamber under `load` for `duration`, and returns the boards.
fn run_sessions(lab: &Lab, load: Load, duration: Micros) -> Result<VirtualBoards> {
    let (boards, ()) = run_sessions_and_measure(lab, load, duration, || Ok(()))?;
    Ok(boards)
}

/// Does what [`run_sessions`] does, and also calls `measure` once every session has started.
fn run_sessions_and_measure<T>(
    lab: &Lab,
    load: Load,
    duration: Micros,
    measure: impl FnOnce() -> Result<T>,
) -> Result<(VirtualBoards, T)> {
    let mut scripts = Vec::new();
    for _ in &lab.terminals {
        scripts.push(generate_presses(load.edges_per_second, duration));
    }
    let mut boards = VirtualBoards::new(scripts);
    let measurement = boards.serve_during(&lab.terminals, load.batch_interval, || {
        lab.start_all_sessions()?;
        let end_time = Instant::now() + Duration::from(duration) + DRAIN_DURATION;
        let measurement = measure()?;
        thread::sleep(end_time.saturating_duration_since(Instant::now()));
        lab.stop_all_sessions()?;
        Ok(measurement)
    })?;
    Ok((boards, measurement))
}
