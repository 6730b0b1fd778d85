//! Fixtures for the unit tests of the MED-PC modules.

use super::profile::Profile;
use super::session::MedPcSession;
use operant_formats::document::SourceFile;

/// Parses a time.code profile with a unit of 1 s, whose tables are `tables`.
pub(super) fn parse_profile(tables: &str) -> Profile {
    let text = format!("array = \"A\"\nunit = \"1 s\"\npacking = \"time.code\"\n{tables}");
    Profile::parse(&SourceFile::new("profile.toml", &text)).unwrap()
}

/// Creates a session with no end time, whose array A is `values`, on line 2.
pub(super) fn create_session(values: &str) -> MedPcSession {
    let mut session = MedPcSession {
        file_name: "data.txt".into(),
        line_number: 1,
        ..MedPcSession::default()
    };
    session.arrays.entry('A').or_default().push_row(2, values);
    session
}
