//! Plots of each subject's estimate of a parameter, by group.

use anyhow::Result;
use indexmap::IndexMap;
use maud::{Html, html};
use operant_plot::html::render_html_figure;
use operant_plot::{Axis, Plot};
use operant_session::measures::FactorLevel;
use operant_stats::{Estimate, EstimateFlag};
use statrs::statistics::{Data, OrderStatistics};
use std::collections::BTreeMap;

const MEDIAN_QUARTILES_LABEL: &str = "Median, quartiles";

/// The subjects' estimates of one parameter.
#[derive(Default)]
struct ParameterEstimates {
    identified_by_group: BTreeMap<FactorLevel, Vec<f64>>,
    unidentified_count: usize,
}

impl ParameterEstimates {
    /// Adds one subject's `estimate`. One on a bound is kept, because its rank is still known.
    fn add(&mut self, group: &str, estimate: &Estimate) {
        if estimate.flag == Some(EstimateFlag::NotIdentified) {
            self.unidentified_count += 1;
            return;
        }
        let values = self
            .identified_by_group
            .entry(FactorLevel::from_word(group));
        values.or_default().push(estimate.value);
    }

    fn create_plot(&self, name: &str) -> Plot {
        let mut subject_points = Vec::new();
        let mut quartile_bars = Vec::new();
        let mut medians = Vec::new();
        for (group_index, values) in self.identified_by_group.values().enumerate() {
            let group_x = group_index as f64;
            for (index, &value) in values.iter().enumerate() {
                let jitter = (index % 5) as f64 * 0.05;
                subject_points.push((group_x - 0.2 + jitter, value));
            }
            let summary_x = group_x + 0.15;
            let mut data = Data::new(values.clone());
            quartile_bars.push((summary_x, data.lower_quartile(), data.upper_quartile()));
            medians.push((summary_x, data.median()));
        }
        let groups = self.identified_by_group.keys().map(FactorLevel::to_string);
        let y_axis = Axis::new(format!("Estimate of {name}"));
        Plot::new(name, Axis::new_categorical("Group", groups), y_axis)
            .with_min_size(550, 320)
            .with_points("Subjects", subject_points)
            .with_error_bars(MEDIAN_QUARTILES_LABEL, quartile_bars)
            .with_points(MEDIAN_QUARTILES_LABEL, medians)
    }
}

/// Draws a plot for each parameter, from each subject's group and estimates in `fits`.
///
/// Estimates are skewed, so groups are summarised by medians. An estimate that is not identified is
/// omitted, and a note counts those.
pub(crate) fn render_parameter_plots<'e>(
    fits: impl Iterator<Item = (&'e str, &'e [Estimate])>,
) -> Result<Html> {
    let mut by_parameter = IndexMap::<&str, ParameterEstimates>::new();
    for (group, estimates) in fits {
        for estimate in estimates {
            let parameter = by_parameter.entry(estimate.name).or_default();
            parameter.add(group, estimate);
        }
    }
    let mut figures = Vec::new();
    let mut omissions = Vec::new();
    for (name, estimates) in &by_parameter {
        if !estimates.identified_by_group.is_empty() {
            figures.push(render_html_figure(
                name,
                &estimates.create_plot(name).render_svg()?,
            ));
        }
        if estimates.unidentified_count > 0 {
            omissions.push(format!("{} of {name}", estimates.unidentified_count));
        }
    }
    Ok(html! {
        div.figures { @for plot in figures { (plot) } }
        @if !omissions.is_empty() {
            p.quiet { "Estimates left out because they are not identified: " (omissions.join(", ")) "." }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unidentified_estimates_are_counted_and_omitted() {
        let mut estimates = ParameterEstimates::default();
        for (value, flag) in [
            (0.2, None),
            (1.0, Some(EstimateFlag::OnBound)),
            (-22.0, Some(EstimateFlag::NotIdentified)),
        ] {
            let estimate = Estimate {
                name: "k",
                value,
                low: value,
                high: value,
                flag,
            };
            estimates.add("all", &estimate);
        }
        let values = &estimates.identified_by_group[&FactorLevel::from_word("all")];
        assert_eq!(values, &[0.2, 1.0]);
        assert_eq!(estimates.unidentified_count, 1);
    }
}
