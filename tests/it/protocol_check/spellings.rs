//! Alternative spellings and text encodings are accepted and have the same meaning.

use super::{VALID_PROTOCOL, replace_in_valid_protocol, run_check, run_operant_with_protocol_file};
use operant_board::Line;
use operant_formats::document::SourceFile;
use operant_protocol::Wiring;
use serde_json::Value;

/// Simulates the protocol in `file_contents` with a fixed seed, and returns the session's summary.
fn simulate_summary(file_contents: &[u8]) -> Value {
    let arguments = [
        "simulate", "p.toml", "--data", "data", "--seed", "1", "--json",
    ];
    let output = run_operant_with_protocol_file(&arguments, file_contents);
    assert!(output.is_success, "{}", output.stderr);
    serde_json::from_str::<Value>(&output.stdout).unwrap()["summary"].take()
}

fn encode_latin1(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}

#[test]
fn alternative_spellings_and_encodings_give_the_same_session() {
    let expected = simulate_summary(VALID_PROTOCOL.as_bytes());
    // The comparison is meaningful only if the summary depends on the interval.
    assert_ne!(
        expected,
        simulate_summary(replace_in_valid_protocol("30 s", "10 s").as_bytes())
    );

    let mut variants = Vec::new();
    for duration in [
        "30s",
        "30 sec",
        "30 Seconds",
        "0.5 min",
        "30000 ms",
        "30\u{a0}s",
    ] {
        variants.push(replace_in_valid_protocol("30 s", duration).into_bytes());
    }
    let with_crlf = VALID_PROTOCOL.replace('\n', "\r\n");
    let with_bom = format!("\u{feff}{with_crlf}");
    variants.extend([
        replace_in_valid_protocol("VI", "vi").into_bytes(),
        VALID_PROTOCOL.replace('\n', "\r").into_bytes(),
        encode_latin1(&replace_in_valid_protocol("30 s", "30000000 µs")),
        with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        with_bom.into_bytes(),
        with_crlf.into_bytes(),
    ]);

    for variant in variants {
        assert_eq!(
            simulate_summary(&variant),
            expected,
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn quoted_numbers_and_booleans_are_accepted() {
    let text = "[devices]\nlever = { input = \"2\", output = \"3\", retractable = \"true\" }";
    let wiring = Wiring::parse(&SourceFile::new("w.toml", text)).unwrap();

    // A wiring file numbers lines from 1, and `Line` from 0.
    let lever = &wiring.devices[0];
    assert_eq!(lever.input, Some(Line::new(1)));
    assert_eq!(lever.output, Some(Line::new(2)));
    assert!(lever.is_retractable);

    let rack_prefix = "[chambers.1]\nwiring = 'two_lever'\nport = 'box'\n[ceilings]\npellets = ";
    assert!(run_check(format!("{rack_prefix}\"700\"")).is_success);
    assert!(
        run_check(format!("{rack_prefix}\"0\""))
            .stderr
            .contains("from 1 to")
    );
}
