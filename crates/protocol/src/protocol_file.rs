//! The format of a protocol file, before its names and expressions are resolved.
//!
//! The doc comments on the keys go into the JSON schema, and editors show them to users.

#![expect(
    missing_docs,
    reason = "a comment on a type would be added to the schema"
)]

use crate::catalog::{DataRequirements, MODELS, find_model_by_session_fit_name};
use operant_formats::document::{
    DiagnosticCollector, NamedEntries, OneOrMany, ScalarText, Shorthand, Spanned, get_items,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// An unparsed value or expression, with its span in the file.
pub type RawExpr = Spanned<ScalarText>;
/// A name as written, with its span in the file.
pub type SpannedName = Spanned<String>;
/// The items of a draw, each of which has one value for each of the draw's variables.
pub type DrawItemList = Spanned<OneOrMany<Spanned<OneOrMany<RawExpr>>>>;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sound {
    /// Its frequency, as in "8 kHz", or a parameter in Hz.
    pub tone: Option<RawExpr>,
    /// Their rate, as in "10 Hz".
    pub clicks: Option<RawExpr>,
    /// White noise.
    pub noise: Option<bool>,
    /// As a meter would read it, as in "75 dB"; or below the loudest, as in "-20 dB".
    pub level: RawExpr,
    /// How long it takes to rise and to fall. Default: 5 ms.
    pub ramp: Option<RawExpr>,
}

/// An Operant protocol.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Operant protocol")]
pub struct ProtocolFile {
    /// The procedure's name, as it appears in status and summaries.
    pub name: Option<String>,
    /// The wiring it was written for: a name, or a path ending in .toml. Default: two_lever.
    pub wiring: Option<SpannedName>,
    /// The state to start in; by default the first. Several start parts that run side by side.
    #[serde(rename = "start")]
    pub start_states: Option<OneOrMany<SpannedName>>,
    /// The session ends as soon as any of these holds.
    #[serde(rename = "ends")]
    pub end_conditions: Option<Spanned<EndConditions>>,
    /// Values that can be changed for a session without editing the file.
    pub params: Option<NamedEntries<Shorthand<Param>>>,
    /// Tones, noise and clicks for the board's speaker. Each is held or delivered as a light is.
    pub sounds: Option<NamedEntries<Sound>>,
    /// Other names for devices. The swap_sides parameter mirrors them.
    pub roles: Option<NamedEntries<SpannedName>>,
    /// Values that change during a session, with what they start at.
    pub variables: Option<NamedEntries<Shorthand<Variable>>>,
    /// Names for sets of states, for counts such as lever.responses_in_NAME.
    pub periods: Option<NamedEntries<OneOrMany<SpannedName>>>,
    /// Lists to draw values from.
    pub draws: Option<NamedEntries<Draw>>,
    /// Schedules of reinforcement. Each is in force in the states that wait for it to be earned.
    pub schedules: Option<NamedEntries<Schedule>>,
    /// What is on, and what leads where.
    pub states: Option<NamedEntries<State>>,
    /// Figures shown live and kept in the summary.
    pub counters: Option<NamedEntries<RawExpr>>,
    /// The columns of trials.csv.
    pub columns: Option<NamedEntries<Shorthand<Column>>>,
    /// Values that are worked out from the log, of old sessions too.
    pub measures: Option<NamedEntries<Shorthand<Measure>>>,
    /// What the pages of sessions, subjects and studies draw.
    pub figures: Option<NamedEntries<Shorthand<Figure>>>,
    /// What to measure and fit when a session closes.
    pub analysis: Option<Spanned<Analysis>>,
}

operant_formats::impl_document!(ProtocolFile);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[serde(rename = "Ends")]
pub struct EndConditions {
    /// After this much time on the session clock.
    pub after: Option<RawExpr>,
    /// After this many pellets.
    #[serde(rename = "pellets")]
    pub pellet_count: Option<RawExpr>,
    /// When this many trials are recorded and another would begin.
    #[serde(rename = "trials")]
    pub trial_count: Option<RawExpr>,
    /// After this long without a response that the protocol is waiting for.
    #[serde(rename = "inactive")]
    pub inactivity_timeout: Option<RawExpr>,
    /// When this condition holds.
    #[serde(rename = "if")]
    pub condition: Option<RawExpr>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Param {
    /// A number, a duration, true or false, a device, or one of the words in one_of.
    pub default: RawExpr,
    /// The words it may be.
    pub one_of: Option<OneOrMany<SpannedName>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    /// A number, a duration, true or false, a device, or one of the words in one_of.
    pub default: RawExpr,
    /// The words it may be.
    pub one_of: Option<OneOrMany<SpannedName>>,
    /// If true, it starts each session where it ended the subject's last. It may be a parameter.
    pub carry: Option<RawExpr>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Flash {
    /// From the start of one flash to the start of the next.
    #[serde(rename = "every")]
    pub period: RawExpr,
    /// How long each lasts. Default: half of `every`.
    #[serde(rename = "pulse")]
    pub pulse_width: Option<RawExpr>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draw {
    /// The variable that receives the value, or several that receive a row of values.
    #[serde(rename = "into")]
    pub target_variables: OneOrMany<SpannedName>,
    /// Items picked afresh each time.
    pub random: Option<DrawItemList>,
    /// The chance of each random item; they must sum to 1. Default: equal chances.
    #[serde(rename = "odds")]
    pub probabilities: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Items dealt in a shuffled order, and shuffled again when they run out.
    pub shuffle: Option<DrawItemList>,
    /// Items taken in turn, starting again when they run out.
    pub in_order: Option<DrawItemList>,
    /// How many times each shuffled or ordered item is used in one pass.
    pub copies: Option<RawExpr>,
    /// Any value between these two, all equally likely.
    pub uniform: Option<Spanned<OneOrMany<RawExpr>>>,
    /// A value from an exponential distribution with this mean.
    pub exponential: Option<RawExpr>,
    /// A value from a normal distribution with this mean.
    pub normal: Option<RawExpr>,
    /// The normal distribution's standard deviation.
    pub sd: Option<RawExpr>,
    /// A normal or exponential value outside these two is drawn again.
    #[serde(rename = "within")]
    pub bounds: Option<Spanned<OneOrMany<RawExpr>>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[allow(non_snake_case, reason = "the keys are the usual abbreviations")]
pub struct Schedule {
    /// The device whose responses count.
    pub response: Option<RawExpr>,
    /// For a second-order schedule: the schedule whose completions count as responses.
    #[serde(rename = "counts")]
    pub unit_schedule: Option<SpannedName>,
    /// Fixed ratio: every nth response.
    pub FR: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Variable ratio: a mean, or a list of ratios to shuffle.
    pub VR: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Random ratio: each response has one chance in n.
    pub RR: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Progressive ratio: an increment, a formula in `step`, or a list.
    pub PR: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Fixed interval: the first response after this long.
    pub FI: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Variable interval: the mean of a Fleshler-Hoffman list, or a list to shuffle.
    pub VI: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Random interval: exponential intervals of this mean.
    pub RI: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Fixed time: no response needed.
    pub FT: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Variable time: the mean of a Fleshler-Hoffman list, or a list to shuffle.
    pub VT: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Random time: exponential times of this mean.
    pub RT: Option<Spanned<OneOrMany<RawExpr>>>,
    /// A response at least this long after the one before.
    pub DRL: Option<Spanned<OneOrMany<RawExpr>>>,
    /// This many responses inside the time given by `within`.
    pub DRH: Option<Spanned<OneOrMany<RawExpr>>>,
    /// This long without a response.
    pub DRO: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Extinction, written EXT = true: never earned.
    pub EXT: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Set up whenever its master was reinforced: true, or the kind to follow, such as "pump".
    pub yoked: Option<Spanned<OneOrMany<RawExpr>>>,
    /// How many values a VI, VT or VR list made from a mean has. Default: 10.
    #[serde(rename = "intervals")]
    pub list_length: Option<RawExpr>,
    /// The time that a DRH's responses must fall within.
    #[serde(rename = "within")]
    pub response_window: Option<RawExpr>,
    /// How long an interval or DRL schedule's reinforcer stays available.
    pub limited_hold: Option<RawExpr>,
    /// How long after a changeover a response cannot pay.
    pub changeover_delay: Option<RawExpr>,
    /// What starts the delay: the first response after the switch (default), or the last before.
    pub changeover_from: Option<Spanned<ChangeoverFrom>>,
    /// How many responses after a changeover it takes for one to be able to pay.
    pub changeover_ratio: Option<RawExpr>,
    /// Its timer stops while another dependent schedule holds a reinforcer.
    pub dependent: Option<Spanned<bool>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeoverFrom {
    #[default]
    Switch,
    LastResponse,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct State {
    /// What is on in this state, each perhaps with an `if`. Everything else is off.
    pub hold: Option<OneOrMany<RawExpr>>,
    /// What flashes in this state, and how often.
    pub flash: Option<NamedEntries<Shorthand<Flash>>>,
    /// "paused" stops the session clock, and every schedule's timer with it.
    pub clock: Option<ClockMode>,
    /// "begin" opens a trial on entering; "record" writes its row.
    pub trial: Option<Spanned<TrialAction>>,
    /// Draws to make on entering.
    pub draw: Option<OneOrMany<SpannedName>>,
    /// Variables to change on entering, in the order written.
    pub set: Option<NamedEntries<RawExpr>>,
    /// Schedules to start afresh on entering.
    #[serde(rename = "restart")]
    pub schedules_to_restart: Option<OneOrMany<SpannedName>>,
    /// Devices whose trains to stop on entering.
    #[serde(rename = "cancel")]
    pub devices_to_cancel: Option<OneOrMany<RawExpr>>,
    /// Pulses to give on entering.
    pub deliver: Option<NamedEntries<Shorthand<Delivery>>>,
    /// What to do when something happens. The first rule that fits is used.
    #[serde(rename = "when")]
    pub rules: Option<OneOrMany<Spanned<Rule>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(rename = "Clock")]
pub enum ClockMode {
    Running,
    Paused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(rename = "TrialMark")]
pub enum TrialAction {
    Begin,
    Record,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// When any of these schedules is earned.
    pub earned: Option<OneOrMany<SpannedName>>,
    /// When any of these devices is pressed, poked or entered.
    pub response: Option<OneOrMany<RawExpr>>,
    /// When a response on any of these devices ends.
    pub release: Option<OneOrMany<RawExpr>>,
    /// This long after the state was entered.
    pub after: Option<RawExpr>,
    /// Written delivered = true: when the last pulse given has ended.
    pub delivered: Option<Spanned<bool>>,
    /// Only if this holds. With nothing else to wait for: as soon as it holds.
    #[serde(rename = "if")]
    pub condition: Option<RawExpr>,
    /// "begin" opens a trial; "record" writes its row.
    pub trial: Option<Spanned<TrialAction>>,
    /// Draws to make.
    pub draw: Option<OneOrMany<SpannedName>>,
    /// Variables to change, in the order written.
    pub set: Option<NamedEntries<RawExpr>>,
    /// Schedules to start afresh.
    pub restart: Option<OneOrMany<SpannedName>>,
    /// Devices whose trains to stop.
    pub cancel: Option<OneOrMany<RawExpr>>,
    /// Pulses to give.
    pub deliver: Option<NamedEntries<Shorthand<Delivery>>>,
    /// The state to enter, or "end". Without it the state and its timers carry on.
    pub goto: Option<SpannedName>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delivery {
    /// How many pulses.
    pub count: RawExpr,
    /// How long each lasts. Default: the wiring's.
    #[serde(rename = "pulse")]
    pub pulse_width: Option<RawExpr>,
    /// From the start of one to the start of the next. Default: the wiring's.
    #[serde(rename = "every")]
    pub period: Option<RawExpr>,
    /// If the device is still giving a train. Default: drop for a pump or shocker, and otherwise restart.
    pub overlap: Option<Spanned<OverlapPolicy>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(rename = "Overlap")]
pub enum OverlapPolicy {
    Restart,
    Drop,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// Worked out when the trial is recorded. An `if` with no `else` can leave the cell empty.
    pub value: Option<RawExpr>,
    /// The pulses that this device really gave in the trial.
    pub pulses: Option<RawExpr>,
    /// Seconds from the trial's being recorded to the next response on this device.
    pub latency: Option<RawExpr>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    /// Such as "lever.rate_in_cue", or "choice == previous.choice". One that names a column is a mean over trials.
    pub value: RawExpr,
    /// What an axis calls it.
    pub label: Option<String>,
    /// Such as "s" or "per min".
    pub unit: Option<String>,
    /// Take it in a window round each of these events: "trial", a state, or a device.
    pub around: Option<SpannedName>,
    /// The window's start and end, as in ["-5 s", "10 s"].
    pub window: Option<Spanned<OneOrMany<RawExpr>>>,
    /// The day's page shows its trend.
    pub trend: Option<bool>,
    /// The morning's review flags a session in which it is less than this.
    pub flag_below: Option<f64>,
    /// The morning's review flags a session in which it is more than this.
    pub flag_above: Option<f64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    /// One measure, or several to draw together.
    pub measure: OneOrMany<RawExpr>,
    /// What goes along the bottom, and then what gets a line of its own. Default: phase and session.
    pub by: Option<OneOrMany<RawExpr>>,
    /// Put time along the bottom, in bins of this length.
    pub bin: Option<RawExpr>,
    /// Count time from each of these events: "trial", a state, or a device.
    pub around: Option<SpannedName>,
    /// The window's start and end, as in ["-5 s", "10 s"].
    pub window: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Only the trials on which this holds.
    #[serde(rename = "if")]
    pub condition: Option<RawExpr>,
    /// Default: its name.
    pub title: Option<String>,
    /// Standard errors (default), or 95% intervals.
    pub error: Option<crate::query::ErrorBars>,
    /// Each subject's value: "mean" (default), "median", "sum", "sd", "min", "max", "count", "entropy", or a percentile such as "q25".
    pub stat: Option<Spanned<String>>,
    /// The marks that stand for the means.
    pub style: Option<crate::figure::FigureStyle>,
    /// The printed width, in millimetres.
    pub width_mm: Option<Spanned<f64>>,
    /// The ends of the horizontal axis.
    pub x_range: Option<Spanned<Vec<f64>>>,
    /// The ends of the vertical axis, as in [0, 1].
    pub y_range: Option<Spanned<Vec<f64>>>,
    /// The title of the horizontal axis.
    pub x_title: Option<String>,
    /// The title of the vertical axis.
    pub y_title: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Analysis {
    /// The two devices the animal chooses between: A then B, or option 0 then option 1.
    pub options: Option<Spanned<OneOrMany<RawExpr>>>,
    /// Models to fit over the subject's history.
    #[schemars(with = "Option<OneOrMany<ModelName>>")]
    pub fit: Option<OneOrMany<SpannedName>>,
    /// Preference counts only this much of the session's start.
    pub window: Option<RawExpr>,
}

#[derive(JsonSchema)]
#[schemars(transparent, extend("enum" = MODELS.iter().filter_map(|model| model.session_close_fit_name).collect::<Vec<_>>()))]
struct ModelName(#[expect(dead_code, reason = "only its schema is used")] String);

impl Draw {
    /// Returns whichever of `random`, `shuffle` and `in_order` are present, in that order.
    pub(crate) fn iter_item_lists(&self) -> impl Iterator<Item = &DrawItemList> {
        [&self.random, &self.shuffle, &self.in_order]
            .into_iter()
            .flatten()
    }
}

impl Analysis {
    /// Returns the names in `fit`, and adds an error to `report` for each input that a model lacks.
    ///
    /// `has_column` returns whether the protocol has a column or a measure of the given name.
    pub fn validate_and_list_fit_names(
        &self,
        has_column: impl Fn(&str) -> bool,
        report: &mut DiagnosticCollector,
    ) -> Vec<String> {
        let names = get_items(&self.fit);
        for name in names {
            // The schema has rejected any unknown name.
            let Some(model) = find_model_by_session_fit_name(name) else {
                continue;
            };
            for input in self.list_missing_inputs(model.requirements, &has_column) {
                report.add_error(name.span(), format!("{} needs {input}", **name));
            }
        }
        if let Some(window) = &self.window
            && self.options.is_none()
        {
            report.add_error(window.span(), "`window` needs `options`");
        }
        names.iter().map(|name| name.to_string()).collect()
    }

    /// Returns a description of each part of `requirements` that the protocol does not meet.
    fn list_missing_inputs(
        &self,
        requirements: DataRequirements,
        has_column: impl Fn(&str) -> bool,
    ) -> Vec<String> {
        let (required_names, sections) = match requirements {
            DataRequirements::Columns(names) => (names, "[columns]"),
            DataRequirements::Measures(names) => (names, "[measures] or [columns]"),
            DataRequirements::TwoOptions if self.options.is_none() => {
                return vec!["`options`".into()];
            }
            DataRequirements::TwoOptions | DataRequirements::Unrestricted => return Vec::new(),
        };
        let missing_names = required_names.iter().filter(|name| !has_column(name));
        missing_names
            .map(|name| format!("`{name}` in {sections}"))
            .collect()
    }
}
