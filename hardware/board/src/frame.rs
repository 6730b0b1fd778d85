//! Frames on the wire: a version byte, a postcard message and a CRC-32, COBS-encoded between zeros.
//!
//! The version byte and the checksum never move, so any two versions can tell that they differ.

use crate::{MAX_INPUTS, MAX_OUTPUTS, MAX_TRAINS_PER_ACTION};
use heapless::Vec;
use serde::{Serialize, de::DeserializeOwned};

/// The version of the messages. The PC and the firmware must agree on it.
pub const VERSION: u8 = 2;

const CHECKSUM_BYTES: usize = 4;
/// A frame has a zero byte at each end.
const DELIMITER_BYTES: usize = 2;
/// The longest encoding of a train: its five fields in order, each varint at its longest.
const MAX_TRAIN_BYTES: usize = 2 + 3 + 5 + 5 + 1;

/// The largest message is a step and a full table: a header, then actions of trains, each number at
/// its longest. It follows the board's limits, so that no message can outgrow it.
const MAX_BODY_BYTES: usize =
    80 + (MAX_INPUTS + 2) * (10 + MAX_TRAINS_PER_ACTION * MAX_TRAIN_BYTES);
const _: () = assert!(
    64 + MAX_INPUTS * 12 + MAX_OUTPUTS * 29 + crate::MAX_SOUNDS * 15 <= MAX_BODY_BYTES,
    "an `OpenStream` command must fit in MAX_BODY_BYTES"
);
const MAX_FRAME_BYTES: usize = cobs::max_encoding_length(MAX_BODY_BYTES) + DELIMITER_BYTES;

static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);

/// The encoded bytes of one message, with their delimiters.
pub type Frame = Vec<u8, MAX_FRAME_BYTES>;

/// The reason why a frame could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// The checksum or the encoding is invalid.
    Corrupt,
    /// The frame is intact, but has this version instead of [`VERSION`].
    VersionMismatch(u8),
}

/// Returns the frame that carries `message`. Panics if `message` is larger than any command.
pub fn encode(message: &impl Serialize) -> Frame {
    encode_with_version(VERSION, message)
}

/// Returns the frame that carries `message`, like [`encode`], but with the given `version` byte.
pub fn encode_with_version(version: u8, message: &impl Serialize) -> Frame {
    let mut body = [0; MAX_BODY_BYTES];
    let written = postcard::to_slice(
        &(version, message),
        &mut body[..MAX_BODY_BYTES - CHECKSUM_BYTES],
    );
    // Returning an empty frame would cause endless retransmission, with no diagnostic.
    let Ok(length) = written.map(|used| used.len()) else {
        panic!("a message exceeds MAX_BODY_BYTES")
    };
    let checksum = CRC.checksum(&body[..length]);
    body[length..length + CHECKSUM_BYTES].copy_from_slice(&checksum.to_le_bytes());
    // The leading zero terminates any incomplete frame that precedes this one.
    let mut frame = Frame::new();
    frame
        .resize(
            cobs::max_encoding_length(length + CHECKSUM_BYTES) + DELIMITER_BYTES,
            0,
        )
        .ok();
    let encoded_length = cobs::encode(&body[..length + CHECKSUM_BYTES], &mut frame[1..]);
    frame.truncate(encoded_length + DELIMITER_BYTES);
    frame
}

/// Finds messages in a stream of bytes, in constant memory whatever arrives.
#[derive(Debug, Default)]
pub struct Decoder {
    /// The bytes received since the last delimiter.
    partial_frame: Frame,
}

impl Decoder {
    /// Consumes `input` up to the end of the next frame, and returns that frame's message or error.
    /// If no frame ends in `input`, consumes all of it and returns `None`.
    // Inlining would leave two messages on its caller's stack.
    #[inline(never)]
    pub fn decode_next<T: DeserializeOwned>(
        &mut self,
        input: &mut &[u8],
    ) -> Option<Result<T, DecodeError>> {
        while let Some((&byte, rest)) = input.split_first() {
            *input = rest;
            if byte != 0 {
                // An overlong frame loses its tail here, and so fails its checksum.
                self.partial_frame.push(byte).ok();
            } else if !self.partial_frame.is_empty() {
                let message = decode_frame(&mut self.partial_frame);
                self.partial_frame.clear();
                return Some(message);
            }
        }
        None
    }
}

/// Decodes the `bytes` between two delimiters in place, and verifies their checksum and version.
fn decode_frame<T: DeserializeOwned>(bytes: &mut [u8]) -> Result<T, DecodeError> {
    let length = cobs::decode_in_place(bytes).map_err(|_| DecodeError::Corrupt)?;
    let (body, checksum) = bytes[..length]
        .split_last_chunk()
        .ok_or(DecodeError::Corrupt)?;
    if CRC.checksum(body) != u32::from_le_bytes(*checksum) {
        return Err(DecodeError::Corrupt);
    }
    match body.split_first() {
        Some((&VERSION, message)) => {
            postcard::from_bytes(message).map_err(|_| DecodeError::Corrupt)
        }
        Some((&version, _)) => Err(DecodeError::VersionMismatch(version)),
        None => Err(DecodeError::Corrupt),
    }
}
