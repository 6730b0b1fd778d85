//! A log's `input` and `output` rows, parsed and checked without any of the product's code.
//!
//! All times and durations are in microseconds.

use super::{LEVERS, MICROS_PER_MS, MICROS_PER_SECOND};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;

/// The feeder's pulse width in the default wiring.
const PELLET_PULSE_WIDTH: u64 = 50 * MICROS_PER_MS;

/// The time and new level of each edge, in time order, by device name.
pub type EdgesByDevice = BTreeMap<String, Vec<(u64, bool)>>;

/// The input and output edges of a session.
#[derive(Clone, Debug, Default)]
pub struct EdgeLog {
    pub inputs: EdgesByDevice,
    pub outputs: EdgesByDevice,
    /// The longest permitted delay between a cause and the output edge that follows from it.
    pub max_allowed_latency_us: u64,
}

/// Appends an edge of `device` to `edges`.
pub fn push_edge(edges: &mut EdgesByDevice, device: &str, time: u64, is_on: bool) {
    edges.entry(device.into()).or_default().push((time, is_on));
}

/// Returns the times of the rising edges of `device`.
pub fn list_onset_times(edges: &EdgesByDevice, device: &str) -> Vec<u64> {
    let mut onset_times = Vec::new();
    for &(time, is_on) in get_device_edges(edges, device) {
        if is_on {
            onset_times.push(time);
        }
    }
    onset_times
}

/// Returns the edges of `device`, which are empty if it never changed.
pub fn get_device_edges<'a>(edges: &'a EdgesByDevice, device: &str) -> &'a [(u64, bool)] {
    match edges.get(device) {
        Some(device_edges) => device_edges,
        None => &[],
    }
}

impl EdgeLog {
    /// Parses the text of an `events.csv`, skipping its header line.
    ///
    /// Panics unless every row's time has six decimals and is no earlier than the previous row's.
    pub fn parse(events_csv: &str, max_latency_us: u64) -> Self {
        let mut log = Self {
            max_allowed_latency_us: max_latency_us,
            ..Self::default()
        };
        let mut previous_time = 0;
        for row in events_csv.lines().skip(1) {
            let mut fields = row.split(',');
            let [time_text, kind, name, value] = std::array::from_fn(|_| fields.next().unwrap());
            let (seconds, micros) = time_text.split_once('.').unwrap();
            let time = seconds.parse::<u64>().unwrap() * MICROS_PER_SECOND
                + micros.parse::<u64>().unwrap();
            assert!(
                micros.len() == 6 && time >= previous_time,
                "malformed or decreasing time in row `{row}`"
            );
            previous_time = time;

            match kind {
                "input" => push_edge(&mut log.inputs, name, time, value == "1"),
                "output" => push_edge(&mut log.outputs, name, time, value == "1"),
                _ => {}
            }
        }
        log
    }

    /// Returns the time and side (0 for left, 1 for right) of each lever press, in time order.
    pub fn list_lever_presses(&self) -> Vec<(u64, usize)> {
        let mut presses = Vec::new();
        for (side, lever) in LEVERS.into_iter().enumerate() {
            for time in list_onset_times(&self.inputs, lever) {
                presses.push((time, side));
            }
        }
        presses.sort();
        presses
    }

    /// Returns the onset time of each feeder pulse.
    pub fn list_pellet_times(&self) -> Vec<u64> {
        list_onset_times(&self.outputs, "feeder")
    }

    /// Returns the level of output `device` at `time`, after any edge at that time.
    pub fn is_output_on(&self, device: &str, time: u64) -> bool {
        let edges = get_device_edges(&self.outputs, device);
        let past_edge_count = edges.partition_point(|&(edge_time, _)| edge_time <= time);
        matches!(edges[..past_edge_count].last(), Some((_, true)))
    }

    /// Returns whether `effect_time` is at most `max_latency_us` after `cause_time`, and not before.
    pub fn is_within_latency(&self, cause_time: u64, effect_time: u64) -> bool {
        (cause_time..=cause_time + self.max_allowed_latency_us).contains(&effect_time)
    }

    /// Checks that output `device` is on during `spans` and off outside them.
    ///
    /// The level is not checked for `max_latency_us` after each boundary.
    pub fn check_on_exactly_during(&self, device: &str, spans: &[(u64, u64)]) -> Result<()> {
        let mut previous_end = 0;
        for &(start, end) in spans {
            self.check_constant_level(device, previous_end, start, false)?;
            self.check_constant_level(device, start, end, true)?;
            previous_end = end;
        }
        self.check_constant_level(device, previous_end, u64::MAX, false)
    }

    /// Checks that output `device` has `expected_level` from `max_latency_us` after `start` to `end`.
    fn check_constant_level(
        &self,
        device: &str,
        start: u64,
        end: u64,
        expected_level: bool,
    ) -> Result<()> {
        let settled_time = start + self.max_allowed_latency_us;
        if settled_time >= end {
            return Ok(());
        }
        let edges = get_device_edges(&self.outputs, device);
        let next_edge = edges.get(edges.partition_point(|&(time, _)| time <= settled_time));
        let is_constant = next_edge.is_none_or(|&(time, _)| time >= end);
        ensure!(
            is_constant && self.is_output_on(device, settled_time) == expected_level,
            "{device} is not held at {expected_level} from {settled_time} to {end}"
        );
        Ok(())
    }

    /// Checks that output `device` gives one pulse of `width` within `max_latency_us` of each of
    /// `expected_times`, and no other pulse.
    pub fn check_pulses_at(&self, device: &str, expected_times: &[u64], width: u64) -> Result<()> {
        let edges = get_device_edges(&self.outputs, device);
        for (pulse, &expected_time) in edges.chunks(2).zip(expected_times) {
            let (onset, _) = pulse[0];
            ensure!(
                self.is_within_latency(expected_time, onset)
                    && pulse == [(onset, true), (onset + width, false)],
                "{device} gave {pulse:?} for a pulse expected at {expected_time}"
            );
        }
        let pulse_count = edges.len().div_ceil(2);
        let expected_count = expected_times.len();
        ensure!(
            pulse_count == expected_count,
            "{device} gave {pulse_count} pulses, expected {expected_count}"
        );
        Ok(())
    }

    /// Checks that the feeder delivers one pellet at each of `expected_times`, and no other.
    pub fn check_pellets_at(&self, expected_times: &[u64]) -> Result<()> {
        self.check_pulses_at("feeder", expected_times, PELLET_PULSE_WIDTH)
    }

    /// Checks that no output other than `allowed_devices` has an edge.
    pub fn check_other_outputs_unchanged(&self, allowed_devices: &[&str]) -> Result<()> {
        for device in self.outputs.keys() {
            ensure!(
                allowed_devices.contains(&device.as_str()),
                "{device} should have stayed off"
            );
        }
        Ok(())
    }
}
