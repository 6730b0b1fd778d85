//! Runs a UF2 file on an emulated Pico.
//!
//!     operant-emulator FILE [--edges N] [--only TRIAL]    measures it, and fails on a miss
//!     operant-emulator FILE --link PATH [--loop] [--bare] serves it behind a pseudo-terminal

mod host;
mod measurement;
mod pico;
mod safety;
mod serve;
mod sound;
mod stamps;
mod timing;

use anyhow::{Context, Result, ensure};
use measurement::Measurement;
use pico::{BoardModel, Pico};
use safety::FanJumper;
use serve::InputSource;
use std::path::{Path, PathBuf};
use std::thread;

const DEFAULT_EDGE_COUNT: usize = 10_000;
const MIN_EDGE_COUNT: usize = 100;

/// A scenario that is run once on a new board of each of its models.
struct Trial {
    name: &'static str,
    models: &'static [BoardModel],
    /// Takes the board and the value of `--edges`.
    run: fn(Pico, usize) -> Result<Vec<Measurement>>,
}

const BOTH_MODELS: &[BoardModel] = &[BoardModel::Pcb, BoardModel::Bare];
const TRIALS: &[Trial] = &[
    Trial {
        name: "Safe levels",
        models: BOTH_MODELS,
        run: |pico, _| safety::measure_safe_levels(pico, FanJumper::Absent),
    },
    Trial {
        name: "Safe levels, with the fan jumper",
        models: &[BoardModel::Bare],
        run: |pico, _| safety::measure_safe_levels(pico, FanJumper::Fitted),
    },
    Trial {
        name: "The cut-off",
        models: &[BoardModel::Pcb],
        run: |pico, _| safety::measure_cut_off(pico),
    },
    Trial {
        name: "Flashing",
        models: BOTH_MODELS,
        run: |pico, _| safety::measure_flash_requests(pico),
    },
    Trial {
        name: "Sound",
        models: &[BoardModel::Pcb],
        run: |pico, _| sound::measure_sounds(pico),
    },
    Trial {
        name: "A chattering input beside a sound one",
        models: BOTH_MODELS,
        run: |pico, _| timing::measure_chatter(pico),
    },
    Trial {
        name: "2,000 edges a second",
        models: BOTH_MODELS,
        run: timing::measure_sustained_load,
    },
    Trial {
        name: "Reactions, spike filter off",
        models: BOTH_MODELS,
        run: |pico, edge_count| timing::measure_reactions(pico, 0, edge_count),
    },
    Trial {
        name: "Reactions, spike filter 500 µs",
        models: BOTH_MODELS,
        run: |pico, edge_count| timing::measure_reactions(pico, 500, edge_count),
    },
];

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let link_path: Option<PathBuf> = arguments.opt_value_from_str("--link")?;
    let edge_count = arguments
        .opt_value_from_str("--edges")?
        .unwrap_or(DEFAULT_EDGE_COUNT);
    let name_filter: String = arguments.opt_value_from_str("--only")?.unwrap_or_default();
    let input_source = if arguments.contains("--loop") {
        InputSource::Loopback
    } else {
        InputSource::SimulatedAnimal
    };
    let model = if arguments.contains("--bare") {
        BoardModel::Bare
    } else {
        BoardModel::Pcb
    };
    let image_path: PathBuf = arguments.free_from_str().context("name a UF2 file")?;
    let unknown_arguments = arguments.finish();
    ensure!(
        unknown_arguments.is_empty(),
        "unknown arguments {unknown_arguments:?}"
    );
    ensure!(
        image_path.is_file(),
        "there is no file {}",
        image_path.display()
    );
    ensure!(
        edge_count >= MIN_EDGE_COUNT,
        "--edges is {edge_count}; give {MIN_EDGE_COUNT} or more"
    );
    match link_path {
        Some(link_path) => serve::serve_board(
            Pico::power_on(&image_path, model)?,
            &link_path,
            input_source,
        ),
        None => run_trials(&image_path, edge_count, &name_filter),
    }
}

/// Runs in parallel the trials whose titles contain `name_filter`, and prints their results in
/// order. Fails if no title matches, a trial fails, or a measurement exceeds its limit.
fn run_trials(image_path: &Path, edge_count: usize, name_filter: &str) -> Result<()> {
    thread::scope(|scope| {
        let mut running = Vec::new();
        for trial in TRIALS {
            for &model in trial.models {
                let title = format!("{model:?}: {}", trial.name);
                if title.contains(name_filter) {
                    let handle = scope
                        .spawn(move || (trial.run)(Pico::power_on(image_path, model)?, edge_count));
                    running.push((title, handle));
                }
            }
        }
        ensure!(
            !running.is_empty(),
            "no trial's name contains {name_filter:?}"
        );

        let mut failure_count = 0;
        for (title, handle) in running {
            println!("{title}");
            failure_count += print_result(handle.join().expect("a trial panicked"));
        }
        ensure!(
            failure_count == 0,
            "{failure_count} of the checks failed; see MISSED and FAILED above"
        );
        Ok(())
    })
}

/// Prints a trial's measurements or its error, and returns the number of failures.
fn print_result(result: Result<Vec<Measurement>>) -> usize {
    match result {
        Ok(measurements) => {
            for measurement in &measurements {
                println!("{measurement}");
            }
            measurements
                .iter()
                .filter(|measurement| !measurement.is_within_limit())
                .count()
        }
        Err(error) => {
            println!("  FAILED: {error:#}");
            1
        }
    }
}
