//! Tests of the board's logic with fake pins, in virtual time. A bare time is in microseconds.

#![allow(unreachable_pub, reason = "nothing links against this binary")]

mod backlog;
mod commands;
mod frames;
mod harness;
mod inputs;
mod outputs;
