//! Questions about a subject's records, as of today or of an earlier date.

use crate::records::{CareKind, EnrolmentRecord, GroupMembership};
use crate::terms::EnrolmentSnapshot;
use crate::{Event, Record, Session};
use chrono::NaiveDate;
use operant_protocol::{ProtocolInterface, Setting, SettingSource};

/// A history, or the part of it up to a date.
#[derive(Clone, Copy, Debug, Default)]
pub struct HistoryView<'h> {
    /// The closed sessions, in the order run.
    pub sessions: &'h [Session],
    /// The records that are in effect, oldest first.
    pub records: &'h [Record],
    /// The later records too, which can be about weights or care up to `end_date`.
    pub(super) records_including_later: &'h [Record],
    pub(super) end_date: Option<NaiveDate>,
}

/// A body weight that has not been withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Weighing {
    /// The date of the weighing.
    pub date: NaiveDate,
    /// The weight, in grams.
    pub grams: f64,
}

/// One entry in a subject's care record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CareEntry<'h> {
    /// The date on which the care was given.
    pub date: NaiveDate,
    /// The kind of care.
    pub kind: CareKind,
    /// The details, as they were typed.
    pub text: &'h str,
}

impl<'h> HistoryView<'h> {
    fn includes_date(self, date: NaiveDate) -> bool {
        self.end_date.is_none_or(|end_date| date <= end_date)
    }

    /// Returns the weights in the order recorded, except that one with a date is sorted by that.
    pub fn list_weights(self) -> Vec<Weighing> {
        let mut weights: Vec<Weighing> = Vec::new();
        for record in self.records_including_later {
            match record.event {
                Event::Weigh {
                    grams, date: None, ..
                } => weights.push(Weighing {
                    date: record.at.date_naive(),
                    grams,
                }),
                Event::Weigh {
                    grams,
                    date: Some(date),
                    ..
                } => {
                    let previous = weights.iter().rposition(|weight| weight.date <= date);
                    weights.insert(
                        previous.map_or(0, |index| index + 1),
                        Weighing { date, grams },
                    );
                }
                Event::Unweigh { date, grams, .. } => {
                    if let Some(index) = weights
                        .iter()
                        .rposition(|weight| *weight == Weighing { date, grams })
                    {
                        weights.remove(index);
                    }
                }
                _ => {}
            }
        }
        weights.retain(|weight| self.includes_date(weight.date));
        weights
    }

    /// Returns the latest weight, if the subject has ever been weighed.
    pub fn find_latest_weight(self) -> Option<Weighing> {
        self.list_weights().pop()
    }

    /// Returns the care record, sorted by date.
    pub fn list_care(self) -> Vec<CareEntry<'h>> {
        let mut entries = Vec::new();
        for record in self.records_including_later {
            if let Event::Care { kind, date, text } = &record.event
                && self.includes_date(*date)
            {
                entries.push(CareEntry {
                    date: *date,
                    kind: *kind,
                    text,
                });
            }
        }
        entries.sort_by_key(|entry| entry.date);
        entries
    }

    /// Returns the date on which the subject died, if it has.
    pub fn find_death_date(self) -> Option<NaiveDate> {
        self.records_including_later
            .iter()
            .find_map(|record| match record.event {
                Event::Care {
                    kind: CareKind::Death,
                    date,
                    ..
                } if self.includes_date(date) => Some(date),
                _ => None,
            })
    }

    /// Returns the records of enrolment, latest first.
    pub(crate) fn iter_enrolment_records(self) -> impl Iterator<Item = &'h EnrolmentRecord> {
        self.records
            .iter()
            .rev()
            .filter_map(|record| match &record.event {
                Event::Enrol(enrolment) => Some(&**enrolment),
                _ => None,
            })
    }

    /// Returns the part of its study that the subject last ran under, or had accepted.
    pub(crate) fn find_latest_enrolment_snapshot(self) -> Option<&'h EnrolmentSnapshot> {
        Some(&self.iter_enrolment_records().next()?.terms)
    }

    /// Returns the name of the study that the subject last began.
    pub(crate) fn find_last_study(self) -> Option<&'h String> {
        if let Some(snapshot) = self.find_latest_enrolment_snapshot() {
            return Some(&snapshot.study);
        }
        self.sessions
            .iter()
            .rev()
            .filter(|session| session.started_as_subject.is_none())
            .find_map(Session::study)
    }

    /// Returns the group that the subject's records or sessions give it in `study`.
    pub(crate) fn find_group(self, study: &str) -> Option<&'h String> {
        let mut adopted_group = None;
        for record in self.records.iter().rev() {
            match &record.event {
                Event::Enrol(enrolment)
                    if enrolment.terms.study == study && enrolment.terms.group.is_some() =>
                {
                    return enrolment.terms.group.as_ref();
                }
                Event::Group(GroupMembership {
                    study: own_study,
                    group,
                }) if own_study == study => return Some(group),
                Event::Adopt {
                    membership: Some(membership),
                    ..
                } if membership.study == study => {
                    adopted_group = adopted_group.or(Some(&membership.group));
                }
                _ => {}
            }
        }
        let own_session = self
            .sessions
            .iter()
            .rfind(|session| session.started_as_subject.is_none() && session.is_in_study(study));
        own_session
            .and_then(|session| session.header.study.as_ref()?.group.as_ref())
            .or(adopted_group)
    }

    /// Returns whether the blinding of `study` has been ended for this subject.
    pub fn is_unblinded(self, study: &str) -> bool {
        self.records.iter().any(
            |record| matches!(&record.event, Event::Unblind { study: own, .. } if own == study),
        )
    }

    /// Returns whether any of the subject's sessions is in a study that is still blind.
    pub fn has_blind_session(self) -> bool {
        let studies = self
            .sessions
            .iter()
            .filter(|session| session.get_blinding_mask().is_some())
            .filter_map(Session::study);
        itertools::Itertools::dedup(studies).any(|study| !self.is_unblinded(study))
    }

    /// Returns whether the subject is dead, or withdrawn from `study`.
    ///
    /// If `study` is `None`, it is the one that the subject last began, or else any.
    pub fn is_withdrawn_or_dead(self, study: Option<&str>) -> bool {
        if self.find_death_date().is_some() {
            return true;
        }
        let study = study.or(self.find_last_study().map(String::as_str));
        for record in self.records.iter().rev() {
            match &record.event {
                Event::Withdraw { study: own, .. }
                    if own.is_empty() || study.is_none_or(|study| study == own) =>
                {
                    return true;
                }
                Event::Reinstate { .. } => return false,
                _ => {}
            }
        }
        false
    }

    /// Returns the starting value of each variable that `interface` carries, outside any study.
    ///
    /// `file` is the name of the protocol's file.
    pub fn list_carried_settings(self, interface: &ProtocolInterface, file: &str) -> Vec<Setting> {
        let is_source = |session: &Session| {
            session.is_complete_and_included() && session.ran_protocol(&interface.name, file)
        };
        let carried = interface
            .carried_variables
            .iter()
            .filter_map(|name| self.find_carried_value(name, &is_source));
        carried.map(|(setting, _)| setting).collect()
    }

    /// Returns the starting value of the variable `name`, and the session that it is from, if any.
    ///
    /// That is the final value in the last session for which `is_source` holds, unless a person has
    /// set it since. A corrected session is never a source, as it began at another animal's value.
    pub(crate) fn find_carried_value(
        self,
        name: &str,
        is_source: &dyn Fn(&Session) -> bool,
    ) -> Option<(Setting, Option<&'h Session>)> {
        let mut final_values = Vec::new();
        for session in self.sessions {
            if session.started_as_subject.is_none()
                && let Some(value) = session.summary.carried_variables.get(name)
                && !value.is_empty()
            {
                final_values.push((session, value));
            }
        }
        for record in self.records.iter().rev() {
            if let Event::Carry {
                name: own_name,
                value,
                after,
                ..
            } = &record.event
                && own_name == name
            {
                let is_superseded = final_values.iter().any(|(session, _)| {
                    Some(session.header.started_at) > *after
                        && (session.is_complete_and_included() || is_source(session))
                });
                if is_superseded {
                    break;
                }
                let source =
                    SettingSource::CarriedFromRecord(record.at.format("%F %R").to_string());
                return Some((Setting::new(name, value, source), None));
            }
        }
        let (session, value) = final_values
            .into_iter()
            .rfind(|(session, _)| is_source(session))?;
        let source = SettingSource::CarriedFromSession(session.name().into());
        Some((Setting::new(name, value, source), Some(session)))
    }
}
