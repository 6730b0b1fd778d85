//! The review of one day: what needs attention, and how each subject is progressing.
//!
//! Flags and rows are computed from a [`Dataset`]'s redacted histories. Only a subject's status is
//! computed from its unredacted history, and nothing that a blind study hides is taken from that.

mod absence;
mod day;
mod flags;
mod row;
mod session_flags;
mod study_progress;
mod subject_day;
mod weight_flags;

pub use day::{DayReview, PhaseChange};
pub use flags::{Flag, FlagKind};
pub use row::{ReviewedSession, SubjectReviewRow, TREND_LENGTH, Trend, TrendMeasure};

use crate::enrolment::Hold;
use crate::{Dataset, Enrolment, Session};
use absence::Cohorts;
use chrono::NaiveDate;
use operant_session::log::SubjectId;
use std::collections::BTreeSet;
use study_progress::ResolvedStudy;
use subject_day::SubjectDay;

/// Reviews any number of days of one dataset.
pub struct Reviewer<'d> {
    dataset: &'d Dataset,
    /// The valid studies that list any subject of the dataset.
    studies: Vec<ResolvedStudy<'d>>,
}

impl<'d> Reviewer<'d> {
    /// Creates a reviewer of `dataset`, which resolves each study once.
    pub fn new(dataset: &'d Dataset) -> Self {
        let mut studies = Vec::new();
        for study in &dataset.snapshot.studies.valid {
            let mut members = study.members.iter();
            if members.any(|member| dataset.histories.contains_key(&member.subject)) {
                studies.push(ResolvedStudy::new(&dataset.snapshot, study));
            }
        }
        Self { dataset, studies }
    }

    /// Reviews `date`, ignoring later sessions, weighings and decisions about phases.
    pub fn review_day(&self, date: NaiveDate) -> DayReview {
        let subject_days = self.list_subject_days(date);
        let cohorts = Cohorts::new(&subject_days);
        let mut day = self.create_lab_level_review(date);
        for subject_day in &subject_days {
            if session_flags::lacks_baseline(subject_day) {
                day.no_baseline.push(subject_day.subject.clone());
            }
            let absence = absence::find_absence(subject_day, &cohorts);
            let flags = flags::list_flags(subject_day, absence.as_ref());
            if flags.is_empty() && subject_day.is_dormant() {
                continue;
            }
            day.attention.extend(flags);
            day.phase_changes
                .extend(day::list_phase_changes(subject_day));
            day.subjects
                .push(SubjectReviewRow::new(subject_day, absence.as_ref()));
        }
        day.attention.sort_by_key(|flag| flag.concern);
        day.subjects
            .sort_by(|first, second| first.study.cmp(&second.study));
        day
    }

    /// Returns each date that has a session, or has both a weighing and a weight flag.
    pub fn list_reviewable_dates(&self) -> BTreeSet<NaiveDate> {
        let mut dates: BTreeSet<_> = self.dataset.iter_sessions().map(Session::date).collect();
        for date in self.list_weighing_dates() {
            if !dates.contains(&date) && self.has_weight_flag(date) {
                dates.insert(date);
            }
        }
        dates
    }

    /// Returns each date on which any subject was weighed.
    pub fn list_weighing_dates(&self) -> BTreeSet<NaiveDate> {
        let mut dates = BTreeSet::new();
        for history in self.dataset.histories.values() {
            for weighing in history.view().list_weights() {
                dates.insert(weighing.date);
            }
        }
        dates
    }

    /// Returns every current hold. A hold can depend on files other than studies and records.
    pub fn list_holds(&self) -> Vec<(&SubjectId, &Hold)> {
        let mut holds = Vec::new();
        for study in &self.studies {
            for enrolment in &study.enrolments {
                if let Some(hold) = &enrolment.hold {
                    holds.push((&enrolment.member.subject, hold));
                }
            }
        }
        holds
    }

    /// Returns `subject` in the study that it was in on `date`, if that study has a valid file.
    pub fn find_enrolment(&self, subject: &SubjectId, date: NaiveDate) -> Option<&Enrolment<'d>> {
        let (study_index, member_index) = self.locate_member(subject, date)?;
        Some(&self.studies[study_index].enrolments[member_index])
    }

    /// Returns the index of the study that `subject` was in on `date`, and its index as a member.
    ///
    /// That is the study of its latest session in any. Until it has one, that is the first study
    /// that lists it, with preference for a study that has begun.
    fn locate_member(&self, subject: &SubjectId, date: NaiveDate) -> Option<(usize, usize)> {
        let mut candidates = Vec::new();
        for (study_index, resolved) in self.studies.iter().enumerate() {
            let Some(member_index) = resolved.study.find_member_index(subject) else {
                continue;
            };
            let sessions = &resolved.enrolments[member_index].history.sessions;
            let session_count = sessions.partition_point(|session| session.date() <= date);
            match sessions[..session_count]
                .iter()
                .rev()
                .find_map(Session::study)
            {
                Some(name) if *name == resolved.study.name => {
                    return Some((study_index, member_index));
                }
                Some(_) => {}
                None => candidates.push((study_index, member_index)),
            }
        }
        candidates
            .into_iter()
            .min_by_key(|&(study_index, _)| !self.studies[study_index].has_begun(date))
    }

    fn has_weight_flag(&self, date: NaiveDate) -> bool {
        for (subject, history) in &self.dataset.histories {
            let enrolment = self.find_enrolment(subject, date);
            let subject_day = SubjectDay::new(subject, history, date, enrolment);
            if !weight_flags::list_findings(&subject_day).is_empty() {
                return true;
            }
        }
        false
    }

    /// Returns each subject that had run or been weighed by `date`, or whose study had begun.
    fn list_subject_days(&self, date: NaiveDate) -> Vec<SubjectDay<'_>> {
        let mut progress_by_study = Vec::new();
        for study in &self.studies {
            progress_by_study.push(study.compute_progress(date));
        }

        let mut subject_days = Vec::new();
        for (subject, history) in &self.dataset.histories {
            let mut subject_day = SubjectDay::new(subject, history, date, None);
            if let Some((study_index, member_index)) = self.locate_member(subject, date) {
                subject_day.enrolment = Some(&self.studies[study_index].enrolments[member_index]);
                subject_day.progress = progress_by_study[study_index].get(member_index).cloned();
            }
            if !subject_day.history.sessions.is_empty()
                || !subject_day.weights.is_empty()
                || subject_day.progress.is_some()
            {
                subject_days.push(subject_day);
            }
        }
        subject_days
    }

    /// Returns a review of `date` that has only what concerns the lab as a whole.
    fn create_lab_level_review(&self, date: NaiveDate) -> DayReview {
        let snapshot = &self.dataset.snapshot;
        let histories = self.dataset.histories.values();
        let mut last_sessions = histories.filter_map(|history| history.sessions.last());
        // The state of the backup and the rack is known only for the present.
        let is_latest = last_sessions.all(|session| session.date() <= date);
        let problems = if is_latest {
            snapshot.describe_problems()
        } else {
            self.dataset.describe_load_errors()
        };
        DayReview {
            date,
            attention: Vec::new(),
            phase_changes: Vec::new(),
            subjects: Vec::new(),
            faults: snapshot.studies.describe_invalid_studies(),
            problems,
            lacks_backup: is_latest && snapshot.lacks_backup(),
            no_baseline: Vec::new(),
        }
    }
}
