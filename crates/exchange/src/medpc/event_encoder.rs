//! Converts the rows of a log into the coded events of an export.
//!
//! A response or a reinforcer that has no code is reported, unless the profile lists its device
//! under `omit`. Any other row that has no code is dropped.

use super::codes::{CodeMeaning, ReinforcerCause};
use super::profile::Profile;
use foldhash::{HashMap, HashSet};
use operant_board::Micros;
use operant_session::log::{AnnotatedRow, LogEvent, SessionLayout};
use std::collections::BTreeSet;

/// One event of an export.
pub(super) struct ExportedEvent {
    pub time: Micros,
    pub code: u32,
}

/// The result of encoding a log.
#[derive(Default)]
pub(super) struct EncodedLog {
    pub events: Vec<ExportedEvent>,
    /// The devices that had a response or a reinforcer for which the profile has no code.
    pub uncoded_devices: BTreeSet<String>,
    pub last_row_time: Micros,
}

/// The codes of one device's edges.
struct EdgeCodes {
    response: Option<u32>,
    release: Option<u32>,
    output_on: Option<u32>,
    output_off: Option<u32>,
}

/// The inverse of a profile's code table, for the codes that have exactly one meaning.
struct CodeLookup<'a> {
    /// The first code with each meaning.
    by_meaning: HashMap<&'a CodeMeaning, u32>,
    /// The codes that most rows need, by device index, which avoids hashing a name for each row.
    by_device: Vec<EdgeCodes>,
}

impl<'a> CodeLookup<'a> {
    fn new(profile: &'a Profile, layout: &SessionLayout) -> Self {
        let mut lookup = Self {
            by_meaning: HashMap::default(),
            by_device: Vec::new(),
        };
        for (&code, meanings) in &profile.codes {
            if let [meaning] = meanings.as_slice() {
                lookup.by_meaning.entry(meaning).or_insert(code);
            }
        }
        for device in &layout.devices {
            let name = &device.name;
            lookup.by_device.push(EdgeCodes {
                response: lookup.find_code(CodeMeaning::Response(name.clone())),
                release: lookup.find_code(CodeMeaning::Release(name.clone())),
                output_on: lookup.find_code(CodeMeaning::OutputOn(name.clone())),
                output_off: lookup.find_code(CodeMeaning::OutputOff(name.clone())),
            });
        }
        lookup
    }

    fn find_code(&self, meaning: CodeMeaning) -> Option<u32> {
        self.by_meaning.get(&meaning).copied()
    }

    fn find_reinforcer_code(&self, dispenser: &str, cause: ReinforcerCause) -> Option<u32> {
        self.find_code(CodeMeaning::Reinforcer(dispenser.to_owned(), cause))
    }
}

/// Attributes each delivery to the latest response on a device that earns reinforcers.
struct CauseTracker<'a> {
    /// The devices that the profile names in `earned_by`.
    earning_devices: HashSet<&'a str>,
    current_cause: ReinforcerCause,
    /// The cause of each delivery when it was requested, by delivery index.
    delivery_causes: HashMap<usize, ReinforcerCause>,
}

impl<'a> CauseTracker<'a> {
    fn new(profile: &'a Profile) -> Self {
        let mut earning_devices = HashSet::default();
        for meaning in profile.codes.values().flatten() {
            if let CodeMeaning::Reinforcer(_, ReinforcerCause::EarnedBy(device)) = meaning {
                earning_devices.insert(device.as_str());
            }
        }
        Self {
            earning_devices,
            current_cause: ReinforcerCause::Unspecified,
            delivery_causes: HashMap::default(),
        }
    }

    fn handle_response(&mut self, device: &str) {
        let is_current =
            matches!(&self.current_cause, ReinforcerCause::EarnedBy(name) if name == device);
        if !is_current && self.earning_devices.contains(device) {
            self.current_cause = ReinforcerCause::EarnedBy(device.to_owned());
        }
    }

    fn handle_delivery_request(&mut self, row: &AnnotatedRow) {
        let Some(delivery) = row.delivery else {
            return;
        };
        let cause = match row.event {
            LogEvent::DeliveryRequested {
                is_manual: true, ..
            } => ReinforcerCause::Free,
            _ => self.current_cause.clone(),
        };
        self.delivery_causes.insert(delivery.index, cause);
    }
}

/// Encodes the rows of one log, which must be added in order.
pub(super) struct EventEncoder<'a> {
    profile: &'a Profile,
    layout: &'a SessionLayout,
    codes: CodeLookup<'a>,
    causes: CauseTracker<'a>,
    /// The inputs whose latest response had no effect, so that its release is omitted too.
    ignored_inputs: HashSet<String>,
    output: EncodedLog,
}

impl<'a> EventEncoder<'a> {
    pub(super) fn new(profile: &'a Profile, layout: &'a SessionLayout) -> Self {
        Self {
            profile,
            layout,
            codes: CodeLookup::new(profile, layout),
            causes: CauseTracker::new(profile),
            ignored_inputs: HashSet::default(),
            output: EncodedLog::default(),
        }
    }

    pub(super) fn add_row(&mut self, row: &AnnotatedRow) {
        self.output.last_row_time = row.time;
        if let Some(code) = self.encode_row(row) {
            self.output.events.push(ExportedEvent {
                time: row.time,
                code,
            });
        }
    }

    pub(super) fn finish(self) -> EncodedLog {
        self.output
    }

    /// Returns the code of `row`, or `None` if the row is not exported.
    #[inline]
    fn encode_row(&mut self, row: &AnnotatedRow) -> Option<u32> {
        match row.event {
            LogEvent::Response => {
                self.causes.handle_response(row.name);
                let device_index = row.device_index?;
                let code = self.codes.by_device[device_index].response;
                if code.is_none() && self.layout.devices[device_index].is_response_input {
                    self.report_uncoded_device(row.name);
                }
                code
            }
            LogEvent::IgnoredResponse => {
                self.ignored_inputs.insert(row.name.to_owned());
                None
            }
            LogEvent::Release => {
                if !self.ignored_inputs.is_empty() && self.ignored_inputs.remove(row.name) {
                    return None;
                }
                self.codes.by_device[row.device_index?].release
            }
            LogEvent::DeliveryRequested { .. } => {
                self.causes.handle_delivery_request(row);
                None
            }
            LogEvent::Output(true) => {
                let device_index = row.device_index?;
                if self.layout.devices[device_index]
                    .reinforcer_kind()
                    .is_none()
                {
                    return self.codes.by_device[device_index].output_on;
                }
                let code = self.encode_reinforcer(row);
                if code.is_none() {
                    self.report_uncoded_device(row.name);
                }
                code
            }
            LogEvent::Output(false) => self.codes.by_device[row.device_index?].output_off,
            LogEvent::StateEntered => self
                .codes
                .find_code(CodeMeaning::StateEntered(row.name.to_owned())),
            LogEvent::SessionEnded(_) => self.codes.find_code(CodeMeaning::SessionEnd),
            LogEvent::UndefinedCode(code) if self.is_unused_code(code) => Some(code),
            _ => None,
        }
    }

    /// Returns the most specific code that the profile has for the dispenser's pulse in `row`.
    fn encode_reinforcer(&self, row: &AnnotatedRow) -> Option<u32> {
        if let Some(delivery) = row.delivery {
            if delivery.delivered_pulse_count > 0
                && let Some(code) = self
                    .codes
                    .find_reinforcer_code(row.name, ReinforcerCause::Continuation)
            {
                return Some(code);
            }
            if let Some(cause) = self.causes.delivery_causes.get(&delivery.index)
                && let Some(code) = self.codes.find_reinforcer_code(row.name, cause.clone())
            {
                return Some(code);
            }
        }
        self.codes
            .find_reinforcer_code(row.name, ReinforcerCause::Unspecified)
            .or_else(|| {
                self.codes
                    .find_code(CodeMeaning::OutputOn(row.name.to_owned()))
            })
    }

    /// Returns whether `code` fits the profile's format and means nothing in the profile.
    fn is_unused_code(&self, code: u32) -> bool {
        let format = &self.profile.format;
        let opens_skip = format
            .skip_markers
            .is_some_and(|markers| markers.opening_code == code);
        !self.profile.codes.contains_key(&code)
            && !opens_skip
            && code < 10_u32.pow(format.digit_count)
    }

    fn report_uncoded_device(&mut self, device: &str) {
        if !self
            .profile
            .omitted_devices
            .iter()
            .any(|omitted| omitted == device)
        {
            self.output.uncoded_devices.insert(device.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::medpc::test_support::parse_profile;

    #[test]
    fn the_first_code_with_a_single_meaning_is_exported() {
        let profile = parse_profile(
            "[codes]\n1 = { response = \"lever\", on = \"light\" }\n\
             2 = { response = \"lever\" }\n3 = { response = \"lever\" }",
        );
        let lookup = CodeLookup::new(&profile, &profile.layout);
        assert_eq!(lookup.by_device[0].response, Some(2));
        assert_eq!(lookup.by_device[1].output_on, None);
    }
}
