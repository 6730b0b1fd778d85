//! Fuzzes protocol and wiring files. Each must run or be rejected with a valid location, and none
//! may cause a panic or a hang.

use crate::protocol_check::build_program_source;
use crate::support::get_seed_range;
use fastrand::Rng;
use itertools::Itertools;
use operant_formats::document::{Diagnostics, MAX_FILE_BYTES, SourceFile};
use operant_protocol::{library, load_declared_wiring};
use operant_session::log::ProgramSource;
use operant_sim::DryRunReport;
use regex::Regex;

const NUMBERS: &str = "0 1 2 -1 0.5 16 17 64 255 60000 65536 4294967296 1e-9 1e308 1e999 nan inf \
                       9223372036854775807 99999999999999999999999 0x7f";
const KEYWORDS: &str = "us ms h end true step response state_time session_time pellets trial if else \
                        not abs ln and at_most FR VR RR PR FT VT RT DRL DRH DRO EXT yoked counts";
const PUNCTUATION: &str =
    "( ) [ ] [] { } {} \" ' \"\"\" , . = - ^ % / * == # \\ \n \r \0 µ é \u{feff}";

/// The unit of text that a mutation replaces.
#[derive(Clone, Copy)]
enum TokenKind {
    Number,
    QuotedString,
    Word,
    Line,
    Character,
}

/// The regular expression that matches the tokens of one kind.
struct TokenPattern {
    kind: TokenKind,
    regex: Regex,
}

fn compile_token_patterns() -> [TokenPattern; 5] {
    [
        (TokenKind::Number, r"\b[0-9][0-9.]*"),
        (TokenKind::QuotedString, r#""[^"\n]*""#),
        (TokenKind::Word, r"\w+"),
        (TokenKind::Line, r".+\n"),
        (TokenKind::Character, r"(?s)."),
    ]
    .map(|(kind, pattern)| TokenPattern {
        kind,
        regex: Regex::new(pattern).unwrap(),
    })
}

/// Returns a random one of the space-separated `tokens`.
fn choose_token<'a>(rng: &mut Rng, tokens: &'a str) -> &'a str {
    let tokens = tokens.split(' ').collect_vec();
    tokens[rng.usize(..tokens.len())]
}

/// Wraps `value` in `depth` random operations. Most are well formed, so as to reach the engine.
fn wrap_in_random_operations(rng: &mut Rng, value: &str, depth: u32) -> String {
    if depth == 0 {
        return value.into();
    }
    let inner = wrap_in_random_operations(rng, value, depth - 1);
    let operands = if rng.bool() {
        NUMBERS
    } else {
        "pellets trial 0.00001"
    };
    let operand = choose_token(rng, operands);
    match rng.u8(..6) {
        0 => format!("{}({inner})", choose_token(rng, "- abs not sqrt round")),
        1 => format!("({inner}) if pellets > {operand} else {value}"),
        2 => {
            let prefix = choose_token(rng, "( ) - * if not");
            let suffix = choose_token(rng, "( ) - else abs");
            format!("{prefix} {inner} {suffix}")
        }
        _ => format!(
            "({inner}) {} {operand}",
            choose_token(rng, "* * / / + - % ^")
        ),
    }
}

/// Replaces a random token of `text` with a generated one, or with one from `donor_text`.
///
/// Most replacements keep the token's kind, because a syntax error exercises only the parser.
fn mutate_text(rng: &mut Rng, text: &mut String, donor_text: &str, patterns: &[TokenPattern]) {
    let pattern = &patterns[rng.usize(..patterns.len())];
    let Some(token) = rng.choice(pattern.regex.find_iter(text).collect_vec()) else {
        return;
    };
    let should_generate = rng.bool();
    let replacement = match pattern.kind {
        TokenKind::Number => choose_token(rng, NUMBERS).into(),
        _ if !should_generate => {
            let mut candidates = pattern
                .regex
                .find_iter(donor_text)
                .map(|found| found.as_str())
                .collect_vec();
            candidates.push("");
            candidates[rng.usize(..candidates.len())].into()
        }
        TokenKind::QuotedString => {
            let depth = rng.u32(1..4);
            let expression =
                wrap_in_random_operations(rng, token.as_str().trim_matches('"'), depth);
            format!("\"{expression}\"")
        }
        TokenKind::Word => choose_token(rng, KEYWORDS).into(),
        TokenKind::Line => String::new(),
        TokenKind::Character => choose_token(rng, PUNCTUATION).into(),
    };
    text.replace_range(token.range(), &replacement);
}

/// Returns one of `corpus`, with up to four mutations of its protocol or wiring.
fn generate_mutant(
    seed: u64,
    corpus: &[ProgramSource],
    patterns: &[TokenPattern],
) -> ProgramSource {
    let mut rng = Rng::with_seed(seed);
    let mut mutant = rng.choice(corpus).unwrap().clone();
    let mutation_count = rng.choice([1, 1, 2, 4]).unwrap();
    for _ in 0..mutation_count {
        let donor = if rng.bool() {
            mutant.clone()
        } else {
            rng.choice(corpus).unwrap().clone()
        };
        if rng.u8(..6) == 0 {
            mutate_text(
                &mut rng,
                &mut mutant.wiring.text,
                &donor.wiring.text,
                patterns,
            );
        } else {
            mutate_text(
                &mut rng,
                &mut mutant.protocol.text,
                &donor.protocol.text,
                patterns,
            );
        }
    }
    mutant
}

/// Returns the built-in protocols, without comments, and their wirings.
fn load_corpus() -> Vec<ProgramSource> {
    let comment_regex = Regex::new(r"(?m) *#.*$").unwrap();
    let mut corpus = Vec::new();
    for file in library::BUILTIN_PROTOCOLS
        .files()
        .sorted_by_key(|file| file.path())
    {
        if file.path().extension() != Some("toml".as_ref()) {
            continue;
        }
        let text = comment_regex.replace_all(file.contents_utf8().unwrap(), "");
        let protocol = SourceFile::new("p.toml", text);
        corpus.push(ProgramSource {
            wiring: load_declared_wiring(&protocol, None).unwrap(),
            protocol,
            ..ProgramSource::default()
        });
    }
    corpus
}

/// Returns whether `source` compiles and completes a dry run.
///
/// If it does not, asserts that each diagnostic has a message and a location inside its file.
fn dry_run_or_check_diagnostics(source: &ProgramSource) -> bool {
    let Err(error) = DryRunReport::generate_with_budget(20_000, source, Default::default()) else {
        return true;
    };
    let diagnostics = error.downcast::<Diagnostics>().unwrap();
    assert!((1..=100).contains(&diagnostics.0.len()));
    for diagnostic in &diagnostics.0 {
        let file = if diagnostic.file == source.wiring.name {
            &source.wiring
        } else {
            &source.protocol
        };
        let line = file.text.split('\n').nth(diagnostic.line - 1).unwrap();
        assert!(diagnostic.column <= line.chars().count() + 1);
        assert!(!diagnostic.message.is_empty());
    }
    false
}

#[test]
fn mutated_protocols_and_wirings_run_or_are_rejected() {
    let patterns = compile_token_patterns();
    let corpus = load_corpus();
    let seeds = get_seed_range(300);
    let mutant_count = seeds.end;

    let mut run_count = 0;
    for seed in seeds {
        let mutant = generate_mutant(seed, &corpus, &patterns);
        let Ok(did_run) = std::panic::catch_unwind(|| dry_run_or_check_diagnostics(&mutant)) else {
            panic!(
                "seed {seed}:\n{}\n{}",
                mutant.protocol.text, mutant.wiring.text
            );
        };
        run_count += u64::from(did_run);
    }

    println!("{run_count} of {mutant_count} mutants compiled and ran");
    assert!(
        run_count * 20 > mutant_count,
        "at most 5% of the mutants reached the engine"
    );
}

/// Concatenates `count` copies of `template`, replacing each `N` with the copy's index.
fn repeat_with_index(template: &str, count: usize) -> String {
    (0..count)
        .map(|index| template.replace('N', &index.to_string()))
        .collect()
}

#[test]
fn a_file_that_exceeds_a_limit_is_rejected_with_that_limit() {
    let preamble = "ends.after = '1 s'\n[states.a]\n";
    let too_many_items = "'magazine',".repeat(65);
    let too_many_rules = "{ after = '1 s' },".repeat(65);

    for (text, expected_error) in [
        (" ".repeat(MAX_FILE_BYTES + 1), "256 KiB"),
        (format!("x = {}", "[".repeat(50_000)), "recurs"),
        (format!("x = {}", "{x=".repeat(50_000)), "recurs"),
        (format!("{}x = 1", "x.".repeat(50_000)), "recurs"),
        (
            format!("{preamble}hold = '{}'", "(".repeat(501)),
            "500 characters",
        ),
        (format!("{preamble}hold = [{too_many_items}]"), "64 items"),
        (format!("{preamble}when = [{too_many_rules}]"), "64 rules"),
        (format!("{preamble}when.after = '1e300 h'"), "31 days"),
        (format!("{preamble}deliver.feeder = 60001"), "60000"),
        (repeat_with_index("[states.sN]\n", 257), "256 states"),
        (repeat_with_index("variables.vN = 0\n", 65), "64 variables"),
    ] {
        let error = build_program_source(&text)
            .compile()
            .unwrap_err()
            .to_string();
        assert!(error.contains(expected_error), "{expected_error}: {error}");
    }

    // This is the deepest nesting that fits in an expression of 500 characters.
    let deepest = format!(
        "{preamble}when.after = '{}1 s{}'",
        "(".repeat(248),
        ")".repeat(248)
    );
    assert!(dry_run_or_check_diagnostics(&build_program_source(
        &deepest
    )));
}
