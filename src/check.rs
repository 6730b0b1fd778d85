//! `operant check`, which validates protocols, studies, wirings, rack files and MED-PC profiles.
//!
//! The kind of a file is inferred from its sections. Every file is checked, whichever ones fail.

use super::options::{parse_grams, parse_setting};
use super::output::{OutputFormat, format_count, print_result, start_progress_bar};
use super::paths::resolve_protocol_or_study;
use anyhow::{Result, bail, ensure};
use indicatif::ProgressIterator;
use itertools::Itertools;
use operant_exchange::medpc::Profile;
use operant_formats::document::{Diagnostic, Diagnostics, SourceFile};
use operant_lab::study::Study;
use operant_lab::{LabPaths, RACK_FILE_NAME, Rack, STUDIES_DIRECTORY_NAME};
use operant_protocol::engine::SessionLimits;
use operant_protocol::{Setting, Wiring, library};
use operant_session::log::ProgramSource;
use operant_sim::DryRunReport;
use serde::Serialize;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The number of a file's ancestor directories that are searched for a rack file.
const RACK_SEARCH_DEPTH: usize = 3;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Protocol, study, wiring or rack files, MED-PC profiles, or folders of them, such as a lab's
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Check a protocol with one of its parameters changed; repeat for several
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    settings: Vec<Setting>,
    /// Check a protocol on this chamber's wiring and ceilings [default: its own wiring, and the rack's]
    #[arg(long, value_name = "NAME")]
    chamber: Option<String>,
    /// The animal's weight, for a protocol that uses it [default: 300]
    #[arg(long, value_name = "GRAMS", value_parser = parse_grams)]
    weight: Option<f64>,
}

/// The outcome of checking one file.
#[derive(Serialize)]
struct FileReport {
    #[serde(rename = "file")]
    path: PathBuf,
    #[serde(rename = "ok")]
    is_valid: bool,
    #[serde(rename = "problems")]
    diagnostics: Vec<Diagnostic>,
    error: Option<String>,
    /// The dry run of a protocol that compiles.
    dry_run: Option<DryRunReport>,
}

impl FileReport {
    /// Returns the report on `path`, for which [`check_file`] returned `result`.
    fn new(path: PathBuf, result: Result<Option<DryRunReport>>) -> Self {
        let mut diagnostics = Vec::new();
        let mut error_message = None;
        let mut dry_run = None;
        match result {
            Ok(None) => {}
            Ok(Some(report)) => {
                if let Some(fault) = report.find_fault() {
                    error_message = Some(format!("{}: {fault}", path.display()));
                }
                dry_run = Some(report);
            }
            Err(error) => {
                if let Some(found) = error.downcast_ref::<Diagnostics>() {
                    diagnostics = found.0.clone();
                }
                error_message = Some(format!("{error:#}"));
            }
        }
        Self {
            path,
            is_valid: error_message.is_none(),
            diagnostics,
            error: error_message,
            dry_run,
        }
    }

    /// Returns the text for standard output, which omits the error.
    fn format_text(&self) -> String {
        let path = self.path.display();
        let verdict = if self.is_valid { "ok" } else { "failed" };
        match &self.dry_run {
            Some(dry_run) => format!("{path}: {verdict}\n{dry_run}"),
            None if self.is_valid => format!("{path}: {verdict}\n"),
            None => String::new(),
        }
    }
}

/// Checks each file and prints the reports; fails if any file is invalid.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let paths = args
        .files
        .iter()
        .flat_map(|path| expand_argument(path))
        .collect_vec();
    let bar = start_progress_bar(paths.len(), "checking files");
    let mut reports = Vec::new();
    for path in paths.into_iter().progress_with(bar) {
        let result = check_file(&path, &args);
        reports.push(FileReport::new(path, result));
    }
    print_result(format, &reports, |reports| {
        reports.iter().map(FileReport::format_text).collect()
    })?;

    let mut failure_count = 0;
    for report in &reports {
        if let Some(error) = &report.error {
            eprintln!("{error}\n");
            failure_count += 1;
        }
    }
    ensure!(
        failure_count == 0,
        "{failure_count} of {} failed the check",
        format_count(reports.len(), "file")
    );
    Ok(())
}

/// Returns the files that the argument `path` stands for, in order of path.
///
/// A directory stands for its TOML files, and a lab directory also for its wirings, protocols and
/// studies. Any other argument names one file.
fn expand_argument(path: &Path) -> Vec<PathBuf> {
    let mut files = list_toml_files(path);
    if LabPaths::is_lab_directory(path) {
        for subdirectory in ["wirings", "protocols", STUDIES_DIRECTORY_NAME] {
            files.extend(list_toml_files(&path.join(subdirectory)));
        }
    }
    if files.is_empty() {
        return vec![resolve_protocol_or_study(path.to_owned())];
    }
    files.sort();
    files
}

/// Returns the TOML files in `directory` that are not hidden, or none if it cannot be read.
fn list_toml_files(directory: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        let path = entry.path();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden
            && path
                .extension()
                .unwrap_or_default()
                .eq_ignore_ascii_case("toml")
        {
            files.push(path);
        }
    }
    files
}

/// Validates the file `path`, and returns its dry run if it is a protocol.
fn check_file(path: &Path, args: &Args) -> Result<Option<DryRunReport>> {
    if library::is_study(path) {
        let wirings = read_chamber_wirings(path)?;
        Study::read(path)?.check_all_sessions_compile(&wirings, args.weight)?;
        return Ok(None);
    }
    match SourceFile::read(path) {
        Ok(source) if source.has_section("chambers") => check_rack(path)?,
        Ok(source) if source.has_section("devices") => {
            Wiring::parse(&source)?;
        }
        Ok(source) if source.has_section("codes") || source.has_section("packing") => {
            Profile::parse(&source)?;
        }
        // A path that cannot be read may be the name of a protocol.
        _ => return Ok(Some(dry_run_protocol(path, args)?)),
    }
    Ok(None)
}

/// Validates the rack file `path`, and the wiring of each of its chambers.
fn check_rack(path: &Path) -> Result<()> {
    let rack = Rack::read_without_wirings(path)?;
    for chamber in rack.chambers.values() {
        Wiring::parse(&rack.read_wiring(chamber)?)?;
    }
    Ok(())
}

/// Dry-runs the protocol `path`, on the wiring and limits of `--chamber` if that was given.
fn dry_run_protocol(path: &Path, args: &Args) -> Result<DryRunReport> {
    let mut settings = args.settings.clone();
    if let Some(grams) = args.weight {
        settings.push(Setting::from_weight_grams(grams));
    }
    let mut source = ProgramSource::from_protocol_path(path, settings)?;
    let rack_path = find_rack_file(path)?;
    let Some(chamber_name) = &args.chamber else {
        return DryRunReport::generate(&source, read_rack_limits(rack_path.as_deref()));
    };
    let Some(rack_path) = rack_path else {
        bail!("--chamber needs a {RACK_FILE_NAME} here, or near the file");
    };
    let rack = Rack::read_without_wirings(&rack_path)?;
    let Some(chamber) = rack.chambers.get(chamber_name) else {
        let known_names = rack.chambers.keys().join(", ");
        bail!("there is no chamber {chamber_name}; the rack has {known_names}");
    };
    source.wiring = rack.read_wiring(chamber)?;
    DryRunReport::generate(&source, chamber.ceilings)
}

/// Returns the session limits in the rack file `rack_path`, or the defaults without a valid one.
fn read_rack_limits(rack_path: Option<&Path>) -> SessionLimits {
    let Some(rack_path) = rack_path else {
        return SessionLimits::default();
    };
    match Rack::read_without_wirings(rack_path) {
        Ok(rack) => rack.ceilings,
        // No daemon could start on an invalid rack file, so it sets no session's limits.
        Err(_) => {
            eprintln!("warning: {RACK_FILE_NAME} has mistakes, so the default ceilings were used");
            SessionLimits::default()
        }
    }
}

/// Returns the rack file of the lab that contains `path`, or else the one in the working directory.
fn find_rack_file(path: &Path) -> Result<Option<PathBuf>> {
    let absolute_path = std::path::absolute(path)?;
    let parents = absolute_path.ancestors().skip(1).take(RACK_SEARCH_DEPTH);
    let mut candidates = parents
        .map(|directory| directory.join(RACK_FILE_NAME))
        .chain([PathBuf::from(RACK_FILE_NAME)]);
    Ok(candidates.find(|candidate| candidate.is_file()))
}

/// Returns the wiring of each chamber in the rack near `study_path`. A built-in study has no rack.
///
/// An invalid rack file or wiring is skipped, since its own check reports it.
fn read_chamber_wirings(study_path: &Path) -> Result<HashMap<String, SourceFile>> {
    let mut wirings = HashMap::new();
    if study_path.is_file()
        && let Some(rack_path) = find_rack_file(study_path)?
        && let Ok(rack) = Rack::read_without_wirings(&rack_path)
    {
        for (name, chamber) in &rack.chambers {
            if let Ok(wiring) = rack.read_wiring(chamber) {
                wirings.insert(name.clone(), wiring);
            }
        }
    }
    Ok(wirings)
}
