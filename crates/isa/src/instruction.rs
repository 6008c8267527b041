//! Decoding and encoding.

use crate::field::{Bytes, Value};
use crate::form::{Frame, LENGTH, LONE_WAIT, UPDATE, WAIT};
use crate::{Events, Generation, Op, Update, Wait};

/// In byte 2.
const BREAKPOINT_BIT: u8 = 0x80;

/// The first byte after an events block.
const OPERANDS: usize = 12;

/// One decoded 64-byte instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Instruction {
    /// The wait and the update; empty where the instruction has none.
    pub events: Events,
    /// The operation and its operands.
    pub op: Op,
    /// Byte 2 of the header: when to emit notifications, and in bit 7 a breakpoint.
    pub debug: u8,
    /// Byte 3 of the header, which goes into the trace.
    pub debug_hint: u8,
}

/// An instruction that the table does not wholly explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw {
    bytes: Bytes,
    stray: Option<u8>,
    /// The opcode of the slot before, if that chose the row.
    after: Option<u8>,
}

impl Raw {
    /// The whole instruction.
    pub fn bytes(&self) -> &[u8; 64] {
        &self.bytes
    }

    /// The first byte with a bit that no field explains; `None` if it is the opcode that is not in the table.
    pub fn stray_byte(&self) -> Option<usize> {
        self.stray.map(usize::from)
    }
}

/// The parts of an encoded instruction that has [an events block](crate::Form::has_events), read without decoding it.
#[derive(Clone, Copy, Debug)]
pub struct Parts<'a>(pub &'a [u8; 64]);

impl<'a> Parts<'a> {
    /// Its wait and its update.
    #[inline]
    pub fn events(self) -> Events {
        events(Wait::read(self.0, &WAIT), Update::read(self.0, &UPDATE))
    }

    /// Whether the header asks for a stop before it.
    #[inline]
    pub fn has_breakpoint(self) -> bool {
        self.0[2] & BREAKPOINT_BIT != 0
    }

    /// The bytes that decide its [`Op`]: the opcode with the length, and the operands.
    #[inline]
    pub fn operation(self) -> ([u8; 2], &'a [u8]) {
        ([self.0[0], self.0[1]], &self.0[OPERANDS..])
    }
}

#[inline]
fn events(wait: Wait, update: Update) -> Events {
    Events {
        wait_mode: wait.mode,
        wait_index: wait.index,
        update_mode: update.mode,
        update_index: update.index,
        value: wait.value,
    }
}

impl Instruction {
    /// The size of every instruction in bytes.
    pub const SIZE: usize = 64;

    /// An instruction that asks for no notifications and no breakpoint.
    pub fn new(op: Op, events: Events) -> Self {
        Self { events, op, debug: 0, debug_hint: 0 }
    }

    /// Decodes any 64 bytes. What the table does not explain becomes [`Op::Raw`], so that [`Self::encode`] always
    /// gives the same bytes back. Within a stream use [`Self::decode_at`], since an extension depends on its place.
    pub fn decode(generation: Generation, bytes: &[u8; 64]) -> Self {
        Self::decode_after(generation, None, bytes)
    }

    /// Decodes one slot of a stream. The opcode before an extension decides which layout it has.
    ///
    /// # Panics
    /// If the stream has no such slot.
    #[inline]
    pub fn decode_at(generation: Generation, stream: &[[u8; 64]], index: usize) -> Self {
        Self::decode_after(generation, index.checked_sub(1).map(|before| stream[before][0]), &stream[index])
    }

    pub(crate) fn decode_after(generation: Generation, preceding: Option<u8>, bytes: &Bytes) -> Self {
        let Some(known) = Self::explained(generation, preceding, bytes) else {
            let op = Op::Raw(Raw { bytes: *bytes, stray: None, after: None });
            return Self { events: Events::default(), op, debug: 0, debug_hint: 0 };
        };
        let explained = known.encode();
        if explained == *bytes {
            return known;
        }
        let stray = (0..64).find(|&byte| explained[usize::from(byte)] != bytes[usize::from(byte)]);
        Self { op: Op::Raw(Raw { bytes: *bytes, stray, after: known.preceding() }), ..known }
    }

    /// The opcode that must come before its bytes for them to decode as this.
    pub(crate) fn preceding(&self) -> Option<u8> {
        match &self.op {
            Op::Raw(raw) => raw.after,
            op => op.form()?.after,
        }
    }

    /// What the table explains of these bytes.
    #[inline]
    pub(crate) fn explained(generation: Generation, preceding: Option<u8>, bytes: &Bytes) -> Option<Self> {
        let op = Op::read(generation, preceding, bytes)?;
        let (wait, update) = match op.form()?.frame {
            Frame::Standard => (Wait::read(bytes, &WAIT), Update::read(bytes, &UPDATE)),
            Frame::WaitOnly => (Wait::read(bytes, &LONE_WAIT), Update::default()),
            Frame::Bare => return Some(Self { events: Events::default(), op, debug: 0, debug_hint: 0 }),
        };
        Some(Self { events: events(wait, update), op, debug: bytes[2], debug_hint: bytes[3] })
    }

    /// The instruction's bytes.
    pub fn encode(&self) -> [u8; 64] {
        let mut bytes = [0; 64];
        if let Some(form) = self.op.form() {
            bytes[..4].copy_from_slice(&[form.opcode, LENGTH, self.debug, self.debug_hint]);
            match form.frame {
                Frame::Standard => {
                    self.events.wait().write(&mut bytes, &WAIT);
                    self.events.update().write(&mut bytes, &UPDATE);
                }
                Frame::WaitOnly => self.events.wait().write(&mut bytes, &LONE_WAIT),
                Frame::Bare => bytes[1..4].fill(0),
            }
        }
        self.op.write(&mut bytes);
        bytes
    }

    /// Byte 0.
    #[inline]
    pub fn opcode(&self) -> u8 {
        match &self.op {
            Op::Raw(raw) => raw.bytes[0],
            op => op.form().map_or(0, |form| form.opcode),
        }
    }

    /// Whether the header asks for a stop before this instruction.
    #[inline]
    pub fn has_breakpoint(&self) -> bool {
        self.debug & BREAKPOINT_BIT != 0
    }
}
