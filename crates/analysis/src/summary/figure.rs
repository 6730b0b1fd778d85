//! Draws a summary's cells as a figure.

use super::statistics::compute_error_bar;
use super::{BIN_FACTOR, GroupStatistics, Summary};
use itertools::Itertools;
use operant_plot::{Axis, Plot, Point};
use operant_protocol::figure::{FigureFormat, FigureStyle};
use operant_protocol::query::ErrorBars;
use operant_session::measures::FactorLevel;
use std::collections::BTreeMap;

/// The greatest number of series that can be told apart.
const MAX_SERIES_COUNT: usize = 64;
/// The greatest number of sessions that fit across a figure of the usual width.
const MAX_SESSIONS_IN_NARROW_FIGURE: usize = 15;
const NARROW_WIDTH_PX: u32 = 550;
const WIDE_WIDTH_PX: u32 = 1100;
const HEIGHT_PX: u32 = 340;
const LINE_BREAK_POINT: Point = (f64::NAN, f64::NAN);

/// How the levels along the bottom are laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AxisKind {
    /// Each phase's sessions in turn.
    Course,
    /// Numbers, at their values.
    Scale,
    /// Names, evenly spaced.
    Categories,
}

/// The factors along the bottom of a figure.
struct HorizontalAxis {
    kind: AxisKind,
    factor_indices: Vec<usize>,
    /// The distinct combinations of those factors' levels, sorted.
    level_combinations: Vec<Vec<FactorLevel>>,
}

/// The cells that share a measure and their levels of every factor that is not along the bottom.
struct Series {
    name: String,
    cells: Vec<SeriesCell>,
}

struct SeriesCell {
    /// The levels along the bottom.
    x_axis_levels: Vec<FactorLevel>,
    x: f64,
    /// Each subject's value.
    subject_values: Vec<f64>,
}

impl Summary {
    /// Plots the mean of each cell in the default format, with error bars of the kind `error`.
    pub fn create_plot(&self, title: &str, error: ErrorBars) -> Plot {
        let format = FigureFormat {
            error_bars: error,
            ..FigureFormat::default()
        };
        self.create_plot_with_format(title, &format)
    }

    /// Plots the mean of each cell in `format`. Partial bins are not drawn.
    pub fn create_plot_with_format(&self, title: &str, format: &FigureFormat) -> Plot {
        let axis = HorizontalAxis::new(self);
        let mut all_series = self.list_series(&axis);
        let title = format_title(title, &all_series, format.error_bars);
        all_series.truncate(MAX_SERIES_COUNT);

        let mut plot = self.create_axes(title, &axis, format);
        let style = format.style.unwrap_or(axis.choose_style());
        let has_varying_sizes = !list_cell_subject_counts(&all_series).all_equal();
        let slot_width = axis.compute_dodge_width(style) / all_series.len() as f64;
        let middle_index = (all_series.len() as f64 - 1.0) / 2.0;
        for (index, series) in all_series.iter_mut().enumerate() {
            if has_varying_sizes {
                let sizes = series
                    .cells
                    .iter()
                    .map(|cell| (cell.x, cell.subject_values.len()));
                plot = plot.with_sample_sizes(&series.name, sizes);
            }
            for cell in &mut series.cells {
                cell.x += (index as f64 - middle_index) * slot_width;
            }
            plot = series.draw(plot, axis.kind, style, format.error_bars, slot_width);
        }
        plot.with_embedded_csv_table(self.create_data_table())
    }

    /// Returns a plot with its title, axes, size and phase lines.
    fn create_axes(&self, title: String, axis: &HorizontalAxis, format: &FigureFormat) -> Plot {
        let measure_count = self.cells_by_measure.len();
        let x_title = match (&format.x_title, axis.factor_indices.last()) {
            (Some(title), _) => title.as_str(),
            (None, Some(index)) => &self.measure_and_factor_titles[measure_count + index],
            (None, None) => "",
        };
        let mut x_axis = axis.create_plot_axis(x_title);
        if let Some(range) = format.x_range {
            x_axis = x_axis.with_limits(range.min, range.max);
        }
        let y_title = match &format.y_title {
            Some(title) => title.clone(),
            None => find_common_title_suffix(&self.measure_and_factor_titles[..measure_count]),
        };
        let y_axis = match format.y_range {
            Some(range) => Axis::new(y_title).with_limits(range.min, range.max),
            None => Axis::new(y_title).with_min_range(0.0, 0.0),
        };

        let is_course = axis.kind == AxisKind::Course;
        let mut plot = Plot::new(title, x_axis, y_axis).with_min_size(NARROW_WIDTH_PX, HEIGHT_PX);
        if is_course && axis.level_combinations.len() > MAX_SESSIONS_IN_NARROW_FIGURE {
            plot = plot.with_min_size(WIDE_WIDTH_PX, HEIGHT_PX);
        }
        if let Some(width_mm) = format.width_mm {
            plot = plot.with_width_mm(width_mm);
        }
        if is_course {
            for phase in axis
                .level_combinations
                .chunk_by(|first, second| first[0] == second[0])
            {
                plot =
                    plot.with_phase_line(axis.compute_x(&phase[0]) - 0.5, &phase[0][0].to_string());
            }
        }
        plot
    }

    fn list_series(&self, axis: &HorizontalAxis) -> Vec<Series> {
        let mut cells_by_series = BTreeMap::<_, Vec<_>>::new();
        for (measure_index, cells) in self.cells_by_measure.iter().enumerate() {
            for (key, subjects) in cells {
                let mut other_levels = key.iter().enumerate().collect_vec();
                other_levels.retain(|(index, _)| !axis.factor_indices.contains(index));
                let position = axis.select_position(key);
                let series_key = (measure_index, other_levels);
                cells_by_series
                    .entry(series_key)
                    .or_default()
                    .push(SeriesCell {
                        x: axis.compute_x(&position),
                        x_axis_levels: position,
                        subject_values: subjects.values().copied().collect(),
                    });
            }
        }
        let mut all_series = Vec::new();
        for ((measure_index, levels), mut cells) in cells_by_series {
            cells.sort_by(|first, second| first.x_axis_levels.cmp(&second.x_axis_levels));
            let name = self.format_series_name(measure_index, &levels);
            all_series.push(Series { name, cells });
        }
        all_series
    }

    /// Names a series by its measure, if there are several, and by `levels` with their factors' indices.
    fn format_series_name(&self, measure_index: usize, levels: &[(usize, &FactorLevel)]) -> String {
        let mut parts = Vec::new();
        if self.cells_by_measure.len() > 1 {
            parts.push(self.legend_names[measure_index].clone());
        }
        for &(factor_index, level) in levels {
            parts.push(match &level.word {
                Some(word) => word.clone(),
                None => format!("{} {level}", self.factors[factor_index].replace('_', " ")),
            });
        }
        parts.join(", ")
    }
}

impl HorizontalAxis {
    /// Puts time along the bottom; or else sessions, after their phases; or else the first factor.
    fn new(summary: &Summary) -> Self {
        let mut factor_indices = Vec::new();
        if let Some(index) = summary.find_factor_index(BIN_FACTOR) {
            factor_indices.push(index);
        } else if let Some(index) = summary.find_factor_index("session") {
            factor_indices.extend(summary.find_factor_index("phase"));
            factor_indices.push(index);
        } else if !summary.factors.is_empty() {
            factor_indices.push(summary.first_requested_factor_index);
        }
        let mut axis = Self {
            kind: AxisKind::Categories,
            factor_indices,
            level_combinations: Vec::new(),
        };
        let keys = summary.cells_by_measure.iter().flat_map(BTreeMap::keys);
        axis.level_combinations = keys
            .map(|key| axis.select_position(key))
            .sorted()
            .dedup()
            .collect();

        let is_numeric = axis
            .level_combinations
            .iter()
            .flatten()
            .all(|level| level.word.is_none());
        if axis.factor_indices.len() == 2 {
            axis.kind = AxisKind::Course;
        } else if is_numeric && axis.level_combinations.len() > 2 {
            axis.kind = AxisKind::Scale;
        }
        axis
    }

    fn select_position(&self, key: &[FactorLevel]) -> Vec<FactorLevel> {
        self.factor_indices
            .iter()
            .map(|&index| key[index].clone())
            .collect()
    }

    fn compute_x(&self, position: &[FactorLevel]) -> f64 {
        let index = self
            .level_combinations
            .partition_point(|other| other.as_slice() < position);
        match self.kind {
            AxisKind::Course => index as f64 + 1.0,
            AxisKind::Scale => position[0].numeric_sort_key,
            AxisKind::Categories => index as f64,
        }
    }

    fn create_plot_axis(&self, title: &str) -> Axis {
        let mut levels = self.level_combinations.iter().flatten();
        match self.kind {
            AxisKind::Course => Axis::new_integer(title),
            AxisKind::Scale if levels.all(|level| level.numeric_sort_key.fract() == 0.0) => {
                Axis::new_integer(title)
            }
            AxisKind::Scale => Axis::new(title),
            AxisKind::Categories => {
                let names = self
                    .level_combinations
                    .iter()
                    .map(|levels| levels.iter().join(" "));
                Axis::new_categorical(title, names)
            }
        }
    }

    /// Returns lines, unless the levels have no order, so that a line between them would mean nothing.
    fn choose_style(&self) -> FigureStyle {
        let mut levels = self.level_combinations.iter().flatten();
        if self.kind == AxisKind::Categories
            && levels.all(|level| level.numeric_sort_key.is_infinite())
        {
            return FigureStyle::Points;
        }
        FigureStyle::Lines
    }

    /// Returns the width over which the series are set side by side at each position.
    fn compute_dodge_width(&self, style: FigureStyle) -> f64 {
        let share = match style {
            FigureStyle::Bars => 0.8,
            FigureStyle::Points => 0.6,
            _ if self.kind == AxisKind::Categories => 0.3,
            _ => return 0.0,
        };
        let xs = self
            .level_combinations
            .iter()
            .map(|position| self.compute_x(position));
        let steps = xs.tuple_windows().map(|(left, right)| right - left);
        share * steps.reduce(f64::min).unwrap_or(1.0)
    }
}

impl Series {
    fn draw(
        &self,
        mut plot: Plot,
        axis_kind: AxisKind,
        style: FigureStyle,
        error: ErrorBars,
        bar_width: f64,
    ) -> Plot {
        let name = &self.name;
        let means = self.cells.iter().map(SeriesCell::compute_mean_point);
        let error_bars = self
            .cells
            .iter()
            .filter_map(|cell| cell.compute_error_bar(error));
        match style {
            FigureStyle::Lines => plot
                .with_line(name, self.list_line_points(axis_kind))
                .with_error_bars(name, error_bars)
                .with_points(name, means),
            FigureStyle::Points => plot
                .with_subject_points(name, self.list_subject_points())
                .with_error_bars(name, error_bars)
                .with_points(name, means),
            FigureStyle::Bars => plot
                .with_bars(name, bar_width * 0.9, means)
                .with_subject_points(name, self.list_subject_points())
                .with_error_bars(name, error_bars),
            FigureStyle::Band => {
                for run in self.split_into_connected_segments(axis_kind) {
                    let edges = run.iter().filter_map(|cell| cell.compute_error_bar(error));
                    plot = plot.with_band(name, edges);
                    // A line and a band through one cell would be invisible.
                    if let [cell] = run {
                        plot = plot
                            .with_error_bars(name, cell.compute_error_bar(error))
                            .with_points(name, [cell.compute_mean_point()]);
                    }
                }
                plot.with_line(name, self.list_line_points(axis_kind))
            }
        }
    }

    /// Splits the cells where no line may join them.
    ///
    /// That is between a group's mean and one subject's value, between phases, and across a missing
    /// session.
    fn split_into_connected_segments(&self, axis_kind: AxisKind) -> Vec<&[SeriesCell]> {
        let is_joined = |first: &SeriesCell, second: &SeriesCell| {
            if (first.subject_values.len() == 1) != (second.subject_values.len() == 1) {
                return false;
            }
            axis_kind != AxisKind::Course
                || first.x_axis_levels[0] == second.x_axis_levels[0]
                    && first.x_axis_levels[1].numeric_sort_key + 1.0
                        == second.x_axis_levels[1].numeric_sort_key
        };
        self.cells.chunk_by(is_joined).collect()
    }

    fn list_line_points(&self, axis_kind: AxisKind) -> Vec<Point> {
        let mut points = Vec::new();
        for run in self.split_into_connected_segments(axis_kind) {
            points.extend(run.iter().map(SeriesCell::compute_mean_point));
            points.push(LINE_BREAK_POINT);
        }
        points
    }

    /// Returns a point for each subject, in each cell that has several.
    fn list_subject_points(&self) -> Vec<Point> {
        let mut points = Vec::new();
        for cell in &self.cells {
            if cell.subject_values.len() > 1 {
                points.extend(cell.subject_values.iter().map(|&value| (cell.x, value)));
            }
        }
        points
    }
}

impl SeriesCell {
    fn compute_mean_point(&self) -> Point {
        (self.x, GroupStatistics::compute(&self.subject_values).mean)
    }

    /// Returns the x, the low end and the high end of the cell's error bar.
    fn compute_error_bar(&self, kind: ErrorBars) -> Option<(f64, f64, f64)> {
        let (low, high) = compute_error_bar(&self.subject_values, kind)?;
        Some((self.x, low, high))
    }
}

/// Returns the number of subjects in each cell of `all_series`.
fn list_cell_subject_counts(all_series: &[Series]) -> impl Iterator<Item = usize> {
    let cells = all_series.iter().flat_map(|series| &series.cells);
    cells.map(|cell| cell.subject_values.len())
}

/// Appends to `title` what the error bars are, how many subjects there are, and any series not drawn.
fn format_title(title: &str, all_series: &[Series], error: ErrorBars) -> String {
    let mut notes = Vec::new();
    if let Some((least, greatest)) = list_cell_subject_counts(all_series).minmax().into_option()
        && greatest > 1
    {
        notes.push(match error {
            ErrorBars::Sem => "mean ± SEM".to_owned(),
            ErrorBars::Ci => "mean and 95% interval".to_owned(),
        });
        notes.push(format!(
            "n = {}",
            [least, greatest].iter().dedup().join(" to ")
        ));
    }
    if all_series.len() > MAX_SERIES_COUNT {
        notes.push(format!(
            "the first {MAX_SERIES_COUNT} of {} series",
            all_series.len()
        ));
    }
    if notes.is_empty() {
        return title.into();
    }
    format!("{title} ({})", notes.join(", "))
}

/// Returns the words that all of `titles` end with, such as their unit, as a title.
fn find_common_title_suffix(titles: &[String]) -> String {
    let Some(first_title) = titles.first() else {
        return String::new();
    };
    let mut ending = first_title.as_str();
    while !titles.iter().all(|title| title.ends_with(ending)) {
        // The space stays, so that only whole words match.
        let next_space = ending.match_indices(' ').find(|(index, _)| *index > 0);
        ending = next_space.map_or("", |(index, _)| &ending[index..]);
    }
    let ending = ending.trim();
    let mut title = ending
        .strip_circumfix('(', ')')
        .unwrap_or(ending)
        .to_owned();
    // A short ending is a unit, whose case matters.
    if ending.len() > 6
        && let Some(first_letter) = title.get_mut(..1)
    {
        first_letter.make_ascii_uppercase();
    }
    title
}
