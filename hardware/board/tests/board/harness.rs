//! A board with fake pins and an open stream, and builders of its commands.

use operant_board::*;

pub const STREAM_TOKEN: Option<StreamToken> = Some(StreamToken(7));
pub const RING_CAPACITY: usize = 512;
/// The one output with a maximum on-time, which is 150 ms.
pub const FEEDER: u8 = 6;
/// The platform's clock when the session starts.
const START_CLOCK: u64 = 123_456_789;

/// Pins that change instantly. Each field has a bit for each line.
#[derive(Default)]
pub struct FakePins {
    pub output_levels: u32,
    pub input_levels: u8,
    pub muted_inputs: u8,
}

impl Pins for FakePins {
    fn set_outputs(&mut self, levels: OutputSet, due_time: Micros) -> Micros {
        self.output_levels = levels.bits();
        due_time
    }

    fn mute_and_read_inputs(&mut self, muted: InputSet) -> InputSet {
        self.muted_inputs = muted.bits() as u8;
        u32::from(self.input_levels).into()
    }
}

/// Acts as both the platform and the PC for one board.
pub struct Harness {
    pub board: Board<Vec<EventRecord>>,
    pub pins: FakePins,
    /// The time and the event of each record received.
    received: Vec<(u64, BoardEvent)>,
    session_time: u64,
}

/// Returns a configuration with a lever's filters on every input, and a limit on [`FEEDER`].
pub fn make_config() -> BoardConfig {
    let input = InputConfig {
        is_enabled: true,
        is_active_high: true,
        debounce_us: 5000,
        spike_filter_us: 500,
    };
    let mut config = BoardConfig {
        inputs: [input; MAX_INPUTS],
        ..BoardConfig::default()
    };
    config.outputs[usize::from(FEEDER)].max_on_us = Some(150_000);
    config
}

/// Returns an action that holds the outputs in `held_mask`, and starts `trains`.
pub fn make_action(held_mask: u32, trains: &[PulseTrain]) -> OutputAction {
    OutputAction {
        held_outputs: held_mask.into(),
        trains: trains.iter().copied().collect(),
    }
}

/// Returns a train of 50 ms pulses on [`FEEDER`], one every 300 ms.
pub fn make_pellet_train(pulse_count: u16) -> PulseTrain {
    PulseTrain {
        line: Line::new(FEEDER.into()),
        pulse_count,
        width_us: 50_000,
        period_us: 300_000,
        replaces_current: false,
    }
}

impl Harness {
    pub fn new() -> Self {
        Self::with_config(make_config())
    }

    pub fn with_config(config: BoardConfig) -> Self {
        Self::with_identity(config, BoardIdentity::default())
    }

    /// Opens a stream with `config` on a board whose input pins are all low.
    pub fn with_identity(config: BoardConfig, identity: BoardIdentity) -> Self {
        let mut harness = Self {
            board: Board::new(identity, vec![EventRecord::PLACEHOLDER; RING_CAPACITY]),
            pins: FakePins::default(),
            received: Vec::new(),
            session_time: 0,
        };
        harness.send_command(CommandKind::OpenStream {
            boot_id: identity.boot_id,
            elapsed: Micros::ZERO,
            config,
        });
        harness
    }

    fn platform_clock(&self) -> Micros {
        Micros(START_CLOCK + self.session_time)
    }

    pub fn advance_to(&mut self, session_time: u64) -> &mut Self {
        self.session_time = session_time;
        self.board.advance_to(self.platform_clock(), &mut self.pins);
        self
    }

    /// Inverts the input pin `line` at each of `times`.
    pub fn toggle_input(&mut self, line: u8, times: impl IntoIterator<Item = u64>) -> &mut Self {
        let bit = 1 << line;
        for time in times {
            self.advance_to(time);
            self.pins.input_levels ^= bit;
            if self.pins.muted_inputs & bit == 0 {
                let is_pin_high = self.pins.input_levels & bit != 0;
                self.board.handle_edge(
                    Line::new(line.into()),
                    is_pin_high,
                    self.platform_clock(),
                    &mut self.pins,
                );
            }
        }
        self
    }

    /// Sends a command for `stream_token`, and returns whether it belongs to the board's stream.
    pub fn send_with_token(
        &mut self,
        stream_token: Option<StreamToken>,
        kind: CommandKind,
    ) -> bool {
        let command = Command { stream_token, kind };
        self.board
            .handle_command(&command, self.platform_clock(), &mut self.pins)
    }

    /// Sends a command for the open stream, and runs the work that it makes due.
    pub fn send_command(&mut self, kind: CommandKind) -> &mut Self {
        self.send_with_token(STREAM_TOKEN, kind);
        self.advance_to(self.session_time)
    }

    /// Sends a step whose trigger is the latest event.
    pub fn send_step(&mut self, id: u32, action: OutputAction) -> &mut Self {
        let step = OutputStep {
            id: StepId(id),
            trigger_sequence: SequenceNumber(self.count_events().0 - 1),
            due_time: Micros::NEVER,
            action,
        };
        self.send_command(CommandKind::Update {
            step: Some(step),
            table: None,
        })
    }

    pub fn send_table(&mut self, table: &NextStepTable) -> &mut Self {
        self.send_command(CommandKind::Update {
            step: None,
            table: Some(table.clone()),
        })
    }

    pub fn send_mark(&mut self, number: u32, mark: MarkCommand) -> &mut Self {
        self.send_command(CommandKind::Mark { number, mark })
    }

    pub fn expire_watchdog(&mut self) -> &mut Self {
        self.board
            .handle_watchdog_timeout(self.platform_clock(), &mut self.pins);
        self
    }

    /// Returns the whole stream. Asserts that it has no gaps, is in time order, and is the same
    /// when it is sent again.
    pub fn read_events(&mut self) -> &[(u64, BoardEvent)] {
        while let Some(message) = self.board.poll_message() {
            let BoardMessage::Events {
                first_sequence,
                records,
                ..
            } = message
            else {
                continue;
            };
            for (sequence, record) in (first_sequence.0 as usize..).zip(records) {
                let timed_event = (record.time.0, record.event);
                if sequence == self.received.len() {
                    self.received.push(timed_event);
                }
                assert_eq!(self.received[sequence], timed_event);
            }
        }
        assert!(self.received.is_sorted_by_key(|&(time, _)| time));
        &self.received
    }

    pub fn count_events(&mut self) -> SequenceNumber {
        SequenceNumber(self.read_events().len() as u32)
    }

    /// Returns the times of the events that equal `expected`.
    pub fn find_times(&mut self, expected: BoardEvent) -> Vec<u64> {
        self.read_events()
            .iter()
            .filter(|&&(_, event)| event == expected)
            .map(|&(time, _)| time)
            .collect()
    }

    /// Returns the times of a line's edges. Asserts that they alternate, starting with `rising`.
    fn find_edges(&mut self, rising: BoardEvent, falling: BoardEvent) -> Vec<u64> {
        let mut times = Vec::new();
        for &(time, event) in self.read_events() {
            if event == rising || event == falling {
                let expected = if times.len() % 2 == 0 {
                    rising
                } else {
                    falling
                };
                assert_eq!(event, expected);
                times.push(time);
            }
        }
        times
    }

    pub fn find_input_edges(&mut self, index: u8) -> Vec<u64> {
        let line = Line::new(index.into());
        self.find_edges(
            BoardEvent::Input { line, active: true },
            BoardEvent::Input {
                line,
                active: false,
            },
        )
    }

    pub fn find_output_edges(&mut self, index: u8) -> Vec<u64> {
        let line = Line::new(index.into());
        self.find_edges(
            BoardEvent::Output { line, on: true },
            BoardEvent::Output { line, on: false },
        )
    }
}
