//! Describes how a draw chooses the values of its variables.

use super::english::{join_list, quote_name};
use super::phraser::Phraser;
use crate::{Distribution, Draw, Expr, SamplingMethod};
use itertools::Itertools;

/// Returns one sentence that describes `draw`.
pub(super) fn describe_draw(phraser: Phraser, draw: &Draw) -> String {
    let variables = &phraser.program.variables;
    let targets = draw
        .target_variables
        .iter()
        .map(|&id| quote_name(&variables[id].name));
    format!(
        "The draw {} set {} {}.",
        quote_name(&draw.name),
        join_list(targets, "and"),
        describe_sampling_method(phraser, draw)
    )
}

fn describe_sampling_method(phraser: Phraser, draw: &Draw) -> String {
    let items = draw.items.iter().map(|item| describe_item(phraser, item));
    match &draw.sampling_method {
        SamplingMethod::Random {
            probabilities: None,
        } => {
            format!("to {}, with equal probability", join_list(items, "or"))
        }
        SamplingMethod::Random {
            probabilities: Some(probabilities),
        } => {
            let weighted_items = items.zip(probabilities).map(|(item, probability)| {
                format!("{item} (p = {})", phraser.describe_value(probability))
            });
            format!("to {}", join_list(weighted_items, "or"))
        }
        SamplingMethod::Shuffle { copies } => {
            format!(
                "by sampling without replacement from {}",
                describe_copies(*copies, items)
            )
        }
        SamplingMethod::Sequential { copies } => {
            format!(
                "by cycling in order through {}",
                describe_copies(*copies, items)
            )
        }
        SamplingMethod::Continuous {
            distribution,
            bounds,
        } => {
            let mut text = format!("from {}", describe_distribution(phraser, distribution));
            if let Some(bounds) = bounds {
                text += &format!(
                    ", drawn again until it lay {}",
                    describe_bounds(phraser, bounds)
                );
            }
            text
        }
    }
}

/// Describes one item, which has a value for each of the draw's variables.
fn describe_item(phraser: Phraser, values: &[Expr]) -> String {
    let text = values
        .iter()
        .map(|value| phraser.describe_value(value))
        .join(", ");
    if values.len() == 1 {
        text
    } else {
        format!("({text})")
    }
}

fn describe_copies(copy_count: usize, items: impl Iterator<Item = String>) -> String {
    let items = join_list(items, "and");
    if copy_count > 1 {
        format!("{copy_count} each of {items}")
    } else {
        items
    }
}

fn describe_distribution(phraser: Phraser, distribution: &Distribution) -> String {
    match distribution {
        Distribution::Uniform(bounds) => format!(
            "a uniform distribution {}",
            describe_bounds(phraser, bounds)
        ),
        Distribution::Exponential(mean) => {
            format!(
                "an exponential distribution with a mean of {}",
                phraser.describe_value(mean)
            )
        }
        Distribution::Normal { mean, sd } => format!(
            "a normal distribution with a mean of {} and a standard deviation of {}",
            phraser.describe_value(mean),
            phraser.describe_value(sd)
        ),
    }
}

fn describe_bounds(phraser: Phraser, [lower, upper]: &[Expr; 2]) -> String {
    format!(
        "between {} and {}",
        phraser.describe_value(lower),
        phraser.describe_value(upper)
    )
}
