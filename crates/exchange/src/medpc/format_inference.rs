//! Heuristics that infer how a session's arrays store events.
//!
//! The results only seed a draft profile, which the user checks against the MedState program.

use super::decimal::Decimal;
use super::packing::{EventFormat, Packing};
use super::session::MedPcSession;
use super::time_check::CodedEvent;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_board::Micros;
use std::cmp::Reverse;

/// The most common unit, with which every candidate format is decoded.
pub(super) const DEFAULT_TICK_DURATION: Micros = Micros::from_millis(10);
/// Fewer values than this show no pattern.
const MIN_TIME_COUNT: usize = 5;
/// An array of times may decrease once in this many steps.
const STEPS_PER_DECREASE: usize = 100;
/// Real codes occur at least this often, on average.
const MIN_EVENTS_PER_CODE: usize = 4;
/// Two real codes are equal at least this many times as often as two uniformly random ones.
const MIN_COINCIDENCE_RATIO: f64 = 2.0;

/// The length of each array, without its padding.
pub(super) type ArrayLengths = IndexMap<char, usize>;

/// A plausible format, and the events that it decodes.
pub(super) struct InferredFormat {
    pub format: EventFormat,
    pub events: Vec<CodedEvent>,
}

/// Returns the first of the plausible formats that decode the most events from `session`.
pub(super) fn infer_format(
    session: &MedPcSession,
    lengths: &ArrayLengths,
) -> Option<InferredFormat> {
    list_candidate_formats(lengths)
        .into_iter()
        .filter_map(|format| decode_if_plausible(session, format))
        .min_by_key(|inferred| Reverse(inferred.events.len()))
}

/// Returns the formats to try, in order of preference.
fn list_candidate_formats(lengths: &ArrayLengths) -> Vec<EventFormat> {
    let mut formats = Vec::new();
    for packing in [
        Packing::TimeDotCode,
        Packing::TimeThenCode,
        Packing::CodeThenTime,
    ] {
        for &name in lengths.keys() {
            formats.push(create_format(vec![name], packing));
        }
    }
    for pair in lengths.keys().copied().permutations(2) {
        if lengths[&pair[0]] == lengths[&pair[1]] {
            formats.push(create_format(pair, Packing::TwoArrays));
        }
    }
    for &name in lengths.keys() {
        formats.push(EventFormat {
            has_relative_times: true,
            ..create_format(vec![name], Packing::TimeDotCode)
        });
    }
    formats
}

fn create_format(array_names: Vec<char>, packing: Packing) -> EventFormat {
    EventFormat {
        array_names,
        packing,
        digit_count: packing.default_digit_count(),
        tick_duration: DEFAULT_TICK_DURATION,
        has_relative_times: false,
        skip_markers: None,
    }
}

/// Decodes `session` with `format`, and returns the result if a few codes recur as time advances.
fn decode_if_plausible(session: &MedPcSession, format: EventFormat) -> Option<InferredFormat> {
    let events = format.decode_events(session).ok()?.events;
    let code_count = events.iter().map(|event| event.code).unique().count();
    let time_count = events.iter().map(|event| event.time).dedup().count();
    let max_code_count = events.len() / MIN_EVENTS_PER_CODE;
    if !(2..=max_code_count).contains(&code_count) || time_count <= code_count * 2 {
        return None;
    }
    let is_plausible = match format.packing {
        // Any two arrays of one length can be paired, so a pair must be in perfect order.
        Packing::TwoArrays => events.is_sorted_by_key(|event| event.line_number),
        // The leading digits of plain times never decrease.
        Packing::CodeThenTime => !events.is_sorted_by_key(|event| event.code),
        // The trailing digits of plain times are uniformly distributed.
        _ => !has_uniform_codes(&events, format.digit_count),
    };
    if !is_plausible {
        return None;
    }
    Some(InferredFormat { format, events })
}

/// Returns whether the codes of `events` are spread evenly over the values that they could take.
///
/// The test is Friedman's index of coincidence: the probability that two events have the same
/// code, times the number of possible codes, is about 1 for a uniform distribution.
fn has_uniform_codes(events: &[CodedEvent], digit_count: u32) -> bool {
    let counts = events.iter().counts_by(|event| event.code);
    let scale = 10_u32.pow(digit_count);
    // A clock with a coarse resolution gives only multiples of some divisor of `scale`.
    let resolution = (1..=scale / 2)
        .rev()
        .filter(|&step| scale.is_multiple_of(step))
        .find(|&step| counts.keys().all(|code| code.is_multiple_of(step)))
        .unwrap_or(1);
    let equal_pair_count: f64 = counts.values().copied().map(count_ordered_pairs).sum();
    let coincidence_probability = equal_pair_count / count_ordered_pairs(events.len());
    coincidence_probability * f64::from(scale / resolution) < MIN_COINCIDENCE_RATIO
}

fn count_ordered_pairs(item_count: usize) -> f64 {
    (item_count * item_count.saturating_sub(1)) as f64
}

/// Returns the latest time, in ticks, in the array `name`, or `None` if it does not hold times.
///
/// An array holds times if it has more than a few positive values, which rise and are not a counter.
pub(super) fn find_latest_time(session: &MedPcSession, name: char) -> Option<f64> {
    let values = session.parse_array(name).ok()?;
    let times = values
        .into_iter()
        .map(|value| value.number)
        .filter(|&number| number > Decimal::ZERO)
        .collect_vec();
    let steps = times
        .array_windows()
        .map(|[earlier, later]| later.0 - earlier.0)
        .collect_vec();
    let decrease_count = steps.iter().filter(|&&step| step < 0).count();
    let is_counter = steps
        .iter()
        .all(|&step| step == 0 || step == Decimal::ONE.0);
    if times.len() < MIN_TIME_COUNT
        || decrease_count > steps.len() / STEPS_PER_DECREASE
        || is_counter
    {
        return None;
    }
    let latest = times.iter().max()?;
    Some(latest.0 as f64 / Decimal::ONE.0 as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::medpc::test_support::create_session;

    #[test]
    fn recurring_fractions_are_codes() {
        let session = create_session("3.001 9.002 14.001 20.001 31.002 38.001 44.001 57.002");
        let inferred = infer_format(&session, &ArrayLengths::from([('A', 8)])).unwrap();
        assert_eq!(inferred.format.packing, Packing::TimeDotCode);
        assert!(!inferred.format.has_relative_times);
    }

    #[test]
    fn a_counter_is_not_an_array_of_times() {
        assert_eq!(
            find_latest_time(&create_session("1 4 9 11 20.5"), 'A'),
            Some(20.5)
        );
        assert_eq!(find_latest_time(&create_session("1 2 3 3 4"), 'A'), None);
    }
}
