//! The GPIO pins of the PCB and of a bare Pico. Every other module deals in lines, not pins.
//!
//! One image serves both boards, so that the wrong one can never be flashed. A `pin_mask` has bit
//! `n` set for pin GP`n`.

pub mod pcb;
mod pico;

use crate::{pio, speaker};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use operant_board::{Capabilities, InputSet, Line, LineSet, MAX_WIRED_OUTPUTS, OutputSet};
use rp2040_hal::pac;

const USB_POWER_PIN: usize = 24;
const LED_PIN: usize = 25;
/// An interrupt register has a nibble for each of eight pins.
const PINS_PER_REGISTER: usize = 8;
const INTERRUPT_REGISTER_COUNT: usize = 4;
/// The bits of a pin's nibble for its falling and rising edges.
const BOTH_EDGES: u32 = 0b1100;
/// How long a pull resistor needs to change a pin's level.
const PULL_SETTLING_CYCLES: u32 = 10_000;

static IS_PCB: AtomicBool = AtomicBool::new(false);
/// The bits of the [`OutputSet`] that is on in the safe state.
static SAFE_LEVELS: AtomicU32 = AtomicU32::new(0);
/// The bits of the [`OutputSet`] that was last written.
static OUTPUT_LEVELS: AtomicU32 = AtomicU32::new(0);

/// What [`init`] detects about the board.
pub struct DetectedHardware {
    pub capabilities: Capabilities,
    pub on_when_safe: OutputSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pull {
    Down,
    Up,
}

fn sio() -> &'static pac::sio::RegisterBlock {
    // SAFETY: pins are changed only through the registers that set, clear or toggle chosen bits.
    unsafe { &*pac::SIO::ptr() }
}

fn io_bank() -> &'static pac::io_bank0::RegisterBlock {
    // SAFETY: only this module uses it, and its callers write with interrupts disabled.
    unsafe { &*pac::IO_BANK0::ptr() }
}

/// Returns whether the Pico is mounted on Operant's PCB.
pub fn is_pcb() -> bool {
    IS_PCB.load(Relaxed)
}

fn is_pin_high(pin: usize) -> bool {
    sio().gpio_in().read().bits() & (1 << pin) != 0
}

/// Detects the board, configures its pins, and drives the outputs to their safe levels.
pub fn init(resets: &pac::RESETS, pads: &pac::PADS_BANK0) -> DetectedHardware {
    release_peripheral_resets(resets);
    configure_inputs(pads, (1 << pcb::LATCH) | (1 << USB_POWER_PIN), Pull::Down);
    IS_PCB.store(is_pin_high(pcb::LATCH), Relaxed);

    let output_pins = if is_pcb() {
        pcb::OUTPUT_PINS
    } else {
        pico::OUTPUT_PINS
    };
    configure_outputs(output_pins | (1 << LED_PIN));
    if is_pcb() {
        init_pcb(pads)
    } else {
        init_bare_pico(pads)
    }
}

fn init_pcb(pads: &pac::PADS_BANK0) -> DetectedHardware {
    configure_inputs(pads, pcb::INPUT_PINS | (1 << pcb::LIVE), Pull::Down);
    pio::init();
    for pin in iter_pins(pio::PIN_MASK) {
        io_bank()
            .gpio(pin)
            .gpio_ctrl()
            .write(|w| w.funcsel().pio0());
    }
    DetectedHardware {
        capabilities: Capabilities::default(),
        on_when_safe: OutputSet::EMPTY,
    }
}

fn init_bare_pico(pads: &pac::PADS_BANK0) -> DetectedHardware {
    configure_inputs(pads, pico::INPUT_PINS | (1 << pico::FAN_JUMPER), Pull::Up);
    let has_fan_jumper = !is_pin_high(pico::FAN_JUMPER);
    let safe_levels = if has_fan_jumper {
        pico::FAN_OUTPUT_MASK
    } else {
        0
    };
    SAFE_LEVELS.store(safe_levels, Relaxed);
    set_safe_levels();
    DetectedHardware {
        capabilities: pico::CAPABILITIES,
        on_when_safe: safe_levels.into(),
    }
}

/// Takes the GPIO, PIO and DMA blocks out of reset, and waits until they are ready.
fn release_peripheral_resets(resets: &pac::RESETS) {
    resets.reset().modify(|_, w| {
        w.io_bank0().clear_bit();
        w.pads_bank0().clear_bit();
        w.pio0().clear_bit();
        w.dma().clear_bit()
    });
    loop {
        let done = resets.reset_done().read();
        if done.io_bank0().bit() && done.pads_bank0().bit() && done.pio0().bit() && done.dma().bit()
        {
            return;
        }
    }
}

/// Makes the pins of `pin_mask` inputs with the given `pull`, and waits for them to settle.
fn configure_inputs(pads: &pac::PADS_BANK0, pin_mask: u32, pull: Pull) {
    for pin in iter_pins(pin_mask) {
        pads.gpio(pin).write(|w| {
            w.ie().set_bit();
            w.pue().bit(pull == Pull::Up);
            w.pde().bit(pull == Pull::Down)
        });
        io_bank().gpio(pin).gpio_ctrl().write(|w| w.funcsel().sio());
    }
    cortex_m::asm::delay(PULL_SETTLING_CYCLES);
}

/// Makes the pins of `pin_mask` outputs, driven low.
fn configure_outputs(pin_mask: u32) {
    sio().gpio_out_clr().write(|w| unsafe { w.bits(pin_mask) });
    sio().gpio_oe_set().write(|w| unsafe { w.bits(pin_mask) });
    for pin in iter_pins(pin_mask) {
        io_bank().gpio(pin).gpio_ctrl().write(|w| w.funcsel().sio());
    }
}

fn iter_pins(pin_mask: u32) -> impl Iterator<Item = usize> {
    LineSet::<32>::from(pin_mask).iter().map(Line::index)
}

/// Drives every output to its safe level. Interrupts must be disabled.
pub fn set_safe_levels() {
    set_outputs(SAFE_LEVELS.load(Relaxed).into());
}

/// Changes every output to `levels` within a microsecond. Interrupts must be disabled.
pub fn set_outputs(levels: OutputSet) {
    let changed = OutputSet::from(OUTPUT_LEVELS.load(Relaxed)) ^ levels;
    OUTPUT_LEVELS.store(levels.bits(), Relaxed);
    if !is_pcb() {
        toggle_pins(pico::outputs_to_pin_mask(changed));
        return;
    }
    // The shift registers drive the lowest 16 lines.
    if changed.bits() as u16 != 0 {
        pio::write_outputs(levels.bits() as u16);
    }
    toggle_pins(pcb::outputs_to_pin_mask(changed));
    if (changed.bits() >> MAX_WIRED_OUTPUTS) as u8 != 0 {
        speaker::queue_sound_change((levels.bits() >> MAX_WIRED_OUTPUTS) as u8);
    }
}

fn toggle_pins(pin_mask: u32) {
    sio().gpio_out_xor().write(|w| unsafe { w.bits(pin_mask) });
}

/// Turns `lines` off, and leaves the other outputs unchanged. Interrupts must be disabled.
pub fn clear_outputs(lines: OutputSet) {
    set_outputs(OutputSet::from(OUTPUT_LEVELS.load(Relaxed)) - lines);
}

pub fn set_led(is_on: bool) {
    if is_on {
        sio()
            .gpio_out_set()
            .write(|w| unsafe { w.bits(1 << LED_PIN) });
    } else {
        sio()
            .gpio_out_clr()
            .write(|w| unsafe { w.bits(1 << LED_PIN) });
    }
}

pub fn has_usb_power() -> bool {
    is_pin_high(USB_POWER_PIN)
}

/// Returns whether the chamber has power. It is meaningful only on the PCB.
pub fn has_chamber_power() -> bool {
    is_pin_high(pcb::LIVE)
}

fn pin_mask_to_inputs(pin_mask: u32) -> InputSet {
    if is_pcb() {
        (pin_mask >> pcb::INPUT_1).into()
    } else {
        pico::pin_mask_to_inputs(pin_mask)
    }
}

/// Returns the inputs that are high at the board's connectors.
pub fn read_inputs() -> InputSet {
    let high_pins = sio().gpio_in().read().bits();
    let inverted_pins = if is_pcb() { pcb::INVERTED } else { 0 };
    pin_mask_to_inputs(high_pins ^ inverted_pins)
}

/// Enables the edge interrupts of `inputs`, and disables the others. The chip latches an edge of a
/// disabled input, and interrupts when that input is enabled again.
pub fn set_edge_interrupts(inputs: InputSet) {
    let pin_mask = if is_pcb() {
        inputs.bits() << pcb::INPUT_1
    } else {
        pico::inputs_to_pin_mask(inputs)
    };
    for register in 0..INTERRUPT_REGISTER_COUNT {
        let byte = (pin_mask >> (PINS_PER_REGISTER * register)) & 0xff;
        let edge_bits = spread_bits_to_nibbles(byte) * BOTH_EDGES;
        io_bank()
            .proc0_inte(register)
            .write(|w| unsafe { w.bits(edge_bits) });
    }
}

/// Returns the enabled inputs that have changed since the last call, and clears their interrupts.
pub fn take_changed_inputs() -> InputSet {
    let mut pin_mask = 0;
    for register in 0..INTERRUPT_REGISTER_COUNT {
        let edge_bits = io_bank().proc0_ints(register).read().bits();
        if edge_bits != 0 {
            io_bank()
                .intr(register)
                .write(|w| unsafe { w.bits(edge_bits) });
            let either_edge = (edge_bits >> 2) | (edge_bits >> 3);
            pin_mask |= gather_bits_from_nibbles(either_edge) << (PINS_PER_REGISTER * register);
        }
    }
    pin_mask_to_inputs(pin_mask)
}

/// Moves bit `n` of `byte` to bit `4 * n`.
#[inline(always)]
fn spread_bits_to_nibbles(byte: u32) -> u32 {
    let fours = (byte | (byte << 12)) & 0x000f_000f;
    let pairs = (fours | (fours << 6)) & 0x0303_0303;
    (pairs | (pairs << 3)) & 0x1111_1111
}

/// Moves bit `4 * n` of `word` to bit `n`, and discards the other bits.
#[inline(always)]
fn gather_bits_from_nibbles(word: u32) -> u32 {
    let singles = word & 0x1111_1111;
    let pairs = (singles | (singles >> 3)) & 0x0303_0303;
    let fours = (pairs | (pairs >> 6)) & 0x000f_000f;
    (fours | (fours >> 12)) & 0xff
}
