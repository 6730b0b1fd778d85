//! Parameter values that come from outside a protocol file, and where each comes from.
//!
//! Session headers store a [`SettingSource`] as a string. Stored headers never change, so the
//! encoding in this module is frozen, and no other module may inspect those strings.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The name of the subject's weight, in grams, in expressions and measures.
pub const WEIGHT_NAME: &str = "weight";

/// A parameter value that is given from outside the protocol file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Setting {
    /// The name of the parameter or carried variable.
    pub name: String,
    /// The value, as it was typed.
    pub value: String,
    /// The origin of the value.
    #[serde(rename = "from")]
    pub source: SettingSource,
}

impl Setting {
    /// Creates a setting that gives `value` to the parameter `name`.
    pub fn new(name: &str, value: &str, source: SettingSource) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            source,
        }
    }

    /// Creates the setting that stores the subject's weight, so that a replay has it.
    pub fn from_weight_grams(grams: f64) -> Self {
        Self::new(WEIGHT_NAME, &grams.to_string(), SettingSource::Weighing)
    }

    /// Returns whether the setting was created by [`Self::from_weight_grams`], regardless of its name.
    pub fn is_weight(&self) -> bool {
        self.source == SettingSource::Weighing
    }

    /// Returns whether the setting was carried from an earlier session or a record.
    pub fn is_carried(&self) -> bool {
        matches!(
            self.source,
            SettingSource::CarriedFromSession(_) | SettingSource::CarriedFromRecord(_)
        )
    }
}

/// The origin of a parameter's value. `Display` encodes it, and `From<String>` decodes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum SettingSource {
    /// The value is the protocol's default.
    Protocol,
    /// The value was given with `--set`.
    CommandLine,
    /// The value was entered in the live page's start form.
    LivePage,
    /// The operator changed the value while the session ran.
    Operator,
    /// The value is the subject's weight on the day of the session.
    Weighing,
    /// The study sets the value for all its subjects.
    Study,
    /// The value is that of the last stage of an earlier phase.
    LastStage,
    /// The subject's level of the named counterbalanced factor sets the value.
    Counterbalance(String),
    /// The named group sets the value.
    Group(String),
    /// The study's entry for the named subject sets the value.
    Subject(String),
    /// The named phase sets the value.
    Phase(String),
    /// A phase sets the value for one group.
    PhaseGroup {
        /// The name of the phase.
        phase: String,
        /// The name of the group.
        group: String,
    },
    /// The named phase sets the value for its first session.
    FirstSession(String),
    /// The named treatment sets the value.
    Treatment(String),
    /// The value was carried from the end of the named session.
    CarriedFromSession(String),
    /// The value was carried from the operator's record at this time, formatted as `%F %R`.
    CarriedFromRecord(String),
    /// The value and its origin have been redacted for blinding.
    Blinded,
    /// The origin is none of the above, and has this description.
    Other(String),
}

const COUNTERBALANCE_PREFIX: &str = "counterbalance ";
const GROUP_PREFIX: &str = "group ";
const SUBJECT_PREFIX: &str = "subject ";
const PHASE_PREFIX: &str = "phase ";
const PHASE_GROUP_SEPARATOR: &str = ", group ";
const FIRST_SESSION_PREFIX: &str = "first session of ";
const TREATMENT_PREFIX: &str = "treatment ";
const CARRIED_FROM_SESSION_PREFIX: &str = "carried from session ";
const CARRIED_FROM_RECORD_PREFIX: &str = "carried from the operator's record of ";

impl fmt::Display for SettingSource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Protocol => f.write_str("protocol"),
            Self::CommandLine => f.write_str("--set"),
            Self::LivePage => f.write_str("the page"),
            Self::Operator => f.write_str("the operator"),
            Self::Weighing => f.write_str("today's weighing"),
            Self::Study => f.write_str("study"),
            Self::LastStage => f.write_str("the last stage"),
            Self::Blinded => f.write_str("blind"),
            Self::Counterbalance(factor) => write!(f, "{COUNTERBALANCE_PREFIX}{factor}"),
            Self::Group(group) => write!(f, "{GROUP_PREFIX}{group}"),
            Self::Subject(subject) => write!(f, "{SUBJECT_PREFIX}{subject}"),
            Self::Phase(phase) => write!(f, "{PHASE_PREFIX}{phase}"),
            Self::PhaseGroup { phase, group } => {
                write!(f, "{PHASE_PREFIX}{phase}{PHASE_GROUP_SEPARATOR}{group}")
            }
            Self::FirstSession(phase) => write!(f, "{FIRST_SESSION_PREFIX}{phase}"),
            Self::Treatment(treatment) => write!(f, "{TREATMENT_PREFIX}{treatment}"),
            Self::CarriedFromSession(session) => {
                write!(f, "{CARRIED_FROM_SESSION_PREFIX}{session}")
            }
            Self::CarriedFromRecord(time) => write!(f, "{CARRIED_FROM_RECORD_PREFIX}{time}"),
            Self::Other(description) => f.write_str(description),
        }
    }
}

impl From<String> for SettingSource {
    fn from(encoded: String) -> Self {
        match encoded.as_str() {
            "protocol" => Self::Protocol,
            "--set" => Self::CommandLine,
            "the page" => Self::LivePage,
            "the operator" => Self::Operator,
            "today's weighing" => Self::Weighing,
            "study" => Self::Study,
            "the last stage" => Self::LastStage,
            "blind" => Self::Blinded,
            _ => decode_prefixed(&encoded).unwrap_or(Self::Other(encoded)),
        }
    }
}

impl From<SettingSource> for String {
    fn from(source: SettingSource) -> Self {
        source.to_string()
    }
}

/// Decodes a source that is encoded as a prefix and a name, or returns `None` for any other.
fn decode_prefixed(encoded: &str) -> Option<SettingSource> {
    if let Some(factor) = encoded.strip_prefix(COUNTERBALANCE_PREFIX) {
        return Some(SettingSource::Counterbalance(factor.into()));
    }
    if let Some(group) = encoded.strip_prefix(GROUP_PREFIX) {
        return Some(SettingSource::Group(group.into()));
    }
    if let Some(subject) = encoded.strip_prefix(SUBJECT_PREFIX) {
        return Some(SettingSource::Subject(subject.into()));
    }
    if let Some(phase) = encoded.strip_prefix(FIRST_SESSION_PREFIX) {
        return Some(SettingSource::FirstSession(phase.into()));
    }
    if let Some(treatment) = encoded.strip_prefix(TREATMENT_PREFIX) {
        return Some(SettingSource::Treatment(treatment.into()));
    }
    if let Some(session) = encoded.strip_prefix(CARRIED_FROM_SESSION_PREFIX) {
        return Some(SettingSource::CarriedFromSession(session.into()));
    }
    if let Some(time) = encoded.strip_prefix(CARRIED_FROM_RECORD_PREFIX) {
        return Some(SettingSource::CarriedFromRecord(time.into()));
    }
    let names = encoded.strip_prefix(PHASE_PREFIX)?;
    match names.split_once(PHASE_GROUP_SEPARATOR) {
        Some((phase, group)) => Some(SettingSource::PhaseGroup {
            phase: phase.into(),
            group: group.into(),
        }),
        None => Some(SettingSource::Phase(names.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::SettingSource::{
        self, Blinded, CarriedFromRecord, CarriedFromSession, CommandLine, Counterbalance,
        FirstSession, Group, LastStage, LivePage, Operator, Other, Phase, PhaseGroup, Protocol,
        Study, Subject, Treatment, Weighing,
    };

    #[test]
    fn each_source_has_its_released_encoding() {
        let phase_group = PhaseGroup {
            phase: "test".into(),
            group: "lesion".into(),
        };
        let cases = [
            (Protocol, "protocol"),
            (CommandLine, "--set"),
            (LivePage, "the page"),
            (Operator, "the operator"),
            (Weighing, "today's weighing"),
            (Study, "study"),
            (LastStage, "the last stage"),
            (Counterbalance("side".into()), "counterbalance side"),
            (Group("lesion".into()), "group lesion"),
            (Subject("R 1".into()), "subject R 1"),
            (Phase("test".into()), "phase test"),
            (phase_group, "phase test, group lesion"),
            (FirstSession("test".into()), "first session of test"),
            (Treatment("high".into()), "treatment high"),
            (
                CarriedFromSession("2026-01-05_090000".into()),
                "carried from session 2026-01-05_090000",
            ),
            (
                CarriedFromRecord("2026-01-05 09:00".into()),
                "carried from the operator's record of 2026-01-05 09:00",
            ),
            (Blinded, "blind"),
            (Other("selftest".into()), "selftest"),
        ];
        for (source, encoded) in cases {
            assert_eq!(source.to_string(), encoded);
            assert_eq!(SettingSource::from(encoded.to_owned()), source);
        }
    }

    #[test]
    fn any_string_survives_decoding_and_encoding() {
        let fragments = [
            "",
            " ",
            "é",
            "study",
            "phase",
            "phase ",
            "group ",
            ", group ",
            "treatment ",
            "carried from ",
            "session ",
        ];
        for (first, second, third) in itertools::iproduct!(fragments, fragments, fragments) {
            let encoded = format!("{first}{second}{third}");
            assert_eq!(SettingSource::from(encoded.clone()).to_string(), encoded);
        }
    }
}
