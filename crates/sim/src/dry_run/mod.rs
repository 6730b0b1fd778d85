//! Runs a protocol in virtual time, to find the mistakes that show only when it runs.
//!
//! The seed and the budget are fixed, so a file gets the same report on every machine.

mod outcome;
mod rapid_responder;

use crate::{
    AnimalParameters, InputScript, InputSource, VirtualAnimal, simulate_session_with_budget,
};
use anyhow::Result;
use operant_board::{InputSet, Micros};
use operant_protocol::Program;
use operant_protocol::engine::{MasterEvent, SessionConfig, SessionLimits, YokeSource};
use operant_session::log::{ProgramSource, format_elapsed_time};
use outcome::DryRunOutcome;
use rapid_responder::RapidResponder;
use serde::Serialize;
use std::fmt;
use std::sync::Arc;

const SEED: u64 = 1;
/// The budget of each run, as [`simulate_session_with_budget`] counts it: about 200,000 rows.
const DEFAULT_BUDGET: u64 = 10_000_000;
/// The simulated master is reinforced once a minute for this many minutes.
const MASTER_REINFORCER_COUNT: u64 = 60;
const MASTER_PULSE_WIDTH: Micros = Micros::from_millis(500);
const MASTER_END_TIME: Micros = Micros::from_secs(3630);

/// The outcome of a protocol with each of three input sources.
#[derive(Debug, Serialize)]
pub struct DryRunReport {
    #[serde(rename = "virtual_animal")]
    virtual_animal_run: DryRunOutcome,
    /// The run with no input at all.
    #[serde(rename = "never_responds")]
    pub no_input_run: DryRunOutcome,
    #[serde(rename = "works_every_input")]
    rapid_input_run: DryRunOutcome,
    /// Whether the protocol is yoked, so that a master had to be simulated.
    #[serde(rename = "stand_in_master")]
    pub uses_simulated_master: bool,
    /// The body weight that the protocol ran with; `None` if it uses none.
    #[serde(rename = "weight_g")]
    weight_grams: Option<f64>,
    #[serde(rename = "ceilings")]
    limits: SessionLimits,
    /// The error to report if the session would end as soon as it began.
    #[serde(skip)]
    immediate_end_error: Option<String>,
}

/// What the three runs of a report share.
struct DryRunner {
    budget: u64,
    source: ProgramSource,
    config: Arc<SessionConfig>,
    master_events: Vec<(Micros, MasterEvent)>,
}

impl DryRunner {
    fn run_session(&self, input_source: &mut dyn InputSource) -> DryRunOutcome {
        let journal = simulate_session_with_budget(
            self.budget,
            self.source.clone(),
            self.config.clone(),
            input_source,
            &self.master_events,
        );
        DryRunOutcome::from_journal(&journal)
    }

    fn run_virtual_animal(&self) -> DryRunOutcome {
        let program = &self.config.program;
        let parameters = AnimalParameters {
            option_1_line: program.get_second_option_input(),
            ..AnimalParameters::default()
        };
        self.run_session(&mut VirtualAnimal::new(&program.wiring, parameters, SEED))
    }

    fn run_without_input(&self) -> DryRunOutcome {
        self.run_session(&mut InputScript::default())
    }

    fn run_rapid_responder(&self) -> DryRunOutcome {
        let inputs = list_referenced_inputs(&self.config.program);
        let mut outcome = self.run_session(&mut RapidResponder::new(inputs));
        // This many responses can spend the budget of a sound protocol.
        if outcome.ending.is_none() {
            outcome.ending_description = "tried only this far".into();
        }
        outcome
    }
}

impl DryRunReport {
    /// Runs the protocol in `source` within the default budget. Fails if it does not compile.
    pub fn generate(source: &ProgramSource, limits: SessionLimits) -> Result<Self> {
        Self::generate_with_budget(DEFAULT_BUDGET, source, limits)
    }

    /// Runs the protocol as [`Self::generate`] does, with `budget` for each run.
    pub fn generate_with_budget(
        budget: u64,
        source: &ProgramSource,
        limits: SessionLimits,
    ) -> Result<Self> {
        let (source, program) = source.clone().compile_with_default_weight()?;
        let uses_simulated_master = program.is_yoked();
        let weight_grams = if program.uses_weight {
            program.weight_grams
        } else {
            None
        };
        let yoke = create_simulated_yoke(&program);
        let config = Arc::new(SessionConfig::new(program, Some(SEED), limits, yoke)?);
        let immediate_end_error = match config.ensure_no_immediate_end() {
            Ok(()) => None,
            Err(error) => Some(error.to_string()),
        };
        let runner = DryRunner {
            budget,
            source,
            master_events: list_simulated_master_events(&config),
            config,
        };
        let (rapid_input_run, (virtual_animal_run, no_input_run)) = rayon::join(
            || runner.run_rapid_responder(),
            || (runner.run_virtual_animal(), runner.run_without_input()),
        );
        Ok(Self {
            virtual_animal_run,
            no_input_run,
            rapid_input_run,
            uses_simulated_master,
            weight_grams,
            limits,
            immediate_end_error,
        })
    }

    /// Returns each run, with a label for its input source.
    fn list_runs(&self) -> [(&'static str, &DryRunOutcome); 3] {
        [
            ("a virtual animal", &self.virtual_animal_run),
            ("no responses", &self.no_input_run),
            ("all inputs, fast", &self.rapid_input_run),
        ]
    }

    /// Describes why the protocol is unfit to run, or returns `None` if no run showed a fault.
    pub fn find_fault(&self) -> Option<String> {
        for (label, run) in self.list_runs() {
            if let Some(fault) = &run.fault {
                let time = format_elapsed_time(run.duration_s);
                return Some(format!(
                    "a fault {time} into the dry run with {label}: {fault}"
                ));
            }
        }
        self.immediate_end_error.clone()
    }
}

impl fmt::Display for DryRunReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (label, run) in self.list_runs() {
            writeln!(formatter, "  with {label:<18}{run}")?;
            for (name, usage) in &run.limited_devices {
                writeln!(formatter, "{:25}{name}: {usage}", "")?;
            }
        }
        if self.uses_simulated_master {
            writeln!(
                formatter,
                "  yoked to a stand-in master, reinforced once a minute for an hour"
            )?;
        }
        if let Some(grams) = self.weight_grams {
            writeln!(formatter, "  for an animal of {grams} g")?;
        }
        Ok(())
    }
}

/// Returns the inputs that `program` names. No other input can change what it does.
fn list_referenced_inputs(program: &Program) -> InputSet {
    let mut inputs = InputSet::EMPTY;
    for device in &program.wiring.devices {
        if let Some(line) = device.input
            && program.references_device(&device.name)
        {
            inputs.set(line, true);
        }
    }
    inputs
}

/// Returns a master that gives the first kind that `program` can; `None` if it is not yoked.
fn create_simulated_yoke(program: &Program) -> Option<YokeSource> {
    if !program.is_yoked() {
        return None;
    }
    let mut reinforcer_kinds = program.list_deliverable_kinds();
    reinforcer_kinds.truncate(1);
    Some(YokeSource::Live {
        chamber: String::new(),
        subject: None,
        reinforcer_kinds: Some(reinforcer_kinds),
    })
}

/// Returns the simulated master's events in order of time; none if `config` is not yoked.
fn list_simulated_master_events(config: &SessionConfig) -> Vec<(Micros, MasterEvent)> {
    let mut events = Vec::new();
    for minute in 1..=MASTER_REINFORCER_COUNT {
        let onset = Micros::from_secs(60 * minute);
        for kind in config.iter_yoked_kinds() {
            events.push((onset, MasterEvent::DeviceOn(kind, 1)));
            events.push((onset + MASTER_PULSE_WIDTH, MasterEvent::DeviceOff(kind)));
        }
    }
    if config.program.is_yoked() {
        events.push((MASTER_END_TIME, MasterEvent::SessionEnded));
    }
    events.sort_by_key(|&(time, _)| time);
    events.dedup();
    events
}
