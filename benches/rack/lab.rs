//! A lab in a temporary directory, whose real daemon uses pseudo-terminals that the benchmark holds.
//!
//! Each terminal's chamber, and the subject in it, is named after the terminal's index.

use crate::process::ChildProcess;
use crate::terminal::{Terminal, clear_buffers};
use anyhow::{Result, ensure};
use operant_api::{
    ChamberStatus, Client, RackStatus, Request, SessionStartRequest, SessionTarget, StartedSession,
};
use operant_formats::document::SourceFile;
use operant_protocol::library;
use operant_session::log::RowKind;
use operant_session::runtime::{SessionCommand, verify_session};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};
use tempfile::TempDir;

/// The name of the extra chamber whose sessions trigger fits, and of its subject and its port.
const FIT_CHAMBER: &str = "fitted";
const STARTUP_POLL_INTERVAL: Duration = Duration::from_millis(20);

const MASTER_PROTOCOL: &str = "\
ends.after = '1 h'
schedules.s.VT = '0.6 s'
states.a.when = { earned = 's', deliver.feeder = 1, goto = 'b' }
states.b.when = { after = '0.4 s', goto = 'a' }";
const YOKED_PROTOCOL: &str = "\
ends.after = '1 h'
schedules.s.yoked = true
states.a.when = { earned = 's', deliver.feeder = 1 }";

/// The debounce and spike filters on the levers of the wiring `two_lever`.
#[derive(Clone, Copy)]
pub enum LeverFilters {
    Default,
    /// The filters are short enough to pass thousands of edges a second.
    Shortened,
}

impl LeverFilters {
    fn wiring_name(self) -> &'static str {
        match self {
            Self::Default => "two_lever",
            Self::Shortened => "quick",
        }
    }
}

/// Totals over the logs of all sessions.
#[derive(Default)]
pub struct LogTotals {
    pub input_count: usize,
    pub gap_count: usize,
}

pub struct Lab {
    directory: TempDir,
    lever_filters: LeverFilters,
    client: Client,
    pub terminals: Vec<Terminal>,
    _fit_chamber_board: ChildProcess,
}

impl Lab {
    /// Creates a lab with `chamber_count` terminals, and starts the fit chamber's virtual board.
    pub fn new(chamber_count: usize, lever_filters: LeverFilters) -> Result<Self> {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        write_shortened_wiring(directory.path())?;
        let arguments = format!("virtual-board --link {FIT_CHAMBER}");
        let fit_chamber_board =
            ChildProcess::spawn(&mut build_command(directory.path(), &arguments))?;
        let mut terminals = Vec::new();
        for _ in 0..chamber_count {
            terminals.push(Terminal::open()?);
        }
        Ok(Self {
            client: Client(directory.path().join("socket")),
            directory,
            lever_filters,
            terminals,
            _fit_chamber_board: fit_chamber_board,
        })
    }

    /// Simulates 70 earlier sessions of the fit chamber's subject, which each fit then includes.
    pub fn simulate_fit_history(&self) -> Result<()> {
        let arguments =
            format!("simulate risky_choice --data data --subject {FIT_CHAMBER} --sessions 70");
        let status = build_command(self.directory.path(), &arguments).status()?;
        ensure!(status.success(), "`operant {arguments}` failed: {status}");
        Ok(())
    }

    /// Starts a daemon for the fit chamber and the first `chamber_count` terminals.
    ///
    /// Returns once the daemon replies to a request, and fails if it exits first.
    pub fn start_daemon(&self, chamber_count: usize) -> Result<ChildProcess> {
        let mut rack_toml = String::new();
        for (index, terminal) in self.terminals[..chamber_count].iter().enumerate() {
            rack_toml += &self.format_chamber_table(&index.to_string(), &terminal.slave_path);
        }
        rack_toml += &self.format_chamber_table(FIT_CHAMBER, FIT_CHAMBER);
        fs::write(self.directory.path().join("rack.toml"), rack_toml)?;
        clear_buffers(&self.terminals)?;

        let arguments = "daemon --rack rack.toml --data data --socket socket";
        let mut daemon = ChildProcess::spawn(&mut build_command(self.directory.path(), arguments))?;
        while self.get_status().is_err() {
            ensure!(daemon.is_running()?, "the daemon did not start");
            thread::sleep(STARTUP_POLL_INTERVAL);
        }
        Ok(daemon)
    }

    fn format_chamber_table(&self, chamber: &str, port: &str) -> String {
        let wiring = self.lever_filters.wiring_name();
        format!("[chambers.{chamber}]\nwiring = \"{wiring}\"\nport = \"{port}\"\n")
    }

    pub fn get_status(&self) -> Result<RackStatus> {
        self.client.send_request(&Request::GetStatus)
    }

    fn send_start_request(&self, request: SessionStartRequest) -> Result<()> {
        self.client
            .send_request::<StartedSession>(&Request::StartSession(request))?;
        Ok(())
    }

    fn start_session(&self, chamber: &str, protocol_name: &str) -> Result<()> {
        let subject = chamber.parse()?;
        let protocol = library::load_builtin_protocol(protocol_name)?;
        self.send_start_request(SessionStartRequest::new(chamber, subject, protocol))
    }

    fn stop_session(&self, chamber: &str) -> Result<()> {
        let request = Request::ControlSession {
            target: SessionTarget {
                chamber: chamber.into(),
                ..Default::default()
            },
            control: SessionCommand::Stop,
        };
        self.client.send_request::<ChamberStatus>(&request)?;
        Ok(())
    }

    /// Starts `concurrent_vi` in each even chamber and `risky_choice` in each odd chamber.
    pub fn start_all_sessions(&self) -> Result<()> {
        const PROTOCOL_NAMES: [&str; 2] = ["concurrent_vi", "risky_choice"];
        for index in 0..self.terminals.len() {
            self.start_session(&index.to_string(), PROTOCOL_NAMES[index % 2])?;
        }
        Ok(())
    }

    /// Starts a variable-time schedule in each even chamber, with the next chamber yoked to it.
    pub fn start_yoked_pairs(&self) -> Result<()> {
        // The reverse order starts each yoked session before its master.
        for index in (0..self.terminals.len()).rev() {
            let chamber = index.to_string();
            let is_yoked = index % 2 == 1;
            let text = if is_yoked {
                YOKED_PROTOCOL
            } else {
                MASTER_PROTOCOL
            };
            let protocol = SourceFile::new("pair.toml", text.to_owned());
            let mut request = SessionStartRequest::new(&chamber, chamber.parse()?, protocol);
            if is_yoked {
                request.master_chamber = Some((index - 1).to_string());
            }
            self.send_start_request(request)?;
        }
        Ok(())
    }

    /// Stops the session in each terminal's chamber.
    pub fn stop_all_sessions(&self) -> Result<()> {
        for index in 0..self.terminals.len() {
            self.stop_session(&index.to_string())?;
        }
        Ok(())
    }

    /// Starts and stops sessions in the fit chamber until `should_stop` is set.
    ///
    /// Returns the number of sessions, each of which the daemon fits when it closes.
    pub fn trigger_fits_until(&self, should_stop: &AtomicBool) -> Result<u32> {
        let mut fit_count = 0;
        while !should_stop.load(Ordering::Relaxed) {
            self.start_session(FIT_CHAMBER, "risky_choice")?;
            self.stop_session(FIT_CHAMBER)?;
            fit_count += 1;
        }
        Ok(fit_count)
    }

    /// Counts the input rows and the gaps of all sessions. Fails if a session does not verify.
    pub fn count_inputs_and_gaps(&self) -> Result<LogTotals> {
        let mut totals = LogTotals::default();
        for session in operant_lab::find_sessions(&self.directory.path().join("data"))? {
            let verification = verify_session(&session);
            ensure!(verification.is_valid, "{verification}");
            session.open_log()?.for_each_row(|row| {
                if row.kind == RowKind::Input {
                    totals.input_count += 1;
                }
            })?;
            let summary = session.read_summary(&session.read_header()?)?;
            totals.gap_count += summary.gaps.len();
        }
        Ok(totals)
    }
}

/// Writes the wiring for [`LeverFilters::Shortened`] into `lab_directory`.
fn write_shortened_wiring(lab_directory: &Path) -> Result<()> {
    let default_wiring = library::resolve_wiring(LeverFilters::Default.wiring_name(), None)?;
    let text = default_wiring.text.replace(
        "retractable = true",
        r#"retractable = true, debounce = "0.1 ms", spike_filter = "0 ms""#,
    );
    let name = LeverFilters::Shortened.wiring_name();
    fs::create_dir(lab_directory.join("wirings"))?;
    fs::write(lab_directory.join(format!("wirings/{name}.toml")), text)?;
    Ok(())
}

/// Returns a silent `operant` command with the space-separated `arguments`, in `lab_directory`.
fn build_command(lab_directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_operant"));
    command
        .args(arguments.split(' '))
        .current_dir(lab_directory)
        .env("OPERANT_BOARDS", lab_directory.join("boards"))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}
