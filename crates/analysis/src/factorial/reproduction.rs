//! The table and the R script that reproduce a choice or latency model.

use crate::finding::{Files, build_csv, build_r_script, escape_name_for_spreadsheet};
use anyhow::Result;
use itertools::Itertools;
use operant_stats::factorial::FactorialFit;
use std::borrow::Cow;

/// Returns `table.csv` and `reproduce.R` for `fit`.
pub(super) fn build_files(fit: &FactorialFit) -> Result<Files> {
    let table = build_table(fit)?;
    let script = build_r_script(&list_script_settings(fit), include_str!("reproduce.R"));
    Ok(vec![("table.csv", table), ("reproduce.R", script)])
}

/// Returns a CSV file with a row for each latency, or with the counts of choices in each cell.
fn build_table(fit: &FactorialFit) -> Result<Vec<u8>> {
    let mut header = vec!["subject".to_owned()];
    header.extend(fit.levels.keys().map(ToString::to_string));
    if fit.is_latency() {
        header.push("latency_s".into());
    } else {
        header.extend(["choice".into(), "other".into()]);
    }

    let rows = fit.get_pooled_trials().iter().flat_map(|cell| {
        let mut labels = vec![escape_name_for_spreadsheet(Some(&cell.subject))];
        for (variable, level_index) in &cell.level_indices {
            labels.push(escape_level(&fit.levels[variable][*level_index]));
        }
        let responses = if fit.is_latency() {
            cell.responses
                .iter()
                .map(|&latency_s| vec![latency_s])
                .collect()
        } else {
            let other_count = cell.trial_count as f64 - cell.response_sum;
            vec![vec![cell.response_sum, other_count]]
        };
        responses
            .into_iter()
            .map(move |response| (labels.clone(), response))
    });
    build_csv(header, rows)
}

/// Returns the CSV cell of `level`. A number is not escaped, so that a negative one stays a number.
fn escape_level(level: &str) -> Cow<'_, str> {
    if level.parse::<f64>().is_ok() {
        return Cow::Borrowed(level);
    }
    escape_name_for_spreadsheet(Some(level))
}

/// Returns the R assignments that the script's template reads.
fn list_script_settings(fit: &FactorialFit) -> Vec<String> {
    let (response, family) = if fit.is_latency() {
        ("latency_s", r#"Gamma("log")"#)
    } else {
        ("cbind(choice, other)", "binomial()")
    };
    let marginal_formulas = fit
        .means
        .iter()
        .map(|mean| mean.fixed_levels.keys().join(" * "))
        .dedup()
        .filter(|terms| !terms.is_empty())
        .map(|terms| format!("~ {terms}"))
        .join(", ");
    let degrees_of_freedom = match fit.fit.fixed_effects.first() {
        Some(effect) => effect.wald.df,
        None => 0,
    };
    vec![
        format!("model <- {response} ~ {}", fit.formula),
        format!("family <- {family}"),
        format!("views <- list({marginal_formulas})"),
        format!("df <- {degrees_of_freedom}"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_formula_is_escaped_and_a_negative_number_is_not() {
        assert_eq!(escape_level("-4"), "-4");
        assert_eq!(escape_level("=A1"), "'=A1");
    }
}
