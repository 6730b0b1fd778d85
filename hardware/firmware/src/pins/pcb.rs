//! The GPIO numbers of the board in `hardware/pcb`.
//!
//! `hardware/pcb/tools/pins.py` parses these constants by name and checks them against the circuit,
//! so their values must be literals.

use operant_board::{OutputLine, OutputSet, SYNC_LINE};

/// The pin of input 1. The others follow in order, up to input 17, which is the TTL input.
pub const INPUT_1: usize = 0;
/// The pin that is high while the chamber has power.
pub const LIVE: usize = 17;
/// The pin of the sync line.
pub const SYNC: usize = 18;
/// The pin of the TTL output.
pub const OUTPUT_17: usize = 19;
/// The amplifier's I²S bit clock.
pub const BCLK: usize = 20;
/// The amplifier's I²S channel clock.
pub const LRCLK: usize = 21;
/// The amplifier's I²S data.
pub const AUDIO: usize = 22;
/// The shift registers' serial data.
pub const DATA: usize = 26;
/// The shift registers' clock.
pub const CLOCK: usize = 27;
/// The shift registers' latch. The PCB pulls it up, which is how the firmware detects the PCB.
pub const LATCH: usize = 28;
/// The heartbeat's bit in the shift registers, after outputs 1-16. It is not a pin.
pub const HEARTBEAT: usize = 16;

pub const OUTPUT_PINS: u32 = (1 << SYNC) | (1 << OUTPUT_17);
pub const INPUT_PINS: u32 = 0x1_ffff << INPUT_1;
/// The pins of the chamber's inputs, each of which passes through one inverting gate.
pub const INVERTED: u32 = 0xffff;

const TTL_OUTPUT_LINE: OutputLine = OutputLine::new(16);

/// Returns the pins of those `lines` that a pin drives directly.
pub fn outputs_to_pin_mask(lines: OutputSet) -> u32 {
    (u32::from(lines.contains(SYNC_LINE)) << SYNC)
        | (u32::from(lines.contains(TTL_OUTPUT_LINE)) << OUTPUT_17)
}
