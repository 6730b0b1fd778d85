//! The figures that protocols ask for, as each kind of page draws them.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Html, html};
use operant_analysis::Summary;
use operant_analysis::tables::{DataSource, Selection, SessionData};
use operant_lab::{Session, clear_omissions_if_none_scored};
use operant_plot::html::render_html_figure;
use operant_protocol::definitions::Figure;
use operant_protocol::query::Query;

/// With more phases than this, a figure that is not by session is of the last phase alone.
const MAX_COMPARED_PHASE_COUNT: usize = 4;

/// One figure that a page makes of a protocol's figure.
struct FigureVariant<'s> {
    title: String,
    query: Query,
    /// The phase that the figure is limited to, unless that leaves it only one level.
    phase_filter: Option<&'s String>,
}

/// Renders the figures of each protocol in `sessions`, which are by subject and in the order run.
///
/// They are the sessions of one page: one session, one subject's, or one study's.
pub(super) fn render_section<'s>(
    sessions: impl Iterator<Item = &'s Session> + Clone,
) -> Result<Html> {
    // A session's own page draws it even if means leave it out.
    if let Ok(session) = sessions.clone().exactly_one()
        && !session.is_scored()
    {
        let mut session = session.clone();
        clear_omissions_if_none_scored([&mut session]);
        return render_figures_by_protocol([&session].into_iter());
    }
    render_figures_by_protocol(sessions)
}

fn render_figures_by_protocol<'s>(sessions: impl Iterator<Item = &'s Session>) -> Result<Html> {
    let mut sessions_by_protocol = IndexMap::<&String, Vec<&Session>>::new();
    for session in sessions {
        let protocol = &session.header.protocol_name;
        sessions_by_protocol
            .entry(protocol)
            .or_default()
            .push(session);
    }
    let mut sections = Vec::new();
    for (protocol, sessions) in sessions_by_protocol {
        let figures = draw_figures(&sessions)?;
        if !figures.is_empty() {
            sections.push(html! {
                h2 { (protocol) }
                div.figures { @for figure in figures { (figure) } }
            });
        }
    }
    Ok(html! { @for section in sections { (section) } })
}

/// Draws the figures of the protocol that all of `sessions` ran.
fn draw_figures(sessions: &[&Session]) -> Result<Vec<Html>> {
    let Some(last_session) = sessions.last() else {
        return Ok(Vec::new());
    };
    let references = sessions.iter().map(|&session| session as &dyn SessionData);
    let data = DataSource::from_sessions_requiring_listed_model(&[] as &[Session])
        .restrict_to_sessions(references.collect());

    let mut figures = Vec::new();
    for definition in &last_session.resolve_definitions().figures {
        for variant in list_variants(definition, sessions) {
            let (title, summary) = summarise_variant(variant, definition, &data)?;
            // One session's one point is among its page's measures already.
            let is_one_point = sessions.len() == 1 && summary.list_rows().len() == 1;
            let has_cells = summary
                .cells_by_measure
                .iter()
                .any(|cells| !cells.is_empty());
            if has_cells && !is_one_point {
                let svg = summary
                    .create_plot_with_format(&title, &definition.format)
                    .render_svg()?;
                figures.push(render_html_figure(&title, &svg));
            }
        }
    }
    Ok(figures)
}

/// Returns the title and the summary of `variant`.
fn summarise_variant(
    variant: FigureVariant,
    definition: &Figure,
    data: &DataSource,
) -> Result<(String, Summary)> {
    if let Some(phase) = variant.phase_filter {
        let selection = Selection {
            phases: vec![phase.clone()],
            ..Selection::default()
        };
        let summary = Summary::new(
            &variant.query,
            &data.evaluate_query(&variant.query, &selection)?,
        );
        // What the figure is by may be just what the phases differ in.
        let first_levels = summary
            .list_rows()
            .into_iter()
            .map(|row| row.levels.first());
        if definition.query.factors.is_empty() || first_levels.dedup().count() != 1 {
            return Ok((format!("{} in {phase}", variant.title), summary));
        }
    }
    let observed = data.evaluate_query(&variant.query, &Selection::default())?;
    Ok((variant.title, Summary::new(&variant.query, &observed)))
}

/// Returns the figures that a page of `sessions` makes of `definition`: none, one or two.
fn list_variants<'s>(definition: &Figure, sessions: &[&'s Session]) -> Vec<FigureVariant<'s>> {
    let mut variant = FigureVariant {
        title: definition.title.clone(),
        query: definition.query.clone(),
        phase_filter: None,
    };
    if count_distinct_labels(sessions, |session| session.group.as_ref()) > 1 {
        add_factor(&mut variant.query, "group");
    }
    let has_treatments = count_distinct_labels(sessions, Session::treatment) > 1
        && sessions.iter().all(|session| !session.is_redacted());

    if variant.query.find_factor("session").is_some() {
        let by_treatment = create_treatment_variant(&variant);
        return match sessions.len() {
            1 => Vec::new(),
            _ if has_treatments => vec![variant, by_treatment],
            _ => vec![variant],
        };
    }
    let phase_count = count_distinct_labels(sessions, Session::phase);
    if has_treatments {
        add_factor(&mut variant.query, "treatment");
    } else if phase_count > MAX_COMPARED_PHASE_COUNT {
        let latest = sessions
            .iter()
            .max_by_key(|session| session.header.started_at);
        variant.phase_filter = latest.and_then(|session| session.phase());
    } else if phase_count > 1 {
        add_factor(&mut variant.query, "phase");
    }
    vec![variant]
}

/// Returns `by_session` with treatments along the bottom in place of phases and sessions.
fn create_treatment_variant<'s>(by_session: &FigureVariant) -> FigureVariant<'s> {
    let mut query = by_session.query.clone();
    query
        .factors
        .retain(|factor| !matches!(factor.as_str(), "phase" | "session" | "treatment"));
    query.factors.insert(0, "treatment".into());
    FigureVariant {
        title: format!("{} by treatment", by_session.title),
        query,
        phase_filter: None,
    }
}

fn add_factor(query: &mut Query, factor: &str) {
    if query.find_factor(factor).is_none() {
        query.factors.push(factor.into());
    }
}

/// Returns the number of distinct labels that `get_label` finds in `sessions`.
fn count_distinct_labels(
    sessions: &[&Session],
    get_label: fn(&Session) -> Option<&String>,
) -> usize {
    let labels = sessions.iter().filter_map(|session| get_label(session));
    labels.unique().count()
}
