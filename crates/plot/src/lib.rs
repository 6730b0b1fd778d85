//! Figures as SVG, and the markup that puts them on a page.
//!
//! Build a [`Plot`] from two [`Axis`] values and any number of layers, then call [`Plot::svg`].
//! [`render_panels`] arranges several plots in a grid, and [`html`] wraps the result for a page.
//!
//! - Text is measured and the layout is computed from it, so no label overlaps another, is clipped
//!   or is dropped. A figure becomes larger than its requested size if its text needs that.
//! - Layers with the same label form a series, which has one style and one legend entry. A series
//!   with an empty label has no legend entry.
//! - An axis covers all the data unless it has limits or categories. A non-finite point is a gap.
//! - All text is escaped, and the figure's data is embedded as CSV in its `<metadata>` element.

mod axis;
mod canvas;
mod document;
mod heat_map;
pub mod html;
mod layer;
mod legend;
mod marks;
mod panel;
mod plot;
mod scale;
mod span_labels;
mod style;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod ticks;
mod x_axis;
mod y_axis;

pub use axis::Axis;
pub use document::render_panels;
pub use heat_map::HeatMap;
pub use plot::Plot;
pub use table::{Cell, DataTable};

/// A pair of `(x, y)` coordinates, in the units of the axes.
pub type Point = (f64, f64);
