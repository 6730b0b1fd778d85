//! Checks the control flow of a compiled program: reachability, loops, dead rules and termination.

use super::FILE_START_SPAN;
use crate::protocol_file::{self, ProtocolFile, TrialAction};
use crate::{
    Actions, DeviceKind, Expr, Program, RequirementKind, RequirementSeries, Rule, Schedule, State,
    StateId, Transition, Trigger, Value,
};
use itertools::Itertools;
use operant_board::Micros;
use operant_formats::document::{DiagnosticCollector, Spanned, get_items, iter_entries};
use std::collections::BTreeSet;
use std::ops::Range;

/// Reports errors in how a program's states lead to one another.
pub(super) struct FlowChecker<'a, 's> {
    file: &'a ProtocolFile,
    program: &'a Program,
    report: &'a mut DiagnosticCollector<'s>,
    /// The span of each state's name, indexed by `StateId`.
    state_spans: Vec<Range<usize>>,
}

impl<'a, 's> FlowChecker<'a, 's> {
    /// Creates a checker for `program`, which must have been compiled from `file`.
    pub(super) fn new(
        file: &'a ProtocolFile,
        program: &'a Program,
        report: &'a mut DiagnosticCollector<'s>,
    ) -> Self {
        let state_spans = iter_entries(&file.states)
            .map(|(name, _)| name.span())
            .collect();
        Self {
            file,
            program,
            report,
            state_spans,
        }
    }

    pub(super) fn check_all(mut self) {
        let reachable_states = self.check_reachability();
        self.check_zero_time_loops();
        for (state, (_, entry)) in self
            .program
            .states
            .iter()
            .zip(iter_entries(&self.file.states))
        {
            let rule_entries = get_items(&entry.rules);
            self.check_dead_rule(state, rule_entries);
            self.check_paused_timers(state, rule_entries);
        }
        self.check_required_trial_actions(&reachable_states);
        self.check_pellet_limit_has_food();
        self.check_termination(&reachable_states);
    }

    /// Reports states that no part can reach, or that two parts can; returns the reachable ones.
    fn check_reachability(&mut self) -> Vec<&'a State> {
        let states = &self.program.states;
        let mut reachable_ids = BTreeSet::new();
        for &start in &self.program.start_states {
            let part_ids = find_reachable_states(self.program, start);
            if let Some(&shared_id) = part_ids.intersection(&reachable_ids).next() {
                let message = format!("two parts can both reach `{}`", states[shared_id].name);
                self.report_state_error(shared_id, message, "give each part its own states");
            }
            reachable_ids.extend(part_ids);
        }
        for (index, state) in states.iter().enumerate() {
            if !reachable_ids.contains(&StateId(index)) {
                let message = format!("the state `{}` is unreachable", state.name);
                let help = "lead to it with `goto`, list it in `start`, or remove it";
                self.report_state_error(StateId(index), message, help);
            }
        }
        reachable_ids.into_iter().map(|id| &states[id]).collect()
    }

    /// Reports each loop that is certain to take no time.
    ///
    /// The engine's work limit stops the loops that depend on variables.
    fn check_zero_time_loops(&mut self) {
        let states = &self.program.states;
        let has_deliveries = states.iter().any(has_delivery);
        let mut successors = Vec::new();
        for state in states {
            successors.push(find_immediate_successor(
                self.program,
                state,
                has_deliveries,
            ));
        }
        for start in (0..states.len()).map(StateId) {
            if let Some(cycle) = find_cycle_from_lowest_id(&successors, start) {
                let path = cycle.iter().map(|&id| &states[id].name).join(" -> ");
                let message = format!("this loop takes no time: {path}");
                self.report_state_error(start, message, "make one of its states wait");
            }
        }
    }

    /// Reports the rule that follows one with neither a trigger nor a condition.
    fn check_dead_rule(&mut self, state: &State, entries: &[Spanned<protocol_file::Rule>]) {
        if let Some(index) = state.rules.iter().position(is_unconditional)
            && let Some(dead_entry) = entries.get(index + 1)
        {
            self.report.add_error_with_help(
                dead_entry.span(),
                "this rule can never be used",
                "the rule before it always leaves at once; put that one last",
            );
        }
    }

    /// Reports each rule that waits for a timed schedule in a state that pauses the clock.
    fn check_paused_timers(&mut self, state: &State, entries: &[Spanned<protocol_file::Rule>]) {
        if !state.pauses_clock {
            return;
        }
        let schedules = &self.program.schedules;
        for (rule, entry) in state.rules.iter().zip(entries) {
            if let Trigger::RequirementMet(ids) = &rule.trigger
                && ids
                    .iter()
                    .any(|&id| schedules[id].requirement_kind.is_timed())
            {
                let message =
                    "this schedule's timer stands still, because the clock is paused here";
                self.report.add_error(entry.span(), message);
            }
        }
    }

    /// Reports a trial limit or trial columns in a protocol that cannot begin and record a trial.
    fn check_required_trial_actions(&mut self, reachable_states: &[&State]) {
        if has_trial_action(reachable_states, TrialAction::Begin)
            && has_trial_action(reachable_states, TrialAction::Record)
        {
            return;
        }
        let mut spans = Vec::new();
        if let Some(ends) = &self.file.end_conditions
            && let Some(trial_limit) = &ends.trial_count
        {
            spans.push(trial_limit.span());
        }
        if let Some((first_column, _)) = iter_entries(&self.file.columns).next() {
            spans.push(first_column.span());
        }
        for span in spans {
            self.report.add_error_with_help(
                span,
                "this needs trials, and the protocol has none",
                "put trial = \"begin\" where a trial starts and trial = \"record\" at its outcome",
            );
        }
    }

    /// Reports a pellet limit in a protocol that delivers a reinforcer or punisher, but no food.
    fn check_pellet_limit_has_food(&mut self) {
        let Some(ends) = &self.file.end_conditions else {
            return;
        };
        let Some(pellet_limit) = &ends.pellet_count else {
            return;
        };
        let mut non_food_device = None;
        for (id, _) in &self.program.possible_device_deliveries {
            let device = &self.program.wiring.devices[*id];
            if device.counts_pulses_as_pellets {
                return;
            }
            if non_food_device.is_none()
                && device.kind.and_then(DeviceKind::delivery_noun).is_some()
            {
                non_food_device = Some(device);
            }
        }
        if let Some(device) = non_food_device {
            self.report.add_error_with_help(
                pellet_limit.span(),
                "this protocol gives no pellets, so this would never end it",
                format!(
                    "write if = \"{}.pulses >= {}\"",
                    device.name, &***pellet_limit
                ),
            );
        }
    }

    /// Reports an error if no rule and no end condition can end the session.
    fn check_termination(&mut self, reachable_states: &[&State]) {
        let mut rules = reachable_states.iter().flat_map(|state| &state.rules);
        if reachable_states.is_empty() || rules.any(|rule| rule.transition == Transition::End) {
            return;
        }
        let span = match &self.file.end_conditions {
            Some(ends) if can_end_session(ends, reachable_states) => return,
            Some(ends) => ends.span(),
            None => FILE_START_SPAN,
        };
        self.report.add_error_with_help(
            span,
            "the session has no way to end",
            "add ends = { after = \"30 min\" }, and let the clock run in some state",
        );
    }

    fn report_state_error(&mut self, id: StateId, message: String, help: &str) {
        self.report
            .add_error_with_help(self.state_spans[id.0].clone(), message, help);
    }
}

fn can_end_session(ends: &protocol_file::EndConditions, states: &[&State]) -> bool {
    let has_condition = ends.after.is_some()
        || ends.trial_count.is_some()
        || ends.inactivity_timeout.is_some()
        || ends.condition.is_some()
        || (ends.pellet_count.is_some() && states.iter().any(|state| has_delivery(state)));
    has_condition && states.iter().any(|state| !state.pauses_clock)
}

fn find_reachable_states(program: &Program, start: StateId) -> BTreeSet<StateId> {
    let mut visited = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(id) = pending.pop() {
        if visited.insert(id) {
            for rule in &program.states[id].rules {
                pending.extend(rule.transition.target_state());
            }
        }
    }
    visited
}

/// Returns the path from `start` back to `start` along `successors`, with both ends included.
///
/// Returns `None` unless `start` is the lowest id on the cycle, so that each cycle is found once.
fn find_cycle_from_lowest_id(
    successors: &[Option<StateId>],
    start: StateId,
) -> Option<Vec<StateId>> {
    let mut path = vec![start];
    let mut current = start;
    for _ in 0..successors.len() {
        current = successors[current.0]?;
        if current < start {
            return None;
        }
        path.push(current);
        if current == start {
            return Some(path);
        }
    }
    None
}

/// Returns the state that `state` is certain to go to as soon as it is entered, if there is one.
///
/// `has_deliveries` says whether any state delivers pulses. If none does, `delivered` never waits.
fn find_immediate_successor(
    program: &Program,
    state: &State,
    has_deliveries: bool,
) -> Option<StateId> {
    for rule in &state.rules {
        let triggers_on_entry = match &rule.trigger {
            Trigger::Immediate => true,
            Trigger::After(delay) => is_zero_duration(delay),
            Trigger::DeliveryFinished => !has_deliveries,
            Trigger::RequirementMet(ids) => ids
                .iter()
                .any(|&id| is_zero_fixed_time(&program.schedules[id])),
            Trigger::Response(_) | Trigger::Release(_) => false,
        };
        if !triggers_on_entry {
            continue;
        }
        // If the condition is not constant, the successor is uncertain.
        if let Some(condition) = &rule.condition
            && condition.evaluate_constant()? != Value::Boolean(true)
        {
            continue;
        }
        if rule.transition != Transition::Stay {
            return rule.transition.target_state();
        }
    }
    None
}

fn is_zero_duration(expr: &Expr) -> bool {
    expr.evaluate_constant() == Some(Micros::ZERO.into())
}

fn is_zero_fixed_time(schedule: &Schedule) -> bool {
    schedule.requirement_kind == RequirementKind::Time
        && matches!(&schedule.series, RequirementSeries::Fixed(time) if is_zero_duration(time))
}

fn is_unconditional(rule: &Rule) -> bool {
    matches!(rule.trigger, Trigger::Immediate) && rule.condition.is_none()
}

/// Returns the entry actions of `state`, and then those of each of its rules.
fn iter_actions(state: &State) -> impl Iterator<Item = &Actions> {
    let rule_actions = state.rules.iter().map(|rule| &rule.actions);
    std::iter::once(&state.entry_actions).chain(rule_actions)
}

fn has_delivery(state: &State) -> bool {
    iter_actions(state).any(|actions| !actions.deliveries.is_empty())
}

fn has_trial_action(states: &[&State], action: TrialAction) -> bool {
    let mut all_actions = states.iter().flat_map(|state| iter_actions(state));
    all_actions.any(|actions| actions.trial_action == Some(action))
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::list_errors;

    #[test]
    fn a_zero_time_loop_is_reported_once_from_its_first_state() {
        let errors = list_errors(&[
            "ends.after = '1 min'",
            "states.a.when.goto = 'c'",
            "states.b.when.goto = 'c'",
            "states.c.when = { after = '0 s', goto = 'b' }",
        ]);
        assert_eq!(errors, ["this loop takes no time: b -> c -> b"]);
    }

    #[test]
    fn an_unreachable_state_cannot_end_the_session() {
        let errors = list_errors(&["", "states.a = {}", "states.b.when.goto = 'end'"]);
        assert_eq!(
            errors,
            [
                "the session has no way to end",
                "the state `b` is unreachable"
            ]
        );
    }
}
