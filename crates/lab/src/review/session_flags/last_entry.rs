//! Reads what happened in a session after its last head entry.

use crate::Session;
use anyhow::Result;
use operant_session::log::{AnnotatedRow, DeviceDescriptor, LogEvent, RowKind};

/// The pellets and responses that follow the last head entry in a log.
#[derive(Default)]
pub(super) struct ActivityAfterLastHeadEntry {
    /// The time of the first pellet, if there is one.
    pub first_pellet_s: Option<f64>,
    /// The number of responses, all of which are on other inputs.
    pub response_count: u32,
}

impl ActivityAfterLastHeadEntry {
    /// Reads the log of `session`, in which a head entry is a response on any of `magazines`.
    pub(super) fn read(session: &Session, magazines: &[&String]) -> Result<Self> {
        let layout = &session.header.layout;
        let log = session
            .directory
            .open_log()?
            .with_kind_filter(&[RowKind::Input, RowKind::Output]);
        let mut after_entry = Self::default();
        log.with_off_edges(false)
            .for_each_annotated_row(layout, |row| {
                if let Some(index) = row.device_index {
                    after_entry.handle_row(row, &layout.devices[index], magazines);
                }
            })?;
        Ok(after_entry)
    }

    fn handle_row(&mut self, row: &AnnotatedRow, device: &DeviceDescriptor, magazines: &[&String]) {
        match row.event {
            LogEvent::Response if magazines.contains(&&device.name) => *self = Self::default(),
            LogEvent::Response if device.is_response_input => self.response_count += 1,
            LogEvent::Output(true) if device.is_food => {
                self.first_pellet_s.get_or_insert(row.time.as_secs_f64());
            }
            _ => {}
        }
    }
}
