//! Converts a session's coded events into the rows of a log.
//!
//! The log has exactly one `end` row, and each earned reinforcer follows the response that earned it.

use super::codes::{CodeMeaning, ReinforcerCause};
use super::profile::Profile;
use super::session::MedPcSession;
use super::time_check::CodedEvent;
use super::trials::TrialTracker;
use anyhow::Result;
use operant_board::Micros;
use operant_protocol::engine::EndReason;
use operant_session::log::{LogRow, MANUAL_DELIVERY_DETAIL, RowKind, UNDEFINED_CODE_MARK_NAME};
use std::collections::HashMap;

impl Profile {
    /// Returns the log of `session`: a row for each of `notes`, and then the rows of `events`.
    ///
    /// Fails if a reinforcer contradicts its code's `earned_by` or `continues`.
    pub(super) fn build_log_rows<'a>(
        &'a self,
        session: &MedPcSession,
        events: &[CodedEvent],
        notes: &'a [String],
    ) -> Result<Vec<LogRow<'a>>> {
        let events = self.order_responses_before_reinforcers(events);
        let mut builder = LogBuilder {
            session,
            choice_options: self.layout.choice_options(),
            rows: Vec::with_capacity(events.len() * 3 / 2),
            last_choice: None,
            last_delivery_indices: HashMap::new(),
            has_ended: false,
        };
        for note in notes {
            builder
                .rows
                .push(LogRow::new(RowKind::Note, "").with_detail(note));
        }

        let mut trials = TrialTracker::new(&self.trials);
        for (index, event) in events.iter().enumerate() {
            let meanings = self.get_meanings(event.code);
            if !builder.has_ended {
                if meanings.contains(&CodeMeaning::SessionEnd) {
                    trials.handle_session_end(&events, index, &mut builder.rows);
                } else {
                    trials.handle_event(&events, index, &mut builder.rows);
                }
            }
            builder.add_event(event, meanings)?;
        }

        if !builder.has_ended {
            let mut end_time = session.duration().unwrap_or(Micros::ZERO);
            if let Some(last_event) = events.last() {
                end_time = end_time.max(last_event.time);
            }
            trials.close_trial(&events, end_time, &mut builder.rows);
            builder.add_end(end_time);
        }
        Ok(builder.rows)
    }

    /// Returns `events` with each reinforcer moved after the response that earned it on its tick.
    ///
    /// A program may record the reinforcer first, but a log credits it to the preceding response.
    fn order_responses_before_reinforcers(&self, events: &[CodedEvent]) -> Vec<CodedEvent> {
        let mut ordered = events.to_vec();
        for tick in ordered.chunk_by_mut(|first, second| first.time == second.time) {
            if tick.len() > 1 && self.has_response_after_reinforcer(tick) {
                self.reorder_tick(tick);
            }
        }
        ordered
    }

    fn has_response_after_reinforcer(&self, tick: &[CodedEvent]) -> bool {
        let mut has_reinforcer = false;
        for event in tick {
            match self.get_meanings(event.code).first() {
                Some(CodeMeaning::Reinforcer(..)) => has_reinforcer = true,
                Some(CodeMeaning::Response(_)) if has_reinforcer => return true,
                _ => {}
            }
        }
        false
    }

    /// Moves each reinforcer in `tick` to just after the next response that can have earned it.
    fn reorder_tick(&self, tick: &mut [CodedEvent]) {
        let mut keyed_events = Vec::new();
        let mut next_response_by_device = HashMap::new();
        let mut next_response = None;
        for (index, event) in tick.iter().enumerate().rev() {
            let earning_response = match self.get_meanings(event.code).first() {
                Some(CodeMeaning::Response(device)) => {
                    next_response_by_device.insert(device, index);
                    next_response = Some(index);
                    None
                }
                Some(CodeMeaning::Reinforcer(_, cause)) => match cause {
                    ReinforcerCause::EarnedBy(device) => {
                        next_response_by_device.get(device).copied()
                    }
                    ReinforcerCause::Unspecified | ReinforcerCause::Continuation => next_response,
                    ReinforcerCause::Free => None,
                },
                _ => None,
            };
            // A moved reinforcer takes its response's index, and sorts after that response.
            let sort_key = (
                earning_response.unwrap_or(index),
                earning_response.is_some(),
                index,
            );
            keyed_events.push((sort_key, *event));
        }
        keyed_events.sort_by_key(|(sort_key, _)| *sort_key);
        for (slot, (_, event)) in tick.iter_mut().zip(keyed_events) {
            *slot = event;
        }
    }
}

/// The rows of a log so far, and the state that the next event depends on.
struct LogBuilder<'a, 'session> {
    session: &'session MedPcSession,
    choice_options: &'a [String],
    rows: Vec<LogRow<'a>>,
    /// The one of `choice_options` that had the latest response.
    last_choice: Option<&'a String>,
    /// The index in `rows` of each dispenser's latest `deliver` row.
    last_delivery_indices: HashMap<&'a str, usize>,
    has_ended: bool,
}

impl<'a> LogBuilder<'a, '_> {
    fn add_event(&mut self, event: &CodedEvent, meanings: &'a [CodeMeaning]) -> Result<()> {
        let time = event.time;
        let is_repeated_end = self.has_ended && meanings == [CodeMeaning::SessionEnd];
        if meanings.is_empty() || is_repeated_end {
            let mark = LogRow::new(RowKind::Mark, UNDEFINED_CODE_MARK_NAME);
            self.add_row(time, mark.with_value(event.code));
        }
        for meaning in meanings {
            match meaning {
                CodeMeaning::Response(device) => {
                    if self.choice_options.contains(device) {
                        self.last_choice = Some(device);
                    }
                    self.add_row(time, LogRow::new(RowKind::Input, device).with_value(true));
                }
                CodeMeaning::Release(device) => {
                    self.add_row(time, LogRow::new(RowKind::Input, device).with_value(false))
                }
                CodeMeaning::OutputOn(device) => {
                    self.add_row(time, LogRow::new(RowKind::Output, device).with_value(true))
                }
                CodeMeaning::OutputOff(device) => {
                    self.add_row(time, LogRow::new(RowKind::Output, device).with_value(false))
                }
                CodeMeaning::Reinforcer(dispenser, cause) => {
                    if *cause == ReinforcerCause::Continuation {
                        self.extend_delivery(event, dispenser)?;
                    } else {
                        self.add_delivery(event, dispenser, cause)?;
                    }
                    self.add_row(time, LogRow::new(RowKind::Output, dispenser).with_value(1));
                }
                CodeMeaning::StateEntered(state) => {
                    self.add_row(time, LogRow::new(RowKind::State, state))
                }
                CodeMeaning::SessionEnd if self.has_ended => {}
                CodeMeaning::SessionEnd => self.add_end(time),
            }
        }
        Ok(())
    }

    /// Adds a delivery of one pulse. Fails if `cause` names an option that was not the last choice.
    fn add_delivery(
        &mut self,
        event: &CodedEvent,
        dispenser: &'a str,
        cause: &ReinforcerCause,
    ) -> Result<()> {
        if let ReinforcerCause::EarnedBy(device) = cause
            && self.choice_options.contains(device)
            && self.last_choice != Some(device)
        {
            let message = format!(
                "code {} is earned by {device}, but the last choice before it was not that; check \
                 the profile's `earned_by`",
                event.code
            );
            return Err(self.session.make_error(event.line_number, message));
        }
        let detail = if *cause == ReinforcerCause::Free {
            MANUAL_DELIVERY_DETAIL
        } else {
            ""
        };
        self.last_delivery_indices
            .insert(dispenser, self.rows.len());
        let row = LogRow::new(RowKind::Deliver, dispenser);
        self.add_row(event.time, row.with_value(1).with_detail(detail));
        Ok(())
    }

    /// Adds one pulse to the latest delivery of `dispenser`. Fails if there is none.
    fn extend_delivery(&mut self, event: &CodedEvent, dispenser: &str) -> Result<()> {
        let Some(&index) = self.last_delivery_indices.get(dispenser) else {
            let message = format!("code {} continues no reinforcer", event.code);
            return Err(self.session.make_error(event.line_number, message));
        };
        let delivery = &mut self.rows[index];
        *delivery = delivery.with_value(delivery.value_as_count() + 1);
        Ok(())
    }

    fn add_end(&mut self, time: Micros) {
        self.add_row(
            time,
            LogRow::new(RowKind::End, EndReason::Finished.as_str()),
        );
        self.has_ended = true;
    }

    #[inline]
    fn add_row(&mut self, time: Micros, row: LogRow<'a>) {
        self.rows.push(row.with_times(time, time));
    }
}

#[cfg(test)]
mod tests {
    use super::RowKind::*;
    use crate::medpc::test_support::{create_session, parse_profile};

    #[test]
    fn a_reinforcer_follows_its_response_and_counts_its_pulses() {
        let profile = parse_profile(
            "[codes]\n1 = { response = \"lever\" }\n2 = { reinforcer = \"feeder\" }\n\
             3 = { reinforcer = \"feeder\", continues = true }",
        );
        let session = create_session("5.002 5.001 6.003 7.009");
        let events = profile.format.decode_events(&session).unwrap().events;
        let rows = profile.build_log_rows(&session, &events, &[]).unwrap();
        let kinds: Vec<_> = rows.iter().map(|row| row.kind).collect();
        assert_eq!(kinds, [Input, Deliver, Output, Output, Mark, End]);
        assert_eq!(rows[1].value, Some(2.0));
    }
}
