//! Decides which dates have a page.

use chrono::NaiveDate;
use operant_lab::review::{FlagKind, Reviewer};
use operant_lab::{Dataset, Session};
use rayon::prelude::*;
use std::collections::BTreeSet;

/// The limit on consecutive pages without a session, so that an abandoned study stops adding them.
const MAX_CONSECUTIVE_EMPTY_DAYS: usize = 7;

/// Returns the reviewer's dates, and those soon after a session on which every due one was missed.
pub(super) fn list_page_dates(
    dataset: &Dataset,
    reviewer: &Reviewer,
    today: NaiveDate,
) -> BTreeSet<NaiveDate> {
    let session_dates: BTreeSet<_> = dataset.iter_sessions().map(Session::date).collect();
    let mut empty_dates = Vec::new();
    for session_date in &session_dates {
        for date in session_date
            .iter_days()
            .skip(1)
            .take(MAX_CONSECUTIVE_EMPTY_DAYS)
        {
            if date > today || session_dates.contains(&date) {
                break;
            }
            empty_dates.push(date);
        }
    }
    let missed_dates: Vec<NaiveDate> = empty_dates
        .into_par_iter()
        .filter(|&date| has_missed_session(reviewer, date))
        .collect();
    let mut dates = reviewer.list_reviewable_dates();
    dates.extend(missed_dates);
    dates
}

fn has_missed_session(reviewer: &Reviewer, date: NaiveDate) -> bool {
    let flags = reviewer.review_day(date).attention;
    flags.iter().any(|flag| flag.concern == FlagKind::Missed)
}
