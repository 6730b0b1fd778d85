//! `operant simulate`, which runs a protocol in virtual time. A study goes to `simulate_study`.

use super::options::{InputSourceArgs, ThreadArgs, VariationArgs, parse_date, parse_grams};
use super::output::{OutputFormat, print_result, print_warnings, start_progress_bar};
use super::paths::resolve_protocol_or_study;
use anyhow::{Result, bail, ensure};
use chrono::{Days, NaiveDate};
use operant_analysis::{SessionFits, fit_and_store_history};
use operant_board::Micros;
use operant_lab::{LabPaths, LabStore, Timestamp};
use operant_protocol::engine::{SessionConfig, SessionLimits, YokeSource};
use operant_protocol::{ProtocolInterface, Setting, duration, library, parse_interface};
use operant_session::log::{
    ProgramSource, SessionDirectory, SessionHeader, SessionSummary, SubjectId, current_local_time,
    format_elapsed_time,
};
use operant_sim::{FaultSpec, InputSource, save_session, simulate_session_with_budget};
use serde::Serialize;
use std::path::PathBuf;

/// The largest log, about five million rows. A simulated log is held in memory until it closes.
const MAX_LOG_BYTES: u64 = 250_000_000;
const BYTES_PER_MEGABYTE: usize = 1_000_000;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A protocol or study file, or the name of one in the lab folder or of a built-in one
    #[arg(value_name = "PROTOCOL|STUDY")]
    pub protocol: PathBuf,
    /// The data folder to write the session in
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// The animal's name [default: virtual]
    #[arg(long, value_name = "NAME")]
    pub subject: Option<SubjectId>,
    #[command(flatten)]
    pub variation: VariationArgs,
    #[command(flatten)]
    pub input_source: InputSourceArgs,
    /// Run this many daily sessions of one animal, which learns as it goes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    pub sessions: u16,
    /// The date of the first session [default: such that the last is today; for a study, a year ago]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    pub date: Option<NaiveDate>,
    /// The longest session, as a rack file would set it [default: 6h]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    time_ceiling: Option<Micros>,
    /// The most pellets in a session, as a rack file would set it [default: 1000]
    #[arg(long, value_name = "N")]
    pellet_ceiling: Option<u32>,
    /// The animal's weight, for a protocol that uses it [default for a study: each target weight, or 300]
    #[arg(long, value_name = "GRAMS", value_parser = parse_grams)]
    pub weight: Option<f64>,
    /// Leave out a study's fits at each close
    #[arg(long)]
    pub no_fits: bool,
    /// Stop a study after this many days [default: when it is over]
    #[arg(long, value_name = "N")]
    pub days: Option<u16>,
    /// Plant a jam, dead_beam, missed or sick in a study, such as R03:12:jam; repeat for several
    #[arg(long = "fault", value_name = "SUBJECT:SESSION:KIND")]
    pub faults: Vec<FaultSpec>,
    #[command(flatten)]
    threads: ThreadArgs,
}

/// A closed session, with the summary and the fits that closing it produced.
#[derive(Serialize)]
pub(crate) struct ClosedSession {
    #[serde(rename = "folder")]
    pub directory: SessionDirectory,
    pub subject: SubjectId,
    pub protocol: String,
    pub seed: u64,
    pub summary: SessionSummary,
    pub fits: SessionFits,
}

impl ClosedSession {
    /// Returns the session in `directory`, with the subject, protocol and seed of `header`.
    pub(crate) fn new(
        directory: SessionDirectory,
        header: SessionHeader,
        summary: SessionSummary,
        fits: SessionFits,
    ) -> Self {
        Self {
            directory,
            subject: header.subject,
            protocol: header.protocol_name,
            seed: header.seed,
            summary,
            fits,
        }
    }

    fn format_text(&self) -> String {
        let Self {
            directory,
            subject,
            protocol,
            seed,
            summary,
            fits,
        } = self;
        format!("{subject}: {protocol}, seed {seed}\n{summary}{fits}  files       {directory}\n")
    }
}

/// Simulates the protocol or study, and saves its sessions in the data directory.
pub(crate) fn run(mut args: Args, format: OutputFormat) -> Result<()> {
    args.threads.configure_thread_pool()?;
    args.protocol = resolve_protocol_or_study(args.protocol);
    let default_limits = SessionLimits::default();
    let limits = SessionLimits {
        max_duration: args.time_ceiling.unwrap_or(default_limits.max_duration),
        max_pellets: args.pellet_ceiling.unwrap_or(default_limits.max_pellets),
    };
    if library::is_study(&args.protocol) {
        return super::simulate_study::run(&args, limits, format);
    }
    reject_study_options(&args)?;
    simulate_protocol(&args, limits, format)
}

fn reject_study_options(args: &Args) -> Result<()> {
    ensure!(
        args.faults.is_empty(),
        "--fault is for a study, not a single protocol"
    );
    ensure!(
        !args.no_fits,
        "--no-fits is for a study, not a single protocol"
    );
    ensure!(
        args.days.is_none(),
        "--days is for a study; a single protocol takes --sessions"
    );
    Ok(())
}

/// Simulates a session on each day and prints the last; stops and fails at one that has a fault.
fn simulate_protocol(args: &Args, limits: SessionLimits, format: OutputFormat) -> Result<()> {
    let mut series = SessionSeries::new(args, limits)?;
    let mut start_time = compute_first_start_time(args);
    let bar = start_progress_bar(args.sessions.into(), "simulating sessions");
    for session_index in 0..args.sessions {
        let session = series.simulate_session(session_index, start_time)?;
        let is_last = session_index + 1 == args.sessions;
        if is_last || session.summary.fault.is_some() {
            bar.finish_and_clear();
            print_result(format, &session, ClosedSession::format_text)?;
        }
        if let Some(fault) = session.summary.fault {
            bail!("{}: {fault}", series.source.protocol.name);
        }
        bar.inc(1);
        start_time = start_time + Days::new(1);
    }
    Ok(())
}

/// Returns the current time of day on `--date`, or else on the date that puts the last session today.
fn compute_first_start_time(args: &Args) -> Timestamp {
    let now = current_local_time();
    match args.date {
        Some(date) => now + (date - now.date_naive()),
        None => now - Days::new((args.sessions - 1).into()),
    }
}

/// The consecutive sessions of one subject on one protocol.
struct SessionSeries {
    subject: SubjectId,
    /// The protocol with the command line's settings, and without any carried value.
    source: ProgramSource,
    interface: ProtocolInterface,
    /// The configuration that `source` compiles to, with the first session's seed.
    base_config: SessionConfig,
    /// The script or the animal. An animal keeps what it learns from one session to the next.
    input_source: Box<dyn InputSource>,
    store: LabStore,
}

impl SessionSeries {
    /// Compiles the protocol that `args` names, and prints its warnings.
    fn new(args: &Args, limits: SessionLimits) -> Result<Self> {
        let mut settings = args.variation.settings.clone();
        if let Some(grams) = args.weight {
            settings.push(Setting::from_weight_grams(grams));
        }
        let source = ProgramSource::from_protocol_path(&args.protocol, settings)?;
        let program = source.compile()?;
        let yoke = args
            .variation
            .read_master_reinforcers()?
            .map(YokeSource::Recorded);
        let base_config = SessionConfig::new(program, args.variation.seed, limits, yoke)?;
        print_warnings(&base_config.collect_warnings());
        let input_source = args.input_source.create_input_source(
            &base_config.program.wiring,
            base_config.program.get_second_option_input(),
            base_config.seed,
        )?;
        Ok(Self {
            subject: args.subject.clone().unwrap_or_default(),
            interface: parse_interface(&source.protocol)?,
            source,
            base_config,
            input_source,
            store: LabStore::new(LabPaths::from_data_directory(&args.data)),
        })
    }

    /// Simulates, saves and fits one session; fails if its log would exceed [`MAX_LOG_BYTES`].
    fn simulate_session(
        &mut self,
        session_index: u16,
        start_time: Timestamp,
    ) -> Result<ClosedSession> {
        let mut source = self.source.clone();
        let mut config = self.base_config.clone();
        config.seed = config.seed.wrapping_add(session_index.into());
        if config.program.carried_variable_names().next().is_some() {
            self.add_carried_settings(&mut source, session_index);
            config.program = source.compile()?;
        }
        let config = config.with_start_time(start_time);
        let header = SessionHeader::new(self.subject.clone(), start_time, &source, &config);
        let journal = simulate_session_with_budget(
            MAX_LOG_BYTES,
            source.clone(),
            config,
            &mut *self.input_source,
            &[],
        );
        ensure!(
            journal.recorder.is_log_closed(),
            "{} is too busy to simulate: {} into the session it had made {} MB of log. \
             Look for a very fast loop, or lower --time-ceiling",
            source.protocol.name,
            format_elapsed_time(journal.recorder.last_row_time().as_secs_f64()),
            journal.pending_bytes.len() / BYTES_PER_MEGABYTE,
        );
        let (directory, summary) = save_session(self.store.lab(), &header, &source, &journal)?;
        let fits = fit_and_store_history(&self.store, &directory, &header)?;
        Ok(ClosedSession::new(directory, header, summary, fits))
    }

    /// Adds to `source` the values that the subject carries from its earlier sessions.
    fn add_carried_settings(&self, source: &mut ProgramSource, session_index: u16) {
        let history = self.store.read_history(&self.subject);
        let carried_settings = history
            .view()
            .list_carried_settings(&self.interface, &source.protocol.name);
        // A later setting takes precedence, and `--set` gives only the first session's value.
        if session_index == 0 {
            source.settings.splice(0..0, carried_settings);
        } else {
            source.settings.extend(carried_settings);
        }
    }
}
