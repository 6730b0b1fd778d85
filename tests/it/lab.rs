//! A lab in a temporary directory, operated through the real `operant` binary.

use operant_analysis::tables::{DataSource, LabelledTable, TableRow};
use operant_lab::{Dataset, Session, SessionScope};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};
use tempfile::TempDir;

/// Far longer than any wait should take: it only keeps a failing test from hanging.
const WAIT_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(40);

/// A temporary directory with its own rack file, daemon socket and board registry.
pub struct TestLab {
    pub temp_directory: Arc<TempDir>,
}

/// A child process that is killed when the guard is dropped.
pub struct ChildGuard(pub Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl ChildGuard {
    /// Sends `signal` to the child process.
    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

/// Calls `poll` until it returns `Some`, and returns that value.
///
/// Panics with `description` after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_until<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start_time = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(
            start_time.elapsed() < WAIT_TIMEOUT,
            "timed out after {WAIT_TIMEOUT:?} waiting for {description}"
        );
        thread::sleep(POLL_INTERVAL);
    }
}

impl TestLab {
    /// Creates a lab whose `rack.toml` has `chamber_count` chambers, followed by `extra_rack_toml`.
    ///
    /// The board of chamber N is expected at `portN`.
    pub fn new(chamber_count: usize, extra_rack_toml: &str) -> Self {
        let mut rack_toml = String::new();
        for chamber in 1..=chamber_count {
            rack_toml += &format!(
                r#"[chambers.{chamber}]
wiring = "two_lever"
port = "port{chamber}"
"#
            );
        }
        rack_toml += extra_rack_toml;

        let lab = Self {
            temp_directory: Arc::new(tempfile::tempdir().unwrap()),
        };
        lab.write_file("rack.toml", &rack_toml);
        lab
    }

    /// Returns the absolute path of `relative_path` in the lab's directory.
    pub fn resolve_path(&self, relative_path: impl AsRef<Path>) -> PathBuf {
        self.temp_directory.path().join(relative_path)
    }

    /// Writes `text` to `relative_path`, creating its parent directories.
    pub fn write_file(&self, relative_path: &str, text: &str) {
        let path = self.resolve_path(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Builds an `operant` command that runs in the lab's directory.
    ///
    /// `command_line` is split at whitespace; `~` stands for a space inside an argument.
    pub fn build_command(&self, command_line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_operant"));
        for argument in command_line.split_whitespace() {
            command.arg(argument.replace('~', " "));
        }
        command
            .current_dir(self.temp_directory.path())
            .env("OPERANT_SOCKET", self.resolve_path("socket"))
            .env("OPERANT_BOARDS", self.resolve_path("boards"));
        command
    }

    /// Runs `command_line` and returns its output, whatever its exit status.
    pub fn run_unchecked(&self, command_line: &str) -> Output {
        self.build_command(command_line).output().unwrap()
    }

    /// Runs `command_line`, asserts that it succeeds, and returns its standard output.
    #[track_caller]
    pub fn run_ok(&self, command_line: &str) -> String {
        let output = self.run_unchecked(command_line);
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.success(),
            "`{command_line}` failed:\n{stdout}{stderr}"
        );
        stdout
    }

    /// Runs `command_line` with `--json`, asserts that it succeeds, and parses its output.
    #[track_caller]
    pub fn run_json(&self, command_line: &str) -> Value {
        let stdout = self.run_ok(&format!("--json {command_line}"));
        serde_json::from_str(&stdout).unwrap()
    }

    /// Asserts that `command_line` fails, and prints `expected_message` on either stream.
    #[track_caller]
    pub fn assert_fails_with(&self, command_line: &str, expected_message: &str) {
        let output = self.run_unchecked(command_line);
        let output_text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            !output.status.success(),
            "`{command_line}` succeeded, but was expected to fail:\n{output_text}"
        );
        assert!(
            output_text.contains(expected_message),
            "the output of `{command_line}` does not contain {expected_message:?}:\n{output_text}"
        );
    }

    /// Runs the `operant undo` command with which `message` ends.
    #[track_caller]
    pub fn run_printed_undo(&self, message: &str) {
        let Some((_, arguments)) = message.rsplit_once("operant undo ") else {
            panic!("there is no undo command in {message:?}");
        };
        self.run_ok(&format!("undo {arguments} --reason mistake --data data"));
    }

    /// Starts a virtual board on the port of `chamber`, and waits until it is ready.
    pub fn spawn_virtual_board(&self, chamber: usize, options: &str) -> ChildGuard {
        let mut command =
            self.build_command(&format!("virtual-board --link port{chamber} {options}"));
        let mut board = ChildGuard(command.stdout(Stdio::piped()).spawn().unwrap());

        let mut stdout = BufReader::new(board.0.stdout.take().unwrap());
        let mut first_line = String::new();
        stdout.read_line(&mut first_line).unwrap();
        assert!(first_line.contains("virtual board"));
        board
    }

    /// Starts the daemon, logging to `daemon.log`, and waits until `status` succeeds.
    pub fn spawn_daemon(&self) -> ChildGuard {
        let log_file = fs::File::options()
            .create(true)
            .append(true)
            .open(self.resolve_path("daemon.log"))
            .unwrap();
        let mut command = self.build_command("daemon --rack rack.toml --data data");
        let daemon = ChildGuard(command.stderr(log_file).spawn().unwrap());

        wait_until("the daemon", || {
            Some(self.run_unchecked("status").status).filter(|status| status.success())
        });
        daemon
    }

    /// Runs `start` with `arguments`, and returns the session's directory.
    #[track_caller]
    pub fn start_session(&self, arguments: &str) -> PathBuf {
        let response = self.run_json(&format!("start {arguments}"));
        PathBuf::from(response["folder"].as_str().unwrap())
    }

    /// Returns the entry of `status` for `chamber`, which is numbered from 1.
    pub fn get_chamber_status(&self, chamber: usize) -> Value {
        self.run_json("status")["chambers"][chamber - 1].take()
    }

    /// Waits until the status of `chamber` satisfies `predicate`, and returns that status.
    #[track_caller]
    pub fn wait_for_chamber_status(
        &self,
        chamber: usize,
        description: &str,
        predicate: impl Fn(&Value) -> bool,
    ) -> Value {
        wait_until(description, || {
            Some(self.get_chamber_status(chamber)).filter(&predicate)
        })
    }

    /// Waits until the session in `chamber` is closed and fitted, and returns its `last` status.
    #[track_caller]
    pub fn wait_for_session_close_and_fits(&self, chamber: usize) -> Value {
        let mut status = self.wait_for_chamber_status(chamber, "the session to close", |status| {
            status["session"].is_null() && status["last"]["fits"].is_string()
        });
        status["last"].take()
    }
}

/// Returns the time in seconds, the name and the value of each `kind` row in a session's log.
pub fn read_event_rows(session_directory: &Path, kind: &str) -> Vec<(f64, String, String)> {
    let mut reader = csv::Reader::from_path(session_directory.join("events.csv")).unwrap();
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record.unwrap();
        if &record[1] == kind {
            let time_s = record[0].parse().unwrap();
            rows.push((time_s, record[2].to_owned(), record[3].to_owned()));
        }
    }
    rows
}

/// Parses the JSON file at `path`.
pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Loads the sessions under `path`.
pub fn load_sessions(path: &Path) -> anyhow::Result<Vec<Session>> {
    let dataset = Dataset::load(SessionScope::from_path(path)?)?;
    Ok(dataset.list_sessions())
}

/// Builds the analysis table of row type `R` from `sessions`.
pub fn load_table_rows<R: TableRow>(sessions: &[Session]) -> LabelledTable<R> {
    LabelledTable::clone(
        &DataSource::from_sessions_requiring_listed_model(sessions)
            .load_table()
            .unwrap(),
    )
}
