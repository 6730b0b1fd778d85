//! The demo's four virtual rats, and the session that each runs on each day.

use crate::options::parse_setting;
use anyhow::Result;
use chrono::Days;
use operant_analysis::fit_and_store_history;
use operant_lab::LabStore;
use operant_protocol::engine::{SessionConfig, SessionLimits};
use operant_session::log::{
    ProgramSource, SessionDirectory, SessionHeader, SubjectId, current_local_time,
};
use operant_sim::{AnimalParameters, VirtualAnimal, save_session, simulate_session};
use std::path::Path;
use std::sync::Arc;

const RICH_A_SETTINGS: &str = "vi_a=10s vi_b=90s";
const RICH_B_SETTINGS: &str = "vi_a=90s vi_b=10s";
const CONCURRENT_DAILY_SETTINGS: &[&str] = &[
    RICH_A_SETTINGS,
    RICH_A_SETTINGS,
    RICH_A_SETTINGS,
    RICH_A_SETTINGS,
    RICH_A_SETTINGS,
    RICH_B_SETTINGS,
    RICH_B_SETTINGS,
];
const RISKY_DAILY_SETTINGS: &[&str] = &[
    "p_loss=0.1",
    "p_loss=0.1",
    "p_loss=0.9",
    "p_loss=0.9",
    "p_loss=0.5",
];
/// The spacing of the rats' seeds, which exceeds the number of days.
const SEEDS_PER_RAT: u64 = 100;
const SCHEDULES: [Schedule; 4] = [
    Schedule {
        protocol: "concurrent_vi",
        fixed_setting: "swap_sides=false",
        daily_settings: CONCURRENT_DAILY_SETTINGS,
    },
    Schedule {
        protocol: "concurrent_vi",
        fixed_setting: "swap_sides=true",
        daily_settings: CONCURRENT_DAILY_SETTINGS,
    },
    Schedule {
        protocol: "risky_choice",
        fixed_setting: "ldw=false",
        daily_settings: RISKY_DAILY_SETTINGS,
    },
    Schedule {
        protocol: "risky_choice",
        fixed_setting: "ldw=true",
        daily_settings: RISKY_DAILY_SETTINGS,
    },
];

/// The sessions of one rat.
struct Schedule {
    protocol: &'static str,
    fixed_setting: &'static str,
    /// The space-separated settings of each day. The last day is today.
    daily_settings: &'static [&'static str],
}

impl Schedule {
    fn read_program_source(&self, day_index: usize) -> Result<ProgramSource> {
        let mut settings = Vec::new();
        for text in self.daily_settings[day_index]
            .split(' ')
            .chain([self.fixed_setting])
        {
            settings.push(parse_setting(text)?);
        }
        ProgramSource::from_protocol_path(Path::new(self.protocol), settings)
    }
}

/// A virtual rat, which learns from each session that it runs.
pub(super) struct Rat {
    pub chamber: u64,
    pub subject: SubjectId,
    pub animal: VirtualAnimal,
    schedule: &'static Schedule,
}

/// Returns the rats, with no experience.
pub(super) fn create_rats() -> Result<Vec<Rat>> {
    let mut rats = Vec::new();
    for (chamber, schedule) in (1..).zip(&SCHEDULES) {
        let program = schedule.read_program_source(0)?.compile()?;
        let parameters = AnimalParameters {
            option_1_line: program.get_second_option_input(),
            ..AnimalParameters::default()
        };
        rats.push(Rat {
            chamber,
            subject: format!("R{chamber}").parse()?,
            animal: VirtualAnimal::new(&program.wiring, parameters, chamber),
            schedule,
        });
    }
    Ok(rats)
}

impl Rat {
    /// Returns the index of the rat's last day.
    pub(super) fn last_day_index(&self) -> usize {
        self.schedule.daily_settings.len() - 1
    }

    /// Returns the seed of the session on `day_index`.
    pub(super) fn compute_seed(&self, day_index: usize) -> u64 {
        self.chamber * SEEDS_PER_RAT + day_index as u64
    }

    /// Returns the protocol, wiring and settings of the session on `day_index`.
    pub(super) fn read_program_source(&self, day_index: usize) -> Result<ProgramSource> {
        self.schedule.read_program_source(day_index)
    }

    /// Runs the session on `day_index` in virtual time, adds it to `store` and fits its models.
    pub(super) fn simulate_day(
        &mut self,
        day_index: usize,
        store: &LabStore,
    ) -> Result<SessionDirectory> {
        let source = self.read_program_source(day_index)?;
        let config = SessionConfig::new(
            source.compile()?,
            Some(self.compute_seed(day_index)),
            SessionLimits::default(),
            None,
        )?;
        let start_time =
            current_local_time() - Days::new((self.last_day_index() - day_index) as u64);
        let header = SessionHeader::new(self.subject.clone(), start_time, &source, &config);
        let journal = simulate_session(source.clone(), Arc::new(config), &mut self.animal);
        let (directory, _) = save_session(store.lab(), &header, &source, &journal)?;
        fit_and_store_history(store, &directory, &header)?;
        Ok(directory)
    }
}
