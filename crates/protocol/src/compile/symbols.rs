//! The names that a protocol defines, and the record of which ones it refers to.

use crate::expr::is_reserved_word;
use crate::protocol_file::{ProtocolFile, SpannedName};
use crate::{
    BuiltinVariable, Device, DeviceId, DeviceOrScheduleAttribute, Operand, VEHICLE_PARAM, Value,
    Wiring,
};
use indexmap::IndexMap;
use operant_formats::document::{DiagnosticCollector, iter_entries};
use std::collections::BTreeSet;

const MAX_NAME_LENGTH: usize = 64;

/// A namespace. Its string form is the noun for it in messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum NameKind {
    /// The name is used in an expression.
    Operand,
    State,
    /// The name is the target of an assignment or a draw.
    Variable,
    Draw,
    Schedule,
}

/// The names that expressions can use, in order of definition.
pub(super) struct SymbolTable {
    operands: IndexMap<String, Operand>,
    pub references: ReferenceSet,
}

impl SymbolTable {
    /// Creates a table of the built-in variables, and the devices of `wiring` with their attributes.
    pub(super) fn new(wiring: &Wiring) -> Self {
        let mut table = Self {
            operands: IndexMap::new(),
            references: ReferenceSet::default(),
        };
        for (name, builtin) in BuiltinVariable::NAMES {
            table.insert(name, Operand::Builtin(builtin));
        }
        for (id, device) in wiring.iter() {
            table.insert(&device.name, Operand::Constant(Value::Device(id)));
            table.insert_device_attributes(&device.name, id, device);
        }
        table
    }

    pub(super) fn get(&self, name: &str) -> Option<Operand> {
        self.operands.get(name).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, Operand)> {
        self.operands
            .iter()
            .map(|(name, operand)| (name.as_str(), *operand))
    }

    /// Binds `name` to `operand`, and returns the operand that it was bound to before, if any.
    pub(super) fn insert(&mut self, name: impl Into<String>, operand: Operand) -> Option<Operand> {
        self.operands.insert(name.into(), operand)
    }

    /// Binds the name `owner.key` to `attribute`.
    pub(super) fn insert_attribute(
        &mut self,
        owner: &str,
        key: &str,
        attribute: DeviceOrScheduleAttribute,
    ) {
        self.insert(format!("{owner}.{key}"), Operand::Attribute(attribute));
    }

    /// Defines the attributes of `device` under `owner`, which is its own name or a role's.
    pub(super) fn insert_device_attributes(&mut self, owner: &str, id: DeviceId, device: &Device) {
        if device.input.is_some() {
            self.insert_attribute(
                owner,
                "responses",
                DeviceOrScheduleAttribute::ResponseCount(id),
            );
            self.insert_attribute(owner, "active", DeviceOrScheduleAttribute::Active(id));
        }
        if device.output.is_some() {
            self.insert_attribute(owner, "pulses", DeviceOrScheduleAttribute::PulseCount(id));
        }
        let calibration = device.dose_calibration;
        for (key, amount) in [
            ("ml_per_pulse", calibration.ml_per_pulse),
            ("ml_per_s", calibration.ml_per_s),
            ("mg_per_ml", calibration.mg_per_ml),
        ] {
            if let Some(amount) = amount {
                self.insert(
                    format!("{owner}.{key}"),
                    Operand::Constant(Value::Number(amount)),
                );
            }
        }
    }
}

/// The names that a protocol refers to, each with its namespace.
#[derive(Default)]
pub(super) struct ReferenceSet(BTreeSet<(NameKind, String)>);

impl ReferenceSet {
    pub(super) fn insert(&mut self, kind: NameKind, name: &str) {
        self.0.insert((kind, name.into()));
    }

    pub(super) fn contains(&self, kind: NameKind, name: &str) -> bool {
        self.0.contains(&(kind, name.into()))
    }

    /// Reports each parameter, draw and schedule of `file` that is not in the set.
    pub(super) fn report_unused_entries(
        &self,
        file: &ProtocolFile,
        report: &mut DiagnosticCollector,
    ) {
        for (name, _) in iter_entries(&file.params) {
            // The log uses the vehicle parameter, even if no expression does.
            if **name != VEHICLE_PARAM && !self.contains(NameKind::Operand, name) {
                report_unused_entry("parameter", name, report);
            }
        }
        for (name, _) in iter_entries(&file.draws) {
            if !self.contains(NameKind::Draw, name) {
                report_unused_entry("draw", name, report);
            }
        }
        for (name, _) in iter_entries(&file.schedules) {
            if !self.contains(NameKind::Schedule, name) {
                report_unused_entry("schedule", name, report);
            }
        }
    }
}

fn report_unused_entry(noun: &str, name: &SpannedName, report: &mut DiagnosticCollector) {
    let message = format!("nothing uses the {noun} `{}`", **name);
    report.add_error_with_help(
        name.span(),
        message,
        "use it where it was meant, or remove it",
    );
}

/// Adds an error to `report` if `name` is not an identifier, or is a reserved word.
///
/// Names are written to logs and tables verbatim, so they must contain nothing that needs quoting.
pub fn validate_name(name: &SpannedName, report: &mut DiagnosticCollector) {
    if !is_identifier(name) {
        report.add_error_with_help(
            name.span(),
            format!("`{}` cannot be a name", **name),
            format!("use up to {MAX_NAME_LENGTH} letters, digits and _, starting with a letter"),
        );
    } else if is_reserved_word(name) {
        let message = format!("`{}` is a word of the language; choose another", **name);
        report.add_error(name.span(), message);
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && name.len() <= MAX_NAME_LENGTH
}

#[cfg(test)]
mod tests {
    use super::{SymbolTable, is_identifier};
    use crate::compile::test_support::{MINIMAL_PROTOCOL, list_errors, load_default_wiring};
    use crate::{DeviceId, DeviceOrScheduleAttribute, Operand};

    #[test]
    fn a_device_has_only_the_attributes_of_its_lines() {
        let table = SymbolTable::new(&load_default_wiring());
        let expected = Operand::Attribute(DeviceOrScheduleAttribute::ResponseCount(DeviceId(1)));
        assert_eq!(table.get("right_lever.responses"), Some(expected));
        assert_eq!(table.get("feeder.responses"), None);
        assert_eq!(table.get("feeder.ml_per_pulse"), None);
    }

    #[test]
    fn an_identifier_is_ascii_and_starts_with_a_letter() {
        assert!(is_identifier("cue_2"));
        for name in ["", "2cue", "_cue", "cue light", "cué", &"a".repeat(65)] {
            assert!(!is_identifier(name), "{name}");
        }
    }

    #[test]
    fn every_parameter_but_vehicle_must_be_used() {
        let errors = list_errors(&[MINIMAL_PROTOCOL, "params = { vehicle = false, dose = 1 }"]);
        assert_eq!(errors, ["nothing uses the parameter `dose`"]);
    }
}
