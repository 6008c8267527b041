//! Static DMA blocks.

use smallvec::SmallVec;

/// Transfers that one trigger instruction starts.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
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
