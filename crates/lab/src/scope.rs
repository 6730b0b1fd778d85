//! Works out which lab a path is in, and which of its sessions the path stands for.

use crate::layout::{RECORDS_FILE_NAME, find_subject_directory};
use crate::search::{MAX_DEPTH, is_session, list_subdirectories};
use crate::{DATA_DIRECTORY_NAME, LabPaths, decode_directory_name, list_visible_entries};
use anyhow::Result;
use operant_session::log::{SessionDirectory, SubjectId};
use std::path::{Path, PathBuf};

/// The sessions that a command is about.
#[derive(Clone, Debug)]
pub struct SessionScope {
    /// The lab that the sessions belong to.
    pub lab: LabPaths,
    /// The directory that the user named.
    pub path: PathBuf,
    pub(crate) extent: SessionScopeKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SessionScopeKind {
    WholeLab,
    /// One subject's sessions, wherever they are.
    Subject(SubjectId),
    /// The sessions under the scope's path, which may itself be a session.
    Directory,
}

impl SessionScope {
    /// Returns the scope of `path`: a lab directory, its data directory, or anything inside that.
    pub fn from_path(path: &Path) -> Result<Self> {
        let path = if LabPaths::is_lab_directory(path) {
            path.join(DATA_DIRECTORY_NAME)
        } else {
            path.into()
        };
        list_visible_entries(&path)?;
        let named_path = if path.file_name().is_some() {
            path.clone()
        } else {
            path.canonicalize()?
        };
        let Some((data, extent)) = locate_in_lab(&named_path) else {
            return Ok(LabPaths::from_data_directory(&path).into());
        };
        let path = if extent == SessionScopeKind::Directory {
            named_path
        } else {
            path
        };
        Ok(Self {
            lab: LabPaths::from_data_directory(&data),
            path,
            extent,
        })
    }

    /// Returns whether the scope is the entire data directory.
    pub fn is_whole_lab(&self) -> bool {
        self.extent == SessionScopeKind::WholeLab
    }
}

impl From<LabPaths> for SessionScope {
    fn from(lab: LabPaths) -> Self {
        Self {
            path: lab.data.clone(),
            lab,
            extent: SessionScopeKind::WholeLab,
        }
    }
}

/// Returns the data directory above `path` and the extent of `path`; `None` if `path` is that.
fn locate_in_lab(path: &Path) -> Option<(PathBuf, SessionScopeKind)> {
    let is_one_session = is_session(path);
    let children = list_subdirectories(path).unwrap_or_default();
    let sessions = std::iter::once(path).chain(children.iter().map(PathBuf::as_path));
    let first_subject = sessions
        .filter_map(|session| SessionDirectory(session.into()).read_header().ok())
        .map(|header| header.subject)
        .next();

    if !is_one_session && let Some(named) = decode_directory_name(path) {
        let has_records = path.join(RECORDS_FILE_NAME).exists();
        match first_subject {
            // The directory was renamed, since its sessions' subject has none of its own.
            Some(subject)
                if has_records && !find_subject_directory(&get_parent(path), &subject).exists() =>
            {
                return Some((get_parent(path), SessionScopeKind::Subject(subject)));
            }
            _ if has_records || first_subject.as_ref() == Some(&named) => {
                return Some((get_parent(path), SessionScopeKind::Subject(named)));
            }
            _ => {}
        }
    }
    if let Some(subject) = &first_subject {
        let mut data = path.to_owned();
        for _ in 0..MAX_DEPTH {
            data = get_parent(&data);
            let home = find_subject_directory(&data, subject);
            if home.join(RECORDS_FILE_NAME).exists() || path.starts_with(&home) {
                return Some((data, SessionScopeKind::Directory));
            }
        }
    }
    is_one_session.then(|| (get_parent(&get_parent(path)), SessionScopeKind::Directory))
}

/// Returns the parent of `path` without resolving links, so that `studies` is found beside one.
fn get_parent(path: &Path) -> PathBuf {
    match path.parent() {
        Some(parent) if path.file_name().is_some() && parent.as_os_str().is_empty() => ".".into(),
        Some(parent) if path.file_name().is_some() => parent.into(),
        _ => path.join(".."),
    }
}
