//! Tests of encoding and decoding frames, including damaged ones.

use operant_board::frame::{DecodeError, Decoder, VERSION, encode, encode_with_version};
use operant_board::*;

fn make_ping(number: u32) -> Command {
    Command {
        stream_token: Some(StreamToken(0)),
        kind: CommandKind::Ping {
            number,
            stored_event_count: SequenceNumber(256),
        },
    }
}

fn decode_all(decoder: &mut Decoder, mut bytes: &[u8]) -> Vec<Result<Command, DecodeError>> {
    std::iter::from_fn(|| decoder.decode_next(&mut bytes)).collect()
}

#[test]
fn the_largest_command_is_decoded_when_split_at_any_byte() {
    let train = PulseTrain {
        line: SYNC_LINE,
        pulse_count: u16::MAX,
        width_us: u32::MAX,
        period_us: u32::MAX,
        replaces_current: true,
    };
    let action = crate::harness::make_action(u32::MAX, &[train; MAX_TRAINS_PER_ACTION]);
    let entry = (
        BoardEvent::Undelivered {
            line: SYNC_LINE,
            count: u16::MAX,
        },
        action.clone(),
    );
    let sequence = SequenceNumber(u32::MAX);
    let id = StepId(u32::MAX);
    let entries = std::iter::repeat_n(entry, MAX_INPUTS + 1).collect();
    let table = Some(NextStepTable {
        seen_event_count: sequence,
        step_id: id,
        alarm_time: Some(Micros::NEVER),
        entries,
    });
    let kind = CommandKind::Update {
        step: Some(OutputStep {
            id,
            trigger_sequence: sequence,
            due_time: Micros::NEVER,
            action,
        }),
        table,
    };
    let command = Command {
        stream_token: Some(StreamToken(u32::MAX)),
        kind,
    };
    let frame = encode(&command);
    let mut decoder = Decoder::default();
    for split_index in 0..frame.len() {
        assert_eq!(decode_all(&mut decoder, &frame[..split_index]), []);
        assert_eq!(
            decode_all(&mut decoder, &frame[split_index..]),
            [Ok(command.clone())]
        );
    }
}

#[test]
fn a_damaged_frame_is_refused_and_the_next_is_read() {
    let frame = encode(&make_ping(1)).to_vec();
    for index in 1..frame.len() - 1 {
        // The byte is replaced by every other value, then dropped, and then duplicated.
        let substitutions = (1..=u8::MAX).map(|mask| vec![frame[index] ^ mask]);
        for damage in substitutions.chain([vec![], vec![frame[index]; 2]]) {
            let bytes = [
                &frame[..index],
                &damage,
                &frame[index + 1..],
                &encode(&make_ping(2)),
            ]
            .concat();
            let mut decoded = decode_all(&mut Decoder::default(), &bytes);
            assert_eq!(decoded.pop(), Some(Ok(make_ping(2))));
            assert!(!decoded.is_empty());
            assert!(
                decoded
                    .iter()
                    .all(|result| *result == Err(DecodeError::Corrupt))
            );
        }
    }
}

#[test]
fn a_frame_is_found_after_any_noise() {
    let mut rng = oorandom::Rand32::new(1);
    let mut decoder = Decoder::default();
    for number in 0..500 {
        // Half the noise has no zeros, and so overruns the buffer.
        let noise = (0..rng.rand_range(0..2000)).map(|_| rng.rand_range(number % 2..256) as u8);
        let bytes: Vec<_> = noise.chain(encode(&make_ping(number))).collect();
        let decoded: Vec<_> = decode_all(&mut decoder, &bytes)
            .into_iter()
            .filter_map(Result::ok)
            .collect();
        assert_eq!(decoded, [make_ping(number)]);
    }
}

#[test]
fn another_version_is_distinguished_from_corruption() {
    let frame = encode_with_version(VERSION + 1, &[9u8; 20]);
    assert_eq!(
        decode_all(&mut Decoder::default(), &frame),
        [Err(DecodeError::VersionMismatch(VERSION + 1))]
    );
}

fn decode_input_line(index: u8) -> Result<InputLine, DecodeError> {
    Decoder::default()
        .decode_next(&mut &encode(&index)[..])
        .unwrap()
}

#[test]
fn a_line_that_the_board_lacks_is_refused() {
    assert_eq!(
        decode_input_line(MAX_INPUTS as u8 - 1),
        Ok(Line::new(MAX_INPUTS - 1))
    );
    assert_eq!(
        decode_input_line(MAX_INPUTS as u8),
        Err(DecodeError::Corrupt)
    );
}
