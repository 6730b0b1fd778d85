//! The builder of a plot.

use crate::layer::{Bin, Interval, Layer, LayerData};
use crate::{Axis, DataTable, HeatMap, Point, render_panels};
use anyhow::Result;

/// One figure, or one panel of a figure.
#[derive(Clone, Debug)]
pub struct Plot {
    pub(crate) title: String,
    pub(crate) x_axis: Axis,
    pub(crate) y_axis: Axis,
    pub(crate) min_size: Size,
    pub(crate) width_mm: Option<f64>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) phases: Vec<Phase>,
    pub(crate) heat_map: Option<HeatMap>,
    pub(crate) embedded_csv_source: EmbeddedCsvSource,
}

/// A size in CSS pixels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub width: f64,
    pub height: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct Phase {
    pub start: f64,
    pub label: String,
}

/// The source of the CSV that is embedded in a figure.
#[derive(Clone, Debug)]
pub(crate) enum EmbeddedCsvSource {
    Layers,
    Table(DataTable),
    Omitted,
}

impl Plot {
    /// Returns a plot with no layers.
    pub fn new(title: impl Into<String>, x_axis: Axis, y_axis: Axis) -> Self {
        Self {
            title: title.into(),
            x_axis,
            y_axis,
            min_size: Size {
                width: 560.0,
                height: 380.0,
            },
            width_mm: None,
            layers: Vec::new(),
            phases: Vec::new(),
            heat_map: None,
            embedded_csv_source: EmbeddedCsvSource::Layers,
        }
    }

    /// Omits the embedded CSV, for a plot of events that are already in a log.
    pub fn without_embedded_csv(mut self) -> Self {
        self.embedded_csv_source = EmbeddedCsvSource::Omitted;
        self
    }

    /// Makes `table` the figure's saved CSV, instead of one derived from the layers.
    pub fn with_embedded_csv_table(mut self, table: DataTable) -> Self {
        self.embedded_csv_source = EmbeddedCsvSource::Table(table);
        self
    }

    /// Sets the minimum width and height in CSS pixels.
    pub fn with_min_size(mut self, width: u32, height: u32) -> Self {
        self.min_size = Size {
            width: f64::from(width.max(1)),
            height: f64::from(height.max(1)),
        };
        self
    }

    /// Sets the exact width of the SVG in millimetres. Text is at least 7 pt at that width.
    ///
    /// Drawing fails if `width_mm` is less than 40, or too small for a heat map's values.
    pub fn with_width_mm(mut self, width_mm: f64) -> Self {
        self.width_mm = Some(width_mm);
        self
    }

    /// Appends `owner`, such as a subject's name, to the title unless it is empty.
    pub fn with_title_suffix(mut self, owner: &str) -> Self {
        if !owner.is_empty() {
            self.title = format!("{}: {owner}", self.title);
        }
        self
    }

    /// Adds a line through `points`.
    pub fn with_line(self, label: &str, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_layer(label, LayerData::Line(points.into_iter().collect()))
    }

    /// Adds a line that holds each value until the next point, as in a cumulative record.
    pub fn with_steps(self, label: &str, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_layer(label, LayerData::Steps(points.into_iter().collect()))
    }

    /// Adds a marker at each of `points`.
    pub fn with_points(self, label: &str, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_layer(label, LayerData::Points(points.into_iter().collect()))
    }

    /// Adds a small, light marker for each subject's value, drawn over any bars. Markers that would
    /// coincide are spread horizontally.
    pub fn with_subject_points(self, label: &str, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_layer(
            label,
            LayerData::SubjectPoints(points.into_iter().collect()),
        )
    }

    /// Adds an error bar for each `(x, low, high)`.
    pub fn with_error_bars(
        self,
        label: &str,
        bars: impl IntoIterator<Item = (f64, f64, f64)>,
    ) -> Self {
        self.add_layer(label, LayerData::ErrorBars(collect_intervals(bars)))
    }

    /// Adds a shaded band through each `(x, low, high)`. A non-finite item is a gap.
    pub fn with_band(self, label: &str, items: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        self.add_layer(label, LayerData::Band(collect_intervals(items)))
    }

    /// Adds a bar from zero to each of `tops`, centred on its x. `width` is in the units of x.
    pub fn with_bars(self, label: &str, width: f64, tops: impl IntoIterator<Item = Point>) -> Self {
        let tops = tops.into_iter().collect();
        self.add_layer(label, LayerData::Bars { width, tops })
    }

    /// Adds a histogram with a bin for each `(left edge, right edge, height)`, in ascending order.
    pub fn with_histogram(
        self,
        label: &str,
        items: impl IntoIterator<Item = (f64, f64, f64)>,
    ) -> Self {
        let mut bins = Vec::new();
        for (left, right, height) in items {
            bins.push(Bin {
                left,
                right,
                height,
            });
        }
        self.add_layer(label, LayerData::Histogram(bins))
    }

    /// Prints the series' n at each `(x, n)`, in a row below the x axis. A run of equal values is
    /// printed once, over a rule that spans the run.
    pub fn with_sample_sizes(
        self,
        label: &str,
        sizes: impl IntoIterator<Item = (f64, usize)>,
    ) -> Self {
        self.add_layer(label, LayerData::SampleSizes(sizes.into_iter().collect()))
    }

    /// Adds a dashed grey reference line, such as indifference.
    pub fn with_reference_line(self, points: impl IntoIterator<Item = Point>) -> Self {
        self.add_layer("", LayerData::Guide(points.into_iter().collect()))
    }

    /// Adds a vertical line at `x`, and prints `label` above the phase that starts there.
    pub fn with_phase_line(mut self, x: f64, label: &str) -> Self {
        self.phases.push(Phase {
            start: x,
            label: label.to_owned(),
        });
        self
    }

    /// Adds a grid of coloured cells.
    pub fn with_heat_map(mut self, heat_map: HeatMap) -> Self {
        self.heat_map = Some(heat_map);
        self
    }

    /// Returns the plot as an SVG document, which may also be embedded in an HTML page.
    ///
    /// Fails if an axis has invalid limits, or if the width in millimetres is too small.
    pub fn render_svg(&self) -> Result<String> {
        render_panels(std::slice::from_ref(self), 1)
    }

    fn add_layer(mut self, label: &str, data: LayerData) -> Self {
        // Bars start at the x axis, with no margin below zero.
        if matches!(data, LayerData::Bars { .. } | LayerData::Histogram(_)) {
            self.y_axis = self.y_axis.with_min_range(0.0, 0.0);
        }
        self.layers.push(Layer {
            label: label.to_owned(),
            data,
        });
        self
    }
}

fn collect_intervals(items: impl IntoIterator<Item = (f64, f64, f64)>) -> Vec<Interval> {
    let mut intervals = Vec::new();
    for (x, low, high) in items {
        intervals.push(Interval { x, low, high });
    }
    intervals
}
