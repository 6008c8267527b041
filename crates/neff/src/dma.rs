//! Static DMA blocks.

use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::limits::{DESCRIPTOR_BYTES, SOURCES};

/// Transfers that one trigger instruction starts.
#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    /// Its number. Numbers restart for each queue, instance and function.
    pub id: u32,
    /// An index into [`crate::Core::queues`].
    pub queue: usize,
    /// An index into that queue's [`crate::Queue::instances`].
    pub instance: Option<usize>,
    /// The function that it belongs to, as an index into [`crate::Stream::functions`].
    pub function: Option<usize>,
    /// Gains the queue's `num_queues` after the last descriptor.
    pub semaphore: Option<u8>,
    /// Semaphores to bump on the other core.
    pub remote_semaphores: Vec<u8>,
    /// An event to set on completion.
    pub event: Option<u32>,
    /// The transfers, in order.
    pub descriptors: Vec<Descriptor>,
}

/// One transfer. It has not been checked against the sizes of its variables.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Descriptor {
    /// What happens to the data.
    pub op: DmaOp,
    /// The destination.
    pub to: Pattern,
    pub(crate) from: SmallVec<[Pattern; 1]>,
}

impl Descriptor {
    /// A transfer from one source, or for arithmetic from up to 16.
    pub fn new(op: DmaOp, sources: &[Pattern], to: Pattern) -> Result<Self> {
        ensure!((1..=SOURCES).contains(&sources.len()), "a descriptor has 1 to {SOURCES} sources");
        let single = matches!(op, DmaOp::Copy | DmaOp::Cast | DmaOp::Transpose { .. });
        ensure!(!single || sources.len() == 1, "only arithmetic can have several sources");
        Ok(Self { op, to, from: sources.into() })
    }

    /// The sources: one, or for arithmetic from 1 to 16.
    pub fn sources(&self) -> &[Pattern] {
        &self.from
    }
}

/// What a descriptor does with its data.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum DmaOp {
    /// Moves bytes.
    Copy,
    /// Converts each element.
    Cast,
    /// Sums the sources.
    Add,
    /// Sums the sources, each times its [`Pattern::scale`].
    Fma,
    /// The least of the sources and of this constant.
    Min(Option<f64>),
    /// The greatest of the sources and of this constant.
    Max(Option<f64>),
    /// Swaps the two innermost axes.
    Transpose {
        /// A tile of the source: 1, 1, rows, columns in every file seen.
        shape: [u32; 4],
        /// Bytes in an element.
        element_size: u8,
    },
    /// Something that this library does not know, described. The patterns may then be incomplete.
    Unknown(Box<str>),
}

impl DmaOp {
    /// Its name in a NEFF and in assembly.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Cast => "cast",
            Self::Add => "add",
            Self::Fma => "fma",
            Self::Min(_) => "min",
            Self::Max(_) => "max",
            Self::Transpose { .. } => "transpose",
            Self::Unknown(_) => "unknown",
        }
    }

    /// Whether it combines a list of sources.
    pub fn is_arithmetic(&self) -> bool {
        matches!(self, Self::Add | Self::Fma | Self::Min(_) | Self::Max(_))
    }
}

/// The bytes that one side of a transfer visits: `offset + Σ index[d] × steps[d]` within a variable.
///
/// The offset, the product of the sizes and the distance spanned are within [`crate::limits::DESCRIPTOR_BYTES`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Pattern {
    /// The variable's id.
    pub variable: u32,
    /// Where the first byte lies.
    pub offset: u64,
    /// Innermost first: a count of bytes, then repeat counts. Those from `rank` on are 1.
    pub sizes: [u64; 4],
    /// Steps in bytes; the first is 1 in every file seen. Those from `rank` on are 0.
    pub steps: [i64; 4],
    /// How many dimensions the file gives.
    pub rank: u8,
    /// The type of the elements.
    pub dtype: DmaType,
    /// The factor of a source of [`DmaOp::Fma`]; otherwise 1.
    pub scale: f32,
}

impl Pattern {
    /// A side with 1 to 4 `dimensions`. Each is a size and a step in bytes, and the first is a run: `(bytes, 1)`.
    pub fn new(variable: u32, offset: u64, dtype: DmaType, dimensions: &[(u64, i64)]) -> Result<Self> {
        ensure!((1..=4).contains(&dimensions.len()), "a side has 1 to 4 dimensions");
        let (mut sizes, mut steps, mut bytes, mut span) = ([1; 4], [0; 4], 1u64, 0u64);
        for (axis, &(size, step)) in dimensions.iter().enumerate() {
            (sizes[axis], steps[axis]) = (size, step);
            bytes = bytes.saturating_mul(size.max(1));
            span = span.saturating_add(size.max(1).saturating_mul(step.unsigned_abs()));
        }
        let within = offset.max(bytes).max(span) <= DESCRIPTOR_BYTES;
        ensure!(within, "the offset, sizes or steps are over the limit of 2^48 bytes");
        Ok(Self { variable, offset, sizes, steps, rank: dimensions.len() as u8, dtype, scale: 1.0 })
    }
}

macro_rules! dma_types {
    ($($variant:ident $name:literal $bytes:literal $code:literal,)*) => {
        /// The element type of one side of a transfer.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum DmaType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DmaType {
            /// The type that a descriptor spells so.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// How a descriptor spells it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bytes in an element.
            pub fn bytes(self) -> usize {
                match self { $(Self::$variant => $bytes,)* }
            }

            /// The hardware's code for it, as in a generated transfer.
            pub fn code(self) -> u8 {
                match self { $(Self::$variant => $code,)* }
            }
        }
    };
}

dma_types! {
    U64 "uint64" 8 1,
    I8 "int8" 1 2,
    U8 "uint8" 1 3,
    I16 "int16" 2 4,
    U16 "uint16" 2 5,
    Bf16 "bfloat16" 2 6,
    Fp16 "float16" 2 7,
    I32 "int32" 4 8,
    U32 "uint32" 4 9,
    Fp32 "float32" 4 10,
    Fp32r "float32r" 4 11,
    I64 "int64" 8 12,
    Fp8E3 "float8e3" 1 13,
    Fp8E4 "float8e4" 1 14,
    Fp8E5 "float8e5" 1 15,
}
