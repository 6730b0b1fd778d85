//! Interprets a log: which delivery each pulse belongs to, which visit each response follows, and
//! which trial each row is in. No other code may work these out.
//!
//! The annotator must see the rows in order. Its memory does not grow with the log, so it also runs
//! during a session.

use super::{LogEvent, LogRow, RowKind, SessionLayout};
use operant_board::{MAX_PULSE_DELAY, Micros};
use std::collections::VecDeque;

/// A row, with the context that the preceding rows give it.
pub struct AnnotatedRow<'r> {
    row: &'r LogRow<'r>,
    /// The row's parsed meaning.
    pub event: LogEvent,
    /// The index in the layout's devices of the device that the row names.
    pub device_index: Option<usize>,
    /// For a response on one of the two choice options, the index of that option.
    pub option_index: Option<usize>,
    /// For a response on an option, the visit that the previous such response was part of.
    pub previous_response_visit: Option<OptionVisit>,
    /// The delivery that the row requests, or that its pulse belongs to.
    pub delivery: Option<Delivery>,
    /// The zero-based index of the latest trial to have begun.
    pub trial_index: Option<usize>,
    /// The trials whose pulse counts the row makes uncertain.
    pub uncertain_trial_indices: Vec<usize>,
}

impl<'r> std::ops::Deref for AnnotatedRow<'r> {
    type Target = LogRow<'r>;

    fn deref(&self) -> &LogRow<'r> {
        self.row
    }
}

impl AnnotatedRow<'_> {
    /// Returns the delivery that the row is a pulse of, if the row is an output going on.
    pub(super) fn pulse_delivery(&self) -> Option<Delivery> {
        if self.event != LogEvent::Output(true) {
            return None;
        }
        self.delivery
    }

    /// Returns the time since the request, if the row is a delivery's first pulse and is late.
    pub(crate) fn late_delivery_delay(&self) -> Option<Micros> {
        let delivery = self.pulse_delivery()?;
        let delay = self.time - delivery.request_time;
        if delivery.delivered_pulse_count > 0 || delay <= MAX_PULSE_DELAY {
            return None;
        }
        Some(delay)
    }
}

/// A run of consecutive responses on one option. Its times are on the session clock.
#[derive(Clone, Copy, Debug)]
pub struct OptionVisit {
    pub option_index: usize,
    pub first_response_clock: Micros,
    pub last_response_clock: Micros,
}

/// Pulses that were requested together, and so count as one reinforcer.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    /// The zero-based index of the delivery, in order of request.
    pub index: usize,
    pub request_time: Micros,
    pub request_clock: Micros,
    /// Whether the operator requested it. If so, it belongs to no trial and no option.
    pub is_manual: bool,
    pub trial_index: Option<usize>,
    pub option_index: Option<usize>,
    /// The number of its pulses before the current row.
    pub delivered_pulse_count: u32,
    /// The number of its pulses from the current row onwards.
    pub pending_pulse_count: u32,
}

/// One device's deliveries that still have pulses to come, oldest first.
#[derive(Clone, Debug, Default)]
struct DeliveryQueue(VecDeque<Delivery>);

impl DeliveryQueue {
    /// Attributes one pulse to the oldest delivery, and returns that delivery as it was before.
    #[inline]
    fn attribute_pulse_to_oldest(&mut self) -> Option<Delivery> {
        let oldest = self.0.front_mut()?;
        let delivery = *oldest;
        oldest.delivered_pulse_count += 1;
        self.remove_oldest_pulses(1);
        Some(delivery)
    }

    /// Removes the oldest `pulse_count` pulses, as the board delivers and cancels them in order.
    fn remove_oldest_pulses(&mut self, mut pulse_count: u32) {
        while pulse_count > 0
            && let Some(oldest) = self.0.front_mut()
        {
            let removed_count = pulse_count.min(oldest.pending_pulse_count);
            oldest.pending_pulse_count -= removed_count;
            pulse_count -= removed_count;
            if oldest.pending_pulse_count == 0 {
                self.0.pop_front();
            }
        }
    }

    /// Empties the queue, and returns the trials that its deliveries belonged to.
    fn drain_trial_indices(&mut self) -> Vec<usize> {
        self.0
            .drain(..)
            .filter_map(|delivery| delivery.trial_index)
            .collect()
    }
}

/// Converts consecutive rows to [`AnnotatedRow`]s.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowAnnotator {
    /// A queue for each of the layout's devices, in the same order.
    pending_deliveries: Vec<DeliveryQueue>,
    delivery_count: usize,
    current_visit: Option<OptionVisit>,
    trial_count: usize,
    is_trial_open: bool,
}

impl RowAnnotator {
    /// Returns the other kinds of row that must be seen in order to annotate rows of `kind`.
    pub(super) fn prerequisite_kinds(kind: RowKind) -> &'static [RowKind] {
        match kind {
            RowKind::Output => &[
                RowKind::Input,
                RowKind::Deliver,
                RowKind::Undelivered,
                RowKind::Cancelled,
                RowKind::Unknown,
            ],
            _ => &[],
        }
    }

    /// Annotates the next `row`, or returns `None` if it is not one that Operant writes.
    #[inline(always)]
    pub(crate) fn annotate_row<'r>(
        &mut self,
        row: &'r LogRow<'r>,
        layout: &SessionLayout,
    ) -> Option<AnnotatedRow<'r>> {
        let event = row.parse_event()?;
        self.update_trial_count(event);
        let mut annotated = AnnotatedRow {
            row,
            event,
            device_index: None,
            option_index: None,
            previous_response_visit: None,
            delivery: None,
            trial_index: self.trial_count.checked_sub(1),
            uncertain_trial_indices: Vec::new(),
        };
        if row.kind.has_device_name()
            && let Some(index) = layout
                .devices
                .iter()
                .position(|device| device.name == row.name)
        {
            annotated.device_index = Some(index);
            self.annotate_device_row(index, &mut annotated, layout);
        }
        Some(annotated)
    }

    /// Counts a new trial if `event` starts one, or belongs to a trial while none is open.
    #[inline(always)]
    fn update_trial_count(&mut self, event: LogEvent) {
        if !matches!(
            event,
            LogEvent::TrialStarted | LogEvent::ColumnEvaluated | LogEvent::TrialRecorded
        ) {
            return;
        }
        if event == LogEvent::TrialStarted || !self.is_trial_open {
            self.trial_count += 1;
        }
        self.is_trial_open = event != LogEvent::TrialRecorded;
    }

    #[inline(always)]
    fn annotate_device_row(
        &mut self,
        device_index: usize,
        row: &mut AnnotatedRow,
        layout: &SessionLayout,
    ) {
        if self.pending_deliveries.len() <= device_index {
            self.pending_deliveries
                .resize_with(layout.devices.len(), DeliveryQueue::default);
        }
        let queue = &mut self.pending_deliveries[device_index];
        match row.event {
            LogEvent::Response => self.annotate_and_track_visit(row, layout),
            LogEvent::DeliveryRequested {
                pulse_count,
                is_manual,
            } => {
                let mut delivery = Delivery {
                    index: self.delivery_count,
                    request_time: row.time,
                    request_clock: row.session_clock,
                    is_manual,
                    trial_index: None,
                    option_index: None,
                    delivered_pulse_count: 0,
                    pending_pulse_count: pulse_count,
                };
                if !is_manual {
                    delivery.trial_index = row.trial_index;
                    delivery.option_index = self.current_visit.map(|visit| visit.option_index);
                }
                row.delivery = Some(delivery);
                self.delivery_count += 1;
                // A pulse on a held output leaves no edge, so only counted pulses are awaited.
                if pulse_count > 0 && layout.are_pulses_counted(device_index) {
                    queue.0.push_back(delivery);
                }
            }
            LogEvent::Output(true) => row.delivery = queue.attribute_pulse_to_oldest(),
            LogEvent::UndeliveredPulses(count) | LogEvent::CancelledPulses(count) => {
                queue.remove_oldest_pulses(count)
            }
            LogEvent::UnknownPulses(_) => row.uncertain_trial_indices = queue.drain_trial_indices(),
            _ => {}
        }
    }

    /// Extends the current visit or starts another, if the response is on a choice option.
    #[inline(always)]
    fn annotate_and_track_visit(&mut self, row: &mut AnnotatedRow, layout: &SessionLayout) {
        row.option_index = layout
            .choice_options()
            .iter()
            .position(|name| name == row.name);
        let Some(option_index) = row.option_index else {
            return;
        };
        let first_response_clock = match self.current_visit {
            Some(visit) if visit.option_index == option_index => visit.first_response_clock,
            _ => row.session_clock,
        };
        let visit = OptionVisit {
            option_index,
            first_response_clock,
            last_response_clock: row.session_clock,
        };
        row.previous_response_visit = self.current_visit.replace(visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::DeviceDescriptor;

    #[test]
    fn cancelled_pulses_are_taken_from_the_oldest_delivery() {
        let feeder = DeviceDescriptor {
            name: "feeder".into(),
            is_food: true,
            ..DeviceDescriptor::default()
        };
        let layout = SessionLayout {
            devices: vec![feeder],
            ..SessionLayout::default()
        };
        let mut annotator = RowAnnotator::default();
        for (kind, count) in [
            (RowKind::Deliver, 2),
            (RowKind::Deliver, 3),
            (RowKind::Cancelled, 3),
        ] {
            annotator.annotate_row(&LogRow::new(kind, "feeder").with_value(count), &layout);
        }
        let pulse = LogRow::new(RowKind::Output, "feeder").with_value(true);
        let delivery = annotator
            .annotate_row(&pulse, &layout)
            .unwrap()
            .delivery
            .unwrap();
        assert_eq!((delivery.index, delivery.pending_pulse_count), (1, 2));
    }
}
