//! Computes the level of each output from held levels and pulse trains, within its limits.
//!
//! The caller must call [`OutputScheduler::update_levels`], write the pins, and then call
//! [`OutputScheduler::commit_levels`]. Without the last call, a pulse has no end time.

use crate::limits::{Onset, OutputLimiter};
use crate::{
    LimitKind, MAX_OUTPUTS, Micros, OutputConfig, OutputLine, OutputSet, PulseTrain, SYNC_LINE,
};
use core::mem;

/// A cancelled pulse with no more than this left may finish, unless it is time-critical: half a
/// feeder pulse would leave it unknown whether a pellet fell.
const CANCEL_GRACE_PERIOD: Micros = Micros::from_millis(100);

/// The pulse train and the limits of one output.
#[derive(Clone, Copy, Debug, Default)]
struct Channel {
    /// The number of pulses that have not started.
    queued_count: u16,
    width_us: u32,
    period_us: u32,
    /// No pulse starts before this time, even one of a new train.
    next_pulse_time: Micros,
    pulse_end_time: Micros,
    limiter: OutputLimiter,
}

/// The result of [`OutputScheduler::update_levels`].
pub(crate) struct LevelUpdate {
    /// The outputs that should be on.
    pub levels: OutputSet,
    /// The outputs that reached a limit in this update.
    pub tripped: OutputSet,
}

/// Decides when each output, including the sync line, turns on and off.
#[derive(Debug, Default)]
pub(crate) struct OutputScheduler {
    channels: Channels,
    held: OutputSet,
    /// Held outputs that reached a limit. They stay off until they are released.
    locked_out: OutputSet,
    /// Outputs with a pulse in progress.
    pulsing: OutputSet,
    /// Outputs with a pulse that has not started.
    queued: OutputSet,
    /// Outputs that have any limit.
    limited: OutputSet,
    /// Outputs whose pulse was truncated so that a new train could start.
    restarted: OutputSet,
    /// Outputs whose pulse has started, but has no end time until the levels are committed.
    starting: OutputSet,
    /// The levels that were last written to the pins.
    pub committed_levels: OutputSet,
}

/// One [`Channel`] for each output, and one for the sync line.
#[derive(Debug)]
struct Channels([Channel; MAX_OUTPUTS + 1]);

// The array's own `Default` compiles to a function for each element on a Pico.
impl Default for Channels {
    fn default() -> Self {
        Self([Channel::default(); _])
    }
}

impl OutputScheduler {
    /// Creates a scheduler with every output off, and with the limits in `configs`.
    pub(crate) fn new(configs: &[OutputConfig; MAX_OUTPUTS]) -> Self {
        let mut scheduler = Self::default();
        for (line, &config) in OutputSet::ALL.iter().zip(configs) {
            let limiter = &mut scheduler.channels.0[line.index()].limiter;
            limiter.remaining = config;
            scheduler.limited.set(line, limiter.has_limits());
        }
        scheduler
    }

    #[inline(always)]
    fn get_channel(&self, line: OutputLine) -> &Channel {
        &self.channels.0[line.index()]
    }

    pub(crate) fn is_time_critical(&self, line: OutputLine) -> bool {
        self.get_channel(line).limiter.remaining.is_time_critical
    }

    /// Returns the limit that last turned `line` off or kept it off.
    pub(crate) fn get_reached_limit(&self, line: OutputLine) -> LimitKind {
        self.get_channel(line).limiter.binding_limit
    }

    /// Returns the lines with a pulse in progress or queued.
    pub(crate) fn busy_lines(&self) -> OutputSet {
        self.pulsing | self.queued
    }

    /// Holds `lines` on, and releases every other output. The sync line cannot be held.
    pub(crate) fn set_held_lines(&mut self, lines: OutputSet) {
        self.held = lines - SYNC_LINE;
        self.locked_out = self.locked_out & self.held;
    }

    /// Queues `train` to start at `time` or later, and returns how many queued pulses it replaced.
    ///
    /// On a time-critical line it replaces them all. On any other it is appended, unless it has
    /// `replaces_current`, so that no pulse is lost to an overlap.
    pub(crate) fn start_train(&mut self, train: PulseTrain, time: Micros) -> u16 {
        let channel = &mut self.channels.0[train.line.index()];
        let is_time_critical = channel.limiter.remaining.is_time_critical;
        let replaced_count = if is_time_critical || train.replaces_current {
            mem::take(&mut channel.queued_count)
        } else {
            0
        };
        if is_time_critical {
            channel.next_pulse_time = time;
            if train.replaces_current && self.pulsing.contains(train.line) {
                channel.pulse_end_time = time;
                self.restarted.set(train.line, train.pulse_count > 0);
            }
        } else if channel.queued_count == 0 {
            channel.next_pulse_time = channel.next_pulse_time.max(time);
        }
        channel.queued_count = channel.queued_count.saturating_add(train.pulse_count);
        channel.width_us = train.width_us;
        channel.period_us = train.period_us;
        self.queued.set(train.line, channel.queued_count > 0);
        replaced_count
    }

    /// Cancels the train on `line`, and returns how many of its pulses never started.
    pub(crate) fn cancel_train(&mut self, line: OutputLine, now: Micros) -> u16 {
        self.queued.set(line, false);
        self.restarted.set(line, false);
        if self.is_time_critical(line)
            || self.get_channel(line).pulse_end_time > now + CANCEL_GRACE_PERIOD
        {
            self.pulsing.set(line, false);
        }
        mem::take(&mut self.channels.0[line.index()].queued_count)
    }

    /// Ends and starts the pulses that are due by `now`, and applies the limits.
    pub(crate) fn update_levels(&mut self, now: Micros) -> LevelUpdate {
        let was_pulsing = self.pulsing;
        self.pulsing = was_pulsing
            .iter()
            .filter(|&line| self.get_channel(line).pulse_end_time > now)
            .collect();
        // The end of a pulse must reach the pin before the next pulse on that line starts.
        self.start_due_pulses(self.queued - was_pulsing, now);

        let requested = (self.held - self.locked_out) | self.pulsing | self.starting;
        let tripped = self.check_limits(requested, now);
        self.locked_out = self.locked_out | (tripped & self.held);
        self.pulsing = (self.pulsing | self.starting) - tripped;
        LevelUpdate {
            levels: requested - tripped,
            tripped,
        }
    }

    /// Starts the next queued pulse on each of `lines` where it is due by `now`.
    #[inline(always)]
    fn start_due_pulses(&mut self, lines: OutputSet, now: Micros) {
        for line in lines.iter() {
            let channel = &mut self.channels.0[line.index()];
            if channel.next_pulse_time <= now {
                channel.queued_count -= 1;
                channel.next_pulse_time = now + channel.period_us.into();
                self.queued.set(line, channel.queued_count > 0);
                self.starting.set(line, true);
            }
        }
    }

    /// Returns the `requested` lines that may not be on at `now`. A refused pulse is queued again,
    /// so that it is counted as undelivered.
    #[inline(always)]
    fn check_limits(&mut self, requested: OutputSet, now: Micros) -> OutputSet {
        let mut tripped = OutputSet::EMPTY;
        for line in (self.limited & requested).iter() {
            let channel = &mut self.channels.0[line.index()];
            if self.committed_levels.contains(line) {
                tripped.set(line, channel.limiter.off_deadline <= now);
            } else if !channel.limiter.check_turn_on(now) {
                tripped.set(line, true);
                channel.queued_count += u16::from(self.starting.contains(line));
                self.queued.set(line, channel.queued_count > 0);
            }
        }
        tripped
    }

    /// Records that the pins changed to `levels` at `time`, from which widths and on-times count.
    pub(crate) fn commit_levels(&mut self, levels: OutputSet, time: Micros) {
        for line in (self.limited & (levels ^ self.committed_levels)).iter() {
            let limiter = &mut self.channels.0[line.index()].limiter;
            if levels.contains(line) {
                let onset = if self.restarted.contains(line) {
                    Onset::Restart
                } else {
                    Onset::Normal
                };
                limiter.record_turn_on(time, onset);
            } else {
                limiter.record_turn_off(time);
            }
        }
        for line in mem::take(&mut self.starting).iter() {
            let channel = &mut self.channels.0[line.index()];
            channel.pulse_end_time = time + channel.width_us.into();
            if (self.restarted & self.limited).contains(line) {
                // A restart never extends a pulse past its limit.
                channel.pulse_end_time = channel
                    .pulse_end_time
                    .min(channel.limiter.activation_deadline);
            }
            self.restarted.set(line, false);
        }
        self.committed_levels = levels;
    }

    /// Returns each line that turns off when its pulse ends, with that time. Held lines and those
    /// in `always_on` are omitted.
    pub(crate) fn iter_pulse_ends(
        &self,
        always_on: OutputSet,
    ) -> impl Iterator<Item = (OutputLine, Micros)> {
        let staying_on = (self.held - self.locked_out) | always_on;
        (self.pulsing - staying_on)
            .iter()
            .map(|line| (line, self.get_channel(line).pulse_end_time))
    }

    /// Returns when a pulse next starts or ends or a limit is reached, or `NEVER`.
    pub(crate) fn next_deadline(&self) -> Micros {
        let mut deadline = Micros::NEVER;
        for line in self.pulsing.iter() {
            deadline = deadline.min(self.get_channel(line).pulse_end_time);
        }
        for line in (self.queued - self.pulsing).iter() {
            deadline = deadline.min(self.get_channel(line).next_pulse_time);
        }
        for line in (self.limited & self.committed_levels).iter() {
            deadline = deadline.min(self.get_channel(line).limiter.off_deadline);
        }
        deadline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pulse_width_counts_from_when_the_pin_changed() {
        let line = OutputLine::new(2);
        let train = PulseTrain {
            line,
            pulse_count: 3,
            width_us: 50,
            period_us: 200,
            replaces_current: false,
        };
        let mut scheduler = OutputScheduler::default();
        scheduler.start_train(train, Micros(100));
        let update = scheduler.update_levels(Micros(100));
        assert_eq!(update.levels, line.into());

        scheduler.commit_levels(update.levels, Micros(107));
        assert_eq!(scheduler.next_deadline(), Micros(157));
        assert_eq!(scheduler.cancel_train(line, Micros(110)), 2);
    }
}
