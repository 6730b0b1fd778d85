//! The event times that a session's plots need, read in one pass over its log.
//!
//! Only onsets are counted, because an imported log may have no offsets.

use anyhow::Result;
use operant_board::Micros;
use operant_lab::Session;
use operant_session::log::{
    AnnotatedRow, DeviceDescriptor, LogEvent, LogReader, RowKind, SessionLayout, SessionOrigin,
};
use std::io::BufRead;

/// A device with a smaller share of the responses appears only in the raster and the table.
const MIN_PLOTTED_RESPONSE_SHARE: f64 = 0.05;
/// The kinds of row that are read. The others are a third of a log.
const READ_ROW_KINDS: [RowKind; 7] = [
    RowKind::Input,
    RowKind::Output,
    RowKind::Safe,
    RowKind::Board,
    RowKind::Overflow,
    RowKind::Mark,
    RowKind::End,
];

/// The events of one session.
pub(super) struct Events<'l> {
    pub layout: &'l SessionLayout,
    /// The events of each device, in the order of the layout.
    pub tracks: Vec<DeviceTrack<'l>>,
    pub reinforcers: Vec<Reinforcer>,
    pub changeovers: Vec<Micros>,
    /// For each option, the session clock from its first response to the first on the other.
    pub visit_durations_by_option: [Vec<Micros>; 2],
    /// The time of the last row, but at least one second, so that it can be divided into bins.
    pub end: Micros,

    /// The response from which the next inter-response time is measured, if any.
    previous_response: Option<Response>,
    /// The name of the input at which the latest reinforcer has yet to be collected, if any.
    magazine_awaiting_collection: Option<&'l str>,
}

/// The events of one device.
pub(super) struct DeviceTrack<'l> {
    pub device: &'l DeviceDescriptor,
    pub is_magazine: bool,
    pub responses: Vec<Micros>,
    pub pulses: Vec<Micros>,
    pub inter_response_times: Vec<Micros>,
}

/// The first pulse of a reinforcer or a shock that the protocol delivered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Reinforcer {
    pub time: Micros,
    /// The index of the option that had the latest response.
    pub option: Option<usize>,
    /// The time to the next head entry; `None` if a gap or another reinforcer came first.
    pub collection_latency: Option<Micros>,
}

#[derive(Clone, Copy)]
struct Response {
    track_index: usize,
    time: Micros,
}

impl<'l> Events<'l> {
    /// Reads the log of `session`. Fails if it is missing or damaged.
    pub(super) fn from_session(session: &'l Session) -> Result<Self> {
        // A retraction is implied by the extension that follows it, which an import may not have.
        let needs_offsets = session.header.origin == SessionOrigin::Import;
        let log = session
            .directory
            .open_log()?
            .with_kind_filter(&READ_ROW_KINDS)
            .with_off_edges(needs_offsets);
        Self::from_log(&session.header.layout, log)
    }

    fn from_log(layout: &'l SessionLayout, log: LogReader<impl BufRead>) -> Result<Self> {
        let mut tracks = Vec::new();
        for device in &layout.devices {
            tracks.push(DeviceTrack {
                device,
                is_magazine: layout.is_magazine(&device.name),
                responses: Vec::new(),
                pulses: Vec::new(),
                inter_response_times: Vec::new(),
            });
        }
        let mut events = Self {
            layout,
            tracks,
            reinforcers: Vec::new(),
            changeovers: Vec::new(),
            visit_durations_by_option: Default::default(),
            end: Micros::from_secs(1),
            previous_response: None,
            magazine_awaiting_collection: None,
        };
        log.for_each_annotated_row(layout, |row| events.handle_row(row))?;
        Ok(events)
    }

    fn handle_row(&mut self, row: &AnnotatedRow) {
        self.end = self.end.max(row.time);
        if row.event.is_timing_discontinuity() {
            self.previous_response = None;
            self.magazine_awaiting_collection = None;
        }
        let Some(track_index) = row.device_index else {
            return;
        };
        let device = self.tracks[track_index].device;
        match row.event {
            LogEvent::Response if device.is_response_input => {
                self.handle_response(track_index, row)
            }
            LogEvent::Output(true) if device.has_counted_pulses() => {
                self.handle_pulse(track_index, row)
            }
            LogEvent::Output(_) => {
                // An inter-response time does not span its lever's retraction.
                self.previous_response
                    .take_if(|response| response.track_index == track_index);
            }
            _ => {}
        }
    }

    fn handle_pulse(&mut self, track_index: usize, row: &AnnotatedRow) {
        let track = &mut self.tracks[track_index];
        track.pulses.push(row.time);
        if track.device.reinforcer_kind().is_none() {
            return;
        }
        let option = match row.delivery {
            Some(delivery) if delivery.is_manual || delivery.delivered_pulse_count > 0 => return,
            Some(delivery) => delivery.option_index,
            None => None,
        };
        self.reinforcers.push(Reinforcer {
            time: row.time,
            option,
            collection_latency: None,
        });
        self.magazine_awaiting_collection = track.device.collected_at.as_deref();
    }

    fn handle_response(&mut self, track_index: usize, row: &AnnotatedRow) {
        let track = &mut self.tracks[track_index];
        track.responses.push(row.time);

        if self.magazine_awaiting_collection == Some(row.name) {
            self.magazine_awaiting_collection = None;
            if let Some(reinforcer) = self.reinforcers.last_mut() {
                reinforcer.collection_latency = Some(row.time - reinforcer.time);
            }
        }
        if !track.is_magazine {
            if let Some(previous) = self.previous_response
                && previous.track_index == track_index
            {
                track.inter_response_times.push(row.time - previous.time);
            }
            self.previous_response = Some(Response {
                track_index,
                time: row.time,
            });
        }
        if let Some(visit) = row.previous_response_visit
            && row.option_index != Some(visit.option_index)
        {
            self.visit_durations_by_option[visit.option_index]
                .push(row.session_clock - visit.first_response_clock);
            self.changeovers.push(row.time);
        }
    }

    /// Returns the tracks that are plotted as lines: the options, and then the other active devices.
    ///
    /// The options are first so that they have the same colours in every session. A magazine is
    /// included only if no device has more responses.
    pub(super) fn list_plotted_tracks(&self) -> Vec<&DeviceTrack<'l>> {
        let options = self.layout.choice_options();
        let mut plotted_tracks = Vec::new();
        for name in options {
            plotted_tracks.extend(self.tracks.iter().find(|track| track.device.name == *name));
        }

        let counts = self.tracks.iter().map(|track| track.responses.len());
        let total_count: usize = counts.clone().sum();
        let max_count = counts.max().unwrap_or(0);
        for track in &self.tracks {
            let count = track.responses.len();
            let is_active =
                count > 0 && count as f64 / total_count as f64 >= MIN_PLOTTED_RESPONSE_SHARE;
            if is_active
                && (!track.is_magazine || count == max_count)
                && !options.contains(&track.device.name)
            {
                plotted_tracks.push(track);
            }
        }
        plotted_tracks
    }
}

/// Converts `time` to minutes.
pub(super) fn to_minutes(time: Micros) -> f64 {
    time.as_secs_f64() / 60.0
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use operant_session::log::{ChoiceLayout, LOG_HEADER_LINE};

    fn create_input(name: &str) -> DeviceDescriptor {
        DeviceDescriptor {
            name: name.into(),
            is_response_input: true,
            ..DeviceDescriptor::default()
        }
    }

    /// Returns a layout with the options `a` and `b`, a `magazine` and a `feeder`.
    pub(in crate::session) fn create_layout() -> SessionLayout {
        let mut devices = Vec::from(["a", "b", "magazine"].map(create_input));
        devices.push(DeviceDescriptor {
            name: "feeder".into(),
            is_dispenser: true,
            is_food: true,
            collected_at: Some("magazine".into()),
            ..DeviceDescriptor::default()
        });
        SessionLayout {
            devices,
            choice: Some(ChoiceLayout {
                options: ["a".into(), "b".into()],
                ..ChoiceLayout::default()
            }),
            ..SessionLayout::default()
        }
    }

    /// Parses `rows`, which are `TIME KIND NAME VALUE [DETAIL]` with semicolons between them.
    pub(in crate::session) fn parse_events<'l>(
        layout: &'l SessionLayout,
        rows: &str,
    ) -> Events<'l> {
        let mut log = LOG_HEADER_LINE.to_owned();
        for row in rows.split(';') {
            let mut cells: Vec<&str> = row.split_whitespace().collect();
            cells.resize(5, "");
            log += &format!("{},{},\n", cells.join(","), cells[0]);
        }
        Events::from_log(layout, LogReader::new(log.as_bytes(), "log").unwrap()).unwrap()
    }

    #[test]
    fn an_inter_response_time_spans_no_changeover_retraction_or_gap() {
        let layout = create_layout();
        let events = parse_events(
            &layout,
            "1 input a 1; 2 input magazine 1; 3 input a 1; 4 input b 1; 7 input a 1; 8 output a 0;
             9 input a 1 retracted; 12 input a 1; 13 safe watchdog 0; 20 input a 1; 25 input a 1",
        );
        assert_eq!(
            events.tracks[0].inter_response_times,
            [2, 5].map(Micros::from_secs)
        );
        assert_eq!(events.tracks[0].responses.len(), 6);
        assert_eq!(events.changeovers, [4, 7].map(Micros::from_secs));
        assert_eq!(
            events.visit_durations_by_option,
            [[Micros::from_secs(3)]; 2]
        );
    }

    #[test]
    fn a_reinforcer_is_an_earned_delivery_that_has_a_pulse() {
        let layout = create_layout();
        let events = parse_events(
            &layout,
            "1 input b 1; 1 deliver feeder 2; 1 output feeder 1; 2 output feeder 1;
             4 input magazine 1; 5 input magazine 1; 6 deliver feeder 1 free; 6 output feeder 1;
             7 deliver feeder 1; 8 undelivered feeder 1",
        );
        let expected = Reinforcer {
            time: Micros::from_secs(1),
            option: Some(1),
            collection_latency: Some(Micros::from_secs(3)),
        };
        assert_eq!(events.reinforcers, [expected]);
    }

    #[test]
    fn without_deliver_rows_each_pulse_is_a_reinforcer() {
        let layout = create_layout();
        let events = parse_events(&layout, "1 output feeder 1; 9 output feeder 1");
        assert_eq!(events.reinforcers.len(), 2);
    }
}
