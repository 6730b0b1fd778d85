//! The group analyses that a study file lists. An entry's keys are the options of its model.

use super::file::Name;
use super::reader::StudyReader;
use itertools::Itertools;
use operant_formats::document::{NamedEntries, Spanned, iter_entries};
use operant_protocol::catalog::{
    FitTrigger, MODELS, ModelDescriptor, ModelOption, ModelOptionType, OptionValues,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Value as JsonValue, json};
use std::borrow::Cow;
use toml::Value as TomlValue;

/// A validated group analysis from a study file.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// The analysis's name in the study file, which also names its output directory.
    pub name: String,
    /// The index of its model in `MODELS`.
    pub model_index: usize,
    /// The names of the phases that are scored.
    pub phases: Vec<String>,
    /// The values that the study file gives for the model's options.
    pub options: OptionValues,
}

/// An entry of `[analyses]`, whose schema is generated from the model catalog.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct AnalysisEntry(NamedEntries<Spanned<TomlValue>>);

impl AnalysisEntry {
    /// Returns the value of the `fit` key.
    fn get_model_name(&self) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(key, _)| key.as_str() == "fit")?;
        value.as_str()
    }
}

/// An option that a study file can give, and the model that has it.
struct StudyOption {
    model_name: &'static str,
    option: &'static ModelOption,
}

fn list_study_models() -> Vec<&'static ModelDescriptor> {
    MODELS
        .into_iter()
        .filter(|model| model.cohort_fit_triggers.contains(&FitTrigger::Study))
        .collect()
}

fn list_study_options() -> Vec<StudyOption> {
    let mut options = Vec::new();
    for model in list_study_models() {
        for option in model.options.iter() {
            if option.required_trigger != Some(FitTrigger::Command) {
                options.push(StudyOption {
                    model_name: model.name,
                    option,
                });
            }
        }
    }
    options
}

/// Returns the option called `name` of the model `model_name`, or else of any other model.
fn find_study_option(name: &str, model_name: Option<&str>) -> Option<StudyOption> {
    list_study_options()
        .into_iter()
        .filter(|candidate| candidate.option.name == name)
        .find_or_first(|candidate| Some(candidate.model_name) == model_name)
}

impl JsonSchema for AnalysisEntry {
    fn schema_name() -> Cow<'static, str> {
        "AnalysisEntry".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let models = list_study_models();
        let model_names: Vec<&str> = models.iter().map(|model| model.name).collect();
        let phase_list_schema = create_option_schema(&ModelOptionType::TextList);

        let mut properties = serde_json::Map::new();
        add_property(
            &mut properties,
            "fit",
            create_enum_schema(&model_names),
            "Which analysis, as `operant fit` names it.",
        );
        add_property(
            &mut properties,
            "phases",
            phase_list_schema.clone(),
            "Score only these phases. Default: all.",
        );
        add_property(
            &mut properties,
            "except",
            phase_list_schema,
            "Do not score these phases.",
        );
        // Models that share an option's name take the same type of value for it.
        for StudyOption { model_name, option } in list_study_options() {
            let schema = create_option_schema(&option.value_type);
            let description = format!("For {model_name}. {}", option.help);
            add_property(&mut properties, option.name, schema, &description);
        }
        json_schema!({
            "type": "object",
            "properties": properties,
            "additionalProperties": false,
            "required": ["fit"]
        })
    }
}

fn add_property(
    properties: &mut serde_json::Map<String, JsonValue>,
    key: &str,
    mut schema: JsonValue,
    description: &str,
) {
    schema["description"] = description.into();
    properties.insert(key.to_owned(), schema);
}

fn create_option_schema(value_type: &ModelOptionType) -> JsonValue {
    match value_type {
        ModelOptionType::Flag => json!({ "type": "boolean" }),
        ModelOptionType::PositiveInteger(maximum) => {
            json!({ "type": "integer", "minimum": 1, "maximum": maximum })
        }
        ModelOptionType::Keyword(words) => create_enum_schema(words),
        ModelOptionType::KeywordList(words) => create_list_schema(create_enum_schema(words)),
        ModelOptionType::DayList => create_list_schema(json!({ "type": "integer" })),
        ModelOptionType::NameValuePairs | ModelOptionType::TextList => {
            create_list_schema(json!({ "type": "string" }))
        }
        ModelOptionType::Text(_) => json!({ "type": "string" }),
    }
}

fn create_enum_schema(words: &[&str]) -> JsonValue {
    json!({ "type": "string", "enum": words })
}

/// Returns the schema of a list of `item`, or of one `item` that stands for a list of one.
fn create_list_schema(item: JsonValue) -> JsonValue {
    json!({ "anyOf": [{ "type": "array", "items": item }, item] })
}

/// Returns the text of each item of `value`, or of `value` itself if it is not an array.
fn list_item_texts(value: &TomlValue) -> Vec<String> {
    match value {
        TomlValue::Array(items) => items.iter().map(format_item).collect(),
        item => vec![format_item(item)],
    }
}

fn format_item(item: &TomlValue) -> String {
    match item {
        TomlValue::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl StudyReader<'_, '_> {
    /// Reads the `[analyses]` section.
    pub(super) fn read_analyses(&mut self) -> Vec<Analysis> {
        let file = self.file;
        let mut analyses = Vec::new();
        for (name, entry) in iter_entries(&file.analyses) {
            analyses.push(self.read_analysis(name, entry));
        }
        analyses
    }

    fn read_analysis(&mut self, name: &Name, entry: &AnalysisEntry) -> Analysis {
        let model_name = entry.get_model_name();
        let model_index = MODELS
            .iter()
            .position(|model| Some(model.name) == model_name);
        let phase_names = self.file.phases.keys().map(|name| name.to_string());
        let mut analysis = Analysis {
            name: name.to_string(),
            model_index: model_index.unwrap_or_default(),
            phases: phase_names.collect(),
            options: Vec::new(),
        };
        for (key, value) in &entry.0 {
            match key.as_str() {
                "fit" => {}
                "phases" => {
                    let included = self.read_phase_names(value);
                    analysis.phases.retain(|phase| included.contains(phase));
                }
                "except" => {
                    let excluded = self.read_phase_names(value);
                    analysis.phases.retain(|phase| !excluded.contains(phase));
                }
                option_name => {
                    let values = self.read_option(option_name, value, model_name);
                    analysis.options.extend(values);
                }
            }
        }
        analysis
    }

    /// Returns the names in `value`, and reports each that is not a phase's.
    fn read_phase_names(&mut self, value: &Spanned<TomlValue>) -> Vec<String> {
        let file = self.file;
        let known_names: Vec<&str> = file.phases.keys().map(|name| name.as_str()).collect();
        let names = list_item_texts(value);
        for name in &names {
            if !known_names.contains(&name.as_str()) {
                self.diagnostics.add_unknown_name(
                    value.span(),
                    "phase",
                    name,
                    known_names.iter().copied(),
                );
            }
        }
        names
    }

    /// Returns the values of the option `name`, or reports that it belongs to another model.
    fn read_option(
        &mut self,
        name: &str,
        value: &Spanned<TomlValue>,
        model_name: Option<&str>,
    ) -> OptionValues {
        let mut values = OptionValues::new();
        // A key that no model has was reported when the file was checked against its schema.
        let Some(found) = find_study_option(name, model_name) else {
            return values;
        };
        if Some(found.model_name) != model_name {
            let message = format!("`{name}` goes with fit = \"{}\"", found.model_name);
            self.diagnostics.add_error(value.span(), message);
            return values;
        }
        for text in list_item_texts(value) {
            values.push((found.option.name, text));
        }
        values
    }
}
