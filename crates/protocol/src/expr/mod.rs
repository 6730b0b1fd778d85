//! Expressions of the protocol language, with every name and literal resolved to an operand.
//!
//! The `parse` module resolves names and units, and the `exmex` crate then parses and evaluates
//! the operators. Evaluation never fails: a misuse gives [`Value::Invalid`].

mod parse;

pub(super) use parse::is_reserved_word;

use super::{DeviceId, ScheduleId, Value, VariableId, value::OperatorFactory};
use exmex::{Express, FlatEx};

/// The maximum length of an expression in bytes, which bounds the cost of evaluating it.
pub(crate) const MAX_EXPRESSION_LENGTH: usize = 500;

/// A variable that the engine maintains for every protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuiltinVariable {
    SessionTime,
    StateTime,
    ResponseDuration,
    LastResponseDevice,
    TrialNumber,
    RecordedTrialCount,
    PelletCount,
    /// The position, from 1, of the requirement that a progressive ratio is drawing.
    RequirementIndex,
    /// The time of day in whole minutes. Each minute is a deadline, so a condition may use it.
    TimeOfDay,
}

impl BuiltinVariable {
    /// The name in a protocol of each variable but `TimeOfDay`.
    pub(crate) const NAMES: [(&str, Self); 8] = [
        ("session_time", Self::SessionTime),
        ("state_time", Self::StateTime),
        ("response_duration", Self::ResponseDuration),
        ("response", Self::LastResponseDevice),
        ("trial", Self::TrialNumber),
        ("trials", Self::RecordedTrialCount),
        ("pellets", Self::PelletCount),
        ("step", Self::RequirementIndex),
    ];

    /// Returns whether the variable changes continuously with time.
    pub(crate) fn is_continuous_clock(self) -> bool {
        matches!(self, Self::SessionTime | Self::StateTime)
    }
}

/// A property of a device or a schedule, which is written after a dot, as in `lever.responses`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceOrScheduleAttribute {
    ResponseCount(DeviceId),
    Active(DeviceId),
    PulseCount(DeviceId),
    EarnedCount(ScheduleId),
    LastRequirement(ScheduleId),
    /// The value of the response counter at this index in the program.
    ResponseCounter(usize),
    /// Whether the device that this yoked schedule follows is on in the master's chamber.
    MasterActive(ScheduleId),
    /// Whether the master's session has ended.
    MasterEnded,
}

/// The meaning of a name or a literal in an expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Constant(Value),
    Variable(VariableId),
    Builtin(BuiltinVariable),
    Attribute(DeviceOrScheduleAttribute),
}

/// A parsed expression.
#[derive(Clone, Debug)]
pub struct Expr {
    /// The source text, as the author wrote it.
    pub text: String,
    /// The operands, in the order written.
    pub operands: Vec<Operand>,
    /// The operands outside any `if` condition, from which the value can come.
    pub(super) operands_outside_conditions: Vec<Operand>,
    /// Whether the expression has an `if` with no `else`.
    pub(crate) has_if_without_else: bool,
    /// The operators; `None` if the expression is a single operand.
    tree: Option<Box<FlatEx<Value, OperatorFactory>>>,
}

impl Expr {
    /// Creates an expression that is written as `text` and always has `value`.
    pub(super) fn from_constant(text: &str, value: Value) -> Self {
        let operands = vec![Operand::Constant(value)];
        Self {
            text: text.into(),
            operands_outside_conditions: operands.clone(),
            operands,
            has_if_without_else: false,
            tree: None,
        }
    }

    /// Returns the value, calling `evaluate_operand` for each operand that is not a constant.
    pub(crate) fn evaluate(&self, mut evaluate_operand: impl FnMut(Operand) -> Value) -> Value {
        let mut values = self.operands.iter().map(|&operand| match operand {
            Operand::Constant(value) => value,
            _ => evaluate_operand(operand),
        });
        match &self.tree {
            Some(tree) => tree.eval(&values.collect::<Vec<_>>()).unwrap_or_default(),
            None => values.next().unwrap_or_default(),
        }
    }

    /// Returns the value if every operand is a literal or a parameter, and otherwise `None`.
    pub(crate) fn evaluate_constant(&self) -> Option<Value> {
        if !self
            .operands
            .iter()
            .all(|operand| matches!(operand, Operand::Constant(_)))
        {
            return None;
        }
        Some(self.evaluate(|_| Value::default()))
    }

    /// Replaces a constant expression with its value, so that it is not computed at every step.
    pub(super) fn fold_constant(self) -> Self {
        match self.evaluate_constant() {
            Some(value) => Self::from_constant(&self.text, value),
            None => self,
        }
    }

    /// Returns whether any operand is a built-in variable that satisfies `predicate`.
    pub(crate) fn references_builtin(&self, predicate: impl Fn(BuiltinVariable) -> bool) -> bool {
        self.operands
            .iter()
            .any(|operand| matches!(operand, Operand::Builtin(builtin) if predicate(*builtin)))
    }
}
