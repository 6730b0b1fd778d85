//! Converts the raw edges of the inputs into responses.
//!
//! A change is confirmed once the line has been stable for the spike filter's time, and has the
//! timestamp of its first edge. For the debounce time after that timestamp, a change back is
//! confirmed only if it lasts until the debounce time ends. A line that chatters is muted briefly.

use crate::{InputConfig, InputSet, MAX_INPUTS, Micros};

/// More raw edges than this within [`BURST_WINDOW`] are chatter, not a contact.
const MAX_BURST_EDGES: u8 = 64;
const BURST_WINDOW: Micros = Micros::from_millis(8);
/// How long the edges of a chattering line are ignored.
const MUTE_DURATION: Micros = Micros::from_millis(50);

/// The filters of all the inputs, with the sets that spare the board from visiting each one.
#[derive(Default)]
pub(crate) struct FilterBank {
    pub filters: [InputFilter; MAX_INPUTS],
    /// The lines whose filters have a deadline.
    pub unsettled: InputSet,
    /// The lines that the pins have been told to mute.
    pub muted: InputSet,
}

/// The spike filter, debouncer and chatter detector of one input.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InputFilter {
    config: InputConfig,
    /// The last confirmed level.
    pub is_active: bool,
    /// The level after the last raw edge.
    is_raw_active: bool,
    /// The time of the first edge of a change that is neither confirmed nor rejected.
    pub change_start_time: Option<Micros>,
    /// When that change is decided or the mute ends, or `NEVER`.
    pub deadline: Micros,
    pub is_muted: bool,
    debounce_end_time: Micros,
    burst_start_time: Micros,
    burst_edge_count: u8,
}

impl InputFilter {
    /// Creates a settled filter for a pin whose level is `is_pin_high`.
    pub(crate) fn new(config: InputConfig, is_pin_high: bool) -> Self {
        let is_active = config.is_enabled && is_pin_high == config.is_active_high;
        Self {
            config,
            is_active,
            is_raw_active: is_active,
            deadline: Micros::NEVER,
            ..Self::default()
        }
    }

    /// Handles a raw edge at `time` that left the pin at `is_pin_high`, and updates the deadline.
    pub(crate) fn handle_edge(&mut self, is_pin_high: bool, time: Micros) {
        let is_raw_active = is_pin_high == self.config.is_active_high;
        if !self.config.is_enabled || self.is_muted {
            return;
        }
        if time > self.burst_start_time + BURST_WINDOW {
            self.burst_start_time = time;
            self.burst_edge_count = 0;
        }
        self.burst_edge_count += 1;
        if self.burst_edge_count > MAX_BURST_EDGES {
            self.mute_until(time + MUTE_DURATION);
            return;
        }
        if is_raw_active == self.is_raw_active {
            return;
        }

        self.is_raw_active = is_raw_active;
        let stable_time = time + self.config.spike_filter_us.into();
        if is_raw_active != self.is_active {
            // A change that never settles restarts, so that it cannot block the stream for ever.
            let timeout = Micros::from(self.config.debounce_us.max(self.config.spike_filter_us));
            self.change_start_time = match self.change_start_time {
                Some(start_time) if time <= start_time + timeout => Some(start_time),
                _ => Some(time),
            };
            self.deadline = stable_time.max(self.debounce_end_time);
        } else if time < self.debounce_end_time {
            // The change was a bounce.
            self.change_start_time = None;
            self.deadline = Micros::NEVER;
        } else {
            self.deadline = stable_time;
        }
    }

    /// Discards any undecided change, and ignores edges until `end_time`.
    fn mute_until(&mut self, end_time: Micros) {
        self.is_muted = true;
        self.change_start_time = None;
        self.is_raw_active = self.is_active;
        self.deadline = end_time;
    }

    /// Ends the mute or decides the change, and returns the change's timestamp if it is confirmed.
    /// It must be called at the deadline.
    pub(crate) fn handle_deadline(&mut self) -> Option<Micros> {
        self.deadline = Micros::NEVER;
        self.is_muted = false;
        let start_time = self.change_start_time.take()?;
        if self.is_raw_active == self.is_active {
            return None;
        }
        self.is_active = self.is_raw_active;
        self.debounce_end_time = start_time + self.config.debounce_us.into();
        Some(start_time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn confirms_a_change_with_the_time_of_its_first_edge() {
        let config = InputConfig {
            is_enabled: true,
            is_active_high: true,
            debounce_us: 5000,
            spike_filter_us: 500,
        };
        let mut filter = InputFilter::new(config, false);
        filter.handle_edge(true, Micros(1000));
        filter.handle_edge(false, Micros(1100));
        filter.handle_edge(true, Micros(1200));
        assert_eq!(filter.deadline, Micros(1700));
        assert_eq!(filter.handle_deadline(), Some(Micros(1000)));

        filter.handle_edge(false, Micros(2000));
        assert_eq!(filter.deadline, Micros(6000));
    }
}
