//! Reads the TOML files that people write, strictly, and reports every error with its position.

mod conform;
mod diagnostics;
mod spelling;
mod syntax_help;
mod user_text;
mod wrappers;

pub use diagnostics::{Diagnostic, DiagnosticCollector, Diagnostics};
pub use schemars::Schema;
pub use spelling::{find_closest_name, format_suggestion};
pub use user_text::{normalize_name, parse_date_prefix, parse_name_value, to_comparison_key};
pub use wrappers::{
    NamedEntries, OneOrMany, ScalarText, Shorthand, Spanned, get_items, iter_entries,
};

use anyhow::{Context, Result, ensure};
use encoding_rs::{UTF_8, WINDOWS_1252};
use itertools::Itertools;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{fs::File, io::Read, path::Path};
use toml::de::{DeTable, Deserializer};

/// The size of the largest file that is read. The longest shipped protocol is a fiftieth of this.
pub const MAX_FILE_BYTES: usize = 256 * 1024;

/// The root type of a kind of TOML file. Implement it with [`impl_document`](crate::impl_document).
pub trait Document: JsonSchema + DeserializeOwned {
    /// Returns the JSON Schema of the type.
    fn schema() -> &'static Schema;
}

/// Implements [`Document`] for a type.
///
/// The schema is generated once, because that takes ten times as long as parsing a file.
#[macro_export]
macro_rules! impl_document {
    ($type:ty) => {
        impl $crate::document::Document for $type {
            fn schema() -> &'static $crate::document::Schema {
                static SCHEMA: ::std::sync::LazyLock<$crate::document::Schema> =
                    ::std::sync::LazyLock::new($crate::document::generate_schema::<$type>);
                &SCHEMA
            }
        }
    };
}

/// A file's text, and the name that messages call it by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// The name that error messages show.
    pub name: String,
    /// The decoded contents of the whole file.
    pub text: String,
}

impl SourceFile {
    /// Creates a source file from `text` that is already in memory.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }

    /// Reads the file at `path`, decoding it by its byte-order mark, or as UTF-8 or Windows-1252.
    ///
    /// Fails if the file cannot be read or exceeds the size limit.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(
            bytes.len() <= MAX_FILE_BYTES,
            "{name} is over the limit of {} KiB",
            MAX_FILE_BYTES / 1024
        );
        // A byte-order mark overrides either. Notepad calls the second "ANSI".
        let encoding = if str::from_utf8(&bytes).is_ok() {
            UTF_8
        } else {
            WINDOWS_1252
        };
        let text = encoding.decode(&bytes).0;
        // TOML has no use for a carriage return on its own, so it can only be a line's end.
        let text = text
            .split("\r\n")
            .map(|line| line.replace('\r', "\n"))
            .join("\r\n");
        Ok(Self::new(name, text))
    }

    /// Parses the text as a `T`, or returns `None` if errors prevent that.
    ///
    /// Invalid entries are reported to `collector` and omitted, so that the caller can check the rest.
    pub fn parse<T: Document>(&self, collector: &mut DiagnosticCollector) -> Option<T> {
        if self.text.len() > MAX_FILE_BYTES {
            collector.add_error(
                0..0,
                format!(
                    "the file is over the limit of {} KiB",
                    MAX_FILE_BYTES / 1024
                ),
            );
            return None;
        }
        let (table, errors) = DeTable::parse_recoverable(&self.text);
        for error in &errors {
            collector.add_toml_error(error);
        }
        // The parser guesses at whatever follows a syntax error, so further errors would be unreliable.
        if !errors.is_empty() {
            return None;
        }
        let table = conform::conform_document(table, T::schema().as_value(), collector)?;
        match T::deserialize(Deserializer::from(table)) {
            Ok(document) => Some(document),
            Err(error) => {
                collector.add_toml_error(&error);
                None
            }
        }
    }

    /// Returns whether the file has the top-level key `name`, even if the rest has syntax errors.
    pub fn has_section(&self, name: &str) -> bool {
        let (table, _) = DeTable::parse_recoverable(&self.text);
        table
            .get_ref()
            .keys()
            .any(|key| key.get_ref().eq_ignore_ascii_case(name))
    }

    /// Parses the text, passes the document to `check`, and returns its result.
    ///
    /// Fails with every diagnostic if either the parser or `check` reports any.
    pub fn parse_and_check<T: Document, U>(
        &self,
        check: impl FnOnce(T, &mut DiagnosticCollector) -> U,
    ) -> Result<U, Diagnostics> {
        let mut collector = DiagnosticCollector::new(self);
        if let Some(document) = self.parse(&mut collector) {
            let result = check(document, &mut collector);
            if collector.is_empty() {
                return Ok(result);
            }
        }
        Err(collector.into_diagnostics())
    }
}

/// Returns the JSON Schema of `T`, which both editors and [`SourceFile::parse`] use.
pub fn generate_schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}
