//! Views: the operands of calls.

use hadal_isa::Dtype;
use hadal_numerics::Format;
use serde::Deserialize;

use super::{Register, StorageId};
use crate::walk::Walk;

/// A type of NKI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[allow(missing_docs)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Float32,
    Tfloat32,
    Bfloat16,
    Float16,
    Float8E4m3,
    Float8E4m3fn,
    Float8E5m2,
    Float8E8m0fnu,
    Float8E4m3fnX4,
    Float8E5m2X4,
    Float4E2m1fnX4,
    Int8,
    Int16,
    Int32,
    Uint8,
    Uint16,
    Uint32,
    Bool,
}

/// One loop of a view, as `[step, count]`. The step is in elements.
pub type Dim = (i64, u64);

/// A walk over a storage. It is written as the list of its fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "ViewFields")]
pub struct View {
    /// What it walks over.
    pub storage: StorageId,
    /// The type of its elements, which need not be that of the storage.
    pub dtype: Type,
    /// Its first partition, counted from the storage's; 0 in HBM.
    pub partition: u8,
    /// Its first byte: within a partition, or within a tensor in HBM.
    pub offset: u64,
    /// Its loops as the user shaped them, outermost first. On chip the first is over partitions, with a step in
    /// partitions.
    pub dims: Vec<Dim>,
    /// The part of its address that is known only when it runs.
    pub dynamic: Option<Box<Dynamic>>,
}

type ViewFields = (StorageId, Type, u8, u64, Vec<Dim>, Option<Box<Dynamic>>);

impl From<ViewFields> for View {
    fn from((storage, dtype, partition, offset, dims, dynamic): ViewFields) -> Self {
        Self { storage, dtype, partition, offset, dims, dynamic }
    }
}

/// The part of an address that data decides. Each `stride` is in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Dynamic {
    /// `scalar_offset` with a 1 × 1 tile: the view moves by that value times the stride.
    Scalar { index: View, stride: i64 },
    /// `scalar_offset` with a register.
    Register { index: Register, stride: i64 },
    /// `vector_offset`: each turn of the first loop starts at its index times the stride. An index is good if it is
    /// below `rows`, the length of the indexed dimension.
    Vector { index: View, stride: i64, rows: u64 },
    /// `.indirect`: the view is `count` elements of each partition, which the index tile picks.
    Indirect { index: View, count: u16 },
}

impl Type {
    /// The bytes of one element.
    pub(crate) fn bytes(self) -> u64 {
        use Type::*;
        match self {
            Float32 | Tfloat32 | Int32 | Uint32 | Float8E4m3fnX4 | Float8E5m2X4 => 4,
            Bfloat16 | Float16 | Int16 | Uint16 | Float4E2m1fnX4 => 2,
            Float8E4m3 | Float8E4m3fn | Float8E5m2 | Float8E8m0fnu | Int8 | Uint8 | Bool => 1,
        }
    }

    /// Its code in an instruction. Packed values and scales move as unsigned integers.
    pub(crate) fn code(self) -> Dtype {
        use Type::*;
        match self {
            Float32 => Dtype::FP32,
            Tfloat32 => Dtype::FP32R,
            Bfloat16 => Dtype::BF16,
            Float16 => Dtype::FP16,
            Float8E4m3 | Float8E4m3fn => Dtype::E4M3,
            Float8E5m2 => Dtype::E5M2,
            Int8 => Dtype::I8,
            Int16 => Dtype::I16,
            Int32 => Dtype::I32,
            Uint8 | Bool | Float8E8m0fnu => Dtype::U8,
            Uint16 | Float4E2m1fnX4 => Dtype::U16,
            Uint32 | Float8E4m3fnX4 | Float8E5m2X4 => Dtype::U32,
        }
    }

    /// The format of its elements, likewise.
    pub(crate) fn format(self) -> Format {
        use Type::*;
        match self {
            Float32 => Format::F32,
            Tfloat32 => Format::Tf32,
            Bfloat16 => Format::Bf16,
            Float16 => Format::F16,
            Float8E4m3 => Format::E4m3,
            Float8E4m3fn => Format::E4m3Fn,
            Float8E5m2 => Format::E5m2,
            Int8 => Format::I8,
            Int16 => Format::I16,
            Int32 => Format::I32,
            Uint8 | Bool | Float8E8m0fnu => Format::U8,
            Uint16 | Float4E2m1fnX4 => Format::U16,
            Uint32 | Float8E4m3fnX4 | Float8E5m2X4 => Format::U32,
        }
    }
}

impl View {
    /// The partitions of a view on chip.
    pub(crate) fn lanes(&self) -> u8 {
        self.dims.first().map_or(1, |&(_, count)| count as u8)
    }

    /// A bit for each of those partitions.
    pub(crate) fn partitions(&self) -> u128 {
        let (step, count) = self.dims.first().copied().unwrap_or((1, 1));
        if step == 1 {
            return u128::MAX >> (128 - count.clamp(1, 128)) << self.partition;
        }
        let each = (0..count as i64).map(|turn| 1 << ((i64::from(self.partition) + turn * step) & 127));
        each.fold(0, |all, bit: u128| all | bit)
    }

    /// The walk within each partition of a view on chip.
    pub(crate) fn free(&self) -> Walk {
        Walk::of(self, self.dims.get(1..).unwrap_or_default())
    }

    /// The elements in each partition of a view on chip.
    pub(crate) fn width(&self) -> u64 {
        match self.dynamic.as_deref() {
            Some(Dynamic::Indirect { count, .. }) => (*count).into(),
            _ => self.dims.iter().skip(1).map(|&(_, count)| count).product(),
        }
    }

    /// The same partitions, with another walk within each.
    pub(crate) fn with_free(&self, walk: &Walk) -> Self {
        let mut dims = vec![self.dims[0]];
        dims.extend(walk.loops.iter().rev().map(|it| (it.step / self.dtype.bytes() as i64, it.count)));
        Self { offset: walk.start as u64, dims, dynamic: self.dynamic.clone(), ..*self }
    }

    /// The tile that holds its indices, if it has one.
    pub(crate) fn index_mut(&mut self) -> Option<&mut View> {
        match self.dynamic.as_deref_mut()? {
            Dynamic::Scalar { index, .. } | Dynamic::Vector { index, .. } | Dynamic::Indirect { index, .. } => {
                Some(index)
            }
            Dynamic::Register { .. } => None,
        }
    }

    /// Whether a tile of indices picks its rows.
    pub(crate) fn has_vector_offset(&self) -> bool {
        matches!(self.dynamic.as_deref(), Some(Dynamic::Vector { .. }))
    }

    /// Whether a tile of indices picks its elements.
    pub(crate) fn is_indirect(&self) -> bool {
        matches!(self.dynamic.as_deref(), Some(Dynamic::Indirect { .. }))
    }
}
