//! Decides which of the lab's subjects each MED-PC session belongs to.
//!
//! Names are typed by hand for every session, so `Rat 07` and `7` may be one animal. Such names are
//! never merged or separated without an instruction from the user.

use super::session::{MedPcSession, parse_optional_field};
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use operant_formats::document::normalize_name;
use operant_session::log::SubjectId;
use std::collections::HashMap;

/// What to do with two names that may be one animal's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimilarNamePolicy {
    /// They are one animal, under the name that came first.
    Merge,
    /// They are two animals.
    KeepSeparate,
}

/// How the subjects named in MED-PC files map to the lab's subjects.
#[derive(Debug, Default)]
pub struct SubjectMapping {
    /// The subject of sessions that name none: one `NAME`, or a `BOX=NAME` for each box.
    pub default_subjects: Vec<String>,
    /// How to treat similar names. With `None`, they are refused.
    pub similar_name_policy: Option<SimilarNamePolicy>,
    /// Each entry is a name in the files, and the name to import it under.
    pub renames: Vec<(String, String)>,
}

/// Applies a [`SubjectMapping`] to the sessions of one import.
pub(super) struct SubjectResolver {
    mapping: SubjectMapping,
    /// The subjects in the lab or imported so far, by [`NormalizedName::suffix`].
    known_subjects: HashMap<String, Vec<SubjectId>>,
    /// The box of the first session that took a `--subject` with no box.
    default_subject_chamber: Option<String>,
}

/// A subject's name without case, punctuation or leading zeros.
struct NormalizedName {
    /// The letters before the first digit; empty if the name has no digit.
    prefix: String,
    /// The rest of the name.
    suffix: String,
}

impl NormalizedName {
    fn new(name: &str) -> Self {
        let lower_case = name.to_lowercase();
        let Some(digit_index) = lower_case.find(|character: char| character.is_ascii_digit())
        else {
            return Self {
                prefix: String::new(),
                suffix: lower_case.replace([' ', '-', '_'], ""),
            };
        };
        let (prefix, suffix) = lower_case.split_at(digit_index);
        Self {
            prefix: prefix.replace(|character: char| !character.is_alphabetic(), ""),
            suffix: suffix.trim_start_matches('0').replace(' ', ""),
        }
    }

    /// Returns whether the two names have the same prefix, or either has none.
    fn has_compatible_prefix(&self, other: &Self) -> bool {
        self.prefix == other.prefix || self.prefix.is_empty() || other.prefix.is_empty()
    }
}

impl SubjectResolver {
    pub(super) fn new(mapping: SubjectMapping, lab_subjects: Vec<SubjectId>) -> Self {
        let known_subjects = lab_subjects
            .into_iter()
            .into_group_map_by(|subject| NormalizedName::new(subject).suffix);
        Self {
            mapping,
            known_subjects,
            default_subject_chamber: None,
        }
    }

    /// Returns the subject of `session`.
    ///
    /// Fails if its name is invalid, or if it is missing or ambiguous and the mapping gives none.
    pub(super) fn resolve_subject(&mut self, session: &MedPcSession) -> Result<SubjectId> {
        let subject = match parse_optional_field(&session.subject) {
            Some(name) => self.resolve_name(&normalize_name(&name))?,
            None => self.resolve_default_subject(&session.chamber)?,
        };
        let suffix = NormalizedName::new(&subject).suffix;
        let known_subjects = self.known_subjects.entry(suffix).or_default();
        if !known_subjects.contains(&subject) {
            known_subjects.push(subject.clone());
        }
        Ok(subject)
    }

    /// Returns the subject that `name`, as written in a data file, stands for.
    fn resolve_name(&self, name: &str) -> Result<SubjectId> {
        for (old_name, new_name) in &self.mapping.renames {
            if old_name == name {
                return new_name.parse();
            }
        }

        let subject: SubjectId = name.parse()?;
        let similar_subjects = self.list_similar_subjects(&subject);
        if similar_subjects.contains(&&subject) {
            return Ok(subject);
        }
        match (
            similar_subjects.as_slice(),
            self.mapping.similar_name_policy,
        ) {
            ([], _) | (_, Some(SimilarNamePolicy::KeepSeparate)) => Ok(subject),
            (&[similar], Some(SimilarNamePolicy::Merge)) => Ok(similar.clone()),
            ([similar], None) => bail!(
                "{subject} and {similar} may be one animal. Import again with `--spellings join` if \
                 they are, or with `--spellings apart` if they are two"
            ),
            _ => bail!(
                "{subject} may be {}. Say which with `--rename {subject}=NAME`, or give \
                 `--spellings apart`",
                similar_subjects.iter().join(" or ")
            ),
        }
    }

    /// Returns the known subjects that may be the same animal as `subject`, including itself.
    fn list_similar_subjects(&self, subject: &SubjectId) -> Vec<&SubjectId> {
        let name = NormalizedName::new(subject);
        let Some(candidates) = self.known_subjects.get(&name.suffix) else {
            return Vec::new();
        };
        candidates
            .iter()
            .filter(|candidate| name.has_compatible_prefix(&NormalizedName::new(candidate)))
            .collect()
    }

    /// Returns the subject that `--subject` gives to a session in `chamber` that names none.
    fn resolve_default_subject(&mut self, chamber: &str) -> Result<SubjectId> {
        let entries = &self.mapping.default_subjects;
        let chamber_prefix = format!("{chamber}=");
        if let Some(name) = entries
            .iter()
            .find_map(|entry| entry.strip_prefix(&chamber_prefix))
        {
            return name.parse();
        }
        let Some(name) = entries.iter().find(|entry| !entry.contains('=')) else {
            bail!("this session, in box {chamber}, has no subject; name it with --subject");
        };
        let first_chamber = self
            .default_subject_chamber
            .get_or_insert_with(|| chamber.to_owned());
        ensure!(
            first_chamber == chamber,
            "sessions with no subject ran in boxes {first_chamber} and {chamber}; name each box's, \
             as in --subject {first_chamber}=R1 --subject {chamber}=R2"
        );
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve_in_lab_with_rat7(name: &str, policy: Option<SimilarNamePolicy>) -> Result<String> {
        let mapping = SubjectMapping {
            default_subjects: vec!["3=R9".into()],
            similar_name_policy: policy,
            renames: Vec::new(),
        };
        let session = MedPcSession {
            subject: name.into(),
            chamber: "3".into(),
            ..MedPcSession::default()
        };
        let mut resolver = SubjectResolver::new(mapping, vec!["Rat7".parse()?]);
        Ok(resolver.resolve_subject(&session)?.to_string())
    }

    #[test]
    fn a_similar_name_follows_the_policy() {
        use SimilarNamePolicy::*;
        assert_eq!(resolve_in_lab_with_rat7("07", Some(Merge)).unwrap(), "Rat7");
        assert_eq!(
            resolve_in_lab_with_rat7("07", Some(KeepSeparate)).unwrap(),
            "07"
        );
        assert!(resolve_in_lab_with_rat7("07", None).is_err());
        assert_eq!(resolve_in_lab_with_rat7("Mouse7", None).unwrap(), "Mouse7");
    }

    #[test]
    fn a_session_with_no_subject_takes_the_default_of_its_box() {
        assert_eq!(resolve_in_lab_with_rat7("0", None).unwrap(), "R9");
    }
}
