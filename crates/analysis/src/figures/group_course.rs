//! Each group's mean share of choices by day, with the mean of its subjects' best models.

use super::{SessionChoiceShare, create_share_by_day_axes, format_sample_sizes};
use crate::summary::GroupStatistics;
use crate::tables::{CalendarPosition, GroupCalendar, SubjectSessionDay};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Html, html};
use operant_plot::html::render_html_figure;
use operant_plot::{Cell, DataTable, Plot, Point};
use operant_session::measures::FactorLevel;
use std::collections::BTreeMap;

const TABLE_COLUMNS: [&str; 7] = ["group", "phase", "session", "day", "n", "mean", "sem"];

/// The sessions that one group mean is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PointKey<'s> {
    /// The sessions that have this phase and this number.
    Session(&'s str, u32),
    /// The sessions outside any study that are on this day.
    Day(i32),
}

/// One point of a group's course.
struct CoursePoint<'s> {
    position: CalendarPosition,
    /// The sessions at this point, by subject index.
    shares_by_subject_index: BTreeMap<usize, Vec<&'s SessionChoiceShare>>,
}

impl CoursePoint<'_> {
    fn new(position: CalendarPosition) -> Self {
        Self {
            position,
            shares_by_subject_index: BTreeMap::new(),
        }
    }

    /// Returns the day on which the point is drawn, or `None` if it is not drawn.
    fn get_plotted_day(&self) -> Option<i32> {
        match self.position {
            CalendarPosition::Course(day) | CalendarPosition::Minority(day) => Some(day),
            CalendarPosition::Overlapping | CalendarPosition::SingleSubject => None,
        }
    }

    /// Computes the statistics of `get_value`, to which each subject gives at most one value.
    fn compute_statistics(
        &self,
        get_value: impl Fn(&SessionChoiceShare) -> Option<f64>,
    ) -> GroupStatistics {
        let mut subject_values = Vec::new();
        for shares in self.shares_by_subject_index.values() {
            let values = shares.iter().filter_map(|share| get_value(share));
            let subject = GroupStatistics::compute(&values.collect_vec());
            if subject.subject_count > 0 {
                subject_values.push(subject.mean);
            }
        }
        GroupStatistics::compute(&subject_values)
    }
}

/// The points of one group: first those outside any study, and then each phase's.
struct GroupCourse<'s> {
    points: IndexMap<PointKey<'s>, CoursePoint<'s>>,
}

impl<'s> GroupCourse<'s> {
    /// Builds the course of `subjects`, each of which has its sessions in the order run.
    fn new(subjects: &[&'s [SessionChoiceShare]]) -> Self {
        let mut points = IndexMap::new();
        let mut entries = Vec::new();
        for (subject_index, &shares) in subjects.iter().enumerate() {
            for share in shares {
                let day = share.day;
                match get_point_key(share) {
                    Some(PointKey::Session(phase, number)) => entries.push(SubjectSessionDay {
                        subject_index,
                        phase,
                        number_in_phase: number,
                        day,
                    }),
                    Some(key) => {
                        points.insert(key, CoursePoint::new(CalendarPosition::Course(day)));
                    }
                    None => {}
                }
            }
        }
        points.sort_by_cached_key(|_, point| point.get_plotted_day());
        let calendar = GroupCalendar::new(&entries);
        for (&(phase, number), &position) in calendar.list_positions() {
            points.insert(PointKey::Session(phase, number), CoursePoint::new(position));
        }
        for (subject_index, &shares) in subjects.iter().enumerate() {
            for share in shares {
                if let Some(key) = get_point_key(share) {
                    let point = &mut points[&key];
                    point
                        .shares_by_subject_index
                        .entry(subject_index)
                        .or_default()
                        .push(share);
                }
            }
        }
        Self { points }
    }

    /// Returns the phase of each day of the course.
    fn list_phases_by_day(&self) -> BTreeMap<i32, &'s str> {
        let mut phases = BTreeMap::new();
        for (key, point) in &self.points {
            if let PointKey::Session(phase, _) = *key
                && let CalendarPosition::Course(day) = point.position
            {
                phases.insert(day, phase);
            }
        }
        phases
    }

    /// Returns the mean prediction for each day of the course, including the days of rest.
    fn compute_model_curve(&self) -> Vec<Point> {
        let mut curve: Vec<Point> = Vec::new();
        let mut previous_day = None;
        for point in self.points.values() {
            let CalendarPosition::Course(day) = point.position else {
                continue;
            };
            let first_rest_day = previous_day.unwrap_or(day) + 1;
            for (index, rest_day) in (first_rest_day..day).enumerate() {
                let predicted = point.compute_statistics(|share| {
                    share.preceding_rest_day_predictions.get(index).copied()
                });
                if predicted.subject_count == 0 {
                    break;
                }
                curve.push((rest_day.into(), predicted.mean));
            }
            let predicted = point.compute_statistics(|share| share.predicted);
            if predicted.subject_count > 0 {
                curve.push((day.into(), predicted.mean));
            }
            previous_day = Some(day);
        }
        curve.sort_by(|a, b| a.0.total_cmp(&b.0));
        curve
    }

    /// Adds the group's observed means and its model curve to `plot`.
    fn draw_means_and_model_curve(&self, plot: Plot, group: &FactorLevel) -> Plot {
        let mut means = Vec::new();
        for point in self.points.values() {
            if let Some(day) = point.get_plotted_day() {
                means.push((day, point.compute_statistics(|share| share.observed)));
            }
        }
        let sample_sizes =
            format_sample_sizes(means.iter().map(|(_, statistics)| statistics.subject_count));
        let label = format!("{group} ({sample_sizes})");
        draw_daily_means(plot, &label, &means).with_line(&label, self.compute_model_curve())
    }

    /// Returns a row of [`TABLE_COLUMNS`] for each point that has a group mean.
    fn create_table_rows(&self, group: &FactorLevel) -> Vec<Vec<Cell>> {
        let mut rows = Vec::new();
        for (key, point) in &self.points {
            let observed = point.compute_statistics(|share| share.observed);
            if observed.subject_count == 0 || point.position == CalendarPosition::SingleSubject {
                continue;
            }
            let mut row = vec![Cell::Text(group.to_string())];
            match *key {
                PointKey::Session(phase, number) => {
                    row.extend([Cell::Text(phase.into()), Cell::Number(number.into())]);
                }
                PointKey::Day(_) => row.extend([Cell::Empty, Cell::Empty]),
            }
            row.extend([
                create_number_cell(point.get_plotted_day().map(f64::from)),
                Cell::Number(observed.subject_count as f64),
                Cell::Number(observed.mean),
                create_number_cell(observed.sem),
            ]);
            rows.push(row);
        }
        rows
    }
}

/// Returns the point that `share` belongs to, or `None` if its session was run again.
fn get_point_key(share: &SessionChoiceShare) -> Option<PointKey<'_>> {
    let number = share.number_in_phase?;
    match &share.phase {
        Some(phase) => Some(PointKey::Session(phase, number)),
        None => Some(PointKey::Day(share.day)),
    }
}

fn create_number_cell(value: Option<f64>) -> Cell {
    match value {
        Some(value) => Cell::Number(value),
        None => Cell::Empty,
    }
}

/// Adds each day's mean and standard error to `plot`, with each n if they are not all the same.
pub(crate) fn draw_daily_means(plot: Plot, label: &str, means: &[(i32, GroupStatistics)]) -> Plot {
    let mut points = Vec::new();
    let mut error_bars = Vec::new();
    let mut counts = Vec::new();
    for (day, statistics) in means {
        if statistics.subject_count == 0 {
            continue;
        }
        let day = f64::from(*day);
        points.push((day, statistics.mean));
        counts.push((day, statistics.subject_count));
        if let Some(sem) = statistics.sem {
            error_bars.push((day, statistics.mean - sem, statistics.mean + sem));
        }
    }
    let plot = plot
        .with_error_bars(label, error_bars)
        .with_points(label, points);
    if counts.iter().map(|(_, count)| count).all_equal() {
        return plot;
    }
    plot.with_sample_sizes(label, counts)
}

/// Returns an empty share for each day on which all `courses` are in the same phase.
///
/// Tests fall on different days for different groups, so only such phases can be marked.
fn list_days_with_common_phase(courses: &[GroupCourse]) -> Vec<SessionChoiceShare> {
    let calendars = courses
        .iter()
        .map(GroupCourse::list_phases_by_day)
        .collect_vec();
    let mut common_days = Vec::new();
    for (&day, phase) in calendars.first().into_iter().flatten() {
        if calendars.iter().all(|other| other.get(&day) == Some(phase)) {
            common_days.push(SessionChoiceShare {
                day,
                phase: Some(phase.to_string()),
                ..SessionChoiceShare::default()
            });
        }
    }
    common_days
}

/// Draws each group's course by day, from each subject's group and shares in `cohort`.
pub(crate) fn render_group_time_courses<'s>(
    cohort: impl Iterator<Item = (&'s str, &'s [SessionChoiceShare])>,
    title: &str,
    measure: &str,
) -> Result<Html> {
    let mut subjects_by_group = BTreeMap::<FactorLevel, Vec<&[SessionChoiceShare]>>::new();
    for (group, shares) in cohort {
        if !shares.is_empty() {
            let subjects = subjects_by_group
                .entry(FactorLevel::from_word(group))
                .or_default();
            subjects.push(shares);
        }
    }
    if subjects_by_group.is_empty() {
        return Ok(html! {});
    }
    let mut courses = Vec::new();
    for subjects in subjects_by_group.values() {
        courses.push(GroupCourse::new(subjects));
    }
    let mut plot = create_share_by_day_axes(title, measure, &list_days_with_common_phase(&courses));
    let mut table = DataTable {
        columns: TABLE_COLUMNS.map(String::from).into(),
        rows: Vec::new(),
    };
    let mut has_undrawn_points = false;
    for (group, course) in subjects_by_group.keys().zip(&courses) {
        plot = course.draw_means_and_model_curve(plot, group);
        table.rows.extend(course.create_table_rows(group));
        has_undrawn_points |= course
            .points
            .values()
            .any(|point| point.get_plotted_day().is_none());
    }
    Ok(html! {
        (render_html_figure(title, &plot.with_embedded_csv_table(table).render_svg()?))
        p.quiet {
            "Points are group means with standard errors. Lines are the mean of each subject's best model. Subjects are lined up by phase and session."
            @if has_undrawn_points {
                " A session is not drawn if only one subject of its group reached it, or if most of the group had moved to a later phase by then."
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_share(
        phase: &str,
        number: Option<u32>,
        day: i32,
        observed: Option<f64>,
    ) -> SessionChoiceShare {
        SessionChoiceShare {
            day,
            phase: Some(phase.into()),
            number_in_phase: number,
            observed,
            predicted: observed,
            preceding_rest_day_predictions: Vec::new(),
        }
    }

    /// Returns the day, n and mean of each row of the saved table.
    fn compute_rows(subjects: &[&[SessionChoiceShare]]) -> Vec<Vec<Cell>> {
        let rows = GroupCourse::new(subjects).create_table_rows(&FactorLevel::from_word("all"));
        rows.iter().map(|row| row[3..6].to_vec()).collect()
    }

    fn create_row(day: f64, count: f64, mean: f64) -> Vec<Cell> {
        [day, count, mean].map(Cell::Number).into()
    }

    #[test]
    fn exclusion_lowers_the_n_of_one_day_only() {
        let complete = [
            create_share("a", Some(1), 1, Some(0.25)),
            create_share("a", Some(2), 2, Some(0.5)),
        ];
        let with_exclusion = [
            create_share("a", Some(1), 1, None),
            create_share("a", Some(2), 2, Some(1.0)),
        ];
        assert_eq!(
            compute_rows(&[&complete, &with_exclusion]),
            [create_row(1.0, 1.0, 0.25), create_row(2.0, 2.0, 0.75)]
        );
    }

    #[test]
    fn restarted_and_extra_sessions_give_no_point_and_no_line() {
        let restarted = [
            create_share("a", None, 1, Some(0.0)),
            create_share("a", Some(1), 1, Some(0.5)),
            create_share("test", Some(1), 17, Some(0.5)),
        ];
        let with_extra = [
            create_share("a", Some(1), 1, Some(1.0)),
            create_share("a", Some(2), 2, Some(0.0)),
            create_share("test", Some(1), 18, Some(0.0)),
        ];
        let subjects: [&[SessionChoiceShare]; 2] = [&restarted, &with_extra];
        assert_eq!(
            compute_rows(&subjects),
            [create_row(1.0, 2.0, 0.75), create_row(17.0, 2.0, 0.25)]
        );
        assert_eq!(
            GroupCourse::new(&subjects).compute_model_curve(),
            [(1.0, 0.75), (17.0, 0.25)]
        );
    }

    #[test]
    fn model_curve_runs_through_days_of_rest() {
        let mut shares = [
            create_share("a", Some(1), 1, Some(1.0)),
            create_share("test", Some(1), 4, Some(0.25)),
        ];
        shares[1].preceding_rest_day_predictions = vec![0.75, 0.5];
        assert_eq!(
            GroupCourse::new(&[&shares[..]]).compute_model_curve(),
            [(1.0, 1.0), (2.0, 0.75), (3.0, 0.5), (4.0, 0.25)]
        );
    }

    #[test]
    fn two_sessions_at_one_point_count_as_one_subject() {
        let twice = [
            create_share("a", Some(1), 1, Some(0.0)),
            create_share("a", Some(1), 1, Some(1.0)),
        ];
        let once = [create_share("a", Some(1), 1, Some(1.0))];
        assert_eq!(compute_rows(&[&twice, &once]), [create_row(1.0, 2.0, 0.75)]);
    }
}
