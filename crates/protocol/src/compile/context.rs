//! The state that the compiler's passes share.

use super::devices::DeviceUsages;
use super::symbols::{NameKind, SymbolTable, validate_name};
use crate::protocol_file::{ProtocolFile, SpannedName};
use crate::{DrawId, Operand, Program, ScheduleId, StateId, Value, VariableId, WEIGHT_NAME};
use operant_formats::document::{DiagnosticCollector, NamedEntries, iter_entries};

/// The input of a compilation, and the results of its passes so far.
///
/// The id of a state, variable, draw or schedule is its index in its section of `file`, so a name
/// can be resolved before the entry has been compiled.
pub(super) struct Context<'c, 's> {
    pub file: &'c ProtocolFile,
    pub report: &'c mut DiagnosticCollector<'s>,
    pub program: Program,
    pub symbols: SymbolTable,
    pub device_usages: DeviceUsages,
}

impl<'c, 's> Context<'c, 's> {
    /// Creates a context in which the built-in names and the devices of `program` are defined.
    pub(super) fn new(
        file: &'c ProtocolFile,
        program: Program,
        report: &'c mut DiagnosticCollector<'s>,
    ) -> Self {
        Self {
            file,
            report,
            symbols: SymbolTable::new(&program.wiring),
            program,
            device_usages: DeviceUsages::default(),
        }
    }

    /// Binds `name` to `operand`, and reports an error if the name is invalid or already bound.
    pub(super) fn define_name(&mut self, name: &SpannedName, operand: Operand) {
        validate_name(name, self.report);
        let Some(previous) = self.symbols.insert(name.as_str(), operand) else {
            return;
        };
        if **name == WEIGHT_NAME && !self.program.wiring.semantics.predates_device_kinds() {
            self.report.add_error_with_help(
                name.span(),
                "`weight` is the animal's weight today, in grams, and cannot be given a value here",
                "remove this line to use the weight given at the start; or, if it is something else, rename it",
            );
            return;
        }
        let previous_meaning = match previous {
            Operand::Builtin(_) => "a built-in count",
            Operand::Constant(Value::Device(_)) => "a device or role",
            _ => "something else",
        };
        let message = format!("`{}` already names {previous_meaning}", **name);
        self.report
            .add_error_with_help(name.span(), message, "rename it");
    }

    pub(super) fn resolve_state(&mut self, name: &SpannedName) -> Option<StateId> {
        self.resolve_and_record_reference(&self.file.states, NameKind::State, name)
            .map(StateId)
    }

    pub(super) fn resolve_variable(&mut self, name: &SpannedName) -> Option<VariableId> {
        self.resolve_and_record_reference(&self.file.variables, NameKind::Variable, name)
            .map(VariableId)
    }

    pub(super) fn resolve_draw(&mut self, name: &SpannedName) -> Option<DrawId> {
        self.resolve_and_record_reference(&self.file.draws, NameKind::Draw, name)
            .map(DrawId)
    }

    pub(super) fn resolve_schedule(&mut self, name: &SpannedName) -> Option<ScheduleId> {
        self.resolve_and_record_reference(&self.file.schedules, NameKind::Schedule, name)
            .map(ScheduleId)
    }

    /// Returns the index of `name` in `section`, and records the reference.
    ///
    /// An unknown name is reported. It resolves to the suggested name, if there is one, so that a
    /// misspelling causes no further errors.
    fn resolve_and_record_reference<T>(
        &mut self,
        section: &Option<NamedEntries<T>>,
        kind: NameKind,
        name: &SpannedName,
    ) -> Option<usize> {
        let mut known_names = iter_entries(section).map(|(known, _)| known.as_str());
        let mut resolved_name = name.as_str();
        if !known_names.clone().any(|known| known == resolved_name) {
            resolved_name = self.report.add_unknown_name(
                name.span(),
                kind.into(),
                name,
                known_names.clone(),
            )?;
        }
        self.symbols.references.insert(kind, resolved_name);
        known_names.position(|known| known == resolved_name)
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::{MINIMAL_PROTOCOL, list_errors};

    #[test]
    fn a_name_cannot_be_defined_twice() {
        let errors = list_errors(&[MINIMAL_PROTOCOL, "variables.feeder = 0"]);
        assert_eq!(errors, ["`feeder` already names a device or role"]);
    }

    #[test]
    fn a_misspelt_state_is_not_also_reported_as_unreachable() {
        let errors = list_errors(&[
            "states.first.when = { after = '1 s', goto = 'secnod' }",
            "states.second.when = { after = '1 s', goto = 'end' }",
        ]);
        assert_eq!(errors, ["unknown state `secnod`"]);
    }
}
