//! Presents the history model's decay curves as tables, and as an R script that reproduces them.

use crate::ReportBlock;
use crate::finding::{Files, build_csv, build_r_script, escape_name_for_spreadsheet};
use crate::mixed::{describe_fit, tabulate_candidates};
use anyhow::Result;
use itertools::Itertools;
use operant_stats::history::{DecayCurveFit, DecayFits, SubjectLagWeights};

const AS_PUBLISHED_WARNING: &str = "As published. These standard errors take k to be the same \
    within a group. Where subjects differ in it, they are far too small.";
const JACKKNIFE_NOTE: &str =
    "The curves' standard errors are from leaving out each subject in turn.";

/// Returns the comparison of the curves, the best curve's fit, and a note on its standard errors.
pub(super) fn describe_decay(decay: &DecayFits) -> Vec<ReportBlock> {
    let mut passages = Vec::new();
    passages.extend(tabulate_candidates("Decay curves", &decay.candidates));
    if let Some(best) = decay.find_best_curve() {
        let title = format!("The best curve, {}", best.curve);
        passages.extend(describe_fit(&best.fit, &title, Vec::new()));
    }
    if decay.is_as_published {
        passages.push(ReportBlock::Warning(AS_PUBLISHED_WARNING.into()));
    } else {
        passages.push(ReportBlock::Note(JACKKNIFE_NOTE.into()));
    }
    passages
}

/// Returns the table of the weights of `subjects`, and the R script that fits the curves to it.
pub(super) fn build_reproduction(
    decay: &DecayFits,
    subjects: &[SubjectLagWeights],
) -> Result<Files> {
    let jackknife = if decay.is_as_published {
        "FALSE"
    } else {
        "TRUE"
    };
    let effects = if decay.has_group_effects() {
        "group"
    } else {
        "1"
    };
    let starting_values = decay.curves.iter().map(format_starting_values).join(",\n");
    let settings = [
        format!("jackknife <- {jackknife}"),
        format!("effects <- \"{effects}\""),
        format!("starts <- list(\n{starting_values}\n)"),
    ];
    let table = build_weight_table(subjects)?;
    let script = build_r_script(&settings, include_str!("decay.R"));
    Ok(vec![("weights.csv", table), ("decay.R", script)])
}

fn build_weight_table(subjects: &[SubjectLagWeights]) -> Result<Vec<u8>> {
    let mut rows = Vec::new();
    for subject in subjects {
        for (weight, lag) in subject.weights.iter().zip(1..) {
            let name = escape_name_for_spreadsheet(Some(&subject.subject));
            let group = escape_name_for_spreadsheet(subject.group.as_deref());
            rows.push((name, group, lag, weight));
        }
    }
    build_csv(["subject", "group", "lag", "weight"], rows)
}

/// Formats the estimates of `curve_fit`, to two digits, as an entry of R's list of starting values.
fn format_starting_values(curve_fit: &DecayCurveFit) -> String {
    let values = curve_fit
        .fit
        .fixed_effects
        .iter()
        .map(|effect| format!("{:.1e}", effect.wald.estimate))
        .join(", ");
    format!("  {} = c({values})", curve_fit.curve)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_weight_table_counts_lags_from_one() {
        let subject = SubjectLagWeights {
            subject: "R1".into(),
            group: None,
            weights: vec![0.5, 0.25],
        };
        let table = String::from_utf8(build_weight_table(&[subject]).unwrap()).unwrap();
        assert_eq!(table, "subject,group,lag,weight\nR1,,1,0.5\nR1,,2,0.25\n");
    }
}
