//! Every study file of a lab, including those that cannot be used.

use crate::admission::Objection;
use crate::study::{Study, StudyCache};
use itertools::Itertools;
use operant_formats::document::{SourceFile, find_closest_name, normalize_name};
use operant_protocol::ProtocolInterfaceCache;
use operant_session::log::SubjectId;
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

/// A lab's studies.
#[derive(Clone, Debug, Default)]
pub struct StudySet {
    /// The valid studies, sorted by the paths of their files.
    pub valid: Vec<Study>,
    pub(crate) invalid: Vec<InvalidStudy>,
}

/// A study file that cannot be used.
#[derive(Clone, Debug)]
pub(crate) struct InvalidStudy {
    pub path: PathBuf,
    cause: String,
    /// The file's text in lower case; `None` if it is unreadable, or lists its subjects in a sheet.
    text: Option<String>,
}

impl StudySet {
    /// Reads every study file in `directory`, which need not exist.
    pub(crate) fn read(
        directory: &Path,
        cache: &StudyCache,
        interface_cache: &ProtocolInterfaceCache,
    ) -> Self {
        let mut set = Self::default();
        let paths = match list_study_files(directory) {
            Ok(paths) => paths,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                set.invalid
                    .push(InvalidStudy::new(directory, error.to_string()));
                Vec::new()
            }
        };
        let results: Vec<_> = paths
            .par_iter()
            .map(|path| cache.read_study(path, interface_cache))
            .collect();
        let name_counts = results
            .iter()
            .flatten()
            .map(|study| study.name.clone())
            .counts();
        for (path, result) in paths.iter().zip(results) {
            match result {
                Ok(study) if name_counts[&study.name] == 1 => set.valid.push(study),
                Ok(study) => {
                    let cause = format!(
                        "two studies in {} are named {}",
                        directory.display(),
                        study.name
                    );
                    set.invalid.push(InvalidStudy::new(path, cause));
                }
                Err(error) => set
                    .invalid
                    .push(InvalidStudy::new(path, format!("{error:#}"))),
            }
        }
        set
    }

    /// Returns a set that has only `study`.
    pub fn from_study(study: Study) -> Self {
        Self {
            valid: vec![study],
            invalid: Vec::new(),
        }
    }

    /// Returns whether the lab has no study file, and so accepts any subject.
    pub fn is_empty(&self) -> bool {
        self.valid.is_empty() && self.invalid.is_empty()
    }

    /// Returns whether a study lists `subject`, or an invalid one may.
    pub fn may_list_subject(&self, subject: &SubjectId) -> bool {
        self.valid
            .iter()
            .any(|study| study.find_member(subject).is_some())
            || self
                .invalid
                .iter()
                .any(|study| study.may_list_subject(subject))
    }

    /// Returns the valid study that is called `name`.
    pub fn find_study(&self, name: &str) -> Option<&Study> {
        self.valid.iter().find(|study| study.name == name)
    }

    /// Returns every subject of every valid study. One that is in two studies is returned twice.
    pub(crate) fn iter_subjects(&self) -> impl Iterator<Item = &SubjectId> {
        self.valid
            .iter()
            .flat_map(|study| &study.members)
            .map(|member| &member.subject)
    }

    /// Describes why each invalid study file cannot be used.
    pub fn describe_invalid_studies(&self) -> Vec<String> {
        self.invalid.iter().map(ToString::to_string).collect()
    }

    /// Returns the listed subject that `subject` is most likely a misspelling of, if any.
    pub(crate) fn find_closest_subject(&self, subject: &SubjectId) -> Option<SubjectId> {
        find_closest_name(subject, self.iter_subjects().map(|known| &**known))?
            .parse()
            .ok()
    }

    /// Returns the message for a `subject` that no study lists, with any similar name.
    pub(crate) fn describe_unknown_subject(&self, subject: &SubjectId) -> String {
        Objection::InNoStudy {
            similar: self.find_closest_subject(subject),
        }
        .describe(subject)
    }
}

fn list_study_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let path = entry.path();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden
            && path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

impl InvalidStudy {
    fn new(path: &Path, cause: String) -> Self {
        let text = SourceFile::read(path)
            .ok()
            .map(|source| normalize_name(&source.text).to_lowercase());
        let has_sheet = |text: &String| {
            [".csv", ".tsv", ".txt"]
                .iter()
                .any(|extension| text.contains(extension))
        };
        Self {
            path: path.into(),
            cause,
            text: text.filter(|text| !has_sheet(text)),
        }
    }

    /// Returns whether the name of `subject` is anywhere in the file, whose list may be the error.
    pub(crate) fn may_list_subject(&self, subject: &SubjectId) -> bool {
        let Some(text) = &self.text else { return true };
        let name = subject.to_lowercase();
        let escaped_name = name.replace('\\', r"\\").replace('"', r#"\""#);
        text.match_indices(&name)
            .chain(text.match_indices(&escaped_name))
            .any(|(start, found)| {
                !text[..start].ends_with(char::is_alphanumeric)
                    && !text[start + found.len()..].starts_with(char::is_alphanumeric)
            })
    }
}

impl fmt::Display for InvalidStudy {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} cannot be used until it is mended:\n{}",
            self.path.display(),
            self.cause
        )
    }
}
