//! Injects faults into a simulated study, to check that the day's page finds them.

use crate::{InputEdge, InputSource};
use anyhow::{Context, Result, bail};
use operant_board::{InputSet, Micros, OutputSet};
use operant_protocol::{DeviceKind, Wiring};
use operant_session::log::SubjectId;
use serde::Serialize;
use std::num::NonZeroUsize;
use std::str::FromStr;

/// The number of pulses after which a dispenser jams.
const PULSES_BEFORE_JAM: u32 = 5;
/// The number of pulses after which the animal no longer visits a jammed dispenser's magazine.
const PULSES_BEFORE_VISITS_END: u32 = 2 * PULSES_BEFORE_JAM;
/// The factor by which sickness reduces an animal's vigour.
pub(crate) const SICK_VIGOUR_FACTOR: f64 = 0.1;

/// A kind of fault that `simulate --fault` can inject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum FaultKind {
    /// The dispensers stop delivering after a few pulses.
    #[serde(rename = "jam")]
    #[strum(serialize = "jam")]
    DispenserJam,
    /// The magazine's input never becomes active.
    DeadBeam,
    /// The subject is not run on the day when the session is due.
    #[serde(rename = "missed")]
    #[strum(serialize = "missed")]
    MissedSession,
    /// The animal responds slowly.
    #[serde(rename = "sick")]
    #[strum(serialize = "sick")]
    SickAnimal,
}

/// A fault, and the session into which it is injected.
#[derive(Clone, Debug, Serialize)]
pub struct FaultSpec {
    /// The simulated animal whose session is affected.
    pub subject: SubjectId,
    /// The number of the subject's session, from 1.
    pub(crate) session: NonZeroUsize,
    /// The kind of fault to inject.
    pub kind: FaultKind,
}

impl FromStr for FaultSpec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // A subject's name may have colons of its own.
        let fields: Vec<&str> = text.rsplitn(3, ':').collect();
        let [kind, session, subject] = fields[..] else {
            bail!("write it as SUBJECT:SESSION:KIND, such as R03:12:jam");
        };
        Ok(Self {
            subject: subject.parse()?,
            session: session
                .trim()
                .parse()
                .context("the session is a number, from 1")?,
            kind: kind
                .trim()
                .parse()
                .context("the kind is jam, dead_beam, missed or sick")?,
        })
    }
}

/// An animal in a chamber whose dispensers may jam, or one of whose inputs may be dead.
pub(crate) struct FaultyChamber<S> {
    animal: S,
    /// The outputs that jam after [`PULSES_BEFORE_JAM`] pulses.
    jamming_outputs: OutputSet,
    magazines: InputSet,
    dead_inputs: InputSet,
    /// The number of pulses so far on `jamming_outputs`.
    pulse_count: u32,
    output_levels: OutputSet,
}

impl<S> FaultyChamber<S> {
    /// Returns `animal` in a chamber that has `wiring` and `faults`.
    ///
    /// In a chamber with no feeder, a jam blocks the pumps, and a dead beam is the first lever's.
    pub(crate) fn new(animal: S, wiring: &Wiring, faults: &[FaultKind]) -> Self {
        let mut feeders = OutputSet::EMPTY;
        let mut pumps = OutputSet::EMPTY;
        let mut magazines = InputSet::EMPTY;
        let mut first_lever = InputSet::EMPTY;
        for device in &wiring.devices {
            if let Some(line) = device.output {
                feeders.set(line, device.counts_pulses_as_pellets);
                pumps.set(line, device.kind == Some(DeviceKind::Pump));
            }
            if device.counts_pulses_as_pellets
                && let Some(magazine) = device.collection_input
                && let Some(line) = wiring.devices[magazine].input
            {
                magazines.set(line, true);
            }
            if device.kind == Some(DeviceKind::Lever)
                && first_lever.is_empty()
                && let Some(line) = device.input
            {
                first_lever.set(line, true);
            }
        }

        let has_feeder = !feeders.is_empty();
        let mut jamming_outputs = OutputSet::EMPTY;
        if faults.contains(&FaultKind::DispenserJam) {
            jamming_outputs = if has_feeder { feeders } else { pumps };
        }
        let mut dead_inputs = InputSet::EMPTY;
        if faults.contains(&FaultKind::DeadBeam) {
            dead_inputs = if has_feeder { magazines } else { first_lever };
        }
        Self {
            animal,
            jamming_outputs,
            magazines,
            dead_inputs,
            pulse_count: 0,
            output_levels: OutputSet::EMPTY,
        }
    }
}

impl<S: InputSource> InputSource for FaultyChamber<S> {
    fn start_stream(&mut self, now: Micros) -> InputSet {
        self.animal.start_stream(now)
    }

    fn handle_outputs(&mut self, levels: OutputSet, now: Micros) {
        let onsets = levels - self.output_levels;
        self.output_levels = levels;
        if !(onsets & self.jamming_outputs).is_empty() {
            self.pulse_count += 1;
        }
        let sensed_levels = if self.pulse_count > PULSES_BEFORE_JAM {
            levels - self.jamming_outputs
        } else {
            levels
        };
        self.animal.handle_outputs(sensed_levels, now);
    }

    fn next_action_time(&self) -> Micros {
        self.animal.next_action_time()
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        let edge = self.animal.perform_next_action()?;
        let is_skipped_visit =
            self.pulse_count > PULSES_BEFORE_VISITS_END && self.magazines.contains(edge.line);
        if edge.is_active && (is_skipped_visit || self.dead_inputs.contains(edge.line)) {
            return None;
        }
        Some(edge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_parsed_from_its_last_two_fields() {
        let fault: FaultSpec = "a:b: 12 :JAM".parse().unwrap();
        assert_eq!(fault.subject.to_string(), "a:b");
        assert_eq!(fault.session.get(), 12);
        assert_eq!(fault.kind, FaultKind::DispenserJam);
        assert!("R03:jam".parse::<FaultSpec>().is_err());
        assert!("R03:0:jam".parse::<FaultSpec>().is_err());
    }
}
