//! Reports hopper levels and records refills, counting the pulses of sessions that are still open.

use super::ChamberSet;
use crate::archive::Archive;
use crate::box_check::is_feeder;
use crate::logbook::{LogbookEvent, SessionPulses};
use anyhow::{Result, ensure};
use itertools::Itertools;
use operant_api::{ChamberStatus, FeederStatus, RefillRequest};
use operant_protocol::SemanticsVersion;
use operant_protocol::Wiring;
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// The pellet counts of the rack's feeders.
pub(super) struct FeederInventory {
    pub chambers: Arc<ChamberSet>,
    pub archive: Arc<Archive>,
}

impl FeederInventory {
    /// Returns every feeder in the rack; fails if a wiring file is unreadable or invalid.
    pub(super) async fn list_feeders(&self) -> Result<Vec<FeederStatus>> {
        let mut feeders = Vec::new();
        for status in self.chambers.collect_statuses().await {
            feeders.extend(self.list_chamber_feeders(&status).await?);
        }
        Ok(feeders)
    }

    async fn list_chamber_feeders(&self, status: &ChamberStatus) -> Result<Vec<FeederStatus>> {
        let source = self.chambers.read_wiring(&status.chamber).await?;
        let wiring = Wiring::parse_with_semantics(&source, SemanticsVersion::BEFORE_DEVICE_KINDS)?;
        let logbook = &self.archive.logbook;
        let mut feeders = Vec::new();
        for device in wiring.devices.into_iter().filter(is_feeder) {
            feeders.push(FeederStatus {
                chamber: status.chamber.clone(),
                hopper: logbook.get_hopper_level(
                    &status.chamber,
                    &device.name,
                    get_unsealed_pulses(status),
                ),
                device: device.name,
            });
        }
        Ok(feeders)
    }

    /// Records `refill`, and returns the refilled feeders as they were before it.
    ///
    /// Fails if it does not identify its feeders unambiguously, or the logbook cannot be written.
    pub(super) async fn record_refill(&self, refill: RefillRequest) -> Result<Vec<FeederStatus>> {
        let status = self
            .chambers
            .get_handle(&refill.chamber)?
            .get_status()
            .await?;
        let feeders = select_feeders(self.list_chamber_feeders(&status).await?, &refill)?;
        let archive = self.archive.clone();
        spawn_blocking(move || {
            // The pellets that a running session has used so far came from the previous fill.
            if let Some(session_pulses) = get_unsealed_pulses(&status) {
                archive
                    .logbook
                    .record_pulses(&refill.chamber, session_pulses)?;
            }
            for feeder in &feeders {
                let event = LogbookEvent::Refill {
                    device: feeder.device.clone(),
                    pellet_count: refill.pellet_count,
                    pellets_before_refill: refill.pellets_before_refill,
                };
                archive.logbook.append_event(&refill.chamber, event)?;
            }
            archive.request_backup_pass();
            Ok(feeders)
        })
        .await?
    }
}

/// Returns those of a chamber's `feeders` that `refill` applies to.
fn select_feeders(
    mut feeders: Vec<FeederStatus>,
    refill: &RefillRequest,
) -> Result<Vec<FeederStatus>> {
    let chamber = &refill.chamber;
    ensure!(!feeders.is_empty(), "chamber {chamber} has no feeder");
    let feeder_names = feeders.iter().map(|feeder| &feeder.device).join(", ");
    if let Some(device) = &refill.device {
        feeders.retain(|feeder| feeder.device == *device);
    }
    let applies_to_all = refill.device.is_none() && refill.pellets_before_refill.is_none();
    ensure!(
        feeders.len() == 1 || applies_to_all,
        "name one of chamber {chamber}'s feeders with --device: {feeder_names}"
    );
    Ok(feeders)
}

/// Returns the pulses of the chamber's running or unsealed session, which the logbook may lack.
fn get_unsealed_pulses(status: &ChamberStatus) -> Option<SessionPulses<'_>> {
    if let Some(running) = &status.running_session {
        return Some(SessionPulses {
            directory: &running.info.directory,
            pulses: &running.progress.summary.pulses,
        });
    }
    let last = status.last_session.as_ref()?;
    if last.is_sealed {
        return None;
    }
    Some(SessionPulses {
        directory: &last.info.directory,
        pulses: &last.summary.pulses,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select_names(
        device: Option<&str>,
        pellets_before_refill: Option<u32>,
    ) -> Result<Vec<String>> {
        let feeders = ["left", "right"].map(|name| FeederStatus {
            chamber: "1".into(),
            device: name.into(),
            hopper: Default::default(),
        });
        let refill = RefillRequest {
            chamber: "1".into(),
            device: device.map(String::from),
            pellet_count: None,
            pellets_before_refill,
        };
        let selected = select_feeders(feeders.into(), &refill)?;
        Ok(selected.into_iter().map(|feeder| feeder.device).collect())
    }

    #[test]
    fn a_refill_applies_to_the_named_feeder_or_to_all() {
        assert_eq!(select_names(Some("right"), Some(3)).unwrap(), ["right"]);
        assert_eq!(select_names(None, None).unwrap(), ["left", "right"]);
    }

    #[test]
    fn a_leftover_count_needs_one_feeder() {
        let error = select_names(None, Some(3)).unwrap_err();
        assert_eq!(
            error.to_string(),
            "name one of chamber 1's feeders with --device: left, right"
        );
    }
}
