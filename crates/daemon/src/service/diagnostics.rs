//! Starts box checks and manual operation: sessions with a generated protocol and no animal.

use super::ChamberSet;
use super::control::SessionController;
use super::launcher::{LaunchRequest, SessionLauncher};
use crate::{box_check, manual_output};
use anyhow::{Context, Result, ensure};
use operant_api::{ManualOutputRequest, SessionTarget, StartedTest};
use operant_board::Micros;
use operant_formats::document::SourceFile;
use operant_lab::LabPaths;
use operant_protocol::{DeviceKind, FREQUENCY_UNITS, Wiring, duration, parse_quantity};
use operant_session::log::{ProgramSource, SessionDirectory};
use operant_session::runtime::SessionCommand;
use std::sync::Arc;

const DEFAULT_INPUT_TIMEOUT_S: u16 = 20;
const MAX_INPUT_TIMEOUT_S: u16 = 600;

/// The starter of sessions that test a chamber's hardware.
pub(super) struct DiagnosticRunner {
    pub chambers: Arc<ChamberSet>,
    pub lab: LabPaths,
    pub launcher: Arc<SessionLauncher>,
    pub controller: Arc<SessionController>,
}

impl DiagnosticRunner {
    /// Starts a box check that waits `input_timeout_s` for each input; fails unless `chamber` is idle.
    pub(super) async fn start_box_check(
        &self,
        chamber: String,
        input_timeout_s: Option<u16>,
    ) -> Result<StartedTest> {
        let input_timeout =
            validate_input_timeout(input_timeout_s.unwrap_or(DEFAULT_INPUT_TIMEOUT_S))?;
        let wiring_source = self.chambers.read_wiring(&chamber).await?;
        let wiring = Wiring::parse(&wiring_source)?;
        let protocol = box_check::generate_protocol(&wiring, input_timeout)?;
        let source = ProgramSource::new(protocol, wiring_source, Vec::new());
        let request =
            LaunchRequest::for_diagnostic(chamber, box_check::PROTOCOL_NAME.parse()?, source)?;
        Ok(StartedTest {
            directory: self.launch(request).await?,
            prompts: box_check::list_prompts(&wiring),
        })
    }

    /// Returns the name and kind of each output of `chamber` that can be driven manually.
    pub(super) async fn list_outputs(
        &self,
        chamber: &str,
    ) -> Result<Vec<(String, Option<DeviceKind>)>> {
        let wiring = Wiring::parse(&self.chambers.read_wiring(chamber).await?)?;
        let outputs = manual_output::list_switchable_outputs(&wiring);
        Ok(outputs
            .map(|device| (device.name.clone(), device.kind))
            .collect())
    }

    /// Starts manual operation, replacing the previous such session if its output has finished.
    pub(super) async fn start_manual_output_session(
        &self,
        request: ManualOutputRequest,
    ) -> Result<StartedTest> {
        let on_time = match &request.duration_text {
            Some(text) => Some(duration::parse(text).map_err(anyhow::Error::msg)?),
            None => None,
        };
        let chamber = &request.chamber;
        let wiring_source = self.chambers.read_wiring(chamber).await?;
        let protocol = generate_manual_protocol(&request, on_time, &wiring_source)?;
        let source = ProgramSource::new(protocol, wiring_source, Vec::new());
        let launch_request = LaunchRequest::for_diagnostic(
            chamber.clone(),
            manual_output::PROTOCOL_NAME.parse()?,
            source,
        )?;
        self.stop_manual_session(chamber).await?;
        Ok(StartedTest {
            directory: self.launch(launch_request).await?,
            prompts: Vec::new(),
        })
    }

    /// Stops any manual operation in `chamber`; fails if its output is still on or locked out.
    async fn stop_manual_session(&self, chamber: &str) -> Result<()> {
        let status = self.chambers.get_handle(chamber)?.get_status().await?;
        let Some(session) = status.running_session else {
            return Ok(());
        };
        if !session.info.is_box_check() || session.info.protocol != manual_output::PROTOCOL_NAME {
            return Ok(());
        }
        ensure!(
            session.progress.protocol_states == [manual_output::MONITORING_STATE],
            "chamber {chamber}: its last output is still on, or locked out"
        );
        let target = SessionTarget {
            chamber: chamber.to_owned(),
            subject: None,
            session_directory: Some(session.info.directory),
        };
        self.controller
            .execute_command(target, SessionCommand::Stop)
            .await?;
        Ok(())
    }

    /// Claims the chamber, and starts `request` in the directory of box checks.
    async fn launch(&self, request: LaunchRequest) -> Result<SessionDirectory> {
        let _start_guard = self.launcher.claim_chamber(&request.chamber, None).await?;
        let info = self
            .launcher
            .launch_session(request, self.lab.to_box_check_lab())
            .await?;
        Ok(info.directory)
    }
}

/// Generates the protocol that plays the sound of `request`, or else drives its device for `on_time`.
fn generate_manual_protocol(
    request: &ManualOutputRequest,
    on_time: Option<Micros>,
    wiring_source: &SourceFile,
) -> Result<SourceFile> {
    let sound = match request.sound.as_deref() {
        None => {
            let wiring = Wiring::parse(wiring_source)?;
            let monitor_duration = validate_input_timeout(request.monitor_duration_s)?;
            return manual_output::generate_protocol(
                &wiring,
                request.device.as_deref(),
                on_time,
                monitor_duration,
            );
        }
        Some("noise") => manual_output::TestSound::Noise,
        Some(frequency) => manual_output::TestSound::Tone {
            frequency_hz: parse_quantity(frequency, FREQUENCY_UNITS)
                .context("a sound is a frequency such as 8kHz, or `noise`")?,
        },
    };
    let duration = validate_input_timeout(request.monitor_duration_s)?;
    Ok(manual_output::generate_sound_protocol(sound, duration))
}

/// Converts `seconds` to a duration; fails unless it is from 1 to [`MAX_INPUT_TIMEOUT_S`].
fn validate_input_timeout(seconds: u16) -> Result<Micros> {
    ensure!(
        (1..=MAX_INPUT_TIMEOUT_S).contains(&seconds),
        "wait from 1 to {MAX_INPUT_TIMEOUT_S} seconds for an input"
    );
    Ok(Micros::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_timeout_is_from_one_second_to_ten_minutes() {
        assert_eq!(validate_input_timeout(1).unwrap(), Micros(1_000_000));
        assert_eq!(validate_input_timeout(600).unwrap(), Micros(600_000_000));
        assert!(validate_input_timeout(0).is_err());
        assert!(validate_input_timeout(601).is_err());
    }
}
