//! Compiles `[draws]`, and the draws that pick from a list: weighted, shuffled or in order.

use super::context::Context;
use super::continuous_draws::ContinuousDrawCompiler;
use super::expressions::{compile_assigned_expr, compile_constant_count, compile_validated_expr};
use super::symbols::validate_name;
use crate::protocol_file::{self, RawExpr, SpannedName};
use crate::{Draw, Expr, SamplingMethod, Value, ValueType, VariableId};
use operant_formats::document::{OneOrMany, Spanned, iter_entries};

/// The maximum number of items in one pass through a list, copies included.
const MAX_ITEMS_INCLUDING_COPIES: usize = 10_000;

pub(super) fn compile_draws(context: &mut Context) {
    for (name, entry) in iter_entries(&context.file.draws) {
        validate_name(name, context.report);
        let draw = compile_draw(context, name, entry);
        context.program.draws.push(draw);
    }
}

fn compile_draw(context: &mut Context, name: &SpannedName, entry: &protocol_file::Draw) -> Draw {
    let mut targets = Vec::new();
    for variable_name in entry.target_variables.iter() {
        targets.push(context.resolve_variable(variable_name));
    }
    let mut items = Vec::new();
    let sampling_method = match ContinuousDrawCompiler::new(name, entry, &targets).compile(context)
    {
        Some(method) => method,
        None => {
            let compiler = ListDrawCompiler {
                name,
                entry,
                targets: &targets,
            };
            items = compiler.compile_items(context);
            compiler.compile_sampling_method(context, items.len())
        }
    };
    Draw {
        name: name.to_string(),
        target_variables: targets.into_iter().map(Option::unwrap_or_default).collect(),
        items,
        sampling_method,
    }
}

/// Compiles one draw that has no continuous distribution.
struct ListDrawCompiler<'a> {
    name: &'a SpannedName,
    entry: &'a protocol_file::Draw,
    /// The variables of `into`; `None` stands for a name that did not resolve.
    targets: &'a [Option<VariableId>],
}

impl ListDrawCompiler<'_> {
    fn compile_items(&self, context: &mut Context) -> Vec<Vec<Expr>> {
        let mut items = Vec::new();
        for list in self.entry.iter_item_lists() {
            for item in list.iter() {
                items.push(self.compile_item(context, item));
            }
        }
        if self.entry.iter_item_lists().count() != 1 || items.is_empty() {
            context.report.add_error(
                self.name.span(),
                "a draw needs one list: `random`, `shuffle` or `in_order`; or one of `uniform`, `normal` and `exponential`",
            );
        }
        items
    }

    /// Compiles one item, which must have a value for each target variable.
    fn compile_item(&self, context: &mut Context, item: &Spanned<OneOrMany<RawExpr>>) -> Vec<Expr> {
        let target_count = self.targets.len();
        if item.len() != target_count {
            let message = format!(
                "`into` names {target_count}, but this item has {}",
                item.len()
            );
            context.report.add_error(item.span(), message);
        }
        let mut values = Vec::new();
        for (raw, &target) in item.iter().zip(self.targets) {
            values.push(compile_assigned_expr(context, target, raw));
        }
        values
    }

    fn compile_sampling_method(&self, context: &mut Context, item_count: usize) -> SamplingMethod {
        let entry = self.entry;
        let copies = usize::from(compile_constant_count(context, &entry.copies).unwrap_or(1));
        if copies == 0 || copies * item_count > MAX_ITEMS_INCLUDING_COPIES {
            let message =
                format!("a draw has 1 to {MAX_ITEMS_INCLUDING_COPIES} items, copies included");
            context.report.add_error(self.name.span(), message);
        }
        let probabilities = entry
            .probabilities
            .as_ref()
            .map(|raw| compile_probabilities(context, raw, item_count));

        if entry.random.is_some() {
            if let Some(raw_copies) = &entry.copies {
                let message = "a `random` draw takes `odds`, not `copies`";
                context.report.add_error(raw_copies.span(), message);
            }
            return SamplingMethod::Random { probabilities };
        }
        if let Some(raw_probabilities) = &entry.probabilities {
            context
                .report
                .add_error(raw_probabilities.span(), "only a `random` draw has odds");
        }
        if entry.shuffle.is_some() {
            SamplingMethod::Shuffle { copies }
        } else {
            SamplingMethod::Sequential { copies }
        }
    }
}

/// Compiles `odds`, which needs a probability for each item. If all are constant, they must sum to 1.
fn compile_probabilities(
    context: &mut Context,
    list: &Spanned<OneOrMany<RawExpr>>,
    item_count: usize,
) -> Vec<Expr> {
    let mut probabilities = Vec::new();
    for raw in list.iter() {
        probabilities.push(compile_validated_expr(
            context,
            raw,
            ValueType::Number,
            Value::to_probability,
        ));
    }
    let constant_sum: Option<f64> = probabilities
        .iter()
        .map(|probability| probability.evaluate_constant()?.to_probability().ok())
        .sum();
    if probabilities.len() != item_count {
        let message = format!(
            "there are {item_count} items but {} odds",
            probabilities.len()
        );
        context.report.add_error(list.span(), message);
    } else if let Some(sum) = constant_sum
        && !SamplingMethod::is_valid_probability_sum(sum)
    {
        let rounded_sum = (sum * 1e6).round() / 1e6;
        let message = format!("these odds sum to {rounded_sum}, not 1");
        context
            .report
            .add_error_with_help(list.span(), message, "a third can be written \"1/3\"");
    }
    probabilities
}

#[cfg(test)]
mod tests {
    use crate::SamplingMethod;
    use crate::compile::test_support::{compile_lines, list_errors};

    const PROTOCOL: &str = "ends.after = '1 min'\nvariables.x = 0\nstates.main.draw = 'next'";

    #[test]
    fn a_shuffled_draw_keeps_its_items_and_copies() {
        let lines = [
            PROTOCOL,
            "draws.next = { into = 'x', shuffle = [1, 2, 3], copies = 4 }",
        ];
        let draw = &compile_lines(&lines, &[]).unwrap().draws[0];
        assert_eq!(draw.items.len(), 3);
        assert!(matches!(
            draw.sampling_method,
            SamplingMethod::Shuffle { copies: 4 }
        ));
    }

    #[test]
    fn constant_probabilities_must_sum_to_one() {
        let draw = "draws.next = { into = 'x', random = [1, 2], odds = [0.1, 0.2] }";
        assert_eq!(
            list_errors(&[PROTOCOL, draw]),
            ["these odds sum to 0.3, not 1"]
        );
    }
}
