//! Runs a whole session in virtual time, through the real board logic and the real journal.
//!
//! The board is given no next-step table, since the host answers it in no virtual time.

use crate::{InputSource, VirtualChamber};
use anyhow::{Context, Result};
use operant_board::{
    BACKLOG_CAPACITY, BoardEvent, BoardIdentity, BoardMessage, BootId, Command, CommandKind,
    MarkCommand, Micros, SequenceNumber, StreamToken,
};
use operant_lab::LabPaths;
use operant_protocol::engine::{MasterEvent, SessionConfig};
use operant_session::log::{
    ProgramSource, ReactionLatency, SessionDirectory, SessionHeader, SessionSummary,
};
use operant_session::runtime::{
    AlarmThresholds, Journal, JournalEntry, MarkCode, UsageLogCompleteness,
};
use std::collections::VecDeque;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

const ALARM_CHECK_INTERVAL: Micros = Micros::from_secs(5);
/// The number of unacknowledged events beyond which the board is told that it may forget them.
const ACKNOWLEDGEMENT_INTERVAL_EVENTS: u32 = BACKLOG_CAPACITY as u32 / 8;

/// Runs a session to its close. The journal's pending bytes are its log, without the header line.
pub fn simulate_session(
    source: ProgramSource,
    config: Arc<SessionConfig>,
    input_source: impl InputSource,
) -> Journal {
    simulate_session_with_budget(u64::MAX, source, config, input_source, &[])
}

/// Runs a session as [`simulate_session`] does, but leaves it unclosed once `budget` is spent.
///
/// Each byte of the log, term of an expression and turn of the board costs one, so the budget
/// bounds both time and memory. `master_events` are those of a live yoke, in order of time.
pub fn simulate_session_with_budget(
    budget: u64,
    source: ProgramSource,
    config: Arc<SessionConfig>,
    input_source: impl InputSource,
    master_events: &[(Micros, MasterEvent)],
) -> Journal {
    let mut simulation = Simulation::start(source, config, input_source, master_events);
    while !simulation.journal.recorder.is_log_closed() && simulation.compute_cost() < budget {
        simulation.run_turn();
    }
    simulation.journal
}

/// A virtual chamber, with the state that a host keeps of its link to it.
struct DirectLink<S> {
    chamber: VirtualChamber<S>,
    sent_mark_count: u32,
    /// The number of turns and commands so far, which counts toward the budget.
    turn_count: u64,
}

impl<S: InputSource> DirectLink<S> {
    fn execute_command(&mut self, kind: CommandKind) {
        self.chamber.handle_command(&Command {
            stream_token: Some(StreamToken(1)),
            kind,
        });
    }

    fn execute_mark(&mut self, mark: MarkCommand) {
        let number = self.sent_mark_count;
        self.sent_mark_count += 1;
        self.execute_command(CommandKind::Mark { number, mark });
    }
}

/// A session that is being simulated.
struct Simulation<S> {
    link: DirectLink<S>,
    journal: Journal,
    pending_master_events: VecDeque<(Micros, MasterEvent)>,
    alarm_thresholds: AlarmThresholds,
    last_alarm_check_time: Micros,
    acknowledged_event_count: SequenceNumber,
    has_sent_close: bool,
}

impl<S: InputSource> Simulation<S> {
    fn start(
        source: ProgramSource,
        config: Arc<SessionConfig>,
        input_source: S,
        master_events: &[(Micros, MasterEvent)],
    ) -> Self {
        let mut pending_master_events = VecDeque::from(master_events.to_vec());
        pending_master_events.retain(|&(_, event)| config.subscribes_to(event));
        let identity = BoardIdentity {
            on_when_safe: config.program.wiring.get_always_on_outputs(),
            ..BoardIdentity::default()
        };
        let mut link = DirectLink {
            chamber: VirtualChamber::new(identity, BACKLOG_CAPACITY, input_source),
            sent_mark_count: 0,
            turn_count: 0,
        };

        let boot_id = BootId(0);
        let mut journal = Journal::new(source, config);
        journal.record_entry(JournalEntry::Boot {
            boot_id,
            previous_stream_end: Micros::ZERO,
        });
        link.execute_command(CommandKind::OpenStream {
            boot_id,
            elapsed: Micros::ZERO,
            config: journal
                .recorder
                .build_board_config(UsageLogCompleteness::Complete),
        });
        Self {
            link,
            journal,
            pending_master_events,
            alarm_thresholds: AlarmThresholds::default(),
            last_alarm_check_time: Micros::ZERO,
            acknowledged_event_count: SequenceNumber(0),
            has_sent_close: false,
        }
    }

    /// Returns how much of the budget has been spent.
    fn compute_cost(&self) -> u64 {
        let log_len = self.journal.pending_bytes.len() as u64;
        log_len + self.journal.recorder.engine().evaluated_term_count() + self.link.turn_count
    }

    /// Answers the board's new events or, if it has none, does the next thing that is due.
    fn run_turn(&mut self) {
        self.link.turn_count += 1;
        if self.record_board_events() > 0 {
            self.send_steps();
            self.finish_exchange();
            return;
        }

        let now = self.link.chamber.current_time();
        let mut next_due_time = self.last_alarm_check_time + ALARM_CHECK_INTERVAL;
        let is_alarm_check_due = next_due_time <= now;
        if let Some(&(time, event)) = self.pending_master_events.front() {
            if time <= now {
                self.pending_master_events.pop_front();
                let code = MarkCode::MasterEvent(event);
                self.link.execute_mark(MarkCommand::Code(code.into()));
                return;
            }
            next_due_time = next_due_time.min(time);
        }
        if is_alarm_check_due {
            self.check_alarms(now);
        } else {
            self.link.chamber.advance_one_event(next_due_time);
        }
    }

    /// Moves the board's new events to the journal, and returns how many there were.
    fn record_board_events(&mut self) -> usize {
        let mut event_count = 0;
        while let Some(message) = self.link.chamber.board.poll_message() {
            let BoardMessage::Events { records, .. } = message else {
                continue;
            };
            for record in records {
                if record.event == BoardEvent::Closed {
                    self.journal
                        .update_alarms(record.time, &self.alarm_thresholds);
                }
                self.journal.record_entry(JournalEntry::BoardEvent(record));
                event_count += 1;
            }
        }
        event_count
    }

    /// Updates the alarms, or first asks the board for a tick if they need one.
    fn check_alarms(&mut self, now: Micros) {
        let thresholds = &self.alarm_thresholds;
        let needs_tick = self.journal.update_alarms_or_request_tick(now, thresholds);
        if !needs_tick {
            self.last_alarm_check_time = now;
            return;
        }
        self.send_steps();
        self.link.turn_count += 1;
        self.link
            .execute_mark(MarkCommand::Code(MarkCode::Tick.into()));
        self.finish_exchange();
        // The board records the tick on its next turn, unless an edge is still in its filter.
        let until = now + Micros::from_millis(1);
        self.link.chamber.advance_one_event(until);
    }

    /// Sends the unconfirmed steps and the next alarm time, if the engine has moved.
    fn send_steps(&mut self) {
        let recorder = &mut self.journal.recorder;
        if !recorder.take_needs_table_update() {
            return;
        }
        for step in recorder.unconfirmed_steps() {
            self.link.turn_count += 1;
            self.link.execute_command(CommandKind::Update {
                step: Some(step.clone()),
                table: None,
            });
        }
        self.link.turn_count += 1;
        self.link.execute_command(CommandKind::Update {
            step: None,
            table: Some(recorder.build_deadline_only_table()),
        });
    }

    /// Closes the stream if the session is over, and lets the board forget its older events.
    fn finish_exchange(&mut self) {
        let recorder = &self.journal.recorder;
        if recorder.is_ready_to_close() && !self.has_sent_close {
            self.has_sent_close = true;
            self.link.turn_count += 1;
            self.link.execute_mark(MarkCommand::Close);
        }
        let event_count = recorder.next_sequence();
        if event_count.0 - self.acknowledged_event_count.0 > ACKNOWLEDGEMENT_INTERVAL_EVENTS {
            self.acknowledged_event_count = event_count;
            self.link.turn_count += 1;
            self.link.execute_command(CommandKind::Ping {
                number: 0,
                stored_event_count: event_count,
            });
        }
    }
}

/// Creates the directory of a simulated session in `lab`, writes its log, and seals it.
pub fn save_session(
    lab: &LabPaths,
    header: &SessionHeader,
    source: &ProgramSource,
    journal: &Journal,
) -> Result<(SessionDirectory, SessionSummary)> {
    let directory = lab.create_session(header, &source.files_to_store())?;
    let log_path = directory.file_path(SessionDirectory::EVENTS_FILE);
    append_to_file(&log_path, &journal.pending_bytes)
        .with_context(|| format!("cannot write {}", log_path.display()))?;
    // Nothing here took real time, so there is no latency to report.
    let summary = SessionSummary {
        timing: ReactionLatency::default(),
        ..journal.summary_builder.build_summary()
    };
    directory.seal(header, &journal.summary_builder, &summary)?;
    Ok((directory, summary))
}

fn append_to_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    OpenOptions::new().append(true).open(path)?.write_all(bytes)
}
