//! The report pages: their links, their order, their omissions, and the faults that they name.

use crate::lab::TestLab;
use operant_lab::review::{FlagKind, Reviewer};
use operant_lab::{Dataset, SessionScope};
use operant_session::log::SessionSummary;
use percent_encoding::percent_decode_str;
use regex::Regex;
use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

const CHOICE_STUDY: &str = r#"
name = "S"
subjects = ["A", "B"]
set = { session_length = "1 min" }
phases.training = { protocol = "magazine_training_rt", sessions = 1 }
phases.choice = { protocol = "concurrent_vi", sessions = 2 }
"#;
const SESSION_PAGE_FILE_NAME: &str = "session-A-2024-02-01_090000.html";

/// Simulates `study` from 30 January 2024, so that its third session is in another month.
fn simulate_study(study: &str, options: &str) -> TestLab {
    let lab = TestLab::new(0, "");
    lab.write_file("studies/s.toml", study);
    lab.run_ok(&format!(
        "simulate studies/s.toml --data data --date 2024-01-30 --no-fits {options}"
    ));
    lab
}

fn read_page(lab: &TestLab, name: &str) -> String {
    fs::read_to_string(lab.resolve_path("pages").join(name)).unwrap()
}

fn list_pages(lab: &TestLab, directory: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for entry in fs::read_dir(lab.resolve_path(directory)).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".html") {
            names.insert(name);
        }
    }
    names
}

/// Updates `pages`, asserts that every link resolves, and returns the names of the pages.
fn update_pages_and_check_links(lab: &TestLab) -> BTreeSet<String> {
    lab.run_ok("report data --out pages");
    let names = list_pages(lab, "pages");
    let link_pattern = Regex::new("<a href=\"([^\"]+)\"").unwrap();
    for name in &names {
        let page = read_page(lab, name);
        for captures in link_pattern.captures_iter(&page) {
            let target = percent_decode_str(&captures[1]).decode_utf8().unwrap();
            let resolves = match target.strip_prefix('#') {
                Some(id) => page.contains(&format!("id=\"{id}\"")),
                None => names.contains(&*target),
            };
            assert!(resolves, "{name} links to {target}");
        }
    }
    names
}

#[test]
fn obsolete_pages_are_removed_and_every_link_resolves() {
    let lab = simulate_study(CHOICE_STUDY, "");
    lab.write_file("pages/session-notes.html", "");
    let original_names = update_pages_and_check_links(&lab);
    assert!(original_names.contains(SESSION_PAGE_FILE_NAME));

    let message = lab.run_ok("correct A 2024-02-01 --to B --reason swapped --data data");
    let names = update_pages_and_check_links(&lab);
    assert!(!names.contains(SESSION_PAGE_FILE_NAME));
    assert!(names.contains("session-B-2024-02-01_090000-run-as-A.html"));

    lab.run_printed_undo(&message);
    assert_eq!(update_pages_and_check_links(&lab), original_names);
    assert_eq!(lab.run_json("report data --out pages")["written"], 0);

    fs::remove_dir_all(lab.resolve_path("data/A/2024-02-01_090000")).unwrap();
    assert!(!update_pages_and_check_links(&lab).contains(SESSION_PAGE_FILE_NAME));

    lab.run_ok("simulate drl --subject C --data data --set session_length=1min");
    assert!(update_pages_and_check_links(&lab).contains("subject-C.html"));

    fs::remove_file(lab.resolve_path("studies/s.toml")).unwrap();
    fs::remove_dir_all(lab.resolve_path("data/A")).unwrap();
    fs::remove_dir_all(lab.resolve_path("data/B")).unwrap();
    lab.run_ok("report data --out fresh");
    let mut expected_names = list_pages(&lab, "fresh");
    expected_names.insert("session-notes.html".into());
    assert_eq!(update_pages_and_check_links(&lab), expected_names);
}

#[test]
fn a_partial_scope_or_a_read_error_removes_no_page() {
    let lab = simulate_study(CHOICE_STUDY, "");
    let original_names = update_pages_and_check_links(&lab);
    assert_eq!(lab.run_json("report data/B --out pages")["removed"], 0);

    lab.write_file("data/A/2024-02-01_090000/session.json", "damaged");
    lab.run_unchecked("report data --out pages");
    assert!(list_pages(&lab, "pages").is_superset(&original_names));

    // The page is still in the manifest, so it is removed when its session is.
    fs::remove_dir_all(lab.resolve_path("data/A/2024-02-01_090000")).unwrap();
    assert!(!update_pages_and_check_links(&lab).contains(SESSION_PAGE_FILE_NAME));
}

#[test]
fn a_study_page_opens_with_its_main_figure_and_names_the_models_that_it_compares() {
    let lab = simulate_study(CHOICE_STUDY, "--set session_length=6min");
    update_pages_and_check_links(&lab);
    let page = read_page(&lab, "study-S.html");
    let first_figure = page.split("data-name=\"").nth(1).unwrap().to_lowercase();
    assert!(first_figure.starts_with("preference in the session"));
    assert!(page.find("<figure").unwrap() < page.find("<table").unwrap());

    lab.write_file(
        "studies/s.toml",
        &format!("{CHOICE_STUDY}analyses.models.fit = 'averaging'"),
    );
    update_pages_and_check_links(&lab);
    let page = read_page(&lab, "study-S.html");
    let first_figure = page.split("data-name=\"").nth(1).unwrap();
    assert!(first_figure.starts_with("Preference by day"));
    assert!(read_page(&lab, "subject-A.html").contains("compares only twr, stwr and ewma"));
}

#[test]
fn study_and_subject_pages_name_the_sessions_that_are_left_out() {
    const HEADING: &str = "Sessions left out of the means";
    let lab = simulate_study(CHOICE_STUDY, "");
    update_pages_and_check_links(&lab);
    assert!(!read_page(&lab, "study-S.html").contains(HEADING));

    lab.run_ok("exclude A 2024-02-01 --reason power~cut --data data");
    update_pages_and_check_links(&lab);
    for name in ["study-S.html", "subject-A.html"] {
        let page = read_page(&lab, name);
        let (_, section) = page.split_once(HEADING).unwrap();
        let (table, _) = section.split_once("</table>").unwrap();
        for expected in [SESSION_PAGE_FILE_NAME, "\"Session\">2<", "power cut"] {
            assert!(table.contains(expected), "{name} lacks {expected}");
        }
    }
    assert!(!read_page(&lab, "subject-B.html").contains(HEADING));
}

fn load_dataset(lab: &TestLab) -> Dataset {
    Dataset::load(SessionScope::from_path(&lab.resolve_path("data")).unwrap()).unwrap()
}

/// Returns each suspected jam and dead beam on any day, as `SUBJECT CONCERN`.
fn list_jams_and_dead_beams(dataset: &Dataset) -> Vec<String> {
    let reviewer = Reviewer::new(dataset);
    let mut flags = Vec::new();
    for date in reviewer.list_reviewable_dates() {
        for flag in reviewer.review_day(date).attention {
            if matches!(flag.concern, FlagKind::Jam | FlagKind::DeadBeam) {
                flags.push(format!("{} {:?}", flag.subject, flag.concern));
            }
        }
    }
    flags
}

#[test]
fn a_jam_and_a_dead_beam_are_named_in_five_choice_sessions() {
    let study = "name = 'S'\nsubjects = ['A', 'B', 'C']\nset.stimulus = '5 s'\n\
        phases.one = { protocol = 'five_choice', sessions = 1 }";
    let lab = simulate_study(study, "--fault A:1:jam --fault B:1:dead_beam");
    assert_eq!(
        list_jams_and_dead_beams(&load_dataset(&lab)),
        ["A Jam", "B DeadBeam"]
    );
    update_pages_and_check_links(&lab);
    let page = read_page(&lab, "day-2024-01-30.html");
    assert!(page.contains("Suspected jam") && page.contains("Suspected dead beam"));
}

fn get_summary_mut(
    dataset: &mut Dataset,
    subject_index: usize,
    session_index: usize,
) -> &mut SessionSummary {
    Arc::make_mut(&mut dataset.histories[subject_index].sessions[session_index].summary)
}

#[test]
fn a_blocked_pump_and_a_dead_lever_are_named_in_self_administration() {
    let study = "name = 'S'\nsubjects = ['A', 'B']\nset.session_length = '6 min'\n\
        phases.one = { protocol = 'self_administration', sessions = 4 }";
    let mut dataset = load_dataset(&simulate_study(study, ""));
    assert!(list_jams_and_dead_beams(&dataset).is_empty());

    for session_index in 0..4 {
        get_summary_mut(&mut dataset, 1, session_index).responses["right_lever"] = 8;
    }
    get_summary_mut(&mut dataset, 0, 3).delivery_totals["pump"].pulse_count = 3;
    let summary = get_summary_mut(&mut dataset, 1, 3);
    summary.responses["left_lever"] = 0;
    summary.delivery_totals["pump"].pulse_count = 0;
    assert_eq!(list_jams_and_dead_beams(&dataset), ["A Jam", "B DeadBeam"]);
}
