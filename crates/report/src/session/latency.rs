//! The latency to enter the magazine after each kind of outcome.

use super::events::Events;
use super::trials::Trial;
use operant_plot::{Axis, Plot, Point};
use statrs::statistics::{Data, OrderStatistics};
use std::collections::BTreeMap;

/// With more latencies than this, only a sample is drawn as points.
const MAX_POINT_COUNT: usize = 200;
/// The distance of the first point from the centre of its category.
const POINTS_X_OFFSET: f64 = -0.3;
/// The width over which a category's points are spread.
const POINTS_SPREAD_WIDTH: f64 = 0.4;
/// The distance of the median from the centre of its category.
const MEDIAN_OFFSET: f64 = 0.25;
const MEDIAN_LABEL: &str = "median, IQR";

/// The latencies that followed one kind of outcome, in the order in which they occurred.
#[derive(Debug, PartialEq)]
struct LatencyGroup {
    name: String,
    latencies_s: Vec<f64>,
}

/// Plots the latencies of `trials`, or else those of the reinforcers. Returns `None` without any.
pub(super) fn plot_head_entry_latencies(events: &Events, trials: &[Trial]) -> Option<Plot> {
    let trial_groups = group_by_pellet_count(trials);
    if !trial_groups.is_empty() {
        return Some(plot_groups("Pellets (entries)", &trial_groups));
    }
    let reinforcer_groups = group_by_option(events);
    if reinforcer_groups.is_empty() {
        return None;
    }
    Some(plot_groups("Reinforcer (entries)", &reinforcer_groups))
}

fn group_by_pellet_count(trials: &[Trial]) -> Vec<LatencyGroup> {
    let mut latencies_by_count: BTreeMap<Option<u32>, Vec<f64>> = BTreeMap::new();
    for trial in trials {
        if let Some(latency_s) = trial.head_entry_latency_s {
            latencies_by_count
                .entry(trial.pellet_count)
                .or_default()
                .push(latency_s);
        }
    }
    let mut groups = Vec::new();
    for (pellet_count, latencies_s) in latencies_by_count {
        let name = match pellet_count {
            Some(count) => count.to_string(),
            None => "uncounted".to_owned(),
        };
        groups.push(LatencyGroup { name, latencies_s });
    }
    groups
}

fn group_by_option(events: &Events) -> Vec<LatencyGroup> {
    let mut latencies_by_option: BTreeMap<Option<usize>, Vec<f64>> = BTreeMap::new();
    for reinforcer in &events.reinforcers {
        if let Some(latency) = reinforcer.collection_latency {
            latencies_by_option
                .entry(reinforcer.option)
                .or_default()
                .push(latency.as_secs_f64());
        }
    }
    let mut groups = Vec::new();
    for (option, latencies_s) in latencies_by_option {
        let name = match option {
            Some(index) => events.layout.choice_options()[index].clone(),
            None => "food".to_owned(),
        };
        groups.push(LatencyGroup { name, latencies_s });
    }
    groups
}

fn plot_groups(x_label: &str, groups: &[LatencyGroup]) -> Plot {
    let total_count: usize = groups.iter().map(|group| group.latencies_s.len()).sum();
    let max_points_per_group = if total_count > MAX_POINT_COUNT {
        MAX_POINT_COUNT.div_ceil(groups.len())
    } else {
        total_count
    };
    let mut category_names = Vec::new();
    let mut points = Vec::new();
    let mut medians = Vec::new();
    let mut quartiles = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        category_names.push(format!("{} ({})", group.name, group.latencies_s.len()));
        points.extend(sample_points(
            &group.latencies_s,
            index as f64,
            max_points_per_group,
        ));
        let median_x = index as f64 + MEDIAN_OFFSET;
        let mut data = Data::new(group.latencies_s.clone());
        medians.push((median_x, data.median()));
        quartiles.push((median_x, data.lower_quartile(), data.upper_quartile()));
    }

    let points_label = if points.len() < total_count {
        "some entries"
    } else {
        "each entry"
    };
    let x_axis = Axis::new_categorical(x_label, category_names);
    let y_axis = Axis::new("Latency to head entry (s)").with_min_range(0.0, 0.0);
    Plot::new("Head-entry latency by outcome", x_axis, y_axis)
        .with_points(points_label, points)
        .with_points(MEDIAN_LABEL, medians)
        .with_error_bars(MEDIAN_LABEL, quartiles)
}

/// Returns up to `max_count` evenly spaced latencies, spread from left to right near `centre_x`.
fn sample_points(latencies_s: &[f64], centre_x: f64, max_count: usize) -> Vec<Point> {
    let stride = latencies_s.len().div_ceil(max_count);
    let mut points = Vec::new();
    for (index, &latency_s) in latencies_s.iter().enumerate().step_by(stride) {
        let fraction = (index as f64 + 0.5) / latencies_s.len() as f64;
        points.push((
            centre_x + POINTS_X_OFFSET + POINTS_SPREAD_WIDTH * fraction,
            latency_s,
        ));
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::events::tests::{create_layout, parse_events};

    fn create_group(name: &str, latency_s: f64) -> LatencyGroup {
        LatencyGroup {
            name: name.into(),
            latencies_s: vec![latency_s],
        }
    }

    #[test]
    fn a_head_entry_belongs_to_the_latest_reinforcer() {
        let layout = create_layout();
        let events = parse_events(
            &layout,
            "1 input a 1; 1 deliver feeder 1; 1 output feeder 1;
             2 input b 1; 2 deliver feeder 1; 2 output feeder 1; 5 input magazine 1",
        );
        assert_eq!(group_by_option(&events), [create_group("b", 3.0)]);
    }

    #[test]
    fn trials_are_grouped_in_order_of_pellet_count() {
        let mut trials = Vec::new();
        for (pellet_count, latency_s) in [(11, Some(0.5)), (2, Some(1.0)), (2, None)] {
            trials.push(Trial {
                pellet_count: Some(pellet_count),
                head_entry_latency_s: latency_s,
                ..Trial::default()
            });
        }
        let expected = [create_group("2", 1.0), create_group("11", 0.5)];
        assert_eq!(group_by_pellet_count(&trials), expected);
    }
}
