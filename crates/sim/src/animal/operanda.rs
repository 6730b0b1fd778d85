//! The inputs that a virtual animal can operate in a chamber, and which of them are on offer.

use operant_board::{InputLine, InputSet, OutputSet};
use operant_protocol::{Device, DeviceId, DeviceKind, Wiring};

/// A chamber's levers, keys, holes and magazines, as sets of input lines.
#[derive(Clone, Debug)]
pub(super) struct Operanda {
    pub wiring: Wiring,
    /// Every input on which the animal can respond.
    all: InputSet,
    /// The inputs of retractable levers.
    pub retractable: InputSet,
    /// The inputs at which food is collected.
    pub magazines: InputSet,
}

impl Operanda {
    pub(super) fn new(wiring: &Wiring) -> Self {
        let mut all = InputSet::EMPTY;
        let mut retractable = InputSet::EMPTY;
        let mut magazines = InputSet::EMPTY;
        for (id, device) in wiring.iter() {
            if let Some(magazine) = find_input_line(wiring, device.collection_input) {
                magazines.set(magazine, true);
            }
            let Some(line) = device.input else { continue };
            if wiring.is_response_input(id) {
                all.set(line, true);
            }
            if device.is_retractable {
                retractable.set(line, true);
            }
        }
        Self {
            wiring: wiring.clone(),
            all,
            retractable: retractable & all,
            magazines: magazines & all,
        }
    }

    /// Returns the inputs that are always within reach.
    pub(super) fn get_fixed_inputs(&self) -> InputSet {
        self.all - self.retractable
    }

    /// Returns the holes among which a light can be mislocated. A chamber with levers has none.
    pub(super) fn get_holes(&self) -> InputSet {
        if self.retractable.is_empty() {
            self.get_fixed_inputs() - self.magazines
        } else {
            InputSet::EMPTY
        }
    }

    /// Returns the inputs on offer while `outputs` are on: the extended levers, or else the keys
    /// that are lit or have no light.
    pub(super) fn compute_offer(&self, outputs: OutputSet) -> InputSet {
        let mut available = InputSet::EMPTY;
        for device in &self.wiring.devices {
            if let Some(line) = device.input
                && (device.is_output_on(outputs) || device.output.is_none())
            {
                available.set(line, true);
            }
        }
        let extended_levers = available & self.retractable;
        if extended_levers.is_empty() {
            (available & self.all) - self.magazines
        } else {
            extended_levers
        }
    }

    /// Returns whether a dispenser's line is among `outputs`.
    pub(super) fn is_dispenser_on(&self, outputs: OutputSet) -> bool {
        self.wiring.devices.iter().any(|device| {
            device.is_kind_and(DeviceKind::has_pulse_queue) && device.is_output_on(outputs)
        })
    }

    /// Returns the magazine that the animal visits when it hears `device`, if it visits any.
    ///
    /// A decoy dispenser sounds like a feeder, so it sends the animal to the first magazine.
    pub(super) fn find_magazine(&self, device: &Device) -> Option<InputLine> {
        if device.output_config.is_time_critical {
            return None;
        }
        let mut devices = self.wiring.devices.iter();
        let first_magazine = devices.find_map(|other| other.collection_input);
        find_input_line(&self.wiring, device.collection_input.or(first_magazine))
    }
}

/// Returns the input line of `device`, or `None` if there is no device or it has no input.
pub(super) fn find_input_line(wiring: &Wiring, device: Option<DeviceId>) -> Option<InputLine> {
    wiring.devices[device?].input
}
