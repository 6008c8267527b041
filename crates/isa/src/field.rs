//! Where a field lies in an instruction, and how it is read, written and shown.

use crate::codes::Names;
use crate::{Dtype, Symbol};

/// The bytes of one instruction.
pub(crate) type Bytes = [u8; 64];

/// A run of bits: whole bytes, or part of one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub byte: usize,
    pub shift: u32,
    pub bits: u32,
}

impl Span {
    pub const fn bytes(byte: usize, count: u32) -> Self {
        Self { byte, shift: 0, bits: 8 * count }
    }

    /// The largest value that fits.
    #[inline]
    pub const fn max(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The `index`th of a row of spans like this one.
    #[inline]
    pub const fn nth(self, index: usize) -> Self {
        Self { byte: self.byte + index * (self.bits as usize / 8), ..self }
    }

    #[inline]
    pub fn get(self, bytes: &Bytes) -> u64 {
        let (mut word, length) = ([0; 8], self.bits.div_ceil(8) as usize);
        word[..length].copy_from_slice(&bytes[self.byte..][..length]);
        u64::from_le_bytes(word) >> self.shift & self.max()
    }

    #[inline]
    pub fn set(self, bytes: &mut Bytes, value: u64) {
        if self.bits < 8 {
            let mask = (self.max() as u8) << self.shift;
            bytes[self.byte] = bytes[self.byte] & !mask | (value as u8) << self.shift & mask;
        } else {
            let length = self.bits as usize / 8;
            bytes[self.byte..][..length].copy_from_slice(&value.to_le_bytes()[..length]);
        }
    }
}

/// How the bits of an immediate are written as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    Unsigned,
    Hex,
    Signed,
    Float,
    /// As the data type in another field says.
    OfType(Span),
    /// As an integer or a float, whichever the ALU operation in another field takes.
    OfOperation(Span),
}

/// What a field holds, which decides its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Flag,
    Number(Number),
    Code(&'static Names),
    Symbol(Symbol),
    /// An on-chip address, whose text leaves out these mode bits.
    Address(u32),
    /// A pattern of this many dimensions.
    Pattern(usize),
    Ramp,
    Scalar(Number),
    Mx,
    DeviceAddress,
    VariableAddress,
    DmaSide,
    CollectiveSide,
    Bound,
    /// Registers, or elements of the data type in this field.
    Data(Span),
    Name,
    Bytes,
    Wait,
    Update,
}

/// A link from a field to another, which the text can then leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    None,
    /// Writing this field gives the other one this value.
    Implies(Span, u64),
    /// The other field is the length of this list.
    Counted(Span),
    /// The other field is the number of elements in this pattern.
    Elements(Span),
}

/// One field of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub(crate) name: &'static str,
    pub(crate) meaning: &'static str,
    pub(crate) kind: Kind,
    /// The field, or the first item of a list.
    pub(crate) span: Span,
    pub(crate) items: usize,
    /// A scalar's source byte; the index and value of a wait or an update.
    pub(crate) parts: [Span; 2],
    /// The value when the text has none. For a pattern, the step of an unused dimension.
    pub(crate) default: u64,
    /// A scalar whose source byte has 1 for inline and 0 for a pointer.
    pub(crate) exchanged: bool,
    pub(crate) required: bool,
    /// Set by the text's `dtype`, like the other tensor types of its instruction.
    pub(crate) tensor_type: bool,
    pub(crate) link: Link,
    /// The only values that real programs have confirmed, where that is not all that its kind allows.
    pub(crate) confirmed: Option<&'static [u8]>,
    /// Overrides the kind that the field's Rust type has.
    shown_as: Option<Kind>,
}

/// The bits of 1.0 in fp32.
pub(crate) const ONE: u64 = 1f32.to_bits() as u64;

const ABSENT: Span = Span::bytes(0, 0);

/// A field that starts at this byte and is as wide as its type.
pub(crate) const fn at(byte: usize) -> Field {
    Field {
        name: "",
        meaning: "",
        kind: Kind::Flag,
        span: Span::bytes(byte, 0),
        items: 1,
        parts: [ABSENT; 2],
        default: 0,
        exchanged: false,
        required: false,
        tensor_type: false,
        link: Link::None,
        confirmed: None,
        shown_as: None,
    }
}

/// The data type of a tensor operand.
pub(crate) const fn dtype(byte: usize) -> Field {
    Field { tensor_type: true, ..at(byte).or_type(Dtype::FP32) }
}

/// A count of partitions, rows or columns.
pub(crate) const fn lanes(byte: usize) -> Field {
    at(byte).or(128)
}

/// A tensor operand of an engine other than PE, where an unused dimension has step 1.
pub(crate) const fn tensor(byte: usize) -> Field {
    at(byte).or(1).required()
}

/// The number of one of the engine's registers.
pub(crate) const fn register(byte: usize) -> Field {
    at(byte).symbol(Symbol::Register)
}

/// The number of a semaphore.
pub(crate) const fn semaphore(byte: usize) -> Field {
    at(byte).symbol(Symbol::Semaphore)
}

/// An fp32 scalar: its slot and its source byte.
pub(crate) const fn scalar(slot: usize, source: usize) -> Field {
    at(slot).part(0, Span::bytes(source, 1))
}

/// A wait or an update: its mode, its index and its value.
pub(crate) const fn event(mode: usize, index: usize, value: usize) -> Field {
    at(mode).part(0, Span::bytes(index, 1)).part(1, Span::bytes(value, 4))
}

impl Field {
    pub(crate) const fn bits(self, shift: u32, bits: u32) -> Self {
        Self { span: Span { shift, bits, ..self.span }, ..self }
    }

    pub(crate) const fn bit(self, shift: u32) -> Self {
        self.bits(shift, 1)
    }

    pub(crate) const fn low(self) -> Self {
        self.bits(0, 4)
    }

    pub(crate) const fn high(self) -> Self {
        self.bits(4, 4)
    }

    pub(crate) const fn or(self, default: u64) -> Self {
        Self { default, ..self }
    }

    pub(crate) const fn or_type(self, default: Dtype) -> Self {
        self.or(default.0 as u64)
    }

    /// No real program has confirmed another value than these.
    pub(crate) const fn confirmed(self, values: &'static [u8]) -> Self {
        Self { confirmed: Some(values), ..self }
    }

    /// No real program has confirmed another value than 0.
    pub(crate) const fn unconfirmed(self) -> Self {
        self.confirmed(&[0])
    }

    /// The type of a microscaled operand.
    pub(crate) const fn microscaled(self) -> Self {
        self.or_type(Dtype::E4M3).shown_as(Kind::Code(&Dtype::MX_NAMES))
    }

    pub(crate) const fn exchanged(self) -> Self {
        Self { exchanged: true, ..self }
    }

    pub(crate) const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub(crate) const fn optional(self) -> Self {
        Self { required: false, ..self }
    }

    pub(crate) const fn shown_as(self, kind: Kind) -> Self {
        Self { shown_as: Some(kind), ..self }
    }

    pub(crate) const fn hex(self) -> Self {
        self.shown_as(Kind::Number(Number::Hex))
    }

    pub(crate) const fn symbol(self, symbol: Symbol) -> Self {
        self.shown_as(Kind::Symbol(symbol))
    }

    pub(crate) const fn address(self) -> Self {
        self.shown_as(Kind::Address(0))
    }

    /// A number of the data type in this byte.
    pub(crate) const fn of_type(self, byte: usize) -> Self {
        self.shown_as(Kind::Number(Number::OfType(Span::bytes(byte, 1))))
    }

    /// A scalar whose inline value has the data type in this field.
    pub(crate) const fn scalar_of_type(self, dtype: Field) -> Self {
        self.shown_as(Kind::Scalar(Number::OfType(dtype.sized(8))))
    }

    /// A scalar for the ALU operation in this byte.
    pub(crate) const fn scalar_for(self, operation: usize) -> Self {
        self.shown_as(Kind::Scalar(Number::OfOperation(Span::bytes(operation, 1))))
    }

    pub(crate) const fn implies(self, flag: Field, value: bool) -> Self {
        Self { link: Link::Implies(flag.sized(1), value as u64), ..self }
    }

    pub(crate) const fn counted(self, byte: usize) -> Self {
        Self { link: Link::Counted(Span::bytes(byte, 1)), ..self }
    }

    pub(crate) const fn elements(self, byte: usize) -> Self {
        Self { link: Link::Elements(Span::bytes(byte, 4)), ..self }
    }

    pub(crate) const fn part(mut self, index: usize, span: Span) -> Self {
        self.parts[index] = span;
        self
    }

    /// Completes the description with what the field's name and Rust type say.
    pub(crate) const fn of<T: Value>(self, name: &'static str, meaning: &'static str) -> Self {
        let kind = match self.shown_as {
            Some(kind) => kind,
            None => T::KIND,
        };
        Self { name, meaning, kind, span: self.sized(T::BITS), items: T::ITEMS, ..self }
    }

    const fn sized(self, bits: u32) -> Span {
        if self.span.bits == 0 { Span { bits, ..self.span } } else { self.span }
    }

    /// Its name, in Rust and in assembly text.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it means.
    pub fn meaning(&self) -> &'static str {
        self.meaning
    }

    /// The byte where it starts.
    pub fn offset(&self) -> usize {
        self.span.byte
    }

    /// The bit of that byte where it starts.
    pub fn first_bit(&self) -> u32 {
        self.span.shift
    }

    /// Its width in bits, not counting bytes that lie apart, such as a scalar's source.
    pub fn width(&self) -> u32 {
        self.span.bits * self.items as u32
    }

    /// The offsets of its bytes that lie apart: a scalar's source, or the index and value of a wait.
    pub fn other_offsets(&self) -> impl Iterator<Item = usize> {
        self.parts.into_iter().filter(|part| part.bits > 0).map(|part| part.byte)
    }

    /// Whether assembly text must give it.
    pub fn is_required(&self) -> bool {
        self.required
    }
}

/// A Rust type that a field can have. A value may drop bits that have no meaning.
pub(crate) trait Value: Copy {
    const BITS: u32;
    const KIND: Kind;
    const ITEMS: usize = 1;

    fn read(bytes: &Bytes, field: &Field) -> Self;
    fn write(self, bytes: &mut Bytes, field: &Field);
}

/// Reads a value of a compound field from its byte `offset`.
#[inline(always)]
pub(crate) fn get<T: Value>(bytes: &Bytes, field: &Field, offset: usize) -> T {
    T::read(bytes, &at(field.span.byte + offset).of::<T>("", ""))
}

/// Writes a value of a compound field at its byte `offset`.
#[inline(always)]
pub(crate) fn put<T: Value>(bytes: &mut Bytes, field: &Field, offset: usize, value: T) {
    value.write(bytes, &at(field.span.byte + offset).of::<T>("", ""));
}

/// Makes a type that converts to and from an integer a field type.
macro_rules! word {
    ($type:ty, $bits:expr, $kind:expr, $from:expr, $into:expr) => {
        impl $crate::field::Value for $type {
            const BITS: u32 = $bits;
            const KIND: $crate::field::Kind = $kind;

            #[inline(always)]
            fn read(bytes: &$crate::field::Bytes, field: &$crate::field::Field) -> Self {
                $from(field.span.get(bytes))
            }

            #[inline(always)]
            fn write(self, bytes: &mut $crate::field::Bytes, field: &$crate::field::Field) {
                field.span.set(bytes, $into(self));
            }
        }
    };
}
pub(crate) use word;

macro_rules! integers {
    ($number:ident: $($type:ty),*) => {
        $(word!($type, <$type>::BITS, Kind::Number(Number::$number), |bits| bits as $type, |value| value as u64);)*
    };
}

integers!(Unsigned: u8, u16, u32, u64);
integers!(Signed: i8, i16, i32);
word!(bool, 1, Kind::Flag, |bits| bits != 0, u64::from);
word!(f32, 32, Kind::Number(Number::Float), |bits| f32::from_bits(bits as u32), |value: f32| value.to_bits().into());

impl<T: Value, const N: usize> Value for [T; N] {
    const BITS: u32 = T::BITS;
    const KIND: Kind = T::KIND;
    const ITEMS: usize = N;

    #[inline(always)]
    fn read(bytes: &Bytes, field: &Field) -> Self {
        let mut items = [get(bytes, field, 0); N];
        for (index, item) in items.iter_mut().enumerate() {
            *item = get(bytes, field, index * T::BITS as usize / 8);
        }
        items
    }

    #[inline(always)]
    fn write(self, bytes: &mut Bytes, field: &Field) {
        for (index, item) in self.into_iter().enumerate() {
            put(bytes, field, index * T::BITS as usize / 8, item);
        }
    }
}
