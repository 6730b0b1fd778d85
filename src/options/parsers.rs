//! Parses option values. `clap` prefixes each error with the option and the value that it refused.

use anyhow::{Context, Result, bail};
use chrono::NaiveDate;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use operant_formats::document::{parse_date_prefix, parse_name_value};
use operant_protocol::{Setting, SettingSource};
use operant_session::log::current_local_time;
use std::str::FromStr;

/// The most digits after a decimal comma. A comma before more is taken for a thousands separator.
const MAX_DIGITS_AFTER_DECIMAL_COMMA: usize = 2;

/// Parses a date, `today` or `yesterday`; fails if the day and the month could be interchanged.
pub(crate) fn parse_date(text: &str) -> Result<NaiveDate> {
    let text = text.trim();
    let today = current_local_time().date_naive();
    let date = match text.to_lowercase().as_str() {
        "today" => Some(today),
        "yesterday" => today.pred_opt(),
        _ => match parse_date_prefix(text) {
            Some((date, "")) => Some(date),
            _ => None,
        },
    };
    let Some(date) = date else {
        bail!("write the year first or name the month, as in 2027-01-04, 4 Jan 2027 or yesterday");
    };
    Ok(date)
}

/// Parses a weight in grams, such as `312`, `312.5`, `312,5` or `312 g`.
pub(crate) fn parse_grams(text: &str) -> Result<f64> {
    let mut number = text.trim().trim_end_matches(['g', 'G']).trim().to_owned();
    if let Some((_, decimals)) = number.rsplit_once(',')
        && decimals.len() <= MAX_DIGITS_AFTER_DECIMAL_COMMA
    {
        number = number.replace(',', ".");
    }
    number.parse().ok().context("a weight is a number of grams")
}

/// Parses `NAME=VALUE` as a setting whose source is the command line.
pub(crate) fn parse_setting(text: &str) -> Result<Setting> {
    let (name, value) = parse_name_value(text).map_err(anyhow::Error::msg)?;
    Ok(Setting::new(&name, &value, SettingSource::CommandLine))
}

/// Parses `NAME=VALUE` as the name and the numeric value of a model's parameter.
pub(crate) fn parse_model_parameter(text: &str) -> Result<(String, f64)> {
    let (name, value) = parse_name_value(text).map_err(anyhow::Error::msg)?;
    Ok((name, value.parse().context("the value must be a number")?))
}

/// Returns a parser that accepts any of `keywords`, in British or American spelling.
pub(crate) fn create_keyword_parser<T>(
    keywords: &'static [&str],
) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    let possible_values = keywords
        .iter()
        .map(|&keyword| PossibleValue::new(keyword).alias(keyword.replace("ised", "ized")));
    PossibleValuesParser::new(possible_values).try_map(|keyword| keyword.parse::<T>())
}
