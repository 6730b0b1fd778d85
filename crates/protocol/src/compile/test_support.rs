//! Helpers with which unit tests compile protocols for the default wiring.

use crate::{Program, Setting, Wiring, compile_protocol, library};
use operant_formats::document::{Diagnostics, SourceFile};

/// The least that makes a protocol valid, for tests of other sections.
pub(super) const MINIMAL_PROTOCOL: &str = "ends.after = '1 min'\nstates.main = {}";

pub(super) fn load_default_wiring() -> Wiring {
    Wiring::parse(&library::resolve_wiring(library::DEFAULT_WIRING, None).unwrap()).unwrap()
}

pub(super) fn compile_lines(lines: &[&str], settings: &[Setting]) -> Result<Program, Diagnostics> {
    let source = SourceFile::new("test.toml", lines.join("\n"));
    compile_protocol(&source, &load_default_wiring(), settings)
}

/// Returns the message of each error in the protocol that consists of `lines`.
pub(super) fn list_errors(lines: &[&str]) -> Vec<String> {
    let Diagnostics(errors) = compile_lines(lines, &[]).unwrap_err();
    errors.into_iter().map(|error| error.message).collect()
}
