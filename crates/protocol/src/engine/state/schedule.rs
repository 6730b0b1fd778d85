//! The progress of one schedule toward its next reinforcer.
//!
//! Each schedule has its own clock, which advances with the session clock while the schedule is
//! active. A yoked schedule's clock advances even while it is inactive.

use super::changeover::Changeover;
use super::time_until_next;
use crate::{RequirementKind, RequirementSeries, Schedule, Value};
use operant_board::Micros;
use operant_random::ShuffledSampler;
use std::collections::VecDeque;

/// The run-time state of one schedule.
#[derive(Clone, Debug)]
pub(crate) struct ScheduleState {
    pub sampler: ShuffledSampler,
    /// The number of requirements drawn so far.
    pub drawn_requirement_count: u32,
    pub earned_count: u32,
    pub last_met_requirement: Value,
    /// The current requirement. After one is met this is `None` until the schedule is next
    /// active, so that the next draw sees any variable that is assigned in between.
    pub requirement: Option<Value>,
    /// The pulse count of each reinforcer of the live master that has not yet been set up.
    pub pending_master_reinforcers: VecDeque<u16>,
    pub is_master_device_on: bool,
    clock: Micros,
    /// The reading of `clock` at which a reinforcer is set up.
    reinforcer_due_at: Micros,
    /// The number of responses toward the current requirement.
    responses_toward_requirement: u32,
    /// The times of a DRH's responses that are still inside its window.
    recent_response_times: VecDeque<Micros>,
    changeover: Changeover,
}

impl ScheduleState {
    pub(crate) fn new(schedule: &Schedule, sampler: ShuffledSampler) -> Self {
        let is_yoked = matches!(schedule.series, RequirementSeries::Yoked(_));
        let last_met_requirement = if schedule.requirement_kind.is_timed() && !is_yoked {
            Value::Duration(0.0)
        } else {
            Value::Number(0.0)
        };
        Self {
            sampler,
            drawn_requirement_count: 0,
            earned_count: 0,
            last_met_requirement,
            requirement: None,
            pending_master_reinforcers: VecDeque::new(),
            is_master_device_on: false,
            clock: Micros::ZERO,
            reinforcer_due_at: Micros::NEVER,
            responses_toward_requirement: 0,
            recent_response_times: VecDeque::new(),
            changeover: Changeover::default(),
        }
    }

    /// Starts `requirement`, which is a number of responses or a duration from the present.
    pub(crate) fn set_requirement(&mut self, requirement: Value) {
        self.requirement = Some(requirement);
        self.responses_toward_requirement = 0;
        self.recent_response_times.clear();
        self.restart_timer();
    }

    /// Starts a yoked requirement: a reinforcer of `pulse_count` pulses, set up at `due_at`.
    pub(crate) fn set_yoked_requirement(&mut self, pulse_count: u32, due_at: Micros) {
        self.set_requirement(Value::Number(pulse_count.into()));
        self.reinforcer_due_at = due_at;
    }

    fn restart_timer(&mut self) {
        self.reinforcer_due_at = match self.requirement {
            Some(Value::Duration(micros)) => self.clock + Micros(micros as u64),
            _ => Micros::NEVER,
        };
    }

    /// Records that the live master's device came on, with the first of `pulse_count` pulses.
    ///
    /// `pulse_count` is zero for a later pulse of the same reinforcer.
    pub(crate) fn record_master_onset(&mut self, pulse_count: u16) {
        self.is_master_device_on = true;
        if pulse_count == 0 {
            return;
        }
        self.pending_master_reinforcers.push_back(pulse_count);
        if self.reinforcer_due_at == Micros::NEVER {
            self.requirement = None;
        }
    }

    /// Counts a reinforcer as earned, and clears the requirement that it met.
    pub(crate) fn record_earned_reinforcer(&mut self) {
        if let Some(requirement) = self.requirement.take() {
            self.last_met_requirement = requirement;
        }
        self.earned_count += 1;
    }

    /// Returns whether the timer has expired, so that the schedule holds a reinforcer.
    pub(crate) fn is_reinforcer_due(&self) -> bool {
        self.requirement.is_some() && self.clock >= self.reinforcer_due_at
    }

    /// Returns whether a reinforcer was set up and its limited hold has expired.
    pub(crate) fn has_limited_hold_expired(&self, schedule: &Schedule) -> bool {
        self.is_reinforcer_due() && self.clock >= self.limited_hold_ends_at(schedule)
    }

    fn limited_hold_ends_at(&self, schedule: &Schedule) -> Micros {
        self.reinforcer_due_at + schedule.limited_hold.unwrap_or(Micros::NEVER)
    }

    /// Advances the schedule's clock by `elapsed`, postponing the reinforcer if `timer` is stopped.
    pub(super) fn advance_clock(
        &mut self,
        schedule: &Schedule,
        elapsed: Micros,
        timer: TimerStatus,
    ) {
        if timer == TimerStatus::Stopped {
            self.reinforcer_due_at += elapsed;
        }
        self.clock += elapsed;
        while let Some(&oldest) = self.recent_response_times.front()
            && oldest + schedule.response_window <= self.clock
        {
            self.recent_response_times.pop_front();
        }
    }

    /// Returns the time until the effect of a response next changes through time alone.
    pub(super) fn time_until_next_change(&self, schedule: &Schedule, timer: TimerStatus) -> Micros {
        let mut wait = time_until_next([self.changeover.delay_ends_at], self.clock);
        if timer == TimerStatus::Running {
            let expiries = [self.reinforcer_due_at, self.limited_hold_ends_at(schedule)];
            wait = wait.min(time_until_next(expiries, self.clock));
        }
        if let Some(&oldest) = self.recent_response_times.front() {
            wait = wait.min(time_until_next(
                [oldest + schedule.response_window],
                self.clock,
            ));
        }
        wait
    }

    /// Records a response on another schedule that is active at the same time.
    pub(crate) fn record_other_schedule_response(&mut self, schedule: &Schedule) {
        self.changeover
            .record_other_schedule_response(schedule, self.clock);
    }

    /// Counts a response, and returns whether it meets the requirement.
    pub(crate) fn count_response_and_check_requirement(&mut self, schedule: &Schedule) -> bool {
        self.changeover.record_own_response(schedule, self.clock);
        self.responses_toward_requirement += 1;
        let is_met = match schedule.requirement_kind {
            RequirementKind::Ratio => {
                self.is_count_sufficient(self.responses_toward_requirement.into())
            }
            RequirementKind::HighRate => {
                self.recent_response_times.push_back(self.clock);
                self.is_count_sufficient(self.recent_response_times.len() as f64)
            }
            RequirementKind::Interval | RequirementKind::LowRate => {
                self.is_reinforcer_due() && !self.has_limited_hold_expired(schedule)
            }
            RequirementKind::Time | RequirementKind::Omission | RequirementKind::Extinction => {
                false
            }
        };
        if matches!(
            schedule.requirement_kind,
            RequirementKind::LowRate | RequirementKind::Omission
        ) {
            self.restart_timer();
        }
        is_met && self.changeover.allows_reinforcement(schedule, self.clock)
    }

    fn is_count_sufficient(&self, response_count: f64) -> bool {
        matches!(self.requirement, Some(Value::Number(required)) if response_count >= required)
    }
}

/// Whether a schedule's timer is running, or stopped by another dependent schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TimerStatus {
    Running,
    Stopped,
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::ChangeoverFrom;
    use operant_random::SeededRng;

    pub(crate) fn create_schedule(requirement_kind: RequirementKind) -> Schedule {
        Schedule {
            name: "work".into(),
            abbreviation: "",
            requirement_kind,
            series: RequirementSeries::None,
            response_device: None,
            second_order_unit_schedule: None,
            response_window: Micros(10),
            limited_hold: None,
            changeover_delay: Micros::ZERO,
            changeover_from: ChangeoverFrom::Switch,
            changeover_ratio: 0,
            has_dependent_timer: false,
        }
    }

    fn start_schedule(schedule: &Schedule, requirement: Value) -> ScheduleState {
        let sampler = ShuffledSampler::new(SeededRng::new(1, "schedule", "work"));
        let mut state = ScheduleState::new(schedule, sampler);
        state.set_requirement(requirement);
        state
    }

    /// Responds after each of `delays`, and returns which responses met the requirement.
    fn simulate_responses_after_delays(
        schedule: &Schedule,
        requirement: Value,
        delays: [u64; 3],
    ) -> [bool; 3] {
        let mut state = start_schedule(schedule, requirement);
        delays.map(|delay| {
            state.advance_clock(schedule, Micros(delay), TimerStatus::Running);
            state.count_response_and_check_requirement(schedule)
        })
    }

    #[test]
    fn an_interval_is_met_only_within_its_limited_hold() {
        let mut schedule = create_schedule(RequirementKind::Interval);
        schedule.limited_hold = Some(Micros(5));
        let results = simulate_responses_after_delays(&schedule, Value::Duration(20.0), [19, 1, 5]);
        assert_eq!(results, [false, true, false]);
    }

    #[test]
    fn an_early_response_restarts_a_drl() {
        let schedule = create_schedule(RequirementKind::LowRate);
        let results =
            simulate_responses_after_delays(&schedule, Value::Duration(20.0), [19, 19, 20]);
        assert_eq!(results, [false, false, true]);
    }

    #[test]
    fn a_drh_counts_only_responses_inside_its_window() {
        let schedule = create_schedule(RequirementKind::HighRate);
        let results = simulate_responses_after_delays(&schedule, Value::Number(2.0), [0, 10, 9]);
        assert_eq!(results, [false, false, true]);
    }
}
