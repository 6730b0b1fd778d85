//! Checks that every value in a study file is used.
//!
//! A value that reaches no protocol is probably misspelt, and the subject would run on the
//! parameter's default.

use super::file::{self, PhaseEntry, StudyFile};
use super::reader::StudyReader;
use super::{Phase, Study};
use indexmap::IndexSet;
use operant_formats::document::iter_entries;

impl StudyReader<'_, '_> {
    /// Reports each name that is neither a protocol's parameter nor referred to by a phase.
    pub(super) fn check_parameter_names(&mut self, study: &Study) {
        let file = self.file;
        let mut params = IndexSet::new();
        let mut referenced_names = IndexSet::new();
        for (entry, phase) in file.phases.values().zip(&study.phases) {
            let phase_params = phase.list_params();
            let is_protocol_readable = !phase.protocol.source.text.is_empty();
            for (name, values) in list_phase_parameters(entry) {
                if is_protocol_readable && !phase_params.contains(&name.as_str()) {
                    let known_names = phase_params.iter().copied();
                    self.diagnostics
                        .add_unknown_name(name.span(), "parameter", name, known_names);
                }
                if values.is_empty() {
                    self.diagnostics
                        .add_error(values.span(), "this list is empty");
                }
                for value in values.iter() {
                    referenced_names.insert(value.trim());
                }
            }
            if let Some(delay) = &phase.delay_days {
                referenced_names.insert(delay.as_str());
            }
            params.extend(phase_params);
        }

        for (name, values) in list_phase_independent_value_tables(file)
            .into_iter()
            .flatten()
        {
            if !params.contains(name.as_str()) && !referenced_names.contains(name.as_str()) {
                self.diagnostics.add_unknown_name(
                    name.span(),
                    "parameter",
                    name,
                    params.iter().copied(),
                );
            } else if values.len() != 1 {
                self.diagnostics
                    .add_error(values.span(), "only a phase can give a list of values");
            }
        }
    }

    /// Reports the first `delay_days` that is not a positive integer for some subject.
    pub(super) fn check_delays(&mut self, study: &Study) {
        let file = self.file;
        for (entry, phase) in file.phases.values().zip(&study.phases) {
            // Assignments can be computed only for a study that is otherwise valid.
            if let Some(delay) = &entry.delay_days
                && self.diagnostics.is_empty()
                && !has_valid_delay(study, phase)
            {
                self.diagnostics.add_error(
                    delay.span(),
                    "a delay is a whole number of days, 1 or more, for every group that runs the phase",
                );
            }
        }
    }
}

fn has_valid_delay(study: &Study, phase: &Phase) -> bool {
    for (member, assignment) in study.list_possible_assignments() {
        if !phase.includes_group(assignment.group.as_ref()) {
            continue;
        }
        if let None | Some(0) = study.compute_delay_days(member, &assignment, phase) {
            return false;
        }
    }
    true
}

/// Returns each name and list that `entry` gives as a parameter.
///
/// A stage value that a criterion uses need not be a parameter, and is omitted.
fn list_phase_parameters(entry: &PhaseEntry) -> Vec<(&file::Name, &file::ValueList)> {
    let mut parameters = Vec::new();
    parameters.extend(iter_entries(&entry.set));
    parameters.extend(iter_entries(&entry.first_session));
    for (_, table) in iter_entries(&entry.by_group).chain(iter_entries(&entry.treatments)) {
        parameters.extend(table);
    }
    if let Some(stages) = &entry.stages {
        for (name, values) in stages.iter().flatten() {
            if !is_used_by_criteria(entry, name) {
                parameters.push((name, values));
            }
        }
    }
    parameters
}

fn is_used_by_criteria(entry: &PhaseEntry, name: &str) -> bool {
    let criteria_keys = [&entry.until, &entry.skip_if, &entry.back_if];
    for criteria in criteria_keys.into_iter().flatten() {
        if criteria.iter().any(|criterion| criterion.uses_name(name)) {
            return true;
        }
    }
    false
}

/// Returns the tables whose values apply to a subject in every phase.
fn list_phase_independent_value_tables(file: &StudyFile) -> Vec<&file::Values> {
    let mut tables = Vec::new();
    tables.extend(file.set.as_ref());
    for (_, table) in iter_entries(&file.groups) {
        tables.push(table);
    }
    for (_, levels) in iter_entries(&file.counterbalance) {
        tables.extend(levels.iter());
    }
    for (_, entry) in iter_entries(&file.subject) {
        tables.extend(entry.set.as_ref());
    }
    tables
}
