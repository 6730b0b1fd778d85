//! Compiles `[schedules]`: each abbreviation becomes a kind of requirement and a series of values.

use super::context::Context;
use super::devices::DeviceRequirement;
use super::expressions::{
    compile_constant, compile_constant_count, compile_constant_duration, compile_device_expr,
    compile_duration_expr, compile_unrestricted_expr, compile_validated_expr,
    references_requirement_index,
};
use super::schedule_keys::ScheduleKeyChecker;
use super::schedule_kind::{KindDeclaration, ScheduleKind, list_declared_kinds};
use super::symbols::validate_name;
use crate::protocol_file::{self, RawExpr, SpannedName};
use crate::{
    DeviceKind, DeviceOrScheduleAttribute, Expr, RequirementKind, RequirementSeries, Schedule,
    ScheduleId, Value, ValueType,
};
use operant_formats::document::{DiagnosticCollector, iter_entries};

/// The number of values that a variable schedule generates from its mean, unless it has `intervals`.
const DEFAULT_GENERATED_REQUIREMENT_COUNT: u16 = 10;
const MAX_GENERATED_REQUIREMENT_COUNT: u16 = 1000;

/// Defines the attributes of each schedule, so that draws and other schedules can use them.
pub(super) fn declare_schedules(context: &mut Context) {
    for (index, (name, entry)) in iter_entries(&context.file.schedules).enumerate() {
        validate_name(name, context.report);
        let id = ScheduleId(index);
        let symbols = &mut context.symbols;
        symbols.insert_attribute(name, "earned", DeviceOrScheduleAttribute::EarnedCount(id));
        symbols.insert_attribute(name, "last", DeviceOrScheduleAttribute::LastRequirement(id));
        // A device of the same name keeps its own `active`.
        if entry.yoked.is_some() && symbols.get(&format!("{}.active", **name)).is_none() {
            symbols.insert_attribute(name, "active", DeviceOrScheduleAttribute::MasterActive(id));
            symbols.insert_attribute(name, "ended", DeviceOrScheduleAttribute::MasterEnded);
        }
    }
}

pub(super) fn compile_schedules(context: &mut Context) {
    for (name, entry) in iter_entries(&context.file.schedules) {
        let schedule = compile_schedule(context, name, entry);
        context.program.schedules.push(schedule);
    }
    reject_third_order_schedules(context);
}

fn reject_third_order_schedules(context: &mut Context) {
    let schedules = &context.program.schedules;
    for (schedule, (_, entry)) in schedules.iter().zip(iter_entries(&context.file.schedules)) {
        if let Some(unit_name) = &entry.unit_schedule
            && let Some(unit) = schedule.second_order_unit_schedule
            && schedules[unit].second_order_unit_schedule.is_some()
        {
            let message = "a counted schedule cannot itself count another";
            context.report.add_error(unit_name.span(), message);
        }
    }
}

fn compile_schedule(
    context: &mut Context,
    name: &SpannedName,
    entry: &protocol_file::Schedule,
) -> Schedule {
    let declarations = list_declared_kinds(entry);
    // Only the first kind is used. The others are compiled so that their errors are reported.
    let mut all_series = Vec::new();
    for &declaration in &declarations {
        let compiler = SeriesCompiler {
            declaration,
            list_length: &entry.list_length,
        };
        all_series.push(compiler.compile(context));
    }
    check_exactly_one_kind(name, &declarations, context.report);
    let (abbreviation, requirement_kind) = match declarations.first() {
        Some(declaration) => (declaration.kind.into(), declaration.requirement_kind),
        None => ("", RequirementKind::Extinction),
    };

    let mut response_device = None;
    if let Some(raw) = &entry.response {
        response_device = Some(compile_device_expr(context, raw, DeviceRequirement::Input));
    }
    let mut unit_schedule = None;
    if let Some(unit_name) = &entry.unit_schedule {
        unit_schedule = context.resolve_schedule(unit_name);
    }
    let schedule = Schedule {
        name: name.to_string(),
        abbreviation,
        requirement_kind,
        series: all_series
            .into_iter()
            .next()
            .unwrap_or(RequirementSeries::None),
        response_device,
        second_order_unit_schedule: unit_schedule,
        response_window: compile_constant_duration(context, &entry.response_window)
            .unwrap_or_default(),
        limited_hold: compile_constant_duration(context, &entry.limited_hold),
        changeover_delay: compile_constant_duration(context, &entry.changeover_delay)
            .unwrap_or_default(),
        changeover_from: entry
            .changeover_from
            .as_deref()
            .copied()
            .unwrap_or_default(),
        changeover_ratio: compile_constant_count(context, &entry.changeover_ratio).unwrap_or(0),
        has_dependent_timer: entry.dependent.as_deref() == Some(&true),
    };
    if !declarations.is_empty() {
        let mut checker = ScheduleKeyChecker {
            entry,
            schedule: &schedule,
            report: context.report,
        };
        checker.report_inapplicable_keys();
        checker.report_missing_keys(name);
        checker.reject_zero_limited_hold();
    }
    schedule
}

fn check_exactly_one_kind(
    name: &SpannedName,
    declarations: &[KindDeclaration],
    report: &mut DiagnosticCollector,
) {
    match declarations {
        [] => report.add_error_with_help(
            name.span(),
            "this schedule has no kind",
            "add one of FR, VR, RR, PR, FI, VI, RI, FT, VT, RT, DRL, DRH, DRO, EXT, yoked",
        ),
        [_] => {}
        [_, second, ..] => report.add_error_with_help(
            second.values.span(),
            "a schedule can be of only one kind",
            "to combine schedules, give each its own name and use states or `counts`",
        ),
    }
}

/// Compiles the values of one key, such as `VI = "30 s"`, into a series of requirements.
struct SeriesCompiler<'f> {
    declaration: KindDeclaration<'f>,
    /// The schedule's `intervals` key.
    list_length: &'f Option<RawExpr>,
}

impl SeriesCompiler<'_> {
    fn compile(&self, context: &mut Context) -> RequirementSeries {
        use ScheduleKind::{
            Extinction, ProgressiveRatio, RandomInterval, RandomRatio, RandomTime,
            VariableInterval, VariableRatio, VariableTime, Yoked,
        };
        let KindDeclaration { kind, values, .. } = self.declaration;
        match (kind, &values[..]) {
            (Extinction, [flag]) if is_true_literal(flag) => RequirementSeries::None,
            (Yoked, [flag]) if is_true_literal(flag) => RequirementSeries::Yoked(None),
            (Yoked, [device_kind]) => {
                RequirementSeries::Yoked(parse_yoked_kind(device_kind, context.report))
            }
            (Extinction | Yoked, _) => {
                context
                    .report
                    .add_error(values.span(), format!("write {kind} = true"));
                RequirementSeries::None
            }
            (ProgressiveRatio, [formula]) => compile_progression(context, formula),
            (ProgressiveRatio, [_, ..]) => {
                RequirementSeries::Sequence(self.compile_requirement_list(context))
            }
            (VariableRatio | VariableInterval | VariableTime, [mean]) => {
                RequirementSeries::Variable {
                    mean: self.compile_mean(context, mean),
                    length: self.compile_list_length(context),
                }
            }
            (VariableRatio | VariableInterval | VariableTime, [_, ..]) => {
                RequirementSeries::Shuffled(self.compile_requirement_list(context))
            }
            (RandomRatio | RandomInterval | RandomTime, [mean]) => {
                RequirementSeries::Random(self.compile_mean(context, mean))
            }
            (_, [requirement]) => {
                RequirementSeries::Fixed(self.compile_requirement(context, requirement))
            }
            _ => {
                context
                    .report
                    .add_error(values.span(), format!("{kind} takes one value"));
                RequirementSeries::None
            }
        }
    }

    /// Compiles one requirement: a duration, or else a whole number of responses.
    fn compile_requirement(&self, context: &mut Context, raw: &RawExpr) -> Expr {
        if self.declaration.requirement_kind.is_timed() {
            return compile_duration_expr(context, raw);
        }
        compile_validated_expr(context, raw, ValueType::Number, Value::to_ratio_requirement)
    }

    fn compile_requirement_list(&self, context: &mut Context) -> Vec<Expr> {
        let values = self.declaration.values;
        values
            .iter()
            .map(|raw| self.compile_requirement(context, raw))
            .collect()
    }

    /// Compiles a mean requirement: a duration, or else a ratio that may have a fraction.
    fn compile_mean(&self, context: &mut Context, raw: &RawExpr) -> Expr {
        if self.declaration.requirement_kind.is_timed() {
            return compile_duration_expr(context, raw);
        }
        compile_validated_expr(context, raw, ValueType::Number, Value::to_mean_ratio)
    }

    fn compile_list_length(&self, context: &mut Context) -> usize {
        let Some(raw) = self.list_length else {
            return DEFAULT_GENERATED_REQUIREMENT_COUNT.into();
        };
        let length = compile_constant(context, raw, ValueType::Number, |value| {
            match value.to_count() {
                Ok(length @ 2..=MAX_GENERATED_REQUIREMENT_COUNT) => Ok(length),
                _ => Err("must be a whole number from 2 to 1000"),
            }
        });
        length.unwrap_or(DEFAULT_GENERATED_REQUIREMENT_COUNT).into()
    }
}

fn is_true_literal(text: &str) -> bool {
    text == "true"
}

/// Parses the kind of reinforcer or punisher that a yoked schedule follows, or reports an error.
fn parse_yoked_kind(raw: &RawExpr, report: &mut DiagnosticCollector) -> Option<DeviceKind> {
    if let Ok(kind) = raw.trim().parse::<DeviceKind>()
        && kind.delivery_noun().is_some()
    {
        return Some(kind);
    }
    report.add_error_with_help(
        raw.span(),
        "this is not a kind of reinforcer",
        "write yoked = true, or name one of feeder, dipper, valve, pump, shocker, laser",
    );
    None
}

/// Compiles the single value of a PR schedule: a formula in `step`, or else an increment.
fn compile_progression(context: &mut Context, raw: &RawExpr) -> RequirementSeries {
    let formula = compile_unrestricted_expr(context, raw, raw.span(), Some(ValueType::Number));
    if references_requirement_index(&formula) {
        return RequirementSeries::Fixed(formula);
    }
    let increment =
        compile_validated_expr(context, raw, ValueType::Number, Value::to_ratio_requirement);
    RequirementSeries::Arithmetic(increment)
}

#[cfg(test)]
mod tests {
    use crate::RequirementSeries::{self, Arithmetic, Fixed, Random, Sequence, Shuffled, Variable};
    use crate::compile::test_support::compile_lines;

    fn compile_series(keys: &str) -> Option<RequirementSeries> {
        let schedule = format!("schedules.work = {{ response = 'left_key', {keys} }}");
        let lines = [
            "ends.after = '1 min'",
            "states.main.when.earned = 'work'",
            &schedule,
        ];
        let program = compile_lines(&lines, &[]).ok()?;
        Some(program.schedules[0].series.clone())
    }

    #[test]
    fn the_series_depends_on_the_kind_and_the_number_of_values() {
        assert!(matches!(
            compile_series("VI = '30 s'"),
            Some(Variable { length: 10, .. })
        ));
        assert!(matches!(compile_series("VR = [2, 4]"), Some(Shuffled(_))));
        assert!(matches!(compile_series("PR = 3"), Some(Arithmetic(_))));
        assert!(matches!(compile_series("PR = '2 ^ step'"), Some(Fixed(_))));
        assert!(matches!(compile_series("PR = [1, 2]"), Some(Sequence(_))));
    }

    #[test]
    fn only_a_mean_ratio_can_have_a_fraction() {
        assert!(matches!(compile_series("RR = 2.5"), Some(Random(_))));
        assert!(compile_series("FR = 2.5").is_none());
        assert!(compile_series("VR = [2.5, 3]").is_none());
    }
}
