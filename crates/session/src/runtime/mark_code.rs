//! Encodes the meaning of a mark in the 16-bit code that the board timestamps.
//!
//! The codes are stored in logs, so the encoding must never change.

use operant_board::MarkCommand;
use operant_protocol::engine::MasterEvent;
use operant_protocol::{DeviceId, DeviceKind};

const TICK_CODE: u16 = 0;
/// The codes between [`TICK_CODE`] and this one are manual deliveries: a device's index plus one.
const CANCEL_ARMED_SESSION_CODE: u16 = 99;
const FIRST_PARAMETER_CHANGE_CODE: u16 = 100;
const MASTER_STARTED_CODE: u16 = 0x7ffe;
const MASTER_ENDED_CODE: u16 = 0x7fff;
/// This code and higher ones are edges of a master's device. Bits 12 to 14 are an index into
/// [`EDGE_DEVICE_KINDS`]. Bits 0 to 11 are a pulse count, or [`OFF_EDGE_SENTINEL`].
const FIRST_MASTER_EDGE_CODE: u16 = 0x8000;
const KIND_SHIFT: u32 = 12;
const KIND_MASK: u16 = 0b111;
const PULSE_COUNT_MASK: u16 = 0xfff;
const OFF_EDGE_SENTINEL: u16 = PULSE_COUNT_MASK;
const EDGE_DEVICE_KINDS: [DeviceKind; 6] = [
    DeviceKind::Feeder,
    DeviceKind::Dipper,
    DeviceKind::Valve,
    DeviceKind::Pump,
    DeviceKind::Shocker,
    DeviceKind::Laser,
];

/// The meaning of a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkCode {
    /// Shows that a session with no other events is still running.
    Tick,
    /// The operator's request for one pulse of the device.
    ManualDelivery(DeviceId),
    /// Ends an armed session, unless its trigger came first.
    CancelArmedSession,
    /// Applies the parameter change request with this zero-based index.
    ApplyParameterChange(usize),
    /// An event of the live master's session.
    MasterEvent(MasterEvent),
}

impl MarkCode {
    pub(crate) const MAX_PARAMETER_CHANGES: usize = 10_000;

    /// Returns the command that makes the board put this mark in its stream.
    pub(crate) fn to_command(self) -> MarkCommand {
        MarkCommand::Code(self.into())
    }
}

impl From<u16> for MarkCode {
    fn from(code: u16) -> Self {
        match code {
            TICK_CODE => Self::Tick,
            CANCEL_ARMED_SESSION_CODE => Self::CancelArmedSession,
            MASTER_STARTED_CODE => Self::MasterEvent(MasterEvent::SessionStarted),
            MASTER_ENDED_CODE => Self::MasterEvent(MasterEvent::SessionEnded),
            FIRST_MASTER_EDGE_CODE.. => Self::MasterEvent(decode_edge(code)),
            FIRST_PARAMETER_CHANGE_CODE.. => {
                Self::ApplyParameterChange((code - FIRST_PARAMETER_CHANGE_CODE).into())
            }
            _ => Self::ManualDelivery(DeviceId(usize::from(code) - 1)),
        }
    }
}

impl From<MarkCode> for u16 {
    fn from(mark: MarkCode) -> Self {
        match mark {
            MarkCode::Tick => TICK_CODE,
            MarkCode::CancelArmedSession => CANCEL_ARMED_SESSION_CODE,
            MarkCode::MasterEvent(MasterEvent::SessionStarted) => MASTER_STARTED_CODE,
            MarkCode::MasterEvent(MasterEvent::SessionEnded) => MASTER_ENDED_CODE,
            MarkCode::MasterEvent(MasterEvent::DeviceOn(kind, pulse_count)) => {
                encode_edge(kind, pulse_count.min(OFF_EDGE_SENTINEL - 1))
            }
            MarkCode::MasterEvent(MasterEvent::DeviceOff(kind)) => {
                encode_edge(kind, OFF_EDGE_SENTINEL)
            }
            MarkCode::ManualDelivery(device_id) => device_id.0 as u16 + 1,
            MarkCode::ApplyParameterChange(index) => FIRST_PARAMETER_CHANGE_CODE + index as u16,
        }
    }
}

fn encode_edge(kind: DeviceKind, pulse_count_bits: u16) -> u16 {
    let kind_index = EDGE_DEVICE_KINDS
        .iter()
        .position(|&candidate| candidate == kind)
        .unwrap_or(0);
    FIRST_MASTER_EDGE_CODE | ((kind_index as u16) << KIND_SHIFT) | pulse_count_bits
}

fn decode_edge(code: u16) -> MasterEvent {
    let kind_index = usize::from((code >> KIND_SHIFT) & KIND_MASK);
    let kind = EDGE_DEVICE_KINDS
        .get(kind_index)
        .copied()
        .unwrap_or_default();
    match code & PULSE_COUNT_MASK {
        OFF_EDGE_SENTINEL => MasterEvent::DeviceOff(kind),
        pulse_count => MasterEvent::DeviceOn(kind, pulse_count),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_keep_their_stored_codes() {
        for (code, mark) in [
            (0, MarkCode::Tick),
            (3, MarkCode::ManualDelivery(DeviceId(2))),
            (99, MarkCode::CancelArmedSession),
            (104, MarkCode::ApplyParameterChange(4)),
            (0x7ffe, MarkCode::MasterEvent(MasterEvent::SessionStarted)),
            (
                0xb002,
                MarkCode::MasterEvent(MasterEvent::DeviceOn(DeviceKind::Pump, 2)),
            ),
            (
                0xcfff,
                MarkCode::MasterEvent(MasterEvent::DeviceOff(DeviceKind::Shocker)),
            ),
        ] {
            assert_eq!(MarkCode::from(code), mark);
            assert_eq!(u16::from(mark), code);
        }
    }
}
