//! The layers of data in a plot.

use crate::scale::Extent;
use crate::{Axis, Point};

#[derive(Clone, Debug)]
pub(crate) struct Layer {
    /// The label of the layer's series.
    pub label: String,
    pub data: LayerData,
}

#[derive(Clone, Debug)]
pub(crate) enum LayerData {
    Line(Vec<Point>),
    Steps(Vec<Point>),
    Guide(Vec<Point>),
    Points(Vec<Point>),
    SubjectPoints(Vec<Point>),
    ErrorBars(Vec<Interval>),
    Band(Vec<Interval>),
    Bars { width: f64, tops: Vec<Point> },
    Histogram(Vec<Bin>),
    SampleSizes(Vec<(f64, usize)>),
}

/// A range of y at one x.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub x: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bin {
    pub left: f64,
    pub right: f64,
    pub height: f64,
}

/// The extent of the values that two axes can show.
pub(crate) struct DataBounds<'a> {
    x_axis: &'a Axis,
    y_axis: &'a Axis,
    pub x: Extent,
    pub y: Extent,
}

impl<'a> DataBounds<'a> {
    pub(crate) fn new(x_axis: &'a Axis, y_axis: &'a Axis) -> Self {
        Self {
            x_axis,
            y_axis,
            x: Extent::EMPTY,
            y: Extent::EMPTY,
        }
    }

    pub(crate) fn include_x(&mut self, x: f64) {
        if self.x_axis.can_represent(x) {
            self.x.include(x);
        }
    }

    pub(crate) fn include_point(&mut self, x: f64, y: f64) {
        self.include_x(x);
        if self.y_axis.can_represent(y) {
            self.y.include(y);
        }
    }

    pub(crate) fn include_layer(&mut self, data: &LayerData) {
        match data {
            LayerData::Line(points)
            | LayerData::Steps(points)
            | LayerData::Guide(points)
            | LayerData::Points(points)
            | LayerData::SubjectPoints(points) => {
                for &(x, y) in points {
                    self.include_point(x, y);
                }
            }
            LayerData::ErrorBars(intervals) | LayerData::Band(intervals) => {
                for interval in intervals {
                    self.include_point(interval.x, interval.low);
                    self.include_point(interval.x, interval.high);
                }
            }
            LayerData::Bars { width, tops } => {
                for &(x, y) in tops {
                    self.include_point(x - width / 2.0, 0.0);
                    self.include_point(x + width / 2.0, y);
                }
            }
            LayerData::Histogram(bins) => {
                for bin in bins {
                    self.include_point(bin.left, 0.0);
                    self.include_point(bin.right, bin.height);
                }
            }
            LayerData::SampleSizes(sizes) => {
                for &(x, _) in sizes {
                    self.include_x(x);
                }
            }
        }
    }
}
