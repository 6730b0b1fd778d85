//! Combines several subjects' sessions into one series of daily means.

use crate::{ConcurrentSession, OptionPair, SubjectSeries};
use indexmap::IndexMap;
use std::collections::BTreeMap;

/// Returns one series for each group, with its mean rates and mean preference on each day.
pub fn compute_group_means(
    subjects: &[SubjectSeries<ConcurrentSession>],
) -> Vec<SubjectSeries<ConcurrentSession>> {
    let mut groups: IndexMap<_, Vec<&ConcurrentSession>> = IndexMap::new();
    for subject in subjects {
        groups
            .entry(&subject.group)
            .or_default()
            .extend(&subject.history);
    }
    let series = groups.into_iter().map(|(group, days)| SubjectSeries {
        subject: "mean".into(),
        group: group.clone(),
        history: compute_daily_means(days).collect(),
    });
    series.collect()
}

/// Returns the means of all subjects on each training day, then each group's first test.
///
/// A test is a session after a subject's last paid one. It updates no value here, because the
/// groups that were tested later did not experience it.
pub fn average_training_and_first_tests(
    subjects: &[SubjectSeries<ConcurrentSession>],
) -> SubjectSeries<ConcurrentSession> {
    let mut training = Vec::new();
    let mut tests: IndexMap<_, Vec<ConcurrentSession>> = IndexMap::new();
    for SubjectSeries { group, history, .. } in subjects {
        let Some((training_sessions, test)) = split_training_and_first_test(history) else {
            continue;
        };
        training.extend(training_sessions);
        tests.entry(group).or_default().extend(test);
    }
    let tests = tests.values().flat_map(compute_daily_means);
    SubjectSeries {
        subject: "pooled".into(),
        group: None,
        history: compute_daily_means(&training).chain(tests).collect(),
    }
}

/// Returns a subject's days up to its last paid one, and any first test with its rates removed.
/// Returns `None` if no day was paid.
pub fn split_training_and_first_test(
    history: &[ConcurrentSession],
) -> Option<(Vec<ConcurrentSession>, Vec<ConcurrentSession>)> {
    let mut last_paid_day = None;
    for session in history {
        if let Some([a, b]) = session.programmed_rates
            && a + b > 0.0
        {
            last_paid_day = last_paid_day.max(Some(session.day_number));
        }
    }
    let last_paid_day = last_paid_day?;
    let (training, mut later): (Vec<ConcurrentSession>, _) = history
        .iter()
        .partition(|session| session.day_number <= last_paid_day);
    later.retain(|session| session.response_counts.is_some());
    let mut tests = Vec::new();
    if let Some(first_test) = later.into_iter().min_by_key(|session| session.day_number) {
        tests.push(ConcurrentSession {
            programmed_rates: None,
            obtained_rates: None,
            ..first_test
        });
    }
    Some((training, tests))
}

/// Returns one session for each day of `sessions` in ascending order, with its mean rates and preference.
fn compute_daily_means<'a>(
    sessions: impl IntoIterator<Item = &'a ConcurrentSession>,
) -> impl Iterator<Item = ConcurrentSession> {
    let mut sessions_by_day: BTreeMap<_, Vec<&ConcurrentSession>> = BTreeMap::new();
    for session in sessions {
        sessions_by_day
            .entry(session.day_number)
            .or_default()
            .push(session);
    }
    sessions_by_day.into_iter().map(|(day_number, sessions)| {
        // Shares are averaged, so that a fast responder has no more weight than a slow one.
        let preferences = sessions
            .iter()
            .filter(|session| session.is_scored)
            .filter_map(|session| session.compute_preference());
        ConcurrentSession {
            day_number,
            programmed_rates: average_pairs(
                sessions
                    .iter()
                    .filter_map(|session| session.programmed_rates),
            ),
            obtained_rates: average_pairs(
                sessions.iter().filter_map(|session| session.obtained_rates),
            ),
            response_counts: average_pairs(preferences.map(|share| [share, 1.0 - share])),
            time_allocation: None,
            is_scored: true,
        }
    })
}

/// Returns the mean of each option over `pairs`, or `None` if there are none.
pub(super) fn average_pairs(pairs: impl Iterator<Item = OptionPair>) -> Option<OptionPair> {
    let mut count = 0.0;
    let mut totals = [0.0; 2];
    for [a, b] in pairs {
        count += 1.0;
        totals[0] += a;
        totals[1] += b;
    }
    if count == 0.0 {
        return None;
    }
    Some(totals.map(|total| total / count))
}
