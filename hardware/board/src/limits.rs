//! Tracks how much of one output's safety limits remains.
//!
//! The limiter must be told of every edge of its output, or it allows more than the limits do.

use crate::{LimitKind, Micros, OutputConfig};

/// Why an output turns on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Onset {
    Normal,
    /// It turned off only to start a new train, which the animal does not perceive as a gap.
    Restart,
}

/// Enforces the limits of one output.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OutputLimiter {
    /// The output's configuration, whose `max_activations` and `max_total_on_time` count down.
    pub remaining: OutputConfig,
    last_on_time: Micros,
    /// Turning on before this time continues the previous activation.
    min_gap_end_time: Micros,
    /// When the latest activation reaches `max_on_us`.
    pub activation_deadline: Micros,
    /// When the output must turn off, if it is on.
    pub off_deadline: Micros,
    /// The limit that caused the latest `off_deadline` or refusal.
    pub binding_limit: LimitKind,
}

impl OutputLimiter {
    /// Returns whether any limit is configured.
    pub(crate) fn has_limits(&self) -> bool {
        self.remaining.max_on_us.is_some()
            || self.remaining.max_activations.is_some()
            || self.remaining.max_total_on_time.is_some()
    }

    /// Returns whether the output may turn on at `now`. If it may not, sets `binding_limit`.
    pub(crate) fn check_turn_on(&mut self, now: Micros) -> bool {
        self.binding_limit = if matches!(self.remaining.max_activations, Some(0)) {
            LimitKind::MaxActivations
        } else if matches!(self.remaining.max_total_on_time, Some(Micros::ZERO)) {
            LimitKind::TotalOn
        } else if now < self.min_gap_end_time && now >= self.activation_deadline {
            LimitKind::LongestOn
        } else {
            return true;
        };
        false
    }

    /// Counts an activation that starts at `time`, and sets its deadlines.
    pub(crate) fn record_turn_on(&mut self, time: Micros, onset: Onset) {
        if onset == Onset::Normal && time >= self.min_gap_end_time {
            self.activation_deadline = match self.remaining.max_on_us {
                Some(max_on_us) => time + max_on_us.into(),
                None => Micros::NEVER,
            };
        }
        if let Some(count) = &mut self.remaining.max_activations {
            *count = count.saturating_sub(1);
        }
        self.last_on_time = time;
        self.off_deadline = self.activation_deadline;
        self.binding_limit = LimitKind::LongestOn;
        if let Some(total) = self.remaining.max_total_on_time
            && time + total < self.off_deadline
        {
            self.off_deadline = time + total;
            self.binding_limit = LimitKind::TotalOn;
        }
    }

    /// Subtracts the activation that ends at `time` from the remaining total.
    pub(crate) fn record_turn_off(&mut self, time: Micros) {
        if let Some(total) = &mut self.remaining.max_total_on_time {
            *total = *total - (time - self.last_on_time);
        }
        self.min_gap_end_time = time + self.remaining.min_gap_us.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_gap_continues_the_activation() {
        let remaining = OutputConfig {
            max_on_us: Some(100),
            min_gap_us: 50,
            ..OutputConfig::default()
        };
        let mut limiter = OutputLimiter {
            remaining,
            ..OutputLimiter::default()
        };
        limiter.record_turn_on(Micros(0), Onset::Normal);
        limiter.record_turn_off(Micros(40));
        limiter.record_turn_on(Micros(60), Onset::Normal);
        assert_eq!(limiter.off_deadline, Micros(100));

        limiter.record_turn_off(Micros(100));
        assert!(!limiter.check_turn_on(Micros(149)));
        assert!(limiter.check_turn_on(Micros(150)));
    }
}
