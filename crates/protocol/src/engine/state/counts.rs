//! The session's counts of pellets and of trials.

use operant_board::Micros;

/// The origin of a request for pulses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliverySource {
    Protocol,
    Operator,
}

/// The pellets requested so far. Those of both sources count toward the rack's limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PelletCounts {
    pub by_protocol: u32,
    by_operator: u32,
    /// The running time at which the last requested pellet will have been dispensed.
    pub dispensing_ends_at: Micros,
}

impl PelletCounts {
    /// Returns the number of pellets that can still be requested under `limit`.
    pub(crate) fn remaining_count(&self, limit: u32) -> u32 {
        limit.saturating_sub(self.by_protocol + self.by_operator)
    }

    /// Counts as many of `requested` pellets as `limit` allows, and returns that number.
    pub(crate) fn add_pellets_up_to_limit(
        &mut self,
        requested: u16,
        source: DeliverySource,
        limit: u32,
    ) -> u16 {
        let allowed = self.remaining_count(limit).min(requested.into());
        match source {
            DeliverySource::Protocol => self.by_protocol += allowed,
            DeliverySource::Operator => self.by_operator += allowed,
        }
        allowed as u16
    }
}

/// The trials so far. A trial can begin and never be recorded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TrialCounts {
    /// The number of trials begun, which is also the number of the current trial.
    pub begun: u32,
    pub recorded: u32,
}

impl TrialCounts {
    /// Returns whether `limit` trials have been recorded, so that no other may begin.
    pub(crate) fn has_recorded_at_least(&self, limit: u16) -> bool {
        self.recorded >= u32::from(limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sources_share_the_pellet_limit() {
        let mut pellets = PelletCounts::default();
        assert_eq!(
            pellets.add_pellets_up_to_limit(2, DeliverySource::Operator, 5),
            2
        );
        assert_eq!(
            pellets.add_pellets_up_to_limit(4, DeliverySource::Protocol, 5),
            3
        );
        assert_eq!(pellets.by_protocol, 3);
        assert_eq!(pellets.remaining_count(5), 0);
    }

    #[test]
    fn only_recorded_trials_count_toward_the_limit() {
        let trials = TrialCounts {
            begun: 5,
            recorded: 3,
        };
        assert!(trials.has_recorded_at_least(3));
        assert!(!trials.has_recorded_at_least(4));
    }
}
