//! The daemon's Unix socket.

use crate::DaemonUnavailableError;
use anyhow::{Context, Result, anyhow, ensure};
use std::env;
use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// This is longer than any of the daemon's own timeouts.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);
/// systemd creates this directory for the installed service.
const SERVICE_DIRECTORY: &str = "/run/operant";

/// Returns the path of the installed service's socket if there is one, or else of this user's.
pub fn resolve_default_socket_path() -> Result<PathBuf> {
    let directory = if Path::new(SERVICE_DIRECTORY).exists() {
        SERVICE_DIRECTORY.into()
    } else {
        create_runtime_directory()?
    };
    Ok(directory.join("operant.sock"))
}

/// Returns a private directory for this user's sockets and links, and creates it if it is missing.
pub fn create_runtime_directory() -> Result<PathBuf> {
    let user = rustix::process::getuid().as_raw();
    let directory = match env::var_os("XDG_RUNTIME_DIR") {
        Some(parent) => PathBuf::from(parent).join("operant"),
        None => env::temp_dir().join(format!("operant-{user}")),
    };
    let metadata = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&directory)
        .and_then(|()| directory.symlink_metadata())
        .with_context(|| format!("cannot make {}", directory.display()))?;
    ensure!(
        metadata.uid() == user,
        "{} belongs to another user",
        directory.display()
    );
    Ok(directory)
}

/// Connects to the socket at `path`.
pub(crate) fn connect(path: &Path) -> Result<UnixStream> {
    let socket = path.display();
    let stream = UnixStream::connect(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            DaemonUnavailableError::NotRunning(path.into()).into()
        }
        ErrorKind::PermissionDenied => {
            let message = format!(
                "no permission to use {socket}: join the group that owns it, then log in again"
            );
            std::io::Error::new(ErrorKind::PermissionDenied, message).into()
        }
        _ => anyhow!("cannot reach the daemon at {socket}: {error}"),
    })?;
    stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use crate::{Client, DaemonUnavailableError, Request};
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixListener;
    use std::thread;

    /// Sends `Request::GetStatus` to a server that replies with `response`.
    fn request_status(response: &'static str) -> anyhow::Result<u32> {
        let directory = tempfile::tempdir().unwrap();
        let client = Client(directory.path().join("socket"));
        let listener = UnixListener::bind(&client.0).unwrap();
        let server = thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let mut request = String::new();
            BufReader::new(&stream).read_line(&mut request).unwrap();
            stream.write_all(response.as_bytes()).unwrap();
            request
        });
        let result = client.send_request(&Request::GetStatus);
        assert_eq!(server.join().unwrap(), "\"status\"\n");
        result
    }

    #[test]
    fn a_response_is_a_value_or_an_error() {
        assert_eq!(request_status("{\"Ok\":7}\n").unwrap(), 7);
        let error = request_status("{\"Err\":\"refused\"}\n").unwrap_err();
        assert_eq!(error.to_string(), "refused");
    }

    #[test]
    fn a_connection_that_closes_with_no_response_is_an_error() {
        let error = request_status("").unwrap_err();
        assert!(error.to_string().ends_with("did not answer"), "{error}");
    }

    #[test]
    fn a_missing_socket_means_that_no_daemon_is_running() {
        let directory = tempfile::tempdir().unwrap();
        let client = Client(directory.path().join("socket"));
        let error = client.send_request::<u32>(&Request::GetStatus).unwrap_err();
        assert!(matches!(
            error.downcast_ref(),
            Some(DaemonUnavailableError::NotRunning(_))
        ));
    }
}
