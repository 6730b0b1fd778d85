//! The states of all of a program's schedules, and the rules that couple them.
//!
//! Each method's `schedules` argument must be the list that the set was created from.

use super::schedule::{ScheduleState, TimerStatus};
use crate::engine::bit_set::BitSet;
use crate::{RequirementSeries, Schedule};
use operant_board::Micros;
use operant_random::{SeededRng, ShuffledSampler};

/// The run-time state of every schedule.
#[derive(Clone, Debug, Default)]
pub(crate) struct ScheduleSet {
    /// The state of each schedule, indexed by `ScheduleId`.
    pub states: Vec<ScheduleState>,
    /// The schedules that are in force in some current state.
    pub active: BitSet,
    pub has_master_ended: bool,
}

impl ScheduleSet {
    /// Creates the initial states, each with its own generator derived from `seed`.
    pub(crate) fn new(schedules: &[Schedule], seed: u64) -> Self {
        let mut states = Vec::with_capacity(schedules.len());
        for schedule in schedules {
            let rng = SeededRng::new(seed, "schedule", &schedule.name);
            states.push(ScheduleState::new(schedule, ShuffledSampler::new(rng)));
        }
        Self {
            states,
            ..Self::default()
        }
    }

    /// Advances the clocks of the active and the yoked schedules by `elapsed`.
    pub(crate) fn advance_clocks(&mut self, schedules: &[Schedule], elapsed: Micros) {
        let dependent_timers = self.get_dependent_timer_status(schedules);
        for (index, (schedule, state)) in schedules.iter().zip(&mut self.states).enumerate() {
            if self.active.contains(index) || matches!(schedule.series, RequirementSeries::Yoked(_))
            {
                let timer = get_timer_status(schedule, state, dependent_timers);
                state.advance_clock(schedule, elapsed, timer);
            }
        }
    }

    /// Returns the time until any active schedule next changes through time alone.
    pub(crate) fn time_until_next_change(&self, schedules: &[Schedule]) -> Micros {
        let dependent_timers = self.get_dependent_timer_status(schedules);
        let mut wait = Micros::NEVER;
        for (index, (schedule, state)) in schedules.iter().zip(&self.states).enumerate() {
            if self.active.contains(index) {
                let timer = get_timer_status(schedule, state, dependent_timers);
                wait = wait.min(state.time_until_next_change(schedule, timer));
            }
        }
        wait
    }

    /// Returns `Stopped` if any active dependent schedule holds a reinforcer.
    fn get_dependent_timer_status(&self, schedules: &[Schedule]) -> TimerStatus {
        for (index, (schedule, state)) in schedules.iter().zip(&self.states).enumerate() {
            if schedule.has_dependent_timer
                && self.active.contains(index)
                && state.is_reinforcer_due()
            {
                return TimerStatus::Stopped;
            }
        }
        TimerStatus::Running
    }
}

/// Returns the status of one schedule's timer. That of a schedule which holds a reinforcer keeps
/// running, so that its limited hold can expire.
fn get_timer_status(
    schedule: &Schedule,
    state: &ScheduleState,
    dependent_timers: TimerStatus,
) -> TimerStatus {
    if schedule.has_dependent_timer && !state.is_reinforcer_due() {
        dependent_timers
    } else {
        TimerStatus::Running
    }
}

#[cfg(test)]
mod tests {
    use super::super::schedule::tests::create_schedule;
    use super::*;
    use crate::{RequirementKind, Value};

    #[test]
    fn a_held_reinforcer_stops_the_other_dependent_timer() {
        let mut schedule = create_schedule(RequirementKind::Interval);
        schedule.has_dependent_timer = true;
        let schedules = [schedule.clone(), schedule];
        let mut set = ScheduleSet::new(&schedules, 1);
        set.active = BitSet(0b11);
        set.states[0].set_requirement(Value::Duration(10.0));
        set.states[1].set_requirement(Value::Duration(25.0));

        set.advance_clocks(&schedules, Micros(10));
        assert_eq!(set.time_until_next_change(&schedules), Micros::NEVER);
        set.advance_clocks(&schedules, Micros(100));
        set.states[0].record_earned_reinforcer();
        assert_eq!(set.time_until_next_change(&schedules), Micros(15));
    }
}
