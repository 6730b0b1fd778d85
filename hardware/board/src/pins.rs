//! The interface through which a [`Board`](crate::Board) reaches real or simulated pins.

use crate::{InputSet, Micros, OutputLine, OutputSet};

/// The pins of a board. Every time is on the platform's clock.
pub trait Pins {
    /// Sets every output and the sync line to `levels`. Returns when the pins changed, which is
    /// `due_time` or later.
    fn set_outputs(&mut self, levels: OutputSet, due_time: Micros) -> Micros;

    /// Stops reporting edges of the `muted` inputs, and returns the levels of all the input pins.
    fn mute_and_read_inputs(&mut self, muted: InputSet) -> InputSet;

    /// Receives, after [`Self::set_outputs`], each line that turns off when its pulse ends, with
    /// that time. A platform whose `set_outputs` can be late may turn the lines off itself.
    fn schedule_pulse_ends(&mut self, _pulse_ends: impl Iterator<Item = (OutputLine, Micros)>) {}

    /// Returns the lines that the last [`Self::set_outputs`] turned off, but that the platform had
    /// already turned off itself.
    fn get_auto_ended_outputs(&self) -> OutputSet {
        OutputSet::EMPTY
    }

    /// Returns when the platform turned off a line of [`Self::get_auto_ended_outputs`].
    fn get_auto_end_time(&self, _line: OutputLine) -> Micros {
        Micros::ZERO
    }
}
