//! A subject's records: what people decided about it, and what Operant concluded.
//!
//! A record file is append-only. The records of one decision share a timestamp, which identifies the
//! decision; an [`Event::Undo`] cancels all of them. Every stored tag and field name is frozen.

mod description;
mod file;
pub(crate) mod released;

pub use file::{RecordFile, append_json_line, read_directory, read_json_lines};
pub(crate) use file::{append_json_lines, merge_records};

use crate::Timestamp;
use crate::admission::Objection;
use crate::attributes::Attributes;
use crate::enrolment::{AssignmentPlan, CriterionVerdict};
use crate::terms::{EnrolmentSnapshot, Renames};
use chrono::NaiveDate;
use operant_random::SeededRng;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};
use std::ops::Not;

/// One line of a subject's records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The time of the decision that the record is part of.
    pub at: Timestamp,
    /// What was recorded.
    #[serde(flatten)]
    pub event: Event,
}

/// The contents of a record. A `session` is the name of the session's directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "a field has a comment only where its name is not enough"
)]
pub enum Event {
    /// The subject was weighed.
    Weigh {
        grams: f64,
        /// The date of the weighing, unless that is the date of the record.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        date: Option<NaiveDate>,
        /// Whether a person confirmed a weight that was implausible.
        #[serde(default, skip_serializing_if = "Not::not")]
        confirmed: bool,
    },
    /// A weight was withdrawn as a mistake.
    Unweigh {
        date: NaiveDate,
        grams: f64,
        reason: String,
    },
    /// The subject was given care, or died.
    Care {
        kind: CareKind,
        date: NaiveDate,
        text: String,
    },
    /// The subject's part of its study was copied from the study file.
    Enrol(Box<EnrolmentRecord>),
    /// A criterion was evaluated.
    Verdict(CriterionVerdict),
    /// A session, or one measure of it, was excluded.
    Exclude {
        session: String,
        measure: Option<String>,
        reason: String,
        /// Whether a correction caused the exclusion. Released records lack this field.
        #[serde(default)]
        automatic: Option<bool>,
    },
    /// A session's exclusions were removed.
    Include { session: String, reason: String },
    /// A session that was started under this subject's name was really that of `subject`.
    Correct {
        session: String,
        subject: SubjectId,
        reason: String,
    },
    /// A correction gave this subject a session that was started as `from`.
    Adopt {
        session: String,
        from: SubjectId,
        /// This subject's study and group, if the session is part of that study.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        membership: Option<GroupMembership>,
    },
    /// The subject was withdrawn from `study`, or from every study if that is empty.
    Withdraw {
        #[serde(default)]
        study: String,
        reason: String,
    },
    /// Every withdrawal was ended.
    Reinstate { reason: String },
    /// `phase` starts again, and so does each phase after it.
    Repeat {
        study: String,
        phase: String,
        /// The sessions that do not count. If `None`, they are those before the record's time.
        #[serde(default)]
        sessions: Option<Vec<String>>,
        reason: String,
        /// Whether a `back_if` criterion caused it.
        #[serde(default, skip_serializing_if = "Not::not")]
        automatic: bool,
    },
    /// A person ended `phase`.
    Advance {
        study: String,
        phase: String,
        reason: String,
    },
    /// Rank matching put the subject in a group.
    Group(GroupMembership),
    /// A carried variable starts the subject's next session at `value`.
    Carry {
        name: String,
        value: String,
        /// The start of the subject's latest session. A later session's value replaces this one.
        #[serde(default)]
        after: Option<Timestamp>,
        reason: String,
    },
    /// Someone read the key of a blind study.
    Key { study: String, reason: String },
    /// The blinding of a study was ended.
    Unblind { study: String, reason: String },
    /// A session was started in spite of `objections`.
    Override {
        objections: Vec<Objection>,
        reason: String,
    },
    /// The records whose timestamp is `decided_at` were cancelled.
    Undo {
        decided_at: Timestamp,
        reason: String,
    },
}

/// The contents of an [`Event::Enrol`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EnrolmentRecord {
    #[serde(deserialize_with = "released::deserialize_snapshot")]
    pub(crate) terms: EnrolmentSnapshot,
    /// Why a person accepted an edit; `None` if Operant made the record.
    pub(crate) reason: Option<String>,
    /// The start of the last session that `renames` applies to, since a name can be used again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) through: Option<Timestamp>,
    /// The new names for what earlier sessions and records refer to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) renames: Option<Renames>,
    /// The assignment of the whole study, unless an earlier record of any member has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) plan: Option<AssignmentPlan>,
    /// The subject's attributes, which must outlast its study file.
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub(crate) attributes: Attributes,
}

/// A subject's group in a study.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupMembership {
    /// The study's name.
    pub study: String,
    /// The group's name.
    pub group: String,
}

/// The kind of an entry in a subject's care record.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum CareKind {
    /// An operation.
    Surgery,
    /// A painkiller.
    Analgesia,
    /// Any other medicine.
    Medication,
    /// A flush or a patency check of a catheter.
    Catheter,
    /// Food given in the home cage.
    Food,
    /// Water given in the home cage.
    Water,
    /// An observation of the animal's condition.
    Health,
    /// The animal's death, which withdraws it from every study.
    Death,
    /// Anything else.
    Note,
}

impl Record {
    /// Returns the identifier by which `operant undo` names the record's decision.
    pub fn decision_id(&self) -> String {
        format_decision_id(self.at)
    }
}

pub(crate) fn format_decision_id(decided_at: Timestamp) -> String {
    let hash = SeededRng::new(decided_at.timestamp_micros() as u64, "decision", "id").next_u64();
    format!("{:08x}", hash >> 32)
}

impl Event {
    /// Returns whether a person decided this, as opposed to its being a fact or a consequence.
    pub fn is_undoable(&self) -> bool {
        match self {
            Self::Enrol(record) => record.reason.is_some(),
            Self::Repeat { automatic, .. } => !automatic,
            Self::Verdict(_) | Self::Group(_) | Self::Key { .. } | Self::Override { .. } => false,
            _ => true,
        }
    }
}
