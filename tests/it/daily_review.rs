//! Tests of `operant review` and of the daily report page.

use crate::lab::TestLab;
use chrono::{NaiveDate, TimeDelta};
use operant_lab::review::{DayReview, FlagKind, Reviewer};
use operant_lab::{Dataset, Event, History, Record, SessionScope};
use operant_protocol::engine::EndReason;
use operant_report::day::{DayContext, render_page};
use operant_session::log::{AlarmRecord, SessionNote, SubjectId};
use serde_json::json;
use std::fs;
use std::sync::Arc;

/// A study whose sessions are on 1 to 5, 8, 10 and 11 January 2024 if none is missed.
const STUDY: &str = r#"
name = "Small"
subjects = ["A", "B", "C", "D", "<i>E"]
rest_on = ["Sat", "Sun"]
set = { session_length = "4 min", vi_a = "6 s", vi_b = "12 s" }
weight = { percent = 80 }
subject.A.free_weight = 400

[phases.one]
protocol = "concurrent_vi"
sessions = 6

[phases.two]
protocol = "concurrent_vi"
sessions = 2
delay_days = 2
"#;

const UNSTARTED_STUDY: &str = r#"
name = "Unstarted"
subjects = ["R1", "R2"]
subject.R1.sex = "F"
phases.one = { protocol = "concurrent_vi", sessions = 2 }
"#;

/// Study keys that give R1 a target weight of 320 g.
const TARGET_WEIGHT_KEYS: &str = "weight.percent = 80\nsubject.R1.free_weight = 400";

/// Simulates `STUDY` from Monday 1 January 2024. Each of `faults` is a value of `--fault`.
fn simulate_study(faults: &[&str]) -> TestLab {
    let mut command =
        String::from("simulate studies/small.toml --data data --date 2024-01-01 --no-fits");
    for fault in faults {
        command += &format!(" --fault {fault}");
    }
    let lab = TestLab::new(0, "");
    lab.write_file("studies/small.toml", STUDY);
    lab.run_ok(&command);
    lab
}

/// Creates a lab with no session, in which R1 has each weight on a day of January 2024.
fn create_weighed_lab(study: &str, weights: &[(u32, f64)]) -> TestLab {
    let lab = TestLab::new(0, "");
    lab.write_file("studies/unstarted.toml", study);
    let mut lines = String::new();
    for &(day, grams) in weights {
        let record = Record {
            at: format!("{}T09:00:00Z", get_january_date(day))
                .parse()
                .unwrap(),
            event: Event::Weigh {
                grams,
                date: None,
                confirmed: true,
            },
        };
        lines += &serde_json::to_string(&record).unwrap();
        lines.push('\n');
    }
    lab.write_file("data/R1/records.jsonl", &lines);
    lab
}

fn load_dataset(lab: &TestLab) -> Dataset {
    Dataset::load(SessionScope::from_path(&lab.resolve_path("data")).unwrap()).unwrap()
}

/// Loads the lab, and then loads it again with its study file deleted. The file is restored.
fn load_with_and_without_study(lab: &TestLab) -> [Dataset; 2] {
    let with_study = load_dataset(lab);
    fs::remove_file(lab.resolve_path("studies/small.toml")).unwrap();
    let without_study = load_dataset(lab);
    lab.write_file("studies/small.toml", STUDY);
    [with_study, without_study]
}

fn get_january_date(day: u32) -> NaiveDate {
    NaiveDate::from_ymd_opt(2024, 1, day).unwrap()
}

/// Returns the subject and concern of each flag in `review`, in order.
fn list_concerns(review: &DayReview) -> Vec<(&str, FlagKind)> {
    review
        .attention
        .iter()
        .map(|flag| (&*flag.subject, flag.concern))
        .collect()
}

fn get_history_mut<'a>(dataset: &'a mut Dataset, subject: &str) -> &'a mut History {
    &mut dataset.histories[&subject.parse::<SubjectId>().unwrap()]
}

/// Records `weights` at the starts of the sessions of 4, 5 and 8 January.
fn add_weights(history: &mut History, weights: [f64; 3]) {
    for (session, grams) in history.sessions[3..].iter().zip(weights) {
        history.records.push(Record {
            at: session.header.started_at,
            event: Event::Weigh {
                grams,
                date: None,
                confirmed: false,
            },
        });
    }
}

fn read_page(lab: &TestLab, name: &str) -> String {
    fs::read_to_string(lab.resolve_path(format!("data/reports/{name}.html"))).unwrap()
}

#[test]
fn each_injected_fault_is_the_first_flag_of_its_day_with_or_without_the_study_file() {
    let lab = simulate_study(&["A:4:jam", "B:5:dead_beam", "C:2:missed", "D:7:sick"]);

    for dataset in load_with_and_without_study(&lab) {
        let reviewer = Reviewer::new(&dataset);
        let mut first_flags = Vec::new();
        for day in 1..=16 {
            let review = reviewer.review_day(get_january_date(day));
            let Some(first_flag) = review.attention.first() else {
                continue;
            };
            assert!(
                review
                    .attention
                    .iter()
                    .all(|flag| flag.subject == first_flag.subject)
            );
            let page = render_page(&review, &DayContext::default());
            let flag_offset = page.find(&first_flag.concern.to_string()).unwrap();
            assert!(flag_offset < page.find("Trend").unwrap());
            first_flags.push(format!(
                "{day} {} {:?}",
                first_flag.subject, first_flag.concern
            ));
        }
        assert_eq!(
            first_flags,
            ["2 C Missed", "4 A Jam", "5 B DeadBeam", "10 D Responding"]
        );
    }

    let review = lab.run_json("review data --date 2024-01-04");
    assert_eq!(review["attention"][0]["concern"], "jam");
    // The missed session delays C's last session by one day.
    assert_eq!(lab.run_json("review data")["date"], "2024-01-12");
    let output = lab.run_ok("review data --date 2024-01-02");
    assert!(output.contains("session 2 of one was due"));
    lab.assert_fails_with("review nowhere", "there is no data folder");
    lab.assert_fails_with(
        "simulate studies/small.toml --data other --fault Z:1:jam",
        "no subject `Z`",
    );
}

#[test]
fn study_without_faults_has_no_flags_and_its_phase_changes_are_reported() {
    let lab = simulate_study(&[]);
    let [with_study, without_study] = load_with_and_without_study(&lab);
    let reviewer = Reviewer::new(&with_study);
    let reviewer_without_study = Reviewer::new(&without_study);

    for date in (1..=16).map(get_january_date) {
        assert_eq!(list_concerns(&reviewer.review_day(date)), []);
        assert_eq!(list_concerns(&reviewer_without_study.review_day(date)), []);
    }

    let review = reviewer.review_day(get_january_date(8));
    assert_eq!(
        review.group_phase_changes()["Finished one; two is due on 2024-01-10"].len(),
        5
    );
    assert!(
        review
            .subjects
            .iter()
            .all(|row| row.trend.values.len() == 6),
        "a trend must omit sessions after the review's date"
    );
}

#[test]
fn weights_start_times_endings_and_alarms_are_flagged_and_markup_is_escaped() {
    let lab = simulate_study(&[]);
    let mut dataset = load_dataset(&lab);
    add_weights(get_history_mut(&mut dataset, "A"), [306.0, 303.0, 320.0]);
    add_weights(get_history_mut(&mut dataset, "B"), [300.0, 280.0, 300.0]);
    // Index 4 is the session of 5 January.
    let late_session = &mut get_history_mut(&mut dataset, "C").sessions[4];
    Arc::make_mut(&mut late_session.header).started_at += TimeDelta::hours(3);
    let interrupted_session = &mut get_history_mut(&mut dataset, "D").sessions[4];
    Arc::make_mut(&mut interrupted_session.summary).ending = Some(EndReason::Interrupted);
    let session_with_alarm = &mut get_history_mut(&mut dataset, "<i>E").sessions[4];
    let summary = Arc::make_mut(&mut session_with_alarm.summary);
    summary.alarms.push(AlarmRecord {
        time_s: 1.0,
        name: "chatter".into(),
        detail: "<u>limping".into(),
        cleared_at_s: None,
    });
    summary.notes.push(SessionNote {
        time_s: 1.0,
        text: "<u>limping".into(),
        change: None,
    });

    let reviewer = Reviewer::new(&dataset);
    let review = reviewer.review_day(get_january_date(5));

    let expected = [
        ("A", FlagKind::Underweight),
        ("B", FlagKind::WeightLoss),
        ("D", FlagKind::Interrupted),
        ("<i>E", FlagKind::Alarm),
        ("C", FlagKind::Hour),
    ];
    assert_eq!(list_concerns(&review), expected);
    let page = render_page(&review, &DayContext::default());
    assert!(page.contains("&lt;i&gt;E") && page.contains("&lt;u&gt;limping"));
    assert!(!page.contains("<i>") && !page.contains("<u>"));
    for date in [4, 8].map(get_january_date) {
        assert_eq!(list_concerns(&reviewer.review_day(date)), []);
    }
}

#[test]
fn day_that_all_subjects_missed_has_a_page_and_a_rest_day_has_none() {
    let lab = simulate_study(&[
        "A:2:missed",
        "B:2:missed",
        "C:2:missed",
        "D:2:missed",
        "<i>E:2:missed",
    ]);

    lab.run_ok("report data --out pages");

    let missed_day_page =
        fs::read_to_string(lab.resolve_path("pages/day-2024-01-02.html")).unwrap();
    assert!(missed_day_page.contains("0 sessions. 5 subjects need attention."));
    assert!(fs::read_to_string(lab.resolve_path("pages/day-2024-01-05.html")).is_ok());
    assert!(!lab.resolve_path("pages/day-2024-01-06.html").exists());
}

#[test]
fn underweight_subject_is_flagged_when_the_data_directory_is_a_symlink() {
    let lab = simulate_study(&[]);
    let other_disk = tempfile::tempdir().unwrap();
    let link = lab.resolve_path("data");
    let target = other_disk.path().join("rats");
    fs::rename(&link, &target).unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();

    lab.run_ok("weigh A 230 --data data");

    for path in ["", ".", "data", "data/A", target.to_str().unwrap()] {
        let review = lab.run_json(&format!("review {path} --date today"));
        assert_eq!(review["attention"][0]["concern"], "underweight", "{path}");
    }

    let mut command = lab.build_command("review . --date today");
    let output = command
        .current_dir(&link)
        .env("PWD", &link)
        .output()
        .unwrap();
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .contains("Underweight")
    );

    let subject_review = lab.run_json("review data/A");
    assert_eq!(subject_review["subjects"].as_array().unwrap().len(), 1);
}

#[test]
fn response_rate_counts_head_entries_only_if_the_protocol_has_no_other_response() {
    let lab = TestLab::new(0, "");
    let inputs = "time_s,name,value
1,magazine,1
1.1,magazine,0
2,magazine,1
2.1,magazine,0
3,magazine,1
3.1,magazine,0
4,left_key,1
4.1,left_key,0
";
    let key_protocol = "ends.after = '1 min'
states.poke.when = { response = 'left_key', deliver.feeder = 1 }";
    lab.write_file("taps.csv", inputs);
    lab.write_file("key.toml", key_protocol);
    lab.run_ok(
        "simulate magazine_training_rt --set session_length=1min \
         --subject A --inputs taps.csv --data data",
    );
    lab.run_ok("simulate key.toml --subject B --inputs taps.csv --data data");

    let review = lab.run_json("review data");

    let subjects = &review["subjects"];
    assert_eq!(subjects[0]["sessions"][0]["responses_per_min"], 3.0);
    assert_eq!(subjects[1]["sessions"][0]["responses_per_min"], 1.0);
}

#[test]
fn weight_loss_before_the_first_session_is_flagged_for_seven_days() {
    let lab = create_weighed_lab(UNSTARTED_STUDY, &[(1, 400.0), (12, 316.0)]);

    let review = lab.run_json("review data");
    assert_eq!(review["date"], "2024-01-12");
    assert_eq!(review["attention"][0]["concern"], "weight_loss");
    assert_eq!(
        review["attention"][0]["detail"],
        "316 g, 21% below its 400 g on 2024-01-01"
    );

    let seventh_day = lab.run_ok("review data --date 2024-01-19");
    assert!(seventh_day.contains("1 subject needs attention"));
    let eighth_day = lab.run_ok("review data --date 2024-01-20");
    assert!(eighth_day.contains("Nothing needs attention"));

    lab.run_ok("report data");
    for name in ["day-2024-01-12", "subject-R1"] {
        assert!(read_page(&lab, name).contains("21% below"), "{name}");
    }

    lab.run_ok("care R1 death found~dead --date 2024-01-14 --data data");
    let review = lab.run_json("review data --date 2024-01-15");
    assert_eq!(review["attention"], json!([]));
    assert_eq!(review["subjects"][0]["absence"], "withdrawn");
}

#[test]
fn gradual_weight_loss_is_flagged_at_twenty_percent_unless_the_subject_has_a_target() {
    let weights = [
        (1, 400.0),
        (6, 384.0),
        (11, 368.0),
        (16, 352.0),
        (21, 336.0),
        (26, 320.0),
    ];
    let lab = create_weighed_lab(UNSTARTED_STUDY, &weights);
    let dataset = load_dataset(&lab);
    let reviewer = Reviewer::new(&dataset);

    let last_date = get_january_date(26);
    assert_eq!(reviewer.list_reviewable_dates(), [last_date].into());
    assert_eq!(
        list_concerns(&reviewer.review_day(last_date)),
        [("R1", FlagKind::WeightLoss)]
    );

    let restricted_study = format!("{UNSTARTED_STUDY}{TARGET_WEIGHT_KEYS}");
    lab.write_file("studies/unstarted.toml", &restricted_study);
    let review = lab.run_json("review data");
    assert_eq!(review["date"], "2024-01-26");
    assert_eq!(review["attention"], json!([]));
}

#[test]
fn listed_subject_with_no_session_has_a_page_and_a_monthly_sheet() {
    let study = format!("{UNSTARTED_STUDY}{TARGET_WEIGHT_KEYS}");
    let lab = create_weighed_lab(&study, &[(3, 336.0)]);

    lab.run_ok("report data");
    assert!(read_page(&lab, "subject-R2").contains("href=\"care-R2-"));
    assert!(!read_page(&lab, "care-R1-2024-01").contains("catheter"));

    lab.run_ok("care R1 surgery jugular~<b>catheter --date 2024-01-04 --data data");
    lab.run_ok("report data");
    let subject_page = read_page(&lab, "subject-R1");
    for expected in [
        "sex: F",
        "Body weight",
        "jugular &lt;b&gt;catheter",
        "care-R1-2024-01.html",
    ] {
        assert!(subject_page.contains(expected), "{expected}");
    }
    let sheet = read_page(&lab, "care-R1-2024-01");
    for expected in [
        "study: Unstarted",
        "sex: F",
        ">336<",
        ">105%<",
        "surgery: jugular &lt;b&gt;catheter",
        "Initials",
        "A4 portrait",
    ] {
        assert!(sheet.contains(expected), "{expected}");
    }
    // The sheet has a header row, and a row for each day of January.
    assert_eq!(sheet.matches("<tr>").count(), 1 + 31);
    assert_eq!(lab.run_json("report data")["written"], 0);
}
