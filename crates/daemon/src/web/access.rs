//! The live page's port and token. Both are stored, so that an open page survives a restart.

use anyhow::{Context, Result};
use operant_formats::durable::{Durability, write_atomically};
use operant_lab::LabPaths;
use serde::{Deserialize, Serialize};
use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use tokio::net::TcpListener;

/// Binding this port makes the system choose a free one.
const ANY_PORT: u16 = 0;
const SECRET_BYTES: usize = 16;

/// The port that the page is served on, and the token that authorises its requests.
#[derive(Serialize, Deserialize)]
pub(crate) struct PageAccess {
    port: u16,
    pub token: String,
}

/// Returns a random hexadecimal string; fails if the system has no source of randomness.
pub(super) fn generate_secret() -> Result<String> {
    let mut bytes = [0; SECRET_BYTES];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

impl PageAccess {
    /// Listens on `configured_port`, or else on the previous daemon's port, or else on any.
    pub(crate) async fn bind_and_persist_token(
        lab: &LabPaths,
        configured_port: Option<u16>,
    ) -> Result<(Self, TcpListener)> {
        let path = lab.private_file_path("page.json");
        let previous = Self::load(&path);
        let previous_port = previous.as_ref().map(|access| access.port);
        let listener =
            bind_loopback_with_port_fallback(configured_port.or(previous_port).unwrap_or(ANY_PORT))
                .await?;
        let port = listener.local_addr()?.port();
        // Whoever holds the old port can talk to the old pages, so a new port needs a new token.
        if let Some(previous) = previous
            && previous.port == port
        {
            return Ok((previous, listener));
        }
        let access = Self {
            port,
            token: generate_secret()?,
        };
        if let Err(error) = write_atomically(
            &path,
            &serde_json::to_vec(&access)?,
            0o600,
            Durability::Unsynced,
        ) {
            tracing::warn!("an open page will not outlive this daemon: {error:#}");
        }
        Ok((access, listener))
    }

    fn load(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    /// Returns the page's URL. The token is in the fragment, which a browser never sends.
    pub(crate) fn format_url(&self) -> String {
        format!("http://127.0.0.1:{}/#{}", self.port, self.token)
    }
}

/// Binds `preferred_port`, or else any: a port that is in use must not prevent resuming sessions.
async fn bind_loopback_with_port_fallback(preferred_port: u16) -> Result<TcpListener> {
    match TcpListener::bind((Ipv4Addr::LOCALHOST, preferred_port)).await {
        Ok(listener) => Ok(listener),
        Err(error) => {
            tracing::warn!(
                "the page moves to another port, as {preferred_port} is refused: {error}"
            );
            TcpListener::bind((Ipv4Addr::LOCALHOST, ANY_PORT))
                .await
                .context("cannot listen for the page")
        }
    }
}
