//! The cache of what many sessions share: compiled protocols and parsed formulas.

use super::ProtocolSymbols;
use crate::log::{SessionDirectory, SessionHeader, SessionOrigin};
use anyhow::{Result, anyhow};
use operant_formats::cache::Cache;
use operant_formats::document::SourceFile;
use operant_protocol::Formula;
use operant_protocol::query::Query;
use std::sync::Arc;

/// A cache of namings and parsed formulas. Entries are keyed by content, so none can be stale.
#[derive(Debug, Default)]
pub struct MeasureCache {
    protocol_symbols: Cache<ProtocolSymbolsKey, Arc<ProtocolSymbols>>,
    formulas: Cache<String, Arc<Formula>>,
}

/// The inputs that determine a [`ProtocolSymbols`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ProtocolSymbolsKey {
    Import {
        profile_text: String,
    },
    ProgramSource {
        protocol_text: String,
        wiring_text: String,
        semantics: operant_protocol::SemanticsVersion,
        device_params: Vec<String>,
    },
}

impl MeasureCache {
    /// Returns the naming of the session in `directory`; it is empty if the files cannot be read.
    ///
    /// Each call reads the stored protocol and wiring. `header` must not be redacted, because
    /// hidden settings may decide which device has which role.
    pub fn load_protocol_symbols(
        &self,
        directory: &SessionDirectory,
        header: &SessionHeader,
    ) -> Arc<ProtocolSymbols> {
        if header.origin == SessionOrigin::Import {
            let profile =
                SourceFile::read(&directory.file_path(SessionDirectory::IMPORT_PROFILE_FILE))
                    .unwrap_or_default();
            let key = ProtocolSymbolsKey::Import {
                profile_text: profile.text.clone(),
            };
            return self
                .protocol_symbols
                .get_or_insert_with(key, || Arc::new(ProtocolSymbols::from_profile(&profile)));
        }
        let Ok(program_source) = directory.read_program_source(header) else {
            return Arc::default();
        };
        let key = ProtocolSymbolsKey::ProgramSource {
            protocol_text: program_source.protocol.text.clone(),
            wiring_text: program_source.wiring.text.clone(),
            semantics: program_source.semantics,
            device_params: list_device_selecting_param_values(header),
        };
        self.protocol_symbols.get_or_insert_with(key, || {
            Arc::new(ProtocolSymbols::from_program_source(&program_source))
        })
    }

    /// Parses the expressions of `query`: its values, then its factors, then any condition.
    pub(super) fn parse_query_formulas(&self, query: &Query) -> Result<Vec<Arc<Formula>>> {
        let mut formulas = Vec::new();
        for text in query
            .measures
            .iter()
            .chain(&query.factors)
            .chain(&query.trial_filter)
        {
            formulas.push(self.parse_formula(text)?);
        }
        Ok(formulas)
    }

    /// Parses `text`, or returns the formula that it was parsed to before.
    pub fn parse_formula(&self, text: &str) -> Result<Arc<Formula>> {
        if let Some(formula) = self.formulas.get(&text.into()) {
            return Ok(formula);
        }
        let formula = Formula::parse(text).map_err(|cause| anyhow!("in `{text}`: {cause}"))?;
        Ok(self.formulas.insert(text.into(), Arc::new(formula)))
    }
}

/// Returns the values of the parameters that decide which devices a session used.
fn list_device_selecting_param_values(header: &SessionHeader) -> Vec<String> {
    let mut values = Vec::new();
    for (name, param) in &header.params {
        if name == "swap_sides" || header.layout.find_device(&param.value).is_some() {
            values.push(param.value.clone());
        }
    }
    values
}
