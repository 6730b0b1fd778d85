//! Reads the subjects of a study file, with their chambers, squads and attributes.
//!
//! In increasing precedence, a member's fields come from the top-level keys, its row of the
//! subject sheet, and its `[subject.NAME]` table.

use super::Member;
use super::file::{self, Name, SubjectEntry};
use super::reader::{StudyReader, read_values};
use super::sheet::{self, Sheet};
use super::weight::GRAMS_RANGE;
use crate::attributes::{self, Attributes, BORN, CAGE, MAX_ATTRIBUTES, SEX, SPECIES, STRAIN};
use indexmap::IndexSet;
use operant_formats::document::{
    ScalarText, SourceFile, Spanned, get_items, iter_entries, normalize_name, to_comparison_key,
};
use operant_session::log::SubjectId;
use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The maximum number of subjects in a study.
pub(super) const MAX_SUBJECTS: usize = 2000;

/// The parts of a study that describe its subjects.
#[derive(Default)]
pub(super) struct Roster {
    pub members: Vec<Member>,
    pub sheet_path: Option<PathBuf>,
    pub stratify_by: Vec<String>,
}

/// The keys that give attributes, at the top level or in a `[subject.NAME]` table.
struct AttributeKeys<'a> {
    species: Option<&'a Name>,
    sex: Option<&'a Name>,
    born: Option<&'a Name>,
    strain: Option<&'a Spanned<ScalarText>>,
    cage: Option<&'a Spanned<ScalarText>>,
    custom: &'a Option<file::Attributes>,
}

/// The values that the top-level keys give to every member.
pub(super) struct MemberDefaults {
    chambers: Vec<String>,
    attributes: Attributes,
}

impl MemberDefaults {
    /// Returns the member that is listed at `index`. Members fill the chambers squad by squad.
    pub(super) fn create_member(
        &self,
        subject: SubjectId,
        index: usize,
        cage_index: usize,
    ) -> Member {
        let mut member = Member {
            subject,
            cage_index,
            attributes: self.attributes.clone(),
            ..Member::default()
        };
        if !self.chambers.is_empty() {
            member.chamber = Some(self.chambers[index % self.chambers.len()].clone());
            member.squad = Some((index / self.chambers.len()) as u16 + 1);
        }
        member
    }
}

/// Returns the index of the member whose subject is called `name`.
pub(super) fn find_index_by_name(members: &[Member], name: &str) -> Option<usize> {
    let name = normalize_name(name);
    members.iter().position(|member| *member.subject == *name)
}

/// Returns the name of each of `members`.
pub(super) fn list_names(members: &[Member]) -> Vec<&str> {
    members.iter().map(|member| &*member.subject).collect()
}

impl StudyReader<'_, '_> {
    /// Reads every key that describes the subjects.
    pub(super) fn read_roster(&mut self) -> Roster {
        let file = self.file;
        let defaults = self.read_member_defaults();
        let sheet_path = self.find_sheet_path();
        let mut members = match &sheet_path {
            Some(path) => match self.read_sheet_members(path, &defaults) {
                Some(members) => members,
                // Without the sheet, every reference to a subject would be reported as unknown.
                None => return Roster::default(),
            },
            None => self.read_listed_members(&defaults),
        };
        for (name, entry) in iter_entries(&file.subject) {
            self.apply_subject_entry(name, entry, &mut members);
        }
        if let Some(yoking) = &file.yoking {
            self.apply_yoking(yoking, &mut members);
        }

        let mut attribute_names = IndexSet::new();
        for member in &members {
            attribute_names.extend(member.attributes.keys().map(String::as_str));
        }
        if attribute_names.len() > MAX_ATTRIBUTES {
            let message = format!(
                "the subjects have {} attributes, and a study can have at most {MAX_ATTRIBUTES}",
                attribute_names.len()
            );
            self.diagnostics.add_error(file.subjects.span(), message);
        }
        let stratify_by = self.read_stratify_by(&attribute_names);
        Roster {
            members,
            sheet_path,
            stratify_by,
        }
    }

    /// Returns the text of `value` as it was typed.
    ///
    /// Without quotes, TOML would read the names `1.10` and `1_1` as the numbers 1.1 and 11.
    pub(super) fn get_literal_text(&self, value: &Spanned<ScalarText>) -> String {
        match self.text.get(value.span()) {
            Some(literal) if !literal.starts_with(['"', '\'']) => literal.to_owned(),
            _ => value.to_string(),
        }
    }

    fn read_member_defaults(&mut self) -> MemberDefaults {
        let file = self.file;
        if let [only_chamber] = get_items(&file.chambers) {
            self.check_name_is_not_list(only_chamber);
        }
        let mut chambers = Vec::new();
        for chamber in get_items(&file.chambers) {
            chambers.push(self.get_literal_text(chamber));
        }
        let attributes = self.read_attributes(&AttributeKeys {
            species: file.species.as_ref(),
            sex: file.sex.as_ref(),
            born: file.born.as_ref(),
            strain: file.strain.as_ref(),
            cage: file.cage.as_ref(),
            custom: &file.attributes,
        });
        MemberDefaults {
            chambers,
            attributes,
        }
    }

    /// Reports `name`, the only item of its list, if it is a whole list in one pair of quotes.
    fn check_name_is_not_list(&mut self, name: &Spanned<ScalarText>) {
        if name.contains([',', ';']) {
            self.diagnostics.add_error_with_help(
                name.span(),
                "this is one name, but looks like a list",
                "give each its own quotes, as in [\"1\", \"2\"]",
            );
        }
    }

    fn check_subject_count(&mut self, subject_count: usize) {
        if !(1..=MAX_SUBJECTS).contains(&subject_count) {
            let message = format!("a study needs from 1 to {MAX_SUBJECTS} subjects");
            self.diagnostics
                .add_error(self.file.subjects.span(), message);
        }
    }

    /// Returns the path of the subject sheet, if `subjects` is the name of one.
    fn find_sheet_path(&self) -> Option<PathBuf> {
        let [only_cage] = &self.file.subjects[..] else {
            return None;
        };
        let [only_name] = &only_cage[..] else {
            return None;
        };
        let file_name = only_name.trim();
        if !sheet::is_sheet_name(file_name) {
            return None;
        }
        match self.path {
            Some(study_path) => Some(study_path.with_file_name("").join(file_name)),
            None => Some(PathBuf::from(file_name)),
        }
    }

    /// Returns the members in the sheet at `path`, or reports its errors and returns `None`.
    fn read_sheet_members(
        &mut self,
        path: &Path,
        defaults: &MemberDefaults,
    ) -> Option<Vec<Member>> {
        let file = self.file;
        // This is read first, so that an edit between the two reads invalidates a cached study.
        self.dependencies.sheet = SourceFile::read(path).ok();
        let sheet = match Sheet::read(path) {
            Ok(sheet) => sheet,
            Err(cause) => {
                let message = format!("{cause:#}");
                self.diagnostics.add_error_with_help(
                    file.subjects.span(),
                    message,
                    sheet::FORMAT_HELP,
                );
                return None;
            }
        };
        self.check_subject_count(sheet.row_count());

        let group_names: Vec<&str> = iter_entries(&file.groups)
            .map(|(name, _)| name.as_str())
            .collect();
        match sheet.read_members(defaults, &group_names) {
            Ok(members) => Some(members),
            Err(causes) => {
                for cause in causes {
                    self.diagnostics
                        .add_error(file.subjects.span(), format!("{cause:#}"));
                }
                None
            }
        }
    }

    /// Returns the members that `subjects` lists by name.
    fn read_listed_members(&mut self, defaults: &MemberDefaults) -> Vec<Member> {
        let file = self.file;
        let mut names = Vec::new();
        for (cage_index, cage) in file.subjects.iter().enumerate() {
            for name in cage.iter() {
                names.push((cage_index, name));
            }
        }
        self.check_subject_count(names.len());
        if let [(_, only_name)] = names[..] {
            self.check_name_is_not_list(only_name);
        }
        let has_shared_cage = file.subjects.iter().any(|cage| cage.len() > 1);

        let mut members = Vec::new();
        let mut folded_names = HashSet::new();
        for (index, (cage_index, name)) in names.into_iter().take(MAX_SUBJECTS).enumerate() {
            let subject = match self.get_literal_text(name).parse::<SubjectId>() {
                Ok(subject) => subject,
                Err(cause) => {
                    self.diagnostics.add_error(name.span(), cause.to_string());
                    continue;
                }
            };
            if !folded_names.insert(to_comparison_key(&subject)) {
                self.diagnostics
                    .add_error(name.span(), format!("{subject} is listed twice"));
            }
            let mut member = defaults.create_member(subject, index, cage_index);
            if has_shared_cage && !member.attributes.contains_key(CAGE) {
                let cage_number = (cage_index + 1).to_string();
                member.attributes.insert(CAGE.to_owned(), cage_number);
            }
            members.push(member);
        }
        members
    }

    /// Overrides the fields of the member called `name` with the keys of `entry`.
    fn apply_subject_entry(&mut self, name: &Name, entry: &SubjectEntry, members: &mut [Member]) {
        let index = find_index_by_name(members, name);
        let mut replaced_index = None;
        if let Some(replaced_name) = &entry.replaces {
            let earlier_members = &members[..index.unwrap_or(members.len())];
            replaced_index =
                self.find_member_index("earlier subject", replaced_name, earlier_members);
        }
        let Some(index) = index else {
            self.diagnostics
                .add_unknown_name(name.span(), "subject", name, list_names(members));
            return;
        };

        let member = &mut members[index];
        if let Some(group) = &entry.group {
            member.group = Some(self.read_group_reference(group));
        }
        if let Some(chamber) = &entry.chamber {
            member.chamber = Some(self.get_literal_text(chamber));
        }
        if let Some(grams) = &entry.free_weight {
            member.free_feeding_grams = Some(self.read_number(grams, GRAMS_RANGE));
        }
        member.replaced_member_index = replaced_index.or(member.replaced_member_index);
        member.squad = entry.squad.or(member.squad);
        member.parameter_overrides = read_values(entry.set.as_ref());
        let own_attributes = self.read_attributes(&AttributeKeys {
            species: entry.species.as_ref(),
            sex: entry.sex.as_ref(),
            born: entry.born.as_ref(),
            strain: entry.strain.as_ref(),
            cage: entry.cage.as_ref(),
            custom: &entry.attributes,
        });
        member.attributes.extend(own_attributes);
    }

    /// Returns the index of `name` in `members`, or reports it as an unknown `kind`.
    pub(super) fn find_member_index(
        &mut self,
        kind: &str,
        name: &Name,
        members: &[Member],
    ) -> Option<usize> {
        let index = find_index_by_name(members, name);
        if index.is_none() {
            self.diagnostics
                .add_unknown_name(name.span(), kind, name, list_names(members));
        }
        index
    }

    fn read_attributes(&mut self, keys: &AttributeKeys) -> Attributes {
        let mut attributes = Attributes::new();
        for (name, value) in [(SPECIES, keys.species), (SEX, keys.sex), (BORN, keys.born)] {
            if let Some(value) = value {
                self.insert_attribute(&mut attributes, name, value, value.span());
            }
        }
        for (name, value) in [(STRAIN, keys.strain), (CAGE, keys.cage)] {
            if let Some(value) = value {
                let text = self.get_literal_text(value);
                self.insert_attribute(&mut attributes, name, &text, value.span());
            }
        }
        for (name, value) in iter_entries(keys.custom) {
            if let Err(error) = attributes::validate_name(name) {
                self.diagnostics.add_error(name.span(), error.to_string());
            } else if attributes.contains_key(name.as_str()) {
                let message = format!("`{}` is given twice", name.as_str());
                self.diagnostics.add_error(name.span(), message);
            } else {
                let text = self.get_literal_text(value);
                self.insert_attribute(&mut attributes, name, &text, value.span());
            }
        }
        attributes
    }

    /// Inserts `text` as the attribute `name` unless it is empty, or reports it at `span`.
    fn insert_attribute(
        &mut self,
        attributes: &mut Attributes,
        name: &str,
        text: &str,
        span: Range<usize>,
    ) {
        match attributes::normalise_value(name, text) {
            Ok(value) if value.is_empty() => {}
            Ok(value) => {
                attributes.insert(name.to_owned(), value);
            }
            Err(error) => self.diagnostics.add_error(span, error.to_string()),
        }
    }

    /// Returns `sex` and the names in `stratify_by`, or nothing if that list is empty.
    fn read_stratify_by(&mut self, attribute_names: &IndexSet<&str>) -> Vec<String> {
        let file = self.file;
        if let Some(list) = &file.stratify_by
            && list.is_empty()
        {
            return Vec::new();
        }
        let mut stratify_by = vec![SEX.to_owned()];
        for name in get_items(&file.stratify_by) {
            if !attribute_names.contains(name.as_str()) {
                let known_names = attribute_names.iter().copied();
                self.diagnostics
                    .add_unknown_name(name.span(), "attribute", name, known_names);
            } else if !stratify_by.contains(name) {
                stratify_by.push(name.to_string());
            }
        }
        stratify_by
    }
}
