//! Describes how a session began and ended, and the initial values of its variables.

use super::english::{join_list, join_with_copula, quote_name};
use super::phraser::Phraser;
use crate::Program;
use crate::duration::format_duration;
use crate::format_count;
use indexmap::IndexMap;
use itertools::Itertools;

/// Returns the first paragraph of a program's description.
pub(super) fn describe_overview(phraser: Phraser) -> String {
    let program = phraser.program;
    let mut sentences = vec![describe_start_states(program)];

    let end_conditions = list_end_conditions(phraser);
    if !end_conditions.is_empty() {
        let qualifier = if end_conditions.len() > 1 {
            ", whichever came first"
        } else {
            ""
        };
        sentences.push(format!(
            "It ended {}{qualifier}.",
            join_list(end_conditions, "or")
        ));
    }
    if !program.variables.is_empty() {
        sentences.push(describe_initial_values(phraser));
    }
    let carried_names = program
        .carried_variable_names()
        .map(|name| quote_name(name))
        .collect_vec();
    if !carried_names.is_empty() {
        let names = join_list(carried_names, "and");
        sentences.push(format!(
            "Each later session took up {names} where the one before had left off."
        ));
    }
    sentences.join(" ")
}

fn describe_start_states(program: &Program) -> String {
    let names = program
        .start_states
        .iter()
        .map(|&id| quote_name(&program.states[id].name));
    let names = join_list(names, "and");
    match program.start_states.len() {
        1 => format!("The session began in the state {names}."),
        count => format!(
            "The session ran {count} parts side by side, which began in the states {names}."
        ),
    }
}

fn list_end_conditions(phraser: Phraser) -> Vec<String> {
    let conditions = &phraser.program.end_conditions;
    let mut clauses = Vec::new();
    if let Some(count) = conditions.trial_count {
        clauses.push(format!("after {}", format_count(count.into(), "trial")));
    }
    if let Some(count) = conditions.pellet_count {
        clauses.push(format!("after {}", format_count(count.into(), "pellet")));
    }
    if let Some(duration) = conditions.max_duration {
        let has_pauses = phraser
            .program
            .states
            .iter()
            .any(|state| state.pauses_clock);
        let qualifier = if has_pauses {
            " on the session clock"
        } else {
            ""
        };
        clauses.push(format!("after {}{qualifier}", format_duration(duration)));
    }
    if let Some(timeout) = conditions.inactivity_timeout {
        clauses.push(format!(
            "after {} without a response",
            format_duration(timeout)
        ));
    }
    if let Some(condition) = &conditions.condition {
        clauses.push(format!("once {}", phraser.phrase_condition(condition).text));
    }
    clauses
}

fn describe_initial_values(phraser: Phraser) -> String {
    let mut names_by_value: IndexMap<String, Vec<String>> = IndexMap::new();
    for variable in &phraser.program.variables {
        let value = phraser.phrase_constant(variable.initial_value).text;
        names_by_value
            .entry(value)
            .or_default()
            .push(quote_name(&variable.name));
    }
    let clauses = names_by_value
        .into_iter()
        .map(|(value, names)| format!("{} {value}", join_with_copula(names)))
        .join("; ");
    format!("At the start, {clauses}.")
}
