//! The changeover delay and changeover ratio of one concurrent schedule.
//!
//! Every time here is a reading of that schedule's own clock.

use crate::{ChangeoverFrom, Schedule};
use operant_board::Micros;

/// The progress of one schedule since the animal last responded on another.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Changeover {
    pub delay_ends_at: Micros,
    /// The number of responses since the last on another schedule; `None` if there has been none.
    responses_since_changeover: Option<u32>,
}

impl Changeover {
    /// Records a response at `now` on another active schedule.
    pub(super) fn record_other_schedule_response(&mut self, schedule: &Schedule, now: Micros) {
        self.responses_since_changeover = Some(0);
        if schedule.changeover_from == ChangeoverFrom::LastResponse {
            self.delay_ends_at = now + schedule.changeover_delay;
        }
    }

    /// Records a response at `now` on `schedule` itself.
    pub(super) fn record_own_response(&mut self, schedule: &Schedule, now: Micros) {
        let Some(count) = &mut self.responses_since_changeover else {
            return;
        };
        if *count == 0 && schedule.changeover_from == ChangeoverFrom::Switch {
            self.delay_ends_at = now + schedule.changeover_delay;
        }
        *count += 1;
    }

    /// Returns whether both the delay and the ratio of `schedule` are complete at `now`.
    pub(super) fn allows_reinforcement(&self, schedule: &Schedule, now: Micros) -> bool {
        let ratio = u32::from(schedule.changeover_ratio);
        now >= self.delay_ends_at
            && self
                .responses_since_changeover
                .is_none_or(|count| count >= ratio)
    }
}

#[cfg(test)]
mod tests {
    use super::super::schedule::tests::create_schedule;
    use super::*;
    use crate::RequirementKind;

    #[test]
    fn the_delay_runs_from_the_configured_response() {
        for (origin, expected) in [
            (ChangeoverFrom::LastResponse, 15),
            (ChangeoverFrom::Switch, 17),
        ] {
            let mut schedule = create_schedule(RequirementKind::Interval);
            schedule.changeover_delay = Micros(5);
            schedule.changeover_from = origin;
            let mut changeover = Changeover::default();
            changeover.record_other_schedule_response(&schedule, Micros(10));
            changeover.record_own_response(&schedule, Micros(12));
            changeover.record_own_response(&schedule, Micros(13));
            assert!(!changeover.allows_reinforcement(&schedule, Micros(expected - 1)));
            assert!(changeover.allows_reinforcement(&schedule, Micros(expected)));
        }
    }
}
