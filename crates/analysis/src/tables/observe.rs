//! Answers a query across sessions, and sets the levels that no session knows alone.

use super::selection::SelectionStatus;
use super::{DataSource, Selection, SessionData};
use anyhow::{Result, bail};
use chrono::NaiveDate;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_formats::document::find_closest_name;
use operant_protocol::query::Query;
use operant_session::measures::{FactorLevel, SessionObservations};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};

/// The greatest number of valid names that an error lists.
const MAX_LISTED_NAMES: usize = 40;

impl DataSource<'_> {
    /// Returns the observations for `query` of the sessions that are selected and scored, ordered by
    /// subject and then chronologically.
    pub fn evaluate_query(
        &self,
        query: &Query,
        selection: &Selection,
    ) -> Result<Vec<SessionObservations>> {
        query.validate()?;
        let mut observed = match &self.sessions {
            Some(sessions) => self.observe_sessions(sessions, query, selection)?,
            None => self.observe_table(query, selection)?,
        };
        if let Some(index) = query.find_factor("phase") {
            let ranks = rank_phases(&observed);
            for session in &mut observed {
                let rank = ranks[&session.labels.phase];
                update_level(session, index, |level| FactorLevel {
                    numeric_sort_key: rank,
                    word: Some(level.to_string()),
                });
            }
        }
        Ok(observed)
    }

    fn observe_sessions(
        &self,
        sessions: &[&dyn SessionData],
        query: &Query,
        selection: &Selection,
    ) -> Result<Vec<SessionObservations>> {
        let labels = sessions
            .iter()
            .map(|session| session.get_labels())
            .collect_vec();
        let relevances = selection.classify(&labels.iter().collect_vec())?;
        let mut scored_sessions = Vec::new();
        for (&session, relevance) in sessions.iter().zip(relevances) {
            if relevance != SelectionStatus::Selected {
                continue;
            }
            match session.get_omission_reason() {
                Some(_) => self.left_out.record_session_if_omitted(session),
                None => scored_sessions.push(session),
            }
        }
        let mut observed: Vec<SessionObservations> = scored_sessions
            .par_iter()
            .map(|session| session.evaluate_query(query))
            .collect::<Result<_>>()?;
        if let Some(index) = query.find_factor("treatment") {
            disambiguate_treatment_levels(&mut observed, &scored_sessions, query, index);
        }
        Ok(observed)
    }

    fn observe_table(
        &self,
        query: &Query,
        selection: &Selection,
    ) -> Result<Vec<SessionObservations>> {
        let sessions = (self.read_table)(self.path, &self.dialect, query)?;
        let labels = sessions.iter().map(|session| &session.labels).collect_vec();
        let relevances = selection.classify(&labels)?;
        let mut observed = Vec::new();
        for (session, relevance) in sessions.into_iter().zip(relevances) {
            if relevance == SelectionStatus::Selected && session.labels.is_included_in_analysis {
                observed.push(session);
            }
        }
        Ok(observed)
    }
}

/// Replaces the level of the factor at `index` in each cell of `session` with the result of `update`.
fn update_level(
    session: &mut SessionObservations,
    index: usize,
    mut update: impl FnMut(&FactorLevel) -> FactorLevel,
) {
    for cell in &mut session.observations {
        cell.factor_levels[index] = update(&cell.factor_levels[index]);
    }
    if let Some(Some(level)) = session.session_wide_factor_levels.get_mut(index) {
        *level = update(level);
    }
}

/// Returns the rank of each phase in `observed`, by its first date and then by first appearance.
pub(crate) fn rank_phases(observed: &[SessionObservations]) -> HashMap<Option<String>, f64> {
    let mut first_dates = IndexMap::<&Option<String>, Option<NaiveDate>>::new();
    for session in observed {
        let labels = &session.labels;
        let first_date = first_dates.entry(&labels.phase).or_insert(labels.date);
        *first_date = labels.date.min(*first_date);
    }
    first_dates.sort_by_key(|_, date| *date);
    let mut ranks = HashMap::new();
    for (rank, phase) in first_dates.into_keys().enumerate() {
        ranks.insert(phase.clone(), rank as f64);
    }
    ranks
}

/// Gives each treatment one rank, and a level for each set of values that it was given with.
///
/// The treatment is the factor at `index`, and `observed` has an entry for each of `sessions`.
fn disambiguate_treatment_levels(
    observed: &mut [SessionObservations],
    sessions: &[&dyn SessionData],
    query: &Query,
    index: usize,
) {
    let variants = sessions
        .iter()
        .map(|&session| format_treatment_settings(session, query))
        .collect_vec();
    // Sessions that another factor keeps apart may use one name for different values.
    let mut variants_by_levels = BTreeMap::<_, HashSet<_>>::new();
    for (session, variant) in observed.iter().zip(&variants) {
        let levels = session.session_wide_factor_levels.clone();
        variants_by_levels
            .entry(levels)
            .or_default()
            .insert(variant);
    }
    let mut ambiguous_names = HashSet::new();
    for (levels, variants) in &variants_by_levels {
        if variants.len() > 1
            && let Some(Some(level)) = levels.get(index)
        {
            ambiguous_names.insert(level.to_string());
        }
    }

    // Studies may list one treatment at different positions.
    let mut ranks = HashMap::new();
    for (session, variant) in observed.iter_mut().zip(&variants) {
        update_level(session, index, |level| {
            let Some(name) = &level.word else {
                return level.clone();
            };
            let mut word = name.clone();
            if ambiguous_names.contains(name) {
                word += &format!(" ({variant})");
            }
            FactorLevel {
                numeric_sort_key: *ranks.entry(name.clone()).or_insert(level.numeric_sort_key),
                word: Some(word),
            }
        });
    }
}

/// Formats the values that the treatment of `session` set, except those that are factors of `query`.
fn format_treatment_settings(session: &dyn SessionData, query: &Query) -> String {
    let mut settings = Vec::new();
    for setting in session.list_treatment_settings() {
        if query.find_factor(&setting.name).is_none() {
            settings.push(format!("{} = {}", setting.name, setting.value));
        }
    }
    settings.sort();
    settings.join(", ")
}

/// Fails if there is no session, or if a name in the query means nothing in any of `observed`.
pub(crate) fn ensure_query_names_known(observed: &[SessionObservations]) -> Result<()> {
    let Some(first) = observed.first() else {
        bail!("there is no session that is closed and not excluded")
    };
    for name in &first.unknown_names {
        if observed
            .iter()
            .any(|session| !session.unknown_names.contains(name))
        {
            continue;
        }
        if name == "session" {
            bail!(
                "`session` cannot be used inside an expression; give it as a factor of its own: --by session"
            );
        }
        if Query::SESSION_FACTORS.contains(&name.as_str()) {
            bail!("no session has a {name}");
        }
        if observed
            .iter()
            .any(|session| session.suggested_names.contains(name))
        {
            bail!(
                "`{name}` cannot be used in that part of the query: a counter has a value only for \
                 a whole session, a measure can use only those above it, a parameter in an \
                 expression must be a number, and --around takes an event"
            );
        }
        let known_names = observed
            .iter()
            .flat_map(|session| &session.suggested_names)
            .map(String::as_str)
            .unique();
        if let Some(suggestion) = find_closest_name(name, known_names.clone()) {
            bail!("no session has `{name}`; did you mean `{suggestion}`?");
        }
        bail!(
            "no session has `{name}`; choose from {}",
            known_names.take(MAX_LISTED_NAMES).join(", ")
        );
    }
    Ok(())
}
