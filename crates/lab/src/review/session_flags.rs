//! The rules that flag a session, most of which compare it with the subject's baseline.

mod last_entry;

use super::flags::{Finding, FlagKind, compute_median};
use super::subject_day::SubjectDay;
use crate::Session;
use chrono::NaiveTime;
use itertools::Itertools;
use last_entry::ActivityAfterLastHeadEntry;
use operant_protocol::engine::EndReason;
use operant_protocol::{DeviceKind, format_count};
use operant_session::log::{AlarmKind, AlarmRecord, format_elapsed_time};

const MIN_BASELINE_LENGTH: usize = 3;
const MAX_BASELINE_LENGTH: usize = 10;
/// A rate is flagged if it differs from its baseline by both this factor and the deviations below.
const RATE_FACTOR_LIMIT: f64 = 2.0;
const RATE_DEVIATION_LIMIT: f64 = 4.0;
/// The ratio of a normal distribution's standard deviation to its median absolute deviation.
const MAD_SCALE: f64 = 1.4826;
/// Fewer pellets than this are no evidence about the feeder or the magazine.
const MIN_PELLETS_FOR_FEEDER_CHECK: u32 = 10;
/// An input with this many responses in every baseline session is expected to have some.
const ACTIVE_INPUT_RESPONSE_THRESHOLD: u32 = 50;
/// This many responses elsewhere show that an animal with no head entry was still active.
const MIN_OTHER_RESPONSE_COUNT: u32 = 20;
/// An active animal that leaves a pellet for this long has stopped using the magazine.
const UNCOLLECTED_PELLET_THRESHOLD_S: f64 = 600.0;
/// Fewer responses than this on a little-used input are no evidence that the animal was active.
const LOW_USE_INPUT_ACTIVITY_THRESHOLD: u32 = 5;
/// A pump is judged only if it gave this many infusions in every baseline session.
const MIN_INFUSIONS_FOR_PUMP_CHECK: u32 = 10;
/// An infusion rate is flagged if it is below the lowest in the baseline divided by this.
const INFUSION_RATE_FACTOR_LIMIT: f64 = 3.0;
const MAX_START_OFFSET_HOURS: f64 = 2.0;

/// Returns what is wrong with `session`, given the subject's sessions on earlier dates.
pub(super) fn list_findings(session: &Session, earlier_sessions: &[Session]) -> Vec<Finding> {
    let baseline = select_baseline(session, earlier_sessions);
    let findings = [
        check_feeding(session, &baseline).or_else(|| check_stalled_collection(session)),
        check_pumps(session, &baseline),
        check_unresponsive_inputs(session, &baseline),
        check_interruptions(session),
        check_response_rate(session, &baseline),
        check_measures(session),
        check_alarms(session),
    ];
    findings.into_iter().flatten().collect()
}

/// Returns whether any of the day's sessions has too few comparable earlier ones.
pub(super) fn lacks_baseline(day: &SubjectDay) -> bool {
    let earlier_sessions = day.get_earlier_sessions();
    day.get_day_sessions()
        .iter()
        .any(|session| select_baseline(session, earlier_sessions).is_empty())
}

/// Returns the latest complete sessions of the phase or, if those are too few, of the protocol.
fn select_baseline<'h>(session: &Session, earlier_sessions: &'h [Session]) -> Vec<&'h Session> {
    let same_protocol: Vec<&Session> = earlier_sessions
        .iter()
        .rev()
        .filter(|earlier| earlier.has_same_protocol(session) && earlier.is_complete_and_included())
        .take(MAX_BASELINE_LENGTH)
        .collect();
    let mut same_phase = same_protocol.clone();
    same_phase.retain(|earlier| earlier.phase() == session.phase());
    if same_phase.len() >= MIN_BASELINE_LENGTH {
        same_phase
    } else if same_protocol.len() >= MIN_BASELINE_LENGTH {
        same_protocol
    } else {
        Vec::new()
    }
}

/// Returns the names of the inputs at which food is collected.
fn list_magazines(session: &Session) -> Vec<&String> {
    let mut magazines = Vec::new();
    for device in &session.header.layout.devices {
        if device.is_food
            && let Some(magazine) = &device.collected_at
            && !magazines.contains(&magazine)
        {
            magazines.push(magazine);
        }
    }
    magazines
}

/// The head entries and pellets of one session.
#[derive(Clone, Copy)]
struct FoodCollection {
    entry_count: u32,
    pellet_count: u32,
}

impl FoodCollection {
    /// Returns `None` if `session` has no magazine, or too few pellets.
    fn from_session(session: &Session) -> Option<Self> {
        let summary = &session.summary;
        let mut entry_counts = Vec::new();
        for magazine in list_magazines(session) {
            if let Some(&count) = summary.responses.get(magazine) {
                entry_counts.push(count);
            }
        }
        if entry_counts.is_empty() || summary.pellet_count < MIN_PELLETS_FOR_FEEDER_CHECK {
            return None;
        }
        Some(Self {
            entry_count: entry_counts.iter().sum(),
            pellet_count: summary.pellet_count,
        })
    }

    fn compute_entries_per_pellet(self) -> f64 {
        f64::from(self.entry_count) / f64::from(self.pellet_count)
    }
}

fn find_alarm(session: &Session, alarm: AlarmKind) -> Option<&AlarmRecord> {
    session
        .summary
        .alarms
        .iter()
        .find(|raised| raised.name.parse() == Ok(alarm))
}

fn describe_alarm(raised: &AlarmRecord) -> String {
    format!(
        "{}, at {}",
        raised.detail,
        format_elapsed_time(raised.time_s)
    )
}

fn check_feeding(session: &Session, baseline: &[&Session]) -> Option<Finding> {
    if let Some(raised) = find_alarm(session, AlarmKind::UnconfirmedDelivery) {
        return Some(Finding::new(FlagKind::Jam, describe_alarm(raised)));
    }
    let collection = FoodCollection::from_session(session)?;
    let FoodCollection {
        entry_count,
        pellet_count,
    } = collection;
    if entry_count == 0 {
        let magazines = list_magazines(session).iter().join(" or ");
        let detail = format!("no entry at {magazines} for {pellet_count} pellets");
        return Some(Finding::new(FlagKind::DeadBeam, detail));
    }

    let mut baseline_ratios = Vec::new();
    for earlier in baseline {
        if let Some(earlier_collection) = FoodCollection::from_session(earlier) {
            baseline_ratios.push(earlier_collection.compute_entries_per_pellet());
        }
    }
    let usual_ratio = compute_median(baseline_ratios);
    // The ratio is capped at 1, because an animal can learn not to check an empty magazine.
    let has_few_entries = usual_ratio
        .is_some_and(|usual| collection.compute_entries_per_pellet() < usual.min(1.0) / 3.0);
    if !has_few_entries && find_alarm(session, AlarmKind::UncollectedDelivery).is_none() {
        return None;
    }
    let entry_noun = if entry_count == 1 { "entry" } else { "entries" };
    let mut detail = format!("{entry_count} head {entry_noun} for {pellet_count} pellets");
    if let Some(usual) = usual_ratio {
        detail += &format!(", where {:.0} is usual", usual * f64::from(pellet_count));
    }
    detail += "; check the feeder, then the beam";
    Some(Finding::new(FlagKind::Jam, detail))
}

/// Flags an animal that responded elsewhere while a pellet stayed uncollected.
///
/// Where a head entry starts each trial, as in the five-choice task, a fault also stops the pellets.
/// The session then has too few of them, or too normal a ratio, for [`check_feeding`].
fn check_stalled_collection(session: &Session) -> Option<Finding> {
    let summary = &session.summary;
    let magazines = list_magazines(session);
    let mut entry_counts = Vec::new();
    let mut other_count = 0;
    for (input, &count) in &summary.responses {
        if magazines.contains(&input) {
            entry_counts.push(count);
        } else {
            other_count += count;
        }
    }
    if entry_counts.is_empty()
        || summary.pellet_count == 0
        || other_count < MIN_OTHER_RESPONSE_COUNT
    {
        return None;
    }
    if entry_counts.iter().all(|&count| count == 0) {
        let detail = format!(
            "no entry at {} for {}, despite {other_count} other responses",
            magazines.iter().join(" or "),
            format_count(summary.pellet_count, "pellet")
        );
        return Some(Finding::new(FlagKind::DeadBeam, detail));
    }

    // Only a session whose trials can have stalled is worth the cost of reading its log.
    if summary.trial_count == 0
        || summary.ending != Some(EndReason::Time)
        || summary.duration_s < UNCOLLECTED_PELLET_THRESHOLD_S
    {
        return None;
    }
    // An unreadable log is reported by the session's own page, and by `operant verify`.
    let after_entry = ActivityAfterLastHeadEntry::read(session, &magazines).ok()?;
    let pellet_s = after_entry.first_pellet_s?;
    if summary.duration_s - pellet_s < UNCOLLECTED_PELLET_THRESHOLD_S
        || after_entry.response_count < MIN_OTHER_RESPONSE_COUNT
    {
        return None;
    }
    let detail = format!(
        "no head entry after the pellet at {}, despite {} other responses; check the feeder, then the beam",
        format_elapsed_time(pellet_s),
        after_entry.response_count
    );
    Some(Finding::new(FlagKind::Jam, detail))
}

/// Flags a pump whose infusion rate fell far below that of every comparable session.
///
/// A blocked line leaves the pump running, so its only sign is that responding extinguishes.
fn check_pumps(session: &Session, baseline: &[&Session]) -> Option<Finding> {
    // A yoked subject's rate is its master's, and a treatment is expected to change the rate.
    if session.header.master.is_some() || session.treatment().is_some() {
        return None;
    }
    for (pump, given) in &session.summary.delivery_totals {
        // Without any infusion, the animal had no chance to detect a blocked line.
        if given.kind != DeviceKind::Pump
            || given.pulse_count == 0
            || !session.summary.has_ended_as_planned()
        {
            continue;
        }
        let Some(lowest_rate) = find_lowest_infusion_rate(
            pump,
            &select_baseline_with_same_parameters(session, baseline),
        ) else {
            continue;
        };
        let rate = compute_hourly_rate(given.pulse_count, session);
        if rate < lowest_rate / INFUSION_RATE_FACTOR_LIMIT {
            let detail = format!(
                "{rate:.1} infusions an hour from {pump}, which usually gives {lowest_rate:.1} or more; check its line and the catheter"
            );
            return Some(Finding::new(FlagKind::Jam, detail));
        }
    }
    None
}

/// Returns the lowest hourly rate of `pump` in `sessions`, unless any has too few infusions.
fn find_lowest_infusion_rate(pump: &str, sessions: &[&Session]) -> Option<f64> {
    let mut rates = Vec::new();
    for session in sessions {
        let count = session.summary.delivery_totals.get(pump)?.pulse_count;
        if count < MIN_INFUSIONS_FOR_PUMP_CHECK {
            return None;
        }
        rates.push(compute_hourly_rate(count, session));
    }
    rates.into_iter().reduce(f64::min)
}

fn compute_hourly_rate(count: u32, session: &Session) -> f64 {
    f64::from(count) * 3600.0 / session.summary.duration_s
}

/// Returns the part of `baseline` that has the parameters of `session`, or none if that is too few.
fn select_baseline_with_same_parameters<'h>(
    session: &Session,
    baseline: &[&'h Session],
) -> Vec<&'h Session> {
    let mut comparable = baseline.to_vec();
    comparable.retain(|earlier| earlier.header.params == session.header.params);
    if comparable.len() < MIN_BASELINE_LENGTH {
        comparable.clear();
    }
    comparable
}

/// Returns the lowest count of responses on `input` in any of `sessions`.
fn find_minimum_response_count(input: &str, sessions: &[&Session]) -> u32 {
    let counts = sessions
        .iter()
        .map(|session| session.summary.responses.get(input).copied().unwrap_or(0));
    counts.min().unwrap_or(0)
}

/// Returns whether any input had many responses, or a lever had at least its usual few.
///
/// In self-administration, an inactive lever's few presses are the only other sign of activity.
fn has_active_input(session: &Session, comparable: &[&Session]) -> bool {
    for (input, &count) in &session.summary.responses {
        let is_usual = count >= LOW_USE_INPUT_ACTIVITY_THRESHOLD
            && !session.header.layout.is_magazine(input)
            && count >= find_minimum_response_count(input, comparable);
        if count >= ACTIVE_INPUT_RESPONSE_THRESHOLD || is_usual {
            return true;
        }
    }
    false
}

/// Flags an input that had no response although it usually has many, while another was active.
fn check_unresponsive_inputs(session: &Session, baseline: &[&Session]) -> Option<Finding> {
    let responses = &session.summary.responses;
    // Other parameters may have put the input out of use.
    let comparable = select_baseline_with_same_parameters(session, baseline);
    if comparable.is_empty() || !has_active_input(session, &comparable) {
        return None;
    }

    let magazines = list_magazines(session);
    for (input, &count) in responses {
        if count > 0 || magazines.contains(&input) {
            continue;
        }
        let minimum_count = find_minimum_response_count(input, &comparable);
        if minimum_count >= ACTIVE_INPUT_RESPONSE_THRESHOLD {
            let detail =
                format!("no response on {input}, which usually has {minimum_count} or more");
            return Some(Finding::new(FlagKind::DeadBeam, detail));
        }
    }
    None
}

fn check_interruptions(session: &Session) -> Option<Finding> {
    let summary = &session.summary;
    let mut details = Vec::new();
    if !summary.has_ended_as_planned() {
        details.push(format!(
            "{} after {}",
            summary.describe_ending(),
            format_elapsed_time(summary.duration_s)
        ));
    }
    if session.has_master_ended_early {
        details.push("its master's session ended early".to_owned());
    }
    if let Some(fault) = &summary.fault {
        details.push(fault.clone());
    }
    if let Some(gap) = summary.gaps.first() {
        let mut detail = format!(
            "a gap at {} ({})",
            format_elapsed_time(gap.start_time_s),
            gap.cause
        );
        if summary.gaps.len() > 1 {
            detail += &format!(", of {} in all", summary.gaps.len());
        }
        details.push(detail);
    }
    for (device, &count) in &summary.undelivered_pulses {
        if count > 0 {
            details.push(format!("{count} undelivered from {device}"));
        }
    }
    Finding::from_details(FlagKind::Interrupted, &details)
}

fn check_response_rate(session: &Session, baseline: &[&Session]) -> Option<Finding> {
    let rate = session.compute_response_rate()?;
    // Adding 1 keeps a small change in a rate near zero from being a large ratio.
    let log_rates: Vec<f64> = baseline
        .iter()
        .filter_map(|earlier| earlier.compute_response_rate())
        .map(f64::ln_1p)
        .collect();
    let log_median = compute_median(log_rates.clone())?;
    let deviations = log_rates
        .iter()
        .map(|log_rate| (log_rate - log_median).abs());
    let robust_deviation = MAD_SCALE * compute_median(deviations.collect())?;
    let limit = RATE_FACTOR_LIMIT
        .ln()
        .max(RATE_DEVIATION_LIMIT * robust_deviation);
    if (rate.ln_1p() - log_median).abs() > limit {
        let usual_rate = log_median.exp_m1();
        let direction = if rate < usual_rate { "down" } else { "up" };
        let detail = format!("{direction} to {rate:.1} a minute, from a usual {usual_rate:.1}");
        return Some(Finding::new(FlagKind::Responding, detail));
    }
    None
}

/// Flags the measures that are outside the limits that the protocol gives them.
fn check_measures(session: &Session) -> Option<Finding> {
    let definitions = session.resolve_definitions();
    let mut details = Vec::new();
    for (name, measure) in &definitions.measures {
        if measure.review_flag_thresholds == [None; 2] {
            continue;
        }
        let Some(value) = session.evaluate_measure(name, &definitions) else {
            continue;
        };
        let violation = match measure.review_flag_thresholds {
            [Some(lower_limit), _] if value < lower_limit => format!("below {lower_limit}"),
            [_, Some(upper_limit)] if value > upper_limit => format!("above {upper_limit}"),
            _ => continue,
        };
        let rounded_value = (value * 1e3).round() / 1e3;
        details.push(format!(
            "{} was {rounded_value}, {violation}",
            measure.label
        ));
    }
    Finding::from_details(FlagKind::Measure, &details)
}

/// Flags the first alarm of each kind that [`check_feeding`] does not account for.
fn check_alarms(session: &Session) -> Option<Finding> {
    let mut details = Vec::new();
    for raised in session
        .summary
        .alarms
        .iter()
        .unique_by(|raised| &raised.name)
    {
        let is_accounted_for = match raised.name.parse() {
            Ok(AlarmKind::UnconfirmedDelivery) => true,
            Ok(AlarmKind::UncollectedDelivery) => FoodCollection::from_session(session).is_some(),
            _ => false,
        };
        if !is_accounted_for {
            details.push(describe_alarm(raised));
        }
    }
    Finding::from_details(FlagKind::Alarm, &details)
}

/// Flags a start that is far from the first start on at least half of the latest days.
pub(super) fn check_start_time(session: &Session, earlier_sessions: &[Session]) -> Option<Finding> {
    let start_time = session.header.started_at.time();
    let days = earlier_sessions.chunk_by(|first, second| first.date() == second.date());
    let mut offsets = Vec::new();
    for sessions in days.rev().take(MAX_BASELINE_LENGTH) {
        let earlier_time = sessions[0].header.started_at.time();
        offsets.push((compute_offset_hours(start_time, earlier_time), earlier_time));
    }
    if offsets.len() < MIN_BASELINE_LENGTH {
        return None;
    }
    offsets.sort_by(|first, second| first.0.total_cmp(&second.0));
    let (median_hours, usual_time) = offsets[offsets.len() / 2];
    if median_hours <= MAX_START_OFFSET_HOURS {
        return None;
    }
    let detail = format!(
        "began at {}, not about {}",
        start_time.format("%H:%M"),
        usual_time.format("%H:%M")
    );
    Some(Finding::new(FlagKind::Hour, detail))
}

/// Returns the shorter interval between two times of day, which may span midnight.
fn compute_offset_hours(first: NaiveTime, second: NaiveTime) -> f64 {
    let hours = (first - second).as_seconds_f64().abs() / 3600.0;
    hours.min(24.0 - hours)
}
