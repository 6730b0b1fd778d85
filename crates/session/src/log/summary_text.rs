//! Formats a session's summary for people to read.

use super::{CountsByName, SessionSummary};
use itertools::Itertools;
use operant_board::{LimitKind, Micros};
use operant_protocol::duration::format_duration;
use std::fmt;

/// Formats `seconds` as `m:ss` or `h:mm:ss`, discarding any fraction.
pub fn format_elapsed_time(seconds: f64) -> String {
    let total_seconds = seconds as u64;
    let hours = total_seconds / 3600;
    let minutes = total_seconds / 60 % 60;
    let seconds = total_seconds % 60;
    if hours == 0 {
        return format!("{minutes}:{seconds:02}");
    }
    format!("{hours}:{minutes:02}:{seconds:02}")
}

/// Returns the phrase that follows a device's name when it reaches `limit`. Logs store the phrase.
pub fn describe_limit_reached(limit: LimitKind) -> &'static str {
    match limit {
        LimitKind::LongestOn => "was cut off at its longest on-time",
        LimitKind::MaxActivations => "had come on as often as it may",
        LimitKind::TotalOn => "had been on for as long in all as it may",
    }
}

/// Formats a counter's `value`: a number to three decimals, text as it is, and null as `-`.
pub fn format_counter(value: &serde_json::Value) -> String {
    match value.as_f64() {
        Some(number) => ((number * 1e3).round() / 1e3).to_string(),
        None => value.as_str().unwrap_or("-").into(),
    }
}

impl fmt::Display for SessionSummary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_ending(f)?;
        self.write_totals(f)?;
        self.write_reaction_latency(f)?;
        self.write_incidents(f)
    }
}

impl SessionSummary {
    fn write_ending(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ending = self.describe_ending();
        let duration = format_elapsed_time(self.duration_s);
        let clock = format_elapsed_time(self.session_clock_s);
        write_labeled_line_if_nonempty(
            f,
            "session",
            &format!("{ending} after {duration} ({clock} on its clock)"),
        )?;
        write_labeled_line_if_nonempty(f, "fault", self.fault.as_deref().unwrap_or_default())
    }

    fn write_totals(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.trial_count > 0 {
            write_labeled_line_if_nonempty(f, "trials", &self.trial_count.to_string())?;
        }
        if let Some(pellet_count) = self.count_reinforcers_by_noun().get("pellet") {
            write_labeled_line_if_nonempty(f, "pellets", &pellet_count.to_string())?;
        }
        for (name, totals) in &self.delivery_totals {
            if totals.pulse_count > 0 {
                // The space separates a name that is wider than the label column.
                write_labeled_line_if_nonempty(f, &format!("{name} "), &totals.to_string())?;
            }
        }
        write_labeled_line_if_nonempty(f, "responses", &format_nonzero_counts(&self.responses))?;
        let mut counters = self
            .counters
            .iter()
            .map(|(name, value)| format!("{name} {}", format_counter(value)));
        write_labeled_line_if_nonempty(f, "counters", &counters.join(", "))?;
        let mut variables = self
            .carried_variables
            .iter()
            .map(|(name, value)| format!("{name} {value}"));
        write_labeled_line_if_nonempty(f, "carried", &variables.join(", "))?;
        write_labeled_line_if_nonempty(f, "late", &format_nonzero_counts(&self.late_deliveries))?;
        write_labeled_line_if_nonempty(f, "dropped", &format_nonzero_counts(&self.dropped_pulses))?;
        write_labeled_line_if_nonempty(
            f,
            "undelivered",
            &format_nonzero_counts(&self.undelivered_pulses),
        )?;
        write_labeled_line_if_nonempty(f, "unknown", &format_nonzero_counts(&self.unknown_pulses))
    }

    fn write_reaction_latency(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let timing = &self.timing;
        // A simulation takes no time to react, so its median is zero.
        if let Some(median_us) = timing.median_us
            && let Some(max_us) = timing.max_us
            && median_us > 0
        {
            let text = format!(
                "median {}, worst {}; {} of {} by the slow path",
                format_duration(Micros(median_us)),
                format_duration(Micros(max_us)),
                timing.slow_path_count,
                timing.reaction_count
            );
            write_labeled_line_if_nonempty(f, "reactions", &text)?;
        }
        Ok(())
    }

    /// Writes the gaps, the alarms and the notes.
    fn write_incidents(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for gap in &self.gaps {
            let start_time = format_elapsed_time(gap.start_time_s);
            let duration = match gap.duration_s {
                Some(seconds) => format!("{seconds:.1} s"),
                None => "never resumed".into(),
            };
            write_labeled_line_if_nonempty(
                f,
                "gap",
                &format!("{start_time} {}, {duration}", gap.cause),
            )?;
        }
        for alarm in &self.alarms {
            let time = format_elapsed_time(alarm.time_s);
            write_labeled_line_if_nonempty(f, "alarm", &format!("{time} {}", alarm.detail))?;
        }
        for note in &self.notes {
            let time = format_elapsed_time(note.time_s);
            write_labeled_line_if_nonempty(f, "note", &format!("{time} {}", note.text))?;
        }
        Ok(())
    }
}

/// Writes `text` after `label`, or nothing if `text` is empty.
fn write_labeled_line_if_nonempty(f: &mut fmt::Formatter, label: &str, text: &str) -> fmt::Result {
    if text.is_empty() {
        return Ok(());
    }
    writeln!(f, "  {label:<12}{text}")
}

fn format_nonzero_counts(counts: &CountsByName) -> String {
    let nonzero_counts = counts.iter().filter(|(_, count)| **count > 0);
    nonzero_counts
        .map(|(name, count)| format!("{name} {count}"))
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zero_counts_and_empty_lines_are_omitted() {
        let summary = SessionSummary {
            duration_s: 3725.9,
            session_clock_s: 65.0,
            responses: [("left".into(), 0), ("right".into(), 3)].into(),
            ..SessionSummary::default()
        };
        let expected = [
            "  session     not closed after 1:02:05 (1:05 on its clock)\n",
            "  pellets     0\n",
            "  responses   right 3\n",
        ];
        assert_eq!(summary.to_string(), expected.concat());
    }
}
