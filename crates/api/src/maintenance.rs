//! The requests and responses for hoppers, box checks and manual operation.

use chrono::{DateTime, FixedOffset};
use operant_session::log::SessionDirectory;
use serde::{Deserialize, Serialize};

/// The attenuation of a test sound, which protects the hearing of the person holding the meter.
pub const TEST_SOUND_ATTENUATION_DB: u8 = 20;

/// A request to drive at most one output of an idle chamber, and then monitor its inputs.
#[derive(Debug, Serialize, Deserialize)]
pub struct ManualOutputRequest {
    /// The chamber's name in the rack file.
    pub chamber: String,
    /// The name of the output to drive; `None` plays `sound`, or only watches the inputs.
    pub device: Option<String>,
    /// The time for which the output is on, as the operator typed it.
    #[serde(rename = "length")]
    pub duration_text: Option<String>,
    /// The time for which the inputs are watched, in seconds.
    #[serde(rename = "watch_s")]
    pub monitor_duration_s: u16,
    /// The sound to play instead of driving a device: a frequency, or `noise`.
    pub sound: Option<String>,
}

/// The response to a request that begins a box check or drives a chamber manually.
#[derive(Debug, Serialize, Deserialize)]
pub struct StartedTest {
    /// The directory in which the test is logged.
    #[serde(rename = "folder")]
    pub directory: SessionDirectory,
    /// The prompts that the chamber's status will show; empty if they are not known in advance.
    pub prompts: Vec<String>,
}

/// The result of a completed box check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BoxCheckResult {
    /// The time at which the box check began.
    #[serde(rename = "started")]
    pub started_at: DateTime<FixedOffset>,
    /// The directory that contains the box check's log.
    #[serde(rename = "folder")]
    pub directory: SessionDirectory,
    /// A description of each failure; empty if the check passed.
    pub failures: Vec<String>,
}

/// A request to record that a hopper has been refilled.
#[derive(Debug, Serialize, Deserialize)]
pub struct RefillRequest {
    /// The chamber's name in the rack file.
    pub chamber: String,
    /// The feeder's name in the wiring; `None` means all of the chamber's feeders.
    pub device: Option<String>,
    /// The number of pellets in the hopper after the refill, if counted.
    #[serde(rename = "pellets")]
    pub pellet_count: Option<u32>,
    /// The number of pellets in the hopper before the refill, if counted.
    #[serde(rename = "left")]
    pub pellets_before_refill: Option<u32>,
}

/// One feeder of a chamber, with the pellet count of its hopper.
#[derive(Debug, Serialize, Deserialize)]
pub struct FeederStatus {
    /// The chamber's name in the rack file.
    pub chamber: String,
    /// The feeder's name in the wiring.
    pub device: String,
    /// The pellet count of the feeder's hopper.
    #[serde(flatten)]
    pub hopper: HopperLevel,
}

/// The pellet count of a hopper, estimated from its last refill and the pulses since.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HopperLevel {
    /// The time of the last refill; `None` if none has been recorded.
    #[serde(rename = "refilled")]
    pub refilled_at: Option<DateTime<FixedOffset>>,
    /// The number of pellets in the hopper after the last refill, if counted.
    #[serde(rename = "pellets")]
    pub pellets_at_refill: Option<u32>,
    /// The number of feeder pulses since the last refill.
    #[serde(rename = "used")]
    pub pellets_used: u64,
    /// The estimated number of pellets left, which is negative if the feeder was pulsed while empty.
    #[serde(rename = "left")]
    pub pellets_remaining: Option<i64>,
}

impl HopperLevel {
    /// Counts `pellet_count` pellets as used, and subtracts them from the estimate of those left.
    pub fn consume_pellets(&mut self, pellet_count: u32) {
        self.pellets_used += u64::from(pellet_count);
        if let Some(remaining) = &mut self.pellets_remaining {
            *remaining -= i64::from(pellet_count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_goes_negative_when_an_empty_hopper_is_pulsed() {
        let mut hopper = HopperLevel {
            pellets_remaining: Some(2),
            ..HopperLevel::default()
        };
        hopper.consume_pellets(5);
        assert_eq!(hopper.pellets_used, 5);
        assert_eq!(hopper.pellets_remaining, Some(-3));
    }
}
