//! The `[codes]` table of a profile, which gives each event code its meanings.

use super::packing::EventFormat;
use indexmap::IndexMap;
use operant_formats::document::{DiagnosticCollector, NamedEntries, Spanned};
use operant_protocol::protocol_file::SpannedName;
use operant_protocol::{DeviceKind, validate_name};
use schemars::JsonSchema;
use serde::Deserialize;

// One entry of `[codes]`, as it is written. A doc comment here would change the JSON schema.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CodeEntry {
    /// A press, peck, poke or lick on this device.
    pub response: Option<SpannedName>,
    /// A response at this device, where reinforcers are collected.
    pub head_entry: Option<SpannedName>,
    /// The end of a response or head entry on this device.
    pub release: Option<SpannedName>,
    /// One pellet, drop or other reinforcer from this dispenser.
    pub reinforcer: Option<SpannedName>,
    /// What that dispenser is, if its pulses are not pellets.
    pub kind: Option<Spanned<DeviceKind>>,
    /// The device whose response earned the reinforcer.
    pub earned_by: Option<SpannedName>,
    /// No response earned the reinforcer.
    pub free: Option<Spanned<bool>>,
    /// This is a further pellet or drop of the reinforcer before it.
    pub continues: Option<bool>,
    /// This output came on.
    pub on: Option<SpannedName>,
    /// This output went off.
    pub off: Option<SpannedName>,
    /// This state was entered.
    pub state: Option<SpannedName>,
    /// The session ended.
    pub end: Option<bool>,
}

/// The meanings of each code, in the order in which they are logged.
pub(super) type CodeTable = IndexMap<u32, Vec<CodeMeaning>, foldhash::fast::RandomState>;

/// One thing that a code stands for, with the name of the device or the state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum CodeMeaning {
    Response(String),
    Release(String),
    OutputOn(String),
    OutputOff(String),
    Reinforcer(String, ReinforcerCause),
    StateEntered(String),
    SessionEnd,
}

/// Why a reinforcer was delivered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum ReinforcerCause {
    Unspecified,
    /// No response earned it.
    Free,
    /// It is a further pellet or drop of the previous reinforcer.
    Continuation,
    /// A response on the named device earned it.
    EarnedBy(String),
}

/// Builds the table of `entries`, adding each invalid or repeated code to `diagnostics`.
pub(super) fn build_code_table(
    entries: &Spanned<NamedEntries<CodeEntry>>,
    format: &EventFormat,
    diagnostics: &mut DiagnosticCollector,
) -> CodeTable {
    if entries.is_empty() {
        let help = "for example: 1 = { response = \"left_lever\" }";
        diagnostics.add_error_with_help(entries.span(), "no code has a meaning yet", help);
    }
    let mut table = CodeTable::default();
    for (key, entry) in entries.iter() {
        let code = format.parse_code(key, key.span(), diagnostics);
        let meanings = entry.parse_meanings(key, diagnostics);
        if let Some(code) = code
            && table.insert(code, meanings).is_some()
        {
            diagnostics.add_error(key.span(), "this code already has a meaning");
        }
    }
    table
}

impl CodeEntry {
    /// Returns the meanings of this entry, whose key in the table is `key`.
    fn parse_meanings(
        &self,
        key: &SpannedName,
        diagnostics: &mut DiagnosticCollector,
    ) -> Vec<CodeMeaning> {
        let cause = self.parse_cause(key, diagnostics);
        let constructors: [(_, &dyn Fn(String) -> CodeMeaning); _] = [
            (&self.response, &CodeMeaning::Response),
            (&self.head_entry, &CodeMeaning::Response),
            (&self.release, &CodeMeaning::Release),
            (&self.reinforcer, &|name| {
                CodeMeaning::Reinforcer(name, cause.clone())
            }),
            (&self.on, &CodeMeaning::OutputOn),
            (&self.off, &CodeMeaning::OutputOff),
            (&self.state, &CodeMeaning::StateEntered),
        ];
        let mut meanings = Vec::new();
        for (name, create_meaning) in constructors {
            if let Some(name) = name {
                validate_name(name, diagnostics);
                meanings.push(create_meaning(name.to_string()));
            }
        }
        if self.end == Some(true) {
            meanings.push(CodeMeaning::SessionEnd);
        }
        if meanings.is_empty() {
            let help =
                "give one of response, head_entry, release, reinforcer, on, off, state or end";
            diagnostics.add_error_with_help(key.span(), "this code has no meaning", help);
        }
        meanings
    }

    /// Returns the cause that `earned_by`, `free` or `continues` gives, and reports conflicts.
    fn parse_cause(
        &self,
        key: &SpannedName,
        diagnostics: &mut DiagnosticCollector,
    ) -> ReinforcerCause {
        let mut cause = ReinforcerCause::Unspecified;
        if self.free.as_deref() == Some(&true) {
            if let Some(device) = &self.earned_by {
                diagnostics.add_error(device.span(), "a free reinforcer is not earned");
            }
            cause = ReinforcerCause::Free;
        } else if let Some(device) = &self.earned_by {
            cause = ReinforcerCause::EarnedBy(device.to_string());
        }
        if self.continues == Some(true) {
            if cause != ReinforcerCause::Unspecified {
                let message = "a reinforcer that `continues` takes no `earned_by` or `free`";
                diagnostics.add_error(key.span(), message);
            }
            cause = ReinforcerCause::Continuation;
        }
        if cause != ReinforcerCause::Unspecified && self.reinforcer.is_none() {
            let message = "`earned_by`, `free` and `continues` go with `reinforcer`";
            diagnostics.add_error(key.span(), message);
        }
        cause
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::medpc::test_support::parse_profile;

    #[test]
    fn a_response_precedes_the_reinforcer_of_the_same_code() {
        let profile = parse_profile(
            "[codes]\n1 = { reinforcer = \"feeder\", earned_by = \"lever\", response = \"lever\" }",
        );
        let cause = ReinforcerCause::EarnedBy("lever".into());
        let expected = [
            CodeMeaning::Response("lever".into()),
            CodeMeaning::Reinforcer("feeder".into(), cause),
        ];
        assert_eq!(profile.get_meanings(1), expected);
        assert_eq!(profile.get_meanings(2), []);
    }
}
