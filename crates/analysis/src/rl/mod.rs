//! The Q-learning models' inputs, group tests, text and figures.
//!
//! The models themselves are fitted by [`operant_stats::rl`].

mod figures;
mod finding;
mod group_tests;
mod model;
pub mod recovery_figures;
mod text;

pub(crate) use model::QLearning;
pub use text::format_recovery;
