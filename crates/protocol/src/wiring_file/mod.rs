//! The format of a wiring file, and its conversion to a [`Wiring`].
//!
//! The doc comments on the keys go into the JSON schema, and editors show them to users.

mod device_reader;
mod device_rules;

use crate::SemanticsVersion;
use crate::protocol_file::{RawExpr, SpannedName};
use crate::wiring::SyncTiming;
use crate::{DeviceKind, Wiring, duration};
use device_reader::DeviceReader;
use operant_board::{MAX_INPUTS, MAX_WIRED_OUTPUTS, Micros};
use operant_formats::document::{
    DiagnosticCollector, Diagnostics, NamedEntries, SourceFile, Spanned,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// The maximum number of devices, each of which needs a line of its own.
const MAX_DEVICES: usize = MAX_INPUTS + MAX_WIRED_OUTPUTS;
const DEFAULT_SYNC_INTERVAL: Micros = Micros::from_secs(5);
const MAX_SYNC_INTERVAL: Micros = Micros::from_secs(600);
const DEFAULT_SYNC_WIDTH: Micros = Micros::from_millis(50);
const MIN_SYNC_WIDTH: Micros = Micros::from_millis(1);
/// The mean interval of sync pulses must exceed their width by this factor.
const SYNC_INTERVAL_TO_WIDTH_THRESHOLD: u64 = 10;

/// An Operant wiring file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Operant wiring")]
pub struct WiringFile {
    /// Each device of the chamber, under the name that protocols use.
    devices: NamedEntries<DeviceEntry>,
    /// Pulses on the sync line, for aligning other recordings.
    sync: Option<Spanned<SyncEntry>>,
    /// The speaker, if protocols give sounds' levels as a meter would read them.
    speaker: Option<SpeakerEntry>,
}

operant_formats::impl_document!(WiringFile);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SpeakerEntry {
    /// What a meter would read of its loudest sound, in dB. `operant test --sound` helps to find it.
    #[schemars(range(min = 61, max = 140))]
    loudest_db: f64,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeviceEntry {
    /// What it is. An output needs one, unless `food`, `retractable` or `safe = "on"` says so already.
    kind: Option<Spanned<DeviceKind>>,
    /// Its input line.
    #[schemars(range(min = 1, max = MAX_INPUTS))]
    input: Option<Spanned<u8>>,
    /// Its output line.
    #[schemars(range(min = 1, max = MAX_WIRED_OUTPUTS))]
    output: Option<Spanned<u8>>,
    /// The input pin's level during a response. Default: low.
    active: Option<Level>,
    /// Changes this soon after a response begins or ends are bounces. Default: 5 ms; 0 for a TTL.
    debounce: Option<RawExpr>,
    /// Changes shorter than this are noise. Default: 0.5 ms; 0.05 ms for a lickometer; 0 for a TTL.
    spike_filter: Option<RawExpr>,
    /// Responses count only while its output is on.
    retractable: Option<Spanned<bool>>,
    /// Its mirror image, for swap_sides.
    opposite: Option<SpannedName>,
    /// It is pulsed for this long, unless a protocol says otherwise, and can never be held on.
    pulse: Option<RawExpr>,
    /// The usual time from one pulse of a train to the next.
    every: Option<RawExpr>,
    /// The shortest such time that a protocol may ask for. Default: `every`. If given, it also holds
    /// between trains.
    fastest: Option<RawExpr>,
    /// The longest single activation. Default: a dispenser's or pump's `pulse`, or else its kind's.
    longest_on: Option<RawExpr>,
    /// How often it may come on in a session. Default: its kind's.
    #[schemars(range(min = 1, max = 10_000_000))]
    most_activations: Option<Spanned<u32>>,
    /// How long it may be on in all in a session. Default: its kind's.
    total_on: Option<RawExpr>,
    /// The volume of one dip, drop or fixed infusion, in ml.
    ml_per_pulse: Option<Spanned<f64>>,
    /// A pump's or valve's flow, in ml a second.
    ml_per_s: Option<Spanned<f64>>,
    /// The concentration of the drug, in mg per ml.
    mg_per_ml: Option<Spanned<f64>>,
    /// Each pulse counts as one pellet. A feeder's always does.
    food: Option<Spanned<bool>>,
    /// The input that the animal works to collect it.
    collected_at: Option<SpannedName>,
    /// The input that confirms each delivery.
    sensor: Option<SpannedName>,
    /// "on" for a fan, which runs always. It needs a bare Pico's output 16, and its fan jumper.
    safe: Option<Spanned<SafeLevel>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Level {
    Low,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SafeLevel {
    Off,
    On,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SyncEntry {
    /// The mean time between pulses. Default: 5 s.
    every: Option<RawExpr>,
    /// How long each lasts. Default: 50 ms.
    pulse: Option<RawExpr>,
}

impl Wiring {
    /// Parses the wiring file in `source`, or returns every error in it.
    pub fn parse(source: &SourceFile) -> Result<Self, Diagnostics> {
        Self::parse_with_semantics(source, SemanticsVersion::CURRENT)
    }

    /// Parses `source` as [`Self::parse`] does, but under the version `semantics`.
    pub fn parse_with_semantics(
        source: &SourceFile,
        semantics: SemanticsVersion,
    ) -> Result<Self, Diagnostics> {
        source.parse_and_check(|file: WiringFile, report| {
            if let Some((excess_name, _)) = file.devices.get_index(MAX_DEVICES) {
                let message = format!("a wiring can have at most {MAX_DEVICES} devices");
                report.add_error(excess_name.span(), message);
            }
            let mut devices = Vec::new();
            for (name, entry) in file.devices.iter().take(MAX_DEVICES) {
                let device = DeviceReader::new(name, entry, &file, report).read_device();
                if entry.output.is_some()
                    && device.kind.is_none()
                    && !semantics.predates_device_kinds()
                {
                    device_rules::report_missing_kind(name, entry, report);
                }
                devices.push(device);
            }
            Self {
                devices,
                sync: file
                    .sync
                    .as_ref()
                    .map(|entry| read_sync_timing(entry, report)),
                speaker_full_scale_db: file.speaker.map(|speaker| speaker.loudest_db),
                sound_configs: Default::default(),
                semantics,
            }
        })
    }
}

fn read_sync_timing(entry: &Spanned<SyncEntry>, report: &mut DiagnosticCollector) -> SyncTiming {
    let mean_interval =
        duration::parse_optional(&entry.every, report).unwrap_or(DEFAULT_SYNC_INTERVAL);
    let pulse_width = duration::parse_optional(&entry.pulse, report).unwrap_or(DEFAULT_SYNC_WIDTH);
    if pulse_width < MIN_SYNC_WIDTH
        || pulse_width.0 * SYNC_INTERVAL_TO_WIDTH_THRESHOLD >= mean_interval.0
        || mean_interval > MAX_SYNC_INTERVAL
    {
        let message = "`pulse` must be at least 1 ms and under a tenth of `every`, at most 10 min";
        report.add_error(entry.span(), message);
    }
    SyncTiming {
        mean_interval,
        pulse_width,
    }
}

/// Parses a wiring file whose `[devices]` table is `devices`.
#[cfg(test)]
fn parse_devices(devices: &str) -> Result<Wiring, Diagnostics> {
    Wiring::parse(&SourceFile::new(
        "test.toml",
        format!("[devices]\n{devices}"),
    ))
}
