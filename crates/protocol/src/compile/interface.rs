//! The interface of a protocol: the names that can be read from it without a wiring or settings.

use super::dependencies::DependencyGraph;
use super::params::SWAP_SIDES_PARAM;
use crate::definitions::{FormulaScope, MeasureAndFigureDefinitions};
use crate::library::DEFAULT_WIRING;
use crate::protocol_file::ProtocolFile;
use operant_formats::cache::Cache;
use operant_formats::document::{DiagnosticCollector, Diagnostics, SourceFile, iter_entries};
use std::sync::Arc;

/// The names that a protocol offers to a study.
#[derive(Clone, Debug, Default)]
pub struct ProtocolInterface {
    /// The protocol's `name`, or else its file stem.
    pub name: String,
    /// The protocol's `wiring`, or else the name of the default wiring.
    pub wiring_name: String,
    /// The names that a setting can have: the parameters, and then the variables that may carry.
    pub setting_names: Vec<String>,
    /// The names of the variables that may carry from one session to the next.
    pub carried_variables: Vec<String>,
    /// The names that formulas over the protocol's sessions can use.
    pub formula_scope: FormulaScope,
    /// The measures and figures that the protocol defines.
    pub definitions: Arc<MeasureAndFigureDefinitions>,
    dependencies: DependencyGraph,
}

impl ProtocolInterface {
    fn from_file(
        source: &SourceFile,
        file: &ProtocolFile,
        report: &mut DiagnosticCollector,
    ) -> Self {
        let carried_variables = list_carried_variables(file);
        let mut setting_names = Vec::new();
        for (name, _) in iter_entries(&file.params) {
            setting_names.push(name.to_string());
        }
        if iter_entries(&file.roles).next().is_some() {
            setting_names.push(SWAP_SIDES_PARAM.into());
        }
        setting_names.extend_from_slice(&carried_variables);

        let wiring_name = match &file.wiring {
            Some(name) => name.as_str(),
            None => DEFAULT_WIRING,
        };
        let definitions = MeasureAndFigureDefinitions::from_sections(
            &file.measures,
            &file.figures,
            &FormulaScope::unrestricted(),
            report,
        );
        Self {
            name: super::get_protocol_name(source, file),
            wiring_name: wiring_name.into(),
            setting_names,
            carried_variables,
            formula_scope: FormulaScope::from_protocol(file, None),
            definitions: Arc::new(definitions),
            dependencies: DependencyGraph::from_file(file),
        }
    }

    /// Returns `names`, followed by every parameter, variable, counter and column whose value is
    /// computed from them, directly or not.
    pub fn list_with_dependents(&self, names: &[String]) -> Vec<String> {
        self.dependencies.list_with_dependents(names)
    }
}

/// Parses the interface of the protocol in `source`, or returns the problems in the file.
pub fn parse_interface(source: &SourceFile) -> Result<ProtocolInterface, Diagnostics> {
    source.parse_and_check(|file: ProtocolFile, report| {
        ProtocolInterface::from_file(source, &file, report)
    })
}

/// A cache of interfaces, keyed by the name and text of each protocol file.
#[derive(Debug, Default)]
pub struct ProtocolInterfaceCache {
    interfaces: Cache<[String; 2], Arc<ProtocolInterface>>,
}

impl ProtocolInterfaceCache {
    /// Returns the interface of `source`, as [`parse_interface`] does. Failures are not cached.
    pub fn get_or_parse(&self, source: &SourceFile) -> Result<Arc<ProtocolInterface>, Diagnostics> {
        let key = [source.name.clone(), source.text.clone()];
        if let Some(cached) = self.interfaces.get(&key) {
            return Ok(cached);
        }
        Ok(self
            .interfaces
            .insert(key, Arc::new(parse_interface(source)?)))
    }
}

/// Returns the names of the variables whose `carry` is present and is not the literal `false`.
fn list_carried_variables(file: &ProtocolFile) -> Vec<String> {
    let mut names = Vec::new();
    for (name, variable) in iter_entries(&file.variables) {
        if let Some(carry) = &variable.carry
            && !carry.eq_ignore_ascii_case("false")
        {
            names.push(name.to_string());
        }
    }
    names
}
