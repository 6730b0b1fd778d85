//! Describes a program's values and expressions, omitting whatever its parameters have decided.

use super::english::{quote_name, replace_underscores};
use super::expr_text::ExprTextPhraser;
use super::phrase::Phrase;
use super::syntax::{is_single_term, split_at_keyword};
use crate::{
    BuiltinVariable, CounterScope, DeviceId, DeviceOrScheduleAttribute, Expr, Operand, Program,
    Rule, State, Value, VariableId,
};

/// Numbers are rounded to six decimal places.
const ROUNDING_SCALE: f64 = 1e6;

/// Describes parts of one program, in the style of either sentences or labels.
#[derive(Clone, Copy)]
pub(super) struct Phraser<'p> {
    pub program: &'p Program,
    /// The text that precedes a definite noun: `the ` in a sentence, and nothing in a label.
    pub article: &'static str,
}

/// An item that applies under a condition which the parameters have not made false.
pub(super) struct ItemWithCondition<T> {
    pub item: T,
    /// The condition in words; `None` if the item always applies.
    pub condition: Option<String>,
}

impl<T> ItemWithCondition<T> {
    /// Returns `item` with its `condition`, or `None` if that is always false.
    fn new(item: T, condition: Phrase) -> Option<Self> {
        let condition = match condition.get_boolean() {
            Some(false) => return None,
            Some(true) => None,
            None => Some(condition.text),
        };
        Some(Self { item, condition })
    }
}

impl<'p> Phraser<'p> {
    pub(super) fn for_sentences(program: &'p Program) -> Self {
        Self {
            program,
            article: "the ",
        }
    }

    pub(super) fn for_labels(program: &'p Program) -> Self {
        Self {
            program,
            article: "",
        }
    }

    pub(super) fn phrase_constant(self, value: Value) -> Phrase {
        let text = match value {
            Value::Device(id) => self.describe_device_id(id),
            Value::Word(id) => quote_name(&self.program.one_of_words[id]),
            Value::Number(number) => {
                ((number * ROUNDING_SCALE).round() / ROUNDING_SCALE).to_string()
            }
            _ => self.program.format_value(value),
        };
        Phrase::from_constant(text, value)
    }

    /// Returns a device's name. A numbered one, such as `hole 3`, takes no article.
    fn describe_device_id(self, id: DeviceId) -> String {
        let name = replace_underscores(&self.program.wiring.devices[id].name);
        if name.ends_with(|last: char| last.is_ascii_digit()) {
            return name;
        }
        format!("{}{name}", self.article)
    }

    pub(super) fn phrase_value(self, expr: &Expr) -> Phrase {
        match expr.evaluate_constant() {
            Some(value) => self.phrase_constant(value),
            None => ExprTextPhraser::new(self, expr).phrase_value(&expr.text),
        }
    }

    /// Returns the text of [`Self::phrase_value`].
    pub(super) fn describe_value(self, expr: &Expr) -> String {
        self.phrase_value(expr).text
    }

    /// Describes the condition `expr` as a clause, or else as `true` or `false`.
    pub(super) fn phrase_condition(self, expr: &Expr) -> Phrase {
        match expr.evaluate_constant() {
            Some(value) => self.phrase_constant(value),
            None => ExprTextPhraser::new(self, expr).phrase_condition(&expr.text),
        }
    }

    /// Describes the device that `expr` selects, which may be a variable.
    pub(super) fn phrase_device(self, expr: &Expr) -> Phrase {
        let [Operand::Variable(id)] = expr.operands[..] else {
            return self.phrase_value(expr);
        };
        let name = quote_name(&self.program.variables[id].name);
        Phrase::from_text(format!("{}current {name}", self.article))
    }

    /// Returns the text of [`Self::phrase_device`].
    pub(super) fn describe_device(self, expr: &Expr) -> String {
        self.phrase_device(expr).text
    }

    /// Describes the device that `expr` holds on. Returns `None` if it never holds one.
    pub(super) fn phrase_held_device(self, expr: &Expr) -> Option<ItemWithCondition<Phrase>> {
        if expr.has_if_without_else
            && let Some((device, condition)) = split_at_keyword(&expr.text, "if")
        {
            let phraser = ExprTextPhraser::new(self, expr);
            return ItemWithCondition::new(
                phraser.phrase_value(device),
                phraser.phrase_condition(condition),
            );
        }
        Some(ItemWithCondition {
            item: self.phrase_device(expr),
            condition: None,
        })
    }

    /// Returns the rules of `state` that can fire with this session's parameters.
    pub(super) fn list_enabled_rules(self, state: &State) -> Vec<ItemWithCondition<&Rule>> {
        let mut rules = Vec::new();
        for rule in &state.rules {
            match &rule.condition {
                Some(condition) => rules.extend(ItemWithCondition::new(
                    rule,
                    self.phrase_condition(condition),
                )),
                None => rules.push(ItemWithCondition {
                    item: rule,
                    condition: None,
                }),
            }
        }
        rules
    }

    /// Describes the assignment of `expr` to variable `id`.
    pub(super) fn describe_assignment(self, id: VariableId, expr: &Expr) -> String {
        let variable = &self.program.variables[id];
        let name = quote_name(&variable.name);
        if let Some(rest) = expr.text.strip_prefix(variable.name.as_str())
            && let Some((sign @ ("+" | "-"), amount)) = rest.trim().split_at_checked(1)
            && is_single_term(amount)
        {
            let verb = if sign == "+" { "rose" } else { "fell" };
            let amount = ExprTextPhraser::new(self, expr).phrase_value(amount).text;
            return format!("{name} {verb} by {amount}");
        }
        if matches!(variable.initial_value, Value::Boolean(_)) && expr.evaluate_constant().is_none()
        {
            return format!(
                "{name} recorded whether {}",
                self.phrase_condition(expr).text
            );
        }
        format!("{name} became {}", self.describe_value(expr))
    }

    /// Returns the noun for one pulse of `device`, such as `pellet`.
    pub(super) fn get_pulse_noun(self, device: Option<DeviceId>) -> &'static str {
        if let Some(id) = device
            && let Some(kind) = self.program.wiring.devices[id].kind
            && let Some(noun) = kind.delivery_noun()
        {
            return noun;
        }
        "pulse"
    }

    pub(super) fn describe_attribute(self, attribute: DeviceOrScheduleAttribute) -> String {
        let the = self.article;
        match attribute {
            DeviceOrScheduleAttribute::ResponseCount(id) => format!(
                "{the}number of responses on {}",
                self.describe_device_id(id)
            ),
            DeviceOrScheduleAttribute::Active(id) => format!(
                "a response on {} was in progress",
                self.describe_device_id(id)
            ),
            DeviceOrScheduleAttribute::PulseCount(id) => {
                let noun = self.get_pulse_noun(Some(id));
                format!(
                    "{the}number of {noun}s from {}",
                    self.describe_device_id(id)
                )
            }
            DeviceOrScheduleAttribute::ResponseCounter(index) => {
                let counter = &self.program.response_counters[index];
                let device = self.describe_device_id(counter.device);
                let state_filter = match &counter.state_filter {
                    Some((name, _)) => format!(" during {}", quote_name(name)),
                    None => String::new(),
                };
                let scope = match counter.scope {
                    CounterScope::Session => "",
                    CounterScope::Trial => " in this trial",
                    CounterScope::State => " in this state",
                };
                format!("{the}number of responses on {device}{state_filter}{scope}")
            }
            DeviceOrScheduleAttribute::MasterActive(_) => format!("{the}master's device was on"),
            DeviceOrScheduleAttribute::MasterEnded => format!("{the}master's session was over"),
            DeviceOrScheduleAttribute::EarnedCount(id) => {
                let schedule = quote_name(&self.program.schedules[id].name);
                format!("{the}number earned on {schedule}")
            }
            DeviceOrScheduleAttribute::LastRequirement(id) => {
                let schedule = quote_name(&self.program.schedules[id].name);
                format!("{the}last requirement met on {schedule}")
            }
        }
    }

    /// Describes `builtin`, which the protocol spells `name`.
    pub(super) fn describe_builtin(self, builtin: BuiltinVariable, name: &str) -> String {
        let the = self.article;
        match builtin {
            BuiltinVariable::TrialNumber => format!("{the}trial number"),
            BuiltinVariable::RecordedTrialCount => format!("{the}number of completed trials"),
            BuiltinVariable::PelletCount => format!("{the}number of pellets so far"),
            BuiltinVariable::LastResponseDevice => format!("{the}device last responded on"),
            BuiltinVariable::RequirementIndex => "n".into(),
            _ => format!("{the}{}", replace_underscores(name)),
        }
    }
}
