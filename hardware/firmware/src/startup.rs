//! The reset handler, the vector table, and the handling of faults and panics.
//!
//! Until `main` sets the pins up, the chip's own pull-downs hold every output off.

use crate::{board_driver, inputs, outputs, pins, timer, usb};
use rp2040_hal::pac::Interrupt;

#[unsafe(no_mangle)]
#[unsafe(link_section = ".boot2")]
static BOOT2: [u8; 256] = rp2040_boot2::BOOT_LOADER_GENERIC_03H;

// Copies the program into RAM, zeroes the variables and points VTOR (0xe000ed08) at the
// vector table in RAM. `link.x` defines the symbols.
core::arch::global_asm!(
    ".section .reset, \"ax\"",
    ".global reset",
    ".thumb_func",
    "reset:",
    "    ldr r0, =program_start",
    "    ldr r1, =program_end",
    "    ldr r2, =program_in_flash",
    "1:  ldm r2!, {{r3}}",
    "    stm r0!, {{r3}}",
    "    cmp r0, r1",
    "    blo 1b",
    "    ldr r0, =zeroed_start",
    "    ldr r1, =zeroed_end",
    "    movs r3, #0",
    "2:  stm r0!, {{r3}}",
    "    cmp r0, r1",
    "    blo 2b",
    "    ldr r0, =program_start",
    "    ldr r1, =0xe000ed08",
    "    str r0, [r1]",
    "    ldr r0, ={main}",
    "    bx r0",
    "    .ltorg",
    main = sym crate::main,
);

/// The processor's own exceptions come before the chip's interrupts.
const EXCEPTION_COUNT: usize = 16;
const INTERRUPT_COUNT: usize = 32;

#[unsafe(no_mangle)]
#[unsafe(link_section = ".vectors")]
static VECTORS: [extern "C" fn(); EXCEPTION_COUNT + INTERRUPT_COUNT] = {
    let mut vectors = [handle_fault as extern "C" fn(); _];
    vectors[EXCEPTION_COUNT + Interrupt::IO_IRQ_BANK0 as usize] = inputs::handle_edge_interrupt;
    vectors[EXCEPTION_COUNT + Interrupt::TIMER_IRQ_1 as usize] = outputs::handle_pulse_alarm;
    vectors[EXCEPTION_COUNT + Interrupt::TIMER_IRQ_2 as usize] = timer::handle_main_loop_alarm;
    vectors[EXCEPTION_COUNT + board_driver::INTERRUPT as usize] = board_driver::handle_board_alarm;
    vectors[EXCEPTION_COUNT + Interrupt::USBCTRL_IRQ as usize] = usb::handle_usb_interrupt;
    vectors
};

/// Handles every exception and interrupt that has no handler of its own.
extern "C" fn handle_fault() {
    halt()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    halt()
}

/// Drives the outputs to their safe levels, and waits for the hardware watchdog to reset the chip.
pub fn halt() -> ! {
    cortex_m::interrupt::disable();
    pins::set_safe_levels();
    loop {
        cortex_m::asm::wfi();
    }
}
