//! The allocation of behaviour and reinforcers between two options.

use super::events::Events;
use super::histogram::{DurationSeries, plot_durations};
use super::trials::Trial;
use maud::{Html, html};
use operant_lab::Session;
use operant_plot::html::{render_escaped_text, render_html_table};
use operant_plot::{Axis, Plot};
use operant_session::log::ChoiceAllocation;

/// The distance of each option's bar from the centre of its category.
const BAR_OFFSETS: [f64; 2] = [-0.18, 0.18];
const BAR_WIDTH: f64 = 0.34;

/// One quantity's value for each option.
struct QuantityByOption {
    label: &'static str,
    values: [f64; 2],
}

impl QuantityByOption {
    fn new(label: &'static str, values: [impl Into<f64>; 2]) -> Self {
        Self {
            label,
            values: values.map(Into::into),
        }
    }

    /// Renders the label, both values, and the share of the option at `share_index`.
    fn render_row(&self, share_index: usize) -> Vec<Html> {
        let mut cells = vec![render_escaped_text(self.label)];
        for value in self.values {
            cells.push(render_escaped_text((value * 10.0).round() / 10.0));
        }
        let total: f64 = self.values.iter().sum();
        cells.push(
            html! { @if total > 0.0 { (format!("{:.3}", self.values[share_index] / total)) } },
        );
        cells
    }
}

/// Renders the table of both options. The result is empty unless the session is a choice.
pub(super) fn render_table(session: &Session, trials: &[Trial]) -> Html {
    let Some(allocation) = &session.summary.choice else {
        return Html::default();
    };
    let options = &allocation.options;
    // As in the figures, the share is of option 1 if trials record a choice, and otherwise of A.
    let share_index = usize::from(session.header.layout.trial_columns.contains_key("choice"));
    let headings = [
        "",
        &format!("{} ({})", session.format_role(&options[0]), options[0]),
        &format!("{} ({})", session.format_role(&options[1]), options[1]),
        &format!("Share of {}", session.format_role(&options[share_index])),
    ];
    let quantities = list_quantities(session, allocation, trials);
    let rows = quantities
        .iter()
        .map(|quantity| quantity.render_row(share_index));
    html! {
        (render_html_table(&headings, rows))
        p { "Changeovers: " (allocation.changeovers) }
    }
}

fn list_quantities(
    session: &Session,
    allocation: &ChoiceAllocation,
    trials: &[Trial],
) -> Vec<QuantityByOption> {
    let mut quantities = Vec::new();
    if session.header.layout.has_binary_choice_column() {
        quantities.push(QuantityByOption::new(
            "Free choices",
            count_free_choices(trials),
        ));
    }
    quantities.push(QuantityByOption::new("Responses", allocation.responses));
    if allocation.scored_responses != allocation.responses {
        quantities.push(QuantityByOption::new(
            "Responses scored",
            allocation.scored_responses,
        ));
    }
    if trials.is_empty() {
        quantities.push(QuantityByOption::new("Time (s)", allocation.time_s));
    }
    quantities.push(QuantityByOption::new("Reinforcers", allocation.reinforcers));
    if let Some(rates) = session.summary.option_reinforcers_per_hour() {
        quantities.push(QuantityByOption::new("Obtained (per h)", rates));
    }
    if let Some(rates) = get_programmed_rates(session) {
        quantities.push(QuantityByOption::new("Programmed (per h)", rates));
    }
    quantities
}

fn count_free_choices(trials: &[Trial]) -> [u32; 2] {
    let mut counts = [0; 2];
    for trial in trials {
        if !trial.is_forced
            && let Some(option) = trial.choice
        {
            counts[option] += 1;
        }
    }
    counts
}

fn get_programmed_rates(session: &Session) -> Option<[f64; 2]> {
    // The rates are computed from parameters, which may be hidden.
    if !session.hidden_names().is_empty() {
        return None;
    }
    session
        .header
        .layout
        .choice
        .as_ref()?
        .programmed_rates_per_hour
}

/// Plots obtained beside programmed rates, or returns `None` if they are unknown or all zero.
pub(super) fn plot_obtained_and_programmed_rates(session: &Session) -> Option<Plot> {
    let programmed_rates = get_programmed_rates(session)?;
    let obtained_rates = session.summary.option_reinforcers_per_hour()?;
    let options = &session.summary.choice.as_ref()?.options;
    if !programmed_rates
        .iter()
        .chain(&obtained_rates)
        .any(|&rate| rate > 0.0)
    {
        return None;
    }
    let x_axis = Axis::new_categorical("Rate", ["Programmed", "Obtained"].map(String::from));
    let y_axis = Axis::new("Reinforcers per hour of session clock");
    let mut plot = Plot::new("Obtained against programmed rates", x_axis, y_axis);
    for (index, offset) in BAR_OFFSETS.into_iter().enumerate() {
        let tops = [
            (offset, programmed_rates[index]),
            (1.0 + offset, obtained_rates[index]),
        ];
        plot = plot.with_bars(&session.format_role(&options[index]), BAR_WIDTH, tops);
    }
    Some(plot)
}

/// Plots the distribution of visit lengths, or returns `None` if there are too few.
///
/// A session with trials has no such plot, because the trials determine the length of a visit.
pub(super) fn plot_visit_duration_histogram(session: &Session, events: &Events) -> Option<Plot> {
    if session.summary.trial_count > 0 {
        return None;
    }
    let mut all_series = Vec::new();
    for (label, durations) in events
        .layout
        .choice_options()
        .iter()
        .zip(&events.visit_durations_by_option)
    {
        all_series.push(DurationSeries { label, durations });
    }
    plot_durations("Visits between changeovers", "Length of visit", &all_series)
}
