//! Selects the treatment that a subject has next, and the first date on which it may.

use crate::study::{Assignment, Phase, Study, Treatments};
use crate::{HistoryView, Session};
use chrono::{Days, NaiveDate};

pub(super) struct NextTreatment<'s> {
    pub name: &'s str,
    pub needs_washout: bool,
}

/// Returns the treatment that `session` had, unless it had none or was a baseline session.
pub(crate) fn get_given_treatment(session: &Session) -> Option<&str> {
    session
        .treatment()
        .map(String::as_str)
        .filter(|&name| name != Treatments::BASELINE)
}

/// Returns the next treatment of `phase`, or `None` if every one has been given.
///
/// `counted` are those of the phase's `sessions` that count. A treatment whose session did not count
/// is given again, after its washout.
pub(super) fn select_next_treatment<'s>(
    phase: &'s Phase,
    assignment: &Assignment,
    sessions: &[&Session],
    counted: &[&Session],
) -> Option<NextTreatment<'s>> {
    let treatments = &phase.treatments;
    let count_sessions = |name: &str| {
        counted
            .iter()
            .filter(|session| get_given_treatment(session) == Some(name))
            .count()
    };
    let name = treatments
        .list_in_order(assignment)
        .into_iter()
        .find(|name| count_sessions(name) < treatments.sessions_each)?;

    let last_treated = sessions
        .iter()
        .rfind(|session| get_given_treatment(session).is_some());
    if count_sessions(name) > 0
        && last_treated.is_some_and(|session| get_given_treatment(session) == Some(name))
    {
        return Some(NextTreatment {
            name,
            needs_washout: false,
        });
    }
    let last_start = last_treated.map(|session| session.header.started_at);
    let baseline_count = counted
        .iter()
        .filter(|session| Some(session.header.started_at) > last_start)
        .count();
    if baseline_count < treatments.baseline_sessions {
        return Some(NextTreatment {
            name: Treatments::BASELINE,
            needs_washout: false,
        });
    }
    Some(NextTreatment {
        name,
        needs_washout: true,
    })
}

/// Returns the first date for a new treatment in `phase`, whichever phase gave the last one.
pub(super) fn compute_washout_end(
    study: &Study,
    phase: &Phase,
    history: HistoryView,
) -> Option<NaiveDate> {
    let last_treated = history.sessions.iter().rfind(|session| {
        session.is_in_study(&study.name) && get_given_treatment(session).is_some()
    })?;
    let mut washout_days = phase.treatments.washout_days;
    if let Some(index) = study.find_phase_index(last_treated.phase()?) {
        washout_days = washout_days.max(study.phases[index].treatments.washout_days);
    }
    if washout_days == 0 {
        return None;
    }
    Some(last_treated.date() + Days::new(u64::from(washout_days) + 1))
}
