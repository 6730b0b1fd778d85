//! Narrows sessions by subject, group, phase, condition or date, as a command's options ask.

use super::{LabelledRow, LabelledTable};
use anyhow::{Result, bail, ensure};
use chrono::NaiveDate;
use indexmap::IndexSet;
use itertools::Itertools;
use operant_session::measures::SessionLabels;
use std::collections::HashSet;
use std::sync::Arc;

/// The greatest number of a table's names that an error lists.
const MAX_LISTED_NAMES: usize = 30;

/// A filter on sessions. An empty list accepts every value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The subjects to include.
    pub subjects: Vec<String>,
    /// The groups to include.
    pub groups: Vec<String>,
    /// The phases to include.
    pub phases: Vec<String>,
    /// The conditions to include.
    pub conditions: Vec<String>,
    /// The first date to include.
    pub first_date: Option<NaiveDate>,
    /// The last date to include.
    pub last_date: Option<NaiveDate>,
}

/// What a [`Selection`] makes of one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SelectionStatus {
    /// The session is selected.
    Selected,
    /// Only the session's subject is selected, so the session is part of its experience.
    Experience,
    /// The session's subject is not selected.
    Unrelated,
}

impl Selection {
    /// Returns the relevance of each of `sessions`.
    ///
    /// Fails if the selection has a name that no session has, or selects no session.
    pub(super) fn classify(&self, sessions: &[&SessionLabels]) -> Result<Vec<SelectionStatus>> {
        self.validate_names(sessions)?;

        // A group may be formed part-way through, so one session in it selects the whole history.
        let mut selected_subjects = HashSet::new();
        for labels in sessions {
            if accepts_name(&self.subjects, Some(&labels.subject))
                && accepts_name(&self.groups, labels.group.as_ref())
            {
                selected_subjects.insert(&labels.subject);
            }
        }
        let mut relevances = Vec::new();
        for labels in sessions {
            if !selected_subjects.contains(&labels.subject) {
                relevances.push(SelectionStatus::Unrelated);
            } else if self.accepts_phase_condition_and_date(labels)? {
                relevances.push(SelectionStatus::Selected);
            } else {
                relevances.push(SelectionStatus::Experience);
            }
        }
        ensure!(
            sessions.is_empty() || relevances.contains(&SelectionStatus::Selected),
            "no session meets all the conditions given"
        );
        Ok(relevances)
    }

    fn validate_names(&self, sessions: &[&SessionLabels]) -> Result<()> {
        let subjects = sessions.iter().map(|labels| &labels.subject);
        ensure_present("subject", &self.subjects, subjects)?;
        let groups = sessions.iter().flat_map(|labels| &labels.group);
        ensure_present("group", &self.groups, groups)?;
        let phases = sessions.iter().flat_map(|labels| &labels.phase);
        ensure_present("phase", &self.phases, phases)?;

        let conditions = sessions.iter().flat_map(|labels| &labels.condition);
        ensure!(
            self.conditions.is_empty()
                || conditions
                    .clone()
                    .all(|name| name != SessionLabels::MIXED_LABEL),
            "the condition changes within sessions, so choose trials with --if \"condition == NAME\""
        );
        ensure_present("condition", &self.conditions, conditions)
    }

    fn accepts_phase_condition_and_date(&self, labels: &SessionLabels) -> Result<bool> {
        ensure!(
            labels.date.is_some() || self.first_date.is_none() && self.last_date.is_none(),
            "cannot narrow by date: session {} of {} has no `date` written as YYYY-MM-DD",
            labels.session,
            labels.subject
        );
        Ok(accepts_name(&self.phases, labels.phase.as_ref())
            && accepts_name(&self.conditions, labels.condition.as_ref())
            && labels.date >= self.first_date
            && (self.last_date.is_none() || labels.date <= self.last_date))
    }
}

fn accepts_name(selected_names: &[String], name: Option<&String>) -> bool {
    selected_names.is_empty() || name.is_some_and(|name| selected_names.contains(name))
}

/// Fails if one of `selected_names`, which are of `kind`, is not among `present_names`.
fn ensure_present<'n>(
    kind: &str,
    selected_names: &[String],
    present_names: impl Iterator<Item = &'n String>,
) -> Result<()> {
    if selected_names.is_empty() {
        return Ok(());
    }
    let present_names: IndexSet<&String> = present_names.collect();
    for name in selected_names {
        if present_names.is_empty() {
            bail!("there is no {kind} `{name}`: no session has a {kind}");
        }
        ensure!(
            present_names.contains(name),
            "there is no {kind} `{name}`; the data have {}",
            present_names.iter().take(MAX_LISTED_NAMES).join(", ")
        );
    }
    Ok(())
}

impl<T: Clone> LabelledTable<T> {
    /// Drops the subjects that `selection` does not select, and unscores their other sessions.
    ///
    /// Fails as [`Selection::classify`] does.
    pub(crate) fn apply_selection(&self, selection: &Selection) -> Result<Self> {
        let sessions = self
            .rows
            .chunk_by(|first, second| Arc::ptr_eq(&first.labels, &second.labels))
            .collect_vec();
        let labels = sessions.iter().map(|rows| &*rows[0].labels).collect_vec();

        let mut rows = Vec::new();
        for (session, relevance) in sessions.iter().zip(selection.classify(&labels)?) {
            if relevance == SelectionStatus::Unrelated {
                continue;
            }
            let mut labels = SessionLabels::clone(&session[0].labels);
            labels.is_included_in_analysis &= relevance == SelectionStatus::Selected;
            let labels = Arc::new(labels);
            for row in *session {
                rows.push(LabelledRow {
                    labels: labels.clone(),
                    values: row.values.clone(),
                });
            }
        }
        Ok(Self { rows })
    }
}
