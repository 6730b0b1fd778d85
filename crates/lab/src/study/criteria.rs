//! The criteria on which a phase ends, is skipped, or returns a subject to the previous phase.

use super::Values;
use super::file::CriterionEntry;
use itertools::Itertools;
use operant_formats::document::{DiagnosticCollector, Spanned};
use operant_protocol::formula::STATE_MEASURES;
use operant_protocol::{Formula, ProtocolInterface};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

/// The number of sessions over which stability is judged unless `in_a_row` is given.
const DEFAULT_STABILITY_WINDOW: u16 = 3;

static IDENTIFIER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b[A-Za-z_][\w.]*").expect("the pattern is valid"));

/// Criteria that must all hold. Those with the same window must hold in the same sessions.
#[derive(Clone, Debug)]
pub struct Criteria(pub Vec<Criterion>);

/// A test of a subject's latest sessions.
#[derive(Clone, Debug)]
pub struct Criterion {
    /// The definition of the test, in the form in which it is recorded.
    pub spec: CriterionSpec,
    /// The parsed form of `spec.expression`.
    pub formula: Formula,
}

/// The definition of a criterion. One with none of the three bounds is a condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CriterionSpec {
    /// The condition or measure, with the values of the phase's stage substituted.
    pub expression: String,
    /// The inclusive lower bound of the measure.
    pub at_least: Option<f64>,
    /// The inclusive upper bound of the measure.
    pub at_most: Option<f64>,
    /// The maximum difference between the measure's highest and lowest values in the window.
    pub stable_within: Option<f64>,
    /// The number of sessions in the window that must pass.
    pub required_count: usize,
    /// The number of latest sessions that are tested.
    pub window_size: usize,
}

impl CriterionSpec {
    /// Returns whether `expression` is a condition, as opposed to a measure with bounds.
    pub fn is_condition(&self) -> bool {
        self.at_least.is_none() && self.at_most.is_none() && self.stable_within.is_none()
    }

    /// Returns whether a session in which `expression` has `value` passes, stability aside.
    pub fn accepts_value(&self, value: f64) -> bool {
        if self.is_condition() {
            return value >= 1.0;
        }
        let minimum = self.at_least.unwrap_or(f64::NEG_INFINITY);
        let maximum = self.at_most.unwrap_or(f64::INFINITY);
        (minimum..=maximum).contains(&value)
    }
}

/// Released enrolment records contain this text, so its wording must not change.
impl fmt::Display for CriterionSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.expression)?;

        let mut bounds = Vec::new();
        if let Some(bound) = self.at_least {
            bounds.push(format!("at least {bound}"));
        }
        if let Some(bound) = self.at_most {
            bounds.push(format!("at most {bound}"));
        }
        if let Some(bound) = self.stable_within {
            bounds.push(format!("stable within {bound}"));
        }
        if !bounds.is_empty() {
            write!(formatter, " is {}", bounds.join(" and "))?;
        }

        let required_count = self.required_count;
        let window_size = self.window_size;
        if required_count != window_size {
            write!(
                formatter,
                " on {required_count} of the last {window_size} sessions"
            )?;
        } else if window_size != 1 {
            write!(formatter, " for {window_size} sessions in a row")?;
        }
        Ok(())
    }
}

/// Formats `specs` as one clause, joined by ", and ".
pub fn format_criteria(specs: &[CriterionSpec]) -> String {
    specs.iter().join(", and ")
}

impl Criteria {
    /// Returns the definition of each criterion.
    pub fn list_specs(&self) -> Vec<CriterionSpec> {
        self.0
            .iter()
            .map(|criterion| criterion.spec.clone())
            .collect()
    }

    /// Returns the device in each name of the form `lever.responses` that the criteria use.
    pub(super) fn list_devices(&self) -> Vec<&str> {
        let mut devices = Vec::new();
        for criterion in &self.0 {
            for name in &criterion.formula.names {
                if let Some((owner, property)) = name.split_once('.')
                    && owner != "previous"
                    && !STATE_MEASURES.contains(&property)
                {
                    devices.push(owner);
                }
            }
        }
        devices
    }
}

impl Criterion {
    /// Reads `entry`, which is at `span`, and reports its errors.
    ///
    /// Its expression can use the measures in `interface` and the names in `stage_values`.
    pub(super) fn read(
        entry: &CriterionEntry,
        span: Range<usize>,
        interface: &ProtocolInterface,
        stage_values: &Values,
        diagnostics: &mut DiagnosticCollector,
    ) -> Option<Self> {
        let Some(expression) = entry.get_expression() else {
            diagnostics.add_error_with_help(
                span,
                "give `if`; or `measure`, with `at_least`, `at_most` or `stable_within`",
                "as in { if = \"pellets >= 50\" } or { measure = \"pellets\", at_least = 50 }",
            );
            return None;
        };
        let formula = read_formula(&expression, interface, stage_values, diagnostics)?;
        if formula.is_condition == entry.has_bounds() {
            diagnostics.add_error_with_help(
                expression.span(),
                "this is the wrong sort of expression here",
                "a condition such as \"pellets >= 50\" goes with `if`, and a value with `measure`",
            );
        }

        let Some(window) = entry.get_window() else {
            diagnostics.add_error_with_help(
                span,
                "`on` and `of_last` go together, in place of `in_a_row`",
                "write on = 2, of_last = 3; or in_a_row = 3, which stability needs",
            );
            return None;
        };
        if !entry.has_satisfiable_bounds() || window.required_count > window.size {
            diagnostics.add_error(span, "no session could meet this");
        }

        let spec = CriterionSpec {
            expression: formula.text().to_owned(),
            at_least: entry.at_least.filter(|bound| bound.is_finite()),
            at_most: entry.at_most.filter(|bound| bound.is_finite()),
            stable_within: entry.stable_within.filter(|bound| bound.is_finite()),
            required_count: window.required_count.into(),
            window_size: window.size.into(),
        };
        Some(Self { spec, formula })
    }
}

/// Parses `expression` with `stage_values` substituted, and reports its unknown names.
fn read_formula(
    expression: &Spanned<String>,
    interface: &ProtocolInterface,
    stage_values: &Values,
    diagnostics: &mut DiagnosticCollector,
) -> Option<Formula> {
    let text = substitute_stage_values(expression, interface, stage_values);
    let formula = match Formula::parse(&text) {
        Ok(formula) => formula,
        Err(cause) => {
            diagnostics.add_error(expression.span(), cause.to_string());
            return None;
        }
    };
    let mut extra_names = Vec::new();
    extra_names.extend(interface.definitions.measures.keys().map(String::as_str));
    extra_names.extend(stage_values.keys().map(String::as_str));
    interface.formula_scope.validate_formula(
        &formula,
        &extra_names,
        expression.span(),
        diagnostics,
    );
    Some(formula)
}

/// Replaces each name of a stage value in `text`, unless the protocol has a measure of that name.
fn substitute_stage_values(
    text: &str,
    interface: &ProtocolInterface,
    stage_values: &Values,
) -> String {
    let substituted = IDENTIFIER.replace_all(text, |captures: &Captures| {
        let name = &captures[0];
        if !interface.definitions.measures.contains_key(name)
            && let Some(values) = stage_values.get(name)
            && let Some(value) = values.first()
        {
            return value.clone();
        }
        name.to_owned()
    });
    substituted.into_owned()
}

/// A criterion must pass in `required_count` of the latest `size` sessions.
struct Window {
    required_count: u16,
    size: u16,
}

impl CriterionEntry {
    /// Returns whether the entry's condition contains the identifier `name`.
    pub(super) fn uses_name(&self, name: &str) -> bool {
        let Some(condition) = &self.condition else {
            return false;
        };
        IDENTIFIER
            .find_iter(condition)
            .any(|identifier| identifier.as_str() == name)
    }

    fn has_bounds(&self) -> bool {
        self.at_least.is_some() || self.at_most.is_some() || self.stable_within.is_some()
    }

    /// Returns whether some finite value is within the bounds.
    fn has_satisfiable_bounds(&self) -> bool {
        let minimum = self.at_least.unwrap_or(f64::MIN);
        let maximum = self.at_most.unwrap_or(f64::MAX);
        minimum <= maximum
            && minimum < f64::INFINITY
            && maximum > f64::NEG_INFINITY
            && self.stable_within.is_none_or(|spread| spread >= 0.0)
    }

    /// Returns the condition or the measure, or `None` if the combination of keys is invalid.
    fn get_expression(&self) -> Option<Spanned<String>> {
        match (&self.condition, &self.measure) {
            (Some(condition), None) if !self.has_bounds() => {
                Some(Spanned::new(condition.span(), condition.to_string()))
            }
            (None, Some(measure)) if self.has_bounds() => Some(measure.clone()),
            _ => None,
        }
    }

    /// Returns the window, or `None` if the combination of keys is invalid.
    fn get_window(&self) -> Option<Window> {
        let tests_stability = self.stable_within.is_some();
        match (self.on, self.of_last) {
            (None, None) => {
                let size = match self.in_a_row {
                    Some(size) => size,
                    None if tests_stability => DEFAULT_STABILITY_WINDOW,
                    None => 1,
                };
                Some(Window {
                    required_count: size,
                    size,
                })
            }
            (Some(required_count), Some(size)) if self.in_a_row.is_none() && !tests_stability => {
                Some(Window {
                    required_count,
                    size,
                })
            }
            _ => None,
        }
    }
}
