//! Finds whose sessions a directory has, by reading only the start of each header.
//!
//! This lets a command about one subject find a session that was moved into another subject's
//! directory, in a fraction of the time that loading the lab would take.

use crate::search::list_subdirectories;
use crate::search_sessions;
use operant_formats::platform::FileVersion;
use operant_session::log::{SessionDirectory, SubjectId};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The number of bytes of a header that include its `subject`, as Operant writes it.
const HEADER_PREFIX_BYTES: usize = 512;
const SUBJECT_KEY: &[u8] = b"\n  \"subject\": ";

/// The subjects of the sessions under one directory.
pub(super) struct OwnerIndex {
    /// The directory's version; `None` if sessions are nested, so that it does not cover them.
    version: Option<FileVersion>,
    pub subjects: BTreeSet<SubjectId>,
}

impl OwnerIndex {
    pub(super) fn read(directory: &Path) -> Self {
        let mut index = Self {
            version: FileVersion::read(directory),
            subjects: BTreeSet::new(),
        };
        index
            .subjects
            .extend(read_subject(&SessionDirectory(directory.into())));
        for child in list_subdirectories(directory).unwrap_or_default() {
            let child = SessionDirectory(child);
            if let Some(subject) = read_subject(&child) {
                index.subjects.insert(subject);
                continue;
            }
            index.version = None;
            index.subjects.extend(
                search_sessions(&child.0)
                    .sessions
                    .iter()
                    .filter_map(read_subject),
            );
        }
        index
    }

    pub(super) fn is_current(&self, directory: &Path) -> bool {
        self.version.is_some() && self.version == FileVersion::read(directory)
    }
}

fn read_subject(session: &SessionDirectory) -> Option<SubjectId> {
    let mut prefix = [0; HEADER_PREFIX_BYTES];
    let length = File::open(session.file_path(SessionDirectory::HEADER_FILE))
        .ok()?
        .read(&mut prefix)
        .ok()?;
    parse_subject(&prefix[..length]).or_else(|| Some(session.read_header().ok()?.subject))
}

fn parse_subject(prefix: &[u8]) -> Option<SubjectId> {
    let start = prefix
        .windows(SUBJECT_KEY.len())
        .position(|window| window == SUBJECT_KEY)?;
    serde_json::Deserializer::from_slice(&prefix[start + SUBJECT_KEY.len()..])
        .into_iter()
        .next()?
        .ok()
}
