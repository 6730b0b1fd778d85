//! Every integration test, in one binary so that it links once.

// Most of these tests run the daemon.
#![cfg(target_os = "linux")]
#![allow(unreachable_pub, reason = "nothing links against this binary")]

mod analysis_regressions;
mod boards;
mod cli_conventions;
mod clock_alignment;
mod concurrent_clients;
mod config_fuzzing;
mod daemon;
mod daily_review;
mod decoder_fuzzing;
mod endurance;
mod exports;
mod external_tables;
mod fault_injection;
mod fault_tolerance;
mod group_statistics;
mod history_integrity;
mod install;
mod lab;
mod live_page_access;
mod maintenance;
mod manual_examples;
mod measures;
mod medpc;
mod model_fits;
mod name_resolution;
mod next_step_table;
mod operator_commands;
mod oracles;
mod parameter_recovery;
mod pigeon_replay;
mod protocol_check;
mod protocol_library;
mod record_regressions;
mod reference_results;
mod release_compatibility;
mod reports;
mod safety;
mod schedules;
mod session_page;
mod session_start;
mod sound;
mod studies;
mod study_designs;
mod support;
mod user_input;
