//! The HTML pages about a lab's days, sessions, subjects and studies.
//!
//! [`site`] writes every page that is out of date, [`analyses`] runs a study's group statistics and
//! stores their files, and [`narration`] puts a log's rows into words for the terminal.
//!
//! Pages only display. A rule about what needs attention belongs in
//! [`operant_lab::review`], which the command line also uses.

pub mod analyses;
mod care_sheet;
pub mod day;
mod figures;
mod flags;
mod index;
pub mod narration;
mod omissions;
pub mod page;
pub mod session;
pub mod site;
mod sparkline;
mod study;
mod subject;
