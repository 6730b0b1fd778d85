//! A refusal that a person can get past.

use super::Objection;
use itertools::Itertools;
use operant_session::log::SubjectId;
use std::fmt;

/// A refusal that has a remedy. Its message names no option, since the live page shows it too.
#[derive(Debug)]
pub struct Refusal {
    subject: SubjectId,
    cause: RefusalCause,
    kept_weight: Option<WeightRecordedDespiteRefusal>,
}

/// The cause of a [`Refusal`].
#[derive(Debug)]
pub enum RefusalCause {
    /// There are objections to a start that no override covers.
    Objections {
        /// Every objection.
        objections: Vec<Objection>,
        /// Those that have arisen since the client was shown the ones that it overrides.
        unseen: Vec<Objection>,
    },
    /// A weight is implausible, and has not been confirmed.
    ImplausibleWeight(Box<Objection>),
    /// The subject is in no study, and the request has no protocol.
    InNoStudy {
        /// A listed subject whose name is similar.
        similar: Option<SubjectId>,
    },
    /// The squad's number does not identify a study.
    AmbiguousSquad {
        /// The squad's number.
        squad: u16,
        /// The valid studies in which it is due.
        studies: Vec<String>,
        /// Why each invalid study, which may have such a squad too, cannot be used.
        faults: Vec<String>,
    },
    /// Any other error, from a start whose weight was recorded.
    Other(anyhow::Error),
}

/// A weight that was recorded although its start was refused.
#[derive(Debug)]
pub(crate) struct WeightRecordedDespiteRefusal {
    pub grams: f64,
    pub undo_command: String,
}

impl Refusal {
    pub(crate) fn new(subject: &SubjectId, cause: RefusalCause) -> Self {
        Self {
            subject: subject.clone(),
            cause,
            kept_weight: None,
        }
    }

    /// Returns `error` as a refusal that also says that a weight was recorded.
    pub(crate) fn from_error(
        error: anyhow::Error,
        kept_weight: WeightRecordedDespiteRefusal,
    ) -> Self {
        let refusal = error
            .downcast()
            .unwrap_or_else(|error| Self::new(&SubjectId::default(), RefusalCause::Other(error)));
        Self {
            kept_weight: Some(kept_weight),
            ..refusal
        }
    }

    /// Returns the objections that going ahead would override.
    pub fn objections(&self) -> &[Objection] {
        match &self.cause {
            RefusalCause::Objections { objections, .. } => objections,
            RefusalCause::ImplausibleWeight(objection) => std::slice::from_ref(objection),
            _ => &[],
        }
    }

    /// Returns the text to append for a command line, which names the option that gets past it.
    pub fn get_command_line_hint(&self) -> &'static str {
        match self.cause {
            RefusalCause::Objections { .. } => {
                "\nTo start it even so, on the record, add --override REASON"
            }
            RefusalCause::ImplausibleWeight(_) => ". If it is right, add --confirm",
            RefusalCause::InNoStudy { .. } => "\nTo run it outside any study, give --protocol",
            RefusalCause::AmbiguousSquad { .. } => "; say which with --study",
            RefusalCause::Other(_) => "",
        }
    }
}

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let subject = &self.subject;
        match &self.cause {
            RefusalCause::Objections { objections, unseen } => {
                write!(formatter, "{subject} was not started:")?;
                for objection in objections {
                    let prefix = if unseen.contains(objection) {
                        "NEW: "
                    } else {
                        ""
                    };
                    write!(formatter, "\n- {prefix}{}", objection.describe(subject))?;
                }
            }
            RefusalCause::ImplausibleWeight(objection) => write!(
                formatter,
                "{subject}: {}. Nothing was recorded",
                objection.describe(subject)
            )?,
            RefusalCause::InNoStudy { similar } => formatter.write_str(
                &Objection::InNoStudy {
                    similar: similar.clone(),
                }
                .describe(subject),
            )?,
            RefusalCause::AmbiguousSquad {
                squad,
                studies,
                faults,
            } => {
                for fault in faults {
                    writeln!(formatter, "{fault}")?;
                }
                write!(
                    formatter,
                    "squad {squad} is due in {}",
                    studies.iter().join(" and in ")
                )?;
                if !faults.is_empty() {
                    formatter.write_str(", and may be in a study that cannot be used")?;
                }
            }
            RefusalCause::Other(error) => write!(formatter, "{error:#}")?,
        }
        if let Some(WeightRecordedDespiteRefusal {
            grams,
            undo_command,
        }) = &self.kept_weight
        {
            write!(
                formatter,
                "\nThe weight of {grams} g was recorded, as it is below the limit. If it is a slip: `{undo_command}`"
            )?;
        }
        Ok(())
    }
}
