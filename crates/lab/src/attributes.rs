//! The attributes of a subject: sex, birth date, strain, cage, and any that a lab adds.
//!
//! Values are normalised when they are read, so that equal values compare equal as text. A value
//! that bypasses [`normalise_value`] would form a stratum and a factor level of its own.

use chrono::NaiveDate;
use indexmap::IndexMap;
use operant_formats::document::{normalize_name, parse_date_prefix};
use operant_protocol::Formula;

/// The normalised value of each attribute of a subject, by attribute name.
pub type Attributes = IndexMap<String, String>;

/// The name of the sex attribute, whose value is `M`, `F` or `U`.
pub const SEX: &str = "sex";
/// The name of the birth date attribute, whose value is an ISO 8601 date.
pub const BORN: &str = "born";
/// The name of the species attribute.
pub const SPECIES: &str = "species";
/// The name of the strain attribute.
pub const STRAIN: &str = "strain";
/// The name of the cage attribute.
pub const CAGE: &str = "cage";

/// The maximum number of distinct attribute names in a study.
pub const MAX_ATTRIBUTES: usize = 64;
const MAX_NAME_LENGTH: usize = 64;
const MAX_VALUE_LENGTH: usize = 200;

/// The names of built-in factors and exported columns, with which an attribute would collide.
const RESERVED_ATTRIBUTE_NAMES: [&str; 15] = [
    "subject",
    "session",
    "date",
    "study",
    "group",
    "phase",
    "treatment",
    "condition",
    "scored",
    "chamber",
    "protocol",
    "trial",
    "time_s",
    "weight",
    "seed",
];

/// The reason that an attribute's name or value is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AttributeError {
    /// The name is not in lower snake case, or is too long.
    #[error(
        "`{0}` cannot be an attribute name; use up to {max} lower-case letters, digits and _, starting with a letter",
        max = MAX_NAME_LENGTH
    )]
    MalformedName(String),
    /// The name is that of a built-in column, or a keyword of the expression language.
    #[error("`{0}` is a reserved name; give the attribute another")]
    ReservedName(String),
    /// The value is too long, or contains a control character.
    #[error("an attribute value is one line of up to {max} characters", max = MAX_VALUE_LENGTH)]
    MalformedValue,
    /// The value of `sex` is not recognised.
    #[error("write \"M\", \"F\" or \"unknown\"")]
    InvalidSex,
    /// The value of `born` is not an unambiguous date.
    #[error("`{0}` is not a date written YYYY-MM-DD")]
    InvalidDate(String),
}

/// Checks that `name` can be used both in an expression and as an exported column.
pub fn validate_name(name: &str) -> Result<(), AttributeError> {
    if !is_lower_snake_case(name) || name.len() > MAX_NAME_LENGTH {
        return Err(AttributeError::MalformedName(name.to_owned()));
    }
    let is_identifier = match Formula::parse(name) {
        Ok(formula) => formula.names == [name],
        Err(_) => false,
    };
    if !is_identifier || RESERVED_ATTRIBUTE_NAMES.contains(&name) {
        return Err(AttributeError::ReservedName(name.to_owned()));
    }
    Ok(())
}

fn is_lower_snake_case(name: &str) -> bool {
    let starts_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
    starts_with_letter
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// Returns the stored form of `text` as a value of the attribute `name`.
pub fn normalise_value(name: &str, text: &str) -> Result<String, AttributeError> {
    let value = text.trim();
    match name {
        SEX => match value.parse::<Sex>() {
            Ok(sex) => Ok(<&str>::from(sex).to_owned()),
            Err(_) => Err(AttributeError::InvalidSex),
        },
        BORN => match parse_date(value) {
            Some(date) => Ok(date.to_string()),
            None => Err(AttributeError::InvalidDate(text.to_owned())),
        },
        _ => {
            if value.contains(char::is_control) || value.chars().count() > MAX_VALUE_LENGTH {
                return Err(AttributeError::MalformedValue);
            }
            Ok(normalize_name(value))
        }
    }
}

/// Parses a typed or pasted date. Returns `None` for an ambiguous one, such as `01/02/2027`.
pub fn parse_date(text: &str) -> Option<NaiveDate> {
    let text = normalize_name(text).replace(['–', '‑'], "-");
    match parse_date_prefix(&text) {
        Some((date, "")) => Some(date),
        _ => None,
    }
}

/// An animal's sex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(ascii_case_insensitive)]
pub enum Sex {
    /// A male, written `M` or `male`.
    #[strum(to_string = "M", serialize = "male")]
    Male,
    /// A female, written `F` or `female`.
    #[strum(to_string = "F", serialize = "female")]
    Female,
    /// An animal of unknown sex, written `U` or `unknown`.
    #[strum(to_string = "U", serialize = "unknown")]
    Unknown,
}

/// The descriptive metadata of an animal, for exports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AnimalMetadata {
    /// The Latin name of the species, such as `Rattus norvegicus`, if the study gives it.
    pub species: Option<String>,
    /// The animal's sex; `None` if the study does not give it.
    pub sex: Option<Sex>,
    /// The date of birth, if the study gives it.
    pub born: Option<NaiveDate>,
}

impl AnimalMetadata {
    /// Returns the species, sex and birth date in `attributes`.
    pub fn from_attributes(attributes: &Attributes) -> Self {
        Self {
            species: attributes.get(SPECIES).cloned(),
            sex: attributes.get(SEX).and_then(|text| text.parse().ok()),
            born: attributes.get(BORN).and_then(|text| parse_date(text)),
        }
    }

    /// Returns `self`, with each absent field taken from `fallback`.
    pub fn with_fallback(self, fallback: &Self) -> Self {
        Self {
            species: self.species.or_else(|| fallback.species.clone()),
            sex: self.sex.or(fallback.sex),
            born: self.born.or(fallback.born),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_must_be_unreserved_identifiers() {
        for name in [SEX, BORN, SPECIES, STRAIN, CAGE, "ear_tag", "litter2"] {
            assert_eq!(validate_name(name), Ok(()));
        }
        for name in ["", "Ear", "ear tag", "2nd", "group", "and", "true"] {
            assert!(validate_name(name).is_err(), "{name}");
        }
    }

    #[test]
    fn sex_and_birth_date_are_normalised() {
        assert_eq!(normalise_value(SEX, " FEMALE ").unwrap(), "F");
        assert_eq!(normalise_value(BORN, "1 Feb 2026").unwrap(), "2026-02-01");
        assert!(normalise_value(BORN, "01/02/2026").is_err());
    }
}
