//! Chambers with no hardware: the real board logic, with inputs from a virtual animal or a script.
//!
//! An [`InputSource`] makes input edges: a [`VirtualAnimal`] learns from its reinforcers, an
//! [`InputScript`] plays a file, and a [`LoopbackJumper`] wires an output to an input.
//! [`simulate_session`] runs one session in virtual time, [`VirtualStudy`] runs a whole study, and
//! [`DryRunReport`] tries a protocol for `operant check`. [`VirtualFirmware`] speaks the board's
//! wire format, for a virtual board's port.

mod animal;
mod chamber;
mod choice_task;
mod dry_run;
mod fault_injection;
mod firmware;
mod jumper;
mod script;
mod simulate;
mod study;

pub use animal::{AnimalParameters, VirtualAnimal};
pub use chamber::{InputEdge, InputSource, VirtualChamber};
pub use choice_task::build_choice_tasks;
pub use dry_run::DryRunReport;
pub use fault_injection::FaultSpec;
pub use firmware::VirtualFirmware;
pub use jumper::LoopbackJumper;
pub use script::InputScript;
pub use simulate::{save_session, simulate_session, simulate_session_with_budget};
pub use study::{InjectedFault, SimulatedStudyResult, SimulatedSubjectResult, VirtualStudy};
