//! A scripted session: its protocol, its lever presses and the operator's actions.
//!
//! The protocol and the journal are real. The board is replaced by a loop that can also pause.

use operant_board::{BoardEvent, BootId, EventRecord, Micros, SafeCause};
use operant_protocol::Device;
use operant_session::runtime::{Journal, JournalEntry, MarkCode};
use std::collections::BTreeMap;

/// The interval between presses at the steady rate of 240 a minute.
pub(crate) const TICK_MS: u64 = 250;
const PRESS_LENGTH_MS: u64 = 60;

/// The offset and the new level of each edge of a train of two pellets.
const TRAIN_EDGES_MS: [(u64, bool); 4] = [(1, true), (51, false), (301, true), (351, false)];

/// The behaviour of the state `eat`, which ends each trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EatMode {
    /// The session clock runs.
    Timed,
    /// The session clock stops.
    Untimed,
    /// The clock stops and the lever is retracted, so that presses are ignored.
    Retracted,
}

/// A session whose trials each pass through the states `rest`, `cue` and `eat`.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub trial_count: u64,
    pub rest_ms: u64,
    pub cue_ms: u64,
    pub eat_ms: u64,
    pub eat_mode: EatMode,
    pub press_times_ms: Vec<u64>,
    /// The start and end of each pause, in order.
    pub pauses_ms: Vec<[u64; 2]>,
    /// The time at which the operator stops the session.
    pub stop_ms: Option<u64>,
    /// The time at which the operator changes the parameter `dose` from 0.5 to 1.
    pub dose_change_ms: Option<u64>,
    /// The lines of the protocol's `[measures]`.
    pub measures: String,
}

impl Default for Scenario {
    /// Returns three trials of 10 s, with steady pressing.
    fn default() -> Self {
        Self {
            trial_count: 3,
            rest_ms: 5_000,
            cue_ms: 4_000,
            eat_ms: 1_000,
            eat_mode: EatMode::Timed,
            press_times_ms: list_steady_press_times(),
            pauses_ms: Vec::new(),
            stop_ms: None,
            dose_change_ms: None,
            measures: String::new(),
        }
    }
}

/// Returns the middle of each tick, for longer than any scenario lasts.
fn list_steady_press_times() -> Vec<u64> {
    (0..300).map(|tick| tick * TICK_MS + TICK_MS / 2).collect()
}

impl Scenario {
    pub(crate) fn format_protocol(&self) -> String {
        let eat_keys = match self.eat_mode {
            EatMode::Timed => "hold = 'left_lever'",
            EatMode::Untimed => "hold = 'left_lever'\nclock = 'paused'",
            EatMode::Retracted => "clock = 'paused'",
        };
        format!(
            "name = 'Additivity'
ends.trials = {trial_count}
params.dose = 0.5
variables.tokens = 0
[states.rest]
trial = 'begin'
hold = 'left_lever'
when = {{ after = '{rest_ms} ms', goto = 'cue' }}
[states.cue]
hold = ['left_lever', 'house_light']
when = {{ after = '{cue_ms} ms', deliver.feeder = 2, set.tokens = '(tokens + 1) % 3', goto = 'eat' }}
[states.eat]
{eat_keys}
when = {{ after = '{eat_ms} ms', trial = 'record', goto = 'rest' }}
[columns]
odd = 'trial % 2 == 1'
amount = 'dose * tokens'
[measures]
{measures}",
            trial_count = self.trial_count,
            rest_ms = self.rest_ms,
            cue_ms = self.cue_ms,
            eat_ms = self.eat_ms,
            measures = self.measures,
        )
    }

    /// Runs the session to its close, recording it in `journal`.
    pub(crate) fn play(&self, journal: &mut Journal) {
        journal.record_entry(JournalEntry::Boot {
            boot_id: BootId(0),
            previous_stream_end: Micros::ZERO,
        });
        let mut board = ScriptedBoard {
            journal,
            queue: BTreeMap::new(),
            scheduled_count: 0,
            now: Micros::ZERO,
            is_light_on: false,
            is_eating: false,
        };
        board.schedule(Micros::ZERO, BoardEvent::Started);
        let line = board.get_device("left_lever").input.unwrap();
        for &press_ms in &self.press_times_ms {
            let release = Micros::from_millis(press_ms + PRESS_LENGTH_MS);
            board.schedule(
                Micros::from_millis(press_ms),
                BoardEvent::Input { line, active: true },
            );
            board.schedule(
                release,
                BoardEvent::Input {
                    line,
                    active: false,
                },
            );
        }
        for &[start_ms, end_ms] in &self.pauses_ms {
            board.schedule(
                Micros::from_millis(start_ms),
                BoardEvent::EnteredSafeState(SafeCause::Paused),
            );
            board.schedule(Micros::from_millis(end_ms), BoardEvent::Resumed);
        }
        if let Some(stop_ms) = self.stop_ms {
            board.schedule(
                Micros::from_millis(stop_ms),
                BoardEvent::EnteredSafeState(SafeCause::Stopped),
            );
        }
        if let Some(change_ms) = self.dose_change_ms {
            board
                .journal
                .record_entry(JournalEntry::ParameterChangeRequest {
                    name: "dose",
                    value: "1",
                });
            let mark = BoardEvent::Mark(MarkCode::ApplyParameterChange(0).into());
            board.schedule(Micros::from_millis(change_ms), mark);
        }
        board.run_to_close();
    }
}

/// A source of a board's events: scripted ones, timers, the house light and pellets.
struct ScriptedBoard<'j> {
    journal: &'j mut Journal,
    /// The events to come, by time and then in the order in which they were scheduled.
    queue: BTreeMap<(Micros, usize), BoardEvent>,
    scheduled_count: usize,
    now: Micros,
    is_light_on: bool,
    is_eating: bool,
}

impl ScriptedBoard<'_> {
    fn get_device(&self, name: &str) -> &Device {
        let mut devices = self.journal.recorder.program().wiring.devices.iter();
        devices.find(|device| device.name == name).unwrap()
    }

    fn schedule(&mut self, time: Micros, event: BoardEvent) {
        self.queue.insert((time, self.scheduled_count), event);
        self.scheduled_count += 1;
    }

    fn record(&mut self, time: Micros, event: BoardEvent) {
        self.now = time;
        self.journal
            .record_entry(JournalEntry::BoardEvent(EventRecord { time, event }));
    }

    fn run_to_close(&mut self) {
        while self.journal.recorder.engine().end_reason().is_none() {
            let (time, event) = self.take_next_event();
            self.record(time, event);
            self.update_outputs();
        }
        // Pellets that were earned fall even after the session's end.
        while let Some(((time, _), event)) = self.queue.pop_first() {
            if matches!(event, BoardEvent::Output { .. }) {
                self.record(time, event);
            }
        }
        self.record(self.now, BoardEvent::Closed);
    }

    fn take_next_event(&mut self) -> (Micros, BoardEvent) {
        if let Some(deadline) = self.journal.recorder.engine().next_deadline()
            && self
                .queue
                .keys()
                .next()
                .is_none_or(|&(time, _)| deadline <= time)
        {
            return (deadline, BoardEvent::Alarm);
        }
        let ((time, _), event) = self.queue.pop_first().expect("the session never ends");
        (time, event)
    }

    fn update_outputs(&mut self) {
        let recorder = &self.journal.recorder;
        let state = recorder.engine().current_state_names().next();
        let is_light_on = state == Some("cue") && recorder.safe_state().is_none();
        let is_eating = state == Some("eat");
        if is_light_on != self.is_light_on {
            let line = self.get_device("house_light").output.unwrap();
            self.record(
                self.now,
                BoardEvent::Output {
                    line,
                    on: is_light_on,
                },
            );
        }
        if is_eating && !self.is_eating {
            let line = self.get_device("feeder").output.unwrap();
            for (offset_ms, on) in TRAIN_EDGES_MS {
                self.schedule(
                    self.now + Micros::from_millis(offset_ms),
                    BoardEvent::Output { line, on },
                );
            }
        }
        self.is_light_on = is_light_on;
        self.is_eating = is_eating;
    }
}
