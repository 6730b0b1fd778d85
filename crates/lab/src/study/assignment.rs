//! Seeded, balanced and stratified assignment to groups, counterbalanced levels and square rows.
//!
//! Subjects are assigned in the order listed, so adding one at the end moves no other. The number
//! and order of draws from each random stream must not change: that would reassign the subjects of
//! existing studies.

use super::{Member, Study, Treatments};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_random::SeededRng;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::Hash;

/// The experimental conditions of one subject.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    /// The subject's group; `None` if there are no groups, or rank matching has yet to form them.
    pub group: Option<String>,
    /// The level index of each counterbalanced factor, and the row index of each Latin square.
    pub levels: IndexMap<String, usize>,
}

/// A subject's value of each attribute by which assignment is stratified.
type Stratum = Vec<String>;

impl Study {
    /// Returns each member's assignment, as it is before any member has run.
    pub fn compute_initial_assignments(&self) -> Vec<Assignment> {
        self.complete_assignments(&self.stratify_by, &[])
    }

    /// Returns each member's assignment, balanced within each stratum of `stratify_by`.
    ///
    /// `fixed[index]`, if present, is the recorded assignment of that member. The member keeps its
    /// group, unless the study declares another, and each level that is valid for the study. Its
    /// cage mates and replacements follow it, and later members are balanced against it.
    pub fn complete_assignments(
        &self,
        stratify_by: &[String],
        fixed: &[Option<Assignment>],
    ) -> Vec<Assignment> {
        let mut candidates = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            candidates.push(Candidate {
                member,
                stratum: self.list_stratum(member, stratify_by),
                recorded_assignment: fixed.get(index).and_then(Option::as_ref),
            });
        }
        let mut assignments = self.assign_groups(&candidates);
        self.assign_levels(&candidates, &mut assignments);
        for phase in &self.phases {
            if !phase.treatments.is_empty() {
                self.assign_latin_square_rows(&phase.treatments, &candidates, &mut assignments);
            }
        }
        assignments
    }

    /// Returns `member`'s value of each attribute in `stratify_by`; an absent value is empty.
    pub fn list_stratum(&self, member: &Member, stratify_by: &[String]) -> Vec<String> {
        let mut stratum = Vec::new();
        for name in stratify_by {
            stratum.push(member.attributes.get(name).cloned().unwrap_or_default());
        }
        stratum
    }

    /// Returns each member with its initial assignment, once for each group that it could join.
    pub fn list_possible_assignments(&self) -> Vec<(&Member, Assignment)> {
        let has_matched_groups = self.rank_matching.is_some() && !self.groups.is_empty();
        let mut possibilities = Vec::new();
        for (member, assignment) in self.members.iter().zip(self.compute_initial_assignments()) {
            if !has_matched_groups || member.group.is_some() {
                possibilities.push((member, assignment));
                continue;
            }
            for group in self.groups.keys() {
                let assignment = Assignment {
                    group: Some(group.clone()),
                    levels: assignment.levels.clone(),
                };
                possibilities.push((member, assignment));
            }
        }
        possibilities
    }

    /// Returns an assignment with a group and no levels for each candidate.
    ///
    /// Each cage joins the group that is smallest within its stratum, and then overall.
    fn assign_groups(&self, candidates: &[Candidate]) -> Vec<Assignment> {
        let mut stream = SeededRng::new(self.seed, "study", "groups");
        let mut open_groups = Vec::new();
        if self.rank_matching.is_none() {
            open_groups.extend(self.groups.keys().cloned());
        }
        let mut stratum_sizes = Counter::<(String, &Stratum)>::new();
        let mut sizes = Counter::<String>::new();

        let mut assignments = Vec::<Assignment>::new();
        for cage in candidates.chunk_by(Candidate::shares_cage) {
            let cage_stratum = &cage[0].stratum;
            let drawn_group = draw_least_loaded(&open_groups, &mut stream, |group| {
                let stratum_size = stratum_sizes.get_count(&(group.clone(), cage_stratum));
                (stratum_size, sizes.get_count(group))
            });
            let cage_group = find_cage_group(cage, &open_groups).or(drawn_group);

            for candidate in cage {
                let inherited_group = match candidate.member.replaced_member_index {
                    Some(replaced_index) => assignments[replaced_index].group.as_ref(),
                    None => cage_group,
                };
                let group = candidate.get_own_group().or(inherited_group).cloned();
                if let Some(group) = &group
                    && candidate.member.replaced_member_index.is_none()
                {
                    stratum_sizes.increment((group.clone(), &candidate.stratum));
                    sizes.increment(group.clone());
                }
                assignments.push(Assignment {
                    group,
                    levels: IndexMap::new(),
                });
            }
        }
        assignments
    }

    /// Adds a level of each counterbalanced factor to each of `assignments`.
    fn assign_levels(&self, candidates: &[Candidate], assignments: &mut [Assignment]) {
        let mut stream = SeededRng::new(self.seed, "study", "levels");
        let cells: Vec<Cell> = self
            .counterbalanced_factors
            .values()
            .map(|levels| 0..levels.len())
            .multi_cartesian_product()
            .collect();
        let groups = list_groups(assignments);
        let mut loads = LevelLoads::new();

        let mut dealt_cells = Vec::<Cell>::new();
        for (candidate, group) in candidates.iter().zip(&groups) {
            let group = group.as_deref();
            let mut cell = match candidate.member.replaced_member_index {
                Some(replaced_index) => dealt_cells[replaced_index].clone(),
                None => {
                    let drawn_cell = draw_least_loaded(&cells, &mut stream, |cell| {
                        loads.compute_load(group, &candidate.stratum, cell)
                    });
                    drawn_cell.cloned().unwrap_or_default()
                }
            };
            for (level, (factor, levels)) in cell.iter_mut().zip(&self.counterbalanced_factors) {
                if let Some(fixed_level) = candidate.find_fixed_level(factor, levels.len()) {
                    *level = fixed_level;
                }
            }
            if candidate.member.replaced_member_index.is_none() {
                loads.add_subject(group, &candidate.stratum, &cell);
            }
            dealt_cells.push(cell);
        }

        for (assignment, cell) in assignments.iter_mut().zip(dealt_cells) {
            let factors = self.counterbalanced_factors.keys().cloned();
            assignment.levels.extend(factors.zip(cell));
        }
    }

    /// Adds a row of the Latin square of `treatments` to each of `assignments`.
    ///
    /// Rows are balanced within the group, then within the group's stratum, then overall. A yoked
    /// subject takes its master's row.
    fn assign_latin_square_rows(
        &self,
        treatments: &Treatments,
        candidates: &[Candidate],
        assignments: &mut [Assignment],
    ) {
        let mut stream = SeededRng::new(self.seed, "study", &treatments.latin_square_key);
        let rows: Vec<usize> = (0..treatments.latin_square_row_count()).collect();
        let groups = list_groups(assignments);
        let mut group_counts = Counter::<(Option<&str>, usize)>::new();
        let mut stratum_counts = Counter::<(Option<&str>, &Stratum, usize)>::new();
        let mut overall_counts = Counter::<usize>::new();

        let mut dealt_rows = Vec::<usize>::new();
        for (candidate, group) in candidates.iter().zip(&groups) {
            let member = candidate.member;
            let group = group.as_deref();
            let drawn_row = draw_least_loaded(&rows, &mut stream, |&row| {
                (
                    group_counts.get_count(&(group, row)),
                    stratum_counts.get_count(&(group, &candidate.stratum, row)),
                    overall_counts.get_count(&row),
                )
            });
            let default_row = match member.replaced_member_index {
                Some(replaced_index) => dealt_rows[replaced_index],
                None => drawn_row.copied().unwrap_or(0),
            };
            let fixed_row = candidate.find_fixed_level(&treatments.latin_square_key, rows.len());
            let row = fixed_row.unwrap_or(default_row);
            if member.master_index.is_none() && member.replaced_member_index.is_none() {
                group_counts.increment((group, row));
                stratum_counts.increment((group, &candidate.stratum, row));
                overall_counts.increment(row);
            }
            dealt_rows.push(row);
        }

        for (index, candidate) in candidates.iter().enumerate() {
            let default_row = dealt_rows[candidate.member.master_index.unwrap_or(index)];
            let fixed_row = candidate.find_fixed_level(&treatments.latin_square_key, rows.len());
            let row = fixed_row.unwrap_or(default_row);
            assignments[index]
                .levels
                .insert(treatments.latin_square_key.clone(), row);
        }
    }
}

/// A member that is being assigned.
struct Candidate<'a> {
    member: &'a Member,
    stratum: Stratum,
    /// The member's recorded assignment, if it has one.
    recorded_assignment: Option<&'a Assignment>,
}

impl<'a> Candidate<'a> {
    fn shares_cage(&self, other: &Self) -> bool {
        self.member.cage_index == other.member.cage_index
    }

    /// Returns the group that the study declares for the member, or else its recorded group.
    fn get_own_group(&self) -> Option<&'a String> {
        match &self.member.group {
            Some(group) => Some(group),
            None => self.recorded_assignment?.group.as_ref(),
        }
    }

    /// Returns the member's recorded level of `factor`, if it is less than `level_count`.
    fn find_fixed_level(&self, factor: &str, level_count: usize) -> Option<usize> {
        let level = *self.recorded_assignment?.levels.get(factor)?;
        if level < level_count {
            Some(level)
        } else {
            None
        }
    }
}

/// Returns the first group that is declared in `cage`, or else the first that is recorded.
///
/// A recorded group is shared only if it is one of `open_groups`, so that a cage mate neither
/// joins a deleted group nor bypasses rank matching. A replacement's is not the cage's.
fn find_cage_group<'a>(cage: &[Candidate<'a>], open_groups: &[String]) -> Option<&'a String> {
    for candidate in cage {
        if let Some(group) = &candidate.member.group {
            return Some(group);
        }
    }
    for candidate in cage {
        if let Some(group) = candidate.get_own_group()
            && open_groups.contains(group)
            && candidate.member.replaced_member_index.is_none()
        {
            return Some(group);
        }
    }
    None
}

fn list_groups(assignments: &[Assignment]) -> Vec<Option<String>> {
    assignments
        .iter()
        .map(|assignment| assignment.group.clone())
        .collect()
}

/// Returns one of the `choices` of minimum load, at random, or `None` if there are no choices.
fn draw_least_loaded<'a, Choice, Load: Ord>(
    choices: &'a [Choice],
    stream: &mut SeededRng,
    compute_load: impl Fn(&Choice) -> Load,
) -> Option<&'a Choice> {
    let least_loaded = choices
        .iter()
        .min_set_by_key(|choice| compute_load(*choice));
    if least_loaded.is_empty() {
        return None;
    }
    Some(least_loaded[stream.sample_index(least_loaded.len())])
}

/// A level index for each counterbalanced factor, in the order of `Study::factors`.
type Cell = Vec<usize>;

/// The load of a cell. Loads are compared field by field, in the order declared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CellLoad {
    /// The number of the group's subjects in the cell.
    group_subject_count: usize,
    /// The sum, over the cell's levels, of the number of the group's subjects at that level.
    group_margin: usize,
    /// The number of the group's subjects of the same stratum in the cell.
    stratum_subject_count: usize,
    /// The sum, over the cell's levels, of the number of all subjects at that level.
    overall_margin: usize,
}

/// The numbers of subjects that have been assigned to each cell and level.
struct LevelLoads<'a> {
    group_cells: Counter<(Option<&'a str>, Cell)>,
    stratum_cells: Counter<(Option<&'a str>, &'a Stratum, Cell)>,
    /// The key is the group, the factor index and the level index.
    group_levels: Counter<(Option<&'a str>, usize, usize)>,
    /// The key is the factor index and the level index.
    overall_levels: Counter<(usize, usize)>,
}

impl<'a> LevelLoads<'a> {
    fn new() -> Self {
        Self {
            group_cells: Counter::new(),
            stratum_cells: Counter::new(),
            group_levels: Counter::new(),
            overall_levels: Counter::new(),
        }
    }

    fn compute_load(&self, group: Option<&'a str>, stratum: &'a Stratum, cell: &Cell) -> CellLoad {
        let mut load = CellLoad {
            group_subject_count: self.group_cells.get_count(&(group, cell.clone())),
            group_margin: 0,
            stratum_subject_count: self
                .stratum_cells
                .get_count(&(group, stratum, cell.clone())),
            overall_margin: 0,
        };
        for (factor_index, &level) in cell.iter().enumerate() {
            load.group_margin += self.group_levels.get_count(&(group, factor_index, level));
            load.overall_margin += self.overall_levels.get_count(&(factor_index, level));
        }
        load
    }

    fn add_subject(&mut self, group: Option<&'a str>, stratum: &'a Stratum, cell: &Cell) {
        self.group_cells.increment((group, cell.clone()));
        self.stratum_cells.increment((group, stratum, cell.clone()));
        for (factor_index, &level) in cell.iter().enumerate() {
            self.group_levels.increment((group, factor_index, level));
            self.overall_levels.increment((factor_index, level));
        }
    }
}

/// A count for each key, which is 0 until it is incremented.
struct Counter<Key>(HashMap<Key, usize>);

impl<Key: Eq + Hash> Counter<Key> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn get_count(&self, key: &Key) -> usize {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn increment(&mut self, key: Key) {
        *self.0.entry(key).or_insert(0) += 1;
    }
}
