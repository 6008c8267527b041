//! Assembly text: one line for each instruction, a mnemonic and then `name=value` operands.
//!
//! Both directions work on an instruction's bytes, led by the descriptions of its fields.

mod cursor;
mod events;
mod memory;
mod nested;
mod number;
mod parse;
mod print;
mod symbol;

use std::fmt;

pub use cursor::ParseError;

use crate::field::{Bytes, Field, Kind, Number, Span, at};
use crate::{Dtype, Generation, Instruction, Symbols};

/// The mnemonic for any 64 bytes, and its one operand.
const RAW: &str = "raw";
const RAW_BYTES: Field = at(0).shown_as(Kind::Bytes).required().of::<Bytes>("bytes", "The whole instruction");
/// The operand with the bits that no field explains.
const STRAY: &str = "stray";
/// The operand that gives all of an instruction's tensor types at once.
const ALL_TYPES: &str = "dtype";

/// What the text of an instruction depends on, besides its bytes.
#[derive(Clone, Copy)]
struct Syntax<'a> {
    generation: Generation,
    symbols: &'a dyn Symbols,
}

impl Instruction {
    /// Its line of assembly text, which [`Self::parse`] turns back into the same bytes.
    pub fn display<'a>(&'a self, generation: Generation, symbols: &'a dyn Symbols) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| Syntax { generation, symbols }.print(f, self))
    }

    /// Reads one instruction, without label or comment.
    ///
    /// ```
    /// use hadal_isa::{Generation, Instruction, Op};
    ///
    /// let line = "memset dst=sbuf+0x100[512] value=1.0 dtype=bf16 update=s5+1";
    /// let memset = Instruction::parse(Generation::Cayman, line, &())?;
    /// assert!(matches!(memset.op, Op::Memset(operands) if operands.value == 0x3f80));
    /// assert_eq!(memset.display(Generation::Cayman, &()).to_string(), line);
    /// # Ok::<(), hadal_isa::ParseError>(())
    /// ```
    pub fn parse(generation: Generation, line: &str, symbols: &dyn Symbols) -> Result<Self, ParseError> {
        let (bytes, form) = Syntax { generation, symbols }.parse(line)?;
        Ok(Self::decode_after(generation, form.and_then(|form| form.after), &bytes))
    }
}

impl Field {
    /// The text of the value that the field has when a line leaves it out, unless that is zero or nothing.
    pub fn default_text(&self) -> Option<String> {
        let mut bytes = [0; 64];
        self.write_default(&mut bytes);
        let syntax = Syntax { generation: Generation::Sunda, symbols: &() };
        let text = fmt::from_fn(|f| syntax.print_value(f, self, &bytes));
        (self.default != 0 && !self.required).then(|| text.to_string())
    }

    /// The names that a coded field can take.
    pub fn choices(&self) -> Vec<String> {
        let Kind::Code(names) = self.kind else { return Vec::new() };
        let mut codes: Vec<u8> = names.0.iter().map(|(code, _)| *code).collect();
        codes.dedup();
        codes.into_iter().filter(|&code| u64::from(code) <= self.span.max()).map(|code| names.show(code)).collect()
    }

    pub(crate) fn write_default(&self, bytes: &mut Bytes) {
        if self.exchanged {
            self.parts[0].set(bytes, 1);
        }
        if self.default != 0 && self.span.bits <= 64 && !matches!(self.kind, Kind::Pattern(_)) {
            (0..self.items).for_each(|item| self.span.nth(item).set(bytes, self.default));
        }
    }

    /// Whether two instructions agree in this field.
    fn agrees(&self, one: &Bytes, other: &Bytes) -> bool {
        let same = |span: Span| match span.bits {
            1..8 => span.get(one) == span.get(other),
            bits => one[span.byte..][..bits as usize / 8] == other[span.byte..][..bits as usize / 8],
        };
        same(Span { bits: self.width(), ..self.span }) && self.parts.into_iter().all(same)
    }

    /// Whether the meaning of its text depends on another field.
    fn is_typed(&self) -> bool {
        use Number::{OfOperation, OfType};
        matches!(
            self.kind,
            Kind::Data(_) | Kind::Number(OfType(_) | OfOperation(_)) | Kind::Scalar(OfType(_) | OfOperation(_))
        )
    }

    /// The data of a load or a store as a plain list: of immediates of the type in `dtype`, or of registers.
    fn data_list(&self, immediate: bool, dtype: Span, bytes: &Bytes) -> Self {
        let (kind, bits) = match Dtype(dtype.get(bytes) as u8).bits() {
            _ if !immediate => (Kind::Symbol(crate::Symbol::Register), 8),
            bits => (Kind::Number(Number::OfType(dtype)), bits.unwrap_or(8).max(8)),
        };
        let mut list = *self;
        (list.kind, list.span.bits, list.items) = (kind, bits, (self.span.bits / bits) as usize);
        list
    }
}
