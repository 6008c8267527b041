//! Operands in the device's address space, as DMA and the sequencer's loads and stores have them.

use std::fmt;

use crate::field::{Bytes, Field, Kind, Span, Value, get, put, word};

/// A 64-bit address, whose top byte selects its form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceAddress(pub u64);

/// What a [`DeviceAddress`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressForm {
    /// The address itself.
    Absolute(u64),
    /// The address is in these registers, low then high.
    Registers([u8; 2]),
    /// An offset into a variable.
    Variable(VariableAddress),
    /// An offset into the variable at a position of the program's address table.
    Table {
        /// The position in the table, which is not a variable's id.
        position: u16,
        /// The offset in bytes.
        offset: TableOffset,
    },
    /// A top byte without a known meaning, or bits set that the form does not use.
    Unknown,
}

/// Where the offset of a table address comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableOffset {
    /// The instruction holds it.
    Immediate(u32),
    /// This register holds it.
    Register(u8),
    /// These registers hold it, low then high.
    Registers([u8; 2]),
}

impl DeviceAddress {
    const SHAPE_REGISTER: u64 = 0x40 << 56;

    /// Whether the shape of this side comes from a shape register.
    pub fn uses_shape_register(self) -> bool {
        self.0 & Self::SHAPE_REGISTER != 0
    }

    /// What it says, whatever its shape bit.
    pub fn form(self) -> AddressForm {
        let bits = self.0 & !Self::SHAPE_REGISTER;
        let (low, pair, position) = (bits as u32, (bits as u16).to_le_bytes(), (bits >> 32) as u16);
        let form = match bits >> 56 {
            0x00 => AddressForm::Absolute(bits),
            0x10 => AddressForm::Variable(VariableAddress { variable: (bits >> 32) as u32 & 0xff_ffff, offset: low }),
            0x20 => AddressForm::Table { position, offset: TableOffset::Immediate(low) },
            0x28 => AddressForm::Table { position, offset: TableOffset::Register(pair[0]) },
            0x2c => AddressForm::Table { position, offset: TableOffset::Registers(pair) },
            0x80 => AddressForm::Registers(pair),
            _ => AddressForm::Unknown,
        };
        if Self::of(form) == Some(Self(bits)) { form } else { AddressForm::Unknown }
    }

    /// The address with this form, if its numbers fit.
    pub fn of(form: AddressForm) -> Option<Self> {
        let pair = |registers| u32::from(u16::from_le_bytes(registers));
        let (marker, middle, low): (u64, u32, u32) = match form {
            AddressForm::Absolute(address) => (0x00, (address >> 32) as u32, address as u32),
            AddressForm::Registers(registers) => (0x80, 0, pair(registers)),
            AddressForm::Variable(VariableAddress { variable, offset }) => (0x10, variable, offset),
            AddressForm::Table { position, offset } => match offset {
                TableOffset::Immediate(offset) => (0x20, position.into(), offset),
                TableOffset::Register(register) => (0x28, position.into(), register.into()),
                TableOffset::Registers(registers) => (0x2c, position.into(), pair(registers)),
            },
            AddressForm::Unknown => return None,
        };
        (middle < 1 << 24).then_some(Self(marker << 56 | u64::from(middle) << 32 | u64::from(low)))
    }
}

word!(DeviceAddress, 64, Kind::DeviceAddress, Self, |address: Self| address.0);

/// A byte of one of the program's variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VariableAddress {
    /// The variable's id.
    pub variable: u32,
    /// Bytes from its start.
    pub offset: u32,
}

word!(
    VariableAddress,
    64,
    Kind::VariableAddress,
    |bits: u64| Self { variable: bits as u32, offset: (bits >> 32) as u32 },
    |address: Self| u64::from(address.offset) << 32 | u64::from(address.variable)
);

/// One side of a generated transfer: runs of bytes, visited by two nested loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaSide {
    /// The first run.
    pub address: DeviceAddress,
    /// The steps in bytes, inner loop first.
    pub steps: [i32; 2],
    /// The counts, inner loop first.
    pub counts: [u16; 2],
    /// The length of a run as encoded; see [`Self::run_bytes`].
    pub run: u16,
}

impl DmaSide {
    /// The length of a run in bytes: an encoded 0 means 65,536.
    pub fn run_bytes(&self) -> u32 {
        if self.run == 0 { 1 << 16 } else { self.run.into() }
    }
}

impl Value for DmaSide {
    const BITS: u32 = 22 * 8;
    const KIND: Kind = Kind::DmaSide;

    #[inline(always)]
    fn read(bytes: &Bytes, field: &Field) -> Self {
        let (address, run) = (get(bytes, field, 0), get(bytes, field, 20));
        Self { address, steps: get(bytes, field, 8), counts: get(bytes, field, 16), run }
    }

    #[inline(always)]
    fn write(self, bytes: &mut Bytes, field: &Field) {
        put(bytes, field, 0, self.address);
        put(bytes, field, 8, self.steps);
        put(bytes, field, 16, self.counts);
        put(bytes, field, 20, self.run);
    }
}

/// An operand of a collective: elements, visited by two nested loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CollectiveSide {
    /// The first element, in the variable form.
    pub address: DeviceAddress,
    /// The steps in elements, inner loop first.
    pub steps: [i32; 2],
    /// The counts, inner loop first.
    pub counts: [u32; 2],
}

impl CollectiveSide {
    /// The number of elements visited.
    pub fn elements(&self) -> u64 {
        u64::from(self.counts[0]) * u64::from(self.counts[1])
    }
}

impl Value for CollectiveSide {
    const BITS: u32 = 24 * 8;
    const KIND: Kind = Kind::CollectiveSide;

    fn read(bytes: &Bytes, field: &Field) -> Self {
        Self { address: get(bytes, field, 0), steps: get(bytes, field, 8), counts: get(bytes, field, 16) }
    }

    fn write(self, bytes: &mut Bytes, field: &Field) {
        put(bytes, field, 0, self.address);
        put(bytes, field, 8, self.steps);
        put(bytes, field, 16, self.counts);
    }
}

/// How a side of a transfer is checked against a bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bound(pub u8);

impl Bound {
    /// Whether there is a check.
    pub fn is_enabled(self) -> bool {
        self.0 & 0x80 != 0
    }

    /// Whether what fails the check is skipped, with no error.
    pub fn skips(self) -> bool {
        self.0 & 0x40 != 0
    }

    /// The register that holds the bound.
    pub fn register(self) -> u8 {
        self.0 & 0x3f
    }
}

word!(Bound, 8, Kind::Bound, |bits| Self(bits as u8), |bound: Self| bound.0.into());

/// What the sequencer loads or stores: a register's number for each element, or the elements themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data {
    /// Whether the bytes are the elements themselves.
    pub immediate: bool,
    /// The numbers or the elements.
    pub bytes: [u8; 32],
}

impl Value for Data {
    const BITS: u32 = 256;
    const KIND: Kind = Kind::Data(Span::bytes(12, 1));

    fn read(bytes: &Bytes, field: &Field) -> Self {
        Self { immediate: field.parts[0].get(bytes) & 1 != 0, bytes: get(bytes, field, 0) }
    }

    fn write(self, bytes: &mut Bytes, field: &Field) {
        field.parts[0].set(bytes, self.immediate.into());
        put(bytes, field, 0, self.bytes);
    }
}

/// The name of a queue, a function or a table set, padded with zeros.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name<const N: usize>(pub [u8; N]);

impl<const N: usize> Name<N> {
    /// The bytes before the first zero.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..self.0.iter().position(|&byte| byte == 0).unwrap_or(N)]
    }
}

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(self.as_bytes()))
    }
}

impl<const N: usize> fmt::Debug for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\"", self.as_bytes().escape_ascii())
    }
}

impl<const N: usize> Value for Name<N> {
    const BITS: u32 = 8 * N as u32;
    const KIND: Kind = Kind::Name;

    #[inline(always)]
    fn read(bytes: &Bytes, field: &Field) -> Self {
        Self(get(bytes, field, 0))
    }

    #[inline(always)]
    fn write(self, bytes: &mut Bytes, field: &Field) {
        put(bytes, field, 0, self.0);
    }
}
