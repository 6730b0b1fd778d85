//! Decodes the time and the code of each event from a session's arrays.
//!
//! A *tick* is the profile's unit of time. All arithmetic is on integers, so that no code is lost
//! to rounding.

use super::decimal::{Decimal, DecimalParts};
use super::session::{MedPcSession, parse_array_name};
use super::time_check::{DecodedEvents, UncheckedEvent, make_profile_mismatch_error};
use anyhow::Result;
use operant_board::Micros;
use operant_formats::document::DiagnosticCollector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::ops::Range;

// How a value holds an event's time and code. Doc comments here would change the JSON schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) enum Packing {
    // The whole part is the time, and the fraction is the code.
    #[serde(rename = "time.code")]
    TimeDotCode,
    // The last digits of a whole number are the code.
    #[serde(rename = "time+code")]
    TimeThenCode,
    // The last digits of the whole part, with the fraction, are the time.
    #[serde(rename = "code+time")]
    CodeThenTime,
    // One array has the times, and another has the codes.
    #[serde(rename = "two_arrays")]
    TwoArrays,
    // Each array has the times of one kind of event, whose code is the array's position from 1.
    #[serde(rename = "times")]
    Times,
}

impl Packing {
    /// Returns the width of a value's last part, for a profile that does not set `digits`.
    pub(super) fn default_digit_count(self) -> u32 {
        if self == Self::TimeDotCode { 3 } else { 4 }
    }
}

/// How one MedState program stores its events.
#[derive(Clone, Debug)]
pub(super) struct EventFormat {
    pub array_names: Vec<char>,
    pub packing: Packing,
    /// The number of digits in the last part of a packed value.
    pub digit_count: u32,
    pub tick_duration: Micros,
    /// Whether each time counts from the previous event, and not from the session's start.
    pub has_relative_times: bool,
    pub skip_markers: Option<SkipMarkers>,
}

/// Two codes that enclose values which are not events.
#[derive(Clone, Copy, Debug)]
pub(super) struct SkipMarkers {
    pub opening_code: u32,
    pub closing_code: u32,
}

/// An array value, split into its time and its code.
struct SplitValue {
    ticks: Decimal,
    /// The code; `None` if that part of the value is not a whole number.
    code: Option<u32>,
    line_number: usize,
}

impl EventFormat {
    /// Returns the events of `session`, ordered by time and, within a tick, as they were saved.
    ///
    /// Fails if an array is missing or invalid, or if its values do not fit this format.
    pub(super) fn decode_events(&self, session: &MedPcSession) -> Result<DecodedEvents> {
        let mut decoded = DecodedEvents::default();
        if self.packing == Packing::TwoArrays {
            decoded.add_array(session, &self.decode_array_pair(session)?)?;
        } else {
            for (&name, array_position) in self.array_names.iter().zip(1..) {
                let values = session.parse_array(name)?.into_iter().map(|value| {
                    let (ticks, code) = self.split_value(value.number, array_position);
                    SplitValue {
                        ticks,
                        code,
                        line_number: value.line_number,
                    }
                });
                decoded.add_array(session, &self.convert_to_events(session, values)?)?;
            }
        }
        decoded.events.sort_by_key(|event| event.time);
        Ok(decoded)
    }

    /// Decodes an array of times and an array of codes. Fails if their lengths differ.
    fn decode_array_pair(&self, session: &MedPcSession) -> Result<Vec<UncheckedEvent>> {
        let times = session.parse_array(self.array_names[0])?;
        let codes = session.parse_array(self.array_names[1])?;
        // Times that are all zero were removed as padding.
        if times.len() != codes.len() && !times.is_empty() {
            let message = format!("there are {} times but {} codes", times.len(), codes.len());
            return Err(session.make_error(session.line_number, message));
        }
        let padded_times = times
            .iter()
            .map(|time| time.number)
            .chain(std::iter::repeat(Decimal::ZERO));
        let values = padded_times.zip(codes).map(|(ticks, code)| SplitValue {
            ticks,
            code: code.number.to_u32(),
            line_number: code.line_number,
        });
        self.convert_to_events(session, values)
    }

    /// Returns the ticks and the code in `value`. Both are zero if the value is not an event.
    fn split_value(&self, value: Decimal, array_position: u32) -> (Decimal, Option<u32>) {
        // A negative number is a marker, such as a program writes at the start of an array.
        if value < Decimal::ZERO {
            return (Decimal::ZERO, Some(0));
        }
        let DecimalParts { whole, billionths } = value.split();
        let scale = 10_i64.pow(self.digit_count);
        match self.packing {
            Packing::TimeDotCode => {
                let code_step = Decimal::ONE.0 as i64 / scale;
                let code = to_exact_code(billionths / code_step, billionths % code_step);
                (Decimal::from_parts(whole, 0), code)
            }
            Packing::TimeThenCode => {
                let code = to_exact_code(whole % scale, billionths);
                (Decimal::from_parts(whole / scale, 0), code)
            }
            Packing::CodeThenTime => {
                let code = to_exact_code(whole - whole % scale, 0);
                (Decimal::from_parts(whole % scale, billionths), code)
            }
            // An array with an element for each trial has 0 where nothing happened.
            _ if value == Decimal::ZERO && !self.has_relative_times => (value, Some(0)),
            Packing::TwoArrays | Packing::Times => (value, Some(array_position)),
        }
    }

    /// Converts ticks to microseconds from the start, and drops the values that are not events.
    fn convert_to_events(
        &self,
        session: &MedPcSession,
        mut values: impl Iterator<Item = SplitValue>,
    ) -> Result<Vec<UncheckedEvent>> {
        let mut events = Vec::with_capacity(values.size_hint().0);
        let mut origin_us = 0;
        while let Some(SplitValue {
            ticks,
            code,
            line_number,
        }) = values.next()
        {
            let Some(code) = code else {
                let reason = "a value here does not hold a whole code";
                return Err(make_profile_mismatch_error(session, line_number, reason));
            };
            if ticks == Decimal::ZERO && code == 0 {
                continue;
            }
            let time_us = self
                .convert_to_microseconds(ticks)
                .saturating_add(origin_us);
            if self.has_relative_times {
                origin_us = time_us;
            }
            events.push(UncheckedEvent {
                time_us,
                code,
                line_number,
            });

            if let Some(SkipMarkers {
                opening_code,
                closing_code,
            }) = self.skip_markers
                && code == opening_code
            {
                // The search consumes the values up to and including the closing code.
                let is_closed = values.any(|value| value.code == Some(closing_code));
                if !is_closed {
                    let message = format!("no code {closing_code} follows this {code}");
                    return Err(session.make_error(line_number, message));
                }
            }
        }
        Ok(events)
    }

    /// Returns `ticks` rounded to whole microseconds, saturating on overflow.
    #[inline]
    fn convert_to_microseconds(&self, ticks: Decimal) -> i64 {
        let tick_us = self.tick_duration.0 as i64;
        let DecimalParts { whole, billionths } = ticks.split();
        let fraction_us =
            Decimal(i128::from(billionths) * i128::from(tick_us) + Decimal::ONE.0 / 2);
        whole
            .saturating_mul(tick_us)
            .saturating_add(fraction_us.split().whole)
    }

    /// Parses a code as a profile writes it, or reports at `span` that this format cannot hold it.
    pub(super) fn parse_code(
        &self,
        text: &str,
        span: Range<usize>,
        diagnostics: &mut DiagnosticCollector,
    ) -> Option<u32> {
        let scale = 10_u32.pow(self.digit_count);
        let number = text.parse::<u32>().ok().filter(|&code| code > 0);
        let (code, requirement) = match self.packing {
            Packing::Times => (
                self.find_array_position(text),
                "one of the letters in `array`".into(),
            ),
            Packing::TwoArrays => (number, "a whole number from 1".into()),
            Packing::CodeThenTime => (
                number.filter(|code| code % scale == 0),
                format!("a multiple of {scale}"),
            ),
            Packing::TimeDotCode | Packing::TimeThenCode => (
                number.filter(|&code| code < scale),
                format!("from 1 to {}", scale - 1),
            ),
        };
        if code.is_none() {
            diagnostics.add_error(span, format!("with this packing, a code is {requirement}"));
        }
        code
    }

    /// Returns the position, counted from 1, of the array that `text` names.
    fn find_array_position(&self, text: &str) -> Option<u32> {
        let name = parse_array_name(text)?;
        let index = self
            .array_names
            .iter()
            .position(|&candidate| candidate == name)?;
        Some(index as u32 + 1)
    }
}

/// Returns `number` as a code, or `None` if it is out of range or left a `remainder`.
fn to_exact_code(number: i64, remainder: i64) -> Option<u32> {
    if remainder != 0 {
        return None;
    }
    number.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::medpc::test_support::create_session;

    fn create_format(packing: Packing) -> EventFormat {
        EventFormat {
            array_names: vec!['A'],
            packing,
            digit_count: packing.default_digit_count(),
            tick_duration: Micros(10),
            has_relative_times: false,
            skip_markers: None,
        }
    }

    fn decode_times_and_codes(format: &EventFormat, values: &str) -> Vec<(u64, u32)> {
        let events = format
            .decode_events(&create_session(values))
            .unwrap()
            .events;
        events
            .iter()
            .map(|event| (event.time.0, event.code))
            .collect()
    }

    #[test]
    fn each_packing_gives_its_time_and_code() {
        for (packing, value, expected) in [
            (Packing::TimeDotCode, "12.049", (120, 49)),
            (Packing::TimeThenCode, "120049", (120, 49)),
            (Packing::CodeThenTime, "30012.5", (125, 30_000)),
            (Packing::Times, "12.5", (125, 1)),
        ] {
            assert_eq!(
                decode_times_and_codes(&create_format(packing), value),
                [expected]
            );
        }
    }

    #[test]
    fn skipped_values_do_not_advance_relative_times() {
        let format = EventFormat {
            has_relative_times: true,
            skip_markers: Some(SkipMarkers {
                opening_code: 8,
                closing_code: 9,
            }),
            ..create_format(Packing::TimeDotCode)
        };
        let events = decode_times_and_codes(&format, "1.001 2.008 50.002 60.009 3.001");
        assert_eq!(events, [(10, 1), (30, 8), (60, 1)]);
    }
}
