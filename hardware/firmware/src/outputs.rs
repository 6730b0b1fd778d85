//! Writes the outputs, and ends each pulse from its own alarm, however busy the board is then.
//!
//! The alarm can therefore be ahead of the board's logic. A line that it has turned off must stay
//! off, even if the board, still at an earlier time, writes that line as on.

use crate::{pins, timer};
use core::cell::RefCell;
use cortex_m::interrupt::{self, Mutex};
use operant_board::{MAX_OUTPUTS, Micros, OutputLine, OutputSet};

/// How far ahead the 32-bit alarm can be set. The board itself ends any later pulse.
const MAX_ALARM_DELAY: Micros = Micros::from_secs(30 * 60);

/// The pulses that the alarm ends. Times are low words of the timer, indexed by line.
struct PulseTimers {
    /// When to write each line off.
    scheduled_end_times: [u32; MAX_OUTPUTS + 1],
    /// When each line's last pulse really ended.
    actual_end_times: [u32; MAX_OUTPUTS + 1],
    /// The lines whose end is scheduled.
    armed: OutputSet,
    /// The lines that the alarm has turned off, at a time that the board has not reached.
    auto_ended: OutputSet,
}

static TIMERS: Mutex<RefCell<PulseTimers>> = Mutex::new(RefCell::new(PulseTimers {
    scheduled_end_times: [0; _],
    actual_end_times: [0; _],
    armed: OutputSet::EMPTY,
    auto_ended: OutputSet::EMPTY,
}));

/// The result of [`write_levels`].
#[derive(Default)]
pub struct OutputWrite {
    /// When the pins changed.
    pub time: Micros,
    /// The lines that were written off, but whose pulses the alarm had already ended.
    pub auto_ended: OutputSet,
}

/// Runs `operation` on the timers with interrupts disabled.
fn with_timers<T>(operation: impl FnOnce(&mut PulseTimers) -> T) -> T {
    interrupt::free(|section| operation(&mut TIMERS.borrow(section).borrow_mut()))
}

/// Returns the time from writing an output to its change. The shift registers take a microsecond.
fn get_latency_us() -> u32 {
    pins::is_pcb().into()
}

impl PulseTimers {
    /// Ends the pulses that are due, and sets the alarm for the next.
    fn end_due_pulses(&mut self) {
        while !self.armed.is_empty() {
            let now = timer::read_low_word();
            let mut due = OutputSet::EMPTY;
            let mut next_delay_us = i32::MAX;
            for line in self.armed.iter() {
                let remaining_us =
                    timer::micros_between(now, self.scheduled_end_times[line.index()]);
                if remaining_us <= 0 {
                    due = due | line;
                    self.actual_end_times[line.index()] = now.wrapping_add(get_latency_us());
                } else {
                    next_delay_us = next_delay_us.min(remaining_us);
                }
            }
            pins::clear_outputs(due);
            self.armed = self.armed - due;
            self.auto_ended = self.auto_ended | due;
            if timer::try_set_pulse_alarm(now.wrapping_add_signed(next_delay_us)) {
                break;
            }
        }
    }

    /// Returns whether the pulse on `line` is scheduled to end later than `time`.
    #[inline(always)]
    fn ends_after(&self, line: OutputLine, time: Micros) -> bool {
        let end_time = self.scheduled_end_times[line.index()].wrapping_add(get_latency_us());
        timer::micros_between(time.0 as u32, end_time) > 0
    }
}

pub extern "C" fn handle_pulse_alarm() {
    timer::clear_pulse_alarm();
    with_timers(PulseTimers::end_due_pulses);
}

/// Writes the `levels` that the board computed for `due_time`, except for pulses that the alarm has
/// ended since that time.
pub fn write_levels(levels: OutputSet, due_time: Micros) -> OutputWrite {
    with_timers(|timers| {
        let previously_ended = timers.auto_ended;
        timers.auto_ended = (previously_ended & levels)
            .iter()
            .filter(|&line| timers.ends_after(line, due_time))
            .collect();
        timers.armed = timers.armed & levels;
        pins::set_outputs(levels - timers.auto_ended);
        OutputWrite {
            time: timer::now() + get_latency_us().into(),
            auto_ended: previously_ended - levels,
        }
    })
}

/// Returns when the alarm last turned `line` off. `later_time` is a time soon after that, from
/// which the high word is recovered.
pub fn get_auto_end_time(line: OutputLine, later_time: Micros) -> Micros {
    let elapsed_us = with_timers(|timers| {
        (later_time.0 as u32).wrapping_sub(timers.actual_end_times[line.index()])
    });
    later_time - elapsed_us.into()
}

/// Makes the alarm turn each line of `pulse_ends` off at its time, and no other line.
pub fn schedule_pulse_ends(pulse_ends: impl Iterator<Item = (OutputLine, Micros)>) {
    let alarm_limit = timer::now() + MAX_ALARM_DELAY;
    let mut scheduled = OutputSet::EMPTY;
    for (line, end_time) in pulse_ends.filter(|&(_, end_time)| end_time < alarm_limit) {
        with_timers(|timers| {
            timers.scheduled_end_times[line.index()] =
                (end_time.0 as u32).wrapping_sub(get_latency_us());
        });
        scheduled = scheduled | line;
    }
    with_timers(|timers| {
        let newly_armed = scheduled - timers.armed - timers.auto_ended;
        timers.armed = scheduled - timers.auto_ended;
        // The alarm is already set unless a pulse is new.
        if !newly_armed.is_empty() {
            timers.end_due_pulses();
        }
    });
}
