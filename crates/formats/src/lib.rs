//! Files as people write them, and files that must survive a power cut.
//!
//! This crate knows nothing of experiments. Its API has five parts:
//!
//! - [`document`] parses a TOML file, and reports every mistake with its line and a suggestion.
//! - [`table`] reads a CSV file in any separator or encoding that a spreadsheet saves, and writes
//!   users' text so that a spreadsheet does not evaluate it.
//! - [`durable`] creates files and directories atomically, and syncs them.
//! - [`platform`] has the file operations that differ between operating systems.
//! - [`cache`] caches values that are costly to read or compute.

pub mod cache;
pub mod document;
pub mod durable;
pub mod platform;
pub mod table;
