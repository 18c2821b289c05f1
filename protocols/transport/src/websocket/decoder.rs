//! Strips a client's frames down to their data, in place (RFC 6455, section 5).

use std::io::Cursor;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};

use super::Framing;

const MAX_HEADER_BYTES: usize = 14;
const MAX_CONTROL_BYTES: u64 = 125;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Closed,
    Violation(&'static str),
}

/// A frame whose header has been read.
struct Frame {
    opcode: OpCode,
    /// Rotated so that it starts at the next byte.
    mask: [u8; 4],
    remaining_bytes: u64,
}

pub(super) struct Decoder {
    framing: Framing,
    /// What has come of a header, or of a control frame's payload.
    partial: Vec<u8>,
    frame: Option<Frame>,
    in_fragmented_message: bool,
    /// The payload of the latest ping that has no answer yet.
    pub ping: Option<Vec<u8>>,
    pub end: Option<End>,
}

impl Decoder {
    pub fn new(framing: Framing) -> Self {
        let partial = Vec::new();
        Self { framing, partial, frame: None, in_fragmented_message: false, ping: None, end: None }
    }

    /// Moves the data in `bytes` to its start, unmasked, and returns the data's length.
    pub fn decode(&mut self, bytes: &mut [u8]) -> usize {
        let (mut read, mut written) = (0, 0);
        while self.end.is_none() {
            let Some(frame) = &mut self.frame else {
                match self.read_header(&bytes[read..]) {
                    Ok(Some(length)) => read += length,
                    Ok(None) => break,
                    Err(cause) => self.end = Some(End::Violation(cause)),
                }
                continue;
            };
            let length = frame.remaining_bytes.min((bytes.len() - read) as u64) as usize;
            let payload = read..read + length;
            unmask(&mut bytes[payload.clone()], &mut frame.mask);
            frame.remaining_bytes -= length as u64;
            read += length;
            if let OpCode::Data(_) = frame.opcode {
                bytes.copy_within(payload, written);
                written += length;
            } else {
                self.partial.extend_from_slice(&bytes[payload]);
            }
            match frame.opcode {
                _ if frame.remaining_bytes > 0 => break,
                OpCode::Control(Control::Ping) => self.ping = Some(self.partial.clone()),
                OpCode::Control(Control::Close) => self.end = Some(End::Closed),
                _ => {}
            }
            self.partial.clear();
            self.frame = None;
        }
        written
    }

    /// How many of `bytes` completed a header, or `None` if they were too few.
    fn read_header(&mut self, bytes: &[u8]) -> Result<Option<usize>, &'static str> {
        let earlier = self.partial.len();
        self.partial.extend_from_slice(&bytes[..bytes.len().min(MAX_HEADER_BYTES - earlier)]);
        let mut cursor = Cursor::new(&self.partial);
        let parsed = FrameHeader::parse(&mut cursor).or(Err("unknown kind of WebSocket frame"))?;
        let Some((header, remaining_bytes)) = parsed else { return Ok(None) };
        let length = cursor.position() as usize - earlier;
        self.partial.clear();

        self.check(&header, remaining_bytes)?;
        let mask = header.mask.ok_or("unmasked WebSocket frame")?;
        if let OpCode::Data(_) = header.opcode {
            self.in_fragmented_message = !header.is_final;
        }
        self.frame = Some(Frame { opcode: header.opcode, mask, remaining_bytes });
        Ok(Some(length))
    }

    fn check(&self, header: &FrameHeader, length: u64) -> Result<(), &'static str> {
        match header.opcode {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => {
                Err("WebSocket frame with a reserved bit set")
            }
            OpCode::Control(_) if !header.is_final || length > MAX_CONTROL_BYTES => {
                Err("fragmented or overlong WebSocket control frame")
            }
            OpCode::Data(Data::Text) if self.framing == Framing::Binary => {
                Err("WebSocket text frame in a binary protocol")
            }
            OpCode::Data(kind) if (kind == Data::Continue) != self.in_fragmented_message => {
                Err("WebSocket fragment out of order")
            }
            _ => Ok(()),
        }
    }
}

fn unmask(payload: &mut [u8], mask: &mut [u8; 4]) {
    let (words, rest) = payload.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(*mask).for_each(|(byte, mask)| *byte ^= mask);
    mask.rotate_left(rest.len());
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use tungstenite::protocol::frame::Frame as WholeFrame;

    use super::*;

    fn masked(mut frame: WholeFrame, rng: &mut Rng) -> Vec<u8> {
        frame.header_mut().mask = Some(rng.u32(..).to_le_bytes());
        let mut wire = Vec::new();
        frame.format(&mut wire).unwrap();
        wire
    }

    /// Fragmented messages of every length encoding with pings between, and their data.
    fn conversation(rng: &mut Rng) -> (Vec<u8>, Vec<u8>) {
        let (mut wire, mut data, mut kind) = (Vec::new(), Vec::new(), Data::Binary);
        for _ in 0..8 {
            let mut payload = vec![0; rng.choice([0, 1, 6, 125, 126, 127, 300, 65_537]).unwrap()];
            rng.fill(&mut payload);
            data.extend(&payload);
            let is_final = rng.bool();
            wire.extend(masked(WholeFrame::message(payload, OpCode::Data(kind), is_final), rng));
            wire.extend(masked(WholeFrame::ping(&b"there?"[..]), rng));
            kind = if is_final { Data::Binary } else { Data::Continue };
        }
        (wire, data)
    }

    fn decode_in_pieces(mut wire: &mut [u8], rng: &mut Rng) -> (Vec<u8>, Decoder) {
        let (mut decoder, mut data) = (Decoder::new(Framing::Binary), Vec::new());
        while !wire.is_empty() {
            let length = rng.choice([1, 2, 3, 5, 20, 1_000]).unwrap().min(wire.len());
            let piece = wire.split_off_mut(..length).unwrap();
            let length = decoder.decode(piece);
            data.extend(&piece[..length]);
            assert!(decoder.partial.len() <= MAX_CONTROL_BYTES as usize);
        }
        (data, decoder)
    }

    #[test]
    fn data_comes_out_whole_however_it_is_framed_and_split() {
        for seed in 0..100 {
            let rng = &mut Rng::with_seed(seed);
            let (mut wire, expected) = conversation(rng);
            wire.extend(masked(WholeFrame::close(None), rng));
            wire.extend(b"ignored after the close");
            let (data, decoder) = decode_in_pieces(&mut wire, rng);
            assert!(data == expected, "seed {seed}");
            assert_eq!(decoder.ping.as_deref(), Some(&b"there?"[..]), "seed {seed}");
            assert_eq!(decoder.end, Some(End::Closed), "seed {seed}");
        }
    }

    #[test]
    fn garbage_loses_nothing_that_came_before_it() {
        for seed in 0..2_000 {
            let rng = &mut Rng::with_seed(seed);
            let first = WholeFrame::message(&b"first"[..], OpCode::Data(Data::Binary), true);
            let mut wire = masked(first, rng);
            wire.extend((0..200).map(|_| rng.u8(..) & rng.choice([0xff, 0x8b, 0x83]).unwrap()));
            assert!(decode_in_pieces(&mut wire, rng).0.starts_with(b"first"), "seed {seed}");
        }
    }

    #[test]
    fn violations_are_named() {
        let cases: [(&[u8], &str); 8] = [
            (b"\x82\x00", "unmasked"),
            (b"\x83\x80mask", "unknown kind"),
            (b"\xc2\x80mask", "reserved bit"),
            (b"\x81\x80mask", "text frame"),
            (b"\x09\x80mask", "control frame"),
            (b"\x89\xfe\x00\x7emask", "control frame"),
            (b"\x80\x80mask", "out of order"),
            (b"\x02\x80mask\x82\x80mask", "out of order"),
        ];
        for (wire, expected) in cases {
            let mut decoder = Decoder::new(Framing::Binary);
            decoder.decode(&mut wire.to_vec());
            let end = decoder.end;
            assert!(matches!(end, Some(End::Violation(c)) if c.contains(expected)), "{end:?}");
        }
    }
}
