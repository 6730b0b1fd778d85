//! Resolves the argument of `operant log` to one session.

use crate::options::SocketArgs;
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use operant_api::{RackStatus, Request};
use operant_lab::{DATA_DIRECTORY_NAME, LabPaths};
use operant_session::log::SessionDirectory;
use std::path::{Path, PathBuf};

/// Returns the latest session of the directory, chamber or subject `target`, tried in that order.
///
/// If no daemon responds, a subject is looked for in `data` in the working directory.
pub(super) fn resolve_session(target: &Path, socket: &SocketArgs) -> Result<SessionDirectory> {
    if target.is_dir() {
        return find_latest_session(target);
    }
    let name = target.to_string_lossy();
    ensure!(
        !target.is_file(),
        "{name} is a file; give the session's folder"
    );
    let status = match socket.send_request::<RackStatus>(&Request::GetStatus) {
        Ok(status) => status,
        Err(error) => {
            let local_lab = LabPaths::from_data_directory(DATA_DIRECTORY_NAME.as_ref());
            return match find_subject_directory(&local_lab, &name) {
                Some(directory) => find_latest_session(&directory),
                None => Err(error.context(format!("{name} is no folder, so the daemon was asked"))),
            };
        }
    };
    if let Some(directory) = find_chamber_session(&status, &name) {
        return Ok(directory.clone());
    }
    match find_subject_directory(&status.lab, &name) {
        Some(directory) => find_latest_session(&directory),
        None => bail!("no folder, chamber or subject {name} has a session"),
    }
}

/// Returns the running session of the chamber `name`, or else its last one.
fn find_chamber_session<'a>(status: &'a RackStatus, name: &str) -> Option<&'a SessionDirectory> {
    let chamber = status
        .chambers
        .iter()
        .find(|chamber| chamber.chamber == name)?;
    if let Some(session) = &chamber.running_session {
        return Some(&session.info.directory);
    }
    Some(&chamber.last_session.as_ref()?.info.directory)
}

/// Returns the directory of the subject `name` in `lab`, if that exists.
fn find_subject_directory(lab: &LabPaths, name: &str) -> Option<PathBuf> {
    let directory = lab.subject_directory(&name.parse().ok()?);
    if directory.is_dir() {
        Some(directory)
    } else {
        None
    }
}

/// Returns the latest session under `path`; fails if there is none, or if there are several subjects.
fn find_latest_session(path: &Path) -> Result<SessionDirectory> {
    let sessions = operant_lab::find_sessions(path)?;
    // One header is read in each parent directory.
    let has_one_subject = sessions
        .iter()
        .unique_by(|session| session.0.parent())
        .filter_map(|session| session.read_header().ok())
        .map(|header| header.subject)
        .all_equal();
    ensure!(
        has_one_subject,
        "{} holds several subjects; name one, or a session",
        path.display()
    );
    sessions
        .into_iter()
        .max_by_key(SessionDirectory::name)
        .with_context(|| format!("{} holds no session", path.display()))
}
