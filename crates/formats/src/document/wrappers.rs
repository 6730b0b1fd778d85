//! The wrapper types from which a document's types are built.
//!
//! Each accepts only its long form. `conform` rewrites the short forms that their schemas offer.

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use std::borrow::Cow;
use std::ops::{Deref, Range};

/// A value with its byte range in the source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(transparent)]
pub struct Spanned<T>(toml::Spanned<T>);

/// A table whose keys the author chooses, in the order written.
pub type NamedEntries<T> = IndexMap<Spanned<String>, T>;

/// Returns the entries of `section`; an absent section has none.
pub fn iter_entries<T>(
    section: &Option<NamedEntries<T>>,
) -> impl Iterator<Item = (&Spanned<String>, &T)> + Clone {
    section.iter().flatten()
}

/// Returns the items of `list`; an absent list has none.
pub fn get_items<T>(list: &Option<OneOrMany<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

/// A list, or one item standing for a list of one.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct OneOrMany<T>(pub Vec<T>);

/// A table, or a bare value standing for the table's first key.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Shorthand<T>(T);

/// A number, a boolean or quoted text, kept as text for the caller to interpret.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Scalar")]
pub struct ScalarText(String);

#[derive(Deserialize)]
#[serde(untagged)]
enum Scalar {
    Boolean(bool),
    Integer(i64),
    Number(f64),
    Text(String),
}

impl From<Scalar> for ScalarText {
    fn from(scalar: Scalar) -> Self {
        Self(match scalar {
            Scalar::Boolean(boolean) => boolean.to_string(),
            Scalar::Integer(integer) => integer.to_string(),
            Scalar::Number(number) => number.to_string(),
            Scalar::Text(text) => text,
        })
    }
}

impl<T> Spanned<T> {
    /// Wraps `value` with `span`, its byte range in the source file.
    pub fn new(span: Range<usize>, value: T) -> Self {
        Self(toml::Spanned::new(span, value))
    }
    /// Returns the value's byte range in the source file.
    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Spanned".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

impl Deref for ScalarText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl JsonSchema for ScalarText {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "ScalarText".into()
    }

    fn json_schema(_generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "OneOrMany".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = T::json_schema(generator);
        json_schema!({ "anyOf": [{ "type": "array", "items": item }, item] })
    }
}

impl<T> Deref for Shorthand<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: JsonSchema> JsonSchema for Shorthand<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Shorthand".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let table = T::json_schema(generator);
        let first_property = table
            .get("properties")
            .and_then(|properties| properties.as_object()?.values().next());
        json_schema!({ "anyOf": [table, first_property] })
    }
}
