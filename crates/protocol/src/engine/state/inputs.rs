//! The level of each input, and the responses made on it.
//!
//! A release is reported only if the response that it ends was counted.

use crate::DeviceId;
use operant_board::Micros;

/// The state of every input, and the details of the latest response.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs {
    /// The state of each device of the wiring, indexed by `DeviceId`.
    pub devices: Vec<InputState>,
    pub last_response_device: DeviceId,
    pub last_response_duration: Micros,
    /// The session clock at the last response or release that the protocol was waiting for.
    pub last_awaited_input_at: Micros,
    /// The value of each of the program's response counters.
    pub counter_values: Vec<u32>,
}

/// The state of one device's input.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InputState {
    pub is_active: bool,
    /// The running time at which the response in progress began, if it was counted.
    response_began_at: Option<Micros>,
    /// The duration of a response whose release has not been dispatched to the rules.
    pub undispatched_response_duration: Option<Micros>,
    pub response_count: u32,
}

impl Inputs {
    pub(crate) fn new(device_count: usize, counter_count: usize) -> Self {
        Self {
            devices: vec![InputState::default(); device_count],
            counter_values: vec![0; counter_count],
            ..Self::default()
        }
    }

    /// Records a response on `device` that begins at the running time `now`.
    pub(crate) fn record_response(&mut self, device: DeviceId, now: Micros) {
        let input = &mut self.devices[device.0];
        input.is_active = true;
        input.response_began_at = Some(now);
        input.response_count += 1;
        self.last_response_device = device;
    }

    /// Records that `device` became active without counting a response.
    pub(crate) fn record_ignored_response(&mut self, device: DeviceId) {
        let input = &mut self.devices[device.0];
        input.is_active = true;
        input.response_began_at = None;
    }

    /// Records that `device` became inactive at `now`, and returns whether that ends a response.
    pub(crate) fn record_release(&mut self, device: DeviceId, now: Micros) -> bool {
        let input = &mut self.devices[device.0];
        input.is_active = false;
        let Some(began_at) = input.response_began_at.take() else {
            return false;
        };
        input.undispatched_response_duration = Some(now - began_at);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEVER: DeviceId = DeviceId(1);

    #[test]
    fn a_release_carries_the_response_duration() {
        let mut inputs = Inputs::new(2, 0);
        inputs.record_response(LEVER, Micros(10));
        assert!(inputs.record_release(LEVER, Micros(35)));
        assert_eq!(
            inputs.devices[1].undispatched_response_duration,
            Some(Micros(25))
        );
        assert_eq!(inputs.devices[1].response_count, 1);
        assert_eq!(inputs.last_response_device, LEVER);
    }

    #[test]
    fn an_ignored_response_has_no_release() {
        let mut inputs = Inputs::new(2, 0);
        inputs.record_ignored_response(LEVER);
        assert!(inputs.devices[1].is_active);
        assert!(!inputs.record_release(LEVER, Micros(35)));
        assert_eq!(inputs.devices[1].response_count, 0);
    }
}
