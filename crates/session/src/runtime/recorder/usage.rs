//! Counts each output's use, so that a board reset does not renew the output's limits.
//!
//! Where the use is unknown, the count must err on the high side.

use operant_board::{MAX_OUTPUTS, Micros, OutputConfig, OutputLine};
use std::ops::Range;

/// Whether a log accounts for every activation that a board may have made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UsageLogCompleteness {
    /// Every activation is in the log, either as an edge or as an unknown pulse.
    Complete,
    /// The log may lack activations, so every limit must be treated as exhausted.
    #[default]
    Incomplete,
}

/// The usage of each output line.
#[derive(Debug, Default)]
pub(super) struct UsageTable([OutputUsage; MAX_OUTPUTS]);

impl UsageTable {
    pub(super) fn get(&self, line: OutputLine) -> OutputUsage {
        self.0[line.index()]
    }

    pub(super) fn get_mut(&mut self, line: OutputLine) -> &mut OutputUsage {
        &mut self.0[line.index()]
    }
}

/// How often and for how long one output has been on.
#[derive(Clone, Copy, Debug, Default)]
pub struct OutputUsage {
    pub activation_count: u32,
    pub total_on_time: Micros,
    pub longest_on_time: Micros,
    /// The start of the current activation, while the output is on.
    on_since: Option<Micros>,
}

impl OutputUsage {
    /// A usage that leaves nothing of any limit.
    pub(super) const EXHAUSTED: Self = Self {
        activation_count: u32::MAX,
        total_on_time: Micros::NEVER,
        longest_on_time: Micros::ZERO,
        on_since: None,
    };

    pub(super) fn record_edge(&mut self, is_on: bool, time: Micros) {
        if let Some(start_time) = self.on_since.take() {
            let on_time = time - start_time;
            self.total_on_time += on_time;
            self.longest_on_time = self.longest_on_time.max(on_time);
        }
        if is_on {
            self.on_since = Some(time);
            self.activation_count = self.activation_count.saturating_add(1);
        }
    }

    /// Adds `unknown_count` activations during `span`, each as long as `limits` allows.
    ///
    /// An activation that was in progress is also taken to have lasted as long as it could.
    pub(super) fn add_worst_case(
        &mut self,
        unknown_count: u32,
        limits: OutputConfig,
        span: Range<Micros>,
    ) {
        let on_since = self.on_since.take();
        let period_count = u64::from(unknown_count) + u64::from(on_since.is_some());
        let max_period = limits.max_on_us.map_or(Micros::NEVER, Micros::from);
        let max_on_time = Micros(max_period.0.saturating_mul(period_count));
        let available_time = span.end - on_since.unwrap_or(span.start);
        self.total_on_time += max_on_time.min(available_time);
        self.activation_count = self.activation_count.saturating_add(unknown_count);
    }

    /// Returns `limits` with this usage subtracted from its cumulative limits.
    pub(super) fn compute_remaining_limits(&self, mut limits: OutputConfig) -> OutputConfig {
        if let Some(count) = &mut limits.max_activations {
            *count = count.saturating_sub(self.activation_count);
        }
        if let Some(on_time) = &mut limits.max_total_on_time {
            *on_time = *on_time - self.total_on_time;
        }
        limits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_and_unknown_activations_reduce_the_limits() {
        let limits = OutputConfig {
            max_on_us: Some(50),
            max_activations: Some(10),
            max_total_on_time: Some(Micros(1000)),
            ..OutputConfig::default()
        };
        let mut usage = OutputUsage::default();
        usage.record_edge(true, Micros(10));
        usage.record_edge(false, Micros(40));
        usage.record_edge(true, Micros(100));
        usage.add_worst_case(2, limits, Micros(110)..Micros(900));

        let remaining = usage.compute_remaining_limits(limits);
        assert_eq!(remaining.max_activations, Some(6));
        assert_eq!(
            remaining.max_total_on_time,
            Some(Micros(1000 - 30 - 3 * 50))
        );

        let remaining = OutputUsage::EXHAUSTED.compute_remaining_limits(limits);
        assert_eq!(remaining.max_activations, Some(0));
        assert_eq!(remaining.max_total_on_time, Some(Micros::ZERO));
    }
}
