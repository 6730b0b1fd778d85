//! Makes parsed TOML conform to its JSON Schema.
//!
//! Serde stops at the first error. This pass reports every error, corrects or drops what is wrong,
//! expands short forms and corrects the letter case of keys, so that serde then succeeds.
//! Each `conform_` function returns `None` for a node that must be dropped, having reported why.

use super::DiagnosticCollector;
use itertools::Itertools;
use serde_json::Value as Schema;
use std::{borrow::Cow, ops::Range};
use toml::Spanned;
use toml::de::{DeArray, DeInteger, DeTable, DeValue};

type Node<'i> = Spanned<DeValue<'i>>;

pub(super) fn conform_document<'i>(
    root: Spanned<DeTable<'i>>,
    schema: &Schema,
    collector: &mut DiagnosticCollector,
) -> Option<Spanned<DeTable<'i>>> {
    let span = root.span();
    let table = conform_table(root.into_inner(), 0..0, schema, collector)?;
    Some(Spanned::new(span, table))
}

fn conform_node<'i>(
    mut node: Node<'i>,
    schema: &Schema,
    collector: &mut DiagnosticCollector,
) -> Option<Node<'i>> {
    if let Some(alternatives) = schema["anyOf"].as_array()
        && let [long_form, other_forms @ ..] = alternatives.as_slice()
    {
        if other_forms.iter().any(|form| form["type"] != "null") {
            node = expand_short_form(node, long_form);
        }
        return conform_node(node, long_form, collector);
    }
    let span = node.span();
    let value = match unquote_scalar(node.into_inner(), schema) {
        DeValue::Table(table) if allows_type(schema, "object") => {
            DeValue::Table(conform_table(table, span.clone(), schema, collector)?)
        }
        DeValue::Array(items) if allows_type(schema, "array") => {
            let items = items
                .into_iter()
                .filter_map(|item| conform_node(item, &schema["items"], collector));
            DeValue::Array(items.collect())
        }
        DeValue::String(text) if allows_type(schema, "string") => {
            DeValue::String(conform_string(text, span.clone(), schema, collector)?)
        }
        DeValue::Datetime(date) if allows_type(schema, "string") => {
            DeValue::String(date.to_string().into())
        }
        DeValue::Integer(integer) if allows_integer(schema) => {
            DeValue::Integer(conform_integer(integer, span.clone(), schema, collector)?)
        }
        number @ DeValue::Float(_) if allows_type(schema, "number") => number,
        boolean @ DeValue::Boolean(_) if allows_type(schema, "boolean") => boolean,
        value => {
            report_type_mismatch(&value, span, schema, collector);
            return None;
        }
    };
    Some(Spanned::new(span, value))
}

fn conform_string<'i>(
    text: Cow<'i, str>,
    span: Range<usize>,
    schema: &Schema,
    collector: &mut DiagnosticCollector,
) -> Option<Cow<'i, str>> {
    let variants = list_strings(&schema["enum"]);
    if variants.is_empty() {
        return Some(text);
    }
    let variant = resolve_spelling(&text, "value", variants, span, collector)?;
    Some(variant.to_owned().into())
}

fn conform_integer<'i>(
    integer: DeInteger<'i>,
    span: Range<usize>,
    schema: &Schema,
    collector: &mut DiagnosticCollector,
) -> Option<DeInteger<'i>> {
    let minimum = schema["minimum"].as_i64().unwrap_or(i64::MIN);
    let maximum = schema["maximum"].as_i64().unwrap_or(i64::MAX);
    if let Ok(value) = i64::from_str_radix(integer.as_str(), integer.radix())
        && (minimum..=maximum).contains(&value)
    {
        return Some(integer);
    }
    collector.add_error(
        span,
        format!("expected a whole number from {minimum} to {maximum}"),
    );
    None
}

fn report_type_mismatch(
    value: &DeValue,
    span: Range<usize>,
    schema: &Schema,
    collector: &mut DiagnosticCollector,
) {
    let expected = list_strings(&schema["type"])
        .into_iter()
        .filter_map(describe_type)
        .join(" or ");
    let message = format!("expected {expected}, found {}", value.type_str());
    match value {
        DeValue::String(_) if allows_integer(schema) => {
            collector.add_error_with_help(
                span,
                message,
                "write the number alone, with no unit or % sign",
            );
        }
        DeValue::Table(_) if !allows_type(schema, "array") => {
            collector.add_error_with_help(
                span,
                message,
                "a name or date with dots in it goes in quotes",
            );
        }
        _ => collector.add_error(span, message),
    }
}

/// Parses a quoted number or boolean, if `schema` does not allow a string.
fn unquote_scalar<'i>(value: DeValue<'i>, schema: &Schema) -> DeValue<'i> {
    let DeValue::String(Cow::Borrowed(text)) = value else {
        return value;
    };
    if allows_type(schema, "string") {
        return value;
    }
    let text = text.trim();
    if let Ok(number @ (DeValue::Integer(_) | DeValue::Float(_))) =
        DeValue::parse(text).map(Spanned::into_inner)
    {
        return number;
    }
    match text.to_lowercase().parse() {
        Ok(boolean) => DeValue::Boolean(boolean),
        Err(_) => value,
    }
}

/// Conforms each entry of `table`. The table is dropped if a required key is missing or dropped.
fn conform_table<'i>(
    table: DeTable<'i>,
    span: Range<usize>,
    schema: &Schema,
    collector: &mut DiagnosticCollector,
) -> Option<DeTable<'i>> {
    let mut conformed = DeTable::new();
    let mut given_names = Vec::new();
    let mut correctly_spelt_names = Vec::new();
    for (key, node) in table {
        let Some(properties) = schema["properties"].as_object() else {
            if let Some(node) = conform_node(node, &schema["additionalProperties"], collector) {
                conformed.insert(key, node);
            }
            continue;
        };
        let known_names = properties.keys().map(String::as_str).collect();
        let Some(name) = resolve_spelling(key.get_ref(), "key", known_names, key.span(), collector)
        else {
            continue;
        };
        if name.eq_ignore_ascii_case(key.get_ref()) {
            if correctly_spelt_names.contains(&name) {
                collector.add_error(key.span(), format!("`{name}` is given twice"));
                continue;
            }
            correctly_spelt_names.push(name);
        }
        given_names.push(name);
        if let Some(node) = conform_node(node, &properties[name], collector) {
            insert_or_merge(&mut conformed, name, key.span(), node);
        }
    }

    let mut is_complete = true;
    for name in list_strings(&schema["required"]) {
        if conformed.contains_key(name) {
            continue;
        }
        is_complete = false;
        if !given_names.contains(&name) {
            let help = schema["properties"][name]["description"]
                .as_str()
                .unwrap_or("add it here");
            collector.add_error_with_help(span.clone(), format!("`{name}` is missing"), help);
        }
    }
    if is_complete { Some(conformed) } else { None }
}

/// Inserts `node` under `name`, merging it with an earlier entry if both are tables.
///
/// One misspelt heading, such as `[stats.eat]`, must not hide the others of its section.
fn insert_or_merge<'i>(
    table: &mut DeTable<'i>,
    name: &str,
    key_span: Range<usize>,
    node: Node<'i>,
) {
    let value_span = node.span();
    match (table.get_mut(name).map(Spanned::get_mut), node.into_inner()) {
        (Some(DeValue::Table(earlier)), DeValue::Table(later)) => earlier.extend(later),
        (_, value) => {
            let key = Spanned::new(key_span, name.to_owned().into());
            table.insert(key, Spanned::new(value_span, value));
        }
    }
}

/// Returns the one of `known_names` that equals `name` in any letter case. Otherwise reports an
/// unknown `noun`, and returns the name that was probably meant.
fn resolve_spelling<'k>(
    name: &str,
    noun: &str,
    known_names: Vec<&'k str>,
    span: Range<usize>,
    collector: &mut DiagnosticCollector,
) -> Option<&'k str> {
    match known_names
        .iter()
        .find(|known_name| known_name.eq_ignore_ascii_case(name))
    {
        Some(&known_name) => Some(known_name),
        None => collector.add_unknown_name(span, noun, name, known_names),
    }
}

/// Wraps a bare value in the table or the list that `long_form` describes.
fn expand_short_form<'i>(node: Node<'i>, long_form: &Schema) -> Node<'i> {
    let span = node.span();
    let first_key = long_form["properties"]
        .as_object()
        .and_then(|properties| properties.keys().next());
    let expanded = match first_key {
        Some(key) if !node.get_ref().is_table() => {
            let key = Spanned::new(span.clone(), key.clone().into());
            DeValue::Table(DeTable::from_iter([(key, node)]))
        }
        None if !node.get_ref().is_array() => DeValue::Array(DeArray::from_iter([node])),
        _ => return node,
    };
    Spanned::new(span, expanded)
}

/// Returns the strings in a schema keyword's value, which is a list or a single item.
fn list_strings(keyword_value: &Schema) -> Vec<&str> {
    let items = match keyword_value {
        Schema::Array(items) => items,
        item => std::slice::from_ref(item),
    };
    items.iter().filter_map(Schema::as_str).collect()
}

fn allows_type(schema: &Schema, type_name: &str) -> bool {
    list_strings(&schema["type"]).contains(&type_name)
}

fn allows_integer(schema: &Schema) -> bool {
    allows_type(schema, "integer") || allows_type(schema, "number")
}

fn describe_type(type_name: &str) -> Option<&'static str> {
    match type_name {
        "object" => Some("a table, such as { key = value }"),
        "array" => Some("a list in [brackets]"),
        "string" => Some("text in quotes"),
        "integer" => Some("a whole number"),
        "number" => Some("a number"),
        "boolean" => Some("true or false"),
        _ => None,
    }
}
