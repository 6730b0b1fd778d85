//! A validated study file: its subjects, their assignment, and what each phase runs.
//!
//! This module reads no session and no record. Everything in it is a function of the study file,
//! its subject sheet, and the protocols that it names.

mod analyses;
mod assignment;
mod cache;
mod criteria;
mod dry_run;
mod file;
mod members;
mod phase;
mod phase_reader;
mod reader;
mod references;
mod settings;
mod sheet;
#[cfg(test)]
mod tests;
mod treatments;
mod weight;
mod yoking;

pub use analyses::Analysis;
pub use assignment::Assignment;
pub(crate) use cache::StudyCache;
pub use criteria::{Criteria, Criterion, CriterionSpec, format_criteria};
pub use file::StudyFile;
pub use phase::{Phase, PhaseProtocol, Stage, UnmetPolicy};
pub use treatments::Treatments;
pub use weight::{TargetWeight, WeightPolicy};

use crate::attributes::Attributes;
use chrono::{Datelike, NaiveDate, Weekday};
use indexmap::IndexMap;
use operant_protocol::Formula;
use operant_session::log::SubjectId;
use std::path::PathBuf;

/// The value of each parameter, or its values for successive sessions, by parameter name.
pub type Values = IndexMap<String, Vec<String>>;

/// A validated study file.
#[derive(Clone, Debug)]
pub struct Study {
    /// The study's name, by which sessions and records refer to it.
    pub name: String,
    /// The seed from which random assignments and simulated animals are derived.
    pub seed: u64,
    /// The subjects, in the order in which they are listed.
    pub members: Vec<Member>,
    /// The path of the sheet that lists the subjects; `None` if the study file lists them.
    pub sheet_path: Option<PathBuf>,
    /// The names of the attributes by which assignment is stratified.
    pub stratify_by: Vec<String>,
    /// The weekdays on which no subject runs.
    pub rest_weekdays: Vec<Weekday>,
    /// The dates on which no subject runs.
    pub rest_dates: Vec<NaiveDate>,
    /// Whether a stopped or interrupted session counts toward its phase.
    pub counts_interrupted_sessions: bool,
    /// Whether an excluded session counts toward its phase.
    pub counts_excluded_sessions: bool,
    /// Whether the study file asks for groups and treatments to be hidden until unblinding.
    pub blind: bool,
    /// The names of the people who run the study, for exports.
    pub experimenters: Vec<String>,
    /// The institution at which the study is run, for exports.
    pub institution: Option<String>,
    /// The parameter values for every session.
    pub parameter_values: Values,
    /// The parameter values that each group sets, by group name.
    pub groups: IndexMap<String, Values>,
    /// The rule that forms the groups part-way through; `None` if they are assigned at random.
    pub rank_matching: Option<RankMatching>,
    /// The parameter values of each level of each counterbalanced factor, by factor name.
    pub counterbalanced_factors: IndexMap<String, Vec<Values>>,
    /// The body weight at which subjects are kept, if the study restricts it.
    pub weight_policy: Option<WeightPolicy>,
    /// The phases, in the order in which subjects run them. Each stage of a ladder is a phase.
    pub phases: Vec<Phase>,
    /// The group analyses that the study file lists.
    pub analyses: Vec<Analysis>,
}

/// A subject as its study lists it.
#[derive(Clone, Debug, Default)]
pub struct Member {
    /// The subject's name.
    pub subject: SubjectId,
    /// The index of its entry in `subjects`. Members with the same index share a group.
    pub cage_index: usize,
    /// The group that the study declares for it; `None` if it is assigned one.
    pub group: Option<String>,
    /// The name of its chamber, if the study gives one.
    pub chamber: Option<String>,
    /// The number of its squad, from 1.
    pub squad: Option<u16>,
    /// Its free-feeding weight in grams; with a growth curve, at the curve's first date.
    pub free_feeding_grams: Option<f64>,
    /// Its attributes, including those that the study gives to every subject.
    pub attributes: Attributes,
    /// The index of the member that it is yoked to.
    pub master_index: Option<usize>,
    /// The index of the earlier member whose assignment it takes.
    pub replaced_member_index: Option<usize>,
    /// Its own parameter values, which override all others.
    pub parameter_overrides: Values,
}

/// The rule by which groups are formed from the subjects' performance.
#[derive(Clone, Debug)]
pub struct RankMatching {
    /// The indices of the phases to balance on. Subjects are ranked on the last.
    pub balanced_phase_indices: Vec<usize>,
    /// The measure on which subjects are ranked and balanced.
    pub measure: Formula,
    /// The number of sessions at the end of each phase over which `measure` is averaged.
    pub averaged_session_count: usize,
}

impl Study {
    /// Returns the study's entry for `subject`, or `None` if the study does not list it.
    pub fn find_member(&self, subject: &SubjectId) -> Option<&Member> {
        let index = self.find_member_index(subject)?;
        Some(&self.members[index])
    }

    /// Returns the index of `subject` in `members`, or `None` if the study does not list it.
    pub fn find_member_index(&self, subject: &SubjectId) -> Option<usize> {
        self.members
            .iter()
            .position(|member| member.subject == *subject)
    }

    /// Returns the index of the phase called `name`, or `None` if there is none.
    pub fn find_phase_index(&self, name: &str) -> Option<usize> {
        self.phases.iter().position(|phase| phase.name == name)
    }

    /// Returns whether `rest_on` lists `date` or its weekday.
    pub fn is_rest_day(&self, date: NaiveDate) -> bool {
        self.rest_weekdays.contains(&date.weekday()) || self.rest_dates.contains(&date)
    }
}
