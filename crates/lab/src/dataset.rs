//! The sessions that a command may show or analyse, with every blind value redacted.

use crate::attributes::Attributes;
use crate::scope::SessionScopeKind;
use crate::selection::{clear_omissions_if_none_scored, omit_followers_of_interrupted_masters};
use crate::{
    History, LabSnapshot, LabStore, Session, SessionScope, SessionVerificationScope,
    list_visible_entries,
};
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use operant_session::log::SubjectId;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// Each subject's history, sorted by subject.
pub type Histories = IndexMap<SubjectId, History>;

/// The histories in a scope, ready to be shown.
pub struct Dataset {
    /// What was loaded.
    pub scope: SessionScope,
    /// Each subject that is listed in a study, or has a session or a record.
    ///
    /// The sessions are redacted. The records are not, and are shown through `Event::describe`.
    pub histories: Histories,
    /// The lab, for working out each subject's progress.
    pub snapshot: LabSnapshot,
}

impl Dataset {
    /// Loads `scope` with a store of its own. Fails if its directory cannot be read.
    pub fn load(scope: SessionScope) -> Result<Self> {
        LabStore::new(scope.lab.clone()).load_dataset(scope)
    }

    /// Returns every session, by subject and then in the order run.
    pub fn list_sessions(&self) -> Vec<Session> {
        self.iter_sessions().cloned().collect()
    }

    /// Iterates over every session, by subject and then in the order run.
    pub fn iter_sessions(&self) -> impl Iterator<Item = &Session> + Clone {
        self.histories
            .values()
            .flat_map(|history| &history.sessions)
    }

    /// Names the simulations that are in no history, because a real animal has the same name.
    pub fn describe_ignored_simulations(&self) -> Option<String> {
        let mut counts = Vec::new();
        for (subject, history) in &self.histories {
            if history.ignored_simulation_count > 0 {
                counts.push(format!("{} of {subject}", history.ignored_simulation_count));
            }
        }
        if counts.is_empty() {
            return None;
        }
        Some(format!(
            "Left out the sessions that were simulated under a real animal's name: {}",
            counts.join(", ")
        ))
    }

    /// Describes each file and directory that cannot be read, and so is missing from the dataset.
    pub fn describe_load_errors(&self) -> Vec<String> {
        self.snapshot
            .list_load_errors()
            .iter()
            .map(ToString::to_string)
            .collect()
    }
}

impl LabStore {
    /// Loads `scope`, which must be in this store's lab. Fails if its directory cannot be read.
    pub fn load_dataset(&self, scope: SessionScope) -> Result<Dataset> {
        list_visible_entries(&scope.path)?;
        let studies = self.read_studies();
        let mut selected_sessions = BTreeSet::new();
        let mut loaded = match &scope.extent {
            SessionScopeKind::WholeLab => self.load_lab(&studies, SessionVerificationScope::All),
            SessionScopeKind::Subject(subject) => {
                self.load_subjects([subject.clone()].into(), &studies)
            }
            SessionScopeKind::Directory => {
                let loaded;
                (loaded, selected_sessions) = self.load_directory(&scope.path, &studies);
                loaded
            }
        };
        // Whether a yoked session counts, and what its subject runs next, depends on its master.
        let mut sessions = loaded
            .histories
            .values()
            .flat_map(|history| &history.sessions);
        if matches!(scope.extent, SessionScopeKind::Subject(_))
            && sessions.any(|session| session.header.master.is_some())
        {
            loaded = self.load_lab(&studies, SessionVerificationScope::All);
        }
        let snapshot = self.create_snapshot(studies, loaded);

        let mut histories = create_redacted_histories(&snapshot);
        match &scope.extent {
            SessionScopeKind::WholeLab => {
                let listed: HashSet<_> = snapshot.studies.iter_subjects().collect();
                histories
                    .retain(|subject, history| !history.is_empty() || listed.contains(subject));
            }
            SessionScopeKind::Subject(selected) => {
                histories.retain(|subject, _| subject == selected)
            }
            SessionScopeKind::Directory => histories.retain(|_, history| {
                history.sessions.retain(|session| {
                    selected_sessions.contains(&(
                        session.original_subject().clone(),
                        session.name().to_owned(),
                    ))
                });
                !history.sessions.is_empty()
            }),
        }
        clear_omissions_if_none_scored(
            histories
                .values_mut()
                .flat_map(|history| &mut history.sessions),
        );
        Ok(Dataset {
            scope,
            histories,
            snapshot,
        })
    }
}

fn create_redacted_histories(snapshot: &LabSnapshot) -> Histories {
    let attributes = list_attributes(snapshot);
    let copies: Vec<_> = snapshot
        .histories
        .par_iter()
        .map(|(subject, history)| (subject.clone(), History::clone(history)))
        .collect();
    let mut histories = Histories::from_iter(copies);
    omit_followers_of_interrupted_masters(&mut histories);
    let entries = Vec::from_iter(&mut histories);
    entries.into_par_iter().for_each(|(subject, history)| {
        annotate_and_redact_history(history, subject, &attributes[subject], snapshot);
    });
    histories
}

/// Gives each session of `subject` its attributes and measures, and redacts it if it is blind.
fn annotate_and_redact_history(
    history: &mut History,
    subject: &SubjectId,
    attributes: &Arc<Attributes>,
    snapshot: &LabSnapshot,
) {
    let stored = snapshot.get_history(subject).view();
    history.attributes = attributes.clone();
    let mut is_unblinded = HashMap::new();
    for session in &mut history.sessions {
        session.attributes = attributes.clone();
        session.definition_resolver = Some(snapshot.definition_resolver.clone());
        if session.get_blinding_mask().is_some()
            && let Some(study) = session.study()
            && !*is_unblinded
                .entry(study.clone())
                .or_insert_with(|| stored.is_unblinded(study))
        {
            session.redact_blinded_fields();
        }
    }
}

/// Returns each subject's attributes: from its study's file, or else from its record.
///
/// Every subject gets every name, so that tables have the same columns for all.
fn list_attributes(snapshot: &LabSnapshot) -> HashMap<&SubjectId, Arc<Attributes>> {
    let mut own_attributes: IndexMap<_, _> = snapshot
        .histories
        .iter()
        .map(|(subject, history)| (subject, Attributes::clone(&history.attributes)))
        .collect();
    for study in &snapshot.studies.valid {
        for member in &study.members {
            let Some(attributes) = own_attributes.get_mut(&member.subject) else {
                continue;
            };
            let last_study = snapshot
                .get_history(&member.subject)
                .view()
                .find_last_study();
            if last_study == Some(&study.name) {
                attributes.clone_from(&member.attributes);
            }
        }
    }
    for member in snapshot
        .studies
        .valid
        .iter()
        .flat_map(|study| &study.members)
    {
        let Some(attributes) = own_attributes.get_mut(&member.subject) else {
            continue;
        };
        for (name, value) in &member.attributes {
            attributes
                .entry(name.clone())
                .or_insert_with(|| value.clone());
        }
    }
    let names: IndexSet<_> = own_attributes
        .values()
        .flat_map(|attributes| attributes.keys())
        .collect();
    let mut completed = HashMap::new();
    for (subject, attributes) in &own_attributes {
        let all = names.iter().map(|&name| {
            (
                name.clone(),
                attributes.get(name).cloned().unwrap_or_default(),
            )
        });
        completed.insert(*subject, Arc::new(all.collect()));
    }
    completed
}
