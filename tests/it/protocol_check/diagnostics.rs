//! Each error in a protocol is reported with its position and a remedy.

use super::{
    PUBLISHED_PROTOCOLS, collect_diagnostics, replace_in_valid_protocol, run_check,
    run_operant_with_protocol_file,
};
use itertools::Itertools;
use operant_formats::document::Diagnostics;
use operant_protocol::library;
use regex::Regex;
use serde_json::Value;
use std::ops::Range;

/// Returns the 1-based line and column of `byte_offset` in `text`.
fn compute_line_and_column(text: &str, byte_offset: usize) -> (usize, usize) {
    let prefix = &text[..byte_offset];
    let line = prefix.split('\n').count();
    let column = prefix.rsplit('\n').next().unwrap().chars().count() + 1;
    (line, column)
}

fn replace_span(text: &str, span: &Range<usize>, replacement: &str) -> String {
    [&text[..span.start], replacement, &text[span.end..]].concat()
}

/// Returns the spans of the language's keys in `text`, omitting user-defined names.
fn find_language_keys(text: &str) -> Vec<Range<usize>> {
    let schema = include_str!("../../../schemas/protocol.json").replace(": ", ":");
    // A token is a comment, a string, a section header (groups 1 and 2) or a key (group 3).
    let token = Regex::new(r#"(?m)#.*|"[^"]*"|^\[(\w+)(\.\w+)?\]|(\w+)(?:\.\w+)? = "#).unwrap();
    let mut key_spans = Vec::new();
    let mut section_defines_names = false;
    for captures in token.captures_iter(text) {
        if let Some(section) = captures.get(1) {
            section_defines_names = captures.get(2).is_none() && section.as_str() != "analysis";
            key_spans.push(section.range());
        } else if let Some(key) = captures.get(3) {
            let is_user_defined = section_defines_names && text[..key.start()].ends_with('\n');
            if !is_user_defined && schema.contains(&format!("\"{}\":{{", key.as_str())) {
                key_spans.push(key.range());
            }
        }
    }
    key_spans
}

/// An edit to the valid protocol, and substrings of the diagnostic that it must cause.
struct ErrorCase {
    original: &'static str,
    /// The replacement text, in which `§` marks the expected position of the diagnostic.
    marked_replacement: &'static str,
    expected_message: &'static str,
    expected_help: &'static str,
}

const ERROR_CASES: [ErrorCase; 15] = [
    ErrorCase {
        original: "hold",
        marked_replacement: "§hodl",
        expected_message: "unknown key `hodl`",
        expected_help: "`hold`",
    },
    ErrorCase {
        original: "[\"left_lever",
        marked_replacement: "[\"§left_levre",
        expected_message: "unknown device",
        expected_help: "`left_lever`",
    },
    ErrorCase {
        original: "goto = \"eat\"",
        marked_replacement: "goto = §\"eta\"",
        expected_message: "unknown state",
        expected_help: "`eat`",
    },
    ErrorCase {
        original: "earned = \"work\"",
        marked_replacement: "earned = §\"wrok\"",
        expected_message: "unknown schedule",
        expected_help: "`work`",
    },
    ErrorCase {
        original: "VI = \"interval",
        marked_replacement: "VI = \"2 * §intervl",
        expected_message: "unknown name",
        expected_help: "`interval`",
    },
    ErrorCase {
        original: "\"3 s\"",
        marked_replacement: "§3",
        expected_message: "no unit",
        expected_help: "\"3 s\"",
    },
    ErrorCase {
        original: "\"30 s\"",
        marked_replacement: "§30",
        expected_message: "no unit",
        expected_help: "\"30 s\"",
    },
    ErrorCase {
        original: "[states.respond]",
        marked_replacement: "[variables]\nx = 0\n[draws.d]\ninto = 'x'\nrandom = [1, 2]\nodds = §[0.5, 0.4]\n\
             [states.respond]\ndraw = 'd'",
        expected_message: "sum to 0.9",
        expected_help: "1/3",
    },
    ErrorCase {
        original: "[states.eat]",
        marked_replacement: "[states.§lost]\n[states.eat]",
        expected_message: "unreachable",
        expected_help: "`goto`",
    },
    ErrorCase {
        original: "goto = \"respond\" }]",
        marked_replacement: "goto = 'a' }]\n[states.§a]\nwhen = { goto = 'b' }\n\
             [states.b]\nwhen = { after = '0 s', goto = 'a' }",
        expected_message: "no time: a -> b -> a",
        expected_help: "wait",
    },
    ErrorCase {
        original: "{ after = \"2 min\" }",
        marked_replacement: "§{}",
        expected_message: "no way to end",
        expected_help: "ends =",
    },
    ErrorCase {
        original: "\"left_lever\"]",
        marked_replacement: "§'left_key if state_time > 1 s else magazine']",
        expected_message: "clock",
        expected_help: "`after`",
    },
    ErrorCase {
        original: "[states.respond]\nhold = [\"left_lever\"]\nwhen = [",
        marked_replacement: "free = { FT = '5 s' }\n[states.respond]\n\
             when = [{ earned = 'free', if = §'session_time > 9 s' }, ",
        expected_message: "clock",
        expected_help: "`after`",
    },
    ErrorCase {
        original: "[params]",
        marked_replacement: "[params]\n§spare = 1",
        expected_message: "nothing uses the parameter",
        expected_help: "remove",
    },
    ErrorCase {
        original: "feeder = 1",
        marked_replacement: "§feeder = { count = 2, every = '0.1 s' }",
        expected_message: "faster than",
        expected_help: "200 ms",
    },
];

#[test]
fn each_kind_of_error_is_reported_once_with_its_position_and_a_suggestion() {
    for case in ERROR_CASES {
        let marked_text = replace_in_valid_protocol(case.original, case.marked_replacement);
        let expected_position =
            compute_line_and_column(&marked_text, marked_text.find('§').unwrap());

        let diagnostics = collect_diagnostics(&marked_text.replace('§', ""));

        let [diagnostic] = &diagnostics[..] else {
            panic!("{}: {}", case.marked_replacement, Diagnostics(diagnostics))
        };
        assert_eq!(
            (diagnostic.line, diagnostic.column),
            expected_position,
            "{diagnostic}"
        );
        assert!(
            diagnostic.message.contains(case.expected_message),
            "{diagnostic}"
        );
        let help = diagnostic.help.as_deref().unwrap_or_default();
        assert!(help.contains(case.expected_help), "{diagnostic}");
    }
}

#[test]
fn all_errors_are_printed_in_one_run_with_their_source_lines() {
    let text = replace_in_valid_protocol("hold", "hodl")
        .replace("\"3 s\"", "3")
        .replace("= \"eat", "= \"eta");
    let expected_first_error = concat!(
        "p.toml:7:1: unknown key `hodl`\n",
        "    7 | hodl = [\"left_lever\"]\n",
        "      | ^^^^\n",
        "      = did you mean `hold`?\n",
    );

    let output = run_check(&text);
    let stderr = output.stderr;
    assert!(
        !output.is_success && stderr.starts_with(expected_first_error),
        "{stderr}"
    );
    assert!(
        stderr.contains("p.toml:8:35: ") && stderr.contains("p.toml:11:19: "),
        "{stderr}"
    );

    let json_output = run_operant_with_protocol_file(&["check", "p.toml", "--json"], &text);
    let results: Value = serde_json::from_str(&json_output.stdout).unwrap();
    assert_eq!(results[0]["problems"].as_array().unwrap().len(), 3);
}

#[test]
fn any_misspelled_key_of_a_published_protocol_is_rejected_with_its_position() {
    for name in PUBLISHED_PROTOCOLS {
        let text = library::load_builtin_protocol(name).unwrap().text;
        let key_spans = find_language_keys(&text);
        assert!(
            key_spans.len() > 30,
            "{name} has only {} keys",
            key_spans.len()
        );

        for span in key_spans {
            let key = &text[span.clone()];
            let position = compute_line_and_column(&text, span.start);
            let last_letter_doubled = [key, &key[key.len() - 1..]].concat();
            let first_letters_swapped = [&key[1..2], &key[..1], &key[2..]].concat();
            for typo in [&last_letter_doubled, &first_letters_swapped] {
                let diagnostics = collect_diagnostics(&replace_span(&text, &span, typo));

                let Some(diagnostic) = diagnostics
                    .iter()
                    .find(|diagnostic| (diagnostic.line, diagnostic.column) == position)
                else {
                    panic!("{name}: `{typo}` gave {diagnostics:?}")
                };
                assert_eq!(diagnostic.message, format!("unknown key `{typo}`"));
                if *typo == last_letter_doubled {
                    assert_eq!(diagnostic.help, Some(format!("did you mean `{key}`?")));
                    assert_eq!(diagnostics.len(), 1, "{}", Diagnostics(diagnostics));
                }
            }
        }
    }
}

#[test]
fn any_missing_unit_of_a_published_protocol_is_rejected_with_its_position() {
    let duration_pattern = Regex::new(r#""([0-9.]+) ?(?:ms|s|min|h)""#).unwrap();
    for name in PUBLISHED_PROTOCOLS {
        let text = library::load_builtin_protocol(name).unwrap().text;
        let durations = duration_pattern.captures_iter(&text).collect_vec();
        assert!(durations.len() >= 5);

        for captures in durations {
            let span = captures.get(0).unwrap().range();
            let number = &captures[1];
            for unitless in [number.to_owned(), format!("\"{number}\"")] {
                let diagnostics = collect_diagnostics(&replace_span(&text, &span, &unitless));

                let [diagnostic] = &diagnostics[..] else {
                    panic!("{unitless}: {}", Diagnostics(diagnostics))
                };
                assert_eq!(
                    (diagnostic.line, diagnostic.column),
                    compute_line_and_column(&text, span.start)
                );
                assert!(diagnostic.message.contains("no unit"), "{diagnostic}");
            }
        }
    }
}

#[test]
fn help_identifies_invalid_characters_from_pasted_text() {
    for (from, to, expected_help) in [
        ("hold = ", "hold\u{a0}= ", "no-break"),
        ("hold = ", "hold =\u{a0}", "no-break"),
        ("hold = ", "\u{200b}hold = ", "invisible"),
        ("\"30 s\"", "“30 s”", "curly"),
        ("ends", "```toml\nends", "fence"),
    ] {
        let diagnostic = &collect_diagnostics(&replace_in_valid_protocol(from, to))[0];

        assert!(
            diagnostic.help.as_ref().unwrap().contains(expected_help),
            "{diagnostic}"
        );
    }
}
