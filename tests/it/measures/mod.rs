//! Tests measures, `operant summarise`, and the pages and statistics that use them.

mod pages;
mod statistics;
mod summarise;

use crate::lab::TestLab;

/// Runs `operant summarise` with `arguments`, and returns each cell's mean to three decimals.
#[track_caller]
fn summarise_means(lab: &TestLab, arguments: &str) -> Vec<f64> {
    let cells = lab.run_json(&format!("summarise {arguments}"));
    let mut means = Vec::new();
    for cell in cells.as_array().unwrap() {
        means.push((cell["mean"].as_f64().unwrap() * 1e3).round() / 1e3);
    }
    means
}
