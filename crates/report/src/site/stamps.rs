//! Hashes of the inputs of pages.
//!
//! If a page shows something that its stamp does not cover, the page becomes outdated unnoticed.

use anyhow::Result;
use chrono::NaiveDate;
use operant_lab::review::Reviewer;
use operant_lab::{Dataset, Event, History, Record, Session};
use operant_session::log::{SubjectId, current_local_time};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

const STAMP_BYTE_COUNT: usize = 12;
/// The page of a date that is fewer days ago than this depends on the current hour.
const HOURLY_REFRESH_DAY_COUNT: i64 = 2;

/// A hash of some inputs and of the program's version. The default equals no computed stamp.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp(String);

impl Stamp {
    /// Hashes the `Debug` representation of `inputs`, which must be the same in every process.
    pub(super) fn new(inputs: impl Debug) -> Self {
        let digest = Sha256::digest(format!("{} {inputs:?}", env!("CARGO_PKG_VERSION")));
        Self(hex::encode(&digest[..STAMP_BYTE_COUNT]))
    }
}

/// Returns the stamp of those of `sessions` that are in the study `study_name`.
pub(crate) fn compute_study_stamp<'s>(
    study_name: &str,
    sessions: impl IntoIterator<Item = &'s Session>,
) -> Stamp {
    let mut stamps = Vec::new();
    for session in sessions {
        if session.is_in_study(study_name) {
            stamps.push(compute_session_stamp(session));
        }
    }
    Stamp::new(stamps)
}

/// Returns the stamp of `session`.
///
/// A sealed log never changes, but the decisions about it and its protocol's definitions can. Its
/// totals are included because another session can replace it, as when a simulation is run again.
fn compute_session_stamp(session: &Session) -> Stamp {
    let header = &session.header;
    let summary = &session.summary;
    let parameter_values: Vec<_> = header.params.values().map(|param| &param.value).collect();
    let identity = (
        &header.subject,
        &session.started_as_subject,
        session.directory.name(),
        header.started_at.timestamp_micros(),
        header.seed,
        &header.study,
        &header.protocol_name,
        parameter_values,
    );
    let totals = (
        &summary.responses,
        summary.duration_s,
        summary.pellet_count,
        summary.trial_count,
        &summary.delivery_totals,
        session.is_cut_short(),
    );
    let decisions = (
        &session.exclusion_reason,
        &session.excluded_measures,
        session.number_in_phase,
        &session.omission,
        &session.group,
        &session.attributes,
        session.weight_g,
        session.hidden_names(),
    );
    Stamp::new((
        identity,
        totals,
        decisions,
        session.resolve_definitions().fingerprint,
    ))
}

/// The stamps of the parts of one subject's history.
pub(super) struct HistoryStamps {
    /// The stamp of each session, in the order of the history.
    pub sessions: Vec<Stamp>,
    /// The stamp of each record that is in effect, with the first date that it affects.
    records: Vec<(NaiveDate, Stamp)>,
    /// The stamp of the sessions, the attributes and all records, including undone ones.
    pub full_history: Stamp,
}

impl HistoryStamps {
    /// Computes the stamps of `history`. Fails if a record cannot be serialised.
    pub(super) fn new(history: &History) -> Result<Self> {
        let mut records = Vec::new();
        for record in &history.records {
            let stamp = Stamp::new(serde_json::to_string(record)?);
            records.push((get_effective_date(record), stamp));
        }
        let undone_records = serde_json::to_string(&history.undone_records)?;
        let sessions: Vec<_> = history.sessions.iter().map(compute_session_stamp).collect();
        Ok(Self {
            full_history: Stamp::new((&sessions, &records, &history.attributes, undone_records)),
            sessions,
            records,
        })
    }
}

fn get_effective_date(record: &Record) -> NaiveDate {
    match record.event {
        Event::Weigh {
            date: Some(date), ..
        }
        | Event::Unweigh { date, .. }
        | Event::Care { date, .. } => date,
        _ => record.at.date_naive(),
    }
}

/// Returns the stamp of the review of each of `dates`.
///
/// A review depends on everything up to its date, so its stamp includes that of the previous date.
/// `history_stamps` must be in the order of the dataset's histories.
pub(super) fn compute_day_stamps(
    dataset: &Dataset,
    reviewer: &Reviewer,
    history_stamps: &[HistoryStamps],
    dates: &BTreeSet<NaiveDate>,
) -> BTreeMap<NaiveDate, Stamp> {
    let snapshot = &dataset.snapshot;
    let mut previous_stamp = Stamp::new((
        &snapshot.studies.valid,
        snapshot.studies.describe_invalid_studies(),
        snapshot.describe_problems(),
        snapshot.lacks_backup(),
        reviewer.list_holds(),
    ));
    let now = current_local_time();
    let inputs_by_date = group_stamps_by_date(dataset, history_stamps);
    let mut remaining_inputs = inputs_by_date.into_iter().peekable();
    let mut day_stamps = BTreeMap::new();
    for &date in dates {
        let mut new_inputs = Vec::new();
        while let Some(inputs) = remaining_inputs.next_if(|(input_date, _)| *input_date <= date) {
            new_inputs.push(inputs);
        }
        // A session that has not run yet becomes a missed one as the hours pass.
        let is_recent = (now.date_naive() - date).num_days() < HOURLY_REFRESH_DAY_COUNT;
        let hour = if is_recent { now.timestamp() / 3600 } else { 0 };
        previous_stamp = Stamp::new((previous_stamp, new_inputs, hour));
        day_stamps.insert(date, previous_stamp.clone());
    }
    day_stamps
}

/// Returns the stamps of the sessions and records that take effect on each date.
fn group_stamps_by_date<'d>(
    dataset: &'d Dataset,
    history_stamps: &'d [HistoryStamps],
) -> BTreeMap<NaiveDate, Vec<(&'d SubjectId, &'d Stamp)>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for ((subject, history), stamps) in dataset.histories.iter().zip(history_stamps) {
        for (session, stamp) in history.sessions.iter().zip(&stamps.sessions) {
            groups
                .entry(session.date())
                .or_default()
                .push((subject, stamp));
        }
        for (date, stamp) in &stamps.records {
            groups.entry(*date).or_default().push((subject, stamp));
        }
    }
    groups
}
