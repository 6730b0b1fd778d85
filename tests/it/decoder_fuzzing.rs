//! Fuzzes the log reader, the frame decoder, and the message handlers of the board and the host.

use crate::support::responder::Responder;
use crate::support::rig::VirtualRig;
use crate::support::{
    ExecutionMode, MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture, get_seed_range,
};
use fastrand::Rng;
use operant_board::frame::{self, Decoder};
use operant_board::{BoardMessage, Command, Micros};
use operant_session::log::{LogReader, SessionLayout, SummaryBuilder};
use operant_session::runtime::{Journal, replay_log};
use serde::de::DeserializeOwned;
use serde::ser::SerializeTuple;
use serde::{Serialize, Serializer};

/// Delimiters, boundary values and keywords that mutations insert.
const MUTATION_TOKENS: [&[u8]; 16] = [
    b"\0",
    b"\n",
    b"\r\n",
    b",",
    b"\"",
    b"\xff",
    b"-1",
    b"1e308",
    b"4294967295",
    b"999999999.999999",
    b"NaN",
    b"feeder",
    b"board,boot",
    b"mark,give",
    b"trial,record",
    b"unknown",
];
const LOG_COLUMN_COUNT: usize = 7;
const FRAME_DELIMITER: u8 = 0;

/// A change to a CSV row. Whole rows and fields pass the parser, and so reach the recorder.
#[derive(Clone, Copy)]
enum RowMutation {
    FieldFromDictionary,
    FieldFromAnotherRow,
    CopyOfAnotherRow,
}

fn choose_mutation_token(rng: &mut Rng) -> &'static [u8] {
    MUTATION_TOKENS[rng.usize(..MUTATION_TOKENS.len())]
}

fn split_fields(row: &[u8]) -> Vec<&[u8]> {
    row.split(|&byte| byte == b',').collect()
}

/// Returns `row` with `replacement` in `column`, or unchanged if it has no such column.
fn replace_field(row: &[u8], column: usize, replacement: &[u8]) -> Vec<u8> {
    let mut fields = split_fields(row);
    if let Some(field) = fields.get_mut(column) {
        *field = replacement;
    }
    fields.join(&b',')
}

/// Applies `mutation` to a random row after the header. Appends a byte if there is no such row.
fn mutate_row(rng: &mut Rng, bytes: &mut Vec<u8>, mutation: RowMutation) {
    let mut rows: Vec<_> = bytes
        .split_inclusive(|&byte| byte == b'\n')
        .map(<[u8]>::to_vec)
        .collect();
    if rows.len() < 2 {
        bytes.push(rng.u8(..));
        return;
    }
    let target_index = rng.usize(1..rows.len());
    let donor_row = &rows[rng.usize(1..rows.len())];
    let column = rng.usize(..LOG_COLUMN_COUNT);
    let mutated_row = match mutation {
        RowMutation::FieldFromDictionary => {
            replace_field(&rows[target_index], column, choose_mutation_token(rng))
        }
        RowMutation::FieldFromAnotherRow => {
            let field = split_fields(donor_row)
                .get(column)
                .copied()
                .unwrap_or_default();
            replace_field(&rows[target_index], column, field)
        }
        RowMutation::CopyOfAnotherRow => donor_row.clone(),
    };
    rows[target_index] = mutated_row;
    *bytes = rows.concat();
}

/// Applies one to three random mutations to `bytes`.
fn corrupt_bytes(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.u8(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.usize(..12)).min(bytes.len());
        match rng.u8(..7) {
            0 => bytes.truncate(start),
            1 => {
                bytes.drain(start..end);
            }
            2 => bytes[start..end].fill_with(|| rng.u8(..)),
            3 => {
                bytes.splice(start..end, choose_mutation_token(rng).iter().copied());
            }
            4 => mutate_row(rng, bytes, RowMutation::FieldFromDictionary),
            5 => mutate_row(rng, bytes, RowMutation::FieldFromAnotherRow),
            _ => mutate_row(rng, bytes, RowMutation::CopyOfAnotherRow),
        }
    }
}

fn create_responder() -> Responder {
    Responder::with_random_presses(1, 0..MICROS_PER_SECOND)
}

/// Reads `log` and builds its summary and trials table. Fails if a row cannot be parsed.
fn try_build_summary_and_trials(log: &[u8], layout: SessionLayout) -> anyhow::Result<()> {
    let mut builder = SummaryBuilder::new(layout);
    LogReader::new(log, "events.csv")?.for_each_row(|row| builder.add_row(row))?;
    // The results are arbitrary, but building them must not panic.
    let _summary_text = builder.build_summary().to_string();
    builder.build_trials_csv("rat", "1").unwrap();
    Ok(())
}

#[test]
fn a_corrupt_log_is_read_or_rejected_with_a_line_number_and_never_replays_as_complete() {
    let settings = [
        "free_trials=1",
        "fixed_interval=1s",
        "intertrial_interval=1s",
    ];
    let fixture = SessionFixture::new("risky_choice", &settings, 1);
    let intact_log = fixture
        .run_session_and_verify_replay(ExecutionMode::Simulator, create_responder())
        .events_csv;
    let config = fixture.compile_config();

    let mut rejected_count = 0;
    for seed in get_seed_range(300) {
        let mut log = intact_log.as_bytes().to_vec();
        corrupt_bytes(&mut Rng::with_seed(seed), &mut log);

        if let Err(error) =
            try_build_summary_and_trials(&log, SessionLayout::from_program(&config.program))
        {
            let message = error.to_string();
            let location = message.strip_prefix("events.csv:").unwrap_or("");
            let has_line_number = location.starts_with(|first: char| first.is_ascii_digit());
            assert!(has_line_number, "seed {seed}: {error}");
            rejected_count += 1;
        }

        let journal = Journal::new(fixture.program_source.clone(), config.clone());
        if let Ok(reader) = LogReader::new(&log[..], "events.csv")
            && let Ok(replay) = replay_log(journal, reader)
            && replay.first_difference.is_none()
        {
            let matched_prefix = &log[..replay.matched_byte_count as usize];
            assert_eq!(
                fixture.replay_log(matched_prefix).matched_byte_count,
                replay.matched_byte_count,
                "seed {seed}: the matched prefix must replay on its own"
            );
            let is_complete =
                !replay.has_incomplete_tail && replay.journal.recorder.is_log_closed();
            assert!(!is_complete || matched_prefix == log, "seed {seed}");
        }
    }
    assert!(rejected_count > 30);
}

/// The encoded frames that were sent in each direction, with their delimiters.
#[derive(Default)]
struct CapturedFrames {
    to_board: Vec<Vec<u8>>,
    to_host: Vec<Vec<u8>>,
}

/// Appends each frame in `chunk` to `frames`, with a delimiter at both ends.
fn append_frames(frames: &mut Vec<Vec<u8>>, chunk: &[u8]) {
    for body in chunk.split(|&byte| byte == FRAME_DELIMITER) {
        if !body.is_empty() {
            frames.push([&[FRAME_DELIMITER], body, &[FRAME_DELIMITER]].concat());
        }
    }
}

/// Returns the frames of the first eight seconds of a session.
fn capture_frames(fixture: &SessionFixture) -> CapturedFrames {
    let mut rig = VirtualRig::new(fixture, MICROS_PER_MS, create_responder());
    let mut frames = CapturedFrames::default();
    while rig.now < Micros(8 * MICROS_PER_SECOND) {
        rig.run_next_event();
        for (_, chunk) in &rig.to_board.in_flight_chunks {
            append_frames(&mut frames.to_board, chunk);
        }
        for (_, chunk) in &rig.to_pc.in_flight_chunks {
            append_frames(&mut frames.to_host, chunk);
        }
    }
    frames
}

fn choose_frame<'a>(rng: &mut Rng, frames: &'a [Vec<u8>]) -> &'a [u8] {
    &frames[rng.usize(..frames.len())]
}

/// Returns the messages of the valid frames in `bytes`.
fn decode_messages<T: DeserializeOwned>(decoder: &mut Decoder, mut bytes: &[u8]) -> Vec<T> {
    let mut messages = Vec::new();
    while let Some(result) = decoder.decode_next(&mut bytes) {
        if let Ok(message) = result {
            messages.push(message);
        }
    }
    messages
}

fn decode_frame<T: DeserializeOwned>(frame: &[u8]) -> T {
    decode_messages(&mut Decoder::default(), frame).remove(0)
}

#[test]
fn a_corrupt_frame_never_decodes_as_another_message_or_hides_the_next_frame() {
    let frames = capture_frames(&SessionFixture::new("concurrent_vi", &[], 1)).to_board;
    let mut decoder = Decoder::default();

    for seed in get_seed_range(5000) {
        let mut rng = Rng::with_seed(seed);
        let first_frame = choose_frame(&mut rng, &frames);
        let second_frame = choose_frame(&mut rng, &frames);
        let first_command: Command = decode_frame(first_frame);
        let second_command: Command = decode_frame(second_frame);
        let mut bytes = first_frame.to_vec();
        corrupt_bytes(&mut rng, &mut bytes);
        // Half of the cases add noise without delimiters, which can overflow the decoder's buffer.
        let noise_length = rng.usize(..2) * rng.usize(..2000);
        for _ in 0..noise_length {
            bytes.push(rng.u8(1..));
        }
        bytes.extend_from_slice(second_frame);

        let mut decoded = decode_messages::<Command>(&mut decoder, &bytes);

        assert_eq!(decoded.pop(), Some(second_command), "seed {seed}");
        for command in decoded {
            assert_eq!(command, first_command, "seed {seed}");
        }
    }
}

/// Bytes that serialise as themselves, with no length prefix.
struct RawPayload(Vec<u8>);

impl Serialize for RawPayload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(self.0.len())?;
        for byte in &self.0 {
            tuple.serialize_element(byte)?;
        }
        tuple.end()
    }
}

/// Returns `frame` with a corrupt payload and a valid checksum, as a faulty sender would encode it.
fn corrupt_payload_with_valid_checksum<T: Serialize + DeserializeOwned>(
    rng: &mut Rng,
    frame: &[u8],
) -> Vec<u8> {
    let message: T = decode_frame(frame);
    let mut payload = postcard::to_slice(&message, &mut [0; 1024])
        .unwrap()
        .to_vec();
    for _ in 0..rng.u8(1..3) {
        let index = rng.usize(..payload.len());
        // A small value is more likely to be a valid enum discriminant.
        payload[index] = if rng.bool() { rng.u8(..20) } else { rng.u8(..) };
    }
    frame::encode(&RawPayload(payload)).to_vec()
}

#[test]
fn corrupt_payloads_with_valid_checksums_cause_no_panic_and_leave_the_log_in_order() {
    let fixture = SessionFixture::new("concurrent_vi", &[], 1);
    let frames = capture_frames(&fixture);

    for seed in get_seed_range(40) {
        let mut rng = Rng::with_seed(seed);
        let mut rig = VirtualRig::new(&fixture, MICROS_PER_MS, create_responder());
        while rig.now < Micros(4 * MICROS_PER_SECOND) {
            rig.run_next_event();
            if rng.u8(..4) != 0 {
                continue;
            }
            let command_frame = choose_frame(&mut rng, &frames.to_board);
            let message_frame = choose_frame(&mut rng, &frames.to_host);
            let arrival_time = rig.now + Micros(1);
            if seed.is_multiple_of(2) {
                let frame = corrupt_payload_with_valid_checksum::<Command>(&mut rng, command_frame);
                rig.to_board
                    .in_flight_chunks
                    .push_back((arrival_time, frame));
            } else {
                let frame =
                    corrupt_payload_with_valid_checksum::<BoardMessage>(&mut rng, message_frame);
                rig.to_pc.in_flight_chunks.push_back((arrival_time, frame));
            }
        }

        let log = LogReader::new(&rig.daemon.log_appender.storage.bytes[..], "events.csv").unwrap();
        let mut previous_time = Micros::ZERO;
        log.for_each_row(|row| {
            assert!(previous_time <= row.time, "seed {seed}");
            previous_time = row.time;
        })
        .unwrap();
    }
}
