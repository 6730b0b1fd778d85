//! The daemon's control protocol: one line of JSON each way, over a Unix socket.
//!
//! A [`Client`] sends a [`Request`], whose variants each name the type of their response. The types
//! are also the `--json` output of the rack's commands, so their serialised keys must not change.

mod backup;
mod client;
mod error;
mod maintenance;
mod request;
mod session;
#[cfg_attr(target_os = "linux", path = "socket/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "socket/unsupported.rs")]
mod socket;
mod start;
mod status;

pub use backup::*;
pub use client::{Client, DaemonUnavailableError};
pub use error::format_error;
pub use maintenance::*;
pub use request::*;
pub use session::*;
pub use socket::*;
pub use start::*;
pub use status::*;
