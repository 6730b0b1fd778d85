//! `operant align`, which matches a session's sync pulses with those that another recorder saw.

use super::dialect::DialectArgs;
use super::output::{OutputFormat, format_count, format_table, print_result, save_with};
use super::paths::list_hidden_names;
use anyhow::{Result, ensure};
use operant_exchange::clock_alignment::{ClockAlignment, ClockSegment, read_pulse_times};
use operant_session::log::SessionDirectory;
use std::path::{Path, PathBuf};

const MILLISECONDS_PER_SECOND: f64 = 1e3;
const HEADINGS: [&str; 6] = [
    "from, s",
    "pulses matched",
    "offset, s",
    "drift, ppm",
    "misfit, ms",
    "worst, ms",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session's folder
    session: PathBuf,
    /// When the recorder saw each sync pulse begin: one to a line, or a table with `time_s`
    pulses: PathBuf,
    /// The pulses are numbers of samples or frames, at this many a second
    #[arg(
        long,
        value_name = "HZ",
        default_value_t = 1.0,
        hide_default_value = true
    )]
    rate: f64,
    /// Write the session's events here, with their times on the recorder's clock
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    dialect: DialectArgs,
}

/// Computes the alignment, saves the aligned events if `--out` was given, and prints the fit.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    ensure!(
        args.rate.is_finite() && args.rate > 0.0,
        "--rate must be above zero, not {}",
        args.rate
    );
    let directory = SessionDirectory(args.session);
    ensure!(
        directory.file_path(SessionDirectory::EVENTS_FILE).exists(),
        "{directory} is not a session's folder"
    );
    let pulse_times = read_pulse_times(&args.pulses, &args.dialect.to_dialect(), args.rate)?;
    let alignment = ClockAlignment::compute(&directory, &pulse_times)?;
    if let Some(path) = &args.out {
        save_aligned_events(&alignment, &directory, path)?;
    }
    print_result(format, &alignment, |alignment| {
        format_alignment(alignment, args.out.as_deref())
    })
}

/// Writes the events of the session in `directory` to `path`, without any blind value.
fn save_aligned_events(
    alignment: &ClockAlignment,
    directory: &SessionDirectory,
    path: &Path,
) -> Result<()> {
    // A directory that has only a log is in no study, so nothing in it is blind.
    let mut hidden_names = Vec::new();
    if directory.file_path(SessionDirectory::HEADER_FILE).exists() {
        hidden_names = list_hidden_names(directory, &directory.read_header()?)?;
    }
    save_with(path, |file| {
        alignment.write_events(directory, &hidden_names, file)
    })?;
    Ok(())
}

fn format_alignment(alignment: &ClockAlignment, output_path: Option<&Path>) -> String {
    let table = format_table(HEADINGS, alignment.segments.iter().map(format_segment_row));
    let pulses = format_count(alignment.recorded_pulse_count, "pulse");
    let output_note = match output_path {
        Some(path) => format!("Wrote {}", path.display()),
        None => "Give --out FILE for the events on its clock.".into(),
    };
    format!("{table}The recorder saw {pulses}. {output_note}\n")
}

fn format_segment_row(segment: &ClockSegment) -> Vec<String> {
    let start_time = format!("{:.1}", segment.start_s);
    let pulse_count = segment.pulse_count;
    let Some(fit) = &segment.fit else {
        return vec![
            start_time,
            format!("0 of {pulse_count}"),
            "not in the recording".into(),
        ];
    };
    vec![
        start_time,
        format!("{} of {pulse_count}", fit.matched_pulse_count),
        format!("{:.6}", fit.offset_s),
        format!("{:.1}", fit.drift_ppm),
        format!("{:.3}", fit.rms_residual_s * MILLISECONDS_PER_SECOND),
        format!("{:.3}", fit.max_residual_s * MILLISECONDS_PER_SECOND),
    ]
}
