//! Prints a model's results as text, JSON or CSV.
//!
//! Subjects' fits are flat lists whose entries each name their subject, so that R and pandas read
//! them as they are.

use crate::output::print_result;
use crate::rows::{Row, TableFormat, prepend_columns, print_csv, serialize_row, take_nested_rows};
use anyhow::Result;
use operant_analysis::{Finding, FitResults, FormattedFits, SubjectFitResult};
use serde_json::{Value, json};

/// The columns that identify a fit.
const IDENTITY_COLUMNS: [&str; 3] = ["subject", "group", "model"];

/// Prints the result of a model that is fitted only to the whole cohort.
pub(super) fn print_cohort_result(finding: &dyn Finding, table_format: TableFormat) -> Result<()> {
    let mut fields = serialize_row(finding.to_json()?)?;
    match table_format {
        TableFormat::Csv => {
            eprint!("{}", finding.format_warnings());
            print_csv(&take_nested_rows(
                &mut fields,
                finding.get_flat_table_json_key(),
            ))
        }
        TableFormat::TextOrJson(format) => print_result(format, &fields, |_| {
            finding.format_text().trim_start().to_owned() + "\n"
        }),
    }
}

/// Prints each subject's fits and, except in CSV, the cohort's result.
pub(super) fn print_subject_results(results: FitResults, table_format: TableFormat) -> Result<()> {
    let mut output = SubjectOutput::default();
    for subject_result in results.subjects {
        output.add_subject(subject_result)?;
    }
    let TableFormat::TextOrJson(format) = table_format else {
        return print_csv(&output.into_csv_rows(results.flattened_list_key));
    };
    let mut json = json!({ "fits": output.fit_rows, "not_fitted": output.failure_rows });
    let mut text_sections = output.text_sections;
    if let Some(Ok(cohort)) = results.cohort {
        if text_sections.len() > 1 {
            text_sections.push(cohort.format_text().trim_start().into());
        }
        json["cohort"] = cohort.to_json()?;
    }
    print_result(format, &json, |_| text_sections.join("\n\n") + "\n")
}

/// The results of the subjects, in the forms that are printed.
#[derive(Default)]
struct SubjectOutput {
    /// A row for each model that was fitted to a subject.
    fit_rows: Vec<Row>,
    /// A row for each fit that could not be made, with the reason.
    failure_rows: Vec<Row>,
    /// The text for each subject.
    text_sections: Vec<String>,
}

impl SubjectOutput {
    fn add_subject(&mut self, subject_result: SubjectFitResult) -> Result<()> {
        let SubjectFitResult {
            subject,
            group,
            result,
        } = subject_result;
        let FormattedFits { json, text } = match result {
            Ok(fits) => fits,
            Err(reason) => FormattedFits {
                json: json!({ "not_fitted": [reason] }),
                text: format!("Not fitted: {reason}"),
            },
        };
        let mut fields = serialize_row(json)?;
        let mut fits = take_nested_rows(&mut fields, "fits");
        if let Some(best_model) = fields.get("best") {
            for fit in &mut fits {
                let is_best = fit.get("model") == Some(best_model);
                fit.insert("best".into(), is_best.into());
            }
        }
        let failures = take_nested_rows(&mut fields, "not_fitted");
        let subject_columns = serialize_row(json!({ "subject": subject, "group": group }))?;
        self.fit_rows
            .extend(prepend_columns(&subject_columns, fits));
        self.failure_rows
            .extend(prepend_columns(&subject_columns, failures));

        let title = match group {
            Some(group) => format!("{subject} (group {group})"),
            None => subject,
        };
        // A name from a file must not send control sequences to the terminal.
        let title = title.replace(char::is_control, " ");
        self.text_sections.push(format!("{title}\n{text}"));
        Ok(())
    }

    /// Returns the fits, and then the failures, as rows of a CSV table.
    ///
    /// With `list_key`, each fit gives a row for each item of its list of that name.
    fn into_csv_rows(self, list_key: Option<&str>) -> Vec<Row> {
        let mut rows = Vec::new();
        for fit in self.fit_rows {
            match list_key {
                Some(key) => rows.extend(expand_list(fit, key)),
                None => rows.push(flatten_fit(fit)),
            }
        }
        rows.extend(self.failure_rows);
        rows
    }
}

/// Returns a row for each item of the list `key` in `fit`, after the columns that identify `fit`.
fn expand_list(mut fit: Row, key: &str) -> Vec<Row> {
    let items = take_nested_rows(&mut fit, key);
    fit.retain(|column, _| IDENTITY_COLUMNS.contains(&column.as_str()));
    prepend_columns(&fit, items)
}

/// Returns `fit` with a column for each parameter, and for each estimate's value, interval and flag.
fn flatten_fit(mut fit: Row) -> Row {
    if let Some(Value::Object(parameters)) = fit.shift_remove("params") {
        fit.extend(parameters);
    }
    let mut estimates = take_nested_rows(&mut fit, "estimates");
    estimates.extend(take_nested_rows(&mut fit, "derived_flags"));
    for mut estimate in estimates {
        let Some(Value::String(name)) = estimate.shift_remove("name") else {
            continue;
        };
        for (field, value) in estimate {
            let column = if field == "value" {
                name.clone()
            } else {
                format!("{name}_{field}")
            };
            fit.insert(column, value);
        }
    }
    fit.retain(|_, value| !value.is_array());
    fit
}
