//! The descriptor of every model.

use super::{DataRequirements, FitTrigger, ModelDescriptor, options};

/// Every model, in the order that help and pages show them.
pub static MODELS: [&ModelDescriptor; 16] = [
    &RL,
    &AVERAGING,
    &MATCHING,
    &CHOICE,
    &HISTORY,
    &LATENCY,
    &PREFERENCE,
    &ANOVA,
    &DISCOUNTING,
    &DEMAND,
    &TIMING,
    &BURSTS,
    &DETECTION,
    &PSYCHOMETRIC,
    &APPROACH,
    &COMPONENTS,
];

/// The model of `operant fit rl`.
pub static RL: ModelDescriptor = ModelDescriptor {
    name: "rl",
    summary: "Six Q-learning models of trial-by-trial choice, with Wilcoxon tests on their parameters",
    requirements: DataRequirements::CHOICE_TRIALS,
    session_close_fit_name: Some("q_learning"),
    cohort_fit_triggers: &[FitTrigger::Command, FitTrigger::Study],
    options: &[options::RL_MODEL],
};

/// The model of `operant fit averaging`.
pub static AVERAGING: ModelDescriptor = ModelDescriptor {
    name: "averaging",
    summary: "Dynamic averaging: how past days' reinforcement sets today's preference",
    requirements: DataRequirements::TwoOptions,
    session_close_fit_name: Some("averaging"),
    cohort_fit_triggers: &[FitTrigger::Study],
    options: &[
        options::AVERAGING_MODEL,
        options::AVERAGING_FIXED_PARAMETERS,
        options::AVERAGING_PREFERENCE_RULE,
        options::AVERAGING_USE_OBTAINED_RATES,
        options::AVERAGING_SERIES_GROUPING,
        options::AVERAGING_DAYS_TO_PREDICT,
        options::AVERAGING_LIST_DAILY_VALUES,
        options::AVERAGING_POOLED,
    ],
};

/// The model of `operant fit matching`.
pub static MATCHING: ModelDescriptor = ModelDescriptor {
    name: "matching",
    summary: "Generalised matching across sessions: sensitivity and bias",
    requirements: DataRequirements::TwoOptions,
    session_close_fit_name: Some("matching"),
    cohort_fit_triggers: &[],
    options: &[],
};

/// The model of `operant fit choice`.
pub static CHOICE: ModelDescriptor = ModelDescriptor {
    name: "choice",
    summary: "A mixed model of choice by group, condition, probability and previous outcome",
    requirements: DataRequirements::CHOICE_TRIALS,
    session_close_fit_name: None,
    cohort_fit_triggers: &[FitTrigger::Command, FitTrigger::Study],
    options: &[
        options::CHOICE_TERMS,
        options::CHOICE_RANDOM_SLOPES,
        options::USE_PUBLISHED_MODEL,
    ],
};

/// The model of `operant fit history`.
pub static HISTORY: ModelDescriptor = ModelDescriptor {
    name: "history",
    summary: "A mixed model of choice by the last outcomes, and four curves for how their weights decay",
    requirements: DataRequirements::CHOICE_TRIALS,
    session_close_fit_name: None,
    cohort_fit_triggers: &[FitTrigger::Command, FitTrigger::Study],
    options: &[options::HISTORY_LAGS, options::USE_PUBLISHED_MODEL],
};

/// The model of `operant fit latency`.
pub static LATENCY: ModelDescriptor = ModelDescriptor {
    name: "latency",
    summary: "A mixed model of head-entry latency by group and outcome",
    requirements: DataRequirements::CHOICE_TRIALS,
    session_close_fit_name: None,
    cohort_fit_triggers: &[FitTrigger::Command, FitTrigger::Study],
    options: &[],
};

/// The model of `operant fit preference`.
pub static PREFERENCE: ModelDescriptor = ModelDescriptor {
    name: "preference",
    summary: "The paired t test, ANOVA and regression on logit preference",
    requirements: DataRequirements::TwoOptions,
    session_close_fit_name: None,
    cohort_fit_triggers: &[FitTrigger::Command, FitTrigger::Study],
    options: &[options::PREFERENCE_LAST_SESSION_COUNT],
};

/// The model of `operant fit anova`.
pub static ANOVA: ModelDescriptor = ModelDescriptor {
    name: "anova",
    summary: "Analysis of variance of any measure, between and within subjects",
    requirements: DataRequirements::Unrestricted,
    session_close_fit_name: None,
    cohort_fit_triggers: &[FitTrigger::Command, FitTrigger::Study],
    options: &[
        options::ANOVA_MEASURE,
        options::ANOVA_BETWEEN,
        options::ANOVA_WITHIN,
        options::ANOVA_BIN,
        options::ANOVA_TRIAL_FILTER,
    ],
};

/// The standard fit of `operant fit discounting`.
pub static DISCOUNTING: ModelDescriptor = ModelDescriptor {
    name: "discounting",
    summary: "Four discounting curves and their area; or k from blocks of choices or an adjusting delay",
    requirements: DataRequirements::Measures(&["delay", "choice"]),
    session_close_fit_name: Some("discounting"),
    cohort_fit_triggers: &[],
    options: &[options::STANDARD_FIT_GROUP_BY],
};

/// The standard fit of `operant fit demand`.
pub static DEMAND: ModelDescriptor = ModelDescriptor {
    name: "demand",
    summary: "Both demand equations, with Q0, α, Pmax and Omax",
    requirements: DataRequirements::Measures(&["price", "consumption"]),
    session_close_fit_name: Some("demand"),
    cohort_fit_triggers: &[],
    options: &[
        options::DEMAND_FIXED_PARAMETERS,
        options::STANDARD_FIT_GROUP_BY,
    ],
};

/// The standard fit of `operant fit timing`.
pub static TIMING: ModelDescriptor = ModelDescriptor {
    name: "timing",
    summary: "The peak curve, single trials' starts and stops, and quarter-life",
    requirements: DataRequirements::Measures(&["interval"]),
    session_close_fit_name: Some("timing"),
    cohort_fit_triggers: &[],
    options: &[
        options::TIMING_PEAK_TRIAL_DURATION,
        options::TIMING_FIXED_INTERVAL,
        options::TIMING_BIN,
        options::STANDARD_FIT_GROUP_BY,
    ],
};

/// The standard fit of `operant fit bursts`.
pub static BURSTS: ModelDescriptor = ModelDescriptor {
    name: "bursts",
    summary: "Bursts and runs of licks, and bouts of responses",
    requirements: DataRequirements::Measures(&[]),
    session_close_fit_name: Some("bursts"),
    cohort_fit_triggers: &[],
    options: &[
        options::BURSTS_PAUSE,
        options::BURSTS_MIN_LICKS,
        options::STANDARD_FIT_GROUP_BY,
    ],
};

/// The standard fit of `operant fit detection`.
pub static DETECTION: ModelDescriptor = ModelDescriptor {
    name: "detection",
    summary: "d′, the criterion, log d and log b, over all and at each delay",
    requirements: DataRequirements::Measures(&["signal", "yes"]),
    session_close_fit_name: Some("detection"),
    cohort_fit_triggers: &[],
    options: &[options::STANDARD_FIT_GROUP_BY],
};

/// The standard fit of `operant fit psychometric`.
pub static PSYCHOMETRIC: ModelDescriptor = ModelDescriptor {
    name: "psychometric",
    summary: "A psychometric curve with two lapse rates",
    requirements: DataRequirements::Measures(&["stimulus", "right"]),
    session_close_fit_name: Some("psychometric"),
    cohort_fit_triggers: &[],
    options: &[options::STANDARD_FIT_GROUP_BY],
};

/// The standard fit of `operant fit approach`.
pub static APPROACH: ModelDescriptor = ModelDescriptor {
    name: "approach",
    summary: "The Pavlovian approach index, and its three scores",
    requirements: DataRequirements::Measures(&[
        "presses",
        "entries",
        "first_press_s",
        "first_entry_s",
    ]),
    session_close_fit_name: Some("approach"),
    cohort_fit_triggers: &[],
    options: &[options::STANDARD_FIT_GROUP_BY],
};

/// The standard fit of `operant fit components`.
pub static COMPONENTS: ModelDescriptor = ModelDescriptor {
    name: "components",
    summary: "Matching by component and by successive reinforcer, with preference pulses",
    requirements: DataRequirements::Measures(&["ratio"]),
    session_close_fit_name: Some("components"),
    cohort_fit_triggers: &[],
    options: &[options::STANDARD_FIT_GROUP_BY],
};
