//! The columns of `trials.csv` that a session's page plots.

use anyhow::Result;
use operant_lab::Session;
use operant_session::log::{SessionLayout, TrialColumnKind};
use operant_session::measures::NumericTrialTable;

/// One trial. A value is `None` if it is missing or hidden, or the protocol has no such column.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trial {
    pub is_forced: bool,
    /// The index of the chosen option, which is 0 or 1.
    pub choice: Option<usize>,
    pub pellet_count: Option<u32>,
    /// The time from the end of the trial to the next head entry.
    pub head_entry_latency_s: Option<f64>,
}

/// Reads the trials of `session`, which has none until it is sealed.
pub(super) fn read_trials(session: &Session) -> Result<Vec<Trial>> {
    if session.summary.trial_count == 0 || !session.directory.is_sealed() {
        return Ok(Vec::new());
    }
    let columns = session.read_trial_columns()?;
    let layout = &session.header.layout;
    let forced_values = read_column(session, &columns, Some("forced"));
    let choices = read_column(session, &columns, Some("choice"));
    let pellet_counts = read_column(session, &columns, find_pellet_column(layout));
    let latencies_s = read_column(session, &columns, find_latency_column(layout));

    let mut trials = Vec::new();
    for index in 0..columns.row_count {
        trials.push(Trial {
            is_forced: forced_values[index] == Some(1.0),
            choice: match choices[index] {
                Some(0.0) => Some(0),
                Some(1.0) => Some(1),
                _ => None,
            },
            pellet_count: pellet_counts[index].map(|count| count as u32),
            head_entry_latency_s: latencies_s[index],
        });
    }
    Ok(trials)
}

/// Returns each trial's number in the column `name`. All are `None` if it is absent or hidden.
fn read_column(
    session: &Session,
    columns: &NumericTrialTable,
    name: Option<&str>,
) -> Vec<Option<f64>> {
    let Some(name) = name else {
        return vec![None; columns.row_count];
    };
    if session.hidden_names().iter().any(|hidden| hidden == name) {
        return vec![None; columns.row_count];
    }
    (0..columns.row_count)
        .map(|index| columns.get_number(name, index))
        .collect()
}

/// Returns the name of the first column that counts the pulses of a feeder.
fn find_pellet_column(layout: &SessionLayout) -> Option<&str> {
    for (name, kind) in &layout.trial_columns {
        if let TrialColumnKind::Pulses(device_name) = kind
            && let Some(device) = layout.find_device(device_name)
            && device.is_food
        {
            return Some(name);
        }
    }
    None
}

/// Returns the name of the first column that measures the latency to a feeder's magazine.
fn find_latency_column(layout: &SessionLayout) -> Option<&str> {
    for (name, kind) in &layout.trial_columns {
        let TrialColumnKind::Latency(input_name) = kind else {
            continue;
        };
        for device in &layout.devices {
            if device.is_food && device.collected_at.as_ref() == Some(input_name) {
                return Some(name);
            }
        }
    }
    None
}
