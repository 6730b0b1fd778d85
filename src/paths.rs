//! Resolves the arguments that name a data directory, a study or a protocol, for every command.

use super::options::SocketArgs;
use super::output::print_warnings;
use anyhow::{Context, Result, bail, ensure};
use operant_api::{RackStatus, Request};
use operant_lab::{DATA_DIRECTORY_NAME, Dataset, LabStore, STUDIES_DIRECTORY_NAME, SessionScope};
use operant_session::log::{SessionDirectory, SessionHeader};
use operant_session::measures::MeasureCache;
use std::path::{Path, PathBuf};

/// The arguments that name the sessions to read. `--data` is accepted because other commands use it.
#[derive(Debug, clap::Args)]
pub(crate) struct SessionsArgs {
    /// A data folder, a subject's folder or a session's [default: ./data, or else the daemon's]
    path: Option<PathBuf>,
    /// The same as PATH
    #[arg(long, value_name = "DIR", conflicts_with = "path")]
    data: Option<PathBuf>,
    #[command(flatten)]
    socket: SocketArgs,
}

impl SessionsArgs {
    /// Returns the scope that the arguments name, without loading it.
    pub(crate) fn resolve_scope(&self) -> Result<SessionScope> {
        resolve_scope(self.path.as_deref().or(self.data.as_deref()), &self.socket)
    }

    /// Loads the sessions that the arguments name, as [`load_scope`] does.
    pub(crate) fn load_dataset(&self) -> Result<Dataset> {
        load_scope(self.resolve_scope()?)
    }

    /// Returns the positional argument, which some commands allow to be a CSV file.
    pub(crate) fn positional_path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

/// Loads `scope`, and prints a warning for each file or directory that cannot be read.
pub(crate) fn load_scope(scope: SessionScope) -> Result<Dataset> {
    let dataset = Dataset::load(scope)?;
    print_warnings(&dataset.describe_load_errors());
    Ok(dataset)
}

/// Returns the names whose values must not be shown from the log in `directory`.
///
/// The session, whose stored header is `header`, may be open or damaged.
pub(crate) fn list_hidden_names(
    directory: &SessionDirectory,
    header: &SessionHeader,
) -> Result<Vec<String>> {
    let Some(placement) = &header.study else {
        return Ok(Vec::new());
    };
    let Some(blinding) = &placement.blinding else {
        return Ok(Vec::new());
    };
    let scope = SessionScope::from_path(&directory.0)?;
    let store = LabStore::new(scope.lab.clone());
    if let Some(session) = store.load_dataset(scope)?.list_sessions().pop() {
        return Ok(session.hidden_names().to_vec());
    }
    let history = store.read_history(&header.subject);
    if history.view().is_unblinded(&placement.study) {
        return Ok(Vec::new());
    }
    let naming = MeasureCache::default().load_protocol_symbols(directory, header);
    Ok(naming
        .interface
        .list_with_dependents(&blinding.hidden_parameters))
}

/// Returns the scope of `directory`; fails if that does not exist, or if there is no default.
///
/// The defaults are, in order: the data directory of a daemon whose socket was named, `data` in the
/// working directory, and the data directory of the default daemon.
pub(crate) fn resolve_scope(directory: Option<&Path>, socket: &SocketArgs) -> Result<SessionScope> {
    if let Some(path) = directory {
        let name = path.display();
        let exists = path
            .try_exists()
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(exists, "there is no data folder {name}");
        ensure!(path.is_dir(), "{name} is a file; name a folder of sessions");
        return SessionScope::from_path(path);
    }
    let local_directory = Path::new(DATA_DIRECTORY_NAME);
    let has_local_directory = local_directory.is_dir();
    if has_local_directory && !socket.is_explicit() {
        return SessionScope::from_path(local_directory);
    }
    match socket.send_request::<RackStatus>(&Request::GetStatus) {
        Ok(status) => Ok(status.lab.into()),
        Err(_) if has_local_directory => SessionScope::from_path(local_directory),
        Err(error) => bail!("name a data folder with --data: none is here, and {error:#}"),
    }
}

/// Returns the file of the lab's study that `argument` names, or else `argument` itself.
///
/// A bare name thus means the lab's own study before a built-in one, as it does for protocols.
pub(crate) fn resolve_study(argument: PathBuf) -> PathBuf {
    find_definition_file(STUDIES_DIRECTORY_NAME, &argument).unwrap_or(argument)
}

/// Resolves `argument` as [`resolve_study`] does, unless it names one of the lab's protocols.
pub(crate) fn resolve_protocol_or_study(argument: PathBuf) -> PathBuf {
    if find_definition_file("protocols", &argument).is_some() {
        return argument;
    }
    resolve_study(argument)
}

/// Returns `directory/name.toml` if that exists and `name` is a bare name, not itself a file.
fn find_definition_file(directory: &str, name: &Path) -> Option<PathBuf> {
    let is_bare_name =
        name.components().count() == 1 && name.extension().is_none() && !name.is_file();
    let path = Path::new(directory).join(name).with_extension("toml");
    if is_bare_name && path.is_file() {
        Some(path)
    } else {
        None
    }
}
