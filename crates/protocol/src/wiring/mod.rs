//! A chamber's validated wiring: the board line, the kind and the limits of each device.
//!
//! A [`DeviceId`] is an index into [`Wiring::devices`], so the devices are never reordered.

mod device;

pub use device::{Device, DoseCalibration, HoldError, TrainError};
pub(crate) use device::{MAX_PULSE_WIDTH, MIN_PULSE_PERIOD};

use crate::{DeviceKind, index};
use anyhow::{Result, bail, ensure};
use operant_board::sound::Sound;
use operant_board::{BoardConfig, BoardIdentity, MAX_SOUNDS, Micros, OutputSet, SyncConfig};

index!(DeviceId of Device);

/// A validated wiring file.
#[derive(Clone, Debug, Default)]
pub struct Wiring {
    /// The devices in the file's order, followed by the sounds of the protocol, if there is one.
    pub devices: Vec<Device>,
    /// The timing of the sync line's pulses; `None` disables them.
    pub(crate) sync: Option<SyncTiming>,
    /// The sound pressure level of the speaker at full scale, in decibels, if it was measured.
    pub(crate) speaker_full_scale_db: Option<f64>,
    /// The waveform of each of the protocol's sounds.
    pub sound_configs: [Option<Sound>; MAX_SOUNDS],
    /// The version of the engine's behaviour under which the wiring was parsed, and so runs.
    pub(crate) semantics: crate::SemanticsVersion,
}

/// The timing of the pulses that align other recordings with a session.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyncTiming {
    pub mean_interval: Micros,
    pub pulse_width: Micros,
}

impl Wiring {
    /// Returns each device with its id, in the file's order.
    pub fn iter(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        self.devices
            .iter()
            .enumerate()
            .map(|(index, device)| (DeviceId(index), device))
    }

    /// Returns the id of the first device that satisfies `predicate`.
    pub fn find_device(&self, predicate: impl Fn(&Device) -> bool) -> Option<DeviceId> {
        self.devices.iter().position(predicate).map(DeviceId)
    }

    /// Returns the id of the device called `name`.
    pub fn find_device_by_name(&self, name: &str) -> Option<DeviceId> {
        self.find_device(|device| device.name == name)
    }

    /// Returns whether the animal operates the input of device `id`, rather than an instrument.
    pub fn is_response_input(&self, id: DeviceId) -> bool {
        let device = &self.devices[id];
        device.input.is_some()
            && device.kind != Some(DeviceKind::Ttl)
            && !self
                .devices
                .iter()
                .any(|other| other.delivery_sensor == Some(id))
    }

    /// Returns the outputs whose safe level is on.
    pub fn get_always_on_outputs(&self) -> OutputSet {
        self.devices
            .iter()
            .filter(|device| device.is_always_on)
            .filter_map(|device| device.output)
            .collect()
    }

    /// Fails if `board` lacks a line or a speaker that a device needs, or has other always-on outputs.
    pub fn ensure_board_compatible(&self, board: &BoardIdentity) -> Result<()> {
        for device in &self.devices {
            ensure_device_supported(device, board)?;
        }
        if board.on_when_safe == self.get_always_on_outputs() {
            return Ok(());
        }
        if board.capabilities.has_cut_off && board.on_when_safe.is_empty() {
            bail!(
                "no output of this board is always on: wire the fan to its FAN terminals, and take it out of the wiring"
            );
        }
        bail!("the wiring and the board's fan jumper disagree on whether output 16 is always on")
    }

    /// Returns a board configuration with the inputs, the sounds, and sync pulses from `sync_seed`.
    ///
    /// The outputs are left at their defaults, since their limits depend on what a session has used.
    pub fn build_board_config_without_outputs(&self, sync_seed: u64) -> BoardConfig {
        let mut config = BoardConfig {
            sounds: self.sound_configs,
            ..BoardConfig::default()
        };
        for device in &self.devices {
            if let Some(line) = device.input {
                config.inputs[line.index()] = device.input_config;
            }
        }
        config.sync = self.sync.map(|timing| SyncConfig {
            mean_interval_us: timing.mean_interval.0 as u32,
            width_us: timing.pulse_width.0 as u32,
            seed: sync_seed,
        });
        config
    }
}

fn ensure_device_supported(device: &Device, board: &BoardIdentity) -> Result<()> {
    let capabilities = board.capabilities;
    let name = &device.name;
    ensure!(
        capabilities.has_speaker || !device.is_protocol_sound(),
        "`{name}` is a sound, and this board has no speaker output"
    );
    if let Some(line) = device.input {
        ensure_line_exists(name, "input", line.index(), capabilities.input_count.into())?;
    }
    if let Some(line) = device.output
        && !device.is_protocol_sound()
    {
        ensure_line_exists(
            name,
            "output",
            line.index(),
            capabilities.output_count.into(),
        )?;
    }
    Ok(())
}

fn ensure_line_exists(
    device_name: &str,
    direction: &str,
    line_index: usize,
    line_count: usize,
) -> Result<()> {
    ensure!(
        line_index < line_count,
        "`{device_name}` is on {direction} {}, and this board has only {line_count} {direction}s",
        line_index + 1
    );
    Ok(())
}
