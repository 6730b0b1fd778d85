//! The dynamic averaging models' options, cohort fits, text and figures.
//!
//! The models themselves are fitted by [`operant_stats::averaging`].

mod cohort;
pub mod design_figure;
mod figures;
mod model;
mod text;

pub(crate) use model::DynamicAveraging;
pub use text::format_designs;
