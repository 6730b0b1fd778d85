//! Tests that labels, names and dates, as people type them, are normalised or rejected with a reason.

use crate::lab::TestLab;
use operant_analysis::tables::{DayRow, LabelledTable, TableRow, TrialRow};
use operant_board::Micros;
use operant_lab::study::Study;
use operant_protocol::duration;
use std::fmt::Debug;

const TRIALS_CSV: &str = "\
subject,session,date,group,condition,trial,forced,choice,reward,probability
Zoé,1,2027-01-04,big win,P0,1,0,1,11,0.1
Zoé,1,2027-01-04,big win,P0,2,0,0,2,0.1
Zoé,2,2027-01-05,big win,P0,1,0,1,0,0.9
R2,1,2027-01-04,big win,P0,1,0,1,0,0.5
";
const DAYS_CSV: &str = "\
subject,day,rate_a,rate_b,responses_a,responses_b
P1,1,360,40,900,100
P1,2,360,40,800,200
P1,2,40,360,700,300
";
const STUDY: &str = r#"name = "S"
subjects = ["Zoé", "R2"]
chambers = [1, 2]
rest_on = ["Sat", "2027-01-05"]
[groups]
ldw = { ldw = true }
[weight]
percent = 85
curve = { 2027-01-04 = 250, 2027-04-05 = 420 }
[subject."Zoé"]
free_weight = 300
[phases.first]
protocol = "risky_choice"
"#;

/// Returns `text` with the last occurrence of `original` replaced by `replacement`.
fn replace_last(text: &str, original: &str, replacement: &str) -> String {
    let (before, after) = text.rsplit_once(original).unwrap();
    [before, replacement, after].concat()
}

fn parse_table<R: TableRow>(text: &str) -> anyhow::Result<LabelledTable<R>> {
    let lab = TestLab::new(0, "");
    lab.write_file("f", text);
    R::read(&lab.resolve_path("f"), None)
}

fn parse_study(text: &str) -> anyhow::Result<Study> {
    let lab = TestLab::new(0, "");
    lab.write_file("f", text);
    Study::read(&lab.resolve_path("f"))
}

#[track_caller]
fn assert_error_contains<T: Debug>(result: anyhow::Result<T>, expected: &str) {
    let message = format!("{:#}", result.unwrap_err());
    assert!(message.contains(expected), "{message}");
}

#[test]
fn equivalent_labels_percentages_and_dates_give_the_same_table() {
    let expected = parse_table::<TrialRow>(TRIALS_CSV).unwrap();
    assert_eq!(expected.rows[2].values.loss_probability, Some(0.9));

    for (original, replacement) in [
        ("Zoé", "Zoe\u{301}"),
        ("big win", " big\u{a0} win\u{200b}"),
        ("0.9", "90%"),
        ("0.9", "\"90,0 %\""),
        ("2027-01-05", "5 Jan 2027"),
    ] {
        let table =
            parse_table::<TrialRow>(&replace_last(TRIALS_CSV, original, replacement)).unwrap();
        assert_eq!(table, expected, "{replacement:?}");
    }
}

/// A replacement that makes a valid file invalid, and a substring of the error that it causes.
struct InvalidEdit {
    original: &'static str,
    replacement: &'static str,
    expected_error: &'static str,
}

#[test]
fn an_inconsistent_table_is_rejected_with_its_line_number() {
    let cases = [
        InvalidEdit {
            original: "big win",
            replacement: "Big Win",
            expected_error: ":5: `group` is \"Big Win\": line 2 has \"big win\"",
        },
        InvalidEdit {
            original: "P0",
            replacement: "P 0",
            expected_error: ":5: `condition` is \"P 0\": line 2 has \"P0\"",
        },
        InvalidEdit {
            original: "Zoé",
            replacement: "zoé",
            expected_error: ":4: `subject` is \"zoé\": line 2 has \"Zoé\"",
        },
        InvalidEdit {
            original: "big win,P0,2",
            replacement: ",P0,2",
            expected_error: ":3: `group` is empty: the row above",
        },
        InvalidEdit {
            original: "0.9",
            replacement: "90",
            expected_error: ":4: `probability` is \"90\": it must be from 0 to 1",
        },
        InvalidEdit {
            original: "2027-01-05",
            replacement: "2027-01-03",
            expected_error: ":4: Zoé's session 2 is dated before session 1",
        },
        InvalidEdit {
            original: "Zoé,2,",
            replacement: "Zoé,10,,,,1,0,1,0,\nZoé,2,",
            expected_error: ":5: session 2 follows session 10",
        },
        InvalidEdit {
            original: "R2",
            replacement: "Mean",
            expected_error: ":5: `subject` is \"Mean\": delete this row",
        },
    ];

    for InvalidEdit {
        original,
        replacement,
        expected_error,
    } in cases
    {
        let text = replace_last(TRIALS_CSV, original, replacement);
        assert_error_contains(parse_table::<TrialRow>(&text), expected_error);
    }

    // Two sessions on one day are valid, but a duplicate of an earlier row is not.
    assert_eq!(parse_table::<DayRow>(DAYS_CSV).unwrap().rows.len(), 3);
    let with_duplicate = format!("{DAYS_CSV}P1,1,360,40,900,100");
    assert_error_contains(
        parse_table::<DayRow>(&with_duplicate),
        ":5: P1 has a row for day 1",
    );
}

#[test]
fn similar_names_are_distinct_subjects_if_both_have_a_first_session() {
    let table = parse_table::<TrialRow>(&replace_last(TRIALS_CSV, "R2", "zoé")).unwrap();

    let subjects: Vec<_> = table.group_by_subject().into_keys().collect();
    assert_eq!(subjects, ["Zoé", "zoé"]);
}

#[test]
fn equivalent_spellings_give_the_same_study() {
    let expected = format!("{:?}", parse_study(STUDY).unwrap());

    for (original, replacement) in [
        ("Sat", "saturdays"),
        ("2027-01-05", "5 January 2027"),
        ("2027-01-05", "Jan 5, 2027"),
        ("2027-01-05", "2027–01–05"),
        ("2027-04-05", "\"2027/4/5\""),
        ("Zoé", "Zoe\u{301}"),
        ("[groups]", "count_excluded = \"False\"\n[groups]"),
    ] {
        let study = parse_study(&replace_last(STUDY, original, replacement)).unwrap();
        assert_eq!(format!("{study:?}"), expected, "{replacement:?}");
    }

    // An unquoted name that TOML parses as a number keeps its spelling.
    let study = parse_study(&replace_last(STUDY, "\"R2\"", "1.10, 1_1")).unwrap();
    assert_eq!(&*study.members[1].subject, "1.10");
    assert_eq!(&*study.members[2].subject, "1_1");
}

#[test]
fn a_typing_error_in_a_study_is_rejected_with_the_cause() {
    let cases = [
        InvalidEdit {
            original: "[weight]",
            replacement: "LDW = {}\n[weight]",
            expected_error: ":7:1: this differs from the group `ldw`",
        },
        InvalidEdit {
            original: "\"R2\"",
            replacement: "\"ZOÉ\"",
            expected_error: "ZOÉ is listed twice",
        },
        InvalidEdit {
            original: "[1, 2]",
            replacement: "\"1, 2\"",
            expected_error: "looks like a list",
        },
        InvalidEdit {
            original: "2027-01-05",
            replacement: "05/01/2027",
            expected_error: "YYYY-MM-DD",
        },
        InvalidEdit {
            original: "2027-01-05",
            replacement: "2027-01-05 to 2027-01-08",
            expected_error: "YYYY-MM-DD",
        },
        InvalidEdit {
            original: "2027-04-05",
            replacement: "\"2027/01/04\"",
            expected_error: "2027-01-04 has a weight already",
        },
        InvalidEdit {
            original: "2027-04-05",
            replacement: "05.04.2027",
            expected_error: "with dots in it goes in quotes",
        },
        InvalidEdit {
            original: "\"Zoé\"]",
            replacement: "Zoé]",
            expected_error: "accents goes in quotes",
        },
        InvalidEdit {
            original: "true",
            replacement: "True",
            expected_error: "small letters",
        },
        InvalidEdit {
            original: "85",
            replacement: "\"85%\"",
            expected_error: "no unit or % sign",
        },
    ];

    for InvalidEdit {
        original,
        replacement,
        expected_error,
    } in cases
    {
        let text = replace_last(STUDY, original, replacement);
        assert_error_contains(parse_study(&text), expected_error);
    }
}

#[test]
fn a_duration_may_have_a_decimal_comma_unless_it_could_be_a_thousands_separator() {
    assert_eq!(duration::parse("1,5 s"), Ok(Micros(1_500_000)));
    assert_eq!(duration::parse("0,125s"), Ok(Micros(125_000)));
    assert!(
        duration::parse("1,500 ms")
            .unwrap_err()
            .to_string()
            .contains("thousands")
    );

    let lab = TestLab::new(0, "");
    let session = lab.run_json("simulate concurrent_vi --data data --set session_length=1,5~min");
    assert_eq!(session["summary"]["clock_s"], 90.0);
    lab.assert_fails_with("check concurrent_vi --set vi_a=1,500ms", "thousands");
    lab.assert_fails_with(
        "check risky_choice --set p_loss=0,5",
        "decimals take a point",
    );
    lab.assert_fails_with("check risky_choice --set p_loss=50%", "as a fraction");
}

#[test]
fn a_scripted_input_of_an_unknown_kind_is_rejected() {
    const SIMULATE_COMMAND: &str = "simulate concurrent_vi --data data --inputs i.csv";
    let lab = TestLab::new(0, "");

    lab.write_file("i.csv", "time_s,kind,name,value\n1,Input,Left lever,1\n");
    assert_eq!(
        lab.run_json(SIMULATE_COMMAND)["summary"]["responses"]["left_lever"],
        1
    );

    lab.write_file("i.csv", "time_s,kind,name,value\n1,press,left_lever,1\n");
    lab.assert_fails_with(SIMULATE_COMMAND, "i.csv:2: `kind` is \"press\"");
}

#[test]
fn subject_names_that_resemble_options_paths_or_formulas_are_preserved() {
    let lab = TestLab::new(0, "");
    let mut subjects = [
        "-x",
        "../a b.",
        "=1+1",
        "R1",
        "Zoé",
        "r1",
        "reports",
        "session.json",
    ];

    // The decomposed spelling of Zoé adds a session, but not a subject.
    for subject in subjects.into_iter().chain(["Zoe\u{301}"]) {
        let argument = subject.replace(' ', "~");
        lab.run_ok(&format!(
            "simulate risky_choice --data data --seed 1 --set free_trials=1 --date 2027-01-04 --subject={argument}"
        ));
    }

    assert!(!lab.resolve_path("data/reports").exists());
    let verified = lab.run_json("verify data");
    assert_eq!(
        verified["sessions"].as_array().unwrap().len(),
        subjects.len() + 1
    );
    lab.run_ok("export data --format trials --out trials.csv");
    let table = TrialRow::read(&lab.resolve_path("trials.csv"), None).unwrap();
    let exported_subjects: Vec<_> = table.group_by_subject().into_keys().collect();
    subjects.sort_unstable();
    assert_eq!(exported_subjects, subjects);
}
