//! Errors in a source file, each with its position and, where possible, its remedy.

use super::syntax_help::choose_syntax_help;
use super::{SourceFile, Spanned, find_closest_name, to_comparison_key};
use itertools::Itertools;
use serde::Serialize;
use std::collections::{HashMap, HashSet};
use std::{fmt, ops::Range};

/// The most diagnostics that are collected. Any more are probably caused by the first ones.
const MAX_DIAGNOSTICS: usize = 100;
/// The most characters of a line that are shown on each side of an error.
const EXCERPT_RADIUS: usize = 100;
/// The most known names that are listed for an unknown one.
const MAX_LISTED_NAMES: usize = 30;

/// One error in a file, with its position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// The file's name.
    pub file: String,
    /// The line number, from 1.
    pub line: usize,
    /// The column number in characters, from 1.
    pub column: usize,
    /// The description of the error.
    pub message: String,
    /// The suggested fix, if there is one.
    pub help: Option<String>,
    /// The source line, with the error underlined.
    #[serde(skip)]
    excerpt: String,
}

impl Diagnostic {
    /// Creates the diagnostic for the byte range `span` of `source`.
    fn new(source: &SourceFile, span: Range<usize>, message: String, help: Option<String>) -> Self {
        let (text_before, text_after) = source
            .text
            .split_at(source.text.floor_char_boundary(span.start));
        let line = text_before.matches('\n').count() + 1;
        let line_before = text_before.rsplit('\n').next().unwrap_or("");
        let line_after = text_after.lines().next().unwrap_or("");
        let column = line_before.chars().count() + 1;

        let shown_before: String = line_before
            .chars()
            .skip(column.saturating_sub(EXCERPT_RADIUS))
            .map(replace_control)
            .collect();
        let shown_after: String = line_after
            .chars()
            .take(EXCERPT_RADIUS)
            .map(replace_control)
            .collect();
        let span_width = line_after
            .char_indices()
            .take_while(|&(offset, _)| offset < span.len())
            .count();
        let indent = " ".repeat(shown_before.chars().count());
        let underline = "^".repeat(span_width.clamp(1, EXCERPT_RADIUS));
        Self {
            file: source.name.clone(),
            line,
            column,
            message,
            help,
            excerpt: format!(
                "{line:>5} | {shown_before}{shown_after}\n      | {indent}{underline}"
            ),
        }
    }
}

/// Returns a space in place of a control character, which would misalign the underline.
fn replace_control(character: char) -> char {
    if character.is_control() {
        ' '
    } else {
        character
    }
}

/// All the errors in a file, sorted by position.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnostics(pub Vec<Diagnostic>);

/// Collects the diagnostics of one file.
pub struct DiagnosticCollector<'a> {
    source: &'a SourceFile,
    diagnostics: Vec<Diagnostic>,
    /// The byte offset and message of each diagnostic, for rejecting duplicates.
    reported: HashSet<(usize, String)>,
}

impl<'a> DiagnosticCollector<'a> {
    /// Creates an empty collector whose spans are byte ranges in `source`.
    pub fn new(source: &'a SourceFile) -> Self {
        Self {
            source,
            diagnostics: Vec::new(),
            reported: HashSet::new(),
        }
    }

    /// Returns whether no error has been reported.
    pub fn is_empty(&self) -> bool {
        self.diagnostics.is_empty()
    }

    fn is_full(&self) -> bool {
        self.diagnostics.len() >= MAX_DIAGNOSTICS
    }

    /// Reports `message` at the byte range `span`, unless it is a duplicate or the collector is full.
    pub fn add_error(&mut self, span: Range<usize>, message: impl Into<String>) {
        self.add_diagnostic(span, message.into(), None);
    }

    /// Reports `message` at the byte range `span`, with `help` as the suggested fix.
    pub fn add_error_with_help(
        &mut self,
        span: Range<usize>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.add_diagnostic(span, message.into(), Some(help.into()));
    }

    /// Reports `name` as an unknown `noun`, and returns the one of `known_names` probably meant.
    pub fn add_unknown_name<'k>(
        &mut self,
        span: Range<usize>,
        noun: &str,
        name: &str,
        known_names: impl IntoIterator<Item = &'k str>,
    ) -> Option<&'k str> {
        if self.is_full() {
            return None;
        }
        let known_names = known_names.into_iter().collect_vec();
        let suggestion = find_closest_name(name, known_names.iter().copied());
        let help = match suggestion {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None if known_names.is_empty() => format!("there is no {noun} to choose from"),
            None => format!(
                "choose from {}",
                known_names.iter().take(MAX_LISTED_NAMES).join(", ")
            ),
        };
        self.add_error_with_help(span, format!("unknown {noun} `{name}`"), help);
        suggestion
    }

    /// Reports each of `names` that differs from an earlier one only by letter case or spaces.
    pub fn check_confusable_names<'n>(
        &mut self,
        noun: &str,
        names: impl IntoIterator<Item = &'n Spanned<String>>,
    ) {
        let mut first_spellings = HashMap::new();
        for name in names {
            let first = *first_spellings
                .entry(to_comparison_key(name))
                .or_insert(name.as_str());
            if first != **name {
                let message =
                    format!("this differs from the {noun} `{first}` only by letter case or spaces");
                self.add_error_with_help(name.span(), message, "spell them alike, or rename one");
            }
        }
    }

    pub(super) fn add_toml_error(&mut self, error: &toml::de::Error) {
        if self.is_full() {
            return;
        }
        let help = choose_syntax_help(&self.source.text, error).map(String::from);
        self.add_diagnostic(error.span().unwrap_or(0..0), error.message().into(), help);
    }

    fn add_diagnostic(&mut self, span: Range<usize>, message: String, help: Option<String>) {
        if !self.is_full() && self.reported.insert((span.start, message.clone())) {
            self.diagnostics
                .push(Diagnostic::new(self.source, span, message, help));
        }
    }

    /// Adds the diagnostics of a file that this one refers to, except any already collected.
    pub fn merge_diagnostics(&mut self, Diagnostics(mut others): Diagnostics) {
        others.retain(|diagnostic| !self.diagnostics.contains(diagnostic));
        others.truncate(MAX_DIAGNOSTICS.saturating_sub(self.diagnostics.len()));
        self.diagnostics.extend(others);
    }

    /// Returns the collected diagnostics, sorted by line and column.
    pub fn into_diagnostics(mut self) -> Diagnostics {
        self.diagnostics
            .sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        Diagnostics(self.diagnostics)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            file,
            line,
            column,
            message,
            excerpt,
            help,
        } = self;
        write!(formatter, "{file}:{line}:{column}: {message}\n{excerpt}")?;
        if let Some(help) = help {
            write!(formatter, "\n      = {help}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.0.iter().format("\n\n"))
    }
}

impl std::error::Error for Diagnostics {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_underlined_and_reported_once() {
        let source = SourceFile::new("p.toml", "a = 1\n  hodl = 2\n");
        let mut collector = DiagnosticCollector::new(&source);
        for _ in 0..2 {
            collector.add_unknown_name(8..12, "key", "hodl", ["hold"]);
        }
        let expected = [
            "p.toml:2:3: unknown key `hodl`",
            "    2 |   hodl = 2",
            "      |   ^^^^",
            "      = did you mean `hold`?",
        ];
        assert_eq!(
            collector.into_diagnostics().to_string(),
            expected.join("\n")
        );
    }
}
