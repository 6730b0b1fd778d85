//! The socket on a system where the daemon does not run. Every function fails.

use crate::DaemonUnavailableError;
use anyhow::Result;
use std::io::Empty;
use std::path::{Path, PathBuf};

/// Fails with [`DaemonUnavailableError::Unsupported`].
pub fn resolve_default_socket_path() -> Result<PathBuf> {
    Err(DaemonUnavailableError::Unsupported.into())
}

pub(crate) fn connect(_path: &Path) -> Result<Empty> {
    Err(DaemonUnavailableError::Unsupported.into())
}
