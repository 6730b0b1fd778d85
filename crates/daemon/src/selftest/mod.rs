//! Measures a board's timing through a loopback wire from output 1 to input 1.
//!
//! The test is an ordinary session whose log stays in memory, so it measures the code that runs
//! experiments. Every measurement uses the board's own clock, and excludes anything beyond its pins.

mod results;

pub use results::{SelfTestResults, TimingStatistics};

use crate::serial::BlockingConnection;
use anyhow::{Result, bail, ensure};
use operant_board::{BoardIdentity, BoardStatus, Micros, StreamToken};
use operant_formats::document::SourceFile;
use operant_protocol::SemanticsVersion;
use operant_protocol::engine::{SessionConfig, SessionLimits};
use operant_protocol::{Setting, SettingSource, duration};
use operant_session::log::{LOG_HEADER_LINE, ProgramSource, SessionHeader, current_local_time};
use operant_session::runtime::{Journal, SessionDriver};
use std::sync::Arc;

/// The width of the pulse that begins each round of the self-test.
pub const PULSE_WIDTH: Micros = Micros::from_millis(20);

/// The top three bytes of a self-test's stream token, which distinguish an interrupted self-test
/// from an animal's session.
const TOKEN_PREFIX: u32 = 0x5e1f_7e00;
const TOKEN_PREFIX_MASK: u32 = 0xffff_ff00;
/// The bit that makes a self-test's token differ from the board's previous token.
const TOKEN_TOGGLE_BIT: u32 = 0x80;
const RESPONSES_PER_ROUND: u32 = 2;

/// A self-test of a board that is responding, and holds no events that the test would erase.
pub struct SelfTest {
    connection: BlockingConnection,
    status: BoardStatus,
}

impl SelfTest {
    /// Queries the board behind `connection`, in preparation for a self-test.
    ///
    /// Fails if the board does not respond, or holds an unfinished session that is not a self-test.
    pub fn new(mut connection: BlockingConnection) -> Result<Self> {
        let status = connection.query_status()?;
        ensure!(
            status.stream_token.is_some_and(is_self_test_token)
                || !connection.query_has_open_stream(&status)?,
            "board {} holds an unfinished session, whose events a test would erase. Start the \
             daemon and stop that session; or, to discard them, turn the board off and on",
            status.identity.board_id
        );
        Ok(Self { connection, status })
    }

    /// Returns the identity that the board reported when the test was created.
    pub fn identity(&self) -> BoardIdentity {
        self.status.identity
    }

    /// Runs `round_count` rounds, and passes the number completed so far to `report_progress`.
    ///
    /// Fails if the board is lost, the session is interrupted, or the input does not follow the output.
    pub fn run(
        mut self,
        round_count: u16,
        mut report_progress: impl FnMut(u32),
    ) -> Result<SelfTestResults> {
        // The link's status may be stale, if the operator was prompted in the meantime.
        self.connection.query_status()?;
        let mut driver = self.create_driver(round_count)?;
        let mut log = Vec::from(LOG_HEADER_LINE);
        let connection = &mut self.connection;
        while !driver.is_log_closed_and_synced() {
            let now = connection.now();
            let deadline = driver.poll(&mut connection.link, now);
            if let Some(chunk) = driver.take_log_chunk(now) {
                log.extend(chunk);
                driver.handle_sync_result(Ok(log.len() as u64), &mut connection.link);
                let summary = driver.journal.summary_builder.build_summary();
                report_progress(summary.responses["wire"] / RESPONSES_PER_ROUND);
                continue;
            }
            connection.exchange_messages(deadline, |message, link, now| {
                driver.handle_message(message, link, now)
            })?;
            if let Some(error) = connection.link.connection_error(connection.now()) {
                bail!(error);
            }
        }

        let summary = driver.journal.summary_builder.build_summary();
        let interruption = match summary.gaps.first() {
            Some(gap) => Some(&gap.cause),
            None => summary.fault.as_ref(),
        };
        if let Some(cause) = interruption {
            bail!("the test was interrupted ({cause}); run it again");
        }
        SelfTestResults::from_log(&log, round_count)
    }

    fn create_driver(&self, round_count: u16) -> Result<SessionDriver> {
        let source = build_program_source(&self.identity(), round_count);
        let config = Arc::new(SessionConfig::new(
            source.compile()?,
            None,
            SessionLimits::default(),
            None,
        )?);
        let header = SessionHeader {
            board_id: Some(self.identity().board_id.to_string()),
            stream_token: choose_token(self.status.stream_token.unwrap_or_default()),
            ..SessionHeader::new("selftest".parse()?, current_local_time(), &source, &config)
        };
        let log_length = LOG_HEADER_LINE.len() as u64;
        Ok(SessionDriver::new(
            Journal::new(source, config),
            &header,
            log_length,
            self.connection.now(),
        ))
    }
}

/// Returns the protocol and wiring of a test of `round_count` rounds on the board with `identity`.
fn build_program_source(identity: &BoardIdentity, round_count: u16) -> ProgramSource {
    let setting_source = SettingSource::Other("selftest".into());
    let settings = vec![
        Setting::new("rounds", &round_count.to_string(), setting_source.clone()),
        Setting::new(
            "width",
            &duration::format_duration(PULSE_WIDTH),
            setting_source,
        ),
    ];
    let active_level = if identity.capabilities.has_cut_off && !identity.is_simulated {
        "low"
    } else {
        "high"
    };
    let wiring_text = include_str!("wiring.toml").replace("high", active_level);
    ProgramSource {
        // A bare wire has no device kind, and its pulses must set no deadlines of their own.
        semantics: SemanticsVersion::BEFORE_DEVICE_KINDS,
        protocol: SourceFile::new("protocol.toml", include_str!("protocol.toml")),
        wiring: SourceFile::new("wiring.toml", wiring_text),
        settings,
    }
}

fn is_self_test_token(token: StreamToken) -> bool {
    token.0 & TOKEN_PREFIX_MASK == TOKEN_PREFIX
}

/// Returns a self-test token other than `previous`, because only a new token begins a stream.
fn choose_token(previous: StreamToken) -> StreamToken {
    StreamToken(TOKEN_PREFIX | (!previous.0 & TOKEN_TOGGLE_BIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consecutive_tokens_differ_and_are_recognised() {
        let first = choose_token(StreamToken(0));
        let second = choose_token(first);
        assert_eq!([first.0, second.0], [0x5e1f_7e80, 0x5e1f_7e00]);
        assert!(is_self_test_token(first) && is_self_test_token(second));
        assert!(!is_self_test_token(StreamToken(0x5e1f_7f00)));
    }
}
