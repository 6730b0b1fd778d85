//! Maps a session's events onto an external recorder's clock, by the sync pulses that both saw.
//!
//! A board reset breaks the relation between the clocks, so each segment between resets has its own
//! linear fit. `pulse_matching` pairs the pulses. All times are in seconds.

mod pulse_matching;

use crate::redaction::is_hidden_row;
use anyhow::{Result, ensure};
use itertools::Itertools;
use operant_formats::table::{CsvTable, Dialect};
use operant_session::log::{LOG_HEADER_LINE, LogEvent, LogRow, RowKind, SessionDirectory};
use operant_stats::classical::compute_intercept_and_slope;
use pulse_matching::{MAX_TOLERANCE_S, MIN_PULSE_COUNT, PulseMatcher, PulsePair};
use serde::Serialize;
use std::io::Write;
use std::path::Path;

const PARTS_PER_MILLION: f64 = 1e6;

/// A part of a session between board resets, in which the two clocks are linearly related.
#[derive(Debug, Serialize)]
pub struct ClockSegment {
    /// The log time at which the segment begins, in seconds.
    #[serde(rename = "from_s")]
    pub start_s: f64,
    /// The number of sync pulses that the log has in the segment.
    #[serde(rename = "pulses")]
    pub pulse_count: usize,
    /// The mapping to the recorder's time; `None` if too few of the segment's pulses matched.
    pub fit: Option<ClockFit>,
}

/// A least-squares linear mapping from a session's time to a recorder's time.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ClockFit {
    /// The number of pulses that were paired between the log and the recording.
    #[serde(rename = "matched")]
    pub matched_pulse_count: usize,
    /// The recorder's time is `offset_s + time_s * (1 + drift_ppm / 1e6)`.
    pub offset_s: f64,
    /// The amount by which the recorder's clock is faster than the board's, in parts per million.
    pub drift_ppm: f64,
    /// The root mean square of the paired pulses' residuals, in seconds.
    #[serde(rename = "rms_misfit_s")]
    pub rms_residual_s: f64,
    /// The largest absolute residual of a paired pulse, in seconds.
    #[serde(rename = "worst_misfit_s")]
    pub max_residual_s: f64,
}

/// The mapping of a whole session onto an external recorder's clock.
#[derive(Debug, Serialize)]
pub struct ClockAlignment {
    /// The number of pulses in the recording, after duplicate edges are discarded.
    #[serde(rename = "recorded_pulses")]
    pub recorded_pulse_count: usize,
    /// The segments between board resets, in chronological order.
    #[serde(rename = "stretches")]
    pub segments: Vec<ClockSegment>,
}

/// Reads the pulse times in the table at `path`, and returns them in seconds, in ascending order.
///
/// The table has a column `time_s`, or a single column with or without a heading. Each value is
/// divided by `units_per_second`. Fails if the table is invalid or has too few pulses to match.
pub fn read_pulse_times(path: &Path, dialect: &Dialect, units_per_second: f64) -> Result<Vec<f64>> {
    let (table, column) = CsvTable::read_column(path, dialect, "time_s")?;
    let mut times = Vec::new();
    for row in table.rows() {
        if !row.is_missing(column) {
            times.push(row.parse_number(column)? / units_per_second);
        }
    }
    let noun = if times.len() == 1 { "pulse" } else { "pulses" };
    ensure!(
        times.len() >= MIN_PULSE_COUNT,
        "{} has {} {noun}, and a match needs {MIN_PULSE_COUNT}",
        path.display(),
        times.len()
    );
    times.sort_by(f64::total_cmp);
    Ok(times)
}

impl ClockAlignment {
    /// Matches the sync pulses in `directory` to `recorded_times`, which must be ascending.
    ///
    /// Fails if the log is unreadable or has too few sync pulses, or if no segment matches.
    pub fn compute(directory: &SessionDirectory, recorded_times: &[f64]) -> Result<Self> {
        let logged_segments = read_logged_segments(directory)?;
        ensure!(
            logged_segments
                .iter()
                .any(|segment| segment.pulse_times.len() >= MIN_PULSE_COUNT),
            "{directory} has under {MIN_PULSE_COUNT} sync pulses; does its wiring have a [sync] table?"
        );
        let shortest_interval_s = logged_segments
            .iter()
            .flat_map(|segment| segment.pulse_times.array_windows())
            .map(|[earlier, later]| later - earlier)
            .fold(f64::INFINITY, f64::min);

        // What follows a pulse so closely is its falling edge, or another frame of the same flash.
        let mut recorded_times = recorded_times.to_vec();
        recorded_times.dedup_by(|next, pulse| *next - *pulse < shortest_interval_s / 2.0);
        let recorded_pulse_count = recorded_times.len();

        let mut segments = Vec::new();
        for segment in &logged_segments {
            let matcher = PulseMatcher {
                logged_times: &segment.pulse_times,
                recorded_times: &recorded_times,
                tolerance_s: MAX_TOLERANCE_S.min(shortest_interval_s / 3.0),
            };
            segments.push(ClockSegment {
                start_s: segment.start_s,
                pulse_count: segment.pulse_times.len(),
                fit: ClockFit::from_pairs(&matcher.find_pairs()),
            });
        }
        ensure!(
            segments.iter().any(|segment| segment.fit.is_some()),
            "these {recorded_pulse_count} pulses do not match those of {directory}. Either it is the \
             wrong session, or they are not in seconds and need --rate"
        );
        Ok(Self {
            recorded_pulse_count,
            segments,
        })
    }

    /// Writes the log in `directory` to `output`, with the recorder's time as its first column.
    ///
    /// That column is empty in a segment with no fit. The rows that give a value of one of
    /// `hidden_names` are omitted.
    pub fn write_events(
        &self,
        directory: &SessionDirectory,
        hidden_names: &[String],
        output: &mut dyn Write,
    ) -> Result<()> {
        let mut log = directory.open_log()?;
        let mut segment_index = 0;
        write!(output, "recorder_s,{LOG_HEADER_LINE}")?;
        while let Some((row, line)) = log.next_row()? {
            if is_board_reset(&row) {
                segment_index += 1;
            }
            if is_hidden_row(&row, hidden_names) {
                continue;
            }
            if let Some(segment) = self.segments.get(segment_index)
                && let Some(fit) = segment.fit
            {
                write!(
                    output,
                    "{:.6}",
                    fit.to_recorder_time(row.time.as_secs_f64())
                )?;
            }
            output.write_all(b",")?;
            output.write_all(line)?;
        }
        Ok(())
    }
}

/// The rising edges of the sync line between two board resets.
#[derive(Default)]
struct LoggedSegment {
    start_s: f64,
    pulse_times: Vec<f64>,
}

fn read_logged_segments(directory: &SessionDirectory) -> Result<Vec<LoggedSegment>> {
    let mut segments = Vec::new();
    let mut current = LoggedSegment::default();
    directory.open_log()?.for_each_row(|row| {
        let time_s = row.time.as_secs_f64();
        if is_board_reset(row) {
            segments.push(std::mem::take(&mut current));
            current.start_s = time_s;
        } else if row.kind == RowKind::Sync && row.parse_event() == Some(LogEvent::Sync(true)) {
            current.pulse_times.push(time_s);
        }
    })?;
    segments.push(current);
    Ok(segments)
}

fn is_board_reset(row: &LogRow) -> bool {
    matches!(
        row.parse_event(),
        Some(LogEvent::Boot { is_reset: true, .. })
    )
}

impl ClockFit {
    /// Regresses the offset of each of `pairs` on its logged time, by ordinary least squares.
    ///
    /// Returns `None` if `pairs` is empty.
    fn from_pairs(pairs: &[PulsePair]) -> Option<Self> {
        if pairs.is_empty() {
            return None;
        }
        let logged_times = pairs.iter().map(|pair| pair.logged_s).collect_vec();
        let offsets = pairs.iter().map(|pair| pair.offset_s()).collect_vec();
        let (offset_s, drift) = compute_intercept_and_slope(&logged_times, &offsets);

        let mut sum_of_squares = 0.0;
        let mut max_residual_s = 0.0_f64;
        for pair in pairs {
            let residual_s = (pair.offset_s() - offset_s - drift * pair.logged_s).abs();
            sum_of_squares += residual_s.powi(2);
            max_residual_s = max_residual_s.max(residual_s);
        }
        Some(Self {
            matched_pulse_count: pairs.len(),
            offset_s,
            drift_ppm: drift * PARTS_PER_MILLION,
            rms_residual_s: (sum_of_squares / pairs.len() as f64).sqrt(),
            max_residual_s,
        })
    }

    fn to_recorder_time(self, logged_s: f64) -> f64 {
        self.offset_s + logged_s * (1.0 + self.drift_ppm / PARTS_PER_MILLION)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_recovers_offset_and_drift() {
        let pairs = [0.0, 100.0, 300.0].map(|logged_s| PulsePair {
            logged_s,
            recorded_s: 5.0 + logged_s * 1.001,
        });
        let fit = ClockFit::from_pairs(&pairs).unwrap();
        assert!((fit.drift_ppm - 1000.0).abs() < 1e-6);
        assert!((fit.to_recorder_time(1000.0) - 1006.0).abs() < 1e-9);
        assert!(fit.max_residual_s < 1e-9);
    }
}
