//! Converts the entries of `[measures]` and `[figures]` to definitions, and reports their errors.

use super::{
    Figure, FormulaScope, Measure, MeasureAndFigureDefinitions, format_heading, parse_window,
};
use crate::figure::{AxisRange, FigureFormat, validate_width};
use crate::protocol_file::{self, RawExpr, SpannedName};
use crate::query::{EventWindow, Query, Statistic};
use crate::{Formula, duration, validate_name};
use operant_formats::document::{DiagnosticCollector, OneOrMany, Spanned, get_items};
use std::fmt::Display;
use std::ops::Range;

/// The factors of a figure that has neither `by` nor `bin`.
const DEFAULT_FIGURE_FACTORS: [&str; 2] = ["phase", "session"];
const WINDOW_HELP: &str = "as in around = \"trial\", window = [\"-5 s\", \"10 s\"]";

/// Accumulates definitions. A formula can use any measure that was added before it.
pub(super) struct DefinitionReader<'r, 's> {
    scope: &'r FormulaScope,
    report: &'r mut DiagnosticCollector<'s>,
    definitions: MeasureAndFigureDefinitions,
}

impl<'r, 's> DefinitionReader<'r, 's> {
    pub(super) fn new(scope: &'r FormulaScope, report: &'r mut DiagnosticCollector<'s>) -> Self {
        Self {
            scope,
            report,
            definitions: MeasureAndFigureDefinitions::default(),
        }
    }

    /// Returns the definitions that were added, with no fingerprint.
    pub(super) fn into_definitions(self) -> MeasureAndFigureDefinitions {
        self.definitions
    }

    /// Adds the measure `name`, unless its formula cannot be parsed.
    pub(super) fn add_measure(&mut self, name: &SpannedName, entry: &protocol_file::Measure) {
        validate_name(name, self.report);
        let Some(formula) = self.read_formula(&entry.value, &[]) else {
            return;
        };
        let short_label = match &entry.label {
            Some(label) => label.clone(),
            None => format_heading(name.trim_end_matches("_s")),
        };
        let label = match &entry.unit {
            Some(unit) => format!("{short_label} ({unit})"),
            None => short_label.clone(),
        };
        let measure = Measure {
            formula,
            label,
            label_without_unit: short_label,
            window: self.read_window(&entry.around, &entry.window),
            shows_trend: entry.trend == Some(true),
            review_flag_thresholds: [entry.flag_below, entry.flag_above],
        };
        self.definitions.measures.insert(name.to_string(), measure);
    }

    pub(super) fn add_figure(&mut self, name: &SpannedName, entry: &protocol_file::Figure) {
        let query = self.read_query(entry);
        self.report_if_error(name.span(), query.validate());
        let title = entry.title.clone().unwrap_or_else(|| format_heading(name));
        let format = self.read_format(entry);
        self.definitions.figures.push(Figure {
            title,
            query,
            format,
        });
    }

    fn read_query(&mut self, entry: &protocol_file::Figure) -> Query {
        let mut factor_names = Vec::from(Query::SESSION_FACTORS);
        factor_names.extend(self.scope.variables().iter().map(String::as_str));
        let mut query = Query {
            measures: self.read_formula_texts(&entry.measure, &[]),
            factors: self.read_formula_texts(get_items(&entry.by), &factor_names),
            trial_filter: self
                .read_formula_texts(entry.condition.as_slice(), &[])
                .pop(),
            bin_width: duration::parse_optional(&entry.bin, self.report),
            window: self.read_window(&entry.around, &entry.window),
            statistic: self.read_statistic(entry),
            ..Query::default()
        };
        if query.factors.is_empty() && query.bin_width.is_none() {
            query.factors = DEFAULT_FIGURE_FACTORS.map(String::from).into();
        }
        query
    }

    /// Parses `raw`, and reports each name that is not in the scope, a measure, or `extra_names`.
    fn read_formula(&mut self, raw: &RawExpr, extra_names: &[&str]) -> Option<Formula> {
        let formula = self.report_if_error(raw.span(), Formula::parse(raw))?;
        let mut local_names: Vec<&str> = self
            .definitions
            .measures
            .keys()
            .map(String::as_str)
            .collect();
        local_names.extend(extra_names);
        self.scope
            .validate_formula(&formula, &local_names, raw.span(), self.report);
        Some(formula)
    }

    /// Validates each formula in `list`, and returns the texts of those that can be parsed.
    fn read_formula_texts(&mut self, list: &[RawExpr], extra_names: &[&str]) -> Vec<String> {
        let mut texts = Vec::new();
        for raw in list {
            if let Some(formula) = self.read_formula(raw, extra_names) {
                texts.push(formula.to_string());
            }
        }
        texts
    }

    /// Returns the window that the keys `around` and `window` give, or `None` if absent or invalid.
    fn read_window(
        &mut self,
        event: &Option<SpannedName>,
        bounds: &Option<Spanned<OneOrMany<RawExpr>>>,
    ) -> Option<EventWindow> {
        let unpaired_span = match (event, bounds) {
            (Some(event), Some(bounds)) => return self.read_window_bounds(event, bounds),
            (None, None) => return None,
            (Some(event), None) => event.span(),
            (None, Some(bounds)) => bounds.span(),
        };
        self.report.add_error_with_help(
            unpaired_span,
            "`around` and `window` go together",
            WINDOW_HELP,
        );
        None
    }

    fn read_window_bounds(
        &mut self,
        event: &SpannedName,
        bounds: &Spanned<OneOrMany<RawExpr>>,
    ) -> Option<EventWindow> {
        self.scope.validate_event(event, self.report);
        let bound_texts: Vec<&str> = bounds.iter().map(|bound| &***bound).collect();
        match parse_window(event, &bound_texts) {
            Ok(window) => Some(window),
            Err(error) => {
                self.report
                    .add_error_with_help(bounds.span(), error.to_string(), WINDOW_HELP);
                None
            }
        }
    }

    fn read_statistic(&mut self, entry: &protocol_file::Figure) -> Statistic {
        let Some(name) = &entry.stat else {
            return Statistic::Mean;
        };
        self.report_if_error(name.span(), name.parse::<Statistic>())
            .unwrap_or(Statistic::Mean)
    }

    fn read_format(&mut self, entry: &protocol_file::Figure) -> FigureFormat {
        let mut width_mm = None;
        if let Some(raw) = &entry.width_mm {
            width_mm = self.report_if_error(raw.span(), validate_width(**raw));
        }
        FigureFormat {
            error_bars: entry.error.unwrap_or_default(),
            style: entry.style,
            width_mm,
            x_range: self.read_axis_range(&entry.x_range),
            y_range: self.read_axis_range(&entry.y_range),
            x_title: entry.x_title.clone(),
            y_title: entry.y_title.clone(),
        }
    }

    fn read_axis_range(&mut self, bounds: &Option<Spanned<Vec<f64>>>) -> Option<AxisRange> {
        let bounds = bounds.as_ref()?;
        self.report_if_error(bounds.span(), AxisRange::from_bounds(bounds))
    }

    /// Returns the value in `result`, or else reports its error at `span` and returns `None`.
    fn report_if_error<T>(
        &mut self,
        span: Range<usize>,
        result: Result<T, impl Display>,
    ) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.report.add_error(span, error.to_string());
                None
            }
        }
    }
}
