//! Tests that every division of a session sums to the whole, on scripted sessions in virtual time.

mod examples;
mod properties;
mod scenario;
mod session;

pub(crate) use properties::generate_irregular_scenario;
