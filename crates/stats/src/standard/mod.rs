//! The fits that each field makes of one subject's data.
//!
//! Inputs are rows of numbers, in which NaN is a missing value.

pub mod approach;
pub mod bursts;
pub mod components;
mod curve;
mod data;
pub mod demand;
pub mod detection;
pub mod discounting;
mod objective;
pub mod psychometric;
mod result;
pub mod timing;

pub use result::{CurvePoints, DerivedFlag, DetailRow, StandardFit, StandardFits};
