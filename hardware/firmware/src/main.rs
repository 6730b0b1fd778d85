//! Runs [`operant_board::Board`] on a Raspberry Pi Pico.
//!
//! Work is done at three priorities, and each can interrupt those below it:
//!
//! 1. [`inputs`] timestamps edges and [`outputs`] ends pulses, in a microsecond or two.
//! 2. [`board_driver`] runs the board's logic, woken by an edge or by the timer.
//! 3. The main loop, here, handles USB, frames, sound and the heartbeat. It locks the board only
//!    briefly.
#![no_std]
#![no_main]

mod board_driver;
mod chamber;
mod identity;
mod inputs;
mod outputs;
mod pins;
mod pio;
mod speaker;
mod startup;
mod system_clocks;
mod timer;
mod usb;

use chamber::Chamber;
use cortex_m::peripheral::NVIC;
use operant_board::frame::{Decoder, encode};
use operant_board::{BoardIdentity, BoardMessage, Micros, Watchdog};
use rp2040_hal::fugit::MicrosDurationU32;
use rp2040_hal::pac::{self, Interrupt};
use rp2040_hal::usb::UsbBus;
use usb::UsbSerial;

/// A main loop that stalls this long resets the chip, which turns every output off.
const HARDWARE_WATCHDOG_TIMEOUT: MicrosDurationU32 = MicrosDurationU32::millis(250);
/// The delay before restarting in the boot ROM, in which the PC's request is acknowledged.
const BOOT_ROM_DELAY: Micros = Micros::from_millis(50);
/// The bit of the time that makes the LED blink about once a second.
const LED_BLINK_BIT: u64 = 1 << 19;
/// A Cortex-M0+ uses only the top two bits of a priority byte.
const PRIORITY_SHIFT: u8 = 6;

extern "C" fn main() -> ! {
    // SAFETY: nothing else takes them. The modules that access registers directly use disjoint ones.
    let mut chip = unsafe { pac::Peripherals::steal() };
    let mut core = unsafe { pac::CorePeripherals::steal() };
    let hardware = pins::init(&chip.RESETS, &chip.PADS_BANK0);

    let mut hardware_watchdog = rp2040_hal::Watchdog::new(chip.WATCHDOG);
    let Some(clocks) = system_clocks::init(
        chip.XOSC,
        chip.CLOCKS,
        chip.PLL_SYS,
        chip.PLL_USB,
        &mut chip.VREG_AND_CHIP_RESET,
        &mut chip.RESETS,
    ) else {
        startup::halt()
    };
    hardware_watchdog.enable_tick_generation(system_clocks::CRYSTAL_FREQUENCY.to_MHz() as u8);
    hardware_watchdog.start(HARDWARE_WATCHDOG_TIMEOUT);
    rp2040_hal::Timer::new(chip.TIMER, &mut chip.RESETS, &clocks);
    timer::init();

    let board_id = identity::read_board_id(&chip.XIP_SSI, &chip.IO_QSPI);
    board_driver::init(BoardIdentity {
        board_id,
        boot_id: identity::generate_boot_id(&chip.ROSC),
        is_simulated: false,
        on_when_safe: hardware.on_when_safe,
        capabilities: hardware.capabilities,
    });
    let force_vbus_detect = true;
    let bus = UsbBus::new(
        chip.USBCTRL_REGS,
        chip.USBCTRL_DPRAM,
        clocks.usb_clock,
        force_vbus_detect,
        &mut chip.RESETS,
    );
    let mut serial = UsbSerial::new(bus, board_id);

    enable_interrupts(&mut core.NVIC);
    run_main_loop(&mut serial, &mut hardware_watchdog)
}

/// Sets the priority of each interrupt, where 0 is the highest, and unmasks it.
fn enable_interrupts(nvic: &mut NVIC) {
    for (interrupt, priority) in [
        (Interrupt::IO_IRQ_BANK0, 0),
        // When both are pending, the edge goes first: a pulse's end is stamped as it really happens.
        (Interrupt::TIMER_IRQ_1, 1),
        (board_driver::INTERRUPT, 2),
        (Interrupt::USBCTRL_IRQ, 3),
        (Interrupt::TIMER_IRQ_2, 3),
    ] {
        // SAFETY: no critical section is open, and what the handlers use is initialised.
        unsafe {
            nvic.set_priority(interrupt, priority << PRIORITY_SHIFT);
            NVIC::unmask(interrupt);
        }
    }
}

// Inlined so that it reuses the stack space of initialisation.
#[inline(always)]
fn run_main_loop(serial: &mut UsbSerial, hardware_watchdog: &mut rp2040_hal::Watchdog) -> ! {
    let mut decoder = Decoder::default();
    let mut pc_watchdog = Watchdog::default();
    let mut chamber = Chamber::default();
    let mut boot_rom_time = None;
    loop {
        hardware_watchdog.feed();
        let mut packet = [0; usb::PACKET_BYTES];
        let mut bytes = serial.receive_packet(&mut packet);
        // The command is borrowed, because each move would put another 3 kB on the stack.
        while let Some(decoded) = &decoder.decode_next(&mut bytes) {
            match decoded {
                Ok(command) => {
                    if chamber.prepare_for_command(command) && board_driver::handle_command(command)
                    {
                        pc_watchdog.feed(timer::now());
                    }
                }
                Err(error) => board_driver::with_board(|board| board.handle_decode_error(*error)),
            }
        }
        chamber.poll();
        if pc_watchdog.poll_expired(timer::now()) {
            board_driver::handle_watchdog_timeout();
        }
        send_next_message(serial, &chamber);
        poll_flash_request(serial, &mut boot_rom_time);
        update_led();
        serial.sleep_if_idle();
    }
}

/// Sends the next packet of the board's messages, if there is one.
// If it were inlined, its stack frame would add to that of decoding, and the stack would overflow.
#[inline(never)]
fn send_next_message(serial: &mut UsbSerial, chamber: &Chamber) {
    serial.send_packet(|| {
        let mut message = board_driver::with_board(|board| board.poll_message())?;
        if let BoardMessage::Status(status) = &mut message {
            status.is_cut_off_stuck = chamber.cut_off.is_stuck(timer::now());
        }
        Some(encode(&message))
    });
}

/// Restarts in the boot ROM once the PC has requested it, with no session, for [`BOOT_ROM_DELAY`].
/// `restart_time` keeps the deadline between calls.
fn poll_flash_request(serial: &UsbSerial, restart_time: &mut Option<Micros>) {
    if !serial.is_flash_requested()
        || board_driver::with_board(|board| board.has_unfinished_session())
    {
        *restart_time = None;
        return;
    }
    let deadline = *restart_time.get_or_insert(timer::now() + BOOT_ROM_DELAY);
    if timer::now() >= deadline {
        rp2040_hal::rom_data::reset_to_usb_boot(0, 0);
    }
}

/// Keeps the LED on while a session runs, and otherwise blinks it.
fn update_led() {
    let is_running = board_driver::with_board(|board| board.is_running());
    pins::set_led(is_running || timer::now().0 & LED_BLINK_BIT != 0);
}
