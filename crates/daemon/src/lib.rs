//! The rack's daemon, and everything else that needs Linux.
//!
//! [`Server`] runs a real-time thread for each chamber and a writer for each session, and serves
//! the control socket and the live page. Clients reach it through `operant-api`.
//!
//! - [`serial`] finds, opens and flashes boards.
//! - [`selftest`] times a board through a loopback wire.
//! - [`virtual_board`] puts a simulated chamber behind a pseudo-terminal.
//!
//! On other systems this crate is empty.

#![cfg(target_os = "linux")]
// A panic here would stop a chamber.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod alarms;
mod archive;
mod backup;
mod box_check;
mod cancellation;
mod chamber;
mod connection;
pub mod disk;
mod log_file;
mod log_writer;
mod logbook;
mod manual_output;
mod port_history;
mod recovery;
mod reports;
pub mod selftest;
pub mod serial;
mod server;
mod service;
mod sleep_inhibitor;
mod systemd;
mod thread_pools;
pub mod virtual_board;
mod web;
mod yoke;

pub use alarms::resolve_alarm_program;
pub use server::{Server, listen_for_shutdown_signal};

use operant_board::Micros;
use std::sync::LazyLock;
use std::time::Instant;

/// Returns the time on the PC's monotonic clock, which no change of date or time zone affects.
fn monotonic_now() -> Micros {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().into()
}
