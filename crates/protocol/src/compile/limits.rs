//! The limits on the sizes of a protocol's sections and lists.
//!
//! The engine keeps one bit for each variable and schedule in a 64-bit mask, so a protocol with an
//! oversized section must not be compiled.

use crate::protocol_file::ProtocolFile;
use operant_board::MAX_SOUNDS;
use operant_formats::document::{
    DiagnosticCollector, NamedEntries, OneOrMany, Spanned, get_items, iter_entries,
};
use std::ops::Range;

/// The maximum length of a list of names or devices, which is searched linearly at each use.
pub(super) const MAX_LIST_LENGTH: usize = 64;
const MAX_PARAMS: usize = 256;
const MAX_STATES: usize = 256;
/// The maximum size of a section that has no limit of its own.
const DEFAULT_MAX_SECTION_ENTRIES: usize = 64;

/// A section that has more entries than its limit.
struct OversizedSection {
    plural_noun: &'static str,
    limit: usize,
    /// The span of the first name beyond the limit.
    excess_span: Range<usize>,
}

impl OversizedSection {
    /// Returns `None` if `section` has at most `limit` entries.
    fn detect<T>(
        plural_noun: &'static str,
        section: &Option<NamedEntries<T>>,
        limit: usize,
    ) -> Option<Self> {
        let (excess_name, _) = iter_entries(section).nth(limit)?;
        Some(Self {
            plural_noun,
            limit,
            excess_span: excess_name.span(),
        })
    }
}

/// Reports each section of `file` that has too many entries; returns whether all are within limits.
pub(super) fn check_section_sizes(file: &ProtocolFile, report: &mut DiagnosticCollector) -> bool {
    let sections = [
        OversizedSection::detect("parameters", &file.params, MAX_PARAMS),
        OversizedSection::detect("sounds", &file.sounds, MAX_SOUNDS),
        OversizedSection::detect("roles", &file.roles, DEFAULT_MAX_SECTION_ENTRIES),
        OversizedSection::detect("variables", &file.variables, DEFAULT_MAX_SECTION_ENTRIES),
        OversizedSection::detect("periods", &file.periods, DEFAULT_MAX_SECTION_ENTRIES),
        OversizedSection::detect("draws", &file.draws, DEFAULT_MAX_SECTION_ENTRIES),
        OversizedSection::detect("schedules", &file.schedules, DEFAULT_MAX_SECTION_ENTRIES),
        OversizedSection::detect("states", &file.states, MAX_STATES),
        OversizedSection::detect("counters", &file.counters, DEFAULT_MAX_SECTION_ENTRIES),
        OversizedSection::detect("columns", &file.columns, DEFAULT_MAX_SECTION_ENTRIES),
    ];
    for section in sections.iter().flatten() {
        let message = format!(
            "a protocol can have at most {} {}",
            section.limit, section.plural_noun
        );
        report.add_error(section.excess_span.clone(), message);
    }
    sections.iter().all(Option::is_none)
}

/// Returns the first [`MAX_LIST_LENGTH`] items of `list`, and reports an error if it has more.
pub(super) fn truncate_and_report_excess<'l, T>(
    list: &'l Option<OneOrMany<Spanned<T>>>,
    report: &mut DiagnosticCollector,
) -> &'l [Spanned<T>] {
    let items = get_items(list);
    let Some(excess_item) = items.get(MAX_LIST_LENGTH) else {
        return items;
    };
    let message = format!("this list can have at most {MAX_LIST_LENGTH} items");
    report.add_error(excess_item.span(), message);
    &items[..MAX_LIST_LENGTH]
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::list_errors;
    use itertools::Itertools;

    #[test]
    fn an_oversized_section_is_the_only_error_reported() {
        let variables = (0..65)
            .map(|index| format!("variables.v{index} = 0"))
            .join("\n");
        assert_eq!(
            list_errors(&[&variables]),
            ["a protocol can have at most 64 variables"]
        );
    }
}
