//! Sends a request to the daemon over its socket.

use super::Request;
use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

/// The error for a request that no daemon can receive.
#[derive(Debug, thiserror::Error)]
pub enum DaemonUnavailableError {
    /// Nothing is listening on the socket at this path.
    #[error("no daemon is running at {}: start the service, or `operant daemon` in the lab folder, or give its --socket", .0.display())]
    NotRunning(PathBuf),
    /// The daemon does not run on this operating system.
    #[error("the daemon needs Linux")]
    Unsupported,
}

/// A client of the daemon that listens on the socket at this path.
#[derive(Clone, Debug)]
pub struct Client(pub PathBuf);

impl Client {
    /// Sends `request`, and returns the daemon's response.
    ///
    /// Fails if the daemon is unreachable, does not respond, or responds with an error.
    pub fn send_request<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let mut stream = crate::socket::connect(&self.0)?;
        let request_line = serde_json::to_string(request)? + "\n";
        stream
            .write_all(request_line.as_bytes())
            .with_context(|| self.describe_no_response())?;

        let mut response_line = String::new();
        let byte_count = BufReader::new(stream)
            .read_line(&mut response_line)
            .with_context(|| self.describe_no_response())?;
        if byte_count == 0 {
            bail!(self.describe_no_response());
        }
        // On the wire, an error is its formatted message.
        let response: Result<T, String> = serde_json::from_str(&response_line)
            .context("the daemon's answer makes no sense; is it from another release?")?;
        response.map_err(anyhow::Error::msg)
    }

    fn describe_no_response(&self) -> String {
        format!("the daemon at {} did not answer", self.0.display())
    }
}
