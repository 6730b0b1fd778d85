//! What only a session's own protocol can say about it.

use crate::log::ProgramSource;
use indexmap::{IndexMap, IndexSet};
use operant_formats::document::SourceFile;
use operant_protocol::{MeasureAndFigureDefinitions, ProtocolInterface, parse_interface};
use std::sync::Arc;

/// An imported session has only its profile's definitions.
#[derive(Debug, Default)]
pub struct ProtocolSymbols {
    /// Each role's device.
    pub device_name_by_role: IndexMap<String, String>,
    /// Each state's part.
    pub part_index_by_state: IndexMap<String, usize>,
    /// The names of the protocol's variables.
    pub variable_names: IndexSet<String>,
    /// The names of the devices that the protocol refers to; `None` if no protocol is available.
    pub used_device_names: Option<Vec<String>>,
    /// The measures and figures of the protocol or profile that is stored with the session.
    pub definitions: Arc<MeasureAndFigureDefinitions>,
    /// The interface of the protocol stored with the session, or the default if it has none.
    pub interface: Arc<ProtocolInterface>,
}

impl ProtocolSymbols {
    /// Returns the naming of sessions that were imported with `profile`.
    pub(super) fn from_profile(profile: &SourceFile) -> Self {
        Self {
            definitions: Arc::new(MeasureAndFigureDefinitions::from_stored_profile(profile)),
            ..Self::default()
        }
    }

    /// Returns the naming of sessions that ran `program_source`.
    ///
    /// If it does not compile, the result has only its interface, which blinding needs.
    pub(super) fn from_program_source(program_source: &ProgramSource) -> Self {
        let interface = Arc::new(parse_interface(&program_source.protocol).unwrap_or_default());
        let Ok(program) = program_source.compile() else {
            return Self {
                interface,
                ..Self::default()
            };
        };
        let devices = &program.wiring.devices;
        let mut roles = IndexMap::new();
        for (role, &device_id) in &program.roles {
            roles.insert(role.clone(), devices[device_id].name.clone());
        }
        let mut used = Vec::new();
        for device in devices {
            if program.references_device(&device.name) {
                used.push(device.name.clone());
            }
        }
        let mut variables = IndexSet::new();
        for variable in &program.variables {
            variables.insert(variable.name.clone());
        }
        Self {
            device_name_by_role: roles,
            variable_names: variables,
            part_index_by_state: program.map_states_to_machine_indices(),
            used_device_names: Some(used),
            definitions: interface.definitions.clone(),
            interface,
        }
    }
}
