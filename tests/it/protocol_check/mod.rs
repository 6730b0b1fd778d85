//! Tests of `operant check`: its diagnostics, accepted spellings, dry runs and schemas.

mod diagnostics;
mod dry_run;
mod spellings;

use operant_formats::document::{Diagnostic, Diagnostics, SourceFile};
use operant_protocol::library;
use operant_session::log::ProgramSource;
use std::fs;
use std::process::Command;

/// The built-in protocols that implement published procedures.
const PUBLISHED_PROTOCOLS: [&str; 2] = ["concurrent_vi", "risky_choice"];

/// A protocol with no errors. Tests depend on its line and column numbers.
const VALID_PROTOCOL: &str = r#"ends = { after = "2 min" }
[params]
interval = "30 s"
[schedules]
work = { response = "left_lever", VI = "interval" }
[states.respond]
hold = ["left_lever"]
when = [{ earned = "work", goto = "eat" }]
[states.eat]
deliver = { feeder = 1 }
when = [{ after = "3 s", goto = "respond" }]
"#;

#[derive(Debug, PartialEq)]
struct CommandOutput {
    is_success: bool,
    stdout: String,
    stderr: String,
}

/// Returns the program source for the protocol `text` on the default wiring.
pub fn build_program_source(text: &str) -> ProgramSource {
    let wiring = library::resolve_wiring(library::DEFAULT_WIRING, None).unwrap();
    ProgramSource::new(SourceFile::new("p.toml", text), wiring, Vec::new())
}

/// Compiles the protocol `text` and returns its diagnostics, which are empty if it is valid.
fn collect_diagnostics(text: &str) -> Vec<Diagnostic> {
    match build_program_source(text).compile() {
        Ok(_) => Vec::new(),
        Err(error) => error.downcast::<Diagnostics>().unwrap().0,
    }
}

/// Returns `VALID_PROTOCOL` with the first occurrence of `from` replaced by `to`.
fn replace_in_valid_protocol(from: &str, to: &str) -> String {
    assert!(VALID_PROTOCOL.contains(from), "{from}");
    VALID_PROTOCOL.replacen(from, to, 1)
}

/// Runs the program in a temporary directory whose `p.toml` has `file_contents`.
fn run_operant_with_protocol_file(
    arguments: &[&str],
    file_contents: impl AsRef<[u8]>,
) -> CommandOutput {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("p.toml"), file_contents).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_operant"))
        .args(arguments)
        .current_dir(&directory)
        .output()
        .unwrap();
    CommandOutput {
        is_success: output.status.success(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

fn run_check(file_contents: impl AsRef<[u8]>) -> CommandOutput {
    run_operant_with_protocol_file(&["check", "p.toml"], file_contents)
}

#[test]
fn published_protocols_are_within_their_line_limits() {
    for (name, max_line_count) in PUBLISHED_PROTOCOLS.into_iter().zip([50, 100]) {
        let text = library::load_builtin_protocol(name).unwrap().text;
        let line_count = text
            .lines()
            .take_while(|line| !["[measures]", "[figures]"].contains(line))
            .filter(|line| !line.is_empty() && !line.trim().starts_with('#'))
            .count();

        assert!(
            line_count <= max_line_count,
            "{name} has {line_count} lines"
        );
    }
}

#[test]
fn committed_schemas_match_the_generated_schemas() {
    for kind in ["protocol", "study", "wiring", "rack", "profile"] {
        let path = format!("{}/schemas/{kind}.json", env!("CARGO_MANIFEST_DIR"));
        let committed = fs::read_to_string(path).unwrap();
        let generated = run_operant_with_protocol_file(&["schema", kind], "").stdout;

        assert!(
            generated == committed,
            "run: cargo run -- schema {kind} > schemas/{kind}.json"
        );
    }
}
