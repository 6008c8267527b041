//! Operands that have named parts of their own, written `form(name=value,...)`.

use super::Syntax;
use crate::Dtype;
use crate::field::{Bytes, Field, Kind, at};
use crate::operand::INDIRECT;

/// Another arrangement of an operand's bytes. The offsets of its fields count from the operand's start.
pub(super) struct Nested {
    pub name: &'static str,
    /// The operand has this form if these bits of its first word ...
    mask: u32,
    /// ... have these values.
    marker: u32,
    /// How many of the operand's bytes the fields cover.
    length: usize,
    pub fields: &'static [Field],
}

const fn address(name: &'static str, byte: usize, marker: u32) -> Field {
    at(byte).shown_as(Kind::Address(marker)).required().of::<u32>(name, "")
}

/// Where v5's 5-bit marker is assumed to be, and its value for the MX form.
const V5_MARKER: u32 = 0x1f << 27;
const V5_MX: u32 = 1 << 27;

const INDIRECT_FORM: Nested = Nested {
    name: "indirect",
    mask: INDIRECT,
    marker: INDIRECT,
    length: 10,
    fields: &[address("index", 0, INDIRECT), address("data", 4, 0), at(8).required().of::<u16>("count", "")],
};

const MX: Nested = Nested {
    name: "mx",
    mask: INDIRECT,
    marker: 0,
    length: 12,
    fields: &[
        address("data", 0, 0),
        address("scale", 4, 0),
        at(8).required().of::<u16>("count", ""),
        at(10).or(1).of::<i8>("step", ""),
        at(11).of::<u8>("scale_partition", ""),
    ],
};

const MX_INDIRECT: Nested = Nested {
    name: "indirect",
    mask: INDIRECT,
    marker: INDIRECT,
    length: 16,
    fields: &[
        address("index", 0, INDIRECT),
        address("data", 4, 0),
        address("scale", 8, 0),
        at(12).required().of::<u16>("count", ""),
        at(15).of::<u8>("scale_partition", ""),
    ],
};

const MX_V5: Nested = Nested {
    name: "mx",
    mask: V5_MARKER,
    marker: V5_MX,
    length: 16,
    fields: &[
        address("data", 0, V5_MX),
        address("scale", 4, 0),
        at(8).required().of::<[u8; 2]>("counts", ""),
        at(10).of::<i16>("data_step", ""),
        at(12).of::<i16>("scale_step", ""),
        at(14).high().of::<u8>("block_free_log2", ""),
        at(14).low().of::<u8>("block_partitions_log2", ""),
        at(15).of::<Dtype>("scale_type", ""),
    ],
};

impl Nested {
    /// The operand's bytes, moved to the start of an instruction, if they have this form.
    pub fn view(&self, field: &Field, bytes: &Bytes) -> Option<Bytes> {
        let operand = &bytes[field.span.byte..][..field.span.bits as usize / 8];
        let marked = u32::from_le_bytes(*operand.first_chunk()?) & self.mask == self.marker;
        let mut view = [0; 64];
        view[..operand.len()].copy_from_slice(operand);
        (marked && operand[self.length..].iter().all(|&byte| byte == 0)).then_some(view)
    }
}

impl Syntax<'_> {
    /// The nested forms that a field can take.
    pub(super) fn nested_forms(&self, field: &Field) -> &'static [Nested] {
        match field.kind {
            Kind::Mx => &[MX, MX_INDIRECT],
            Kind::Pattern(3) if self.generation.capabilities().repacked_pe => &[INDIRECT_FORM, MX_V5],
            Kind::Pattern(2..) => &[INDIRECT_FORM],
            _ => &[],
        }
    }
}
