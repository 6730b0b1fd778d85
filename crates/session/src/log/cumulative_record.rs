//! Builds a session's cumulative record in bounded memory: when the bins run out, pairs are merged.

use super::SessionLayout;
use operant_board::Micros;
use serde::Serialize;

/// This gives about one bin for each pixel of a chamber's tile.
const MAX_BIN_COUNT: usize = 320;
const INITIAL_BIN_WIDTH: Micros = Micros(250_000);

/// A session's responses and pellets in a bounded number of time bins, for a cumulative record.
#[derive(Clone, Debug, Serialize)]
pub struct CumulativeRecord {
    bin_us: Micros,
    #[serde(rename = "pens")]
    series: Vec<DeviceSeries>,
    /// The pellets that the operator gave, or that no response preceded.
    unearned: BinCounts,
    /// The index in `series` of the latest response that was not a head entry.
    #[serde(skip)]
    last_response_index: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
struct DeviceSeries {
    device: String,
    /// Whether pellets are collected at the device.
    #[serde(rename = "magazine")]
    is_magazine: bool,
    responses: BinCounts,
    pellets: BinCounts,
}

/// A count for each bin, up to the last that has any.
#[derive(Clone, Debug, Serialize)]
struct BinCounts(Vec<u32>);

impl BinCounts {
    fn new() -> Self {
        Self(Vec::with_capacity(MAX_BIN_COUNT))
    }

    fn increment(&mut self, bin: usize) {
        self.0.resize(self.0.len().max(bin + 1), 0);
        self.0[bin] += 1;
    }

    fn merge_pairs(&mut self) {
        for bin in 1..self.0.len() {
            self.0[bin / 2] += std::mem::take(&mut self.0[bin]);
        }
        self.0.truncate(self.0.len().div_ceil(2));
    }
}

impl Default for CumulativeRecord {
    fn default() -> Self {
        Self::new(&SessionLayout::default())
    }
}

impl CumulativeRecord {
    pub(crate) fn new(layout: &SessionLayout) -> Self {
        let series = layout
            .devices
            .iter()
            .filter(|device| device.is_response_input)
            .map(|device| DeviceSeries {
                device: device.name.clone(),
                is_magazine: layout.is_magazine(&device.name),
                responses: BinCounts::new(),
                pellets: BinCounts::new(),
            });
        Self {
            bin_us: INITIAL_BIN_WIDTH,
            series: series.collect(),
            unearned: BinCounts::new(),
            last_response_index: None,
        }
    }

    /// Counts a response on `device_name`. Does nothing if that is not a response input.
    pub(super) fn record_response(&mut self, time: Micros, device_name: &str) {
        let Some(index) = self
            .series
            .iter()
            .position(|series| series.device == device_name)
        else {
            return;
        };
        let bin_index = self.widen_and_find_bin_index(time);
        self.series[index].responses.increment(bin_index);
        if !self.series[index].is_magazine {
            self.last_response_index = Some(index);
        }
    }

    /// Attributes a reinforcer to the device of the latest response, if there has been one.
    pub(super) fn record_reinforcer(&mut self, time: Micros) {
        let bin_index = self.widen_and_find_bin_index(time);
        match self.last_response_index {
            Some(index) => self.series[index].pellets.increment(bin_index),
            None => self.unearned.increment(bin_index),
        }
    }

    pub(super) fn record_unearned_reinforcer(&mut self, time: Micros) {
        let bin_index = self.widen_and_find_bin_index(time);
        self.unearned.increment(bin_index);
    }

    /// Returns the index of the bin for `time`, after widening the bins until it is in range.
    fn widen_and_find_bin_index(&mut self, time: Micros) -> usize {
        while time.0 / self.bin_us.0 >= MAX_BIN_COUNT as u64 {
            self.bin_us.0 *= 2;
            for series in &mut self.series {
                series.responses.merge_pairs();
                series.pellets.merge_pairs();
            }
            self.unearned.merge_pairs();
        }
        (time.0 / self.bin_us.0) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::DeviceDescriptor;

    #[test]
    fn a_long_session_keeps_every_response_in_its_own_bin() {
        let lever = DeviceDescriptor {
            name: "lever".into(),
            is_response_input: true,
            ..DeviceDescriptor::default()
        };
        let mut record = CumulativeRecord::new(&SessionLayout {
            devices: vec![lever],
            ..SessionLayout::default()
        });
        let times: Vec<_> = (0..5000).map(|index| Micros(index * index * 863)).collect();
        for &time in &times {
            record.record_response(time, "lever");
        }
        let mut expected = BinCounts::new();
        for time in times {
            expected.increment((time.0 / record.bin_us.0) as usize);
        }
        assert_eq!(record.series[0].responses.0, expected.0);
        assert!((MAX_BIN_COUNT / 2..=MAX_BIN_COUNT).contains(&expected.0.len()));
    }
}
