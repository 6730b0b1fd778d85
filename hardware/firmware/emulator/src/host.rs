//! A minimal stand-in for the PC, which runs a session with the board in emulated time.
//!
//! Any gap in the stream, corrupt frame or reset is an error, so every trial checks for them.

use crate::pico::{MS, Nanos, Pico, US};
use anyhow::{Result, anyhow, bail, ensure};
use operant_board::frame::{Decoder, encode};
use operant_board::*;

const PING_INTERVAL: Nanos = 100 * MS;
const RESPONSE_TIMEOUT: Nanos = 500 * MS;
const MAX_SEND_ATTEMPTS: usize = 20;

/// The PC's end of the link, with the board at the other.
pub struct Host {
    pub pico: Pico,
    decoder: Decoder,
    ping_count: u32,
    pub last_ping_time: Nanos,
    /// Whether pings are sent automatically. Without them, the board's watchdog expires.
    pub sends_pings: bool,
    /// The latest status received.
    pub status: BoardStatus,
    pub events: Vec<EventRecord>,
    /// The id of the board's next step, according to the events received.
    pub next_step_id: StepId,
}

impl Host {
    /// Runs `pico` until it answers a ping.
    pub fn connect(pico: Pico) -> Result<Self> {
        let mut host = Self {
            pico,
            decoder: Decoder::default(),
            ping_count: 0,
            last_ping_time: 0,
            sends_pings: true,
            status: BoardStatus::default(),
            events: Vec::new(),
            next_step_id: StepId(0),
        };
        host.ping_and_wait()?;
        Ok(host)
    }

    /// Opens a stream with `config`, less the inputs that the board lacks.
    pub fn open_stream(&mut self, mut config: BoardConfig) -> Result<()> {
        config.inputs[self.pico.model.input_count().into()..].fill(InputConfig::default());
        let command = CommandKind::OpenStream {
            boot_id: self.status.identity.boot_id,
            elapsed: Micros::ZERO,
            config,
        };
        self.send_until(&command, |host| !host.events.is_empty())
    }

    /// Sends `mark`, and waits until the board has applied it.
    pub fn apply_mark(&mut self, mark: MarkCommand) -> Result<()> {
        self.ping_and_wait()?;
        let number = self.status.applied_mark_count;
        self.send_until(&CommandKind::Mark { number, mark }, |host| {
            host.status.applied_mark_count > number
        })
    }

    /// Repeats `command` until `is_done`, as the daemon does while the board waits for power.
    fn send_until(&mut self, command: &CommandKind, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        for _ in 0..MAX_SEND_ATTEMPTS {
            self.send_command(command.clone())?;
            self.ping_and_wait()?;
            self.run_for(MS)?;
            if is_done(self) {
                return Ok(());
            }
            self.run_for(PING_INTERVAL)?;
        }
        bail!("the board ignored {MAX_SEND_ATTEMPTS} copies of {command:?}")
    }

    /// Sends a step that holds the outputs in `mask`, and waits until the board has handled it.
    pub fn hold_outputs(&mut self, mask: u32) -> Result<()> {
        let step = self.make_step(OutputAction {
            held_outputs: mask.into(),
            ..OutputAction::default()
        });
        let step_id = step.id;
        self.send_command(CommandKind::Update {
            step: Some(step),
            table: None,
        })?;
        self.run_until(|host| host.next_step_id > step_id)
    }

    pub fn send_command(&mut self, kind: CommandKind) -> Result<()> {
        self.pico.send_usb(&encode(&Command {
            stream_token: Some(StreamToken(1)),
            kind,
        }))
    }

    /// Returns the number of events received.
    pub fn event_count(&self) -> SequenceNumber {
        SequenceNumber(self.events.len() as u32)
    }

    /// Returns the next step, which applies `action` and is never late.
    pub fn make_step(&self, action: OutputAction) -> OutputStep {
        OutputStep {
            id: self.next_step_id,
            trigger_sequence: self.event_count(),
            due_time: Micros::NEVER,
            action,
        }
    }

    /// Sends a ping that acknowledges every event received.
    pub fn send_ping(&mut self) -> Result<()> {
        self.ping_count += 1;
        self.last_ping_time = self.pico.now;
        self.send_command(CommandKind::Ping {
            number: self.ping_count,
            stored_event_count: self.event_count(),
        })
    }

    /// Waits until the board has executed every command sent so far.
    pub fn ping_and_wait(&mut self) -> Result<()> {
        self.send_ping()?;
        let ping_number = self.ping_count;
        self.run_until(|host| host.status.ping_number >= ping_number)
    }

    /// Runs the board until `is_done`. Fails after [`RESPONSE_TIMEOUT`].
    pub fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let deadline = self.pico.now + RESPONSE_TIMEOUT;
        while !is_done(self) {
            ensure!(
                self.pico.now < deadline,
                "timed out; the last event was {:?}",
                self.events.last()
            );
            self.receive_messages(deadline)?;
        }
        Ok(())
    }

    /// Runs the board for `duration`.
    pub fn run_for(&mut self, duration: Nanos) -> Result<()> {
        let deadline = self.pico.now + duration;
        while self.pico.now < deadline {
            self.receive_messages(deadline)?;
        }
        Ok(())
    }

    /// Runs the board until it sends bytes, a ping is due or `deadline` comes, and handles any
    /// complete messages.
    pub fn receive_messages(&mut self, mut deadline: Nanos) -> Result<()> {
        if self.sends_pings {
            if self.pico.now >= self.last_ping_time + PING_INTERVAL {
                self.send_ping()?;
            }
            deadline = deadline.min(self.last_ping_time + PING_INTERVAL);
        }
        let bytes = self.pico.run_until(deadline)?;
        ensure!(!self.pico.has_reset, "the hardware watchdog fired");
        let mut bytes = &bytes[..];
        while let Some(decoded) = self.decoder.decode_next(&mut bytes) {
            self.handle_message(
                decoded.map_err(|error| anyhow!("cannot decode a frame: {error:?}"))?,
            )?;
        }
        ensure!(
            self.status.corrupt_frame_count == 0,
            "the board received a corrupt frame"
        );
        Ok(())
    }

    fn handle_message(&mut self, message: BoardMessage) -> Result<()> {
        match message {
            BoardMessage::Status(status) => self.status = status,
            BoardMessage::Events {
                first_sequence,
                records,
                ..
            } => {
                ensure!(
                    first_sequence == self.event_count(),
                    "the stream skips to {first_sequence:?}"
                );
                for record in records {
                    if matches!(record.event, BoardEvent::StepHandled(_)) {
                        self.next_step_id.0 += 1;
                    }
                    self.events.push(record);
                }
            }
        }
        Ok(())
    }

    /// Returns the timestamps of the events that satisfy `predicate`.
    pub fn find_timestamps(&self, predicate: impl Fn(BoardEvent) -> bool) -> Vec<Nanos> {
        self.events
            .iter()
            .filter(|record| predicate(record.event))
            .map(|record| record.time.0 * US)
            .collect()
    }

    /// Returns how many events equal `expected`.
    pub fn count_events(&self, expected: BoardEvent) -> usize {
        self.find_timestamps(|event| event == expected).len()
    }
}

/// Returns a configuration in which every input is a switch to ground.
pub fn make_switch_config(debounce_us: u32, spike_filter_us: u32) -> BoardConfig {
    let input = InputConfig {
        is_enabled: true,
        is_active_high: false,
        debounce_us,
        spike_filter_us,
    };
    BoardConfig {
        inputs: [input; MAX_INPUTS],
        ..BoardConfig::default()
    }
}

/// Returns a configuration in which every input has a lever's filters.
pub fn make_lever_config() -> BoardConfig {
    make_switch_config(5_000, 500)
}
