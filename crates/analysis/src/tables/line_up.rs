//! Places a group's sessions on one calendar, so that a mean is of subjects at the same point of
//! their study.
//!
//! A session is identified by its phase and its number, never by its date or its position in a list:
//! a missed day, an exclusion or a restart would shift those for one subject only.

use indexmap::IndexMap;
use std::collections::{BTreeMap, HashMap, HashSet};

/// One session of one subject.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SubjectSessionDay<'a> {
    /// Any number that identifies the subject within its group.
    pub subject_index: usize,
    pub phase: &'a str,
    /// The session's number in its phase.
    pub number_in_phase: u32,
    /// The session's day on the subject's own calendar.
    pub day: i32,
}

/// The position of one session number of one phase on a group's calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CalendarPosition {
    /// The session is part of the group's course, on this day.
    Course(i32),
    /// A minority ran the session on this day, on which the rest of the group ran none.
    Minority(i32),
    /// A minority ran the session after the rest of the group had begun a later phase.
    Overlapping,
    /// Only one of several subjects reached the session, so it has no group mean.
    SingleSubject,
}

/// The days on which a group ran the sessions of each phase.
#[derive(Debug)]
pub(crate) struct GroupCalendar<'a> {
    /// The position of each phase and session number, in the order of the study.
    positions: IndexMap<(&'a str, u32), CalendarPosition>,
}

/// What a group's subjects did in one phase.
#[derive(Default)]
struct PhaseAttendance {
    /// The day on which each subject began the phase, on its own calendar.
    first_days: Vec<i32>,
    /// The highest session number of each subject, by subject index.
    last_session_number_by_subject: HashMap<usize, u32>,
    /// The days since each subject's previous session, by session number.
    day_intervals_by_session_number: BTreeMap<u32, Vec<i32>>,
}

impl PhaseAttendance {
    fn count_subjects_reaching(&self, number: u32) -> usize {
        let last_numbers = self.last_session_number_by_subject.values();
        last_numbers.filter(|&&last| last >= number).count()
    }
}

impl<'a> GroupCalendar<'a> {
    /// Builds the calendar of `entries`, which must have each subject's sessions in the order run,
    /// including those that are not scored.
    ///
    /// Each session follows the one before by the subjects' median interval. Only the sessions that
    /// at least half of the subjects reached, and more than one, set the days of later phases.
    pub(crate) fn new(entries: &[SubjectSessionDay<'a>]) -> Self {
        let subjects: HashSet<usize> = entries.iter().map(|entry| entry.subject_index).collect();
        let mut calendar = Self {
            positions: IndexMap::new(),
        };
        let mut last_majority_day = 0;
        let mut last_day = 0;
        for (phase, attendance) in collect_attendance(entries) {
            for (index, (&number, intervals)) in attendance
                .day_intervals_by_session_number
                .iter()
                .enumerate()
            {
                let subject_count = attendance.count_subjects_reaching(number);
                if subject_count == 1 && subjects.len() > 1 {
                    let position = CalendarPosition::SingleSubject;
                    calendar.positions.insert((phase, number), position);
                    continue;
                }
                let mut interval = compute_lower_median(intervals);
                if index == 0 {
                    // Two phases never share a day.
                    interval = interval.max(1);
                }
                if 2 * subject_count >= subjects.len() {
                    last_majority_day = interval.saturating_add(last_majority_day);
                    last_day = last_majority_day;
                    calendar.mark_overlapping_minority_sessions(last_day);
                    let position = CalendarPosition::Course(last_day);
                    calendar.positions.insert((phase, number), position);
                } else {
                    last_day = interval.saturating_add(last_day);
                    let position = CalendarPosition::Minority(last_day);
                    calendar.positions.insert((phase, number), position);
                }
            }
        }
        calendar.promote_trailing_minority_sessions();
        calendar
    }

    /// Marks the latest minority sessions as overlapping, if they are on or after `majority_day`.
    fn mark_overlapping_minority_sessions(&mut self, majority_day: i32) {
        for position in self.positions.values_mut().rev() {
            match *position {
                CalendarPosition::Course(_) => return,
                CalendarPosition::Minority(day) if day >= majority_day => {
                    *position = CalendarPosition::Overlapping;
                }
                _ => {}
            }
        }
    }

    /// Adds to the course the minority sessions that follow its end, as in a study under way.
    fn promote_trailing_minority_sessions(&mut self) {
        for position in self.positions.values_mut().rev() {
            match *position {
                CalendarPosition::Course(_) => return,
                CalendarPosition::Minority(day) => *position = CalendarPosition::Course(day),
                _ => {}
            }
        }
    }

    /// Returns the position of session `number` of `phase`, or `None` if no subject ran it.
    pub(crate) fn get_position(&self, phase: &'a str, number: u32) -> Option<CalendarPosition> {
        self.positions.get(&(phase, number)).copied()
    }

    /// Returns each phase and session number with its position, in the order of the study.
    pub(crate) fn list_positions(&self) -> &IndexMap<(&'a str, u32), CalendarPosition> {
        &self.positions
    }
}

/// Returns the attendance of each phase, ordered by the median day on which subjects began it.
fn collect_attendance<'a>(entries: &[SubjectSessionDay<'a>]) -> IndexMap<&'a str, PhaseAttendance> {
    let mut phases = IndexMap::<&str, PhaseAttendance>::new();
    let mut previous_days = HashMap::new();
    for entry in entries {
        let previous_day = previous_days.insert(entry.subject_index, entry.day);
        let interval = entry.day.saturating_sub(previous_day.unwrap_or(0));
        let attendance = phases.entry(entry.phase).or_default();
        let intervals = attendance
            .day_intervals_by_session_number
            .entry(entry.number_in_phase)
            .or_default();
        intervals.push(interval);
        match attendance
            .last_session_number_by_subject
            .get_mut(&entry.subject_index)
        {
            Some(last_number) => *last_number = entry.number_in_phase.max(*last_number),
            None => {
                attendance.first_days.push(entry.day);
                attendance
                    .last_session_number_by_subject
                    .insert(entry.subject_index, entry.number_in_phase);
            }
        }
    }
    phases.sort_by_cached_key(|_, attendance| compute_lower_median(&attendance.first_days));
    phases
}

/// Returns the median of `values`, or the lower of the middle two. `values` must not be empty.
fn compute_lower_median(values: &[i32]) -> i32 {
    let mut sorted_values = values.to_vec();
    sorted_values.sort_unstable();
    sorted_values[(values.len() - 1) / 2]
}

#[cfg(test)]
mod tests {
    use super::CalendarPosition::{Course, Minority, Overlapping, SingleSubject};
    use super::*;

    /// Returns the positions for subjects that each train for a number of days, and have one test
    /// `delay` days after their last training session.
    fn compute_positions(training_lengths: &[u32], delay: i32) -> Vec<CalendarPosition> {
        let mut entries = Vec::new();
        for (subject_index, &length) in training_lengths.iter().enumerate() {
            for number in 1..=length {
                entries.push(SubjectSessionDay {
                    subject_index,
                    phase: "training",
                    number_in_phase: number,
                    day: number as i32,
                });
            }
            entries.push(SubjectSessionDay {
                subject_index,
                phase: "test",
                number_in_phase: 1,
                day: length as i32 + delay,
            });
        }
        let calendar = GroupCalendar::new(&entries);
        calendar.list_positions().values().copied().collect()
    }

    #[test]
    fn extra_session_of_one_subject_has_no_mean_and_keeps_the_delay() {
        for training_lengths in [&[2, 3][..], &[2, 3, 2]] {
            assert_eq!(
                compute_positions(training_lengths, 16),
                [Course(1), Course(2), SingleSubject, Course(18)]
            );
        }
    }

    #[test]
    fn extra_session_of_half_the_group_keeps_the_delay() {
        assert_eq!(
            compute_positions(&[2, 2, 3, 3], 16),
            [Course(1), Course(2), Course(3), Course(19)]
        );
    }

    #[test]
    fn minority_sessions_do_not_move_the_next_phase() {
        assert_eq!(
            compute_positions(&[1, 1, 1, 3, 3], 2),
            [Course(1), Minority(2), Overlapping, Course(3)]
        );
    }

    #[test]
    fn group_of_one_keeps_its_own_days() {
        assert_eq!(
            compute_positions(&[2], 8),
            [Course(1), Course(2), Course(10)]
        );
    }
}
