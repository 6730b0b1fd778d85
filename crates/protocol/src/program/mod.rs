//! The types of a compiled protocol, in which every name is resolved and every parameter has a value.
//!
//! Each ID is an index into a list of the [`Program`] that it came from, and is valid for no other.

mod queries;

pub(crate) use super::protocol_file::{ChangeoverFrom, OverlapPolicy, TrialAction};
use super::{DeviceId, DeviceKind, Expr, Value, Wiring, index};
use indexmap::IndexMap;
use operant_board::Micros;
use serde::{Deserialize, Serialize};

index!(StateId of State);
index!(ScheduleId of Schedule);
index!(VariableId of Variable);
index!(DrawId of Draw);
index!(WordId of String);

/// The most by which the probabilities of a draw may differ from 1 in total.
const PROBABILITY_SUM_TOLERANCE: f64 = 1e-6;

/// A compiled protocol, ready for the engine.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The protocol's `name`, or else its file stem.
    pub name: String,
    /// The wiring that the protocol was compiled against.
    pub wiring: Wiring,
    /// Each parameter's value.
    pub params: IndexMap<String, Param>,
    /// The device that each role refers to, after `swap_sides` is applied.
    pub roles: IndexMap<String, DeviceId>,
    /// The devices that the protocol refers to anywhere.
    pub(super) referenced_devices: std::collections::BTreeSet<DeviceId>,
    /// The words declared with `one_of`, indexed by `WordId`.
    pub(crate) one_of_words: Vec<String>,
    /// The variables, indexed by `VariableId`.
    pub variables: Vec<Variable>,
    /// The draws, indexed by `DrawId`.
    pub(crate) draws: Vec<Draw>,
    /// The schedules of reinforcement, indexed by `ScheduleId`.
    pub schedules: Vec<Schedule>,
    /// The states of all parts, indexed by `StateId`.
    pub states: Vec<State>,
    /// The first state of each part.
    pub(crate) start_states: Vec<StateId>,
    /// The conditions that end the session.
    pub end_conditions: EndConditions,
    /// The name and expression of each counter, in the file's order.
    pub counters: Vec<(String, Expr)>,
    /// The name and definition of each trial column, in the file's order.
    pub trial_columns: Vec<(String, TrialColumn)>,
    /// The two options that the analysis compares; `None` if the protocol names none.
    pub choice_analysis_config: Option<ChoiceConfig>,
    /// The animal's weight in grams, if it was weighed today.
    pub weight_grams: Option<f64>,
    /// Whether the protocol uses the weight. If so, and `weight_grams` is `None`, the program was
    /// compiled with a placeholder and must not run.
    pub uses_weight: bool,
    /// Whether the protocol uses more of its master than the onset of each reinforcer.
    pub(crate) needs_live_master: bool,
    /// Whether any expression depends on the time of day.
    pub uses_time_of_day: bool,
    /// The filtered response counts that the expressions use.
    pub(crate) response_counters: Vec<ResponseCounter>,
    /// Each pair of a device and a delivery that could select it.
    pub(crate) possible_device_deliveries: Vec<(DeviceId, Delivery)>,
    /// The names of the models to fit when the session closes.
    pub session_close_fit_names: Vec<String>,
}

/// A parameter's value for a session, and who chose it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    /// The value, formatted as in a protocol file.
    pub value: String,
    /// The source of the value, such as the default, `--set` or a part of a study file.
    #[serde(rename = "from")]
    pub source: crate::SettingSource,
}

/// A named value that can change during a session.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The variable's key in `[variables]`.
    pub name: String,
    /// The value at the session's start, after any setting is applied.
    pub initial_value: Value,
    /// Whether the final value becomes the initial value in the subject's next session.
    pub carries_to_next_session: bool,
}

/// A count of a subset of one device's responses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ResponseCounter {
    pub device: DeviceId,
    /// The name and the members of a set of states, if only responses in those are counted.
    pub state_filter: Option<(String, Vec<StateId>)>,
    pub scope: CounterScope,
}

/// The period at whose start a [`ResponseCounter`] is reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CounterScope {
    Session,
    Trial,
    State,
}

/// An output that is pulsed repeatedly while a state is active.
#[derive(Clone, Debug)]
pub struct Flash {
    /// The expression that selects the device.
    pub device: Expr,
    /// The duration of each flash.
    pub pulse_width: Micros,
    /// The time from the start of one flash to the start of the next.
    pub period: Micros,
}

/// A random or sequential choice of values for some variables.
#[derive(Clone, Debug)]
pub(crate) struct Draw {
    pub name: String,
    pub target_variables: Vec<VariableId>,
    /// The alternatives, each with one expression for each of `target_variables`.
    pub items: Vec<Vec<Expr>>,
    pub sampling_method: SamplingMethod,
}

/// The way in which a [`Draw`] chooses its next values.
#[derive(Clone, Debug)]
pub(crate) enum SamplingMethod {
    /// With replacement; the items are equally likely if `probabilities` is `None`.
    Random { probabilities: Option<Vec<Expr>> },
    /// Without replacement, from a list with `copies` of each item.
    Shuffle { copies: usize },
    /// In order, repeating each item `copies` times.
    Sequential { copies: usize },
    /// From `distribution` instead of from items, rejecting samples outside `bounds`.
    Continuous {
        distribution: Box<Distribution>,
        bounds: Option<[Expr; 2]>,
    },
}

/// A continuous probability distribution.
#[derive(Clone, Debug)]
pub(crate) enum Distribution {
    /// The lower and upper limits.
    Uniform([Expr; 2]),
    /// The mean.
    Exponential(Expr),
    Normal {
        mean: Expr,
        sd: Expr,
    },
}

/// A compiled schedule of reinforcement.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The schedule's key in `[schedules]`.
    pub name: String,
    /// The conventional abbreviation, such as `VI` or `DRL`.
    pub abbreviation: &'static str,
    /// The kind of requirement, such as a ratio or an interval.
    pub requirement_kind: RequirementKind,
    /// The source of each successive requirement's value.
    pub series: RequirementSeries,
    /// The expression that selects the device whose responses count, if there is one.
    pub response_device: Option<Expr>,
    /// The schedule whose completions count as responses, in a second-order schedule.
    pub second_order_unit_schedule: Option<ScheduleId>,
    /// The time within which a DRH's responses must occur; zero for other schedules.
    pub response_window: Micros,
    /// The time for which a reinforcer stays available; `None` means indefinitely.
    pub limited_hold: Option<Micros>,
    /// The time after a changeover during which no response is reinforced; zero disables it.
    pub changeover_delay: Micros,
    /// The response from which `changeover_delay` is timed.
    pub changeover_from: ChangeoverFrom,
    /// The number of responses after a changeover that are required before one can be reinforced.
    pub changeover_ratio: u16,
    /// Whether the timer stops while another dependent schedule holds a reinforcer.
    pub has_dependent_timer: bool,
}

/// What a schedule requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequirementKind {
    /// A number of responses (FR, VR, RR or PR).
    Ratio,
    /// The first response after an interval (FI, VI or RI).
    Interval,
    /// An elapsed time, with no response required (FT, VT or RT).
    Time,
    /// A minimum time between consecutive responses (DRL).
    LowRate,
    /// A number of responses within a time limit (DRH).
    HighRate,
    /// A period without a response (DRO).
    Omission,
    /// A requirement that is never met (EXT).
    Extinction,
}

/// Where each successive requirement comes from.
#[derive(Clone, Debug)]
pub enum RequirementSeries {
    /// The same expression for every requirement.
    Fixed(Expr),
    /// A list generated from a mean, and sampled without replacement.
    Variable {
        /// The mean interval or ratio.
        mean: Expr,
        /// The number of values in the list.
        length: usize,
    },
    /// An explicit list, sampled without replacement.
    Shuffled(Vec<Expr>),
    /// Independent draws with this mean: exponential for times, and geometric for ratios.
    Random(Expr),
    /// Successive multiples of this increment.
    Arithmetic(Expr),
    /// An explicit list in order, whose last value is repeated.
    Sequence(Vec<Expr>),
    /// The master's reinforcers of this kind; `None` follows the session's default kind.
    Yoked(Option<DeviceKind>),
    /// No requirement, as in extinction.
    None,
}

/// A compiled state of a protocol.
#[derive(Clone, Debug)]
pub struct State {
    /// The state's key in `[states]`.
    pub name: String,
    /// The expressions that select the devices held on in this state.
    pub held_devices: Vec<Expr>,
    /// The outputs that flash in this state.
    pub flashes: Vec<Flash>,
    /// Whether the session clock and the schedules' timers stop in this state.
    pub pauses_clock: bool,
    /// The actions to run on entry.
    pub entry_actions: Actions,
    /// The rules in priority order; only the first that matches an event fires.
    pub rules: Vec<Rule>,
    /// The schedules that are active in this state, with bit n for `ScheduleId(n)`.
    pub active_schedule_mask: u64,
}

/// A compiled `when` entry: a trigger and a condition, with the actions and transition they cause.
#[derive(Clone, Debug)]
pub struct Rule {
    pub(crate) trigger: Trigger,
    pub(crate) condition: Option<Expr>,
    pub(crate) actions: Actions,
    pub(crate) transition: Transition,
}

/// The event that makes a rule test its condition.
#[derive(Clone, Debug)]
pub(crate) enum Trigger {
    RequirementMet(Vec<ScheduleId>),
    Response(Vec<Expr>),
    Release(Vec<Expr>),
    After(Expr),
    DeliveryFinished,
    /// No event: the rule fires as soon as its condition, if any, holds.
    Immediate,
}

/// The change of state that follows a rule's actions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transition {
    Stay,
    State(StateId),
    End,
}

/// The actions of a state or a rule. They run in field order, except that a trial is recorded last.
#[derive(Clone, Debug)]
pub struct Actions {
    /// The trial boundary to mark, if any: beginning a trial or recording it.
    pub trial_action: Option<TrialAction>,
    /// The draws to make.
    pub draws: Vec<DrawId>,
    /// The assignments to variables, in the order written.
    pub assignments: Vec<(VariableId, Expr)>,
    /// The schedules to restart.
    pub schedules_to_restart: Vec<ScheduleId>,
    /// The expressions that select the devices whose pulse trains are cancelled.
    pub devices_to_cancel: Vec<Expr>,
    /// The pulse trains to request.
    pub deliveries: Vec<Delivery>,
}

/// A compiled request for a train of pulses on one device.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The expression that selects the device.
    pub device: Expr,
    /// The number of pulses.
    pub pulse_count: Expr,
    /// The duration of each pulse; `None` uses the wiring's.
    pub pulse_width: Option<Expr>,
    /// The time from the start of one pulse to the start of the next; `None` uses the wiring's.
    pub period: Option<Expr>,
    /// The policy if the device is still running a train; `None` uses the default for its kind.
    pub overlap_policy: Option<OverlapPolicy>,
}

/// The conditions that end a session as soon as any holds; one that is `None` does not apply.
#[derive(Clone, Debug, Default)]
pub struct EndConditions {
    /// The session's maximum duration, on the session clock.
    pub max_duration: Option<Micros>,
    /// The number of pellets after which the session ends, excluding the operator's.
    pub pellet_count: Option<u16>,
    /// The number of recorded trials after which no further trial begins.
    pub trial_count: Option<u16>,
    /// The maximum time without a response that the protocol is waiting for.
    pub inactivity_timeout: Option<Micros>,
    /// The boolean expression of `ends.if`.
    pub condition: Option<Expr>,
}

/// The source of a trial column's values.
#[derive(Clone, Debug)]
pub enum TrialColumn {
    /// An expression that is evaluated when the trial is recorded.
    Expression(Expr),
    /// The number of pulses that the device actually gave in the trial.
    PulseCount(DeviceId),
    /// The time in seconds from the recording of the trial to the next response on the device.
    Latency(DeviceId),
}

/// The two alternatives of a choice procedure, for analysis.
#[derive(Clone, Debug)]
pub struct ChoiceConfig {
    /// The devices of option 0 and option 1.
    pub options: [DeviceId; 2],
    /// The initial span of the session clock that preference counts; `None` counts all of it.
    pub initial_preference_window: Option<Micros>,
}

impl SamplingMethod {
    pub(crate) fn is_valid_probability_sum(sum: f64) -> bool {
        (sum - 1.0).abs() < PROBABILITY_SUM_TOLERANCE
    }
}

impl RequirementKind {
    /// Returns whether the requirement is a duration, as opposed to a count.
    pub(crate) fn is_timed(self) -> bool {
        matches!(
            self,
            Self::Interval | Self::Time | Self::LowRate | Self::Omission
        )
    }
}

impl Transition {
    pub(crate) fn target_state(self) -> Option<StateId> {
        if let Self::State(id) = self {
            Some(id)
        } else {
            None
        }
    }
}
