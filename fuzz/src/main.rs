//! Fuzzes the parser that `$PARSER` names.
//!
//! A parser may return an error for any input, but it must not panic, overflow or hang.

#![no_main]

use operant_board::frame::{self, Decoder};
use operant_board::{BoardMessage, Command};
use operant_exchange::medpc::ProfileDraft;
use operant_formats::document::SourceFile;
use operant_protocol::{library, load_declared_wiring};
use operant_session::log::{LogReader, ProgramSource, SessionLayout, SummaryBuilder};
use operant_sim::DryRunReport;
use std::sync::LazyLock;
use std::{env, fs};

static PARSER_NAME: LazyLock<String> =
    LazyLock::new(|| env::var("PARSER").expect("set PARSER to expressions, medpc, frames or logs"));
static RISKY_CHOICE_SOURCE: LazyLock<ProgramSource> = LazyLock::new(|| {
    let protocol =
        library::load_builtin_protocol("risky_choice").expect("risky_choice is built in");
    let wiring = load_declared_wiring(&protocol, None).expect("risky_choice's wiring is built in");
    ProgramSource::new(protocol, wiring, Vec::new())
});
static RISKY_CHOICE_LAYOUT: LazyLock<SessionLayout> = LazyLock::new(|| {
    let program = RISKY_CHOICE_SOURCE
        .compile()
        .expect("risky_choice compiles");
    SessionLayout::from_program(&program)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match PARSER_NAME.as_str() {
    "expressions" => fuzz_expression(&String::from_utf8_lossy(bytes)),
    "medpc" => fuzz_medpc_file(bytes),
    "frames" => fuzz_frames(bytes),
    "logs" => fuzz_log(bytes),
    other => panic!("PARSER is `{other}`; set it to expressions, medpc, frames or logs"),
});

/// Compiles a protocol with `expression` as a counter and as a measure, and dry-runs it.
fn fuzz_expression(expression: &str) {
    let protocol_text = format!(
        "ends.after = '1 s'\n\
         variables = {{ n = 2, wait = '1 s', on = true }}\n\
         counters.c = '''{expression}'''\n\
         measures.m = '''{expression}'''\n\
         states.a.when = {{ after = 'wait', if = 'on', deliver.feeder = 'n' }}"
    );
    let source = ProgramSource::new(
        SourceFile::new("p.toml", protocol_text),
        RISKY_CHOICE_SOURCE.wiring.clone(),
        Vec::new(),
    );
    if source.compile().is_ok() {
        DryRunReport::generate_with_budget(200, &source, Default::default()).ok();
    }
}

/// Drafts and formats an import profile from `bytes`, as a MED-PC data file.
fn fuzz_medpc_file(bytes: &[u8]) {
    let path = env::temp_dir().join(format!("operant-fuzz-{}", std::process::id()));
    fs::write(&path, bytes).expect("the temporary directory is writable");
    if let Ok(draft) = ProfileDraft::from_data_files(&[path]) {
        draft.to_string();
    }
}

/// Decodes `bytes` directly, and as a payload with a valid checksum, which the fuzzer cannot guess.
fn fuzz_frames(bytes: &[u8]) {
    let mut payload = [0_u8; 32];
    let length = bytes.len().min(payload.len());
    payload[..length].copy_from_slice(&bytes[..length]);
    let small_values = payload.map(|byte| byte & 0b11);
    let valid_frame = frame::encode(&[payload, small_values]);

    for stream in [bytes, &valid_frame[..]] {
        let mut decoder = Decoder::default();
        let mut remaining = stream;
        while decoder.decode_next::<Command>(&mut remaining).is_some() {}

        let mut decoder = Decoder::default();
        let mut remaining = stream;
        while decoder
            .decode_next::<BoardMessage>(&mut remaining)
            .is_some()
        {}
    }
}

/// Reads `bytes` as the log of a `risky_choice` session, and builds its summary and trial table.
fn fuzz_log(bytes: &[u8]) {
    let mut builder = SummaryBuilder::new(RISKY_CHOICE_LAYOUT.clone());
    let Ok(reader) = LogReader::new(bytes, "events.csv") else {
        return;
    };
    if reader.for_each_row(|row| builder.add_row(row)).is_ok() {
        builder.build_summary().to_string();
        builder.build_trials_csv("rat", "1").ok();
    }
}
