//! Fixtures for tests that run whole sessions in virtual time. A `u64` time is in microseconds.

pub mod edges;
pub mod responder;
pub mod rig;

use edges::EdgeLog;
use operant_protocol::engine::{SessionConfig, SessionLimits};
use operant_protocol::{Setting, SettingSource, library};
use operant_session::log::{LOG_HEADER_LINE, LogReader, ProgramSource, SessionSummary};
use operant_session::runtime::{Journal, ReplayResult, replay_log};
use operant_sim::{InputSource, simulate_session};
use rig::VirtualRig;
use std::ops::Range;
use std::sync::Arc;

pub const MICROS_PER_MS: u64 = 1_000;
pub const MICROS_PER_SECOND: u64 = 1_000_000;
/// The levers' device names, indexed by side.
pub const LEVERS: [&str; 2] = ["left_lever", "right_lever"];

/// Returns `default_count` seeds, multiplied by `$OPERANT_SEED_FACTOR` for a longer search.
pub fn get_seed_range(default_count: u64) -> Range<u64> {
    let factor = match std::env::var("OPERANT_SEED_FACTOR") {
        Ok(text) => text.parse().unwrap(),
        Err(_) => 1,
    };
    0..default_count * factor
}

/// The inputs of a session: by default, a built-in protocol on the default wiring.
#[derive(Clone)]
pub struct SessionFixture {
    pub program_source: ProgramSource,
    pub seed: u64,
    pub limits: SessionLimits,
}

/// The code path that runs a session.
#[derive(Clone, Copy, Debug)]
pub enum ExecutionMode {
    /// The product's simulator, which has no link.
    Simulator,
    /// A [`VirtualRig`] whose link delays bytes by up to this many microseconds each way.
    VirtualLink(u64),
}

pub const HIGH_LATENCY_LINK: ExecutionMode = ExecutionMode::VirtualLink(10 * MICROS_PER_MS);

impl ExecutionMode {
    /// Returns [`HIGH_LATENCY_LINK`] for only every fourth seed, because it is far slower to run.
    pub fn for_seed(seed: u64) -> Self {
        if seed.is_multiple_of(4) {
            HIGH_LATENCY_LINK
        } else {
            Self::Simulator
        }
    }

    /// Returns the longest delay from a cause to its output: two spike filters and two round trips.
    fn max_latency_us(self) -> u64 {
        match self {
            Self::Simulator => MICROS_PER_MS,
            Self::VirtualLink(max_delay_us) => MICROS_PER_MS + 4 * max_delay_us,
        }
    }
}

/// A session that has run to its close.
pub struct CompletedSession {
    pub events_csv: String,
    pub edges: EdgeLog,
    pub journal: Journal,
}

impl CompletedSession {
    /// Returns the summary that the product computes for this session.
    pub fn build_summary(&self) -> SessionSummary {
        self.journal.summary_builder.build_summary()
    }

    /// Returns the text of `trials.csv`, for subject `rat` and session `day`.
    pub fn build_trials_csv(&self) -> String {
        let bytes = self.journal.summary_builder.build_trials_csv("rat", "day");
        String::from_utf8(bytes.unwrap().unwrap()).unwrap()
    }
}

impl SessionFixture {
    /// Loads the built-in `protocol`. Each of `settings` has the form `name=value`.
    pub fn new(protocol: &str, settings: &[&str], seed: u64) -> Self {
        let source = ProgramSource {
            protocol: library::load_builtin_protocol(protocol).unwrap(),
            wiring: library::resolve_wiring(library::DEFAULT_WIRING, None).unwrap(),
            settings: settings.iter().copied().map(parse_setting).collect(),
            semantics: operant_protocol::SemanticsVersion::CURRENT,
        };
        Self {
            program_source: source,
            seed,
            limits: SessionLimits::default(),
        }
    }

    /// Replaces `original` with `replacement` in the protocol's text. Panics if there is no match.
    pub fn with_protocol_edit(mut self, original: &str, replacement: &str) -> Self {
        let text = &mut self.program_source.protocol.text;
        assert!(text.contains(original), "the protocol has no `{original}`");
        *text = text.replace(original, replacement);
        self
    }

    /// Compiles the protocol, and returns the engine's configuration.
    pub fn compile_config(&self) -> Arc<SessionConfig> {
        Arc::new(SessionConfig {
            program: self.program_source.compile().unwrap(),
            seed: self.seed,
            limits: self.limits,
            ..SessionConfig::default()
        })
    }

    /// Replays `log`, the bytes of an `events.csv`, against this fixture.
    pub fn replay_log(&self, log: &[u8]) -> ReplayResult {
        let journal = Journal::new(self.program_source.clone(), self.compile_config());
        let reader = LogReader::new(log, "events.csv").unwrap();
        replay_log(journal, reader).unwrap()
    }

    /// Runs a session to its close, and asserts that its whole log replays.
    pub fn run_session_and_verify_replay(
        &self,
        mode: ExecutionMode,
        inputs: impl InputSource,
    ) -> CompletedSession {
        let (log, journal) = match mode {
            ExecutionMode::Simulator => {
                let journal =
                    simulate_session(self.program_source.clone(), self.compile_config(), inputs);
                let log = [LOG_HEADER_LINE.as_bytes(), &journal.pending_bytes].concat();
                (log, journal)
            }
            ExecutionMode::VirtualLink(max_delay_us) => {
                VirtualRig::new(self, max_delay_us, inputs).run_to_completion()
            }
        };

        let replay = self.replay_log(&log);
        assert_eq!(
            replay.first_difference, None,
            "seed {}, {mode:?}",
            self.seed
        );
        assert_eq!(replay.matched_byte_count, log.len() as u64);
        assert!(replay.journal.recorder.is_log_closed());

        let events_csv = String::from_utf8(log).unwrap();
        CompletedSession {
            edges: EdgeLog::parse(&events_csv, mode.max_latency_us()),
            events_csv,
            journal,
        }
    }
}

/// Parses `name=value` as a command-line setting.
fn parse_setting(text: &str) -> Setting {
    let (name, value) = text.split_once('=').unwrap();
    Setting::new(name, value, SettingSource::CommandLine)
}
