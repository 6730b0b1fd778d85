//! One session: running it, storing it and measuring it.
//!
//! - [`log`] has the rows of `events.csv`, the summary that is derived from them, and the session
//!   directory that holds both.
//! - [`runtime`] drives a protocol's engine against a board, and replays a stored log. It has no
//!   clock, port or thread of its own, so tests run it in virtual time.
//! - [`measures`] evaluates a protocol's measures on a closed session, or on a lab's own table.

pub mod log;
pub mod measures;
pub mod runtime;
