//! The table and the R script that reproduce an analysis of variance.

use crate::finding::{Files, build_csv, build_r_script, escape_name_for_spreadsheet};
use anyhow::Result;
use operant_stats::anova::{Design, Factor, MAX_COMPARED_LEVELS_OR_CELLS, get_level_indices};

/// Returns `table.csv` and `reproduce.R`. Names that a user chose appear only in the table.
pub(super) fn build_files(design: &Design) -> Result<Files> {
    let settings = [
        format!("between_count <- {}", design.between.len()),
        format!("max_compared_levels <- {MAX_COMPARED_LEVELS_OR_CELLS}"),
    ];
    // afex drops each subject that has an empty cell.
    let source = if design.count_empty_cells() == 0 {
        include_str!("reproduce.R")
    } else {
        include_str!("reproduce_empty_cells.R")
    };
    Ok(vec![
        ("table.csv", build_table(design)?),
        ("reproduce.R", build_r_script(&settings, source)),
    ])
}

/// Returns a CSV table with a row for each subject and cell, including the empty cells.
fn build_table(design: &Design) -> Result<Vec<u8>> {
    let mut header = vec!["subject".to_owned()];
    for factor in design.between.iter().chain(&design.within) {
        header.push(escape_name_for_spreadsheet(Some(&factor.name)).into_owned());
    }
    header.push("value".to_owned());

    let mut rows = Vec::new();
    for subject in &design.subjects {
        for (cell, value) in subject.within_cell_values.iter().enumerate() {
            let mut labels = vec![escape_name_for_spreadsheet(Some(&subject.name)).into_owned()];
            labels.extend(format_levels(&design.between, subject.group_index));
            labels.extend(format_levels(&design.within, cell));
            rows.push((labels, value));
        }
    }
    build_csv(header, rows)
}

fn format_levels(factors: &[Factor], cell: usize) -> Vec<String> {
    let mut levels = Vec::new();
    for (factor, level) in factors.iter().zip(get_level_indices(factors, cell)) {
        levels.push(escape_name_for_spreadsheet(Some(&factor.levels[level])).into_owned());
    }
    levels
}
