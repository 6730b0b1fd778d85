//! `operant explain`, which describes a protocol as a methods section and a state diagram.

use super::options::parse_setting;
use super::output::{OutputFormat, print_result, save_bytes};
use super::paths::resolve_protocol_or_study;
use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use operant_lab::{Dataset, SessionScope};
use operant_protocol::{Program, Setting, explain, library};
use operant_session::log::{ProgramSource, SessionDirectory};
use serde_json::json;
use std::path::{Path, PathBuf};

/// The number of columns at which paragraphs are wrapped.
const LINE_WIDTH: usize = 96;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A protocol file, a built-in protocol's name, or a session's folder
    protocol: PathBuf,
    /// Change one of the protocol's parameters; repeat for several
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    settings: Vec<Setting>,
    /// Also save the state diagram, drawn (.svg) or for Graphviz (.dot)
    #[arg(long, value_name = "FILE")]
    diagram: Option<PathBuf>,
}

/// Compiles the protocol, saves its diagram if that was requested, and prints its description.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let path = resolve_protocol_or_study(args.protocol);
    ensure!(
        !library::is_study(&path),
        "{} is a study: explain one of its protocols, or rehearse it with `operant simulate`",
        path.display()
    );
    let mut source = if path.join(SessionDirectory::HEADER_FILE).exists() {
        read_session_source(&SessionDirectory(path))?
    } else {
        ProgramSource::from_protocol_path(&path, Vec::new())?
    };
    source.settings.extend(args.settings);
    let program = source.compile()?;
    if let Some(diagram_path) = &args.diagram {
        save_diagram(&program, diagram_path)?;
    }
    let paragraphs = explain::describe_program(&program);
    let result = json!({
        "name": program.name,
        "params": program.params,
        "methods": paragraphs,
        "dot": explain::render_dot_diagram(&program),
    });
    print_result(format, &result, |_| {
        format_explanation(&program, &paragraphs)
    })
}

/// Returns the source of the session in `directory`; fails if it could reveal a blind value.
fn read_session_source(directory: &SessionDirectory) -> Result<ProgramSource> {
    let header = directory.read_header()?;
    if let Some(placement) = &header.study
        && placement.blinding.is_some()
    {
        // An open or damaged session is not in the dataset, and so counts as blind.
        let dataset = Dataset::load(SessionScope::from_path(&directory.0)?)?;
        let is_unblinded = dataset
            .iter_sessions()
            .any(|session| !session.is_redacted());
        ensure!(
            is_unblinded,
            "{directory} is part of a blind study: explain its protocol instead"
        );
    }
    directory.read_program_source(&header)
}

/// Saves the state diagram of `program`, in the format that the extension of `path` selects.
fn save_diagram(program: &Program, path: &Path) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let diagram = match extension.to_str() {
        Some("svg") => explain::render_svg_diagram(program)
            .map_err(|cause| anyhow!("cannot draw the diagram: {cause}"))?,
        Some("dot" | "gv") => explain::render_dot_diagram(program),
        _ => bail!("{}: a diagram's name ends in .svg or .dot", path.display()),
    };
    save_bytes(path, diagram.as_bytes())
}

fn format_explanation(program: &Program, paragraphs: &[String]) -> String {
    let methods = paragraphs
        .iter()
        .map(|paragraph| textwrap::fill(paragraph, LINE_WIDTH))
        .join("\n\n");
    let diagram = explain::render_text_diagram(program);
    format!("{}\n\n{methods}\n\n{diagram}", program.name)
}
