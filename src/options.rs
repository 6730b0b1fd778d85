//! The groups of options, and the parsers of option values, that several commands share.
//!
//! The doc comment of each field is its text in `--help`.

mod parsers;
mod session;

pub(crate) use parsers::{
    create_keyword_parser, parse_date, parse_grams, parse_model_parameter, parse_setting,
};
pub(crate) use session::{InputSourceArgs, VariationArgs};

use super::output::run_with_spinner;
use super::paths::resolve_scope;
use anyhow::{Result, anyhow};
use operant_api::{Client, DaemonUnavailableError, Request, resolve_default_socket_path};
use operant_lab::LabStore;
use serde::de::DeserializeOwned;
use std::path::PathBuf;

/// The option that selects a daemon.
#[derive(Debug, clap::Args)]
pub(crate) struct SocketArgs {
    /// The daemon's socket [default: the installed service's, or else this user's]
    #[arg(
        long,
        value_name = "PATH",
        env = "OPERANT_SOCKET",
        hide_env_values = true,
        display_order = 900
    )]
    socket: Option<PathBuf>,
}

impl SocketArgs {
    /// Returns a client for the socket, without connecting to it.
    pub(crate) fn create_client(&self) -> Result<Client> {
        let socket_path = match &self.socket {
            Some(path) => path.clone(),
            None => resolve_default_socket_path()?,
        };
        Ok(Client(socket_path))
    }

    /// Sends `request` to the daemon, and waits for the response.
    pub(crate) fn send_request<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.create_client()?.send_request(request)
    }

    /// Returns whether the socket was given, by the option or by the environment.
    pub(crate) fn is_explicit(&self) -> bool {
        self.socket.is_some()
    }
}

/// The options that locate subjects' records: through the daemon, or in a given data directory.
#[derive(Debug, clap::Args)]
pub(crate) struct RecordsArgs {
    #[command(flatten)]
    socket: SocketArgs,
    /// Work on this data folder instead of asking the daemon; its studies are in `studies` beside it
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl RecordsArgs {
    /// Sends `request` to the daemon; or, with `--data`, calls `run_locally` on that lab's store.
    pub(crate) fn request_or_run<T: DeserializeOwned>(
        &self,
        request: Request,
        run_locally: impl FnOnce(&LabStore) -> Result<T>,
    ) -> Result<T> {
        run_with_spinner("reading the records", || {
            let Some(data_directory) = &self.data else {
                return self
                    .socket
                    .send_request(&request)
                    .map_err(suggest_data_option_if_no_daemon);
            };
            let scope = resolve_scope(Some(data_directory), &self.socket)?;
            run_locally(&LabStore::new(scope.lab))
        })
    }
}

/// Returns `error`, with the advice to use `--data` if it says that there is no daemon.
fn suggest_data_option_if_no_daemon(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(DaemonUnavailableError::NotRunning(_)) => {
            anyhow!("{error}; or do without it, by giving --data")
        }
        Some(DaemonUnavailableError::Unsupported) => {
            anyhow!("name a data folder with --data: {error}")
        }
        None => error,
    }
}

/// The option that limits parallelism.
#[derive(Debug, clap::Args)]
pub(crate) struct ThreadArgs {
    /// How many cores to use; the result is the same [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl ThreadArgs {
    /// Sets the size of the global thread pool; fails if that pool has been used already.
    pub(crate) fn configure_thread_pool(&self) -> Result<()> {
        let mut builder = rayon::ThreadPoolBuilder::new();
        if let Some(thread_count) = self.threads {
            builder = builder.num_threads(thread_count.into());
        }
        Ok(builder.build_global()?)
    }
}
