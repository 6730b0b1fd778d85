//! The microsecond timer, and its alarms for the board's logic, pulse ends and the main loop.
//!
//! An alarm compares only the *low word* of the time: its low 32 bits, which wrap every 71 minutes.

use operant_board::Micros;
use rp2040_hal::pac;

const BOARD_ALARM: u32 = 1 << 0;
const PULSE_ALARM: u32 = 1 << 1;
const MAIN_LOOP_ALARM: u32 = 1 << 2;

fn registers() -> &'static pac::timer::RegisterBlock {
    // SAFETY: every access is one read or write of a whole register.
    unsafe { &*pac::TIMER::ptr() }
}

/// Enables the interrupts of the three alarms, and raises the board's.
pub fn init() {
    registers()
        .inte()
        .write(|w| unsafe { w.bits(BOARD_ALARM | PULSE_ALARM | MAIN_LOOP_ALARM) });
    // By default the timer stops whenever a debugger halts either core.
    registers().dbgpause().write(|w| unsafe { w.bits(0) });
    raise_board_alarm();
}

/// Returns the time since boot.
pub fn now() -> Micros {
    // This reads the raw registers, because an interrupt that read the latched pair would corrupt it.
    loop {
        let high_word = registers().timerawh().read().bits();
        let low_word = read_low_word();
        if high_word == registers().timerawh().read().bits() {
            return Micros((u64::from(high_word) << 32) | u64::from(low_word));
        }
    }
}

/// Returns the low word of the current time.
pub fn read_low_word() -> u32 {
    registers().timerawl().read().bits()
}

/// Returns the signed microseconds from `start` to `end`, two low words within 35 minutes.
pub fn micros_between(start: u32, end: u32) -> i32 {
    end.wrapping_sub(start) as i32
}

/// Raises the board's interrupt immediately.
pub fn raise_board_alarm() {
    registers().intf().write(|w| unsafe { w.bits(BOARD_ALARM) });
}

/// Raises the board's interrupt at the time `low_word`, or immediately if that has passed.
pub fn set_board_alarm(low_word: u32) {
    registers().alarm0().write(|w| unsafe { w.bits(low_word) });
    // An alarm fires only on an exact match.
    if micros_between(read_low_word(), low_word) <= 0 {
        raise_board_alarm();
    }
}

/// Acknowledges the board's interrupt, whether the alarm or software raised it.
pub fn clear_board_alarm() {
    registers().intf().write(|w| unsafe { w.bits(0) });
    registers().intr().write(|w| unsafe { w.bits(BOARD_ALARM) });
}

/// Sets the pulse alarm for the time `low_word`. Returns false if that time has already come.
pub fn try_set_pulse_alarm(low_word: u32) -> bool {
    registers().alarm1().write(|w| unsafe { w.bits(low_word) });
    micros_between(read_low_word(), low_word) > 0
}

/// Acknowledges the pulse alarm's interrupt.
pub fn clear_pulse_alarm() {
    registers().intr().write(|w| unsafe { w.bits(PULSE_ALARM) });
}

/// Wakes the main loop after `delay_us`. If this alarm is missed, the board's alarm still wakes it.
pub fn set_main_loop_alarm(delay_us: u32) {
    registers()
        .alarm2()
        .write(|w| unsafe { w.bits(read_low_word().wrapping_add(delay_us)) });
}

/// Acknowledges the main loop's alarm. The interrupt itself is what ends the loop's sleep.
pub extern "C" fn handle_main_loop_alarm() {
    registers()
        .intr()
        .write(|w| unsafe { w.bits(MAIN_LOOP_ALARM) });
}
