//! Compiles the draws that sample a uniform, exponential or normal distribution.

use super::context::Context;
use super::expressions::{compile_assigned_expr, create_invalid_expr};
use crate::protocol_file::{self, RawExpr, SpannedName};
use crate::{Distribution, Expr, SamplingMethod, Value, ValueType, VariableId};
use operant_formats::document::{DiagnosticCollector, OneOrMany, Spanned};

/// Compiles the distribution of one draw, whose parameters have the type of its target variable.
pub(super) struct ContinuousDrawCompiler<'a> {
    name: &'a SpannedName,
    entry: &'a protocol_file::Draw,
    /// The first variable of `into`; `None` if there is none, or its name did not resolve.
    target: Option<VariableId>,
    target_count: usize,
}

impl<'a> ContinuousDrawCompiler<'a> {
    pub(super) fn new(
        name: &'a SpannedName,
        entry: &'a protocol_file::Draw,
        targets: &[Option<VariableId>],
    ) -> Self {
        Self {
            name,
            entry,
            target: targets.first().copied().flatten(),
            target_count: targets.len(),
        }
    }

    /// Returns the draw's sampling method, or `None` if it names no distribution.
    ///
    /// In either case, keys that do not apply to the draw are reported.
    pub(super) fn compile(&self, context: &mut Context) -> Option<SamplingMethod> {
        self.report_inapplicable_keys(context.report);
        let mut distributions = self.compile_distributions(context);
        let distribution = distributions.pop()?;
        if !distributions.is_empty() || self.entry.iter_item_lists().next().is_some() {
            let message = "a draw can be of only one kind";
            context
                .report
                .add_error_with_help(self.name.span(), message, "give each its own name");
        }
        if self.target_count != 1 || self.has_non_numeric_target(context) {
            context.report.add_error_with_help(
                self.name.span(),
                "this draw gives one number or duration",
                "draw it `into` one variable that starts as such",
            );
        }
        let bounds = self
            .entry
            .bounds
            .as_ref()
            .map(|raw| self.compile_bounds(context, raw));
        Some(SamplingMethod::Continuous {
            distribution: Box::new(distribution),
            bounds,
        })
    }

    fn report_inapplicable_keys(&self, report: &mut DiagnosticCollector) {
        let entry = self.entry;
        let is_unbounded = entry.normal.is_some() || entry.exponential.is_some();
        if entry.normal.is_none() {
            report_inapplicable_key("sd", &entry.sd, report);
        }
        if !is_unbounded {
            report_inapplicable_key("within", &entry.bounds, report);
        }
        if is_unbounded || entry.uniform.is_some() {
            report_inapplicable_key("odds", &entry.probabilities, report);
            report_inapplicable_key("copies", &entry.copies, report);
        }
    }

    /// Compiles every distribution that the draw names. A valid draw names at most one.
    fn compile_distributions(&self, context: &mut Context) -> Vec<Distribution> {
        let mut distributions = Vec::new();
        if let Some(bounds) = &self.entry.uniform {
            distributions.push(Distribution::Uniform(self.compile_bounds(context, bounds)));
        }
        if let Some(mean) = &self.entry.exponential {
            distributions.push(Distribution::Exponential(
                self.compile_non_negative(context, mean),
            ));
        }
        if let Some(mean) = &self.entry.normal {
            if self.entry.sd.is_none() {
                let message = "a normal draw needs its standard deviation";
                context
                    .report
                    .add_error_with_help(mean.span(), message, "add `sd`");
            }
            distributions.push(Distribution::Normal {
                mean: compile_assigned_expr(context, self.target, mean),
                sd: self.compile_non_negative(context, self.entry.sd.as_ref().unwrap_or(mean)),
            });
        }
        distributions
    }

    fn has_non_numeric_target(&self, context: &Context) -> bool {
        let Some(target) = self.target else {
            return false;
        };
        let target_type = context.program.variables[target].initial_value.value_type();
        !matches!(
            target_type,
            None | Some(ValueType::Number | ValueType::Duration)
        )
    }

    fn compile_non_negative(&self, context: &mut Context, raw: &RawExpr) -> Expr {
        let expr = compile_assigned_expr(context, self.target, raw);
        if let Some(Ok(value)) = expr.evaluate_constant().map(Value::to_f64)
            && value < 0.0
        {
            context
                .report
                .add_error(raw.span(), "this cannot be negative");
        }
        expr
    }

    /// Compiles a lower and an upper bound, which must be in that order if both are constant.
    fn compile_bounds(
        &self,
        context: &mut Context,
        list: &Spanned<OneOrMany<RawExpr>>,
    ) -> [Expr; 2] {
        let mut bounds = Vec::new();
        for raw in list.iter() {
            bounds.push(compile_assigned_expr(context, self.target, raw));
        }
        let constants = bounds
            .iter()
            .filter_map(|bound| bound.evaluate_constant()?.to_f64().ok());
        if bounds.len() != 2 || !constants.is_sorted() {
            context.report.add_error_with_help(
                list.span(),
                "give the least and then the most",
                "as in [\"10 s\", \"30 s\"]",
            );
        }
        match bounds.try_into() {
            Ok(pair) => pair,
            Err(_) => [create_invalid_expr(""), create_invalid_expr("")],
        }
    }
}

/// Reports that `key` has no effect, if its `value` is present.
fn report_inapplicable_key<T>(
    key: &str,
    value: &Option<Spanned<T>>,
    report: &mut DiagnosticCollector,
) {
    if let Some(value) = value {
        let message = format!("`{key}` has no effect on this draw");
        report.add_error_with_help(value.span(), message, "remove it");
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::list_errors;

    #[test]
    fn reversed_bounds_and_inapplicable_keys_are_reported() {
        let errors = list_errors(&[
            "ends.after = '1 min'\nvariables.x = 0\nstates.main.draw = 'next'",
            "draws.next = { into = 'x', uniform = [2, 1], sd = 1 }",
        ]);
        assert_eq!(
            errors,
            [
                "give the least and then the most",
                "`sd` has no effect on this draw"
            ]
        );
    }
}
