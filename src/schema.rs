//! `operant schema`, which prints the JSON Schema of a kind of file.

use super::output::print_json;
use anyhow::Result;
use operant_exchange::medpc::ProfileFile;
use operant_formats::document::generate_schema;
use operant_lab::RackFile;
use operant_lab::study::StudyFile;
use operant_protocol::protocol_file::ProtocolFile;
use operant_protocol::wiring_file::WiringFile;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The kind of file
    #[arg(ignore_case = true)]
    kind: FileKind,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum FileKind {
    Protocol,
    Study,
    Wiring,
    Rack,
    Profile,
}

/// Prints the schema, which is JSON with or without `--json`.
pub(crate) fn run(args: Args) -> Result<()> {
    let schema = match args.kind {
        FileKind::Protocol => generate_schema::<ProtocolFile>(),
        FileKind::Study => generate_schema::<StudyFile>(),
        FileKind::Wiring => generate_schema::<WiringFile>(),
        FileKind::Profile => generate_schema::<ProfileFile>(),
        FileKind::Rack => generate_schema::<RackFile>(),
    };
    print_json(&schema)
}
