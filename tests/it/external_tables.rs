//! Tests that a table with a lab's own headers and codes gives the same result as Operant's format.

use crate::lab::TestLab;
use serde_json::Value;

const STANDARD_HEADER: &str = "subject,session,trial,choice,reward,group";
const FIT_COMMAND: &str = "fit rl t.csv";

/// The spelling of a table's header and cells.
#[derive(Clone, Copy)]
struct TableFormat {
    header: &'static str,
    session_prefix: &'static str,
    /// The codes of option 0, option 1 and an omission.
    choice_codes: [&'static str; 3],
}

const STANDARD_FORMAT: TableFormat = TableFormat {
    header: STANDARD_HEADER,
    session_prefix: "",
    choice_codes: ["0", "1", ""],
};

/// Returns the same 80 trials, in sessions 8 and 9, in any `format`. Five trials are omissions.
fn build_table(format: TableFormat) -> String {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut table = format!("{}\n", format.header);
    for index in 0..80 {
        let session = index / 40 + 8;
        let trial = index % 40 + 1;
        let code_index = if index % 17 == 3 { 2 } else { rng.usize(..2) };
        let choice = format.choice_codes[code_index];
        let reward = rng.u8(..2);
        table += &format!(
            "r1,{}{session},{trial},{choice},{reward},A\n",
            format.session_prefix
        );
    }
    table
}

fn fit_table(format: TableFormat, options: &str) -> Value {
    let lab = TestLab::new(0, "");
    lab.write_file("t.csv", &build_table(format));
    lab.run_json(&format!("{FIT_COMMAND} {options}"))["fits"].take()
}

#[test]
fn other_headers_and_codes_give_the_same_fit() {
    let expected_fits = fit_table(STANDARD_FORMAT, "");
    assert_eq!(expected_fits[0]["choices"], 75);

    for (format, options) in [
        (
            TableFormat {
                header: "rat,sess,n,side,paid,group",
                session_prefix: "",
                choice_codes: ["1", "2", "9"],
            },
            "--column subject=Rat --column session=sess --column trial=n --column choice=side \
             --column reward=paid --missing 9",
        ),
        (
            TableFormat {
                header: STANDARD_HEADER,
                session_prefix: "s0",
                choice_codes: ["Left", "right", "omit"],
            },
            "--code choice=left,right --missing choice=omit",
        ),
        (
            TableFormat {
                choice_codes: ["0", "1", "-1.0"],
                ..STANDARD_FORMAT
            },
            "--missing -1",
        ),
        (
            TableFormat {
                header: "subject,session,trial,choice,reward,Groups",
                session_prefix: "",
                choice_codes: ["0", "1", "NA"],
            },
            "--column group=Groups",
        ),
    ] {
        assert_eq!(fit_table(format, options), expected_fits, "{options}");
    }
}

#[test]
fn an_ambiguous_table_is_rejected_with_the_remedy() {
    struct Case {
        table: String,
        options: &'static str,
        expected_error: &'static str,
    }
    let lab = TestLab::new(0, "");
    let valid_table = build_table(STANDARD_FORMAT);
    let three_codes = build_table(TableFormat {
        choice_codes: ["0", "1", "2"],
        ..STANDARD_FORMAT
    });
    let letter_codes = build_table(TableFormat {
        choice_codes: ["L", "R", ""],
        ..STANDARD_FORMAT
    });
    let prefixed_sessions = build_table(TableFormat {
        session_prefix: "s",
        ..STANDARD_FORMAT
    });
    let with_sentinel = valid_table.replacen(",1,A", ",-999,A", 1);

    let cases = [
        Case {
            table: valid_table.replace("group", "Groups"),
            options: "",
            expected_error: "t.csv:1: `Groups` looks like `group`",
        },
        Case {
            table: valid_table.replace("group", "p_loss"),
            options: "",
            expected_error: "`p_loss` looks like `probability`",
        },
        Case {
            table: valid_table.replace("group", "is_forced"),
            options: "",
            expected_error: "looks like `forced`",
        },
        Case {
            table: with_sentinel.clone(),
            options: "",
            expected_error: "give --missing -999",
        },
        Case {
            table: valid_table.replace("subject", "rat"),
            options: "",
            expected_error: "--column subject=HEADER",
        },
        Case {
            table: valid_table,
            options: "--column group=cohort",
            expected_error: "there is no column `cohort`",
        },
        Case {
            table: three_codes,
            options: "",
            expected_error: "--missing",
        },
        Case {
            table: letter_codes,
            options: "",
            expected_error: "--code choice=",
        },
        Case {
            table: prefixed_sessions.replace("s8", "s10"),
            options: "",
            expected_error: "sorted as text",
        },
    ];

    for Case {
        table,
        options,
        expected_error,
    } in cases
    {
        lab.write_file("t.csv", &table);
        lab.assert_fails_with(&format!("{FIT_COMMAND} {options}"), expected_error);
    }

    lab.write_file("t.csv", "subject,score\nr1,2\nr2,3\nTotal,5\n");
    lab.assert_fails_with(
        "summarise t.csv --measure score",
        "t.csv:4: `subject` is \"Total\"",
    );

    lab.write_file("t.csv", &with_sentinel.replace("group", "Groups"));
    lab.assert_fails_with(
        "summarise t.csv --measure reward --column group=",
        "--missing -999",
    );
    // Rewards are 0 or 1 with equal probability, so the mean shows that -999 was ignored.
    let cells = lab.run_json("summarise t.csv --measure reward --column group= --missing -999");
    assert!((0.3..0.7).contains(&cells[0]["mean"].as_f64().unwrap()));
}
