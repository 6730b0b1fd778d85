//! Evaluates expressions within a step, and tracks which values depend on the exact time.
//!
//! Anything that can affect the outputs must go through [`StimulusStep::evaluate_as`]. Otherwise a
//! prediction that is sent to the board could differ from the actual step.

use super::state::MAX_TERMS_PER_WINDOW;
use super::step::{SessionHalt, StepResult, StimulusStep};
use crate::{BuiltinVariable, DeviceId, Expr, Operand, Value};

/// The result of evaluating an expression.
pub(super) struct Evaluation {
    pub value: Value,
    /// Whether the value could be different a moment later.
    pub depends_on_time: bool,
}

impl StimulusStep<'_> {
    /// Evaluates `expr` without counting its terms toward the work limit.
    pub(super) fn evaluate_unmetered(&self, expr: &Expr) -> Evaluation {
        let mut depends_on_time = false;
        let value = expr.evaluate(|operand| {
            depends_on_time |= self.is_time_dependent(operand);
            self.state
                .evaluate_operand(&self.config.program, operand, self.context)
        });
        Evaluation {
            value,
            depends_on_time,
        }
    }

    fn is_time_dependent(&self, operand: Operand) -> bool {
        match operand {
            Operand::Builtin(builtin) => {
                builtin.is_continuous_clock() || builtin == BuiltinVariable::ResponseDuration
            }
            Operand::Variable(id) => self.time_dependent_variables.contains(id.0),
            Operand::Constant(_) | Operand::Attribute(_) => false,
        }
    }

    /// Evaluates `expr`. Fails if its terms exceed the work limit.
    pub(super) fn evaluate_metered(&mut self, expr: &Expr) -> StepResult<Evaluation> {
        self.charge_terms_to_work_meter(expr)?;
        Ok(self.evaluate_unmetered(expr))
    }

    fn charge_terms_to_work_meter(&mut self, expr: &Expr) -> StepResult {
        let now = self.state.clocks.running_time;
        if self
            .state
            .work_meter
            .count_terms(expr.operands.len() as u64, now)
            .is_ok()
        {
            return Ok(());
        }
        Err(SessionHalt::from_fault(format!(
            "over {MAX_TERMS_PER_WINDOW} terms evaluated in a second, at `{}`",
            expr.text
        )))
    }

    /// Evaluates `expr`, on which the outputs may depend, and applies `convert` to its value.
    ///
    /// Fails with a fault if `convert` returns a constraint that the value violates.
    pub(super) fn evaluate_as<T>(
        &mut self,
        expr: &Expr,
        convert: impl Fn(Value) -> Result<T, &'static str>,
    ) -> StepResult<T> {
        let Evaluation {
            value,
            depends_on_time,
        } = self.evaluate_metered(expr)?;
        self.depends_on_time |= depends_on_time;
        convert(value).map_err(|constraint| self.create_value_fault(expr, value, constraint))
    }

    /// Returns the fault for `expr` having a `value` that violates `constraint`.
    pub(super) fn create_value_fault(
        &self,
        expr: &Expr,
        value: Value,
        constraint: &str,
    ) -> SessionHalt {
        let value = if value.is_defined() {
            self.config.program.format_value(value)
        } else {
            "undefined".into()
        };
        SessionHalt::from_fault(format!("`{}` {constraint}, but is {value}", expr.text))
    }

    /// Returns whether `condition` is true. An undefined value counts as false.
    pub(super) fn evaluate_condition(&mut self, condition: &Expr) -> StepResult<bool> {
        self.evaluate_as(condition, |value| Ok(value == Value::Boolean(true)))
    }

    /// Returns the device that `expr` selects. Fails if it selects none.
    pub(super) fn evaluate_device(&mut self, expr: &Expr) -> StepResult<DeviceId> {
        // Every step evaluates each held device, and nearly all of them are constants.
        if let [Operand::Constant(Value::Device(id))] = expr.operands[..] {
            self.charge_terms_to_work_meter(expr)?;
            return Ok(id);
        }
        self.evaluate_as(expr, |value| value.as_device().ok_or("must be a device"))
    }

    /// Returns the device that `expr` selects, or `None` if its `if` is false and has no `else`.
    pub(super) fn evaluate_optional_device(&mut self, expr: &Expr) -> StepResult<Option<DeviceId>> {
        if expr.has_if_without_else {
            return self.evaluate_as(expr, |value| Ok(value.as_device()));
        }
        self.evaluate_device(expr).map(Some)
    }
}
