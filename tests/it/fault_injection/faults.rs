//! The faults that can be injected, and the generator of random test cases.
//!
//! The order of random draws determines the case of each seed.

use super::Task;
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND};
use operant_random::SeededRng;
use operant_session::runtime::SessionCommand;

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    LinkNoise,
    LinkDelay,
    Unplug,
    DisconnectToBoard,
    DisconnectToPc,
    KillDaemon(UnsyncedBytesOutcome),
    FullDisk,
    StalledDisk,
    ResetBoard,
    /// The stop button is pressed and released.
    CutOff,
    /// The PC's calendar clock is offset by this many seconds for the rest of the run.
    CalendarOffset(i64),
    Operator(SessionCommand),
}

/// The state in which a killed daemon leaves the bytes that it had not synced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnsyncedBytesOutcome {
    Kept,
    Lost,
    Truncated,
    Zeroed,
}

impl UnsyncedBytesOutcome {
    pub const ALL: [Self; 4] = [Self::Kept, Self::Lost, Self::Truncated, Self::Zeroed];
}

#[derive(Clone, Debug)]
pub struct ScheduledFault {
    pub start_us: u64,
    pub fault: Fault,
    pub duration_us: u64,
}

impl Fault {
    /// Schedules the fault at `start_us`, with no duration.
    pub fn schedule_at(self, start_us: u64) -> ScheduledFault {
        ScheduledFault {
            start_us,
            fault: self,
            duration_us: 0,
        }
    }
}

impl ScheduledFault {
    pub fn with_duration(self, duration_us: u64) -> Self {
        Self {
            duration_us,
            ..self
        }
    }
}

/// Everything that determines one run.
#[derive(Debug)]
pub struct TestCase {
    pub task: Task,
    pub seed: u64,
    /// The mean interval between input edges.
    pub mean_edge_interval_us: u64,
    pub faults: Vec<ScheduledFault>,
}

impl TestCase {
    pub fn new(task: Task, seed: u64, edge_interval_us: u64, faults: &[ScheduledFault]) -> Self {
        Self {
            task,
            seed,
            mean_edge_interval_us: edge_interval_us,
            faults: faults.to_vec(),
        }
    }
}

/// Returns the operator's command that sets `session_length` to `length`.
pub fn build_session_length_command(length: &str) -> Fault {
    Fault::Operator(SessionCommand::SetParameter {
        name: "session_length".into(),
        value: length.into(),
    })
}

pub fn choose_item<T: Copy>(rng: &mut SeededRng, items: &[T]) -> T {
    items[rng.sample_index(items.len())]
}

fn sample_below(rng: &mut SeededRng, bound: u64) -> u64 {
    rng.sample_index(bound as usize) as u64
}

/// Generates the case of `seed`. Faults are clustered, so that many occur during a recovery.
pub fn generate_case(seed: u64) -> TestCase {
    const EDGE_INTERVALS_MS: [u64; 3] = [40, 150, 2000];
    const MAX_SPACINGS_MS: [u64; 4] = [10, 500, 3000, 5000];
    const MAX_DURATIONS_MS: [u64; 5] = [50, 1000, 2000, 3000, 12_000];

    let rng = &mut SeededRng::new(seed, "test", "faults");
    let task = choose_item(
        rng,
        &[Task::ConcurrentVi, Task::RiskyChoice, Task::FixedTime],
    );
    let mut edge_interval_us = choose_item(rng, &EDGE_INTERVALS_MS) * MICROS_PER_MS;
    let mut faults = Vec::new();
    if rng.sample_index(6) == 0 {
        let start_us = sample_below(rng, 2 * MICROS_PER_SECOND);
        let offset_s = choose_item(rng, &[-3600, 3600]);
        faults.push(Fault::CalendarOffset(offset_s).schedule_at(start_us));
    }

    let mut start_us = 0;
    let fault_count = 1 + rng.sample_index(7);
    for _ in 0..fault_count {
        let max_spacing_us = choose_item(rng, &MAX_SPACINGS_MS) * MICROS_PER_MS;
        start_us += sample_below(rng, max_spacing_us);
        let max_duration_us = choose_item(rng, &MAX_DURATIONS_MS) * MICROS_PER_MS;
        let duration_us = sample_below(rng, max_duration_us);
        let kill = Fault::KillDaemon(choose_item(rng, &UnsyncedBytesOutcome::ALL));
        let fault = match rng.sample_index(24) {
            0..3 => Fault::LinkNoise,
            3 => Fault::LinkDelay,
            4 => Fault::Unplug,
            5 => Fault::DisconnectToBoard,
            6 => Fault::DisconnectToPc,
            7..11 => kill,
            11 | 12 => Fault::ResetBoard,
            13 | 14 => {
                // A power cut stops both the daemon and the board.
                faults.push(kill.schedule_at(start_us).with_duration(duration_us));
                Fault::ResetBoard
            }
            15 => Fault::FullDisk,
            16 => Fault::StalledDisk,
            17 => Fault::Operator(SessionCommand::Pause),
            18 | 19 => Fault::Operator(SessionCommand::Resume),
            20 => Fault::Operator(SessionCommand::ManualDelivery(None)),
            21 => Fault::Operator(SessionCommand::AddNote("=wet, \"bedding\"".into())),
            22 => build_session_length_command("7 s"),
            _ => match rng.sample_index(2) {
                0 => Fault::Operator(SessionCommand::Stop),
                _ => Fault::Operator(SessionCommand::ManualDelivery(None)),
            },
        };
        let is_disk_fault = matches!(fault, Fault::FullDisk | Fault::StalledDisk);
        if is_disk_fault && duration_us > 4 * MICROS_PER_SECOND {
            // At this rate the board's backlog fills during the fault.
            edge_interval_us = 8 * MICROS_PER_MS;
        }
        faults.push(fault.schedule_at(start_us).with_duration(duration_us));
    }
    TestCase {
        task,
        seed,
        mean_edge_interval_us: edge_interval_us,
        faults,
    }
}
