//! Crossed variables as effect-coded columns, named and ordered as R's `contr.sum` has them.

use indexmap::IndexMap;
use itertools::Itertools;
use nalgebra::{DMatrix, DVector};
use serde::Serialize;
use strum::{Display, EnumString};

/// The value at which probability, the only covariate, is centred.
const PROBABILITY_CENTRE: f64 = 0.5;

/// A predictor in a mixed model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum PredictorVariable {
    /// The subject's group.
    Group,
    /// The session's condition.
    Condition,
    /// The probability of the loss, which is a covariate.
    Probability,
    /// The reward on the previous trial.
    #[serde(rename = "previous")]
    #[strum(serialize = "previous")]
    PreviousOutcome,
    /// The reward on the current trial.
    Outcome,
}

/// A main effect or an interaction. The empty term is the intercept.
pub(crate) type Term = Vec<PredictorVariable>;
/// The level index of some of the variables. The others are averaged over.
pub(crate) type Cell = Vec<(PredictorVariable, usize)>;

/// The levels of one variable, and their coding.
#[derive(Clone, Debug)]
pub(crate) struct Levels {
    pub names: Vec<String>,
    /// The coding matrix, which has a row for each level.
    coding_matrix: DMatrix<f64>,
}

impl Levels {
    /// Returns the distinct `names`, sorted as R sorts them: by value if all are numbers.
    pub(crate) fn new<'n>(
        variable: PredictorVariable,
        names: impl Iterator<Item = &'n str>,
    ) -> Self {
        let mut names = names.unique().sorted().map(String::from).collect_vec();
        if names.iter().all(|name| parse_or_nan(name).is_finite()) {
            names.sort_by(|a, b| parse_or_nan(a).total_cmp(&parse_or_nan(b)));
        }
        let codes = if variable == PredictorVariable::Probability {
            DMatrix::from_fn(names.len(), 1, |level, _| {
                parse_or_nan(&names[level]) - PROBABILITY_CENTRE
            })
        } else {
            let last_level = names.len().saturating_sub(1);
            DMatrix::from_fn(names.len(), last_level, |level, column| {
                f64::from(level == column) - f64::from(level == last_level)
            })
        };
        Self {
            names,
            coding_matrix: codes,
        }
    }
}

fn parse_or_nan(text: &str) -> f64 {
    text.parse().unwrap_or(f64::NAN)
}

/// The name of a coefficient, in two forms.
#[derive(Clone, Debug)]
pub(crate) struct CoefficientName {
    /// The name in R, such as `group1:previous3`.
    pub r_name: String,
    /// The name for display, such as `group ldw × previous 2`.
    pub label: String,
}

impl CoefficientName {
    pub(crate) fn new_intercept() -> Self {
        Self {
            r_name: "(Intercept)".into(),
            label: "intercept".into(),
        }
    }
}

/// One column of a design matrix.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub term: Term,
    pub name: CoefficientName,
    /// For each variable of `term`, the column of its coding matrix that is multiplied into this one.
    coding_column_indices: Vec<(PredictorVariable, usize)>,
}

/// The variables of a model, with their levels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Design {
    pub variables: IndexMap<PredictorVariable, Levels>,
}

impl Design {
    /// Returns `terms` with all their lower terms and the intercept, in order of degree. Variables
    /// that are not in the design are ignored.
    pub(crate) fn expand_terms(&self, terms: &[&[PredictorVariable]]) -> Vec<Term> {
        let mut expanded = Vec::new();
        for term in terms {
            let present = term
                .iter()
                .copied()
                .filter(|variable| self.variables.contains_key(variable));
            expanded.extend(present.powerset());
        }
        expanded
            .into_iter()
            .unique()
            .sorted_by_key(Vec::len)
            .collect()
    }

    /// Returns the columns of `terms`. Within a term, the first variable changes fastest.
    pub(crate) fn build_columns(&self, terms: &[Term]) -> Vec<Column> {
        let mut columns = Vec::new();
        for term in terms {
            let code_ranges = term
                .iter()
                .rev()
                .map(|variable| 0..self.variables[variable].coding_matrix.ncols());
            for reversed_indices in code_ranges.multi_cartesian_product() {
                let code_indices = term
                    .iter()
                    .copied()
                    .zip(reversed_indices.into_iter().rev())
                    .collect_vec();
                columns.push(Column {
                    term: term.clone(),
                    name: self.name_column(&code_indices),
                    coding_column_indices: code_indices,
                });
            }
        }
        columns
    }

    fn name_column(&self, code_indices: &[(PredictorVariable, usize)]) -> CoefficientName {
        if code_indices.is_empty() {
            return CoefficientName::new_intercept();
        }
        let mut r_names = Vec::new();
        let mut labels = Vec::new();
        for &(variable, index) in code_indices {
            if variable == PredictorVariable::Probability {
                r_names.push(variable.to_string());
                labels.push(variable.to_string());
            } else {
                r_names.push(format!("{variable}{}", index + 1));
                labels.push(format!(
                    "{variable} {}",
                    self.variables[&variable].names[index]
                ));
            }
        }
        CoefficientName {
            r_name: r_names.join(":"),
            label: labels.join(" × "),
        }
    }

    /// Returns the value of each of `columns` in `cell`, averaging over any variable that it lacks.
    pub(crate) fn encode_cell(
        &self,
        columns: &[Column],
        cell: &[(PredictorVariable, usize)],
    ) -> DVector<f64> {
        let mut row = DVector::repeat(columns.len(), 1.0);
        for (value, column) in row.iter_mut().zip(columns) {
            for (variable, code_index) in &column.coding_column_indices {
                let codes = self.variables[variable].coding_matrix.column(*code_index);
                *value *= match cell.iter().find(|(other, _)| other == variable) {
                    Some(&(_, level)) => codes[level],
                    None => codes.mean(),
                };
            }
        }
        row
    }
}

#[cfg(test)]
mod tests {
    use super::PredictorVariable::{Condition, Group};
    use super::*;

    #[test]
    fn numeric_levels_are_sorted_by_value_and_effect_coded() {
        let mut design = Design::default();
        design
            .variables
            .insert(Group, Levels::new(Group, ["10", "9", "2"].into_iter()));
        let columns = design.build_columns(&design.expand_terms(&[&[Group, Condition]]));
        let labels = columns
            .iter()
            .map(|column| &column.name.label)
            .collect_vec();
        assert_eq!(labels, ["intercept", "group 2", "group 9"]);
        assert_eq!(
            design.encode_cell(&columns, &[(Group, 2)]).as_slice(),
            [1.0, -1.0, -1.0]
        );
    }
}
