//! Operands in a core's own memories: addresses, access patterns and scalars.

use std::fmt;

use crate::Geometry;
use crate::field::{Bytes, Field, Kind, Number, Value, get, put};

/// The bit of an address that makes its operand indirect.
pub(crate) const INDIRECT: u32 = 1 << 29;
const SHAPE_REGISTER: u32 = 1 << 30;
/// The bit of an address that takes it from a register.
pub(crate) const REGISTER: u32 = 1 << 31;

/// One of a core's two memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// The state buffer.
    Sbuf,
    /// The partial-sum buffer.
    Psum,
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Sbuf => "SBUF",
            Self::Psum => "PSUM",
        })
    }
}

/// A byte of SBUF or PSUM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// Which memory.
    pub space: Space,
    /// The partition.
    pub partition: u32,
    /// Bytes from the start of the partition.
    pub offset: u32,
}

impl Geometry {
    /// Where an address points, or `None` if it has mode bits or lies outside both memories' windows. The offset
    /// can still lie in the hole above a partition's storage.
    #[inline]
    pub fn locate(&self, address: u32) -> Option<Location> {
        let space = if address < self.psum_base { Space::Sbuf } else { Space::Psum };
        let (base, stride) = self.window(space)?;
        let (partition, offset) = ((address - base) >> stride.trailing_zeros(), (address - base) & (stride - 1));
        (partition < self.partitions).then_some(Location { space, partition, offset })
    }

    /// The address of a location, if it has one.
    pub fn address(&self, Location { space, partition, offset }: Location) -> Option<u32> {
        let (base, stride) = self.window(space)?;
        (partition < self.partitions && offset < stride).then(|| base + partition * stride + offset)
    }

    /// Bytes of storage in each partition of a memory.
    #[inline]
    pub fn partition_bytes(&self, space: Space) -> u32 {
        match space {
            Space::Sbuf => self.sbuf_bytes,
            Space::Psum => self.psum_bytes,
        }
    }

    #[inline]
    fn window(&self, space: Space) -> Option<(u32, u32)> {
        match space {
            Space::Sbuf => Some((0, self.sbuf_stride)),
            Space::Psum => (self.psum_bytes > 0).then_some((self.psum_base, self.psum_stride)),
        }
    }
}

/// Where the address of an operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// The instruction holds it.
    Immediate(u32),
    /// This register of the issuing engine holds it.
    Register(u8),
    /// The register bit is set, and so are bits that must then be zero.
    Malformed,
}

impl Addressing {
    /// Decodes an address word, whatever its indirect and shape bits say.
    #[inline]
    pub fn of(word: u32) -> Self {
        let low = word & (INDIRECT - 1);
        match word & REGISTER {
            0 => Self::Immediate(low),
            _ => u8::try_from(low).map_or(Self::Malformed, Self::Register),
        }
    }
}

/// A walk over the free axis of a run of partitions. Dimension 0 varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern<const N: usize> {
    /// The first element visited, with the mode in the top three bits.
    pub address: u32,
    /// The step of each dimension, in elements.
    pub steps: [i16; N],
    /// The length of each dimension.
    pub counts: [u16; N],
}

/// An operand that gathers or scatters through a list of indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Indirect {
    /// Where the list is.
    pub index: Addressing,
    /// The address that the indices count from.
    pub data: u32,
    /// The number of indices.
    pub count: u16,
}

impl<const N: usize> Pattern<N> {
    /// Where the address comes from; for an indirect operand, that of its index list.
    #[inline]
    pub fn addressing(&self) -> Addressing {
        Addressing::of(self.address)
    }

    /// Whether the steps and counts come from a shape register.
    #[inline]
    pub fn uses_shape_register(&self) -> bool {
        self.address & SHAPE_REGISTER != 0
    }

    /// Whether the operand is marked as indirect.
    #[inline]
    pub fn is_indirect(&self) -> bool {
        self.address & INDIRECT != 0
    }

    /// The indirect form, if the operand is marked so, has room for it and leaves its other bytes zero.
    pub fn indirect(&self) -> Option<Indirect> {
        let mut words = self.steps.iter().map(|&step| step as u16).chain(self.counts);
        let data = u32::from(words.next()?) | u32::from(words.next()?) << 16;
        let form = Indirect { index: self.addressing(), data, count: words.next()? };
        (self.is_indirect() && !self.uses_shape_register() && words.all(|word| word == 0)).then_some(form)
    }

    /// The number of elements visited in each partition.
    #[inline]
    pub fn elements(&self) -> u64 {
        self.counts.iter().map(|&count| u64::from(count)).product()
    }
}

impl<const N: usize> Value for Pattern<N> {
    const BITS: u32 = 32 + 32 * N as u32;
    const KIND: Kind = Kind::Pattern(N);

    #[inline(always)]
    fn read(bytes: &Bytes, field: &Field) -> Self {
        Self { address: get(bytes, field, 0), steps: get(bytes, field, 4), counts: get(bytes, field, 4 + 2 * N) }
    }

    #[inline(always)]
    fn write(self, bytes: &mut Bytes, field: &Field) {
        put(bytes, field, 0, self.address);
        put(bytes, field, 4, self.steps);
        put(bytes, field, 4 + 2 * N, self.counts);
    }
}

/// The data and the scales of a microscaled (MX) operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MxPattern {
    /// In the indirect form, the address word of the index list.
    pub index: Option<u32>,
    /// The address word of the data.
    pub data: u32,
    /// The address word of the scales.
    pub scale: u32,
    /// Values in each partition: four for each quad, or for each index.
    pub count: u16,
    /// The direction, 1 or -1; 0 in the indirect form.
    pub step: i8,
    /// The first partition of the scales within each quadrant.
    pub scale_partition: u8,
}

impl Value for MxPattern {
    const BITS: u32 = 128;
    const KIND: Kind = Kind::Mx;

    fn read(bytes: &Bytes, field: &Field) -> Self {
        let first: u32 = get(bytes, field, 0);
        let index = (first & INDIRECT != 0).then_some(first);
        let start = if index.is_some() { 4 } else { 0 };
        Self {
            index,
            data: get(bytes, field, start),
            scale: get(bytes, field, start + 4),
            count: get(bytes, field, start + 8),
            step: if index.is_some() { 0 } else { get(bytes, field, 10) },
            scale_partition: get(bytes, field, start + 11),
        }
    }

    fn write(self, bytes: &mut Bytes, field: &Field) {
        let start = if self.index.is_some() { 4 } else { 0 };
        put(bytes, field, 0, self.index.unwrap_or(0) | INDIRECT);
        put(bytes, field, start, [self.data, self.scale]);
        put(bytes, field, start + 8, self.count);
        put(bytes, field, start + 10, self.step);
        put(bytes, field, start + 11, self.scale_partition);
    }
}

/// A scalar operand: one value for all lanes, or a pointer to one value for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scalar<T = u32> {
    /// 0 inline, 1 pointer, 2 register, also where the instruction's own byte has the first two exchanged.
    pub source: u8,
    /// The value's bits, an address or a register's number.
    pub slot: T,
}

/// What a scalar operand says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarForm<T = u32> {
    /// The bits of the value.
    Inline(T),
    /// The address word of one value for each lane.
    Pointer(u32),
    /// The register that holds such an address.
    Register(u8),
    /// A source byte without a known meaning.
    Unknown(u8),
}

impl<T: Copy + Into<u64>> Scalar<T> {
    /// What it says.
    #[inline]
    pub fn form(&self) -> ScalarForm<T> {
        match self.source {
            0 => ScalarForm::Inline(self.slot),
            1 => ScalarForm::Pointer(self.slot.into() as u32),
            2 => ScalarForm::Register(self.slot.into() as u8),
            other => ScalarForm::Unknown(other),
        }
    }
}

/// Converts between a scalar's source and the byte that this field has for it.
#[inline(always)]
fn exchanged(source: u8, field: &Field) -> u8 {
    if source < 2 { source ^ u8::from(field.exchanged) } else { source }
}

impl<T: Value> Value for Scalar<T> {
    const BITS: u32 = T::BITS;
    const KIND: Kind = Kind::Scalar(Number::Float);

    #[inline(always)]
    fn read(bytes: &Bytes, field: &Field) -> Self {
        Self { source: exchanged(field.parts[0].get(bytes) as u8, field), slot: T::read(bytes, field) }
    }

    #[inline(always)]
    fn write(self, bytes: &mut Bytes, field: &Field) {
        field.parts[0].set(bytes, exchanged(self.source, field).into());
        self.slot.write(bytes, field);
    }
}
