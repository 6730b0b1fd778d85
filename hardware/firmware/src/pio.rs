//! Two PIO state machines that serialise bits: to the outputs' shift registers, and to the amplifier.
//!
//! Neither sends anything unless it is given data, so neither can sustain the heartbeat by itself.
//! Instructions are encoded as in section 3.4 of the RP2040 datasheet.

use crate::pins::pcb::{AUDIO, BCLK, CLOCK, DATA, HEARTBEAT, LATCH, LRCLK};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use rp2040_hal::pac;

/// The pins that the state machines drive, three consecutive ones for each.
pub const PIN_MASK: u32 = (0b111 << DATA) | (0b111 << BCLK);
const _: () =
    assert!(CLOCK == DATA + 1 && LATCH == DATA + 2 && LRCLK == BCLK + 1 && AUDIO == BCLK + 2);
const OUTPUT_MACHINE: usize = 0;
pub const AUDIO_MACHINE: usize = 1;

const PULL: u16 = 0x80a0;
const OUT_ONE_BIT: u16 = 0x6001;
const JUMP: u16 = 0x0000;
const JUMP_IF_BITS_REMAIN: u16 = 0x00e0;
const JUMP_AND_DECREMENT_X: u16 = 0x0040;
const SET_X_TO_14: u16 = 0xe02e;
const NOP: u16 = 0xa042;
const SET_THREE_PINS_AS_OUTPUTS: u16 = 0xe087;

/// Returns `instruction` with the levels of its two side-set pins: a clock, and the pin after it,
/// which is the latch or the channel clock.
const fn add_side_set(instruction: u16, clock_level: u16, next_pin_level: u16) -> u16 {
    instruction | (clock_level << 11) | (next_pin_level << 12)
}

/// The programs of both machines. The low bits of a jump are its target address.
const PROGRAM: [u16; 12] = [
    // Addresses 0-3 shift a word out, and latch it.
    add_side_set(PULL, 0, 0),
    add_side_set(OUT_ONE_BIT, 0, 0),
    add_side_set(JUMP_IF_BITS_REMAIN | 1, 1, 0),
    add_side_set(NOP, 0, 1),
    // Addresses 4-11 send I²S: 16 bits for each channel, which changes one bit before its word ends.
    add_side_set(SET_X_TO_14, 1, 1),
    add_side_set(OUT_ONE_BIT, 0, 1),
    add_side_set(JUMP_AND_DECREMENT_X | 5, 1, 1),
    add_side_set(OUT_ONE_BIT, 0, 0),
    add_side_set(SET_X_TO_14, 1, 0),
    add_side_set(OUT_ONE_BIT, 0, 0),
    add_side_set(JUMP_AND_DECREMENT_X | 9, 1, 0),
    add_side_set(OUT_ONE_BIT, 0, 1),
];

/// The word that was last sent to the shift registers.
static SHIFT_REGISTER_BITS: AtomicU32 = AtomicU32::new(0);

/// The settings of one state machine.
struct MachineConfig {
    first_address: u8,
    last_address: u8,
    clock_divisor: u16,
    data_pin: u8,
    clock_pin: u8,
    /// The number of bits in a word, where the hardware takes 0 to mean 32.
    pull_threshold: u8,
    /// Whether the next word is taken as the last runs out.
    has_autopull: bool,
}

/// At 200 MHz, this clocks the shift registers at 20 MHz.
const OUTPUT_CONFIG: MachineConfig = MachineConfig {
    first_address: 0,
    last_address: 3,
    clock_divisor: 5,
    data_pin: DATA as u8,
    clock_pin: CLOCK as u8,
    pull_threshold: HEARTBEAT as u8 + 1,
    has_autopull: false,
};
/// With this divisor, a sample takes 2048 processor cycles.
const AUDIO_CONFIG: MachineConfig = MachineConfig {
    first_address: 4,
    last_address: 11,
    clock_divisor: 32,
    data_pin: AUDIO as u8,
    clock_pin: BCLK as u8,
    pull_threshold: 0,
    has_autopull: true,
};

pub fn registers() -> &'static pac::pio0::RegisterBlock {
    // SAFETY: after `init`, each use is one write of a whole register.
    unsafe { &*pac::PIO0::ptr() }
}

/// Loads the program, configures both machines, and clears the shift registers.
pub fn init() {
    for (address, instruction) in PROGRAM.into_iter().enumerate() {
        registers()
            .instr_mem(address)
            .write(|w| unsafe { w.bits(instruction.into()) });
    }
    configure_machine(OUTPUT_MACHINE, &OUTPUT_CONFIG);
    configure_machine(AUDIO_MACHINE, &AUDIO_CONFIG);
    enable_machine(OUTPUT_MACHINE);
    write_shift_registers(0);
}

fn configure_machine(machine_index: usize, config: &MachineConfig) {
    let machine = registers().sm(machine_index);
    machine
        .sm_clkdiv()
        .write(|w| unsafe { w.int().bits(config.clock_divisor) });
    machine.sm_execctrl().write(|w| unsafe {
        w.wrap_bottom().bits(config.first_address);
        w.wrap_top().bits(config.last_address)
    });
    machine.sm_shiftctrl().write(|w| unsafe {
        w.out_shiftdir().clear_bit();
        w.pull_thresh().bits(config.pull_threshold);
        w.autopull().bit(config.has_autopull)
    });
    let lowest_pin = config.data_pin.min(config.clock_pin);
    machine.sm_pinctrl().write(|w| unsafe {
        w.out_base().bits(config.data_pin).out_count().bits(1);
        w.sideset_base().bits(config.clock_pin);
        w.sideset_count().bits(2);
        w.set_base().bits(lowest_pin).set_count().bits(3)
    });
    for instruction in [
        SET_THREE_PINS_AS_OUTPUTS,
        JUMP | u16::from(config.first_address),
    ] {
        machine
            .sm_instr()
            .write(|w| unsafe { w.bits(instruction.into()) });
    }
}

pub fn enable_machine(machine_index: usize) {
    registers().ctrl().modify(|r, w| unsafe {
        w.sm_enable()
            .bits(r.sm_enable().bits() | (1 << machine_index))
    });
}

fn write_shift_registers(bits: u32) {
    SHIFT_REGISTER_BITS.store(bits, Relaxed);
    // The machine sends the most significant bit first.
    registers()
        .txf(OUTPUT_MACHINE)
        .write(|w| unsafe { w.bits(bits << (31 - HEARTBEAT)) });
}

/// Sets outputs 1-16 to `levels`, and keeps the heartbeat's level. Interrupts must be disabled.
pub fn write_outputs(levels: u16) {
    let heartbeat_bit = SHIFT_REGISTER_BITS.load(Relaxed) & (1 << HEARTBEAT);
    write_shift_registers(heartbeat_bit | u32::from(levels));
}

/// Inverts the heartbeat. Only the main loop may call it, so that a hang cuts the chamber's power.
pub fn toggle_heartbeat() {
    cortex_m::interrupt::free(|_| {
        write_shift_registers(SHIFT_REGISTER_BITS.load(Relaxed) ^ (1 << HEARTBEAT));
    });
}
