//! The options of every model. Each constant is named after its model and its key.

use super::{FitTrigger, ModelOption, ModelOptionType};

/// The `model` option of `rl`.
pub const RL_MODEL: ModelOption = ModelOption {
    name: "model",
    help: "The model whose parameters are tested [default: that with the lowest mean AIC]",
    value_type: ModelOptionType::Keyword(&[
        "simple",
        "simple_biased",
        "simple_dual_biased",
        "asymmetric",
        "asymmetric_biased",
        "asymmetric_dual_biased",
    ]),
    required_trigger: None,
};

/// The `model` option of `averaging`.
pub const AVERAGING_MODEL: ModelOption = ModelOption {
    name: "model",
    help: "Only these models [default: all six]",
    value_type: ModelOptionType::KeywordList(&["twr", "stwr", "ewma", "ewma2", "stwr2", "ewma3"]),
    required_trigger: Some(FitTrigger::Command),
};

/// The `fix` option of `averaging`.
pub const AVERAGING_FIXED_PARAMETERS: ModelOption = ModelOption {
    name: "fix",
    help: "Hold a parameter instead of fitting it: c=2.53 for stwr, beta=0.514 for ewma",
    value_type: ModelOptionType::NameValuePairs,
    required_trigger: Some(FitTrigger::Command),
};

/// The `rule` option of `averaging`.
pub const AVERAGING_PREFERENCE_RULE: ModelOption = ModelOption {
    name: "rule",
    help: "How values become a preference [default: matching]",
    value_type: ModelOptionType::Keyword(&["matching", "generalised", "softmax"]),
    required_trigger: Some(FitTrigger::Command),
};

/// The `obtained` option of `averaging`.
pub const AVERAGING_USE_OBTAINED_RATES: ModelOption = ModelOption {
    name: "obtained",
    help: "Learn from obtained reinforcer rates instead of programmed ones",
    value_type: ModelOptionType::Flag,
    required_trigger: Some(FitTrigger::Command),
};

/// The `series` option of `averaging`.
pub const AVERAGING_SERIES_GROUPING: ModelOption = ModelOption {
    name: "series",
    help: "Fit each subject (the default), each group's daily means, or all subjects' training-day means with each group's first test as its own point",
    value_type: ModelOptionType::Keyword(&["subject", "group", "pooled"]),
    required_trigger: Some(FitTrigger::Command),
};

/// The `predict` option of `averaging`.
pub const AVERAGING_DAYS_TO_PREDICT: ModelOption = ModelOption {
    name: "predict",
    help: "Also predict these days, as if no session were run before them",
    value_type: ModelOptionType::DayList,
    required_trigger: Some(FitTrigger::Command),
};

/// The `days` option of `averaging`.
pub const AVERAGING_LIST_DAILY_VALUES: ModelOption = ModelOption {
    name: "days",
    help: "List every day's values and preference; in CSV, instead of the fits",
    value_type: ModelOptionType::Flag,
    required_trigger: Some(FitTrigger::Command),
};

/// The `pooled` option of `averaging`.
pub const AVERAGING_POOLED: ModelOption = ModelOption {
    name: "pooled",
    help: "One series, with each group's first test as its own point",
    value_type: ModelOptionType::Flag,
    required_trigger: Some(FitTrigger::Study),
};

/// The `as_published` option of `choice` and `history`.
pub const USE_PUBLISHED_MODEL: ModelOption = ModelOption {
    name: "as_published",
    help: "Use the paper's model, whose tests raise too many false alarms",
    value_type: ModelOptionType::Flag,
    required_trigger: None,
};

/// The `terms` option of `choice`.
pub const CHOICE_TERMS: ModelOption = ModelOption {
    name: "terms",
    help: "Only these variables [default: all]",
    value_type: ModelOptionType::KeywordList(&["group", "condition", "probability", "previous"]),
    required_trigger: None,
};

/// The `slopes` option of `choice`.
pub const CHOICE_RANDOM_SLOPES: ModelOption = ModelOption {
    name: "slopes",
    help: "Let the effects of condition and probability differ by subject, as is the default",
    value_type: ModelOptionType::Flag,
    required_trigger: None,
};

/// The `lags` option of `history`.
pub const HISTORY_LAGS: ModelOption = ModelOption {
    name: "lags",
    help: "How many outcomes [default: 10]",
    value_type: ModelOptionType::PositiveInteger(30),
    required_trigger: None,
};

/// The `last` option of `preference`.
pub const PREFERENCE_LAST_SESSION_COUNT: ModelOption = ModelOption {
    name: "last",
    help: "How many of a phase's last sessions to average [default: 2]",
    value_type: ModelOptionType::PositiveInteger(1000),
    required_trigger: None,
};

/// The `measure` option of `anova`.
pub const ANOVA_MEASURE: ModelOption = ModelOption {
    name: "measure",
    help: "What to analyse, as `summarise` takes it",
    value_type: ModelOptionType::Text("EXPR"),
    required_trigger: None,
};

/// The `between` option of `anova`.
pub const ANOVA_BETWEEN: ModelOption = ModelOption {
    name: "between",
    help: "Factors on which subjects differ, such as group",
    value_type: ModelOptionType::TextList,
    required_trigger: None,
};

/// The `within` option of `anova`.
pub const ANOVA_WITHIN: ModelOption = ModelOption {
    name: "within",
    help: "Factors of which each subject has every level, such as treatment",
    value_type: ModelOptionType::TextList,
    required_trigger: None,
};

/// The `bin_s` option of `anova`.
pub const ANOVA_BIN: ModelOption = ModelOption {
    name: "bin_s",
    help: "Add bins of this many seconds as a factor within subjects",
    value_type: ModelOptionType::PositiveInteger(u16::MAX),
    required_trigger: None,
};

/// The `if` option of `anova`.
pub const ANOVA_TRIAL_FILTER: ModelOption = ModelOption {
    name: "if",
    help: "Only the trials on which this holds",
    value_type: ModelOptionType::Text("EXPR"),
    required_trigger: None,
};

/// The `by` option of every standard fit.
pub const STANDARD_FIT_GROUP_BY: ModelOption = ModelOption {
    name: "by",
    help: "Fit apart each level of these, such as treatment or session",
    value_type: ModelOptionType::TextList,
    required_trigger: None,
};

/// The `fix` option of `demand`.
pub const DEMAND_FIXED_PARAMETERS: ModelOption = ModelOption {
    name: "fix",
    help: "The span of the curve in log units [default: k=2]",
    value_type: ModelOptionType::NameValuePairs,
    required_trigger: None,
};

/// The `length_s` option of `timing`.
pub const TIMING_PEAK_TRIAL_DURATION: ModelOption = ModelOption {
    name: "length_s",
    help: "For a table: the length of a peak trial [default: up to its last response]",
    value_type: ModelOptionType::PositiveInteger(u16::MAX),
    required_trigger: None,
};

/// The `interval_s` option of `timing`.
pub const TIMING_FIXED_INTERVAL: ModelOption = ModelOption {
    name: "interval_s",
    help: "For a table: the fixed interval, for quarter-life [default: the trial's length]",
    value_type: ModelOptionType::PositiveInteger(u16::MAX),
    required_trigger: None,
};

/// The `bin_s` option of `timing`.
pub const TIMING_BIN: ModelOption = ModelOption {
    name: "bin_s",
    help: "The peak curve's bins [default: 1]",
    value_type: ModelOptionType::PositiveInteger(3600),
    required_trigger: None,
};

/// The `pause_ms` option of `bursts`.
pub const BURSTS_PAUSE: ModelOption = ModelOption {
    name: "pause_ms",
    help: "A longer interval than this ends a burst [default: 500]",
    value_type: ModelOptionType::PositiveInteger(60_000),
    required_trigger: None,
};

/// The `fewest` option of `bursts`.
pub const BURSTS_MIN_LICKS: ModelOption = ModelOption {
    name: "fewest",
    help: "The fewest licks in a burst [default: 1]",
    value_type: ModelOptionType::PositiveInteger(100),
    required_trigger: None,
};
