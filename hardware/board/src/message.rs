//! The messages that the PC and the board exchange.
//!
//! Every command is idempotent, so recovery from any loss is to send it again. A change to
//! these types needs a new [`crate::frame::VERSION`].

use crate::{InputLine, InputSet, MAX_INPUTS, MAX_OUTPUTS, Micros, OutputLine, OutputSet};
use heapless::Vec;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

/// The most pulse trains that one action can start.
pub const MAX_TRAINS_PER_ACTION: usize = 4;
/// The most events that one [`BoardMessage`] can carry.
pub const MAX_EVENTS_PER_MESSAGE: usize = 16;

/// Defines an integer newtype that is serialised as the bare integer.
macro_rules! define_id {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $int);
    };
}

define_id! {
    /// The zero-based index of an event in its stream.
    SequenceNumber(u32)
}
define_id! {
    /// The zero-based index of a step among those that change outputs.
    StepId(u32)
}
define_id! {
    /// The chip's unique id.
    BoardId(u64)
}
define_id! {
    /// A random number that is drawn at each power-on or reset.
    BootId(u32)
}
define_id! {
    /// A number that distinguishes one stream's frames from another's.
    StreamToken(u32)
}

impl SequenceNumber {
    /// Returns the following sequence number.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl core::str::FromStr for BoardId {
    type Err = core::num::ParseIntError;
    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(hex, 16).map(Self)
    }
}

impl core::fmt::Display for BoardId {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The reason why the board put every output at its safe level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SafeCause {
    /// The PC stopped sending commands.
    Watchdog,
    /// The PC is not storing events on its disk fast enough.
    Backlog,
    /// The daemon is exiting.
    Shutdown,
    /// The operator paused the session.
    Paused,
    /// The operator ended the session.
    Stopped,
    /// Nobody resumed an interrupted session.
    Abandoned,
    /// An output was asked for more than its limits allow.
    Limit,
    /// The board lost power or was reset. Only the PC can detect this.
    Reset,
    /// The chamber lost its power, by the stop button or the supply.
    CutOff,
}

/// The limit that an output reached. Logs store these names.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum LimitKind {
    /// One activation reached [`OutputConfig::max_on_us`].
    #[default]
    #[strum(serialize = "")]
    LongestOn,
    /// The output reached [`OutputConfig::max_activations`].
    #[strum(serialize = "most_activations")]
    MaxActivations,
    /// The output reached [`OutputConfig::max_total_on_time`].
    TotalOn,
}

/// The path by which a step reached the outputs, if it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StepPath {
    /// The board took it from the next-step table, without waiting for the PC.
    Table,
    /// The PC sent it after receiving its trigger.
    Pc,
    /// The board refused it, because it was decided before the chamber last left the safe state.
    Refused,
}

/// Something that happened on the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(
    missing_docs,
    reason = "the comment of each variant describes its fields"
)]
pub enum BoardEvent {
    /// The stream opened. Only inputs that were already active precede this event.
    Started,
    /// The input `line` became `active` or inactive.
    Input { line: InputLine, active: bool },
    /// The alarm time of the latest table arrived.
    Alarm,
    /// The board put every output at its safe level.
    EnteredSafeState(SafeCause),
    /// The board left the safe state.
    Resumed,
    /// An operator's command was sequenced into the stream. Only the PC interprets the code.
    Mark(u16),
    /// The output `line` turned `on` or off.
    Output { line: OutputLine, on: bool },
    /// The next step in order was applied or refused.
    StepHandled(StepPath),
    /// `count` pulses on `line` were refused, late, or dropped by a stop.
    Undelivered { line: OutputLine, count: u16 },
    /// A later train replaced `count` queued pulses on `line`.
    Cancelled { line: OutputLine, count: u16 },
    /// The output `line` reached `limit`, so the board enters the safe state.
    LimitReached { line: OutputLine, limit: LimitKind },
    /// The input `line` changed too often, and was muted briefly.
    Chatter { line: InputLine },
    /// This many input edges were dropped because the backlog was full.
    Overflow(u16),
    /// The stream closed. This is its last event.
    Closed,
}

impl BoardEvent {
    /// Returns whether the event can change what the protocol does next, and so invalidates a table.
    pub fn is_stimulus(self) -> bool {
        use BoardEvent::*;
        matches!(
            self,
            Started | Input { .. } | Alarm | EnteredSafeState(_) | Resumed | Mark(_)
        )
    }
}

/// An event and its time in the session. Packed to 12 bytes: the backlog is most of a Pico's RAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C, packed(4))]
pub struct EventRecord {
    /// The time since the session started.
    pub time: Micros,
    /// The event that occurred.
    pub event: BoardEvent,
}

impl EventRecord {
    /// The value that fills a backlog's unused slots.
    pub const PLACEHOLDER: Self = Self {
        time: Micros::ZERO,
        event: BoardEvent::Started,
    };
}

/// A series of equal, evenly spaced pulses on one output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PulseTrain {
    /// The output to pulse.
    pub line: OutputLine,
    /// The number of pulses.
    pub pulse_count: u16,
    /// The duration of each pulse.
    pub width_us: u32,
    /// The time from the start of one pulse to the start of the next.
    pub period_us: u32,
    /// Whether it replaces the line's current train instead of following it. With no pulses, it
    /// only cancels that train.
    pub replaces_current: bool,
}

impl PulseTrain {
    /// Returns a train that cancels the current one on `line`. A pulse in progress ends at once on
    /// a time-critical output, and finishes on any other.
    pub fn cancel(line: OutputLine) -> Self {
        Self {
            line,
            replaces_current: true,
            ..Self::default()
        }
    }
}

/// The outputs to hold on from now, and the trains to start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputAction {
    /// The outputs to hold on. Every other output is released.
    pub held_outputs: OutputSet,
    /// The trains to start, in order.
    pub trains: Vec<PulseTrain, MAX_TRAINS_PER_ACTION>,
}

/// An action that the PC has decided on. The board applies each id once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputStep {
    /// The index of this step.
    pub id: StepId,
    /// The sequence number of the event that triggered the step.
    pub trigger_sequence: SequenceNumber,
    /// The session time at which the protocol requested the step.
    pub due_time: Micros,
    /// The change to the outputs.
    pub action: OutputAction,
}

/// The protocol's action for each possible next event, so that the board need not wait for the PC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextStepTable {
    /// The number of events that the PC had received when it computed the table.
    pub seen_event_count: SequenceNumber,
    /// The id of the step that applying an entry counts as.
    pub step_id: StepId,
    /// The time at which the board raises the alarm and the entries expire.
    pub alarm_time: Option<Micros>,
    /// The possible next events, each with the action that it triggers.
    pub entries: Vec<(BoardEvent, OutputAction), { MAX_INPUTS + 1 }>,
}

/// The polarity and the filters of one input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputConfig {
    /// Whether anything is wired to it.
    pub is_enabled: bool,
    /// Whether a response takes the pin high.
    pub is_active_high: bool,
    /// A return this soon after a change is a bounce.
    pub debounce_us: u32,
    /// A change shorter than this is noise.
    pub spike_filter_us: u32,
}

/// The safety limits of one output, which the board enforces regardless of any command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputConfig {
    /// Whether a pulse that cannot start on time is dropped instead of queued.
    pub is_time_critical: bool,
    /// The longest single activation.
    pub max_on_us: Option<u32>,
    /// Pulses with a shorter gap between them count as one activation for `max_on_us`.
    pub min_gap_us: u32,
    /// The number of further times that the output may turn on.
    pub max_activations: Option<u32>,
    /// The further time for which the output may be on, in total.
    pub max_total_on_time: Option<Micros>,
}

/// The settings of the sync pulses, whose intervals are uniform between 0.1 and 1.9 times the mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyncConfig {
    /// The mean interval, in microseconds.
    pub mean_interval_us: u32,
    /// The duration of each pulse.
    pub width_us: u32,
    /// The seed of the random intervals.
    pub seed: u64,
}

/// A chamber's wiring as the board needs it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoardConfig {
    /// The configuration of each input line.
    #[serde(with = "array_as_sequence")]
    pub inputs: [InputConfig; MAX_INPUTS],
    /// The configuration of each output line.
    #[serde(with = "array_as_sequence")]
    pub outputs: [OutputConfig; MAX_OUTPUTS],
    /// The settings of the sync line, or `None` if it is unused.
    pub sync: Option<SyncConfig>,
    /// The sound that each sound line plays.
    #[serde(with = "array_as_sequence")]
    pub sounds: [Option<crate::sound::Sound>; crate::MAX_SOUNDS],
}

/// Serialises an array as a sequence with a length. Serde unrolls the items of an array, which
/// would take a third of a Pico's program.
mod array_as_sequence {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(
        items: &[impl Serialize],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        items.serialize(serializer)
    }

    #[inline(never)]
    pub(super) fn deserialize<
        'd,
        D: Deserializer<'d>,
        T: Deserialize<'d> + Copy,
        const N: usize,
    >(
        deserializer: D,
    ) -> Result<[T; N], D::Error> {
        heapless::Vec::<T, N>::deserialize(deserializer)?[..]
            .try_into()
            .map_err(|_| D::Error::custom("the sequence is shorter than the array"))
    }
}

impl BoardConfig {
    /// Returns the inputs whose configuration satisfies `predicate`.
    pub fn select_inputs(&self, predicate: fn(InputConfig) -> bool) -> InputSet {
        InputSet::ALL
            .iter()
            .filter(|line| predicate(self.inputs[line.index()]))
            .collect()
    }
}

/// A numbered command, whose effect is sequenced into the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarkCommand {
    /// Puts every output at its safe level.
    EnterSafeState(SafeCause),
    /// Leaves the safe state.
    Resume,
    /// Records a code, and does nothing else.
    Code(u16),
    /// Closes the stream once running trains have finished, or have had a minute.
    Close,
}

// The board has no allocator, so large variants cannot be boxed.
/// A request from the PC to the board.
#[allow(clippy::large_enum_variant)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(
    missing_docs,
    reason = "the comment of each variant describes its fields"
)]
pub enum CommandKind {
    /// Requests a status that echoes `number`, and acknowledges the events that are on disk.
    Ping {
        number: u32,
        stored_event_count: SequenceNumber,
    },
    /// Requests the events from this sequence number onwards again.
    Resend(SequenceNumber),
    /// Starts a stream whose clock reads `elapsed`; one that starts part-way starts safe. Naming
    /// `boot_id` keeps a late copy from starting one on a board that has since reset.
    OpenStream {
        boot_id: BootId,
        elapsed: Micros,
        config: BoardConfig,
    },
    /// Applies `step`, and then installs `table`.
    Update {
        step: Option<OutputStep>,
        table: Option<NextStepTable>,
    },
    /// Applies `mark` if `number` equals the count of marks applied so far.
    Mark { number: u32, mark: MarkCommand },
}

/// A request, and the stream that it is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    /// The stream's token, or `None` outside any session.
    pub stream_token: Option<StreamToken>,
    /// The request.
    pub kind: CommandKind,
}

/// The properties of a board that are constant between resets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoardIdentity {
    /// The board's permanent id.
    pub board_id: BoardId,
    /// The id of the current boot.
    pub boot_id: BootId,
    /// Whether it is a virtual board.
    pub is_simulated: bool,
    /// The outputs whose safe level is on.
    pub on_when_safe: OutputSet,
    /// The hardware that the board has.
    pub capabilities: Capabilities,
}

/// The hardware that a board has. The default has every feature and the most lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// The number of input lines.
    pub input_count: u8,
    /// The number of output lines that something can be wired to.
    pub output_count: u8,
    /// Whether it can drive a speaker.
    pub has_speaker: bool,
    /// Whether it switches the chamber's power. Its outputs then sink current.
    pub has_cut_off: bool,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            input_count: MAX_INPUTS as u8,
            output_count: crate::MAX_WIRED_OUTPUTS as u8,
            has_speaker: true,
            has_cut_off: true,
        }
    }
}

/// The answer to a ping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BoardStatus {
    /// The identity of the board.
    pub identity: BoardIdentity,
    /// The number of the ping that this status answers.
    pub ping_number: u32,
    /// The stream's token, or `None` outside any session.
    pub stream_token: Option<StreamToken>,
    /// The current time on the session's clock.
    pub session_time: Micros,
    /// The first event that can still be sent again.
    pub oldest_retained: SequenceNumber,
    /// The next event to send.
    pub next_to_send: SequenceNumber,
    /// The number of events in the stream so far.
    pub event_count: SequenceNumber,
    /// The number of marks applied so far.
    pub applied_mark_count: u32,
    /// The `seen_event_count` of the latest table received.
    pub table_event_count: SequenceNumber,
    /// Whether the backlog has enough free slots for the session to continue.
    pub has_backlog_capacity: bool,
    /// Whether the chamber has power although the cut-off should be open.
    pub is_cut_off_stuck: bool,
    /// The number of corrupt frames received since boot.
    pub corrupt_frame_count: u32,
}

/// A message from the board to the PC.
#[allow(clippy::large_enum_variant)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(
    missing_docs,
    reason = "the comment of each variant describes its fields"
)]
pub enum BoardMessage {
    /// The answer to a ping.
    Status(BoardStatus),
    /// Consecutive `records` of one stream, starting at `first_sequence`.
    Events {
        stream_token: StreamToken,
        first_sequence: SequenceNumber,
        records: Vec<EventRecord, MAX_EVENTS_PER_MESSAGE>,
    },
}
