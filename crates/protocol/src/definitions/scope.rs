//! The names that formulas can use with the sessions of one protocol or import profile.

use crate::formula::{
    BUILTIN_MEASURES, DEVICE_MEASURES, Formula, MEASURE_STATE_SEPARATOR, PREVIOUS_TRIAL_PREFIX,
    STATE_MEASURES,
};
use crate::protocol_file::{ProtocolFile, SpannedName};
use crate::query::Query;
use crate::{WEIGHT_NAME, Wiring};
use itertools::Itertools;
use operant_formats::document::{DiagnosticCollector, NamedEntries, get_items, iter_entries};
use std::ops::Range;

/// The event that marks the start of each trial.
const TRIAL_EVENT: &str = "trial";

/// The names that a protocol's formulas can use.
#[derive(Clone, Debug, Default)]
pub struct FormulaScope {
    /// The names that need no device or state before them, such as columns and parameters.
    unqualified_names: Vec<String>,
    /// The names of devices. If it is empty the wiring is unknown, and any name can be a device's.
    devices: Vec<String>,
    states: Vec<String>,
    /// The variables, which can be factors but not operands.
    variables: Vec<String>,
    accepts_any_name: bool,
}

impl FormulaScope {
    /// Returns the scope of the protocol in `file`. Devices are checked only if `wiring` is given.
    pub(crate) fn from_protocol(file: &ProtocolFile, wiring: Option<&Wiring>) -> Self {
        let mut unqualified_names = list_builtin_names();
        unqualified_names.extend(list_keys(&file.counters));
        unqualified_names.extend(append_previous_trial_names(list_keys(&file.columns)));
        unqualified_names.extend(list_keys(&file.params));
        for (_, param) in iter_entries(&file.params) {
            unqualified_names.extend(get_items(&param.one_of).iter().map(|word| word.to_string()));
        }
        for (_, variable) in iter_entries(&file.variables) {
            unqualified_names.extend(
                get_items(&variable.one_of)
                    .iter()
                    .map(|word| word.to_string()),
            );
        }

        let mut devices = Vec::new();
        if let Some(wiring) = wiring {
            devices.extend(list_keys(&file.roles));
            // A parameter may be a device, and a column may hold one.
            devices.extend(list_keys(&file.params));
            devices.extend(list_keys(&file.sounds));
            devices.extend(wiring.devices.iter().map(|device| device.name.clone()));
        }
        Self {
            unqualified_names,
            devices,
            states: list_keys(&file.states),
            variables: list_keys(&file.variables),
            accepts_any_name: false,
        }
    }

    /// Returns a scope that contains every name, for reading formulas that are validated elsewhere.
    pub(crate) fn unrestricted() -> Self {
        Self {
            accepts_any_name: true,
            ..Self::default()
        }
    }

    /// Returns the scope of the sessions that an import profile creates.
    ///
    /// `words` are the values that its text columns can have.
    pub fn from_import(
        columns: Vec<String>,
        words: Vec<String>,
        devices: Vec<String>,
        states: Vec<String>,
    ) -> Self {
        let mut unqualified_names = list_builtin_names();
        unqualified_names.extend(append_previous_trial_names(columns));
        unqualified_names.extend(words);
        Self {
            unqualified_names,
            devices,
            states,
            ..Self::default()
        }
    }

    pub(super) fn variables(&self) -> &[String] {
        &self.variables
    }

    /// Returns whether a formula can use `name`.
    pub(crate) fn contains(&self, name: &str) -> bool {
        if self.accepts_any_name {
            return true;
        }
        if !name.starts_with(PREVIOUS_TRIAL_PREFIX)
            && let Some((owner, measure)) = name.split_once('.')
        {
            return self.has_measure(owner, measure);
        }
        contains_name(&self.unqualified_names, name) || contains_name(&self.devices, name)
    }

    /// Returns whether `owner` is a device or state that has `measure`, which may end in `_in_STATE`.
    fn has_measure(&self, owner: &str, measure: &str) -> bool {
        let base_measure = match measure.split_once(MEASURE_STATE_SEPARATOR) {
            Some((base_measure, state)) if contains_name(&self.states, state) => base_measure,
            _ => measure,
        };
        if DEVICE_MEASURES.contains(&base_measure) {
            return self.devices.is_empty() || contains_name(&self.devices, owner);
        }
        STATE_MEASURES.contains(&base_measure) && contains_name(&self.states, owner)
    }

    /// Adds an error at `span` for each name in `formula` that is not in the scope or `extra_names`.
    pub fn validate_formula(
        &self,
        formula: &Formula,
        extra_names: &[&str],
        span: Range<usize>,
        report: &mut DiagnosticCollector,
    ) {
        for name in &formula.names {
            if self.contains(name) || extra_names.contains(&name.as_str()) {
                continue;
            }
            let qualified_names = self.list_qualified_names(name);
            let mut known_names = extra_names.to_vec();
            known_names.extend(self.unqualified_names.iter().map(String::as_str));
            known_names.extend(qualified_names.iter().map(String::as_str));
            report.add_unknown_name(
                span.clone(),
                "measure",
                name,
                known_names.into_iter().unique(),
            );
        }
    }

    /// Returns each measure of each device and state, as candidates for `unknown_name`.
    ///
    /// If the devices are unknown, the part of `unknown_name` before its dot is taken to be one.
    fn list_qualified_names(&self, unknown_name: &str) -> Vec<String> {
        let mut devices: Vec<&str> = self.devices.iter().map(String::as_str).collect();
        if devices.is_empty()
            && let Some((owner, _)) = unknown_name.split_once('.')
        {
            devices.push(owner);
        }
        let mut names = Vec::new();
        for device in devices {
            names.extend(DEVICE_MEASURES.map(|measure| format!("{device}.{measure}")));
        }
        for state in &self.states {
            names.extend(STATE_MEASURES.map(|measure| format!("{state}.{measure}")));
        }
        names
    }

    /// Adds an error to `report` unless a window can be aligned to `event`.
    pub(super) fn validate_event(&self, event: &SpannedName, report: &mut DiagnosticCollector) {
        let name = event.as_str();
        let is_device = self.contains(&format!("{name}.responses"));
        let is_state = self.contains(&format!("{name}.entries"));
        if is_device || is_state || name == TRIAL_EVENT || self.contains(name) {
            return;
        }
        let known_names = self.states.iter().chain(&self.devices).map(String::as_str);
        report.add_unknown_name(
            event.span(),
            "event",
            name,
            known_names.chain([TRIAL_EVENT]),
        );
    }
}

/// Returns the names that formulas can use with any protocol.
fn list_builtin_names() -> Vec<String> {
    let mut names = Vec::from(BUILTIN_MEASURES.map(String::from));
    names.push(WEIGHT_NAME.into());
    names.push(Query::PHASE_TRIAL.into());
    names
}

/// Returns `columns`, followed by the name of each one's value on the previous trial.
fn append_previous_trial_names(mut columns: Vec<String>) -> Vec<String> {
    let previous_names = columns
        .iter()
        .map(|column| format!("{PREVIOUS_TRIAL_PREFIX}{column}"))
        .collect_vec();
    columns.extend(previous_names);
    columns
}

fn list_keys<T>(section: &Option<NamedEntries<T>>) -> Vec<String> {
    iter_entries(section)
        .map(|(name, _)| name.to_string())
        .collect()
}

fn contains_name(names: &[String], name: &str) -> bool {
    names.iter().any(|known| known == name)
}

#[cfg(test)]
mod tests {
    use super::FormulaScope;

    #[test]
    fn devices_states_and_columns_each_have_their_own_measures() {
        let scope = FormulaScope::from_import(
            vec!["choice".into()],
            Vec::new(),
            vec!["lever".into()],
            vec!["cue".into()],
        );
        for name in [
            "previous.choice",
            "lever",
            "lever.rate_in_cue",
            "cue.time_s",
            "pellets",
        ] {
            assert!(scope.contains(name), "{name}");
        }
        for name in [
            "previous.pellets",
            "key.rate",
            "lever.rate_in_iti",
            "cue.rate",
            "lever.entries",
        ] {
            assert!(!scope.contains(name), "{name}");
        }
    }
}
