//! The GPIO numbers of a bare Pico: outputs 1-16 are GP0-GP15, and inputs 1-7 are GP16-GP22.

use operant_board::{Capabilities, InputSet, OutputSet, SYNC_LINE};

const INPUT_1: usize = 16;
const INPUT_8: usize = 26;
const SYNC: usize = 27;
/// Grounding this pin makes output 16 a fan, which is on in the safe state.
pub const FAN_JUMPER: usize = 28;
pub const FAN_OUTPUT_MASK: u32 = 1 << 15;

const OUTPUTS_1_TO_16: u32 = 0xffff;
const INPUTS_1_TO_7: u32 = 0x7f;
const INPUT_8_INDEX: usize = 7;

pub const OUTPUT_PINS: u32 = OUTPUTS_1_TO_16 | (1 << SYNC);
pub const INPUT_PINS: u32 = (INPUTS_1_TO_7 << INPUT_1) | (1 << INPUT_8);
pub const CAPABILITIES: Capabilities = Capabilities {
    input_count: 8,
    output_count: 16,
    has_speaker: false,
    has_cut_off: false,
};

pub fn outputs_to_pin_mask(lines: OutputSet) -> u32 {
    (lines.bits() & OUTPUTS_1_TO_16) | (u32::from(lines.contains(SYNC_LINE)) << SYNC)
}

pub fn inputs_to_pin_mask(lines: InputSet) -> u32 {
    let first_seven = lines.bits() & INPUTS_1_TO_7;
    let eighth = (lines.bits() >> INPUT_8_INDEX) & 1;
    (first_seven << INPUT_1) | (eighth << INPUT_8)
}

pub fn pin_mask_to_inputs(pin_mask: u32) -> InputSet {
    let first_seven = (pin_mask >> INPUT_1) & INPUTS_1_TO_7;
    let eighth = (pin_mask >> INPUT_8) & 1;
    (first_seven | (eighth << INPUT_8_INDEX)).into()
}
