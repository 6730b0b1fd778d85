//! Compiles the values that a session starts with: the weight, roles, parameters and variables.
//!
//! All but the variables become constants, so that a dose is checked before the session starts.

use super::context::Context;
use super::expressions::{compile_constant, compile_expr, compile_unrestricted_expr};
use super::limits::truncate_and_report_excess;
use super::symbols::NameKind;
use super::{FILE_START_SPAN, PLACEHOLDER_WEIGHT_GRAMS};
use crate::protocol_file::{RawExpr, SpannedName};
use crate::{
    Expr, Operand, Param, Setting, SettingSource, Value, ValueType, Variable, VariableId,
    WEIGHT_NAME, WordId,
};
use itertools::Itertools;
use operant_formats::document::{OneOrMany, iter_entries};
use std::convert::Infallible;
use std::ops::Range;

/// The parameter that mirrors the roles. Every protocol with roles has it.
pub(super) const SWAP_SIDES_PARAM: &str = "swap_sides";

/// The reason why a text is not a valid value for a parameter.
#[derive(Debug, thiserror::Error)]
enum ParamValueError {
    #[error("{0}")]
    Syntax(String),
    #[error("`{text}` is not one of {}", allowed_words.join(", "))]
    UnknownWord {
        text: String,
        allowed_words: Vec<String>,
    },
    #[error("`{0}` has no unit: write it as {0}s, or with ms, min or h")]
    MissingUnit(String),
    #[error("`{text}` is not {}", expected.description())]
    WrongType { text: String, expected: ValueType },
}

/// The values that a parameter or variable has by default, and is allowed to have.
struct ValueDeclaration {
    default: Value,
    /// The words of `one_of`; empty if the value is not a word.
    allowed_words: Vec<WordId>,
}

/// Defines a protocol's initial values, with a session's settings applied to them.
pub(super) struct ParamCompiler<'a> {
    settings: &'a [Setting],
}

impl<'a> ParamCompiler<'a> {
    pub(super) fn new(settings: &'a [Setting]) -> Self {
        Self { settings }
    }

    /// Defines `weight`, unless a device has that name or the wiring has legacy semantics.
    pub(super) fn define_weight(&self, context: &mut Context) {
        if context.program.wiring.semantics.predates_device_kinds()
            || context.symbols.get(WEIGHT_NAME).is_some()
        {
            return;
        }
        if let Some(setting) = self.settings.iter().rfind(|setting| setting.is_weight()) {
            context.program.weight_grams = setting.value.parse().ok();
        }
        let grams = context
            .program
            .weight_grams
            .unwrap_or(PLACEHOLDER_WEIGHT_GRAMS);
        context
            .symbols
            .insert(WEIGHT_NAME, Operand::Constant(Value::Number(grams)));
    }

    /// Defines `swap_sides` and each role, if the protocol has any roles.
    pub(super) fn compile_roles(&self, context: &mut Context) {
        let Some((first_role, _)) = iter_entries(&context.file.roles).next() else {
            return;
        };
        let declaration = ValueDeclaration {
            default: Value::Boolean(false),
            allowed_words: Vec::new(),
        };
        let swap_sides = self.add_param_applying_settings(
            context,
            SWAP_SIDES_PARAM,
            first_role.span(),
            &declaration,
        );
        context
            .symbols
            .insert(SWAP_SIDES_PARAM, Operand::Constant(swap_sides));
        let is_swapped = swap_sides == Value::Boolean(true);

        let mut has_mirrored_role = false;
        for (role, device_name) in iter_entries(&context.file.roles) {
            let mut value = evaluate_role_device(context, device_name);
            if let Value::Device(id) = &mut value {
                let wiring = &context.program.wiring;
                // A role that names another role is not found here: it is already mirrored.
                if is_swapped
                    && let Some(named_id) = wiring.find_device_by_name(device_name)
                    && let Some(opposite) = wiring.devices[named_id].opposite_side_device
                {
                    *id = opposite;
                    has_mirrored_role = true;
                }
                context
                    .symbols
                    .insert_device_attributes(role, *id, &wiring.devices[*id]);
                context.program.roles.insert(role.to_string(), *id);
            }
            context.define_name(role, Operand::Constant(value));
        }
        if is_swapped && !has_mirrored_role {
            let message = "swap_sides is on, but no role has an `opposite` in the wiring";
            context.report.add_error(first_role.span(), message);
        }
    }

    pub(super) fn compile_params(&self, context: &mut Context) {
        for (name, entry) in iter_entries(&context.file.params) {
            let declaration = ValueDeclaration::compile(context, &entry.default, &entry.one_of);
            let value = self.add_param_applying_settings(context, name, name.span(), &declaration);
            context.define_name(name, Operand::Constant(value));
        }
    }

    /// Defines each variable. One that carries between sessions is also a parameter.
    pub(super) fn compile_variables(&self, context: &mut Context) {
        for (index, (name, entry)) in iter_entries(&context.file.variables).enumerate() {
            let declaration = ValueDeclaration::compile(context, &entry.default, &entry.one_of);
            let is_carried = evaluate_carry_flag(context, &entry.carry);
            let initial_value = if is_carried {
                self.add_param_applying_settings(context, name, name.span(), &declaration)
            } else {
                declaration.default
            };
            context.program.variables.push(Variable {
                name: name.to_string(),
                initial_value,
                carries_to_next_session: is_carried,
            });
            context.define_name(name, Operand::Variable(VariableId(index)));
        }
    }

    /// Reports each setting that names no parameter, unless it is a weight or a carried value.
    pub(super) fn check_setting_names(&self, context: &mut Context) {
        let span = match iter_entries(&context.file.params).next() {
            Some((first_name, _)) => first_name.span(),
            None => FILE_START_SPAN,
        };
        let params = &context.program.params;
        for setting in self.settings {
            let Setting { name, source, .. } = setting;
            if setting.is_weight() || setting.is_carried() || params.contains_key(name) {
                continue;
            }
            if name == WEIGHT_NAME {
                context.report.add_error_with_help(
                    span.clone(),
                    format!("{source} cannot change `weight`, which is the animal's weight today"),
                    "weigh the animal before the session starts",
                );
            } else {
                let noun = format!("parameter (from {source})");
                let known_names = params.keys().map(String::as_str);
                context
                    .report
                    .add_unknown_name(span.clone(), &noun, name, known_names);
            }
        }
    }

    /// Adds the parameter `name` to the program, and returns its value.
    ///
    /// The value is that of the last setting for `name`, or else the default. An invalid setting is
    /// reported at `span`.
    fn add_param_applying_settings(
        &self,
        context: &mut Context,
        name: &str,
        span: Range<usize>,
        declaration: &ValueDeclaration,
    ) -> Value {
        let mut value = declaration.default;
        let mut source = SettingSource::Protocol;
        if let Some(setting) = self.settings.iter().rfind(|setting| setting.name == name)
            && let Some(expected_type) = declaration.default.value_type()
        {
            source = setting.source.clone();
            let parsed = if declaration.allowed_words.is_empty() {
                parse_constant_expression(context, &setting.value, expected_type)
            } else {
                parse_word(context, &setting.value, &declaration.allowed_words)
            };
            match parsed {
                Ok(setting_value) => value = setting_value,
                Err(error) => context
                    .report
                    .add_error(span, format!("{source} {name}: {error}")),
            }
        }
        let param = Param {
            value: context.program.format_value(value),
            source,
        };
        context.program.params.insert(name.into(), param);
        value
    }
}

impl ValueDeclaration {
    fn compile(
        context: &mut Context,
        raw_default: &RawExpr,
        one_of: &Option<OneOrMany<SpannedName>>,
    ) -> Self {
        let mut allowed_words = Vec::new();
        for word in truncate_and_report_excess(one_of, context.report) {
            allowed_words.push(intern_word(context, word));
        }
        let default = if allowed_words.is_empty() {
            evaluate_initial_value(context, raw_default)
        } else {
            parse_word(context, raw_default, &allowed_words).unwrap_or_else(|error| {
                context
                    .report
                    .add_error(raw_default.span(), error.to_string());
                Value::default()
            })
        };
        Self {
            default,
            allowed_words,
        }
    }
}

/// Returns whether an expression uses the animal's weight, rather than a device named `weight`.
pub(super) fn is_weight_referenced(context: &Context) -> bool {
    let wiring = &context.program.wiring;
    !wiring.semantics.predates_device_kinds()
        && wiring.find_device_by_name(WEIGHT_NAME).is_none()
        && context
            .symbols
            .references
            .contains(NameKind::Operand, WEIGHT_NAME)
}

fn evaluate_role_device(context: &mut Context, device_name: &SpannedName) -> Value {
    let expr = compile_unrestricted_expr(
        context,
        device_name,
        device_name.span(),
        Some(ValueType::Device),
    );
    let Some(value) = expr.evaluate_constant() else {
        context
            .report
            .add_error(device_name.span(), "a role must be a device of the wiring");
        return Value::default();
    };
    value
}

fn evaluate_carry_flag(context: &mut Context, carry: &Option<RawExpr>) -> bool {
    let Some(raw) = carry else {
        return false;
    };
    let value = compile_constant(context, raw, ValueType::Boolean, Ok::<Value, Infallible>);
    value == Some(Value::Boolean(true))
}

fn evaluate_initial_value(context: &mut Context, raw: &RawExpr) -> Value {
    let value = compile_expr(context, raw, None).evaluate_constant();
    let is_undefined = match value {
        // A value with no type has been reported already.
        Some(value) => value.value_type().is_some() && !value.is_defined(),
        None => true,
    };
    if is_undefined {
        context.report.add_error(
            raw.span(),
            "this must have a value before the session starts",
        );
    }
    value.unwrap_or_default()
}

/// Returns the id of `word`, and defines it as a name if this is its first occurrence.
fn intern_word(context: &mut Context, word: &SpannedName) -> WordId {
    let words = &mut context.program.one_of_words;
    if let Some(index) = words.iter().position(|known| *known == **word) {
        return WordId(index);
    }
    let id = WordId(words.len());
    words.push(word.to_string());
    context.define_name(word, Operand::Constant(Value::Word(id)));
    id
}

fn strip_quotes(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

/// Parses one of `allowed_words`. An exact match is preferred to one that differs in letter case.
fn parse_word(
    context: &Context,
    text: &str,
    allowed_words: &[WordId],
) -> Result<Value, ParamValueError> {
    let text = strip_quotes(text);
    let words = &context.program.one_of_words;
    for &id in allowed_words {
        if words[id] == text {
            return Ok(Value::Word(id));
        }
    }
    for &id in allowed_words {
        if words[id].eq_ignore_ascii_case(text) {
            return Ok(Value::Word(id));
        }
    }
    Err(ParamValueError::UnknownWord {
        text: text.into(),
        allowed_words: allowed_words
            .iter()
            .map(|&id| words[id].clone())
            .collect_vec(),
    })
}

/// Parses a value of type `expected`, from an expression whose only names are devices.
fn parse_constant_expression(
    context: &Context,
    text: &str,
    expected: ValueType,
) -> Result<Value, ParamValueError> {
    let text = strip_quotes(text);
    let parsed = Expr::parse(text, |name, _offset| match context.symbols.get(name) {
        Some(device @ Operand::Constant(Value::Device(_))) => device,
        _ => Operand::Constant(Value::default()),
    });
    let expr = parsed.map_err(|error| ParamValueError::Syntax(error.to_string()))?;
    match expr.evaluate_constant().filter(|value| value.is_defined()) {
        Some(value) if value.value_type() == Some(expected) => Ok(value),
        Some(Value::Number(_)) if expected == ValueType::Duration => {
            Err(ParamValueError::MissingUnit(text.into()))
        }
        _ => Err(ParamValueError::WrongType {
            text: text.into(),
            expected,
        }),
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::{MINIMAL_PROTOCOL, compile_lines};
    use crate::{DeviceId, Setting, SettingSource};

    const TIMED_PROTOCOL: &str = "params.length = '1 min'\nends.after = 'length'\nstates.main = {}";

    #[test]
    fn the_last_setting_of_a_parameter_is_used() {
        let settings = [
            Setting::new("length", "5 min", SettingSource::Study),
            Setting::new("length", "'90 s'", SettingSource::CommandLine),
        ];
        let program = compile_lines(&[TIMED_PROTOCOL], &settings).unwrap();
        assert_eq!(program.params["length"].value, "90 s");
        assert_eq!(program.params["length"].source, SettingSource::CommandLine);
    }

    #[test]
    fn a_setting_with_no_unit_is_reported_with_its_source() {
        let settings = [Setting::new("length", "5", SettingSource::CommandLine)];
        let errors = compile_lines(&[TIMED_PROTOCOL], &settings).unwrap_err().0;
        let expected = "--set length: `5` has no unit: write it as 5s, or with ms, min or h";
        assert_eq!(errors[0].message, expected);
    }

    #[test]
    fn a_role_that_names_another_role_is_mirrored_once() {
        let lines = [
            MINIMAL_PROTOCOL,
            "roles = { rich = 'left_lever', target = 'rich' }",
        ];
        let settings = [Setting::new("swap_sides", "true", SettingSource::Study)];
        let roles = compile_lines(&lines, &settings).unwrap().roles;
        assert_eq!([roles["rich"], roles["target"]], [DeviceId(1); 2]);
    }
}
