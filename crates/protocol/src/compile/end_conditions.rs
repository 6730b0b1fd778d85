//! Compiles `ends`, the conditions that end a session.

use super::context::Context;
use super::expressions::{
    UNTRIGGERED_CONDITION_DESCRIPTION, compile_constant_count, compile_constant_duration,
    compile_expr, reject_clock_reference,
};
use crate::protocol_file::RawExpr;
use crate::{EndConditions, Expr, ValueType};

pub(super) fn compile_end_conditions(context: &mut Context) {
    let Some(entry) = &context.file.end_conditions else {
        return;
    };
    context.program.end_conditions = EndConditions {
        max_duration: compile_constant_duration(context, &entry.after),
        pellet_count: compile_constant_count(context, &entry.pellet_count),
        trial_count: compile_constant_count(context, &entry.trial_count),
        inactivity_timeout: compile_constant_duration(context, &entry.inactivity_timeout),
        condition: entry
            .condition
            .as_ref()
            .map(|raw| compile_condition(context, raw)),
    };
}

fn compile_condition(context: &mut Context, raw: &RawExpr) -> Expr {
    let condition = compile_expr(context, raw, Some(ValueType::Boolean));
    reject_clock_reference(
        UNTRIGGERED_CONDITION_DESCRIPTION,
        &condition,
        raw,
        context.report,
    );
    condition
}
