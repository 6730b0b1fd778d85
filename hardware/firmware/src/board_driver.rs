//! Owns the [`Board`], passes it edges and the time, and locks it for the main loop.
//!
//! The board is never advanced past an edge that is still queued.

use crate::outputs::OutputWrite;
use crate::{inputs, outputs, pins, timer};
use core::cell::RefCell;
use cortex_m::peripheral::NVIC;
use critical_section::Mutex;
use operant_board::{
    BACKLOG_CAPACITY, BoardIdentity, Command, CommandKind, EventRecord, InputSet, Micros,
    OutputLine, OutputSet, Pins,
};
use rp2040_hal::pac::Interrupt;

/// The interrupt in which the board's logic runs.
pub const INTERRUPT: Interrupt = Interrupt::TIMER_IRQ_0;
/// The longest time between interrupts, so that the main loop wakes to serve both watchdogs.
const MAX_SLEEP: Micros = Micros::from_millis(20);

pub type Board = operant_board::Board<&'static mut [EventRecord; BACKLOG_CAPACITY]>;

/// A critical section, the USB driver's included, masks only the board's interrupt. The two
/// handlers of higher priority are therefore never late, and must never use one.
struct BoardInterruptMask;
critical_section::set_impl!(BoardInterruptMask);

// SAFETY: the second core is never started, and no other handler takes a critical section.
unsafe impl critical_section::Impl for BoardInterruptMask {
    unsafe fn acquire() -> bool {
        let was_enabled = NVIC::is_enabled(INTERRUPT);
        NVIC::mask(INTERRUPT);
        cortex_m::asm::dsb();
        cortex_m::asm::isb();
        was_enabled
    }

    unsafe fn release(was_enabled: bool) {
        core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
        if was_enabled {
            unsafe { NVIC::unmask(INTERRUPT) }
        }
    }
}

/// The Pico's implementation of [`Pins`].
#[derive(Default)]
struct HardwarePins {
    /// The inputs that the session uses. The board would never mute chatter on any other.
    session_inputs: InputSet,
    last_write: OutputWrite,
}

impl Pins for HardwarePins {
    fn set_outputs(&mut self, levels: OutputSet, due_time: Micros) -> Micros {
        let OutputWrite { time, auto_ended } = outputs::write_levels(levels, due_time);
        self.last_write.time = time;
        self.last_write.auto_ended = auto_ended;
        time
    }

    fn mute_and_read_inputs(&mut self, muted: InputSet) -> InputSet {
        inputs::set_enabled_lines(self.session_inputs - muted);
        pins::read_inputs()
    }

    fn schedule_pulse_ends(&mut self, pulse_ends: impl Iterator<Item = (OutputLine, Micros)>) {
        outputs::schedule_pulse_ends(pulse_ends);
    }

    fn get_auto_ended_outputs(&self) -> OutputSet {
        self.last_write.auto_ended
    }

    fn get_auto_end_time(&self, line: OutputLine) -> Micros {
        outputs::get_auto_end_time(line, self.last_write.time)
    }
}

static BOARD: Mutex<RefCell<Option<(Board, HardwarePins)>>> = Mutex::new(RefCell::new(None));

/// Creates the board. It must be called exactly once, before any other function of this module.
// Inlining would leave a whole board on the stack permanently.
#[inline(never)]
pub fn init(identity: BoardIdentity) {
    static mut RING: [EventRecord; BACKLOG_CAPACITY] = [EventRecord::PLACEHOLDER; BACKLOG_CAPACITY];
    let ring = &raw mut RING;
    // SAFETY: `main` calls this once.
    let ring = unsafe { &mut *ring };
    critical_section::with(|section| {
        *BOARD.borrow_ref_mut(section) = Some((Board::new(identity, ring), HardwarePins::default()))
    });
}

fn with_board_and_pins<T>(operation: impl FnOnce(&mut Board, &mut HardwarePins) -> T) -> T {
    critical_section::with(|section| match &mut *BOARD.borrow_ref_mut(section) {
        Some((board, pins)) => operation(board, pins),
        None => unreachable!(),
    })
}

/// Locks the board for an `operation` that needs neither the time nor the pins.
pub fn with_board<T>(operation: impl FnOnce(&mut Board) -> T) -> T {
    with_board_and_pins(|board, _| operation(board))
}

/// Passes the board every queued edge, runs `operation` at the current time, and sets the alarm.
fn run_at_current_time<T>(operation: impl FnOnce(&mut Board, Micros, &mut HardwarePins) -> T) -> T {
    with_board_and_pins(|board, pins| {
        let now = drain_edges(board, pins);
        let result = operation(board, now, pins);
        // A queued edge has raised the interrupt, whose handler will set the alarm.
        if !inputs::has_queued_samples() {
            prepare_for_sleep(board, now, pins);
        }
        result
    })
}

/// Passes the queued edges to the board, and returns a time up to which it has every edge.
fn drain_edges(board: &mut Board, pins: &mut HardwarePins) -> Micros {
    timer::clear_board_alarm();
    let now = timer::now();
    while let Some(sample) = inputs::pop_sample() {
        for line in sample.changed.iter() {
            board.handle_edge(line, sample.levels.contains(line), sample.time, pins);
        }
    }
    now
}

/// Sets the alarm for the board's next deadline, and disables the inputs if the stream has closed.
fn prepare_for_sleep(board: &Board, now: Micros, pins: &mut HardwarePins) {
    if !pins.session_inputs.is_empty() && board.get_open_stream(now).is_none() {
        pins.session_inputs = InputSet::EMPTY;
        inputs::set_enabled_lines(pins.session_inputs);
    }
    timer::set_board_alarm(board.next_deadline().min(now + MAX_SLEEP).0 as u32);
}

pub extern "C" fn handle_board_alarm() {
    run_at_current_time(Board::advance_to);
}

/// Executes `command`, and returns whether it should feed the PC's watchdog.
pub fn handle_command(command: &Command) -> bool {
    // The lock is released after each entry, so that edges are handled in between.
    let mut entry_index = 0;
    while with_board(|board| board.stage_table_entry(command, entry_index)) {
        entry_index += 1;
    }
    run_at_current_time(|board, now, pins| {
        if let CommandKind::OpenStream { config, .. } = &command.kind
            && board.would_open_stream(command)
        {
            pins.session_inputs = config.select_inputs(|input| input.is_enabled);
        }
        board.handle_command(command, now, pins)
    })
}

/// Tells the board that the PC has stopped sending commands.
pub fn handle_watchdog_timeout() {
    run_at_current_time(Board::handle_watchdog_timeout);
}

/// Tells the board that the chamber has lost power.
pub fn handle_power_loss() {
    run_at_current_time(Board::handle_power_loss);
}
