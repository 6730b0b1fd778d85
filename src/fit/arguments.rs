//! Builds a subcommand of `operant fit` for each model, from the options in its descriptor.
//!
//! Option values are validated here, and then passed to the model as text.

use super::InputArgs;
use crate::options::{create_keyword_parser, parse_model_parameter};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, value_parser};
use operant_analysis::{MODELS, Model};
use operant_protocol::catalog::{FitTrigger, ModelOption, ModelOptionType, OptionValues};
use std::path::PathBuf;

/// The id and the long name of the option that names the output directory.
const OUTPUT_OPTION: &str = "out";

/// The parsed arguments of `operant fit MODEL`.
pub(crate) struct Args {
    pub(super) model: &'static dyn Model,
    pub(super) options: OptionValues,
    pub(super) output_directory: Option<PathBuf>,
    pub(super) input: InputArgs,
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        command
            .subcommands(MODELS.map(build_model_command))
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        for model in MODELS {
            if let Some(model_matches) = matches.subcommand_matches(model.descriptor().name) {
                // The lookup fails for a model that has no `--out`.
                let output_directory = model_matches.try_get_one(OUTPUT_OPTION).unwrap_or(None);
                return Ok(Self {
                    model,
                    options: collect_option_values(model, model_matches),
                    output_directory: output_directory.cloned(),
                    input: InputArgs::from_arg_matches(model_matches)?,
                });
            }
        }
        Err(clap::Error::new(ErrorKind::MissingSubcommand))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

/// Returns the options of `model`, except those that only a study can give.
fn list_command_options(model: &dyn Model) -> impl Iterator<Item = &'static ModelOption> + use<> {
    let options = model.descriptor().options;
    options
        .iter()
        .filter(|option| option.required_trigger != Some(FitTrigger::Study))
}

fn collect_option_values(model: &dyn Model, matches: &ArgMatches) -> OptionValues {
    let mut named_values = Vec::new();
    for option in list_command_options(model) {
        for value in matches.get_many::<String>(option.name).unwrap_or_default() {
            named_values.push((option.name, value.clone()));
        }
    }
    named_values.into_iter().collect()
}

fn build_model_command(model: &dyn Model) -> Command {
    let descriptor = model.descriptor();
    let mut command =
        Command::new(descriptor.name).args(list_command_options(model).map(build_option_argument));
    if let Some(argument) = build_output_argument(model) {
        command = command.arg(argument);
    }
    <InputArgs as clap::Args>::augment_args(command).about(descriptor.summary)
}

/// Returns the `--out` option, or `None` if `model` writes no files.
fn build_output_argument(model: &dyn Model) -> Option<Arg> {
    let help = if model
        .descriptor()
        .cohort_fit_triggers
        .contains(&FitTrigger::Command)
    {
        "Also write the result in this folder, with its table and an R script that reproduces it"
    } else if model.as_standard_model().is_some() {
        "Also draw each subject's fit, as figure.svg in this folder"
    } else {
        return None;
    };
    let argument = Arg::new(OUTPUT_OPTION)
        .long(OUTPUT_OPTION)
        .value_name("DIR")
        .help(help);
    Some(argument.value_parser(value_parser!(PathBuf)))
}

/// Returns the argument for `option`. Each of its values is parsed to a `String`.
fn build_option_argument(option: &ModelOption) -> Arg {
    let argument = Arg::new(option.name)
        .long(option.name.replace('_', "-"))
        .help(option.help);
    match option.value_type {
        ModelOptionType::Flag => argument
            .num_args(0)
            .default_missing_value("true")
            .action(ArgAction::Set),
        ModelOptionType::PositiveInteger(max) => argument
            .value_name("N")
            .value_parser(create_integer_parser(1, max.into())),
        ModelOptionType::Keyword(keywords) => argument
            .value_name("NAME")
            .value_parser(create_keyword_parser::<String>(keywords)),
        ModelOptionType::KeywordList(keywords) => accept_list(argument)
            .value_name("NAME,...")
            .value_parser(create_keyword_parser::<String>(keywords))
            .ignore_case(true),
        ModelOptionType::Text(value_name) => argument.value_name(value_name),
        ModelOptionType::TextList => accept_list(argument).value_name("NAME,..."),
        ModelOptionType::DayList => accept_list(argument)
            .value_name("DAY,...")
            .value_parser(create_integer_parser(i32::MIN.into(), i32::MAX.into())),
        ModelOptionType::NameValuePairs => argument
            .action(ArgAction::Append)
            .value_name("NAME=VALUE")
            .value_parser(normalize_name_value_pair),
    }
}

/// Makes `argument` repeatable, and splits its values at commas.
fn accept_list(argument: Arg) -> Arg {
    argument.action(ArgAction::Append).value_delimiter(',')
}

/// Returns a parser that accepts an integer from `min` to `max`, and gives it as text.
fn create_integer_parser(min: i64, max: i64) -> impl TypedValueParser<Value = String> {
    value_parser!(i64)
        .range(min..=max)
        .map(|integer| integer.to_string())
}

/// Returns `text` in the form `NAME=NUMBER`; fails if its value is not a number.
fn normalize_name_value_pair(text: &str) -> anyhow::Result<String> {
    let (name, value) = parse_model_parameter(text)?;
    Ok(format!("{name}={value}"))
}
