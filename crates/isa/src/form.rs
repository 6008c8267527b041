//! A row of the table, as tools and documents see it.

use std::fmt;

use crate::field::{Field, at, event};
use crate::table::FORMS;
use crate::{Generation, Nans, Overlap, Timing, Update, Wait};

/// The strongest evidence that the model of an instruction rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Basis {
    /// Published results from a device, matched bit for bit.
    Silicon,
    /// The bytes of real programs, as compiled or as loaded.
    Programs,
    /// AWS's documentation for the behaviour, and third-party notes for the layout.
    Documentation,
    /// Third-party notes only.
    Notes,
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Silicon => "silicon",
            Self::Programs => "real programs",
            Self::Documentation => "AWS documentation",
            Self::Notes => "third-party notes",
        })
    }
}

/// What stands between an instruction's opcode and its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// The header and the events block.
    Standard,
    /// The header and a wait.
    WaitOnly,
    /// Nothing.
    Bare,
}

impl Frame {
    pub fn fields(self) -> &'static [Field] {
        match self {
            Self::Standard => &[WAIT, UPDATE, BREAKPOINT, DEBUG, DEBUG_HINT],
            Self::WaitOnly => &[LONE_WAIT, BREAKPOINT, DEBUG, DEBUG_HINT],
            Self::Bare => &[],
        }
    }
}

/// Byte 1 of a header: the length in 32-bit words.
pub(crate) const LENGTH: u8 = 16;
pub(crate) const WAIT: Field = event(4, 5, 8).of::<Wait>("wait", "Holds the instruction back");
pub(crate) const LONE_WAIT: Field = event(9, 8, 4).of::<Wait>("wait", "Holds the instruction back");
pub(crate) const UPDATE: Field = event(6, 7, 8).of::<Update>("update", "Follows the instruction");
const BREAKPOINT: Field = at(2).bit(7).of::<bool>("breakpoint", "Stops the engine before the instruction");
const DEBUG: Field = at(2).bits(0, 7).of::<u8>("debug", "When the instruction emits notifications");
const DEBUG_HINT: Field = at(3).hex().of::<u8>("debug_hint", "Goes into the trace");

/// One row of the instruction table. Most opcodes have one; a few have a second for another layout.
#[derive(Debug, PartialEq, Eq)]
pub struct Form {
    pub(crate) opcode: u8,
    /// The opcode of the slot before, if the row applies only there.
    pub(crate) after: Option<u8>,
    pub(crate) mnemonic: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) basis: Basis,
    pub(crate) generations: u8,
    pub(crate) engines: u8,
    /// Engines, each with the only generations in which it has the instruction.
    pub(crate) late_engines: &'static [(u8, u8)],
    pub(crate) timing: Timing,
    pub(crate) nans: Nans,
    pub(crate) overlap: Overlap,
    pub(crate) frame: Frame,
    pub(crate) fields: &'static [Field],
}

impl Form {
    /// Whether its instructions have the usual block with a wait and an update.
    pub fn has_events(&self) -> bool {
        self.frame == Frame::Standard
    }

    /// Every row, in the order of the opcodes.
    pub fn all() -> &'static [Self] {
        FORMS
    }

    /// The rows of an opcode; none if it is not in the table.
    #[inline]
    pub fn of(opcode: u8) -> &'static [Self] {
        static STARTS: [u8; 257] = {
            let (mut starts, mut opcode, mut row) = ([0; 257], 0, 0);
            while opcode <= 256 {
                while row < FORMS.len() && (FORMS[row].opcode as usize) < opcode {
                    row += 1;
                }
                starts[opcode] = row as u8;
                opcode += 1;
            }
            starts
        };
        &FORMS[STARTS[usize::from(opcode)].into()..STARTS[usize::from(opcode) + 1].into()]
    }

    /// The row that a mnemonic means on a generation. Letter case and underscores do not matter.
    pub fn named(generation: Generation, mnemonic: &str) -> Option<&'static Self> {
        let mut rows = FORMS.iter().filter(|form| same_name(form.mnemonic, mnemonic));
        let first = rows.next()?;
        Some(if first.exists_on(generation) { first } else { rows.next().unwrap_or(first) })
    }

    /// Byte 0 of the instruction.
    pub fn opcode(&self) -> u8 {
        self.opcode
    }

    /// Its name in assembly text.
    pub fn mnemonic(&self) -> &'static str {
        self.mnemonic
    }

    /// What it does, in a line.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// What its model rests on.
    pub fn basis(&self) -> Basis {
        self.basis
    }

    /// How its time is worked out.
    #[inline]
    pub fn timing(&self) -> Timing {
        self.timing
    }

    /// How NaNs and infinities come to be in its results.
    pub fn nans(&self) -> Nans {
        self.nans
    }

    /// How it overlaps the other instructions of its engine.
    #[inline]
    pub fn overlap(&self) -> Overlap {
        self.overlap
    }

    /// Its fields, operands first, in the order in which they are printed.
    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + Clone + use<> {
        self.fields.iter().chain(self.frame.fields())
    }
}

/// The mnemonic of an opcode, if it is in the table.
pub fn opcode_name(opcode: u8) -> Option<&'static str> {
    Form::of(opcode).last().map(Form::mnemonic)
}

/// Whether two names are equal but for letter case and underscores.
pub(crate) fn same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
