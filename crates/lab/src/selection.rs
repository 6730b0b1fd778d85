//! The one rule for which sessions analyses score, and for how sessions are numbered.
//!
//! Pages, summaries, fits, tests and exports all read its result from [`Session::omission`] and
//! [`Session::number`]. Sessions are numbered before any is left out, so that an exclusion never
//! moves a later session.

use crate::{Histories, Session, Timestamp};
use chrono::NaiveDate;
use operant_protocol::SettingSource;
use operant_session::log::AlarmKind;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

/// The reason that analyses do not score a session. The animal still learned from it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OmissionReason {
    /// A person or a correction excluded the session.
    Excluded,
    /// The session did not end as planned, so its study runs it again.
    EndedEarly,
    /// The session that this one was yoked to did not end as planned.
    MasterEndedEarly,
    /// The yoked session did not get all of its master's reinforcers.
    MissedYokedReinforcers,
    /// This parameter, which a group or treatment sets, was changed during the session.
    ConditionChanged(String),
    /// The session is not in the study that is being analysed.
    OutsideStudy,
}

impl OmissionReason {
    /// Returns whether `operant include` makes the session scored.
    pub fn can_be_included(&self) -> bool {
        matches!(
            self,
            Self::Excluded | Self::MissedYokedReinforcers | Self::ConditionChanged(_)
        )
    }
}

impl fmt::Display for OmissionReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Excluded => formatter.write_str("excluded"),
            Self::EndedEarly => formatter.write_str("ended early"),
            Self::MasterEndedEarly => formatter.write_str("its master's session ended early"),
            Self::MissedYokedReinforcers => {
                formatter.write_str("missed some of its master's reinforcers")
            }
            Self::ConditionChanged(name) => write!(formatter, "{name} was changed as it ran"),
            Self::OutsideStudy => formatter.write_str("not in the study"),
        }
    }
}

/// Sets the omission and number of each of one subject's `sessions`, which are in the order run.
///
/// The sessions must not have been redacted.
pub(crate) fn assign_omissions_and_numbers(sessions: &mut [Session]) {
    for session in &mut *sessions {
        session.omission = find_omission(session);
    }
    number_sessions(sessions);
}

/// Scores each of `sessions` that no person excluded, unless one of them is scored already.
///
/// Someone who names only a stopped session wants its values, and they are pooled with no others.
pub fn clear_omissions_if_none_scored<'s>(sessions: impl IntoIterator<Item = &'s mut Session>) {
    let sessions = Vec::from_iter(sessions);
    if sessions.iter().any(|session| session.is_scored()) {
        return;
    }
    let mut counts = HashMap::new();
    for session in sessions {
        if session.omission != Some(OmissionReason::Excluded) {
            session.omission = None;
        }
        let key = (session.header.subject.clone(), session.phase_key);
        let count = counts.entry(key).or_insert(0);
        *count = session.number_in_phase.unwrap_or(0).max(*count + 1);
        session.number_in_phase = Some(*count);
    }
}

fn find_omission(session: &Session) -> Option<OmissionReason> {
    if session.exclusion_reason.is_some() {
        return Some(OmissionReason::Excluded);
    }
    if session.is_cut_short() {
        if session.summary.has_ended_as_planned() {
            return Some(OmissionReason::MasterEndedEarly);
        }
        return Some(OmissionReason::EndedEarly);
    }
    if session.is_included_by_decision {
        return None;
    }
    let mut alarms = session.summary.alarms.iter();
    if alarms.any(|alarm| matches!(alarm.name.parse(), Ok(AlarmKind::YokeFault))) {
        return Some(OmissionReason::MissedYokedReinforcers);
    }
    find_changed_condition(session).map(OmissionReason::ConditionChanged)
}

/// Returns a parameter of the subject's group or treatment that was changed during `session`.
fn find_changed_condition(session: &Session) -> Option<String> {
    // A log that cannot be read is reported by whatever analyses it.
    let changes = session
        .directory
        .read_applied_parameter_changes(&session.header, &session.summary)
        .ok()?;
    for change in changes {
        if is_group_or_treatment_parameter(session, &change.name) {
            return Some(change.name);
        }
    }
    None
}

fn is_group_or_treatment_parameter(session: &Session, parameter: &String) -> bool {
    // In a blind study, the result must be the same whichever group or treatment sets it.
    if let Some(blind) = session.get_blinding_mask() {
        return blind.hidden_parameters.contains(parameter);
    }
    let Some(param) = session.header.params.get(parameter) else {
        return false;
    };
    matches!(
        param.source,
        SettingSource::Group(_) | SettingSource::PhaseGroup { .. } | SettingSource::Treatment(_)
    )
}

/// Numbers one subject's `sessions`, and their trials, within each study and phase.
fn number_sessions(sessions: &mut [Session]) {
    let mut counts = HashMap::<_, PhaseCounts>::new();
    for run in sessions.chunk_by_mut(|first, second| first.phase_key == second.phase_key) {
        let counts = counts.entry(run[0].phase_key).or_default();
        for session in run {
            session.earlier_trial_count = counts.trial_count;
            session.number_in_phase = None;
            if !session.is_cut_short() {
                counts.session_count += 1;
                counts.trial_count += session.summary.trial_count;
                session.number_in_phase = Some(counts.session_count);
            }
        }
    }
}

/// The numbers of sessions and trials that a subject has had so far in one phase.
#[derive(Default)]
struct PhaseCounts {
    session_count: u32,
    trial_count: u32,
}

/// The start of a master's session, and whether it ended early.
struct MasterSession {
    zero_time: Timestamp,
    is_cut_short: bool,
}

/// Leaves out each yoked session whose master's ended early, as it ends as planned when that does.
///
/// The sessions must not have been redacted.
pub(crate) fn omit_followers_of_interrupted_masters(histories: &mut Histories) {
    let master_sessions = index_master_sessions(histories);
    if master_sessions.is_empty() {
        return;
    }
    for history in histories.values_mut() {
        for session in &mut history.sessions {
            if let Some(master) = get_master(session)
                && let Some(candidates) = master_sessions.get(&(master.to_owned(), session.date()))
            {
                let nearest = candidates
                    .iter()
                    .min_by_key(|master| (master.zero_time - session.zero_time()).abs());
                session.has_master_ended_early = nearest.is_some_and(|master| master.is_cut_short);
            }
        }
        assign_omissions_and_numbers(&mut history.sessions);
    }
}

fn get_master(session: &Session) -> Option<&str> {
    session.header.master.as_ref()?.subject.as_deref()
}

fn index_master_sessions(
    histories: &Histories,
) -> HashMap<(String, NaiveDate), Vec<MasterSession>> {
    let sessions = histories.values().flat_map(|history| &history.sessions);
    let masters: HashSet<&str> = sessions.clone().filter_map(get_master).collect();
    let mut index = HashMap::<_, Vec<_>>::new();
    for session in sessions {
        let subject = session.original_subject();
        if masters.contains(&**subject) {
            let key = (subject.to_string(), session.date());
            index.entry(key).or_default().push(MasterSession {
                zero_time: session.zero_time(),
                is_cut_short: session.is_cut_short(),
            });
        }
    }
    index
}

/// Returns the sessions of `study`, and its subjects' earlier sessions as ones that are not scored.
///
/// `sessions` must be sorted by subject and then in the order run.
pub fn select_study_and_prior_sessions(study: &str, sessions: &[Session]) -> Vec<Session> {
    let mut sample = Vec::new();
    for own in sessions.chunk_by(|first, second| first.header.subject == second.header.subject) {
        if let Some(last_index) = own.iter().rposition(|session| session.is_in_study(study)) {
            sample.extend_from_slice(&own[..=last_index]);
        }
    }
    for session in &mut sample {
        if !session.is_in_study(study) {
            session.omission = Some(OmissionReason::OutsideStudy);
            session.number_in_phase = None;
            // Without a choice it gets no day, so days count from the same point for every subject.
            Arc::make_mut(&mut session.summary).choice = None;
        }
    }
    sample
}
